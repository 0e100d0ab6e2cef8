"""The facts that a journal stores about itself, besides its runs and calls."""

import json
from enum import StrEnum
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

from swaylab.runner.store.database import Database
from swaylab.spec.schema import Design

Value = TypeVar("Value")
TEMPLATES = "templates"  # the key under which the templates that were sent are stored


class MadeBy(StrEnum):
    """MadeBy names the command that made a results folder."""

    RUN = "run"
    FORK = "fork"
    AUDIT = "audit"
    IMPORT = "import"


class About(BaseModel):
    """About says what a results folder holds, and where the folder's study came from."""

    made_by: MadeBy | None = Field(default=None, alias="origin")
    name: str = "Results"
    base: str = ""  # where the study's relative paths start
    design: dict[str, Any] = Field(default_factory=lambda: Design().model_dump())
    files: dict[str, str] = {}  # a digest of each file that the study names
    warnings: list[str] = []
    defaults: dict[str, Any] = {}  # the defaults that the folder began with, by dotted key


class ModelRecord(TypedDict):
    """A ModelRecord lists the settings that a model was asked for in a role, and really applied."""

    role: str
    model: str
    answered_by: str | None
    asked: dict[str, Any]
    applied: dict[str, Any] | None
    differences: list[str]


class Sitting(TypedDict):
    """A Sitting is one occasion on which a job wrote to the folder."""

    date: str
    versions: dict[str, str]


class Ancestor(BaseModel):
    """An Ancestor is a folder from which a fork descends. Only a fork has a `source`."""

    models: list[ModelRecord] = []
    source: str | None = None
    round: int = 0
    changes: dict[str, str] = {}


class Compared(BaseModel):
    """Compared holds the original runs' outcomes, in the last round that their fork also has."""

    round: int
    rounds: dict[str, int] = {}  # by run, where the run is compared in a later round
    rows: list[tuple[int, str, str | None, dict[str, float | None]]]  # by run, topic and group


class ForkTerms(BaseModel):
    """ForkTerms record what a fork changed, and what the fork needs from its original."""

    source: str
    round: int
    changes: dict[str, str]
    original: dict[str, list[list[float | None]]]  # mean opinions, by run, round and topic
    reached: dict[str, dict[str, list[int]]] = {}  # by run, argument and round
    outcomes: Compared
    earlier: list[Ancestor] = []


class ImportTerms(BaseModel):
    """ImportTerms record where imported runs came from."""

    digest: str
    source: str
    notes: list[str]
    keep: list[str] = []
    scale: tuple[float, float] = (0, 1)  # the data's values for "against" and "for"


class AuditTerms(BaseModel):
    """AuditTerms record what a finished audit sampled."""

    topics: list[dict[str, Any]]
    tau: dict[str, float]  # by appraiser
    simulated: bool


class KeptAnalysis(BaseModel):
    """A KeptAnalysis stores a user's measures, so that they open without the user's code."""

    title: str
    measures: list[str]
    values: dict[str, dict[str, float]] = {}

    def add(self, run: int, topic: str, last_round: int, values: dict[str, float]) -> None:
        """Store the measures of one topic of one run.

        Args:
            run: The run's number.
            topic: The topic's name.
            last_round: The round in which the run ended when it was measured.
            values: Each measure's value, by name.
        """
        self.values[json.dumps([run, topic, last_round])] = values

    def of(self, run: int, topic: str, last_round: int) -> dict[str, float]:
        """Return the stored measures of one topic of one run, by name.

        Args:
            run: The run's number.
            topic: The topic's name.
            last_round: The run's last round. Measures taken with another last round are not
                returned.
        """
        return self.values.get(json.dumps([run, topic, last_round]), {})


class Stored(Generic[Value]):
    """Stored is an attribute of a journal that is kept as JSON, and validated when it is read.

    Args:
        key: The attribute's key in the journal's table of metadata.
        shape: The type that the value must have.
        absent: The value of the attribute in a journal that lacks the key.
    """

    def __init__(self, key: str, shape: Any, absent: object = None) -> None:
        self._key = key
        self._adapter: TypeAdapter[Value] = TypeAdapter(shape)
        self._absent = absent

    def __get__(self, database: Database, _: object = None) -> Value:
        return self._adapter.validate_python(database.get(self._key, self._absent))

    def __set__(self, database: Database, value: Value) -> None:
        database.set(self._key, self._adapter.dump_python(value, by_alias=True))
