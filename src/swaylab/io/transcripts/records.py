"""What a user says about a file of runs (`Layout`), and what is read from it (`Transcript`)."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from swaylab.errors import InputError, suggest
from swaylab.io.cells import heading
from swaylab.io.table import Missing, Scale
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.wording import option

FIELDS = (
    *("run", "round", "agent", "opinion", "text", "topic", "condition", "model", "network"),
    *("option", "group", "truth", "partner", "neighbours"),
)
OPTION_MARK = "\x1f"  # stands between a topic and its option in `Transcript.topics`


class Layout(NamedTuple):
    """A Layout is what the user says about how a file keeps its runs."""

    fields: Mapping[str, str] = {}  # for any of FIELDS, its column or its path within JSON
    scale: Scale = (0, 1)  # the answers that stand for against and for
    missing: Missing = ()  # the codes that stand for no answer
    rounds: Sequence[Sequence[str]] = ()  # of a wide panel: for each item, its column in each round
    scored: bool = False  # whether a model will score the text, so that no opinion is needed
    answers: Sequence[str] = ()  # a scale in words, which stand for 1, 2 and so on
    keep: Sequence[str] = ()  # further columns to store; "*" stands for all columns
    encoding: str | None = None
    estimates: bool = False  # whether opinions are numbers in their own units
    options: Sequence[str] = ()  # the options, if each opinion names an option
    signals: Sequence[str] = ()  # the columns of the mean that was shown after each round
    where: Sequence[str] = ()  # conditions on the rows, such as "arm=treated"

    @property
    def wide(self) -> bool:
        """Return whether each round has a column of its own.

        If a single column holds the round, `rounds` lists that column's values instead.
        """
        return bool(self.rounds) and "round" not in self.fields

    @property
    def answered(self) -> bool:
        """Return whether each opinion is an answer to a question: an option or an estimate."""
        return bool(self.options or self.estimates)

    def check(self) -> None:
        """Refuse an unknown field, and settings that contradict each other."""
        for name in self.fields:
            if name not in FIELDS:
                advice = suggest(name, list(FIELDS))
                raise InputError(f"{option('field')}: there is no field {name!r}. {advice}")
        if not all(map(math.isfinite, self.scale)) or self.scale[0] == self.scale[1]:
            raise InputError(f"{option('scale')}: give two different ends.")
        on_a_scale = self.answers or self.scale != (0, 1)
        if self.estimates and (self.scored or on_a_scale):
            raise InputError(
                f"{option('estimates')} are in their own units, on no scale and unscored."
            )
        if "truth" in self.fields and not self.answered:
            raise InputError(f"A truth needs {option('estimates')} or {option('options')}.")
        numeric = self.estimates or on_a_scale or self.signals or self.scored
        if self.options and (numeric or "option" in self.fields):
            raise InputError(
                f"{option('options')} are named, and go with no scale, score or signal."
            )
        if self.wide and (self.scored or self.fields.keys() & {"opinion", "option"}):
            raise InputError(
                f"{option('rounds')} names the columns that hold opinions, so name no other "
                "source of them. If it lists the values of one column, add "
                f"{option('field', 'round=COLUMN')}."
            )
        if self.answers and self.scored:
            raise InputError(
                f"{option('answers')} is for the table's own opinions, not a model's scores."
            )
        for flag, words in (("options", self.options), ("answers", self.answers)):
            if words and len(set(map(heading, words))) < max(2, len(words)):
                raise InputError(f"{option(flag)}: give two or more, all different.")


@dataclass
class Transcript:
    """A Transcript is one run that was made elsewhere, as arrays of (rounds, topics, agents)."""

    agents: list[str]  # their ids
    topics: list[str]  # a topic with options has one entry for each option
    opinions: Floats  # NaN where an opinion is missing
    texts: np.ndarray  # None where the file has no row
    name: str = ""
    condition: str = ""
    model: str = ""
    matrix: Any = None  # an adjacency matrix that the file gives, not yet checked
    attributes: dict[str, list[str]] = field(default_factory=dict)  # by name, a cell for each agent
    truths: dict[str, Any] = field(default_factory=dict)  # by topic
    signals: Floats | None = None  # the mean that each agent was shown, shaped like `opinions`
    meetings: Ints | None = None  # each agent's meeting as (rounds, agents), with −1 for none
    ties: Network | None = None  # the network that a column of neighbours gives
    uneven: bool = False  # whether an agent without a row merely had no turn in that round
