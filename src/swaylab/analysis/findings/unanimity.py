"""The finding on how soon the talk ended, in a study with `until = "unanimous"`."""

from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

from swaylab.analysis.findings.base import Analysis, Described, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import RunGroup
from swaylab.spec.registry import register


@register("unanimity")
class EarlyEnd(Analysis):
    """EarlyEnd counts the rounds in which agents talked before all of them gave one answer."""

    title = "When the talk ended"
    method = "A run's talk ended as soon as every agent gave the same answer."
    position = 27
    measures: ClassVar = {"talk_rounds": Measure("number of rounds of talk", 0)}

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        if not history.run.settings.until:
            return {}
        talked = len(history.opinions) - 1  # nobody listens in the last round
        while talked and not history.journal.round(history.run.id, talked - 1).asked().any():
            talked -= 1
        return {"talk_rounds": talked}

    def find(self, observed: StudyMeasures) -> Section:
        # A run may have several topics or options, but all of its talk ends at once.
        once = {run.entry.run: run for run in observed.runs if "talk_rounds" in run.values}
        return super().find(StudyMeasures(observed.journal, list(once.values())))

    def describe(self, cell: RunGroup, words: Phrases) -> Described:
        early = cell.how_many(lambda run: run["talk_rounds"] < run.last_round)
        rounds = cell["talk_rounds"].within(0, max(run.last_round for run in cell.runs))
        return cell.row(talk_rounds=rounds), (
            f"unanimity ended the talk early {early or 'in no run'}. The mean number of rounds of "
            f"talk was {words.value('talk_rounds', rounds)}."
        )
