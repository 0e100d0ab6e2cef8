"""The findings of a survey: ranked conditions, their correction by real people, and any talk.

A survey's intervals are over its respondents. These sections therefore take the place of the
findings that compare runs over seeds.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from swaylab.analysis.compare.survey import (
    Difference,
    Differences,
    SubgroupTest,
    adjusted,
    baseline_of,
    best_source,
    contrast_rows,
    estimates,
    quantities,
    ranking,
    share_real_answers,
    subgroup_tests,
)
from swaylab.analysis.measures.survey import (
    COMBINED,
    PEOPLE,
    SIMULATED,
    Condition,
    Item,
    ItemAnswers,
    SurveyAnswers,
)
from swaylab.analysis.phrases import question_words
from swaylab.analysis.section import Section, frame, grouped, joined, labelled, some
from swaylab.analysis.stats.estimates import ALPHA, Estimate
from swaylab.analysis.stats.surveys import ENOUGH_REAL, FEWEST_REAL
from swaylab.runner.store.journal import Journal
from swaylab.spec.study_spec import condition_of
from swaylab.wording import count

_ALIKE = 0.95  # answers hardly vary if this share of them are equal,
_NARROW = 0.05  # or if their standard deviation is below this share of the scale,
_NARROWER = 0.25  # or below this share of the real answers' standard deviation
_MOST_NAMED = 4
_MOST_DRAWN = 40  # rows of the chart
_ONLY_THE_MODEL = "This describes the model, and not people"


def survey_sections(journal: Journal) -> list[Section]:
    """Return the findings of a survey, beginning with the answer on its main question."""
    survey = SurveyAnswers([journal])
    lead = Section("lead", "The answer")
    items = [item for item in survey.items if quantities(item, False) or quantities(item, True)]
    if not items:
        dry_run = any(entry.settings.channel.simulated for entry in journal.entries())
        reason = ", because a dry run calls no model" if dry_run else ""
        lead.sentences.append(f"Nobody has answered the survey's questions{reason}.")
        return [lead]
    differences = Differences(survey.items)
    main, *others = grouped(items, lambda item: item.asked).values()
    lead.details["outcome"] = {"survey": main[0].name}
    lead.sentences = _first_answers(main, differences) + _last_answers(main[0], differences)
    answers = Section("survey", "Answers to the survey", method=_method(survey), aside=not others)
    for same in others:
        said = _first_answers(same, differences, briefly=True)
        answers.sentences += said or _last_answers(same[0], differences)
    answers.rows = [_with_estimate(row, "mean") for _, _, row in estimates(survey)]
    answers.warnings = _warnings(survey, [main, *others])
    if len(main[0].before) > 1 or any(each.correction for each in main[0].before.values()):
        answers.data["ranking"] = frame(_chart_points(survey))
        lead.pictured_by = "ranking"
    effects = _effects_section(survey, {}, None)
    effects.aside = True
    sections = [lead, answers, effects, _discussion(survey, differences)]
    return [*sections, _robustness(journal, survey)]


def comparison_sections(
    survey: SurveyAnswers, baseline: Mapping[str, object], by: str | None
) -> list[Section]:
    """Return the findings of `compare` on a survey.

    Args:
        survey: The answers in one folder or two.
        baseline: The baseline's value for any swept keys that the user named.
        by: A stored column by which the respondents are split, or None.
    """
    section = _effects_section(survey, baseline, by)
    section.method = _method(survey)
    section.warnings = _warnings(survey, grouped(survey.items, lambda item: item.asked).values())
    if by:
        tests = subgroup_tests(survey, by, baseline_of(survey, baseline))
        section.sentences += _subgroup_sentences(tests, by)
        lost = {item.asked for item in survey.items if best_source(item) == COMBINED}
        lost -= {each.difference.item.asked for each in tests if _corrected(each.difference)}
        section.warnings += [
            f"Some subgroups have fewer than {FEWEST_REAL} real answers to {name} in a condition, "
            "so all its subgroup results describe the model, and not people."
            for name in sorted(lost)
        ]
    return [section]


# Words for numbers


def _number(item: Item, value: Estimate | float, signed: bool = False) -> str:
    """Return a mean or a difference on the question's own scale, with any interval."""
    sign = "+" * signed
    if not item.choice:
        return format(value, f"{sign},.2f")
    if not signed:
        return format(value, ".0%")
    return f"{value.scaled(100) if isinstance(value, Estimate) else 100 * value:+.1f} points"


def _subject(item: Item) -> str:
    if item.choice:
        return f"the share who chose “{item.choice}” on {item.asked}"
    low, high = item.question.ends
    limits = f" ({low:g} to {high:g})" if item.question.scale else ""
    return f"the mean answer to {item.asked}{limits}"


def _verdict(difference: Difference) -> str:
    """Return a difference with its interval, and whether it is statistically significant."""
    found = difference.quantity.estimate
    value = _number(difference.item, found, signed=True)
    if math.isnan(found.error):
        return f"{value}, with no interval and no test"
    verdict = f"{'' if difference.significant else 'not '}statistically significant"
    several = difference.family > 1 and (difference.significant or found.low * found.high > 0)
    allowing = f" after allowing for {difference.family:,} comparisons" if several else ""
    return f"{value}, which is {verdict}{allowing}"


def _corrected(difference: Difference) -> bool:
    return not difference.later and best_source(difference.item) == COMBINED


def _source(difference: Difference) -> str:
    return "corrected by real answers" if _corrected(difference) else "simulated only"


def _size(answers: Iterable[ItemAnswers], source: str) -> int:
    """Return how many different respondents stand behind a source, in some conditions."""
    return int(np.any([each.means[source].members for each in answers], axis=0).sum())


# The answers before any talk


def _first_answers(
    same: Sequence[Item], differences: Differences, briefly: bool = False
) -> list[str]:
    """Return the sentences on one question's answers in round 0.

    Args:
        same: The question's items. Conditions are ranked on the first item.
        differences: The tests between conditions.
        briefly: Whether to leave out the probabilities and the other sources.
    """
    item = same[0]
    ranked = ranking(item, later=False)
    if not ranked:
        return []
    means = quantities(item, later=False)
    corrected = best_source(item) == COMBINED
    among = f"Among {count(_size(item.before.values(), SIMULATED), 'simulated respondent')}"
    if corrected:
        among = f"Corrected by {_size(item.before.values(), PEOPLE):,} real people's answers"
    leader, *rest = ranked
    if not rest:
        values = (
            f"{_subject(each)} was {_number(each, quantities(each, False)[leader].estimate)}"
            for each in same
        )
        where = f" in “{leader.name}”" if leader.levels else ""
        sentences = [f"{among}, {joined(values)}{where}."]
    else:
        margin = differences.between(item, False, leader, rest[0])
        highest = "highest" if margin.quantity.estimate.mean else "joint highest"
        sentences = [
            f"{among}, {_subject(item)} was {highest} for “{leader.name}”, out of "
            f"{len(ranked):,} conditions: {_number(item, means[leader].estimate)}. Its margin over "
            f"“{rest[0].name}” was {_verdict(margin)}."
        ]
    if briefly:
        return sentences
    if corrected:
        sentences += [_other_sources(item, leader, rest[:1]), _worth(item)]
    else:
        real = any(each.real_count for each in item.before.values())
        reason = "the real answers cannot correct it" if real else "no real answers were given"
        sentences.append(f"{_ONLY_THE_MODEL}, because {reason}.")
    if not math.isnan(ranked[leader]):
        likeliest = sorted(ranked, key=lambda each: -ranked[each])[:_MOST_NAMED]
        chances = (f"{_chance(ranked[each])} for “{each.name}”" for each in likeliest)
        sentences.append(f"The probability of being best is {joined(chances)}.")
    return sentences


def _chance(probability: float) -> str:
    if probability < 0.01:
        return "under 1%"
    return "over 99%" if probability > 0.99 else f"{probability:.0%}"


def _other_sources(item: Item, leader: Condition, runner_up: Sequence[Condition]) -> str:
    """Return what the simulation alone and the people alone say of the leading result."""
    values = {}
    for source in (SIMULATED, PEOPLE):
        means = quantities(item, False, source)
        if not all(each in means for each in (leader, *runner_up)):
            values[source] = "unknown"
            continue
        quantity = means[leader] - means[runner_up[0]] if runner_up else means[leader]
        values[source] = _number(item, quantity.estimate, signed=bool(runner_up))
    simulated = count(_size(item.before.values(), SIMULATED), "simulated respondent")
    return (
        f"{'That margin' if runner_up else labelled('', _subject(item))} was {values[SIMULATED]} "
        f"among the {simulated} alone, and {values[PEOPLE]} among the real people alone."
    )


def _worth(item: Item) -> str:
    """Return how many more real people would have added as much precision as the simulation."""
    means = [each.means for each in item.before.values()]
    people = _size(item.before.values(), PEOPLE)
    gain = sum(m[COMBINED].effective for m in means) / sum(m[PEOPLE].effective for m in means)
    extra = round(people * (gain - 1))
    if not extra:
        return "The simulation was worth no extra people: the real answers alone are as precise."
    return (
        f"The simulation was worth {extra:,} extra {'person' if extra == 1 else 'people'}: the "
        f"corrected means are as precise as {people + extra:,} real people would make them."
    )


# The answers after talk


def _last_answers(item: Item, differences: Differences) -> list[str]:
    """Return whether the simulated respondents' leading result survived the discussion."""
    before, after = quantities(item, False, SIMULATED), quantities(item, later=True)
    order = [each for each in ranking(item, False, SIMULATED) if each in after]
    order = order if order[1:] else list(ranking(item, later=True))
    if not order:
        return []
    first = order[0]
    answers = item.after[first]
    talked = any(after[each].talked for each in order)
    when = f"After {count(answers.round, 'round')}{' of discussion' if talked else ''}"
    changes = _changes(item)
    if order[1:]:
        margin = differences.between(item, True, first, order[1])
        what = f"the simulated margin of “{first.name}” over “{order[1].name}” on {item.name}"
        sentences = [f"{when}, {what} was {_verdict(margin)}."]
        change = changes.get((first, order[1]))
        began = change and before[first] - before[order[1]]
    else:
        value = _number(item, after[first].estimate)
        sentences = [f"{when}, {_subject(item)} was {value} among the simulated respondents."]
        change = changes.get((first, first))
        began = change and before[first]
    if change and began:
        start = _number(item, began.estimate.mean, signed=bool(order[1:]))
        sentences.append(f"It began at {start}, so it changed by {_verdict(change)}.")
    if not item.before:
        sentences.append(f"{_ONLY_THE_MODEL}.")
    repeats = int(np.isfinite(answers.by_seed).sum())
    if talked and repeats > 1:
        sentences.append(
            "Respondents who talk influence one another, so the intervals after the discussion "
            f"also allow for how much its {repeats:,} repeats (seeds) differed. More seeds narrow "
            "these intervals."
        )
    elif talked:
        sentences.append(
            "Respondents who talk are not independent, so one discussion gives no interval. Use "
            "several seeds."
        )
    return sentences


def _changes(item: Item) -> dict[tuple[Condition, Condition], Difference]:
    """Return the change from round 0 in each condition's mean, and in each margin.

    A mean's change is listed under its condition twice. A margin's change is listed under both
    orders of its two conditions.
    """
    before, after = quantities(item, False, SIMULATED), quantities(item, later=True)
    moved = {each: after[each] - before[each] for each in after if each in before}
    order = list(moved)
    family = [
        Difference(item, True, a, b, moved[a] if a == b else moved[a] - moved[b])
        for place, a in enumerate(order)
        for b in order[: place + 1]
    ]
    found = {(each.condition, each.baseline): each for each in adjusted(family)}
    mirrored = {
        (b, a): each._replace(condition=b, baseline=a, quantity=moved[b] - moved[a])
        for (a, b), each in found.items()
        if a != b
    }
    return found | mirrored


def _discussion(survey: SurveyAnswers, differences: Differences) -> Section:
    """Return how the mean answer changed in each condition, and how it compares with a control."""
    section = Section("discussion", "What the rounds changed, among the simulated respondents")
    for item in survey.items:
        after = quantities(item, later=True)
        for (condition, other), change in _changes(item).items():
            if condition == other:
                row: dict[str, Any] = {"question": item.name, "condition": condition.label}
                row |= {"last": after[condition].estimate, "change": change.quantity.estimate}
                section.rows.append(row | {"p_adjusted": change.p})
                where = f"In “{condition.name}”, " if condition.levels else ""
                said = f"{where}{_subject(item)} changed by {_verdict(change)}."
                section.sentences.append(labelled("", said))
    controlled = (each for each in differences.from_baseline({}) if each.baseline.control != "none")
    section.sentences = some([*map(_effect_sentence, controlled), *section.sentences])
    return section


# Effects, subgroups and robustness


def _effect_sentence(difference: Difference, among: str = "") -> str:
    item, later, condition, baseline, *_ = difference
    when = f", after round {item.after[condition].round}" if later else ""
    return labelled(
        "",
        f"{among}“{condition.name}” versus “{baseline.name}” changed {_subject(item)} by "
        f"{_verdict(difference)} ({_source(difference)}{when}).",
    )


def _effects_section(survey: SurveyAnswers, given: Mapping[str, object], by: str | None) -> Section:
    section = Section("contrasts", "Did it make a difference?")
    effects = Differences(survey.items).from_baseline(baseline_of(survey, given))
    section.sentences = some([_effect_sentence(each) for each in effects])
    section.rows = [_with_estimate(row, "effect") for row in contrast_rows(survey, given, by)]
    return section


def _subgroup_sentences(tests: Sequence[SubgroupTest], by: str) -> list[str]:
    """Return the effects and gaps that are statistically significant, and count all the tests."""
    sentences = []
    for difference, group, other in (each for each in tests if each.difference.significant):
        if other is None:
            sentences.append(_effect_sentence(difference, f"where {by} is {group}, "))
            continue
        what = _subject(difference.item)
        if difference.condition != difference.baseline:
            what = f"the effect of “{difference.condition.name}” on {what}"
        when = " at the last asking" if difference.later else ""
        sentences.append(
            f"Where {by} is {group} versus {other}, {what}{when} differed by "
            f"{_verdict(difference)} ({_source(difference)})."
        )
    gaps = sum(each.difference.significant for each in tests if each.other is not None)
    tested = sum(each.other is not None for each in tests)
    summary = (
        f"By {by}, {gaps:,} of {count(tested, 'gap')} between subgroups "
        f"{'is' if 1 in (gaps, tested) else 'are'} statistically significant, allowing for "
        f"{count(len(tests), 'comparison')}."
    )
    return [summary, *some(sentences)]


def variant_rows(journal: Journal, survey: SurveyAnswers) -> list[dict[str, Any]]:
    """Return the rows of the `robustness` table: each effect on the main item, in each variant."""
    return [
        row | {"variant": condition_of(dict(variant), "none")}
        for variant in survey.variants
        if variant and survey.items
        for row in contrast_rows(SurveyAnswers([journal], variant), {}, None)
        if row["measure"] == survey.items[0].name
    ]


def _robustness(journal: Journal, survey: SurveyAnswers) -> Section:
    section = Section("robustness", "Does the result depend on the set-up?")
    rows = variant_rows(journal, survey)
    section.rows = [_with_estimate(row, "effect") for row in rows]
    variants = [variant for variant in survey.variants if variant]
    by_effect = grouped(rows, lambda row: (row["value"], row["baseline"], row["round"]))
    for (value, baseline, round_), same in by_effect.items():
        effects = sorted(row["effect"] for row in same)
        low, high = (_number(survey.items[0], end, True) for end in (effects[0], effects[-1]))
        when = f" after round {round_}" if round_ else ""
        section.sentences.append(
            f"Over {count(len(same), 'variant')}, the effect of “{value}” versus “{baseline}”"
            f"{when} ranged from {low} to {high}, and was statistically significant in "
            f"{sum(row['p_adjusted'] < ALPHA for row in same):,}."
        )
    for variant in variants if not rows else ():  # one condition has means, and no effects
        name = condition_of(dict(variant), "none")
        for item in SurveyAnswers([journal], variant).items[:1]:
            for each in quantities(item, later=False).values():
                value = _number(item, each.estimate)
                section.sentences.append(f"With {name}, {_subject(item)} was {value}.")
    section.sentences = some(section.sentences)
    return section


def _with_estimate(row: Mapping[str, Any], name: str) -> dict[str, Any]:
    """Return a table's row with one column and its interval joined into an Estimate."""
    found = Estimate(row[name], row["low"], row["high"], math.nan, 0, math.nan)
    return {k: found if k == name else v for k, v in row.items() if k not in ("low", "high")}


def _chart_points(survey: SurveyAnswers) -> list[dict[str, Any]]:
    """Return the estimates of the first few items, with conditions from the highest down."""
    points: list[dict[str, Any]] = []
    for item, rows in grouped(estimates(survey), lambda each: each[0]).items():
        order = list(dict.fromkeys([*ranking(item, later=False), *item.before, *item.after]))
        drawn = len({(each["panel"], each["condition"]) for each in points})
        if drawn and drawn + len(order) > _MOST_DRAWN:
            break
        asked = question_words(item.asked, survey.settings)
        for _, condition, row in sorted(rows, key=lambda each: order.index(each[1])):
            if order.index(condition) < _MOST_DRAWN:
                source = "simulated, last asking" if row["round"] else row["source"]
                where = {"panel": labelled("", _subject(item)), "condition": condition.name}
                what = {"question": asked, "share": bool(item.choice), "source": source}
                points.append(where | what | {name: row[name] for name in ("mean", "low", "high")})
    return points


# Warnings and methods


def _warnings(survey: SurveyAnswers, questions: Iterable[Sequence[Item]]) -> list[str]:
    warnings = []
    for same in questions:
        item = same[0]
        flat = [c for c in item.before if all(_hardly_vary(e, e.before[c]) for e in same)]
        if flat:
            where = f" in {_named(flat)}" if len(item.before) > 1 else ""
            warnings.append(
                f"The simulated answers to {item.asked} hardly vary{where}. The model treats the "
                "respondents as alike, so the simulated intervals are far narrower than real "
                "people's would be."
            )
        mute = [c for c, each in item.before.items() if not each.means[SIMULATED].estimate.runs]
        if mute and len(item.before) > 1:
            warnings.append(f"The model gave no readable answer to {item.asked} in {_named(mute)}.")
        warnings += _about_real_answers(item)
    if survey.missing:
        warnings.append(f"{survey.missing:,} of {survey.asked:,} answers are missing and left out.")
    return warnings


def _named(conditions: Sequence[Condition]) -> str:
    names = [f"“{each.name}”" for each in conditions[:_MOST_NAMED]]
    more = len(conditions) - len(names)
    return joined([*names, *([count(more, "other condition")] if more else [])])


def _hardly_vary(item: Item, answers: ItemAnswers) -> bool:
    given = answers.simulated[answers.means[SIMULATED].members]
    if len(given) < 2:
        return False
    low, high = item.question.ends
    floor = 0 if item.question.number else _NARROW * (high - low)
    if answers.correction:
        floor = max(floor, _NARROWER * answers.real[answers.means[PEOPLE].members].std())
    commonest = np.unique(given.round(9), return_counts=True)[1].max()
    return bool(commonest >= _ALIKE * len(given) or given.std() < floor)


def _about_real_answers(item: Item) -> list[str]:
    counts = {condition: each.real_count for condition, each in item.before.items()}
    if not (any(counts.values()) or item.question.human):
        return []
    if share_real_answers(item):
        return [
            f"Several conditions have the same real answers to {item.asked}, which therefore "
            "cannot correct a comparison of conditions. Name each person's condition with "
            "agents.assign, or give each condition a column of its own."
        ]
    lacking = [condition for condition, known in counts.items() if known < FEWEST_REAL]
    if lacking:
        where = f" in {_named(lacking)}" if len(counts) > 1 else ""
        return [f"A correction needs {FEWEST_REAL} real answers to {item.asked}{where}."]
    warnings = []
    if min(counts.values()) < ENOUGH_REAL:
        warnings.append(
            f"With only {min(counts.values()):,} real answers to {item.asked}"
            f"{' in a condition' if len(counts) > 1 else ''}, the corrected intervals may be too "
            f"narrow. They need about {ENOUGH_REAL}."
        )
    if not all(each.means[PEOPLE].estimate.error for each in item.before.values()):
        warnings.append(
            f"All the real answers to {item.asked} in a condition are equal, so its interval "
            "understates the uncertainty."
        )
    return warnings


def _method(survey: SurveyAnswers) -> str:
    """Return the sentences on the statistics, for the methods paragraph."""
    cells = [a for item in survey.items for a in (*item.before.values(), *item.after.values())]
    sentences = {
        "The respondent was the unit of analysis, and a respondent's repeated answers were "
        "averaged first. Intervals are 95% t intervals, paired wherever conditions share "
        "respondents.": True,
        "Means and standard errors used the survey weights.": survey.weighted,
        "P-values were adjusted by Holm's method for all pairs of conditions on a question. The "
        "probability of being best came from the means' joint normal distribution.": any(
            len(item.before) > 1 for item in survey.items
        ),
        "Real answers reached no prompt. They corrected the simulated means by prediction-powered "
        "inference (PPI++; Angelopoulos, Duchi and Zrnic, arXiv:2311.01453), which assumes that "
        "the people with real answers are a random sample of the respondents.": any(
            each.correction for each in cells
        ),
        "After discussion, the variance between repeats of the whole discussion was added to the "
        "variance over respondents.": any(each.talked for each in cells),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)
