"""What an import is told, and what it makes of each run."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.llm.base import Model, Role
from swaylab.sim.records import RoundRecord, Run
from swaylab.spec.schema import UNSTATED
from swaylab.wording import option
from swaylab.workflows.transcripts import Layout


class Scorer(NamedTuple):
    """The model that scores texts afresh, and its role."""

    role: Role  # the judge or the appraiser
    model: str


@dataclass(frozen=True)
class Options:
    """How an import reads its source."""

    layout: Layout = field(default_factory=Layout)
    network: Path | None = None
    orientation: str | None = None
    self_weight: float | None = None
    sides: Mapping[str, str] | None = None  # the `for` and `against` assertions
    scorer: Scorer | None = None
    changes: Mapping[str, Any] = field(default_factory=dict)
    models: Mapping[str, Model] = field(default_factory=dict)  # a user's own


class ImportedRun(NamedTuple):
    """A run that was made elsewhere, ready to be stored."""

    run: Run
    condition: str
    values: dict[str, Any]
    rounds: list[RoundRecord]
    swept: Mapping[str, str] = {}
    uneven: bool = False  # whether an agent without an opinion in a round has only had no turn


def need_sides(run: Run) -> None:
    """Refuse to score texts on a topic whose assertions nobody has stated."""
    if run.settings.held[0].for_ == UNSTATED["for"]:
        raise InputError(
            f"To score the text, state the two sides: {option('for', 'TEXT')} "
            f"{option('against', 'TEXT')}."
        )
