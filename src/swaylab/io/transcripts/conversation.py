"""The Chat that every reader of a framework's log returns, and the LogReader interface.

A reader knows where one layout keeps its speakers and their words. Whatever all layouts share is
decided here: which parts of a message are speech, and where a new task begins.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeGuard

from swaylab.io.cells import as_cell
from swaylab.io.text import well_formed

Record = dict[str, Any]  # one JSON object
_SPEECH_PARTS = (None, "text", "output_text", "input_text")
_USERS = re.compile(r"(?i)(user|human|admin)([ _-]?proxy)?([ _-]?agent)?")
_TERMINALS = re.compile(r"(?i)computer_?terminal")
# The output of a code executor, a bare signal to stop, and the notice of a hand-off.
_NOT_SPEECH = re.compile(
    r"exitcode: -?\d+ \(execution |TERMINATE\W*\Z"
    r"|(Successfully t|T)ransferr(ing|ed) (back )?to \S+(, adopting the role .*)?\Z"
)
_QUESTION = re.compile(r"[^.!?\n]*[?？]")
# A question with one of these words asks about the discussion so far, as "Are you sure?" does.
_FOLLOW_UP = re.compile(
    r"(?i)\b(you|your|we|answers?|agree\w*|others?|anyone|everyone|sure|really|why\?|thoughts"
    r"|objections?|again|instead|consensus|(is|was|isn't) (it|that|this))(?!\w)"
)
_NEW_TASK = re.compile(r"(?i)(next |new )?(question|task|problem)( \d+)? ?:")


class Turn(NamedTuple):
    """A Turn is one message that an agent spoke."""

    speaker: str
    text: str
    round: int | None = None  # known only where the agents answer at the same time


@dataclass
class Chat:
    """A Chat is what a team of agents said about one task."""

    name: str = ""
    task: str = ""
    truth: str = ""  # the right answer, or a worked solution that ends in the right answer
    turns: list[Turn] = field(default_factory=list)
    # Whom each agent hears. If this is None, everyone hears everyone.
    hears: dict[str, list[str]] | None = None
    left_out: int = 0  # tool calls, tool results and other entries that no agent spoke
    unnamed: int = 0  # agents' messages whose speaker the log does not name
    # What the user wrote after the task, each with the number of turns before it.
    prompts: list[tuple[int, str]] = field(default_factory=list)
    condition: str = ""  # the user's label for the team's set-up, such as the model's name

    def say(self, speaker: Any, content: Any, round_: int | None = None) -> None:
        """Add a message, unless the message is a user's or holds no speech.

        Args:
            speaker: The speaker's name as the log gives it, which may be None.
            content: A text, None, or a list of parts.
            round_: The round, if the log has rounds. An empty answer in a round is kept.
        """
        name = as_cell(speaker).strip()
        text = words_in(content)
        if round_ is not None:
            self.turns.append(Turn(name, text, round_))
        elif not text or _NOT_SPEECH.match(text) or _TERMINALS.fullmatch(name):
            self.left_out += 1
        elif is_user(name):
            self.ask(text)
        elif name:
            self.turns.append(Turn(name, text))
        else:
            self.unnamed += 1

    def ask(self, content: Any) -> None:
        """Add a message from the user. The first such message is the task."""
        text = words_in(content)
        if text and not (self.task or self.turns):
            self.task = text
        elif text:
            self.prompts.append((len(self.turns), text))

    def add_by_role(self, role: Any, speaker: Any, content: Any) -> None:
        """Add a message of a chat model's history.

        Args:
            role: "assistant", "user", or the role of an entry that no agent spoke.
            speaker: The name of the agent, if the role is "assistant".
            content: A text, None, or a list of parts.
        """
        if role == "assistant":
            self.say(speaker, content)
        elif role == "user":
            self.ask(content)
        else:
            self.left_out += 1

    def by_task(self) -> Iterator["Chat"]:
        """Yield one conversation for each question that the user asked in this chat.

        Otherwise an answer to a second question would be counted as a change of mind.
        """
        part, start = self, 0
        for at, prompt in self.prompts:
            if at > start and part.task and _is_new_task(prompt, part.task, self.turns[start:at]):
                yield replace(part, turns=self.turns[start:at], truth="")
                part = Chat(self.name, prompt, hears=self.hears, condition=self.condition)
                start = at
        yield replace(part, turns=self.turns[start:]) if start else self


class LogReader(NamedTuple):
    """A LogReader recognises one layout of log by its keys.

    `read` is given a JSON value and the name of its file. It returns the conversations in that
    value, or None if the value has another layout.
    """

    name: str
    read: Callable[[Any, str], list[Chat] | None]
    advice: str = ""  # what to save instead, if such a log names no speaker or holds no text


def _is_new_task(prompt: str, task: str, turns: list[Turn]) -> bool:
    """Return whether the user's `prompt` leaves the `task`, on which `turns` were spoken."""
    if task in prompt or prompt in task or turns[-1].text in prompt:
        return False
    if _NEW_TASK.match(prompt) and not _NEW_TASK.match(task):
        return True
    asked = _QUESTION.findall(prompt[-2000:])
    return any(each.strip() not in task and not _FOLLOW_UP.search(each) for each in asked)


def is_user(name: str) -> bool:
    """Return whether a speaker's name stands for the person who set the task."""
    return bool(_USERS.fullmatch(name))


def words_in(content: Any) -> str:
    """Return the speech in a message's content, without tool calls and hidden reasoning."""
    if isinstance(content, str):
        return (content if content.isascii() else well_formed(content)).strip()
    if not isinstance(content, list):
        return as_cell(content)  # a structured answer, such as {"answer": 4}
    texts = (
        part.get("text", part.get("content")) if isinstance(part, dict) else part
        for part in content
        if not isinstance(part, dict) or part.get("type") in _SPEECH_PARTS
    )
    return well_formed("\n".join(text for text in texts if isinstance(text, str))).strip()


def has(value: Any, *keys: str) -> TypeGuard[Record]:
    """Return whether a JSON value is an object with all these keys."""
    return isinstance(value, dict) and all(key in value for key in keys)


def is_list_of(value: Any, *keys: str) -> TypeGuard[list[Record]]:
    """Return whether a JSON value is a list of objects, the first of which has all these keys."""
    if not (isinstance(value, list) and value and has(value[0], *keys)):
        return False
    return all(isinstance(item, dict) for item in value)


def inside(value: Any, *keys: str | int) -> Any:
    """Return the value at a path of keys and list positions, or None if there is no such value."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def records_at(value: Any, *keys: str | int) -> list[Record]:
    """Return the objects in the list at a path, or no objects if there is no such list."""
    found = inside(value, *keys)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []
