"""The one loop. A round is intervene, meet, speak, read, deliver and update, whatever the kinds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from swaylab.numerics.arrays import Ints
from swaylab.sim.channels.base import Channel
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import Exposure, exposures_of
from swaylab.sim.exposures.chain import Exposures
from swaylab.sim.exposures.ranking import Ranking
from swaylab.sim.messages import RoundResult
from swaylab.sim.minds.base import Mind
from swaylab.sim.minds.named import minds_of
from swaylab.sim.records import RoundRecord, Run
from swaylab.sim.schedule import Schedule
from swaylab.sim.state import State
from swaylab.spec.registry import EXPOSURES, MINDS

_TOLERANCE = 1e-9


class Code(NamedTuple):
    """A user's own kinds and objects, by name. Stored runs are replayed without them."""

    minds: Mapping[str, type[Mind]] = {}
    exposures: Mapping[str, type[Exposure]] = {}
    rankings: Mapping[str, Ranking] = {}

    @classmethod
    def registered(cls) -> "Code":
        """The kinds that a user has loaded."""
        minds: dict[str, Any] = {kind.name: kind for kind in MINDS.own()}
        exposures: dict[str, Any] = {kind.name: kind for kind in EXPOSURES.own()}
        return cls(minds, exposures)

    def can_play(self, run: Run) -> bool:
        """Whether a run needs no code but this and swaylab's."""
        minds = run.phases[0].agents.minds
        exposures = exposures_of(*(phase.settings for phase in run.phases))
        return all(MINDS.built_in(name) or name in self.minds for name in minds) and all(
            EXPOSURES.built_in(name) or name in self.exposures for name in exposures
        )


class Simulation:
    """One run in play. Running, resuming, replaying, theory and counting calls all use `play`."""

    def __init__(self, run: Run, code: Code | None = None) -> None:
        code = code or Code()
        self.run = run
        self.state = State(run)
        self.schedule = Schedule(run)
        self.exposures = Exposures(run, code.exposures, code.rankings)
        self.minds = minds_of(run, self.state, code.minds)

    def play(
        self,
        channel: Channel,
        stored: Callable[[int], RoundRecord | None] = lambda _: None,
        rounds: Iterable[int] | None = None,
        listeners: Ints | None = None,
    ) -> Iterator[RoundResult]:
        """Give each round just before its listeners update. A stored round is not spoken again."""
        for round_ in range(self.run.settings.rounds + 1) if rounds is None else rounds:
            record = stored(round_)
            conditions = self.exposures.meet(self.begin(round_), record)
            said = record or self._speak(conditions, channel)
            for mind in self.minds:
                mind.adopt(said)
            if record:
                self._check(record, listeners)
            channel.note(conditions, self.state, said)
            played = RoundResult(conditions, said, self.exposures.deliver(conditions, said))
            yield played
            if not conditions.final and said.evidence is not None:
                self.state.listen(played, listeners)
                for mind in self.minds:
                    mind.listen(played, listeners)

    def begin(self, round_: int) -> Conditions:
        """Apply what starts or ends in this round."""
        conditions = self.schedule.at(round_)
        self.state.begin(conditions)
        if conditions.changed:
            for mind in self.minds:
                mind.reconfigure(conditions)
        return conditions

    def _speak(self, conditions: Conditions, channel: Channel) -> RoundRecord:
        state = self.state
        intents = [mind.intend(conditions) for mind in self.minds]
        state.express(intents)
        said = channel.transmit(conditions, state, intents)
        said.replaced = state.replaced
        said.expressed = None if state.expressed is state.opinion else state.expressed
        return said

    def _check(self, record: RoundRecord, listeners: Ints | None) -> None:
        agents = slice(self.run.size) if listeners is None else listeners
        gaps = np.abs(self.state.opinion[:, agents] - record.opinion[:, agents]) > _TOLERANCE
        if gaps.any():
            mind = next(m for m in self.minds if (gaps & m.members[agents]).any())
            raise mind.unlike_record(self.run.id)
