"""Comparing conditions, groups or two folders, and how many seeds such a comparison needs."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from swaylab.analysis.compare.people import (
    agents_and_people,
    compare_with_live,
    compare_with_people,
    forecast_and_live,
)
from swaylab.analysis.compare.survey import compared_key
from swaylab.analysis.comparison import SAME_AGENTS, Comparison, groups_not_shared
from swaylab.analysis.findings import lineage
from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.contrasts import described
from swaylab.analysis.findings.dose import DoseResponse
from swaylab.analysis.findings.survey import comparison_sections
from swaylab.analysis.measures.committed import committed_in_some
from swaylab.analysis.measures.measured import Measure, RunMeasures, defined
from swaylab.analysis.measures.outcomes import MOST_GROUPS, outcomes
from swaylab.analysis.measures.run import measure_finished
from swaylab.analysis.measures.survey import SurveyAnswers, is_survey
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Findings, joined
from swaylab.analysis.stats.contrasts import Contrast, Outcome, levels_of
from swaylab.analysis.stats.estimates import ALPHA, estimate, pairs_needed
from swaylab.analysis.units import difference_on, own_scale, scale_notes
from swaylab.errors import InputError
from swaylab.runner.store.journal import Journal
from swaylab.spec.checks import require
from swaylab.spec.keys import label, leaves
from swaylab.spec.schema import UNSTATED
from swaylab.wording import count, either, option

_MOST_NAMED = 8  # of the settings in which two folders differ


def compare(
    journal: Journal, other: Journal | None, baseline: Mapping[str, object], by: str | None
) -> Findings:
    """Return the findings of the `compare` command.

    Args:
        journal: A results folder.
        other: A second folder, or None to compare the conditions within the first folder.
        baseline: For some swept keys, the value that the other values are compared with.
        by: An attribute by which the agents are split, or None to split them by group.
    """
    journals = [journal, other] if other else [journal]
    if surveyed := surveys_compared(journal, other, by):
        return _compare_surveys(journals, *surveyed, baseline)
    if other and (sides := forecast_and_live(journal, other)):
        if baseline or by:
            raise InputError(
                f"A forecast is compared with real runs as a whole. Leave out {option('baseline')} "
                f"and {option('by')}."
            )
        return compare_with_live(*sides)
    if other and (sides := agents_and_people(journal, other)):
        if baseline:
            raise InputError(
                f"{option('baseline')}: the people are always the baseline for agents."
            )
        return compare_with_people(*sides, _checked_attribute(sides[1], by))
    found = comparison(journal, other, baseline, by)
    if not found.baselines:
        raise _nothing_to_compare(journal)
    words = Phrases(found.runs)
    sections = [described(found, words)]
    observed = StudyMeasures(journal, list(found.runs))
    dose = DoseResponse()
    if other is None and dose.applies(observed) and (section := dose.find(observed)).rows:
        sections.append(section)
    notices = [
        f"{each.folder}: {notice}" if other else notice
        for each in journals
        for notice in lineage.notes(each)
    ]
    notes = notices + [
        f"{each.folder} has {count(left, 'unfinished run')}."
        for each in journals
        if (left := sum(entry.status != "done" for entry in each.entries()))
    ]
    notes += scale_notes(*map(own_scale, journals))
    title = f"{other.folder} versus {journal.folder}" if other else f"Effects in {journal.folder}"
    mark = next(filter(None, map(lineage.mark, journals)), "")
    shown = Findings(title, notes, sections, sections[0].method, mark=mark, scale=found.scale)
    return words.for_readers(shown)


def _nothing_to_compare(journal: Journal) -> InputError:
    return InputError(
        f"{journal.folder} has one condition, so there is nothing to compare. Sweep a key, "
        f"name a second folder, or compare its agents with {option('by', 'COLUMN')}."
    )


def surveys_compared(
    journal: Journal, other: Journal | None, by: str | None
) -> tuple[SurveyAnswers, str | None] | None:
    """Return the answers in one or two surveys, and `by` as they spell it; or None for no survey.

    Args:
        journal: A results folder.
        other: A second folder, or None.
        by: An attribute by which the respondents are split, or None.
    """
    journals = [journal, other] if other else [journal]
    if not any(map(is_survey, journals)):
        return None
    if not all(map(is_survey, journals)):
        raise InputError("A survey can be compared only with another survey.")
    by = _checked(journals, by)
    survey = SurveyAnswers(journals)
    if by and len(survey.subgroups(by)) < 2:
        raise InputError(f"{option('by', by)}: the respondents do not differ in it.")
    return survey, by


def _compare_surveys(
    journals: list[Journal], survey: SurveyAnswers, by: str | None, baseline: Mapping[str, object]
) -> Findings:
    sections = comparison_sections(survey, baseline, by)
    names = [str(each.folder) for each in reversed(journals)]
    if not survey.items:
        raise InputError(f"{' and '.join(names)}: nobody has answered the survey's questions.")
    if not sections[0].rows:
        if names[1:]:
            raise InputError(f"{' and '.join(names)} share no question in a like condition.")
        raise _nothing_to_compare(journals[0])
    title = " versus ".join(names) if names[1:] else f"Effects in {names[0]}"
    notes = [notice for each in journals for notice in lineage.notes(each)]
    return Findings(title, notes, sections, sections[0].method)


def comparison(
    journal: Journal, other: Journal | None, baseline: Mapping[str, object], by: str | None
) -> Comparison:
    """Return the measured runs that are to be compared, with the baseline of each key.

    Args:
        journal: A results folder.
        other: A second folder, or None to compare the conditions within the first folder.
        baseline: For some swept keys, the value that the other values are compared with.
        by: An attribute by which the agents are split, or None to split them by group.
    """
    by = _checked([journal, other] if other else [journal], by)
    found = _between(journal, other, by or "group") if other else _within(journal, by)
    levels = levels_of(found.outcomes)
    for given, value in baseline.items():
        key = compared_key(given, found.baselines)
        short = {label(run.entry.values.get(key)): run.entry.swept.get(key) for run in found.runs}
        named = short.get(label(value)) or label(value)
        require(named, levels[key], option("baseline", key), "value")
        found.baselines[key] = named
    return found


def _checked(journals: list[Journal], by: str | None) -> str | None:
    """Return `by` as the folders spell it, after checking that the folders can be compared."""
    if len({each.folder.resolve() for each in journals}) < len(journals):
        raise InputError(
            f"{journals[0].folder} is named twice. Leave the second out, or name another."
        )
    for each in journals:
        by = _checked_attribute(each, by)
    return by


def _checked_attribute(journal: Journal, by: str | None) -> str | None:
    """Return the attribute `by` as the folder spells it. A folder without runs is refused."""
    entries = [entry for entry in journal.entries() if journal.played(entry.run)]
    if not entries:
        raise InputError(f"{journal.folder} holds no runs that could be compared.")
    if by:
        if entries[0].settings.topicless and entries[0].settings.world:
            raise InputError(
                f"{option('by', by)}: a world is measured over whole runs, and not by agent. Use "
                "the actions table."
            )
        phase = journal.load(entries[0]).phases[-1]
        by = phase.agents.find(by, f"{option('by')}, in {journal.folder}")
        values = len(phase.split(by))
        if values > MOST_GROUPS:
            raise InputError(
                f"{option('by', by)}: it has {values:,} values, and the limit is {MOST_GROUPS}."
            )

    return by


def _within(journal: Journal, by: str | None) -> Comparison:
    if journal.fork and by not in (None, "group"):
        raise InputError(
            "A fork keeps its original's results only by group. Name both folders: "
            + either(
                f"swaylab compare ORIGINAL {journal.folder} --by {by}",
                f'original.compare(fork, by="{by}")',
            )
        )
    found = Comparison.within(journal, measure_finished(journal, by or "group"), by or "group")
    if by not in (None, "group") and all(len(run.parts) < 2 for run in found.runs):
        swept = [key for key in found.baselines if key.endswith(f".{by}")]
        hint = f" It differs between runs, which are compared under {swept[0]}." if swept else ""
        raise InputError(f"{option('by', by)}: the agents of a run do not differ in it.{hint}")
    if found.baselines or by is None:
        return found
    # With one condition, the agents of each run are compared with one another.
    parts = [
        Outcome(((by, value),), run.seed, run.topic, None, values)
        for run in found.runs
        for value, values in run.parts.items()
    ]
    parts.sort(key=lambda each: each.levels)
    if len({each.levels for each in parts}) < 2:
        raise InputError(f"{option('by', by)}: the agents do not differ in it.")
    return replace(found, outcomes=parts, baselines={by: parts[0].levels[0][1]})


def _between(first: Journal, second: Journal, by: str) -> Comparison:
    names = [str(first.folder), str(second.folder)]
    a, b, notes = _like_with_like(first, second, by)
    notes += _check_topics(a, b, names)
    rows = [
        list(outcomes(runs, ("folder", name))) for runs, name in zip((a, b), names, strict=True)
    ]
    conditions = [{each.levels[1:] for each in side} for side in rows]
    if all(len(each) == 1 for each in conditions):
        rows = [[each._replace(levels=each.levels[:1]) for each in side] for side in rows]
    elif not conditions[0] & conditions[1]:
        raise InputError(f"{' and '.join(names)} share no condition, so they cannot be compared.")
    elif alone := len(conditions[0] ^ conditions[1]):
        notes.append(f"{count(alone, 'condition')} that only one folder has are left out.")
    seeds = [{run.seed for run in runs} for runs in (a, b)]
    if seeds[0] & seeds[1] and seeds[0] != seeds[1]:
        notes.append(
            f"Only the {count(len(seeds[0] & seeds[1]), 'seed')} that both have are compared."
        )
    return Comparison(
        a + b,
        rows[0] + rows[1],
        {"folder": names[0]},
        notes + _differences(a[0], b[0]),
        outcome=second.about.design.get("outcome") or first.about.design.get("outcome"),
    )


def _like_with_like(
    first: Journal, second: Journal, by: str
) -> tuple[list[RunMeasures], list[RunMeasures], list[str]]:
    """Measure both folders on the rounds and agents that they share, and return notes on that."""
    journals = (first, second)
    sides = [measure_finished(journal, by) for journal in journals]
    apart = not {run.levels for run in sides[0]} & {run.levels for run in sides[1]}
    last_rounds: dict[object, int] = {}
    for run in (*sides[0], *sides[1]):
        kind = None if apart else run.levels
        last_rounds[kind] = min(last_rounds.get(kind, len(run.means)), run.last_round)
    ends_by_folder = [
        {r.entry.run: last_rounds[None if apart else r.levels] for r in side} for side in sides
    ]
    ends = zip(sides, ends_by_folder, strict=True)
    cut = {end[r.entry.run] for side, end in ends for r in side if end[r.entry.run] < r.last_round}
    without, notes = groups_not_shared(sides)
    left_out = committed_in_some((run.cohort, run.committed) for side in sides for run in side)
    if cut or without or left_out:
        sides = [
            measure_finished(journal, by, until, without, left_out)
            for journal, until in zip(journals, ends_by_folder, strict=True)
        ]
    if cut:
        rounds = joined(map(str, sorted(cut)), "or")
        notes.insert(0, f"Runs are compared in round {rounds}, the last that both folders have.")
    if left_out:
        notes.append(SAME_AGENTS)
    return sides[0], sides[1], notes


def _check_topics(a: list[RunMeasures], b: list[RunMeasures], names: list[str]) -> list[str]:
    """Refuse folders whose topics cannot be compared, and return a note on unshared topics."""
    first, second = ({run.topic: run.row for run in runs} for runs in (a, b))
    shared = [name for name in first if name in second]
    if not shared:
        raise InputError(
            f"{' and '.join(names)} share no topic, so they cannot be compared: one has "
            f"{', '.join(list(first)[:5])}, and the other {', '.join(list(second)[:5])}."
        )
    for name in shared:
        sides = [(each[name].for_, each[name].against) for each in (first, second)]
        unstated = {UNSTATED["for"], f"({first[name].option})"} & {sides[0][0], sides[1][0]}
        worded = 1 if first[name].option else 2
        if sides[0][:worded] != sides[1][:worded] and not unstated and first[name].truth is None:
            raise InputError(
                f"{' and '.join(names)} word the sides of {name} differently, so their opinions "
                "are not on one scale."
            )
    alone = sorted(first.keys() ^ second.keys())
    return [f"Only one folder has {', '.join(alone)}, which is left out."] if alone else []


def _differences(a: RunMeasures, b: RunMeasures) -> list[str]:
    """Return a note that names the settings in which two runs differ, if there are any."""
    if a.entry.settings.imported or b.entry.settings.imported:
        return []
    first, second = (
        dict(leaves(r.settings.model_dump(exclude={"limits", "endpoints"}))) for r in (a, b)
    )
    keys = [key for key in first | second if first.get(key) != second.get(key)]
    shared = first.keys() & second.keys()
    keys = list(dict.fromkeys(k if k in shared else ".".join(k.split(".")[:2]) for k in keys))
    more = f", and {len(keys) - _MOST_NAMED:,} more" if keys[_MOST_NAMED:] else ""
    return [f"The studies differ in {', '.join(keys[:_MOST_NAMED])}{more}."] if keys else []


class Pilot(NamedTuple):
    """A Pilot holds the comparisons of a small study, which show how much its runs vary.

    Attributes:
        contrasts: The comparisons between conditions on the study's outcome.
        measure: The outcome.
        stretch: What a measured difference of 1 is in the user's units: 6 on a scale of 1 to 7.
    """

    contrasts: list[Contrast]
    measure: Measure
    stretch: float = 1.0

    def noisiest(self) -> tuple[Contrast, float]:
        """Return the comparison whose paired differences vary most, and their standard deviation.

        The standard deviation is in the user's units.
        """
        spreads = {
            self.stretch * each.effect.error * math.sqrt(each.effect.runs): each
            for each in reversed(self.contrasts)
        }
        return spreads[max(spreads)], max(spreads)


def pilot_in(journal: Journal, outcome: str | None = None) -> Pilot:
    """Return the pilot that a results folder holds, for the folder's outcome or another outcome."""
    if is_survey(journal):
        raise InputError(
            f"{journal.folder} is a survey, whose precision depends on people and not on seeds. "
            f"Plan the survey with {option('effect')} or {option('precision')}."
        )
    compared = comparison(journal, None, {}, None)
    compared.outcome = outcome or compared.outcome
    found = [each for each in compared.contrasts if each.primary]
    if not found:
        raise InputError(
            f"{journal.folder} compares no conditions. A pilot needs a sweep, scenarios, a control "
            "or a fork."
        )
    if min(each.effect.runs for each in found) < 2:
        raise InputError(f"One seed cannot show how runs vary. Give {journal.folder} more seeds.")
    name = found[0].measure
    stretch = abs(difference_on(compared.scale, name, estimate([1])).mean)
    return Pilot(found, defined(name, compared.runs), stretch)


def check_effect_and_power(effect: float, power: float) -> None:
    """Raise an InputError for an effect of zero, or a power that no test can have."""
    if not 0 < abs(effect) < math.inf:
        raise InputError(f"{option('effect')} is a difference in the outcome, and must be above 0.")
    if not ALPHA < power < 1:
        raise InputError(f"{option('power')} must lie between {ALPHA} and 1, such as 0.8.")


def needed(pilot: Pilot, effect: float, power: float, family: int | None = None) -> int:
    """Return how many seeds it takes to detect an effect in the pilot's noisiest comparison.

    The significance level is divided by the number of comparisons. Holm's adjustment, which the
    findings use, never asks for more than that.

    Args:
        pilot: Shows how much runs vary.
        effect: The true difference to detect, in the user's units.
        power: The chance of detecting the effect, from 0 to 1.
        family: How many comparisons the study will test. By default, as many as the pilot has.
    """
    check_effect_and_power(effect, power)
    description, low, high, *_ = pilot.measure
    widest = pilot.stretch * (high - low)
    if abs(effect) > widest:
        raise InputError(
            f"{option('effect')} is a difference in the {description}, which is at most {widest:g}."
        )
    _, sd = pilot.noisiest()
    return pairs_needed(abs(effect), sd, power, ALPHA / (family or len(pilot.contrasts)))
