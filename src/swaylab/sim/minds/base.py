"""The base class of agent types. A study chooses a group's agent type with the key `mind`.

In each round the loop calls `reconfigure` (if anything changed), `express`, `act`, `observe` and
then `listen`. The class methods describe the type to checks, warnings and findings.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from swaylab.errors import StorageError
from swaylab.llm.gate import Call
from swaylab.llm.speech.drafts import Drafting
from swaylab.llm.speech.replies import Said
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.numerics.belief import new_log
from swaylab.numerics.expected import RoundMap
from swaylab.sim.actions import Decision, Offer
from swaylab.sim.agents.author import Author
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Delivery, RoundRecord, RoundResult
from swaylab.sim.population.roster import Agents
from swaylab.sim.state import State
from swaylab.spec.registry import MINDS, Kind, traits_of
from swaylab.spec.rules import MeasuredRule
from swaylab.spec.schema import Group, Settings
from swaylab.spec.topics.forms import TopicForm, TwoSides

T = TypeVar("T", covariant=True)


@dataclass
class Pull:
    """Pull holds the terms of the fixed point x = Λ W x + (1 − Λ) x₀. Each mind adds its agents."""

    susceptibility: Floats  # Λ, as (topics, speakers)
    anchor: Floats  # x₀
    self_weight: Floats  # W's diagonal
    linked: RoundMap | None = None  # if topics move one another
    fading: float = 0  # the round up to which the path must be followed before these terms hold


class Stated(Protocol):
    """Stated describes in words the values that a study's runs have, for the methods text."""

    def setting(self, read: Callable[[Settings], object]) -> str:
        """Return the values that `read` finds in the runs' settings, as a phrase."""

    def trait(self, mind: str, name: str) -> str:
        """Return the values of one agent type's trait, as a phrase."""

    @property
    def worded(self) -> bool:
        """Return whether a language model wrote any message."""


class Anchor(NamedTuple):
    """An Anchor holds the weights of an opinion that is a weighted mean of a view and evidence."""

    own: Floats  # κ, the weight of the starting view or of the view that was last set
    total: Floats  # κ plus the weight of all the evidence that is remembered


class Written(NamedTuple):
    """Written is a message by an LLM agent's own model, with the opinion found in the message."""

    said: Said
    opinion: float | Sequence[float] = np.nan  # one value, or a share for each option
    stance: int = -1  # the stance that its prompt stated, if any
    drafts: int = -1
    is_answer: bool = False  # whether the opinion is the agent's own answer, and not a judge's
    shortened: bool = False  # whether old history was dropped from its prompt


class Voice(Protocol):
    """A Voice gives minds access to the models for one round, and fills in the round's record."""

    conditions: Conditions
    said: RoundRecord
    roles: Roles
    drafting: Drafting

    def due(self, turn: Ints, members: Flags) -> Iterator[tuple[int, int]]:
        """Yield each message of a turn that one of the `members` must write, with its speaker."""

    def say_belief(self, message: int) -> None:
        """Put a numeric agent's belief into words, and read those words as evidence."""

    def read(self, message: int, rows: slice, written: Written) -> None:
        """Store what an LLM agent wrote, and read it as evidence.

        Args:
            message: The message's place in the round's log.
            rows: The rows of the topic that it is about.
            written: The text, with the agent's opinion.
        """

    def end_turn(self) -> None:
        """Calibrate and correct what has been read so far, so that it can be delivered."""

    def observe(self, delivery: Delivery, turn: Ints) -> None:
        """Note who got a turn's messages, so that later messages can answer them."""

    def end_round(self) -> None:
        """Complete the record, with payoffs and each speaker's last opinion."""


def call_about(conditions: Conditions, agent: int, row: int, detail: str) -> Call:
    """Return the label of a model call. It is part of the key under which the reply is stored.

    Args:
        conditions: The round's conditions.
        agent: The agent whom the call is for.
        row: A row of the topic that the call is about.
        detail: What tells this call from the agent's others on that topic, such as ", notes".
    """
    run = conditions.run
    purpose = conditions.topics[row].topic + detail
    return Call(run.id, conditions.round, agent, purpose, who=(run.seed, run.name_of(agent)))


class Explanations(Protocol[T]):
    """Explanations are the ways in which `swaylab explain` can account for one agent's opinion."""

    def by_rounds(self) -> T:
        """List what the agent heard in each round, and how far the agent then moved."""

    def by_shares(self, anchor: Callable[[int, int], Anchor]) -> T:
        """Split the opinion into shares that sum to it. `anchor` takes a topic and an agent."""

    def by_arguments(self, weights: Callable[[int, int], Floats]) -> T:
        """List the arguments gained and lost. `weights` takes a topic and an agent."""

    def by_words(self) -> T:
        """List the messages that the agent was shown and wrote."""


class Mind(Kind):
    """A Mind is one object for all of a run's agents of one type. Their state is in arrays.

    Args:
        name: The agent type's name in the study.
        members: A mask of the speakers who have this type.
        state: The opinions of all agents, which the minds share.
    """

    registry = MINDS
    # The forms of topic on which these agents can hold an opinion.
    forms: ClassVar[tuple[type[TopicForm], ...]] = (TwoSides,)
    # Whether these agents can form a starting opinion themselves, where the study gives none.
    forms_view: ClassVar[bool] = False
    # Why no closed form covers this type. If None, `expected` and `settle` give the closed form.
    beyond_theory: ClassVar[str | None] = "no closed form covers a mind of your own"
    # The study's keys that this type reads, apart from the keys of its groups.
    reads: ClassVar[tuple[str, ...]] = ()

    def __init__(self, name: str, members: Flags, state: State) -> None:
        self.name = name
        self.members = members
        self.state = state
        self.free = np.zeros(state.opinion.shape, bool)  # where these agents can move

    @classmethod
    def is_llm(cls) -> bool:
        """Return whether these are LLM agents, which is so if they have prompts of their own.

        An LLM agent's opinion is read from its words, so it needs no evidence and can be missing.
        """
        return cls.author is not Mind.author

    @classmethod
    def never_moves(cls) -> bool:
        """Return whether these agents ignore all they hear, and so are confederates by default."""
        return cls.listen is Mind.listen

    @classmethod
    def has_anchor(cls) -> bool:
        """Return whether an opinion is a weighted sum of a starting view and what was heard."""
        return cls.anchor is not Mind.anchor

    @classmethod
    def weighs_arguments(cls) -> bool:
        """Return whether an opinion is a sum over the arguments held, and depends on no more."""
        return cls.weights is not Mind.weights

    @classmethod
    def is_moved_by_evidence(cls) -> bool:
        """Return whether the numbers that a channel reads from messages move these agents."""
        return not (cls.is_llm() or cls.weighs_arguments())

    @classmethod
    def is_nonlinear(cls) -> bool:
        """Return whether opinions may settle into clusters that no closed form predicts.

        A rule that was fitted to data is random, so its opinions never settle.
        """
        return cls.beyond_theory is not None and "rules" not in vars(cls)

    @classmethod
    def reserved(cls) -> Collection[str]:
        """Return the names that parameters may not have: groups' keys and the table's columns."""
        return [*Group.model_fields, "run", "agent", "id", "topic", "group", "start", "option"]

    @classmethod
    def include(cls, table: dict[str, Any], path_of: Callable[[str], Path]) -> None:
        """Replace the file names among a group's keys by the files' contents, before any check."""

    @classmethod
    def rules(cls, settings: Settings) -> dict[str, MeasuredRule]:
        """Return the rules fitted to data that these agents follow, by group."""
        return {}

    @classmethod
    def traits(cls, params: Any = None) -> dict[str, Any]:
        """Return each trait's value in a group's `params`, or its default without `params`."""
        fields = cls.Params.model_fields
        return {
            name: fields[name].default if params is None else getattr(params, name)
            for name in traits_of(cls.Params)
        }

    @classmethod
    def described(cls, params: Any) -> dict[str, Any]:
        """Return a group's parameters that are not traits, and so are alike for all its agents."""
        return params.model_dump(mode="json", exclude=set(traits_of(cls.Params)))

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """Raise an InputError if these agents do not suit the rest of the study.

        Args:
            settings: The run's settings.
            agents: All the run's agents.
            members: A mask of the agents who have this type.
        """

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Return the keys that this type may ignore, each with why it does so here, or None."""
        return {}

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        """Return a sentence about this agent type for a paper's methods section."""
        return f"Agents with the mind “{name}” followed a rule of our own, given as code."

    def trait(self, conditions: Conditions, name: str) -> Floats:
        """Return a trait as (topics, speakers), with NaN for speakers who lack the trait."""
        return widened(conditions.phase.agents.trait(name), len(self.members), np.nan)

    def reconfigure(self, conditions: Conditions) -> None:
        """Adapt to new conditions: at the run's start, or after an intervention or fork."""
        self.free = self.members & conditions.present & ~conditions.committed

    def express(self, conditions: Conditions, expressed: Floats) -> Floats:
        """Return `expressed` with what these agents mean to say. Conformists lean to the norm."""
        state = self.state
        if state.norm is None:
            return expressed
        lean = np.nan_to_num(self.trait(conditions, "conformity") * (state.norm - state.opinion))
        return np.where(self.members, state.opinion + lean, expressed)

    def act(self, voice: Voice, turn: Ints) -> Iterator[Callable[[], int]]:
        """Yield the speeches that write these agents' messages of a turn, to run side by side.

        A numeric agent has its belief put into words. It is silent in the last round, in which
        nobody listens. Each speech returns its message's place in the round's log.
        """

        def speak(message: int) -> int:
            voice.say_belief(message)
            return message

        for message, _ in () if voice.conditions.final else voice.due(turn, self.members):
            yield partial(speak, message)

    def choose(
        self, conditions: Conditions, offer: Offer, roles: Roles | None, label: str
    ) -> Decision | None:
        """Return an agent's decision on a world's offer, or None to have it choose at random.

        Args:
            conditions: The round's conditions.
            offer: What the agent may do.
            roles: Access to the models, or None in a run that calls none.
            label: What tells this offer from the agent's others in the round.
        """
        return None

    @classmethod
    def chooses(cls) -> bool:
        """Return whether these agents make their own decisions in a world."""
        return cls.choose is not Mind.choose

    def observe(self, played: RoundResult, turn: Ints) -> None:
        """Take in one turn's messages as they are delivered. Numeric agents wait for `listen`."""

    def author(self, conditions: Conditions) -> Author | None:
        """Return the Author of these agents' prompts in a round, or None for numeric agents."""
        return None

    def adopt(self, said: RoundRecord) -> None:
        """Copy from a round's record the opinions that are known only after agents have spoken."""

    def unlike_record(self, run: int) -> Exception:
        """Return the error to raise if replayed opinions differ from the stored opinions."""
        return StorageError(
            f"The stored opinions of run {run} do not follow from its stored evidence: "
            "the journal was altered or is damaged."
        )

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        """Update these agents' opinions. A replay needs only its `listeners` to be updated."""

    def steps(self, played: RoundResult, listeners: Ints, following: RoundRecord) -> Floats:
        """Return a log of the updates that `listen` is about to make, without making them.

        Args:
            played: The round that the agents have just heard.
            listeners: The positions of the agents to log.
            following: The next round's record, which holds the opinions that resulted.
        """
        return new_log(0)

    def anchor(self, topic: Ints | int, agent: Ints | int) -> Anchor:
        """Return the weights behind agents' opinions, if an opinion is a weighted mean."""
        raise NotImplementedError

    def weights(self, topic: int, agent: int) -> Floats:
        """Return what each argument adds to an agent's log-odds, if only arguments move agents."""
        raise NotImplementedError

    def explain(self, ways: Explanations[T]) -> T:
        """Explain one agent's opinion in the way that suits this mind's update rule."""
        return ways.by_rounds()

    def expected(self) -> "Mind":
        """Return a mind that follows this mind's mean path when listeners get exact opinions."""
        return self

    def settle(self, played: RoundResult, pull: Pull) -> None:
        """Add to `pull` where these agents would end if this round's conditions lasted."""
