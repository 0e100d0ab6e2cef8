"""The types of value that a study's keys take, their tables, and the definition of a measure."""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from swaylab.errors import suggest
from swaylab.io.cells import number

HEAVIEST = 1e150  # larger weights would overflow when they are summed
ANY_NUMBER = (-HEAVIEST, HEAVIEST)  # an opinion's limits, until its topic is known


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text.strip()


def lowered(word: Any) -> Any:
    """Return a word in lower case. Any other value is returned as it is, to be refused later."""
    return word.strip().lower() if isinstance(word, str) else word


Words = Annotated[str, AfterValidator(_filled)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[Positive, Field(le=HEAVIEST)]
Finite = Annotated[float, Field(ge=-HEAVIEST, le=HEAVIEST, allow_inf_nan=False)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**40)]
RoundNumber = Annotated[int, Field(ge=0, le=100_000)]
AgentId = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int) else v)]
AnyCase = BeforeValidator(lowered)


def rarely_set(default: Any) -> Any:
    """Return the field of a key that is stored only where it differs from its default."""
    return Field(default=default, exclude_if=lambda value: value == default)


class KeyTable(BaseModel):
    """A KeyTable is a table of a study's keys. An unknown key's error suggests the nearest."""

    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if isinstance(data, dict):
            check_keys(cls, data)
        return data


def check_keys(table: type[BaseModel], data: dict[str, Any]) -> None:
    """Refuse a key that the table lacks, and true or false where a number belongs."""
    fields = {field.alias or name: field for name, field in table.model_fields.items()}
    for key, value in data.items():
        if key not in fields:
            raise ValueError(f"unknown key {key!r}. {suggest(str(key), fields)}")
        if isinstance(value, bool) and "bool" not in str(fields[key].annotation):
            raise ValueError(f"{key} cannot be true or false")


def tables_within(tables: Any) -> list[dict[str, Any]]:
    """Return the tables within a table of unchecked keys, such as its groups or questions."""
    values = tables.values() if isinstance(tables, dict) else ()
    return [table for table in values if isinstance(table, dict)]


def check_probabilities(probabilities: Any, options: int) -> None:
    """Refuse probabilities unless there is one for each option and they sum to 1. None passes."""
    if probabilities is None:
        return
    numbers = isinstance(probabilities, list) and all(
        isinstance(p, int | float) and p >= 0 for p in probabilities
    )
    if not numbers or len(probabilities) != options or abs(sum(probabilities) - 1) > 0.011:
        raise ValueError(f"probabilities must be {options} numbers that add up to 1")


def _number(value: Any, low: float, high: float) -> float:
    try:
        parsed = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not low <= parsed <= high:
        within = "" if (low, high) == ANY_NUMBER else f" from {low:g} to {high:g}"
        raise ValueError(f"must be a number{within}, not {str(value)[:40]}")
    return parsed


def _view(value: Any) -> Any:
    if isinstance(value, dict):
        return {option: _number(share, 0, 1) for option, share in value.items()}
    named = isinstance(value, str) and number(value) is None
    return value if value is None or named else _number(value, *ANY_NUMBER)


# An opinion: a number, an option's name, or shares by option.
Opinion = Annotated[Any, PlainValidator(_view)]


def per_agent(
    low: float, high: float, by_topic: bool = True, shares: bool = False
) -> PlainValidator:
    """Return a validator for a value that may differ from agent to agent.

    The value is a number, a range [low, high], or a table of `choices` and `probabilities`.

    Args:
        low: The least number allowed.
        high: The greatest number allowed.
        by_topic: Whether the value may also be a table of such values, keyed by topic.
        shares: Whether it may also be an option's name, or shares by option.
    """

    def scalar(value: Any) -> float:
        return _number(value, low, high)

    def check(value: Any, by_topic: bool = by_topic) -> Any:
        if isinstance(value, list | tuple):
            if len(value) != 2 or math.inf in (ends := [scalar(end) for end in value]):
                raise ValueError("a range is [low, high]; to draw from a list use {choices = […]}")
            return ends
        if isinstance(value, dict) and "choices" in value:
            choices = value["choices"]
            is_list = isinstance(choices, list) and choices
            if not is_list or set(value) - {"choices", "probabilities"}:
                raise ValueError("write {choices = […]}, with probabilities = […] if they differ")
            check_probabilities(value.get("probabilities"), len(choices))
            return {**value, "choices": [scalar(choice) for choice in choices]}
        if isinstance(value, dict) and by_topic:
            return {topic: check(each, False) for topic, each in value.items()}
        return _view(value) if shares else scalar(value)

    return PlainValidator(check)


def explained(failure: ValidationError, *within: str) -> str:
    """Return the first problem as a sentence that begins with its dotted key, below `within`."""
    error = failure.errors()[0]
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    problem = re.sub(r"\d{20,}", lambda digits: f"{float(digits[0]):g}".replace("+", ""), problem)
    if error["type"] == "missing":
        problem = "is required"
    elif error["type"] in ("model_type", "dict_type"):
        problem = "must be a table of keys"
    elif error["type"] == "too_short" and not error["input"]:
        problem = "is empty"
    elif error["type"] != "value_error":
        problem += f", not {str(error['input'])[:40]!r}"
    parts = [str(part) for part in (*within, *error["loc"]) if part not in ("<list>", "<file>")]
    ending = "" if problem.endswith((".", "?")) else "."
    return f"{'.'.join(parts)}: {problem}{ending}" if parts else f"{problem}{ending}"


class Measure(NamedTuple):
    """A Measure describes a number that an analysis or a world computes for each run.

    Args:
        description: What a sentence calls the measure, such as "final spread".
        low: The lowest possible value. Intervals are cut there.
        high: The highest possible value.
        compared: Whether conditions and forks are compared on the measure.
        start: The name of the matching measure at the start of a run, if there is one.
        percent: Whether the measure is a share of agents or answers, printed in percent.
        same_as: Another measure that can be the same quantity on another scale. Where the two
            agree in every run, they share one interval and one test.
        counts: "votes" for a share of whole votes, and "runs" for a value that is 0 or 1 in each
            run. Runs then often agree by chance, and the interval allows for that.

    >>> Measure("share of extremists", 0, 1).compared
    True
    """

    description: str
    low: float = -math.inf
    high: float = math.inf
    compared: bool = True
    start: str | None = None
    percent: bool = False
    same_as: str | None = None
    counts: Literal["votes", "runs"] | None = None

    @property
    def width(self) -> float:
        """Return the largest possible difference between two values of the measure."""
        return self.high - self.low

    def conversion(self, other: "Measure") -> tuple[float, float]:
        """Return the factor and the offset that put another measure's values on this scale."""
        if math.isinf(self.width + other.width):
            return 1, 0
        factor = self.width / other.width
        return factor, self.low - factor * other.low
