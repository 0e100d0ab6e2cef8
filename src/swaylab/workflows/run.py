"""Running a study into a folder: check the study and its outcome, list its runs, and play them."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.measures.measured import built_in_measures
from swaylab.analysis.measures.outcomes import REACH
from swaylab.errors import InputError, StudyStopped, suggest
from swaylab.runner.no_effect import refuse_settings_without_effect
from swaylab.runner.preflight import Preflight, check_room
from swaylab.runner.progress import warn
from swaylab.runner.store.database import KeptAnalysis, MadeBy
from swaylab.runner.store.journal import Entry, Journal
from swaylab.runner.warnings import Population, unused_keys
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.minds.numeric import as_minds, require_minds
from swaylab.sim.population.builder import Builder
from swaylab.sim.worlds.base import INVALID, world_of
from swaylab.spec.registry import ANALYSES, guarded
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import RunSpec, StudySpec, check_extends
from swaylab.wording import option
from swaylab.workflows.forecast import ForecastSpec
from swaylab.workflows.job import Job, Objects, folder_defaults, play, recorded, start


def check_outcome(
    outcome: str | None, runs: Sequence[RunSpec], earlier: Journal | None, own: Collection[str]
) -> None:
    """Raise an InputError if the outcome is not a measure that the runs will have.

    Args:
        outcome: The study's `outcome`, or None if the study names no outcome.
        runs: The study's runs.
        earlier: The folder's journal, if any, which may hold measures that a user stored before.
        own: The names of the user's own measures.
    """
    every = list({id(run.settings): run.settings for run in runs}.values())
    known = dict.fromkeys(name for settings in every for name in _measures_of(settings))
    for settings in every:
        world = world_of(settings)
        for name in world.outcomes_in(settings) if world and not world.built_in() else ():
            if name in (*built_in_measures(), *_COLUMNS, INVALID):
                raise InputError(
                    f"{settings.world}: the measure {name!r} is one of swaylab's. Give the world's "
                    "measure another name."
                )
    for name in own:
        if name in known or name in built_in_measures() or name in _COLUMNS:
            raise InputError(f"measures: {name!r} is one of swaylab's. Give yours another name.")
    stored = earlier.own_analyses.values() if earlier else ()
    known |= dict.fromkeys([*own, *(name for kept in stored for name in kept.measures)])
    from_file = any(
        settings.argued and not isinstance(settings.arguments, list) for settings in every
    )
    if outcome is None or outcome in known or (outcome.startswith(REACH) and from_file):
        return
    needs = ""
    if outcome in ANALYSES["accuracy"].measures:
        needs = " That measure needs a topic with a `truth` of its kind, or [tasks]."
    raise InputError(
        f"outcome: this study has no measure, question or reach {outcome!r}.{needs} "
        f"{suggest(outcome, known)} A measure of your own must be given to run(measures=…)."
    )


_COLUMNS = ("run", "condition", "seed", "topic", "option", "task")  # of the measures table


def _measures_of(settings: Settings) -> Iterator[str]:
    """Yield the names of the built-in measures that a run with these settings will have."""
    for name, question in settings.questions.items():
        yield name
        for when in ("first", "final", *(() if question.private else ("overall",))):
            yield from (f"{when}_{name}.{choice}" for choice in question.choices or ())
            yield from [] if question.choices else [f"{when}_{name}"]
    if isinstance(settings.arguments, list):
        yield from (REACH + argument.name for argument in settings.arguments)
    graded = [topic for topic in settings.discussed if topic.truth is not None]
    if settings.world and (world := world_of(settings)):
        yield from (*world.outcomes_in(settings), INVALID)
    for name, kind in ANALYSES.items():
        if not kind.suits(settings.topicless):
            continue
        topics = graded if name == "accuracy" else settings.discussed
        yield from (each for each in kind.measures if any(t.form.has_measure(each) for t in topics))


_KEPT_AS = "own"


def keep_measures(
    folder: Path, functions: Mapping[str, Callable[[Any], Any]], tables_of: Callable[[int], object]
) -> None:
    """Measure every finished run, and store the values in the folder.

    A measure describes a whole run, so its value is put in the run's first row of the table.

    Args:
        folder: The results folder.
        functions: The measures, by name. Each returns a number or None.
        tables_of: Returns the results of one run, given the run's number.
    """
    if not functions:
        return
    with Journal(folder) as journal:
        entries = [entry for entry in journal.entries() if entry.status == "done"]
        kept = journal.own_analyses.get(_KEPT_AS) or KeptAnalysis(
            title="Your measures", measures=[]
        )
    for entry in entries:
        rows = entry.settings.held
        first = next(row for row in rows if row.measured)
        place = entry.run, first.name, entry.settings.rounds
        tables = tables_of(entry.run)
        values = {
            name: _value(function, tables, f"In run {entry.run}, the measure {name!r}")
            for name, function in functions.items()
        }
        kept.add(*place, kept.of(*place) | values)
    kept.measures = list(dict.fromkeys([*kept.measures, *functions]))
    with Journal(folder, write=True) as journal:
        journal.own_analyses |= {_KEPT_AS: kept}


def _value(function: Callable[[Any], Any], tables: object, who: str) -> float:
    with guarded(f"The runs are stored. {who}"):
        value = function(tables)
    if value is not None and not isinstance(value, Real | np.bool_):
        raise StudyStopped(
            f"The runs are stored. {who} returned {type(value).__name__}, and must return a "
            "number or None."
        )
    return math.nan if value is None else float(value)


def run_study(study: StudySpec, folder: Path, own: Objects, scheduler: str | None) -> None:
    """Run a study, or resume or extend the part of the study that a folder already holds.

    Args:
        study: The study to run.
        folder: The results folder.
        own: The user's own models, agent types, rankings and measures.
        scheduler: The address of a Dask scheduler, or None to work in this process.
    """
    code = own.code(study.settings)
    builder = Builder(study.origin, code.minds)
    with Job(folder, study.settings[0], study.origin.base, own.models, scheduler) as job:
        warnings = warnings_of(study, builder, as_minds(own.minds))
        check_outcome(study.design.outcome, study.run_specs, job.earlier, own.measures)
        known: dict[str, Entry] = {}
        if job.earlier:
            study = study.keeping(_kept_defaults(job.earlier))
            known = _stored_runs(job.earlier, study)
        todo = [
            run_spec
            for run_spec in study.run_specs
            if not _is_done(run_spec, known.get(run_spec.identity))
        ]
        if job.earlier and known and todo:
            job.earlier.check_continues()
            _check_read_alike(job.earlier, known, study, builder)
        check_room(todo, builder, folder)
        preflight = Preflight(job.model_set, ChannelFiles.beside(study.origin), code, job.counter)
        for run_spec in _worth_checking(todo):
            entry = known.get(run_spec.identity)
            played = job.journal.played(entry.run) if entry else 0
            sampled = job.journal.sampled(run_spec) if known else None
            preflight.expect(builder.run(run_spec), played, sampled)
        if not {each.condition for each in todo} <= {each.condition for each in known.values()}:
            forecast = isinstance(study, ForecastSpec)
            refuse_settings_without_effect(study, builder, preflight, forecast)
        warn(warnings)
        _enter_runs(start(job, preflight), study, warnings)
        play(job, preflight, lambda entry: builder.run(entry, entry.run))


def warnings_of(study: StudySpec, builder: Builder, given: Collection[str]) -> list[str]:
    """Return the warnings about a study's keys, and refuse an agent type that no agent has.

    Args:
        study: The study to check.
        builder: Finds the agent types of the study's runs.
        given: The names of the agent types that the user passed as objects.
    """
    worlds = list(dict.fromkeys(filter(None, (settings.world for settings in study.settings))))
    if worlds[1:]:
        raise InputError(
            f"{worlds[1]}: a study has at most one world, and another condition has [{worlds[0]}]."
        )
    every = [Population(settings, builder.minds(settings)) for settings in study.settings]
    named = dict.fromkeys(name for each in every for name in each.minds)
    require_minds(named, given)
    for name in given:
        if name not in named:
            raise InputError(
                f'minds: no agent has the mind {name!r}. Give a group mind = "{name}".'
            )
    return study.warnings + unused_keys(every)


def _kept_defaults(journal: Journal) -> dict[str, Any]:
    """Return the defaults that a folder began with, and the stored keys that no study states."""
    unstated = {"tolerance", "early_ties"}
    kept = folder_defaults(journal)
    for entry in journal.entries():
        kept |= entry.settings.model_dump(include=unstated, exclude_defaults=True)
    return kept


def _check_read_alike(
    journal: Journal, known: dict[str, Entry], study: StudySpec, builder: Builder
) -> None:
    """Refuse to add runs to a folder whose network or agents' file was read in another way."""
    for run_spec in study.run_specs:
        entry = known.get(run_spec.identity)
        if entry and entry.phases and (entry.settings.network.file or entry.settings.agents):
            old = journal.load(entry).phases[0]
            new = builder.run(run_spec).phases[0]
            same_ties = all(
                np.array_equal(getattr(old.network, part), getattr(new.network, part))
                for part in ("starts", "speakers")
            )
            if same_ties and np.array_equal(old.agents.prior, new.agents.prior, equal_nan=True):
                return
            raise InputError(
                f"{journal.folder} was made when this study's files were read in another way. "
                f"Choose a new folder with {option('out')}, or go on with `swaylab fork`."
            )


def _is_done(run_spec: RunSpec, entry: Entry | None) -> bool:
    if entry is None:
        return False
    return entry.status == "done" and entry.settings.rounds >= run_spec.settings.rounds


def _worth_checking(run_specs: list[RunSpec]) -> list[RunSpec]:
    """Return every run that calls models in its rounds, and one run of each other condition."""
    chosen: dict[object, RunSpec] = {}
    for run_spec in run_specs:
        live = channel_of(run_spec.settings.channel).speaks_each_round()
        chosen.setdefault(
            run_spec.identity if live else (id(run_spec.settings), run_spec.control), run_spec
        )
    return list(chosen.values())


def _stored_runs(journal: Journal, study: StudySpec) -> dict[str, Entry]:
    """Return a folder's runs by identity, after checking that the study extends those runs."""
    if journal.is_blank():
        return {}
    about = journal.about
    if about.made_by is not MadeBy.RUN:
        raise InputError(
            f"{journal.folder} was made by `swaylab {about.made_by}`. Choose another with "
            f"{option('out')}."
        )
    entries = journal.entries()
    different = {id(entry.settings): entry.settings for entry in entries}
    dumps = {key: settings.model_dump() for key, settings in different.items()}
    stored = {entry.key: dumps[id(entry.settings)] for entry in entries}
    check_extends(study, stored, about.files, about.design, journal.folder)
    rounds = {run_spec.identity: run_spec.settings.rounds for run_spec in study.run_specs}
    for entry in entries:
        world = world_of(entry.settings)
        if world and world.tells_rounds and rounds[entry.key] != entry.settings.rounds:
            raise InputError(
                f"rounds: the agents in {journal.folder} were told that [{world.name}] lasts "
                f"{entry.settings.rounds} rounds, so these runs cannot be extended. Choose a new "
                f"folder with {option('out')}."
            )
    return {entry.key: entry for entry in entries}


def _enter_runs(journal: Journal, study: StudySpec, warnings: list[str]) -> None:
    """Describe the study in the journal, and list there every run that the study asks for."""
    with journal.transaction():
        known = _stored_runs(journal, study)
        if not known:
            journal.forget_runs()
        journal.describe(
            MadeBy.RUN,
            study.origin,
            design=study.design.model_dump(),
            files=study.fingerprints,
            warnings=warnings,
            defaults=recorded(study.defaults),
        )
        fresh = iter(range(len(known), len(study.run_specs)))
        for run_spec in study.run_specs:
            run = known[run_spec.identity].run if run_spec.identity in known else next(fresh)
            journal.enter(run, run_spec.identity, run_spec)
