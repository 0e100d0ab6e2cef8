"""The record of what was measured on one topic of one run, and the definition of each measure."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from typing import NamedTuple, Protocol

import numpy as np

from swaylab.analysis.measures.committed import Cohort
from swaylab.analysis.measures.shape import AGREED, in_two_camps
from swaylab.analysis.measures.spread import Spread
from swaylab.analysis.stats.contrasts import Levels
from swaylab.analysis.stats.estimates import Refitted, settled
from swaylab.numerics.arrays import Floats, Ints
from swaylab.runner.store.journal import Entry
from swaylab.sim.active import Annotation
from swaylab.sim.channels.base import Channel, channel_of
from swaylab.sim.interventions.base import Intervention
from swaylab.sim.minds.base import Mind
from swaylab.spec.registry import ANALYSES
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension
from swaylab.spec.values import Measure as Measure


class Defining(Protocol):
    """A Defining is a measured run, which defines the measures that depend on its study."""

    meanings: Mapping[str, Measure]


# Shorthands for common definitions. The arguments are those of `Measure`.
share = partial(Measure, low=0, high=1, compared=False)
deviation = partial(share, high=0.5)  # a standard deviation of opinions
percentage = partial(share, percent=True)  # a share of agents or answers, printed in percent
size = partial(Measure, low=0, compared=False)


@cache
def built_in_measures() -> dict[str, Measure]:
    """Return the measures of swaylab's own analyses, by name."""
    kinds = (kind for kind in ANALYSES.values() if kind.built_in())
    return {name: measure for kind in kinds for name, measure in kind.measures.items()}


def defined(name: str, runs: Sequence[Defining] = ()) -> Measure:
    """Return a measure's definition in these runs.

    If a user's analysis is not loaded, its measures get a definition that has only a name.
    """
    built_in = built_in_measures().get(name)
    for run in runs[:1] if built_in else runs:
        if name in run.meanings:
            return run.meanings[name]
    found = (kind.measures[name] for kind in ANALYSES.values() if name in kind.measures)
    return built_in or next(found, Measure(name.replace("_", " ")))


def counts_committed(name: str) -> bool:
    """Return whether a measure is taken over all agents, even the committed agents."""
    owners = (kind for kind in ANALYSES.values() if kind.owns(name))
    return all(kind.counts_committed for kind in owners)


def moves_in_steps(name: str) -> bool:
    """Return whether a measure may have so few values that a few runs can agree by chance.

    That is assumed of shares, of the answers to questions, and of users' own measures.
    """
    measure = built_in_measures().get(name)
    return measure is None or measure.percent or measure.counts is not None


def original_measure(
    name: str, runs: Sequence[Defining], values: Sequence[Mapping[str, float]]
) -> str:
    """Return the name of the measure that `name` repeats, or else `name` itself.

    For example, the mean opinion on an option repeats its share of the vote if every agent gives
    all its support to one option.

    Args:
        name: A measure.
        runs: The runs that define the measures.
        values: The measures of each run, by name.
    """
    measure = defined(name, runs)
    found = name
    other = measure.same_as
    while other:
        candidate = defined(other, runs)
        factor, offset = measure.conversion(candidate)
        known = any(not math.isnan(each.get(name, math.nan)) for each in values)
        if known and all(
            _agree(each.get(name, math.nan), offset + factor * each.get(other, math.nan))
            for each in values
        ):
            found = other
        other = candidate.same_as
    return found


def _agree(a: float, b: float) -> bool:
    return math.isclose(a, b, abs_tol=1e-9) or (math.isnan(a) and math.isnan(b))


DRAWN = 60  # the most agents whose paths are drawn
_OF_LAST_OPINIONS = (
    *("final_mean", "final_sd", "final_variance", "polarisation", "bimodality", "change"),
    *("free_mean", "vote_share", "won"),
)


class Span(NamedTuple):
    """A Span is the lowest and the highest value of a trait."""

    low: float
    high: float


class AgentSample(NamedTuple):
    """An AgentSample holds the opinions of an even sample of a run's agents, for charts."""

    first: Floats  # each agent's first opinion
    start: Floats  # like `first`, but NaN for an agent who has no final opinion
    last: Floats  # (the last rounds, agents)
    final: Floats  # each agent's mean over those last rounds
    fixed: Floats | None  # the opinion at which theory expects each agent to settle
    paths: Floats | None  # (rounds, a few agents); only an even sample of runs keeps paths
    expected_paths: Floats | None  # the paths that theory expects


class MessageSummary(NamedTuple):
    """A MessageSummary says how well a run's messages carried their speakers' opinions."""

    speech: dict[str, Floats]  # the belief, evidence and self_report of sampled messages
    lost: Counter[str]  # the number of messages that were lost, by cause
    shortened: int  # the number of prompts from which history was dropped
    silenced: str  # words for any stance or side that lost more than its share of messages
    corrected: bool  # whether the evidence was corrected for the channel's bias
    flat: bool  # whether the channel carried too little information to be corrected
    weighted: bool  # whether any prompt stated how much weight to give each speaker


class Treatment(NamedTuple):
    """A Treatment describes the interventions in a run."""

    acts: list[Intervention]
    annotations: list[Annotation]  # when each intervention acted, and on whom
    idle: dict[str, str]  # for each intervention that had no effect, the reason
    jolts: Mapping[int, tuple[float, float]]  # by round: the mean before and after views were set


class WorldSummary(NamedTuple):
    """A WorldSummary says what a run's world measures, and among which agents."""

    measures: tuple[str, ...]  # the names of the world's own measures, with the main outcome first
    agents: int  # the number of agents whose actions count
    groups: tuple[str, ...]  # the names of those agents' groups


@dataclass(eq=False)
class RunMeasures:
    """RunMeasures holds what was measured on one topic of one run. `run[name]` is a measure."""

    # Which run and topic
    entry: Entry
    seed: Hashable  # runs that share this value are paired, and are not independent
    levels: Levels  # the values of the keys that set the run's condition apart
    condition: str
    topic: str  # the topic's name with any option, or TASK for one of several tasks
    topic_number: int  # the index of the row among the run's rows
    row: Dimension
    # Who took part
    agents: int  # the number of agents who count in the outcomes
    groups: tuple[str, ...]  # the names of those agents' groups
    cohort: Cohort
    committed: Ints  # the counted agents whom an intervention holds still at the end
    uncommitted: int  # how many agents count in a measure that leaves out committed agents
    minds: dict[str, type[Mind]]
    traits: dict[tuple[str, str], Span]  # by the mind's name and the trait's name
    # How the run was played
    unprompted: bool  # whether every agent first spoke with no view given and nothing heard
    faithful: bool  # whether agents passed numbers to each other unchanged in every round
    complete: bool  # whether everyone heard everyone at the end
    treatment: Treatment
    # What was found
    values: dict[str, float]  # the measures, by name
    meanings: Mapping[str, Measure]  # the definitions of the measures that depend on the study
    parts: dict[str, dict[str, float]]  # the measures of each group, if they were asked for
    means: Floats  # the mean opinion in each round
    spreads: Floats  # the standard deviation of opinions in each round
    courses: Mapping[str, Floats]  # further measures in each round, by name
    cascades: Mapping[str, Spread]  # how each argument spread, by the argument's name
    clusters: Floats | None  # the centres of the opinion clusters
    sample: AgentSample
    messages: MessageSummary
    world: WorldSummary | None = None  # only the first row of a run with a world has a summary
    notes: set[str] = field(default_factory=set)  # sentences for the section on theory

    def __getitem__(self, name: str) -> float:
        return self.values.get(name, math.nan)

    @cached_property
    def cell(self) -> tuple[str, str]:
        """Return the run's condition and topic."""
        return self.condition, self.topic

    @property
    def settings(self) -> Settings:
        return self.entry.settings

    @property
    def control(self) -> str:
        """Return the name of the control that the run belongs to, or "none"."""
        return self.entry.control

    @property
    def last_round(self) -> int:
        """Return the number of the last round that was measured."""
        return len(self.means) - 1

    @property
    def has_committed(self) -> bool:
        """Return whether some agents are left out of the measures of those who are free."""
        return self.uncommitted < self.agents

    @property
    def has_llm_agents(self) -> bool:
        return any(mind.is_llm() for mind in self.minds.values())

    @property
    def replicate_noun(self) -> str:
        """Return what one independent replicate is called: "question", "run" or "seed"."""
        if isinstance(self.seed, str):
            return "question"
        return "seed" if isinstance(self.seed, int | Refitted) else "run"

    @property
    def nonlinear(self) -> bool:
        """Return whether any agent follows a rule that has no closed-form solution."""
        return any(mind.is_nonlinear() for mind in self.minds.values())

    @property
    def orderless(self) -> bool:
        """Return whether all agents are numeric, and the order of messages is irrelevant."""
        simple = len(self.entry.phases) == 1 and not self.has_llm_agents
        return simple and self.settings.belief.forgetting != "utterance"

    @property
    def about_degroot(self) -> bool:
        """Return whether all agents are LLM agents who were given DeGroot's weights or rule."""
        told = self.messages.weighted or self.faithful or self.settings.context.weighted is not None
        weighed = self["lambda2"] >= 0 if self.settings.imported else told
        return weighed and self.judged and not self.row.answered

    @property
    def change(self) -> float:
        """Return the change in the mean opinion from the start to the end."""
        return settled(self["final_mean"] - self["start_mean"])

    def last_measured(self, name: str) -> int:
        """Return the round in which the final value of a measure was taken.

        That is before the study's last round if the run is unfinished, or if the value comes from
        a question that the last round did not ask.
        """
        course = self.courses.get(f"question {name.removeprefix('final_')}")
        if course is None:
            from_opinions = name in _OF_LAST_OPINIONS or self.row.truth is not None
            course = self.means if from_opinions else np.zeros(len(self.means))
        known = np.flatnonzero(~np.isnan(course))
        return int(known[-1]) if len(known) else len(course) - 1

    @property
    def one_wave(self) -> bool:
        """Return whether the run has only its first round, so that nothing can have changed."""
        return len(self.means) == 1

    @property
    def agreed(self) -> bool:
        """Return whether the agents ended so close together that they have no camps."""
        return self["final_sd"] < AGREED

    @property
    def in_two_camps(self) -> bool:
        """Return whether the agents were in two camps throughout the last rounds."""
        return self.row.form.bipolar and all(map(in_two_camps, self.sample.last))

    @property
    def channel(self) -> type[Channel]:
        """Return the kind of channel on which the run was played."""
        return channel_of(self.settings.channel)

    @property
    def judged(self) -> bool:
        """Return whether all agents are LLM agents, whose opinions are read from their words."""
        return all(mind.is_llm() for mind in self.minds.values())


def at_the_end(name: str) -> bool:
    """Return whether a measure describes the last state of a run, and not its start or course."""
    return name.startswith(("final_", "reach.")) or (name in _OF_LAST_OPINIONS and name != "change")


def without_controls(runs: Sequence[RunMeasures]) -> list[RunMeasures]:
    """Return the runs that are not controls, or all the runs if there are only controls."""
    return [run for run in runs if run.entry.control == "none"] or list(runs)


def free_mean(runs: Iterable[RunMeasures]) -> str:
    """Return the name of the final mean opinion that leaves out any committed agents."""
    return "free_mean" if any(run.has_committed for run in runs) else "final_mean"
