"""What channels share that bin an opinion into a stance, and calibrate and correct the reading."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from swaylab.channel.base import Channel, channel_of
from swaylab.channel.saved import Saved
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.minds.registry import mind_named
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.calibration import calibrated
from swaylab.speech.correction import Correction, Curve, correction_for
from swaylab.speech.replies import Score
from swaylab.store.records import Round, Run
from swaylab.study.model_schema import ChannelSpec
from swaylab.study.schema import Settings
from swaylab.study.topics import Row, blocks

Scripts = Mapping[tuple[str, str], Score]  # broadcast texts as read, by text and topic


def corrects(run: Run) -> bool:
    """Whether a run's channel is to be corrected. There is no need where evidence moves nobody."""
    start, settings, _, agents = run.phases[-1]
    wanted = settings.channel.correction != "none" and channel_of(settings.channel).stanced
    if not wanted or run.control == "isolated":
        return False
    minds = [mind_named(kind["mind"]) for kind in agents.kinds]
    moved = np.array([not (mind.judged or mind.argued) for mind in minds])[agents.kind]
    if not any(act.frees for act in run.phases[-1].interventions.values()):
        moved &= ~np.isinf(agents.trait("kappa")).all(axis=0)
    return start < settings.rounds and bool(moved.any())


def stances(stage: Stage, opinion: Floats, corrections: Mapping[int, Correction]) -> Ints:
    """Everyone's stance on each topic. `corrections` are by a topic's first row."""
    return np.vstack(
        [
            corrections.get(rows.start, Correction()).stance(
                opinion[rows], partial(stage.draws, topic=rows.start)
            )
            for rows in blocks(stage.topics)
        ]
    )


class Stanced(Channel):
    """It bins an opinion into one of nine stances, and calibrates and corrects the reading."""

    stanced = shares = True

    def __init__(
        self, run: Run, tau: float | None, scripts: Scripts, curve: Callable[[Row], Curve]
    ) -> None:
        """`curve` gives what the audit found. It is called only if the run is corrected."""
        self._tau, self._scripts, self._name = tau, scripts, run.settings.channel.correction
        self._blocks = {rows.start: rows for rows in blocks(run.topics)}
        self._corrections: dict[int, Correction] = {}
        self._flat: list[int] = []
        for first, rows in self._blocks.items() if corrects(run) else ():
            own = run.topics[rows]
            curves = [curve(row) for row in own if row.spoken]
            if any(each.flat for each in curves):
                self._flat.append(first)
            else:
                self._corrections[first] = correction_for(self._name, curves, (len(own), run.width))

    @classmethod
    def check(cls, settings: Settings, control: str, saved: Saved) -> None:
        saved.tau(settings.channel, cls.appraiser(settings.channel, saved))

    @classmethod
    def appraiser(cls, spec: ChannelSpec, saved: Saved) -> str:
        """Whose readings a calibration must have been fitted to."""
        return spec.appraiser

    def stances(self, stage: Stage, views: Views) -> Ints:
        self._forget(stage, views)
        return stances(stage, views.expressed, self._corrections)

    def read(self, said: Round) -> Round:
        """With what listeners get. That is `raw` itself, and stored once, if nothing changes it."""
        assert said.raw is not None
        said.evidence, said.flat = calibrated(said.raw, self._tau), self._flat or None
        for first, correction in self._corrections.items():
            reading = said.evidence[rows := self._blocks[first]]
            if (heard := correction.heard(reading)) is not reading:
                said.evidence = said.evidence.copy() if said.evidence is said.raw else said.evidence
                said.evidence[rows] = heard
        return said

    def add_scripts(self, stage: Stage, raw: Floats, stance: Ints, status: Ints) -> None:
        """Put in what the broadcasters' own texts were read to say."""
        for speaker, text in stage.scripts.items():
            for topic in np.flatnonzero(stage.speaking[:, speaker]):
                if score := self._scripts.get((text, stage.topics[topic].name)):
                    at = (topic, speaker)
                    status[at], raw[at], stance[at] = score.status, score.value, -1

    def note(self, stage: Stage, views: Views, said: Round) -> None:
        self._forget(stage, views)
        in_force = stage.settings.channel.correction == self._name
        if not in_force or said.stance is None or said.evidence is None:
            return
        for first, correction in self._corrections.items():
            rows = self._blocks[first]
            meant = (said.stance[rows] >= 0).any(axis=0)
            correction.note(said.meant[rows], np.where(meant, said.evidence[rows], np.nan))

    def _forget(self, stage: Stage, views: Views) -> None:
        for first, correction in self._corrections.items() if stage.changed else ():
            correction.forget(views.since[self._blocks[first]] == stage.round)
