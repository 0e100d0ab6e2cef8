"""The kinds of value that a study's keys take, and the table that holds them."""

import math
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from swaylab.errors import suggest
from swaylab.files.cells import number

HEAVIEST = 1e150  # larger weights would overflow when they are summed


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be empty")
    return text.strip()


def lowered(word: Any) -> Any:
    return word.strip().lower() if isinstance(word, str) else word


Words = Annotated[str, AfterValidator(_filled)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[Positive, Field(le=HEAVIEST)]
Finite = Annotated[float, Field(ge=-HEAVIEST, le=HEAVIEST, allow_inf_nan=False)]
Price = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**40)]
Round = Annotated[int, Field(ge=0, le=100_000)]
AgentId = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int) else v)]
AnyCase = BeforeValidator(lowered)


class Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, serialize_by_alias=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        fields = {field.alias or name: field for name, field in cls.model_fields.items()}
        for key, value in data.items() if isinstance(data, dict) else ():
            if key not in fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), fields)}")
            if isinstance(value, bool) and "bool" not in str(fields[key].annotation):
                raise ValueError(f"{key} cannot be true or false")
        return data


def check_probabilities(probabilities: Any, options: int) -> None:
    if probabilities is None:
        return
    numbers = isinstance(probabilities, list) and all(
        isinstance(p, int | float) and p >= 0 for p in probabilities
    )
    if not numbers or len(probabilities) != options or abs(sum(probabilities) - 1) > 0.011:
        raise ValueError(f"probabilities must be {options} numbers that add up to 1")


def _number(value: Any, high: float) -> float:
    try:
        parsed = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        parsed = math.nan
    if not 0 <= parsed <= high:
        raise ValueError(f"must be a number from 0 to {high:g}, not {str(value)[:40]}")
    return parsed


def _view(value: Any) -> Any:
    if isinstance(value, dict):
        return {option: _number(share, 1) for option, share in value.items()}
    named = isinstance(value, str) and number(value) is None
    return value if value is None or named else _number(value, 1)


def view() -> PlainValidator:
    """A number, an option's name, or options with their shares."""
    return PlainValidator(_view)


def per_agent(high: float, *, by_topic: bool = True, shares: bool = False) -> PlainValidator:
    """A number, [low, high], {choices, probabilities}, or a table of these keyed by topic."""

    def scalar(value: Any) -> float:
        return _number(value, high)

    def check(value: Any, by_topic: bool = by_topic) -> Any:
        if isinstance(value, list | tuple):
            if len(value) != 2 or math.inf in (ends := [scalar(end) for end in value]):
                raise ValueError("a range is [low, high]; to draw from a list use {choices = […]}")
            return ends
        if isinstance(value, dict) and "choices" in value:
            choices = value["choices"]
            if set(value) - {"choices", "probabilities"} or not (
                isinstance(choices, list) and choices
            ):
                raise ValueError("write {choices = […]}, with probabilities = […] if they differ")
            check_probabilities(value.get("probabilities"), len(choices))
            return {**value, "choices": [scalar(choice) for choice in choices]}
        if isinstance(value, dict) and by_topic:
            return {topic: check(each, False) for topic, each in value.items()}
        return _view(value) if shares and value is not None else scalar(value)

    return PlainValidator(check)
