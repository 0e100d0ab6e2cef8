"""What channels need before their first round, made once for all the runs that share it."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from swaylab.channel.saved import Saved
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.errors import StudyStopped
from swaylab.models.gate import Call, Caller
from swaylab.speech import sampling
from swaylab.speech.arguments import written
from swaylab.speech.correction import Curve
from swaylab.speech.drafts import NEAR, Drafting
from swaylab.speech.profile import APPROXIMATE, Profile, Sample, Speaker
from swaylab.speech.reader import Reader
from swaylab.speech.replies import Score, Status
from swaylab.speech.roles import Roles
from swaylab.speech.sampling import Conversing
from swaylab.store.records import Run
from swaylab.study.model_schema import ChannelSpec, ModelSettings
from swaylab.study.schema import Settings
from swaylab.study.topics import Row, Topic, blocks

Batch = tuple[Speaker, ...]  # speakers who are sampled together, in turn

# What any channel reads in which models speak from a stance and are appraised.
WORDED_KEYS = {
    *("channel.generator", "channel.appraiser", "channel.temperature", "channel.calibration"),
    *("channel.correction", "channel.language", "prompts.generator", "prompts.appraiser", "models"),
}


def sampling_keys(spec: ChannelSpec) -> set[str]:
    """What an audit or a pool reads. An approximate profile has no samples to reuse."""
    reused = () if spec.profile in APPROXIMATE else ("channel.profile",)
    return {"channel.per_stance", *reused}


class Measured(NamedTuple):
    profile: Profile
    digest: str


class Supplies:
    def __init__(
        self,
        saved: Saved,
        gate: Caller,
        keep: Callable[[Profile], str],
        fit: Callable[[Ints, Floats], Curve] = Curve.fit,
        near: float = NEAR,
    ) -> None:
        """`keep` stores an audit or a pool, and gives its digest. A draft so `near` is kept."""
        self._near = near
        self.saved, self.fit, self._gate, self._keep = saved, fit, gate, keep
        self._samples: dict[str, list[Sample]] = {}
        self._measured: dict[tuple[str, ...], Measured] = {}
        self._lock = threading.Lock()

    def roles(self, settings: ModelSettings, seed: int = 0) -> Roles:
        return Roles(self._gate, settings.channel, settings.prompts, seed)

    def drafting(self, settings: Settings, tau: float | None) -> Drafting:
        redrafts = settings.conversation.redrafts if settings.conversation else 0
        return Drafting(redrafts, tau, self._near)

    def argued(self, run: Run) -> Run:
        """With its arguments written, if words will be spoken. All runs share the calls."""
        if all(argument.text for argument in run.arguments):
            return run
        with self._lock:
            return run.with_arguments(written(self.roles(run.settings), run.topics, run.arguments))

    def reader(self, run: Run) -> Reader:
        reader = Reader(self.roles(run.settings, run.seed), run.arguments)
        with self._lock:
            reader.prepare(run.topics)
        return reader

    def carried(
        self, run: Run, scripts: Mapping[tuple[str, str], Score]
    ) -> dict[tuple[str, int], int]:
        """The argument that is read in each broadcast's text, by text and topic."""
        reader, call = Reader(self.roles(run.settings), run.arguments), Call(purpose="broadcast")
        with self._lock:
            return {
                (text, index): reader.read(
                    index, topic, text, np.nan if score.shares else score.value, call
                )
                for index, topic in enumerate(run.topics)
                for (text, name), score in scripts.items()
                if text and name == topic.name and score.status is Status.OK
            }

    def conversing(self, run: Run, topic: Row) -> Conversing | None:
        """How a run's agents speak on one of its topics."""
        settings, index = run.settings, run.topics.index(topic)
        if settings.conversation is None:
            return None
        tau = self.saved.tau(settings.channel, settings.channel.appraiser)
        own = [argument for argument in run.arguments if argument.topic == index - topic.place]
        if topic.option:  # those for this option, and those for the one that it stands against
            sides = {topic.place: 1, (topic.place + 1) % len(topic.among): -1}
            own = [each._replace(side=sides[each.place]) for each in own if each.place in sides]
        return Conversing(self.drafting(settings, tau), own)

    def scripts(self, run: Run) -> dict[tuple[str, str], Score]:
        """What the appraiser reads in each broadcast's text, by text and topic."""
        roles, call = self.roles(run.settings), Call(purpose="broadcast")
        topics, read = [run.topics[rows] for rows in blocks(run.topics)], {}
        with self._lock:
            for act in run.settings.interventions.values():
                for rows in (rows for rows in topics if act.topic in (None, rows[0].question)):
                    if act.text:
                        score = roles.appraise(
                            rows[0], act.text, call, len(topics) > 1 and act.topic is None
                        )
                        for row, value in zip(rows, score.by_row(len(rows)), strict=True):
                            read[act.text, row.name] = score._replace(value=value)
        return read

    def measure(self, run: Run, batches: Sequence[Batch], by_persona: bool) -> Measured:
        """Real utterances at every stance. Saved ones serve, `by_persona` only of the very one."""
        settings = run.settings
        ways = {topic: self.conversing(run, topic) for topic in run.topics}
        wanted = {_key(settings, t, b, ways[t]): (t, b) for t in run.topics for b in batches}
        with self._lock:
            for key, (topic, batch) in wanted.items():
                if key not in self._samples:
                    samples = self._reused(settings.channel, topic, batch, by_persona)
                    replies = any(sample.answered is not None for sample in samples)
                    if not samples or replies != bool(ways[topic]):
                        samples = sampling.sample(self.roles(settings), topic, batch, ways[topic])
                    _check_losses(samples, settings.limits.max_missing)
                    self._samples[key] = samples
            if (keys := tuple(wanted)) not in self._measured:
                samples = [sample for key in keys for sample in self._samples[key]]
                spec = settings.channel
                profile = Profile(appraiser=spec.appraiser, samples=samples, language=spec.foreign)
                self._measured[keys] = Measured(profile, self._keep(profile))
            return self._measured[keys]

    def _reused(
        self, spec: ChannelSpec, topic: Topic, batch: Batch, by_persona: bool
    ) -> list[Sample]:
        profile = self.saved.reusable(spec)
        if profile is None:
            return []
        wanted = dict.fromkeys((model, persona if by_persona else None) for model, persona in batch)
        found = [profile.rows(topic, *speaker) for speaker in wanted]
        if not all(map(len, found)):
            return []
        return [profile.samples[row] for row in np.concatenate(found)]


def _key(settings: ModelSettings, topic: Topic, batch: Batch, way: Conversing | None) -> str:
    """Runs with the same key share one audit or pool."""
    channel = settings.channel.model_dump(
        include={"appraiser", "temperature", "per_stance", "profile", "language"}
    )
    return json.dumps([topic.model_dump(), batch, channel, settings.prompts, way])


def _check_losses(samples: list[Sample], most: float) -> None:
    lost = sum(sample.raw_evidence is None for sample in samples)
    if lost > most * len(samples):
        raise StudyStopped(
            f"{lost} of {len(samples)} sampled utterances were refused, empty or unreadable. Read "
            "them with `swaylab export DIR calls`, and use other models or raise "
            "limits.max_missing."
        )
