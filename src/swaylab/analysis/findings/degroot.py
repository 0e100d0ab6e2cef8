"""Whether judged agents end where DeGroot says."""

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import Cell, each_run, per_run


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    groups = observed.judged
    section = Section("degroot", "Is the end where DeGroot says?")
    groups = [cell for cell in groups if cell["degroot_rmse"].runs]
    section.rows = [cell.row("degroot_rmse", "three_classes", "two_classes") for cell in groups]
    heard = Cell("", [run for _, run in each_run(groups) if run.entry.control != "isolated"])
    if heard.runs:
        section.sentences.append(
            f"Final opinions lie {heard['degroot_rmse']:z.3f} from DeGroot's limit (RMSE). It puts "
            f"{heard['three_classes']:z.0%} of agents in the right one of three classes, and "
            f"{heard['two_classes']:z.0%} on the right side."
        )
        section.data["degroot"] = per_run(groups, "degroot_mean", "final_mean")
    return section
