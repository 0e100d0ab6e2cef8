"""Which interventions act in a run, when and on whom, and why the others have no effect."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Ints
from swaylab.sim.effects import Debunk, SetOpinion
from swaylab.sim.interventions.base import Intervention, Scene
from swaylab.sim.interventions.scene import effects_of
from swaylab.sim.records import Phase, Run
from swaylab.spec.schema import InterventionSpec
from swaylab.wording import count


def idle_interventions(run: Run) -> dict[str, str]:
    """Return why each intervention of a run's last phase is wholly or partly idle, by name."""
    phase = run.phases[-1]
    found = {
        name: _why_idle(run, phase, act) or act.flaw(Scene(name, phase, run.seed))
        for name, act in phase.interventions.items()
        if applies(act, phase, run)
    }
    return {name: reason for name, reason in found.items() if reason}


def applies(act: Intervention, phase: Phase, run: Run) -> bool:
    """Return whether any effect of an intervention is left under a run's control.

    Args:
        act: The intervention.
        phase: The phase of the run that has the intervention.
        run: The run, which may be an isolated control.
    """
    return run.control != "isolated" or bool(effects_of(act, phase, run.seed, run.control))


def without_idle(run: Run) -> Run:
    """Return a run without its idle interventions, which theory can ignore."""
    if not any(phase.settings.interventions for phase in run.phases):
        return run
    phases = []
    for phase in run.phases:
        specs = {
            name: act.spec
            for name, act in phase.interventions.items()
            if applies(act, phase, run) and not _why_idle(run, phase, act)
        }
        settings = phase.settings.model_copy(update={"interventions": specs})
        phases.append(phase._replace(settings=settings))
    return replace(run, phases=phases)


def _why_idle(run: Run, phase: Phase, act: Intervention) -> str | None:
    """Return words that complete "interventions.NAME ...", or None if there may be an effect."""
    spec = act.spec
    last = run.settings.rounds
    if spec.from_round > last:
        return f"starts in round {spec.from_round}, after the last, and has no effect"
    ends = [each.start for each in run.phases[1:]] + [last]
    for each, end in zip(run.phases, ends, strict=True):
        first = max(each.start, spec.from_round)
        if each.settings.interventions.get(act.name) == spec and spec.active(first) and first < end:
            return act.idle(Scene(act.name, phase, run.seed))
    if not spec.active(last):
        return "is over before the fork begins, and has no effect"
    effects = effects_of(act, phase, run.seed)
    if any(isinstance(effect, Debunk) for effect in effects):  # which acts as its round begins
        return act.idle(Scene(act.name, phase, run.seed))
    sets = any(isinstance(effect, SetOpinion) for effect in effects)
    effect = "only sets the final opinions" if sets else "has no effect"
    return f"starts in the last round, in which nobody listens, and {effect}"


def idle_warnings(found: Sequence[Mapping[str, str]], runs: str = "runs") -> list[str]:
    """Return warnings from what `idle_interventions` found in each run, with counts of `runs`."""
    counts = Counter(item for each in found for item in each.items())
    return [
        f"interventions.{name} {reason}"
        + (f" ({n:,} of {len(found):,} {runs})." if n < len(found) else ".")
        for (name, reason), n in counts.items()
    ]


class Annotation(NamedTuple):
    """An Annotation is an intervention or a fork, with its rounds and the agents touched."""

    name: str
    kind: str  # the intervention's kind, or "fork"
    first: int
    last: int
    topics: frozenset[str]  # the topics whose opinions can be moved
    touched: Ints
    whom: str

    @property
    def is_fork(self) -> bool:
        """Return whether this annotation marks a fork, which touches no agent in particular."""
        return not self.whom

    @property
    def label(self) -> str:
        """Return the text that a chart shows."""
        return self.kind if self.is_fork else f"{self.name}: {self.kind}, {self.whom}"


def annotations_of(run: Run) -> list[Annotation]:
    """Return a run's interventions and forks, in the order in which they began."""
    found = list[Annotation]()
    running = dict[str, tuple[InterventionSpec, int]]()
    every = frozenset(row.topic for row in run.topics)
    ends = [phase.start - 1 for phase in run.phases[1:]] + [run.settings.rounds]
    for phase, end in zip(run.phases, ends, strict=True):
        if phase.start:
            found.append(
                Annotation("fork", "fork", phase.start, phase.start, every, np.zeros(0, int), "")
            )
        for name, intervention in phase.interventions.items():
            act = intervention.spec
            first = max(act.from_round, phase.start)
            last = end if act.to_round is None else min(act.to_round, end)
            if first > last or not applies(intervention, phase, run):
                continue
            before, at = running.get(name, (None, 0))
            if before == act and found[at].last == first - 1:  # it went on through a fork
                found[at] = found[at]._replace(last=last)
                continue
            touched = _agents_touched(run, phase, intervention)
            running[name] = (act, len(found))
            whom = "everyone" if len(touched) == run.size else count(len(touched), "agent")
            whom += f" of {act.group}" if act.group and len(touched) < run.size else ""
            topics = _topics_moved(run, phase, intervention)
            found.append(Annotation(name, act.kind, first, last, topics, touched, whom))
    return sorted(found, key=lambda mark: mark.first)


def _topics_moved(run: Run, phase: Phase, act: Intervention) -> frozenset[str]:
    """Return the topics that an intervention can move, with any linked to a broadcast's topic."""
    named = {getattr(effect, "argument", None) for effect in effects_of(act, phase, run.seed)}
    topics = {run.topics[each.row].topic for each in run.arguments if each.name in named}
    topics = topics or {row.topic for row in run.topics if act.spec.topic in (None, row.topic)}
    links = phase.settings.links if act.message else ()
    return frozenset(topics | {link.to for link in links if link.from_ in topics and link.strength})


def _agents_touched(run: Run, phase: Phase, act: Intervention) -> Ints:
    """Return the positions of an intervention's audience, or of agents whose edges it changes."""
    touched: list[Ints] = [np.zeros(0, np.int64)]
    for effect in effects_of(act, phase, run.seed):
        edited = effect.edit(phase.network)
        if edited is phase.network:
            touched.append(effect.agents)
        else:
            touched.append((edited.matrix() != phase.network.matrix()).tocoo().row)
    return np.unique(np.concatenate(touched))
