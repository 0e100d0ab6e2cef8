"""The profile channel, a dry run in which evidence is distorted as a real model would distort it.

A profile says which evidence is read at each stance. It is measured by `swaylab audit`, or it
approximates a published curve.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import model_validator

from swaylab.errors import InputError
from swaylab.llm.speech.correction import APPROXIMATE, Approximation, Curve, Deck, calibrated
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import STANCES
from swaylab.sim.channels.base import NO_MODEL, Channel, StandIn
from swaylab.sim.channels.numeric import SampledChannel
from swaylab.sim.channels.resources import ChannelFiles, ChannelResources
from swaylab.sim.records import Run
from swaylab.spec.model_schema import ChannelSpec, Correcting
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension
from swaylab.spec.topics.forms import Options, TwoSides


@register("profile")
class Profiled(SampledChannel):
    """A dry run: evidence is drawn from a model's measured or approximate profile."""

    forms = (TwoSides, Options)
    stored_bytes = 26

    class Params(Correcting):
        @model_validator(mode="after")
        def _has_profile(self) -> Self:
            if self.profile is None:
                raise ValueError(
                    'the profile channel needs `profile`: a file, or a name such as "gpt-5.4"'
                )
            return self

    def __init__(
        self, run: Run, sources: Sequence[Deck | Approximation], tau: float | None
    ) -> None:
        """Set up the channel. Each run fits its correction to a simulated audit of its own."""
        size = run.settings.channel.sample_size
        by_row = dict(zip(run.topics, sources, strict=True))

        def curve(row: Dimension) -> Curve:
            stances, raw = simulated_audit(by_row[row], row, size, run.seed)
            return Curve.fit(stances, calibrated(raw, tau))

        super().__init__(run, tau, {}, curve)
        self.sources = sources
        self.places = np.zeros(len(run.phases[-1].agents.kinds) + 1, int)

    @classmethod
    def open(cls, run: Run, resources: ChannelResources) -> Channel:
        spec = run.settings.channel
        saved = resources.saved
        tau = saved.tau(spec, cls.appraiser(spec, saved))
        return cls(run, cls.sources_for(run.settings, run.control, saved), tau)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: ChannelFiles) -> None:
        super().check(settings, control, saved)
        cls.sources_for(settings, control, saved)

    @classmethod
    def appraiser(cls, spec: ChannelSpec, saved: ChannelFiles) -> str:
        profile = saved.profile(spec)
        return profile.appraiser if profile else f"the profile {spec.profile}"

    @classmethod
    def sources_for(
        cls, settings: Settings, control: str, saved: ChannelFiles
    ) -> Sequence[Deck | Approximation]:
        """Return a source of evidence for each topic row.

        A topic that the profile did not measure uses the first topic that the profile did measure.

        Args:
            settings: The run's settings.
            control: The name of the run's control, or "none".
            saved: The profile and calibration files that the study names.
        """
        profile = saved.profile(settings.channel)
        topics = settings.sides(control)
        rows = [profile.rows(topic) if profile else () for topic in topics]
        if control == "swapped" and not all(map(len, rows)):
            raise InputError(
                "controls.swapped: this profile does not say what happens when the sides are "
                "swapped. Measure one for these topics with `swaylab audit`."
            )
        if profile is None:
            return [Approximation(settings.channel.profile or "")] * len(topics)
        first = profile.samples[0]
        fallback = profile.rows(
            topics[0].model_copy(update={"for_": first.for_, "against": first.against})
        )
        return [Deck.of(profile, [own if len(own) else fallback]) for own in map(np.array, rows)]

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        """Return the keys read. The size of an audit matters only if there is a correction."""
        return super().reads(spec) - (
            {"channel.per_stance"} if spec.correction == "none" else set()
        )

    @classmethod
    def describe(cls, spec: ChannelSpec) -> str:
        return f"simulated from the profile {spec.profile}, with no model run"

    @classmethod
    def stand_in(cls, spec: ChannelSpec) -> StandIn:
        source = f"the measured profile {spec.profile}"
        if spec.profile in APPROXIMATE:
            source = f"an approximation of {spec.profile}'s published curve"
        notice = f"This was a dry run: what listeners heard was drawn from {source}, {NO_MODEL}"
        notice += f" {spec.profile} itself was not run." if spec.profile in APPROXIMATE else ""
        return StandIn(f"the simulated profile {spec.profile}", notice)


def simulated_audit(
    source: Deck | Approximation, row: Dimension, per_stance: int, seed: int
) -> tuple[Ints, Floats]:
    """Return the stances of a simulated audit, and the raw evidence drawn for each stance.

    Args:
        source: The distribution of evidence at each stance.
        row: The topic row, whose name keys the random draws.
        per_stance: How many draws to make at each stance.
        seed: The run's seed.
    """
    stances = np.repeat(np.arange(STANCES), per_stance)
    draws = rng.uniform(rng.stream(seed, "audit", row.as_spoken().name), len(stances))
    return stances, source.draw(0 * stances, stances, draws).raw
