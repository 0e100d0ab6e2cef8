"""Redrafting: a draft that is not read as it was meant is drawn again, and the best is kept."""

import math
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from swaylab.llm.gate import Call
from swaylab.llm.speech.calibration import calibrated
from swaylab.llm.speech.profile import Speaker
from swaylab.llm.speech.prompts import Cue
from swaylab.llm.speech.replies import Said, Score, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.stances import MIDPOINTS, STANCES, TORN
from swaylab.spec.topics import Topic

_NEAR = 0.15  # of evidence, from the middle of the stance


class Kept(NamedTuple):
    """The best of an utterance's drafts."""

    said: Said
    score: Score | None  # if it was read
    drafts: int


class _Flaw(NamedTuple):
    """Drafts are ranked by these, in this order."""

    unread: bool
    astray: bool  # on the wrong side, or off the topic
    distance: float


class Drafting(NamedTuple):
    """How many further drafts are allowed."""

    when_astray: int = 0  # after one on the wrong side, or off the topic
    when_far: int = 0  # after one far from its stance
    tau: float | None = None
    counting: bool = False  # for a plan: every draft is far, and none is astray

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
        """An utterance from a stance."""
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
        """Nothing is read unless another draft could follow.

        A model that has twice taken the wrong side resists this one, so `insist` writes the rest.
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
