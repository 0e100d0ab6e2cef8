"""A user's own mind. Its opinions are stored, so its results open without its code."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Flags, Floats, Ints
from swaylab.errors import InputError, StudyStopped
from swaylab.minds.base import Stated
from swaylab.minds.roundwise import Roundwise
from swaylab.rounds.messages import Played
from swaylab.rounds.views import Views
from swaylab.store.records import Round

_ROUNDING = 1e-12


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
    round: int
    topic: str
    rng: np.random.Generator
    state: dict[Any, Any]


class OwnMind(Protocol):
    def update(self, heard: Heard) -> ArrayLike: ...


class Stored(Roundwise):
    """A user's mind without its code: it holds whatever opinions the record says."""

    beyond_theory = "no closed form covers a mind of your own"
    edgewise = True

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        return f"Agents with the mind “{name}” followed a rule of our own, given as code."

    def adopt(self, said: Round) -> None:
        np.copyto(self.views.opinion, said.opinion, where=self.members)

    def moved(self, played: Played, topic: int) -> Floats:
        return played.said.opinion[topic]


class Own(Roundwise):
    def __init__(self, name: str, members: Flags, views: Views, code: OwnMind) -> None:
        super().__init__(name, members, views)
        self._code, self._agents = code, np.flatnonzero(members)
        self._states: list[dict[Any, Any]] = [{} for _ in views.opinion]

    def unlike_record(self, run: int) -> Exception:
        return InputError(
            f"The mind {self.name!r} does not give the opinions that are stored for run {run}. If "
            "its rule has changed, choose a new folder. If it draws random numbers or remembers, "
            "use heard.rng and heard.state."
        )

    def moved(self, played: Played, topic: int) -> Floats:
        stage, said, _ = played
        assert said.evidence is not None
        edges, name = self.counted(played, topic, self._agents), stage.topics[topic].name
        key = chance.stream(stage.run.seed, "mind", self.name, stage.round, name)
        heard = Heard(
            opinion=said.opinion[topic, self._agents],
            listener=self._agents.searchsorted(edges.listener),
            evidence=said.evidence[topic, edges.speaker],
            weight=edges.weight,
            round=stage.round,
            topic=name,
            rng=np.random.default_rng(int(key)),
            state=self._states[topic],
        )
        where = f"In round {stage.round} of run {stage.run.id}, the mind {self.name!r}"
        try:
            answer = self._code.update(heard)
        except Exception as error:
            raise StudyStopped(f"{where} raised {error!r}.") from error
        moved = said.opinion[topic].copy()
        moved[self._agents] = _opinions(answer, len(self._agents), where)
        return moved


def _opinions(answer: Any, agents: int, where: str) -> Floats:
    wanted = f"It must return {agents:,} numbers from 0 to 1, one for each in heard.opinion."
    try:
        opinions = np.asarray(answer, float)
    except (TypeError, ValueError):
        opinions = None
    if opinions is None or answer is None:
        raise StudyStopped(f"{where} returned {str(answer)[:60]}. {wanted}")
    if opinions.shape != (agents,):
        raise StudyStopped(f"{where} returned an array of shape {opinions.shape}. {wanted}")
    for bad in opinions[~((opinions >= -_ROUNDING) & (opinions <= 1 + _ROUNDING))][:1]:
        raise StudyStopped(f"{where} returned {'NaN' if np.isnan(bad) else bad}. {wanted}")
    return np.clip(opinions, 0, 1)
