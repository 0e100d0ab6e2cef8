"""The base class of channels that round an opinion to one of nine stances before wording it.

These channels can also calibrate the evidence that is read, and correct the channel's bias.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

import numpy as np

from swaylab.llm.speech.correction import Correction, Curve, Speaker, calibrated, correction_for
from swaylab.llm.speech.replies import Score
from swaylab.numerics import options
from swaylab.numerics.arrays import Floats, Ints
from swaylab.sim.channels.base import Channel, channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundRecord
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.records import Phase, Run
from swaylab.sim.state import State
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension, blocks

Scripts = Mapping[tuple[str, str], Score]  # broadcast texts as read, by text and topic


def corrects(run: Run) -> bool:
    """Return whether a run's channel is corrected, which is needless if evidence moves nobody."""
    start, settings, _, agents = run.phases[-1]
    wanted = settings.channel.correction != "none" and channel_of(settings.channel).uses_stances()
    if not wanted or settings.topicless or run.control == "isolated":
        return False
    minds = [mind_named(kind["mind"]) for kind in agents.kinds]
    moved = np.array([mind.is_moved_by_evidence() for mind in minds])[agents.kind]
    if not any(act.can_free_agents() for act in run.phases[-1].interventions.values()):
        moved &= ~np.isinf(agents.trait("kappa")).all(axis=0)
    return start < settings.rounds and bool(moved.any())


def stances(conditions: Conditions, opinion: Floats, corrections: Mapping[int, Correction]) -> Ints:
    """Return every speaker's stance, as (topic rows, speakers).

    Args:
        conditions: The round's conditions, which seed any random rounding.
        opinion: The opinions to express, in the same shape.
        corrections: The correction of each corrected topic, by the topic's first row.
    """
    return np.vstack(
        [
            corrections.get(rows.start, Correction()).stance(
                opinion[rows], partial(conditions.draws, topic=rows.start)
            )
            for rows in blocks(conditions.topics)
        ]
    )


class StanceChannel(Channel):
    """A StanceChannel rounds opinions to stances, and calibrates and corrects the readings.

    Args:
        run: The run.
        tau: The calibration's temperature, or None without a calibration.
        scripts: The evidence read in each broadcast's fixed text.
        curve: Gives a topic row's audited curve. It is called only if the run is corrected.
    """

    def __init__(
        self, run: Run, tau: float | None, scripts: Scripts, curve: Callable[[Dimension], Curve]
    ) -> None:
        self._tau = tau
        self.scripts = scripts
        self._name = run.settings.channel.correction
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
    def check(cls, settings: Settings, control: str, saved: ChannelFiles) -> None:
        saved.tau(settings.channel, cls.appraiser(settings.channel, saved))

    @classmethod
    def appraiser(cls, spec: ChannelSpec, saved: ChannelFiles) -> str:
        """Return the model to whose readings a calibration must have been fitted."""
        return spec.appraiser

    def stances(self, conditions: Conditions, state: State) -> Ints:
        """Return the stance that each speaker takes, after any correction."""
        self._forget(conditions, state)
        return stances(conditions, state.expressed, self._corrections)

    def calibrate(self, said: RoundRecord) -> None:
        """Turn a round's raw readings into evidence. If nothing changes, one array serves both."""
        messages = said.messages
        assert messages.raw is not None
        evidence = calibrated(messages.raw, self._tau)
        for first, correction in self._corrections.items():
            rows = self._blocks[first]
            reading = evidence[rows]
            heard = correction.heard(reading)
            if heard is not reading:
                evidence = evidence.copy() if evidence is messages.raw else evidence
                evidence[rows] = heard
        messages.evidence = evidence
        said.flat = self._flat or None

    def add_scripts(self, conditions: Conditions, raw: Floats, stance: Ints, status: Ints) -> None:
        """Write the readings of broadcasters' fixed texts into a round's arrays.

        Args:
            conditions: The round's conditions.
            raw: The uncalibrated evidence, as (topic rows, speakers). It is changed in place.
            stance: The stances, in the same shape. A fixed text gets −1.
            status: Each message's `Status`, in the same shape.
        """
        for speaker, text in conditions.scripts.items():
            for topic in np.flatnonzero(conditions.speaking[:, speaker]):
                score = self.scripts.get((text, conditions.topics[topic].name))
                if score:
                    at = (topic, speaker)
                    status[at] = score.status
                    raw[at] = score.value
                    stance[at] = -1

    def note(self, conditions: Conditions, state: State, said: RoundRecord) -> None:
        self._forget(conditions, state)
        in_force = conditions.settings.channel.correction == self._name
        latest = said.latest
        if not in_force or latest.stance is None or latest.evidence is None:
            return
        for first, correction in self._corrections.items():
            rows = self._blocks[first]
            meant = (latest.stance[rows] >= 0).any(axis=0)
            correction.note(said.meant[rows], np.where(meant, latest.evidence[rows], np.nan))

    def _forget(self, conditions: Conditions, state: State) -> None:
        for first, correction in self._corrections.items() if conditions.changed else ():
            correction.forget(state.since[self._blocks[first]] == conditions.round)


def option_blocks(conditions: Conditions) -> Iterator[slice]:
    """Yield the slice of rows of each topic that has options."""
    return (rows for rows in blocks(conditions.topics) if conditions.topics[rows.start].option)


def value_at_stance(stance: Ints, values: np.ndarray) -> np.ndarray:
    """Return each speaker's value in the row of one topic on which the speaker took a stance."""
    return np.take_along_axis(values, (stance >= 0).argmax(axis=0)[None], axis=0)[0]


def evidence_for_each_option(conditions: Conditions, stance: Ints, raw: Floats) -> Floats:
    """Return evidence for every option, given evidence for the option that each speaker backed.

    Args:
        conditions: The round's conditions.
        stance: The stances as (topic rows, speakers), with −1 in the rows of other options.
        raw: The evidence, in the same shape. It is changed in place.
    """
    for rows in option_blocks(conditions):
        lead = (stance[rows] >= 0).argmax(axis=0)
        lean = value_at_stance(stance[rows], raw[rows])
        many = conditions.topics[rows.start].many
        raw[rows] = options.shares_of(lead, lean, len(raw[rows])) if many else [lean, 1 - lean]
    return raw


def speakers_of(phase: Phase) -> list[Speaker | None]:
    """Return the Speaker of each kind of agent, then of broadcasters; None if told no stance."""
    default = phase.settings.channel.generator
    kinds = [
        None
        if mind_named(kind["mind"]).is_llm()
        else Speaker(kind["generator"] or default, kind["persona"])
        for kind in phase.agents.kinds
    ]
    stanced = any(not message.text for message in phase.messages.values())
    return [*kinds, Speaker(default, "") if stanced else None]


def speaker_of(phase: Phase, speaker: int) -> Speaker:
    """Return the model and persona that speak for one agent or broadcaster."""
    agents = phase.agents
    persona = agents.kinds[agents.kind[speaker]]["persona"] if speaker < agents.size else ""
    return Speaker(phase.generator_of(speaker), persona)


def audited(run: Run) -> tuple[Speaker, ...]:
    """Return the speakers that an audit samples. Broadcasters are left out, so change nothing."""
    *speakers, _ = speakers_of(run.phases[-1])
    return tuple(dict.fromkeys(filter(None, speakers)))
