"""Bringing a log into the shape of one row for each answer, and leaving out all other rows.

A tool's calls and output are no turns. Frameworks mark them in many ways, and any one mark is
enough:

- a role or a type, such as OpenAI's `role: tool` or AutoGen's `type: ToolCallExecutionEvent`;
- the id of the call that the row answers, such as `tool_call_id`;
- a list of `tool_calls` in a message that has no words;
- content that is a list of parts, none of which is speech, as in Anthropic's `tool_result` blocks.

A mark may lie within a wrapper, such as LangChain's `data` and `kwargs`. A message that has words
beside a tool call is a turn, and only its words are kept.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from swaylab.errors import InputError
from swaylab.io.cells import as_cell, heading, identifier, is_blank, is_time, listed, number
from swaylab.io.nested import DOCUMENT, EACH, reached
from swaylab.io.read import FILE
from swaylab.io.table import Table
from swaylab.io.text import json_or_none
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


KIND = "<no_turn>"  # the column in which `annotate` says why a row of nested JSON is no turn
_CALL = "tool call"
_OUTPUT = "tool output"

# Keys and values are compared in lower case and as letters alone, so that tool_call is ToolCall.
_TYPE_KEY = re.compile(
    r"(message|msg|event|item|span|sender|author|speaker|actor|source|from)?(role|type|kind)"
    r"|event|class"
)
_SPEAKER_KEYS = {"agent", "speaker", "sender", "author", "source", "name", "from"}
_REPLY_KEYS = {"toolcallid", "tooluseid", "toolresponses", "tooluseresult"}
_CALL_KEYS = {"toolcalls", "toolcall", "functioncall", "invalidtoolcalls"}
_CONTENT_KEYS = {"content", "text", "parts", "message", "body"}
_WRAPPERS = {
    *("message", "msg", "data", "kwargs", "additionalkwargs", "item", "rawitem", "spandata"),
    *("author", "sender", "speaker", "payload", "event", "body", "metadata", "meta", "content"),
    *("output", "response", "record", "entry", "turn", "delta", "attributes"),
}
_KINDS = {
    _OUTPUT: re.compile(
        r"(tool|function)(message(chunk)?)?|\w*(tool|function)(call|use)?(result|response|output)s?"
        r"(block|item|part|message|event)?|\w+calloutput(item)?|toolcall(execution|summary)\w*"
        r"|functionexecutionresult\w*|codeexecution(event|result)|ontool\w+|toolreturn"
        r"|handoffoutputitem|computerterminal|ipython"
    ),
    _CALL: re.compile(
        r"\w*(tool|function)(calls?|use)(request)?(block|chunk|item|part|message|event)?"
        r"|(websearch|filesearch|computer|codeinterpreter|localshell|mcp|handoff)call(item)?"
    ),
    "system message": re.compile(r"system(message(chunk)?)?"),
    "hidden reasoning": re.compile(r"(redacted)?thinking|reasoningitem|thoughtevent"),
    "framework event": re.compile(
        r"(memoryquery|selectspeaker|selector|userinputrequested|modelclientstreamingchunk)event"
    ),
}
_SPEAKERS = {"tool": _OUTPUT, "function": _OUTPUT, "computerterminal": _OUTPUT}
_SPEAKERS |= {"toolresult": _OUTPUT, "toolcall": _CALL, "functioncall": _CALL}
_SPEAKERS |= {"system": "system message"}
_EXACT_MARKS = {("role", "developer"): "developer", ("type", "reasoning"): "hidden reasoning"}
_EXECUTED = re.compile(r"exitcode: -?\d+ \(execution (succeeded|failed)\)")  # by AutoGen's executor
_ARGUMENTS = {"toolcalls", "functioncall", "args", "arguments", "input"}


class ToolFilter:
    """A ToolFilter leaves the rows that are no agent's turn out of a log.

    Args:
        fields: The column or the JSON path that the user named for each field.
    """

    def __init__(self, fields: Mapping[str, str]) -> None:
        self._fields = fields
        steps = {name: list(map(_letters, spec.split("."))) for name, spec in fields.items()}
        # The objects through which the user's own paths lead are part of the message.
        self._wrappers = _WRAPPERS.union(*(each[:-1] for each in steps.values())) - _CALL_KEYS
        # An agent may give its answer by calling a tool, and the user may point at that argument.
        self._calls_answer = not _ARGUMENTS.isdisjoint(steps.get("opinion", [])[:-1])

    def annotate(self, enclosing: Sequence[Any]) -> dict[str, str]:
        """Return the `KIND` cell for a row of nested JSON, from the values that enclose the row."""
        messages = (list(self._cells(each)) for each in enclosing if isinstance(each, dict))
        return {KIND: next(filter(None, map(self._kind, messages)), "")}

    def turns(self, table: Table) -> Table:
        """Return only the agents' turns, with a note on what was left out."""
        agents = table.words(self._column("agent", table))
        kinds = table.columns.get(KIND) or self._kinds(table)
        kinds = [
            kind or _SPEAKERS.get(_letters(agent), "")
            for kind, agent in zip(kinds, agents, strict=True)
        ]
        columns = {name: cells for name, cells in table.columns.items() if name != KIND}
        if (text := self._column("text", table)) in columns:
            columns[text] = list(map(_without_tool_parts, columns[text]))
        table = replace(table, columns=columns)
        # OpenAI calls its system messages "developer", but so is many a person and many an agent.
        by_role = {"assistant", "user"} & set(map(_letters, set(agents)))
        for row, agent in enumerate(agents):
            if kinds[row] == "developer" or (by_role and agent == "developer"):
                kinds[row] = "system message" if by_role or not agent else ""
        rows = [row for row, kind in enumerate(kinds) if not kind]
        if len(rows) == len(table):
            return table
        found = listed(sorted(set(kinds) - {""}))
        if not rows:
            raise InputError(f"{table.name} has no agent's turn, but only these: {found}.")
        left_out = count(len(table) - len(rows), "row")
        table.notes.append(f"Left out {left_out} that no agent spoke ({found}).")
        return table.taken(rows)

    def _column(self, field: str, table: Table) -> str:
        named = heading(self._fields.get(field, field))
        return named if named in table.columns else field

    def _cells(self, message: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """Yield each key of a message and of its wrappers, as letters, with its value."""
        for key, value in message.items():
            name = _letters(str(key))
            if isinstance(value, dict) and name in self._wrappers:
                yield from self._cells(value)
            else:
                yield name, value

    def _kinds(self, table: Table) -> list[str]:
        """Return why each row of a flat table is no turn. Its columns may be like `data.type`."""
        keys = {}
        for column in table.columns:
            steps = list(map(_letters, column.split(".")))
            key = next((step for step in steps if step not in self._wrappers), steps[-1])
            if key == steps[-1] or key in _CALL_KEYS | _REPLY_KEYS:
                keys[column] = "text" if column == self._column("text", table) else key
        marking = [
            column
            for column, key in keys.items()
            if any(self._marks(key, cell) for cell in set(table.columns[column]))
        ]
        if not marking:
            return [""] * len(table)
        return [
            self._kind([(key, table.columns[column][row]) for column, key in keys.items()])
            for row in range(len(table))
        ]

    def _marks(self, key: str, value: Any) -> str:
        """Return the kind of row that this one key and value point to; or else ""."""
        if key in _REPLY_KEYS or key in _CALL_KEYS:
            cell = as_cell(value).strip()
            filled = not is_blank(cell) and cell not in ("[]", "{}", "false")
            is_count = cell.replace(".", "").isdecimal() and key in _CALL_KEYS
            return "" if not filled or is_count else _CALL if key in _CALL_KEYS else _OUTPUT
        if key in _CONTENT_KEYS:
            if isinstance(value, str) and _EXECUTED.match(value):
                return _OUTPUT
            parts = _parts(value)
            kinds = [_part_kind(part) for part in parts if _part_kind(part) or _words(part)]
            return kinds[-1] if kinds and all(kinds) else ""
        if key == "id":  # LangChain's serialised form lists the class last
            classes = _parts(value)
            return _kind_named(classes[-1]) if classes and isinstance(classes[-1], str) else ""
        if not isinstance(value, str):
            return ""
        if _TYPE_KEY.fullmatch(key):
            return _EXACT_MARKS.get((key, value)) or _kind_named(value)
        return _SPEAKERS.get(_letters(value), "") if key in _SPEAKER_KEYS else ""

    def _kind(self, cells: Sequence[tuple[str, Any]]) -> str:
        """Return why a message, given as its keys and values, is no turn; or else ""."""
        marks = [(key, mark) for key, value in cells if (mark := self._marks(key, value))]
        # Some loggers store the id of a call beside the call itself, where it marks no output.
        if any(key in _CALL_KEYS for key, _ in marks):
            marks = [(key, mark) for key, mark in marks if key not in _REPLY_KEYS]
            contents = [value for key, value in cells if key in _CONTENT_KEYS]
            is_message = contents or any(key in ("role", "type") for key, _ in cells)
            if not is_message or any(_without_tool_parts(as_cell(c)).strip() for c in contents):
                marks = [(key, mark) for key, mark in marks if key not in _CALL_KEYS]
        kinds = [mark for _, mark in marks if mark != _CALL or not self._calls_answer]
        # `turns` may overrule "developer", so any other mark comes first.
        return min(kinds, key="developer".__eq__, default="")


@lru_cache(maxsize=4096)
def _letters(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower())


@lru_cache(maxsize=4096)
def _kind_named(label: str) -> str:
    """Return the kind of row that a role or a type stands for; or "", if that may be a turn."""
    letters = _letters(label[:60])
    return next((kind for kind, names in _KINDS.items() if names.fullmatch(letters)), "")


def _parts(content: Any) -> list[Any]:
    """Return the parts of content that is a list, or a list written as JSON; or else none."""
    if isinstance(content, str) and content.startswith(('[{"', '["')):
        content = json_or_none(content)
    return content if isinstance(content, list) else []


def _part_kind(part: Any) -> str:
    """Return why one part of a message is not speech, told by its type or by its only key."""
    if not isinstance(part, dict):
        return ""
    label = as_cell(part.get("type") or part.get("part_kind") or next(iter(part), ""))
    return "hidden reasoning" if label == "reasoning" else _kind_named(label)


def _words(part: Any) -> str:
    if isinstance(part, dict):
        return "" if _part_kind(part) else as_cell(part.get("text") or part.get("content")).strip()
    return as_cell(part).strip()


def _without_tool_parts(cell: str) -> str:
    """Return a message's words alone, if its cell is a list of typed parts."""
    parts = _parts(cell)
    typed = any(isinstance(part, dict) and (_part_kind(part) or "text" in part) for part in parts)
    return "\n".join(filter(None, map(_words, parts))) if typed else "" if cell == "[]" else cell
