"""The base class of every analysis, and the measured runs that an analysis receives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.comparison import Comparison
from swaylab.analysis.measures.history import SAMPLED, History
from swaylab.analysis.measures.measured import Measure, RunMeasures, defined
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.measures.twin import on_exact
from swaylab.analysis.measures.world import RANDOM
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, some
from swaylab.analysis.stats.cells import RunGroup, cells
from swaylab.analysis.stats.estimates import Estimate, average, estimate, holm, settled, spread
from swaylab.numerics.arrays import Floats
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import ANALYSES, Kind
from swaylab.spec.schema import Settings

_REPLAYED = 20  # the most runs of one condition that are played again without language
Described = tuple[dict[str, Any], str] | None  # a row of a finding's table, with its sentence


class Drift(NamedTuple):
    """Drift is how far runs ended from the same runs played with numbers only.

    Both fields are mean absolute differences. They are NaN if the runs need a language model.
    """

    of_mean: Estimate
    of_spread: float


@dataclass
class StudyMeasures:
    """StudyMeasures holds a results folder, and the measures of each topic in each run.

    The runs of a world's random control are not among `runs`. They are in `at_random`.
    """

    journal: Journal
    runs: list[RunMeasures]

    _exact: dict[int, list[tuple[float, float]]] = field(default_factory=dict)

    @cached_property
    def comparison(self) -> Comparison:
        """Return the comparison of the conditions, or of a fork with its original."""
        return Comparison.within(self.journal, self.runs)

    @cached_property
    def at_random(self) -> list[RunMeasures]:
        """Return the measures of the finished runs in which every agent chose at random."""
        done = [e for e in self.journal.entries() if (e.control, e.status) == (RANDOM, "done")]
        return [run for run in measure_all(self.journal, entries=done) if run.world] if done else []

    @property
    def topicless(self) -> bool:
        """Return whether the study has no topic, so that its agents hold no opinions."""
        return bool(self.runs) and all(run.settings.topicless for run in self.runs)

    @cached_property
    def words(self) -> Phrases:
        """Return the object that puts these runs' estimates into words, in the user's units."""
        return Phrases(self.runs)

    def has_published(self, finding: str) -> bool:
        """Return whether the study quotes a paper's result for a finding, and so is about it."""
        return finding in self.journal.about.design["published"]

    def beyond_exact(self, run: RunMeasures) -> tuple[float, float]:
        """Return how much language added to a run's final mean and to its final spread."""
        if run.faithful:
            return 0, 0
        if run["path_rmse"] >= 0 and run.orderless:  # theory already gives the numbers-only run
            mean = run["expected_mean"]
            sd = run["expected_sd"]
            return settled(run["final_mean"] - mean), settled(run["final_sd"] - sd)
        if run.entry.run not in self._exact:
            ends = on_exact(self.journal, run.entry)
            self._exact[run.entry.run] = [(float(average(x)), float(spread(x))) for x in ends]
        mean, sd = self._exact[run.entry.run][run.topic_number]
        return settled(run["final_mean"] - mean), settled(run["final_sd"] - sd)

    def drift(self, cell: RunGroup) -> Drift:
        """Return how far language moved the final mean and spread, over a sample of the runs."""
        runs = cell.runs[: _REPLAYED if cell.first.agents <= SAMPLED else 1]
        gaps = np.abs([self.beyond_exact(run) for run in runs])
        return Drift(estimate(gaps[:, 0]).within(0, 1), float(gaps[:, 1].mean()))

    def changes(self, groups: Sequence[RunGroup], name: str) -> list[tuple[Estimate, float]]:
        """Return a measure's change from start to end in each group, with its adjusted p-value."""
        start = defined(name).start or name
        found = [cell.effect(name, lambda run: run[start]) for cell in groups]
        known = [self.comparison.p_of_change(cell.first, name) for cell in groups]
        return [
            (change, own if tested is None else tested)
            for change, own, tested in zip(found, holm(found), known, strict=True)
        ]

    @cached_property
    def cells(self) -> list[RunGroup]:
        """Return the runs, grouped by condition and topic."""
        return cells(self.runs)

    @cached_property
    def opinions(self) -> list[RunGroup]:
        """Return the groups of runs whose topic has no right answer."""
        return [cell for cell in self.cells if cell.first.row.truth is None]

    @cached_property
    def judged(self) -> list[RunGroup]:
        """Return the groups of runs on two-sided topics in which a judge scored every opinion."""
        return cells(
            run for run in self.runs if run.judged and not (run.row.answered or run.one_wave)
        )


class Analysis(Kind):
    """An Analysis computes measures of each run, and writes a finding about them.

    To add an analysis, derive from this class and write `measure`. Each measure then gets a column,
    an interval and contrasts. Write `find` as well if you want to choose the sentences.

    Args:
        settings: The settings of the run to measure. Their [analyses.NAME] table gives `params`.

    >>> @register("extremes")
    ... class Extremes(Analysis):
    ...     measures = {"extreme_share": Measure("share of extreme opinions", 0, 1)}
    ...     def measure(self, history):
    ...         return {"extreme_share": np.mean(abs(history.final - 0.5) > 0.49)}
    >>> results.findings()["findings"]["extremes"]["sentences"]
    ['The share of extreme opinions was 0.000.']
    """

    registry = ANALYSES
    title: ClassVar[str] = ""  # the finding's heading; by default the analysis's name
    method: ClassVar[str] = ""  # sentences for the methods paragraph
    position: ClassVar[int] = 45  # findings are printed in rising order
    measures: ClassVar[Mapping[str, Measure]] = {}
    # If False, agents whom an intervention has committed are not in `history.counted`.
    counts_committed: ClassVar[bool] = True
    in_surveys: ClassVar[bool] = False  # a user's own analysis is always shown
    # If True, a built-in analysis is skipped in runs whose agents hold no opinions.
    needs_topic: ClassVar[bool] = True

    def __init__(self, settings: Settings | None = None) -> None:
        self._given = settings.analyses.get(self.name, {}) if settings else {}

    @classmethod
    def suits(cls, opinionless: bool) -> bool:
        """Return whether the analysis is used, given whether the runs' agents lack opinions."""
        return not (opinionless and cls.needs_topic and cls.built_in())

    @classmethod
    def suits_surveys(cls) -> bool:
        """Return whether a survey shows this finding, beside its own findings on respondents."""
        return cls.in_surveys or not cls.built_in()

    @classmethod
    def owns(cls, measure: str) -> bool:
        """Return whether this analysis computes the measure of that name."""
        return measure in cls.measures

    @cached_property
    def params(self) -> Any:
        """Return the analysis's `Params`, filled in from the study file."""
        return self.Params.model_validate(self._given)

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the measures of one topic in one run, without any that do not apply."""
        return {}

    def of_part(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the measures of one group, whose agents are marked in `history.counted`."""
        return {}

    def defines(self, history: History) -> Mapping[str, Measure]:
        """Return the definitions of measures whose names or meanings depend on the study."""
        return {}

    def by_round(self, history: History) -> Mapping[str, Floats]:
        """Return any series to keep for charts, each with one value for each round."""
        return {}

    def applies(self, observed: StudyMeasures) -> bool:
        """Return whether the analysis has anything to say about a results folder."""
        return any(name in run.values for run in observed.runs for name in self.measures)

    def find(self, observed: StudyMeasures) -> Section:
        """Return the finding. By default it has a row and a sentence from each `describe`."""
        section = self.section()
        for cell in observed.cells:
            if found := self.describe(cell, observed.words):
                section.rows.append(found[0])
                section.sentences.append(cell.says(found[1]))
        section.sentences = some(section.sentences)
        return section

    def section(self, aside: bool = False) -> Section:
        """Return an empty finding with the analysis's name, title and method."""
        title = self.title or self.name.replace("_", " ").capitalize()
        return Section(self.name, title, method=self.method, aside=aside)

    def describe(self, cell: RunGroup, words: Phrases) -> Described:
        """Return the row and the sentence on one condition and topic, or None if there are none."""
        known = [name for name in self.measures if cell[name].runs]
        parts = [
            f"the {defined(name, cell.runs).description} was {cell[name]:.3f}" for name in known
        ]
        return (cell.row(*known), f"{'; '.join(parts)}.") if known else None
