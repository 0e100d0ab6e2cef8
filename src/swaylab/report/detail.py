"""Building the data with which the page's explorer plays one run.

The run's cast is the list of speakers that the page knows: the agents drawn, then other speakers.
Who heard what is copied from the message log (`spoken.py`), and each value is put into the user's
units by the axis of its topic or question (`values.py`).
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from swaylab.io.cells import heading
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats, Ints, evenly
from swaylab.numerics.network import Network
from swaylab.report.layout import grown_layout, layouts, neighbourhood
from swaylab.report.sharing import NOT_SHOWN, PublicView
from swaylab.report.spoken import IDS_PER_ROUND, Spoken
from swaylab.report.tables.view import View
from swaylab.report.values import Axis, Columns
from swaylab.report.worlds import Page, PageView
from swaylab.runner.replay import Learning, Replay
from swaylab.runner.store.journal import Journal
from swaylab.sim.active import annotations_of
from swaylab.sim.briefing import facts_of
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import most_heard, thinned_by_exposure
from swaylab.sim.exposures.chain import Exposures
from swaylab.sim.log import Response, RoundRecord, RoundResult
from swaylab.sim.minds.numeric import JUDGED, mind_named
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.sim.schedule import Schedule
from swaylab.sim.state import Knowledge
from swaylab.spec.topics import blocks
from swaylab.spec.topics.forms import Scale

CUT = "… [cut here; the export has it whole]"
_LEVELS = 12  # values of an attribute, at most, for colouring by it
_WORLD_BYTES = 2_000_000  # for the view of one run's world
_TIES = 6000  # among the agents drawn, in any one round
_LONGEST_LABEL = 2000  # characters of a question, an option or a fact
_GROUPS_OF_EVERYONE = ("all", "everyone", "agents", "imported")  # these names tell no role


class PageLimits(NamedTuple):
    """PageLimits says how much of one run the page may hold."""

    agents: int
    steps: int
    characters: int  # of one text
    rounds: int


def cut(text: object, most: int) -> str:
    """Return a text shortened to `most` characters, with a notice if it was cut."""
    text = str(text)
    return text if len(text) <= most else text[:most] + CUT


def page_name(run: Run, speaker: int) -> str:
    """Return a speaker's name, unless the study has given the speaker a `name` of its own."""
    id_ = cut(run.shown_as(speaker), 80)
    if speaker >= run.size:
        return id_.removeprefix("broadcast:")
    return f"Agent {id_}" if id_.removeprefix("#").isdecimal() else id_


def _type_of(agents: Agents, agent: int) -> str:
    mind = agents.kinds[agents.kind[agent]]["mind"]
    return "LLM agent" if mind == JUDGED else f"{cut(mind, 80)} agent"


def _traits(agents: Agents, row: int, agent: int) -> str:
    """Return an agent's type and its numeric traits on one row, in words."""
    kind = agents.kinds[agents.kind[agent]]
    values = {name: agents.trait(name)[row, agent] for name in agents.traits}
    if mind_named(kind["mind"]).is_llm() and not kind.get("weighted", True):
        values.pop("self_weight", None)  # the agent's prompt states no weight
    if values.get("kappa") == np.inf:
        return "committed agent"
    named = [
        f"{'stubbornness κ =' if name == 'kappa' else name.replace('_', '-')} {value:.3g}"
        for name, value in values.items()
        if np.isfinite(value)
    ]
    return ", ".join([_type_of(agents, agent), *named])


def _reached(journal: Journal, run: Run) -> list[Ints]:
    """Return the agents whom each intervention touched or each argument reached, earliest first."""
    found = [mark.touched for mark in annotations_of(run) if len(mark.touched) < run.size]
    first = np.full((run.size, len(run.arguments)), np.inf)
    for _, knowledge in Learning(journal, run).knowledge() if run.arguments else ():
        since = knowledge.since[: run.size]
        first = np.minimum(first, np.where(since < 0, np.inf, since))
    for rounds in first.T:
        learners = np.flatnonzero((rounds > 0) & np.isfinite(rounds))
        found += [
            np.flatnonzero(rounds == 0),
            learners[np.argsort(rounds[learners], kind="stable")],
        ]
    return [each for each in found if len(each)]


class Detail:
    """A Detail builds the explorer's data for one run.

    Args:
        view: The run.
        world: The view of the run's world, if the run has one.
        limits: How much of the run may be included.
        public: The filter that removes paths and respondents' words.
    """

    def __init__(
        self, view: View, world: PageView | None, limits: PageLimits, public: PublicView
    ) -> None:
        self._public = public
        self._view = view
        self._world = world
        self._world_shows_hearing = bool(world and world.shows_hearing)
        self._limits = limits
        run = self._run = view.run
        self._blocks = blocks(run.topics)
        self._rounds = evenly(view.played, limits.rounds).tolist()
        self._shown: Ints = np.arange(run.size)
        if run.size > limits.agents:
            notable = _reached(view.journal, run) + (world.notable() if world else [])
            network = world.network() if world else run.phases[0].network
            self._shown = neighbourhood(network, limits.agents, notable)
        self._detailed = self._with_room_for_hearing()
        self._cast = {agent: at for at, agent in enumerate(self._shown.tolist())}
        self._texts: dict[str, int] = {}
        self._hosts: set[int] = set()
        # The fewest bytes needed. Where a world shows the hearing, most of the room goes to it.
        self.least = len(self._shown) * (5 * len(self._rounds) + 20) * len(run.topics)
        self.least *= 3 if self._world_shows_hearing else 1

    def _with_room_for_hearing(self) -> Ints:
        """Return the agents for whom the page can hold everything that they heard."""
        run, shown = self._run, self._shown
        degrees = np.max([phase.network.degree[shown] for phase in run.phases], axis=0)
        limits_heard = [most_heard(phase.settings) or 0 for phase in run.phases]
        if all(limits_heard):
            degrees = np.full(len(degrees), max(limits_heard))
        # What an LLM agent heard takes no room for steps, unless a feed changes it every round.
        free = self._view.judged[shown] & (
            len(shown) == run.size
            and not any(thinned_by_exposure(phase.settings) for phase in run.phases)
        )
        load = np.cumsum((degrees + 1) * np.where(free, 0.5, len(self._rounds) * len(run.topics)))
        return shown[load <= self._limits.steps]

    def _member(self, speaker: int) -> int:
        return self._cast.setdefault(speaker, len(self._cast))

    def _text(self, text: str | None) -> int | None:
        """Return the number under which the page holds a text. Every message passes here."""
        if not text:
            return None
        hidden = self._run.settings.imported and self._public.words.withholds_imported_texts
        shown = NOT_SHOWN if hidden else self._public.message(text)
        return self._texts.setdefault(cut(shown, self._limits.characters), len(self._texts))

    def _label(self, text: str) -> str:
        """Return a text that the study's author wrote, in the form in which it may be shared."""
        return cut(self._public.label(text), _LONGEST_LABEL)

    def _records(self) -> Iterator[RoundRecord]:
        return (self._view.journal.round(self._run.id, round_) for round_ in self._rounds)

    def _axis(self, rows: slice, scale: Scale) -> Axis:
        axis = Axis.of_topic(self._run.topics[rows.start], scale)
        if self._run.settings.topicless:
            return replace(axis, noun="starting opinion", poles=())
        axis = replace(axis, question="") if self._run.settings.imported else axis
        return axis.spanning(record.opinion[rows] for record in self._records())

    def data(self, room: int, scale: Scale) -> dict[str, Any]:
        """Return the run's data as JSON values.

        Args:
            room: How many bytes the data may take. A world's view may use half of them.
            scale: The scale of the user's own data.
        """
        run = self._run
        axes = [self._axis(rows, scale) for rows in self._blocks]
        room = min(room // 2, _WORLD_BYTES)
        page = Page(self._shown, self._rounds, room, axes, self._member, self._text)
        measures, spoken = _Measures(self._view, page), Spoken(self._view, page)
        connections = _Connections(self._view, page, spoken, self._limits)
        for conditions, record, played, knowledge in self._replayed():
            if conditions.round in self._rounds:
                measures.add(conditions, record)
                spoken.add_said(conditions, record)
                hosts = conditions.agenda.hosts
                self._hosts.update(() if hosts is None else hosts.tolist())
                is_chat = run.settings.log and record.messages.parent is not None
                if played and len(self._detailed) and (is_chat or not conditions.final):
                    spoken.add_heard(played, self._detailed)
            if played and knowledge:
                connections.add(played, knowledge)
        network = connections.data(self._world if self._world_shows_hearing else None)
        return {
            "run": run.id,
            "size": run.size,
            "played": self._view.played,
            "rounds": self._rounds,
            "lastRound": run.settings.rounds,
            "cutAt": self._limits.characters,
            "conversing": any(phase.settings.conversation for phase in run.phases),
            "fed": Exposures(run, {}, {}).taking("show"),
            "topics": [axis.described(self._label) for axis in axes],
            **measures.data(self._label),
            **spoken.data(),
            **network,
            "steps": self._steps(axes).data(),
            "agents": list(map(self._agent, self._shown.tolist())),
            "columns": self._colourings(),
            "marks": self._marks(),
            "arguments": [
                {"name": cut(a.name, 80), "text": cut(self._public.message(a.text), 300)}
                | {"topic": self._topic_of(a.row)}
                for a in run.arguments
            ],
            "world": self._world
            and {"view": self._world.name, "replacesHearing": self._world.shows_hearing}
            | self._world.data(page),
            # All the entries above may add to the cast and to the texts.
            "cast": self._names().data(),
            "texts": list(self._texts),
        }

    def _replayed(
        self,
    ) -> Iterator[tuple[Conditions, RoundRecord, RoundResult | None, Knowledge | None]]:
        """Yield each round, with its deliveries and knowledge unless a world shows the hearing."""
        if self._world_shows_hearing:
            schedule = Schedule(self._run)
            for round_, record in zip(self._rounds, self._records(), strict=True):
                yield schedule.at(round_), record, None, None
            return
        listeners = None if self._run.arguments else self._shown[:0]
        for played, knowledge in Learning(self._view.journal, self._run).knowledge(listeners):
            yield played.conditions, played.said, played, knowledge

    def _topic_of(self, row: int) -> int:
        return next(topic for topic, rows in enumerate(self._blocks) if row < rows.stop)

    def _steps(self, axes: list[Axis]) -> Columns:
        """Return each update of a numeric agent, with the id of the message that caused it."""
        table = Columns()
        listeners = self._detailed[: 0 if self._world_shows_hearing else None]
        topic_of = np.array(list(map(self._topic_of, range(len(self._run.topics)))))
        for steps in Replay(self._view.journal, self._run).steps(listeners):
            rows = steps.indices("topic")
            ids = steps.played.messages.ids(steps.round)[steps.indices("utterance")]
            for topic, axis in enumerate(axes if steps.round in self._rounds else ()):
                at = topic_of[rows] == topic
                evidence, before, after = (
                    steps.columns[name][at] for name in ("evidence", "before", "after")
                )
                table.extend(
                    int(at.sum()),
                    round=steps.round,
                    listener=list(map(self._member, steps.indices("listener")[at].tolist())),
                    message=(ids[at] - steps.round * IDS_PER_ROUND).tolist(),
                    topic=topic,
                    option=(rows[at] - self._blocks[topic].start).tolist(),
                    via=topic_of[steps.indices("via")[at]].tolist(),
                    read=axis.levels(evidence),
                    before=axis.levels(before),
                    moved=axis.shifts(before, after),
                )
        return table

    def _agent(self, agent: int) -> dict[str, Any]:
        """Return what the page says about one of the agents that it draws."""
        run, phase = self._run, self._run.phases[-1]
        kind = phase.agents.kinds[phase.agents.kind[agent]]
        personas = {group.persona for group in run.settings.groups.values()}  # never a respondent's
        judged = bool(self._view.judged[agent])
        hidden = run.settings.briefing.hidden if run.settings.briefing and judged else ()
        described = {
            "confederate": bool(kind.get("confederate")),
            "judged": judged,
            "stepwise": mind_named(kind["mind"]).has_anchor(),
            "detailed": bool(agent in self._detailed),
            "persona": cut(kind["persona"], 300) if kind["persona"] in personas else "",
            "model": self._label(kind["generator"] or ""),
            "facts": [self._label(fact) for fact in facts_of(run, agent) if fact in hidden],
            "traits": not run.settings.imported
            and [_traits(phase.agents, rows.start, agent) for rows in self._blocks],
        }
        return {key: value for key, value in described.items() if value}

    def _names(self) -> Columns:
        """Return each speaker of the cast with its id, as commands take it, its name and role."""
        run, agents = self._run, self._run.phases[-1].agents
        table = Columns()
        own = next((name for name in self._public_columns() if heading(name) == "name"), "")
        names, codes = agents.column(own)
        for speaker in self._cast:
            name, roles = page_name(run, speaker), ["broadcast"]
            if speaker < run.size:
                name = cut(self._public.label(names[codes[speaker]] or name), 80)
                kind = agents.kinds[agents.kind[speaker]]
                roles = [cut(kind["group"], 80)]
                if kind["group"] in _GROUPS_OF_EVERYONE:
                    usual = "simulated respondent" if run.settings.is_survey else ""
                    roles = [] if run.settings.imported else [usual or _type_of(agents, speaker)]
                roles += ["host"] * (speaker in self._hosts)
                roles += ["confederate"] * bool(kind.get("confederate"))
            role = ", ".join(dict.fromkeys(roles))
            table.add(id=cut(run.shown_as(speaker), 80), name=name, role=role)
        return table

    def _public_columns(self) -> list[str]:
        """Return the attributes that the page may show. A table's column must be kept by name."""
        survey, imported = self._run.settings.survey, self._view.journal.imported
        kept = [*(survey.keep if survey else ()), *(imported.keep if imported else ())]
        attributes = self._run.phases[-1].agents.attributes
        return [name for name in attributes if heading(name) in map(heading, kept)]

    def _colourings(self) -> dict[str, list[str | None]]:
        """Return each drawn agent's value of each attribute by which agents can be coloured."""
        found = {}
        for name in ("group", "mind", "generator", *self._public_columns()):
            levels, codes = self._run.phases[-1].agents.column(name)
            if 1 < len(levels) <= _LEVELS:
                labels = [level and cut(self._public.label(level), 80) for level in levels]
                found[cut(name, 80)] = [labels[code] for code in codes[self._shown]]
        return found

    def _marks(self) -> list[dict[str, Any]]:
        topics = [self._run.topics[rows.start].topic for rows in self._blocks]
        return [
            {
                "name": cut(mark.name, 80),
                "kind": mark.kind,
                "first": mark.first,
                "last": mark.last,
                "whom": cut(mark.whom, 120),
                "topics": [at for at, topic in enumerate(topics) if topic in mark.topics],
                "touched": np.flatnonzero(np.isin(self._shown, mark.touched)).tolist(),
            }
            for mark in annotations_of(self._run)
        ]


class _Measures:
    """_Measures collects what can be plotted by round: opinions, and answers to questions."""

    def __init__(self, view: View, page: Page) -> None:
        self._run = view.run
        self._page = page
        self._blocks = blocks(view.run.topics)
        self._counted = ~view.run.phases[-1].agents.confederates
        # Each topic's values and summaries by round, and the rounds in which nobody was asked.
        self._opinions: list[dict[str, Any]] = [
            {"values": {}, "summaries": {}, "unasked": []} for _ in self._blocks
        ]
        self._own: set[int] = set()  # the topics with opinions that no question gave
        # By question and topic, the question's axis and the answers of each round.
        self._questions: dict[tuple[str, int], tuple[Axis, dict[int, list[Response]]]] = {}
        self._sets = Columns()

    def add(self, conditions: Conditions, record: RoundRecord) -> None:
        round_, size, drawn = conditions.round, self._run.size, self._page.agents
        for topic, (rows, axis) in enumerate(zip(self._blocks, self._page.axes, strict=True)):
            found = self._opinions[topic]
            opinion = record.opinion[rows, :size]
            own = np.True_ if record.unjudged is None else ~record.unjudged[rows.start, :size]
            if (own & ~np.isnan(opinion[0])).any():
                self._own.add(topic)
            found["values"][round_] = axis.values(opinion[:, drawn])
            found["summaries"][round_] = axis.summary(opinion[:, self._counted])
            if not (found["summaries"][round_] or (own & record.asked()[rows.start, :size]).any()):
                found["unasked"].append(round_)
            if record.replaced is not None:
                for agent, before in enumerate(axis.values(record.reached[rows, drawn])):
                    if not np.isnan(record.replaced[rows, drawn[agent]]).all():
                        self._sets.add(round=round_, agent=agent, topic=topic, before=before)
        firsts = [rows.start for rows in self._blocks]
        for answer in record.answers:
            question = conditions.settings.questions[answer.question]
            key = answer.question, firsts.index(answer.topic)
            if question.private and key not in self._questions:
                row = conditions.topics[answer.topic]
                self._questions[key] = Axis.of_question(answer.question, question, row), {}
            if question.private:
                self._questions[key][1].setdefault(round_, []).append(answer)

    def data(self, shared: Callable[[str], str]) -> dict[str, Any]:
        """Return the measures, of which the first is shown when the page opens."""
        measures = [
            {"topic": topic, **self._opinions[topic]}
            for topic in sorted(self._own)
            if not self._run.settings.topicless
        ]
        questions = self._run.settings.questions
        stand_ins = {name for name, question in questions.items() if question.opinion}
        for name, topic in sorted(self._questions, key=lambda key: key[0] not in stand_ins):
            measures.append(
                {"topic": topic} | self._of_question(*self._questions[name, topic], shared)
            )
        return {"measures": measures, "sets": self._sets.data(), "starts": self._starts()}

    def _of_question(
        self, axis: Axis, by_round: dict[int, list[Response]], shared: Callable[[str], str]
    ) -> dict[str, Any]:
        """Return a question's axis, values and summaries, and the answers in the agents' words."""
        options, drawn = list(axis.options), self._page.agents
        stored: dict[int, Floats] = {}
        replies = {}
        for round_, answers in by_round.items():
            stored[round_] = np.full((len(options) or 1, self._run.size), np.nan)
            for each in (each for each in answers if each.answer is not None):
                chosen = [option == each.answer for option in options]
                stored[round_][:, each.agent] = chosen or each.value
            words = {each.agent: each.answer or Status(each.status).word for each in answers}
            replies[round_] = [words.get(agent) for agent in drawn.tolist()]
        axis = axis.spanning(stored.values())
        return {
            "axis": axis.described(shared),
            "values": {round_: axis.values(each[:, drawn]) for round_, each in stored.items()},
            "summaries": {round_: axis.summary(each) for round_, each in stored.items()},
            "unasked": [round_ for round_ in self._page.rounds if round_ not in stored],
            "replies": replies,
        }

    def _starts(self) -> list[Any] | None:
        """Return the opinions that a study without a topic gave its agents, if it gave any."""
        agents, drawn = self._run.phases[0].agents, self._page.agents
        given = agents.has_view[drawn]
        if not (self._run.settings.topicless and given.any()):
            return None
        return self._page.axes[0].levels(np.where(given, agents.prior[0, drawn], np.nan))


class _Connections:
    """_Connections collects the ties among the drawn agents, and who knew which argument."""

    def __init__(self, view: View, page: Page, spoken: Spoken, limits: PageLimits) -> None:
        self._view = view
        self._page = page
        self._spoken = spoken
        self._most_ties = min(_TIES, limits.steps + 1000)
        self._thinned = False
        self._ties, self._known = _Spans(), _Spans()
        self._reach: list[list[int]] = []
        self._before: RoundResult | None = None
        self._lessons: dict[tuple[int, int, int], tuple[int | None, int | None]] = {}

    def add(self, played: RoundResult, knowledge: Knowledge) -> None:
        round_ = played.conditions.round
        if self._before is None or played.delivery.ties is not self._before.delivery.ties:
            self._ties.hold(round_, self._thin(self._pairs(played.delivery.ties)))
        if self._view.run.arguments:
            since, source = (each[: self._view.run.size] for each in knowledge.known())
            held = []
            for at, argument in np.argwhere(since[self._page.agents] >= 0).tolist():
                place = self._page.agents[at], argument
                held.append((at, argument, int(since[place])))
                if held[-1] not in self._lessons:
                    message = int(knowledge.taught_by[place])
                    self._lessons[held[-1]] = self._lesson(int(source[place]), message)
            self._known.hold(round_, held)
            self._reach += [(since >= 0).sum(axis=0).tolist()] * (round_ in self._page.rounds)
        self._before = played

    def _lesson(self, source: int, message: int) -> tuple[int | None, int | None]:
        """Return who taught an argument in the round before, and the id of that message."""
        if source < 0 or self._before is None:
            return None, None
        conditions, said, delivery = self._before
        record = said if delivery.shown is None else RoundRecord.of(delivery.shown)
        self._spoken.add_messages(conditions, record, np.array([message]))
        return self._page.member(source), int(record.messages.ids(conditions.round)[message])

    def _pairs(self, network: Network) -> list[Any]:
        """Return each tie among the drawn agents, as the speaker's and the listener's place."""
        drawn = self._page.agents
        if network.speakers is None:
            return [(a, b) for b in range(len(drawn)) for a in range(len(drawn)) if a != b]
        listeners, speakers, _ = network.hearing.edges(drawn)
        among = np.isin(speakers, drawn)
        ends = (drawn.searchsorted(each[among]).tolist() for each in (speakers, listeners))
        return list(zip(*ends, strict=True))

    def _thin(self, ties: list[Any]) -> list[Any]:
        self._thinned |= len(ties) > self._most_ties
        return [ties[at] for at in evenly(len(ties), self._most_ties)]

    def data(self, world: PageView | None) -> dict[str, Any]:
        """Return the ties and the knowledge. If a world is given, the ties are those it made."""
        last, size = self._view.played - 1, len(self._page.agents)
        ties = self._ties.ended(last)
        if world:
            drawn = {agent: at for at, agent in enumerate(self._page.agents.tolist())}
            made = (tie for tie in world.ties() if tie[0] in drawn and tie[1] in drawn)
            ties = self._thin([[drawn[a], drawn[b], *span] for a, b, *span in made])
        known = Columns()
        for agent, argument, since, first, end in self._known.ended(last):
            source, message = self._lessons[agent, argument, since]
            known.add(
                agent=agent,
                argument=argument,
                first=first,
                last=end,
                by=source,
                message=message,
            )
        return {
            "ties": ties,
            "thinned": self._thinned,
            "directed": self._view.run.phases[-1].network.directed or bool(world),
            "layouts": grown_layout(size, ties) if world else layouts(size, ties, last),
            "known": known.data(),
            "reach": self._reach,
        }


class _Spans:
    """_Spans records the first and last round in which each thing, such as a tie, holds."""

    def __init__(self) -> None:
        self._since: dict[tuple[Any, ...], int] = {}
        self._ended: list[list[Any]] = []

    def hold(self, round_: int, things: list[Any]) -> None:
        now = {thing: self._since.pop(thing, round_) for thing in things}
        self._ended = self.ended(round_ - 1)
        self._since = now

    def ended(self, last: int) -> list[list[Any]]:
        self._ended += [[*thing, since, last] for thing, since in self._since.items()]
        return self._ended
