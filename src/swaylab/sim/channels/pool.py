"""The pool channel, which draws each message from a pool that a model wrote in advance."""

from collections.abc import Callable

import numpy as np

from swaylab.errors import InputError
from swaylab.llm.speech.correction import APPROXIMATE, Curve, Deck, Sampled, calibrated
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.sim.channels.base import Channel
from swaylab.sim.channels.numeric import SampledChannel
from swaylab.sim.channels.resources import ChannelFiles, ChannelResources
from swaylab.sim.channels.stance import Scripts, audited, speakers_of
from swaylab.sim.records import Run
from swaylab.spec.model_schema import ChannelSpec, Correcting, Speaking
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension


@register("pool")
class Pool(SampledChannel):
    """Each message is drawn, by persona, topic and stance, from a pool that a model wrote."""

    stored_bytes = 30

    class Params(Correcting, Speaking):
        """A pool has no LLM agents and no arguments, so it takes no keys for judging."""

    def __init__(
        self,
        run: Run,
        measured: Sampled,
        tau: float | None,
        scripts: Scripts,
        fit: Callable[[Ints, Floats], Curve] = Curve.fit,
    ) -> None:
        pool, self.pool = measured
        self.sampled = self.pool

        def curve(row: Dimension) -> Curve:
            own = np.sort(np.concatenate([pool.rows(row, *speaker) for speaker in audited(run)]))
            return fit(pool.stances()[own], calibrated(pool.raw()[own], tau))

        super().__init__(run, tau, scripts, curve)
        each = speakers_of(run.phases[-1])
        place = {speaker: index for index, speaker in enumerate(dict.fromkeys(filter(None, each)))}
        self._decks = [Deck.of(pool, [pool.rows(t, *s) for s in place]) for t in run.topics]
        self.sources = self._decks
        self.places = np.array([place[speaker] if speaker else 0 for speaker in each])

    @classmethod
    def open(cls, run: Run, resources: ChannelResources) -> Channel:
        spec = run.settings.channel
        scripts = resources.scripts(run)
        speakers = dict.fromkeys(filter(None, speakers_of(run.phases[-1])))
        measured = resources.measure(run, [(speaker,) for speaker in speakers], by_persona=True)
        return cls(run, measured, resources.saved.tau(spec, spec.appraiser), scripts, resources.fit)

    @classmethod
    def check(cls, settings: Settings, control: str, saved: ChannelFiles) -> None:
        super().check(settings, control, saved)
        saved.reusable(settings.channel)
        if settings.conversation:
            raise InputError(
                "channel.kind: a pool's sentences answer nobody and make no given argument, so it "
                'cannot hold a conversation. Use "language", or for a dry run "profile" or "exact".'
            )

    @classmethod
    def reads(cls, spec: ChannelSpec) -> set[str]:
        """Return the keys read. An approximate profile is not read, since it has no samples."""
        keys = super().reads(spec) | {"prompts.generator", "prompts.appraiser", "models"}
        return keys - {"channel.profile"} if spec.profile in APPROXIMATE else keys

    def resample(self, draw: int) -> None:
        self.sources = [
            deck.resampled(rng.stream(draw, "pool", topic))
            for topic, deck in enumerate(self._decks)
        ]
