"""Turning a table of opinions or of survey answers into runs that an import can store.

`io.transcripts` reads the file. This module adds what only a simulation's records need: settings,
agents and a network.

In a survey's table, each row is one simulated answer. A respondent may have several rows: one for
each condition and question, and repeats of those.
"""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.errors import InputError
from swaylab.io.cells import identifier
from swaylab.io.graphs.records import Records, matrix_records
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.io.transcripts.read import read_transcripts
from swaylab.io.transcripts.records import OPTION_MARK, Layout, Transcript
from swaylab.io.transcripts.reshaping import RowFilter
from swaylab.llm.base import Model, Reply, Role
from swaylab.llm.speech.answers import Choice, Number
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats
from swaylab.numerics.network import Network
from swaylab.sim.log import Messages, Response, RoundRecord
from swaylab.sim.minds.numeric import JUDGED
from swaylab.sim.population.agents import kind_of
from swaylab.sim.population.builder import Builder, controlled
from swaylab.sim.population.roster import Agents
from swaylab.sim.population.survey import answers_in, weights_in
from swaylab.sim.records import Phase, Run
from swaylab.spec.checks import require, validated
from swaylab.spec.languages import Phrasebook
from swaylab.spec.languages.detection import looks_foreign
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.resolve import model_settings, override, settings_of
from swaylab.spec.schema import UNSTATED, Imported, NetworkSpec, Settings
from swaylab.spec.study_spec import Origin
from swaylab.spec.templates import Question
from swaylab.spec.topics.forms import ROUNDING
from swaylab.wording import option

GROUP = "imported"  # the group of agents whose table gives no group


class Scorer(NamedTuple):
    """A Scorer is the model that reads each imported text and scores its opinion afresh."""

    role: Role  # the judge or the appraiser
    model: str


@dataclass(frozen=True)
class ImportOptions:
    """ImportOptions are everything that the user tells an import about its source."""

    layout: Layout = field(default_factory=Layout)
    network: Path | None = None  # a file of who hears whom
    orientation: str | None = None  # which end of that file's edges hears the other end
    self_weight: float | None = None  # the weight that the prompts gave an agent's own opinion
    sides: Mapping[str, str] | None = None  # the `for` and `against` assertions
    scorer: Scorer | None = None
    truth: str | None = None  # the right answer to the one task of a framework's log
    changes: Mapping[str, Any] = field(default_factory=dict)  # study keys, by dotted path
    models: Mapping[str, Model] = field(default_factory=dict)  # the user's own, by name

    @property
    def channel(self) -> ChannelSpec:
        """The channel's keys, which hold any language that the user stated for the replies."""
        stated = {k: v for k, v in self.changes.items() if k.startswith(("channel", "phrases"))}
        return model_settings({}, stated, "import", ())[0].channel


class ImportedRun(NamedTuple):
    """An ImportedRun is a run that was made elsewhere, ready to be stored."""

    run: Run
    condition: str
    values: dict[str, Any]
    rounds: list[RoundRecord]
    swept: Mapping[str, str] = {}
    uneven: bool = False  # whether an agent without an opinion in a round merely had no turn
    statement: str = ""  # a conversation's whole task, which is stored but never shown on the page


def require_sides(run: Run) -> None:
    """Refuse to score texts on a topic whose assertions nobody has stated."""
    if run.settings.held[0].for_ == UNSTATED["for"]:
        raise InputError(
            f"To score the text, state the two sides: {option('for', 'TEXT')} "
            f"{option('against', 'TEXT')}."
        )


def imported_keys(agents: int, scored: bool, model: str = "") -> dict[str, Any]:
    """Return the study keys that every imported run has.

    Args:
        agents: The number of agents.
        scored: Whether a model is to score the texts. Otherwise the source gives the opinions.
        model: The model that wrote the texts, if that is known.
    """
    return {
        "groups": {GROUP: {"count": agents, "mind": JUDGED}},
        "channel": {"generator": model or "imported", "judge": "the imported table"},
        "imported": Imported.TEXTS if scored else Imported.SCORES,
    }


def imported_agents(start: Floats, ids: list[str], groups: Sequence[str] = ()) -> Agents:
    """Return agents with `start` opinions and `ids`, in their `groups` or else in `GROUP`."""
    names, kind = np.unique(groups or [GROUP] * len(ids), return_inverse=True)
    kinds = [kind_of(name, JUDGED, "") for name in names.tolist()]
    return Agents(start.copy(), {}, kind.astype(np.int32), kinds, ids)


def require_language(replies: list[str], options: ImportOptions) -> None:
    """Refuse to read another language's answers by English rules, which take 330.000 for 330."""
    sample = replies[:: len(replies) // 2000 + 1]
    # A short reply never looks foreign, so a quarter of the replies is enough.
    if not options.channel.language and 4 * sum(map(looks_foreign, sample)) > len(sample):
        raise InputError(
            "The messages do not look like English, and answers and numbers are read by the rules "
            f"of a language. State the language, as in {option('set', 'channel.language=German')}. "
            "If the messages are English, state that instead."
        )


def transcript_runs(
    source: Path, options: ImportOptions, notes: list[str]
) -> Iterator[ImportedRun]:
    """Yield each run of a table, a log or a folder of such files.

    Args:
        source: The file or the folder.
        options: What the user said about the source.
        notes: The list to which notes on how the source was read are added.
    """
    layout = options.layout._replace(scored=bool(options.scorer))
    phrasebook = options.channel.phrasebook
    replies = []

    def answer_in(reply: str) -> str | None:
        replies.append(reply)
        return _answer_in(layout.options, phrasebook, reply)

    try:
        transcripts, remarks = read_transcripts(source, layout, answer_in)
    finally:  # the wrong language is also the likely cause of any error in reading the replies
        require_language(replies, options)
    notes += remarks
    if options.scorer and len({topic for each in transcripts for topic in each.topics}) > 1:
        raise InputError(
            f"{source} has several topics, and {option('for')} states one. Import one at a time."
        )
    if options.self_weight is not None and not 0 <= options.self_weight <= 1:
        raise InputError(f"{option('self-weight')} must lie from 0 to 1.")
    shared = None
    if options.network:
        keys = {"network": {"file": str(options.network)}}
        chosen = {k: v for k, v in options.changes.items() if k.startswith("network.")}
        override(keys, chosen)
        spec = validated(NetworkSpec, keys["network"], option("network"))
        records = Builder(Origin("", "import", Path.cwd())).records(spec)
        shared = _oriented(records, options, spec.weighted)
    if shared and any(each.ties for each in transcripts):
        raise InputError(f"Give either {option('network')} or a column of neighbours.")
    if shared:
        notes.append(f"Network {options.network}: {shared.summary}")
    elif options.layout.signals:
        notes.append("Each agent heard its own signal. Where none has one, nobody hears anyone.")
    elif all(t.matrix is None and not t.ties and t.meetings is None for t in transcripts):
        notes.append("No network was given, so everyone in a run hears everyone.")
    numbered = all(
        each.name.isdecimal() and each.name == str(int(each.name[:18])) for each in transcripts
    )
    for index, each in enumerate(transcripts):
        phase = _phase(each, shared, options)
        number = int(each.name) if numbered else index
        run = Run(number, number, "none", [phase])
        if options.scorer:
            require_sides(run)
        values = {} if numbered else {"name": each.name}
        rounds = list(_rounds(each))
        yield ImportedRun(run, each.condition or "all", values, rounds, uneven=each.uneven)


def _answer_in(options: Sequence[str], phrasebook: Phrasebook, reply: str) -> str | None:
    """Return the option that a reply gives, or its number if there are no options, or None."""
    form = Choice({name: name for name in options}) if options else Number()
    return form.read(Reply(reply), phrasebook).text


def _rounds(transcript: Transcript) -> Iterator[RoundRecord]:
    for number, said in enumerate(transcript.texts):
        status = (said != np.array(None)).astype(np.int8)
        messages = Messages(transcript.opinions[number], status=status, texts=said.tolist())
        record = RoundRecord.of(messages)
        if transcript.signals is not None:
            record.shown = transcript.signals[number]
        if transcript.meetings is not None:
            record.meeting = transcript.meetings[number][None]
        yield record


def fill_in(imported: ImportedRun) -> ImportedRun:
    """Return a run with what follows from its opinions, once any texts have been scored.

    In a meeting, each opinion is the evidence that the others heard. Where agents speak unevenly,
    an agent keeps its last opinion between turns, and holds its first opinion until it speaks.
    """
    rounds = [
        record
        if record.meeting is None
        else replace(record, messages=replace(record.messages, evidence=record.opinion))
        for record in imported.rounds
    ]
    if imported.uneven and imported.run.settings.log:
        rounds = list(map(_mark_messages_without_opinion, rounds))
    if imported.uneven:
        opinions = np.array([record.opinion for record in rounds])
        known = ~np.isnan(opinions)
        latest = np.maximum.accumulate(known * np.arange(len(rounds))[:, None, None])
        held = np.take_along_axis(opinions, np.maximum(latest, known.argmax(axis=0)), axis=0)
        rounds = [replace(record, opinion=each) for record, each in zip(rounds, held, strict=True)]
    return imported._replace(rounds=rounds)


def _mark_messages_without_opinion(record: RoundRecord) -> RoundRecord:
    """Return a chat's round, in which a message that gives no opinion is marked as off topic.

    A message in a chat need not give an answer, and its speaker's last answer still stands.
    """
    status = record.messages.statuses()
    silent = (status == Status.OK) & np.isnan(record.opinion)
    if not silent.any():
        return record
    status = np.where(silent, Status.NOT_ADDRESSED, status).astype(np.int8)
    return replace(record, messages=replace(record.messages, status=status))


def _topics(transcript: Transcript, options: ImportOptions) -> list[dict[str, Any]]:
    """Return the study keys of each topic, and set the share of any option not given to 0."""
    topics = []
    parts = [topic.partition(OPTION_MARK) for topic in transcript.topics]
    for name, rows in grouped(range(len(parts)), lambda at: parts[at][0]).items():
        named = [parts[at][2] for at in rows]
        topic: dict[str, Any] = {"name": name or "topic", "truth": transcript.truths.get(name)}
        topics.append(topic)
        if not any(named):
            estimate = {"question": f"({name or 'topic'})", "estimate": True}
            topic |= estimate if options.layout.estimates else options.sides or UNSTATED
            continue
        if options.layout.estimates:
            raise InputError(f"{option('estimates')}: {name or 'the topic'} has options.")
        shares = transcript.opinions[:, rows]
        totals = np.where(np.isnan(shares).all(axis=1), np.nan, np.nansum(shares, axis=1))
        if options.scorer or not all(named):
            raise InputError(
                f"{name or 'The topic'} has options, so each of its rows needs one, with its share."
            )
        wrong = np.argwhere(np.abs(totals - 1) > ROUNDING)
        if wrong.size:
            round_, agent = wrong[0]
            raise InputError(
                f"In round {round_} of run {transcript.name}, the shares of agent "
                f"{transcript.agents[agent]} sum to {totals[round_, agent]:g}, and must sum to 1."
            )
        transcript.opinions[:, rows] = np.nan_to_num(shares) / totals[:, None]
        topic["options"] = {each: f"({each})" for each in named}
    return topics


def _phase(transcript: Transcript, shared: Network | None, options: ImportOptions) -> Phase:
    size = len(transcript.agents)
    start = transcript.opinions[0]
    described = {
        "rounds": len(transcript.opinions) - 1,
        "topics": _topics(transcript, options),
        "network": {"file": options.network.name} if options.network else {"kind": "complete"},
        "context": {"weighted": True},  # where --self-weight says what the weights were
        "signalled": transcript.signals is not None,
        **imported_keys(size, bool(options.scorer), transcript.model),
    }
    if transcript.meetings is not None:
        met = transcript.meetings >= 0
        number = max(round((transcript.meetings.max(axis=1) + 1).mean()), 1)
        members = max(round(met.sum(axis=1).mean() / number), 2)
        described["meetings"] = {"count": number, "size": members}
    settings = settings_of(Settings, described, {}, "import")
    own = np.full(start.shape, np.nan if options.self_weight is None else options.self_weight)
    attributes = dict(transcript.attributes)
    groups = [identifier(each) or GROUP for each in attributes.pop("group", [""] * size)]
    agents = imported_agents(start, transcript.agents, groups).with_attributes(attributes)
    agents.traits["self_weight"] = own
    network = Network.complete(size)
    if transcript.ties:
        network = transcript.ties
    elif transcript.matrix is not None:
        network = _oriented(_from_matrix(transcript), options)
    elif shared is not None:
        place = {name: index for index, name in enumerate(shared.names())}
        absent = [agent for agent in transcript.agents if agent not in place]
        if absent:
            raise InputError(
                f"{options.network} has no node {absent[0]!r} (run {transcript.name})."
            )
        kept = [place[agent] for agent in transcript.agents]
        network = Network.from_matrix(shared.matrix()[kept][:, kept], shared.directed)
    elif transcript.signals is not None and np.isnan(transcript.signals).all():
        network = controlled(network, "isolated")
    return Phase(0, settings, network, agents)


def _from_matrix(transcript: Transcript) -> Records:
    size = len(transcript.agents)
    try:
        matrix = np.array(transcript.matrix, float)
    except (TypeError, ValueError, OverflowError):
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError(
            f"Run {transcript.name}: its network must be a {size} × {size} matrix of weights "
            f"from 0 up, not {json.dumps(transcript.matrix)[:60]}."
        )
    rows, columns = matrix.nonzero()
    return matrix_records(Records(transcript.agents, rows, columns, matrix[rows, columns], True))


def _oriented(records: Records, options: ImportOptions, weighted: bool = True) -> Network:
    if records.directed is False or options.orientation == "both":
        return records.network(False, weighted=weighted)
    if options.orientation is None and records.hearer is not None:
        return records.network(weighted=weighted)
    if options.orientation is None:
        raise InputError(
            f"Say who hears whom in the network: {option('orientation', 'target-hears-source')} "
            "(of a matrix: the column hears the row), source-hears-target, or both."
        )
    return replace(records, hearer=None).network(
        True, weighted=weighted, reverse=options.orientation == "source-hears-target"
    )


_FIELDS = ("simulated", "human", "sampled", "weight", "condition", "question", "agent")
_ALIASES = {"id": "agent", "agent_id": "agent", "respondent": "agent"}
_LARGEST = 1e15  # the limit of answers that are numbers in their own units


def names_survey(layout: Layout) -> bool:
    """Return whether the user's fields describe a table of survey answers."""
    return bool({"simulated", "human"} & layout.fields.keys())


def survey_runs(source: Path, options: ImportOptions, notes: list[str]) -> Iterator[ImportedRun]:
    """Yield a run for each condition of a table of survey answers.

    Args:
        source: The table's file.
        options: What the user said about the table.
        notes: The list to which notes on how the table was read are added.
    """
    table = _read(source, options)
    question = _question(options.layout)
    simulated = _answers(table, "simulated", question, options.layout)
    real = np.full(len(table), np.nan)
    if "human" in table.columns:
        real = _answers(table, "human", question, options.layout)
    if "sampled" in table.columns:
        real[table.numbers("sampled", 0, 1, required=True, mend="Use 1 or 0.") < 1] = np.nan
    weights = weights_in(table, "weight") if "weight" in table.columns else None
    spare = [column for column in table.columns if column not in _FIELDS]
    kept = table.kept(options.layout.keep, spare, option("keep"))
    if {"human", "simulated"} & set(kept):
        raise InputError(f"{option('keep')}: a column of answers cannot be shown on the page.")
    attributes = {table.title(column): table.answers(column) for column in kept}
    ids = [identifier(cell) for cell in table.words("agent", required=True)]
    names = _labels(table, "question", "q1")
    conditions = _labels(table, "condition", "all")
    by_condition = grouped(range(len(table)), conditions.__getitem__)
    for number, (condition, rows) in enumerate(by_condition.items()):
        first_rows = {ids[row]: row for row in reversed(rows)}
        firsts = sorted(first_rows.values())
        places = {ids[row]: place for place, row in enumerate(firsts)}
        by_question = grouped(rows, names.__getitem__)
        agents = imported_agents(np.full((1, len(firsts)), np.nan), list(places))
        owners = [places.get(each, -1) for each in ids]
        if weights is not None:
            agents.weights = _by_respondent(table, "weight", weights, rows, owners, agents.size)
        for name, same in by_question.items() if "human" in table.columns else ():
            agents.real_answers[name] = _by_respondent(
                table, "human", real, same, owners, agents.size
            )
        agents = agents.with_attributes({k: [v[r] for r in firsts] for k, v in attributes.items()})
        record = RoundRecord.of(Messages(agents.prior))
        record.answers = [_response(names[r], owners[r], simulated[r], question) for r in rows]
        asked = {"questions": {name: question.model_dump() for name in by_question}}
        settings = validated(Settings, imported_keys(agents.size, scored=False) | asked, "import")
        phase = Phase(0, settings, controlled(Network.complete(agents.size), "isolated"), agents)
        swept = {"condition": condition} if len(by_condition) > 1 else {}
        yield ImportedRun(Run(number, 0, "none", [phase]), condition, {}, [record], swept)
    notes += table.notes


def _read(source: Path, options: ImportOptions) -> Table:
    layout = options.layout
    for name in layout.fields:
        require(name, _FIELDS, option("field"), "field of a survey named")
    unfit = {
        "rounds": layout.rounds,
        "signals": layout.signals,
        "network": options.network,
        "self-weight": options.self_weight is not None,
        "truth": options.truth,
        "for": options.sides,
        options.scorer.role.value if options.scorer else "judge": options.scorer,
    }
    for flag, given in unfit.items():
        if given:
            raise InputError(f"{option(flag)} does not apply to a table of survey answers.")
    table = read_table(
        source,
        ["simulated"],
        _ALIASES,
        layout.fields,
        advice=f"Say where it is with {option('field', '{}=COLUMN')}.",
        known=_FIELDS,
        encoding=layout.encoding,
        shaping=RowFilter(layout.where, layout.fields).matching,
    )
    note = f"Each row is one respondent (see {option('field', 'agent=COLUMN')})."
    table = table.numbered_by("agent", note)
    # A column can bear such a name by chance, as a body weight does, so the user must name it.
    for name in ("weight", "sampled"):
        if name in table.columns and name not in layout.fields:
            table.titles[f"{name} "] = table.title(name)
            table.columns[f"{name} "] = table.columns.pop(name)
    return table.with_missing(layout.missing, option("missing"))


def _question(layout: Layout) -> Question:
    """Return the form of the answers, which the import's flags give for all questions alike."""
    form: dict[str, Any] = {"scale": sorted(layout.scale)}
    if layout.options:
        form = {"choices": list(layout.options)}
    elif layout.estimates:
        form = {"number": [-_LARGEST, _LARGEST]}
    return validated(Question, {"text": "(imported)", **form}, "import")


def _answers(table: Table, column: str, question: Question, layout: Layout) -> Floats:
    """Return a column of answers. A scale in words counts from 1, and HIGH LOW is reversed."""
    if layout.answers:
        return 1 + answers_in(table, column, Question(text="?", choices=list(layout.answers)))
    answers = answers_in(table, column, question)
    return sum(layout.scale) - answers if layout.scale[0] > layout.scale[1] else answers


def _labels(table: Table, column: str, default: str) -> list[str]:
    if column not in table.columns:
        return [default] * len(table)
    labels = table.labels.get(column, {})
    return [labels.get(cell) or identifier(cell) for cell in table.words(column, required=True)]


def _by_respondent(
    table: Table, column: str, values: Floats, rows: Sequence[int], owners: Sequence[int], size: int
) -> Floats:
    """Return one value for each respondent, and refuse two rows that disagree on that value.

    Args:
        table: The table.
        column: The column from which the values were read.
        values: The value in each row of the table.
        rows: The rows to use.
        owners: The position of each row's respondent.
        size: The number of respondents.
    """
    found = np.full(size, np.nan)
    for row in (row for row in rows if not math.isnan(values[row])):
        if not math.isnan(found[owners[row]]) and found[owners[row]] != values[row]:
            problem = f"{table.title(column)} differs from an earlier row of the same respondent."
            raise table.error(row, problem)
        found[owners[row]] = values[row]
    return found


def _response(name: str, agent: int, value: float, question: Question) -> Response:
    if math.isnan(value):
        return Response(name, agent, 0, Status.UNREADABLE, None, math.nan, ())
    if question.choices:
        shares = [float(place == value) for place in range(len(question.choices))]
        return Response(name, agent, 0, Status.OK, question.choices[int(value)], math.nan, shares)
    return Response(name, agent, 0, Status.OK, f"{value:.12g}", float(value), ())
