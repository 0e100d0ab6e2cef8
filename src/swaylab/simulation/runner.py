"""Running a study into a folder: check, enter the runs, and play those that are not done."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from swaylab.errors import InputError
from swaylab.models.base import Model
from swaylab.simulation.inputs import inputs_of
from swaylab.simulation.room import check_room
from swaylab.simulation.setup import Setup
from swaylab.simulation.worker import Worker
from swaylab.store.database import FILE
from swaylab.store.journal import Entry, Journal
from swaylab.study.changes import check_extends
from swaylab.study.study import Study


def run_study(
    study: Study, folder: Path, own: Mapping[str, Model], scheduler: str | None = None
) -> None:
    setup, inputs = Setup(study), inputs_of(study)
    with ExitStack() as stack:
        journal = (
            stack.enter_context(Journal(folder, write=True)) if (folder / FILE).exists() else None
        )
        known = _known(journal, study) if journal else {}
        todo = [
            trial
            for trial in study._trials
            if (entry := known.get(trial.identity)) is None
            or entry.status != "done"
            or entry.settings.rounds < trial.settings.rounds
        ]
        check_room(todo, setup, folder)
        worker, checked = Worker(study, inputs, own, scheduler), set[int]()
        for trial in todo:
            settings, entry = trial.settings, known.get(trial.identity)
            # Only what may call a model needs every run's network before the start.
            if settings.channel.kind == "language" or id(settings) not in checked:
                checked.add(id(settings))
                phase = setup.phase(settings, trial.seed, trial.control)
                played = journal.played(entry.run) if journal and entry else 0
                worker.expect(phase, trial.seed, trial.control, played)
        worker.prepare(stack)
        journal = journal or stack.enter_context(Journal(folder, write=True))
        _enter(journal, study, _known(journal, study))
        worker.work(journal, lambda e: [setup.phase(e.settings, e.seed, e.control)])


def _known(journal: Journal, study: Study) -> dict[str, Entry]:
    if journal.is_blank():
        return {}
    before = journal.get("study")
    if before["origin"] != "run":
        raise InputError(
            f"{journal.folder} was made by `swaylab {before['origin']}`. Choose another with --out."
        )
    entries = journal.entries()
    dumps = {id(entry.settings): entry.settings.model_dump() for entry in entries}
    check_extends(
        study, {e.identity: dumps[id(e.settings)] for e in entries}, before, journal.folder
    )
    return {entry.identity: entry for entry in entries}


def record_study(journal: Journal, study: Study, origin: str) -> None:
    journal.set(
        "study",
        {
            "origin": origin,
            "name": study._name,
            "base": str(study._base),
            "design": study._design.model_dump(),
            "files": study._fingerprints,
        },
    )


def _enter(journal: Journal, study: Study, known: dict[str, Entry]) -> None:
    with journal.transaction():
        if not known:
            journal.forget_runs()
        record_study(journal, study, "run")
        fresh = iter(range(len(known), len(study._trials)))
        for trial in study._trials:
            run = known[trial.identity].run if trial.identity in known else next(fresh)
            described = (trial.identity, trial.condition, trial.seed, trial.control, trial.values)
            journal.enter(run, *described, trial.settings)
