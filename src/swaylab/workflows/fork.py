"""The `fork` command: continuing stored runs from a round, under changed settings."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.comparison import UNCOMMITTED, committed_in_fork_or_original
from swaylab.analysis.measures.outcomes import outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.measures.spread import reached
from swaylab.analysis.measures.world import RANDOM
from swaylab.errors import InputError
from swaylab.numerics.network import Network
from swaylab.runner.preflight import Preflight
from swaylab.runner.progress import say, warn
from swaylab.runner.store.calls import Calls
from swaylab.runner.store.codec import pack
from swaylab.runner.store.database import Ancestor, Compared, ForkTerms, MadeBy
from swaylab.runner.store.journal import Entry, Journal
from swaylab.runner.warnings import Population, unused_keys
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.interventions.scene import prepared
from swaylab.sim.population.agents import from_groups
from swaylab.sim.population.arguments import check_named
from swaylab.sim.population.builder import Builder, controlled, seated, seating_order
from swaylab.sim.population.roster import Agents, audience
from swaylab.sim.records import Phase, Run
from swaylab.spec import keys
from swaylab.spec.keys import short_labels
from swaylab.spec.model_schema import ModelSpec
from swaylab.spec.resolve import settings_of
from swaylab.spec.schema import OF_IMPORTS, Conversation, Design, Settings
from swaylab.spec.study_spec import (
    BEFORE_THE_FORK,
    FILE_KEYS,
    Origin,
    RunSpec,
    condition_of,
    rewritten,
)
from swaylab.wording import option
from swaylab.workflows.job import Job, Objects, folder_defaults, play, recorded, start
from swaylab.workflows.run import check_outcome


def branch(parent: Journal, entry: Entry, run_spec: RunSpec, builder: Builder, round_: int) -> Run:
    """Return a stored run with one more phase, and refuse whatever a fork cannot change.

    Args:
        parent: The journal of the original folder.
        entry: The original run's entry in that journal.
        run_spec: The run under the fork's settings.
        builder: Builds a new network or new agents where the settings call for them.
        round_: The first round that is played under the new settings.
    """
    played = parent.played(entry.run)
    settings = run_spec.settings
    if not 0 <= round_ < played or round_ > settings.rounds:
        reach = min(played - 1, settings.rounds)
        raise InputError(
            f"{option('round', round_)}: run {entry.run} can be forked at rounds 0 to {reach}."
        )
    if round_ and round_ == entry.settings.rounds == settings.rounds:
        raise InputError(
            f"Round {round_} is the last. To go on from it, add "
            f"{option('set', f'rounds={2 * round_}')}."
        )
    run = parent.load(entry)
    old = run.phases[-1]
    if round_ < old.start:
        raise InputError(
            f"{option('round', round_)}: these results were forked at round {old.start}. To "
            "fork at an earlier round, fork their original."
        )
    network = _network_before_control(parent, entry, old)
    agents = old.agents
    if (settings.network, settings.agents) != (old.settings.network, old.settings.agents):
        _, _, network, agents = builder.phase(settings, run.seed, "none")
        network = _following_seats(network, agents, run, settings)
    elif settings.agents and settings.groups != old.settings.groups:
        agents = builder.phase(settings, run.seed, "none").agents
    elif settings.groups != old.settings.groups:
        counts = [agents.size if g.count is None else g.count for g in settings.groups.values()]
        dealt = bool(settings.network.shuffle)
        fresh = from_groups(settings.groups, settings.discussed, counts, run.seed, dealt)
        agents = replace(seated(fresh, settings, run.seed), ids=agents.ids)
    agents = replace(agents, arguments=old.agents.arguments, known=old.agents.known)
    new = Phase(round_, settings, network, replace(agents, audiences={}))
    _check_same_population(old, new)
    check_named(settings, run.arguments, agents)
    if channel_of(settings.channel).uses_models() and not all(each.text for each in run.arguments):
        raise InputError(
            "A fork cannot add language models to this dry run, whose arguments have no text."
        )
    kept = {  # an audience is chosen once
        name: audience(name, spec, old.agents, old.network, run.seed)
        for name, spec in old.settings.interventions.items()
        if name in settings.interventions and spec.whom == settings.interventions[name].whom
    }
    agents = prepared(new, run.seed, kept)
    new = Phase(round_, settings, controlled(network, entry.control), agents)
    return replace(run, phases=[*(phase for phase in run.phases if phase.start < round_), new])


def _following_seats(network: Network, agents: Agents, run: Run, settings: Settings) -> Network:
    """Return a new network whose ties to groups or ids follow those agents to their seats."""

    def places_agents(each: Settings) -> bool:
        return each.network.kind == "blocks" or bool(each.network.file and each.agents)

    if settings.network.shuffle is not True or places_agents(run.phases[0].settings):
        return network
    seats = seating_order(agents, settings, run.seed)
    assert seats is not None
    return network.placed(np.argsort(seats), network.size) if places_agents(settings) else network


def _network_before_control(parent: Journal, entry: Entry, phase: Phase) -> Network:
    """Return a run's network as it was before the isolated control removed the edges."""
    if entry.control != "isolated":
        return phase.network
    twins = (
        other
        for other in parent.entries()
        if (other.control, other.seed, other.values) == ("none", entry.seed, entry.values)
    )
    return next((parent.load(t).phases[-1].network for t in twins if t.phases), phase.network)


def _check_same_population(old: Phase, new: Phase) -> None:
    """Refuse a new phase whose agents, topics or arguments differ from the old phase's."""
    before = old.agents
    after = new.agents
    if before.names() != after.names():
        problem = "who the agents are"
    elif [t.name for t in old.settings.held] != [t.name for t in new.settings.held]:
        problem = "which topics are discussed"
    elif any((before.having("mind", m) != after.having("mind", m)).any() for m in before.minds):
        problem = "an agent's type (mind)"
    elif (before.confederates != after.confederates).any():
        problem = "who is a confederate"
    elif not np.array_equal(before.prior, after.prior, equal_nan=True):
        problem = "starting opinions. To set an opinion, use a commit intervention"
    elif _really_answered(old.settings) != _really_answered(new.settings):
        problem = "a question that real people have answered"
    elif _arguments(old.settings) != _arguments(new.settings):
        problem = "the arguments, or who knew them at the start; broadcast or debunk one instead"
    elif before.llm_agents.any() and old.settings.channel.kind != new.settings.channel.kind:
        problem = "the channel of a study with LLM agents"
    else:
        return
    raise InputError(f"A fork cannot change {problem}.")


def _really_answered(settings: Settings) -> object:
    asked = settings.questions.items()
    return {name: each.model_dump(exclude={"rounds"}) for name, each in asked if each.human}


def _arguments(settings: Settings) -> object:
    spec = settings.conversation or Conversation()
    return settings.arguments, spec.known, spec.write_arguments


_FREE = ("limits", "endpoints")  # tables that may change without making it a different fork


class Branch(NamedTuple):
    """A Branch is one run of a fork, with the original run that it continues."""

    original: Entry
    run_spec: RunSpec
    run: Run


def fork(
    source: Path,
    folder: Path,
    round_: int,
    changes: Mapping[str, Any],
    run: int | None,
    own: Objects,
) -> None:
    """Continue stored runs under changed settings, or resume a fork that was stopped.

    Args:
        source: The original results folder.
        folder: The fork's own folder.
        round_: The first round that is played under the new settings.
        changes: The new settings, by dotted key.
        run: The only run to fork, or None for every run.
        own: The user's own models, agent types, rankings and measures.
    """
    outcome = {"outcome": changes["outcome"]} if "outcome" in changes else {}
    changes = {key: value for key, value in changes.items() if key not in outcome}
    for key in changes:
        if keys.split(key)[0] in (*Design.model_fields, "scenario", *OF_IMPORTS):
            raise InputError(f"A fork continues existing runs, so it cannot change {key}.")
    if source.resolve() == folder.resolve():
        raise InputError(f"A fork needs a folder of its own. Choose another with {option('out')}.")
    labels = {k: keys.label(v) for k, v in changes.items() if keys.split(k)[0] not in _FREE}
    with Journal(source) as parent:
        about = parent.about
        if about.made_by not in (MadeBy.RUN, MadeBy.FORK):
            raise InputError(
                f"{source} was made by `swaylab {about.made_by}` and cannot be forked."
            )
        origin = Origin(f"{about.name}-fork", "The fork", Path(about.base))
        entries = parent.entries(run)
        if not entries:
            raise InputError(f"{source} holds no runs yet.")
        settings = _changed(entries[0], changes, origin).settings
        with Job(folder, settings, origin.base, own.models) as job:
            begun = _runs_begun(job, parent, round_, labels)
            entries = _runs_to_fork(parent, run, round_, begun)
            run_specs = [_changed(entry, changes, origin) for entry in entries]
            files = origin.fingerprints(run_spec.settings for run_spec in run_specs)
            for journal in filter(None, [parent, job.earlier]):
                _check_files(files, journal)
            check_outcome((about.design | outcome).get("outcome"), run_specs, parent, own.measures)
            code = own.code(run_spec.settings for run_spec in run_specs)
            builder = Builder(origin, code.minds)
            branches = [
                Branch(entry, run_spec, branch(parent, entry, run_spec, builder, round_))
                for entry, run_spec in zip(entries, run_specs, strict=True)
            ]
            job.counter.former_prompts = parent.former_reader
            preflight = Preflight(job.model_set, _channel_files(parent, origin), code, job.counter)
            defaults = folder_defaults(parent)
            warnings = _checked(preflight, job.earlier, branches, begun, defaults)
            for original, run_spec, _ in branches:
                was, now = original.settings, run_spec.settings
                if (was.channel, was.tables) == (now.channel, now.tables):  # so it can be played
                    preflight.share_with(original, parent.load)
            journal = start(job, preflight)
            with journal.transaction():
                if not begun:
                    journal.forget_runs()
                journal.describe(
                    MadeBy.FORK,
                    origin,
                    design=about.design | {"published": {}} | outcome,
                    files=about.files | files,
                    warnings=warnings,
                    defaults=recorded(defaults),
                )
                journal.fork = _terms(parent, branches, round_, labels)
                _enter(parent, journal, branches, begun)
            play(job, preflight, journal.load)


def _checked(
    preflight: Preflight,
    earlier: Journal | None,
    branches: list[Branch],
    begun: dict[int, Entry],
    defaults: Mapping[str, Any],
) -> list[str]:
    """Check the branches, count their calls, and return warnings of keys that have no effect."""
    for each in branches:
        if earlier and begun:
            _expect_rest(preflight, earlier, each, begun.get(each.run.id))
        else:
            preflight.expect(each.run)
    runs = (each.run for each in branches if each.run.control != RANDOM)
    every = (Population(run.settings, run.phases[-1].agents.minds) for run in runs)
    warnings = unused_keys(every, defaults)
    warn(warnings)
    return warnings


def _terms(
    parent: Journal, branches: list[Branch], round_: int, labels: dict[str, str]
) -> ForkTerms:
    """Return all that the fork must store about its original, which may be deleted later."""
    originals = {str(each.run.id): each.original for each in branches}
    before = parent.fork
    descent = before.model_dump(include={"source", "round", "changes"}) if before else {}
    return ForkTerms(
        source=parent.folder.resolve().name,
        round=round_,
        changes=labels,
        original={run: _means(parent, entry) for run, entry in originals.items()},
        reached={run: reached(parent, parent.load(entry)) for run, entry in originals.items()},
        outcomes=_outcomes(parent, branches),
        earlier=[*(before.earlier if before else []), Ancestor(models=parent.models, **descent)],
    )


def _expect_rest(preflight: Preflight, journal: Journal, each: Branch, entry: Entry | None) -> None:
    """Count what is left of a branch in a folder that holds this fork already."""
    if entry is None or entry.status != "done":
        journal.check_continues()
        preflight.expect(each.run, journal.played(each.run.id), journal.sampled(each.run_spec))


def _runs_begun(job: Job, parent: Journal, round_: int, labels: dict[str, str]) -> dict[int, Entry]:
    """Return the runs of this fork that the folder already holds. The original may have grown."""
    if job.earlier is None:
        return {}
    before = job.earlier.fork
    if before is None or (before.round, before.changes) != (round_, labels):
        raise job.occupied()
    known = {entry.run: entry for entry in parent.entries()}
    entries = job.earlier.entries()
    for entry in entries:
        if entry.run not in known or known[entry.run].key != entry.key:
            raise job.occupied()
        means = before.original[str(entry.run)]
        if _means(parent, known[entry.run])[: len(means)] != means:
            raise job.occupied()
    return {entry.run: entry for entry in entries}


def _runs_to_fork(
    parent: Journal, run: int | None, round_: int, begun: dict[int, Entry]
) -> list[Entry]:
    asked = {entry.run for entry in parent.entries(run)}
    entries = [entry for entry in parent.entries() if entry.run in asked or entry.run in begun]
    ready = [entry for entry in entries if parent.played(entry.run) > round_]
    if not ready:
        return entries  # `branch` refuses these, and says which rounds they have
    late = len(entries) - len(ready)
    if late:
        say(f"{late:,} of the original's runs have not reached round {round_}, and are left out.")
    return ready


def _changed(entry: Entry, changes: Mapping[str, Any], origin: Origin) -> RunSpec:
    """Return a run with the changes applied, and labelled with its new swept values."""
    # A file in the changes is found from the working folder, and not from the original study.
    found = {
        key: str(Path(value).resolve())
        for key, value in keys.leaves(changes)
        if key in FILE_KEYS and isinstance(value, str) and Path(value).is_file()
    }
    before = entry.settings.model_dump(exclude={"early_ties"})
    settings = settings_of(Settings, before, {**changes, **found}, origin.source, origin.path)
    if settings.network.shuffle is None:  # the whole table was replaced, but the agents stay put
        settings = settings.seated(entry.settings.network.shuffle)
    if settings.world != entry.settings.world:
        raise InputError(
            f"A fork cannot add, remove or replace a world, such as "
            f"[{settings.world or entry.settings.world}]. It can change the keys of a world."
        )
    after = settings.model_dump()
    if entry.control == RANDOM:  # whatever the fork changes, this control calls no model
        settings = settings.at_random()
    values = dict(entry.values)
    swept = dict(entry.swept)
    for key, value in entry.values.items():
        now = keys.look_up(after, key)
        if now != keys.look_up(before, key):
            values.setdefault(key + BEFORE_THE_FORK, value)
            values[key] = now
            if key in swept:
                swept.setdefault(key + BEFORE_THE_FORK, swept[key])
                swept[key] = short_labels([now]).get(keys.label(now), keys.label(now))
    condition = condition_of(swept, entry.control)
    return RunSpec(settings, entry.seed, values, condition, entry.control, swept)


def _check_files(files: dict[str, str], journal: Journal) -> None:
    key = rewritten(files, journal.about.files)
    if key:
        raise InputError(
            f"{key} has different contents from those behind {journal.folder}. Put the file back; "
            "to fork to the new contents, save them under another name and set that."
        )


def _channel_files(parent: Journal, origin: Origin) -> ChannelFiles:
    """Return the channel's files, preferring the copies that the original folder stored."""
    stored = parent.inputs
    files = ChannelFiles.beside(origin)
    return ChannelFiles(
        lambda name: parent.blob(stored[name]) if name in stored else files.read(name)
    )


def _means(parent: Journal, entry: Entry) -> list[list[float | None]]:
    """Return an original run's mean opinion by round and topic, to compare the fork with."""
    counted = np.flatnonzero(~parent.load(entry).phases[-1].agents.confederates)
    means = []
    for number in range(parent.played(entry.run)):
        rows = [row[~np.isnan(row)] for row in parent.round(entry.run, number).opinion[:, counted]]
        means.append([float(row.mean()) if len(row) else None for row in rows])
    return means


def _outcomes(parent: Journal, branches: list[Branch]) -> Compared:
    """Return the original's outcomes, overall and by group, in the last shared round."""
    lasts = {
        b.run.id: min(parent.played(b.run.id) - 1, b.run_spec.settings.rounds) for b in branches
    }
    left_out = committed_in_fork_or_original((b.run, lasts[b.run.id]) for b in branches)
    groups = branches[0].run_spec.settings.groups
    confederates = [name for name, group in groups.items() if group.confederate]
    originals = [each.original for each in branches]
    rows: list[Any] = []
    for run in measure_all(parent, "group", lasts, originals, confederates, left_out):
        for group, values in [(None, next(outcomes([run])).values), *run.parts.items()]:
            known = {name: value for name, value in values.items() if math.isfinite(value)}
            rows.append(
                (run.entry.run, run.row.name, group, known | {UNCOMMITTED: run.uncommitted})
            )
    rounds = {str(run): last for run, last in lasts.items()}
    return Compared(round=min(lasts.values()), rounds=rounds, rows=rows)


def _enter(
    parent: Journal, journal: Journal, branches: list[Branch], begun: dict[int, Entry]
) -> None:
    """List the branches in the fork's journal, and copy the calls and rounds before the fork."""
    was = branches[0].original.settings.models
    now = branches[0].run_spec.settings.models
    changed = [
        name
        for name in was | now
        if was.get(name, ModelSpec()).behaviour != now.get(name, ModelSpec()).behaviour
    ]
    new = [each.run for each in branches if each.run.id not in begun]
    Calls(journal).inherit(parent, [each.run.id for each in branches], but=changed)
    for original, run_spec, run in branches:
        journal.enter(run.id, original.key, run_spec)
    if any(run.phases[-1].start for run in new):
        journal.ends_read_in_meetings = parent.ends_read_in_meetings
    journal.former_reader = parent.former_reader  # other prompts would confound the fork's effect
    for run in new:
        journal.start(run)
        for number in range(run.phases[-1].start):
            record = parent.round(run.id, number).resized(run.width)
            if record.messages.pool:
                journal.put(parent.blob(record.messages.pool))
            journal.add_rounds(run.id, [(number, pack(record))], done=False)
