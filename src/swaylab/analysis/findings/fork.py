"""A fork against its original, paired by run."""

import math

from swaylab.analysis.findings.arguments import singled_out
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.outcomes import outcomes
from swaylab.analysis.measures.run import measure_all
from swaylab.analysis.section import Section, frame, shortened, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.contrasts import Outcome
from swaylab.analysis.stats.estimates import clustered, estimate, settled
from swaylab.runner.store.metadata import Ancestor, ForkTerms
from swaylab.spec.registry import register
from swaylab.wording import count, option

FORK = ("fork", "the fork")
ORIGINAL = ("fork", "the original")


@register("fork")
class ForkEffect(Analysis):
    """A fork against its original, paired by run."""

    position = 20

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs and observed.journal.fork)

    def find(self, observed: StudyMeasures) -> Section:
        terms = _terms(observed)
        title = f"The effect of {shortened(changes_of(terms))} from round {terms.round}"
        section = Section("fork", title)
        points = []
        for cell in observed.cells:
            theirs = min(len(terms.original[str(run.entry.run)]) for run in cell.runs) - 1
            ours = min(len(run.means) for run in cell.runs) - 1
            last = min(theirs, ours)
            if theirs <= terms.round < ours:
                section.rows.append(cell.row(round=None, effect=estimate([])))
                section.sentences.append(
                    cell.says(
                        f"no effect can be measured: the original has no rounds after {theirs}. "
                        f"Extend it with {option('set', f'rounds={ours}')}, and run this fork "
                        "again."
                    )
                )
                continue
            effects = [
                (run.seed, settled(run.means[last] - _mean(terms, run, last))) for run in cell.runs
            ]
            points += [{"cell": cell.label or "all runs", "effect": each} for _, each in effects]
            effect = clustered(effects)
            section.rows.append(cell.row(round=last, effect=effect))
            sentence = f"in round {last} the fork or its original has no opinions to compare."
            if effect.runs:
                sentence = (
                    f"by round {last}, the mean opinion differs from the original's by "
                    f"{effect:+z.3f}, paired over {count(effect.runs, 'run')}."
                )
            if theirs < ours:
                sentence += (
                    f" The original has no rounds after {theirs}, so the rest is not compared."
                )
            reach = _reach(observed, terms.reached, cell, last)
            section.sentences.append(cell.says(" ".join([sentence, *reach])))
        section.sentences = some(section.sentences)
        section.data |= {"effects": frame(points)} if points else {}
        return section


def _terms(observed: StudyMeasures) -> ForkTerms:
    terms = observed.journal.fork
    if terms is None:
        raise ValueError("These results are no fork.")
    return terms


def changes_of(terms: ForkTerms | Ancestor) -> str:
    """What a fork set, in words."""
    return ", ".join(f"{key}={value}" for key, value in terms.changes.items()) or "no change"


def _mean(terms: ForkTerms, run: RunMeasures, round_: int) -> float:
    mean = terms.original[str(run.entry.run)][round_][run.topic_number]
    return math.nan if mean is None else mean


def _reach(
    observed: StudyMeasures, originals: dict[str, dict[str, list[int]]], cell: RunGroup, last: int
) -> list[str]:
    """For the arguments on this topic that the study is about."""
    effects: dict[str, list[tuple[object, float]]] = {}
    for measured in cell.runs:
        theirs = originals.get(str(measured.entry.run))
        if theirs:
            run, ours = observed.spreads(measured.entry)
            watched = singled_out(run)[:2]
            for argument, spread in zip(run.arguments, ours, strict=True):
                if argument.name in watched and argument.row == measured.topic_number:
                    gap = spread.reached[last] - theirs[argument.name][last]
                    effects.setdefault(argument.name, []).append((measured.seed, gap))
    return [
        f"The number of agents whom “{name}” had reached differs by {clustered(each):+z.1f}."
        for name, each in effects.items()
    ]


def against_original(observed: StudyMeasures) -> tuple[list[RunMeasures], list[Outcome], list[str]]:
    """The fork's runs in the last round that both have, the outcomes of both, and any notes."""
    terms = _terms(observed)
    runs = observed.runs
    notes = []
    stored = terms.outcomes
    last = stored.round
    ours = {len(run.means) - 1 for run in runs}
    if last <= terms.round < max(ours) or min(ours) < last:
        return runs, [], []
    if max(ours) > last:
        entries = list({run.entry.run: run.entry for run in runs}.values())
        runs = measure_all(observed.journal, "group", last, entries)
        notes.append(f"Runs are compared in round {last}, the original's last.")
    theirs = {(run, topic, group): values for run, topic, group, values in stored.rows}
    originals = []
    forks = []
    for run in runs:
        for each in outcomes([run], FORK):
            kept = theirs.get((run.entry.run, each.topic, each.group), {})
            values = {name: value for name, value in kept.items() if value is not None}
            originals.append(each._replace(levels=(ORIGINAL, *each.levels[1:]), values=values))
            forks.append(each)
    return runs, originals + forks, notes
