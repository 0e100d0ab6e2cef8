"""Context agents: whether they agree, how fast, where, and whether DeGroot says so."""

import math

import numpy as np
import polars as pl

from swaylab.analysis import decay
from swaylab.analysis.cells import Cell, each_run, per_run
from swaylab.analysis.measures import Measured, evenly
from swaylab.analysis.outcomes import twin
from swaylab.analysis.section import Section, count, frame, grouped
from swaylab.analysis.stats import average, estimate, p_text, spearman

_BINS = 30
_CURVES = 40  # runs drawn in each panel


def _column(runs: list[Measured], name: str) -> np.ndarray:
    return np.array([run[name] for run in runs])


def consensus(groups: list[Cell]) -> Section:
    section = Section("consensus", "How disagreement falls")
    curves = []
    for cell in groups:
        shortest = min(len(run.spreads) for run in cell.runs)
        mean = average(np.array([run.spreads[:shortest] for run in cell.runs]), 0)
        fit, rounds = decay.fit_to_floor(mean), evenly(shortest, 81)
        measures = (
            "start_sd",
            "final_sd",
            "floor",
            "decay_rate",
            "decay_r2",
            "late_rate",
            "lambda2",
        )
        section.rows.append(cell.row(*measures, mean_curve_r2=fit.get("decay_r2")))
        lines = [("run", i, cell.runs[i].spreads) for i in evenly(len(cell.runs), _CURVES)] + [
            ("mean", 0, mean)
        ]
        if fit:
            fitted = fit["floor"] + fit["decay_height"] * np.exp(
                -fit["decay_rate"] * np.arange(shortest)
            )
            lines.append(("fit", 0, fitted))
            section.sentences.append(
                cell.says(
                    f"the standard deviation decays from {cell['start_sd'].mean:.2f} to a floor of "
                    f"{cell['floor']:z.3f}; R² is {cell['decay_r2']} by "
                    f"run, and {fit['decay_r2']:.3f} for the mean curve."
                )
            )
        curves += [
            pl.DataFrame(
                {
                    "panel": cell.label or "all runs",
                    "kind": kind,
                    "line": int(i),
                    "round": rounds,
                    "sd": line[rounds],
                }
            )
            for kind, i, line in lines
            if len(section.rows) <= 8
        ]
    del section.sentences[8:]
    runs = [run for _, run in each_run(groups)]
    exact = [
        run for run in runs if run.entry.settings.channel.kind == "exact" and run["lambda2"] < 1
    ]
    if exact:
        section.sentences.append(
            "Late on, the spread shrinks by a factor of "
            f"{estimate(_column(exact, 'late_rate')):.3f} a "
            f"round, where λ₂ is {estimate(_column(exact, 'lambda2')):.3f}."
        )
    section.data["decay"] = pl.concat(curves).fill_nan(None)
    return section


def connectivity(groups: list[Cell]) -> Section:
    section = Section("connectivity", "Convergence by connectivity")
    runs = [run for _, run in each_run(groups) if run["density"] > 0]
    density = _column(runs, "density")
    if len(set(density)) < 3:
        return section
    edges = np.quantile(density, [1 / 3, 2 / 3])
    for _, members in sorted(
        grouped(runs, lambda run: int(np.digitize(run["density"], edges))).items()
    ):
        within = _column(members, "density")
        measures = {name: Cell("", members)[name] for name in ("final_sd", "decay_rate")}
        section.rows.append(
            {
                "density_from": within.min(),
                "density_to": within.max(),
                "runs": len(members),
                **measures,
            }
        )
    ranks = [spearman(density, _column(runs, name)) for name in ("decay_rate", "final_sd")]
    section.sentences += [
        f"Over {count(len(runs), 'run')}, the share of possible "
        f"edges has a rank correlation of {rank:z.2f} with the {what}."
        for rank, what in zip(ranks, ("rate of decay", "final disagreement"), strict=True)
        if not math.isnan(rank)
    ]
    section.data["connectivity"] = per_run([Cell("", runs)], "density", "final_sd", "decay_rate")
    return section


def degroot(groups: list[Cell]) -> Section:
    section = Section("degroot", "Is the end where DeGroot says?")
    groups = [cell for cell in groups if cell["degroot_rmse"].runs]
    section.rows = [cell.row("degroot_rmse", "three_classes", "two_classes") for cell in groups]
    heard = Cell("", [run for _, run in each_run(groups) if run.entry.control != "isolated"])
    if heard.runs:
        section.sentences.append(
            f"Final opinions lie {heard['degroot_rmse']:z.3f} from DeGroot's limit (RMSE). It puts "
            f"{heard['three_classes']:z.0%} of agents in the right one of three classes, and "
            f"{heard['two_classes']:z.0%} on the right side."
        )
        section.data["degroot"] = per_run(groups, "degroot_mean", "final_mean")
    return section


def weighting(groups: list[Cell]) -> Section:
    section = Section("weighting", "Weighted against weightless prompts")
    runs = [run for _, run in each_run(groups) if run.entry.control == "none"]
    arms = grouped(
        runs, lambda run: "weighted" if run.entry.settings.context.weighted else "weightless"
    )
    if len(arms) < 2:
        return section
    a, b = (estimate(_column(arms[arm], "final_sd")) for arm in ("weighted", "weightless"))
    partner = {twin(run, "context.weighted"): run["final_sd"] for run in arms["weightless"]}
    paired = estimate(
        r["final_sd"] - partner.get(twin(r, "context.weighted"), math.nan) for r in arms["weighted"]
    )
    test, p = "paired t test", paired.p
    if paired.runs < min(a.runs, b.runs):
        from scipy.stats import ttest_ind

        samples = [_column(members, "final_sd") for members in arms.values()]
        test, p = (
            "Welch's t test",
            float(ttest_ind(*samples, equal_var=False, nan_policy="omit").pvalue),
        )
    section.sentences.append(
        f"The final standard deviation is {a.mean:.3f} ± {a.error:.3f} with the weights stated and "
        f"{b.mean:.3f} ± {b.error:.3f} without (SEM); {test}, {p_text(p)}."
    )
    for arm, value in (("weighted", a), ("weightless", b)):
        section.rows.append({"prompt": arm, "runs": value.runs, "final_sd": value, "p": p})
    section.data["weighting"] = per_run([Cell(*arm) for arm in arms.items()], "final_sd")
    return section


def distribution(groups: list[Cell]) -> Section:
    section = Section("distribution", "Starting against final opinions")
    bars = []
    for cell in groups:
        shift = estimate(run["final_mean"] - run["start_mean"] for run in cell.runs).within(-1, 1)
        shares = {}
        for when in ("start", "final"):
            opinions = [getattr(run, when) for run in cell.runs]
            opinions = [each[~np.isnan(each)] for each in opinions if not np.isnan(each).all()]
            shares[f"{when}_for"] = estimate(np.mean(each > 2 / 3) for each in opinions).within(
                0, 1
            )
            shares[f"{when}_against"] = estimate(np.mean(each < 1 / 3) for each in opinions).within(
                0, 1
            )
            counts = np.bincount(
                np.rint(6 * np.concatenate([*opinions, []])).astype(int), minlength=7
            )
            bars += [
                {
                    "panel": cell.label or "all runs",
                    "when": when,
                    "opinion": f"{level / 6:.2f}",
                    "share": n / max(counts.sum(), 1),
                }
                for level, n in enumerate(counts.tolist())
                if len(section.rows) < 12
            ]
        section.rows.append(cell.row(shift=shift, **shares))
        way = (
            "towards for"
            if shift.low > 0
            else "towards against"
            if shift.high < 0
            else "a direction that these runs do not establish"
        )
        section.sentences.append(cell.says(f"the mean moved by {shift:+z.2f}, {way}."))
    del section.sentences[8:]
    section.data["distribution"] = frame(bars)
    return section


def halving(groups: list[Cell]) -> Section:
    """A run that never halves is censored: it counts as later than every run that did."""
    section = Section("halving", "Halving time against λ₂")
    runs = [
        r for _, r in each_run(groups) if r["lambda2"] < 1 and not math.isnan(r["halving_time"])
    ]
    if not runs:
        return section
    runs.sort(key=lambda run: run["lambda2"])
    observed, theory = _column(runs, "halving_time"), _column(runs, "halving_theory")
    for rows in np.array_split(np.arange(len(runs)), min(_BINS, max(len(runs) // 3, 1))):
        section.rows.append(
            {
                "lambda2": float(_column(runs, "lambda2")[rows].mean()),
                "runs": len(rows),
                "censored": int(np.isinf(observed[rows]).sum()),
                "median_halving_time": _median(observed[rows]),
                "theory": float(np.median(theory[rows])),
            }
        )
    median, rank = _median(observed), spearman(observed, theory)
    took = (
        "More than half of the runs never halved their spread"
        if math.isnan(median)
        else f"The spread halved in a median of {median:.1f} rounds"
    )
    section.sentences.append(
        f"{took}; ln 2 / −ln λ₂ gives {np.median(theory):.1f}. {np.isinf(observed).sum():,} of "
        f"{count(len(runs), 'run')} never halved, and count as censored."
        + f" Over runs, the two have a rank correlation of {rank:.2f}."
        * (not math.isnan(rank))
    )
    section.sentences.append(
        "λ₂ is the slowest mode, so even DeGroot agents tend to halve their first spread sooner."
    )
    section.data["halving"] = frame(
        [
            {
                "lambda2": r["lambda2"],
                "theory": r["halving_theory"],
                "censored": math.isinf(r["halving_time"]),
                "rounds": min(r["halving_time"], len(r.spreads) - 1),
            }
            for r in runs
        ]
    )
    return section


def _median(times: np.ndarray) -> float:
    median = float(np.median(times))
    return median if math.isfinite(median) else math.nan


ANALYSES = (consensus, degroot, weighting, distribution, connectivity, halving)
