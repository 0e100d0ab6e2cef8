"""Profiles: samples of the evidence that an appraiser reads at each of the nine stances.

A profile lets a study imitate a language channel without calling a model. A profile whose texts are
reused as messages is called a pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, NamedTuple, Self

import numpy as np
import scipy
from pydantic import BaseModel, ConfigDict, Field, model_validator

from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.belief import STANCES
from swaylab.spec.topics import Topic
from swaylab.spec.values import Share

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
