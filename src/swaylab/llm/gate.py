"""The gate through which every call to a model passes.

The gate answers a repeated call from the ledger, also when another run of the same seed made the
call or is making it now. For a new call the gate enforces the caps and the pace, records the call,
retries after passing failures, and drops optional settings that a model rejects.
"""

import random
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, Protocol, TypeVar
from weakref import WeakValueDictionary

from swaylab.errors import InputError, StudyStopped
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
from swaylab.llm.batching import Batcher, Deferred
from swaylab.llm.budget import Budget, Pace
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.chat import Acceptance, as_sent
from swaylab.llm.ledger import Asked, Ledger, Spent, failure_record, priced
from swaylab.llm.ledger import Call as Call
from swaylab.llm.local.processor import cores
from swaylab.llm.local.source import Ability
from swaylab.spec.model_schema import Limits
from swaylab.wording import option

Item = TypeVar("Item")
Result = TypeVar("Result")
_LONGEST_WAIT = 600  # seconds; a server that asks for more is out of quota in all but name
_MOST_PATIENT = 8  # times the time-out
_INSTANT = 0.002  # seconds
_HANDED = 4096  # items handed to the threads at a time, since each costs memory while it waits
_STREAK = 50  # instant replies in a row, after which threads would only slow the work
_QUEUED = 8  # calls handed to an embedded model at once, so that it is never idle


class Caller(Protocol):
    """A Caller is what a role needs of the gate. A counter of calls can stand in for the gate."""

    # Returns a short text that stands for the beginning of a long history. Only a counter has this.
    abridge: Callable[[str], str] | None = None

    def job(self, model: str) -> Ability:
        """Return what a model can do: generate, entail or embed."""

    def room(self, model: str) -> int | None:
        """Return how many tokens a prompt and its reply may take, if that is known."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Return `work(item)` for each item, where the work may call models."""

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """Return a model's reply to a request.

        Args:
            model: The model's name.
            request: What is asked.
            call: Which call this is.
            verdict: Gives the status under which a reply is recorded, such as "ok" or "refused".
        """


class Gate(Caller):
    """A Gate makes all the calls of one job.

    Args:
        cards: The models that may be called, by name.
        limits: The caps, the pace and the number of retries.
        ledger: Where calls are recorded. Without a ledger nothing is stored or batched.
        own: Back ends that are already open, by the model's name.
        opener: Opens a model's back end somewhere else, such as on a cluster.
    """

    def __init__(
        self,
        cards: Mapping[str, ModelInfo],
        limits: Limits,
        ledger: Ledger | None = None,
        own: Mapping[str, Backend] | None = None,
        opener: Callable[[ModelInfo], Backend] | None = None,
    ) -> None:
        self.cards = cards
        self.limits = limits
        self.ledger = ledger
        self._backends = dict(own or {})
        self._opener = opener or open_backend
        self._jobs = {name: job(card) for name, card in cards.items() if name not in self._backends}
        # A role may ask what a model can do, and for that very reason never call the model.
        self.job_without_card: Callable[[str], Ability] = lambda _: "generate"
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
        # A lock for each call that is being answered, by its key, and one that guards these locks.
        self._answering = WeakValueDictionary[str, threading.Lock]()
        self._finding_lock = threading.Lock()
        self._stopped = threading.Event()
        self._reason: BaseException | None = None
        self._paces = {}
        for name, card in cards.items():
            in_process = card.provider.embedded and opener is None
            most = max(_QUEUED, card.threads or cores()) if in_process else limits.concurrency
            self._paces[name] = Pace(most, limits.requests_per_minute, self.check)
        self._threads = ThreadPoolExecutor(2 * max(limits.concurrency, _QUEUED), "swaylab-call")
        self.announce: Callable[[str], None] = lambda _: None  # tells the user about batches
        # Is told of each reply: the model, the request, the call, and whether the reply was stored.
        self.on_reply: Callable[[str, Request, Call, bool], None] = lambda *_: None
        self.batcher = Batcher(self, ledger) if ledger else None
        self._streak = 0  # of instant replies
        self._gathering = False  # whether work that is deferred will be done again

    def job(self, model: str) -> Ability:
        return self._jobs.get(model) or self.job_without_card(model)

    def room(self, model: str) -> int | None:
        return self._rooms.get(model)

    def stop(self, reason: BaseException) -> None:
        """Send nothing more. Calls in flight still finish and are recorded."""
        self._reason = self._reason or reason
        self._stopped.set()

    def stopped(self) -> bool:
        """Return whether the gate has been stopped."""
        return self._stopped.is_set()

    def check(self) -> None:
        """Raise the reason for which the gate was stopped, if it was."""
        if self._reason is not None:
            raise self._reason

    def pause(self, seconds: float) -> None:
        """Wait, or raise as soon as the gate is stopped."""
        self._stopped.wait(max(seconds, 0))
        self.check()

    def close(self) -> None:
        """End the gate's threads. Calls in flight finish, unless they were abandoned."""
        self._threads.shutdown(wait=not self.abandoned, cancel_futures=True)

    def backend(self, model: str) -> Backend:
        """Return a model's back end, which is opened on first use."""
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
        """Return `work(item)` for each item, side by side. The first failure stops the rest.

        Work that is deferred to a batch is repeated after the batch, by the outermost `map`.

        Args:
            work: A function that may call models.
            items: Its arguments.
            threads: Where to run the work. Work that itself calls `map` needs its own threads.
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
        results: dict[int, Result] = {}
        submit = (threads or self._threads).submit
        outermost = not self._gathering
        while todo:
            self._gathering = True
            try:
                places = iter(todo)
                while futures := {at: submit(guarded, todo[at]) for at in islice(places, _HANDED)}:
                    self.finish(list(futures.values()))
                    results |= {at: f.result() for at, f in futures.items() if not f.exception()}
            finally:
                self._gathering = not outermost
            todo = {at: item for at, item in todo.items() if at not in results}
            if todo and not (outermost and self.batcher):
                raise Deferred
            if todo and self.batcher:
                self.batcher.flush()
        return done + [results[at] for at in range(len(results))]

    def finish(self, futures: Sequence[Future[Any]]) -> None:
        """Wait for work and raise whatever stopped it. A second interrupt abandons the wait."""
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
        card = self.cards[model]
        if self.ledger is None:
            return self._retrying(Asked("", card, request, call, verdict))
        if self.batcher and self.batcher.active and not self._gathering:
            return self.map(lambda _: self.ask(model, request, call, verdict), [None])[0]
        asked = Asked(self.ledger.key(call, request, card), card, request, call, verdict)
        with self._finding_lock:
            answering = self._answering.setdefault(asked.key, threading.Lock())
        with answering:  # another run that asks the same waits here, and then finds the reply
            if recalled := self.ledger.recall(asked):
                if not recalled.shared:
                    self.on_reply(model, request, call, True)
                return recalled.reply
            if self.batcher and self.batcher.active:
                self.batcher.defer(asked)
            try:
                return self._retrying(asked)
            except StudyStopped as error:
                self.stop(error)  # before a waiting run can send the failed call again
                raise

    def _retrying(self, asked: Asked) -> Reply:
        """Send a call at the model's pace, until it is answered or has failed too often."""
        _, card, request, call, _ = asked
        model = card.name
        pace = self._paces[model]
        acceptance = self.acceptance[model]
        failures = 0
        self.backend(model)
        while True:
            with pace.slot() as sent:
                try:
                    reply = self._negotiate(asked._replace(request=request), acceptance.rejected)
                except Unsupported as refusal:  # of a setting that the model took before
                    failure = Transient(
                        f"{refusal.cause} Earlier calls had that setting, so it stays."
                    )
                except Transient as error:
                    failure = error
                    if isinstance(error, Throttled):
                        pace.throttled(sent, error.wait)
                    if isinstance(error, TimedOut):  # more time, so as not to pay again and again
                        request = replace(
                            request, patience=min(2 * request.patience, _MOST_PATIENT)
                        )
                    if isinstance(error, Aborted) and failures and request.seed:
                        request = replace(request, seed=request.seed - 1)  # it may be at fault
                except StudyStopped as error:
                    if self.ledger:  # before the slot is free for the study's next call
                        self.stop(error)
                    raise
                else:
                    pace.succeeded()
                    self.on_reply(model, request, call, False)
                    return reply
            self.check()
            failures += 1
            # A wrong address should not take minutes to report.
            nobody_there = call.purpose == "probe" and isinstance(failure, Unreachable)
            retries = min(self.limits.retries, 2) if nobody_there else self.limits.retries
            wanted_wait = failure.wait or 0
            if failures > retries or wanted_wait > _LONGEST_WAIT:
                wanted = f" It asks for a wait of {wanted_wait:,.0f} s." if wanted_wait >= 1 else ""
                raise StudyStopped(f"{failure.cause} Tried {failures} times.{wanted}")
            backoff = min(0.25 * 2**failures, 30) * random.uniform(0.5, 1)
            self._stopped.wait(backoff if failure.wait is None else failure.wait)

    def _negotiate(self, asked: Asked, without: frozenset[str]) -> Reply:
        """Send a call, leaving out the fewest further settings with which the model takes it."""
        try:
            return self._send(asked, without)
        except Unsupported as refusal:
            # Where the error names its setting, the next error may name another.
            named = len(refusal.suspects) == 1
            for remedy in self.acceptance[asked.card.name].remedies(refusal.suspects):
                with suppress(Unsupported):
                    send = self._negotiate if named else self._send
                    return send(asked, without | remedy)
            raise

    def _send(self, asked: Asked, without: frozenset[str]) -> Reply:
        """Make one attempt at a call, within the caps, and record how it ends."""
        _, card, request, call, verdict = asked
        model = card.name
        worst = self.budget.reserve(card, request)
        request = as_sent(card, request, call.attempt)
        owed = 0.0
        entry = None
        status = "failed"
        reply = Reply("")
        instant = False
        try:
            entry = self.ledger.sending(asked, worst) if self.ledger else None
            owed = worst
            began = time.monotonic()
            reply = priced(card, self.backend(model).complete(request, without))
            instant = time.monotonic() - began < _INSTANT
            # One slow reply may be a pause of this process, so it takes a few to end a streak.
            self._streak = min(self._streak + 1, 4 * _STREAK) if instant else self._streak // 2
            owed = worst if reply.cost is None else reply.cost
            self.acceptance[model].learn(reply.details)
            status = verdict(reply)
            return reply
        except (Transient, Unsupported, StudyStopped) as error:
            owed = worst if isinstance(error, Transient) and error.billed else 0.0
            status, reply = failure_record(error)
            raise
        finally:
            self.budget.settle(model, worst, owed, reply.cost)
            if self.ledger and entry is not None:
                self.ledger.ended(entry, status, reply, owed, instant)


def require_prices(unpriced: Sequence[str]) -> None:
    """Refuse a budget if any model is `unpriced`, since the budget could not be enforced."""
    if unpriced:
        model = unpriced[0]
        raise InputError(
            f"The price of {model} is unknown, so a budget cannot hold. Set input_price and "
            f'output_price under [models."{model}"], in US dollars a million tokens, or use '
            f"{option('max-calls')}."
        )
