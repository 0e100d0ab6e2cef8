"""What follows from a stored run and its seed, derived on request: steps and texts."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import STEP_COLUMNS
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import Channel
from swaylab.sim.conditions import Conditions
from swaylab.sim.knowledge import Knowledge
from swaylab.sim.loop import Simulation
from swaylab.sim.messages import RoundResult
from swaylab.sim.minds.named import judged
from swaylab.sim.records import RoundRecord, Run

_EDGES_AT_ONCE = 500_000


class Steps(NamedTuple):
    """Some listeners' steps in one round, each listener's in the order taken.

    The column `utterance` says where in `played.said.utterances` each step's evidence is.
    """

    played: RoundResult
    columns: dict[str, Floats]

    @property
    def round(self) -> int:
        """Its number."""
        return self.played.conditions.round

    def indices(self, column: str) -> Ints:
        """A column as whole numbers."""
        return self.columns[column].astype(np.int64)


class Replay(Simulation):
    """A stored run played again, and checked against its stored opinions as it goes."""

    def __init__(self, journal: Journal, run: Run) -> None:
        super().__init__(run)
        self.stored = journal.played(run.id)
        self._record = lru_cache(maxsize=2)(partial(journal.round, run.id))

    def rounds(self, listeners: Ints) -> Iterator[RoundResult]:
        """The stored rounds, in which only these listeners need move."""
        return self.play(Channel(), self._record, range(self.stored), listeners)

    def steps(self, listeners: Ints) -> Iterator[Steps]:
        """It ends in the last stored round, before anyone has listened to that."""
        listeners = listeners[~judged(self.run.phases[0].agents)[listeners]]
        for played in self.rounds(listeners) if len(listeners) else ():
            if played.conditions.round == self.stored - 1:
                return
            if played.said.evidence is None:
                continue
            following = self._record(played.conditions.round + 1)
            for some in played.delivery.hearing.batches(listeners, _EDGES_AT_ONCE):
                log = np.vstack([mind.steps(played, some, following) for mind in self.minds])
                if (np.diff(log[:, 0]) < 0).any():
                    log = log[log[:, 0].argsort(kind="stable")]
                columns = dict(zip(STEP_COLUMNS, log.T, strict=True))
                columns["utterance"] = columns["speaker"]
                columns["speaker"] = played.said.utterances.speakers(log[:, 1].astype(np.int64))
                yield Steps(played, columns)


class Learning(Replay):
    """Only who knows what. It follows from the record, so no mind need be played."""

    def knowledge(self, listeners: Ints | None = None) -> Iterator[tuple[RoundResult, Knowledge]]:
        """Each round, with what is known in it."""
        self.minds = []
        for played in self.play(Channel(), self._record, range(self.stored), listeners):
            yield played, self.state.knowledge

    def _check(self, record: RoundRecord, listeners: Ints | None) -> None:
        """No opinion is derived."""


def texts(
    journal: Journal, conditions: Conditions, record: RoundRecord, topics: Ints, speakers: Ints
) -> list[str | None]:
    """What was said at each pair of topic and column, wherever there were words."""
    pairs = zip(topics.tolist(), speakers.tolist(), strict=True)
    if record.texts is not None:
        return [record.texts[topic][speaker] for topic, speaker in pairs]
    said: list[str | None] = [None] * len(speakers)
    if record.pool and record.picks is not None:
        pool = [*(sample.text for sample in journal.profile(record.pool).samples), None]
        said = [pool[pick] for pick in record.picks[topics, speakers].tolist()]
    for speaker, text in conditions.scripts.items():
        for place in np.flatnonzero(speakers == speaker):
            said[place] = text
    return said
