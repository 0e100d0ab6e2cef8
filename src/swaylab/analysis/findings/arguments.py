"""The finding on how far each argument or claim spread, who spread it, and who moved."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure, defined, percentage
from swaylab.analysis.measures.outcomes import REACH
from swaylab.analysis.measures.spread import Pass, Spread, singled_out, spreads
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, called, dotted, frame, grouped, labelled, some
from swaylab.analysis.stats.cells import RunGroup, marked
from swaylab.analysis.stats.estimates import Estimate
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register
from swaylab.wording import count

NO_EFFECT = (
    "That movement is not the argument's causal effect, because these agents heard other things "
    "too. To measure the effect, fork the run and debunk the argument in the fork."
)
_NARRATED_UP_TO = 1000  # agents
_SPELLED = 3
_PASSES = 12
_NAMED = 8
_DRAWN = 8


class _Followed(NamedTuple):
    """_Followed holds the spread of one argument in the runs of one condition."""

    cell: RunGroup
    name: str
    spreads: list[Spread]

    @property
    def watched(self) -> bool:
        return defined(REACH + self.name, self.cell.runs).compared

    def points(self) -> list[dict[str, object]]:
        rounds = min(len(spread.knowing) for spread in self.spreads)
        knowing = np.mean([spread.knowing[:rounds] for spread in self.spreads], axis=0)
        label = dotted(self.cell.label, self.name)
        return [
            {"argument": label, "round": round_, "share": agents / self.cell.first.agents}
            for round_, agents in enumerate(knowing.tolist())
        ]


@register("arguments")
class ArgumentSpread(Analysis):
    """ArgumentSpread follows each argument from the agents who knew it to those who learned it."""

    position = 70

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the share of agents who learned each argument from another agent."""
        agents = max(history.counted.sum(), 1)
        return {REACH + name: each.reached[-1] / agents for name, each in history.cascades.items()}

    def defines(self, history: History) -> Mapping[str, Measure]:
        """Return the definitions. Only arguments that the study singles out are compared."""
        watched = singled_out(history.run) if history.cascades else []
        names = sorted(history.cascades, key=lambda name: [*watched, name].index(name))
        return {
            REACH + name: percentage(f"share newly reached by “{name}”", compared=name in watched)
            for name in names
        }

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.cascades for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("arguments", "How arguments spread")
        every = [
            _Followed(cell, name, [spread for _, spread in named])
            for cell in observed.cells
            for name, named in grouped(
                (pair for run in cell.runs for pair in run.cascades.items()), itemgetter(0)
            ).items()
        ]
        section.rows = [
            cell.row(argument=name, **_estimates(cell, name), spreader=_most_often(each))
            for cell, name, each in every
        ]
        section.details["reach"] = [point for each in every for point in each.points()]
        every.sort(key=lambda f: (not f.watched, -sum(s.reached[-1] for s in f.spreads)))
        lines = [each.cell.says(_sentence(*each, observed.words)) for each in every]
        section.sentences = some(lines, _SPELLED)
        if any(spread.reached[-1] for each in every for spread in each.spreads):
            section.sentences.append(NO_EFFECT)
        panels = list(grouped(every, lambda each: each.cell.name).items())[:_DRAWN]
        names = list(dict.fromkeys(each.name for each in every))[:_DRAWN]
        drawn = [(panel, each) for panel, same in panels for each in same if each.name in names]
        if len(drawn) < len(every):
            section.sentences.append(
                f"The figure shows {len(drawn)} of {len(every):,} curves. The table has them all."
            )
        section.sentences += _story(observed.journal, every[0])
        points = [
            point | {"panel": panel, "argument": each.name}
            for panel, each in drawn
            for point in each.points()
        ]
        first_runs = {panel: same[0].cell.first for panel, same in panels}
        section.data["reach"] = marked(frame(points), first_runs)
        return section


def _story(journal: Journal, followed: _Followed) -> list[str]:
    """Return lines on who passed on the study's main argument, in the first run."""
    measured = followed.cell.first
    if not followed.watched or measured.agents > _NARRATED_UP_TO:
        return []
    run = journal.load(measured.entry)
    each = spreads(journal, run, [followed.name], played=len(measured.means))
    passes = [step for spread in each for step in spread.passes]
    where = f" in run {run.id}" if len(journal.entries()) > 1 else ""
    heading = f"Who passed on “{followed.name}”{where}:"
    return [heading, *told(passes, _PASSES, "see `swaylab trace`")] if passes else []


def _estimates(cell: RunGroup, name: str) -> dict[str, Estimate]:
    """Return how many agents knew an argument and were reached, and how far those reached moved."""
    cell = cell.where(lambda run: name in run.cascades)
    agents = cell.of(lambda run: run.agents).mean
    most = max(run.agents for run in cell.runs)
    width = defined("final_mean", cell.runs).width
    return {
        "knew_at_start": cell.of(lambda run: run.cascades[name].knowing[0]).within(0, most),
        "reached": cell[REACH + name].scaled(agents),
        "know_at_end": cell.of(lambda run: run.cascades[name].knowing[-1]).within(0, most),
        "moved": cell.of(lambda run: run.cascades[name].moved).within(-width, width),
    }


def _most_often(each: Sequence[Spread]) -> str | None:
    """Return the name of the agent who was the top spreader in the most runs."""
    names = Counter(spread.spreader.name for spread in each if spread.spreader)
    return max(names, key=names.__getitem__, default=None)


def _sentence(cell: RunGroup, name: str, each: Sequence[Spread], words: Phrases) -> str:
    size = cell.first.agents
    if len(each) == 1:
        return summary(name, each[0], size, words.scale[1] - words.scale[0])
    start, reached, end, moved = _estimates(cell, name).values()
    sentence = (
        f"“{name}” began with {start.mean:,.1f} of {count(size, 'agent')} and reached "
        f"{reached:,.1f} more, on average over {len(each):,} runs; {end:,.1f} knew it at the end."
    )
    if moved.runs:
        sentence += f" The agents whom it reached moved by {words.signed('final_mean', moved)}."
    return sentence


def summary(name: str, spread: Spread, size: int, unit: float = 1) -> str:
    """Return sentences on how far one argument spread in one run.

    Args:
        name: The argument's name.
        spread: Who knew the argument in each round.
        size: The number of agents in the run.
        unit: The distance from "against" to "for" on the user's scale.
    """
    sentence = (
        f"“{name}” began with {spread.knowing[0]:,} of {count(size, 'agent')} and reached "
        f"{spread.reached[-1]:,} more; {spread.knowing[-1]:,} knew it at the end."
    )
    top = spread.spreader
    if top:
        tied = f", as did {count(top.ties, 'other')}" if top.ties else ""
        who = labelled("", called(top.name))
        sentence += f" {who} passed it to the most agents ({top.reached:,}){tied}."
    if not math.isnan(spread.moved):
        sentence += f" The agents whom it reached moved by {unit * spread.moved:+z.3f} on average."
    return sentence


def told(passes: Sequence[Pass], most: int, where: str) -> list[str]:
    """Return a line for each time that an agent passed an argument on.

    Args:
        passes: The passes, in order of time.
        most: The largest number of passes to list.
        where: Words that say how to see any further passes.
    """
    lines = []
    for round_, speaker, learners, text in passes[:most]:
        whom = ", ".join(learners[:_NAMED])
        whom += f" and {len(learners) - _NAMED:,} more" if len(learners) > _NAMED else ""
        words = f": “{text}”" if text else "."
        lines.append(f"Round {round_}, {called(speaker)} to {whom}{words}")
    return lines + ([f"… and {len(passes) - most:,} more; {where}."] if passes[most:] else [])
