"""How rounds, agents, networks and long prompts are stored as bytes.

A round, a table of agents or a network is a JSON header, followed by little-endian arrays.

An agent's prompt repeats its whole history, so storing every prompt whole would make a journal grow
with the square of the rounds. A long prompt is therefore stored as its difference from the prompt
that the agent was sent before.

The column `calls.prompt` holds either the prompt's text, or a difference as bytes of JSON. That
JSON is a list. It begins with the id of the earlier call. Each further item is either a new line,
or the start and stop of some lines to copy from the earlier call's prompt.
"""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from swaylab.llm.base import Request
from swaylab.llm.ledger import Call
from swaylab.numerics.network import Network
from swaylab.runner.store.database import Database
from swaylab.sim.log import Messages, Note, Response, RoundRecord, Statement
from swaylab.sim.population.roster import Agents

_TABLES = (
    "traits",
    "audiences",
    "attributes",
    "real_answers",
    "decided",
    "actions",
    "world",
)  # fields that hold arrays by name
_LISTS = ("answers", "notes", "statements")  # fields of a round that are left out when empty
# A round's messages are stored beside its other fields. If agents took turns, the messages have
# columns of their own, and the names of their fields begin with this.
_TURNS = "turns."
_PLACES = ("speaker", "meeting", "turn")
Record = TypeVar("Record", Agents, RoundRecord, Network)


def _flattened(record: Agents | RoundRecord | Messages | Network) -> Iterator[tuple[str, Any]]:
    for each in fields(record):
        value = getattr(record, each.name)
        if each.name in _TABLES:
            yield from ((f"{each.name}.{key}", array) for key, array in value.items())
        elif isinstance(value, Messages):
            prefix = "" if value.speaker is None else _TURNS
            inner = ((prefix + name, part) for name, part in _flattened(value))
            yield from ((name, part) for name, part in inner if name != "opinion")
        elif not (isinstance(record, RoundRecord) and each.name in _LISTS) or value:
            yield each.name, value


def pack(record: Agents | RoundRecord | Network) -> bytes:
    """Return a record as bytes. An array that two fields share is stored once."""
    header: dict[str, Any] = {}
    arrays: dict[int, str] = {}
    body: list[bytes | memoryview] = []
    for name, value in _flattened(record):
        if isinstance(value, np.ndarray) and id(value) in arrays:
            header[name] = {"same": arrays[id(value)]}
        elif isinstance(value, np.ndarray):
            arrays[id(value)] = name
            value = np.ascontiguousarray(value, value.dtype.newbyteorder("<"))
            header[name] = {"dtype": value.dtype.str, "shape": value.shape}
            body += [value.reshape(-1).view(np.uint8).data, bytes(-value.nbytes % 8)]
        elif value is not None:
            header[name] = {"value": value}
    head = json.dumps(header).encode()
    head += b" " * (-len(head) % 8)
    return b"".join([len(head).to_bytes(8, "little"), head, *body])


def decode(data: bytes) -> dict[str, Any]:
    """Return a packed record's fields, by their flattened names."""
    offset = 8 + int.from_bytes(data[:8], "little")
    buffer = bytearray(data)  # so that the arrays can be written to, as compiled code expects
    values: dict[str, Any] = {}
    for name, entry in json.loads(data[8:offset]).items():
        if "dtype" in entry:
            array = np.ndarray(entry["shape"], np.dtype(entry["dtype"][:3]), buffer, offset)
            values[name] = array
            offset += array.nbytes + -array.nbytes % 8
        else:
            values[name] = values[entry["same"]] if "same" in entry else entry["value"]
    return values


def assemble(kind: type[Record], values: Mapping[str, Any]) -> Record:
    """Return a record from its flattened fields."""
    given: dict[str, Any] = {}
    for each in fields(kind):
        given[each.name] = values.get(each.name)
        if each.name in _TABLES:
            prefix = f"{each.name}."
            own = (name for name in values if name.startswith(prefix))
            given[each.name] = {name.removeprefix(prefix): values[name] for name in own}
    if kind is RoundRecord:
        given["messages"] = _messages(values)
        for name, row in zip(_LISTS, (Response, Note, Statement), strict=True):
            given[name] = [row(*each) for each in given[name] or ()]
    return kind(**given)


def _messages(values: Mapping[str, Any]) -> Messages:
    prefix = _TURNS if f"{_TURNS}speaker" in values else ""
    given: dict[str, Any] = {each.name: values.get(prefix + each.name) for each in fields(Messages)}
    for name in _PLACES:
        given[name] = given[name].ravel() if prefix and given[name] is not None else None
    return Messages(**given)


def unpack(kind: type[Record], data: bytes) -> Record:
    """Return the record that `pack` turned into these bytes."""
    return assemble(kind, decode(data))


_SHORT = 1000  # characters; a prompt up to this length is stored whole


def _difference(earlier: list[str], lines: list[str]) -> list[str | list[int]]:
    """Return the new lines and the ranges of earlier lines from which `lines` can be rebuilt."""
    first_place = dict(zip(earlier[::-1], range(len(earlier) - 1, -1, -1), strict=True))
    parts: list[str | list[int]] = []
    copied = [len(earlier)] * 2
    for line in lines:
        if copied[1] < len(earlier) and earlier[copied[1]] == line:
            copied[1] += 1
        elif line in first_place:
            copied = [first_place[line], first_place[line] + 1]
            parts.append(copied)
        else:
            copied = [len(earlier)] * 2
            parts.append(line)
    return parts


class PromptWriter:
    """A PromptWriter turns each prompt into the value that is stored for it."""

    def __init__(self) -> None:
        # Each agent's latest long prompts with the ids of their calls, by run.
        self._latest: dict[int | None, dict[Hashable, tuple[int, str]]] = defaultdict(dict)

    def stored(self, call: Call, request: Request) -> str | bytes:
        """Return a request's prompt, or the prompt's difference from an earlier prompt."""
        prompt = request.prompt
        latest = self._latest[call.run].get(_series(call, request))
        if latest is None or len(prompt) <= _SHORT:
            return prompt
        entry, earlier = latest
        parts = _difference(earlier.split("\n"), prompt.split("\n"))
        return json.dumps([entry, *parts], ensure_ascii=False, separators=(",", ":")).encode()

    def build_on(self, entry: int, call: Call, request: Request) -> None:
        """Let later prompts refer to a call that will stay in the journal.

        Args:
            entry: The call's id.
            call: Which call it is.
            request: What was asked.
        """
        if len(prompt := request.prompt) > _SHORT:
            self._latest[call.run][_series(call, request)] = entry, prompt

    def forget(self, run: int) -> None:
        """Free the memory of a run that has ended."""
        self._latest.pop(run, None)


def _series(call: Call, request: Request) -> Hashable:
    """Return a value that is equal for the calls whose prompts repeat one history."""
    if call.run is None:  # such calls repeat only their instructions
        return request.role
    return call.agent, call.guest, request.role, call.purpose.partition(", ")[0]


class PromptReader:
    """A PromptReader rebuilds stored prompts. It is fastest when they are read in order."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._latest: dict[int, list[str]] = {}  # the lines of rebuilt prompts, by their calls' ids

    def whole(self, entry: int, stored: str | bytes | None) -> str | None:
        """Return the prompt of the call with this id, or None if a fork did not copy the prompt."""
        if not isinstance(stored, bytes):
            return stored
        differences = []
        lines = None
        while lines is None:
            earlier, *parts = json.loads(stored)
            differences.append(parts)
            lines = self._latest.pop(earlier, None)
            if lines is None:
                query = "SELECT prompt FROM calls WHERE id = ?"
                ((stored,),) = self._database.query(query, [earlier])
                lines = stored.split("\n") if isinstance(stored, str) else None
        for parts in reversed(differences):
            pieces = [[part] if isinstance(part, str) else lines[slice(*part)] for part in parts]
            lines = [line for piece in pieces for line in piece]
        self._latest[entry] = lines
        return "\n".join(lines)
