"""Reading from a stored run what each agent answered and heard, round by round.

This is the only part of fitting that reads a run's records. Every model is fitted to these traces.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, Floats, Ints, Matrix, evenly, widened
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.log import Messages, RoundResult
from swaylab.sim.records import Run
from swaylab.spec.topics import Dimension, blocks

MOST_AGENTS = 20_000  # a larger run is traced through an evenly spaced sample of its agents


@dataclass
class Trace:
    """A Trace is one topic of one run. The last axis of each array is agents; NaN means missing."""

    run: Run
    seed: Hashable  # traces that share a seed are held out together
    rows: Sequence[Dimension]  # one row, or one for each of the topic's options
    agents: Ints  # the positions of the traced agents in the run
    told: Floats  # (rows, agents): the starting view that each agent was given
    answers: Floats  # (rounds, rows, agents), only where an answer was really given
    heard: Floats  # (rounds, rows, agents): the mean of what each agent heard
    free: Flags  # (rounds, agents): the answers to explain, which no intervention set
    committed: Flags  # (rounds, agents): the agents that the study holds at their opinion
    meets: Flags  # (rounds,): whether only the agents who met someone took a step
    broadcasts: Floats  # (rounds, rows, broadcasters): what each broadcaster expressed
    # For each round, the share of an agent's attention that each speaker gets, as a matrix of
    # (speakers, speakers) in which broadcasters come last. None if the network is not known.
    trusts: Sequence[Matrix] | None

    @property
    def topic(self) -> str:
        return self.rows[0].topic

    def of(self, members: Flags) -> "Trace":
        """Return a copy in which only these members of the run are to be explained."""
        return replace(self, free=self.free & members[self.agents])


class _Round(NamedTuple):
    """A _Round is what fitting needs of one round's record, as arrays of (rows, speakers)."""

    answered: Flags  # the opinion was read in this round, and not carried over from an earlier one
    opinion: Floats
    expressed: Floats  # the evidence in each speaker's message, or else the speaker's opinion
    heard: Floats  # the mean of what each listener heard


def traces(journal: Journal, run: Run, seed: Hashable, most: int = MOST_AGENTS) -> Iterator[Trace]:
    """Yield one trace for each topic of a run.

    Args:
        journal: The results folder that holds the run.
        run: The run to replay.
        seed: What the run shares with any runs that are paired with it.
        most: The largest number of agents to trace.
    """
    _, _, network, everyone = run.phases[0]
    agents = evenly(run.size, most)
    ties_known = run.size <= most and network.speakers is not None and not run.settings.signalled
    spoken = (
        widened(everyone.llm_agents, run.width, False)
        & channel_of(run.settings.channel).uses_models()
    )
    fixed = widened(np.isinf(everyone.trait("kappa")), run.width, True)
    rounds = []
    meets = []
    trusts: list[list[Matrix]] = []
    last_delivery = None
    for played, _ in Learning(journal, run).knowledge(agents[:0]):
        conditions, _, delivery = played
        read = _read(played)
        answers = np.where(spoken & ~read.answered, np.nan, read.opinion)
        released = np.any([each.touched for each in conditions.releases], axis=0)
        committed = (conditions.committed | fixed) & ~released
        overwritten = [where for where, _ in conditions.new_views if conditions.changed]
        free = ~np.any([committed, *overwritten], axis=0)
        broadcasts = np.where(np.isnan(read.opinion), read.expressed, read.opinion)[:, run.size :]
        by_agent = (each[:, agents] for each in (answers, read.heard, free, committed))
        rounds.append((*by_agent, broadcasts))
        meets.append(conditions.in_meetings)
        if ties_known and delivery is last_delivery:
            trusts.append(trusts[-1])
        elif ties_known:
            trusts.append([each.trust for each in delivery.by_topic(conditions.present)])
        last_delivery = delivery
    answers, heard, free, committed, broadcasts = map(np.array, zip(*rounds, strict=True))
    has_view = np.array([kind.get("has_view", False) for kind in everyone.kinds])[everyone.kind]
    told = np.where(has_view, everyone.prior, np.nan)[:, agents]
    for rows in blocks(run.topics):
        yield Trace(
            run,
            seed,
            run.topics[rows],
            agents,
            told[rows],
            answers[:, rows],
            heard[:, rows],
            free[:, rows.start],
            committed[:, rows.start],
            np.array(meets),
            broadcasts[:, rows],
            [each[rows.start] for each in trusts] if ties_known else None,
        )


def _read(played: RoundResult) -> _Round:
    """Return what was answered, expressed and heard in one round."""
    conditions, said, delivery = played
    spoke = said.latest.statuses() == Status.OK
    answered = spoke.copy() if said.unjudged is None else spoke & ~said.unjudged
    rows_from = {rows.start: rows for rows in blocks(conditions.topics)}
    for response in said.answers:
        if conditions.settings.questions[response.question].opinion:
            answered[rows_from[response.topic], response.agent] = True
    for statement in said.statements:
        if statement.status == Status.OK:
            answered[rows_from[statement.topic], statement.agent] = True

    expressed = _expressed(said.latest)
    if said.shown is not None:
        return _Round(answered, said.opinion, expressed, said.shown)
    unbounded = np.zeros(expressed.shape[1]), np.full(expressed.shape[1], np.inf)
    delivered = _expressed(played.messages)
    sums = np.array([delivery.hearing.sums(each, *unbounded) for each in delivered])
    with np.errstate(invalid="ignore", divide="ignore"):
        return _Round(answered, said.opinion, expressed, sums[:, 0] / sums[:, 1])


def _expressed(messages: Messages) -> Floats:
    """Return each message's evidence. Where no appraiser read one, its speaker's opinion counts."""
    opinion = np.where(messages.statuses() == Status.OK, messages.opinion, np.nan)
    if messages.evidence is None:
        return opinion
    return np.where(np.isnan(messages.evidence), opinion, messages.evidence)
