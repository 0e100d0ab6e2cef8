"""Whether a feed or rewiring left agents in echo chambers."""

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.measures.echo import DISTANT, ECHO
from swaylab.analysis.section import Section, some
from swaylab.analysis.stats.cells import Cell


def applies(observed: Observed) -> bool:
    return any(run.entry.settings.exposed for run in observed.runs)


def find(observed: Observed) -> Section:
    section = Section("echo", "Echo chambers")
    for cell in (cell for cell in observed.cells if cell["attention_gini"].runs):
        section.rows.append(cell.row(*ECHO, "distant_edges"))
        section.sentences.append(cell.says(_sentence(cell)))
    section.sentences = some(section.sentences)
    section.method = (
        "Variety was the standard deviation of the evidence that an agent last heard, a camp the "
        "side or option that it favoured, and inequality the Gini coefficient of deliveries."
    )
    return section


def _sentence(cell: Cell) -> str:
    parts = [f"attention had a Gini coefficient of {cell['attention_gini']}."]
    if cell["heard_variety"].runs:
        parts.append(f"What an agent last heard had a spread of {cell['heard_variety']:.3f}.")
    if cell["cross_edges"].runs:
        parts.append(
            f"Of the final edges, {cell['cross_edges']:.0%} ran across camps, and "
            f"{cell['distant_edges']:.0%} spanned more than {DISTANT}."
        )
    return " ".join(parts)
