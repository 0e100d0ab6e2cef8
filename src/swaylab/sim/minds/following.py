"""How a group of measured agents follows its fitted rule on one topic, and what it remembers."""

from typing import NamedTuple

import numpy as np
import scipy

from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats
from swaylab.numerics.choices import FACTS, ChoiceMemory, drawn
from swaylab.numerics.stay_or_step import SAME, Frame, Movement, advance
from swaylab.spec.rules import LAGS, ChoiceRule, StayOrStep
from swaylab.spec.topics import Dimension


class Start(NamedTuple):
    """Start is a topic before the first round. The last axis of each array is the speakers."""

    rows: list[Dimension]
    views: Floats  # the starting opinions, for each topic row
    told: Flags  # the agents whose starting opinion the study gave
    seed: int


class Stepping:
    """Stepping follows the stay-or-step rule: an agent keeps its number or moves a step."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._topic = start.rows[0].topic
        speakers = len(start.told)
        self._z = scipy.special.ndtri(rng.uniform(rng.stream(start.seed, "restlessness"), speakers))
        self._change = np.full(speakers, np.nan)  # each speaker's last change

    def follow(self, rule: StayOrStep, attractor: Floats) -> None:
        """Use this rule from now on. `attractor` is NaN for agents to whom the study gives none."""
        self._rule = rule
        self._movement = Movement(*(float(getattr(rule, name)) for name in Movement._fields))
        self._frame = None
        if rule.estimates:
            known = rule.frames.get(self._topic)
            self._frame = Frame(*known) if known else Frame.of(self._start.views[0])
        fitted = rule.attractors.get(self._topic, np.nan)
        self._attractor = np.where(np.isnan(attractor), fitted, self._placed(attractor))

    def _placed(self, values: Floats) -> Floats:
        return self._frame.placed(values) if self._frame else values

    def first(self) -> Floats:
        """Return the first answers, with the shape (1, speakers)."""
        opening = self._rule.opening
        (views,) = self._start.views
        if opening is None:
            return views[None]
        draws = rng.uniform(rng.stream(self._start.seed, "opening", self._topic), len(views))
        told = np.where(self._start.told, self._placed(views), 0)
        x = opening.intercept + opening.slope * told + opening.noise * scipy.special.ndtri(draws)
        if self._frame:
            return self._frame.values(x)[None]
        points = self._rule.points
        return np.clip(np.rint(x * points) / points if points else x, 0, 1)[None]

    def reset(self, agents: Flags, views: Floats) -> None:
        """Forget the last change of the agents to whom an intervention has given a view."""
        self._change[agents] = np.nan

    def next(self, agents: Flags, opinion: Floats, heard: Floats, key: np.uint64) -> Floats:
        """Return every speaker's next answer, with the shape (1, speakers).

        Args:
            agents: A mask of the agents whose answers will be used.
            opinion: The present answers, with the shape (1, speakers).
            heard: The mean of what each speaker heard, or NaN, in the same shape.
            key: The round's random stream.
        """
        rule = self._rule
        x = self._placed(opinion[0])
        pull = _nan_as_zero(rule.a * (self._placed(heard[0]) - x))
        pull += _nan_as_zero(rule.d * (self._attractor - x))
        if rule.b:
            pull -= _nan_as_zero(rule.b * self._change)
        unchanged = np.abs(self._change) <= SAME
        points = rule.points or 0
        moved = advance(x, pull, unchanged, self._z, self._movement, points, not self._frame, key)
        np.subtract(moved, x, out=self._change, where=agents)
        if self._frame:
            moved = np.where(np.abs(moved - x) > 0, self._frame.values(moved), opinion[0])
        return moved[None]


def _nan_as_zero(pull: Floats) -> Floats:
    """Return the pulls with 0 in place of NaN, which means that nothing pulls."""
    pull[np.isnan(pull)] = 0
    return pull


class Choosing:
    """Choosing follows the choice rule: an agent picks an option by its recent history."""

    def __init__(self, start: Start) -> None:
        self._start = start
        self._memory = ChoiceMemory(len(start.told), len(start.rows), LAGS)

    def follow(self, rule: ChoiceRule, attractor: Floats) -> None:
        """Use this rule from now on. A choice rule has no attractor."""
        options = [rule.options[row.option or ""] for row in self._start.rows]
        self._bias = np.array([each.bias for each in options])[:, None]
        self._weights = np.array([[getattr(each, fact) for fact in FACTS] for each in options])

    def first(self) -> Floats:
        """Return first choices, drawn by each agent's shares, or else by the rule's bias alone."""
        rows, views, told, seed = self._start
        self.reset(told, views)
        chances = np.where(told, views, scipy.special.softmax(self._bias, axis=0))
        return drawn(chances, rng.uniform(rng.stream(seed, "opening", rows[0].topic), len(told)))

    def reset(self, agents: Flags, views: Floats) -> None:
        """Make agents who were given a single option remember only agreement on that option."""
        self._memory.fill(agents & (views.max(axis=0) == 1), views)

    def next(self, agents: Flags, opinion: Floats, heard: Floats, key: np.uint64) -> Floats:
        """Return the next choices. Only the agents who heard a message choose again.

        Args:
            agents: A mask of the agents who may choose.
            opinion: The present choices, with the shape (options, speakers).
            heard: Each option's share of what a speaker heard, or NaN, in the same shape.
            key: The round's random stream.
        """
        agents = agents & ~np.isnan(heard).any(axis=0)
        self._memory.note(agents, opinion, heard)
        sums = self._bias + np.einsum("aofl,ofl->oa", self._memory.facts[agents], self._weights)
        chosen = opinion.copy()
        draws = rng.uniform(key, len(agents))[agents]
        chosen[:, agents] = drawn(scipy.special.softmax(sums, axis=0), draws)
        return chosen
