"""What is recorded about calls and batches, and the interface of the store that records it.

The gate and the batcher both write to the ledger. `runner/store/calls.py` implements it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

from swaylab.errors import StudyStopped
from swaylab.io.text import well_formed
from swaylab.llm.base import Reply, Request, Transient, Unsupported
from swaylab.llm.catalog import ModelInfo


class Call(NamedTuple):
    """A Call identifies one use of a model. A repeated call is answered from the ledger.

    Args:
        run: The number of the run that asks, or None for a call that serves all runs.
        round: The round in which the call is made.
        agent: The position of the agent whom the call is for.
        purpose: What tells this call from the agent's other calls in the round.
        attempt: How many unusable replies this call has had.
        who: The agent's id, with the seed of the run's draws. Where two runs make the same request
            with the same `who`, one reply serves both runs. Without `who`, no other run is served.
        guest: For a host, the guest whose conversation the prompt recalls.
    """

    run: int | None = None
    round: int | None = None
    agent: int | None = None
    purpose: str = ""
    attempt: int = 0
    who: tuple[int, str] | None = None
    guest: int | None = None

    @property
    def repeats(self) -> bool:
        """Whether the call does an earlier call's work again, as a retry or for a further draft."""
        return self.attempt > 0 or ", draft " in self.purpose


class Spent(NamedTuple):
    """Spent is what the calls of a results folder have come to so far."""

    calls: int = 0
    money: float = 0.0  # the most that the calls can have cost, in US dollars
    dearest: Mapping[str, float] = {}  # the highest bill from each model


class Asked(NamedTuple):
    """Asked holds all that the gate knows about one call."""

    key: str  # the digest by which the ledger knows the call
    card: ModelInfo
    request: Request
    call: Call
    verdict: Callable[[Reply], str]  # gives the status under which a reply is recorded


class Recalled(NamedTuple):
    """Recalled is a reply that the ledger already held."""

    reply: Reply
    shared: bool  # whether the reply was paid for by another run


class Prepared(NamedTuple):
    """A Prepared call is ready to be put into a batch."""

    asked: Asked
    reserved: float  # the most that the call can cost, in US dollars
    body: dict[str, Any]  # what is sent
    details: dict[str, Any]  # what is recorded of its settings


class BatchedCall(NamedTuple):
    """A BatchedCall is the ledger's record of a call that waits in a batch."""

    entry: int
    key: str
    reserved: float
    details: dict[str, Any]


@dataclass
class Batch:
    """A Batch is on record from before it is created until the provider has deleted its data."""

    name: str  # swaylab's own, which begins the custom id of each call
    model: str
    since: float  # when its creation was asked for, in seconds since 1970
    entries: list[int] = field(default_factory=list)  # of its calls, in the ledger
    id: str | None = None  # the provider's, once that has been heard
    files: list[str] | None = None  # what the provider must delete; None until results are stored
    requested: bool = True  # False while the provider cannot yet have created the batch
    account: str | None = None  # a short digest of the key and address that sent it


class Ledger(Protocol):
    """A Ledger records each call before it is sent, and again when it ends."""

    def key(self, call: Call, request: Request, card: ModelInfo) -> str:
        """Return the digest by which a call is known.

        Args:
            call: Which call this is.
            request: What is asked.
            card: The model that is asked.
        """

    def recall(self, asked: Asked) -> Recalled | None:
        """Return the stored reply to a call, if there is one, and note which run has used it."""

    def sending(self, asked: Asked, reserved: float) -> int:
        """Record a call and the most that it can cost, and return the number of its entry."""

    def ended(
        self, entry: int, status: str, reply: Reply, reserved: float, instant: bool = False
    ) -> None:
        """Record how a call ended.

        Args:
            entry: The number that `sending` returned.
            status: A word such as "ok", "refused" or "failed".
            reply: The reply, or an empty one whose details hold the error.
            reserved: The US dollars that the call counts for against the budget.
            instant: Whether the reply came at once. If it was also free, no disk is waited for.
        """

    def run_ended(self, run: int) -> None:
        """Free whatever was kept in memory for a run's later calls."""

    def totals(self) -> Spent:
        """Return what has been spent."""

    def replies(self) -> Iterable[tuple[str, dict[str, Any]]]:
        """Return the model and details of recent replies, which show what each model accepts."""

    def batches(self) -> list[Batch]:
        """Return the batches that are still on record."""

    def begin_batch(self, batch: Batch, calls: Sequence[Prepared]) -> None:
        """Record a batch together with all of its calls, in one transaction."""

    def note_batch(self, batch: Batch, done: bool = False) -> None:
        """Record a batch's present state, or take the batch off the record if it is `done`."""

    def batched(self, batch: Batch) -> list[BatchedCall]:
        """Return the calls of a batch that have not ended."""

    def withdraw(self, entries: Iterable[int]) -> None:
        """Remove batched calls that the provider never ran, so that they count against no cap."""


def priced(card: ModelInfo, reply: Reply) -> Reply:
    """Return a reply as it is recorded: with its cost, and with text that can be stored."""
    return replace(reply, text=well_formed(reply.text), cost=card.cost_of(reply))


def failure_record(error: Transient | Unsupported | StudyStopped) -> tuple[str, Reply]:
    """Return the status and the empty reply under which a failed call is recorded."""
    cause = str(error) if isinstance(error, StudyStopped) else error.cause
    status = "unsupported" if isinstance(error, Unsupported) else "failed"
    return status, Reply("", details={"error": well_formed(cause)})
