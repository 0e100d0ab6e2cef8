"""Where opinions went, how that compares with theory, and what interventions and controls did."""

import math
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.cells import Cell, cells, each_run, per_run
from swaylab.analysis.measures import Measured, evenly
from swaylab.analysis.section import SPELLED_OUT, Section, count, frame, grouped, shortened
from swaylab.analysis.stats import average, estimate, r_squared
from swaylab.study.keys import label

_PANELS = 6
_ROUNDS_DRAWN = 101
_RUNS_APART = 0.3


def outcome(groups: list[Cell]) -> Section:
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
    return [f"At the end, {', and '.join(parts)}."] * bool(parts)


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
                    "panel": f"{cell.label}{' · ' * bool(cell.label)}run {run.entry.run}",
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


def theory(groups: list[Cell]) -> Section:
    section = Section("theory", "Against theory")
    points = []
    for cell in (cell for cell in groups if cell["path_rmse"].runs):
        settled = [run for run in cell.runs if run.fixed is not None]
        averaged = math.nan
        if len({run.agents for run in settled}) == 1 and "belief" in cell.runs[0].minds:
            final = average(np.array([run.final for run in settled]), 0)
            fixed = np.mean([run.fixed for run in settled], 0)  # type: ignore[arg-type]
            averaged = r_squared(final, fixed)
            for agent in evenly(len(final), max(600 // len(groups), 5)):
                points.append(
                    {"cell": cell.label or "all runs", "fixed": fixed[agent], "final": final[agent]}
                )
        row = cell.row(
            "path_rmse", "fixed_mean", "fixed_rmse", "fixed_r2", seed_averaged_r2=averaged
        )
        section.rows.append(row)
        if len(groups) > SPELLED_OUT:
            continue
        sentence = f"agents ended {cell['path_rmse']:.3f} from the expected path"
        if settled:
            name = (
                "DeGroot limit"
                if cell.runs[0].minds == {"context"}
                else "Friedkin–Johnsen fixed point"
            )
            sentence += f" and {cell['fixed_rmse']:.3f} from the {name}"
        sentence += " (RMSE)."
        if averaged > -1 and cell["final_sd"].mean > 0.05:
            sentence += f" R² against the fixed point is {cell['fixed_r2']:.3f}"
            sentence += (
                f" by run, and {averaged:.3f} on beliefs averaged over seeds."
                if len(settled) > 1
                else "."
            )
        section.sentences.append(cell.says(sentence))
    if len(groups) > SPELLED_OUT and section.rows:
        worst = max(
            (c for c in groups if c["path_rmse"].runs), key=lambda cell: cell["path_rmse"].mean
        )
        typical = estimate(run["path_rmse"] for _, run in each_run(groups))
        section.sentences.append(
            f"Agents ended {typical:.3f} from the expected path (RMSE), and furthest, at "
            f"{worst['path_rmse']:.3f}, in {worst.label}."
        )
    section.sentences += sorted({note for _, run in each_run(groups) for note in run.notes})[
        :SPELLED_OUT
    ]
    section.data |= {"fixed_point": frame(points)} if points else {}
    return section


def minority(groups: list[Cell]) -> Section:
    section = Section("minority", "How far the committed move the rest")
    groups = [c for c in groups if c["free_mean"].runs and c["committed_share"].mean > 0]
    if not groups:
        return section

    def series(cell: Cell) -> str:
        others = [
            p
            for p in cell.label.split(", ")
            if not p.partition("=")[0].endswith(("share", "count"))
        ]
        return ", ".join(others)

    for name, members in grouped(groups, series).items():
        section.rows += [
            cell.row("committed_share", "free_mean", "expected_free_mean") for cell in members
        ]
        members = sorted(members, key=lambda cell: cell["committed_share"].mean)
        ends = [
            f"at {cell['free_mean']:.3f} with {cell['committed_share'].mean:.0%} committed"
            for cell in (members[0], members[-1])[: len(members)]
        ]
        section.sentences.append(Cell(name, []).says(f"the others ended {' and '.join(ends)}."))
    del section.sentences[SPELLED_OUT:]
    if all(cell["path_rmse"].runs and cell.runs[0].minds == {"belief"} for cell in groups):
        section.sentences.append(
            "The belief update is affine, so its response to a minority is smooth: under this "
            "rule there is no tipping point and no critical mass."
        )
    if len({round(cell["committed_share"].mean, 6) for cell in groups}) > 1:
        names = ("committed_share", "free_mean", "expected_free_mean")
        section.data["minority"] = frame(
            [
                {"series": series(cell) or "all runs", **{name: run[name] for name in names}}
                for cell, run in each_run(groups)
            ]
        )
    return section


def twin(run: Measured, *but: str) -> tuple[Any, ...]:
    """What a run shares with its partner in a paired comparison."""
    values = tuple((key, label(value)) for key, value in run.entry.values.items() if key not in but)
    return values, run.entry.seed, run.topic


def controls(runs: list[Measured]) -> Section:
    section = Section("controls", "Persuasion, or the model's bias?")
    moved = {(twin(r), r.entry.control): r["final_mean"] - r["start_mean"] for r in runs}
    for cell in cells(run for run in runs if run.entry.control == "none"):
        for control in ("isolated", "swapped"):
            pairs = [
                (moved[twin(r), "none"], moved[twin(r), control])
                for r in cell.runs
                if (twin(r), control) in moved
            ]
            if not pairs:
                continue
            total, other = np.array(pairs).T
            # With the sides swapped, a pull towards one assertion changes its sign.
            bias = other if control == "isolated" else (total - other) / 2
            parts = {
                "movement": estimate(total),
                "bias": estimate(bias),
                "rest": estimate(total - bias),
            }
            section.rows.append(cell.row(control=control, **parts))
            movement, own, rest = (f"{part:+z.3f}" for part in parts.values())
            section.sentences.append(
                cell.says(
                    f"of a movement of {movement}, {own} also "
                    "happened to agents who heard nobody, and "
                    f"is the model's own; {rest} came from hearing others."
                    if control == "isolated"
                    else f"of a movement of {movement}, {own} "
                    "followed the assertion when the sides "
                    "were swapped, and is the models' bias on "
                    f"this topic; {rest} did not depend on it."
                )
            )
    del section.sentences[2 * SPELLED_OUT :]
    return section


def forked(groups: list[Cell], terms: dict[str, Any]) -> Section:
    changes = shortened(", ".join(f"{key}={value}" for key, value in terms["changes"].items()))
    section = Section("fork", f"The effect of {changes or 'no change'} from round {terms['round']}")
    points = []
    for cell in groups:
        effects = []
        for run in cell.runs:
            original = terms["original"][str(run.entry.run)]
            last = min(len(original), len(run.means)) - 1
            topic = [topic.name for topic in run.entry.settings.held].index(run.topic)
            if original[last][topic] is not None:
                effects.append(round(float(run.means[last]) - original[last][topic], 12))
                points.append({"cell": cell.label or "all runs", "effect": effects[-1]})
        section.rows.append(cell.row(round=last, effect=estimate(effects)))
        section.sentences.append(
            cell.says(
                f"by round {last}, the mean opinion differs from the original's by "
                f"{estimate(effects):+z.3f}, paired over {count(len(effects), 'run')}."
            )
        )
    del section.sentences[SPELLED_OUT:]
    section.data |= {"effects": frame(points)} if points else {}
    return section
