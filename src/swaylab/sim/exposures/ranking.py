"""What a social platform can see of agents, and the interface for a user's own feed ranking."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats, Ints, widened
from swaylab.sim.log import RoundRecord
from swaylab.sim.records import Run
from swaylab.spec.registry import guarded

RANKINGS = ("random", "similar", "opposed", "extreme", "popular")  # any other is a user's own


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Candidates are the messages that a feed could show in a round, as a platform sees them.

    Your ranking's `score(candidates)` returns a number for each candidate. A listener hears its
    highest-scoring candidates, and ties are broken at random.

    Args:
        listener: For each candidate, the position of the agent who could hear it.
        speaker: The position of the agent who wrote the message.
        evidence: What was read in the message, as (candidates, topics). Each option is a column.
        distance: The evidence's distance from the listener's own last message, or else NaN.
        audience: How many agents follow the speaker.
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
    """A Ranking is a user's own rule for ordering a feed."""

    def score(self, candidates: Candidates) -> ArrayLike:
        """Return a number for each candidate. A listener hears its highest-scoring candidates."""


def ranks(ranking: Ranking, candidates: Candidates, where: str) -> Floats:
    """Return a user's scores as ranks from 0 to 1. A score of NaN ranks last.

    Args:
        ranking: The user's ranking.
        candidates: The messages that could be shown.
        where: The words that begin an error message.
    """
    with guarded(where):
        answer = ranking.score(candidates)
    try:
        scores = np.asarray(answer, float).reshape(len(candidates.speaker))
    except (TypeError, ValueError):
        raise StudyStopped(
            f"{where} returned {str(answer)[:60]}. It must return {len(candidates.speaker):,} "
            "numbers, one for each in candidates.speaker."
        ) from None
    places = np.unique(np.where(np.isnan(scores), -np.inf, scores), return_inverse=True)[1]
    return places / max(len(scores), 1)


def own_rankings(given: Mapping[str, Ranking], named: Collection[str]) -> dict[str, Ranking]:
    """Return a user's rankings by lower-case name. Refuse a ranking that no feed has `named`."""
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


class Platform:
    """The public readings by which exposures rank and rewire. Arrays are (speakers, rows).

    Attributes:
        evidence: What was read in each speaker's last message of the round, or NaN.
        latest: The most recent such reading from any round.
        neutral: The value on each row that leans to no side or option.
        scales: How distances on each row are scaled, as `feed.Scoring` needs them.
    """

    def __init__(self, run: Run) -> None:
        self._llm_agents = widened(run.phases[0].agents.llm_agents, run.width, False)
        sizes = np.array([max(len(row.among), 1) for row in run.topics])
        self.scales = np.array([np.where(sizes > 1, 0.5, 1), 1 / sizes])
        self.neutral = np.where(sizes > 1, 1 / sizes, 0.5)
        self.evidence = self.latest = np.full((run.width, len(sizes)), np.nan)

    def see(self, said: RoundRecord, turns: Sequence[Ints]) -> None:
        """Take in the messages of the given turns of a round.

        Where no appraiser read an LLM agent's message, the judge's reading stands in. An opinion
        that was given in private never does.
        """
        messages = said.messages.latest(len(self._llm_agents), turns)
        assert messages.evidence is not None
        read = messages.evidence
        if self._llm_agents.any():
            public = self._llm_agents & (messages.statuses() != Status.SILENT)
            public = public if said.unjudged is None else public & ~said.unjudged
            read = np.where(np.isnan(read) & public, messages.opinion, read)
        self.evidence = np.ascontiguousarray(read.T)
        self.latest = np.where(np.isnan(self.evidence), self.latest, self.evidence)
