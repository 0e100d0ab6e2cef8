"""The finding on whether a feed or rewiring left agents in echo chambers."""

import math
from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

from swaylab.analysis.findings.base import Analysis, Described, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import share
from swaylab.analysis.measures.shape import DISTANT, echo
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import labelled
from swaylab.analysis.stats.cells import RunGroup
from swaylab.sim.exposures.base import exposures_of
from swaylab.spec.registry import register


@register("echo")
class EchoChambers(Analysis):
    """EchoChambers measures how varied each agent's sources were, and who received attention."""

    title = "Echo chambers"
    method = (
        "The variety of what an agent heard was the standard deviation of the opinions in the "
        "messages that it last received. An agent's camp was the side or option that it "
        "favoured. Inequality of attention was the Gini coefficient of the number of times "
        "that each agent was heard."
    )
    position = 60
    measures: ClassVar = {
        "heard_variety": share("variety of what agents heard", compared=True),
        "cross_edges": share("share of edges across camps", compared=True),
        "attention_gini": share("inequality of attention", compared=True),
        "distant_edges": share(f"share of edges that span more than {DISTANT}"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the measures, if the run was replayed to find what each agent heard."""
        if history.heard is None:
            return {}
        return echo(history.heard, history.block, history.index, history.last_rows, history.counted)

    def applies(self, observed: StudyMeasures) -> bool:
        every = [run.settings for run in observed.runs if run.settings.exposed]
        return any(exposure.selects_by_content() for exposure in exposures_of(*every).values())

    def describe(self, cell: RunGroup, words: Phrases) -> Described:
        if not cell["attention_gini"].runs:
            return None
        # A run that ended in a consensus has no camps.
        across = cell.like(
            "cross_edges", lambda run: math.nan if run.agreed else run["cross_edges"]
        )
        parts = []
        if across.runs:
            parts.append(f"at the end, {across:.0%} of ties joined agents in different camps.")
        if cell["distant_edges"].runs:
            gap = words.one("final_sd", DISTANT)
            parts.append(
                f"{cell['distant_edges']:.0%} of ties joined agents more than {gap} apart."
            )
        if cell["heard_variety"].runs:
            variety = words.of(cell, "heard_variety")
            parts.append(f"the opinions that an agent last heard had a spread of {variety}.")
        parts.append(
            f"the inequality of attention (Gini coefficient) was {cell['attention_gini']}."
        )
        sentences = " ".join([parts[0], *(labelled("", part) for part in parts[1:])])
        return cell.row(*self.measures, cross_edges=across), sentences
