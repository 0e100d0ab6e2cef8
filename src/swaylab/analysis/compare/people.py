"""Checking simulated agents against what they stand for: real people, or the real model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from swaylab.analysis.findings import lineage
from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.measured import band, forecast_measure, leading
from swaylab.analysis.measures.measured import defined, without_controls
from swaylab.analysis.measures.run import measure_finished
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import (
    Findings,
    Section,
    dotted,
    frame,
    labelled,
    point,
    shortened,
    some,
)
from swaylab.analysis.stats.cells import RunGroup, cells
from swaylab.analysis.stats.estimates import Estimate, difference, estimate
from swaylab.analysis.units import quantity_of, scale_notes
from swaylab.errors import InputError
from swaylab.io.cells import listed
from swaylab.runner.store.journal import Journal
from swaylab.sim.minds.numeric import rules_of
from swaylab.sim.population.survey import HELD_OUT
from swaylab.sim.records import Run
from swaylab.spec.keys import label, leaves
from swaylab.spec.schema import Imported
from swaylab.spec.topics.forms import Scale
from swaylab.wording import count

_CHANGE = pl.col("after") - pl.col("before")
_BINS = 10  # the most bars on each side of no change
# Each measure is taken within one topic of one group.
MEASURES = {
    "share unchanged": (_CHANGE.abs() < 1e-9).mean(),
    "size of a change": _CHANGE.abs().mean(),
    "fall in spread": pl.col("before").std(ddof=0) - pl.col("after").std(ddof=0),
    "move of the mean": _CHANGE.mean(),
    "size of that move": _CHANGE.mean().abs(),
}


class Pair(NamedTuple):
    """A Pair holds the answers of some people and of the agents who are compared with them.

    Each answer has a `unit`, over which intervals are taken: a group of people, or else a run.
    """

    label: str
    people: pl.DataFrame
    agents: pl.DataFrame
    matched: bool  # whether each agent replays one of the people

    def where(self, label: str, holds: pl.Expr) -> "Pair":
        """Return only the rows for which a condition holds, under a longer label."""
        name = dotted(self.label, label)
        return Pair(name, self.people.filter(holds), self.agents.filter(holds), self.matched)

    def measured(
        self, measure: pl.Expr, low: float = -np.inf, high: float = np.inf
    ) -> dict[str, Estimate]:
        """Return a measure of the people, the same measure of the agents, and their difference.

        Args:
            measure: The measure of one topic in one group.
            low: The lowest value that the measure can take, at which intervals are cut.
            high: The highest value that it can take.
        """
        people, agents = (_by_unit(side, measure) for side in (self.people, self.agents))
        found = {"people": estimate(people.values()), "agents": estimate(agents.values())}
        gap = difference(found["agents"], found["people"])
        if self.matched:
            gap = estimate(agents[unit] - people[unit] for unit in agents)
        possible = {who: each.within(low, high) for who, each in found.items()}
        return possible | {"difference": gap.within(low - high, high - low)}


def _range_of(name: str, span: float) -> tuple[float, float]:
    """Return the lowest and highest values of one of `MEASURES`, on a scale of this length."""
    return {
        "share unchanged": (0.0, 1.0),
        "fall in spread": (-span / 2, span / 2),
        "move of the mean": (-span, span),
    }.get(name, (0.0, span))


def _by_unit(answers: pl.DataFrame, measure: pl.Expr) -> dict[int, float]:
    within = answers.group_by("unit", "run", "topic").agg(value=measure)
    return dict(within.group_by("unit").agg(pl.mean("value")).sort("unit").rows())


def agents_and_people(first: Journal, second: Journal) -> tuple[Journal, Journal] | None:
    """Return the agents' folder and the people's, if just one is an imported table of answers."""
    a, b = (
        any(e.settings.imported is Imported.SCORES for e in j.entries()) for j in (first, second)
    )
    return None if a == b else (first, second) if b else (second, first)


def compare_with_people(agents: Journal, people: Journal, by: str | None) -> Findings:
    """Return how far simulated agents are from the people whom they stand for.

    Args:
        agents: The folder of simulated runs.
        people: The folder of imported answers.
        by: An attribute of the people, each of whose values is also compared alone.
    """
    last = min(max((j.played(e.run) for e in j.entries()), default=0) for j in (agents, people)) - 1
    if last < 1:
        raise InputError(f"{agents.folder} and {people.folder} each need a second round.")
    low, high = lineage.scale(people)
    ours, theirs = (_answers(each, last, by, low, high) for each in (agents, people))
    notes = [
        *lineage.notes(agents),
        f"Round 0 is compared with round {last}, on the scale from {low:g} to {high:g}.",
    ]
    both = pl.col("before", "after")
    points = (
        abs(high - low) > 1 and theirs.select(pl.all_horizontal(both == both.round()).all()).item()
    )
    if points:
        ours = ours.with_columns(both.round())
        notes.append(
            "Agents' opinions are rounded to the points of that scale, as people's answers are."
        )
    pairs = list(_paired(*_on_shared_topics(ours, theirs, notes), notes))
    if by:
        parts = sorted(set(theirs["part"].drop_nulls()))
        pairs += [
            pair.where(f"{by}={part}", pl.col("part") == part) for pair in pairs for part in parts
        ]
    pairs = [pair for pair in pairs if pair.people.height and pair.agents.height]
    if not pairs:
        raise InputError(f"{agents.folder} and {people.folder} have no answers to compare.")
    span = abs(high - low)
    step = 1 if points and span <= _BINS else span / _BINS
    shown = [_by_topic(pairs, span), _summary(pairs, span), _changes(pairs, step)]
    methods = [
        f"We compared the agents in {agents.folder.name} with the people in {people.folder.name}.",
        *notes,
        "Each measure was taken within one topic of one group, and averaged over topics. Only "
        "participants with a first and a last answer were counted. Intervals are 95% t intervals "
        "over groups, paired where agents replay the people.",
    ]
    title, scale = f"{agents.folder} versus {people.folder}", Scale(low, high)
    found = Findings(title, notes, shown, " ".join(methods), mark=lineage.mark(agents))
    return replace(found, scale=scale, scale_words=scale.words)


def names_of(runs: list[Run]) -> dict[int, list[str]]:
    """Return the ids of each run's agents, made unique across the whole folder."""
    names = {run.id: run.phases[0].agents.names() for run in runs}
    if len({name for each in names.values() for name in each}) == sum(map(len, names.values())):
        return names
    return {run: [f"{run}/{name}" for name in each] for run, each in names.items()}


def _answers(journal: Journal, last: int, by: str | None, low: float, high: float) -> pl.DataFrame:
    """Return the first and last answers of everyone who has both, apart from confederates."""
    entries = [entry for entry in journal.entries() if journal.played(entry.run) > last]
    runs = list(map(journal.load, entries))
    names = {run.id: run.phases[0].agents.names() for run in runs}
    names = names_of(runs) if entries[0].settings.imported else names
    frames = []
    for entry, run in zip(entries, runs, strict=True):
        agents = run.phases[0].agents
        topics = [topic.name for topic in run.topics]
        counted = ~agents.confederates | agents.confederates.all()  # unless nobody else is there
        texts: dict[str, list[Any]] = {"agent": names[run.id], "held": agents.values(HELD_OUT)}
        texts["part"] = agents.values(by or "")
        columns: dict[str, Any] = {
            k: pl.Series(v * len(topics), dtype=pl.String) for k, v in texts.items()
        }
        for name, round_ in (("before", 0), ("after", last)):
            opinions = journal.round(run.id, round_).opinion[:, : run.size].ravel()
            columns[name] = (low + (high - low) * opinions).round(7)
        columns |= {
            "topic": np.repeat(topics, run.size),
            "run": run.id,
            "condition": entry.condition,
        }
        frames.append(pl.DataFrame(columns).filter(np.tile(counted, len(topics))))
    return pl.concat(frames).drop_nans(["before", "after"]).with_columns(unit="run")


def _on_shared_topics(
    ours: pl.DataFrame, theirs: pl.DataFrame, notes: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    a, b = set(ours["topic"]), set(theirs["topic"])
    if len(a) == len(b) == 1 and a != b:
        notes.append(f"The agents' topic, {min(a)}, is compared with the people's, {min(b)}.")
        return ours.with_columns(topic=pl.lit(min(b))), theirs
    if not a & b:
        raise InputError(
            f"The folders share no topic: the agents have {listed(sorted(a))}, and the people "
            f"{listed(sorted(b))}."
        )
    if a ^ b:
        notes.append(
            f"Only one folder has these topics, which are left out: {listed(sorted(a ^ b))}."
        )
    shared = pl.col("topic").is_in(list(a & b))
    return ours.filter(shared), theirs.filter(shared)


def _paired(ours: pl.DataFrame, theirs: pl.DataFrame, notes: list[str]) -> Iterator[Pair]:
    """Yield a pair for every two conditions. An agent replays a person with its id and start."""
    keys = ["agent", "topic", "before"]
    joined = ours.drop("unit", "part").join(
        theirs.select(*keys, "unit", "part", theirs_after="after", theirs_condition="condition"),
        keys,
    )
    matched = joined.height > 0.9 * ours.join(theirs, keys[:2], "semi").height > 0.25 * ours.height
    if matched and (held := joined.filter(held="yes")).height:
        notes.append(
            f"Only the {count(held['unit'].n_unique(), 'group')} held out from the fit are "
            "compared."
        )
        joined = held
    elif matched:
        notes.append("No group is marked as held out from a fit, so all are compared.")
    else:
        notes.append("These agents do not replay these people, so the two are compared unpaired.")
    several = [side["condition"].n_unique() > 1 for side in (ours, theirs)]
    for a in ours["condition"].unique(maintain_order=True):
        for b in theirs["condition"].unique(maintain_order=True):
            label = " · ".join(
                shortened(name) for name, shown in zip((a, b), several, strict=True) if shown
            )
            if matched:
                agents = joined.filter(condition=a, theirs_condition=b)
                yield Pair(label, agents.with_columns(after="theirs_after"), agents, True)
            else:
                yield Pair(label, theirs.filter(condition=b), ours.filter(condition=a), False)


def _both(found: dict[str, Estimate], spec: str) -> str:
    return f"{found['people']:{spec}} for people and {found['agents']:{spec}} for agents"


def _summary(pairs: list[Pair], span: float) -> Section:
    section = Section("people", "Did the agents behave like the people?")
    errors = []
    for pair in pairs:
        found = {
            name: pair.measured(measure, *_range_of(name, span))
            for name, measure in MEASURES.items()
        }
        section.rows += [
            {"part": pair.label or None, "measure": name} | each for name, each in found.items()
        ]
        topics = pair.people["topic"].n_unique()
        sentence = (
            f"{f'over {topics} topics pooled, ' if topics > 1 else ''}the share of answers "
            "that stayed unchanged was "
            f"{_both(found['share unchanged'], '.0%')}. The standard deviation within a group "
            f"fell by {_both(found['fall in spread'], '.2f')}. "
            f"A group's mean moved by {_both(found['size of that move'], '.2f')}, in either "
            "direction."
        )
        if pair.matched:
            squares = pl.col("after").sub(pl.col("theirs_after")).pow(2).mean()
            error = pair.agents.select(squares).item() ** 0.5 / span
            still = pair.people.select(_CHANGE.pow(2).mean()).item() ** 0.5 / span
            errors.append({"part": pair.label or None, "rmse": error, "no_change": still})
            sentence += (
                f" Agents missed their own person's last answer by {error:.3f} of the scale "
                f"(RMSE). Predicting no change would have missed it by {still:.3f}."
            )
        section.sentences.append(labelled(pair.label, sentence))
    if any(row["difference"].runs < 2 for row in section.rows):
        section.sentences.append("There is no interval where there is only one group or run.")
    section.details["errors"] = errors
    return section


def _by_topic(pairs: list[Pair], span: float) -> Section:
    section = Section("topics", "How far the mean opinion moved on each topic")
    for pair in pairs:
        for topic in sorted(set(pair.people["topic"])):
            on_topic = pair.where("", pl.col("topic") == topic)
            moved = on_topic.measured(MEASURES["move of the mean"], -span, span)
            section.rows.append({"part": pair.label or None, "topic": topic} | moved)
            words = f"people moved by {moved['people']:+.2f}, and agents by {moved['agents']:+.2f}."
            section.sentences.append(labelled(dotted(pair.label, topic), words))
    section.sentences = some(section.sentences)
    return section


def _changes(pairs: list[Pair], step: float) -> Section:
    section = Section("changes", "The distribution of changes")
    bars = []
    steps = (_CHANGE / step).round()
    for pair in pairs:
        for size in sorted(
            set(pl.concat(side.select(steps) for side in (pair.people, pair.agents)).to_series())
        ):
            found = pair.measured((steps == size).mean(), 0, 1)
            shares = {who: found[who] for who in ("people", "agents")}
            change = round(size * step, 6) + 0.0
            section.rows.append({"part": pair.label or None, "change": change} | shares)
            bars += [
                {"panel": pair.label or "everyone", "change": change, "who": who}
                | point(each)
                | {"runs": each.runs}
                for who, each in shares.items()
            ]
    section.chart("changes", bars)
    return section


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
