"""The model interface, and the ways in which a call can fail."""

import math
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True, kw_only=True)
class Request:
    """One call to a model. `messages` are chat turns, each with a `role` and its `content`."""

    role: str  # generator, appraiser, judge or self_report
    messages: list[dict[str, str]]
    temperature: float = 0.0
    max_tokens: int = 64
    seed: int = 0
    logprobs: bool = False
    hypotheses: tuple[str, ...] = ()  # for an entailment model, which tests them on the message

    @property
    def prompt(self) -> str:
        """The messages as one text."""
        if len(self.messages) == 1:
            return "\n".join([self.messages[0]["content"], *(f"? {h}" for h in self.hypotheses)])
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in self.messages)


@dataclass(frozen=True)
class Reply:
    """What a model said. Only `text` is required."""

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None  # US dollars, where the provider states it
    model: str | None = None  # the model that answered
    finish: str = "stop"  # or "length", or "refusal"
    logprobs: list[tuple[str, dict[str, float]]] | None = None  # each token and its alternatives
    details: dict[str, Any] = field(default_factory=dict)  # settings applied, cached tokens


class Model(Protocol):
    """Any object with this method can be a generator, appraiser or judge.

    It is called from several threads at once. A ConnectionError or TimeoutError is retried; any
    other exception stops the study, with everything so far stored.
    """

    def complete(self, request: Request) -> Reply | str: ...


def estimate_tokens(text: str) -> int:
    """About four bytes a token, as in English."""
    return math.ceil(len(text.encode()) / 4) + 8


class Transient(Exception):
    """A failure that is worth trying again."""

    def __init__(self, cause: str, wait: float | None = None, billed: bool = False) -> None:
        super().__init__(cause, wait, billed)
        self.cause = cause
        self.wait = wait  # seconds that the server asked for
        self.billed = billed  # whether the provider may have charged all the same


class Throttled(Transient):
    """The provider asks for fewer requests."""


class Unreachable(Transient):
    """No connection was made."""


class Unsupported(Exception):
    """The model rejected the optional setting that is this exception's argument."""
