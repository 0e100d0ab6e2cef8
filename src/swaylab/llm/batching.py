"""Sending calls through a provider's batch API, at half the price.

A call that is not yet answered raises `Deferred`. Once all the work has gone as far as it can, the
deferred calls are sent together, and the work is done again from the ledger.

A batch is recorded before it is created, so whoever opens the folder next can find it. The record
of a batch that may have been billed is dropped only when its results are stored, or when the user
gives the batch up by name.
"""

import json
import secrets
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar, cast

from swaylab.errors import StudyStopped
from swaylab.llm.backends import Backend
from swaylab.llm.base import Transient, Unsupported
from swaylab.llm.batch_apis import (
    BATCH_APIS,
    BatchApi,
    BatchOutcome,
    Ended,
    NotFound,
    NotTaken,
    ResultsNotFound,
)
from swaylab.llm.budget import Budget
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.chat import Acceptance, as_sent
from swaylab.llm.ledger import Asked, Batch, BatchedCall, Ledger, Prepared, failure_record, priced
from swaylab.spec.model_schema import Limits
from swaylab.wording import option

if TYPE_CHECKING:  # the HTTP client is slow to import
    from swaylab.llm.hosted import Hosted

Result = TypeVar("Result")
SETTLES = 10.0  # seconds after which a batch that was being created is sure to be listed
FIRST_WAIT = 0.5  # seconds before a request or a batch is tried again; each further wait doubles
_POLLS = (0.05, 60.0)  # the first and the longest wait for a running batch, in seconds
_LONGEST_QUEUE_WAIT = 600  # seconds
_MOST_REFUSALS = 150  # by a full queue, in a row; the waits then add up to about a day
_MOST_FAILURES = 3  # batches in which one call may fail
_NOT_FOUND_RETRIES = 4  # a new batch or file can take some seconds to appear
_REGROWTH = 4  # how many times larger a batch may be than the last batch that ran


class Deferred(Exception):
    """Deferred means that a call waits for the next batch, and so does the work that made it."""


class Sender(Protocol):
    """A Sender is what the batcher needs of the gate."""

    cards: Mapping[str, ModelInfo]
    limits: Limits
    budget: Budget
    acceptance: dict[str, Acceptance]
    announce: Callable[[str], None]

    def backend(self, model: str) -> Backend:
        """Return the back end of a model."""

    def pause(self, seconds: float) -> None:
        """Wait, or raise as soon as the study is stopped."""


@dataclass
class _BatchSize:
    """A _BatchSize tracks how many calls a provider will take in the batches of one model.

    A provider gives the same answer to a batch that could never fit its queue as to a batch that
    finds the queue full of other work. So a refused batch is first tried again whole, and sizes
    that were cut grow back as soon as a batch has run.
    """

    ceiling: int | None = None  # set by a request that was too large to send
    allowed: int | None = None  # set by a full queue
    last_run: int = 0  # the size of the last batch that ran
    refusals: int = 0  # by a full queue, since then

    @property
    def most(self) -> int | None:
        """The most calls to send at once, or None for all of them."""
        return min(filter(None, (self.ceiling, self.allowed)), default=None)

    def ran(self, calls: int) -> None:
        """Note that a batch of so many calls was run."""
        self.refusals = 0
        if calls >= (self.allowed or 0):
            self.last_run = calls
            self.allowed = self.allowed and _REGROWTH * calls

    def refused(self, calls: int) -> None:
        """Note that the queue had no room for a batch of so many calls."""
        self.refusals += 1
        if self.allowed and calls > self.last_run > 0:
            self.allowed = self.last_run
        elif self.refusals > 1:
            self.allowed = max(calls // 2, 1)


class Batcher:
    """A Batcher gathers deferred calls, sends them in batches, and stores the results."""

    def __init__(self, sender: Sender, ledger: Ledger) -> None:
        self._sender = sender
        self._ledger = ledger
        batches = [batch for batch in ledger.batches() if batch.model in sender.cards]
        self._open = [batch for batch in batches if batch.files is None]
        self._undeleted = [batch for batch in batches if batch.files is not None]
        # The next four collections know each call by its key in the ledger.
        self._sent = {call.key for batch in self._open for call in ledger.batched(batch)}
        self._waiting: dict[str, Asked] = {}
        self._direct: set[str] = set()  # calls that must find out which settings a model takes
        self._failures = Counter[str]()
        self._sizes: dict[str, _BatchSize] = defaultdict(_BatchSize)  # by model
        self._lock = threading.Lock()

    @property
    def active(self) -> bool:
        """Whether any call may have to wait. A direct run also waits for a batch already sent."""
        return self._sender.limits.batch or bool(self._open)

    def defer(self, asked: Asked) -> None:
        """Raise `Deferred`, unless the call is to be made directly."""
        key, card, _, call, _ = asked
        wanted = self._sender.limits.batch and card.provider.batches and call.purpose != "probe"
        if key in self._sent or (wanted and key not in self._direct):
            with self._lock:
                self._waiting[key] = asked
            raise Deferred

    def tidy(self) -> None:
        """Delete what earlier batches left with a provider, and give up the batch that is named."""
        for batch in self._undeleted:
            self._delete_files(batch)
        for batch in list(self._open):
            if self._sender.limits.abandon_batch in (batch.name, batch.id or batch.name):
                self._abandon(batch)

    def flush(self) -> None:
        """Send the deferred calls, wait for every open batch, and store the results.

        Batches from an earlier sitting are collected before anything new is paid for. Calls that
        are not sent now are deferred again when the work is repeated.
        """
        if not self._open:
            by_model = defaultdict(list)
            for waiting in self._waiting.values():
                by_model[waiting.card.name].append(waiting)
            for model, calls in by_model.items():
                self._send(model, calls)
        stops = []
        for batch in list(self._open):
            try:
                self._store(batch, self._collect(batch))
            except StudyStopped as stop:
                stops.append(stop)
        self._waiting.clear()
        if stops:
            raise stops[0]

    def _api(self, model: str) -> BatchApi:
        backend = cast("Hosted", self._sender.backend(model))
        return BATCH_APIS[self._sender.cards[model].provider.protocol](backend)

    def _send(self, model: str, calls: list[Asked]) -> None:
        """Put as many of a model's calls into batches as the caps and the provider allow."""
        sender = self._sender
        api = self._api(model)
        size = self._sizes[model]
        if size.refusals:
            wait = min(FIRST_WAIT * 2 ** (size.refusals - 1), _LONGEST_QUEUE_WAIT)
            sender.announce(f"The batch queue of {model} is full. Trying again in {wait:g} s.")
            sender.pause(wait)
        part: list[Prepared] = []
        part_bytes = 0
        for asked in calls[: size.most]:
            _, card, request, call, _ = asked
            reserved = sender.budget.commit(card, request, first=not (self._open or part))
            if reserved is None:
                break
            rejected = sender.acceptance[model].rejected
            # A batch's calls are too far apart for a cache to last, so no prompt is marked.
            request = replace(as_sent(card, request, call.attempt), lasting=())
            body, details = api.backend.prepared(request, rejected, batched=True)
            call_bytes = len(json.dumps(body)) + 200
            if part and (len(part) == api.most_calls or part_bytes + call_bytes > api.most_bytes):
                self._create(model, part)
                part = []
                part_bytes = 0
            part.append(Prepared(asked, reserved, body, details))
            part_bytes += call_bytes
        if part:
            self._create(model, part)

    def _create(self, model: str, calls: Sequence[Prepared]) -> None:
        """Record one batch, and then ask the provider to create it."""
        api = self._api(model)
        name = f"swaylab-{secrets.token_hex(8)}"
        batch = Batch(name, model, time.time(), requested=False, account=api.backend.account(name))
        self._ledger.begin_batch(batch, calls)
        self._open.append(batch)
        self._sent |= {call.key for call in self._ledger.batched(batch)}
        bodies = {f"{name}-{at}": call.body for at, call in zip(batch.entries, calls, strict=True)}
        file = None
        try:
            file = api.upload(name, bodies)
            batch.since = time.time()
            batch.requested = True
            self._ledger.note_batch(batch)
            batch.id = api.create(name, bodies, file)
        except (NotTaken, StudyStopped) as error:
            outcome = error.outcome if isinstance(error, NotTaken) else BatchOutcome.REFUSED
            self._store(batch, Ended(outcome, str(error), files=(file,) if file else ()))
        except Transient as error:  # the batch may exist all the same, and is looked for later
            self._sender.pause(error.wait or 0)
        else:
            self._ledger.note_batch(batch)
            self._sender.announce(
                f"Sent a batch of {len(calls):,} calls to {model} ({batch.id}). "
                "You can stop, and come back."
            )

    def _collect(self, batch: Batch) -> Ended:
        """Wait for a batch to end. If it is out of reach, stop the study and keep the record."""
        api = self._api(batch.model)
        try:
            return self._await_end(api, batch.id) if batch.id else self._find_lost(api, batch)
        except ResultsNotFound as error:
            problem = f"{error.cause} The results of an ended batch cannot be downloaded."
        except NotFound as error:
            problem = (
                f"{error.cause} The key in {api.backend.card.key_variable} cannot see an open "
                "batch. Use the key, project and address that sent it. (A provider also deletes "
                "results after about 30 days.)"
            )
        except StudyStopped as error:
            self._sender.pause(0)  # if the study itself was stopped, raise that unchanged
            problem = str(error)
        give_up = option("set", f"limits.abandon_batch={batch.id or batch.name}")
        raise StudyStopped(
            f"{problem} The batch of {len(batch.entries):,} calls stays on record. To give it up, "
            f"and pay for those calls again, use {give_up}."
        )

    def _find_lost(self, api: BatchApi, batch: Batch) -> Ended:
        """Look for a batch whose id was never heard, and wait for the batch if it exists."""
        for candidate in self._candidates(api, batch) if batch.requested else ():
            if api.keeps_names:
                batch.id = candidate
                self._ledger.note_batch(batch)
            try:
                ended = self._await_end(api, candidate)
            except NotFound as error:
                if batch.id or isinstance(error, ResultsNotFound):
                    raise
                continue  # somebody else's batch, which they have deleted meanwhile
            if all(custom_id.startswith(batch.name) for custom_id in ended.answers):
                return ended
        if batch.requested and not self._same_account(batch):
            raise NotFound(f"{batch.model} does not list a batch that was sent with another key.")
        problem = "Its batch could not be created."
        return Ended(BatchOutcome.NOT_CREATED, problem, files=self._uploads(batch))

    def _same_account(self, batch: Batch) -> bool:
        return batch.account in (None, self._api(batch.model).backend.account(batch.name))

    def _uploads(self, batch: Batch) -> tuple[str, ...]:
        """Return the ids of the files that were uploaded for a batch, if they can be listed."""
        with suppress(Transient, StudyStopped):
            return tuple(self._api(batch.model).uploads(batch.name))
        return ()

    def _candidates(self, api: BatchApi, batch: Batch) -> Iterator[str]:
        """Yield the ids that a lost batch may have, and then any that are listed late."""
        list_them = partial(api.candidates, batch.name, len(batch.entries), batch.since)
        first = self._retrying(list_them)
        yield from first
        self._sender.pause(batch.since + SETTLES - time.time())
        yield from (each for each in self._retrying(list_them) if each not in first)

    def _await_end(self, api: BatchApi, batch_id: str) -> Ended:
        wait, longest = _POLLS
        while (ended := self._retrying(partial(api.ended, batch_id))) is None:
            self._sender.pause(wait)
            wait = min(1.5 * wait, longest)
        return ended

    def _retrying(self, send: Callable[[], Result]) -> Result:
        """Send a request that costs nothing to repeat, trying again after passing failures."""
        retries = self._sender.limits.retries
        failures = 0
        while True:
            try:
                return send()
            except Transient as error:
                failures += 1
                if isinstance(error, NotFound) and failures > min(retries, _NOT_FOUND_RETRIES):
                    raise
                if failures > retries:
                    raise StudyStopped(f"{error.cause} Tried {failures} times.") from None
                self._sender.pause(error.wait or min(FIRST_WAIT * 2 ** (failures - 1), 30))

    def _abandon(self, batch: Batch) -> None:
        """Give a batch up. If it is within reach, keep any results, or else try to cancel it."""
        api = self._api(batch.model)
        ended = None
        with suppress(Transient, NotTaken, StudyStopped):
            if batch.id and not (ended := api.ended(batch.id)):
                api.cancel(batch.id)
        if ended:
            with suppress(StudyStopped):  # the user has already chosen to go on without the batch
                self._store(batch, ended)
            return
        self._sender.announce(
            f"Gave up the batch {batch.id or batch.name}. Its calls still count against the caps, "
            "and its results may stay with the provider."
        )
        problem = "Its batch was given up."
        self._store(batch, Ended(BatchOutcome.ABANDONED, problem, files=self._uploads(batch)))

    def _store(self, batch: Batch, ended: Ended) -> None:
        """Record the fate of each call and close the batch. Raise if the study must then stop."""
        calls = self._ledger.batched(batch)
        keys = {call.key for call in calls}
        self._sent -= keys
        never_run = []
        stop = None
        for call in calls:
            answered = ended.answers.get(f"{batch.name}-{call.entry}")
            if not answered and ended.outcome not in (BatchOutcome.RAN, BatchOutcome.ABANDONED):
                never_run.append(call)
                self._failures[call.key] += ended.outcome is BatchOutcome.NOT_CREATED
                continue
            try:
                self._store_call(batch, call, ended)
            except StudyStopped as error:
                stop = stop or error
            except Unsupported:  # one call finds out directly which settings the model takes
                if not self._direct & keys:
                    self._direct.add(call.key)
            except Transient as error:
                self._failures[call.key] += 1
                if self._failures[call.key] >= _MOST_FAILURES:
                    stop = stop or _failed_too_often(error.cause)
        self._ledger.withdraw(call.entry for call in never_run)
        self._sender.budget.withdraw([call.reserved for call in never_run])
        batch.files = list(ended.files)
        self._ledger.note_batch(batch)
        self._open.remove(batch)
        self._delete_files(batch)
        self._react(batch, ended, len(never_run))
        if any(self._failures[call.key] >= _MOST_FAILURES for call in never_run):
            stop = stop or _failed_too_often(ended.problem)
        if stop:
            raise stop

    def _react(self, batch: Batch, ended: Ended, never_run: int) -> None:
        """Set the size of the next batch, or raise if no batch may follow unasked."""
        calls = len(batch.entries)
        size = self._sizes[batch.model]
        match ended.outcome:
            case BatchOutcome.RAN:
                size.ran(calls)
            case BatchOutcome.TOO_LARGE if calls > 1:
                size.ceiling = calls // 2
            case BatchOutcome.QUEUE_FULL if size.refusals < _MOST_REFUSALS:
                size.refused(calls)
            case BatchOutcome.TOO_LARGE | BatchOutcome.QUEUE_FULL | BatchOutcome.REFUSED:
                raise StudyStopped(f"A batch for {batch.model} was refused. {ended.problem}")
            case BatchOutcome.CANCELLED:
                raise StudyStopped(
                    f"The batch {batch.id or batch.name} of {batch.model} was cancelled at the "
                    f"provider. {calls - never_run:,} of its {calls:,} calls had finished and are "
                    "kept. The others are sent only if you start the study again."
                )

    def _store_call(self, batch: Batch, call: BatchedCall, ended: Ended) -> None:
        """Record one call's reply; or record its failure, and raise that failure."""
        budget = self._sender.budget
        answer = ended.answers.get(f"{batch.name}-{call.entry}")
        try:
            if answer is None:
                raise Transient(ended.problem, billed=ended.outcome is BatchOutcome.ABANDONED)
            reply = self._api(batch.model).backend.reply_in(answer, call.details | {"batch": True})
        except (Transient, Unsupported, StudyStopped) as error:
            owed = call.reserved if isinstance(error, Transient) and error.billed else 0.0
            budget.adjust(batch.model, owed - call.reserved, None)
            self._ledger.ended(call.entry, *failure_record(error), owed)
            raise
        reply = priced(self._sender.cards[batch.model], reply)
        owed = call.reserved if reply.cost is None else reply.cost
        budget.adjust(batch.model, owed - call.reserved, reply.cost)
        waiting = self._waiting.get(call.key)
        self._ledger.ended(call.entry, waiting.verdict(reply) if waiting else "ok", reply, owed)

    def _delete_files(self, batch: Batch) -> None:
        """Delete a stored batch's data at the provider. After a failure, the next sitting tries."""
        api = self._api(batch.model)

        def delete(file: str) -> None:
            try:
                api.delete(file)
            except NotFound:  # the file is already deleted, unless this key merely cannot see it
                if not self._same_account(batch):
                    raise StudyStopped("They were made with another key.") from None

        try:
            for file in batch.files or ():
                self._retrying(partial(delete, file))
        except StudyStopped as error:
            self._sender.announce(f"The provider still holds the files of a batch. {error}")
        else:
            self._ledger.note_batch(batch, done=True)


def _failed_too_often(cause: str) -> StudyStopped:
    return StudyStopped(f"A call failed in {_MOST_FAILURES} batches. {cause}")
