"""Continuing stored runs from a round under changed settings."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures.outcomes import COMPARED, outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.measures.spread import reached
from swaylab.analysis.section import plain
from swaylab.channel.saved import Saved
from swaylab.engine.unused import Population, unused_keys
from swaylab.errors import InputError
from swaylab.execution.preflight import Preflight
from swaylab.execution.progress import say, warn
from swaylab.execution.roster import Roster
from swaylab.execution.worker import Worker
from swaylab.population.builder import Builder
from swaylab.store.calls import Calls
from swaylab.store.database import FILE
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Run, pack
from swaylab.study import keys
from swaylab.study.changes import rewritten
from swaylab.study.description import BEFORE_THE_FORK, FILE_KEYS, Origin, Trial
from swaylab.study.model_schema import ModelSpec
from swaylab.study.resolve import settings_of
from swaylab.study.schema import Design, Settings
from swaylab.workflows.branching import branch

_FREE = ("limits", "endpoints")


class Branch(NamedTuple):
    original: Entry
    trial: Trial
    run: Run


def fork(
    source: Path, folder: Path, round_: int, changes: Mapping[str, Any], run: int | None
) -> None:
    for key in changes:
        if keys.split(key)[0] in (*Design.model_fields, "scenario"):
            raise InputError(f"A fork continues the runs that there are; it cannot change {key}.")
    if source.resolve() == folder.resolve():
        raise InputError("A fork needs a folder of its own. Choose another with --out.")
    labels = {k: keys.label(v) for k, v in changes.items() if keys.split(k)[0] not in _FREE}
    with ExitStack() as stack:
        parent = stack.enter_context(Journal(source))
        about = parent.get("study")
        if about["origin"] not in ("run", "fork"):
            raise InputError(
                f"{source} was made by `swaylab {about['origin']}` and cannot be forked."
            )
        origin = Origin(f"{about['name']}-fork", "The fork", Path(about["base"]))
        exists = (folder / FILE).exists()
        journal = stack.enter_context(Journal(folder, write=True)) if exists else None
        begun = _begun(journal, parent, {"round": round_, "changes": labels}) if journal else {}
        entries, builder = _chosen(parent, run, round_, begun), Builder(origin)
        trials = [_changed(entry, changes, origin) for entry in entries]
        files = origin.fingerprints(trial.settings for trial in trials)
        _check_files(files, parent)
        if journal and begun:
            _check_files(files, journal)
        branches = [
            Branch(entry, trial, branch(parent, entry, trial, builder, round_))
            for entry, trial in zip(entries, trials, strict=True)
        ]
        settings = branches[0].trial.settings
        preflight = Preflight(Roster(settings, origin.base), _saved(parent, origin))
        for each in branches:
            if journal and begun:
                _expect_rest(preflight, journal, each, begun.get(each.run.id))
            else:
                preflight.expect(each.run)
        defaults = about.get("defaults", {})
        every = (Population(b.run.settings, b.run.phases[-1].agents.minds) for b in branches)
        warnings = unused_keys(every, defaults)
        warn(warnings)
        worker = Worker(preflight, stack)
        journal = journal or stack.enter_context(Journal(folder, write=True))
        with journal.transaction():
            if not begun:
                journal.forget_runs()
            design, files = about["design"] | {"published": {}}, about["files"] | files
            journal.describe(
                "fork", origin, design=design, files=files, warnings=warnings, defaults=defaults
            )
            means = {str(each.run.id): _means(parent, each.original) for each in branches}
            reach = {
                str(each.run.id): reached(parent, parent.load(each.original)) for each in branches
            }
            terms = {"round": round_, "changes": labels, "original": means, "reached": reach}
            terms |= {"source": source.resolve().name, "outcomes": _outcomes(parent, branches)}
            terms["earlier"] = parent.get("fork", {}).get("earlier", []) + _lineage(parent)
            journal.set("fork", terms)
            _enter(parent, journal, branches, begun)
        worker.work(journal, journal.load)


def _expect_rest(preflight: Preflight, journal: Journal, each: Branch, entry: Entry | None) -> None:
    """Count what is left of a branch in a folder that holds this fork already."""
    if entry is None or entry.status != "done":
        journal.check_continues()
        preflight.expect(each.run, journal.played(each.run.id), journal.sampled(each.trial))


def _begun(journal: Journal, parent: Journal, terms: dict[str, Any]) -> dict[int, Entry]:
    """The runs of this same fork that a folder already holds. The parent may have grown since."""
    if journal.is_blank():
        return {}
    before, known = journal.get("fork", {}), {entry.run: entry for entry in parent.entries()}

    def continues(entry: Entry) -> bool:
        if entry.run not in known or known[entry.run].key != entry.key:
            return False
        means = before["original"][str(entry.run)]
        return _means(parent, known[entry.run])[: len(means)] == means

    entries = journal.entries()
    if not (terms.items() <= before.items() and all(map(continues, entries))):
        raise InputError(f"{journal.folder} holds other results. Choose another folder with --out.")
    return {entry.run: entry for entry in entries}


def _chosen(parent: Journal, run: int | None, round_: int, begun: dict[int, Entry]) -> list[Entry]:
    asked = {entry.run for entry in parent.entries(run)}
    entries = [entry for entry in parent.entries() if entry.run in asked or entry.run in begun]
    ready = [entry for entry in entries if parent.played(entry.run) > round_]
    if not ready:
        return entries  # which are refused, with the rounds that they have
    if late := len(entries) - len(ready):
        say(f"{late:,} of the original's runs have not reached round {round_}, and are left out.")
    return ready


def _changed(entry: Entry, changes: Mapping[str, Any], origin: Origin) -> Trial:
    """A run's settings under the changes, labelled with the values that are then in force."""
    # Files named here are the caller's, and those named before are the original study's.
    found = {
        key: str(Path(value).resolve())
        for key, value in keys.leaves(changes)
        if key in FILE_KEYS and isinstance(value, str) and Path(value).is_file()
    }
    before = entry.settings.model_dump()
    settings = settings_of(Settings, before, {**changes, **found}, origin.source)
    if settings.network.shuffle is None:  # the whole table was replaced, but the agents stay put
        settings = settings.seated(entry.settings.network.shuffle)
    after, values, condition = settings.model_dump(), dict(entry.values), entry.condition
    for key, value in entry.values.items():
        if (now := keys.look_up(after, key)) == keys.look_up(before, key):
            continue
        was = values.setdefault(f"{key}{BEFORE_THE_FORK}", value)
        values[key], old = now, f"{key}={keys.label(value)}"
        new = f"{key}={keys.label(now)} (was {keys.label(was)})"
        parts = condition.replace(f"{old} (was {keys.label(was)})", old)
        condition = f", {parts}, ".replace(f", {old}, ", f", {new}, ")[2:-2]
    return Trial(settings, entry.seed, values, condition, entry.control)


def _check_files(files: dict[str, str], journal: Journal) -> None:
    if key := rewritten(files, journal.get("study")["files"]):
        raise InputError(
            f"{key} has different contents from those behind {journal.folder}. Put the file back; "
            "to fork to the new contents, save them under another name and --set that."
        )


def _saved(parent: Journal, origin: Origin) -> Saved:
    """The parent's own copies serve where the files are gone."""
    stored, files = parent.get("inputs", {}), Saved.beside(origin)
    return Saved(lambda name: parent.blob(stored[name]) if name in stored else files.read(name))


def _means(parent: Journal, entry: Entry) -> list[list[float | None]]:
    """The mean opinion by round and topic, with which the fork is compared."""
    size, means = parent.load(entry).size, []
    for number in range(parent.played(entry.run)):
        rows = [row[~np.isnan(row)] for row in parent.round(entry.run, number).opinion[:, :size]]
        means.append([float(row.mean()) if len(row) else None for row in rows])
    return means


def _outcomes(parent: Journal, branches: list[Branch]) -> dict[str, Any]:
    """The original's, for everyone and each group, in the last round that both will have."""
    last = min(min(parent.played(b.run.id) - 1, b.trial.settings.rounds) for b in branches)
    runs = measure_all(parent, "group", last, [each.original for each in branches])
    rows = [
        [run.entry.run, run.topic, group, {name: values.get(name) for name in COMPARED}]
        for run in runs
        for group, values in [(None, next(outcomes([run])).values), *run.parts.items()]
    ]
    return {"round": last, "rows": plain(rows)}


def _lineage(parent: Journal) -> list[dict[str, Any]]:
    """How the original came about: the models that it called, and the fork that it is, if any."""
    terms = {k: v for k, v in parent.get("fork", {}).items() if k in ("source", "round", "changes")}
    return [terms | {"models": parent.get("models", [])}]


def _enter(
    parent: Journal, journal: Journal, branches: list[Branch], begun: dict[int, Entry]
) -> None:
    was, now = branches[0].original.settings.models, branches[0].trial.settings.models
    changed = [
        name
        for name in was | now
        if was.get(name, ModelSpec()).behaviour != now.get(name, ModelSpec()).behaviour
    ]
    new = [each.run for each in branches if each.run.id not in begun]
    Calls(journal).inherit(parent, [None, *(each.run.id for each in branches)], but=changed)
    for original, trial, run in branches:
        journal.enter(run.id, original.key, trial)
    for run in new:
        journal.start(run)
        for number in range(run.phases[-1].start):
            record = parent.round(run.id, number).fitted(run.width)
            if record.pool:
                journal.put(parent.blob(record.pool))
            journal.add_rounds(run.id, [(number, pack(record))], done=False)
