"""The base class of exposures, what they can see of agents, and a user's own feed ranking."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.speech.replies import Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.numerics.network import Network
from swaylab.sim.conditions import Agenda, Conditions
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.records import Run
from swaylab.spec.registry import EXPOSURES, Kind, guarded
from swaylab.spec.schema import Design, Settings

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


@dataclass(eq=False)
class Occasion:
    """An Occasion is what an exposure sees of a round: public messages, but no private opinions.

    Args:
        params: The exposure's `Params`, as the study gave them.
        network: Who would hear whom, among the agents.
        conditions: The round's conditions.
        platform: What has been read in everyone's words.
        name: The exposure's name in the study.

    >>> @register("civil")
    ... class Civil(Exposure):  # hides what is read as extreme
    ...     def show(self, occasion):
    ...         _, speaker, _ = occasion.network.edges()
    ...         return occasion.network.keeping(abs(occasion.evidence[speaker, 0] - 0.5) < 0.3)
    """

    params: Any
    network: Network
    conditions: Conditions
    platform: Platform
    name: str

    @property
    def round(self) -> int:
        """Return the round's number, counted from 0."""
        return self.conditions.round

    @property
    def evidence(self) -> Floats:
        """Return what was read in each agent's message, as (agents, topics), with NaN for none.

        Until the agents have spoken in this round, the values are from the round before.
        """
        return self.platform.evidence[: self.network.size]

    @property
    def groups(self) -> NDArray[np.str_]:
        """Return the name of each agent's group."""
        agents = self.conditions.phase.agents
        return np.array([kind["group"] for kind in agents.kinds])[agents.kind]

    @cached_property
    def rng(self) -> np.random.Generator:
        """Return a random generator seeded for this run, round and exposure, so runs can resume."""
        key = rng.stream(self.conditions.run.seed, "exposure", self.name, self.round)
        return np.random.default_rng(int(key))


class Exposure(Kind):
    """An Exposure decides who speaks, who meets, and who hears whom.

    Subclass it, and write any of the four steps `speakers`, `meet`, `show` and `rewire`. A study
    turns an exposure on with a table of the exposure's name. One object serves a run, and is asked
    about the rounds in order. Broadcasts are heard in addition to what the exposure decides.

    Args:
        run: The run that the exposure serves.
        rankings: The user's own feed rankings, by name.

    >>> @register("lurking")
    ... class Lurking(Exposure):
    ...     class Params(Parameters):
    ...         share: float = Field(0.5, ge=0, le=1)
    ...     def speakers(self, occasion):
    ...         return occasion.rng.random(occasion.network.size) >= occasion.params.share
    >>> study = Study("town-hall").set({"channel.kind": "exact", "lurking.share": 1})
    >>> run(study, "lurkers").utterances().height
    0
    """

    registry = EXPOSURES
    # Why no closed form covers this kind.
    beyond_theory: ClassVar[str] = "an exposure of your own decides who is heard"

    def __init__(self, run: Run, rankings: Mapping[str, Ranking]) -> None:
        self.run = run
        self.rankings = rankings

    def speakers(self, occasion: Occasion) -> Flags | None:
        """Return a mask of the agents who speak in this round, or None to let everyone speak."""
        return None

    def meet(self, occasion: Occasion) -> Ints | None:
        """Return each agent's meeting number, or −1 for none. Return None to hold no meetings.

        Only the agents who meet speak, and they hear only one another.
        """
        return None

    def agenda(self, occasion: Occasion, meeting: Ints) -> Agenda:
        """Return how the meetings are held. By default each member speaks once, in turn."""
        return Agenda()

    def show(self, occasion: Occasion) -> Network | None:
        """Return who hears whom, after the agents have spoken. None keeps `occasion.network`."""
        return None

    def rewire(self, occasion: Occasion, played: RoundResult) -> Network | None:
        """Return the network for the next round on, after all have listened. None keeps it."""
        return None

    def recall(self, said: RoundRecord) -> None:
        """Receive the round's record before `show`, to store choices that cannot be replayed."""

    @classmethod
    def taken_names(cls) -> Collection[str]:
        """Return a study's top-level keys. An exposure's table may not have such a name."""
        return [*Settings.model_fields, *Design.model_fields, "scenario"]

    @classmethod
    def takes(cls, step: str) -> bool:
        """Return whether this kind overrides a step: `speakers`, `meet`, `show` or `rewire`."""
        return getattr(cls, step) is not getattr(Exposure, step)

    @classmethod
    def selects_by_content(cls) -> bool:
        """Return whether what was said may decide who is heard, which can make echo chambers."""
        return not cls.built_in() or cls.takes("show") or cls.takes("rewire")

    @classmethod
    def hides_some_ties(cls) -> bool:
        """Return whether a listener hears only some neighbours, and others in each round."""
        return not cls.built_in() or any(map(cls.takes, ("speakers", "meet", "show")))

    @classmethod
    def in_force(cls, table: Mapping[str, Any]) -> bool:
        """Return whether the exposure can change anything with these parameters."""
        return True

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        """Raise an InputError if the exposure does not suit the rest of a run."""

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Return the keys that may be ignored, each with why it is ignored here, or None."""
        return {}

    @classmethod
    def most_heard(cls, table: Mapping[str, Any]) -> int | None:
        """Return the most agents that a listener hears in a round, or None without a limit."""
        return None


def exposures_of(*every: Settings) -> dict[str, type[Exposure]]:
    """Return the exposures that any of these settings use. `Exposure` stands for unloaded kinds."""
    names = sorted({name for settings in every for name in settings.exposures})
    return {name: EXPOSURES.get(name, Exposure) for name in names}


def most_heard(settings: Settings) -> int | None:
    """Return the most agents that a listener hears in a round, or None without a limit."""
    kinds = exposures_of(settings).items()
    limits = (kind.most_heard(settings.exposures[name]) for name, kind in kinds)
    return min(filter(None, limits), default=None)


def thinned_by_exposure(settings: Settings) -> bool:
    """Return whether a listener hears only some neighbours, and others in each round."""
    return any(kind.hides_some_ties() for kind in exposures_of(settings).values())
