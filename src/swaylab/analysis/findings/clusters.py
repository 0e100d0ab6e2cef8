"""The finding on whether agents with a nonlinear update rule ended in separate clusters."""

from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, Described, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import size
from swaylab.analysis.measures.shape import APART, WITHIN
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import ranged
from swaylab.analysis.stats.cells import RunGroup
from swaylab.spec.registry import register

_NAMED = 6  # the places of more clusters than this are not listed


@register("clusters")
class Clusters(Analysis):
    """Clusters counts the tight groups of final opinions, and says where they lie."""

    title = "Clusters of opinion"
    method = (
        f"A cluster was a set of opinions that spanned at most {WITHIN} of the scale, and lay "
        f"more than {APART} from the next cluster."
    )
    position = 80
    measures: ClassVar = {"clusters": size("number of clusters")}

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        return {} if history.clusters is None else {"clusters": len(history.clusters)}

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.clusters is not None for run in observed.runs)

    def describe(self, cell: RunGroup, words: Phrases) -> Described:
        if not cell.first.nonlinear:
            return None
        found = [run.clusters for run in cell.runs if run.clusters is not None]
        sizes = set(map(len, found))
        fewest, most = min(sizes, default=None), max(sizes, default=None)
        row = cell.row(clustered=len(found), fewest=fewest, most=most)
        if not found:
            return row, "opinions did not end in tight clusters."
        how = ranged(sizes, "cluster")
        if len(sizes) == 1 and max(sizes) <= _NAMED and np.ptp(found, axis=0).max() <= WITHIN:
            how += f", at {', '.join(words.one('final_mean', x) for x in np.mean(found, axis=0))},"
        return row, f"opinions ended in {how} {cell.how_many(lambda r: r.clusters is not None)}."
