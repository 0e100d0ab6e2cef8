"""Replaying a stored run, to derive what is not stored: deliveries, steps and knowledge."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import STEP_COLUMNS
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import Channel
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Messages, RoundRecord, RoundResult
from swaylab.sim.loop import Simulation
from swaylab.sim.records import Run
from swaylab.sim.state import Knowledge

_EDGES_AT_ONCE = 500_000


class Steps(NamedTuple):
    """Steps lists the updates that some listeners made in one round, in each listener's order."""

    played: RoundResult
    columns: dict[str, Floats]

    @property
    def round(self) -> int:
        """Return the round's number."""
        return self.played.conditions.round

    def indices(self, column: str) -> Ints:
        """Return a column as whole numbers."""
        return self.columns[column].astype(np.int64)


class Replay(Simulation):
    """A Replay plays a stored run again, and checks each round against the stored opinions."""

    def __init__(self, journal: Journal, run: Run) -> None:
        super().__init__(run)
        self.stored = journal.played(run.id)
        self._record = lru_cache(maxsize=2)(partial(journal.round, run.id))

    def rounds(self, listeners: Ints) -> Iterator[RoundResult]:
        """Play the stored rounds, and follow the opinions of only the given listeners."""
        return self.play(Channel(), self._record, range(self.stored), listeners)

    def steps(self, listeners: Ints) -> Iterator[Steps]:
        """Yield the steps of the given numeric agents, up to the last stored round."""
        listeners = listeners[~self.run.phases[0].agents.llm_agents[listeners]]
        for played in self.rounds(listeners) if len(listeners) else ():
            if played.conditions.round == self.stored - 1:
                return
            if played.messages.evidence is None:
                continue
            following = self._record(played.conditions.round + 1)
            for some in played.delivery.hearing.batches(listeners, _EDGES_AT_ONCE):
                log = np.vstack([mind.steps(played, some, following) for mind in self.minds])
                if (np.diff(log[:, 0]) < 0).any():
                    log = log[log[:, 0].argsort(kind="stable")]
                columns = dict(zip(STEP_COLUMNS, log.T, strict=True))
                columns["utterance"] = columns["speaker"]
                columns["speaker"] = played.messages.speakers(log[:, 1].astype(np.int64))
                yield Steps(played, columns)


class Learning(Replay):
    """Learning replays only the deliveries and who knows which argument. No mind is played."""

    def knowledge(self, listeners: Ints | None = None) -> Iterator[tuple[RoundResult, Knowledge]]:
        """Yield each round, with the arguments that are known in it."""
        self.minds = []
        for played in self.play(Channel(), self._record, range(self.stored), listeners):
            yield played, self.state.knowledge

    def _check(self, record: RoundRecord, listeners: Ints | None) -> None:
        """Check nothing, since this replay derives no opinion."""


def texts(
    journal: Journal, conditions: Conditions, messages: Messages, rows: Ints, places: Ints
) -> list[str | None]:
    """Return the words of some messages, or None for a message that had none.

    Args:
        journal: The results folder, which holds any pool of texts.
        conditions: The round's conditions, which hold the texts of broadcasts.
        messages: The round's messages.
        rows: The row of each text that is wanted.
        places: The message of each text that is wanted.
    """
    if messages.texts is not None:
        pairs = zip(rows.tolist(), places.tolist(), strict=True)
        return [messages.texts[row][place] for row, place in pairs]
    said: list[str | None] = [None] * len(places)
    if messages.pool and messages.picks is not None:
        pool = [*(sample.text for sample in journal.profile(messages.pool).samples), None]
        said = [pool[pick] for pick in messages.picks[rows, places].tolist()]
    for speaker, text in conditions.scripts.items():
        for at in np.flatnonzero(places == speaker):
            said[at] = text
    return said
