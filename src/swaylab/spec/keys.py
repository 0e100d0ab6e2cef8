"""Dotted keys into a study's tables, as `--set`, sweeps and draws use them, and labels for
their values.
"""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from swaylab.errors import InputError
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.registry import CHANNELS, EXPOSURES, MINDS, WORLDS
from swaylab.spec.values import tables_within

# Under these tables the rest of a key is one name, dots and all.
_FLAT = ("sweep", "robustness", "draw", "small")


def split(key: str) -> list[str]:
    """Return the parts of a dotted key. A part in quotation marks may hold dots."""
    parts = [part.strip("\"'") for part in re.findall(r"\"[^\"]*\"|'[^']*'|[^.]+", key.strip())]
    if not parts:
        raise InputError("A key to set cannot be empty.")
    if len(parts) > 2 and parts[0] in _FLAT:
        return [parts[0], ".".join(parts[1:])]
    if len(parts) > 3 and parts[0] == "models":  # a model's name may hold dots
        end = parts.index("extra_body") if "extra_body" in parts else -1
        return [parts[0], ".".join(parts[1:end]), *parts[end:]]
    return parts


def assign(data: dict[str, Any], key: str, value: Any) -> None:
    """Set a key in place, and remove any keys that cannot hold together with it.

    Args:
        data: The study's table of keys.
        key: A dotted key. It enters a list by an item's position or by the item's `name`.
        value: The new value.
    """
    *path, last = parts = split(key)
    node: Any = data
    for part in path:
        if isinstance(node, dict) and node.get(part) is None:
            node[part] = {}
            if node is data and part == "tasks":
                data.pop("topics", None)
            for other in displaced(parts[:3], node) if part == "options" else ():
                node.pop(other, None)
        if node is data and part in ("agents", "tasks") and isinstance(node[part], str):
            node[part] = {"file": node[part]}
        node = node[_slot(node, part, key)]
    node[_slot(node, last, key)] = value
    if isinstance(node, dict) and value is not None:
        for other in displaced(parts, node):
            node.pop(other, None)


def look_up(data: Any, key: str) -> Any:
    """Return the value of a dotted key, or None if the key is not set."""
    for part in split(key):
        if isinstance(data, list):
            data = next((item for at, item in enumerate(data) if _is_at(part, at, item)), None)
        else:
            data = data.get(part) if isinstance(data, dict) else None
    return data


def numbered(data: Any, key: str) -> list[str]:
    """Return a key's parts with list items given by position, so that equal keys compare equal."""
    parts = split(key)
    items = data.get(parts[0])
    if isinstance(items, list) and len(parts) > 1:
        places = (str(at) for at, item in enumerate(items) if _is_at(parts[1], at, item))
        parts[1] = next(places, parts[1])
    return parts


def displaced(parts: list[str], table: Mapping[str, Any]) -> list[str]:
    """Return the keys of `table` that cannot hold together with the key that was just set in it."""
    match parts:
        case ["agents"] if isinstance(table["agents"], str) or _counted(table.get("groups")):
            return ["groups"]
        case ["tasks"] | ["topics"]:
            return ["topics" if parts == ["tasks"] else "tasks"]
        case ["groups"] if _counted(table["groups"]):
            return ["agents"]
        case ["agents", "file" | "from_network" as key] if table[key]:
            return ["from_network" if key == "file" else "file"]
        case ["topics", _, "options"]:
            return ["for", "against", "estimate"]
        case ["questions", _, "scale" | "choices" | "number" as key]:
            return [form for form in ("scale", "choices", "number") if form != key]
        case ["network", "file" | "kind" as key]:
            return ["kind" if key == "file" else "file"]
        case ["network", "p" | "degree" as key] if table.get("kind") == "erdos-renyi":
            return ["degree" if key == "p" else "p"]
        case ["groups", _, "mind"]:
            return MINDS.foreign_keys(table["mind"])
        case ["channel", "kind"]:
            foreign = CHANNELS.foreign_keys(table["kind"])
            return [key for key in foreign if key not in ChannelSpec.model_fields]
    return []


def _counted(groups: Any) -> bool:
    """Return whether groups make their own agents, rather than describe the rows of a file."""
    return any((g.get("count"), g.get("opinion")) != (None, None) for g in tables_within(groups))


def _is_at(part: str, index: int, item: Any) -> bool:
    return part == str(index) or (isinstance(item, dict) and item.get("name") == part)


def _slot(node: Any, part: str, key: str) -> Any:
    """Return the dictionary key or list index that one part of a dotted key stands for."""
    if isinstance(node, dict):
        return part
    for index, item in enumerate(node if isinstance(node, list) else ()):
        if _is_at(part, index, item):
            return index
    raise InputError(f"Cannot set {key}: there is nothing at {part!r} to hold it.")


def leaves(data: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value that is not a table, with its dotted key.

    An empty table that switches a feature on, such as [feed], counts as a value. So does a draw.
    """
    for key, value in data.items():
        switch = value == {} and not prefix and key in ("conversation", *EXPOSURES, *WORLDS)
        drawn = isinstance(value, dict) and {"choices", "range"} & set(value)
        if isinstance(value, dict) and not switch and (not drawn or prefix == "questions."):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def parse_assignment(text: str) -> tuple[str, Any]:
    """Return the key and the value of KEY=VALUE. The value is TOML, or else plain text."""
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: write KEY=VALUE, such as --set rounds=10.")
    try:
        parsed = tomllib.loads(f"value = {value}")["value"]
        json.dumps(parsed)  # a date is text here
        return key.strip(), parsed
    except (ValueError, TypeError, RecursionError):
        if value.startswith("[") and value.endswith("]") and value.count("[") == 1:
            items = value[1:-1].split(",")
            return key.strip(), [parse_assignment(f"={item.strip()}")[1] for item in items]
        return key.strip(), value


def label(value: Any) -> str:
    """Return a value as short text. The numbers 4 and 4.0 get the same text."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(label, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key} = {label(each)}' for key, each in value.items())}}}"
    return str(value)


_LONGEST = 48  # characters of a label; a longer value gets a short one
_SHORT = 24


def is_named(option: Any) -> bool:
    """Return whether a swept value is written as { name = …, value = … }."""
    return isinstance(option, dict) and option.keys() == {"name", "value"}


def name_of(option: Any) -> Any:
    """Return what tables call a swept value: its name if it has one, or else the value itself."""
    return option["name"] if is_named(option) else option


def value_of(option: Any) -> Any:
    """Return the value that the swept key is set to."""
    return option["value"] if is_named(option) else option


def short_labels(options: Sequence[Any]) -> dict[str, str]:
    """Return a short label for each long one, beginning near where it differs from the others."""
    every = [label(name_of(option)) for option in options]
    short = {}
    for full in (each for each in every if len(each) > _LONGEST or "\n" in each):
        prefixes = (commonprefix([full, x]) for x in every if x != full)  # noqa: RUF071
        shared = max(map(len, prefixes), default=0)
        start = 0
        if shared > _SHORT // 2:
            start = min(full.rfind(" ", 0, shared) + 1, max(len(full) - _SHORT, 0))
            start = max(start, shared - _SHORT // 2) if len(full) - start > _SHORT else start
        words = " ".join(full[start : start + _SHORT].split())
        short[full] = f"{'…' * bool(start)}{words}{'…' * (start + _SHORT < len(full))}"
    clashing = [text for text in short.values() if [*short.values(), *every].count(text) > 1]
    return {
        full: f"{text} ({every.index(full) + 1})" if text in clashing else text
        for full, text in short.items()
    }
