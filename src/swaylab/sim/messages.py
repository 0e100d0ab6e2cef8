"""What is meant, and what is heard."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from swaylab.numerics.arrays import Flags, Floats, Matrix
from swaylab.numerics.hearing import Hearing
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Conditions
from swaylab.sim.records import RoundRecord

if TYPE_CHECKING:
    from swaylab.sim.minds.author import Author


class Intent(NamedTuple):
    """What one mind's agents mean to say: their opinion, another number, or words of their own."""

    speakers: Flags
    expressed: Floats | None = None  # as (topics, speakers)
    author: "Author | None" = None


@dataclass(eq=False)
class Delivery:
    """Who hears whom, among the agents and then the broadcasters."""

    network: Network
    hearing: Hearing  # the same, with weights in units of each listener's mean neighbour
    credit: Floats | None = None  # by edge, the share of trust that discrediting has left
    standing: Network | None = None  # all the edges, if a feed delivered along only some
    unscaled: Hearing | None = None  # `hearing` without any broadcast's weight or discredit
    by_utterance: "Delivery | None" = None  # where the round has `turns`, whose columns it names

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
    def by_utterance(self) -> "RoundResult":
        """For listeners who hold a number, and to whom every utterance of a meeting counts.

        Its opinions are by speaker as before. The rest is by utterance, and so are its edges.
        """
        turns = self.said.turns
        if turns is None or self.delivery.by_utterance is None:
            return self
        said = replace(turns, opinion=self.said.opinion)
        return RoundResult(self.conditions, said, self.delivery.by_utterance)

    @property
    def evidence(self) -> Floats:
        """What listeners get, in a round in which anyone spoke."""
        if self.said.evidence is None:
            raise ValueError(f"Nobody spoke in round {self.conditions.round}.")
        return self.said.evidence
