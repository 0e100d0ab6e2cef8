"""Having a generator speak at a stance, and having the appraiser read what it said.

A message that is not read as it was meant is written again, and the best draft is kept. To measure
a channel, `sample_stances` has the generator speak at every stance.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from swaylab.llm.gate import Call
from swaylab.llm.speech.correction import Sample, Speaker, calibrated
from swaylab.llm.speech.prompts import Cue
from swaylab.llm.speech.reader import Argument
from swaylab.llm.speech.replies import Said, Score, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.belief import MIDPOINTS, STANCES, TORN
from swaylab.spec.topics import Topic

_NEAR = 0.15  # a draft is near if its evidence is this close to the middle of its stance
# The stances of the messages to be answered, ordered so that the first few lie on both sides.
_ANSWERED = (0, 8, 2, 6, 4, 7, 1, 5, 3)


class Kept(NamedTuple):
    """A Kept is the best of an utterance's drafts, with the number of drafts that were written."""

    said: Said
    score: Score | None  # None if the draft was not read
    drafts: int


class _Flaw(NamedTuple):
    """A Flaw says what is wrong with a draft. Drafts are ranked by these fields, in order."""

    unread: bool
    astray: bool  # on the wrong side, or off the topic
    distance: float  # between the evidence and the middle of the stance


class Drafting(NamedTuple):
    """A Drafting says how many further drafts are allowed, and writes them."""

    when_astray: int = 0  # further drafts after a draft on the wrong side, or off the topic
    when_far: int = 0  # further drafts after a draft that is far from its stance
    tau: float | None = None  # the appraiser's calibration
    counting: bool = False  # when `plan` counts calls, every draft is far and none is astray

    def speak(
        self,
        roles: Roles,
        speaker: Speaker,
        topic: Topic,
        stance: int,
        cue: Cue,
        call: Call,
        among_others: bool = False,
    ) -> Kept:
        """Return the best draft of an utterance at a stance.

        Args:
            roles: Asks the generator and the appraiser.
            speaker: The generator and its persona.
            topic: The two sides.
            stance: From 0 (wholly against) to 8 (wholly for).
            cue: In a conversation, the message to answer and the argument to make.
            call: Where the calls are recorded.
            among_others: Whether the study has other topics that the text may be about.
        """
        firmer = int(np.clip(stance + np.sign(stance - TORN), 0, STANCES - 1))

        def write(asked: int, this: Call) -> Said:
            return roles.speak(speaker.generator, topic, asked, speaker.persona, this, cue)

        def read(text: str, this: Call) -> Score:
            return roles.appraise(topic, text, this, among_others)

        return self.best(partial(write, stance), read, stance, call, partial(write, firmer))

    def best(
        self,
        write: Callable[[Call], Said],
        read: Callable[[str, Call], Score],
        stance: int,
        call: Call,
        insist: Callable[[Call], Said] | None = None,
    ) -> Kept:
        """Return the best of the drafts written. No draft is read unless another could follow.

        Args:
            write: Returns a new draft.
            read: Returns the appraiser's reading of a draft's text.
            stance: The stance that is meant, from 0 to 8.
            call: Where the first draft is recorded. Later drafts add their number to its purpose.
            insist: Writes the remaining drafts in firmer words, once the model has twice taken the
                wrong side.
        """
        drafts: list[tuple[_Flaw, Said, Score | None]] = []
        far = self.when_far
        astray = self.when_astray
        for number in count(1):
            this = call._replace(purpose=f"{call.purpose}, draft {number}") if drafts else call
            said = write(this)
            score = None
            if said.status is Status.OK and (self.when_far or self.when_astray):
                score = read(said.text, this)
            drafts.append((self._flaw(score, stance), said, score))
            if score is None or score.status.missing:
                break
            best = min(flaw for flaw, *_ in drafts)
            if far and (best.distance > _NEAR or self.counting):
                far -= 1
            elif astray and best.astray and not self.counting:
                astray -= 1
            else:
                break
            if insist and number > 1 and best.astray and not best.unread:
                write = insist
        _, said, score = min(drafts, key=lambda draft: draft[0])
        return Kept(said, score, len(drafts))

    def _flaw(self, score: Score | None, stance: int) -> _Flaw:
        if score is None or score.status is not Status.OK:
            return _Flaw(True, True, math.inf)
        evidence = float(calibrated(np.array(score.value), self.tau))
        wrong_side = (evidence - 0.5) * (stance - TORN) < 0 or (stance > TORN and score.outdone)
        return _Flaw(False, wrong_side, abs(evidence - MIDPOINTS[stance]))


class Manner(NamedTuple):
    """A Manner is how a study's agents speak: with which redrafts, and with which arguments."""

    drafting: Drafting
    arguments: Sequence[Argument] | None = None  # those on the topic; None outside a conversation

    def swapped(self) -> "Manner":
        """Return this manner with each argument moved to the other side."""
        arguments = self.arguments and [a._replace(side=-a.side) for a in self.arguments]
        return self._replace(arguments=arguments)


def sample_stances(
    roles: Roles, topic: Topic, speakers: Sequence[Speaker], manner: Manner, per_stance: int
) -> list[Sample]:
    """Return real utterances at every stance, each with its reading.

    In a conversation the utterances are replies, and every stance answers the same messages.

    Args:
        roles: Asks the generators and the appraiser.
        topic: The two sides.
        speakers: They share the samples of each stance equally.
        manner: How the agents speak.
        per_stance: The number of utterances at each of the nine stances.
    """
    drafting = manner.drafting
    arguments = manner.arguments or ()

    def utter(index: int, stance: int, heard: Sample | None, what: str = "sample") -> Sample:
        speaker = speakers[index * len(speakers) // per_stance]
        call = Call(
            purpose=f"{what} {index} of {topic.name}, stance {stance + 1}, {speaker.persona}"
        )
        own = [argument.text for argument in arguments if argument.side * (stance - TORN) >= 0]
        cue = Cue(heard.text if heard else None, own[(index + stance) % len(own)] if own else None)
        said, score, _ = drafting.speak(roles, speaker, topic, stance, cue, call)
        if said.status is Status.OK:
            score = score or roles.appraise(topic, said.text, call)
        return Sample.model_validate(
            {
                "for": topic.for_,
                "against": topic.against,
                **speaker._asdict(),
                "stance": stance + 1,
                "text": said.text,
                "raw_evidence": score.value if score and score.status is Status.OK else None,
                "answered": heard.raw_evidence if heard else None,
            }
        )

    openers = list(enumerate(_ANSWERED[:per_stance])) if manner.arguments is not None else []
    openings = roles.gate.map(lambda place: utter(*place, None, "opening"), openers)
    heard: Sequence[Sample | None] = [each for each in openings if each.raw_evidence is not None]
    heard = heard or [None]
    places = [(i, stance) for i in range(per_stance) for stance in range(STANCES)]
    return roles.gate.map(lambda place: utter(*place, heard[place[0] % len(heard)]), places)
