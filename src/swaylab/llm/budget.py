"""The limits on model calls: caps on calls and money, and the pace at which calls are sent."""

import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from swaylab.errors import StudyStopped
from swaylab.llm.base import Request, most_tokens
from swaylab.llm.catalog import BATCH_SHARE, ModelInfo
from swaylab.llm.ledger import Spent
from swaylab.spec.model_schema import Limits
from swaylab.wording import option

_MARGIN = 2  # times the dearest call so far, since hidden reasoning varies
# One more call may be in flight for every so many bills that kept within their reservations.
_BILLS_A_CALL = 4


def worst_cost(card: ModelInfo, prompt: str, limit: int, turns: int = 1) -> float | None:
    """Return the most that a call can cost in US dollars, if the server keeps to its output limit.

    Args:
        card: The model that is asked.
        prompt: The messages as one text.
        limit: The output limit, in tokens.
        turns: The number of messages.
    """
    read = most_tokens(prompt, turns)
    return card.price(read, limit, stored=read, tier=card.dearest_tier)


def _listed(card: ModelInfo, request: Request) -> float:
    return worst_cost(card, request.prompt, card.limit(request), len(request.messages)) or 0.0


class Budget:
    """A Budget enforces the caps on calls and money. All amounts are in US dollars.

    Args:
        limits: The caps.
        before: What the folder's earlier calls have come to.
        check: Raises if the study has stopped, which ends any wait.
    """

    def __init__(self, limits: Limits, before: Spent, check: Callable[[], None]) -> None:
        self._limits = limits
        self._check = check
        self.calls = before.calls
        self.spent = before.money
        self._dearest = dict(before.dearest)
        self._held = 0.0  # reserved by calls in flight
        self._flying = Counter[str]()
        self._trust = Counter[str]()  # by model: the bills in a row that kept within bounds
        self._settled = threading.Condition()

    def reserve(self, card: ModelInfo, request: Request) -> float:
        """Wait until a direct call fits under the caps and return its reservation, or else stop."""
        limits = self._limits
        model = card.name
        listed = _listed(card, request)
        with self._settled:
            while True:
                self._check()
                worst = max(listed, _MARGIN * self._dearest.get(model, 0))
                if limits.budget is None or not worst:
                    break
                fits = self.spent + self._held + worst <= limits.budget + 1e-12
                if fits and self._flying[model] <= self._trust[model] // _BILLS_A_CALL:
                    break
                if not self._flying.total():
                    raise self._out_of_money()
                self._settled.wait(0.2)
            if limits.max_calls is not None and self.calls >= limits.max_calls:
                raise self._out_of_calls()
            self.calls += 1
            self._held += worst
            self._flying[model] += 1
        return worst

    def commit(self, card: ModelInfo, request: Request, first: bool) -> float | None:
        """Count a batched call at its worst cost and return that, or None if it does not fit.

        Args:
            card: The model that is asked.
            request: What is asked.
            first: Whether no other call waits in a batch. If so, a misfit stops the study.
        """
        limits = self._limits
        worst = max(BATCH_SHARE * _listed(card, request), _MARGIN * self._dearest.get(card.name, 0))
        over_budget = limits.budget is not None and self.spent + worst > limits.budget + 1e-12
        if over_budget or (limits.max_calls is not None and self.calls >= limits.max_calls):
            if first:
                raise self._out_of_money() if over_budget else self._out_of_calls()
            return None
        self.calls += 1
        self.spent += worst
        return worst

    def adjust(self, model: str, by: float, billed: float | None) -> None:
        """Correct what has been spent, once a call has ended.

        Args:
            model: The model's name.
            by: The amount owed, less whatever was counted as spent before.
            billed: The call's cost, if that is known.
        """
        self.spent += by
        self._dearest[model] = max(self._dearest.get(model, 0), billed or 0)

    def withdraw(self, reservations: Sequence[float]) -> None:
        """Stop counting batched calls that the provider never ran."""
        self.calls -= len(reservations)
        self.spent -= sum(reservations)

    def _out_of_money(self) -> StudyStopped:
        return StudyStopped(
            f"The next call could pass the budget of ${self._limits.budget:g} "
            f"(${self.spent:.4f} is spent). Raise {option('budget')}."
        )

    def _out_of_calls(self) -> StudyStopped:
        return StudyStopped(
            f"The cap of {self._limits.max_calls:,} calls is reached. Raise {option('max-calls')}."
        )

    def settle(self, model: str, reserved: float, owed: float, billed: float | None) -> None:
        """Release a direct call's reservation, and count what the call owes.

        Args:
            model: The model's name.
            reserved: What `reserve` returned.
            owed: The bill; or the reservation, if there may be a bill that was never seen.
            billed: The call's cost, if that is known.
        """
        with self._settled:
            self._held -= reserved
            self._flying[model] -= 1
            self.adjust(model, owed, billed)
            self._trust[model] = 0 if owed > reserved else self._trust[model] + (owed > 0)
            self._settled.notify_all()


_LOOK_UP_EVERY = 0.2  # seconds between looks at whether the study has stopped


class Pace:
    """A Pace hands out turns to call one model, first come first served, so runs advance together.

    Args:
        most: The most calls that may be in flight.
        per_minute: The most calls to start in a minute, or None for no limit.
        check: Raises if the study has stopped, which ends any wait.
    """

    def __init__(self, most: int, per_minute: float | None, check: Callable[[], None]) -> None:
        self._most = most
        self._check = check
        self._gap = 60 / per_minute if per_minute else 0.0
        self.allowed = float(most)
        self._flying = 0
        self._next_start = self._halved_at = 0.0  # on the monotonic clock
        self._lock = threading.Lock()
        self._queue: deque[threading.Condition] = deque()

    @contextmanager
    def slot(self) -> Iterator[float]:
        """Wait for a turn, and yield the time at which the turn began."""
        began = self._wait()
        try:
            yield began
        finally:
            with self._lock:
                self._flying -= 1
                self._wake_next()

    def _wait(self) -> float:
        mine = threading.Condition(self._lock)
        with mine:
            self._queue.append(mine)
            try:
                while True:
                    self._check()
                    now = time.monotonic()
                    pause = _LOOK_UP_EVERY
                    if self._queue[0] is mine and self._flying < int(self.allowed):
                        if now >= self._next_start:
                            self._flying = self._flying + 1
                            self._next_start = now + self._gap
                            return now
                        pause = min(self._next_start - now, pause)
                    mine.wait(pause)
            finally:
                self._queue.remove(mine)
                self._wake_next()

    def _wake_next(self) -> None:
        if self._queue and self._flying < int(self.allowed):
            self._queue[0].notify()

    def succeeded(self) -> None:
        """Allow a little more concurrency again."""
        with self._lock:
            self.allowed = min(self.allowed + 1 / self.allowed, self._most)

    def throttled(self, sent: float, pause: float | None) -> None:
        """Halve concurrency, once for all the calls that were in flight together.

        Args:
            sent: When the throttled call's turn began, as `slot` gave it.
            pause: The seconds for which the server asked every caller to wait.
        """
        with self._lock:
            now = time.monotonic()
            if sent >= self._halved_at:
                self.allowed = max(self.allowed / 2, 1.0)
                self._halved_at = now
            self._next_start = max(self._next_start, now + (pause or 0))
