"""Numeric agents that follow a random rule, fitted to what people or a model really did."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.numerics.options import FACTS, ChoiceMemory, drawn
from swaylab.numerics.stay_or_step import SAME, Frame, Movement, advance
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.minds.base import Stated
from swaylab.sim.minds.numeric import NumericMind
from swaylab.sim.population.roster import Agents
from swaylab.sim.state import State
from swaylab.spec.registry import Parameters, Trait, register
from swaylab.spec.rules import LAGS, ChoiceRule, MeasuredRule, StayOrStep, read_rule
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension, Topic, blocks
from swaylab.spec.topics.forms import Estimation, Options, TwoSides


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


@register("measured")
class Measured(NumericMind):
    """A numeric agent that follows a rule fitted to people or to a language model."""

    forms = (TwoSides, Options, Estimation)
    forms_view = True
    beyond_theory = "measured agents follow a random rule"

    class Params(Parameters):
        rule: MeasuredRule | None = Field(
            None, description="A file from `fit --save`, or the bundled `survey` or `estimation`."
        )
        attractor: Trait = Field(
            None,
            description="The opinion that agents drift to. By default, the rule's own, if any.",
        )

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._followers: dict[tuple[str, int], Any] = {}  # by group, and by a topic's first row
        self._groups: dict[str, Flags] = {}

    @classmethod
    def include(cls, table: dict[str, Any], path_of: Callable[[str], Path]) -> None:
        """Replace the rule's file name by the rule, so that results open without the file."""
        if isinstance(table.get("rule"), str):
            table["rule"] = read_rule(table["rule"], path_of)

    @classmethod
    def traits(cls, params: Any = None) -> dict[str, Any]:
        """Return the attractor, which is NaN if the group gives none."""
        given = params.attractor if params else None
        return {"attractor": np.nan if given is None else given}

    @classmethod
    def described(cls, params: Any) -> dict[str, Any]:
        """Return the name of the group's rule."""
        return {"rule": params.rule and params.rule.name}

    @classmethod
    def rules(cls, settings: Settings) -> dict[str, MeasuredRule]:
        groups = {name: g.params for name, g in settings.groups.items() if g.mind == cls.name}
        return {name: params.rule for name, params in groups.items() if params.rule}

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """Refuse a group without a rule, or with a rule that does not suit every topic."""
        rules = cls.rules(settings)
        for group in (kind["group"] for kind in agents.kinds_of(members)):
            if group not in rules:
                raise InputError(
                    f'groups.{group}.rule: is required for mind = "measured". Name a file from '
                    '`swaylab fit --save`, or the bundled "survey" or "estimation".'
                )
            for topic in settings.discussed:
                _check_suits(rules[group], topic, f"groups.{group}.rule")
        for topic in settings.discussed:
            if not topic.form.bounded and not settings.channel.simulated:
                raise InputError(
                    f"Measured agents cannot put an estimate into words, and {topic.name} is one. "
                    'Use channel.kind = "exact".'
                )

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Report an attractor to which the rule gives no weight."""
        return {
            f"groups.{name}.attractor": None
            if rule.stay_or_step and rule.stay_or_step.d
            else "because the rule has no pull towards an attractor"
            for name, rule in cls.rules(settings).items()
            if settings.groups[name].params.attractor is not None
        }

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        def described(settings: Settings) -> str:
            return " and ".join(dict.fromkeys(map(_described, cls.rules(settings).values())))

        return f"Measured agents followed {stated.setting(described)}."

    def reconfigure(self, conditions: Conditions) -> None:
        super().reconfigure(conditions)
        agents = conditions.phase.agents
        attractors = self.trait(conditions, "attractor")
        rules = self.rules(conditions.settings)
        self._groups = {
            name: self.members & widened(agents.having("group", name), len(self.members), False)
            for name in rules
        }
        given = np.any([where for where, _ in conditions.new_views] or [self.free & False], axis=0)
        for group, members, rows in self._parts(conditions):
            rule = rules[group].for_seed(conditions.run.seed)
            fresh = (group, rows.start) not in self._followers
            if fresh:
                told = np.array([kind.get("has_view", True) for kind in agents.kinds])[agents.kind]
                views = self.state.opinion[rows].copy()
                told = widened(told, len(members), False) & members
                start = Start(conditions.topics[rows], views, told, conditions.run.seed)
                kind = Choosing if rules[group].choice else Stepping
                self._followers[group, rows.start] = kind(start)
            follower = self._followers[group, rows.start]
            follower.follow(rule, attractors[rows.start])
            if fresh and conditions.round == 0:
                where = members & conditions.present[rows] & ~given[rows]
                first = follower.first()
                np.copyto(self.state.opinion[rows], first, where=where)
                np.copyto(self.state.prior[rows], first, where=where)
            follower.reset(members & given[rows.start], self.state.opinion[rows])

    def _parts(self, conditions: Conditions) -> Iterator[tuple[str, Flags, slice]]:
        for rows in blocks(conditions.topics):
            yield from ((group, members, rows) for group, members in self._groups.items())

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        """Update the opinions. With meetings, only the agents who heard a message are updated."""
        conditions = played.conditions
        heard = np.full(self.state.opinion.shape, np.nan)
        for row, mean in enumerate(heard):
            total, weight = self.sums(played, row)
            np.divide(total, weight, out=mean, where=weight > 0)
        for group, members, rows in self._parts(conditions):
            moving = members & self.free[rows.start]
            if conditions.in_meetings:
                moving &= ~np.isnan(heard[rows.start])
            topic = conditions.topics[rows.start].topic
            key = rng.stream(conditions.run.seed, "measured", conditions.round, topic)
            opinion = self.state.opinion[rows]
            moved = self._followers[group, rows.start].next(moving, opinion, heard[rows], key)
            np.copyto(opinion, moved, where=moving)


def _check_suits(rule: MeasuredRule, topic: Topic, place: str) -> None:
    def form(options: Any, estimates: bool) -> str:
        if options:
            return f"the options {', '.join(sorted(options))}"
        return "an estimate" if estimates else "two sides"

    estimates = bool(rule.stay_or_step and rule.stay_or_step.estimates)
    wanted = form(rule.choice and rule.choice.options, estimates)
    found = form(topic.form.choices, not topic.form.bounded)
    if wanted != found:
        raise InputError(
            f"{place}: {rule.name} is a rule for {wanted}, and the topic {topic.name} has {found}."
        )


def _described(rule: MeasuredRule) -> str:
    data = rule.data
    kind = "choice" if rule.choice else "stay-or-step"
    fitted = f", fitted to {data.steps:,} steps of {data.credit or data.source}" * bool(data.steps)
    return f"a {kind} rule ({rule.name}{fitted})"
