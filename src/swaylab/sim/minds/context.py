"""LLM agents: a language model writes each message from a prompt with a persona and a memory.

In a dry run there is no model, and the agents follow DeGroot's rule instead (Yazici et al.).
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.sim.agents.agent import LLMAgents
from swaylab.sim.agents.placeholders import OPEN_MINDED
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.minds.base import Pull, Stated
from swaylab.sim.population.roster import Agents
from swaylab.spec.checks import agents_templates, further_placeholders
from swaylab.spec.registry import Parameters, SharedTrait, Trait, register
from swaylab.spec.schema import Settings
from swaylab.spec.templates import OF_AN_AGENT, check_for_agent
from swaylab.spec.topics.forms import Estimation, Options, TwoSides
from swaylab.spec.values import AnyCase, Words

_SELF_WEIGHTS = {"self-confident": 0.8, "open-minded": OPEN_MINDED}
_WHO = "LLM agents (mind = context)"
_ORDER = {True: "a seeded random order", False: "a fixed order"}
_NAMES = {True: "with their speakers' names", False: "without names"}


@register("context")
class Context(LLMAgents):
    """An LLM agent: a language model writes each message from a persona and a memory."""

    forms = (TwoSides, Options, Estimation)
    forms_view = True
    beyond_theory = None
    reads = (
        *("context.weighted", "context.words", "context.names", "context.shuffle"),
        *("channel.judge", "prompts.judge", *(f"prompts.{role}" for role in OF_AN_AGENT)),
    )

    class Params(Parameters):
        self_weight: SharedTrait = Field(
            None,
            ge=0,
            le=1,
            description="The weight on the agent's own view. By default `character` sets it.",
        )
        character: Annotated[Literal["self-confident", "open-minded"], AnyCase] | None = Field(
            None, description="`open-minded` (0.6) or `self-confident` (0.8, or any above 0.6)."
        )
        memory: Trait = Field(
            1.0,
            ge=0,
            description="How many past rounds or meetings `{history}` shows. It may be `inf`.",
        )
        prompts: dict[str, Words] | None = Field(
            None, description="The group's own templates, which replace those in `[prompts]`."
        )

    @classmethod
    def traits(cls, params: Any = None) -> dict[str, Any]:
        """Return the traits. Without a self-weight, the character decides the self-weight."""
        params = params or cls.Params.model_validate({})
        implied = _SELF_WEIGHTS[params.character or "open-minded"]
        weight = implied if params.self_weight is None else params.self_weight
        return {"self_weight": weight, "memory": params.memory}

    @classmethod
    def described(cls, params: Any) -> dict[str, Any]:
        """Return the character, and whether a weight was given for the prompts to state."""
        weighted = params.self_weight is not None or params.character is not None
        return {"character": params.character, "weighted": weighted}

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """Refuse a memory that is not whole, and a prompt that names an unknown attribute."""
        memory = agents.trait("memory")[:, members]
        if (memory > np.floor(memory)).any():
            raise InputError("memory must be a whole number. To vary it, use {choices = […]}.")
        for key, template in agents_templates(settings):
            check_for_agent(template, agents.attributes, key, further_placeholders(settings))

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        if not stated.worded:
            weights = stated.trait(name, "self_weight")
            return f"{_WHO} followed DeGroot's rule exactly, with self-weight {weights}."
        words = stated.setting(lambda s: s.context.words)
        length = "as a bare answer" if words == "0" else f"with a limit of {words} words"
        return (
            f"For {_WHO}, the model wrote each message from a prompt, {length}. "
            "Messages were shown in "
            f"{stated.setting(lambda s: _ORDER[s.context.shuffle])}, "
            f"{stated.setting(lambda s: _NAMES[s.context.names])}."
        )

    def reconfigure(self, conditions: Conditions) -> None:
        super().reconfigure(conditions)
        self._self_weight = np.nan_to_num(self.trait(conditions, "self_weight"))

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        if played.messages.texts is not None:
            super().listen(played, listeners)
        elif listeners is None:  # otherwise this is a replay, which has its opinions stored
            self._average(played)

    def _average(self, played: RoundResult) -> None:
        conditions, _, delivery = played
        for topic, (opinion, evidence) in enumerate(
            zip(self.state.opinion, played.evidence, strict=True)
        ):
            heard: Floats
            if conditions.bounds is None and played.messages.speaker is None:
                heard = delivery.trust @ np.nan_to_num(evidence)
                share = delivery.trust @ np.isfinite(evidence).astype(float)
            else:
                reach = np.ones(len(opinion)) if conditions.bounds is None else conditions.bounds
                heard, share = delivery.hearing.sums(evidence, opinion, reach)
            moves = self.free[topic] & (share > 0)
            pull = heard[moves] / share[moves] - opinion[moves]
            opinion[moves] += (1 - self._self_weight[topic, moves]) * pull

    def settle(self, played: RoundResult, pull: Pull) -> None:
        pull.susceptibility[self.free & (self._self_weight < 1)] = 1
        pull.self_weight[:, self.members] = self._self_weight[:, self.members]
