"""A fork against its original, paired by run."""

import math

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.outcomes import REACH
from swaylab.analysis.section import Section, frame, joined, shortened, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import estimate, settled
from swaylab.runner.store.metadata import Ancestor, ForkTerms
from swaylab.spec.registry import register
from swaylab.wording import count, option


@register("fork")
class ForkEffect(Analysis):
    """A fork's mean opinion against its original's, paired by run."""

    position = 20

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs and observed.journal.fork)

    def find(self, observed: StudyMeasures) -> Section:
        terms = _terms(observed)
        title = f"The effect of {shortened(changes_of(terms))} from round {terms.round}"
        section = Section("fork", title, aside=True)
        points = []
        for whole in observed.cells:
            cell = whole.where(lambda run: _comparable(terms, run))
            if not cell.runs:
                section.rows.append(whole.row(round=None, effect=estimate([])))
                section.warnings.append(whole.says(_too_short(terms, whole)))
                continue
            if cell.runs[0].row.truth is not None:
                continue
            lasts = sorted({_last(terms, run) for run in cell.runs})
            effect = cell.of(lambda run: _effect(terms, run))
            points += [
                {"cell": cell.label or "all runs", "effect": _effect(terms, r)} for r in cell.runs
            ]
            section.rows.append(cell.row(round=lasts[-1], effect=effect))
            rounds = joined(map(str, lasts), "or")
            sentence = f"in round {rounds} the fork or its original has no opinions to compare."
            if effect.runs:
                sentence = (
                    f"by round {rounds}, the mean opinion differs from the original's by "
                    f"{effect:+z.3f}, paired over {count(effect.runs, 'run')}."
                )
            if any(_last(terms, run) < len(run.means) - 1 for run in cell.runs):
                sentence += " The original has no later rounds, so the rest is not compared."
            section.sentences.append(cell.says(" ".join([sentence, *_reach(terms, cell)])))
        section.sentences = some(section.sentences)
        section.warnings = some(section.warnings)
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


def _last(terms: ForkTerms, run: RunMeasures) -> int:
    """The last round that a run and its original both have."""
    return min(len(terms.original[str(run.entry.run)]), len(run.means)) - 1


def _comparable(terms: ForkTerms, run: RunMeasures) -> bool:
    return not _last(terms, run) <= terms.round < len(run.means) - 1


def _too_short(terms: ForkTerms, cell: RunGroup) -> str:
    theirs = max(_last(terms, run) for run in cell.runs)
    ours = max(len(run.means) for run in cell.runs) - 1
    return (
        f"no effect can be measured: the original has no rounds after {theirs}. Extend it with "
        f"{option('set', f'rounds={ours}')}, and run this fork again."
    )


def _effect(terms: ForkTerms, run: RunMeasures) -> float:
    last = _last(terms, run)
    mean = terms.original[str(run.entry.run)][last][run.topic_number]
    return math.nan if mean is None else settled(run.means[last] - mean)


def _reach(terms: ForkTerms, cell: RunGroup) -> list[str]:
    """For the arguments on this topic that the study is about."""
    first = cell.runs[0]
    lines = []
    for name in [name for name in first.cascades if REACH + name in first.meanings]:
        if first.meanings[REACH + name].compared and terms.reached.get(str(first.entry.run)):

            def gap(run: RunMeasures, name: str = name) -> float:
                last = _last(terms, run)
                return (
                    run.cascades[name].reached[last] - terms.reached[str(run.entry.run)][name][last]
                )

            lines.append(
                f"The number of agents whom “{name}” had reached differs by {cell.of(gap):+z.1f}."
            )
    return lines[:2]
