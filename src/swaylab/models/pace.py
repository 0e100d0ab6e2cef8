"""How fast one model is called: concurrency that adapts to 429s, pauses, and a steady rate."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Pace:
    def __init__(self, most: int, per_minute: float | None, check: Callable[[], None]) -> None:
        """`check` raises if the study has stopped, which ends any wait."""
        self._most, self._check = most, check
        self._gap = 60 / per_minute if per_minute else 0.0
        self.allowed = float(most)
        self._flying = 0
        self._next = self._halved = 0.0
        self._changed = threading.Condition()

    @contextmanager
    def slot(self) -> Iterator[float]:
        """Wait for a turn, and give the time at which it began."""
        with self._changed:
            while True:
                self._check()
                now = time.monotonic()
                if self._flying < int(self.allowed) and now >= self._next:
                    break
                self._changed.wait(min(self._next - now, 0.2) if now < self._next else 0.2)
            self._flying += 1
            self._next = now + self._gap
        try:
            yield now
        finally:
            with self._changed:
                self._flying -= 1
                self._changed.notify(2)

    def succeeded(self) -> None:
        with self._changed:
            self.allowed = min(self.allowed + 1 / self.allowed, self._most)

    def throttled(self, sent: float, pause: float | None) -> None:
        """Halve concurrency, once for all the calls that were in flight together."""
        with self._changed:
            now = time.monotonic()
            if sent >= self._halved:
                self.allowed, self._halved = max(self.allowed / 2, 1.0), now
            self._next = max(self._next, now + (pause or 0))
