"""The caps on calls and money. Before it is sent, a call counts at the most that it could cost."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

from swaylab.errors import StudyStopped
from swaylab.llm.base import Request, most_tokens
from swaylab.llm.catalog import BATCH_SHARE, ModelInfo
from swaylab.spec.model_schema import Limits
from swaylab.wording import option

_MARGIN = 2  # times the dearest call so far, since hidden reasoning varies
_BILLS_A_CALL = 4  # bills that must have held to their reservations for each more call in flight


class Spent(NamedTuple):
    """What a folder's calls have come to so far."""

    calls: int = 0
    money: float = 0.0  # the most that they can have cost
    dearest: Mapping[str, float] = {}  # the highest bill from each model


def worst_cost(card: ModelInfo, prompt: str, limit: int, turns: int = 1) -> float | None:
    """If a server holds to its output limit."""
    read = most_tokens(prompt, turns)
    return card.price(read, limit, stored=read)


class Budget:
    """The caps on calls and money. A call reserves its worst cost before it is sent."""

    def __init__(self, limits: Limits, before: Spent, check: Callable[[], None]) -> None:
        """`check` raises if the study has stopped, which ends any wait."""
        self._limits = limits
        self._check = check
        self.calls = before.calls
        self.spent = before.money
        self._dearest = dict(before.dearest)
        self._held = 0.0  # reserved by calls in flight
        self._flying = Counter[str]()
        self._trust = Counter[str]()
        self._settled = threading.Condition()

    def reserve(self, card: ModelInfo, request: Request) -> float:
        """Wait until a call fits under the caps, or stop the study."""
        limits = self._limits
        model = card.name
        listed = worst_cost(card, request.prompt, card.limit(request), len(request.messages)) or 0.0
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
            self.calls = self.calls + 1
            self._held = self._held + worst
            self._flying[model] += 1
        return worst

    def commit(self, card: ModelInfo, request: Request, first: bool) -> float | None:
        """Count a batch's call as spent at its worst, if it fits. The `first` one must."""
        limits = self._limits
        listed = worst_cost(card, request.prompt, card.limit(request), len(request.messages)) or 0.0
        worst = max(BATCH_SHARE * listed, _MARGIN * self._dearest.get(card.name, 0))
        poor = limits.budget is not None and self.spent + worst > limits.budget + 1e-12
        if poor or (limits.max_calls is not None and self.calls >= limits.max_calls):
            if first:
                raise self._out_of_money() if poor else self._out_of_calls()
            return None
        self.calls += 1
        self.spent += worst
        return worst

    def adjust(self, model: str, by: float, billed: float | None) -> None:
        """Put right what was counted for a batch's call, once it has ended."""
        self.spent += by
        self._dearest[model] = max(self._dearest.get(model, 0), billed or 0)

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
        """`owed` is the bill, or the reservation where there may be one that we did not see."""
        with self._settled:
            self._held = self._held - reserved
            self.spent = self.spent + owed
            self._flying[model] -= 1
            if billed is not None:
                self._dearest[model] = max(self._dearest.get(model, 0), billed)
            self._trust[model] = 0 if owed > reserved else self._trust[model] + (owed > 0)
            self._settled.notify_all()
