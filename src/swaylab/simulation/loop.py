"""The one loop. A round is speak, read, update, whatever the mind and the channel."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np

from swaylab.dynamics.arrays import Floats
from swaylab.errors import StorageError
from swaylab.simulation.world import World
from swaylab.store.records import Round, Run


class Voice(Protocol):
    """A channel at work: it turns opinions into a round's speech and evidence."""

    def express(self, world: World, round_: int, final: bool) -> Round:
        """In the final round nobody listens, so only context agents speak, to be judged."""


def play(
    run: Run, voice: Voice, past: Callable[[int], Round] | None = None, played: int = 0
) -> Iterator[tuple[int, World, Round]]:
    """Give each round just before its listeners update. The first `played` come from `past`."""
    world, last = World(run), run.settings.rounds
    for round_ in range(last + 1):
        world.begin(round_)
        stored = past(round_) if past and round_ < played else None
        record = stored or voice.express(world, round_, final=round_ == last)
        world.take_in(record)
        if stored:
            check_follows(
                world.beliefs.opinion[:, : world.size], stored.opinion[:, : world.size], run
            )
        yield round_, world, record
        if round_ < last and record.evidence is not None:
            world.listen(record.evidence)


def check_follows(derived: Floats, stored: Floats, run: Run) -> None:
    if (np.abs(derived - stored) > 1e-9).any():
        raise StorageError(
            f"The stored opinions of run {run.id} do not follow from its stored evidence: "
            "the journal was altered or is damaged."
        )
