"""Whether judged agents end where DeGroot says."""

from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import RunGroup, apart_then_together, per_run


def against_the_limit(cells: list[RunGroup]) -> Section:
    """Of the undisturbed runs."""
    section = Section("degroot", "Is the end where DeGroot says?")
    groups = [cell for cell in cells if cell["degroot_rmse"].runs]
    heard = [cell for cell in groups if cell.runs[0].entry.control != "isolated"]
    if heard:
        section.rows = [cell.row("degroot_rmse", "three_classes", "two_classes") for cell in groups]
        section.sentences = apart_then_together(heard, _sentence)
        section.data["degroot"] = per_run(groups, "degroot_mean", "final_mean")
    return section


def _sentence(cell: RunGroup) -> str:
    return (
        f"final opinions lie {cell['degroot_rmse']:z.3f} from DeGroot's limit (RMSE). It puts "
        f"{cell['three_classes']:z.0%} of agents in the right one of three classes, and "
        f"{cell['two_classes']:z.0%} on the right side."
    )
