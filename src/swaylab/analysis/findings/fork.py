"""The finding that compares each run of a fork with the run that it was forked from."""

from functools import partial

from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import free_mean
from swaylab.analysis.measures.outcomes import REACH
from swaylab.analysis.section import Section, joined, shortened, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import estimate, settled
from swaylab.runner.store.database import Ancestor, ForkTerms
from swaylab.spec.registry import register
from swaylab.wording import count, option


@register("fork")
class ForkEffect(Analysis):
    """ForkEffect estimates how much a fork changed the mean opinion, paired by run."""

    position = 20

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs and observed.journal.fork)

    def find(self, observed: StudyMeasures) -> Section:
        terms = observed.journal.fork
        assert terms is not None
        title = f"The effect of {shortened(changes_of(terms))} from round {terms.round}"
        section = Section("fork", title, aside=True)
        comparison = observed.comparison
        compared = {(run.entry.run, run.row.name): run for run in comparison.runs}
        points = []
        for whole in observed.cells:
            keys = [(run.entry.run, run.row.name) for run in whole.runs]
            cell = RunGroup(whole.label, [compared[k] for k in keys if k in comparison.forked_from])
            if not cell.runs:
                section.rows.append(whole.row(round=None, effect=estimate([])))
                section.warnings.append(whole.says(_too_short(terms, whole)))
                continue
            if cell.first.row.truth is not None:
                continue
            name = free_mean(cell.runs)
            whose = " of uncommitted agents" * (name == "free_mean")
            effect = cell.effect(name, partial(comparison.original, measure=name))
            points += [
                {"cell": cell.name}
                | {"effect": settled(run[name] - comparison.original(run, name))}
                | effect.columns("mean_effect")
                for run in cell.runs
            ]
            last = max(run.last_round for run in cell.runs)
            section.rows.append(cell.row(round=last, effect=effect))
            rounds = joined(map(str, sorted({run.last_measured(name) for run in cell.runs})), "or")
            sentence = f"in round {rounds} the fork or its original has no opinions to compare."
            if effect.runs:
                sentence = (
                    f"by round {rounds}, the mean opinion{whose} "
                    f"differs from the original's by {observed.words.signed(name, effect)}, "
                    f"paired over {count(effect.runs, 'run')}."
                )
            if last < max(run.last_round for run in whole.runs):
                sentence += " The original has no later rounds, so the rest is not compared."
            section.sentences.append(cell.says(" ".join([sentence, *_reach(comparison, cell)])))
        section.sentences = some(section.sentences)
        section.warnings = some(section.warnings)
        section.chart("effects", points)
        return section


def changes_of(terms: ForkTerms | Ancestor) -> str:
    """Return the keys that a fork changed, with their new values."""
    return ", ".join(f"{key}={value}" for key, value in terms.changes.items()) or "no change"


def _too_short(terms: ForkTerms, cell: RunGroup) -> str:
    theirs = max(min(len(terms.original[str(r.entry.run)]), len(r.means)) for r in cell.runs) - 1
    ours = max(run.last_round for run in cell.runs)
    return (
        f"no effect can be measured: the original has no rounds after {theirs}. Extend it with "
        f"{option('set', f'rounds={ours}')}, and run this fork again."
    )


def _reach(comparison: Comparison, cell: RunGroup) -> list[str]:
    """Return a sentence for each argument on this topic that the study is about."""
    first = cell.first
    lines = []
    for name in first.cascades:
        effect = cell.effect(REACH + name, partial(comparison.original, measure=REACH + name))
        if first.meanings[REACH + name].compared and effect.runs:
            agents = f"{effect.scaled(first.agents):+z.1f}"
            lines.append(f"The number of agents whom “{name}” had reached differs by {agents}.")
    return lines[:2]
