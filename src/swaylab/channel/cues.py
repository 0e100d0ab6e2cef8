"""In a conversation, whom each speaker answers and which argument it means to make."""

from typing import NamedTuple

import numpy as np

from swaylab.channel.options import optioned, spoken
from swaylab.channel.stanced import stances
from swaylab.dynamics import arguments, chance
from swaylab.dynamics.arrays import Ints
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.arguments import WITHHELD
from swaylab.store.records import Round


class Cues(NamedTuple):
    """As (topics, speakers), with −1 for none."""

    reply_to: Ints
    argument: Ints


def cues(stage: Stage, views: Views, stance: Ints) -> Cues:
    """Only those who speak from a stance have any."""
    reply_to = np.full(stance.shape, -1, np.int32)
    argument = np.array([views.knowledge.choose(stage, *each) for each in enumerate(stance)])
    if views.heard is not None:
        _, said, delivery = views.heard
        assert said.evidence is not None
        for row, topic in enumerate(stage.topics):
            key = chance.stream(stage.run.seed, "reply", stage.round, topic.question)
            audible = ~np.isnan(said.evidence[row])
            if said.argument_read is not None:
                audible &= said.argument_read[row] != WITHHELD
            reply_to[row] = arguments.answered(*delivery.hearing, audible, key)
            if stage.debunks and said.argument_read is not None:
                # A speaker who answered a debunked claim would often repeat it.
                made = said.argument_read[row, reply_to[row]]
                barred = views.knowledge.barred[np.arange(len(made)), np.maximum(made, 0)]
                reply_to[row, barred & (made >= 0)] = -1
    meant = stance >= 0
    for rows in optioned(stage):
        argument[rows], meant[rows] = spoken(stance[rows], argument[rows]), meant[rows].any(axis=0)
    for speaker, broadcast in stage.broadcasts.items():
        if broadcast.argument is not None:
            first = stage.run.arguments[broadcast.argument].topic
            rows = slice(first, first + max(len(stage.topics[first].among), 1))
            argument[rows, speaker] = broadcast.argument
    meant[:, list(stage.scripts)] = True
    reply_to[~meant] = argument[~meant] = -1
    return Cues(reply_to, argument)


def rehearsed(stage: Stage, views: Views, said: Round) -> Round:
    """The same round in a conversation without words, where arguments pass as they are."""
    if stage.settings.conversation is None or said.evidence is None:
        return said
    stance = said.stance
    if stance is None:
        stance = stances(stage, views.expressed, {})
        stance[~stage.speaking] = -1
    said.reply_to, argument = cues(stage, views, stance)
    if stage.run.arguments:
        lost = np.isnan(said.evidence)
        said.argument = argument
        said.argument_read = np.where(lost, np.int16(-1), argument) if lost.any() else argument
    return said
