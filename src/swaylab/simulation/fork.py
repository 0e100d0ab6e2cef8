"""Continuing stored runs from a round under changed settings."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.errors import InputError
from swaylab.simulation.inputs import Inputs, inputs_of
from swaylab.simulation.population import from_groups
from swaylab.simulation.runner import record_study
from swaylab.simulation.setup import Setup, seated
from swaylab.simulation.worker import Worker
from swaylab.simulation.world import World
from swaylab.store.calls import Calls
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Phase, Round, Run, pack
from swaylab.study import keys
from swaylab.study.schema import Design, Settings
from swaylab.study.study import Study

_FREE = ("limits", "endpoints")


def fork(
    source: Path,
    folder: Path,
    round_: int,
    changes: Mapping[str, Any],
    run: int | None,
) -> None:
    for key in changes:
        if keys.split(key)[0] in Design.model_fields:
            raise InputError(f"A fork continues the runs that there are; it cannot change {key}.")
    if source.resolve() == folder.resolve():
        raise InputError("A fork needs a folder of its own. Choose another with --out.")
    with ExitStack() as stack:
        parent = stack.enter_context(Journal(source))
        about = parent.get("study")
        if about["origin"] not in ("run", "fork"):
            raise InputError(
                f"{source} was made by `swaylab {about['origin']}` and cannot be forked."
            )
        entries = parent.entries(run)
        studies = [_changed(entry.settings, changes, about) for entry in entries]
        stored, files = parent.get("inputs", {}), inputs_of(studies[0])
        inputs = Inputs(
            lambda name: parent.blob(stored[name]) if name in stored else files.read(name)
        )
        worker, runs = Worker(studies[0], inputs, {}, None), []
        for entry, study in zip(entries, studies, strict=True):
            runs.append(_branch(parent, entry, study, round_))
            worker.expect(runs[-1].phases[-1], entry.seed, entry.control, 0)
        worker.prepare(stack)
        journal = stack.enter_context(Journal(folder, write=True))
        terms = {
            "round": round_,
            "changes": {
                k: keys.label(v) for k, v in changes.items() if keys.split(k)[0] not in _FREE
            },
            "original": {str(e.run): _means(parent, e) for e in entries},
        }
        fresh = journal.is_blank()
        if not fresh and journal.get("fork") != terms:
            raise InputError(f"{folder} holds other results. Choose another folder with --out.")
        with journal.transaction():
            if fresh:
                journal.forget_runs()
                record_study(journal, studies[0], "fork")
                journal.set(
                    "study", journal.get("study") | {"design": about["design"] | {"published": {}}}
                )
                journal.set("fork", terms)
                Calls(journal).inherit(parent, [entry.run for entry in entries])
            for entry, branch in zip(entries, runs, strict=True):
                described = (
                    entry.identity,
                    entry.condition,
                    entry.seed,
                    entry.control,
                    entry.values,
                )
                journal.enter(entry.run, *described, branch.settings)
                if fresh:
                    _copy_past(parent, journal, branch, round_)
        worker.work(journal, lambda entry: [])


def _changed(settings: Settings, changes: Mapping[str, Any], about: dict[str, Any]) -> Study:
    study = Study(settings.model_dump())
    study._name, study._source = f"{about['name']}-fork", "The fork"
    # Files named here are the caller's, and those named before are the original study's.
    named = {
        k: v
        for k, v in changes.items()
        if k.endswith(("file", "agents", "nodes", "calibration", "profile"))
    }
    study._base = Path(about["base"])
    found = {
        k: str(Path(v).resolve())
        for k, v in named.items()
        if isinstance(v, str) and Path(v).is_file()
    }
    return study.set({**changes, **found})


def _branch(parent: Journal, entry: Entry, study: Study, round_: int) -> Run:
    played, settings = parent.played(entry.run), study._trials[0].settings
    if not 0 <= round_ < played or round_ > settings.rounds:
        reach = min(played - 1, settings.rounds)
        raise InputError(f"--round {round_}: run {entry.run} can be forked at rounds 0 to {reach}.")
    if round_ and round_ == entry.settings.rounds == settings.rounds:
        raise InputError(
            f"Round {round_} is the last. To go on from it, add --set rounds={2 * round_}."
        )
    run = parent.load(entry)
    old = run.phases[-1]
    if round_ < old.start:
        raise InputError(
            f"--round {round_}: these results were forked at round {old.start}; fork theirs."
        )
    was, setup = old.settings, Setup(study)
    phase = old._replace(start=round_, settings=settings)
    if settings.network != was.network or settings.agents != was.agents:
        phase = setup.phase(settings, entry.seed, entry.control, round_)
    elif settings.groups != was.groups:
        counts = [old.agents.size if g.count is None else g.count for g in settings.groups.values()]
        agents = seated(from_groups(settings, counts, entry.seed), settings, entry.seed)
        phase = phase._replace(agents=replace(agents, ids=old.agents.ids))
    _check_same_population(old, phase)
    return replace(run, phases=[*(p for p in run.phases if p.start < round_), phase])


def _check_same_population(old: Phase, new: Phase) -> None:
    before, after = old.agents, new.agents
    if before.names() != after.names():
        problem = "who the agents are"
    elif [t.name for t in old.settings.held] != [t.name for t in new.settings.held]:
        problem = "which topics are held"
    elif (before.having("mind", "context") != after.having("mind", "context")).any():
        problem = "an agent's mind"
    elif not np.array_equal(before.prior, after.prior):
        problem = "starting opinions; a commit intervention can set a view"
    elif (
        before.having("mind", "context").any()
        and old.settings.channel.kind != new.settings.channel.kind
    ):
        problem = "the channel of context agents"
    else:
        return
    raise InputError(f"A fork cannot change {problem}.")


def _means(parent: Journal, entry: Entry) -> list[list[float | None]]:
    """The mean opinion by round and topic, with which the fork is compared."""
    size, means = parent.load(entry).phases[0].agents.size, []
    for number in range(parent.played(entry.run)):
        rows = [row[~np.isnan(row)] for row in parent.round(entry.run, number).opinion[:, :size]]
        means.append([float(row.mean()) if len(row) else None for row in rows])
    return means


def _copy_past(parent: Journal, journal: Journal, run: Run, round_: int) -> None:
    journal.start(run)
    world = World(run)
    for number in range(round_):
        record = _widened(parent.round(run.id, number), world)
        if record.pool:
            journal.put(parent.blob(record.pool))
        journal.add_rounds(run.id, [(number, pack(record))], done=False)


def _widened(record: Round, world: World) -> Round:
    """Give a new broadcaster a silent past."""
    if record.opinion.shape[1] == world.width:
        return record
    fills = dict.fromkeys(("opinion", "evidence", "raw", "self_report"), np.nan)
    for name, fill in (fills | {"stance": -1, "picks": -1, "status": 0}).items():
        if getattr(record, name) is not None:
            setattr(record, name, world.widen(getattr(record, name), fill))
    for row in record.texts or ():
        row += [None] * (world.width - len(row))
    return record
