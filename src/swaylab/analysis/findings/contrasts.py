"""The finding on whether each condition changed the outcome, and by how much."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.outcomes import MOST_GROUPS
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, grouped, joined, labelled, point, some
from swaylab.analysis.stats.contrasts import CROSSED, Contrast
from swaylab.analysis.stats.estimates import Estimate
from swaylab.analysis.units import difference_on
from swaylab.spec.registry import register

_DRAWN = 30  # rows of the forest plot
_SPELLED = 7  # with more effects than this, only the significant effects get a sentence


@register("contrasts")
class Effects(Analysis):
    """Effects compares each condition with the baseline condition."""

    position = 10
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs and observed.comparison.baselines)

    def find(self, observed: StudyMeasures) -> Section:
        comparison = observed.comparison
        words = Phrases(comparison.runs)
        section = described(comparison, words)
        claims = sum(c.holds for c in comparison.contrasts if c.primary or _worth_telling(c, words))
        led = any(each.primary and each.holds for each in comparison.contrasts)
        section.aside = claims <= led or bool(comparison.variants)  # the lead has said it all
        return section


def described(comparison: Comparison, words: Phrases) -> Section:
    """Return the section that puts a comparison's effects into sentences."""
    section = Section("contrasts", "Did it make a difference?")
    found = comparison.contrasts
    section.rows = list(map(comparison.row, found))
    if not found:
        nothing = "Nothing can be compared, because no two conditions share a topic."
        section.sentences += [*comparison.notes, nothing]
        return section
    primary = [each for each in found if each.primary]
    if len(primary) > _SPELLED:
        section.sentences.append(tally(primary, words))
        primary = sorted((c for c in primary if c.holds), key=lambda each: -abs(each.effect.mean))
    section.sentences += some([words.effect(each) for each in primary])
    further = [each for each in found if not each.primary and _worth_telling(each, words)]
    section.sentences += _secondary_effects(further, words)
    section.sentences += comparison.notes + _caveats(found, comparison.runs)
    section.chart("contrasts", _plotted([c for c in found if c.primary] + further, words))
    section.method = _method(found, comparison.runs, words)
    return section


def tally(primary: Sequence[Contrast], words: Phrases) -> str:
    """Return a sentence that says how many of the effects are statistically significant."""
    what = joined(dict.fromkeys(words.measure(each.measure) for each in primary), "or")
    differences = f"{len(primary):,} differences in the {what}"
    if all(math.isnan(each.p_adjusted) for each in primary):
        return f"The {differences} cannot be tested with only {words.sample(1)}."
    significant = sum(each.holds for each in primary)
    verb = "are" if significant > 1 else "is"
    pairs = {each.pairs for each in primary}
    sample = f"{words.sample(min(pairs))}; " if len(pairs) == 1 and min(pairs) else ""
    return (
        f"{significant or 'None'} of {differences} {verb} statistically significant "
        f"({sample}adjusted for multiple comparisons)."
    )


def _worth_telling(each: Contrast, words: Phrases) -> bool:
    """Return whether an effect on a further measure belongs in a sentence, as well as the table.

    It does not if it repeats another effect, if it counts the view given to committed agents as a
    change, or if it is exactly 0 in every pair.
    """
    differs = bool(each.effect.mean or each.effect.error > 0)
    return differs and not (each.repeats or words.includes_committed(each.measure))


def _secondary_effects(found: list[Contrast], words: Phrases) -> list[str]:
    """Return the significant secondary effects, and a sentence on the kinds that had none."""
    tested = [each for each in found if not math.isnan(each.p_adjusted)]
    lines = []
    not_found = []
    kinds = grouped(tested, lambda c: "interaction" if CROSSED in c.key else c.group and "group")
    for kind, same in kinds.items():
        significant = [each for each in same if each.holds]
        significant.sort(key=lambda each: (bool(each.group), -abs(each.effect.mean)))
        word = words.interaction if kind == "interaction" else words.effect
        lines += some(list(map(word, significant)), 3)
        if not significant:
            what = joined(dict.fromkeys(words.measure(each.measure) for each in same), "or")
            named: Mapping[object, str] = {
                "group": "difference within a single group",
                None: f"effect on the {what}",
            }
            not_found.append(named.get(kind, "interaction"))
    if not_found:
        lines.append(f"There was no statistically significant {joined(not_found, 'or')}.")
    return lines


def _caveats(found: list[Contrast], runs: Sequence[RunMeasures]) -> list[str]:
    lines = []
    if all(math.isnan(each.p_adjusted) for each in found):
        lines.append("With only 1 seed, there is no interval and no test. Add seeds.")
    if any(run["left"] >= 0 for run in runs):
        lines.append(
            "Some agents have no first or no final opinion, so final opinions also depend on who "
            "stayed. The change is measured only on agents who have both."
        )
    if len({group for run in runs for group in run.parts}) > MOST_GROUPS:
        lines.append(f"Single groups are not compared, because there are more than {MOST_GROUPS}.")
    if any(run.channel.draws_from_pool() for run in runs):
        lines.append("These intervals hold only for this one pool of messages.")
    return lines


def _plot_points(each: Contrast, words: Phrases) -> Iterator[tuple[str, Estimate, bool]]:
    """Yield the points to draw for an effect. Parts that differ in sign are drawn separately."""
    if not each.mixed:
        sign = words.sign(each)  # the plot must point the same way as the sentence
        yield words.name(each, sign), each.effect.scaled(sign), each.holds
    for levels, effect, significant in each.parts if each.mixed else ():
        yield f"{words.name(each)}, with {words.variant(levels)}", effect, significant


def _plotted(found: list[Contrast], words: Phrases) -> list[dict[str, Any]]:
    ordered = sorted(found, key=lambda c: (not c.primary, bool(c.group), CROSSED in c.key))
    rows = [
        {"contrast": name, "panel": labelled("", words.measure(each.measure))}
        | point(difference_on(words.scale, each.measure, effect), "effect")
        | {"established": significant, "unit": words.unit(each.measure)}
        for each in ordered
        for name, effect, significant in _plot_points(each, words)
    ]
    drawn = list(dict.fromkeys(row["contrast"] for row in rows))[:_DRAWN]
    return [row for row in rows if row["contrast"] in drawn]


def _method(found: list[Contrast], runs: Sequence[RunMeasures], words: Phrases) -> str:
    tested = [each for each in found if not math.isnan(each.p_adjusted)]
    if not tested:
        return ""
    unit = runs[0].replicate_noun
    tests = dict.fromkeys(
        f"t tests paired by {unit}" if c.pairs else "Welch's t tests" for c in tested
    )
    first = joined(dict.fromkeys(words.measure(each.measure) for each in found if each.primary))
    polarised = any(each.measure == "polarisation" for each in tested)
    return (
        f"Conditions were compared by two-sided {' and '.join(tests)}. We applied Holm's "
        f"adjustment within two families of tests: the overall effects on the "
        f"{first or 'outcome'}, at the 5% level, and all other contrasts, at the 1% level."
    ) + " Polarisation is the index of Morales et al. (2015)." * polarised
