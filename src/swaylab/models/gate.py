"""The one gate that every call passes: the record, the caps, the pace and the retries."""

import random
import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from typing import NamedTuple, Protocol, TypeVar

from swaylab.errors import InputError, StudyStopped
from swaylab.files.text import well_formed
from swaylab.models.backends import Backend, entails, open_backend
from swaylab.models.base import (
    Reply,
    Request,
    Throttled,
    Transient,
    Unreachable,
    Unsupported,
    estimate_tokens,
)
from swaylab.models.catalog import Card
from swaylab.models.pace import Pace
from swaylab.study.schema import Limits

Item = TypeVar("Item")
Result = TypeVar("Result")
_LONGEST_WAIT = 600  # seconds; a server that asks for more is out of quota in all but name
_QUEUED = 8  # calls handed to an embedded generator at once, so that its batches stay full


class Call(NamedTuple):
    """Which call this is. Asked again, the same call is answered from the record."""

    run: int | None = None
    round: int | None = None
    agent: int | None = None
    purpose: str = ""
    attempt: int = 0


class Caller(Protocol):
    """What a role needs of the gate. Whatever only counts calls stands in for it."""

    def entails(self, model: str) -> bool: ...

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]: ...

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply: ...


class Ledger(Protocol):
    """Where calls are recorded, before they are sent and when they end."""

    def recall(self, call: Call, request: Request, card: Card) -> Reply | None: ...

    def sending(self, call: Call, request: Request, card: Card, reserved: float) -> int: ...

    def ended(self, entry: int, status: str, reply: Reply, reserved: float) -> None: ...

    def totals(self) -> tuple[int, float]:
        """Calls sent, and the most that they can have cost."""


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
        self._entailing = {n for n, c in cards.items() if n not in self._backends and entails(c)}
        self.rejected: dict[str, frozenset[str]] = dict.fromkeys(cards, frozenset())
        self.calls, self.spent = ledger.totals() if ledger else (0, 0.0)
        self.unpriced = [name for name, card in cards.items() if card.price(1, 1) is None]
        if limits.budget is not None and self.unpriced:
            raise InputError(
                f"The price of {self.unpriced[0]} is unknown, so a budget cannot hold. Set "
                f'input_price and output_price under [models."{self.unpriced[0]}"], in US dollars '
                "a million tokens, or use --max-calls."
            )
        self._held = 0.0  # reserved by calls in flight
        self._flying = 0
        self._settled = threading.Condition()
        self._opening = threading.Lock()
        self._stopped = threading.Event()
        self._reason: BaseException | None = None
        self._paces = {}
        for name, card in cards.items():
            in_process = card.provider.embedded and opener is None
            most = (1 if self.entails(name) else _QUEUED) if in_process else limits.concurrency
            self._paces[name] = Pace(most, limits.requests_per_minute, self.check)
        self._threads = ThreadPoolExecutor(2 * max(limits.concurrency, _QUEUED), "swaylab-call")

    def entails(self, model: str) -> bool:
        """Whether this is an entailment model, which reads but cannot speak."""
        return model in self._entailing

    def stop(self, reason: BaseException) -> None:
        """Send nothing more. Calls in flight still finish and are recorded."""
        self._reason = self._reason or reason
        self._stopped.set()

    def check(self) -> None:
        if self._reason is not None:
            raise self._reason

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)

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
        try:
            wait(futures)
        except KeyboardInterrupt as interrupt:
            self.stop(interrupt)
        self.check()
        return [future.result() for future in futures]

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
            failures += 1
            # A wrong address should not take minutes to report.
            nobody_there = call.purpose == "probe" and isinstance(failure, Unreachable)
            patience = min(self.limits.retries, 2) if nobody_there else self.limits.retries
            if failures > patience or (failure.wait or 0) > _LONGEST_WAIT:
                asked = f" It asks for a wait of {failure.wait:,.0f} s." if failure.wait else ""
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
        worst = self._reserve(card, request)
        owed, entry = 0.0, None
        status, reply = "failed", Reply("")
        try:
            entry = self._ledger.sending(call, request, card, worst) if self._ledger else None
            owed = worst
            reply = _priced(card, backend.complete(request, self.rejected[model]))
            owed = worst if reply.cost is None else reply.cost
            status = verdict(reply)
            return reply
        except (Transient, Unsupported, StudyStopped) as error:
            owed = worst if isinstance(error, Transient) and error.billed else 0.0
            reply = Reply("", details={"error": well_formed(str(error.args[0]))})
            status = "unsupported" if isinstance(error, Unsupported) else "failed"
            raise
        finally:
            with self._settled:
                self._held, self._flying = self._held - worst, self._flying - 1
                self.spent += owed
                self._settled.notify_all()
            if self._ledger and entry is not None:
                self._ledger.ended(entry, status, reply, owed)

    def _reserve(self, card: Card, request: Request) -> float:
        """Count a call against the caps at the most that it could cost, or stop the study."""
        limits, prompt = self.limits, request.prompt
        written = request.max_tokens + (card.spec.reasoning_tokens or 0)
        variable = card.provider.context_variable
        if variable and estimate_tokens(prompt) * 1.2 + written > (card.context or 0):
            raise StudyStopped(
                f"A prompt may not fit the {card.context:,} tokens of {card.name}, which would "
                f'cut it in silence. Raise {variable}, and context under [models."{card.name}"].'
            )
        read = len(prompt.encode()) + 16 * len(request.messages) + 64  # a token is a byte at least
        worst = card.price(read, written, stored=read) or 0.0
        with self._settled:
            while (
                limits.budget is not None
                and self.spent + self._held + worst > limits.budget + 1e-12
            ):
                self.check()
                if not self._flying:
                    raise StudyStopped(
                        f"The next call could pass the budget of ${limits.budget:g} "
                        f"(${self.spent:.4f} is spent). Raise --budget."
                    )
                self._settled.wait(0.2)
            self.check()
            if limits.max_calls is not None and self.calls >= limits.max_calls:
                raise StudyStopped(
                    f"The cap of {limits.max_calls:,} calls is reached. Raise --max-calls."
                )
            self.calls, self._flying, self._held = (
                self.calls + 1,
                self._flying + 1,
                self._held + worst,
            )
        return worst


def _priced(card: Card, reply: Reply) -> Reply:
    cost = reply.cost
    if cost is None and reply.input_tokens is not None and reply.output_tokens is not None:
        cache_use = (reply.details.get("cached", 0), reply.details.get("stored", 0))
        cost = card.price(reply.input_tokens, reply.output_tokens, *cache_use)
    return replace(reply, text=well_formed(reply.text), cost=cost)
