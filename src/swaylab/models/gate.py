"""The one gate that every call passes: the record, the caps, the pace and the retries."""

import random
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeVar

from swaylab.errors import InputError, StudyStopped
from swaylab.files.text import well_formed
from swaylab.models.backends import Backend, job, open_backend
from swaylab.models.base import (
    Reply,
    Request,
    Throttled,
    Transient,
    Unreachable,
    Unsupported,
    estimate_tokens,
)
from swaylab.models.budget import Budget, Spent
from swaylab.models.catalog import Card
from swaylab.models.local.processor import cores
from swaylab.models.local.source import Job
from swaylab.models.pace import Pace
from swaylab.study.model_schema import Limits

Item = TypeVar("Item")
Result = TypeVar("Result")
_LONGEST_WAIT = 600  # seconds; a server that asks for more is out of quota in all but name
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

    def job(self, model: str) -> Job: ...

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]: ...

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply: ...


class Ledger(Protocol):
    """Where calls are recorded, before they are sent and when they end."""

    def recall(self, call: Call, request: Request, card: Card) -> Reply | None: ...

    def sending(self, call: Call, request: Request, card: Card, reserved: float) -> int: ...

    def ended(self, entry: int, status: str, reply: Reply, reserved: float) -> None: ...

    def totals(self) -> Spent: ...


class Gate:
    def __init__(
        self,
        cards: Mapping[str, Card],
        limits: Limits,
        ledger: Ledger | None = None,
        own: Mapping[str, Backend] | None = None,
        opener: Callable[[Card], Backend] | None = None,
    ) -> None:
        """`opener` puts the models elsewhere, as on a cluster."""
        self.cards, self.limits, self._ledger = cards, limits, ledger
        self._backends, self._opener = dict(own or {}), opener or open_backend
        self._jobs = {name: job(card) for name, card in cards.items() if name not in self._backends}
        self.rejected: dict[str, frozenset[str]] = dict.fromkeys(cards, frozenset())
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

    def job(self, model: str) -> Job:
        return self._jobs.get(model, "generate")

    def stop(self, reason: BaseException) -> None:
        """Send nothing more. Calls in flight still finish and are recorded."""
        self._reason = self._reason or reason
        self._stopped.set()

    def stopped(self) -> bool:
        return self._stopped.is_set()

    def check(self) -> None:
        if self._reason is not None:
            raise self._reason

    def close(self) -> None:
        self._threads.shutdown(wait=not self.abandoned, cancel_futures=True)

    def backend(self, model: str) -> Backend:
        if model not in self._backends:
            with self._opening:
                if model not in self._backends:
                    self._backends[model] = self._opener(self.cards[model])
        return self._backends[model]

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Do work that calls models side by side. The first failure stops the rest."""

        def guarded(item: Item) -> Result:
            try:
                self.check()
                return work(item)
            except BaseException as error:
                self.stop(error)
                raise

        futures = [self._threads.submit(guarded, item) for item in items]
        self.finish(futures)
        return [future.result() for future in futures]

    def finish(self, futures: Sequence[Future[Any]]) -> None:
        """Wait for work, through one interrupt, and raise whatever stopped it."""
        interrupted = False
        while futures and not self.abandoned:
            try:  # an endless wait can sleep through a signal
                futures = list(wait(futures, timeout=1).not_done)
            except KeyboardInterrupt as interrupt:
                self.abandoned, interrupted = self.abandoned or interrupted, True
                self.stop(interrupt)
        self.check()

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """One reply, through any passing failures. `verdict` gives its status for the record."""
        if self._ledger and (reply := self._ledger.recall(call, request, self.cards[model])):
            return reply
        backend, pace, failures = self.backend(model), self._paces[model], 0
        while True:
            with pace.slot() as sent:
                try:
                    reply = self._send(backend, model, request, call, verdict)
                except Unsupported as refusal:
                    self.rejected[model] |= {refusal.args[0]}
                    continue
                except Transient as error:
                    failure = error
                    if isinstance(error, Throttled):
                        pace.throttled(sent, error.wait)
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

    def _send(
        self,
        backend: Backend,
        model: str,
        request: Request,
        call: Call,
        verdict: Callable[[Reply], str],
    ) -> Reply:
        card = self.cards[model]
        _check_fits(card, request)
        worst, without = self.budget.reserve(card, request), self.rejected[model]
        if call.attempt == 0 and not card.spec.structured:
            without |= {"response_format"}  # not known to be offered, so kept for a second try
        owed, entry = 0.0, None
        status, reply = "failed", Reply("")
        try:
            entry = self._ledger.sending(call, request, card, worst) if self._ledger else None
            owed = worst
            reply = _priced(card, backend.complete(request, without))
            owed = worst if reply.cost is None else reply.cost
            status = verdict(reply)
            return reply
        except (Transient, Unsupported, StudyStopped) as error:
            owed = worst if isinstance(error, Transient) and error.billed else 0.0
            reply = Reply("", details={"error": well_formed(str(error.args[0]))})
            status = "unsupported" if isinstance(error, Unsupported) else "failed"
            raise
        finally:
            self.budget.settle(model, worst, owed, reply.cost)
            if self._ledger and entry is not None:
                self._ledger.ended(entry, status, reply, owed)


def require_prices(unpriced: Sequence[str]) -> None:
    for model in unpriced:
        raise InputError(
            f"The price of {model} is unknown, so a budget cannot hold. Set input_price and "
            f'output_price under [models."{model}"], in US dollars a million tokens, or use '
            "--max-calls."
        )


def _check_fits(card: Card, request: Request) -> None:
    variable = card.provider.context_variable
    if variable and estimate_tokens(request.prompt) * 1.2 + card.limit(request) > (
        card.context or 0
    ):
        raise StudyStopped(
            f"A prompt may not fit the {card.context:,} tokens of {card.name}, which would "
            f'cut it in silence. Raise {variable}, and context under [models."{card.name}"].'
        )


def _priced(card: Card, reply: Reply) -> Reply:
    cost = reply.cost
    if cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
        cache_use = (reply.details.get("cached", 0), reply.details.get("stored", 0))
        cost = card.price(reply.input_tokens, reply.output_tokens, *cache_use)
    return replace(reply, text=well_formed(reply.text), cost=cost)
