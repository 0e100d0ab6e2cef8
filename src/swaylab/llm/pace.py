"""How fast one model is called: concurrency that adapts to 429s, pauses, and a steady rate."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOOK_UP_EVERY = 0.2  # seconds between looks at whether the study has stopped


class Pace:
    """Callers are served in the order in which they came, so that runs advance together."""

    def __init__(self, most: int, per_minute: float | None, check: Callable[[], None]) -> None:
        """`check` raises if the study has stopped, which ends any wait."""
        self._most = most
        self._check = check
        self._gap = 60 / per_minute if per_minute else 0.0
        self.allowed = float(most)
        self._flying = 0
        self._next = self._halved = 0.0
        self._lock = threading.Lock()
        self._queue: deque[threading.Condition] = deque()

    @contextmanager
    def slot(self) -> Iterator[float]:
        """Wait for a turn, and give the time at which it began."""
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
                        if now >= self._next:
                            self._flying = self._flying + 1
                            self._next = now + self._gap
                            return now
                        pause = min(self._next - now, pause)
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
        """Halve concurrency, once for all the calls that were in flight together."""
        with self._lock:
            now = time.monotonic()
            if sent >= self._halved:
                self.allowed = max(self.allowed / 2, 1.0)
                self._halved = now
            self._next = max(self._next, now + (pause or 0))
