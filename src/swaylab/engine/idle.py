"""Interventions that can have no effect on a run."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from swaylab.engine.schedule import applies
from swaylab.population.audiences import audience, rewired
from swaylab.store.records import Phase, Run
from swaylab.study.schema import Intervention


def idle_interventions(run: Run) -> dict[str, str]:
    """What is amiss with those of the run's last phase, by name."""
    phase, found = run.phases[-1], {}
    for name, act in phase.settings.interventions.items():
        if not applies(act, run.control):
            continue
        if reason := _why_idle(run, phase, name, act):
            found[name] = reason
        elif act.cut or act.cut_between:
            cuts = [{"cut": [pair]} for pair in act.cut] + [{"cut_between": act.cut_between}]
            bare = act.model_copy(update={"add": [], "cut": [], "cut_between": None})
            parts = (bare.model_copy(update=cut) for cut in cuts if any(cut.values()))
            if not all(_changes_edges(phase, name, part) for part in parts):
                found[name] = "cuts an edge that is not there"
    return found


def without_idle(run: Run) -> Run:
    """The same run, as theory sees it."""
    if not any(phase.settings.interventions for phase in run.phases):
        return run
    phases = []
    for phase in run.phases:
        acts = {
            name: act
            for name, act in phase.settings.interventions.items()
            if applies(act, run.control) and not _why_idle(run, phase, name, act)
        }
        settings = phase.settings.model_copy(update={"interventions": acts})
        phases.append(phase._replace(settings=settings))
    return replace(run, phases=phases)


def _why_idle(run: Run, phase: Phase, name: str, act: Intervention) -> str | None:
    last = run.settings.rounds
    if act.from_round > last:
        return f"starts in round {act.from_round}, after the last, and has no effect"
    ends = [each.start for each in run.phases[1:]] + [last]
    if not any(
        act.active(first) and first < end
        for each, end in zip(run.phases, ends, strict=True)
        if each.settings.interventions.get(name) == act
        for first in [max(each.start, act.from_round)]
    ):
        if not act.active(last):
            return "is over before the fork begins, and has no effect"
        sets = act.kind == "commit" and act.opinion is not None
        effect = "only sets the final opinions" if sets else "has no effect"
        return f"starts in the last round, in which nobody listens, and {effect}"
    if act.kind == "edges":
        return None if _changes_edges(phase, name, act) else "changes no edge, and has no effect"
    if not len(audience(name, act, phase.agents, phase.network, run.seed)):
        return "has an empty audience, and no effect"
    if act.kind == "discredit" and act.weight == 1:
        return "leaves all trust as it is, and has no effect"
    others = (other for each in run.phases for other in each.settings.interventions.values())
    held = any(other.kind == "commit" for other in others)
    if act.kind == "release" and not (held or np.isinf(phase.agents.trait("kappa")).any()):
        return "finds nobody committed, and has no effect"
    return None


def _changes_edges(phase: Phase, name: str, act: Intervention) -> bool:
    """By itself, or after the run's other changes to edges."""
    others = {
        other: each
        for other, each in phase.settings.interventions.items()
        if each.kind == "edges" and other != name
    }
    for before in (phase.network, rewired(phase.network, phase.agents, others)):
        if (rewired(before, phase.agents, {name: act}).matrix() != before.matrix()).nnz:
            return True
    return False


def idle_warnings(found: Sequence[Mapping[str, str]], runs: str = "runs") -> list[str]:
    """From what `idle_interventions` found in each run."""
    counts = Counter(item for each in found for item in each.items())
    return [
        f"interventions.{name} {reason}"
        + (f" ({n:,} of {len(found):,} {runs})." if n < len(found) else ".")
        for (name, reason), n in counts.items()
    ]
