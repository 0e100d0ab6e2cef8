"""Evidence from an entailment model, which can only say whether a text implies a claim.

Direction comes from the two assertions and strength from a third claim, that the speaker is
certain. The constants were chosen on utterances about three topics and on 200 rows of each public
stance set; `benchmarks/appraiser.py` scores other rows.
"""

import json
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import scipy

from swaylab.llm.speech import concessions
from swaylab.llm.speech.replies import Score, Status
from swaylab.numerics.arrays import Flags, Floats
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.topics import Topic

Tester = Callable[[str, Sequence[str]], str]  # a text and claims in, the model's reply out
Nearness = Callable[[str], float]  # the cosine between a text and its nearest assertion

_CLEAR_FROM = 4.0  # a fainter direction is asked about again, in other words
_FULL_SCALE = 22.0  # direction times strength that moves the evidence by 1
_ADDRESSED_FROM = -2.5  # log-odds
_NEAR_FROM = 0.16  # cosine; a little less as a text's direction gets clearer


class Implied(NamedTuple):
    """An Implied holds three log-odds for each claim, on how a text bears on the claim."""

    entailed: Floats
    silent: Floats  # neutral versus contradicted
    denied: Floats


def appraise(
    test: Tester,
    topic: Topic,
    text: str,
    among_others: bool,
    nearness: Nearness | None,
    phrasebook: Phrasebook = ENGLISH,
) -> Score:
    """Return the evidence in a text. A long text is read in parts, weighted by their length.

    Args:
        test: Asks the entailment model.
        topic: The two sides.
        text: The message to read.
        among_others: Whether the text may be about another topic, and must clearly be on this one.
        nearness: Tells a text that is off the topic. None skips that check.
        phrasebook: The study's phrases. Concessions are recognised only in English.
    """
    sides = [f"{side.rstrip('.')}." for side in (topic.for_, topic.against)]
    relevant = _addressed(test, text, sides, phrasebook) if among_others else np.array(True)
    if not relevant.any():
        return Score(Status.NOT_ADDRESSED)
    view = concessions.held(text) if relevant.size == 1 and phrasebook.english else text
    lengths, logits = _parse(test(view, [*sides, phrasebook("is_certain")]))
    direction = _direction(logits)
    if (np.abs(direction) < _CLEAR_FROM).any():
        _, again = _parse(test(view, _framed("suggests", sides, phrasebook)))
        direction = (direction + _direction(again)) / 2
    if _strays(text, direction, nearness):
        return Score(Status.NOT_ADDRESSED)
    strength = _strength(logits[:, 2])
    lean = np.average(direction * strength, weights=lengths * relevant) / _FULL_SCALE
    return Score(Status.OK, 0.5 + float(np.clip(lean, -0.5, 0.5)))


def shares(
    test: Tester,
    options: Sequence[str],
    text: str,
    among_others: bool,
    nearness: Nearness | None,
    phrasebook: Phrasebook = ENGLISH,
) -> Score:
    """Return each option's share of a text's support.

    A gap in support makes the same gap in shares as it does between two sides.

    Args:
        test: Asks the entailment model.
        options: The assertion of each option.
        text: The message to read.
        among_others: Whether the text may be about another topic, and must clearly be on this one.
        nearness: Tells a text that is off the topic. None skips that check.
        phrasebook: The study's phrases. Concessions are recognised only in English.
    """
    claims = [f"{option.rstrip('.')}." for option in options]
    if among_others and not _addressed(test, text, claims, phrasebook).any():
        return Score(Status.NOT_ADDRESSED)
    view = concessions.held(text) if phrasebook.english else text
    lengths, logits = _parse(test(view, [*claims, phrasebook("is_certain")]))
    support = _support(logits[:, :-1])
    strength = _strength(logits[:, -1])
    if (np.diff(np.sort(support)[:, -2:]) < _CLEAR_FROM).any():
        _, again = _parse(test(view, _framed("suggests", claims, phrasebook)))
        support = (support + _support(again)) / 2
    if _strays(text, np.ptp(support, axis=1), nearness):
        return Score(Status.NOT_ADDRESSED)
    ahead = np.average(support * strength[:, None], axis=0, weights=lengths) * 2 / _FULL_SCALE
    # The nearest shares that keep the gaps between the options: a projection onto the simplex.
    level = ((np.cumsum(np.sort(ahead)[::-1]) - 1) / np.arange(1, len(ahead) + 1)).max()
    return Score(Status.OK, shares=tuple(np.maximum(ahead - level, 0).tolist()))


def _addressed(test: Tester, text: str, claims: list[str], phrasebook: Phrasebook) -> Flags:
    """Return, for each part of a text, whether that part is clearly about the question."""
    _, logits = _parse(test(text, _framed("discusses", claims, phrasebook)))
    return _odds(logits).max(axis=1) > _ADDRESSED_FROM


def _strays(text: str, direction: Floats, nearness: Nearness | None) -> bool:
    """Return whether a text that was meant for this question is about something else.

    This check is milder than `_addressed`, which would reject many torn texts and many arguments.
    """
    clarity = float(np.abs(direction).max()) / (2 * _CLEAR_FROM)
    if nearness is None or clarity >= 1 or concessions.even_handed(text):
        return False
    return nearness(text) < _NEAR_FROM * (1 - clarity / 4)


def entailed(test: Tester, text: str, claims: Sequence[str]) -> Implied:
    """Return how a text bears on each claim.

    Args:
        test: Asks the entailment model.
        text: A long text counts by the part that comes nearest to implying the claim.
        claims: Whole sentences.
    """
    _, logits = _parse(test(text, [f"{claim.rstrip('.')}." for claim in claims]))
    best = logits[_odds(logits).argmax(axis=0), np.arange(len(claims))]
    return Implied(_odds(best), best[:, 1] - best[:, 0], _odds(best[:, ::-1]))


def _odds(logits: Floats) -> Floats:
    return logits[..., 2] - np.logaddexp(logits[..., 0], logits[..., 1])


def _parse(reply: str) -> tuple[Floats, Floats]:
    """Return each part's length, and logits by [part, claim, (contradict, neutral, entail)]."""
    parts = json.loads(reply)
    return np.array([p["characters"] for p in parts]), np.array([p["logits"] for p in parts])


def _strength(certain: Floats) -> Floats:
    return scipy.special.expit(0.2 * (certain[:, 2] - certain[:, 0] + 3))


def _support(logits: Floats) -> Floats:
    """Return the support for each claim. Contradiction tells more about a side than entailment."""
    contradiction, neutral, entailment = logits.transpose(2, 0, 1)
    return 0.25 * (entailment - neutral) - (contradiction - neutral)


def _direction(logits: Floats) -> Floats:
    support = _support(logits)
    return support[:, 0] - support[:, 1]


def _framed(frame: str, sides: list[str], phrasebook: Phrasebook) -> list[str]:
    """Return each assertion within the phrase named `frame`."""

    def clause(side: str) -> str:  # "I" and "NASA" keep their capitals
        return side[0].lower() + side[1:] if side[1:2].islower() or side[:2] == "A " else side

    return [phrasebook(frame, claim=clause(side) if phrasebook.english else side) for side in sides]
