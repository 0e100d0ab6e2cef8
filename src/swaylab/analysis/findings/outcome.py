"""Where opinions went."""

import math

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import SPELLED_OUT, Section
from swaylab.analysis.stats.cells import Cell, per_run
from swaylab.dynamics.arrays import evenly
from swaylab.files.text import count

_PANELS = 6
_ROUNDS_DRAWN = 101
_RUNS_APART = 0.3


def applies(observed: Observed) -> bool:
    return bool(observed.runs)


def find(observed: Observed) -> Section:
    groups = observed.cells
    section = Section("outcome", "Where opinions went")
    for cell in groups:
        measures = (
            "start_mean",
            "final_mean",
            "final_sd",
            "final_variance",
            "bimodality",
            "edge_agreement",
        )
        section.rows.append(cell.row(*measures))
        finals = [run["final_mean"] for run in cell.runs if not math.isnan(run["final_mean"])]
        if len(groups) > SPELLED_OUT or not finals:
            continue
        section.sentences.append(
            cell.says(
                f"the mean opinion went from {cell['start_mean'].mean:.2f} "
                f"to {cell['final_mean']}, and its "
                f"spread from {cell['start_sd'].mean:.2f} to {cell['final_sd']}, over "
                f"{count(len(cell.runs), 'run')} of {count(cell.runs[0].agents, 'agent')}."
            )
        )
        if len(groups) == 1:
            section.sentences += _polarisation(cell)
        moves = [run["final_mean"] - run["start_mean"] for run in cell.runs]
        if min(np.ptp(finals), np.ptp(moves)) > _RUNS_APART:
            apart = (
                f"runs ended as far apart as {min(finals):.2f} "
                f"and {max(finals):.2f}, which their mean hides."
            )
            section.warnings.append(cell.says(apart))
    if len(groups) > SPELLED_OUT:
        for name, what in (("final_mean", "mean opinion"), ("final_sd", "spread")):
            ranked = sorted((c for c in groups if c[name].runs), key=lambda cell: cell[name].mean)
            section.sentences += [
                f"The final {what} ranged from {low[name]} "
                f"({low.label}) to {high[name]} ({high.label})."
                for low, high in zip(ranked[:1], ranked[-1:], strict=True)
            ]
    section.data["trajectories"] = _trajectories(groups)
    if len(groups) > 1 or len(groups[0].runs) > 1:
        section.data["runs"] = per_run(
            groups, "start_mean", "final_mean", "final_sd", "expected_mean", "expected_sd"
        )
    return section


def _polarisation(cell: Cell) -> list[str]:
    parts = []
    if cell["final_sd"].mean < 0.05:
        return ["That is consensus: the spread is below 0.05."]
    if cell["bimodality"].runs:
        parts.append(f"bimodality is {cell['bimodality']} (above 0.56 suggests two camps)")
    if cell["edge_agreement"].runs:
        parts.append(f"neighbours' opinions correlate at {cell['edge_agreement']:z.2f}")
    return [f"At the end, {', and '.join(parts)}."] if parts else []


def _trajectories(groups: list[Cell]) -> pl.DataFrame:
    """The first run of each cell, evenly chosen; with few cells, their next runs too."""
    kept = [[(cell, run) for run in cell.runs if run.paths is not None] for cell in groups]
    kept = [runs for runs in kept if runs]
    each = 1 if len(kept) > 1 else 3
    frames = []
    for cell, run in [pair for i in evenly(len(kept), _PANELS) for pair in kept[i][:each]]:
        assert run.paths is not None
        rounds = evenly(len(run.paths), _ROUNDS_DRAWN)
        paths, agents = run.paths[rounds], run.paths.shape[1]
        hoped = (
            np.full(paths.shape, np.nan)
            if run.expected_paths is None
            else run.expected_paths[rounds]
        )
        frames.append(
            pl.DataFrame(
                {
                    "panel": " · ".join(filter(None, [cell.label, f"run {run.entry.run}"])),
                    "round": np.repeat(rounds, agents),
                    "agent": np.tile(np.arange(agents), len(rounds)),
                    "start": np.tile(paths[0], len(rounds)),
                    "opinion": paths.ravel(),
                    "expected": hoped.ravel(),
                    "mean": np.repeat(run.means[rounds], agents),
                }
            )
        )
    return pl.concat(frames).fill_nan(None)
