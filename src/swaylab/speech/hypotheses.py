"""Evidence from an entailment model, which can only say whether a text implies a claim.

Direction comes from the two assertions and strength from a third claim, that the speaker is
certain. The constants were chosen on utterances about three topics and on 200 rows of each public
stance set; `benchmarks/appraiser.py` scores other rows.
"""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from swaylab.dynamics.arrays import Floats
from swaylab.speech.replies import Score, Status
from swaylab.study.topics import Topic

Tester = Callable[[Sequence[str]], str]  # claims in, the model's reply out

_CERTAIN = "The speaker is certain."
_CLEAR_FROM = 4.0  # a fainter direction is asked about again, in other words
_FULL_SCALE = 22.0
_ADDRESSED_FROM = -2.5  # log-odds


class Implied(NamedTuple):
    """Log-odds, by claim."""

    entailed: Floats
    silent: Floats  # neutral, against contradicted
    denied: Floats


def appraise(test: Tester, topic: Topic, may_be_off_topic: bool) -> Score:
    """A long text comes back in parts, which count by their length."""
    sides = [f"{side.rstrip('.')}." for side in (topic.for_, topic.against)]
    relevant = np.array(1.0)
    if may_be_off_topic:
        _, logits = _parse(test(_framed("The speaker is discussing whether", sides)))
        relevant = _odds(logits).max(axis=1) > _ADDRESSED_FROM
        if not relevant.any():
            return Score(Status.NOT_ADDRESSED)
    lengths, logits = _parse(test([*sides, _CERTAIN]))
    direction = _direction(logits)
    if (np.abs(direction) < _CLEAR_FROM).any():
        _, again = _parse(test(_framed("This text suggests that", sides)))
        direction = (direction + _direction(again)) / 2
    strength = _strength(logits[:, 2])
    lean = np.average(direction * strength, weights=lengths * relevant) / _FULL_SCALE
    return Score(Status.OK, 0.5 + float(np.clip(lean, -0.5, 0.5)))


def shares(test: Tester, options: Sequence[str], may_be_off_topic: bool) -> Score:
    """A gap in support makes the same gap in shares as it does between two sides."""
    claims = [f"{option.rstrip('.')}." for option in options]
    if may_be_off_topic:
        _, logits = _parse(test(_framed("The speaker is discussing whether", claims)))
        if _odds(logits).max() <= _ADDRESSED_FROM:
            return Score(Status.NOT_ADDRESSED)
    lengths, logits = _parse(test([*claims, _CERTAIN]))
    support, strength = _support(logits[:, :-1]), _strength(logits[:, -1])
    if (np.diff(np.sort(support)[:, -2:]) < _CLEAR_FROM).any():
        support = (
            support + _support(_parse(test(_framed("This text suggests that", claims)))[1])
        ) / 2
    ahead = np.average(support * strength[:, None], axis=0, weights=lengths) * 2 / _FULL_SCALE
    # The nearest shares that keep the gaps between the options: a projection onto the simplex.
    level = ((np.cumsum(np.sort(ahead)[::-1]) - 1) / np.arange(1, len(ahead) + 1)).max()
    return Score(Status.OK, shares=tuple(np.maximum(ahead - level, 0).tolist()))


def entailed(test: Tester, claims: Sequence[str]) -> Implied:
    """How a text bears on each claim.

    A long text counts by the part that comes nearest to implying the claim.
    """
    _, logits = _parse(test([f"{claim.rstrip('.')}." for claim in claims]))
    best = logits[_odds(logits).argmax(axis=0), np.arange(len(claims))]
    return Implied(_odds(best), best[:, 1] - best[:, 0], _odds(best[:, ::-1]))


def _odds(logits: Floats) -> Floats:
    return logits[..., 2] - np.logaddexp(logits[..., 0], logits[..., 1])


def _parse(reply: str) -> tuple[Floats, Floats]:
    """Each part's length, and logits by [part, claim, (contradiction, neutral, entailment)]."""
    parts = json.loads(reply)
    return np.array([p["characters"] for p in parts]), np.array([p["logits"] for p in parts])


def _strength(certain: Floats) -> Floats:
    return expit(0.2 * (certain[:, 2] - certain[:, 0] + 3))


def _support(logits: Floats) -> Floats:
    """What a text contradicts tells more about its side than what it entails."""
    contradiction, neutral, entailment = logits.transpose(2, 0, 1)
    return 0.25 * (entailment - neutral) - (contradiction - neutral)


def _direction(logits: Floats) -> Floats:
    support = _support(logits)
    return support[:, 0] - support[:, 1]


def _framed(frame: str, sides: list[str]) -> list[str]:
    def clause(side: str) -> str:  # "I" and "NASA" keep their capitals
        return side[0].lower() + side[1:] if side[1:2].islower() or side[:2] == "A " else side

    return [f"{frame} {clause(side)}" for side in sides]
