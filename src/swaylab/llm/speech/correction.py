"""Profiles of the evidence that an appraiser reads at each stance, and correcting their bias.

A correction chooses which of the nine stances a speaker voices, and rescales what is read. Only the
speaker's choice of words uses its belief: listeners get a fixed function of what was read.
Its arrays have the shape (one topic's rows, speakers). Two options are two sides, in the first row.

Calibration is temperature scaling: evidence = σ(logit(p) / τ), where p is the appraiser's score.

A profile lets a study imitate a language channel without calling a model. A profile whose texts are
reused as messages is called a pool.
"""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field, model_validator

from swaylab.errors import InputError
from swaylab.io.text import JSON_LIMIT, decode, parse_json, read_bytes
from swaylab.io.write import write_file
from swaylab.numerics import options, rng
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import MIDPOINTS, STANCES, TORN, stance_of
from swaylab.spec.checks import Model, validated
from swaylab.spec.topics import Topic
from swaylab.spec.values import Share
from swaylab.wording import either

Draws = Callable[[str], Floats]  # a uniform draw for each speaker, by its purpose

_MOST_CARRIED = 0.3  # the largest error, in evidence, that a speaker makes up for
_LEAST_RANGE = 0.2  # a curve that spans less evidence than this is flat
_FULL_RANGE = MIDPOINTS[-1] - MIDPOINTS[0]
_MOST_GAIN = 1.25  # more would stretch a flat channel's noise further than its signal


class Curve(NamedTuple):
    """A Curve is the mean evidence that an audit read at each stance, made monotone."""

    levels: Floats

    @classmethod
    def fit(cls, stances: Ints, evidence: Floats) -> "Curve":
        """Return the curve of some samples. A stance with no reading is interpolated."""
        read = ~np.isnan(evidence)
        heard, counts = np.unique(stances[read], return_counts=True)
        if not len(heard):
            return cls(np.full(STANCES, 0.5))
        means = np.bincount(stances[read], evidence[read])[heard] / counts
        levels = scipy.optimize.isotonic_regression(means, weights=counts).x
        return cls(np.interp(MIDPOINTS, MIDPOINTS[heard], levels))

    @property
    def flat(self) -> bool:
        """Return whether evidence rises too little with the stance to be corrected."""
        return bool(self.levels[-1] - self.levels[0] < _LEAST_RANGE)


class Correction:
    """A Correction serves one topic. This base class corrects nothing."""

    def stance(self, belief: Floats, draws: Draws) -> Ints:
        """Return each speaker's stance, in the row that it speaks for. Other rows hold −1."""
        if len(belief) <= 2:
            return _in_row(0, stance_of(belief[0]), len(belief))
        lead, lean = options.leading(belief, draws("lead"))
        return _in_row(lead, stance_of(lean), len(belief))

    def heard(self, evidence: Floats) -> Floats:
        """Return the evidence that listeners get, given the evidence that was read."""
        return evidence

    def forget(self, speakers: Flags) -> None:
        """Drop what is remembered about these speakers, because they were given a new view."""

    def note(self, belief: Floats, heard: Floats) -> None:
        """Record what each speaker meant and was heard to say. Silence is NaN."""


class Straddling(Correction):
    """Straddling voices one of two adjacent stances, so that the mean evidence is the belief."""

    def __init__(self, curve: Curve) -> None:
        self._levels = curve.levels

    def stance(self, belief: Floats, draws: Draws) -> Ints:
        upper = np.clip(np.searchsorted(self._levels, belief[0]), 1, STANCES - 1)
        low = self._levels[upper - 1]
        high = self._levels[upper]
        return _in_row(0, upper - (belief[0] - low <= draws("stance") * (high - low)), len(belief))


class Feedback(Correction):
    """Feedback has a speaker make up next time for what it meant but was not heard to say.

    Readings are stretched about the middle of the audit's range, so that the firmest stances are
    heard as firm. The speaker takes the stance that is then heard nearest to what it means.
    """

    def __init__(self, curve: Curve, shape: tuple[int, int]) -> None:
        low, high = curve.levels[[0, -1]]
        self._gain = min(_FULL_RANGE / (high - low), _MOST_GAIN)
        self._middle = (low + high) / 2
        self._levels = self._rescaled(curve.levels)
        self._carry = np.zeros(shape)

    def _rescaled(self, evidence: Floats) -> Floats:
        return np.clip(0.5 + self._gain * (evidence - self._middle), 0, 1)

    def stance(self, belief: Floats, draws: Draws) -> Ints:
        return _in_row(0, _nearest(self._levels, belief[0] + self._carry[0]), len(belief))

    def heard(self, evidence: Floats) -> Floats:
        first = self._rescaled(evidence[:1])
        return first if len(evidence) == 1 else np.vstack([first, 1 - first])

    def forget(self, speakers: Flags) -> None:
        self._carry[speakers] = 0

    def note(self, belief: Floats, heard: Floats) -> None:
        error = np.clip(belief + self._carry - heard, -_MOST_CARRIED, _MOST_CARRIED)
        np.copyto(self._carry, error, where=~np.isnan(error))


class SharesFeedback(Feedback):
    """SharesFeedback is Feedback for three or more options. Each share's error is carried over.

    A speaker is never against the option that it speaks for, so only the upper stances count. All
    shares are stretched alike about an even split, and so still sum to 1.
    """

    def __init__(self, curves: Sequence[Curve], shape: tuple[int, int]) -> None:
        above = np.array([curve.levels[TORN:] for curve in curves]) - 0.5
        reach = max(2 * float(above[:, -1].mean()), _LEAST_RANGE)
        self._gain = min(_FULL_RANGE / reach, _MOST_GAIN)
        self._levels = np.clip(0.5 + self._gain * above, 0, 1)
        self._carry = np.zeros(shape)

    def stance(self, belief: Floats, draws: Draws) -> Ints:
        meant = belief + self._carry
        lead, _ = options.leading(meant, draws("lead"))
        # Words favour one option over all the rest, so its lean is measured against their mean.
        first = meant.max(axis=0)
        lean = 0.5 + (first - (meant.sum(axis=0) - first) / (len(meant) - 1)) / 2
        stance = np.full(meant.shape, -1, np.int8)
        for option, levels in enumerate(self._levels):
            own = lead == option
            stance[option, own] = _nearest(levels, lean[own], TORN)
        return stance

    def heard(self, evidence: Floats) -> Floats:
        even = 1 / len(evidence)
        shares = np.maximum(even + self._gain * (evidence - even), 0)
        return shares / shares.sum(axis=0)


def correction_for(name: str, curves: Sequence[Curve], shape: tuple[int, int]) -> Correction:
    """Return the correction for one topic.

    Args:
        name: "curve" for Straddling; any other name gives feedback.
        curves: One curve for each of three or more options, and otherwise a single curve.
        shape: The topic's number of rows, and the number of speakers.
    """
    if name == "curve":
        return Straddling(curves[0])
    return SharesFeedback(curves, shape) if len(curves) > 1 else Feedback(curves[0], shape)


def _nearest(levels: Floats, meant: Floats, first: int = 0) -> Ints:
    """Return the stances heard nearest to what is meant. Ties go to the truest wording."""
    heard, lowest, alike = np.unique(levels, return_index=True, return_counts=True)
    at = np.searchsorted((heard[1:] + heard[:-1]) / 2, meant)
    stance = first + lowest[at]
    return (
        stance
        if len(heard) == len(levels)
        else np.clip(stance_of(meant), stance, stance + alike[at] - 1)
    )


def _in_row(row: Ints | int, stance: Ints, rows: int) -> Ints:
    return np.where(np.arange(rows)[:, None] == row, stance, -1).astype(np.int8)


FORMAT = 1  # of calibration and profile files
_SURE = 0.005  # a stated 0 or 1 is a rounded one, and its logit must stay finite


class Calibration(BaseModel):
    """A Calibration is the temperature τ that was fitted for one appraiser."""

    appraiser: str
    tau: float = Field(gt=0, allow_inf_nan=False)

    def check(self, appraiser: str, source: object) -> "Calibration":
        """Return this calibration, or raise an InputError if it is for another appraiser."""
        if appraiser != self.appraiser:
            raise InputError(
                f"{source} was fitted for {self.appraiser}, not {appraiser}. Fit one for this "
                "appraiser: "
                + either(
                    f"swaylab appraise FILE --model {appraiser} --save tau.json",
                    f'appraise(file, model="{appraiser}", save="tau.json")',
                )
            )
        return self


def calibrated(p: Floats, tau: float | None) -> Floats:
    """Return the scores `p` scaled by the temperature `tau`, or unchanged if `tau` is None."""
    return (
        p
        if tau is None
        else scipy.special.expit(scipy.special.logit(np.clip(p, _SURE, 1 - _SURE)) / tau)
    )


def parse_saved(model: type[Model], data: bytes, source: object) -> Model:
    """Return a calibration or a profile from the bytes of its file.

    Args:
        model: The class to read, Calibration or Profile.
        data: The file's contents.
        source: What to call the file in an error message.
    """
    content = parse_json(decode(data, source), source)
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int | float):
        raise InputError(f"{source} is not a swaylab {model.__name__.lower()}: it has no format.")
    if version > FORMAT:
        raise InputError(
            f"{source} is in format {version}, from a newer swaylab. Upgrade to read it."
        )
    return validated(model, content, source)


def read_saved(model: type[Model], path: Path) -> Model:
    """Return a calibration or a profile from its file."""
    return parse_saved(model, read_bytes(path, JSON_LIMIT), path)


def serialise(content: BaseModel) -> bytes:
    """Return the bytes of the file that holds a calibration or a profile."""
    data = {"format": FORMAT, **content.model_dump(by_alias=True)}
    return json.dumps(data, indent=1, ensure_ascii=False, allow_nan=False).encode()


def save(content: BaseModel, path: Path) -> None:
    """Write a calibration or a profile to a file."""
    write_file(path, serialise(content))


# Interpolated from the transfer curves that Akbar et al. publish (arXiv:2609.21997).
APPROXIMATE = {
    "gpt-5.4-mini": (0.09, 0.12, 0.21, 0.37, 0.49, 0.63, 0.83, 0.91, 0.92),
    "gpt-5.4": (0.11, 0.12, 0.24, 0.39, 0.51, 0.64, 0.82, 0.89, 0.89),
    "llama-4-scout": (0.00, 0.04, 0.24, 0.40, 0.48, 0.54, 0.63, 0.80, 0.81),
    "claude-sonnet-4-6": (0.13, 0.14, 0.22, 0.34, 0.45, 0.56, 0.68, 0.87, 0.89),
}
_APPROXIMATE_NOISE = 0.04


class Speaker(NamedTuple):
    """A Speaker is a generator model with a persona."""

    generator: str
    persona: str


class Drawn(NamedTuple):
    """A Drawn is evidence that was drawn from a profile, with the samples that it came from."""

    raw: Floats  # evidence, before any calibration
    picks: Ints | None  # the samples that it came from, if it came from any


class Sample(BaseModel):
    """A Sample is one real utterance and its reading, before any calibration."""

    model_config = ConfigDict(populate_by_name=True)

    for_: str = Field(alias="for")
    against: str
    generator: str
    persona: str
    stance: int = Field(ge=1, le=STANCES)
    text: str
    raw_evidence: Share | None
    # The raw evidence of the message that it answers, in a conversation.
    answered: Share | None = Field(default=None, exclude_if=lambda evidence: evidence is None)


class Profile(BaseModel):
    """A Profile holds real utterances at every stance, with what one appraiser read in them."""

    appraiser: str
    samples: Annotated[list[Sample], Field(min_length=STANCES)]
    # None means English.
    language: str | None = Field(default=None, exclude_if=lambda language: language is None)

    @model_validator(mode="after")
    def _every_stance(self) -> Self:
        cells = {(s.for_, s.against, s.generator, s.stance) for s in self.samples}
        if len(cells) < STANCES * len({cell[:3] for cell in cells}):
            raise ValueError("every topic needs samples of all nine stances")
        return self

    def rows(self, topic: Topic, generator: str | None = None, persona: str | None = None) -> Ints:
        """Return the positions of a topic's samples.

        Args:
            topic: Samples match if their two assertions are the same.
            generator: If given, only samples by this model.
            persona: If given, only samples with this persona.
        """
        return np.flatnonzero(
            [
                (s.for_, s.against) == (topic.for_, topic.against)
                and generator in (None, s.generator)
                and persona in (None, s.persona)
                for s in self.samples
            ]
        )

    def stances(self) -> Ints:
        """Return each sample's stance, counted from 0."""
        return np.array([sample.stance - 1 for sample in self.samples])

    def raw(self) -> Floats:
        """Return each sample's evidence, or NaN where it is missing."""
        return np.array([sample.raw_evidence for sample in self.samples], float)


class Sampled(NamedTuple):
    """A Sampled is an audit or a pool, with the digest under which a journal holds it."""

    profile: Profile
    digest: str


@dataclass(frozen=True)
class Deck:
    """A Deck draws real samples by kind of speaker and stance. Missing ones stay missing."""

    rows: Ints  # positions in the profile, sorted by speaker and stance
    starts: Ints  # where each pair of a speaker and a stance begins in `rows`
    raw: Floats  # the evidence of every sample in the profile

    @classmethod
    def of(cls, profile: Profile, by_speaker: Sequence[Ints]) -> "Deck":
        """Return a deck, given the positions in the profile of each kind of speaker's samples."""
        stances = profile.stances()
        cells = [rows[stances[rows] == stance] for rows in by_speaker for stance in range(STANCES)]
        return cls(np.concatenate(cells), np.cumsum([0, *map(len, cells)]), profile.raw())

    def draw(self, speakers: Ints, stances: Ints, draws: Floats) -> Drawn:
        """Return one sample for each utterance.

        Args:
            speakers: The kind of speaker of each utterance, as a position in `by_speaker`.
            stances: The stance of each utterance, from 0 to 8.
            draws: A uniform random number for each utterance.
        """
        cell = speakers * STANCES + stances
        offset = draws * np.diff(self.starts)[cell]
        picks = self.rows[self.starts[cell] + offset.astype(np.int64)]
        return Drawn(self.raw[picks], picks)

    def resampled(self, key: np.uint64) -> "Deck":
        """Return a bootstrap copy, in which each speaker's samples of a stance are redrawn."""
        sizes = np.diff(self.starts)
        offset = rng.uniform(key, len(self.rows)) * np.repeat(sizes, sizes)
        again = np.repeat(self.starts[:-1], sizes) + offset.astype(np.int64)
        return Deck(self.rows[again], self.starts, self.raw)


@dataclass(frozen=True)
class Approximation:
    """An Approximation is a published level for each stance, with clipped Gaussian noise."""

    name: str

    def draw(self, speakers: Ints, stances: Ints, draws: Floats) -> Drawn:
        """Return the published level of each utterance's stance, with noise.

        Args:
            speakers: Not used, since all speakers share the levels.
            stances: The stance of each utterance, from 0 to 8.
            draws: A uniform random number for each utterance.
        """
        noise = _APPROXIMATE_NOISE * scipy.special.ndtri(draws)
        return Drawn(np.clip(np.array(APPROXIMATE[self.name])[stances] + noise, 0, 1), None)
