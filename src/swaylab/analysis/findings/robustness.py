"""The finding on whether an effect survives changes that should not matter.

A variant is one combination of the values in the study's [robustness] table, such as one model
with one wording of the prompt.
"""

import math
from collections.abc import Sequence

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, grouped, joined, labelled, point, some
from swaylab.analysis.stats.contrasts import Contrast, Levels
from swaylab.analysis.units import difference_on
from swaylab.spec.registry import register
from swaylab.spec.study_spec import condition_of
from swaylab.wording import count

_NAMED = 4  # the most variants that a sentence names for one direction of an effect
_PANELS = 6
Variant = tuple[Levels, Contrast]


def variant_label(levels: Levels) -> str:
    """Return a variant's name, as the robustness table gives it."""
    return condition_of(dict(levels), "none")


@register("robustness")
class Robustness(Analysis):
    """Robustness estimates each main effect again within each variant."""

    position = 15
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs and observed.comparison.variants)

    def find(self, observed: StudyMeasures) -> Section:
        comparison = observed.comparison
        words = Phrases(comparison.runs)
        section = Section("robustness", "Does it hold in every variant?")
        section.rows = [
            {"variant": variant_label(levels)} | comparison.row(each)
            for levels, each in comparison.variants
        ]
        effects = by_effect(comparison.variants)
        section.sentences = some([verdict(same, words) for same in effects])
        points = []
        for same in effects[:_PANELS]:
            for levels, each in sorted(same, key=lambda pair: comparison.row(pair[1])["effect"]):
                panel = f"{words.name(each)}: {words.measure(each.measure)}"
                points.append(
                    {"panel": panel, "variant": variant_label(levels)}
                    | point(difference_on(words.scale, each.measure, each.effect), "effect")
                    | {"established": each.holds, "unit": words.unit(each.measure)}
                )
        section.chart("specifications", points)
        section.method = (
            "Each effect was also estimated separately for each value of "
            f"{joined(map(words.key, comparison.incidental))}, with Holm's adjustment over all of "
            "these estimates and their averages."
        )
        return section


def by_effect(variants: Sequence[Variant]) -> list[list[Variant]]:
    """Return each effect's variants: a fork's first, controls last, and otherwise by size."""
    effects = grouped(variants, lambda variant: variant[1][:4]).values()
    return sorted(
        effects, key=lambda same: (same[0][1].rank, -sum(abs(each.effect.mean) for _, each in same))
    )


def verdict(variants: Sequence[Variant], words: Phrases) -> str:
    """Return a sentence on the variants in which one effect is significant, and its direction.

    If the variants disagree, the sentence names the variants that go each way.
    """
    first = variants[0][1]
    what = words.measure(first.measure)
    if first.key == "round":  # the effect is the change from the start to the end
        subject = f"From the start to the end, the {what.removeprefix('final ')}"
        up, down, differs = "rose", "fell", "changed"
    else:
        subject = f"{labelled('', words.name(first))}: the {what}"
        up, down, differs = "is higher", "is lower", "differs"
    means = sorted(
        (each.effect._replace(low=math.nan) for _, each in variants),
        key=lambda effect: words.sign_of(first.measure) * effect.mean,
    )
    span = " to ".join(words.signed(first.measure, each) for each in (means[0], means[-1]))
    significant = [(levels, each) for levels, each in variants if each.holds]
    total = count(len(variants), "variant")
    if not significant:
        return (
            f"{subject} {differs} by {span}, which is statistically significant in none of {total}."
        )
    directions = grouped(significant, lambda pair: words.rose(first.measure, pair[1].effect))
    clauses = []
    for rose, same in sorted(directions.items(), key=lambda direction: -len(direction[1])):
        where = f"in all {total}" if len(same) == len(variants) else f"in {len(same)} of {total}"
        if len(same) < len(variants) and len(same) <= _NAMED:
            where += f" (with {'; '.join(words.variant(levels) for levels, _ in same)})"
        clauses.append(f"{up if rose else down} {where}")
    sentence = f"{subject} {joined(clauses)}{', so the effect reverses' * (len(clauses) > 1)}."
    if len(significant) < len(variants):
        others = count(len(variants) - len(significant), "variant")
        sentence += f" The effect is not statistically significant in {others}."
    sample = f", over {words.sample(first.pairs)} each" if first.pairs else ""
    return f"{sentence} The estimates range from {span}{sample}."
