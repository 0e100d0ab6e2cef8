"""What channels share that bin an opinion into a stance, and calibrate and correct the reading."""

from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np

from swaylab.channel.base import Channel
from swaylab.channel.options import narrowed
from swaylab.channel.saved import Saved
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.calibration import calibrated
from swaylab.speech.correction import CORRECTIONS, Correction, Curve
from swaylab.speech.replies import Score
from swaylab.store.records import Round, Run
from swaylab.study.model_schema import ChannelSpec
from swaylab.study.schema import Settings

Scripts = Mapping[tuple[str, str], Score]  # broadcast texts as read, by text and topic


class Stanced(Channel):
    def __init__(
        self, run: Run, tau: float | None, curves: Sequence[Curve] | None, scripts: Scripts
    ) -> None:
        """`curves` are by topic, if there is a correction."""
        self._tau, self._scripts, self._correction = tau, scripts, run.settings.channel.correction
        self._corrections = [Correction() for _ in run.topics]
        if curves:
            self._corrections = [CORRECTIONS[self._correction](c, run.width) for c in curves]
        self._corrected = bool(curves)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: Saved) -> None:
        saved.tau(settings.channel, cls.appraiser(settings.channel, saved))

    @classmethod
    def appraiser(cls, spec: ChannelSpec, saved: Saved) -> str:
        """Whose readings a calibration must have been fitted to."""
        return spec.appraiser

    def stances(self, stage: Stage, views: Views) -> Ints:
        self._forget(stage, views)
        stance = np.array(
            [
                correction.stance(views.opinion[topic], partial(stage.draws, "stance", topic))
                for topic, correction in enumerate(self._corrections)
            ]
        )
        return narrowed(stage, views.opinion, stance)

    def evidence(self, raw: Floats) -> Floats:
        """What listeners get. It is `raw` itself, and stored once, where nothing changes it."""
        rows = list(calibrated(raw, self._tau))
        heard = [each.heard(row) for each, row in zip(self._corrections, rows, strict=True)]
        unchanged = self._tau is None and all(a is b for a, b in zip(rows, heard, strict=True))
        return raw if unchanged else np.array(heard)

    def add_scripts(self, stage: Stage, raw: Floats, stance: Ints, status: Ints) -> None:
        """Put in what the broadcasters' own texts were read to say."""
        for speaker, text in stage.scripts.items():
            for topic in np.flatnonzero(stage.on_air[:, speaker]):
                if score := self._scripts.get((text, stage.topics[topic].name)):
                    at = (topic, speaker)
                    status[at], raw[at], stance[at] = score.status, score.value, -1

    def note(self, stage: Stage, views: Views, said: Round) -> None:
        self._forget(stage, views)
        in_force = self._corrected and stage.settings.channel.correction == self._correction
        if in_force and said.stance is not None and said.evidence is not None:
            heard = np.where(said.stance >= 0, said.evidence, np.nan)
            for correction, *rows in zip(self._corrections, views.opinion, heard, strict=True):
                correction.note(*rows)

    def _forget(self, stage: Stage, views: Views) -> None:
        if stage.changed:
            for correction, since in zip(self._corrections, views.since, strict=True):
                correction.forget(since == stage.round)
