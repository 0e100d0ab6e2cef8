"""Calibrating an appraiser's readings, and correcting the bias of a channel.

A correction chooses which of the nine stances a speaker voices, and rescales what is read. Only the
speaker's choice of words uses its belief: listeners get a fixed function of what was read.

Arrays have the shape (one topic's rows, speakers). Two options are two sides, in the first row.

Calibration is temperature scaling: evidence = σ(logit(p) / τ), where p is the appraiser's score.
"""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy
from pydantic import BaseModel, Field

from swaylab.errors import InputError
from swaylab.io.text import JSON_LIMIT, decode, parse_json, read_bytes
from swaylab.io.write import write_file
from swaylab.numerics import options
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.numerics.belief import MIDPOINTS, STANCES, TORN, stance_of
from swaylab.spec.checks import Model, validated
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
