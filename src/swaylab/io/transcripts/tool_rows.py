"""Recognise the rows of a log that are no agent's turn: tool calls, tool output, system messages.

Frameworks mark these rows in many ways, and any one mark is enough:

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
from functools import lru_cache
from typing import Any

from swaylab.errors import InputError
from swaylab.io.cells import as_cell, heading, is_blank, listed
from swaylab.io.table import Table
from swaylab.io.text import json_or_none
from swaylab.wording import count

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
