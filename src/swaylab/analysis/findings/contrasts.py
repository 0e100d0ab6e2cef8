"""Did a condition make a difference, and how much?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.fork import against_original
from swaylab.analysis.measures.definitions import defined
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.outcomes import MOST_GROUPS, measures_for, outcomes
from swaylab.analysis.section import Section, frame, grouped, shortened, some
from swaylab.analysis.stats.contrasts import CROSSED, Contrast, Outcome, contrasts, levels_of
from swaylab.analysis.stats.estimates import ALPHA, p_text
from swaylab.spec.registry import register
from swaylab.wording import count

_DRAWN = 30  # rows of the forest plot


@dataclass
class Comparison:
    """Outcomes, and the keys by which they are to be compared."""

    runs: Sequence[RunMeasures]
    outcomes: list[Outcome]
    baselines: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    @classmethod
    def within(cls, observed: StudyMeasures) -> "Comparison":
        """A fork is compared with its original, and other runs with their first condition."""
        if observed.journal.fork:
            runs, rows, notes = against_original(observed)
            if rows:
                return cls(runs, rows, _firsts(rows), notes)
        rows = list(outcomes(observed.runs))
        return cls(observed.runs, rows, _firsts(rows))

    def contrasts(self) -> list[Contrast]:
        """Every effect against a baseline."""
        return contrasts(self.outcomes, self.baselines, measures_for(self.runs))

    def rows(self, found: Sequence[Contrast]) -> list[dict[str, Any]]:
        """Those effects as rows of the contrasts table."""
        about = {r.topic: {"topic": r.row.question, "option": r.row.option} for r in self.runs}
        return [_row(each) | about[each.topic] for each in found]


def _firsts(rows: Sequence[Outcome]) -> dict[str, str]:
    firsts = {key: values[0] for key, values in levels_of(rows).items() if len(values) > 1}
    return firsts | ({"control": "none"} if "control" in firsts else {})


@register("contrasts")
class Effects(Analysis):
    """Did a condition make a difference, and how much?"""

    position = 10

    def applies(self, observed: StudyMeasures) -> bool:
        conditions = {run.entry.condition for run in observed.runs}
        return len(conditions) > 1 or bool(conditions and observed.journal.fork)

    def find(self, observed: StudyMeasures) -> Section:
        return described(Comparison.within(observed))


def described(comparison: Comparison) -> Section:
    """The section that puts a comparison's effects into sentences."""
    section = Section("contrasts", "Did it make a difference?")
    found = comparison.contrasts()
    section.rows = comparison.rows(found)
    if not found:
        section.sentences += comparison.notes
        if comparison.baselines:
            section.sentences.append(
                "No two conditions have final opinions on the same topic, so nothing is compared."
            )
        return section
    words = _Words(len({each.topic for each in found}) > 1)
    primary = [each for each in found if each.primary]
    if len(primary) > 7:
        held = sorted((c for c in primary if _holds(c)), key=lambda c: -abs(c.effect.mean))
        what = (
            f"{len(held):,} of {len(primary):,} differences in the "
            f"{defined(primary[0].measure).description}"
        )
        section.sentences.append(f"{what} are established{'; the largest follow' if held else ''}.")
        primary = held
    section.sentences += some([words.effect(each) for each in primary])
    section.sentences += _secondary([each for each in found if not each.primary], words)
    section.sentences += comparison.notes + _limits(found, comparison.runs)
    section.data["contrasts"] = frame(_plotted(found, words))
    section.method = _method(found)
    return section


def _row(each: Contrast) -> dict[str, Any]:
    named = dict(zip(Contrast._fields[:6], each[:6], strict=True))
    return named | _effect(each) | {"p_adjusted": each.p_adjusted, "pairs": each.pairs}


def _effect(each: Contrast) -> dict[str, float]:
    return {"effect": each.effect.mean, "low": each.effect.low, "high": each.effect.high}


def _holds(each: Contrast) -> bool:
    return each.p_adjusted < ALPHA


@dataclass
class _Words:
    """Names contrasts in as few words as tell them apart."""

    several_topics: bool

    def name(self, each: Contrast) -> str:
        parts = zip(*(part.split(CROSSED) for part in each[:3]), strict=False)
        names = [
            f"{value} against {baseline}"
            if key in ("fork", "folder", "condition", "scenario")
            else f"{shortened(f'{key}={value}')} against {baseline}"
            for key, value, baseline in parts
        ]
        whom = [each.topic] if self.several_topics else []
        return " · ".join([CROSSED.join(names), *whom, *filter(None, [each.group])])

    def effect(self, each: Contrast) -> str:
        what = defined(each.measure).description
        effect = each.effect
        over = f", averaged over {' and '.join(each.over)}" if each.over else ""
        lead = f"{self.name(each)}{over}: the {what}"
        lead = f"T{lead[1:]}" if each.key == "fork" else lead
        if not (effect.mean or effect.error > 0):
            return f"{lead} is the same."
        if math.isnan(each.p_adjusted):
            return f"{lead} differs by {effect:+.3f}."
        sample = f"{count(each.pairs, 'pair')}" if each.pairs else "unpaired"
        test = f"({sample}, adjusted {p_text(each.p_adjusted)})"
        if not _holds(each):
            return f"{lead} differs by {effect:+.3f}, which these runs do not establish {test}."
        way, sign = ("higher", 1) if effect.mean > 0 else ("lower", -1)
        low, high = sorted([sign * effect.low, sign * effect.high])
        return f"{lead} is {way} by {abs(effect.mean):.3f} [{low:.3f}, {high:.3f}] {test}."

    def interaction(self, each: Contrast) -> str:
        (a, b), (a1, b1), (a0, b0) = (part.split(CROSSED)[:2] for part in each[:3])
        where = "".join(
            f" · {part}" for part in (self.several_topics and each.topic, each.group) if part
        )
        return (
            f"{a} and {b} interact{where}: the effect of {a1} against {a0} on the "
            f"{defined(each.measure).description} differs by {each.effect:+.3f} at {b1} against "
            f"{b0} "
            f"(adjusted {p_text(each.p_adjusted)})."
        )


def _secondary(found: list[Contrast], words: _Words) -> list[str]:
    """Those that hold, everyone's first; and what was tested in vain."""
    tested = [each for each in found if not math.isnan(each.p_adjusted)]
    lines = []
    vain = []
    kinds = grouped(tested, lambda c: "interaction" if CROSSED in c.key else c.group and "group")
    for kind, same in kinds.items():
        held = sorted(filter(_holds, same), key=lambda c: (bool(c.group), -abs(c.effect.mean)))
        lines += some(
            list(map(words.interaction if kind == "interaction" else words.effect, held)), 3
        )
        if not held:
            *others, last = dict.fromkeys(defined(each.measure).description for each in same)
            what = " or ".join(filter(None, [", ".join(others), last]))
            named: Mapping[object, str] = {
                "group": "difference in any one group",
                None: f"difference in the {what}",
            }
            vain.append(named.get(kind, "interaction"))
    return lines + ([f"These runs establish no {', and no '.join(vain)}."] if vain else [])


def _limits(found: list[Contrast], runs: Sequence[RunMeasures]) -> list[str]:
    lines = []
    if any(math.isnan(each.p_adjusted) for each in found):
        lines.append("One seed gives no interval and no test. Add seeds.")
    if any(run["left"] >= 0 for run in runs):
        lines.append(
            "Some agents lack an opinion at one end, so final opinions also differ by who stayed. "
            "The change is measured on the same agents at both ends."
        )
    if len({group for run in runs for group in run.parts}) > MOST_GROUPS:
        lines.append(f"There are more than {MOST_GROUPS} groups, so they are not compared singly.")
    if any(run.channel.pooled for run in runs):
        lines.append("These intervals are for this one pool of utterances.")
    return lines


def _plotted(found: list[Contrast], words: _Words) -> list[dict[str, Any]]:
    ordered = sorted(found, key=lambda each: (bool(each.group), CROSSED in each.key))
    named = [(words.name(each), each) for each in ordered]
    drawn = set(list(dict(named))[:_DRAWN])
    return [
        {"contrast": name, "panel": defined(each.measure).description.capitalize()}
        | _effect(each)
        | {"established": _holds(each)}
        for name, each in named
        if name in drawn
    ]


def _method(found: list[Contrast]) -> str:
    tested = [each for each in found if not math.isnan(each.p_adjusted)]
    if not tested:
        return ""
    tests = dict.fromkeys(
        "t tests paired by seed" if c.pairs else "Welch's t tests" for c in tested
    )
    first = defined(found[0].measure).description
    return (
        f"Conditions were compared by {' and '.join(tests)}, with Holm's adjustment within two "
        f"families: the effects on everyone's {first}, and all other contrasts. Polarisation is "
        "the index of Morales et al. (2015)."
    )
