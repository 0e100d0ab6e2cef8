"""Giving each run its voice, with what that needs first: calibration, audit, pool, scripts."""

import json
import threading
from collections.abc import Callable, Sequence

import numpy as np

from swaylab.channel import sampling
from swaylab.channel.calibration import calibrated
from swaylab.channel.correction import Correction, Curve
from swaylab.channel.language import Language
from swaylab.channel.profile import Deck, Levels, Profile, Sample, Speaker
from swaylab.channel.prompts import Prompts
from swaylab.channel.replies import Score
from swaylab.dynamics import chance
from swaylab.dynamics.stances import STANCES
from swaylab.errors import StudyStopped
from swaylab.models.gate import Call, Gate
from swaylab.simulation.inputs import Inputs
from swaylab.simulation.loop import Voice
from swaylab.simulation.spoken import Spoken
from swaylab.simulation.voices import Drawn, Exact, Reading
from swaylab.simulation.world import topics_of
from swaylab.store.records import Agents
from swaylab.study.schema import Settings, Topic


def speakers_of(settings: Settings, agents: Agents) -> list[Speaker | None]:
    """The generator and persona of each kind of belief agent, and last of the broadcasters."""
    default = settings.channel.generator
    kinds = [
        (kind["generator"] or default, kind["persona"]) if kind["mind"] == "belief" else None
        for kind in agents.kinds
    ]
    acts = settings.interventions.values()
    stanced = any(act.kind == "broadcast" and not act.text for act in acts)
    return [*kinds, (default, "") if stanced else None]


def batches(settings: Settings, agents: Agents) -> list[tuple[Speaker, ...]]:
    """Who is sampled together: a pool takes each speaker alone, an audit takes them in turn."""
    channel = settings.channel
    speakers = list(dict.fromkeys(filter(None, speakers_of(settings, agents))))
    if channel.kind == "pool":
        return [(speaker,) for speaker in speakers]
    corrected = channel.kind == "language" and channel.correction != "none"
    return [tuple(speakers or [(channel.generator, "")])] * corrected


def sample_key(settings: Settings, topic: Topic, batch: tuple[Speaker, ...]) -> str:
    """Runs with the same key share one audit or pool."""
    channel = settings.channel.model_dump(
        include={"appraiser", "temperature", "per_stance", "profile"}
    )
    return json.dumps([topic.model_dump(), batch, channel, settings.prompts])


class Channels:
    def __init__(self, inputs: Inputs, gate: Gate, keep: Callable[[Profile], str]) -> None:
        """`keep` stores an audit or a pool, and gives its digest."""
        self._inputs, self._gate, self._keep = inputs, gate, keep
        self._samples: dict[str, list[Sample]] = {}
        self._measured: dict[tuple[str, ...], tuple[Profile, str]] = {}
        self._lock = threading.Lock()

    def voice(self, settings: Settings, agents: Agents, seed: int, control: str) -> Voice:
        channel, topics = settings.channel, topics_of(settings, control)
        if channel.kind == "exact":
            return Exact()
        tau = self._inputs.tau(settings)
        if channel.kind == "profile":
            return rehearsed(self._inputs.rehearsal(settings, control), settings, tau, agents, seed)
        shared = Language(self._gate, channel, Prompts(settings.prompts), 0)
        with self._lock:
            scripts = self._scripts(shared, settings, topics)
            measured = self._measure(shared, settings, topics, batches(settings, agents))
        curves: list[Curve | None] = [None] * len(topics)
        if measured and channel.correction != "none":
            stances, evidence = measured[0].stances(), calibrated(measured[0].raw(), tau)
            curves = [Curve.fit(stances[r], evidence[r]) for r in map(measured[0].rows, topics)]
        reading = Reading(tau, [Correction(channel.correction, curve) for curve in curves], scripts)
        if channel.kind == "language" or measured is None:
            return Spoken(Language(self._gate, channel, shared.prompts, seed), reading)
        return pooled(*measured, settings, agents, topics, reading)

    def _scripts(
        self, language: Language, settings: Settings, topics: list[Topic]
    ) -> dict[tuple[str, str], Score]:
        return {
            (act.text, topic.name): language.appraise(
                topic, act.text, Call(purpose="broadcast"), len(topics) > 1 and act.topic is None
            )
            for act in settings.interventions.values()
            for topic in topics
            if act.text and act.topic in (None, topic.name)
        }

    def _measure(
        self,
        language: Language,
        settings: Settings,
        topics: list[Topic],
        wanted: list[tuple[Speaker, ...]],
    ) -> tuple[Profile, str] | None:
        keys = {sample_key(settings, t, batch): (t, batch) for t in topics for batch in wanted}
        for key, (topic, batch) in keys.items():
            if key not in self._samples:
                samples = self._inputs.reused(settings, topic, batch)
                samples = self._samples[key] = samples or sampling.sample(language, topic, batch)
                lost = sum(sample.raw_evidence is None for sample in samples)
                if lost > settings.limits.max_missing * len(samples):
                    raise StudyStopped(
                        f"{lost} of {len(samples)} sampled utterances were refused, empty or "
                        "unreadable. Read them with `swaylab export DIR calls`, and use other "
                        "models or raise limits.max_missing."
                    )
        if keys and tuple(keys) not in self._measured:
            samples = [sample for key in keys for sample in self._samples[key]]
            profile = Profile(appraiser=settings.channel.appraiser, samples=samples)
            self._measured[tuple(keys)] = profile, self._keep(profile)
        return self._measured.get(tuple(keys))


def rehearsed(
    sources: Sequence[Deck | Levels],
    settings: Settings,
    tau: float | None,
    agents: Agents,
    seed: int,
) -> Drawn:
    """The profile channel. Each run fits its correction on a finite audit of its own."""
    channel, corrections = settings.channel, []
    stances = np.repeat(np.arange(STANCES), channel.per_stance)
    for source, topic in zip(sources, settings.held, strict=True):
        curve = None
        if channel.correction != "none":
            raw, _ = source.draw(0 * stances, stances, chance.stream(seed, "audit", topic.name))
            curve = Curve.fit(stances, calibrated(raw, tau))
        corrections.append(Correction(channel.correction, curve))
    return Drawn(Reading(tau, corrections, {}), sources, np.zeros(len(agents.kinds) + 1, np.int64))


def pooled(
    pool: Profile,
    digest: str,
    settings: Settings,
    agents: Agents,
    topics: list[Topic],
    reading: Reading,
) -> Drawn:
    each = speakers_of(settings, agents)
    place = {speaker: index for index, speaker in enumerate(dict.fromkeys(filter(None, each)))}
    decks = [Deck.of(pool, [pool.rows(topic, *speaker) for speaker in place]) for topic in topics]
    return Drawn(reading, decks, np.array([place[s] if s else 0 for s in each]), digest)
