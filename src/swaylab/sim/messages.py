"""What is meant, and what is heard."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from swaylab.llm.speech.prompts import Messages, Prompts
from swaylab.numerics.arrays import Flags, Floats, Matrix
from swaylab.numerics.hearing import Hearing
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Conditions
from swaylab.sim.records import RoundRecord


class Draft(NamedTuple):
    """A message that a mind words for itself: a prompt for its model, or a text as it is."""

    words: Messages | str
    limit: int = 0  # tokens
    stance: int = -1  # if the prompt states one


class Intent(NamedTuple):
    """What one mind's agents mean to say: their opinion, another number, or a drafted message."""

    speakers: Flags
    expressed: Floats | None = None  # as (topics, speakers)
    draft: Callable[[Conditions, Prompts, int, int], Draft] | None = (
        None  # for a topic and an agent
    )


@dataclass(eq=False)
class Delivery:
    """Who hears whom, among the agents and then the broadcasters."""

    network: Network
    hearing: Hearing  # the same, with weights in units of each listener's mean neighbour
    credit: Floats | None = None  # by edge, the share of trust that discrediting has left
    standing: Network | None = None  # all the edges, if a feed delivered along only some
    unscaled: Hearing | None = None  # `hearing` without any broadcast's weight or discredit

    @property
    def ties(self) -> Network:
        """The edges that stand in this round. It is the same object while they do not change."""
        return self.standing or self.network

    @cached_property
    def trust(self) -> Matrix:
        """W with no weight on oneself."""
        return self.network.trust()

    def by_topic(self, speaking: Flags) -> list["Delivery"]:
        """For each topic, without those who speak only to others."""

        def only(speakers: Flags) -> Delivery:
            network = Network.from_matrix((self.network.matrix() * speakers).tocsr(), True)
            return Delivery(network, network.hearing)

        return [self if row[speaking.any(axis=0)].all() else only(row) for row in speaking]


class RoundResult(NamedTuple):
    """A round, up to the moment at which its listeners update."""

    conditions: Conditions
    said: RoundRecord
    delivery: Delivery

    @property
    def evidence(self) -> Floats:
        """What listeners get, in a round in which anyone spoke."""
        if self.said.evidence is None:
            raise ValueError(f"Nobody spoke in round {self.conditions.round}.")
        return self.said.evidence
