"""Reading JSON as a table: a list of records, or values found by paths like messages[].score."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.table import Table
from swaylab.io.text import JSON_LIMIT, parse_json, read_text
from swaylab.wording import option

Place = tuple[int, ...]  # a value's position in each of the lists that its path enters
# A function from the JSON values that enclose a row, outermost first, to more cells for that row.
Annotator = Callable[[Sequence[Any]], Mapping[str, Any]]
DOCUMENT = "<file>"  # the column that names the file, or its line, from which a row came
EACH = "[]"  # the step of a path that enters every item of a list


def is_json(text: str) -> bool:
    """Return whether a text begins as a JSON object, or as a list of objects."""
    return bool(re.match(r"\s*(\[\s*)?\{", text))


def documents(text: str, path: object) -> list[tuple[str, Any]]:
    """Return a file's one JSON value, or each value of JSON Lines, with its place in the file."""
    lines = [(index, line) for index, line in enumerate(text.split("\n")) if line.strip()]
    if len(lines) < 2 or not re.fullmatch(r"\s*\{.*\}\s*", lines[0][1]):
        return [(str(path), parse_json(text, path))]
    placed = []
    for index, line in lines:
        try:
            placed.append((f"{path}, line {index + 1}", parse_json(line, path)))
        except InputError:
            parse_json("\n" * index + line, path)  # fails again, and names the true line
    return placed


def flat(text: str, path: object) -> Table:
    """Return JSON records as a table. An object in a record gives columns like `message.text`."""
    placed = documents(text, path)
    if len(placed) == 1 and (records := records_in(placed[0][1])) is not None:
        placed = numbered(records, path)
    for place, record in placed:
        if not isinstance(record, dict):
            raise InputError(f"{place}: expected an object with named fields.")
    return Table.of(str(path), ((place, dict(_leaves(record))) for place, record in placed))


def numbered(items: Sequence[Any], path: object) -> list[tuple[str, Any]]:
    """Return each item of a file's list with its place, such as "log.json, item 3"."""
    return [(item_at(path, (index,)), item) for index, item in enumerate(items)]


def item_at(where: object, place: Place) -> str:
    """Return how a message names a place within a file's lists, such as "log.json, item 3.1"."""
    return f"{where}, item {'.'.join(str(index + 1) for index in place)}"


def records_in(value: Any) -> list[Any] | None:
    """Return the records of a list, of a list under one key, or of pandas's table by column."""
    parts = list(value.values()) if isinstance(value, dict) else []
    if len(parts) == 1 and isinstance(parts[0], list):
        return parts[0]
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        return [{name: cells[row] for name, cells in value.items()} for row in parts[0]]
    return value if isinstance(value, list) else None


def _leaves(record: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def walked(
    path: Path, name: str, fields: Mapping[str, str], annotate: Annotator | None = None
) -> Table:
    """Return a table with a row for each innermost item that some paths reach in a JSON file.

    A file that is one list is read like JSON Lines, so a path begins at each of its items. If
    any path begins with `[]`, the list counts as the first list that every path enters.

    Args:
        path: The file.
        name: What the file is called in the `DOCUMENT` column.
        fields: The path of each column. `#2` stands for the position in the second list entered.
        annotate: Gives more cells for each row.
    """
    found = documents(read_text(path, JSON_LIMIT), path)
    if len(found) == 1 and isinstance(found[0][1], list) and found[0][1]:
        if any(spec.startswith(EACH) for spec in fields.values()):
            fields = {
                field: spec if spec.startswith((EACH, "#")) else f"{EACH}.{spec}"
                for field, spec in fields.items()
            }
        else:
            found = numbered(found[0][1], path)
    placed = []
    for number, (where, content) in enumerate(found):
        document = {DOCUMENT: f"{name}-{number}" if found[1:] else name}
        placed += [(at, document | row) for at, row in _rows(content, where, fields, annotate)]
    return Table.of(str(path), placed)


def _rows(
    content: Any, where: str, fields: Mapping[str, str], annotate: Annotator | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    paths = {name: steps_of(spec) for name, spec in fields.items() if not spec.startswith("#")}
    found = {name: dict(walk(content, steps)) for name, steps in paths.items()}
    for name, values in found.items():
        if not values:
            flag = "" if name == fields[name] else option("field", name)
            raise InputError(f"{where} has nothing at {fields[name]}{flag and f' ({flag})'}.")
    places = sorted({place for values in found.values() for place in values})
    depth = max(map(len, places), default=0)
    for name in fields.keys() - found.keys():
        if fields[name] not in [f"#{level + 1}" for level in range(depth)]:
            raise InputError(
                f"{option('field', f'{name}={fields[name]}')}: the other fields enter {depth} "
                "lists."
            )
    deepest = max(paths.values(), key=lambda steps: steps.count(EACH), default=[])
    enclosing = _enclosing_values(content, deepest) if annotate else {}
    for row, place in enumerate(place for place in places if len(place) == depth):
        record: dict[str, Any] = {
            name: place[int(fields[name][1:]) - 1] for name in fields if name not in found
        }
        for name, values in found.items():
            value = values.get(place[: len(next(iter(values)))])
            # A matrix at the top would be repeated in every row, so only the first row has it.
            record[name] = None if row and () in values and isinstance(value, list) else value
        if annotate:
            outer = (place[:length] for length in range(depth + 1))
            record |= annotate([enclosing[each] for each in outer if each in enclosing])
        yield item_at(where, place), record


def steps_of(path: str) -> list[str]:
    """Return a path's keys and `[]` marks, in order."""
    return re.findall(r"\[\]|[^.\[\]]+", path)


def reached(content: Any, path: str) -> dict[Place, Any]:
    """Return each value that a path such as `messages[].score` reaches, by its place."""
    return dict(walk(content, steps_of(path)))


def _enclosing_values(content: Any, steps: list[str]) -> dict[Place, Any]:
    """Return the whole document, and each item of every list that a path enters, by place."""
    ends = [0, *(at + 1 for at, step in enumerate(steps) if step == EACH)]
    return {place: item for end in ends for place, item in walk(content, steps[:end])}


def walk(node: Any, steps: list[str], place: Place = ()) -> Iterator[tuple[Place, Any]]:
    """Yield each value that a path reaches, with its place.

    Args:
        node: The JSON value at which the path begins.
        steps: The path, from `steps_of`. Several steps may spell one key that holds dots.
        place: The place of `node` itself.
    """
    if not steps:
        yield place, node
    elif steps[0] == EACH and isinstance(node, list):
        for index, item in enumerate(node):
            yield from walk(item, steps[1:], (*place, index))
    elif isinstance(node, dict):
        for length in range(1, len(steps) + 1):
            key = ".".join(steps[:length])
            if key in node and (found := list(walk(node[key], steps[length:], place))):
                yield from found
                return
