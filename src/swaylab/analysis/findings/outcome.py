"""The finding on where opinions went: their mean, their spread, and any consensus or camps."""

import math
from collections.abc import Callable, Mapping
from typing import ClassVar, SupportsFloat

import numpy as np
import polars as pl

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures import shape
from swaylab.analysis.measures.history import SAMPLED, History
from swaylab.analysis.measures.measured import Measure, RunMeasures, deviation, share, size
from swaylab.analysis.measures.shape import AGREED
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import SPELLED_OUT, Section, dotted, ranged, some
from swaylab.analysis.stats.cells import RunGroup, column, having, marked, per_run
from swaylab.analysis.stats.estimates import Estimate, average, spread
from swaylab.numerics.arrays import evenly, typical
from swaylab.spec.registry import register
from swaylab.spec.tasks import TASK
from swaylab.wording import count

_PANELS = 6
_ROUNDS_DRAWN = 101
_RUNS_APART = 0.3  # on 0 to 1; if runs end further apart than this, their mean misleads
_FEWEST_AGENTS = 6  # the fewest agents whose distribution of opinions has a shape worth reporting


@register("outcome")
class Outcomes(Analysis):
    """Outcomes measures the mean, the spread and the shape of opinions at the start and the end."""

    position = 40
    measures: ClassVar = {
        "start_mean": share("mean opinion at the start", same_as="start_share"),
        "start_sd": deviation("spread at the start"),
        "final_mean": Measure("final mean opinion", 0, 1, start="start_mean", same_as="vote_share"),
        "change": Measure("change in the mean opinion", -1, 1),
        "final_sd": deviation("final spread", compared=True, start="start_sd"),
        "final_variance": size("final variance", high=0.25),
        "bimodality": share("bimodality coefficient"),
        "edge_agreement": size("correlation of opinions along edges", low=-1, high=1),
        "polarisation": share("final polarisation", compared=True),
        "left": size("number of agents without a final opinion"),
        "joined": size("number of agents without a first opinion"),
        "period": size("period of a cycle"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        if history.row.truth is not None and history.row.option:  # accuracy is measured instead
            return {}
        ends = history.ends
        outcomes = ends.outcomes()
        values: dict[str, SupportsFloat] = {
            "start_mean": average(ends.start),
            "start_sd": spread(ends.start),
            "final_mean": outcomes["final_mean"],
            "final_sd": ends.final_sd,
            "final_variance": ends.final_sd**2,
            "edge_agreement": shape.edge_agreement(history.delivery, ends.final),
            "bimodality": shape.bimodality(ends.final),
            "polarisation": outcomes["polarisation"],
        }
        if (ends.left or ends.joined) and history.row.truth is None:
            values |= {"left": ends.left, "joined": ends.joined}
        cycle = shape.period(history.opinions[:, evenly(len(ends.final), SAMPLED)])
        if cycle:
            values["period"] = cycle
        return _meaningful(values, history)

    def of_part(self, history: History) -> Mapping[str, SupportsFloat]:
        if history.row.truth is not None:
            return {}
        return _meaningful(history.ends.among(history.counted).outcomes(), history)

    def defines(self, history: History) -> Mapping[str, Measure]:
        """Return definitions without limits, for a topic whose numbers have units of their own."""
        if history.row.form.bounded:
            return {}
        compared = history.row.truth is None  # different questions have different units
        return {
            name: measure._replace(
                description=measure.description.replace("opinion", history.row.form.noun),
                low=0 if name.endswith(("_sd", "_variance")) else -math.inf,
                high=math.inf,
                compared=measure.compared and compared,
            )
            for name, measure in self.measures.items()
            if name.endswith(("_mean", "_sd", "_variance", "change"))
        }

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.opinions)

    def find(self, observed: StudyMeasures) -> Section:
        groups = [cell for cell in observed.opinions if cell.first.row.spoken]
        section = Section("outcome", "Where opinions went", aside=True)
        words = observed.words
        warnings = []
        for cell in groups:
            measures = ("start_mean", "final_mean", "final_sd", "final_variance")
            shape = _shape_measures(cell)
            more = {"polarisation": cell["polarisation"]}
            for pole in cell.poles.seen if cell.poles else ():
                more["share_for" if pole.level > 0.5 else "share_against"] = pole.share
            section.rows.append(cell.row(*measures, **shape, **more))
            if cell["left"].runs:
                warnings.append(cell.says(_turnover(cell)))
            if not cell["final_mean"].runs:
                warnings.append(cell.says("no agent has an opinion at both the start and the end."))
                continue
            if len(groups) <= SPELLED_OUT:
                said = [_start_and_end(cell, words), *states(cell, words)]
                section.sentences.append(cell.says(" ".join(said)))
            if len(groups) == 1 and shape["edge_agreement"].runs:
                agreement = f"{shape['edge_agreement']:z.2f}"
                section.sentences.append(
                    f"At the end, the correlation between neighbours' opinions was {agreement}."
                )
        section.warnings = some(warnings)
        apart = [cell for cell in groups if _distance_between_runs(cell)]
        if apart:
            widest = max(apart, key=_distance_between_runs)
            finals = column(widest.runs, "final_mean")
            ends = (words.one("final_mean", pick(finals)) for pick in (np.nanmin, np.nanmax))
            others = f" This also happened in {count(len(apart) - 1, 'other case')}."
            remark = widest.says(
                f"the runs ended far apart, from {' to '.join(ends)}, so their mean does not "
                f"describe a typical run.{others if apart[1:] else ''}"
            )
            led = "final_mean" in observed.comparison.focus.values()
            (section.warnings if led else section.sentences).append(remark)
        if len(groups) > SPELLED_OUT:
            for name, what in (("final_mean", "mean opinion"), ("final_sd", "spread")):
                if known := having(groups, name):
                    extremes = " to ".join(words.extremes(known, name))
                    section.sentences.append(f"The final {what} ranged from {extremes}.")
            polar = [cell.says(_start_and_end(cell, words)) for cell in groups if cell.poles]
            section.sentences += some(polar)
        if any(cell.poles for cell in groups):
            section.method = (
                "Where runs ended at an end of the scale, we report the share of runs at each end, "
                "with a Wilson interval."
            )
        if any(run.sample.paths is not None for cell in groups for run in cell.runs):
            section.data["trajectories"] = trajectories(groups)
        if len(groups) > 1 or len(groups[0].runs) > 1:
            section.data["runs"] = per_run(
                groups, "start_mean", "final_mean", "final_sd", "expected_mean", "expected_sd"
            )
        return section


def _meaningful(values: Mapping[str, SupportsFloat], history: History) -> dict[str, SupportsFloat]:
    """Return the measures that have a meaning for the topic. Polarisation needs two sides."""
    return {name: value for name, value in values.items() if history.row.form.has_measure(name)}


def _distance_between_runs(cell: RunGroup) -> float:
    """Return how far apart the runs ended, or 0 if the gap is small or was there at the start."""
    if cell.poles or cell.first.row.answered or not cell["final_mean"].runs:
        return 0
    ends = column(cell.runs, "final_mean"), np.array([run.change for run in cell.runs])
    width = min(np.nanmax(each) - np.nanmin(each) for each in ends)
    return width if width > _RUNS_APART else 0


def at_poles(cell: RunGroup, words: Phrases) -> str:
    """Return a sentence that counts the runs that ended at each end of the scale."""
    seen = cell.poles.seen if cell.poles else []
    ends = " and ".join(
        f"{pole.runs:,} near {words.one('final_mean', pole.level)} ({pole.share:.0%})"
        for pole in seen
    )
    unseen = "" if seen[1:] else " Further runs might end at the opposite extreme."
    known = cell.where(lambda run: not math.isnan(run["final_mean"])).runs
    return f"the runs ended at an extreme: of {count(len(known), 'run')}, {ends}.{unseen}"


def _start_and_end(cell: RunGroup, words: Phrases) -> str:
    known = cell.where(lambda run: not math.isnan(run["final_mean"])).runs
    sizes = [run.agents for run in known]
    agents = ranged(sizes, "agent")
    if any(len(run.committed) for run in known):
        agents += ", including the committed agents"
    over = f"over {count(len(known), 'run')} of {agents}"
    mean, sd = (words.one(name, cell[name].mean) for name in ("start_mean", "start_sd"))
    final, final_sd = (words.of(cell, name) for name in ("final_mean", "final_sd"))
    if all(run.one_wave for run in known):
        return f"the mean opinion was {final}, {over}."
    if cell.poles:
        return f"from a mean opinion of {mean}, {at_poles(cell, words)}"
    final += f" {words.measured_early('final_mean')}".rstrip()
    spread = f", and the spread (standard deviation) from {sd} to {final_sd}"
    return f"the mean opinion went from {mean} to {final}{spread * (max(sizes) > 1)}, {over}."


def _agreed(run: RunMeasures, spread_measure: str) -> bool:
    """Return whether several agents held nearly one opinion, by "start_sd" or "final_sd"."""
    several = np.count_nonzero(~np.isnan(run.sample.final)) > 1
    return bool(several and run[spread_measure] < AGREED and _steady(run))


def _steady(run: RunMeasures) -> bool:
    return math.isnan(run["period"])


def _can_agree(cell: RunGroup) -> bool:
    """Return whether consensus has a meaning: opinions had time to move, on a scale with ends."""
    return cell.first.row.form.bounded and not cell.first.one_wave


def agreement(cell: RunGroup) -> str:
    """Return a clause that says whether the agents reached consensus, or "" if none fits."""
    if not _can_agree(cell) or cell.first.agents < 2 or not all(map(_steady, cell.runs)):
        return ""
    if all(_agreed(run, "start_sd") for run in cell.runs):
        return ""
    runs = cell.how_many(lambda run: _agreed(run, "final_sd") and not _agreed(run, "start_sd"))
    if runs:
        return f"the agents reached consensus {runs}"
    runs = cell.how_many(lambda run: run.in_two_camps)
    if runs:
        return f"the agents ended in two camps {runs}"
    disagreed = all(run["final_sd"] >= AGREED for run in cell.runs)
    sides = {run["final_mean"] > 0.5 if run["polarisation"] == 0 else None for run in cell.runs}
    if disagreed and len(sides) == 1 and None not in sides and not cell.first.row.option:
        empty = "against" if sides.pop() else "for"
        return f"the agents did not reach consensus, but none ended on the side “{empty}”"
    return "the agents still disagreed at the end" if disagreed else ""


def states(cell: RunGroup, words: Phrases) -> list[str]:
    """Return a sentence for each pattern that runs ended in: consensus, two camps or a cycle."""
    if not _can_agree(cell):
        return []
    periods = sorted({int(run["period"]) for run in cell.runs if not _steady(run)})
    on = " on this option's share" if cell.first.row.option else ""
    limit = words.one("final_sd", AGREED)
    claims: dict[str, Callable[[RunMeasures], bool]] = {
        f"The spread fell below {limit}, which counts as consensus{on}, {{}}.": lambda run: (
            _agreed(run, "final_sd") and not _agreed(run, "start_sd")
        ),
        f"The spread was below {limit} at both the start and the end {{}}.": lambda run: (
            _agreed(run, "final_sd") and _agreed(run, "start_sd")
        ),
        f"Agents ended in two camps{on} {{}}.": lambda run: _steady(run) and run.in_two_camps,
        f"Opinions oscillate {{}}, and repeat every "
        f"{' or '.join(map(str, periods))} rounds.": lambda run: not _steady(run),
    }
    return [text.format(runs) for text, holds in claims.items() if (runs := cell.how_many(holds))]


def _shape_measures(cell: RunGroup) -> dict[str, Estimate]:
    """Return measures of the distribution's shape, over the runs in which opinions still vary."""
    varied = cell.where(lambda run: run["final_sd"] >= AGREED and run.agents >= _FEWEST_AGENTS)
    return {
        "bimodality": varied["bimodality"],
        "edge_agreement": varied.where(lambda run: not run.complete)["edge_agreement"],
    }


def _turnover(cell: RunGroup) -> str:
    left, joined = (int(np.nansum(column(cell.runs, name))) for name in ("left", "joined"))
    parts = [f"{left:,} dropped out before the end"] if left else []
    parts += [f"{joined:,} had no opinion at the start"] if joined else []
    return (
        f"of {sum(run.agents for run in cell.runs):,} agents in {count(len(cell.runs), 'run')}, "
        f"{' and '.join(parts)}. "
        "These agents are left out of both the start and the end."
    )


def trajectories(groups: list[RunGroup]) -> pl.DataFrame:
    """Return the paths to draw: a typical run of each condition, or three runs of a lone one."""
    kept = [[(cell, run) for run in cell.runs if run.sample.paths is not None] for cell in groups]
    kept = [runs for runs in kept if runs]
    each = 1 if len(kept) > 1 else 3
    frames = []
    panels = {}
    for cell, run in [
        kept[i][at]
        for i in evenly(len(kept), _PANELS)
        for at in sorted(typical(column((run for _, run in kept[i]), "final_mean"), each))
    ]:
        asked = Phrases([run]).topic(run) if run.topic == TASK else ""
        panel = dotted(asked, cell.label, f"run {run.entry.run}")
        panels[panel] = run
        frames.append(_paths(run).select(pl.lit(panel).alias("panel"), pl.all()))
    return marked(pl.concat(frames).fill_nan(None), panels)


def _paths(run: RunMeasures) -> pl.DataFrame:
    """Return a row for each drawn agent in each drawn round of one run."""
    paths, expected, row = run.sample.paths, run.sample.expected_paths, run.row
    assert paths is not None
    agents = np.arange(paths.shape[1])
    rounds = np.flatnonzero(~np.isnan(paths).all(axis=1))  # a question may skip some rounds
    rounds = rounds[evenly(len(rounds), _ROUNDS_DRAWN)]
    columns = {
        "round": np.repeat(rounds, len(agents)),
        "agent": np.tile(agents, len(rounds)),
        "start": np.tile(paths[np.isnan(paths).argmin(axis=0), agents], len(rounds)),
        "opinion": paths[rounds].ravel(),
        "expected": np.nan if expected is None else expected[rounds].ravel(),
        "mean": np.repeat(run.means[rounds], len(agents)),
        "truth": np.nan if row.truth is None else float(row.truth),
        "place": row.place if row.option else None,
    }
    return pl.DataFrame(columns, schema_overrides={"place": pl.Int64})
