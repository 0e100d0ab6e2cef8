"""Everyone's opinions, arguments and last round heard. Each mind moves its own agents' opinions."""

from collections.abc import Sequence

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.sim.conditions import Conditions
from swaylab.sim.knowledge import Knowledge
from swaylab.sim.messages import Intent, RoundResult
from swaylab.sim.records import Run


class State:
    """Arrays are (topics, speakers)."""

    def __init__(self, run: Run) -> None:
        self.prior = widened(run.phases[0].agents.prior, run.width, np.nan).copy()  # as last set
        self.opinion = self.prior.copy()
        self.since = np.zeros(self.prior.shape, np.int32)  # the round in which it was set
        self.replaced: Floats | None = None  # what interventions overwrote in this round
        self.expressed = self.opinion  # what each means to say in this round
        # Where anyone conforms: the trust-weighted mean of what each last heard.
        self.norm = np.full(self.prior.shape, np.nan) if run.conforming else None
        self.knowledge = Knowledge(run)
        self.heard: RoundResult | None = None  # the round before

    def begin(self, conditions: Conditions) -> None:
        """Apply the new views and debunks with which a round begins."""
        self.replaced = None
        if conditions.changed:
            self.knowledge.reconfigure(conditions)
        if conditions.changed and conditions.new_views:
            self.overwriting(np.any([where for where, _ in conditions.new_views], axis=0))
            for where, opinion in conditions.new_views:
                self.set(where, np.broadcast_to(opinion, where.shape)[where], conditions.round)

    def overwriting(self, where: Flags) -> None:
        """Keep where the round before left these opinions, which an intervention now changes."""
        if self.replaced is None:
            self.replaced = np.full(self.opinion.shape, np.nan)
        np.copyto(self.replaced, self.opinion, where=where & np.isnan(self.replaced))

    def express(self, intents: Sequence[Intent]) -> None:
        """Gather what the minds mean to say."""
        self.expressed = self.opinion
        for intent in intents:
            if intent.expressed is not None:
                self.expressed = np.where(intent.speakers, intent.expressed, self.expressed)

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        """Note a round, before the minds move. A replay names the `listeners` that it follows."""
        self.heard = played
        played = played.by_utterance
        if self.norm is not None and listeners is None:
            anywhere = np.zeros(played.conditions.run.width), np.ones(played.conditions.run.width)
            for norm, evidence in zip(self.norm, played.evidence, strict=True):
                total, weight = played.delivery.hearing.sums(evidence, *anywhere)
                np.divide(total, weight, out=norm, where=weight > 0)
        self.knowledge.learn(played, listeners)

    def set(self, where: Flags, opinion: Floats | float, round_: int) -> None:
        """Give some agents a view, which is their starting one from this round on."""
        self.prior[where] = self.opinion[where] = opinion
        self.since[where] = round_
