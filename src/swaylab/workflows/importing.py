"""The `import` command: make results from a table or a log, or by scoring stored texts again."""

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import without_ids
from swaylab.io.graphs.records import Reading
from swaylab.io.transcripts.logs import LABELS, Log, read_log
from swaylab.io.transcripts.records import Layout
from swaylab.llm.base import Role
from swaylab.llm.gate import Call
from swaylab.llm.speech.replies import Status, refuses
from swaylab.llm.speech.roles import Roles
from swaylab.runner import replay
from swaylab.runner.disclosure import PeoplesWords
from swaylab.runner.progress import warn
from swaylab.runner.store.codec import pack
from swaylab.runner.store.database import FILE
from swaylab.runner.store.journal import Journal
from swaylab.runner.store.metadata import ImportTerms, MadeBy
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.log import Messages, RoundRecord
from swaylab.sim.minds.named import JUDGED
from swaylab.sim.schedule import Schedule
from swaylab.spec.model_schema import DEFAULT_APPRAISER, ModelSettings
from swaylab.spec.resolve import model_settings
from swaylab.spec.schema import Imported, Settings
from swaylab.spec.study_spec import Origin, RunSpec
from swaylab.wording import option
from swaylab.workflows.imported_logs import log_runs
from swaylab.workflows.imported_runs import (
    ImportedRun,
    ImportOptions,
    Scorer,
    fill_in,
    require_sides,
    transcript_runs,
)
from swaylab.workflows.imported_survey import names_survey, survey_runs
from swaylab.workflows.job import Job

_NO_TRACE = "Replies and arguments are not carried over; the original folder has them."


def stored_runs(source: Path, options: ImportOptions, notes: list[str]) -> Iterator[ImportedRun]:
    """Yield the runs of a results folder with their texts, and without their opinions.

    Every speaker's opinion will be what the new judge reads in the speaker's words.

    Args:
        source: The results folder.
        options: The import's options, which name the judge and may reword the topic's two sides.
        notes: A list to which sentences for the findings are added.
    """
    if options.layout != Layout():
        raise InputError(f"{source} holds results, which have no fields, scale or rounds to name.")
    if options.scorer is None:
        raise InputError(
            f"{source} holds results already. To score them again, add {option('judge', 'MODEL')}."
        )
    sides = options.sides
    assertions = {"for_": sides["for"], "against": sides["against"]} if sides else {}
    with Journal(source) as journal:
        for entry in (entry for entry in journal.entries() if journal.played(entry.run)):
            run = journal.load(entry)
            rounds = []
            if run.settings.exposed or any(row.answered for row in run.topics):
                raise InputError(
                    f"{source} has an exposure, such as a feed, options or estimates, and cannot "
                    "be scored again."
                )
            schedule = Schedule(run)
            for number in range(journal.played(entry.run)):
                conditions = schedule.at(number)
                old = journal.round(entry.run, number).messages
                if old.evidence is None and old.texts is None:
                    continue  # the final round of belief agents, in which nobody speaks
                cells = np.indices(old.opinion.shape).reshape(2, -1)
                said = np.array(replay.texts(journal, conditions, old, *cells), object)
                texts = said.reshape(old.opinion.shape).tolist()
                unread = np.full(old.opinion.shape, np.nan)
                rounds.append(RoundRecord.of(Messages(unread, status=old.statuses(), texts=texts)))
            if not any(
                text for record in rounds for row in record.messages.texts or () for text in row
            ):
                raise InputError(f"Run {entry.run} of {source} has no text to score.")
            if run.settings.conversation and _NO_TRACE not in notes:
                notes.append(_NO_TRACE)
            for index, phase in enumerate(run.phases):
                kinds = [kind | {"mind": JUDGED} for kind in phase.agents.kinds]
                own = np.where(phase.agents.llm_agents, phase.agents.trait("self_weight"), np.nan)
                agents = replace(phase.agents, kinds=kinds, traits={"self_weight": own})
                agents = replace(agents, arguments=None, known=None)
                topics = [t.model_copy(update=assertions) for t in phase.settings.topics]
                update = {"topics": topics, "rounds": len(rounds) - 1}
                update |= _without_conversation(phase.settings)
                run.phases[index] = phase._replace(
                    agents=agents, settings=phase.settings.model_copy(update=update)
                )
            require_sides(run)
            yield ImportedRun(replace(run), entry.condition, entry.values, rounds, entry.swept)
    notes.append(f"Opinions are what {options.scorer.model} read in the texts of {source.name}.")


def _without_conversation(settings: Settings) -> dict[str, Any]:
    """Return the changes that take arguments, replies and questions out of the settings."""
    left = {name: act.without_arguments() for name, act in interventions_of(settings).items()}
    acts = {name: spec for name, spec in left.items() if spec}
    return {"conversation": None, "arguments": None, "interventions": acts, "questions": {}}


def import_results(source: Path, folder: Path, options: ImportOptions) -> None:
    """Make a results folder from a table or a log, or from stored results scored afresh.

    Args:
        source: A file, a folder of files, or a results folder.
        folder: The new results folder.
        options: What the user said about the source, and any model that is to score its texts.
    """
    if source.resolve() == folder.resolve():
        raise InputError(
            f"An import needs a folder of its own. Choose another with {option('out')}."
        )
    notes: list[str] = []
    defaults = _stored_defaults(folder)
    stored_source = (source / FILE).is_file()
    if not stored_source:
        keep = options.layout.keep or defaults.get("agents.keep", ())
        options = replace(options, layout=options.layout._replace(keep=keep))
    survey = not stored_source and names_survey(options.layout)
    log = None if stored_source or survey else _framework_log(source, options)
    if survey:
        runs = list(survey_runs(source, options, notes))
    elif log:
        if options.sides and not options.scorer:
            options = replace(options, scorer=Scorer(Role.APPRAISER, DEFAULT_APPRAISER))
        # A framework's log holds the words of agents and not of people, so the page shows them.
        options = replace(options, layout=options.layout._replace(keep=["text"]))
        runs = list(log_runs(log, options, notes))
    elif options.truth is not None:
        raise InputError(
            f"{option('truth')} is for the log of an agent framework. A table gives its right "
            f"answers in a column: {option('field', 'truth=COLUMN')}."
        )
    else:
        runs = list((stored_runs if stored_source else transcript_runs)(source, options, notes))
    if not runs:
        raise InputError(f"{source} holds no rounds yet.")
    origin = Origin(source.stem, "import", Path.cwd())
    scorer = options.scorer
    changes = {**options.changes, **({f"channel.{scorer.role}": scorer.model} if scorer else {})}
    # The study keys that take effect in this import; any other change gets a warning.
    used = ["channel.language", "phrases"]
    used += [f"channel.{scorer.role}", f"prompts.{scorer.role}"] if scorer else []
    used += [f"network.{key}" for key in (*Reading._fields, "nodes") if options.network]
    stored = runs[0].run.settings.model_dump(include=set(ModelSettings.model_fields))
    settings, warnings = model_settings(stored, changes, "import", tuple(used))
    # The same import may be resumed in its folder, but a different import may not overwrite it.
    digest = hashlib.sha256(repr(scorer and tuple(scorer)).encode())
    if settings.channel.foreign or settings.phrases:
        digest.update(repr((settings.channel.foreign, settings.phrases)).encode())
    if not (scorer or stored_source):
        runs = list(map(fill_in, runs))
    packed = [list(map(pack, each.rounds)) for each in runs]
    for each, rounds in zip(runs, packed, strict=True):
        digest.update(b"".join([pack(each.run.phases[0].network), *rounds]))
        digest.update(pack(each.run.phases[0].agents) if survey else b"")
        digest.update(repr(each.run.settings.discussed).encode() if log else b"")
    with Job(folder, settings, origin.base, options.models) as job:
        before = job.earlier and job.earlier.imported
        if job.earlier and not (before and before.digest == digest.hexdigest()):
            raise job.occupied()
        counter = job.counter.under(settings, runs[0].run.topics[0])
        if scorer:  # count the calls before any is paid for
            for each in runs:
                _score_texts(Roles(counter, settings.channel, settings.prompts), scorer, each)
        journal = job.start([PeoplesWords(source.name)])
        warn(warnings + [note for note in notes if note != without_ids(note)])
        journal.describe(MadeBy.IMPORT, origin, defaults=defaults)
        journal.imported = ImportTerms(
            digest=digest.hexdigest(),
            source=source.name,
            notes=notes,
            keep=list(options.layout.keep),
            scale=(0, 1) if scorer or survey else options.layout.scale,
        )
        with job.calling(sum(len(each.rounds) for each in runs)) as (gate, progress):
            roles = Roles(gate, settings.channel, settings.prompts)

            if scorer is None:
                with journal.transaction():
                    for each, rounds in zip(runs, packed, strict=True):
                        _store(journal, each, rounds)
                        progress.played += len(rounds)
                return

            def import_run(each: ImportedRun) -> None:
                scored = _score_texts(roles, scorer, each)
                scored = scored if stored_source else fill_in(scored)
                _store(journal, scored, list(map(pack, scored.rounds)))
                progress.played += len(each.rounds)

            with ThreadPoolExecutor(1) as in_order:
                gate.map(import_run, runs, in_order)


def _stored_defaults(folder: Path) -> dict[str, Any]:
    """Return the defaults that a folder began with, so that a repeated import keeps its columns."""
    if not (folder / FILE).is_file():
        return {}
    with Journal(folder, write=True) as journal:
        return journal.about.defaults


def _framework_log(source: Path, options: ImportOptions) -> Log | None:
    """Return the conversations in a source, unless the user's flags describe it as a table."""
    layout = options.layout
    fields = {name: path for name, path in layout.fields.items() if name not in LABELS}
    as_table = layout._replace(fields=fields, options=(), estimates=False, keep=(), encoding=None)
    if as_table != Layout() or options.network or options.self_weight is not None:
        return None
    layout._replace(fields={}, scored=bool(options.scorer or options.sides)).check()
    return read_log(source, layout.fields, layout.encoding)


def _store(journal: Journal, imported: ImportedRun, rounds: list[bytes]) -> None:
    """Store a run, whose `rounds` are already packed."""
    run, condition, values, _, swept, _, statement = imported
    run_spec = RunSpec(run.settings, run.seed, values, condition, run.control, swept)
    with journal.transaction():
        journal.enter(run.id, str(run.id), run_spec)
        journal.start(run)
        if statement:
            journal.set(f"task of run {run.id}", statement)
        journal.add_rounds(run.id, enumerate(rounds), done=True)


def _score_texts(roles: Roles, scorer: Scorer, imported: ImportedRun) -> ImportedRun:
    """Return the run with each opinion replaced by the score that a model gives the text."""
    run = imported.run
    topics = imported.run.topics
    rounds = [replace(record, opinion=record.opinion.copy()) for record in imported.rounds]
    read = roles.judge if scorer.role == Role.JUDGE else roles.appraise

    def score(place: tuple[int, int, int]) -> None:
        number, topic, agent = place
        record = rounds[number]
        call = Call(run.id, number, agent, topics[topic].name)
        text = record.messages.texts[topic][agent] if record.messages.texts else None
        if text and text.strip() and not refuses(text, roles.phrasebook):
            record.opinion[topic, agent] = read(topics[topic], text, call).value

    spoken = [np.argwhere(record.messages.statuses() == Status.OK).tolist() for record in rounds]
    roles.gate.map(score, [(n, t, a) for n, cells in enumerate(spoken) for t, a in cells])
    channel = run.settings.channel.model_copy(update={"judge": scorer.model})
    imported_as = run.settings.imported and Imported.TEXTS
    return imported._replace(run=run.under(channel=channel, imported=imported_as), rounds=rounds)
