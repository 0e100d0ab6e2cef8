"""A user's own ranking. What it picked is stored, so its results open without its code."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from swaylab.errors import InputError, StudyStopped
from swaylab.numerics.arrays import Floats, Ints
from swaylab.spec.registry import guarded

RANKINGS = ("random", "similar", "opposed", "extreme", "popular")  # any other is a user's own


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The utterances that a feed could show in one round, with all that a platform could see.

    Your ranking's `score(candidates)` returns a number for each. A listener gets its highest, and
    ties are broken at random.

    Args:
        listener: For each candidate, the position of the agent who could hear it.
        speaker: That of the agent who said it.
        evidence: What was read in it, as (candidates, topics), with a column for each option.
        distance: How far that lies from the listener's own latest utterance; NaN if there is none.
        audience: How many follow its speaker.
        round: The round, from 0.
        rng: Random numbers, seeded for this run and round, so that a study can resume.

    >>> class Bridging:  # neither an echo nor an affront
    ...     def score(self, candidates):
    ...         return -abs(candidates.distance - 0.3)
    >>> feed = {"size": 2, "ranking": "mine"}
    >>> study = Study("town-hall").set({"channel.kind": "exact", "feed": feed})
    >>> run(study, "bridged", rankings={"mine": Bridging()}).heard(run=0, round=0, agent=0).height
    2
    """

    listener: Ints
    speaker: Ints
    evidence: Floats
    distance: Floats
    audience: Ints
    round: int
    rng: np.random.Generator


class Ranking(Protocol):
    """What orders a feed."""

    def score(self, candidates: Candidates) -> ArrayLike:
        """A number for each candidate. A listener gets its highest."""


def ranks(ranking: Ranking, candidates: Candidates, where: str) -> Floats:
    """From 0 to 1, in the order of the scores, whatever their scale. NaN comes last."""
    with guarded(where):
        answer = ranking.score(candidates)
    try:
        scores = np.asarray(answer, float).reshape(len(candidates.speaker))
    except (TypeError, ValueError):
        raise StudyStopped(
            f"{where} returned {str(answer)[:60]}. It must return {len(candidates.speaker):,} "
            "numbers, one for each in candidates.speaker."
        ) from None
    return np.unique(np.where(np.isnan(scores), -np.inf, scores), return_inverse=True)[1] / max(
        len(scores), 1
    )


def own_rankings(given: Mapping[str, Ranking], named: Collection[str]) -> dict[str, Ranking]:
    """A user's rankings, by their names as a study spells them. Each must be `named` in it."""
    own = {name.strip().lower(): ranking for name, ranking in given.items()}
    for name, ranking in own.items():
        if name in RANKINGS:
            raise InputError(f"rankings: {name!r} is built in. Give yours another name.")
        if isinstance(ranking, type) or not callable(getattr(ranking, "score", None)):
            raise InputError(
                f"rankings: {name!r} must be an object with a method score(candidates)."
            )
        if name not in named:
            raise InputError(
                f'rankings: no feed uses {name!r}. Under [feed], set ranking = "{name}".'
            )
    return own
