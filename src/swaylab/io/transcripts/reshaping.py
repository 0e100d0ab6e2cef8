"""Bring a log into the shape of one row for each answer, and keep only the rows asked for."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from swaylab.errors import InputError
from swaylab.io.cells import heading, identifier, is_time, listed, number
from swaylab.io.folders import FILE
from swaylab.io.nested import DOCUMENT, EACH, reached
from swaylab.io.table import Table
from swaylab.wording import count, option


class RowFilter:
    """A RowFilter keeps the rows that meet the conditions of `--where`.

    Args:
        conditions: Each is COLUMN=VALUE or COLUMN!=VALUE, and COLUMN may be a path within JSON.
            A row must meet them all, except that several values for one column are alternatives.
        fields: The column or the JSON path that the user named for each field.
    """

    def __init__(self, conditions: Sequence[str], fields: Mapping[str, str]) -> None:
        self._conditions = {condition: _parse(condition) for condition in conditions}
        names = [name for name, _, _ in self._conditions.values()]
        depth = max((spec.count(EACH) for spec in fields.values()), default=0)
        # The paths that must be read along with the fields. Each is its own column's name.
        self.paths = {name: name for name in names if EACH in name and depth}
        for path in self.paths:
            if path.count(EACH) > depth:
                raise InputError(
                    f"{option('where')}: {path} enters more lists than any field does, so it has "
                    "several values for one row."
                )
        self._keys = [name for name in names if EACH not in name and name not in (*fields, FILE)]
        self._annotated = False

    def annotate(self, enclosing: Sequence[Any]) -> dict[str, Any]:
        """Return the value of each plain key, from the innermost JSON object that has the key."""
        self._annotated = True
        return {
            key: next((v for each in enclosing[::-1] for v in reached(each, key).values()), None)
            for key in self._keys
        }

    def matching(self, table: Table) -> Table:
        """Return the rows that meet the conditions, without columns read only for that purpose."""
        if not self._conditions:
            return table
        wanted: dict[tuple[str, bool], set[str]] = {}
        for condition, (name, equal, value) in self._conditions.items():
            # A file that is one list of records is read as a flat table, whose rows are its items.
            title = name if name in self.paths else name.rpartition(f"{EACH}.")[2]
            column = table.find(title, option("where"))
            cells = {*table.words(column), *table.answers(column)}
            if _plain(value) not in map(_plain, cells):
                raise InputError(
                    f"{option('where', condition)}: {table.title(column)} is never {value!r}, but: "
                    f"{listed(sorted(cells))}."
                )
            wanted.setdefault((column, equal), set()).add(_plain(value))
        rows = list(range(len(table)))
        for (column, equal), values in wanted.items():
            spellings = list(zip(table.words(column), table.answers(column), strict=True))
            meets = {s: bool(values & set(map(_plain, s))) == equal for s in set(spellings)}
            rows = [row for row in rows if meets[spellings[row]]]
        if not rows:
            raise InputError(f"{option('where')}: no row of {table.name} meets all the conditions.")
        table.notes.append(
            f"{len(rows):,} of {count(len(table), 'row')} have {' and '.join(self._conditions)}."
        )
        added = set(map(heading, [*self.paths, *(self._keys if self._annotated else ())]))
        columns = {name: cells for name, cells in table.columns.items() if name not in added}
        return replace(table, columns=columns).taken(rows)


def _parse(condition: str) -> tuple[str, bool, str]:
    """Return a condition's column, whether it asks for equality, and its value."""
    parts = re.fullmatch(r"(.+?)\s*(!=|==?)\s*(.*)", condition)
    if not parts:
        raise InputError(f"{option('where', condition)}: write COLUMN=VALUE or COLUMN!=VALUE.")
    return parts[1], parts[2] != "!=", parts[3]


def _plain(cell: str) -> str:
    return identifier(cell).casefold()


def agents_from_columns(table: Table, fields: Mapping[str, str]) -> Table:
    """Return a row for each agent, if the table has a column for each agent.

    That is so where the field `opinion` names several columns, by a pattern or as a JSON object.
    """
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
    """Return the table with its rounds or its runs taken from the names of a folder's files.

    Files whose names count time, such as step0 and step1, are rounds. Any other files are runs.
    """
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
    """Name each run after its file. Files that repeat each other's run numbers add their names."""
    if "run" not in table.columns:
        table.columns["run"] = names
    elif len(set(zip(names, table.columns["run"], strict=True))) > len(set(table.columns["run"])):
        table.columns["run"] = list(map(" ".join, zip(names, table.columns["run"], strict=True)))
    return table


def refuse_unnamed_grid(table: Table) -> None:
    """Refuse a grid whose columns are numbered, since they could be agents or rounds."""
    if all(number(column) is not None for column in table.columns):
        raise InputError(
            f"{table.name} can be read in two ways. If each column is an agent, use "
            f"{option('field', 'opinion=*')}. If each is a round, list them: "
            f"{option('rounds', ' '.join(list(table.columns)[:6]))}."
        )
