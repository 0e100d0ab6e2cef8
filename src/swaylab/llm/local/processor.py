"""What this process may use of the machine. Local models use every core, so they take turns."""

import math
import os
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
    """Physical cores, within any affinity, container quota or job's share."""
    import proclimits
    import psutil

    process = psutil.Process()
    allowed = len(process.cpu_affinity()) if hasattr(process, "cpu_affinity") else math.inf
    quota = proclimits.get_cpu_limit() or math.inf
    return max(1, int(min(psutil.cpu_count(logical=False) or 1, allowed, quota)))


def free_memory() -> int:
    """In bytes, within any container's or job's limit."""
    import proclimits
    import psutil

    free = psutil.virtual_memory().available
    budget = proclimits.get_memory_budget()
    return min(free, budget.available) if budget else free


def spin_briefly() -> None:
    """Threads that spin while they wait starve the one they wait for, on a busy machine.

    OpenMP and OpenBLAS read these as they load, so call it before importing what uses them.
    """
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
