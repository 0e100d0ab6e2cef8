"""The finding that uses control runs to separate persuasion from a model's own bias.

In an isolated control, agents hear nobody. In a swapped control, the two sides change places.
"""

import math
from collections.abc import Callable
from functools import partial

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures, defined, free_mean
from swaylab.analysis.section import SPELLED_OUT, Section, some
from swaylab.analysis.stats.cells import RunGroup, cells, controls, twin
from swaylab.analysis.stats.estimates import Estimate, settled
from swaylab.spec.registry import register

Part = Callable[[RunMeasures], float]  # gives one part of the movement of a run's mean


@register("controls")
class ControlRuns(Analysis):
    """ControlRuns splits the movement of the mean opinion into bias and social influence."""

    position = 100

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.control != "none" for cell in observed.opinions for run in cell.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("controls", "Persuasion, or the model's bias?")
        signed = partial(observed.words.signed, "final_mean")
        partners = {control: controls(observed.runs, control) for control in _EXPLAINERS}
        for whole in cells(run for run in observed.runs if _is_treated(run)):
            for control, explain in _EXPLAINERS.items():
                twins = {run: partners[control].get(twin(run)) for run in whole.runs}
                moved = {run: _moved(other) for run, other in twins.items() if other}
                paired = [run for run in moved if not math.isnan(_moved(run) + moved[run])]
                if not paired:
                    continue
                cell, mean = RunGroup(whole.label, paired), free_mean(paired[:1])
                movement = cell.effect(mean, _start)
                parts, words = explain(observed, cell, moved.__getitem__)
                section.rows.append(cell.row(control=control, movement=movement, **parts))
                whose = " of uncommitted agents" * (mean == "free_mean")
                sentence = f"the mean{whose} moved by {signed(movement)}. {words}"
                section.sentences.append(cell.says(sentence))
        section.sentences = some(section.sentences, 2 * SPELLED_OUT)
        if any(row["control"] == "isolated" for row in section.rows) and any(
            not (run.judged or run.channel.passes_numbers_unchanged()) for run in observed.runs
        ):
            section.method = (
                "The bias due to language was the difference between a run and the same run with "
                "opinions passed as numbers."
            )
        return section


def _is_treated(run: RunMeasures) -> bool:
    """Return whether a run has controls to compare with. Of two options, only the first does."""
    return run.control == "none" and run.row.truth is None and run.row.spoken


def _start(run: RunMeasures) -> float:
    return run[defined(free_mean([run])).start or ""]


def _moved(run: RunMeasures) -> float:
    return settled(run[free_mean([run])] - _start(run))


def _split(cell: RunGroup, bias: Part) -> dict[str, Estimate]:
    rest = cell.like("change", lambda run: settled(_moved(run) - bias(run)))
    return {"bias": cell.like("change", bias), "rest": rest}


def _channel_bias(observed: StudyMeasures, run: RunMeasures) -> float:
    """Return how far the channel moved the mean. Committed agents have no part in that."""
    return observed.beyond_exact(run)[0] * run.agents / max(run.uncommitted, 1)


def _isolated(
    observed: StudyMeasures, cell: RunGroup, alone: Part
) -> tuple[dict[str, Estimate], str]:
    first = cell.first
    signed = partial(observed.words.signed, "final_mean")
    by_itself = cell.like("change", alone)
    heard = cell.effect(free_mean([first]), lambda run: _start(run) + alone(run))
    acted = any(act.can_move_isolated_agents() for act in first.treatment.acts)
    if first.channel.speaks_each_round() and first.has_llm_agents:
        cause = "the LLM agents' model and judge" + ", and from the interventions" * acted
        words = (
            f"Agents who heard nobody moved by {signed(by_itself)}, which comes from {cause}. "
            f"Hearing others added {signed(heard)}."
        )
        return _split(cell, alone) | {"alone": by_itself}, words
    # A numeric agent cannot drift alone, so this control cannot show a model's bias.
    parts = _split(cell, lambda run: _channel_bias(observed, run)) | {"alone": by_itself}
    if first.faithful:
        words = "No language model was used, so none of that movement is a model's bias."
    elif parts["bias"].runs:
        words = (
            f"Of that, {signed(parts['bias'])} is the bias of language: with numbers only, the "
            f"same runs move by {signed(parts['rest'])}."
        )
    else:
        words = "The bias of language is unknown, because these runs cannot use numbers only."
    if by_itself.mean or by_itself.error > 0:
        words += (
            f" The interventions alone moved agents who heard nobody by {signed(by_itself)}, and "
            f"hearing others added {signed(heard)}."
        )
    return parts, words


def _swapped(
    observed: StudyMeasures, cell: RunGroup, swapped: Part
) -> tuple[dict[str, Estimate], str]:
    """Return the part of the movement that follows one assertion, and so changes sign in a swap."""
    first = cell.first
    signed = partial(observed.words.signed, "final_mean")
    parts = _split(cell, lambda run: settled((_moved(run) - swapped(run)) / 2))
    exact = first.channel.passes_numbers_unchanged()
    causes = [] if exact else ["the bias of language on this topic"]
    causes += ["the arguments"] if first.settings.argued else []
    scripted = first.channel.uses_models() and any(
        act.message and act.message.text for act in first.treatment.acts
    )
    causes += ["the broadcast's text"] if scripted else []
    if not causes:
        return parts, "No language model was used, so the wording of the sides cannot matter."
    return parts, (
        f"Of that, {signed(parts['bias'])} followed the assertion when the sides were swapped, "
        f"which measures {' together with '.join(causes)}. The other {signed(parts['rest'])} did "
        "not depend on the assertion."
    )


_EXPLAINERS = {"isolated": _isolated, "swapped": _swapped}
