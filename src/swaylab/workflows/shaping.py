"""A log brought into the shape of one row for each answer, before its columns get their roles."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from swaylab.errors import InputError
from swaylab.io.cells import heading, identifier, is_time, listed, number
from swaylab.io.nested import DOCUMENT
from swaylab.io.table import Table
from swaylab.wording import count, option

_MACHINERY = {
    "system",
    "developer",
    "tool",
    "function",
    "tool_call",
    "tool_result",
    "function_call",
}
_ROLE_COLUMNS = ("role", "type", "message.role", "agent")


def only_where(table: Table, conditions: Sequence[str]) -> Table:
    """The rows that meet every COLUMN=VALUE and COLUMN!=VALUE. One column's values are a choice."""
    wanted: dict[tuple[str, bool], set[str]] = {}
    for condition in conditions:
        parts = re.fullmatch(r"(.+?)\s*(!=|==?)\s*(.*)", condition)
        if not parts:
            raise InputError(f"{option('where', condition)}: write COLUMN=VALUE or COLUMN!=VALUE.")
        column = table.find(parts[1], option("where"))
        value = _plain(parts[3])
        cells = {*table.words(column), *table.answers(column)}
        if value not in map(_plain, cells):
            raise InputError(
                f"{option('where', condition)}: {table.title(column)} is never {parts[3]!r}, but: "
                f"{listed(sorted(cells))}."
            )
        wanted.setdefault((column, parts[2] != "!="), set()).add(value)
    rows = list(range(len(table)))
    for (column, equal), values in wanted.items():
        spellings = list(zip(table.words(column), table.answers(column), strict=True))
        meets = {each: bool(values & set(map(_plain, each))) == equal for each in set(spellings)}
        rows = [row for row in rows if meets[spellings[row]]]
    if not wanted:
        return table
    if not rows:
        raise InputError(f"{option('where')}: no row of {table.name} meets all the conditions.")
    table.notes.append(
        f"{len(rows):,} of {count(len(table), 'row')} have {' and '.join(conditions)}."
    )
    return table.taken(rows)


def _plain(cell: str) -> str:
    return identifier(cell).casefold()


def without_machinery(table: Table) -> Table:
    """Tool calls and system messages are nobody's opinion."""
    columns = [table.words(name) for name in _ROLE_COLUMNS if name in table.columns]
    machinery = {cell for cells in columns for cell in set(cells) if heading(cell) in _MACHINERY}
    rows = [row for row in range(len(table)) if not any(c[row] in machinery for c in columns)]
    if len(rows) in (0, len(table)):
        return table
    left = count(len(table) - len(rows), "row")
    table.notes.append(f"{left} of these kinds are no opinions: {listed(sorted(machinery))}.")
    return table.taken(rows)


def agents_from_columns(table: Table, fields: Mapping[str, str]) -> Table:
    """Where `opinion` names several columns, by a pattern or as an object, each is an agent."""
    given = fields.get("opinion", "")
    named = {heading(title) for name, title in fields.items() if name != "opinion"}
    if not given or "agent" in fields or heading(given) in table.columns:
        return table
    pattern = heading(given if "*" in given else f"{given}.*")
    agents = [
        column
        for column in table.columns
        if fnmatchcase(column, pattern)
        and not (column in (*named, "run", "topic", "condition", DOCUMENT) or is_time(column))
    ]
    if not agents:
        return table
    rows = [row for row in range(len(table)) for _ in agents]
    long = replace(table, columns={k: v for k, v in table.columns.items() if k not in agents})
    long = long.taken(rows)
    stem = 0 if "*" in given else len(given) + 1
    names = [table.title(column)[stem:] for column in agents]
    long.columns["agent"] = names * len(table)
    long.columns[heading(given)] = [
        table.columns[c][row] for row in range(len(table)) for c in agents
    ]
    long.notes.append(f"Each of these columns is an agent: {listed(names)}.")
    return long


def from_file_names(table: Table) -> Table:
    """Files whose names count time, as step0 and step1 do, are rounds. Any others are runs."""
    if table.title("round") == table.title(DOCUMENT) and DOCUMENT in table.titles:
        names = table.columns.pop("round")
    elif DOCUMENT in table.columns:
        names = table.columns.pop(DOCUMENT)
        stems = {re.sub(r"[\s_-]*\d+$", "", name.rpartition("/")[2]) for name in set(names)}
        if "round" in table.columns or not all(stem == "t" or is_time(stem) for stem in stems):
            return _with_runs(table, names)
    else:
        return table
    parts = [re.fullmatch(r"(.*?)(\d+)(\D*)", name) for name in names]
    for row, found in enumerate(parts):
        if found is None:
            raise table.error(row, "its file is a round, but has no number in its name.")
    numbers = {int(found[2]) for found in parts if found}
    places = {each: str(place) for place, each in enumerate(sorted(numbers))}
    table.columns["round"] = [places[int(found[2])] for found in parts if found]
    table.notes.append("Each file is a round, in the order of the numbers in their names.")
    series = [found[1] + found[3] for found in parts if found]
    return _with_runs(table, series) if len(set(series)) > 1 else table


def _with_runs(table: Table, names: list[str]) -> Table:
    """A run that a file numbers itself is told from another file's by the name of its own."""
    if "run" not in table.columns:
        table.columns["run"] = names
    elif len(set(zip(names, table.columns["run"], strict=True))) > len(set(table.columns["run"])):
        table.columns["run"] = list(map(" ".join, zip(names, table.columns["run"], strict=True)))
    return table


def refuse_unnamed_grid(table: Table) -> None:
    """A grid of numbers under numbered columns can be read either way round."""
    if all(number(column) is not None for column in table.columns):
        raise InputError(
            f"{table.name} can be read in two ways. If each column is an agent, use "
            f"{option('field', 'opinion=*')}. If each is a round, list them: "
            f"{option('rounds', ' '.join(list(table.columns)[:6]))}."
        )
