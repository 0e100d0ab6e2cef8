"""The finding on whether LLM agents come to agree, and in which direction their opinions move.

It follows the experiments of Yazici et al. The parts that compare the runs with DeGroot's model
are in degroot.py.
"""

import math
from collections.abc import Iterator, Mapping
from typing import ClassVar, SupportsFloat

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.degroot import against_the_limit, connectivity, halving, weighting
from swaylab.analysis.findings.lineage import scale_points
from swaylab.analysis.measures.decay import against_degroot, fit_to_floor, measure_decay
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import RunMeasures, free_mean, share, size
from swaylab.analysis.measures.shape import AGREED
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, some
from swaylab.analysis.stats.cells import RunGroup, having, marked, runs_in
from swaylab.analysis.stats.estimates import ALPHA, Estimate, average
from swaylab.numerics.arrays import Floats, evenly
from swaylab.spec.registry import register

_CURVES = 40  # runs drawn in each panel
_DECAY_PANELS = 8
_GOOD_FIT = 0.8  # the lowest R² of the mean curve at which a decay is reported
_DECAY = ("floor", "decay_rate", "decay_r2", "late_rate")
_SPELLED = 8
_HISTOGRAM_PANELS = 12


@register("consensus")
class Consensus(Analysis):
    """Consensus measures how disagreement among LLM agents changes over the rounds."""

    position = 140
    measures: ClassVar = {
        "halving_time": size("time in which the spread halved"),
        "late_rate": size("spread's late factor a round"),
        "floor": share("floor to which the spread decays"),
        "decay_height": share("height of the spread's decay"),
        "decay_rate": size("rate of the spread's decay"),
        "decay_r2": size("R² of the spread's decay", low=-math.inf, high=1),
        "degroot_mean": share("mean at DeGroot's limit"),
        "degroot_rmse": share("distance from DeGroot's limit"),
        "three_classes": share("share of agents in the same third as DeGroot's limit"),
        "two_classes": share("share of agents in the same half as DeGroot's limit"),
        "density": share("share of possible edges"),
        "lambda2": share("second eigenvalue"),
        "halving_theory": size("halving time that follows from λ₂"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the measures, if a judge scored every opinion.

        DeGroot's limit is computed only for a run that no intervention or world disturbed.
        """
        if not (history.judged.all() and history.row.form.bounded and history.row.truth is None):
            return {}
        values = measure_decay(history.spreads)
        if history.theory.undisturbed and not history.run.settings.world:
            start = history.whole_topic[0, history.row.place]
            values |= against_degroot(history.run, start, history.final, history.notes)
        return values

    def applies(self, observed: StudyMeasures) -> bool:
        return any(cell["final_mean"].runs for cell in observed.judged)

    def find(self, observed: StudyMeasures) -> Section:
        judged = observed.judged
        about = [cell for cell in judged if cell.first.about_degroot]
        treated = [cell for cell in about if cell.first.control == "none"]
        words = observed.words
        section = _disagreement(observed, words)
        section.aside = not (about or judged[0].first.settings.imported)
        parts = [
            against_the_limit(about, words),
            weighting(about, observed.comparison.contrasts, words),
            distribution(observed, scale_points(observed.journal)),
            connectivity(treated),
            halving(treated),
        ]
        section.parts = [part for part in parts if part.sentences or part.rows]
        for part in section.parts:
            if part.name in ("degroot", "halving") and observed.has_published(part.name):
                part.answer = part.sentences[-1:]  # the last sentence pools any earlier ones
            section.data |= part.data
            section.method = f"{section.method} {part.method}".strip()
        if observed.has_published("consensus"):
            section.answer = _consensus_answer(treated, words)
            section.answer += [line for part in section.parts for line in part.answer]
        return section


def _consensus_answer(groups: list[RunGroup], words: Phrases) -> list[str]:
    """Return a sentence that counts the runs, on any topic, that ended in consensus."""
    runs = RunGroup("", runs_in(groups))
    if not runs.runs:
        return []
    agreed = runs.how_many(lambda run: run["final_sd"] < AGREED) or "in none of the runs"
    limit = words.one("final_sd", AGREED)
    return [f"The agents ended in consensus (a standard deviation below {limit}) {agreed}."]


def _disagreement(observed: StudyMeasures, words: Phrases) -> Section:
    """Return the section on the spread. A decay is fitted only in a study about DeGroot's model."""
    section = Section("consensus", "How disagreement changed")
    groups = [c for c in observed.judged if c.first.agents > 1 and c["start_sd"].runs]
    changes = observed.changes(groups, "final_sd")
    curves = []
    late = []
    for cell, (change, p) in zip(groups, changes, strict=True):
        shortest = min(len(run.spreads) for run in cell.runs)
        mean = average(np.array([run.spreads[:shortest] for run in cell.runs]), 0)
        fell = cell.first.about_degroot and change.mean < 0 and not p >= ALPHA
        fit = fit_to_floor(mean) if fell else {}
        fit = fit if fit.get("decay_r2", 0) >= _GOOD_FIT else {}
        measures = {name: (cell if fit else RunGroup("", []))[name] for name in _DECAY}
        row = cell.row("start_sd", "final_sd", **measures, lambda2=cell["lambda2"])
        row |= {"mean_curve_floor": fit.get("floor"), "mean_curve_r2": fit.get("decay_r2")}
        section.rows.append(row | {"change": change, "p_adjusted": p})
        section.sentences.append(cell.says(_spread_sentence(cell, change, p, fit, words)))
        exact = cell.where(lambda run: run.channel.passes_numbers_unchanged())
        exact = exact.where(lambda run: run["lambda2"] < 1 and run["late_rate"] < 1)
        if fit and exact.runs:
            rates = f"{exact['late_rate']:.3f} a round, where λ₂ is {exact['lambda2']:.3f}"
            shrinks = f"in the last rounds, the spread shrinks by a factor of {rates}."
            late.append(cell.says(shrinks))
        curves += _curves(cell, mean, fit) if len(section.rows) <= _DECAY_PANELS else []
    section.sentences = some(section.sentences, _DECAY_PANELS) + some(late)
    if curves:
        firsts = {cell.name: cell.first for cell in groups[:_DECAY_PANELS]}
        section.chart("decay", marked(pl.concat(curves).fill_nan(None), firsts))
    section.method = _paired_test("The change in spread", changes)
    return section


def _paired_test(what: str, changes: list[tuple[Estimate, float]]) -> str:
    """Return the methods' sentence on the test of some changes, or "" if none could be tested."""
    adjusted = ", with Holm's adjustment" * (len(changes) > 1)
    tested = any(change.runs > 1 for change, _ in changes)
    return f"{what} was tested by a paired t test{adjusted}." * tested


def _spread_sentence(
    cell: RunGroup, change: Estimate, p: float, fit: dict[str, float], words: Phrases
) -> str:
    start, final = (words.one(name, cell[name].mean) for name in ("start_sd", "final_sd"))
    ends = f"from {start} to {final}"
    if not (change.mean or change.error > 0):
        return f"the standard deviation ended where it began, at {final}."
    if p >= ALPHA:
        return (
            f"the standard deviation went {ends}, which is not a statistically significant change."
        )
    way = "went" if math.isnan(p) else "fell" if change.mean < 0 else "rose"
    sentence = (
        f"the standard deviation {way} {ends}, a change of {words.signed('final_sd', change)}."
    )
    if fit:
        floor = fit["floor"] * abs(words.scale[1] - words.scale[0])
        sentence += (
            f" The mean curve fits a decay to a floor of {floor:z.3f}, with an R² of "
            f"{fit['decay_r2']:.3f}."
        )
    return sentence


def _curves(cell: RunGroup, mean: Floats, fit: dict[str, float]) -> list[pl.DataFrame]:
    lines = [("run", int(i), cell.runs[i].spreads) for i in evenly(len(cell.runs), _CURVES)]
    lines.append(("mean", 0, mean))
    if fit:
        fall = fit["decay_height"] * np.exp(-fit["decay_rate"] * np.arange(len(mean)))
        lines.append(("fit", 0, fit["floor"] + fall))
    rounds = evenly(len(mean), 81)
    panel = cell.name
    return [
        pl.DataFrame({"panel": panel, "kind": kind, "line": i, "round": rounds, "sd": line[rounds]})
        for kind, i, line in lines
    ]


def distribution(observed: StudyMeasures, points: list[str]) -> Section:
    """Return the part that compares the starting opinions with the final opinions.

    Args:
        observed: The measured runs.
        points: The labels of the points on the user's scale, or [] to use a judge's seven points.
    """
    section = Section("distribution", "Starting versus final opinions")
    groups = having(observed.judged, "final_mean")
    measure = free_mean(runs_in(groups))
    shifts = observed.changes(groups, measure)
    mean = "the uncommitted agents' mean" if measure == "free_mean" else "the mean"
    for cell, (shift, p) in zip(groups, shifts, strict=True):
        shares = {
            f"{when}_{side}": _share(cell, when, side)
            for when in ("start", "final")
            for side in ("for", "against")
        }
        section.rows.append(cell.row(shift=shift, **shares, p_adjusted=p))
        sentence = _shift_sentence(mean, shift, p, observed.words)
        if cell["period"].runs:
            sentence = "opinions oscillate, so they did not move in a single direction."
        section.sentences.append(cell.says(sentence))
    section.sentences = some(section.sentences, _SPELLED)
    points = points or [f"{level / 6:.2f}" for level in range(7)]
    section.chart("distribution", [b for c in groups[:_HISTOGRAM_PANELS] for b in _bars(c, points)])
    section.method = _paired_test("The shift of the mean", shifts)
    return section


def _shift_sentence(mean: str, shift: Estimate, p: float, words: Phrases) -> str:
    if not (shift.mean or shift.error > 0):
        return f"{mean} did not move."
    moved = f"{mean} moved by {words.signed('final_mean', shift)}"
    if p < ALPHA:
        return f"{moved}, towards “{'for' if shift.mean > 0 else 'against'}”."
    if math.isnan(p):
        return f"{moved}, which cannot be tested with one run."
    return f"{moved}, which is not statistically significant."


def _scores(run: RunMeasures, when: str) -> Floats:
    """Return single scores, not means over the last rounds, which would crowd the middle."""
    scores = run.sample.start if when == "start" else run.sample.last.ravel()
    return scores[~np.isnan(scores)]


def _share(cell: RunGroup, when: str, side: str) -> Estimate:
    def share(run: RunMeasures) -> float:
        scores = _scores(run, when)
        return float(average((scores > 2 / 3 if side == "for" else scores < 1 / 3).astype(float)))

    return cell.of(share).within(0, 1)


def _bars(cell: RunGroup, points: list[str]) -> Iterator[dict[str, object]]:
    for when in ("start", "final"):
        scores = np.concatenate([_scores(run, when) for run in cell.runs])
        counts = np.bincount(np.rint((len(points) - 1) * scores).astype(int), minlength=len(points))
        for opinion, part in zip(points, (counts / max(len(scores), 1)).tolist(), strict=True):
            yield {"panel": cell.name, "when": when, "opinion": opinion, "share": part}
