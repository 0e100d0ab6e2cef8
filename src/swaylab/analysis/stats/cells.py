"""Runs grouped by condition and topic, which is how most findings are reported."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.measures.run import Measured
from swaylab.analysis.section import frame, grouped, shortened
from swaylab.analysis.stats.estimates import Estimate, estimate
from swaylab.dynamics.arrays import Floats
from swaylab.study.keys import label as label_of

# What a measure can be, where that is not from 0 to 1.
_RANGES = dict.fromkeys(("r", "self_report_r", "edge_agreement"), (-1.0, 1.0))
_RANGES |= dict.fromkeys(("fixed_r2", "decay_r2"), (-math.inf, 1.0))
_RANGES |= dict.fromkeys(("decay_rate", "late_rate"), (0.0, math.inf))


@dataclass
class Cell:
    label: str  # what sets it apart from the other cells; empty if there are none
    runs: list[Measured]

    def __getitem__(self, name: str) -> Estimate:
        return estimate(run[name] for run in self.runs).within(*_RANGES.get(name, (0, 1)))

    def row(self, *names: str, **more: Any) -> dict[str, Any]:
        condition, topic = self.runs[0].cell
        known = {name: self[name] for name in names}
        return {"condition": condition, "topic": topic, "runs": len(self.runs), **known, **more}

    def says(self, sentence: str) -> str:
        return f"{self.label}: {sentence}" if self.label else sentence[0].upper() + sentence[1:]


def cells(runs: Iterable[Measured]) -> list[Cell]:
    groups = grouped(runs, lambda run: run.cell)
    conditions, topics = ({key[side] for key in groups} for side in (0, 1))

    def label(condition: str, topic: str) -> str:
        named = f"topic={topic}" in condition.split(", ")
        parts = [shortened(condition)] if len(conditions) > 1 else []
        if len(topics) > 1 and not named:
            parts.append(topic)
        return " · ".join(parts)

    return [Cell(label(*key), members) for key, members in groups.items()]


def twin(run: Measured, *but: str) -> tuple[Any, ...]:
    """What a run shares with its partner in a paired comparison."""
    values = tuple((k, label_of(value)) for k, value in run.entry.values.items() if k not in but)
    return values, run.entry.seed, run.topic


def column(runs: Iterable[Measured], name: str) -> Floats:
    return np.array([run[name] for run in runs])


def each_run(groups: Iterable[Cell]) -> Iterator[tuple[Cell, Measured]]:
    return ((cell, run) for cell in groups for run in cell.runs)


def per_run(groups: Iterable[Cell], *names: str) -> pl.DataFrame:
    """One row a run, for charts in which every run is visible."""
    return frame(
        [
            {
                "cell": cell.label or "all runs",
                "run": run.entry.run,
                **{name: run[name] for name in names},
            }
            for cell, run in each_run(groups)
        ]
    )
