"""Comparing LLM agents with DeGroot's model, in which agents repeatedly average their opinions.

Each public function returns one part of the finding on consensus. λ₂ is the second-largest
eigenvalue of the matrix of trust, which sets how fast DeGroot's agents converge.
"""

import math
from collections.abc import Sequence

import numpy as np
import polars as pl

from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, dotted, grouped, labelled, some
from swaylab.analysis.stats.cells import (
    RunGroup,
    apart_then_together,
    column,
    having,
    per_run,
    runs_in,
    together,
    twin,
)
from swaylab.analysis.stats.contrasts import Contrast
from swaylab.analysis.stats.estimates import Estimate, difference, holm, p_text, spearman
from swaylab.wording import count

_WEIGHTED = "context.weighted"
_BINS = 30


def against_the_limit(cells: list[RunGroup], words: Phrases) -> Section:
    """Return the part on whether undisturbed runs ended where DeGroot's model predicts."""
    section = Section("degroot", "Did opinions end where DeGroot's model predicts?")
    groups = having(cells, "degroot_rmse")
    heard = [cell for cell in groups if cell.first.control != "isolated"]
    if heard:
        section.rows = [cell.row("degroot_rmse", "three_classes", "two_classes") for cell in groups]
        section.sentences = apart_then_together(heard, lambda cell: _limit_sentence(cell, words))
        section.data["degroot"] = per_run(groups, "degroot_mean", "final_mean")
    return section


def _limit_sentence(cell: RunGroup, words: Phrases) -> str:
    return (
        f"final opinions lie {words.of(cell, 'degroot_rmse')} from DeGroot's limit "
        f"(root mean square error). The limit predicts the right third of the scale for "
        f"{cell['three_classes']:z.0%} of agents, and the right side for "
        f"{cell['two_classes']:z.0%}."
    )


def _arms(runs: list[RunMeasures]) -> list[RunGroup]:
    arms = grouped(runs, lambda run: run.messages.weighted)
    return [RunGroup("weighted", arms.get(True, [])), RunGroup("weightless", arms.get(False, []))]


def weighting(cells: list[RunGroup], contrasts: Sequence[Contrast], words: Phrases) -> Section:
    """Return the part on whether stating the trust weights in the prompt changes the final spread.

    Args:
        cells: The runs, by condition and topic. Controls are left out here.
        contrasts: The study's contrasts. If one tests the same difference, its p-value is used.
        words: Puts estimates into the user's units.
    """
    section = Section("weighting", "Prompts with and without the trust weights")
    runs = [run for cell in cells for run in cell.runs if run.control == "none"]
    if not all(arm["final_sd"].runs for arm in _arms(runs)):
        return section

    def stratum(run: RunMeasures) -> str:
        parts = run.condition.split(", ")
        return dotted(
            *(part for part in parts if not part.startswith((_WEIGHTED, "all"))), run.topic
        )

    strata = {name: _arms(same) for name, same in grouped(runs, stratum).items()}
    strata = {name: arms for name, arms in strata.items() if all(a["final_sd"].runs for a in arms)}
    pooled = f"{count(len(strata), 'topic')} or conditions pooled" if len(strata) > 1 else ""
    strata = (strata if pooled else {}) | {pooled: _arms(runs)}
    effects = [_effect(*arms) for arms in strata.values()]
    lines = []
    for (name, arms), (_, test), own_p in zip(
        strata.items(), effects, holm([effect for effect, _ in effects]), strict=True
    ):
        tested = _tested(arms, contrasts, alone=name != pooled or not pooled)
        p = own_p if tested is None else tested
        a, b = (words.of(arm, "final_sd") for arm in arms)
        verdict = p_text(p) if math.isnan(p) else f"{test}, {p_text(p)}"
        result = f"the final standard deviation is {a} with the weights stated and {b} without"
        lines.append(labelled(name, f"{result}; {verdict}."))
        if name == pooled:
            section.rows = [
                {"prompt": arm.label, "runs": len(arm.runs), "final_sd": arm["final_sd"], "p": p}
                for arm in arms
            ]
    section.sentences = some(lines[:-1], 8) + lines[-1:]
    section.data["weighting"] = per_run(_arms(runs), "final_sd")
    section.method = f"Prompts were compared by {effects[-1][1]}"
    section.method += ", with Holm's adjustment." if pooled else "."
    return section


def _tested(arms: list[RunGroup], contrasts: Sequence[Contrast], alone: bool) -> float | None:
    """Return the adjusted p-value of the study's own contrast of these runs, if it has one.

    Args:
        arms: The weighted runs and the weightless runs.
        contrasts: The study's contrasts.
        alone: Whether the runs are of one condition, and not pooled over several.
    """
    topics = {run.topic for arm in arms for run in arm.runs}
    for each in contrasts:
        same_runs = {each.topic} == topics and alone != bool(each.over)
        if same_runs and (each.key, each.group, each.measure) == (_WEIGHTED, None, "final_sd"):
            return each.p_adjusted
    return None


def _effect(weighted: RunGroup, weightless: RunGroup) -> tuple[Estimate, str]:
    partner = {twin(run, _WEIGHTED): run["final_sd"] for run in weightless.runs}
    paired = weighted.effect("final_sd", lambda run: partner.get(twin(run, _WEIGHTED), math.nan))
    if paired.runs:
        return paired, "a paired t test"
    return difference(weighted["final_sd"], weightless["final_sd"]), "Welch's t test"


def connectivity(cells: list[RunGroup]) -> Section:
    """Return the part on whether denser networks converge faster. It needs three densities."""
    section = Section("connectivity", "Do denser networks converge faster?")
    groups = [c for cell in cells if (c := cell.where(lambda r: r["density"] > 0)).runs]
    if len({run["density"] for cell in groups for run in cell.runs}) < 3:
        return section
    (every,) = together(groups) or groups
    section.sentences = apart_then_together(groups, _ranks)
    if not section.sentences and (ranks := _ranks(every)):  # each condition has one density
        section.sentences.append(every.says(ranks))
    edges = np.quantile(column(every.runs, "density"), [1 / 3, 2 / 3])
    thirds = grouped(every.runs, lambda run: int(np.digitize(run["density"], edges)))
    for _, members in sorted(thirds.items()):
        within = column(members, "density")
        third = RunGroup("", members)
        row = {"density_from": within.min(), "density_to": within.max(), "runs": len(members)}
        section.rows.append(row | {name: third[name] for name in ("final_sd", "decay_rate")})
    section.data["connectivity"] = per_run([every], "density", "final_sd", "decay_rate")
    section.method = "Density was related to convergence by Spearman's rank correlation."
    return section


def _ranks(cell: RunGroup) -> str | None:
    density = column(cell.runs, "density")
    ranks = [
        f"{rank:z.2f} with the {what}"
        for name, what in (("decay_rate", "rate of decay"), ("final_sd", "final disagreement"))
        if not math.isnan(rank := spearman(density, column(cell.runs, name)))
    ]
    if not ranks or len(set(density)) < 3:
        return None
    return (
        f"over {count(len(cell.runs), 'run')}, the network's density has a rank correlation "
        f"of {', and of '.join(ranks)}."
    )


def halving(cells: list[RunGroup]) -> Section:
    """Return the part that compares the time in which the spread halved with DeGroot's prediction.

    A run whose spread never halves is censored: it counts as slower than every run that did halve.
    """
    section = Section("halving", "How fast disagreement halved, compared with theory")
    groups = [cell.where(_timed) for cell in cells]
    runs = runs_in(groups)
    if not runs:
        return section
    section.sentences = apart_then_together(groups, _halving_sentence)
    section.method = "A run whose spread never halved was counted as censored."
    runs.sort(key=lambda run: run["lambda2"])
    names = ("lambda2", "halving_time", "halving_theory")
    eigenvalues, times, theory = (column(runs, name) for name in names)
    never = np.isinf(times)
    section.rows = [
        {
            "lambda2": float(eigenvalues[at].mean()),
            "runs": len(at),
            "censored": int(never[at].sum()),
        }
        | {"median_halving_time": _median(times[at]), "theory": float(np.median(theory[at]))}
        for at in np.array_split(np.arange(len(runs)), min(_BINS, max(len(runs) // 3, 1)))
    ]
    rounds = np.minimum(times, [run.last_round for run in runs])
    points = {"lambda2": eigenvalues, "theory": theory, "censored": never, "rounds": rounds}
    section.chart("halving", pl.DataFrame(points, nan_to_null=True))
    return section


def _timed(run: RunMeasures) -> bool:
    return run["lambda2"] < 1 and not math.isnan(run["halving_time"])


def _halving_sentence(cell: RunGroup) -> str:
    times = column(cell.runs, "halving_time")
    theory = column(cell.runs, "halving_theory")
    median = _median(times)
    rank = spearman(times, theory)
    took = (
        "at least half of the runs never halved their spread"
        if math.isnan(median)
        else f"the spread halved in a median of {median:.1f} rounds"
    )
    sentence = f"{took}; DeGroot's model predicts {np.median(theory):.1f} (ln 2 / −ln λ₂)."
    never = np.isinf(times).sum()
    if never:
        sentence += f" {never:,} of {count(len(times), 'run')} never halved (censored)."
    if not math.isnan(rank):
        sentence += f" Observed and predicted times have a rank correlation of {rank:.2f}."
    if round(median, 1) < round(np.median(theory), 1):
        sentence += " λ₂ gives the slowest rate, so even DeGroot's agents can be faster."
    return sentence


def _median(times: np.ndarray) -> float:
    median = float(np.median(times))
    return median if math.isfinite(median) else math.nan
