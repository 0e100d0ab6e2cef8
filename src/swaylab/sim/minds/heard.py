"""What a numeric mind is told in a round."""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swaylab.numerics.arrays import Floats, Ints


@dataclass(frozen=True, kw_only=True)
class Heard:
    """What the agents of your own mind heard in one round, on one topic.

    Your mind's `update(heard)` returns their next opinions: one from 0 to 1 for each in `opinion`.
    Committed agents hear nothing, and stay as they are whatever it returns.

    Args:
        opinion: Each agent's opinion now, in the order of the agents.
        listener: For each utterance heard, the position in `opinion` of the agent who heard it.
        evidence: What was read in that utterance, from 0 to 1.
        weight: The listener's trust in it. One listener's weights sum to 1.
        speaker: Who said it, as a position among all agents. Broadcasters come after them.
        speaker_group: That speaker's group; for a broadcaster, "broadcast".
        agent: The position among all agents of each in `opinion`.
        group: The group of each in `opinion`.
        params: Your mind's parameters by name, each with a value for each in `opinion`.
        round: The round, from 0.
        topic: The topic's name.
        rng: Random numbers, seeded for this run, round and topic, so that a study can resume.
        state: Yours to keep things in from round to round. Each run and topic has its own.

    >>> class Follower:  # goes half way to the mean of what it heard
    ...     def update(self, heard):
    ...         gap = heard.evidence - heard.opinion[heard.listener]
    ...         pull = np.bincount(heard.listener, heard.weight * gap, len(heard.opinion))
    ...         return heard.opinion + pull / 2
    >>> study = Study("town-hall").set({"channel.kind": "exact", "groups.undecided.mind": "mine"})
    >>> run(study, "followers", minds={"mine": Follower()}).agents(agent=9)["mind"][0]
    'mine'
    """

    opinion: Floats
    listener: Ints
    evidence: Floats
    weight: Floats
    speaker: Ints
    speaker_group: NDArray[np.str_]
    agent: Ints
    group: NDArray[np.str_]
    params: SimpleNamespace
    round: int
    topic: str
    rng: np.random.Generator
    state: dict[Any, Any]
