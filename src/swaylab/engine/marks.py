"""What was done to a run and when, for marking on a time axis."""

from typing import NamedTuple

import numpy as np

from swaylab.dynamics.arrays import Ints
from swaylab.engine.schedule import applies
from swaylab.files.text import count
from swaylab.population.audiences import audience, rewired
from swaylab.store.records import Phase, Run
from swaylab.study.schema import Intervention


class Mark(NamedTuple):
    name: str
    kind: str  # an intervention's, or "fork"
    first: int
    last: int
    topic: str | None
    touched: Ints
    whom: str

    @property
    def label(self) -> str:
        return "fork" if self.kind == "fork" else f"{self.name}: {self.kind}, {self.whom}"


def marks(run: Run) -> list[Mark]:
    found, running = list[Mark](), dict[str, tuple[Intervention, int]]()
    ends = [phase.start - 1 for phase in run.phases[1:]] + [run.settings.rounds]
    for phase, end in zip(run.phases, ends, strict=True):
        if phase.start:
            found.append(Mark("fork", "fork", phase.start, phase.start, None, np.zeros(0, int), ""))
        for name, act in phase.settings.interventions.items():
            first, last = (
                max(act.from_round, phase.start),
                end if act.to_round is None else min(act.to_round, end),
            )
            if first > last or not applies(act, run.control):
                continue
            before, at = running.get(name, (None, 0))
            if before == act and found[at].last == first - 1:  # it went on through a fork
                found[at] = found[at]._replace(last=last)
                continue
            touched, running[name] = _touched(run, phase, name, act), (act, len(found))
            whom = "everyone" if len(touched) == run.size else count(len(touched), "agent")
            whom += f" of {act.group}" if act.group and len(touched) < run.size else ""
            found.append(Mark(name, act.kind, first, last, act.topic, touched, whom))
    return sorted(found, key=lambda mark: mark.first)


def _touched(run: Run, phase: Phase, name: str, act: Intervention) -> Ints:
    if act.kind != "edges":
        return audience(name, act, phase.agents, phase.network, run.seed)
    after = rewired(phase.network, phase.agents, {name: act})
    return np.unique((after.matrix() != phase.network.matrix()).tocoo().row)
