"""How far each argument got, who spread it, and how far those reached moved."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.spread import Pass, Spread
from swaylab.analysis.section import Section, called, frame, grouped, labelled
from swaylab.analysis.stats.cells import RunGroup, marked
from swaylab.analysis.stats.estimates import estimate
from swaylab.sim.records import Run
from swaylab.spec.registry import register
from swaylab.wording import count

NO_EFFECT = (
    "How far those reached moved is not an argument's effect, since they heard other things too. "
    "To measure that, fork the run with the argument debunked."
)
_NARRATED_UP_TO = 1000  # agents
_SPELLED = 3
_PASSES = 12
_NAMED = 8
_DRAWN = 8


class _Followed(NamedTuple):
    """One argument in the runs of one cell."""

    cell: RunGroup
    name: str
    spreads: list[Spread]

    def points(self) -> list[dict[str, object]]:
        rounds = min(len(spread.knowing) for spread in self.spreads)
        knowing = np.mean([spread.knowing[:rounds] for spread in self.spreads], axis=0)
        label = " · ".join(filter(None, [self.cell.label, self.name]))
        return [
            {"argument": label, "round": round_, "share": agents / self.cell.runs[0].agents}
            for round_, agents in enumerate(knowing.tolist())
        ]


@register("arguments")
class ArgumentSpread(Analysis):
    """How far each argument got, who spread it, and how far those reached moved."""

    position = 70

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.entry.settings.conversation for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("arguments", "How arguments spread")
        journal = observed.journal
        entries = {
            run.entry.run: run.entry for run in observed.runs if run.entry.settings.conversation
        }
        found: dict[tuple[int, str], list[tuple[str, Spread]]] = defaultdict(
            list
        )  # by run and topic
        story = list[str]()
        watched = set[str]()
        for run in (run for run in map(journal.load, entries.values()) if run.arguments):
            narrated = [] if found or run.size > _NARRATED_UP_TO else singled_out(run)[:1]
            watched.update(singled_out(run))
            for argument, spread in zip(
                run.arguments, observed.spreads(entries[run.id], narrated)[1], strict=True
            ):
                found[run.id, run.topics[argument.row].name].append((argument.name, spread))
                if spread.passes:
                    where = f" in run {run.id}" if len(entries) > 1 else ""
                    story = [f"Who passed on “{argument.name}”{where}:"]
                    story += told(spread.passes, _PASSES, "see `swaylab trace`")
        every = [
            _Followed(cell, name, [spread for _, spread in named])
            for cell in observed.cells
            for pairs in [[pair for run in cell.runs for pair in found[run.entry.run, run.topic]]]
            for name, named in grouped(pairs, itemgetter(0)).items()
        ]
        if not every:
            return section
        section.rows = [_row(*each) for each in every]
        section.details["reach"] = [point for each in every for point in each.points()]
        every.sort(key=lambda f: (f.name not in watched, -sum(s.reached[-1] for s in f.spreads)))
        section.sentences = [each.cell.says(_sentence(*each)) for each in every[:_SPELLED]]
        if every[_SPELLED:]:
            section.sentences.append(f"The table has {len(every) - _SPELLED:,} more.")
        if any(spread.reached[-1] for each in every for spread in each.spreads):
            section.sentences.append(NO_EFFECT)
        section.sentences += story
        drawn = {each.cell.label or "all runs": each.cell.runs[0] for each in every[:_DRAWN]}
        points = [
            point | {"panel": each.cell.label or "all runs", "argument": each.name}
            for each in every[:_DRAWN]
            for point in each.points()
        ]
        section.data["reach"] = marked(frame(points), drawn)
        return section


def singled_out(run: Run) -> list[str]:
    """The arguments that a study is about: those that it acts on, or else gives to some agents."""
    acted = [act.argument for p in run.phases for act in p.interventions.values()]
    listed = run.settings.arguments if isinstance(run.settings.arguments, list) else []
    given = [each.name for each in listed if each.known_by]
    names = {argument.name for argument in run.arguments}
    return [name for name in dict.fromkeys([*acted, *given]) if name and name in names]


def _row(cell: RunGroup, name: str, each: Sequence[Spread]) -> dict[str, object]:
    size = cell.runs[0].agents
    return cell.row(
        argument=name,
        knew_at_start=estimate(s.knowing[0] for s in each).within(0, size),
        reached=estimate(s.reached[-1] for s in each).within(0, size),
        know_at_end=estimate(s.knowing[-1] for s in each).within(0, size),
        moved=estimate(s.moved for s in each),
        spreader=_most_often(each),
    )


def _most_often(each: Sequence[Spread]) -> str | None:
    """Who reached the most in the most runs."""
    names = Counter(spread.spreader.name for spread in each if spread.spreader)
    return max(names, key=names.__getitem__, default=None)


def _sentence(cell: RunGroup, name: str, each: Sequence[Spread]) -> str:
    size = cell.runs[0].agents
    if len(each) == 1:
        return summary(name, each[0], size)
    start, reached, end = (
        estimate(values).within(0, size)
        for values in zip(
            *((s.knowing[0], s.reached[-1], s.knowing[-1]) for s in each), strict=True
        )
    )
    sentence = (
        f"“{name}” began with {start.mean:,.1f} of {count(size, 'agent')} and reached "
        f"{reached:,.1f} more, on average over {len(each):,} runs; {end:,.1f} knew it at the end."
    )
    moved = estimate(spread.moved for spread in each)
    return sentence + (
        f" By the end, those reached had moved by {moved:+z.3f}." if moved.runs else ""
    )


def summary(name: str, spread: Spread, size: int) -> str:
    """A sentence on how far one argument spread in one run."""
    sentence = (
        f"“{name}” began with {spread.knowing[0]:,} of {count(size, 'agent')} and reached "
        f"{spread.reached[-1]:,} more; {spread.knowing[-1]:,} knew it at the end."
    )
    top = spread.spreader
    if top:
        tied = f", as did {count(top.ties, 'other')}" if top.ties else ""
        sentence += " " + labelled(
            "", f"{called(top.name)} reached the most ({top.reached:,}){tied}."
        )
    if not math.isnan(spread.moved):
        sentence += f" By the end, those reached had moved by {spread.moved:+z.3f} on average."
    return sentence


def told(passes: Sequence[Pass], most: int, where: str) -> list[str]:
    """`where` says how to see those past the `most`."""
    lines = []
    for round_, speaker, learners, text in passes[:most]:
        whom = ", ".join(learners[:_NAMED])
        whom += f" and {len(learners) - _NAMED:,} more" if len(learners) > _NAMED else ""
        words = f": “{text}”" if text else "."
        lines.append(f"Round {round_}, {called(speaker)} to {whom}{words}")
    return lines + ([f"… and {len(passes) - most:,} more; {where}."] if passes[most:] else [])
