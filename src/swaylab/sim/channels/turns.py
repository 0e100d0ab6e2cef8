"""The order in which a round's agents speak, and the record of their meetings."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swaylab.llm.speech.replies import Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.sim.channels.options import optioned
from swaylab.sim.conditions import Conditions, Members
from swaylab.sim.records import RoundRecord


class Turn(NamedTuple):
    """One occasion on which an agent speaks. Turns with the same number are taken side by side."""

    agent: int
    column: int  # its own among the round's utterances
    meeting: int = -1
    number: int = 0


def turns_of(conditions: Conditions, speakers: Collection[int]) -> list[Turn]:
    """Outside meetings a speaker has one turn, in its own column. Those within them come after."""
    met = set[int]()
    turns: list[Turn] = []
    for meeting, members in conditions.meetings.items():
        met.update(each for each in (members.host, *members.guests) if each is not None)
        rounds = _speaking_order(conditions, meeting, members) * conditions.agenda.turns
        heard = [at_once for each in rounds if (at_once := [a for a in each if a in speakers])]
        for number, at_once in enumerate(heard):
            for agent in at_once:
                turns.append(Turn(agent, conditions.run.width + len(turns), meeting, number))
    return turns + [Turn(agent, agent) for agent in sorted(speakers) if agent not in met]


def _speaking_order(conditions: Conditions, meeting: int, members: Members) -> list[list[int]]:
    """Those who speak at once, in turn. A host is first, and the others' order is drawn."""
    first = [] if members.host is None else [[members.host]]
    if conditions.agenda.together:
        return [*first, list(members.guests)]
    key = rng.stream(conditions.run.seed, "turns", conditions.round, meeting)
    return first + [[members.guests[at]] for at in rng.permutation(key, len(members.guests))]


def gathered(
    conditions: Conditions, wide: RoundRecord, turns: Sequence[Turn], expressed: Floats
) -> RoundRecord:
    """A round's record, from one that has a further column for each turn within a meeting."""
    within = [turn for turn in turns if turn.meeting >= 0]
    if not within:
        return wide
    width = conditions.run.width
    if conditions.agenda.payoff:
        wide.payoff = _payoffs(conditions, wide, within, expressed)
    lasts = np.arange(width)
    for turn in within:
        lasts[turn.agent] = turn.column
    outside = np.flatnonzero(wide.statuses()[:, :width].any(axis=0)).tolist()
    agent, column, meeting, number = np.array([*within, *(Turn(a, a) for a in outside)], np.int32).T
    each = wide.taken(column)
    each = replace(each, speaker=agent[None], meeting=meeting[None], turn=number[None])
    if conditions.run.conforming:
        each.expressed = expressed.take(agent, axis=1)
    return replace(wide.taken(lasts), turns=each)


def _payoffs(
    conditions: Conditions, wide: RoundRecord, turns: Sequence[Turn], expressed: Floats
) -> Floats:
    """On each member's last utterance. A meeting in which an answer is missing pays nothing."""
    assert conditions.agenda.payoff and wide.stance is not None
    payoffs = np.full(wide.opinion.shape, np.nan)
    lasts: dict[int, dict[int, int]] = defaultdict(dict)  # columns, by meeting and agent
    for turn in turns:
        lasts[turn.meeting][turn.agent] = turn.column
    status = wide.statuses()
    for rows in optioned(conditions):
        for members in lasts.values():
            columns = list(members.values())
            from_stance = (wide.stance[rows][:, columns] >= 0).any(axis=0)
            shares = np.where(
                from_stance, expressed[rows][:, list(members)], wide.opinion[rows][:, columns]
            )
            spoken = (status[rows.start, columns] == Status.OK).all() and len(columns) > 1
            if spoken and not np.isnan(shares).any():
                agreed = len(set(shares.argmax(axis=0).tolist())) == 1
                payoff = conditions.agenda.payoff
                payoffs[rows, columns] = payoff.same if agreed else payoff.different
    return payoffs
