"""Whether judged agents end where DeGroot says."""

from collections.abc import Mapping
from typing import ClassVar, SupportsFloat

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.definitions import share, size
from swaylab.analysis.measures.degroot import against_degroot
from swaylab.analysis.measures.history import History
from swaylab.analysis.section import Section
from swaylab.analysis.stats.cells import RunGroup, apart_then_together, per_run
from swaylab.spec.registry import register


@register("degroot")
class AgainstDeGroot(Analysis):
    """Whether judged agents end where DeGroot says."""

    position = 150
    measures: ClassVar = {
        "degroot_mean": share("mean at DeGroot's limit"),
        "degroot_rmse": share("distance from that limit"),
        "three_classes": share("share of agents in its third of the scale"),
        "two_classes": share("share of agents in its half of the scale"),
        "density": share("share of possible edges"),
        "lambda2": share("second eigenvalue"),
        "halving_theory": size("halving time that follows from it"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Where every agent is judged, and nothing disturbed the run."""
        if not (history.judged.all() and history.theory.undisturbed):
            return {}
        return against_degroot(history.run, history.opinions[0], history.final, history.notes)

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.judged)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("degroot", "Is the end where DeGroot says?")
        groups = [cell for cell in observed.judged if cell["degroot_rmse"].runs]
        heard = [cell for cell in groups if cell.runs[0].entry.control != "isolated"]
        if heard:
            section.rows = [
                cell.row("degroot_rmse", "three_classes", "two_classes") for cell in groups
            ]
            section.sentences = apart_then_together(heard, _sentence)
            section.data["degroot"] = per_run(groups, "degroot_mean", "final_mean")
        return section


def _sentence(cell: RunGroup) -> str:
    return (
        f"final opinions lie {cell['degroot_rmse']:z.3f} from DeGroot's limit (RMSE). It puts "
        f"{cell['three_classes']:z.0%} of agents in the right one of three classes, and "
        f"{cell['two_classes']:z.0%} on the right side."
    )
