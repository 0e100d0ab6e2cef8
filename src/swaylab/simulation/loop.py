"""The one loop. A round is speak, read, update, whatever the mind and the channel."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from swaylab.errors import StorageError
from swaylab.simulation.world import World
from swaylab.store.journal import Journal
from swaylab.store.records import Round, Run

Past = Callable[[int], Round]


class Voice(Protocol):
    """A channel at work: it turns opinions into a round's speech and evidence."""

    def express(self, world: World, round_: int, final: bool) -> Round:
        """In the final round nobody listens, so only context agents speak, to be judged."""


def play(
    run: Run, voice: Voice | None, past: Past | None = None, played: int = 0
) -> Iterator[tuple[int, World, Round]]:
    """Give each round just before its listeners update.

    The first `played` rounds come from `past`, and are checked against the stored opinions.
    Without a voice, the run ends there.
    """
    world, last = World(run), run.settings.rounds if voice else played - 1
    for round_ in range(last + 1):
        world.begin(round_)
        if voice and round_ >= played:
            record = voice.express(world, round_, final=round_ == last)
        else:
            assert past is not None
            record = past(round_)
        world.take_in(record)
        if round_ < played:
            drift = np.abs(world.beliefs.opinion - record.opinion)[:, : world.size]
            if (drift > 1e-9).any():
                raise StorageError(
                    f"The stored opinions of run {run.id}, round {round_}, do not follow from its "
                    "stored evidence: the journal was altered or is damaged."
                )
        yield round_, world, record
        if round_ < last and record.evidence is not None:
            world.listen(record.evidence)


def replay(journal: Journal, run: Run) -> Iterator[tuple[int, World, Round]]:
    return play(run, None, lambda round_: journal.round(run.id, round_), journal.played(run.id))


