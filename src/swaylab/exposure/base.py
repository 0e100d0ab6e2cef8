"""What an exposure must do."""

from typing import Protocol

from swaylab.networks.network import Network
from swaylab.rounds.messages import Delivery
from swaylab.rounds.stage import Stage
from swaylab.store.records import Round


class Exposure(Protocol):
    """One object a run. Each method is called for the rounds in order."""

    def ties(self, stage: Stage) -> Network:
        """The edges that stand in this round. It is the same object while they do not change."""

    def deliver(self, stage: Stage, said: Round) -> Delivery:
        """Who hears which of the round's utterances."""
