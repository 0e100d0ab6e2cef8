"""JSON as a table: a list of records, or values found by paths such as messages[].score."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.table import Table
from swaylab.io.text import JSON_LIMIT, parse_json, read_text
from swaylab.wording import option

Place = tuple[int, ...]  # positions in the lists entered
DOCUMENT = "<file>"  # the column that names the file, or its line, from which a row came


def documents(text: str, path: object) -> list[tuple[str, Any]]:
    """One JSON value, or one a line, each with its place."""
    lines = [(index, line) for index, line in enumerate(text.split("\n")) if line.strip()]
    if not (len(lines) > 1 and all(re.fullmatch(r"\s*\{.*\}\s*", line) for _, line in lines[:1])):
        return [(str(path), parse_json(text, path))]
    placed = []
    for index, line in lines:
        try:
            placed.append((f"{path}, line {index + 1}", parse_json(line, path)))
        except InputError:
            parse_json("\n" * index + line, path)  # fails again, with the true line
    return placed


def flat(text: str, path: object) -> Table:
    """An object within a record gives columns such as `message.text`."""
    placed = documents(text, path)
    if len(placed) == 1 and (records := _records(placed[0][1])) is not None:
        placed = [(f"{path}, item {at}", item) for at, item in enumerate(records, 1)]
    for place, record in placed:
        if not isinstance(record, dict):
            raise InputError(f"{place}: expected an object with named fields.")
    return Table.of(str(path), ((place, dict(_leaves(record))) for place, record in placed))


def _records(value: Any) -> list[Any] | None:
    """Of a list, of a list under one name, or of a table kept by column, as by pandas."""
    parts = list(value.values()) if isinstance(value, dict) else []
    if len(parts) == 1 and isinstance(parts[0], list):
        return parts[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return [{name: cells[row] for name, cells in value.items()} for row in parts[0]]
    return value if isinstance(value, list) else None


def _leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        yield from (
            _leaves(value, f"{prefix}{key}.")
            if isinstance(value, dict)
            else [(prefix + key, value)]
        )


def walked(path: Path, name: str, fields: Mapping[str, str]) -> Table:
    """A row for each innermost item of a file, which goes by `name`. `#2` is a place in a list."""
    placed = []
    found = documents(read_text(path, JSON_LIMIT), path)
    for number, (where, content) in enumerate(found):
        document = {DOCUMENT: f"{name}-{number}" if found[1:] else name}
        placed += [(place, document | row) for place, row in _rows(content, where, fields)]
    return Table.of(str(path), placed)


def _rows(
    content: Any, where: str, fields: Mapping[str, str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    found = {
        name: dict(_walk(content, re.findall(r"\[\]|[^.\[\]]+", spec)))
        for name, spec in fields.items()
        if not spec.startswith("#")
    }
    empty = [name for name, values in found.items() if not values]
    if empty:
        raise InputError(
            f"{where} has nothing at {fields[empty[0]]} ({option('field', empty[0])})."
        )
    places = sorted({place for values in found.values() for place in values})
    depth = max(map(len, places), default=0)
    for name in fields.keys() - found.keys():
        if fields[name] not in [f"#{level + 1}" for level in range(depth)]:
            raise InputError(
                f"{option('field', f'{name}={fields[name]}')}: the other fields enter {depth} "
                "lists."
            )
    # A matrix would be repeated in every row, so only the first has it.
    for row, place in enumerate(place for place in places if len(place) == depth):
        record = {name: place[int(fields[name][1:]) - 1] for name in fields if name not in found}
        for name, values in found.items():
            value = values.get(place[: len(next(iter(values)))])
            record[name] = None if row and () in values and isinstance(value, list) else value  # type: ignore[assignment]
        yield f"{where}, item {'.'.join(str(index + 1) for index in place)}", record


def _walk(node: Any, steps: list[str], place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if not steps:
        yield place, node
    elif steps[0] == "[]" and isinstance(node, list):
        for index, item in enumerate(node):
            yield from _walk(item, steps[1:], (*place, index))
    elif isinstance(node, dict) and steps[0] in node:
        yield from _walk(node[steps[0]], steps[1:], place)
