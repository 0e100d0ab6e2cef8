"""Local models each use every core, so they take turns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_changed = threading.Condition()
_holders: list[object] = []


@contextmanager
def turn(model: object) -> Iterator[None]:
    """Any number of calls to one model may hold the processor together."""
    with _changed:
        _changed.wait_for(lambda: not _holders or _holders[0] is model)
        _holders.append(model)
    try:
        yield
    finally:
        with _changed:
            _holders.pop()
            _changed.notify_all()


def cores() -> int:
    import psutil

    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else 1024
    return max(1, min(psutil.cpu_count(logical=False) or 1, allowed))
