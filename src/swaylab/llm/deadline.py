"""How long a call is waited for.

An HTTP client's time-out starts again with every byte, so keep-alive blanks defeat it. It also runs
while a call only waits its turn at a server that takes one at a time, whose work is then wasted.
"""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

Result = TypeVar("Result")
_TOGETHER = 1.0  # seconds; calls sent this close together may have arrived in either order


def in_background(work: Callable[[], Result]) -> Future[Result]:
    """Do the work on a thread of its own, which does not keep the process from ending."""
    outcome = Future[Result]()

    def do() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return outcome


class Deadlines:
    """Of the calls to one model. A call's time runs from when the last one ahead of it ended."""

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._lock = threading.Lock()
        self._sent: dict[object, float] = {}
        self._turn: dict[object, float] = {}  # when each may have been taken up

    def wait(self, work: Callable[[], Result], patience: int = 1) -> Result:
        """Do the work on a thread, and raise TimeoutError after so many time-outs' length."""
        with self._lock:
            outcome = in_background(work)
            self._sent[outcome] = self._turn[outcome] = time.monotonic()
        try:
            while not outcome.done():
                left = self._turn[outcome] + patience * self._timeout - time.monotonic()
                if left <= 0:
                    raise TimeoutError
                wait([outcome], left)
            return outcome.result()
        finally:
            self._ended(outcome, answered=outcome.done())

    def _ended(self, call: object, answered: bool) -> None:
        with self._lock:
            sent = self._sent.pop(call)
            del self._turn[call]
            for other, when in self._sent.items() if answered else ():
                if sent <= when + _TOGETHER:
                    self._turn[other] = time.monotonic()
