"""How the journal stores long prompts without repeating them.

An agent's prompt repeats its whole history, so storing every prompt whole would make a journal grow
with the square of the rounds. A long prompt is therefore stored as its difference from the prompt
that the agent was sent before.

The column `calls.prompt` holds either the prompt's text, or a difference as bytes of JSON. That
JSON is a list. It begins with the id of the earlier call. Each further item is either a new line,
or the start and stop of some lines to copy from the earlier call's prompt.
"""

import json
from collections import defaultdict
from collections.abc import Hashable

from swaylab.llm.base import Request
from swaylab.llm.ledger import Call
from swaylab.runner.store.database import Database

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
