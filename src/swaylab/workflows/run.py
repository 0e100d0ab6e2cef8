"""Running a study into a folder: check, enter the runs, and play those that are not done."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from swaylab.channel.registry import channel_of
from swaylab.channel.saved import Saved
from swaylab.engine.loop import Code
from swaylab.engine.unused import Population, unused_keys
from swaylab.errors import InputError
from swaylab.execution.footprint import check_room
from swaylab.execution.preflight import Preflight
from swaylab.execution.progress import warn
from swaylab.execution.roster import Roster
from swaylab.execution.worker import Worker
from swaylab.exposure.own import Ranking
from swaylab.exposure.registry import own_rankings
from swaylab.minds.own import OwnMind
from swaylab.minds.registry import own_minds, require_minds
from swaylab.models.base import Model
from swaylab.population.builder import Builder
from swaylab.store.database import FILE
from swaylab.store.journal import Entry, Journal
from swaylab.study.changes import check_extends
from swaylab.study.description import Description


def run_study(
    study: Description,
    folder: Path,
    models: Mapping[str, Model] | None = None,
    minds: Mapping[str, OwnMind] | None = None,
    scheduler: str | None = None,
    rankings: Mapping[str, Ranking] | None = None,
) -> None:
    minds = own_minds(minds or {})
    code = Code(
        minds, own_rankings(rankings or {}, [s.feed.ranking for s in study.settings if s.feed])
    )
    builder, roster = (
        Builder(study.origin, minds),
        Roster(study.settings[0], study.origin.base, models),
    )
    preflight = Preflight(roster, Saved.beside(study.origin), code)
    with ExitStack() as stack:
        exists = (folder / FILE).exists()
        journal = stack.enter_context(Journal(folder, write=True)) if exists else None
        warnings = warnings_of(study, builder, minds)
        if journal and not journal.is_blank():
            study = study.keeping(journal.get("study").get("defaults", {}))
        known = _known(journal, study) if journal else {}
        todo = [
            trial
            for trial in study.trials
            if (entry := known.get(trial.identity)) is None
            or entry.status != "done"
            or entry.settings.rounds < trial.settings.rounds
        ]
        if journal and known and todo:
            journal.check_continues()
        check_room(todo, builder, folder)
        checked = set[tuple[int, str]]()
        for trial in todo:
            # Only what calls a model in its rounds needs every run's network before the start.
            like = (id(trial.settings), trial.control)
            if channel_of(trial.settings.channel).live or like not in checked:
                checked.add(like)
                entry = known.get(trial.identity)
                played = journal.played(entry.run) if journal and entry else 0
                sampled = journal.sampled(trial) if journal and known else None
                preflight.expect(builder.run(trial), played, sampled)
        warn(warnings)
        worker = Worker(preflight, stack, scheduler)
        journal = journal or stack.enter_context(Journal(folder, write=True))
        _enter(journal, study, warnings)
        worker.work(journal, lambda entry: builder.run(entry, entry.run))


def warnings_of(study: Description, builder: Builder, own: Mapping[str, OwnMind]) -> list[str]:
    """Of what has no effect. A mind that is given and not used is refused."""
    every = [Population(settings, builder.minds(settings)) for settings in study.settings]
    named = dict.fromkeys(name for each in every for name in each.minds)
    require_minds(named, own)
    for name in own.keys() - named:
        raise InputError(f'minds: no agent has the mind {name!r}. Give a group mind = "{name}".')
    return study.warnings + unused_keys(every)


def _known(journal: Journal, study: Description) -> dict[str, Entry]:
    if journal.is_blank():
        return {}
    before = journal.get("study")
    if before["origin"] != "run":
        raise InputError(
            f"{journal.folder} was made by `swaylab {before['origin']}`. Choose another with --out."
        )
    entries = journal.entries()
    different = {id(entry.settings): entry.settings for entry in entries}
    dumps = {key: settings.model_dump() for key, settings in different.items()}
    stored = {entry.key: dumps[id(entry.settings)] for entry in entries}
    check_extends(study, stored, before, journal.folder)
    return {entry.key: entry for entry in entries}


def _enter(journal: Journal, study: Description, warnings: list[str]) -> None:
    with journal.transaction():
        if not (known := _known(journal, study)):
            journal.forget_runs()
        about = {"design": study.design.model_dump(), "files": study.fingerprints}
        journal.describe("run", study.origin, **about, warnings=warnings, defaults=study.defaults)
        fresh = iter(range(len(known), len(study.trials)))
        for trial in study.trials:
            run = known[trial.identity].run if trial.identity in known else next(fresh)
            journal.enter(run, trial.identity, trial)
