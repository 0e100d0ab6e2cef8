"""What follows from a stored run and its seed, derived on request: steps and texts."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.belief import STEP_COLUMNS
from swaylab.simulation.loop import check_follows
from swaylab.simulation.world import World
from swaylab.store.journal import Journal
from swaylab.store.records import Round, Run

_EDGES_AT_ONCE = 500_000


class Steps(NamedTuple):
    """Some listeners' steps in one round, each listener's in the order taken."""

    round: int
    world: World
    record: Round
    columns: dict[str, Floats]

    def indices(self, column: str) -> Ints:
        return self.columns[column].astype(np.int64)


def steps(journal: Journal, run: Run, listeners: Ints | None = None) -> Iterator[Steps]:
    """Replay belief agents' steps, checking them against the stored opinions as it goes."""
    world, played = World(run), journal.played(run.id)
    listeners = np.arange(world.size) if listeners is None else listeners
    listeners = listeners[~world.context[listeners]]
    for round_ in range(played if len(listeners) else 0):
        stage, record = world.begin(round_), journal.round(run.id, round_)
        check_follows(world.beliefs.opinion[:, listeners], record.opinion[:, listeners], run)
        if record.evidence is None or round_ == played - 1:
            continue
        load = np.cumsum(stage.network.degree[listeners]) // _EDGES_AT_ONCE
        for some in np.split(listeners, np.flatnonzero(np.diff(load)) + 1):
            log = world.steps(record.evidence, some)
            yield Steps(round_, world, record, dict(zip(STEP_COLUMNS, log.T, strict=True)))


def texts(
    journal: Journal, world: World, record: Round, topics: Ints, speakers: Ints
) -> list[str | None]:
    """What was said at each pair of topic and speaker, wherever there were words."""
    pairs = zip(topics.tolist(), speakers.tolist(), strict=True)
    if record.texts is not None:
        return [record.texts[topic][speaker] for topic, speaker in pairs]
    said: list[str | None] = [None] * len(speakers)
    if record.pool and record.picks is not None:
        pool = [*(sample.text for sample in journal.profile(record.pool).samples), None]
        said = [pool[pick] for pick in record.picks[topics, speakers].tolist()]
    for speaker, act in world.stage.scripts.items():
        for place in np.flatnonzero(speakers == speaker):
            said[place] = act.text
    return said
