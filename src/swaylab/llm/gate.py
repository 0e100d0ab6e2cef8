"""The one gate that every call passes: the record, the caps, the pace and the retries."""

import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

from swaylab.errors import InputError, StudyStopped
from swaylab.io.text import well_formed
from swaylab.llm.acceptance import Acceptance
from swaylab.llm.backends import Backend, job, open_backend
from swaylab.llm.base import (
    Aborted,
    Reply,
    Request,
    Throttled,
    TimedOut,
    Transient,
    Unreachable,
    Unsupported,
)
from swaylab.llm.batching import Batcher, BatchLedger, Deferred, Waiting
from swaylab.llm.budget import Budget, Spent
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.local.processor import cores
from swaylab.llm.local.source import Ability
from swaylab.llm.pace import Pace
from swaylab.llm.providers import OWN
from swaylab.spec.model_schema import Limits
from swaylab.wording import option

Item = TypeVar("Item")
Result = TypeVar("Result")
_LONGEST_WAIT = 600  # seconds; a server that asks for more is out of quota in all but name
_MOST_PATIENT = 8  # times the time-out
_INSTANT = 0.002  # seconds
_STREAK = 50  # instant replies in a row, after which threads would only slow the work
_QUEUED = 8  # calls handed to an embedded model at once, so that it is never idle


class Call(NamedTuple):
    """Which call this is. Asked again, the same call is answered from the record."""

    run: int | None = None
    round: int | None = None
    agent: int | None = None
    purpose: str = ""
    attempt: int = 0


class Caller(Protocol):
    """What a role needs of the gate. Whatever only counts calls stands in for it."""

    def job(self, model: str) -> Ability:
        """What a model can do."""

    def room(self, model: str) -> int | None:
        """How many tokens a prompt and its reply may take, if that is known."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Do work that calls models, for each item."""

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """One reply. `verdict` gives its status for the record."""


class Ledger(BatchLedger, Protocol):
    """Where calls are recorded, before they are sent and when they end."""

    def recall(self, call: Call, request: Request, card: ModelInfo) -> Reply | None:
        """The stored reply to this very call, if there is one."""

    def sending(self, call: Call, request: Request, card: ModelInfo, reserved: float) -> int:
        """Record a call before it is sent, and give its entry."""

    def totals(self) -> Spent:
        """What has been spent."""

    def replies(self) -> Iterable[tuple[str, dict[str, Any]]]:
        """The model and details of stored replies, which say what each model accepts."""


class Gate:
    """Every call passes here: the record, the caps, the pace and the retries."""

    def __init__(
        self,
        cards: Mapping[str, ModelInfo],
        limits: Limits,
        ledger: Ledger | None = None,
        own: Mapping[str, Backend] | None = None,
        opener: Callable[[ModelInfo], Backend] | None = None,
    ) -> None:
        """`opener` puts the models elsewhere, as on a cluster."""
        self.cards = cards
        self.limits = limits
        self._ledger = ledger
        self._backends = dict(own or {})
        self._opener = opener or open_backend
        self._jobs = {name: job(card) for name, card in cards.items() if name not in self._backends}
        self._rooms = {name: card.holds for name, card in cards.items()}
        self.acceptance = {name: Acceptance() for name in cards}
        for name, details in ledger.replies() if ledger else ():
            self.acceptance.get(name, Acceptance()).learn(details)
        self.budget = Budget(limits, ledger.totals() if ledger else Spent(), self.check)
        self.unpriced = [name for name, card in cards.items() if card.price(1, 1) is None]
        if limits.budget is not None:
            require_prices(self.unpriced)
        self.abandoned = False  # whether calls in flight are no longer waited for
        self._opening = threading.Lock()
        self._stopped = threading.Event()
        self._reason: BaseException | None = None
        self._paces = {}
        for name, card in cards.items():
            in_process = card.provider.embedded and opener is None
            most = max(_QUEUED, card.threads or cores()) if in_process else limits.concurrency
            self._paces[name] = Pace(most, limits.requests_per_minute, self.check)
        self._threads = ThreadPoolExecutor(2 * max(limits.concurrency, _QUEUED), "swaylab-call")
        self.announce: Callable[[str], None] = lambda _: None  # is told of each batch
        self.batcher = Batcher(self, ledger) if ledger else None
        self._streak = 0
        self._gathering = False  # whether work that is deferred will be done again

    def job(self, model: str) -> Ability:
        """What a model can do."""
        return self._jobs.get(model, "generate")

    def room(self, model: str) -> int | None:
        """How many tokens a prompt and its reply may take, if that is known."""
        return self._rooms.get(model)

    def stop(self, reason: BaseException) -> None:
        """Send nothing more. Calls in flight still finish and are recorded."""
        self._reason = self._reason or reason
        self._stopped.set()

    def stopped(self) -> bool:
        """Whether nothing more is to be sent."""
        return self._stopped.is_set()

    def check(self) -> None:
        """Raise whatever has stopped it."""
        if self._reason is not None:
            raise self._reason

    def pause(self, seconds: float) -> None:
        """Wait, unless it is stopped."""
        self._stopped.wait(max(seconds, 0))
        self.check()

    def close(self) -> None:
        """End its threads. Calls in flight finish, unless they were abandoned."""
        self._threads.shutdown(wait=not self.abandoned, cancel_futures=True)

    def backend(self, model: str) -> Backend:
        """A model's, which is opened on first use."""
        if model not in self._backends:
            with self._opening:
                if model not in self._backends:
                    self._backends[model] = self._opener(self.cards[model])
        return self._backends[model]

    def map(
        self,
        work: Callable[[Item], Result],
        items: Iterable[Item],
        threads: ThreadPoolExecutor | None = None,
    ) -> list[Result]:
        """Do work that calls models side by side. The first failure stops the rest.

        Work that waits for a batch is done again after it, by the outermost `map`. Work that maps
        in its turn needs `threads` of its own.
        """

        def guarded(item: Item) -> Result:
            try:
                self.check()
                return work(item)
            except Deferred:
                raise
            except BaseException as error:
                self.stop(error)
                raise

        items = list(items)
        done: list[Result] = []
        # The outermost work always leaves this thread free to take an interrupt.
        while self._gathering and self._streak >= _STREAK and len(done) < len(items):
            done.append(guarded(items[len(done)]))
        todo = dict(enumerate(items[len(done) :]))
        futures: dict[int, Future[Result]] = {}
        outermost = not self._gathering
        while todo:
            self._gathering = True
            try:
                futures |= {at: (threads or self._threads).submit(guarded, todo[at]) for at in todo}
                self.finish([futures[at] for at in todo])
            finally:
                self._gathering = not outermost
            todo = {at: item for at, item in todo.items() if futures[at].exception()}
            if todo and not (outermost and self.batcher):
                raise Deferred
            if todo and self.batcher:
                self.batcher.flush()
        return done + [future.result() for future in futures.values()]

    def finish(self, futures: Sequence[Future[Any]]) -> None:
        """Wait for work, through one interrupt, and raise whatever stopped it."""
        interrupted = False
        while futures and not self.abandoned:
            try:  # an endless wait can sleep through a signal
                futures = list(wait(futures, timeout=1).not_done)
            except KeyboardInterrupt as interrupt:
                self.abandoned = self.abandoned or interrupted
                interrupted = True
                self.stop(interrupt)
        self.check()

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """One reply, through any passing failures. `verdict` gives its status for the record."""
        if self._ledger and (reply := self._ledger.recall(call, request, self.cards[model])):
            return reply
        if self.batcher and self.batcher.active:
            if not self._gathering:
                return self.map(lambda _: self.ask(model, request, call, verdict), [None])[0]
            self.batcher.defer(Waiting(self.cards[model], request, call, verdict))
        pace = self._paces[model]
        acceptance = self.acceptance[model]
        failures = 0
        self.backend(model)
        while True:
            with pace.slot() as sent:
                try:
                    reply = self._negotiate(model, request, call, verdict, acceptance.rejected)
                except Unsupported as refusal:  # of a setting that it has taken before
                    failure = Transient(
                        f"{refusal.cause} Earlier calls had that setting, so it stays."
                    )
                except Transient as error:
                    failure = error
                    if isinstance(error, Throttled):
                        pace.throttled(sent, error.wait)
                    if isinstance(error, TimedOut):  # or a slow model would be paid again and again
                        request = replace(
                            request, patience=min(2 * request.patience, _MOST_PATIENT)
                        )
                    if isinstance(error, Aborted) and failures and request.seed:
                        request = replace(request, seed=request.seed - 1)  # this one may cause it
                except StudyStopped as error:
                    if self._ledger:  # before the slot is free for the study's next call
                        self.stop(error)
                    raise
                else:
                    pace.succeeded()
                    return reply
            self.check()
            failures += 1
            # A wrong address should not take minutes to report.
            nobody_there = call.purpose == "probe" and isinstance(failure, Unreachable)
            patience = min(self.limits.retries, 2) if nobody_there else self.limits.retries
            if failures > patience or (failure.wait or 0) > _LONGEST_WAIT:
                asked = (
                    f" It asks for a wait of {failure.wait:,.0f} s."
                    if (failure.wait or 0) >= 1
                    else ""
                )
                raise StudyStopped(f"{failure.cause} Tried {failures} times.{asked}")
            backoff = min(0.25 * 2**failures, 30) * random.uniform(0.5, 1)
            self._stopped.wait(backoff if failure.wait is None else failure.wait)

    def _negotiate(
        self,
        model: str,
        request: Request,
        call: Call,
        verdict: Callable[[Reply], str],
        without: frozenset[str],
    ) -> Reply:
        """Send a call, leaving out the fewest further settings with which the model takes it."""
        try:
            return self._send(model, request, call, verdict, without)
        except Unsupported as refusal:
            # Where the error names its setting, the next error may name another.
            named = len(refusal.suspects) == 1
            for remedy in self.acceptance[model].remedies(refusal.suspects):
                with suppress(Unsupported):
                    send = self._negotiate if named else self._send
                    return send(model, request, call, verdict, without | remedy)
            raise

    def _send(
        self,
        model: str,
        request: Request,
        call: Call,
        verdict: Callable[[Reply], str],
        without: frozenset[str],
    ) -> Reply:
        card = self.cards[model]
        worst = self.budget.reserve(card, request)
        request = self.as_sent(card, request, call)
        owed = 0.0
        entry = None
        status = "failed"
        reply = Reply("")
        instant = False
        try:
            entry = self._ledger.sending(call, request, card, worst) if self._ledger else None
            owed = worst
            began = time.monotonic()
            reply = self.priced(card, self.backend(model).complete(request, without))
            instant = time.monotonic() - began < _INSTANT
            # One slow reply may be a pause of this process, so it takes a few to end a streak.
            self._streak = min(self._streak + 1, 4 * _STREAK) if instant else self._streak // 2
            owed = worst if reply.cost is None else reply.cost
            self.acceptance[model].learn(reply.details)
            status = verdict(reply)
            return reply
        except (Transient, Unsupported, StudyStopped) as error:
            owed = worst if isinstance(error, Transient) and error.billed else 0.0
            status, reply = self.failure(error)
            raise
        finally:
            self.budget.settle(model, worst, owed, reply.cost)
            if self._ledger and entry is not None:
                self._ledger.ended(entry, status, reply, owed, instant)

    @staticmethod
    def as_sent(card: ModelInfo, request: Request, call: Call) -> Request:
        """A schema that a model is not known to take is kept for a retry."""
        unsure = call.attempt == 0 and card.spec.structured is None and card.provider is not OWN
        return replace(request, schema=None) if unsure else request

    @staticmethod
    def priced(card: ModelInfo, reply: Reply, share: float = 1) -> Reply:
        """With its cost, which is this share of the listed one unless the provider states it."""
        cost = reply.cost
        if cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
            cache_use = (reply.details.get("cached", 0), reply.details.get("stored", 0))
            cost = card.price(reply.input_tokens, reply.output_tokens, *cache_use)
            cost = cost and cost * share
        return replace(reply, text=well_formed(reply.text), cost=cost)

    @staticmethod
    def failure(error: Transient | Unsupported | StudyStopped) -> tuple[str, Reply]:
        """The status and the reply under which a call that failed is recorded."""
        cause = str(error) if isinstance(error, StudyStopped) else error.cause
        status = "unsupported" if isinstance(error, Unsupported) else "failed"
        return status, Reply("", details={"error": well_formed(cause)})


def require_prices(unpriced: Sequence[str]) -> None:
    """Refuse a budget where any of these models has no price."""
    if unpriced:
        model = unpriced[0]
        raise InputError(
            f"The price of {model} is unknown, so a budget cannot hold. Set input_price and "
            f'output_price under [models."{model}"], in US dollars a million tokens, or use '
            f"{option('max-calls')}."
        )
