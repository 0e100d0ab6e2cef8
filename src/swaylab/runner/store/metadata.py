"""What a journal says about itself, besides its runs and calls."""

import json
from enum import StrEnum
from typing import Any, Generic, TypeVar

from pydantic import BaseModel, Field, TypeAdapter
from typing_extensions import TypedDict

from swaylab.runner.store.database import Database
from swaylab.spec.schema import Design

Value = TypeVar("Value")


class MadeBy(StrEnum):
    """The job that made a folder."""

    RUN = "run"
    FORK = "fork"
    AUDIT = "audit"
    IMPORT = "import"


class About(BaseModel):
    """What a folder holds, and where its study came from."""

    made_by: MadeBy | None = Field(default=None, alias="origin")
    name: str = "Results"
    base: str = ""  # where the study's relative paths start
    design: dict[str, Any] = Field(default_factory=lambda: Design().model_dump())
    files: dict[str, str] = {}  # a digest of each that the study names
    warnings: list[str] = []
    defaults: dict[str, Any] = {}  # those that it began with, by dotted key


class ModelRecord(TypedDict):
    """How one model was found to play one role."""

    role: str
    model: str
    answered_by: str | None
    asked: dict[str, Any]
    applied: dict[str, Any] | None
    differences: list[str]


class Sitting(TypedDict):
    """One occasion on which a job wrote to the folder."""

    date: str
    versions: dict[str, str]


class Ancestor(BaseModel):
    """A folder from which a fork descends. It has a `source` if it was itself a fork."""

    models: list[ModelRecord] = []
    source: str | None = None
    round: int = 0
    changes: dict[str, str] = {}


class Compared(BaseModel):
    """An original's outcomes, in the last round that its fork will also have."""

    round: int
    rounds: dict[str, int] = {}  # by run, where that is a later one
    rows: list[tuple[int, str, str | None, dict[str, float | None]]]  # by run, topic and group


class ForkTerms(BaseModel):
    """What a fork changed, and all that it needs of its original."""

    source: str
    round: int
    changes: dict[str, str]
    original: dict[str, list[list[float | None]]]  # mean opinions, by run, round and topic
    reached: dict[str, dict[str, list[int]]] = {}  # by run, argument and round
    outcomes: Compared
    earlier: list[Ancestor] = []


class ImportTerms(BaseModel):
    """Where imported runs came from."""

    digest: str
    source: str
    notes: list[str]
    keep: list[str] = []
    scale: tuple[float, float] = (0, 1)  # what stood for against, and for


class AuditTerms(BaseModel):
    """What a finished audit sampled."""

    topics: list[dict[str, Any]]
    tau: dict[str, float]  # by appraiser
    simulated: bool


class KeptAnalysis(BaseModel):
    """What a user's analysis measured."""

    title: str
    measures: list[str]
    values: dict[str, dict[str, float]] = {}

    def add(self, run: int, topic: str, last_round: int, values: dict[str, float]) -> None:
        """Keep the measures of one topic of one run."""
        self.values[json.dumps([run, topic, last_round])] = values

    def of(self, run: int, topic: str, last_round: int) -> dict[str, float]:
        """Those that were kept. They say nothing of any other last round."""
        return self.values.get(json.dumps([run, topic, last_round]), {})


class Stored(Generic[Value]):
    """An attribute of a journal, which is kept as JSON under a key and checked when it is read."""

    def __init__(self, key: str, shape: Any, absent: object = None) -> None:
        self._key = key
        self._adapter: TypeAdapter[Value] = TypeAdapter(shape)
        self._absent = absent

    def __get__(self, database: Database, _: object = None) -> Value:
        return self._adapter.validate_python(database.get(self._key, self._absent))

    def __set__(self, database: Database, value: Value) -> None:
        database.set(self._key, self._adapter.dump_python(value, by_alias=True))
