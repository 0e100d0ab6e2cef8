"""Who hears whom in one round, and sums over what each listener hears."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.compiling import njit

_EDGES_PER_THREAD = 100_000
_HEAD_START = 40_000  # edges that this thread sums while the others wake


class Edges(NamedTuple):
    """Edges lists who hears whom, with one entry of each array for each edge."""

    listener: Ints
    speaker: Ints
    weight: Floats


class Sums(NamedTuple):
    """Sums holds each listener's totals over the evidence e that it heard with weight w."""

    evidence: Floats  # Σ w e
    weight: Floats  # Σ w


class Hearing(NamedTuple):
    """A Hearing is a network in the form that compiled kernels take.

    Listener i hears `speakers[starts[i]:starts[i + 1]]`. If `speakers` is None, every listener
    hears everyone else.
    """

    starts: Ints
    speakers: Ints | None
    weights: Floats | None  # None: all 1

    def edges(self, listeners: Ints) -> Edges:
        """Return the edges along which the given listeners hear."""
        degree = self.starts[listeners + 1] - self.starts[listeners]
        listener = np.repeat(listeners, degree)
        place = np.arange(len(listener)) - np.repeat(np.cumsum(degree) - degree, degree)
        at = self.starts[listener] + place
        speaker = place + (place >= listener) if self.speakers is None else self.speakers[at]
        weight = np.ones(len(at)) if self.weights is None else self.weights[at]
        return Edges(listener, speaker, weight)

    def batches(self, listeners: Ints, edges: int) -> list[Ints]:
        """Split the listeners into parts, each of which hears along about `edges` edges."""
        load = np.cumsum(self.starts[listeners + 1] - self.starts[listeners]) // edges
        return np.split(listeners, np.flatnonzero(np.diff(load)) + 1)

    def sums(self, evidence: Floats, opinion: Floats, reach: Floats, own: float = 0.0) -> Sums:
        """Return each listener's sums over the evidence that is near enough to its opinion.

        Args:
            evidence: What each speaker said. NaN is never near enough.
            opinion: Each listener's opinion.
            reach: How far from each listener's opinion evidence may lie.
            own: The weight with which the listener's own opinion starts the sums.
        """
        starts, speakers, weights = self
        if speakers is None:
            said, heard = _sums_of_everyone(evidence, opinion, reach)
            return Sums(own * opinion + said, own + heard)
        said = own * opinion
        heard = np.full(len(opinion), own)

        def work(low: int, high: int) -> None:
            _sum_near(low, high, starts, speakers, weights, evidence, opinion, reach, said, heard)

        in_parallel(work, self)
        return Sums(said, heard)


@njit(cache=True, nogil=True)
def _sum_near(
    low: int,
    high: int,
    starts: Ints,
    speakers: Ints,
    weights: Floats | None,
    evidence: Floats,
    opinion: Floats,
    reach: Floats,
    said: Floats,
    heard: Floats,
) -> None:
    for listener in range(low, high):
        x = opinion[listener]
        most = reach[listener]
        total = said[listener]
        count = heard[listener]
        for at in range(np.uint64(starts[listener]), np.uint64(starts[listener + 1])):
            e = evidence[np.uint32(speakers[at])]
            w = 1.0 if weights is None else weights[at]
            near = abs(e - x) <= most
            total += w * (e if near else 0.0)
            count += w * near
        said[listener] = total
        heard[listener] = count


def _sums_of_everyone(evidence: Floats, opinion: Floats, reach: Floats) -> Sums:
    """Return the sums on a complete graph, where near evidence is one stretch of a sorted list."""
    ordered = np.sort(evidence[~np.isnan(evidence)])
    running = np.concatenate([[0], np.cumsum(ordered, dtype=np.longdouble)])
    low = ordered.searchsorted(opinion - reach)
    high = ordered.searchsorted(opinion + reach, "right")
    itself = (evidence >= opinion - reach) & (evidence <= opinion + reach)
    total = (running[high] - running[low]).astype(float) - np.where(itself, evidence, 0)
    return Sums(np.maximum(total, 0), (high - low - itself).astype(float))


def in_parallel(work: Callable[[int, int], object], hearing: Hearing) -> None:
    """Call `work(low, high)` on ranges of listeners, on several threads if there are many edges.

    Listeners are independent, so the number of threads cannot change a result.
    """
    starts = hearing.starts
    agents = len(starts) - 1
    edges = int(starts[-1])
    threads = edges // _EDGES_PER_THREAD
    if threads > 1:
        import numba

        threads = min(threads, numba.config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if threads < 2:
        work(0, agents)
        return
    shares = [_HEAD_START + (edges - _HEAD_START) * part // threads for part in range(1, threads)]
    inner = starts.searchsorted(shares)
    cuts = sorted({0, *inner.tolist(), agents})
    helpers = _helpers(os.getpid())
    others = [helpers.submit(work, *span) for span in pairwise(cuts[1:])]
    work(cuts[0], cuts[1])
    for other in others:
        other.result()


@cache
def _helpers(process: int) -> ThreadPoolExecutor:
    """Return the thread pool of one process. Threads do not survive a fork, hence the argument."""
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="swaylab-kernel")
