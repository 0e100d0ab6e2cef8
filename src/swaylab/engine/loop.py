"""The one loop. A round is speak, read, deliver, update, whatever the mind and the channel."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from swaylab.channel.base import Channel
from swaylab.dynamics.arrays import Ints
from swaylab.engine.schedule import Schedule
from swaylab.exposure.own import Ranking
from swaylab.exposure.registry import exposure_of
from swaylab.minds.own import OwnMind
from swaylab.minds.registry import minds_of
from swaylab.rounds.messages import Played
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.store.records import Round, Run

_TOLERANCE = 1e-9


class Code(NamedTuple):
    """A user's own objects, by name. Stored runs are replayed without them."""

    minds: Mapping[str, OwnMind] = {}
    rankings: Mapping[str, Ranking] = {}


class Simulation:
    """One run in play. Running, resuming, replaying, theory and counting calls all use `play`."""

    def __init__(self, run: Run, code: Code | None = None) -> None:
        minds, rankings = code or Code()
        self.run, self.views = run, Views(run)
        self.schedule, self.exposure = Schedule(run), exposure_of(run, rankings)
        self.minds = minds_of(run, self.views, minds)

    def play(
        self,
        channel: Channel,
        stored: Callable[[int], Round | None] = lambda _: None,
        rounds: Iterable[int] | None = None,
        listeners: Ints | None = None,
    ) -> Iterator[Played]:
        """Give each round just before its listeners update. A stored round is not spoken again."""
        for round_ in range(self.run.settings.rounds + 1) if rounds is None else rounds:
            stage = self.begin(round_)
            record = stored(round_)
            said = record or channel.transmit(stage, self.views, [m.intend() for m in self.minds])
            for mind in self.minds:
                mind.adopt(said)
            if record:
                self._check(record, listeners)
            else:
                said.replaced = self.views.replaced
            channel.note(stage, self.views, said)
            played = Played(stage, said, self.exposure.deliver(stage, said))
            yield played
            if not stage.final and said.evidence is not None:
                self.views.listen(played, listeners)
                for mind in self.minds:
                    mind.update(played, listeners)

    def begin(self, round_: int) -> Stage:
        """Apply what starts or ends in this round."""
        stage = self.schedule.at(round_)
        self.views.begin(stage)
        if stage.changed:
            for mind in self.minds:
                mind.restage(stage)
        return stage

    def _check(self, record: Round, listeners: Ints | None) -> None:
        agents = slice(self.run.size) if listeners is None else listeners
        gaps = np.abs(self.views.opinion[:, agents] - record.opinion[:, agents]) > _TOLERANCE
        if gaps.any():
            mind = next(m for m in self.minds if (gaps & m.members[agents]).any())
            raise mind.unlike_record(self.run.id)
