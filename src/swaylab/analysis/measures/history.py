"""The history of one topic in one run, which is the input of every analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swaylab.analysis.measures.echo import Exposed
from swaylab.analysis.measures.shape import polarisation
from swaylab.analysis.measures.spread import Spread
from swaylab.analysis.stats.estimates import average, settled, spread
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.runner.store.journal import Journal
from swaylab.sim.log import Delivery, Response
from swaylab.sim.records import Run
from swaylab.spec.topics import Dimension

_LAST_ROUNDS = 10


def window(rounds: int, scored: Flags) -> int:
    """Return how many of the last rounds are averaged to give the final opinions.

    A judge's scores are noisy, so several rounds are averaged if a judge scored any agent.
    """
    return min(max(rounds // 8, 1), _LAST_ROUNDS) if scored.any() else 1


@dataclass
class Ends:
    """Ends holds each agent's first and last opinions on one row of a topic.

    An agent who lacks an opinion at either end is NaN at both ends.
    """

    start: Floats  # by agent
    last: Floats  # (last rounds, agents)
    left: int = 0  # agents with an opinion at the start and none at the end
    joined: int = 0  # agents with an opinion at the end and none at the start

    @classmethod
    def of(cls, start: Floats, last: Floats, judged: Flags) -> "Ends":
        """Return the ends of a run, keeping only the agents who have an opinion at both.

        Args:
            start: Each agent's first opinion.
            last: The opinions in the last rounds, with the shape (rounds, agents).
            judged: Whether each agent was scored by a judge. For others, only the last round
                counts.
        """
        last = np.where(judged, last, last[-1]) if len(last) > 1 else last
        began = ~np.isnan(start)
        ended = ~np.isnan(last).all(axis=0)
        both = began & ended
        if both.all():
            return cls(start, last)
        counts = int((began & ~ended).sum()), int((ended & ~began).sum())
        return cls(np.where(both, start, np.nan), np.where(both, last, np.nan), *counts)

    def among(self, agents: Flags | Ints) -> "Ends":
        """Return the first and last opinions of the given agents."""
        return Ends(self.start[agents], self.last[:, agents])

    @cached_property
    def final(self) -> Floats:
        """Return each agent's mean opinion over the last rounds."""
        return self.last[0] if len(self.last) == 1 else average(self.last, 0)

    @cached_property
    def rounds(self) -> Floats:
        """Return the opinions of the last rounds, with each gap filled by the agent's own mean."""
        return np.where(np.isnan(self.last), self.final, self.last)

    @cached_property
    def final_sd(self) -> float:
        """Return the standard deviation of opinions within each of the last rounds, pooled.

        Averaging each agent over rounds first would make noisy opinions look like agreement.
        """
        if len(self.last) == 1:
            return float(spread(self.final))
        squares = (self.last - average(self.rounds)[:, None]) ** 2
        return float(np.sqrt(average(average(squares, 0))))

    def outcomes(self) -> dict[str, float]:
        """Return the measures on which conditions are compared, by name."""
        several = np.count_nonzero(~np.isnan(self.start)) > 1
        return {
            "final_mean": float(average(self.final)),
            "change": settled(average(self.final) - average(self.start)),
            "final_sd": self.final_sd if several else np.nan,
            "polarisation": float(np.mean(polarisation(self.rounds))) if several else np.nan,
        }


class Theory(NamedTuple):
    """Theory holds the opinion that theory expects of each agent, or None if it expects none."""

    path_end: Floats | None
    fixed_point: Floats | None
    undisturbed: bool  # whether everyone heard the same speakers under the same rules throughout


@dataclass(eq=False, kw_only=True)
class History:
    """A History tells an analysis how one topic went in one run.

    Most analyses need only `opinions`, and the properties `start`, `final` and `groups`.

    Args:
        opinions: The opinions, with the shape (rounds, agents). A missing opinion is NaN, and so
            is a confederate's opinion.
        expressed: The opinion that each agent last meant to express.
        run: The run's settings, network and agents.
        journal: The results folder, for an analysis that reads the run's messages.
        row: The topic, or one of the topic's options.
        index: The number of that row.
        block: The rows of the whole topic.
        first_rows: The first opinions on all rows, with the shape (rows, agents).
        last_rows: The last round's opinions on all rows, with the shape (rows, agents).
        ends: The first and final opinions of the agents who have both.
        means: The mean opinion of those agents in each round.
        spreads: The standard deviation of those agents' opinions in each round.
        free: Whether each agent could still change its opinion at the end.
        judged: Whether each agent is an LLM agent, whose opinion is read from its words.
        delivery: Who heard whom at the end.
        heard: What feeds and rewiring delivered, or None if the run was not replayed.
        theory: The final opinions that theory expects.
        speech: The belief, the evidence and the self-report of a sample of the messages.
        utterances: The total number of messages.
        clusters: The centres of any clusters in which agents with a nonlinear rule ended.
        counted: Whether each agent counts in the outcomes. Confederates do not.
        whole_topic: The opinions on all the topic's rows, with the shape (rounds, rows, agents).
        spoke: Whether a model was asked for each agent's view, with the shape (rounds, agents),
            or None if no model was ever asked.
        answers: The answers to the study's questions on this topic, by round.
        world: The measures of the run's world. There are none until the run has finished.
        cascades: How each argument on this row spread, by the argument's name.
        notes: Sentences for the section on theory. An analysis may add more.
        whole: True for the history of everyone who counts, and False for one group's history.

    >>> @register("range")
    ... class Range(Analysis):
    ...     measures = {"final_range": Measure("range of final opinions", 0, 1)}
    ...     def measure(self, history):
    ...         return {"final_range": np.nanmax(history.final) - np.nanmin(history.final)}
    """

    opinions: Floats
    expressed: Floats
    run: Run
    journal: Journal
    row: Dimension
    index: int
    block: slice
    first_rows: Floats
    last_rows: Floats
    ends: Ends
    means: Floats
    spreads: Floats
    free: Flags
    judged: Flags
    delivery: Delivery
    heard: Exposed | None
    theory: Theory
    speech: dict[str, Floats]
    utterances: int
    clusters: Floats | None
    counted: Flags
    whole_topic: Floats
    spoke: Flags | None
    answers: Sequence[Sequence[Response]]
    world: Mapping[str, float]
    cascades: Mapping[str, Spread]
    notes: set[str]
    whole: bool = True

    @property
    def start(self) -> Floats:
        """Return each agent's first opinion."""
        return self.ends.start

    @property
    def final(self) -> Floats:
        """Return each agent's final opinion. If a judge scored it, the last scores are averaged."""
        return self.ends.final

    @property
    def leads(self) -> bool:
        """Return whether this is the run's first row, which holds the measures of the whole run."""
        return not any(row.measured for row in self.run.topics[: self.index])

    @property
    def leads_topic(self) -> bool:
        """Return whether this is the first row of its topic that is measured."""
        return not self.row.place or self.row.truth is not None

    @property
    def groups(self) -> NDArray[np.str_]:
        """Return the name of each agent's group."""
        agents = self.run.phases[-1].agents
        return np.array([kind["group"] for kind in agents.kinds])[agents.kind]
