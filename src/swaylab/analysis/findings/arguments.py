"""How far each argument got, who spread it, and how far those reached moved."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures.spread import Pass, Spread, spreads
from swaylab.analysis.section import SPELLED_OUT, Section, frame
from swaylab.analysis.stats.cells import Cell
from swaylab.analysis.stats.estimates import estimate
from swaylab.files.text import count
from swaylab.store.records import Run

NO_EFFECT = (
    "How far those reached moved is not an argument's effect, since they heard other things too. "
    "To measure that, fork the run with the argument debunked."
)
_PASSES = 12
_NAMED = 8
_DRAWN = 8


def applies(observed: Observed) -> bool:
    return any(run.entry.settings.conversation for run in observed.runs)


def find(observed: Observed) -> Section:
    section, journal = Section("arguments", "How arguments spread"), observed.journal
    entries = {run.entry.run: run.entry for run in observed.runs if run.entry.settings.conversation}
    found: dict[int, dict[str, tuple[str, Spread]]] = {}
    story, watched = list[str](), list[str]()
    for number, entry in entries.items():
        if not (run := journal.load(entry)).arguments:
            continue
        followed = [] if found or run.size > 1000 else singled_out(run)[:1]
        watched += singled_out(run)
        found[number] = {
            argument.name: (run.topics[argument.topic].name, spread)
            for argument, spread in zip(run.arguments, spreads(journal, run, followed), strict=True)
        }
        for name in followed:
            passes = found[number][name][1].passes
            story = [f"Who passed on “{name}”{f' in run {number}' if len(entries) > 1 else ''}:"]
            story = story + told(passes, _PASSES, "see `swaylab trace`") if passes else []
    said, points = [], list[list[dict[str, object]]]()
    for cell in (cell for cell in observed.cells if cell.runs[0].entry.run in found):
        first = cell.runs[0]
        for name in (n for n, (topic, _) in found[first.entry.run].items() if topic == first.topic):
            each = [
                found[r.entry.run][name][1] for r in cell.runs if name in found.get(r.entry.run, ())
            ]
            row = _row(cell, name, each)
            section.rows.append(row)
            rank = (name not in watched, -np.mean([spread.reached[-1] for spread in each]))
            said.append((rank, cell.says(_sentence(cell, name, each)), len(points)))
            rounds = min(len(spread.knowing) for spread in each)
            shares = np.mean([spread.knowing[:rounds] for spread in each], axis=0) / first.agents
            points.append(
                [
                    {
                        "argument": " · ".join(filter(None, [cell.label, name])),
                        "round": round_,
                        "share": share,
                    }
                    for round_, share in enumerate(shares.tolist())
                ]
            )
    if not said:
        return section
    said.sort(key=lambda each: each[0])
    section.sentences = [sentence for _, sentence, _ in said[: SPELLED_OUT // 2]]
    if any(spread.reached[-1] for each in found.values() for _, spread in each.values()):
        section.sentences.append(NO_EFFECT)
    section.sentences += story
    section.data["reach"] = frame([point for *_, at in said[:_DRAWN] for point in points[at]])
    section.details["reach"] = [point for each in points for point in each]
    return section


def singled_out(run: Run) -> list[str]:
    """The arguments that a study is about: those that it acts on, or else gives to some agents."""
    acted = [act.argument for p in run.phases for act in p.settings.interventions.values()]
    listed = run.settings.arguments if isinstance(run.settings.arguments, list) else []
    given = [each.name for each in listed if each.known_by]
    names = {argument.name for argument in run.arguments}
    return [name for name in dict.fromkeys([*acted, *given]) if name and name in names]


def _row(cell: Cell, name: str, each: Sequence[Spread]) -> dict[str, object]:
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


def _sentence(cell: Cell, name: str, each: Sequence[Spread]) -> str:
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
    sentence = (
        f"“{name}” began with {spread.knowing[0]:,} of {count(size, 'agent')} and reached "
        f"{spread.reached[-1]:,} more; {spread.knowing[-1]:,} knew it at the end."
    )
    if top := spread.spreader:
        tied = f", as did {count(top.ties, 'other')}" if top.ties else ""
        sentence += f" {_title(top.name)} reached the most ({top.reached:,}){tied}."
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
        lines.append(
            f"Round {round_}, {_title(speaker).replace('Agent', 'agent', 1)} to {whom}{words}"
        )
    return lines + ([f"… and {len(passes) - most:,} more; {where}."] if passes[most:] else [])


def _title(speaker: str) -> str:
    return speaker if speaker.startswith("broadcast:") else f"Agent {speaker}"
