"""The model itself revises the opinion, in its prompt (Yazici et al.).

Where no words are spoken, the agent takes DeGroot's step instead.
"""

from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from swaylab.llm.speech.prompts import Prompts, Quoted
from swaylab.llm.speech.replies import Status
from swaylab.llm.speech.roles import message_tokens
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.stances import stance_of
from swaylab.sim.conditions import Conditions
from swaylab.sim.messages import Draft, Intent, RoundResult
from swaylab.sim.minds.base import Mind, Pull, Stated
from swaylab.sim.records import RoundRecord
from swaylab.sim.state import State
from swaylab.spec.parameters import Parameters, SharedTrait
from swaylab.spec.registry import register
from swaylab.spec.values import AnyCase

_SELF_WEIGHTS = {"self-confident": 0.8, "open-minded": 0.6}
_PROMPTS = {
    True: "weighted prompts",
    False: "weightless prompts",
    None: "a weight and a character in the prompts only of those who were given one",
}


@register("context")
class Context(Mind):
    """Has its model revise its opinion, in a prompt."""

    judged = shares = True
    beyond_theory = None
    reads = (
        *("context.weighted", "context.words", "channel.judge"),
        *("prompts.opening", "prompts.revision", "prompts.judge"),
    )

    class Params(Parameters):
        self_weight: SharedTrait = Field(
            None, ge=0, le=1, description="The weight on its own view; by default its character's."
        )
        character: Annotated[Literal["self-confident", "open-minded"], AnyCase] | None = Field(
            None, description="`open-minded` (0.6) or `self-confident` (0.8, or any above 0.6)."
        )

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._messages: list[dict[int, str]] = [{} for _ in state.opinion]  # the last, by agent

    @classmethod
    def traits(cls, params: Any = None) -> dict[str, Any]:
        """A character stands for a self-weight."""
        params = params or cls.Params.model_validate({})
        implied = _SELF_WEIGHTS[params.character or "open-minded"]
        return {"self_weight": implied if params.self_weight is None else params.self_weight}

    @classmethod
    def described(cls, params: Any) -> dict[str, Any]:
        """With whether it was given a weight, which its prompts then state."""
        weighted = params.self_weight is not None or params.character is not None
        return super().described(params) | {"weighted": weighted}

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        if not stated.worded:
            weights = stated.trait(name, "self_weight")
            return f"Context agents followed DeGroot's rule exactly, with self-weight {weights}."
        prompts = stated.setting(lambda s: _PROMPTS[s.context.weighted])
        return (
            "Context agents revised their opinion in the prompt (Yazici et al., arXiv:2601.21540), "
            f"in at most {stated.setting(lambda s: s.context.words)} words, with {prompts}. Their "
            f"self-weight was taken to be {stated.trait(name, 'self_weight')}."
        )

    def reconfigure(self, conditions: Conditions) -> None:
        super().reconfigure(conditions)
        self._self_weight = np.nan_to_num(self.trait(conditions, "self_weight"))

    def intend(self, conditions: Conditions) -> Intent:
        """It drafts each message itself."""
        return Intent(self.members, draft=self._draft)

    def _draft(self, conditions: Conditions, prompts: Prompts, topic: int, agent: int) -> Draft:
        spec = conditions.settings.context
        agents = conditions.phase.agents
        kind = agents.kinds[agents.kind[agent]]
        about = conditions.topics[topic]
        own = self._messages[topic].get(agent)
        limit = message_tokens(spec.words)
        if (
            own is None
            or self.state.heard is None
            or self.state.since[topic, agent] == conditions.round
        ):
            stance = int(stance_of(self.state.prior[topic, agent]))
            return Draft(prompts.opening(about, stance, kind["persona"], spec.words), limit, stance)
        if conditions.committed[topic, agent]:
            return Draft(own)
        _, said, delivery = self.state.heard
        heard = [
            (text, weight)
            for speaker, weight in zip(*delivery.network.heard_by(agent), strict=True)
            if (text := said.audible(topic, speaker))
        ]
        total = sum(weight for _, weight in heard)
        self_weight = self._self_weight[topic, agent]
        firm = self_weight > _SELF_WEIGHTS["open-minded"]
        weighted = conditions.phase.weighted(kind)
        # A prompt steers only as the study asks: by a character, a weight, or `context.weighted`.
        implied = "self-confident" if firm else "open-minded"
        asked = weighted or spec.weighted is not None
        messages = prompts.revision(
            about,
            kind["persona"],
            kind["character"] or (implied if asked else None),
            self_weight if weighted else None,
            own,
            [Quoted(text, weight / total) for text, weight in heard],
            spec.words,
        )
        return Draft(messages, limit)

    def adopt(self, said: RoundRecord) -> None:
        np.copyto(self.state.opinion, said.opinion, where=self.members)

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        said = played.said
        if listeners is not None:  # a replay has its opinions from the record
            return
        if said.texts is None:
            self._average(played)
            return
        for topic, agent in np.argwhere((said.statuses() == Status.OK) & self.members).tolist():
            self._messages[topic][agent] = said.texts[topic][agent] or ""

    def _average(self, played: RoundResult) -> None:
        conditions, said, delivery = played
        assert said.evidence is not None
        for topic, (opinion, evidence) in enumerate(
            zip(self.state.opinion, said.evidence, strict=True)
        ):
            heard: Floats
            if conditions.bounds is None:
                heard = delivery.trust @ np.nan_to_num(evidence)
                share = delivery.trust @ np.isfinite(evidence).astype(float)
            else:
                heard, share = delivery.hearing.sums(evidence, opinion, conditions.bounds)
            moves = self.free[topic] & (share > 0)
            pull = heard[moves] / share[moves] - opinion[moves]
            opinion[moves] += (1 - self._self_weight[topic, moves]) * pull

    def settle(self, played: RoundResult, pull: Pull) -> None:
        pull.susceptibility[self.free & (self._self_weight < 1)] = 1
        pull.self_weight[:, self.members] = self._self_weight[:, self.members]
