"""In a conversation, whom each speaker answers and which argument it means to make."""

from typing import NamedTuple

import numpy as np

from swaylab.llm.speech.arguments import WITHHELD
from swaylab.numerics import arguments, rng
from swaylab.numerics.arrays import Ints
from swaylab.sim.channels.options import optioned, spoken
from swaylab.sim.channels.stance import stances
from swaylab.sim.conditions import Conditions
from swaylab.sim.records import RoundRecord
from swaylab.sim.state import State


class Cues(NamedTuple):
    """As (topics, speakers), with −1 for none."""

    reply_to: Ints
    argument: Ints


def cues(conditions: Conditions, state: State, stance: Ints) -> Cues:
    """Only those who speak from a stance have any."""
    reply_to = np.full(stance.shape, -1, np.int32)
    argument = np.array([state.knowledge.choose(conditions, *each) for each in enumerate(stance)])
    if state.heard is not None:
        _, said, delivery = state.heard
        assert said.evidence is not None
        for row, topic in enumerate(conditions.topics):
            key = rng.stream(conditions.run.seed, "reply", conditions.round, topic.topic)
            audible = ~np.isnan(said.evidence[row])
            if said.argument_read is not None:
                audible &= said.argument_read[row] != WITHHELD
            reply_to[row] = arguments.answered(*delivery.hearing, audible, key)
            if conditions.debunks and said.argument_read is not None:
                # A speaker who answered a debunked claim would often repeat it.
                made = said.argument_read[row, reply_to[row]]
                barred = state.knowledge.barred[np.arange(len(made)), np.maximum(made, 0)]
                reply_to[row, barred & (made >= 0)] = -1
    meant = stance >= 0
    for rows in optioned(conditions):
        argument[rows] = spoken(stance[rows], argument[rows])
        meant[rows] = meant[rows].any(axis=0)
    for speaker, broadcast in conditions.broadcasts.items():
        if broadcast.argument is not None:
            first = conditions.run.arguments[broadcast.argument].topic
            rows = slice(first, first + max(len(conditions.topics[first].among), 1))
            argument[rows, speaker] = broadcast.argument
    meant[:, list(conditions.scripts)] = True
    reply_to[~meant] = argument[~meant] = -1
    return Cues(reply_to, argument)


def rehearsed(conditions: Conditions, state: State, said: RoundRecord) -> RoundRecord:
    """The same round in a conversation without words, where arguments pass as they are."""
    if conditions.settings.conversation is None or said.evidence is None:
        return said
    stance = said.stance
    if stance is None:
        stance = stances(conditions, state.expressed, {})
        stance[~conditions.speaking] = -1
    said.reply_to, argument = cues(conditions, state, stance)
    if conditions.run.arguments:
        lost = np.isnan(said.evidence)
        said.argument = argument
        said.argument_read = np.where(lost, np.int16(-1), argument) if lost.any() else argument
    return said
