"""Reading a run's stored rounds into the history of each topic, which every analysis is given."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swaylab.analysis.measures.shape import Exposed, polarisation
from swaylab.analysis.measures.spread import Spread
from swaylab.analysis.stats.estimates import average, settled, spread
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, Floats, Ints, evenly, widened
from swaylab.runner.store.journal import Journal
from swaylab.sim.agents.interview import opinion_questions
from swaylab.sim.channels.losses import Losses
from swaylab.sim.log import Delivery, Response, RoundRecord
from swaylab.sim.records import Run
from swaylab.spec.model_schema import Limits
from swaylab.spec.topics import Dimension, blocks

SAMPLED = 2000  # agents whose values are kept, evenly spaced, when a run has more


class StoredRounds:
    """StoredRounds holds the opinions of a run, and counts of its messages.

    Arrays have the shape (rounds, rows, agents), or (rows, agents) if they cover the whole run.

    Args:
        journal: The results folder.
        run: The run.
        played: The number of rounds to read.
    """

    def __init__(self, journal: Journal, run: Run, played: int) -> None:
        self._journal = journal
        self._run = run
        rows = run.topics
        self.blocks = [block for block in blocks(rows) for _ in rows[block]]  # by row
        self.llm_agents = run.phases[0].agents.llm_agents
        self.opinions = np.empty((played, len(rows), run.size))
        self.spoke: Flags | None = None  # where an LLM agent was asked for its view
        self.answers: list[list[Response]] = []  # by round
        self.replaced: dict[int, Floats] = {}  # by round, opinions before any were set
        self.speech: dict[str, list[Floats]] = {"belief": [], "evidence": [], "self_report": []}
        self.asked = np.zeros(len(rows), int)  # the number of messages
        self.lost: list[Counter[str]] = [Counter() for _ in rows]
        self.flat: set[int] = set()
        self.shortened = 0
        self.unjudged = np.zeros((len(rows), run.size), bool)
        self.met = False
        if self.llm_agents.any() and not (run.settings.channel.simulated or run.settings.imported):
            self.spoke = np.zeros(self.opinions.shape, bool)
        for number in range(played):
            self.last = journal.round(run.id, number)
            if number == 0:
                self.first = self.last.opinion
            self._add(number, self.last)

    def _add(self, number: int, record: RoundRecord) -> None:
        size = self._run.size
        self.opinions[number] = record.opinion[:, :size]
        self.flat.update(record.flat or ())
        self.answers.append(list(record.answers))
        self.shortened += record.shortened or 0
        self.met |= record.meeting is not None
        if record.unjudged is not None:
            self.unjudged |= record.unjudged[:, :size]
        if record.replaced is not None:
            self.replaced[number] = record.reached[:, :size]
        if self.spoke is not None:
            asked = record.asked()[:, :size]
            self.spoke[number] = [asked[block].any(axis=0) for block in self.blocks]
        status = record.messages.status
        if status is None:
            return
        self.asked += np.count_nonzero(status, axis=1)
        scored = widened(self.llm_agents, record.opinion.shape[1], False)
        for topic, column in np.argwhere(record.missing(scored)):
            cause = Status(status[topic, column])
            self.lost[topic]["unreadable" if cause is Status.OK else cause.word] += 1
        latest = record.latest
        if latest.stance is not None and latest.evidence is not None:
            sample = evenly(size, SAMPLED)
            believers = sample[~self.llm_agents[sample]]
            meant = latest.stance[:, believers] >= 0
            meant = np.array([meant[block].any(axis=0) for block in self.blocks])
            sources = (record.meant, latest.evidence, latest.self_report)
            for name, source in zip(self.speech, sources, strict=True):
                self.speech[name].append(
                    np.where(meant, np.nan if source is None else source[:, believers], np.nan)
                )

    @property
    def unheard(self) -> bool:
        """Return whether every agent gave its first message before it had heard anything."""
        if self.spoke is None or not self.spoke[0].all():
            return False
        first = self._journal.round(self._run.id, 0)
        turn = first.messages.turn
        return bool(first.statements) or turn is None or not turn.any()

    def scored(self, row: int) -> Flags:
        """Return whether a judge scored each agent afresh in every round, which adds noise."""
        anew = not (self.met or self._run.topics[row].answered)
        return self.llm_agents & ~self.unjudged[row] & anew

    def start(self, row: int) -> Floats:
        """Return each agent's opinion before it heard anyone, or NaN if it gave none then.

        Imports and older folders may have asked an agent only later. Its first answer then counts.
        """
        opinions = self.opinions[:, row]
        if not (self.met or self.unjudged.any()):
            return opinions[0]
        asked = np.zeros(self._run.size, bool) if self.spoke is None else self.spoke[0, row]
        asked = np.where(self.unjudged[row], self._asked_for_opinion(0), asked)
        rounds = np.where(asked, 0, np.isnan(opinions).argmin(axis=0))
        return opinions[rounds, np.arange(opinions.shape[1])]

    def end(self) -> Floats:
        """Return the opinions of the last round, with the shape (rows, agents).

        An unfinished run or an older folder may have measured nobody in its last round. The last
        round that has opinions then stands in, and the findings name that round.
        """
        final = self.opinions[-1]
        if not self.unjudged.any() or self._asked_for_opinion(-1):
            return final
        final = final.copy()
        counted = ~self._run.phases[-1].agents.confederates
        for row in range(len(final)):
            known = np.flatnonzero(~np.isnan(self.opinions[:, row, counted]).all(axis=1))
            final[row] = self.opinions[known.max(initial=0), row]
        return final

    def _asked_for_opinion(self, round_: int) -> bool:
        """Return whether a round asked a question that stands for the opinion."""
        names = {name for phase in self._run.phases for name in opinion_questions(phase.settings)}
        return any(answer.question in names for answer in self.answers[round_])

    def silenced(self) -> str:
        """Return words for any stance or side whose messages were lost more often than others."""
        if not any(self.lost):
            return ""
        losses = Losses(self._run)
        for number in range(len(self.opinions)):
            losses.add(self._journal.round(self._run.id, number))
        return losses.beyond(Limits().max_missing, fewest=2)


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
