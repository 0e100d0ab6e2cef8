"""The sparse network of who hears whom, and sums over what each listener hears.

An edge a → b means that b hears a.
"""

import os
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy import sparse

from swaylab.errors import InputError
from swaylab.numerics.arrays import Flags, Floats, Ints, Matrix
from swaylab.numerics.compiling import njit
from swaylab.wording import count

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


WRITTEN_OUT_UP_TO = 1000  # agents; a larger complete graph is implicit
_EDITABLE_UP_TO = 10_000
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


@dataclass(eq=False)
class Network:
    """A Network says who hears whom. An exposure uses its `size`, `edges`, `keeping`, `audience`.

    Args:
        starts, speakers: Listener i hears `speakers[starts[i]:starts[i + 1]]`, in rising order,
            and never itself. Without `speakers`, everyone hears everyone else.
        weights: The weights of those edges; None if all are equal.
        directed: Whether an edge may lack its reverse.
        ids: The nodes' ids; None if the nodes are numbered from 0.
        labels: A file's display names, by which agents may be matched too.
        notes: What was merged, dropped or assumed when the network was read.

    >>> network = Network.complete(3)
    >>> network.keeping(network.edges().speaker == 0).audience.tolist()
    [2, 0, 0]
    """

    starts: Ints
    speakers: Ints | None
    weights: Floats | None = None
    directed: bool = False
    ids: list[str] | None = None
    labels: list[str] | None = None
    notes: list[str] = field(default_factory=list)

    @classmethod
    def complete(cls, size: int) -> "Network":
        """Return the network of `size` agents in which everyone hears everyone else."""
        network = cls(np.arange(size + 1) * (size - 1), None)
        return cls.from_matrix(network.matrix(), False) if size <= WRITTEN_OUT_UP_TO else network

    @classmethod
    def from_matrix(cls, matrix: Matrix, directed: bool) -> "Network":
        """Return the network of a sparse [listener, speaker] matrix whose diagonal is empty."""
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        weights = None if (matrix.data == 1).all() else matrix.data.astype(float)
        speakers = matrix.indices.astype(np.int32, copy=False)
        return cls(matrix.indptr.astype(np.int64), speakers, weights, directed)

    @classmethod
    def from_pairs(
        cls, size: int, sources: Ints, targets: Ints, weights: Floats | None, directed: bool
    ) -> "Network":
        """Return the network that has the given edges.

        A repeated edge counts once, or adds up if there are weights.

        Args:
            size: The number of agents.
            sources: The speaker of each edge.
            targets: The listener of each edge.
            weights: The weight of each edge, or None if all are equal.
            directed: If false, each edge also runs backwards, and a pair takes its larger weight.
        """
        data = np.ones(len(sources), bool) if weights is None else weights
        places = (targets.astype(np.int32, copy=False), sources.astype(np.int32, copy=False))
        matrix = sparse.csr_array((data, places), shape=(size, size))
        return cls.from_matrix(matrix if directed else matrix.maximum(matrix.T), directed)

    @property
    def size(self) -> int:
        """Return the number of agents."""
        return len(self.starts) - 1

    @cached_property
    def degree(self) -> Ints:
        """Return how many speakers each agent hears."""
        return np.diff(self.starts)

    @cached_property
    def audience(self) -> Ints:
        """Return how many listeners hear each agent."""
        return (
            self.degree
            if self.speakers is None
            else np.bincount(self.speakers, minlength=self.size)
        )

    def names(self) -> list[str]:
        """Return each node's id."""
        return self.ids or [str(index) for index in range(self.size)]

    def edges(self) -> Edges:
        """Return each edge's `listener`, `speaker` and `weight`, as arrays."""
        return Hearing(self.starts, self.speakers, self.weights).edges(np.arange(self.size))

    def keeping(self, kept: Flags) -> "Network":
        """Return a network with only some edges. `kept` has a flag for each of `edges()`."""
        listener, speaker, weight = (column[np.asarray(kept, bool)] for column in self.edges())
        return Network.from_pairs(self.size, speaker, listener, weight, directed=True)

    def written_out(self, needed_by: str = "Listing who hears whom") -> "Network":
        """Return this network with its `speakers` listed, even if it is a large complete graph."""
        return (
            Network.from_matrix(self.matrix(None, needed_by), False)
            if self.speakers is None
            else self
        )

    def listed(self) -> Ints:
        """Return the speaker on each edge, even if a complete graph has to be written out."""
        return np.asarray(self.written_out().speakers)

    def heard_by(self, listener: int) -> tuple[Ints, Floats]:
        """Return the speakers whom a listener hears, and their weights."""
        if self.speakers is None:
            return np.delete(np.arange(self.size), listener), np.ones(self.size - 1)
        span = slice(self.starts[listener], self.starts[listener + 1])
        speakers = self.speakers[span]
        return speakers, np.ones(len(speakers)) if self.weights is None else self.weights[span]

    def matrix(
        self, data: Floats | None = None, needed_by: str = "Weighting or editing ties"
    ) -> Matrix:
        """Return the sparse [listener, speaker] matrix of weights.

        Args:
            data: A value for each edge, to use in place of the weights.
            needed_by: The feature that the error names, if a complete graph is too large to list.
        """
        if self.speakers is None:
            if self.size > _EDITABLE_UP_TO:
                raise InputError(
                    f"{needed_by} needs every edge written out, and a complete graph of "
                    f"{self.size:,} agents is too large for that (the limit is "
                    f"{_EDITABLE_UP_TO:,}). Use a sparse network."
                )
            return sparse.csr_array(~np.eye(self.size, dtype=bool), dtype=float)
        if data is None:
            data = np.ones(len(self.speakers)) if self.weights is None else self.weights.copy()
        starts = self.starts.astype(np.int32 if self.starts[-1] < 2**31 else np.int64)
        return sparse.csr_array((data, self.speakers, starts), shape=(self.size, self.size))

    @cached_property
    def hearing(self) -> Hearing:
        """Return the form that kernels take, with each listener's mean weight scaled to 1."""
        if self.weights is None:
            return Hearing(self.starts, self.speakers, None)
        means = self.matrix().sum(axis=1) / np.maximum(self.degree, 1)
        return Hearing(self.starts, self.speakers, self.weights / np.repeat(means, self.degree))

    def trust(self, self_weight: Floats | float = 0.0) -> Matrix:
        """Return the matrix W, whose rows sum to 1. An agent who hears nobody trusts itself."""
        own = np.where(self.degree > 0, self_weight, 1.0)
        each = (1 - own) / np.maximum(self.degree, 1)
        if self.speakers is None:

            def hear(x: Floats) -> Floats:
                return own * x.ravel() + each * (x.sum() - x.ravel())

            def hear_transposed(x: Floats) -> Floats:
                return (own - each) * x.ravel() + each @ x.ravel()

            return sparse.linalg.LinearOperator(
                (self.size, self.size), hear, hear_transposed, dtype=float
            )
        shares = np.repeat(each, self.degree)
        if self.hearing.weights is not None:
            shares *= self.hearing.weights
        others = self.matrix(shares)
        return sparse.csr_array(others + sparse.diags_array(own)) if own.any() else others

    def components(self, connection: str) -> int:
        """Return the number of components, where `connection` is "strong" or "weak"."""
        if self.speakers is None:
            return 1
        return int(sparse.csgraph.connected_components(self.matrix(), True, connection, False))

    @cached_property
    def summary(self) -> str:
        """Return a sentence on the network's size and shape, followed by any notes."""
        edges = int(self.starts[-1]) // (1 if self.directed else 2)
        traits = ["directed" if self.directed else "undirected"]
        if self.weights is not None:
            traits.append("weighted")
        strong = self.components("strong")
        parts = count(strong, "strong component" if self.directed else "component")
        if self.directed and strong > 1:
            parts += f" ({self.components('weak'):,} weak)"
        isolated = np.count_nonzero(self.degree == 0)
        shape = f"{count(self.size, 'node')}, {count(edges, 'edge')}, {', '.join(traits)}"
        return " ".join([f"{shape}; {parts}; {isolated:,} hear nobody.", *self.notes])

    def placed(self, positions: Ints, size: int) -> "Network":
        """Return the same edges among `size` agents, with node i moved to `positions[i]`."""
        edges = self.matrix().tocoo()
        places = (positions[edges.row], positions[edges.col])
        return Network.from_matrix(
            sparse.csr_array((edges.data, places), (size, size)), self.directed
        )


def id_column(ids: Sequence[str] | None, size: int) -> pl.Series:
    """Return ids as a column of integers if all are whole numbers, and otherwise as text."""
    if ids is None:
        return pl.Series(np.arange(size))
    column = pl.Series(ids, dtype=pl.String)
    numeric = column.str.contains(f"^({_WHOLE_NUMBER.pattern})$").all()
    return column.cast(pl.Int64) if numeric else column
