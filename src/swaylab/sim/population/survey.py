"""Making agents from a table's rows, with their personas, weights, conditions and real answers."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import code, heading, identifier, listed, lookalikes
from swaylab.io.graphs.guessing import is_heading
from swaylab.io.graphs.records import Records
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.agents import described, from_groups, kind_of, softened
from swaylab.sim.population.roster import Agents
from swaylab.spec.checks import require
from swaylab.spec.keys import leaves
from swaylab.spec.registry import MINDS, traits_of
from swaylab.spec.schema import RANDOM, Arms, Group, Settings, Survey
from swaylab.spec.templates import Question
from swaylab.spec.topics import Topic, blocks, rows_of
from swaylab.spec.topics.forms import ROUNDING
from swaylab.spec.values import ANY_NUMBER
from swaylab.wording import count


def weights_in(table: Table, column: str) -> Floats:
    """Return a column of survey weights. A missing or negative weight is refused with its row."""
    mend = "Every respondent needs a weight of 0 or more."
    weights = table.numbers(column, 0, 1e15, required=True, mend=mend)
    if not weights.any():
        raise InputError(f"{table.name}: every weight in {table.title(column)} is 0.")
    return weights


def answers_in(table: Table, column: str, question: Question) -> Floats:
    """Return a column of answers as numbers, with NaN where a row has no answer.

    An answer that the question does not allow is refused with its row.

    Args:
        table: The respondents' rows.
        column: The column's key.
        question: The question. A choice is returned as its position in `question.choices`.
    """
    if question.choices:
        mend = f"The choices are: {listed(question.choices)}."
        choices = replace(table, worded=question.choices)
        return np.rint(choices.opinions(column, (0, 1), mend) * (len(question.choices) - 1))
    mend = "Correct the cell, or list the code as missing."
    return table.numbers(column, *question.ends, mend=mend, read=code, of_opinions=True)


def rows_in_arm(table: Table, assign: str, arms: Arms) -> Ints:
    """Return the rows of the respondents who belong to one condition.

    Args:
        table: The rows of all respondents.
        assign: The column that names each respondent's condition, or "random". A random deal is
            as even as possible, and is the same for every seed.
        arms: The names of all conditions, and which condition is wanted.
    """
    if assign == RANDOM:
        arm = rng.permutation(rng.stream(0, "assign"), len(table)) % len(arms.names)
    else:
        arm = _named_arms(table, table.find(assign, "agents.assign"), arms.names)
    rows = np.flatnonzero(arm == arms.own)
    if not len(rows):
        raise InputError(
            f"agents.assign: no row of {table.name} is in the condition "
            f"{arms.names[arms.own][0]!r}. Add respondents, or remove the condition."
        )
    return rows


def _named_arms(table: Table, column: str, names: Sequence[Sequence[str]]) -> Ints:
    """Return the number of the condition that each row names. An exact match comes first."""
    exact = {name: arm for arm, same in enumerate(names) for name in same}
    loose = {heading(name): arm for name, arm in exact.items()}
    labels = table.labels.get(column, {})
    cells = table.words(column)
    found = {}
    for cell in dict.fromkeys(cells):
        spellings = (cell, identifier(cell), labels.get(cell, cell))
        matches = [exact[each] for each in spellings if each in exact]
        matches += [loose[each] for each in map(heading, spellings) if each in loose]
        if not matches:
            raise table.error(
                cells.index(cell),
                f"{table.title(column)} {cell[:60]!r} names no condition. The conditions are: "
                f"{listed(same[0] for same in names)}.",
            )
        found[cell] = matches[0]
    return np.array([found[cell] for cell in cells], int)


_SLOT = re.compile(r"\{([^{}]+)\}")


def slots(template: str) -> list[str]:
    """Return the columns that a persona's template names."""
    return list(dict.fromkeys(_SLOT.findall(template)))


def personas(template: str, table: Table) -> list[str]:
    """Return the template filled in for each row of the table."""
    columns = {slot: table.answers(table.find(slot, "agents.persona")) for slot in slots(template)}
    lacking = sum("" in cells for cells in zip(*columns.values(), strict=True))
    if lacking:
        table.notes.append(f"A missing answer is left out of {count(lacking, 'persona')}.")
    rows = ({slot: cells[row] for slot, cells in columns.items()} for row in range(len(table)))
    return [_filled(template, answers) for answers in rows]


def _filled(template: str, answers: Mapping[str, str]) -> str:
    """Return one persona. A missing answer removes its word, and a clause with no other answer."""

    def word(match: re.Match[str]) -> str:
        if not all(answers[slot] for slot in slots(match[0])):
            return ""
        return _SLOT.sub(lambda slot: answers[slot[1]], match[0])

    clauses = [
        re.sub(r"\s*(?:\{[^{}]+\}|\S)+", word, clause)
        for clause in re.split(r"(?=[,;]\s)|(?<=\.)(?=\s)", template)
        if not slots(clause) or any(answers[slot] for slot in slots(clause))
    ]
    return "".join(clauses).strip(" ,;")


HELD_OUT = "held_out"  # the column by which `fit --save` marks those on whom nothing was fitted
_ALIASES = {"agent": "id", "agent_id": "id", "κ": "kappa"}
_ASKED = "agents.columns.{}"
_OFF_SCALE = (
    "Under [agents], state the scale = [LOW, HIGH], or its words in order as answers = […]; and "
    "what stands for no answer as missing = […]."
)


def _known_fields() -> list[str]:
    traits = (name for mind in MINDS.values() for name in mind.traits())
    return ["id", "opinion", "persona", "group", "mind", "opening", *dict.fromkeys(traits)]


def _described(group: Group, mind: str) -> dict[str, Any]:
    """Return a group's entries for one row. A row with another agent type takes its defaults."""
    plain = {"mind": mind, "generator": group.generator, "confederate": group.confederate}
    return described(group if group.mind == mind else Group.model_validate(plain))


def _fields(spec: Survey) -> dict[str, str]:
    for name, _ in leaves(spec.columns):
        require(name.partition(".")[0], _known_fields(), "agents.columns", "field")
    return {heading(name): title for name, title in leaves(spec.columns)}


def table_of_file(path: Path, spec: Survey, nodes: Collection[str] = ()) -> Table:
    """Return a survey's rows from the survey's own file.

    Args:
        path: The file.
        spec: The study's `[agents]` table.
        nodes: The ids of a network file's nodes, to which the rows will be matched.
    """
    fields, known, hoped = _fields(spec), _known_fields(), ("id", "opinion")
    table = read_table(
        path, [], _ALIASES, fields, _ASKED, hoped=hoped, known=known, encoding=spec.encoding
    )
    if "id" not in table.columns and nodes:
        table = _with_ids(table, set(nodes))
    return table.numbered_by("id", f"{path.name} has no `id`, so its rows are numbered from 0.")


def _with_ids(table: Table, nodes: set[str]) -> Table:
    """Return the table with the column that holds the nodes' ids as `id`, if there is one."""
    spare = (column for column in table.columns if column not in _known_fields())
    cells = {column: list(map(identifier, table.words(column))) for column in spare}
    holding = {
        table.title(column): ids
        for column, ids in cells.items()
        if nodes <= set(ids) and len(set(ids)) == len(ids)
    }
    places = list(map(str, range(len(table))))
    if all(ids == places for ids in holding.values()):
        return table
    named = (
        [title for title in holding if is_heading(title)] if nodes <= set(places) else [*holding]
    )
    if len(named) != 1:
        raise InputError(
            f"{table.name} has no `id`, and the network's ids could be those in {listed(holding)}, "
            "or the rows' places. Add a column `id`; or under [agents], "
            f'columns = {{ id = "{next(iter(holding))}" }}.'
        )
    table.notes.append(f"Rows are matched to the network's nodes by {named[0]}.")
    return table.with_fields({"id": named[0]}, _ASKED)


def table_of_nodes(records: Records, name: str, spec: Survey) -> Table:
    """Return a survey's rows from the attributes of a network's nodes.

    Args:
        records: The contents of the network's file.
        name: The file's name, for error messages.
        spec: The study's `[agents]` table.
    """
    nodes = zip(records.ids, records.attributes or [{}] * len(records.ids), strict=True)
    table = Table.of(name, ((f"{name}, node {node}", each | {"id": node}) for node, each in nodes))
    return table.with_fields(_fields(spec), _ASKED)


class Respondents:
    """Respondents hold what a table says about its agents, before the study's groups add to that.

    Args:
        table: The rows. Columns such as `opinion.transit` and `kappa.transit` are for one topic.
        spec: The study's `[agents]` table.
        settings: The run's settings, with the topics and any survey questions.
    """

    def __init__(self, table: Table, spec: Survey, settings: Settings) -> None:
        topics = settings.discussed
        table = table.with_missing(spec.missing, "agents.missing")
        self._table = replace(table, worded=spec.answers, notes=list(table.notes))
        self._topics = topics
        self._name = Path(table.name).name
        self.dropped = list[str]()
        self._voted: list[Topic] = []  # those on which each row names an option
        self._has_views = not settings.topicless and any(
            column.partition(".")[0] == "opinion" for column in table.columns
        )
        self._is_survey = settings.is_survey
        self._prior = self._opinions(spec) if self._has_views else self._neutral_opinions()
        table = self._table
        names = [each.name for each in (*topics, *rows_of(topics))]
        used = {self._column(key, name) for key in _known_fields() for name in names}
        self.ids = [identifier(cell) for cell in table.words("id", required=True)]
        first: dict[str, int] = {}
        for row, agent in enumerate(self.ids):
            if first.setdefault(agent, row) != row:
                raise table.error(row, f"id {agent!r} is listed twice.")
        named = (identifier(group) or "agents" for group in table.answers("group"))
        self._group_names = dict.fromkeys(named)  # in any condition
        if spec.assign and settings.arms:
            self._keep_only(rows_in_arm(table, spec.assign, settings.arms).tolist())
            table = self._table
        used |= self._read_survey(spec, settings, used)
        self._groups = [identifier(group) or "agents" for group in table.answers("group")]
        self._personas = personas(spec.persona, table) if spec.persona else table.answers("persona")
        used -= {"persona"} if spec.persona else set()
        others = [column for column in table.columns if column not in used]
        marks = [HELD_OUT] if HELD_OUT in others else []
        kept = table.kept([*spec.keep, *marks], others, "agents.keep")
        self._attributes = {table.title(column): table.answers(column) for column in kept}
        first_words = (table.words(self._column("opening", topic.name)) for topic in topics)
        self._openings = list(zip(*first_words, strict=True))  # by row, and then by topic
        table.notes += lookalikes(dict.fromkeys(self._groups))

    def _keep_only(self, rows: Sequence[int]) -> None:
        """Leave out every other row, as when the others belong to another condition."""
        kept = [self.ids[row] for row in rows]
        self.dropped += sorted(set(self.ids) - set(kept))
        self.ids = kept
        self._table = self._table.taken(rows)
        self._prior = np.ascontiguousarray(self._prior[:, rows])

    def _read_survey(self, spec: Survey, settings: Settings, used: Collection[str]) -> set[str]:
        """Read the weights and the real answers, and return the columns that a survey uses.

        Args:
            spec: The study's `[agents]` table.
            settings: The run's settings.
            used: The columns that describe the agents, and so may not hold real answers.
        """
        table = self._table
        weights = spec.weight and table.find(spec.weight, "agents.weight")
        self._weights = weights_in(table, weights) if weights else None
        self._real_answers = {
            name: answers_in(table, table.find(question.human, f"questions.{name}.human"), question)
            for name, question in settings.questions.items()
            if question.human
        }
        real = {table.find(title, "A question's `human`") for title in settings.real_columns}
        for column in sorted(real.intersection(used)):
            raise InputError(
                f"{table.name}: the column {table.title(column)!r} holds real answers, but a "
                "column of that name describes the agents to the model. Rename the column."
            )
        arms = spec.assign and spec.assign != RANDOM and table.find(spec.assign, "agents.assign")
        return real | {column for column in (weights, arms) if column}

    def _column(self, key: str, topic: str, by_topic: bool = True) -> str:
        name = f"{key}.{heading(topic)}"
        return name if name in self._table.columns and by_topic else key

    def _views(self, topic: Topic, spec: Survey) -> Floats:
        """Return the opinions on a topic, with the shape (rows of the topic, agents).

        A topic with options has a column of shares for each option, or one column with the choice.
        """
        table = self._table
        column = self._column("opinion", topic.name)
        each = [f"opinion.{heading(row.name)}" for row in topic.rows]
        if topic.form.choices and set(each) <= set(table.columns):
            shares = np.array([table.opinions(name, spec.scale, _OFF_SCALE) for name in each])
            totals = np.where(np.isnan(shares).all(axis=0), np.nan, np.nansum(shares, axis=0))
            wrong = np.abs(totals - 1) > ROUNDING
            if wrong.any():
                row = int(wrong.argmax())
                raise table.error(
                    row, f"the shares on {topic.name} sum to {totals[row]:g}, and must sum to 1."
                )
            return np.nan_to_num(shares) / totals
        if column not in table.columns:
            raise self._no_opinions(topic)
        if not topic.form.bounded:
            return table.numbers(column, *ANY_NUMBER, of_opinions=True)[None]
        if not topic.form.choices:
            return table.opinions(column, spec.scale, _OFF_SCALE)[None]
        places = {heading(name): at for at, name in enumerate(topic.form.choices)}
        votes = table.answers(column)
        for vote, where in zip(votes, table.places, strict=True):
            require(heading(vote) or None, places, where, "option")
        self._voted.append(topic)
        chosen = np.array([places.get(heading(vote), np.nan) for vote in votes])
        return np.where(np.isnan(chosen), np.nan, chosen == np.arange(len(places))[:, None])

    def _no_opinions(self, topic: Topic) -> InputError:
        table = self._table
        return InputError(
            f"{table.name} needs a column `opinion` or `opinion.{topic.name}`, but has: "
            f"{listed(map(table.title, table.columns))}. Name it under [agents]: "
            'columns = { opinion = "…" }'
        )

    def _neutral_opinions(self) -> Floats:
        """Return neutral opinions, in place of views that LLM agents will form themselves."""
        shares = [1 / (len(row.among) or 2) for row in rows_of(self._topics)]
        return np.tile(np.array(shares)[:, None], len(self._table))

    def _opinions(self, spec: Survey) -> Floats:
        """Return all the opinions, and remove from the table the rows that have no opinion."""
        table = self._table
        prior = np.vstack([self._views(topic, spec) for topic in self._topics])
        kept = np.asarray(~np.isnan(prior).all(axis=0))
        if not kept.any():
            raise InputError(f"{table.name}: nobody has an opinion.")
        ids = table.words("id")
        self.dropped = [identifier(ids[row]) for row in np.flatnonzero(~kept)]
        if self.dropped:
            table.notes.append(
                f"{count(len(self.dropped), 'row')} of {self._name} with no opinion left out: "
                f"{listed(self.dropped, 5)}."
            )
        gaps = np.isnan(prior[[row.place == 0 for row in rows_of(self._topics)]][:, kept]).sum()
        if gaps:
            table.notes.append(
                f"In {count(gaps, 'case')} an agent has no opinion on a topic, and takes no "
                "part in it."
            )
        self._table = table.taken(np.flatnonzero(kept).tolist())
        return np.ascontiguousarray(prior[:, kept])

    def agents(
        self, groups: Mapping[str, Group], own: Collection[str], seed: int, dealt: bool
    ) -> Agents:
        """Return the agents. A row's cell overrides its group's key, which overrides the default.

        Args:
            groups: The study's groups, by name.
            own: The names of the user's own agent types.
            seed: The run's seed.
            dealt: Whether a group's ranges of values are dealt out at random.
        """
        kinds, kind = self._kinds(groups, own)
        self._check_numeric([each for each in kinds if not mind_named(each["mind"]).is_llm()])
        agents = Agents(self._prior, {}, kind, kinds, self.ids, list(self._table.notes))
        agents.prior = self._starting_opinions(agents.argument_agents)
        drawn = []  # each group's members, with the traits that the group's own keys give them
        for name, group in groups.items():
            members = agents.having("group", name) & agents.having("mind", group.mind)
            each = from_groups({name: group}, self._topics, [int(members.sum())], seed, dealt)
            drawn.append((members, each))
            if "conformity" in each.traits:
                unset = np.full(self._prior.shape, np.nan)
                agents.traits.setdefault("conformity", unset)[:, members] = each.trait("conformity")
        self._add_traits(agents, drawn)
        agents = replace(agents, weights=self._weights, real_answers=self._real_answers)
        return agents.with_attributes(self._attributes)

    def _kinds(
        self, groups: Mapping[str, Group], own: Collection[str]
    ) -> tuple[list[dict[str, Any]], Ints]:
        """Return the different kinds of agent in the table, and each row's index among them."""
        table = self._table
        plain = Group(mind="context") if self._is_survey else Group()
        for name in groups:
            require(name, self._group_names, f"groups.{name}", f"group in {self._name} named")
        minds, weights = table.answers("mind"), table.answers("self_weight")
        codes = dict[tuple[str, str, str, bool, tuple[str, ...]], int]()
        kind = np.zeros(len(table), np.int32)
        for row, name in enumerate(self._groups):
            group = groups.get(name, plain)
            mind = minds[row].lower() or group.mind
            if mind != group.mind and mind not in (*MINDS, *own):
                raise table.error(row, f"mind must be {', '.join([*MINDS, *own])}, not {mind!r}.")
            persona = self._personas[row] or group.persona
            key = name, mind, persona, bool(weights[row]), self._openings[row]
            kind[row] = codes.setdefault(key, len(codes))
        return [
            kind_of(name, mind, persona, **_described(groups.get(name, plain), mind))
            | ({"weighted": True} if weighted else {})
            | {"has_view": self._has_views}
            | self._first_messages(openings)
            for name, mind, persona, weighted, openings in codes
        ], kind

    def _add_traits(self, agents: Agents, drawn: Sequence[tuple[Flags, Agents]]) -> None:
        """Give agents each trait from their row, or else as `drawn` for their group, or default."""
        # Where two minds have a trait of one name, the limits of those that are present hold.
        minds = [*MINDS.values(), *map(mind_named, agents.minds)]
        limits = {key: each for mind in minds for key, each in traits_of(mind.Params).items()}
        for key, (low, high, by_topic) in limits.items():
            defaults = {mind: mind_named(mind).traits().get(key, np.nan) for mind in agents.minds}
            by_kind = np.array([defaults[kind["mind"]] for kind in agents.kinds])
            default = np.tile(by_kind[agents.kind], (len(self._prior), 1))
            grouped = np.zeros(agents.size, bool)
            for members, each in drawn:
                default[:, members] = each.trait(key)
                grouped[members] = True
            columns = (self._column(key, row.topic, by_topic) for row in rows_of(self._topics))
            given = np.array([self._table.numbers(column, low, high) for column in columns])
            if not np.isnan(default).all():
                agents.traits[key] = np.where(np.isnan(given + default), default, given)
            if not (self._is_survey and np.isnan(given).all()):  # a survey needs no traits
                agents.notes += self._notes_on_trait(key, given, default[0], grouped)

    def _check_numeric(self, kinds: Sequence[Mapping[str, Any]]) -> None:
        """Refuse numeric agents who lack an opinion, or who have an opening message."""
        if kinds and not self._has_views:
            raise self._no_opinions(self._topics[0])
        for kind in kinds:
            if "openings" in kind:
                raise InputError(
                    f"{self._name}: `opening` is a first message for context agents, and "
                    f"{kind['mind']} agents speak from their opinion. Empty it in their rows."
                )

    def _first_messages(self, openings: Sequence[str]) -> dict[str, Any]:
        given = {t.name: text for t, text in zip(self._topics, openings, strict=True) if text}
        return {"openings": given} if given else {}

    def _starting_opinions(self, argued: Flags) -> Floats:
        prior = self._prior.copy() if self._voted else self._prior
        for rows, topic in zip(blocks(rows_of(self._topics)), self._topics, strict=True):
            if topic in self._voted:
                prior[rows, argued] = softened(prior[rows, argued])
        return prior

    def _notes_on_trait(
        self, key: str, given: Floats, default: Floats, grouped: np.ndarray
    ) -> list[str]:
        """Return notes on the agents whose trait is missing, ignored or overrides their group's."""
        stated = ~np.isnan(given)
        reads = ~np.isnan(default)
        unset = np.unique(default[~stated.all(axis=0) & reads & ~grouped], return_counts=True)
        counts = {f"have no {key}, and take {x:g}": n for x, n in zip(*unset, strict=True)}
        has_own = stated.any(axis=0)
        counts[f"have a {key} that their mind ignores"] = (has_own & ~reads).sum()
        counts[f"keep their own {key}, whatever their group's"] = (has_own & reads & grouped).sum()
        return [f"{n:,} agents in {self._name} {words}." for words, n in counts.items() if n]
