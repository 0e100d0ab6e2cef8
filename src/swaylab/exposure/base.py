"""What an exposure must do."""

from typing import Protocol

from swaylab.rounds.messages import Delivery
from swaylab.rounds.stage import Stage
from swaylab.store.records import Round


class Exposure(Protocol):
    """One object a run. A kind may wrap another, and hand it a stage with another network."""

    def deliver(self, stage: Stage, said: Round) -> Delivery:
        """Who hears which of the round's utterances. It is called for the rounds in order."""
