"""Making results from another tool's transcripts, or from stored results scored afresh."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.engine import replay
from swaylab.engine.schedule import Schedule
from swaylab.errors import InputError
from swaylab.execution.disclosure import Words
from swaylab.execution.progress import Progress, warn
from swaylab.execution.roster import Roster
from swaylab.execution.session import Session, stamp
from swaylab.execution.tally import Tally
from swaylab.files.cells import identifier, without_ids
from swaylab.minds.registry import JUDGED, judged
from swaylab.models.gate import Call
from swaylab.networks.network import Network
from swaylab.networks.records import Reading, Records, matrix_records
from swaylab.population.agents import kind_of
from swaylab.population.builder import Builder
from swaylab.speech.refusals import refuses
from swaylab.speech.replies import Status
from swaylab.speech.roles import Roles
from swaylab.store.database import FILE
from swaylab.store.journal import Journal
from swaylab.store.records import Agents, Phase, Round, Run, pack
from swaylab.study.checks import validated
from swaylab.study.description import Origin, Trial
from swaylab.study.model_schema import ModelSettings
from swaylab.study.resolve import model_settings, override, settings_of
from swaylab.study.schema import IMPORTED, TABLE, UNSTATED, NetworkSpec, Settings
from swaylab.study.topics import ROUNDING
from swaylab.workflows.transcripts import OPTION, Layout, Transcript, read_transcripts

_NO_TRACE = "Replies and arguments are not carried over; the original folder has them."


class Scorer(NamedTuple):
    role: str  # "judge" or "appraiser"
    model: str


@dataclass(frozen=True)
class Options:
    layout: Layout = field(default_factory=Layout)
    network: Path | None = None
    orientation: str | None = None
    self_weight: float | None = None
    sides: Mapping[str, str] | None = None  # the `for` and `against` assertions
    scorer: Scorer | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)


class Imported(NamedTuple):
    run: Run
    condition: str
    values: dict[str, Any]
    rounds: list[Round]


def import_results(source: Path, folder: Path, options: Options) -> None:
    if source.resolve() == folder.resolve():
        raise InputError("An import needs a folder of its own. Choose another with --out.")
    notes: list[str] = []
    defaults = _defaults(folder)
    if not (source / FILE).is_file():
        keep = options.layout.keep or defaults.get("agents.keep", ())
        options = replace(options, layout=options.layout._replace(keep=keep))
    runs = list((_stored if (source / FILE).is_file() else _foreign)(source, options, notes))
    if not runs:
        raise InputError(f"{source} holds no rounds yet.")
    origin, scorer = Origin(source.stem, "import", Path.cwd()), options.scorer
    changes = {**options.changes, **({f"channel.{scorer.role}": scorer.model} if scorer else {})}
    read: tuple[str, ...] = (f"channel.{scorer.role}", f"prompts.{scorer.role}") if scorer else ()
    read += (
        tuple(f"network.{key}" for key in (*Reading._fields, "nodes")) if options.network else ()
    )
    stored = runs[0].run.settings.model_dump(include=set(ModelSettings.model_fields))
    settings, warnings = model_settings(stored, changes, "import", read)
    roster = Roster(settings, origin.base)
    tally = Tally(roster.job).under(settings, runs[0].run.topics[0])
    digest = hashlib.sha256(repr(scorer and tuple(scorer)).encode())
    for each in runs:
        digest.update(b"".join([pack(each.run.phases[0].network), *map(pack, each.rounds)]))
        if scorer:
            _scored(Roles(tally, settings.channel, settings.prompts), scorer, each)
    session = Session(roster, tally.demands, [Words(source.name)])
    with Journal(folder, write=True) as journal:
        if not journal.is_blank() and journal.get("import", {}).get("digest") != digest.hexdigest():
            raise InputError(f"{folder} holds other results. Choose another folder with --out.")
        warn(warnings + [note for note in notes if note != without_ids(note)])
        journal.describe("import", origin, defaults=defaults)
        terms = {"digest": digest.hexdigest(), "source": source.name, "notes": notes}
        terms["keep"] = options.layout.keep
        journal.set("import", terms | ({} if scorer else {"scale": options.layout.scale}))
        stamp(journal)
        with session.calling(journal) as gate:
            progress = Progress(gate, 0, sum(len(each.rounds) for each in runs))
            roles = Roles(gate, settings.channel, settings.prompts)
            with progress.shown():
                for each in runs:
                    _store(journal, _scored(roles, scorer, each) if scorer else each)
                    progress.played += len(each.rounds)


def _defaults(folder: Path) -> dict[str, Any]:
    """Those that a folder began with, so that the same import takes no column out of it."""
    if not (folder / FILE).is_file():
        return {}
    with Journal(folder, write=True) as journal:
        return journal.get("study", {}).get("defaults", {})


def _store(journal: Journal, imported: Imported) -> None:
    run, condition, values, rounds = imported
    trial = Trial(run.settings, run.seed, values, condition, run.control)
    with journal.transaction():
        journal.enter(run.id, str(run.id), trial)
        journal.start(run)
        journal.add_rounds(run.id, enumerate(map(pack, rounds)), done=True)


def _scored(roles: Roles, scorer: Scorer, imported: Imported) -> Imported:
    run, topics = imported.run, imported.run.topics
    rounds = [replace(record, opinion=record.opinion.copy()) for record in imported.rounds]
    read = roles.judge if scorer.role == "judge" else roles.appraise

    def one(place: tuple[int, int, int]) -> None:
        number, topic, agent = place
        record, call = rounds[number], Call(run.id, number, agent, topics[topic].name)
        text = record.texts[topic][agent] if record.texts else None
        if text and text.strip() and not refuses(text):
            record.opinion[topic, agent] = read(topics[topic], text, call).value

    spoken = [np.argwhere(record.statuses() == Status.OK).tolist() for record in rounds]
    roles.gate.map(one, [(n, t, a) for n, cells in enumerate(spoken) for t, a in cells])
    channel = run.settings.channel.model_copy(update={"judge": scorer.model})
    return imported._replace(run=run.under(channel=channel), rounds=rounds)


def _stored(source: Path, options: Options, notes: list[str]) -> Iterator[Imported]:
    """Every speaker's opinion becomes what the new judge reads in its words."""
    if options.layout != Layout():
        raise InputError(f"{source} holds results, which have no fields, scale or rounds to name.")
    if options.scorer is None:
        raise InputError(f"{source} holds results already. To score them again, add --judge MODEL.")
    with Journal(source) as journal:
        for entry in (entry for entry in journal.entries() if journal.played(entry.run)):
            run, rounds = journal.load(entry), []
            if run.settings.exposed or any(row.option for row in run.topics):
                raise InputError(
                    f"{source} has a feed, rewiring or options, and cannot be scored again."
                )
            schedule = Schedule(run)
            for number in range(journal.played(entry.run)):
                stage = schedule.at(number)
                old = journal.round(entry.run, number)
                if old.evidence is None and old.texts is None:
                    continue  # the final round of belief agents, in which nobody speaks
                cells = np.indices(old.opinion.shape).reshape(2, -1)
                said = np.array(replay.texts(journal, stage, old, *cells), object)
                texts = said.reshape(old.opinion.shape).tolist()
                rounds.append(
                    Round(np.full(old.opinion.shape, np.nan), status=old.statuses(), texts=texts)
                )
            if not any(text for record in rounds for row in record.texts or () for text in row):
                raise InputError(f"Run {entry.run} of {source} has no text to score.")
            if run.settings.conversation and _NO_TRACE not in notes:
                notes.append(_NO_TRACE)
            for index, phase in enumerate(run.phases):
                kinds = [kind | {"mind": JUDGED} for kind in phase.agents.kinds]
                own = np.where(judged(phase.agents), phase.agents.trait("self_weight"), np.nan)
                agents = replace(phase.agents, kinds=kinds, traits={"self_weight": own})
                agents = replace(agents, arguments=None, known=None)
                topics = [t.model_copy(update=_assertions(options)) for t in phase.settings.topics]
                update = {"topics": topics, "rounds": len(rounds) - 1}
                update |= _without_conversation(phase.settings)
                run.phases[index] = phase._replace(
                    agents=agents, settings=phase.settings.model_copy(update=update)
                )
            _need_sides(run)
            yield Imported(replace(run), entry.condition, entry.values, rounds)
    notes.append(f"Opinions are what {options.scorer.model} read in the texts of {source.name}.")


def _without_conversation(settings: Settings) -> dict[str, Any]:
    acts = {}
    for name, act in settings.interventions.items():
        if act.kind != "debunk":
            bare = act.argument and act.opinion is None and not act.text  # the judge gives its view
            acts[name] = act.model_copy(
                update={"argument": None, "opinion": 0.5 if bare else act.opinion}
            )
    return {"conversation": None, "arguments": None, "interventions": acts}


def _assertions(options: Options) -> dict[str, str]:
    return (
        {"for_": options.sides["for"], "against": options.sides["against"]} if options.sides else {}
    )


def _need_sides(run: Run) -> None:
    if run.settings.held[0].for_ == UNSTATED["for"]:
        raise InputError("To score the text, state the two sides: --for TEXT --against TEXT.")


def _foreign(source: Path, options: Options, notes: list[str]) -> Iterator[Imported]:
    transcripts, remarks = read_transcripts(
        source, options.layout._replace(scored=bool(options.scorer))
    )
    notes += remarks
    if options.scorer and len({topic for each in transcripts for topic in each.topics}) > 1:
        raise InputError(
            f"{source} has several topics, and --for states one. Import one at a time."
        )
    if options.self_weight is not None and not 0 <= options.self_weight <= 1:
        raise InputError("--self-weight must lie from 0 to 1.")
    shared = None
    if options.network:
        keys = {"network": {"file": str(options.network)}}
        chosen = {k: v for k, v in options.changes.items() if k.startswith("network.")}
        override(keys, chosen)
        spec = validated(NetworkSpec, keys["network"], "--network")
        shared = _oriented(
            Builder(Origin("", "import", Path.cwd())).records(spec), options, spec.weighted
        )
    if shared:
        notes.append(f"Network {options.network}: {shared.summary}")
    elif all(each.matrix is None for each in transcripts):
        notes.append("No network was given, so everyone in a run hears everyone.")
    numbered = all(
        each.name.isdecimal() and each.name == str(int(each.name[:18])) for each in transcripts
    )
    for index, each in enumerate(transcripts):
        phase = _phase(each, shared, options)
        number = int(each.name) if numbered else index
        run = Run(number, number, "none", [phase])
        if options.scorer:
            _need_sides(run)
        rounds = [
            Round(opinion, status=np.not_equal(said, None).astype(np.int8), texts=said.tolist())  # type: ignore[call-overload]
            for opinion, said in zip(each.opinions, each.texts, strict=True)
        ]
        yield Imported(
            run, each.condition or "all", {} if numbered else {"name": each.name}, rounds
        )


def _topics(transcript: Transcript, options: Options) -> list[dict[str, Any]]:
    """Shares that are given for only some options leave the rest at 0."""
    topics: list[dict[str, Any]] = []
    for name, rows in grouped(
        range(len(transcript.topics)), lambda at: transcript.topics[at].partition(OPTION)[0]
    ).items():
        named = [transcript.topics[at].partition(OPTION)[2] for at in rows]
        if not any(named):
            topics.append({"name": name or "topic", **(options.sides or UNSTATED)})
            continue
        shares = transcript.opinions[:, rows]
        totals = np.where(np.isnan(shares).all(axis=1), np.nan, np.nansum(shares, axis=1))
        if options.scorer or not all(named):
            raise InputError(
                f"{name or 'The topic'} has options, so each of its rows needs one, with its share."
            )
        for round_, agent in np.argwhere(np.abs(totals - 1) > ROUNDING)[:1]:
            raise InputError(
                f"In round {round_} of run {transcript.name}, the shares of agent "
                f"{transcript.agents[agent]} sum to {totals[round_, agent]:g}, and must sum to 1."
            )
        transcript.opinions[:, rows] = np.nan_to_num(shares) / totals[:, None]
        topics.append(
            {"name": name or "topic", "options": {option: f"({option})" for option in named}}
        )
    return topics


def _phase(transcript: Transcript, shared: Network | None, options: Options) -> Phase:
    size, start = len(transcript.agents), transcript.opinions[0]
    described = {
        "rounds": len(transcript.opinions) - 1,
        "topics": _topics(transcript, options),
        "network": {"file": options.network.name} if options.network else {"kind": "complete"},
        "groups": {IMPORTED: {"count": size, "mind": JUDGED}},
        "context": {"weighted": True},  # where --self-weight says what the weights were
        "channel": {"generator": transcript.model or "imported", "judge": TABLE},
    }
    settings = settings_of(Settings, described, {}, "import")
    own = np.full(start.shape, np.nan if options.self_weight is None else options.self_weight)
    attributes = dict(transcript.described)
    groups = [identifier(each) or IMPORTED for each in attributes.pop("group", [""] * size)]
    names, kind = np.unique(groups, return_inverse=True)
    kinds = [kind_of(name, JUDGED, "") for name in names.tolist()]
    agents = Agents(
        start.copy(), {"self_weight": own}, kind.astype(np.int32), kinds, transcript.agents
    )
    agents = agents.with_attributes(attributes)
    network = Network.complete(size)
    if transcript.matrix is not None:
        network = _oriented(_from_matrix(transcript), options)
    elif shared is not None:
        place = {name: index for index, name in enumerate(shared.names())}
        if absent := [agent for agent in transcript.agents if agent not in place]:
            raise InputError(
                f"{options.network} has no node {absent[0]!r} (run {transcript.name})."
            )
        kept = [place[agent] for agent in transcript.agents]
        network = Network.from_matrix(shared.matrix()[kept][:, kept], shared.directed)
    return Phase(0, settings, network, agents)


def _from_matrix(transcript: Transcript) -> Records:
    size = len(transcript.agents)
    try:
        matrix = np.array(transcript.matrix, float)
    except (TypeError, ValueError, OverflowError):
        matrix = np.empty(0)
    if matrix.shape != (size, size) or not (np.isfinite(matrix) & (matrix >= 0)).all():
        raise InputError(
            f"Run {transcript.name}: its network must be "
            f"a {size} × {size} matrix of weights from 0 "
            f"up, not {json.dumps(transcript.matrix)[:60]}."
        )
    rows, columns = matrix.nonzero()
    return matrix_records(Records(transcript.agents, rows, columns, matrix[rows, columns], True))


def _oriented(records: Records, options: Options, weighted: bool = True) -> Network:
    if records.directed is False or options.orientation == "both":
        return records.network(False, weighted=weighted)
    if options.orientation is None:
        raise InputError(
            "Say who hears whom in the network: --orientation target-hears-source (of a matrix: "
            "the column hears the row), source-hears-target, or both."
        )
    return records.network(
        True, weighted=weighted, reverse=options.orientation == "source-hears-target"
    )
