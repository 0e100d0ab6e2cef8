"""The JSON Schema of a study's keys, with which an editor completes keys and marks unknown ones.

`kinds.py` writes the schema into the package. The schema is looser than swaylab's own checks, so it
never marks a study that would run.
"""

import json
from collections.abc import Iterable
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from swaylab.spec.registry import EXPOSURES, WORLDS, KindTable
from swaylab.spec.schema import OF_IMPORTS, Design, Settings

Schema = dict[str, Any]


def study_schema() -> str:
    """Return the text of study.schema.json, with the parameters of every kind that is loaded."""
    schema = _table([Settings, Design])
    properties = schema["properties"]
    properties |= {name: _table([kind.Params]) for name, kind in {**EXPOSURES, **WORLDS}.items()}
    properties["draw"] = {"type": "object"}
    for key in (*OF_IMPORTS, "draws"):
        del properties[key]
    head = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "A swaylab study"}
    return json.dumps(head | schema | {"additionalProperties": {"type": "object"}}, indent=1) + "\n"


def _table(models: Iterable[type[BaseModel]]) -> Schema:
    fields = (item for model in models for item in model.model_fields.items())
    properties = {field.alias or name: _key(field) for name, field in fields}
    return {"properties": properties, "additionalProperties": False}


def _key(field: FieldInfo) -> Schema:
    schema = _value(field.annotation)
    if field.description:
        schema["description"] = field.description
    if isinstance(field.default, str | int | float) and field.default != "":
        schema["default"] = field.default
    return schema


def _value(annotation: Any) -> Schema:
    origin = get_origin(annotation)
    arguments = get_args(annotation)
    if origin is Literal:
        return {"examples": list(arguments)}
    if origin in (list, dict):
        inner = _value(arguments[-1])
        return {"items" if origin is list else "additionalProperties": inner} if inner else {}
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return _model(annotation)
    if annotation is bool:
        return {"examples": [True, False]}
    return {key: value for each in arguments for key, value in _value(each).items()}


def _model(model: type[BaseModel]) -> Schema:
    """Return the schema of one table. A table that names a kind takes every kind's parameters."""
    summary = {"description": (model.__doc__ or "").partition("\n")[0]}
    if not issubclass(model, KindTable):
        return summary | _table([model])
    kinds = dict(sorted(model.registry.items()))
    properties = _table([*(kind.Params for kind in kinds.values()), model])["properties"]
    properties[model.named_by]["examples"] = list(kinds)
    built_in = {"properties": {model.named_by: {"enum": list(kinds)}}}
    closed = {"propertyNames": {"enum": list(properties)}}
    return summary | {"properties": properties, "if": built_in, "then": closed}
