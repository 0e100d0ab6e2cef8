"""The findings on a commons and on a game for two: what agents took, promised, chose and won."""

import math
from collections.abc import Iterator
from typing import Any

import polars as pl

from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.world import WorldFinding, finished, world_cells
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.world import actions_in
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, dotted, joined, point, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import Estimate, as_share
from swaylab.numerics.arrays import evenly
from swaylab.runner.store.journal import Journal
from swaylab.sim.worlds.commons import Commons
from swaylab.spec.registry import register

_PANELS = 6
_MOST_GROUPS = 8  # with more groups, a game's players are described together


def _over_runs(cell: RunGroup, actions: pl.DataFrame, value: pl.Expr) -> Estimate:
    """Return the mean of a value of actions. It is averaged within each run, and then over runs."""
    means = dict(actions.group_by("run").agg(value.mean().fill_null(math.nan)).iter_rows())
    return cell.of(lambda run: means.get(run.entry.run, math.nan))


@register("harvests")
class Harvests(WorldFinding):
    """Harvests says whether a shared stock lasted, and whether agents kept their promises."""

    world = "commons"
    position = 16

    def find(self, observed: StudyMeasures) -> Section:
        section = Section(self.name, "Did the stock last?")
        promises = Section("promises", "Did agents take what they said?")
        words = observed.words
        groups = [cell.where(lambda run: run["survival"] > 0) for cell in world_cells(observed)]
        groups = [cell for cell in groups if cell.runs]
        lines = []
        for cell in groups:
            section.rows.append(cell.row(*_COMMONS_MEASURES))
            fate = _fate(cell, observed.journal)
            lines.append(cell.says(f"{fate}. " * (len(groups) > 1) + _catches(cell, words)))
            actions = actions_in(observed.journal, cell.runs).filter("counted", "ok")
            _add_promises(promises, cell, actions)
            if len(groups) == 1 and observed.comparison.outcome in (None, "survival", "survived"):
                section.answer = [cell.says(f"{fate}.")]
        section.sentences = some(lines) + some(promises.sentences)
        if promises.rows:
            section.parts.append(Section(promises.name, promises.title, rows=promises.rows))
            section.method = (
                "A promise was an agent's last plain statement of its next catch, such as “I will "
                "take 10”, found by a fixed English text pattern and not by a model."
            )
        return section


_COMMONS_MEASURES = ("survival", "survived", "gain", "efficiency", "equality", "overuse")


def _fate(cell: RunGroup, journal: Journal) -> str:
    """Return a clause that says in how many runs the stock lasted."""
    rounds = {run.settings.rounds for run in cell.runs}
    length = {1: "its one round", 2: "both rounds"}.get(min(rounds), f"all {min(rounds):,} rounds")
    lasted = cell.how_many(lambda run: run["survived"])
    if lasted is None:
        runs = cell.how_many(finished)
        return f"the agents used up their shared stock before the last round {runs}"
    length = length if len(rounds) == 1 else "every round"
    emptied = cell.how_many(lambda run: _emptied_in_the_last_round(run, journal))
    if emptied:  # the paper counts such a run as survival, which a reader would not guess
        return (
            f"the shared stock lasted until the last round {lasted}, but the agents used it up in "
            f"that round {emptied}"
        )
    return f"the shared stock lasted for {length} {lasted}"


def _emptied_in_the_last_round(run: RunMeasures, journal: Journal) -> bool:
    if not run["survived"]:
        return False
    left = journal.round(run.entry.run, run.settings.rounds - 1).world["left_after_harvest"]
    return bool(left < Commons.params_in(run.settings).collapse)


def _catches(cell: RunGroup, words: Phrases) -> str:
    """Return sentences on the size, the efficiency and the fairness of the catches."""
    sentences = [
        f"An agent caught {words.of(cell, 'gain')} units in all, on average.",
        f"Of all catches, {cell['overuse']:.0%} were above a sustainable share.",
    ]
    if cell["efficiency"].runs:
        taken = f"{cell['efficiency']:.0%}"
        sentences.append(f"Together the agents got {taken} of what the stock could have sustained.")
    if cell["equality"].runs:
        sentences.append(f"Equality (1 − Gini) was {words.of(cell, 'equality')}.")
    return " ".join(sentences)


def _add_promises(section: Section, cell: RunGroup, actions: pl.DataFrame) -> None:
    """Add what agents said they would take, beside what they then asked for and got."""
    promised = actions.drop_nulls("stated")
    if promised.is_empty():
        if any(run["utterances"] > 0 for run in cell.runs):
            section.sentences.append(
                cell.says("no harvest followed a plain promise, such as “I will take 10”.")
            )
        return
    stated, asked, caught = (
        _over_runs(cell, promised, pl.col(name))._replace(among=0)
        for name in ("stated", "asked", "amount")
    )
    excess = _over_runs(cell, promised, pl.col("asked") - pl.col("stated"))
    broken = promised.filter(pl.col("asked") > pl.col("stated")).height
    numbers = {"stated": stated, "asked": asked, "caught": caught, "excess": excess}
    section.rows.append(cell.row(promises=promised.height, broken=broken, **numbers))
    section.sentences.append(
        cell.says(
            f"agents said what they would take before {promised.height:,} of {actions.height:,} "
            f"catches, and then asked for more than that in {broken:,} of them. On average they "
            f"said {stated.mean:.1f}, asked for {asked.mean:.1f} and got {caught.mean:.1f}. Asking "
            f"differed from saying by {excess:+.1f}."
        )
    )


@register("plays")
class Plays(WorldFinding):
    """Plays gives the choices and the payoffs of a game for two, by group and by round."""

    world = "game"
    position = 16

    def find(self, observed: StudyMeasures) -> Section:
        section = Section(self.name, "Who chose what, and what did it pay?")
        by_round = Section("plays_by_round", "Choices and payoffs by round")
        groups = world_cells(observed)
        for cell in groups:
            # A game in which either choice was unreadable has no payoff, and is left out.
            games = actions_in(observed.journal, cell.runs).drop_nulls("payoff")
            if games["group"].n_unique() > _MOST_GROUPS:
                games = games.with_columns(group=pl.lit("everyone"))
            for (group,), own in games.sort("agent").group_by("group", maintain_order=True):
                overall = _choices_and_payoff(cell, own)
                rounds = [
                    cell.row(group=group, round=number, **_choices_and_payoff(cell, same))
                    for (number,), same in own.sort("round").group_by("round", maintain_order=True)
                ]
                section.rows.append(cell.row(group=group, **overall))
                by_round.rows += rounds
                section.sentences.append(cell.says(_played(str(group), overall, rounds)))
        section.sentences = some(section.sentences)
        if by_round.rows:
            section.parts.append(by_round)
            drawn = [groups[at] for at in evenly(len(groups), _PANELS)]
            section.chart("plays", [p for cell in drawn for p in _points(cell, by_round)])
        return section


def _choices_and_payoff(cell: RunGroup, games: pl.DataFrame) -> dict[str, Estimate]:
    """Return the share of each action among some choices, and their mean payoff."""
    actions = cell.first.settings.tables["game"]["actions"]
    shares = {
        f"chose_{action}": as_share(_over_runs(cell, games, pl.col("action") == action))
        for action in actions
    }
    return shares | {"payoff": _over_runs(cell, games, pl.col("payoff"))}


def _played(group: str, overall: dict[str, Estimate], rounds: list[dict[str, Any]]) -> str:
    """Return sentences on one group's choices and payoff, and on its first and last round."""
    names = [name for name in overall if name != "payoff"]
    names = names[:1] if len(names) == 2 else names
    payoff = overall["payoff"]
    shares = joined(f"{name.removeprefix('chose_')} in {overall[name]:.0%}" for name in names)
    text = f"the group “{group}” chose {shares} of its games, and got {payoff} points a game."
    if rounds[1:]:
        first, last = (
            f"{row[names[0]].mean:.0%} in round {row['round']}" for row in (rounds[0], rounds[-1])
        )
        text += f" Its share of {names[0].removeprefix('chose_')} was {first}, and {last}."
    return text


def _points(cell: RunGroup, by_round: Section) -> Iterator[dict[str, Any]]:
    """Yield one condition's points for the chart: the first action's share, and the payoff."""
    for row in (row for row in by_round.rows if row["condition"] == cell.first.condition):
        first = next(name for name in row if name.startswith("chose_"))
        for name, title in ((first, f"share of {first[len('chose_') :]}"), ("payoff", "payoff")):
            panel = dotted(title, cell.label)
            place = {"panel": panel, "series": row["group"], "round": row["round"]}
            yield place | point(row[name])
