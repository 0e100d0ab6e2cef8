"""Calls that wait for a provider's batch, at half the price.

A call that is not yet answered raises `Deferred`. Once all the work has gone as far as it can, the
calls are sent together, and the work is done again from the record. A batch is recorded before it
is created, so whoever opens the folder next can find it.
"""

import json
import secrets
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from swaylab.errors import StudyStopped
from swaylab.llm.base import Reply, Request, Transient, Unsupported
from swaylab.llm.batch_apis import BATCH_APIS, BatchApi, Ended, Gone, TooLarge
from swaylab.llm.catalog import BATCH_SHARE, ModelInfo

if TYPE_CHECKING:
    from swaylab.llm.gate import Call, Gate

Result = TypeVar("Result")
SETTLES = 10.0  # seconds after which a batch that was being created is sure to be listed
_POLLS = (0.05, 60.0)  # the first and the longest wait, in seconds
_FAILURES = 3  # batches that a call may be missing from


class Deferred(Exception):
    """A call waits for the next batch, and so does the work that made it."""


class Waiting(NamedTuple):
    """A call that has been asked for."""

    card: ModelInfo
    request: Request
    call: "Call"
    verdict: Callable[[Reply], str]


class BatchedCall(NamedTuple):
    """A call in a batch, as the ledger has it."""

    entry: int
    key: str
    reserved: float
    details: dict[str, Any]


@dataclass
class Batch:
    """What is recorded of one, from before it is created until its files are deleted."""

    name: str
    model: str
    since: float
    entries: list[int] = field(default_factory=list)  # of its calls
    id: str | None = None
    files: list[str] | None = None  # once its results are stored


class BatchLedger(Protocol):
    """Where batches and their calls are recorded."""

    def key(self, call: "Call", request: Request, card: ModelInfo) -> str:
        """What a call is known by."""

    def batches(self) -> list[Batch]:
        """Those that are not done with."""

    def begin_batch(
        self, batch: Batch, calls: Sequence[tuple[Waiting, float, dict[str, Any]]]
    ) -> None:
        """Record a batch and its calls, each with its reservation and settings, or nothing."""

    def note_batch(self, batch: Batch, done: bool = False) -> None:
        """Record what has become of it."""

    def batched(self, batch: Batch) -> list[BatchedCall]:
        """Its calls that have not ended."""

    def ended(
        self, entry: int, status: str, reply: Reply, reserved: float, instant: bool = False
    ) -> None:
        """Record how a call ended."""


class Batcher:
    """Gathers a gate's calls, and sees their batches through."""

    def __init__(self, gate: "Gate", ledger: BatchLedger) -> None:
        self._gate = gate
        self._ledger = ledger
        self._open = [batch for batch in ledger.batches() if batch.model in gate.cards]
        self._sent = {each.key for batch in self._open for each in ledger.batched(batch)}
        self._waiting: dict[str, Waiting] = {}
        self._direct: set[str] = set()  # calls that must find out which settings a model takes
        self._missed = Counter[str]()
        self._most: dict[
            str, int
        ] = {}  # calls at once, for a model that has found a batch too large
        self._lock = threading.Lock()

    @property
    def active(self) -> bool:
        """Whether any call may have to wait. A direct run also waits for what is paid for."""
        return self._gate.limits.batch or bool(self._open)

    def defer(self, waiting: Waiting) -> None:
        """Raise `Deferred`, unless the call is to be made directly."""
        card, request, call, _ = waiting
        key = self._ledger.key(call, request, card)
        wanted = self._gate.limits.batch and card.provider.batches and call.purpose != "probe"
        if key in self._sent or (wanted and key not in self._direct):
            with self._lock:
                self._waiting[key] = waiting
            raise Deferred

    def tidy(self) -> None:
        """Delete the files of batches whose results are stored."""
        for batch in [each for each in self._open if each.files is not None]:
            self._forget(batch)

    def flush(self) -> None:
        """Send the calls that wait, and store the results of every batch that is open."""
        fresh = {key: each for key, each in self._waiting.items() if key not in self._sent}
        for model in dict.fromkeys(each.card.name for each in fresh.values()):
            self._send(model, [each for each in fresh.values() if each.card.name == model])
        stops = [stop for batch in list(self._open) for stop in self._collect(batch)]
        self._waiting.clear()
        if stops:
            raise stops[0]

    def _api(self, model: str) -> BatchApi:
        return BATCH_APIS[self._gate.cards[model].provider.protocol](self._gate.backend(model))  # type: ignore[arg-type]

    def _send(self, model: str, calls: list[Waiting]) -> None:
        """As many as the caps allow. The rest are asked for again once these are paid."""
        gate = self._gate
        api = self._api(model)
        part: list[tuple[Waiting, float, dict[str, Any]]] = []
        bodies: list[dict[str, Any]] = []
        size = 0
        for each in calls[: self._most.get(model)]:
            reserved = gate.budget.commit(each.card, each.request, first=not (self._open or part))
            if reserved is None:
                break
            request = replace(gate.as_sent(each.card, each.request, each.call), lasting=())
            body, details = api.backend.prepared(request, gate.acceptance[model].rejected)
            length = len(json.dumps(body)) + 200
            if part and (len(part) == api.most_calls or size + length > api.most_bytes):
                self._create(api, model, part, bodies)
                part = []
                bodies = []
                size = 0
            part.append((each, reserved, details))
            bodies.append(body)
            size += length
        if part:
            self._create(api, model, part, bodies)

    def _create(
        self, api: BatchApi, model: str, calls: Sequence[Any], bodies: Sequence[dict[str, Any]]
    ) -> None:
        batch = Batch(f"swaylab-{secrets.token_hex(8)}", model, time.time())
        self._ledger.begin_batch(batch, calls)
        self._open.append(batch)
        self._sent |= {each.key for each in self._ledger.batched(batch)}
        named = {f"{batch.name}-{at}": body for at, body in zip(batch.entries, bodies, strict=True)}
        try:
            file = api.upload(batch.name, named)
            batch.since = time.time()
            self._ledger.note_batch(batch)
            batch.id = api.create(batch.name, named, file)
        except (TooLarge, StudyStopped) as error:
            too_large = isinstance(error, TooLarge)
            files = self._patiently(lambda: api.files(batch.name))
            stops = self._store(
                batch, Ended({}, files, str(error) or "It is too large.", too_large)
            )
            if stops or not too_large:
                raise stops[0] if too_large else error from None
        except Transient as error:  # it may exist all the same, and is looked for later
            self._gate.pause(error.wait or 0)
        else:
            self._ledger.note_batch(batch)
            self._gate.announce(
                f"Sent a batch of {len(calls):,} calls to {model}. You can stop, and come back."
            )

    def _collect(self, batch: Batch) -> list[StudyStopped]:
        """Wait for a batch, and store its results. Gives what must then stop the study."""
        api = self._api(batch.model)
        if batch.files is not None:
            self._forget(batch)
            return []
        for candidate in [batch.id] if batch.id else self._candidates(api, batch):
            with suppress(Gone):
                ended = self._awaited(api, candidate)
                if batch.id or all(key.startswith(batch.name) for key in ended.answers):
                    return self._store(batch, ended)
        if batch.id:
            return self._store(batch, Ended({}, [], "Its results are no longer kept."), billed=True)
        files = self._patiently(lambda: api.files(batch.name))
        return self._store(batch, Ended({}, files, "Its batch could not be created."))

    def _candidates(self, api: BatchApi, batch: Batch) -> Iterator[str]:
        def listed() -> list[str]:
            return self._patiently(
                lambda: api.candidates(batch.name, len(batch.entries), batch.since)
            )

        first = listed()
        yield from first
        self._gate.pause(batch.since + SETTLES - time.time())
        yield from (each for each in listed() if each not in first)

    def _awaited(self, api: BatchApi, batch: str) -> Ended:
        wait, longest = _POLLS
        while (ended := self._patiently(lambda: api.ended(batch))) is None:
            self._gate.pause(wait)
            wait = min(1.5 * wait, longest)
        return ended

    def _patiently(self, ask: Callable[[], Result]) -> Result:
        """Through passing failures, for a request that costs nothing to repeat."""
        failures = 0
        while True:
            try:
                return ask()
            except Transient as error:
                failures += 1
                if failures > self._gate.limits.retries:
                    raise StudyStopped(f"{error.cause} Tried {failures} times.") from None
                self._gate.pause(error.wait or min(0.25 * 2**failures, 30))

    def _store(self, batch: Batch, ended: Ended, billed: bool = False) -> list[StudyStopped]:
        calls = self._ledger.batched(batch)
        split = ended.too_large and len(calls) > 1
        if split:
            self._most[batch.model] = len(calls) // 2
        stops = []
        for each in calls:
            try:
                self._end(batch, each, ended, billed)
            except StudyStopped as stop:
                stops.append(stop)
            except Unsupported:
                if not self._direct & {call.key for call in calls}:
                    self._direct.add(each.key)
            except Transient as error:
                self._missed[each.key] += not split
                if self._missed[each.key] >= _FAILURES:
                    stops.append(
                        StudyStopped(f"A call failed in {_FAILURES} batches. {error.cause}")
                    )
        batch.files = ended.files
        self._ledger.note_batch(batch)
        self._forget(batch)
        return stops

    def _end(self, batch: Batch, call: BatchedCall, ended: Ended, billed: bool) -> None:
        """Record one call's reply; or record its failure, and raise that."""
        gate = self._gate
        card = gate.cards[batch.model]
        answer = ended.answers.get(f"{batch.name}-{call.entry}")
        waiting = self._waiting.get(call.key)
        self._sent.discard(call.key)
        try:
            if answer is None:
                raise Transient(ended.problem, billed=billed)
            reply = self._api(batch.model).backend.reply_in(answer, call.details | {"batch": True})
        except (Transient, Unsupported, StudyStopped) as error:
            owed = call.reserved if isinstance(error, Transient) and error.billed else 0.0
            gate.budget.adjust(batch.model, owed - call.reserved, None)
            self._ledger.ended(call.entry, *gate.failure(error), owed)
            raise
        reply = gate.priced(card, reply, BATCH_SHARE)
        owed = call.reserved if reply.cost is None else reply.cost
        gate.budget.adjust(batch.model, owed - call.reserved, reply.cost)
        self._ledger.ended(call.entry, waiting.verdict(reply) if waiting else "ok", reply, owed)

    def _forget(self, batch: Batch) -> None:
        api = self._api(batch.model)
        for file in batch.files or ():
            with suppress(Gone):
                self._patiently(partial(api.delete, file))
        self._ledger.note_batch(batch, done=True)
        self._open.remove(batch)
