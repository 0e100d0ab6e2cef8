"""What a kind declares that it can be given."""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple

from pydantic import ConfigDict, PlainValidator
from pydantic.fields import FieldInfo

from swaylab.spec.values import KeyTable, per_agent


class TraitRange(NamedTuple):
    """The values that a trait can take, and whether they may differ by topic."""

    low: float = -math.inf
    high: float = math.inf
    by_topic: bool = True


# A number that each agent has. A study gives one value, [low, high] or {choices = […]}.
Trait = Annotated[Any, TraitRange()]
# The same, where an agent has one value for all topics.
SharedTrait = Annotated[Any, TraitRange(by_topic=False)]


class Parameters(KeyTable):
    """The base of a kind's `Params`: a Pydantic model, whose fields are the kind's study keys.

    Checks, sweeps, table columns and the methods text all follow from these fields. A mind's field
    of the type `Trait` can differ from agent to agent, as `kappa` can.

    >>> class Params(Parameters):
    ...     pull: Trait = Field(0.5, ge=0, le=1, description="How far an agent follows others.")
    >>> Params(pull=[0, 1]).pull
    [0.0, 1.0]
    """

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """A trait's limits must hold for each number within its value, which may be a list."""
        for field in cls.model_fields.values():
            checked = any(isinstance(each, PlainValidator) for each in field.metadata)
            if _range_of(field) and not checked:
                limits = _stated_range(field)
                field.metadata = [limits, per_agent(*limits)]


def traits_of(params: type[Parameters]) -> dict[str, TraitRange]:
    """The fields that are traits, by name."""
    ranges = {name: _range_of(field) for name, field in params.model_fields.items()}
    return {name: limits for name, limits in ranges.items() if limits}


def completed(params: type[Parameters], given: Mapping[str, Any]) -> dict[str, Any]:
    """The given keys, checked and with their defaults, as a results folder stores them."""
    checked = params.model_validate(dict(given)).model_dump(exclude_none=True)
    return json.loads(json.dumps(checked, default=str))


def _range_of(field: FieldInfo) -> TraitRange | None:
    return next((each for each in field.metadata if isinstance(each, TraitRange)), None)


def _stated_range(field: FieldInfo) -> TraitRange:
    limits = _range_of(field) or TraitRange()
    for each in field.metadata:
        if hasattr(each, "ge"):
            limits = limits._replace(low=each.ge)
        elif hasattr(each, "gt"):
            limits = limits._replace(low=math.nextafter(each.gt, math.inf))
        elif hasattr(each, "le"):
            limits = limits._replace(high=each.le)
        elif hasattr(each, "lt"):
            limits = limits._replace(high=math.nextafter(each.lt, -math.inf))
    return limits
