"""The base class of numeric agents, and finding an agent type's class by its name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from swaylab.errors import InputError, StudyStopped
from swaylab.numerics import rng
from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.numerics.belief import STEP_COLUMNS, new_log
from swaylab.numerics.network import Edges, Sums
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.minds.base import Mind
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.sim.state import State
from swaylab.spec.registry import MINDS, guarded, traits_of
from swaylab.spec.rules import MeasuredRule
from swaylab.spec.schema import Settings


@dataclass(frozen=True, kw_only=True)
class Heard:
    """Heard is what the agents of your own mind heard in one round, on one topic.

    Your mind's `update(heard)` returns their next opinions: one from 0 to 1 for each in `opinion`.
    Committed agents hear nothing, and stay as they are whatever it returns.

    Args:
        opinion: Each agent's opinion now, in the order of the agents.
        listener: For each message heard, the position in `opinion` of the agent who heard it.
        evidence: What was read in that message, from 0 to 1.
        weight: The listener's trust in that message. One listener's weights sum to 1.
        speaker: The speaker's position among all agents. Broadcasters come after the agents.
        speaker_group: That speaker's group; for a broadcaster, "broadcast".
        agent: For each entry of `opinion`, that agent's position among all agents.
        group: For each entry of `opinion`, that agent's group.
        params: Your mind's parameters by name, each with a value for each entry of `opinion`.
        round: The round, from 0.
        topic: The topic's name.
        rng: Random numbers, seeded for this run, round and topic, so that a study can resume.
        state: A dict that lasts from round to round. Each run and topic has its own dict.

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


_ROUNDING = 1e-12


class NumericMind(Mind):
    """A Mind is a type of numeric agent, updated once a round. Subclass it, and write `update`.

    One object serves all the agents of a run that have this mind. They speak through any channel,
    and mix with the other minds.

    Args:
        name: The agent type's name in the study.
        members: A mask of the speakers who have this mind.
        state: Everyone's opinions.

    >>> @register("follower")
    ... class Follower(Mind):
    ...     class Params(Parameters):
    ...         pull: Trait = Field(0.5, ge=0, le=1)
    ...     def update(self, heard):
    ...         gap = heard.weight * (heard.evidence - heard.opinion[heard.listener])
    ...         mean = np.bincount(heard.listener, gap, len(heard.opinion))
    ...         return heard.opinion + heard.params.pull * mean
    >>> keys = {"channel.kind": "exact", "groups.undecided.mind": "follower"}
    >>> run(Study("town-hall").set(keys), "followers").agents(agent=9)["pull"][0]
    0.5
    """

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._states: list[dict[Any, Any]] = [{} for _ in state.opinion]

    def update(self, heard: Heard) -> ArrayLike:
        """Return the next opinions on one topic: a number from 0 to 1 for each `heard.opinion`."""
        raise NotImplementedError("a mind needs a method update(heard)")

    def moved(self, played: RoundResult, topic: int) -> Floats:
        """Return every speaker's next opinion. Only those of this type's free agents are used.

        A type that can work from `sums` overrides this method instead of `update`, and so avoids
        listing every edge.
        """
        conditions, said, _ = played
        who = f"In round {conditions.round} of run {conditions.run.id}, the mind {self.name!r}"
        heard = self._heard(played, topic)
        with guarded(who):
            answer = self.update(heard)
        moved = said.opinion[topic].copy()
        moved[self.members] = _opinions(answer, len(heard.opinion), who)
        return moved

    def _heard(self, played: RoundResult, topic: int) -> Heard:
        conditions, said, _ = played
        agents = conditions.phase.agents
        own = np.flatnonzero(self.members)
        edges = self.counted(played, topic, own)
        speakers = played.messages.speakers(edges.speaker)
        groups = np.array([*(kind["group"] for kind in agents.kinds), "broadcast"])
        kinds = widened(agents.kind, len(self.members), len(agents.kinds))
        name = conditions.topics[topic].name
        key = rng.stream(conditions.run.seed, "mind", self.name, conditions.round, name)
        return Heard(
            opinion=said.opinion[topic, own],
            listener=own.searchsorted(edges.listener),
            evidence=played.evidence[topic, edges.speaker],
            weight=edges.weight,
            speaker=speakers,
            speaker_group=groups[kinds[speakers]],
            agent=own,
            group=groups[kinds[own]],
            params=SimpleNamespace(**self._params(agents, topic, own)),
            round=conditions.round,
            topic=name,
            rng=np.random.default_rng(int(key)),
            state=self._states[topic],
        )

    def _params(self, agents: Agents, topic: int, own: Ints) -> dict[str, Any]:
        traits = traits_of(self.Params)
        present, places = np.unique(agents.kind[own], return_inverse=True)
        return {
            name: agents.trait(name)[topic, own]
            if name in traits
            else np.array([agents.kinds[kind][name] for kind in present])[places]
            for name in self.Params.model_fields
        }

    def unlike_record(self, run: int) -> Exception:
        """Return an error that says, for a user's rule, that the rule may have changed."""
        if type(self).update is NumericMind.update:
            return super().unlike_record(run)
        return InputError(
            f"The mind {self.name!r} does not give the opinions that are stored for run {run}. If "
            "its rule has changed, choose a new folder. If it draws random numbers or remembers, "
            "use heard.rng and heard.state."
        )

    def reach(self, conditions: Conditions, topic: int) -> Floats:
        """Return how far evidence may lie from each listener's opinion and still count."""
        return (
            np.full(len(self.members), np.inf) if conditions.bounds is None else conditions.bounds
        )

    def sums(self, played: RoundResult, topic: int, own: float = 0.0) -> Sums:
        """Return each listener's weighted sum of the evidence in reach, and the total weight.

        Args:
            played: The round that the listeners have just heard.
            topic: The topic row.
            own: The weight with which the listener's own opinion is added.
        """
        conditions, said, delivery = played
        reach = self.reach(conditions, topic)
        return delivery.hearing.sums(played.evidence[topic], said.opinion[topic], reach, own)

    def counted(self, played: RoundResult, topic: int, listeners: Ints) -> Edges:
        """Return the messages that move some listeners. Each listener's weights sum to 1.

        Args:
            played: The round that the listeners have just heard.
            topic: The topic row.
            listeners: The listeners' positions.
        """
        listener, speaker, weight = self.within_reach(played, topic, listeners)
        return Edges(listener, speaker, weight / np.bincount(listener, weight)[listener])

    def within_reach(self, played: RoundResult, topic: int, listeners: Ints) -> Edges:
        """Return the messages of `played` on a `topic` row that free `listeners` do not ignore."""
        conditions, said, delivery = played
        edges = delivery.hearing.edges(listeners[self.free[topic, listeners]])
        gap = np.abs(played.evidence[topic, edges.speaker] - said.opinion[topic, edges.listener])
        near = gap <= self.reach(conditions, topic)[edges.listener]
        return Edges(*(column[near] for column in edges))

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        for topic, opinion in enumerate(self.state.opinion):
            np.copyto(opinion, self.moved(played, topic), where=self.free[topic])

    def steps(self, played: RoundResult, listeners: Ints, following: RoundRecord) -> Floats:
        """Return a row for each message that counted. `before` and `after` span the whole round."""
        said = played.said
        logs = []
        for topic in range(len(said.opinion)):
            listener, speaker, weight = self.counted(played, topic, listeners)
            columns = {
                "listener": listener,
                "speaker": speaker,
                "topic": topic,
                "via": topic,
                "evidence": played.evidence[topic, speaker],
                "weight": weight,
                "before": said.opinion[topic, listener],
                "after": following.reached[topic, listener],
            }
            logs.append(new_log(len(listener)))
            for index, name in enumerate(STEP_COLUMNS):
                logs[-1][:, index] = columns.get(name, np.nan)
        return np.vstack(logs)


class Recorded(NumericMind):
    """Recorded stands for a user's agent type whose code is absent, and replays its opinions."""

    def adopt(self, said: RoundRecord) -> None:
        np.copyto(self.state.opinion, said.opinion, where=self.members)

    def moved(self, played: RoundResult, topic: int) -> Floats:
        """Return the opinions unchanged, since `adopt` will take the next from the record."""
        return played.said.opinion[topic]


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
    bad = opinions[~((opinions >= -_ROUNDING) & (opinions <= 1 + _ROUNDING))]
    if len(bad):
        raise StudyStopped(f"{where} returned {'NaN' if np.isnan(bad[0]) else bad[0]}. {wanted}")
    return np.clip(opinions, 0, 1)


class Broadcaster(Mind):
    """Broadcaster is the mind of the speakers that broadcasts add. No study can name it."""

    def reconfigure(self, conditions: Conditions) -> None:
        """Give each broadcaster that now speaks its opinion."""
        for speaker, each in conditions.broadcasts.items():
            self.state.prior[:, speaker] = self.state.opinion[:, speaker] = each.opinion


JUDGED = "context"  # the agent type given to imported agents, who are known only by their words


class UpdateRule(Protocol):
    """An UpdateRule is a user's agent type that is passed to `run` as a plain object."""

    def update(self, heard: Heard) -> ArrayLike:
        """Return the agents' next opinions."""


def mind_named(name: str) -> type[Mind]:
    """Return an agent type's class. A user's type that is not loaded can only be replayed."""
    return MINDS.get(name, Recorded)


def kinds_of_mind(agents: Agents) -> list[type[Mind]]:
    """Return the classes of the agent types that at least one agent has."""
    return [mind_named(name) for name in agents.minds]


def rules_of(settings: Settings) -> dict[str, MeasuredRule]:
    """Return the rules fitted to data that groups follow, by group."""
    minds = dict.fromkeys(group.mind for group in settings.groups.values())
    return {k: rule for name in minds for k, rule in mind_named(name).rules(settings).items()}


def minds_of(run: Run, state: State, own: Mapping[str, type[Mind]]) -> list[Mind]:
    """Return one Mind object for each of a run's agent types.

    Args:
        run: The run.
        state: The run's state, which the minds share.
        own: The user's own agent types by name. Any other type of a user's is only replayed.
    """
    agents = run.phases[0].agents
    minds = []
    for name in agents.minds:
        kind = MINDS[name] if MINDS.built_in(name) else own.get(name, Recorded)
        minds.append(kind(name, widened(agents.having("mind", name), run.width, False), state))
    if run.width > agents.size:
        minds.append(Broadcaster("broadcaster", np.arange(run.width) >= agents.size, state))
    return minds


def as_minds(given: Mapping[str, UpdateRule]) -> dict[str, type[Mind]]:
    """Return a Mind class for each of a user's update rules, by the rule's name in lower case."""
    minds = {}
    for spelt, rule in given.items():
        name = spelt.strip().lower()
        if MINDS.built_in(name) or name == "broadcaster":
            raise InputError(f"minds: {name!r} is built in. Give yours another name.")
        if isinstance(rule, type) or not callable(getattr(rule, "update", None)):
            raise InputError(f"minds: {name!r} must be an object with a method update(heard).")
        minds[name] = type(name, (NumericMind,), {"update": staticmethod(rule.update)})
    return minds


def require_minds(names: Collection[str], own: Collection[str]) -> None:
    """Refuse an agent type that is neither registered nor among the user's `own`."""
    for name in names:
        if name not in MINDS and name not in own:
            raise InputError(MINDS.absent(name, own))
