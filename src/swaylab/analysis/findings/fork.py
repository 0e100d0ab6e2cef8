"""A fork against its original, paired by run."""

from swaylab.analysis.findings.arguments import singled_out
from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures.spread import reached
from swaylab.analysis.section import SPELLED_OUT, Section, frame, shortened
from swaylab.analysis.stats.cells import Cell
from swaylab.analysis.stats.estimates import estimate
from swaylab.files.text import count
from swaylab.store.journal import Journal


def applies(observed: Observed) -> bool:
    return bool(observed.runs and observed.journal.get("fork"))


def find(observed: Observed) -> Section:
    terms = observed.journal.get("fork")
    changes = shortened(", ".join(f"{key}={value}" for key, value in terms["changes"].items()))
    section = Section("fork", f"The effect of {changes or 'no change'} from round {terms['round']}")
    points = []
    for cell in observed.cells:
        originals = [terms["original"][str(run.entry.run)] for run in cell.runs]
        theirs = min(map(len, originals)) - 1
        ours = min(len(run.means) for run in cell.runs) - 1
        last, effects = min(theirs, ours), []
        if theirs <= terms["round"] < ours:
            section.rows.append(cell.row(round=None, effect=estimate([])))
            section.sentences.append(
                cell.says(
                    f"no effect can be measured: the original has no rounds after {theirs}. "
                    f"Extend it with --set rounds={ours}, and run this fork again."
                )
            )
            continue
        for run, original in zip(cell.runs, originals, strict=True):
            topic = [topic.name for topic in run.entry.settings.held].index(run.topic)
            if original[last][topic] is not None:
                effects.append(round(float(run.means[last]) - original[last][topic], 12))
                points.append({"cell": cell.label or "all runs", "effect": effects[-1]})
        section.rows.append(cell.row(round=last, effect=estimate(effects)))
        sentence = (
            f"by round {last}, the mean opinion differs from the original's by "
            f"{estimate(effects):+z.3f}, paired over {count(len(effects), 'run')}."
        )
        if theirs < ours:
            sentence += f" The original has no rounds after {theirs}, so the rest is not compared."
        reach = _reach(observed.journal, terms.get("reached", {}), cell, last)
        section.sentences += map(cell.says, [sentence, *reach])
    del section.sentences[SPELLED_OUT:]
    section.data |= {"effects": frame(points)} if points else {}
    return section


def _reach(
    journal: Journal, originals: dict[str, dict[str, list[int]]], cell: Cell, last: int
) -> list[str]:
    """For the arguments on this topic that the study is about."""
    effects: dict[str, list[int]] = {}
    for measured in cell.runs:
        if theirs := originals.get(str(measured.entry.run)):
            run = journal.load(measured.entry)
            ours, topics = reached(journal, run), {a.name: a.topic for a in run.arguments}
            for name in singled_out(run)[:2]:
                if run.topics[topics[name]].name == measured.topic:
                    effects.setdefault(name, []).append(ours[name][last] - theirs[name][last])
    return [
        f"the number of agents whom “{name}” had reached differs by {estimate(each):+z.1f}."
        for name, each in effects.items()
    ]
