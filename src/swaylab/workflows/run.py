"""Running a study into a folder: check, enter the runs, and play those that are not done."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from swaylab.channel.registry import channel_of
from swaylab.channel.saved import Saved
from swaylab.engine.loop import Code
from swaylab.engine.unused import Population, unused_keys
from swaylab.errors import InputError
from swaylab.execution.footprint import check_room
from swaylab.execution.preflight import Preflight
from swaylab.execution.progress import say, warn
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
        known = _known(journal, study) if journal else {}
        counted = journal.counted if journal and known else frozenset()
        todo = [
            trial
            for trial in study.trials
            if (entry := known.get(trial.identity)) is None
            or entry.status != "done"
            or entry.settings.rounds < trial.settings.rounds
        ]
        warnings = warnings_of(study, builder, minds)
        for line in disclosures(study, builder, roster):
            say(line)
        check_room(todo, builder, folder)
        checked = set[tuple[int, str]]()
        for trial in todo:
            # Only what calls a model in its rounds needs every run's network before the start.
            like = (id(trial.settings), trial.control)
            if channel_of(trial.settings.channel).live or like not in checked:
                checked.add(like)
                entry = known.get(trial.identity)
                run = replace(builder.run(trial), counted=counted)
                preflight.expect(run, journal.played(entry.run) if journal and entry else 0)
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


def disclosures(study: Description, builder: Builder, roster: Roster) -> list[str]:
    """Which of people's answers leave this machine."""
    lines = []
    for settings in (s for s in study.settings if channel_of(s.channel).worded):
        respondents = builder.respondents(settings)
        models = {
            settings.channel.generator,
            *filter(None, (g.generator for g in settings.groups.values())),
        }
        hosted = sorted(m for m in models - set(roster.own) if not roster.card(m).provider.embedded)
        if respondents and hosted:
            sent = (
                f", and these columns: {', '.join(respondents.spoken)}"
                if respondents.spoken
                else ""
            )
            lines.append(
                f"Of each row, {' and '.join(hosted)} will be sent its opinion as a "
                f"stance{sent}. No other column is sent."
            )
    return list(dict.fromkeys(lines))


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
        design, files = study.design.model_dump(), study.fingerprints
        journal.describe("run", study.origin, design=design, files=files, warnings=warnings)
        fresh = iter(range(len(known), len(study.trials)))
        for trial in study.trials:
            run = known[trial.identity].run if trial.identity in known else next(fresh)
            journal.enter(run, trial.identity, trial)
