"""How faithful a study's channel was, what it lost, and whether it moved the result."""

import math
from collections import Counter

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures.pool import REDRAWN, pool_error
from swaylab.analysis.measures.run import SAMPLED, Measured
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import Cell, apart_then_together, each_run
from swaylab.analysis.stats.estimates import around, estimate
from swaylab.dynamics.arrays import evenly
from swaylab.dynamics.stances import EDGES
from swaylab.files.text import count
from swaylab.store.journal import Journal
from swaylab.study.schema import TABLE

_MOVED_BY = 0.05
_OUT_OF_REACH = 0.03
_POINTS = 1200
_REPLAYED = 20  # runs of a condition


def applies(observed: Observed) -> bool:
    return any(not run.channel.faithful for run in observed.runs)


def find(observed: Observed) -> Section:
    section = Section("channel", "What language did")
    groups = [cell for cell in observed.cells if not cell.runs[0].channel.faithful]
    runs = [run for _, run in each_run(groups)]
    believing = [cell for cell in groups if not cell.runs[0].judged]
    for cell in believing:
        drift = cell.of(lambda run: abs(run["final_mean"] - run["expected_mean"]))
        section.rows.append(cell.row("r", "self_report_r", drift=drift))
    section.sentences += apart_then_together(believing, _fidelity)
    if any(cell["self_report_r"].runs for cell in believing):
        section.sentences.append(
            "The prompt of a self-report states the stance, so it mostly tests instruction "
            "following."
        )
    _drift(section, observed, believing)
    _corrections(section, runs)
    _losses(section, runs)
    _pools(section, observed.journal, groups)
    if believing:
        speech = {k: np.concatenate([run.speech[k] for run in runs]) for k in runs[0].speech}
        points = pl.DataFrame(speech).fill_nan(None).drop_nulls(["belief", "evidence"])
        section.data |= {"speech": points[evenly(points.height, _POINTS)]} if points.height else {}
    return section


def _fidelity(cell: Cell) -> str | None:
    if not cell["r"].runs:
        return None
    reports = f", and self-reports at {cell['self_report_r']}" if cell["self_report_r"].runs else ""
    return f"what was read correlates with the speaker's belief at r = {cell['r']}{reports}."


def _drift(section: Section, observed: Observed, believing: list[Cell]) -> None:
    """Against the same runs on the exact channel, since the order of hearing moves a run too."""
    drifting = []
    for cell in believing:
        near = cell.where(
            lambda run: (
                abs(run["final_mean"] - run["expected_mean"]) < _MOVED_BY / 2
                and abs(run["final_sd"] - run["expected_sd"]) < _MOVED_BY / 2
            )
        )
        if not cell.runs[0].entry.settings.channel.corrected and len(near.runs) < len(cell.runs):
            runs = cell.runs[: _REPLAYED if cell.runs[0].agents <= SAMPLED else 1]
            mean, sd = np.abs([observed.beyond_exact(run) for run in runs]).mean(axis=0)
            drifting += (
                [(max(mean, sd), mean, sd, len(runs), cell)] if max(mean, sd) > _MOVED_BY else []
            )
    if drifting:
        _, mean, sd, replayed, cell = max(drifting, key=lambda each: each[0])
        where = f" in {len(drifting)} of {len(believing)} conditions, most in {cell.label}"
        section.warnings.append(
            f"The channel is moving the result{where if cell.label else ''}: "
            f"{count(replayed, 'run')} ended on average {mean:.2f} from the mean, and "
            f"{sd:.2f} from "
            "the spread, of the same on the exact channel. To reduce that, run again into a new "
            "folder with --set channel.correction=feedback."
        )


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
    runs = [run for run in runs if not run.row.place]  # an utterance is in each option's row
    lost, asked = (
        sum((run.lost for run in runs), Counter[str]()),
        round(sum(run["utterances"] for run in runs)),
    )
    section.details |= {"utterances": asked, "missing": dict(lost)}
    if all(run.entry.settings.channel.judge == TABLE for run in runs):
        return  # nothing was asked here, and the import has counted its gaps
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
        error = float(errors[first.entry.run][first.topic_number])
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
