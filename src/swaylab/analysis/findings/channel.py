"""How faithful a study's channel was, what it lost, and whether it moved the result."""

import math
from collections import Counter

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures.pool import REDRAWN, pool_error
from swaylab.analysis.measures.run import Measured
from swaylab.analysis.section import SPELLED_OUT, Section
from swaylab.analysis.stats.cells import Cell, each_run
from swaylab.analysis.stats.estimates import around, estimate
from swaylab.dynamics.arrays import evenly
from swaylab.dynamics.stances import EDGES
from swaylab.store.journal import Journal

_MOVED_BY = 0.05
_OUT_OF_REACH = 0.03
_POINTS = 1200


def applies(observed: Observed) -> bool:
    return any(not run.channel.faithful for run in observed.runs)


def find(observed: Observed) -> Section:
    section = Section("channel", "What language did")
    groups = [cell for cell in observed.cells if not cell.runs[0].channel.faithful]
    runs = [run for _, run in each_run(groups)]
    believing = [cell for cell in groups if not cell.runs[0].judged]
    drifting = []
    for cell in believing:
        drift = estimate(abs(run["final_mean"] - run["expected_mean"]) for run in cell.runs)
        stretch = estimate(abs(run["final_sd"] - run["expected_sd"]) for run in cell.runs)
        section.rows.append(cell.row("r", "self_report_r", drift=drift))
        if (
            not cell.runs[0].entry.settings.channel.corrected
            and max(drift.mean, stretch.mean) > _MOVED_BY
        ):
            drifting.append((cell, drift, stretch))
    everyone = Cell("", runs)
    if everyone["r"].runs:
        section.sentences.append(
            f"What was read follows the speaker's belief at r = {everyone['r']}."
        )
    if everyone["self_report_r"].runs:
        section.sentences.append(
            f"Self-reports follow it at r = {everyone['self_report_r']}. Their prompt states the "
            "stance, so this mostly tests instruction following."
        )
    if drifting:
        cell, drift, stretch = max(drifting, key=lambda each: max(each[1].mean, each[2].mean))
        where = ""
        if cell.label:
            where = f" in {len(drifting)} of {len(believing)} conditions, most in {cell.label}"
        section.warnings.append(
            f"The channel is moving the result{where}: "
            f"runs ended {drift.mean:.2f} from the expected "
            f"mean, and {stretch.mean:.2f} from the expected "
            "spread. To cancel that, run again into a "
            "new folder with --set channel.correction=feedback."
        )
    _corrections(section, runs)
    _losses(section, runs)
    _pools(section, observed.journal, groups)
    if believing:
        speech = {k: np.concatenate([run.speech[k] for run in runs]) for k in runs[0].speech}
        points = pl.DataFrame(speech).fill_nan(None).drop_nulls(["belief", "evidence"])
        section.data |= {"speech": points[evenly(points.height, _POINTS)]} if points.height else {}
    return section


def _corrections(section: Section, runs: list[Measured]) -> None:
    runs = [run for run in runs if run.entry.settings.channel.corrected and not run.judged]
    for kind in sorted({run.entry.settings.channel.correction for run in runs}):
        section.sentences.append(
            f"The {kind} correction was fitted on an audit. Listeners got only what was read from "
            "the text, but this is a different condition from an uncorrected channel."
        )
    corrected = [run.speech for run in runs]
    belief, evidence = (
        np.concatenate([[], *(s[key] for s in corrected)]) for key in ("belief", "evidence")
    )
    ends = (belief - evidence)[belief >= EDGES[-2]], (evidence - belief)[belief <= EDGES[1]]
    if any(estimate(milder).mean > _OUT_OF_REACH for milder in ends):
        section.warnings.append(
            "Some beliefs lay beyond what the channel can express. No correction reaches past its "
            "range, so such views are heard as milder than they are."
        )


def _losses(section: Section, runs: list[Measured]) -> None:
    lost, asked = (
        sum((run.lost for run in runs), Counter[str]()),
        round(sum(run["utterances"] for run in runs)),
    )
    section.details |= {"utterances": asked, "missing": dict(lost)}
    if lost:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in lost.most_common())
        section.warnings.append(
            f"{lost.total():,} of {asked:,} utterances are missing and left out: {causes}."
        )
    elif asked:
        section.sentences.append(f"None of {asked:,} utterances is missing.")


def _pools(section: Section, journal: Journal, groups: list[Cell]) -> None:
    drawn = [c for c in groups if c.runs[0].channel.pooled and c.runs[0].entry.status == "done"]
    errors: dict[int, np.ndarray] = {}
    widest = None
    for cell in drawn:
        first = cell.runs[0]
        if first.entry.run not in errors:
            errors[first.entry.run] = pool_error(journal, first.entry)
        error = float(
            errors[first.entry.run][[t.name for t in first.entry.settings.held].index(first.topic)]
        )
        over_runs = cell["final_mean"]
        # The two half-widths add in squares: the runs' is a t interval, the pool's a normal one.
        half = math.hypot(
            np.nan_to_num(over_runs.high - over_runs.mean), around(0, error, REDRAWN).high
        )
        both = over_runs._replace(low=over_runs.mean - half, high=over_runs.mean + half)
        row = next(r for r in section.rows if (r["condition"], r["topic"]) == first.cell)
        row |= {"pool_error": error, "final_mean": both}
        widest = max(widest or (-1, both, cell), (error, both, cell), key=lambda each: each[0])
    if widest and not math.isnan(widest[0]):
        error, both, cell = widest
        size = f"up to {error:.3f}" if len(drawn) > 1 else f"{error:.3f}"
        where = f" ({cell.label})" if cell.label else ""
        section.warnings.append(
            "All runs draw from one pool of real utterances, so they are not independent "
            "replicates. The pool's size leaves a standard error "
            f"of {size} in the final mean{where}, which with it is {both:.3f}. "
            "A larger channel.per_stance narrows this."
        )
    elif widest:
        section.warnings.append(
            "All runs draw from one pool of real utterances, so they are not independent "
            "replicates. What that adds to the intervals cannot be worked out for your own mind."
        )
    del section.warnings[SPELLED_OUT:]
