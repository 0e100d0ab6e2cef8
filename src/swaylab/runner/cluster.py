"""Work on a Dask cluster. The journal, the caps and the pace stay in this process.

Workers make the calls, with their own keys, and play the runs that call no model.
"""

import threading
import uuid
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import closing, suppress
from functools import cache
from typing import Any

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.backends import Backend, open_backend
from swaylab.llm.base import Reply, Request, Transient
from swaylab.llm.catalog import ModelInfo
from swaylab.runner.progress import say
from swaylab.runner.store.codec import pack
from swaylab.sim.channels.base import Channel
from swaylab.sim.loop import Code, Simulation
from swaylab.sim.records import Run
from swaylab.wording import option

_backend = cache(open_backend)


def _in_background(work: Callable[[], Any]) -> Future[Any]:
    """Do the work on a thread of its own, which does not keep the process from ending."""
    outcome = Future[Any]()

    def do() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=do, daemon=True).start()
    return outcome


class Cluster:
    """A connection to a Dask scheduler, to which calls and whole runs are handed."""

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                f'{option("scheduler")} needs Dask: pip install "dask[distributed]"'
            ) from None
        try:
            self._client = distributed.Client(address, timeout=15, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler answers at {address}. Check the address."
            ) from error
        self._lost = (distributed.KilledWorker, CancelledError)
        from swaylab.runner.handover import Handover

        self._handover = f"swaylab-{uuid.uuid4().hex}"
        self._client.register_plugin(Handover(self._handover))
        self._address = address
        self._deserted = False
        self.stopped: Callable[[], bool] = bool  # whether the study has

    def close(self) -> None:
        """Leave the cluster as it was found."""
        with closing(self._client), suppress(OSError):  # the scheduler may be gone
            self._client.unregister_worker_plugin(self._handover)
            self._client.set_metadata(self._handover, None)

    def _run(self, task: Any, sealed: "_Sealed", begun: Callable[[], bool] = bool) -> Any:
        """Once the study has stopped, only work that has `begun` is waited for."""
        future = self._client.submit(task, sealed, key=f"swaylab-{uuid.uuid4().hex}")
        # Dask fetches results in batches, and a time-out on one would cancel them all.
        outcome = _in_background(future.result)
        try:
            while True:
                if wait([outcome], timeout=1).done:
                    return outcome.result()
                deserted = not self._client.nthreads()
                if deserted and not self._deserted:
                    say(f"Waiting for a Dask worker to join {self._address}. Ctrl-C stops.")
                self._deserted = deserted
                if self.stopped() and (deserted or not begun()):
                    future.cancel()
                    raise Transient("The study stopped before a worker answered.", billed=begun())
        except self._lost as error:
            raise StudyStopped(f"The cluster lost this work for good ({error}).") from error

    def play(self, run: Run, channel: Channel, code: Code) -> list[tuple[int, bytes]]:
        """If its worker is lost, Dask plays the run again elsewhere, to the same result."""
        return self._run(_play, _Sealed(run, channel, code))

    def open(self, card: ModelInfo) -> Backend:
        """A back end whose calls are made on the workers."""
        return _Remote(self, card)

    def call(self, card: ModelInfo, request: Request, without: frozenset[str]) -> Reply:
        """Have a worker make one call, at most once."""
        from distributed import Event

        from swaylab.runner.handover import collect

        permit = Event(f"swaylab-{uuid.uuid4().hex}", self._client)
        permit.set()
        try:
            sealed = _Sealed(self._handover, permit.name, card, request, without)
            reply = self._run(_call, sealed, lambda: not permit.is_set())
            return reply or collect(self._client, self._handover, permit.name, card.timeout)
        finally:
            if self._client.status == "running":
                permit.clear()


class _Sealed:
    """Keeps Dask from looking into arguments for tasks of its own."""

    def __init__(self, *contents: Any) -> None:
        self.contents = contents


class _Remote:
    """A back end on the cluster."""

    def __init__(self, cluster: Cluster, card: ModelInfo) -> None:
        self._cluster = cluster
        self._card = card

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        return self._cluster.call(self._card, request, without)


def _play(sealed: _Sealed) -> list[tuple[int, bytes]]:
    run, channel, code = sealed.contents
    return [
        (conditions.round, pack(said))
        for conditions, said, _ in Simulation(run, code).play(channel)
    ]


def _call(sealed: _Sealed) -> Reply | None:
    from distributed import get_worker

    handover, permit, card, request, without = sealed.contents
    backend = _backend(card)
    plugin: Any = get_worker().plugins[handover]
    return plugin.make(permit, lambda: backend.complete(request, without))
