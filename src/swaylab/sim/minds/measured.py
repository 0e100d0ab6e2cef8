"""Numeric agents that follow a random rule, fitted to what people or a model really did."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Ints, widened
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.minds.base import Stated
from swaylab.sim.minds.following import Choosing, Start, Stepping
from swaylab.sim.minds.numeric import NumericMind
from swaylab.sim.population.roster import Agents
from swaylab.sim.state import State
from swaylab.spec.registry import Parameters, Trait, register
from swaylab.spec.rules import MeasuredRule, read_rule
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Topic, blocks
from swaylab.spec.topics.forms import Estimation, Options, TwoSides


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
