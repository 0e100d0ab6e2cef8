"""What learning either kind of rule has in common."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from swaylab.analysis.rules.likelihood import MOST_UNITS, Likelihood, Maximum
from swaylab.analysis.rules.traces import Trace
from swaylab.analysis.stats.estimates import Estimate
from swaylab.errors import InputError
from swaylab.numerics.arrays import Ints
from swaylab.spec.rules import FORMAT, ChoiceRule, FittedOn, MeasuredRule, StayOrStep
from swaylab.wording import count

FEWEST_STEPS = 40
FEWEST_RUNS = 2
OFTEN = 3  # a situation is covered once it has been seen so many times
PLACEBO = "the placebo"


class TooLittleData(InputError):
    """There is not enough to learn a rule from."""


class Learner:
    """Learns one rule from some traces.

    A subclass takes the steps from them, and gives each step's `trace`, as a place in `traces`.
    """

    traces: Sequence[Trace]
    trace: Ints
    updates: int  # the most that one agent made

    def model(self, rival: str | None = None) -> Likelihood:
        """The rule's likelihood, or that of one of its `rivals`."""
        raise NotImplementedError

    def rivals(self) -> list[str]:
        """The names of the simpler rules that it is scored against."""
        raise NotImplementedError

    def rule_at(self, p: Any) -> StayOrStep | ChoiceRule:
        """The rule with these parameters."""
        raise NotImplementedError

    def situations(self) -> list[str]:
        """Words for the situation of each step."""
        raise NotImplementedError

    def parameters(self) -> dict[str, Estimate]:
        """Those that a reader is shown."""
        raise NotImplementedError

    def sentences(self) -> list[str]:
        """What the rule does."""
        raise NotImplementedError

    @cached_property
    def unit(self) -> Ints:
        """Each step's, numbered from 0. Traces that share a seed stay together, if seeds differ."""
        present = [self.traces[at] for at in np.unique(self.trace)]
        seeded = len({each.unit for each in present}) >= FEWEST_RUNS
        numbers: dict[object, int] = {}
        units = [
            numbers.setdefault(each.unit if seeded else each.run.id, len(numbers)) % MOST_UNITS
            for each in present
        ]
        return np.array(units, int)[np.unique(self.trace, return_inverse=True)[1]]

    @property
    def runs(self) -> int:
        """How many have a step."""
        return len({self.traces[at].run.id for at in np.unique(self.trace)})

    def require_enough(self, source: object) -> None:
        """Refuse too little data, and say how much more is needed."""
        steps = len(self.trace)
        lacking = [
            f"{count(needed - found, f'more {noun}')}"
            for noun, found, needed in (
                ("run", self.runs, FEWEST_RUNS),
                ("step", steps, FEWEST_STEPS),
            )
            if found < needed
        ]
        if lacking:
            raise TooLittleData(
                f"{source} has {count(steps, 'step')} from one answer to the next, in "
                f"{count(self.runs, 'run')}. A rule needs at least {' and '.join(lacking)}: add "
                "seeds, agents or rounds."
            )

    @cached_property
    def best(self) -> Maximum:
        """The rule, fitted."""
        return Maximum(self.model())

    @cached_property
    def gains(self) -> dict[str, Estimate]:
        """Over each rival, on held-out runs, in nats a step."""
        return {name: self.best.score(Maximum(self.model(name))) for name in self.rivals()}

    def influence(self) -> str:
        """Whether it matters whom an agent heard."""
        if PLACEBO not in self.gains:
            return "Nobody heard anyone, so these runs say nothing of influence."
        gain = self.gains[PLACEBO]
        verdict = "It matters" if self.influenced else "These runs do not show that it matters"
        return (
            f"{verdict} whom an agent heard: on held-out runs the rule gains {gain:.3f} nats a "
            "step over the placebo, in which everyone hears the whole sample's mean."
        )

    @property
    def influenced(self) -> bool:
        """Whether the rule beats the placebo, by a margin that shows when it is printed."""
        return PLACEBO in self.gains and round(self.gains[PLACEBO].low, 3) > 0

    def rule(self, source: str, refits: int = 0) -> MeasuredRule:
        """As a file holds it. With `refits` it is for a forecast, and is not scored."""
        seen = Counter(self.situations())
        data = FittedOn(
            source=source,
            runs=self.runs,
            steps=len(self.trace),
            rounds=self.updates,
            situations=sorted(words for words, times in seen.items() if times >= OFTEN),
        )
        rule = self.rule_at(self.best.p)
        keys: dict[str, Any] = {"choice" if isinstance(rule, ChoiceRule) else "stay_or_step": rule}
        if refits:
            keys["refits"] = list(map(self.rule_at, self.best.resampled(refits)))
        else:
            known = {k: v for k, v in self.parameters().items() if np.isfinite(v.low)}
            keys["intervals"] = {name: _short(each)[1:] for name, each in known.items()}
            keys["held_out"] = {
                "nats a step": _short(self.best.score()),
                **{f"gain over {name}": _short(gain) for name, gain in self.gains.items()},
            }
        return MeasuredRule(format=FORMAT, name=source, data=data, **keys)  # type: ignore[arg-type]


def _short(found: Estimate) -> list[float]:
    return [round(value, 4) for value in found[:3]]
