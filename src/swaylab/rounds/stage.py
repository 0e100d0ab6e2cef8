"""The conditions under which a round is played."""

from typing import NamedTuple

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.networks.network import Network
from swaylab.store.records import Phase, Run
from swaylab.study.schema import Intervention, Settings
from swaylab.study.topics import Row


class Broadcast(NamedTuple):
    act: Intervention
    audience: Ints
    argument: int | None
    opinion: Floats  # by row; NaN where it has none


class NewView(NamedTuple):
    where: Flags
    opinion: Floats  # by row, as a column


class Release(NamedTuple):
    kappa: float
    touched: Flags
    committed: Flags  # as it found them


class Debunk(NamedTuple):
    argument: int
    audience: Ints


class Discredit(NamedTuple):
    sources: Ints
    audience: Ints
    weight: float


class Stage(NamedTuple):
    """Arrays are (topics, speakers) unless noted. Speakers are the agents, then broadcasters."""

    run: Run
    round: int
    changed: bool  # whether anything below differs from the round before
    phase: Phase
    topics: list[Row]
    network: Network  # among the agents, with edges added and cut
    seats: Ints | None  # each speaker's position in a stream of draws; None: its own
    committed: Flags  # held still by an intervention
    on_air: Flags  # who speaks
    bounds: Floats | None  # by listener: how far evidence may lie from its opinion
    broadcasts: dict[int, Broadcast]  # those on air, by speaker
    new_views: list[NewView]  # given as this stage began
    releases: list[Release]
    debunks: list[Debunk]
    discredits: list[Discredit]

    @property
    def settings(self) -> Settings:
        return self.phase.settings

    @property
    def final(self) -> bool:
        """In the last round nobody listens."""
        return self.round == self.run.settings.rounds

    @property
    def scripts(self) -> dict[int, str]:
        """The broadcasters that repeat a text, by speaker."""
        return {
            speaker: each.act.text for speaker, each in self.broadcasts.items() if each.act.text
        }

    def draws(self, purpose: str, topic: int) -> Floats:
        """A uniform draw for each speaker, which no other speaker's presence changes."""
        key = chance.stream(self.run.seed, purpose, self.round, self.topics[topic].question)
        draws = chance.uniform(key, self.on_air.shape[1])
        return draws if self.seats is None else draws[self.seats]
