"""Evidence is drawn from a measured or approximate profile of a channel."""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from swaylab.channel.base import Channel, StandIn
from swaylab.channel.drawn import Drawn
from swaylab.channel.saved import Saved
from swaylab.channel.supplies import Supplies
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.stances import STANCES
from swaylab.errors import InputError
from swaylab.speech.calibration import calibrated
from swaylab.speech.correction import Curve
from swaylab.speech.profile import APPROXIMATE, Deck, Levels
from swaylab.store.records import Run
from swaylab.study.model_schema import ChannelSpec, Correcting
from swaylab.study.registry import register
from swaylab.study.schema import Settings
from swaylab.study.topics import Row


@register("profile")
class Profiled(Drawn):
    """Evidence is drawn from a measured or approximate distribution. It is simulated."""

    stored_bytes = 26

    class Params(Correcting):
        @model_validator(mode="after")
        def _has_profile(self) -> Self:
            if self.profile is None:
                raise ValueError(
                    'the profile channel needs `profile`: a file, or a name such as "gpt-5.4"'
                )
            return self

    def __init__(self, run: Run, sources: Sequence[Deck | Levels], tau: float | None) -> None:
        """Each run fits its correction on a finite audit of its own."""
        size, by_row = run.settings.channel.sample_size, dict(zip(run.topics, sources, strict=True))

        def curve(row: Row) -> Curve:
            stances, raw = simulated_audit(by_row[row], row, size, run.seed)
            return Curve.fit(stances, calibrated(raw, tau))

        super().__init__(run, tau, {}, curve)
        self.sources, self.places = sources, np.zeros(len(run.phases[-1].agents.kinds) + 1, int)

    @classmethod
    def open(cls, run: Run, supplies: Supplies) -> Channel:
        spec, saved = run.settings.channel, supplies.saved
        tau = saved.tau(spec, cls.appraiser(spec, saved))
        return cls(run, cls.rehearsal(run.settings, run.control, saved), tau)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: Saved) -> None:
        super().check(settings, control, saved)
        cls.rehearsal(settings, control, saved)

    @classmethod
    def appraiser(cls, spec: ChannelSpec, saved: Saved) -> str:
        profile = saved.profile(spec)
        return profile.appraiser if profile else f"the profile {spec.profile}"

    @classmethod
    def rehearsal(cls, settings: Settings, control: str, saved: Saved) -> Sequence[Deck | Levels]:
        """A source for each topic. One that was not measured takes the first that was."""
        profile, topics = saved.profile(settings.channel), settings.sides(control)
        rows = [profile.rows(topic) if profile else () for topic in topics]
        if control == "swapped" and not all(map(len, rows)):
            raise InputError(
                "controls.swapped: this profile does not say what happens when the sides are "
                "swapped. Measure one for these topics with `swaylab audit`."
            )
        if profile is None:
            return [Levels(settings.channel.profile or "")] * len(topics)
        first = profile.samples[0]
        fallback = profile.rows(
            topics[0].model_copy(update={"for_": first.for_, "against": first.against})
        )
        return [Deck.of(profile, [own if len(own) else fallback]) for own in map(np.array, rows)]

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        """Only a correction needs an audit."""
        return super().reads(spec) - (
            {"channel.per_stance"} if spec.correction == "none" else set()
        )

    @classmethod
    def describe(cls, spec: ChannelSpec) -> str:
        return f"simulated from the profile {spec.profile}"

    @classmethod
    def stand_in(cls, spec: ChannelSpec) -> StandIn:
        source = f"the measured profile {spec.profile}"
        if spec.profile in APPROXIMATE:
            source = f"an approximation of {spec.profile}'s published curve"
        notice = f"Simulated channel: evidence was drawn from {source}, and no model spoke."
        return StandIn(f"the profile {spec.profile}", notice)


def simulated_audit(
    source: Deck | Levels, row: Row, per_stance: int, seed: int
) -> tuple[Ints, Floats]:
    """Stances, and the raw evidence drawn for each."""
    stances = np.repeat(np.arange(STANCES), per_stance)
    draws = chance.uniform(chance.stream(seed, "audit", row.as_spoken().name), len(stances))
    return stances, source.draw(0 * stances, stances, draws).raw
