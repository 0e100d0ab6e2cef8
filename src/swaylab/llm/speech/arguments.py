"""An argument, and having a generator write some."""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from swaylab.errors import StudyStopped
from swaylab.llm.base import Reply, Request, Role
from swaylab.llm.gate import Call
from swaylab.llm.speech.replies import Said, Status, read_utterance
from swaylab.llm.speech.roles import Roles
from swaylab.spec.topics import Topic

# In the place of an argument's number: none is made, the reader failed, or the one made had been
# debunked for its speaker.
NONE = -1
UNREAD = -2
WITHHELD = -3
_TOKENS = 48
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")


class Argument(NamedTuple):
    """A reason that agents can know and pass on."""

    name: str
    text: str  # empty until a generator has written it
    side: int  # 1 for and −1 against, as the run words its topic
    topic: int = 0  # its topic's first row
    strength: float = 1.0
    place: int = 0  # of its option, if it has one; of three or more, each is `for` its own

    @property
    def row(self) -> int:
        """That of its topic, or of its option."""
        return self.topic + self.place


def written(roles: Roles, topics: Sequence[Topic], arguments: Sequence[Argument]) -> list[Argument]:
    """With a text for each that has none, unlike those before it on its side."""
    done: list[Argument] = []
    for argument in arguments:
        if not argument.text:
            topic = topics[argument.row]
            sides = (topic.for_, topic.against)[:: 1 if argument.place else argument.side]
            before = [a.text for a in done if (a.row, a.side) == (argument.row, argument.side)]
            request = Request(
                role=Role.GENERATOR,
                messages=roles.prompts.argument(sides[0], sides[1], before),
                temperature=roles.spec.temperature,
                max_tokens=_TOKENS,
            )
            call = Call(purpose=f"argument {argument.name}")
            read = partial(_new_line, done)
            said = roles.ask(roles.spec.generator, request, call, read)
            if said.status is not Status.OK:
                raise StudyStopped(
                    f"{roles.spec.generator} wrote no new argument for {sides[0]!r}, but "
                    f"{said.text[:120]!r}. Lower conversation.write_arguments, use another "
                    "generator, or list the arguments."
                )
            argument = argument._replace(text=said.text)
        done.append(argument)
    return done


def _new_line(before: Sequence[Argument], reply: Reply) -> Said:
    said = read_utterance(reply)
    lines = (_BULLET.sub("", line).strip(' *"“”«»') for line in said.text.splitlines())
    taken = {"", *(argument.text.casefold() for argument in before)}
    new = [line for line in lines if line.casefold() not in taken and not line.endswith(":")]
    if said.status is not Status.OK:
        return said
    return Said(Status.OK, new[0]) if new else said._replace(status=Status.UNREADABLE)
