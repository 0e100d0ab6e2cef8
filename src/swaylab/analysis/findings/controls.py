"""What the isolated and swapped controls say of a movement."""

import math
from collections.abc import Callable

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.section import SPELLED_OUT, Section, some
from swaylab.analysis.stats.cells import RunGroup, cells, twin
from swaylab.analysis.stats.estimates import Estimate, settled
from swaylab.spec.registry import register

Part = Callable[[RunMeasures], float]


@register("controls")
class ControlRuns(Analysis):
    """What the isolated and swapped controls say of a movement."""

    position = 100

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.entry.control != "none" for cell in observed.opinions for run in cell.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("controls", "Persuasion, or the model's bias?")
        moved = {(twin(run), run.entry.control): run.change for run in observed.runs}
        used = set()
        for whole in cells(run for run in observed.runs if _counts(run)):
            for control, explain in (("isolated", _isolated), ("swapped", _swapped)):

                def other(run: RunMeasures, control: str = control) -> float:
                    return moved.get((twin(run), control), math.nan)

                cell = whole.where(lambda run, other=other: not math.isnan(run.change + other(run)))  # type: ignore[misc]
                if cell.runs:
                    movement = cell.of(lambda run: run.change)
                    parts, words = explain(observed, cell, other)
                    section.rows.append(cell.row(control=control, movement=movement, **parts))
                    section.sentences.append(
                        cell.says(f"the mean moved by {movement:+.3f}. {words}")
                    )
                    used.add(control)
        section.sentences = some(section.sentences, 2 * SPELLED_OUT)
        if "isolated" in used and any(
            not (run.judged or run.channel.faithful) for run in observed.runs
        ):
            section.method = (
                "The channel's share was the difference from the same run on exact evidence."
            )
        return section


def _counts(run: RunMeasures) -> bool:
    """Of two options, the second only mirrors the first."""
    mirrored = len(run.row.among) == 2 and run.row.place
    return run.entry.control == "none" and run.row.truth is None and not mirrored


def _split(cell: RunGroup, bias: Part) -> dict[str, Estimate]:
    return {"bias": cell.of(bias), "rest": cell.of(lambda run: settled(run.change - bias(run)))}


def _isolated(
    observed: StudyMeasures, cell: RunGroup, alone: Part
) -> tuple[dict[str, Estimate], str]:
    first = cell.runs[0]
    by_itself = cell.of(alone)
    heard = cell.of(lambda run: settled(run.change - alone(run)))
    acted = any(act.moves_alone for act in first.acts)
    if first.channel.live and any(mind.judged for mind in first.minds.values()):
        cause = "the context agents' model and judge" + (", and the interventions" if acted else "")
        words = (
            f"Agents who heard nobody moved by {by_itself:+.3f}, which is the doing of {cause}. "
            f"Hearing others added {heard:+.3f}."
        )
        return _split(cell, alone) | {"alone": by_itself}, words
    # An agent who holds a number cannot drift alone, so this control cannot show a model's bias.
    parts = _split(cell, lambda run: observed.beyond_exact(run)[0]) | {"alone": by_itself}
    if first.faithful:
        words = "No model spoke, so none of that is a model's bias."
    elif parts["bias"].runs:
        words = (
            f"Of that, {parts['bias']:+.3f} is the channel's bias: on the exact channel, the same "
            f"runs move by {parts['rest']:+.3f}."
        )
    else:
        words = (
            "The channel's share is not known, because the exact channel cannot play these runs."
        )
    if by_itself.mean or by_itself.error > 0:
        words += (
            f" The interventions alone moved agents who heard nobody by {by_itself:+.3f}, and "
            f"hearing others added {heard:+.3f}."
        )
    return parts, words


def _swapped(
    observed: StudyMeasures, cell: RunGroup, swapped: Part
) -> tuple[dict[str, Estimate], str]:
    """With the sides swapped, a pull towards one assertion changes its sign."""
    first = cell.runs[0]
    parts = _split(cell, lambda run: settled((run.change - swapped(run)) / 2))
    causes = [] if first.channel.faithful else ["the channel's bias on this topic"]
    causes += ["the arguments"] if first.entry.settings.argued else []
    scripted = first.channel.worded and any(act.message and act.message.text for act in first.acts)
    causes += ["the broadcast's text"] if scripted else []
    if not causes:
        return parts, "No model spoke, so the wording of the sides can make no difference."
    return parts, (
        f"Of that, {parts['bias']:+.3f} followed the assertion when the sides were swapped, which "
        f"measures {' together with '.join(causes)}; {parts['rest']:+.3f} did not depend on it."
    )
