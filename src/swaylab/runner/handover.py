"""A retiring Dask worker finishes its calls, and leaves their replies with the scheduler.

Dask itself drops the tasks that a worker is running when it retires, as under `--lifetime`.
"""

import asyncio
import pickle
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from distributed import Client, Status, Worker, WorkerPlugin
from distributed.utils import sync

from swaylab.llm.base import Reply, Transient

_COMING = b""
_RECENT = 256  # finished calls that are left too, since they may not have been fetched yet
_NOTICE = 3.0  # seconds within which a retiring worker says what is coming


class Handover(WorkerPlugin):
    """Makes one study's calls on a worker, and sees them through its retirement."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._flying: dict[str, Future[Reply]] = {}
        self._recent: deque[tuple[str, Future[Reply]]] = deque(maxlen=_RECENT)
        self._closing = False

    def setup(self, worker: Worker) -> None:
        """Dask calls this as the plugin reaches a worker."""
        self._worker = worker

    def make(self, call: str, send: Callable[[], Reply]) -> Reply | None:
        """Make a call on this worker, and keep its outcome. None if it was made before.

        Dask repeats the tasks of a worker that has left, even finished ones. So each call has a
        permit, an event of its name at the scheduler, which serves once.
        """
        loop = self._worker.loop
        scheduler = self._worker.scheduler
        if not sync(loop, scheduler.event_is_set, name=call):
            return None
        outcome = self._flying[call] = Future()
        try:
            if self._closing:
                raise Transient("A worker retired before the call.")
            sync(loop, scheduler.event_clear, name=call)
            outcome.set_result(send())
        except Exception as error:
            outcome.set_exception(error)
        self._recent.append((call, outcome))
        del self._flying[call]
        return outcome.result()

    async def teardown(self, worker: Worker) -> None:
        self._closing = True
        if worker.status is not Status.closing:  # the study is over, and the worker stays
            return

        async def leave(call: str, outcome: Future[Reply]) -> None:
            keys = [self.name, call]
            await worker.scheduler.set_metadata(keys=keys, value=_COMING)
            with suppress(Exception):
                await asyncio.wrap_future(outcome)
            left = pickle.dumps(outcome.exception() or outcome.result())
            await worker.scheduler.set_metadata(keys=keys, value=left)

        calls = self._flying.copy() | dict(self._recent.copy())
        await asyncio.gather(*(leave(*each) for each in calls.items()))


def collect(client: Client, handover: str, call: str, timeout: float) -> Reply:
    """The reply to a call whose worker has left. A worker that was killed leaves none."""
    began = time.monotonic()
    left: Any = None
    while time.monotonic() - began < _NOTICE + (0 if left is None else timeout):
        left = client.get_metadata([handover, call], None)
        if left:
            outcome = pickle.loads(left)
            if isinstance(outcome, Exception):
                raise outcome
            return outcome
        time.sleep(0.1)
    raise Transient("A worker was lost during a call.", billed=True)
