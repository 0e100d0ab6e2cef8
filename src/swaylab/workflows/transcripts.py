"""Reading other people's runs: a long table, a wide panel, a chat log, or a folder of JSON."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.errors import InputError
from swaylab.io.cells import as_list, heading, identifier, listed, lookalikes
from swaylab.io.graphs.records import natural
from swaylab.io.missing import Missing
from swaylab.io.read import read_table
from swaylab.io.table import Scale, Table
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.spec.checks import require
from swaylab.spec.values import ANY_NUMBER
from swaylab.wording import count, option
from swaylab.workflows import shaping, ties, waves

FIELDS = (
    "run",
    "round",
    "agent",
    "opinion",
    "text",
    "topic",
    "condition",
    "model",
    "network",
    "option",
    "group",
    "truth",
    "partner",
    "neighbours",
)
OPTION = "\x1f"  # between a topic and its option
_CELL_LIMIT = 50_000_000
_REMARKS = {
    "repeats": "Rows that repeat an earlier one exactly, and count once: {:,}.",
    "gaps": "Opinions that are absent or empty, and stay missing: {:,}.",
    "shifted": "Runs that start after round 0, and are renumbered from it: {:,}.",
    "revised": "Opinions that give way to their agent's last of the same round: {:,}.",
    "uneven": "Runs in which agents speak unevenly, and keep their opinion between turns: {:,}.",
    "renumbered": "Runs whose neighbours' ids differ from the agents' by a constant: {:,}.",
    "strangers": "Listed neighbours who have no row, and are left out: {:,}.",
}


class Layout(NamedTuple):
    """How a file keeps its runs."""

    fields: Mapping[str, str] = {}
    scale: Scale = (0, 1)
    missing: Missing = ()
    rounds: Sequence[Sequence[str]] = ()  # of a wide panel: for each item, its column in each round
    scored: bool = False  # whether the text will be scored, so that no opinion is needed
    answers: Sequence[str] = ()  # in words, which stand for 1, 2 and so on
    keep: Sequence[str] = ()  # further columns to store; "*" stands for all of them
    encoding: str | None = None
    estimates: bool = False  # whether opinions are numbers in their own units
    options: Sequence[str] = ()  # which opinions name
    signals: Sequence[str] = ()  # the columns of what was shown after each round
    where: Sequence[str] = ()  # conditions on the rows, such as "arm=treated"

    @property
    def wide(self) -> bool:
        """Beside a column for the round, `rounds` are that column's values."""
        return bool(self.rounds) and "round" not in self.fields


@dataclass
class Transcript:
    """One run, as (rounds, topics, agents)."""

    name: str
    agents: list[str]
    topics: list[str]
    opinions: Floats
    texts: np.ndarray  # None where there is no row
    condition: str
    model: str
    matrix: Any = None  # an adjacency matrix found in its file
    described: dict[str, list[str]] = field(default_factory=dict)  # by agent: group and attributes
    truths: dict[str, Any] = field(default_factory=dict)  # by topic
    signals: Floats | None = None  # like `opinions`
    meetings: Ints | None = None  # as (rounds, agents)
    ties: Network | None = None  # from a column of neighbours
    uneven: bool = False  # whether an agent without a row has only had no turn


class _Answers(NamedTuple):
    """One for each opinion or text."""

    row: Sequence[int]
    round: Sequence[int]
    topic: Sequence[str]
    opinion: Floats
    text: Sequence[str]
    signal: Floats
    turns: bool = False  # whether rounds only count each agent's turns


def read_transcripts(path: Path, layout: Layout) -> tuple[list[Transcript], list[str]]:
    """The runs, and notes on what was made of them."""
    _check(layout)
    table = _read(path, layout)
    names = {
        key: [identifier(cell) for cell in table.words(key, required=key in table.columns)]
        for key in ("run", "agent", "topic")
    }
    options = list(map(identifier, table.answers("option")))
    names["topic"] = [
        f"{t}{OPTION}{o}" if o else t for t, o in zip(names["topic"], options, strict=True)
    ]
    table.notes += [note for cells in names.values() for note in lookalikes(dict.fromkeys(cells))]
    runs = _runs(table, [run or "0" for run in names["run"]], names["agent"])
    people = list(zip(runs, names["agent"], strict=True))
    answers, used = (
        _wide(table, layout, names["topic"])
        if layout.wide
        else _long(table, layout, list(zip(people, names["topic"], strict=True)), names["topic"])
    )
    described = _attributes(table, layout, people, used)
    found = grouped(range(len(answers.row)), lambda at: runs[answers.row[at]])
    counts = Counter[str]()
    order = {name: place for place, name in enumerate(natural({run for run, _ in found}))}
    shared = len(found) > len(order)
    if shared:
        table.notes.append("Rows of different conditions are kept in different runs.")
    models = table.answers("model")
    matrices = table.words("network")
    truths = _opinions(table, "truth", layout) if _has_truth(table, layout) else None
    transcripts = []
    for (run, condition), places in sorted(found.items(), key=lambda pair: order[pair[0][0]]):
        each = _gridded(table, answers, places, names["agent"], counts)
        rows = dict.fromkeys(answers.row[at] for at in places)
        first = {names["agent"][row]: row for row in reversed(rows)}
        each.name = f"{condition} {run}" if shared else run
        each.condition = condition
        each.model = " + ".join(sorted({models[row] for row in rows} - {""}))
        each.matrix = next((_matrix(matrices[row]) for row in rows if matrices[row]), None)
        each.signals = each.signals if layout.signals else None
        if truths is not None:
            each.truths = _truths(
                table, truths, [(answers.topic[at], answers.row[at]) for at in places]
            )
        if "neighbours" in table.columns:
            lists = {agent: list[str]() for agent in each.agents}
            for row in rows:
                lists[names["agent"][row]] += as_list(table.columns["neighbours"][row])
            lists = {agent: list(dict.fromkeys(others)) for agent, others in lists.items()}
            each.ties = ties.network_of(lists, each.agents, each.name, counts)
        each.described = {
            name: [cells[first[a]] for a in each.agents] for name, cells in described.items()
        }
        silent = np.equal(each.texts, np.array(None))
        gaps = silent if layout.scored else np.isnan(each.opinions)
        counts["uneven"] += each.uneven
        counts["gaps"] += int(np.sum(gaps & ~silent if each.uneven else gaps))
        transcripts.append(_by_option(each, layout.options) if layout.options else each)
    return transcripts, table.notes + [
        text.format(counts[k]) for k, text in _REMARKS.items() if counts[k]
    ]


def _read(path: Path, layout: Layout) -> Table:
    """A table in which each row is of one agent."""
    needed = [] if layout.wide else ["agent", "text" if layout.scored else "opinion"]
    hoped = ["round", "agent", *(heading(t) for item in layout.rounds for t in item if layout.wide)]
    aliases = {"id": "agent", "agent_id": "agent"} if layout.wide else {}
    aliases |= dict.fromkeys(("choice", "answer", "vote") if layout.options else (), "opinion")
    patterns = any("*" in title for item in layout.rounds for title in item)

    def shaped(table: Table) -> Table:
        table = shaping.agents_from_columns(shaping.only_where(table, layout.where), layout.fields)
        if patterns or not (layout.wide or layout.fields):
            shaping.refuse_unnamed_grid(table)
        return table

    table = read_table(
        path,
        needed,
        aliases | {"neighbors": "neighbours"},
        layout.fields,
        advice=f"Say where it is with {option('field', '{}=COLUMN')}, or within JSON as "
        f"messages[].name. If each round has a column, use {option('rounds')}; if each agent has, "
        f"{option('field', 'opinion=*')}.",
        encoding=layout.encoding,
        hoped=hoped,
        known=FIELDS,
        shaping=shaped,
    )
    table = table.with_missing(layout.missing, option("missing"))
    table.worded = layout.answers or layout.options
    table = shaping.from_file_names(table if layout.wide else shaping.without_machinery(table))
    if "agent" not in table.columns:
        table.columns["agent"] = list(map(str, range(len(table))))
        table.notes.append(
            f"Each row is one agent, numbered from 0 (see {option('field', 'agent=COLUMN')})."
        )
    return table


def _runs(table: Table, names: list[str], agents: list[str]) -> list[tuple[str, str]]:
    """Each row's run and condition. A model or a treatment that sets runs apart is a condition."""
    labels = table.answers("condition")
    unnamed = "condition" not in table.columns
    for column in table.columns:
        if not (column == "model" or (unnamed and waves.is_treatment(table.title(column)))):
            continue
        cells = table.answers(column)
        runs = list(zip(names, labels, strict=True))
        within_runs = len(set(zip(runs, cells, strict=True))) > len(set(runs))
        people = set(zip(runs, agents, strict=True))
        repeated = len(set(zip(runs, agents, cells, strict=True))) > len(people)
        apart = len(set(zip(labels, cells, strict=True))) > len(set(labels))
        if apart and all(cells) and (not within_runs or (column == "model" and repeated)):
            labels = [", ".join(filter(None, pair)) for pair in zip(labels, cells, strict=True)]
            table.notes.append(f"Each value of {table.title(column)} is a condition.")
        elif within_runs and not repeated and column != "model":
            title = table.title(column)
            table.notes.append(
                f"Agents of every {title} share a run. To part them, add "
                f"{option('field', f'condition={title}')}."
            )
    return list(zip(names, labels, strict=True))


def _has_truth(table: Table, layout: Layout) -> bool:
    return "truth" in table.columns and bool(layout.estimates or layout.options)


def _attributes(
    table: Table, layout: Layout, people: Sequence[object], used: Sequence[str]
) -> dict[str, list[str]]:
    """By row, the group and the columns that are kept."""
    taken = [name for name in FIELDS if name != "truth" or _has_truth(table, layout)]
    spare = [column for column in table.columns if column not in (*taken, *used)]
    # A simulation's log says of what kind each agent is, which tells nothing of any person.
    named = [*layout.keep, *(table.title(column) for column in spare if column == "kind")]
    kept = table.kept(named, spare, option("keep")) + ["group"] * ("group" in table.columns)
    return _described(table, people, kept)


def _by_option(transcript: Transcript, options: Sequence[str]) -> Transcript:
    """From each answer's place among the options, a row of shares for each option."""
    places = np.rint(transcript.opinions * (len(options) - 1)).repeat(len(options), axis=1)
    rows = np.tile(np.arange(len(options)), len(transcript.topics))[:, None]
    return replace(
        transcript,
        topics=[f"{topic}{OPTION}{name}" for topic in transcript.topics for name in options],
        opinions=np.where(np.isnan(places), np.nan, places == rows),
        texts=transcript.texts.repeat(len(options), axis=1),
        truths={k: options[round(v * (len(options) - 1))] for k, v in transcript.truths.items()},
    )


def _check(layout: Layout) -> None:
    for name in layout.fields:
        require(name, FIELDS, option("field"), "field")
    if not all(map(math.isfinite, layout.scale)) or layout.scale[0] == layout.scale[1]:
        raise InputError(f"{option('scale')}: give two different ends.")
    if layout.estimates and (layout.scored or layout.answers or layout.scale != (0, 1)):
        raise InputError(f"{option('estimates')} are in their own units, on no scale and unscored.")
    if "truth" in layout.fields and not (layout.estimates or layout.options):
        raise InputError(f"A truth needs {option('estimates')} or {option('options')}.")
    if layout.options:
        numeric = layout.estimates or layout.answers or layout.scale != (0, 1) or layout.signals
        if numeric or layout.scored or "option" in layout.fields:
            raise InputError(
                f"{option('options')} are named, and go with no scale, score or signal."
            )
        if len(set(map(heading, layout.options))) < max(2, len(layout.options)):
            raise InputError(f"{option('options')}: give two or more, all different.")
    if layout.wide and (layout.scored or layout.fields.keys() & {"opinion", "option"}):
        raise InputError(
            f"{option('rounds')} names the columns that hold opinions, so name no other source "
            "of them. If it "
            f"lists the values of one column, add {option('field', 'round=COLUMN')}."
        )
    if layout.answers and layout.scored:
        raise InputError(
            f"{option('answers')} is for the table's own opinions, not a model's scores."
        )
    if layout.answers and len(set(map(heading, layout.answers))) < max(2, len(layout.answers)):
        raise InputError(f"{option('answers')}: give two or more, all different.")


def _truths(table: Table, truths: Floats, rows: Sequence[tuple[str, int]]) -> dict[str, float]:
    """Of one run, from the rows of each topic. Any of a topic's rows may give it."""
    found: dict[str, float] = {}
    for topic, row in rows:
        if not math.isnan(truths[row]) and found.setdefault(topic, truths[row]) != truths[row]:
            raise table.error(
                row,
                f"the truth is {truths[row]:g}, and {found[topic]:g} in an earlier row of this "
                "run. Name the column that tells the questions apart: "
                f"{option('field', 'topic=COLUMN')}.",
            )
    lacking = {topic: table.places[row] for topic, row in reversed(rows) if topic not in found}
    table.notes += [
        f"{place}: there is no truth, so no error is measured." for place in lacking.values()
    ]
    return {topic: float(truth) for topic, truth in found.items()}


def _opinions(table: Table, column: str, layout: Layout) -> Floats:
    if layout.estimates:
        return table.numbers(column, *ANY_NUMBER, of_opinions=True)
    named = f"List them all with {option('options')}, and others with {option('missing')}."
    return table.opinions(column, layout.scale, named if layout.options else _off_scale())


def _signals(table: Table, layout: Layout, rounds: int) -> tuple[Floats, list[str]]:
    """What was shown after each of so many rounds, one after another; with the columns used."""
    columns = [table.find(title, option("signals")) for title in layout.signals]
    if columns and len(columns) not in (max(rounds - 1, 1), rounds):
        raise InputError(
            f"{option('signals')}: give {count(max(rounds - 1, 1), 'column')}, for what was shown "
            "after each round, of one item."
        )
    numeric = replace(table, worded=())  # a mean of answers in words is a number
    shown = [_opinions(numeric, column, layout) for column in columns]
    return np.concatenate(shown + [np.full(len(table), np.nan)] * (rounds - len(shown))), columns


def _matrix(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def _long(
    table: Table, layout: Layout, speakers: Sequence[Hashable], topics: Sequence[str]
) -> tuple[_Answers, list[str]]:
    """With the columns that it used."""
    opinions = np.full(len(table), np.nan)
    if not layout.scored:
        opinions = _opinions(table, "opinion", layout)
    texts = table.columns.get("text", [""] * len(table))
    said = [bool(text.strip()) for text in texts] if layout.scored else ~np.isnan(opinions)
    if "round" in table.columns:
        order = [value for given in layout.rounds for value in given]
        rounds = waves.numbered(table, order, speakers, said)
        used = list[str]()
    else:
        rounds, used = waves.counted(table, speakers, said)
    rows = [row for row, at in enumerate(rounds) if at >= 0]
    signals, shown = _signals(table, layout, 1)
    return _Answers(
        rows,
        [rounds[row] for row in rows],
        [topics[row] for row in rows],
        opinions[rows],
        [texts[row] for row in rows],
        signals[rows],
        turns="round" not in table.columns and not used,
    ), used + shown


def _wide(table: Table, layout: Layout, named: Sequence[str]) -> tuple[_Answers, list[str]]:
    """With the columns that it used. An item goes by its row's topic, or by its first column."""
    items = [columns for given in layout.rounds for columns in waves.items(table, given, FIELDS)]
    used = [column for columns in items for column in columns]
    if len(set(map(len, items))) > 1 or len(set(used)) < len(used):
        raise InputError(
            f"{option('rounds')}: give every item as many rounds, and name no column twice."
        )
    size = len(table)
    opinions = np.concatenate([_opinions(table, column, layout) for column in used])
    rounds = np.tile(np.arange(len(items[0])), len(items)).repeat(size).tolist()
    topics = [
        " ".join(
            filter(None, [topic, "" if topic and len(items) == 1 else table.title(columns[0])])
        )
        for columns in items
        for topic in list(named) * len(columns)
    ]
    signals, shown = _signals(table, layout, len(used))
    if shown and items[1:]:
        raise InputError(f"{option('signals')} is for a table of one item, or with a topic column.")
    rows = list(range(size)) * len(used)
    return _Answers(rows, rounds, topics, opinions, [""] * len(opinions), signals), used + shown


def _described(table: Table, people: Sequence[object], columns: list[str]) -> dict[str, list[str]]:
    """By row. An attribute has one value for an agent, which any of its rows may give."""
    kept = {}
    varying = []
    for column in columns:
        cells = table.answers(column)
        given = {pair for pair in zip(people, cells, strict=True) if pair[1]}
        values = dict(given)
        if len(values) < len(given):
            varying.append(table.title(column))
        else:
            kept[column if column.strip() == "group" else table.title(column)] = [
                values.get(each, "") for each in people
            ]
    if varying:
        table.notes.append(
            f"These columns differ within an agent, and are left out: {listed(varying)}."
        )
    return kept


def _gridded(
    table: Table, answers: _Answers, places: list[int], agent_of: list[str], counts: Counter[str]
) -> Transcript:
    agents = natural({agent_of[answers.row[at]] for at in places})
    topics = natural({answers.topic[at] for at in places})
    first, last = (pick(answers.round[at] for at in places) for pick in (min, max))
    shape = (last - first + 1, len(topics), len(agents))
    counts["cells"] += math.prod(shape)
    counts["shifted"] += first > 0
    meets = "partner" in table.columns
    if counts["cells"] > max(_CELL_LIMIT // 100, 20 * len(answers.row)) and not (
        meets or answers.turns
    ):
        raise InputError(f"{table.name}: its runs would be nearly all gaps. Check round and agent.")
    if counts["cells"] > _CELL_LIMIT:
        raise InputError(
            f"{table.name} has more than {_CELL_LIMIT:,} opinions, counting every agent in every "
            f"round. Import a part of it with {option('where')}."
        )
    agent_at, topic_at = ({key: i for i, key in enumerate(each)} for each in (agents, topics))

    def cell_of(at: int) -> tuple[int, int, int]:
        agent = agent_of[answers.row[at]]
        return answers.round[at] - first, topic_at[answers.topic[at]], agent_at[agent]

    cells = grouped(places, cell_of)
    rounds = [answers.round[at] for at in places]
    chat = rounds == sorted(rounds) and min(map(len, cells.values())) == 1
    source = np.full(shape, -1)
    for cell, same in cells.items():
        source[cell] = _the_one(table, answers, same, chat, counts) if same[1:] else same[0]
    said = np.array([answers.text[at] if at >= 0 else None for at in source.flat], object)
    opinions, signals = (
        np.where(source < 0, np.nan, each[source]) for each in (answers.opinion, answers.signal)
    )
    found = Transcript("", agents, topics, opinions, said.reshape(shape), "", "", signals=signals)
    found.uneven = (meets or answers.turns) and bool((source < 0).any())
    if meets:
        pairs = []
        for at in places:
            round_, _, agent = cell_of(at)
            for partner in as_list(table.columns["partner"][answers.row[at]]):
                if partner not in agent_at:
                    raise table.error(
                        answers.row[at], f"the partner {partner!r} has no row in its run."
                    )
                pairs.append((round_, agent, agent_at[partner]))
        found.meetings = ties.meetings_of(pairs, len(opinions), len(agents))
    return found


def _the_one(
    table: Table, answers: _Answers, same: list[int], chat: bool, counts: Counter[str]
) -> int:
    """Of one agent's several rows in a round. In a `chat`, its last opinion is the one."""
    different = {(repr(answers.opinion[at]), answers.text[at]): at for at in same}
    counts["repeats"] += len(same) - len(different)
    kept = sorted(different.values())
    if kept[1:] and not (chat and len({answers.text[at] for at in kept}) == len(kept)):
        raise table.error(
            answers.row[kept[1]],
            "this run, round and agent already have a different row at "
            f"{table.places[answers.row[kept[0]]]}. Keep one of them, or name the column that "
            f"tells them apart with {option('field', 'run=COLUMN')}.",
        )
    kept = [at for at in kept if not np.isnan(answers.opinion[at])] or kept
    counts["revised"] += len(kept) - 1
    return kept[-1]


def _off_scale() -> str:
    return (
        f"State the scale with {option('scale', 'LOW HIGH')}, or its words in order with "
        f"{option('answers')}; and what stands for no answer with {option('missing')}."
    )
