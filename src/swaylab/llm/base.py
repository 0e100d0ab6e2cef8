"""The model interface, and the ways in which a call can fail."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Protocol


class Role(StrEnum):
    """A Role says what a model is asked to do in a call. Each equals its name in lower case."""

    GENERATOR = "generator"  # writes what an agent says
    SELF_REPORT = "self_report"  # rates its own view, as the speaker
    RESPONDENT = "respondent"  # answers a private question, as the agent
    CODER = "coder"  # answers a question about an utterance
    APPRAISER = "appraiser"  # turns a text into evidence
    JUDGE = "judge"  # reads an LLM agent's opinion in its message
    READER = "reader"  # finds which listed argument a text makes
    EMBEDDER = "embedder"  # places a text among those of like meaning

    @property
    def speaks(self) -> bool:
        """Whether the model stands in for an agent, and does not read another's text."""
        return self in (Role.GENERATOR, Role.SELF_REPORT, Role.RESPONDENT)

    @property
    def key(self) -> str:
        """The study's key that chooses the model."""
        chosen_by = {Role.CODER: Role.JUDGE, Role.EMBEDDER: Role.READER}
        return f"channel.{Role.GENERATOR if self.speaks else chosen_by.get(self, self)}"


@dataclass(frozen=True, kw_only=True)
class Request:
    """A Request is what a model is asked in one call.

    Args:
        role: Equal to "generator", "self_report", "respondent", "appraiser", "judge", "coder" or
            "reader". A respondent answers a private question, and a coder one about an utterance.
        messages: Chat turns, each with a `role` and its `content`.
        temperature: For sampling; 0 in the roles that give a score.
        max_tokens: The output limit.
        seed: For sampling. It is the same whenever this call is made again.
        logprobs: Whether token probabilities would be used.
        hypotheses: For an entailment model, which tests them on the message.
        schema: A JSON schema that the answer may follow, in the roles that give a score.
        patience: The call's time limit, as a multiple of `limits.timeout`. A time-out doubles it.
        from_stance: Whether one sentence at a given stance is asked for, and not a free message.
        example: A reply in the form that is asked for, if it is to be parsed. "…" is any text.
        templates: The templates from which the prompt was made, by their keys in the study.
        lasting: Character positions in the last message. The agent's later prompts will repeat
            the text up to each position, so that text is worth caching.

    >>> Request(role="generator", messages=[{"role": "user", "content": "Speak."}]).max_tokens
    64
    """

    role: Role
    messages: list[dict[str, str]]
    temperature: float = 0.0
    max_tokens: int = 64
    seed: int = 0
    logprobs: bool = False
    hypotheses: tuple[str, ...] = ()
    schema: dict[str, Any] | None = None
    patience: int = 1
    from_stance: bool = False
    example: str | None = None
    templates: Mapping[str, str] = field(default_factory=dict)
    lasting: tuple[int, ...] = ()

    @property
    def prompt(self) -> str:
        """The messages as one text.

        >>> Request(role="judge", messages=[{"role": "user", "content": "Score it."}]).prompt
        'Score it.'
        """
        if len(self.messages) == 1:
            return "\n".join([self.messages[0]["content"], *(f"? {h}" for h in self.hypotheses)])
        return "\n".join(f"{turn['role']}: {turn['content']}" for turn in self.messages)


@dataclass(frozen=True)
class Reply:
    """A Reply is what a model said. Only `text` is required.

    Args:
        text: The answer.
        input_tokens, output_tokens: As billed.
        cost: In US dollars, where the provider states it.
        model: The model that answered.
        finish: "stop", "length" if it ran into its limit, or "refusal".
        logprobs: Each token, with the log-probabilities of its alternatives.
        details: Anything else to record, such as the settings applied.

    >>> Reply("0.8", input_tokens=120, output_tokens=3).finish
    'stop'
    """

    text: str
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    model: str | None = None
    finish: str = "stop"
    logprobs: list[tuple[str, dict[str, float]]] | None = None
    details: dict[str, Any] = field(default_factory=dict)


class Model(Protocol):
    """Any object with this method can be a generator, appraiser or judge.

    It is called from several threads at once. A ConnectionError or TimeoutError is retried; any
    other exception stops the study, with everything so far stored.

    >>> class Shrugger:
    ...     def complete(self, request):
    ...         return "I could go either way." if request.role == "generator" else "0.5"
    >>> study = Study("town-hall").set({"channel.generator": "mine", "channel.appraiser": "mine"})
    >>> run(study, "shrugs", models={"mine": Shrugger()}).utterances()["text"][0]
    'I could go either way.'
    """

    def complete(self, request: Request) -> Reply | str:
        """Answer one call, with text or with a `Reply` that adds tokens and cost.

        Args:
            request: The messages and their settings.

        >>> def complete(self, request):
        ...     return Reply("0.5", input_tokens=len(request.prompt.split()), output_tokens=1)
        """


def estimate_tokens(text: str) -> int:
    """Return roughly how many tokens a message takes, at four bytes a token as in English."""
    return math.ceil(len(text.encode()) / 4) + 8


def most_tokens(prompt: str, turns: int = 1) -> int:
    """Return an upper bound on the tokens in a prompt of so many messages, in any language.

    A token is at least one byte, and a chat template adds some tokens to each message.
    """
    return len(prompt.encode()) + 16 * turns + 64


class Transient(Exception):
    """A Transient failure is one that is worth trying again."""

    def __init__(self, cause: str, wait: float | None = None, billed: bool = False) -> None:
        super().__init__(cause, wait, billed)
        self.cause = cause
        self.wait = wait  # seconds that the server asked for
        self.billed = billed  # whether the provider may have charged all the same


class Throttled(Transient):
    """Throttled means that the provider asks for fewer requests."""


class Unreachable(Transient):
    """Unreachable means that no connection was made."""


class TimedOut(Transient):
    """TimedOut means that no whole reply came in time."""


class Aborted(Transient):
    """Aborted means that the model's turn ended in a way that holds no answer."""


class Unsupported(Exception):
    """Unsupported means that the model rejected a setting that a call can do without."""

    def __init__(self, suspects: tuple[str, ...], cause: str) -> None:
        super().__init__(suspects, cause)
        self.suspects = suspects  # the setting that the error names, or else all that it may mean
        self.cause = cause
