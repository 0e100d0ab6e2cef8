"""What channels need before the first round: saved files, audits, pools and broadcasts' readings.

An audit has a model speak at every stance, to measure how the channel distorts opinions. A pool is
a similar sample, from which a run then draws its messages.
"""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.errors import InputError, StudyStopped
from swaylab.io.text import JSON_LIMIT, read_bytes
from swaylab.llm.gate import Call, Caller
from swaylab.llm.speech.correction import (
    APPROXIMATE,
    Calibration,
    Curve,
    Profile,
    Sample,
    Sampled,
    Speaker,
    parse_saved,
)
from swaylab.llm.speech.drafts import Drafting, Manner, sample_stances
from swaylab.llm.speech.reader import Reader, written
from swaylab.llm.speech.replies import Score, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import STANCES
from swaylab.sim.channels.losses import FEWEST, REMEDY, too_many
from swaylab.sim.records import Run
from swaylab.spec.checks import require
from swaylab.spec.languages import phrasebook_for
from swaylab.spec.model_schema import ChannelSpec, ModelSettings
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import Origin
from swaylab.spec.topics import Dimension, Topic, blocks


class ChannelFiles:
    """ChannelFiles reads profiles and calibrations by name, and keeps them for the journal."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self.read = read
        self._parsed: dict[str, Any] = {}
        self.contents: dict[str, bytes] = {}

    @classmethod
    def beside(cls, origin: Origin) -> "ChannelFiles":
        """Return a reader of the files that lie beside a study file."""

        def read(name: str) -> bytes:
            if Path(name).suffix.lower() != ".json" and not origin.path(name).exists():
                require(name, APPROXIMATE, f"{origin.source}: channel", "file or bundled profile")
            return read_bytes(origin.path(name), JSON_LIMIT)

        return cls(read)

    def _parse(self, kind: Any, name: str) -> Any:
        if not isinstance(self._parsed.get(name), kind):
            self.contents[name] = self.read(name)
            self._parsed[name] = parse_saved(kind, self.contents[name], name)
        return self._parsed[name]

    def profile(self, spec: ChannelSpec) -> Profile | None:
        """Return the measured profile that the study names, or None."""
        if spec.profile is None or spec.profile in APPROXIMATE:
            return None
        return self._parse(Profile, spec.profile)

    def reusable(self, spec: ChannelSpec) -> Profile | None:
        """Return the study's measured profile, after checking that it can replace a new audit."""
        profile = self.profile(spec)
        if profile and profile.appraiser != spec.appraiser:
            raise InputError(
                f"channel.profile: {spec.profile} was read by {profile.appraiser}, "
                f"not by {spec.appraiser}. Leave it out, and a new one is measured."
            )
        if profile and phrasebook_for(profile.language).foreign != spec.foreign:
            raise InputError(
                f"channel.profile: {spec.profile} is in {profile.language or 'English'}, not in "
                f"{spec.foreign or 'English'}. Leave it out, and a new one is measured."
            )
        return profile

    def tau(self, spec: ChannelSpec, appraiser: str) -> float | None:
        """Return the calibration's temperature, or None. It must be fitted to this appraiser."""
        if spec.calibration is None:
            return None
        calibration: Calibration = self._parse(Calibration, spec.calibration)
        return calibration.check(appraiser, spec.calibration).tau


Batch = tuple[Speaker, ...]  # speakers who are sampled together, in turn


class ChannelResources:
    """ChannelResources makes audits, pools and written arguments once, for all runs to share.

    Args:
        saved: The profile and calibration files that the study names.
        gate: Makes the model calls.
        keep: Stores an audit or a pool, and returns its digest.
        fit: Fits a channel's curve to stances and evidence.
        counting: Whether calls are only being counted, as for `swaylab plan`.
    """

    def __init__(
        self,
        saved: ChannelFiles,
        gate: Caller,
        keep: Callable[[Profile], str],
        fit: Callable[[Ints, Floats], Curve] = Curve.fit,
        counting: bool = False,
    ) -> None:
        self._counting = counting
        self.earlier: dict[int, Sampled] = {}  # the audit or pool that a run must go on with
        self.former_reader = False  # whether to keep release 0.3's prompts and reader
        self.saved = saved
        self.fit = fit
        self._gate = gate
        self._keep = keep
        self._samples: dict[str, list[Sample]] = {}
        self._measured: dict[tuple[str, ...], Sampled] = {}
        self._lock = threading.Lock()

    def roles(self, settings: ModelSettings, seed: int = 0) -> Roles:
        """Return the models that these settings name, with every call passing the gate."""
        return Roles(self._gate, settings.channel, settings.prompts, seed, self.former_reader)

    def drafting(self, settings: Settings, tau: float | None) -> Drafting:
        """Return the rules for rewriting a message that misses its stance."""
        when_far = settings.conversation.redrafts if settings.conversation else 0
        return Drafting(settings.channel.redrafts, when_far, tau, self._counting)

    def argued(self, run: Run) -> Run:
        """Return the run with a text for every argument. A model writes any missing text once."""
        if all(argument.text for argument in run.arguments):
            return run
        with self._lock:
            return run.with_arguments(written(self.roles(run.settings), run.topics, run.arguments))

    def carried(
        self, run: Run, scripts: Mapping[tuple[str, str], Score]
    ) -> dict[tuple[str, int], int]:
        """Return the argument that is read in each broadcast's text, by text and topic row."""
        reader = Reader(self.roles(run.settings), run.arguments, self.former_reader)
        call = Call(purpose="broadcast")
        with self._lock:
            return {
                (text, index): reader.read(
                    index, topic, text, np.nan if score.shares else score.value, call
                )
                for index, topic in enumerate(run.topics)
                for (text, name), score in scripts.items()
                if text and name == topic.name and score.status is Status.OK
            }

    def manner(self, run: Run, topic: Dimension) -> Manner:
        """Return how a run's agents speak on a topic row: their redrafting and their arguments."""
        settings = run.settings
        index = run.topics.index(topic)
        tau = self.saved.tau(settings.channel, settings.channel.appraiser)
        if settings.conversation is None:
            return Manner(self.drafting(settings, tau))
        own = [argument for argument in run.arguments if argument.topic == index - topic.place]
        if topic.option:  # keep the arguments for this option and for its rival option
            sides = {topic.place: 1, (topic.place + 1) % len(topic.among): -1}
            own = [each._replace(side=sides[each.place]) for each in own if each.place in sides]
        return Manner(self.drafting(settings, tau), own)

    def scripts(self, run: Run) -> dict[tuple[str, str], Score]:
        """Return the appraiser's reading of each broadcast's text, by text and topic."""
        roles = self.roles(run.settings)
        call = Call(purpose="broadcast")
        topics = [run.topics[rows] for rows in blocks(run.topics)]
        read = {}
        with self._lock:
            for name, message in run.phases[-1].messages.items():
                about = run.settings.interventions[name].topic
                for rows in topics:
                    if message.text and about in (None, rows[0].topic):
                        among_others = len(topics) > 1 and about is None
                        score = roles.appraise(rows[0], message.text, call, among_others)
                        for row, value in zip(rows, score.by_row(len(rows)), strict=True):
                            read[message.text, row.name] = score._replace(value=value)
        return read

    def measure(self, run: Run, batches: Sequence[Batch], by_persona: bool) -> Sampled:
        """Return real messages at every stance, reusing the study's profile where possible.

        Args:
            run: The run that needs the audit or pool.
            batches: The speakers to sample. The speakers of one batch share one sample.
            by_persona: Whether a saved message serves only for the persona that wrote it.
        """
        if run.id in self.earlier:
            return self.earlier[run.id]
        settings = run.settings
        size = run.settings.channel.sample_size
        manners = {row: self.manner(run, row) for row in run.topics if row.spoken}
        wanted = {_key(settings, t, b, manners[t]): (t, b) for t in manners for b in batches}
        with self._lock:
            for key, (topic, batch) in wanted.items():
                if key not in self._samples:
                    samples = self._reused(settings.channel, topic, batch, by_persona)
                    replies = any(sample.answered is not None for sample in samples)
                    if not samples or replies != bool(settings.conversation):
                        roles = self.roles(settings)
                        samples = sample_stances(
                            roles, topic.as_spoken(), batch, manners[topic], size
                        )
                    _check_losses(topic, samples, settings.limits.max_missing)
                    self._samples[key] = samples
            keys = tuple(wanted)
            if keys not in self._measured:
                samples = [sample for key in keys for sample in self._samples[key]]
                spec = settings.channel
                profile = Profile(appraiser=spec.appraiser, samples=samples, language=spec.foreign)
                self._measured[keys] = Sampled(profile, self._keep(profile))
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


def _key(settings: ModelSettings, topic: Topic, batch: Batch, manner: Manner) -> str:
    """Return a key that is equal for runs that can share one audit or pool."""
    spec = settings.channel
    channel = spec.model_dump(include={"appraiser", "temperature", "profile", "language"})
    wording = settings.prompts | {f"phrases.{n}": text for n, text in settings.phrases.items()}
    return json.dumps([topic.model_dump(), batch, channel, spec.sample_size, wording, manner])


def _check_losses(topic: Topic, samples: list[Sample], most: float) -> None:
    stances = np.array([sample.stance - 1 for sample in samples])
    lost = np.array([sample.raw_evidence is None for sample in samples])
    asked, missing = (np.bincount(each, minlength=STANCES) for each in (stances, stances[lost]))
    problem = too_many(missing, asked, most, topic, fewest=min(asked.min(), FEWEST))
    if problem:
        raise StudyStopped(f"In the sample that measures the channel, {problem}. {REMEDY}")
