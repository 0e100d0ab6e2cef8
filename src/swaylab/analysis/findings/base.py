"""What an analysis is given, and what it must do."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

from swaylab.analysis.measures.run import Measured
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import Cell, cells
from swaylab.store.journal import Journal


@dataclass
class Observed:
    """A results folder, with each topic of each run measured."""

    journal: Journal
    runs: list[Measured]

    @cached_property
    def cells(self) -> list[Cell]:
        return cells(self.runs)

    @cached_property
    def judged(self) -> list[Cell]:
        """Of the runs in which every opinion is a judge's reading."""
        return cells(run for run in self.runs if run.judged)


class Analysis(Protocol):
    """A module with these two functions. A section with nothing in it is dropped."""

    def applies(self, observed: Observed) -> bool: ...

    def find(self, observed: Observed) -> Section: ...
