"""Redrafting: a draft that is read far from its stance is drawn again, and the nearest is kept."""

import math
from typing import NamedTuple

import numpy as np

from swaylab.dynamics.stances import MIDPOINTS
from swaylab.models.gate import Call
from swaylab.speech.calibration import calibrated
from swaylab.speech.profile import Speaker
from swaylab.speech.prompts import Cue
from swaylab.speech.replies import Said, Score, Status
from swaylab.speech.roles import Roles
from swaylab.study.topics import Topic

NEAR = 0.15  # of evidence, from the middle of the stance


class Kept(NamedTuple):
    said: Said
    score: Score | None  # if it was read
    drafts: int


class Drafting(NamedTuple):
    redrafts: int = 0
    tau: float | None = None
    near: float = NEAR

    def speak(
        self,
        roles: Roles,
        speaker: Speaker,
        topic: Topic,
        stance: int,
        cue: Cue,
        call: Call,
        may_be_off_topic: bool = False,
    ) -> Kept:
        drafts: list[tuple[float, Said, Score | None]] = []
        for number in range(1, self.redrafts + 2):
            this = call._replace(purpose=f"{call.purpose}, draft {number}") if drafts else call
            said = roles.speak(speaker.generator, topic, stance, speaker.persona, this, cue)
            score = None
            if said.status is Status.OK and self.redrafts:
                score = roles.appraise(topic, said.text, this, may_be_off_topic)
            drafts.append((self._distance(score, stance), said, score))
            if score is None or score.status.missing or drafts[-1][0] <= self.near:
                break
        _, said, score = min(drafts, key=lambda draft: draft[0])
        return Kept(said, score, len(drafts))

    def _distance(self, score: Score | None, stance: int) -> float:
        if score is None or score.status is not Status.OK:
            return math.inf
        return abs(float(calibrated(np.array(score.value), self.tau)) - MIDPOINTS[stance])
