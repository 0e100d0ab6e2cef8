"""The one loop. A round is intervene, meet, speak, read, deliver and update, whatever the kinds."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from swaylab.channel.base import Channel
from swaylab.dynamics.arrays import Ints
from swaylab.engine.schedule import Schedule
from swaylab.exposure.base import Exposure, exposures_of
from swaylab.exposure.chain import Exposures
from swaylab.exposure.ranking import Ranking
from swaylab.minds.base import Mind
from swaylab.minds.registry import minds_of
from swaylab.rounds.messages import Played
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.store.records import Round, Run
from swaylab.study.registry import EXPOSURES, MINDS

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
        self.views = Views(run)
        self.schedule = Schedule(run)
        self.exposures = Exposures(run, code.exposures, code.rankings)
        self.minds = minds_of(run, self.views, code.minds)

    def play(
        self,
        channel: Channel,
        stored: Callable[[int], Round | None] = lambda _: None,
        rounds: Iterable[int] | None = None,
        listeners: Ints | None = None,
    ) -> Iterator[Played]:
        """Give each round just before its listeners update. A stored round is not spoken again."""
        for round_ in range(self.run.settings.rounds + 1) if rounds is None else rounds:
            record = stored(round_)
            stage = self.exposures.meet(self.begin(round_), record)
            said = record or self._speak(stage, channel)
            for mind in self.minds:
                mind.adopt(said)
            if record:
                self._check(record, listeners)
            channel.note(stage, self.views, said)
            played = Played(stage, said, self.exposures.deliver(stage, said))
            yield played
            if not stage.final and said.evidence is not None:
                self.views.listen(played, listeners)
                for mind in self.minds:
                    mind.listen(played, listeners)

    def begin(self, round_: int) -> Stage:
        """Apply what starts or ends in this round."""
        stage = self.schedule.at(round_)
        self.views.begin(stage)
        if stage.changed:
            for mind in self.minds:
                mind.restage(stage)
        return stage

    def _speak(self, stage: Stage, channel: Channel) -> Round:
        views = self.views
        intents = [mind.intend(stage) for mind in self.minds]
        views.express(intents)
        said = channel.transmit(stage, views, intents)
        said.replaced = views.replaced
        said.expressed = None if views.expressed is views.opinion else views.expressed
        return said

    def _check(self, record: Round, listeners: Ints | None) -> None:
        agents = slice(self.run.size) if listeners is None else listeners
        gaps = np.abs(self.views.opinion[:, agents] - record.opinion[:, agents]) > _TOLERANCE
        if gaps.any():
            mind = next(m for m in self.minds if (gaps & m.members[agents]).any())
            raise mind.unlike_record(self.run.id)
