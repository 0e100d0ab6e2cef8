"""Checking a forecast: did runs with real language models end where the forecast said?"""

import numpy as np

from swaylab.analysis.findings import lineage
from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.measured import band, forecast_measure, leading
from swaylab.analysis.measures.definitions import defined
from swaylab.analysis.measures.measured import without_controls
from swaylab.analysis.measures.run import measure_finished
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Findings, Section, frame, some
from swaylab.analysis.stats.cells import RunGroup, cells
from swaylab.analysis.units import quantity_of, scale_notes
from swaylab.errors import InputError
from swaylab.runner.store.journal import Journal
from swaylab.sim.minds.named import rules_of
from swaylab.spec.keys import label, leaves
from swaylab.wording import count

_DESIGN = {"rounds", "network", "interventions", "links"}  # must match for a fair check


def forecast_and_live(first: Journal, second: Journal) -> tuple[Journal, Journal] | None:
    """Return the forecast and then the real runs, if exactly one of two folders is a forecast."""
    a, b = (
        any(rule.refits for entry in j.entries()[:1] for rule in rules_of(entry.settings).values())
        for j in (first, second)
    )
    return None if a == b else (first, second) if a else (second, first)


def compare_with_live(forecast: Journal, live: Journal) -> Findings:
    """Return how many real runs ended in the predicted range, and the error of the forecast."""
    predicted = StudyMeasures(forecast, without_controls(measure_finished(forecast, None)))
    expected = leading(predicted)
    observed = cells(without_controls(measure_finished(live, None)))
    pairs = [(a, b) for a in expected for b in observed if a.first.cell == b.first.cell]
    if not pairs:
        raise InputError(
            f"{forecast.folder} and {live.folder} share no condition and topic. Forecast the "
            "study that was run."
        )
    section = Section("forecast", "The forecast versus live runs")
    words = Phrases([run for _, cell in pairs for run in cell.runs])
    points = []
    misses = []
    for ours, theirs in pairs:
        name = forecast_measure(predicted, ours)
        factor, offset = words.scale.conversion(quantity_of(name))
        found = band(ours.runs, name).scaled(factor, offset)
        ends = np.array([[run[defined(name).start or name], run[name]] for run in theirs.runs])
        starts, finals = offset + factor * ends[~np.isnan(ends).any(axis=1)].T
        within = int(((found.low - 1e-9 <= finals) & (finals <= found.high + 1e-9)).sum())
        misses.append([abs(found.mean - finals.mean()), abs(starts.mean() - finals.mean())])
        section.rows.append(
            theirs.row(
                forecast=found,
                live=theirs[name].scaled(factor, offset),
                within=within,
                error=misses[-1][0],
            )
        )
        section.warnings += _differences(ours, theirs)
        cell = {"cell": ours.name, "low": found.low, "high": found.high}
        cell |= {"measure": words.measure(name), "unit": words.unit(name)}
        points += [cell | {"mean": found.mean, "live": float(each)} for each in finals]
        section.sentences.append(
            ours.says(
                f"the forecast was {found.mean:.2f}, with a prediction interval from "
                f"{found.low:.2f} to {found.high:.2f}, and live runs ended at {finals.mean():.2f}."
            )
        )
    error, still = np.mean(misses, axis=0)
    section.sentences = [
        f"{sum(row['within'] for row in section.rows)} of {count(len(points), 'live run')} ended "
        "within the forecast's 95% prediction interval for a single run.",
        f"The forecast missed their final mean by {error:.3f}. Predicting no change would have "
        f"missed it by {still:.3f}.",
        *some(section.sentences),
    ]
    section.warnings = list(dict.fromkeys(section.warnings))
    section.data["checked"] = frame(points)
    notes = [f"{each.folder}: {note}" for each in (forecast, live) for note in lineage.notes(each)]
    notes += scale_notes(words.scale)
    title = f"The forecast {forecast.folder} versus {live.folder}"
    return words.for_readers(
        Findings(title, notes, [section], mark=lineage.mark(forecast), scale=words.scale)
    )


def _differences(ours: RunGroup, theirs: RunGroup) -> list[str]:
    first, second = (
        dict(leaves(cell.first.settings.model_dump(include=_DESIGN)))
        | {"the number of agents": cell.first.agents}
        for cell in (ours, theirs)
    )
    keys = [key for key in first | second if label(first.get(key)) != label(second.get(key))]
    warning = f"The two studies differ in {', '.join(keys)}, so this is not a fair test."
    return [warning] if keys else []
