"""The finding on conformity: how far what agents say lies from what they believe."""

from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, Described
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import deviation, share
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import average, spread
from swaylab.spec.registry import register


@register("conformity")
class Conformity(Analysis):
    """Conformity measures the gap between private and public opinion, where agents conform."""

    title = "Private and public opinion"
    method = (
        "An agent with conformity c expressed (1 − c) times its opinion, plus c times the "
        "trust-weighted mean of what it last heard."
    )
    position = 42
    measures: ClassVar = {
        "expression_gap": share("gap between private and expressed opinion"),
        "public_mean": share("mean expressed opinion"),
        "public_sd": deviation("spread of expressed opinions"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return measures of what each agent would say at the end. A non-conformist has no gap."""
        if not history.run.conforming:
            return {}
        public = np.where(history.judged, history.final, history.expressed)
        return {
            "expression_gap": average(np.abs(public - history.final)),
            "public_mean": average(public),
            "public_sd": spread(public),
        }

    def describe(self, cell: RunGroup, words: Phrases) -> Described:
        if not cell["expression_gap"].runs:
            return None
        names = (*self.measures, "final_mean", "final_sd")
        gap, public, public_sd, private, private_sd = (words.of(cell, name) for name in names)
        return cell.row(*names), (
            f"at the end, what agents said lay {gap} from what they believed, on average. Public "
            f"opinions had a mean of {public} and a spread of {public_sd}. Private opinions had a "
            f"mean of {private} and a spread of {private_sd}."
        )
