"""Putting a study's measures, settings and effects into words, in the user's own units."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import polars as pl

from swaylab.analysis.measures.measured import RunMeasures, at_the_end, defined
from swaylab.analysis.section import Findings, Section, joined, labelled, shortened
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.contrasts import CROSSED, Contrast, Levels, PartialEffect
from swaylab.analysis.stats.estimates import Estimate, estimate, p_text
from swaylab.analysis.units import common_scale, difference_on, in_own_units, quantity_of, value_on
from swaylab.io.cells import number
from swaylab.spec import keys
from swaylab.spec.schema import UNSTATED, Settings
from swaylab.spec.study_spec import BEFORE_THE_FORK
from swaylab.spec.topics.forms import Quantity, Scale
from swaylab.wording import count

PERCENTAGE = "%"  # the unit of a measure that is shown in percent
_LONGEST_QUOTATION = 160  # characters of an assertion or a question
_MOST_PARTS = 4  # an effect with more parts is described by its lowest and its highest
# The keys whose values can be understood without naming the key.
SELF_EVIDENT = ("fork", "folder", "condition", "scenario", "round", "control")
# For each control, words for the control runs and words for the ordinary runs.
_CONTROLS = {
    "isolated": ("hearing nobody", "hearing others"),
    "informed": ("giving every agent every fact", "dealing the facts out"),
    "swapped": ("swapped sides", "the sides as stated"),
}
_STUDY_KEYS = {
    "belief.gamma": "the memory γ",
    "belief.weight": "the weight of evidence",
    "channel.generator": "the model",
    "channel.kind": "the channel",
    "network.kind": "the network",
    "network.p": "the density of edges",
    "network.degree": "the number of neighbours",
    "rewiring.rate": "the rate of rewiring",
    "rounds": "the number of rounds",
}
_GROUP_KEYS = {"count": "number", "kappa": "stubbornness", "opinion": "starting view"}
_SUPPORT = "support for the option, 0 to 1"
_MEASURED_OVER_EVERYONE = ("final_mean", "change", "final_sd", "polarisation")


class Claim(NamedTuple):
    """A Claim holds the sentences for one difference. In each, {size} stands for the numbers."""

    clear: str  # if the 95% interval excludes zero; {way} stands for the direction
    unclear: str
    untested: str  # if there is no interval
    ways: tuple[str, str] = ("more", "less")


class Phrases:
    """Phrases describes some runs in words. Every number in a finding is formatted here.

    Estimates are passed in as they were measured, and are printed on the scale of the user's data.
    """

    def __init__(self, runs: Sequence[RunMeasures]) -> None:
        self._runs = runs
        self.scale = common_scale(run.row for run in runs)
        self._early: dict[str, str] = {}

    # The names of things

    def topic(self, run: RunMeasures) -> str:
        """Return a topic's assertion or question in quotes, shortened if it is long."""
        text = run.row.form.statement
        if not text or text == UNSTATED["for"]:
            return run.row.topic
        return _quoted(text)

    def measure(self, name: str) -> str:
        """Return what a sentence calls a measure, such as "final mean opinion"."""
        description = defined(name, self._runs).description
        if self.includes_committed(name):
            description += " (committed agents included)"
        early = self.measured_early(name)
        return f"{description.removeprefix('final ')} {early}" if early else description

    def includes_committed(self, name: str) -> bool:
        """Return whether a measure counts opinions that an intervention has fixed."""
        return name in _MEASURED_OVER_EVERYONE and self._some_committed

    @cached_property
    def _some_committed(self) -> bool:
        return any(run.has_committed for run in self._runs)

    def measured_early(self, name: str) -> str:
        """Return words such as "in round 2", if a final value was taken before the last round."""
        if name not in self._early:
            runs = [run for run in self._runs if at_the_end(name) and name in run.values]
            rounds = sorted({run.last_measured(name) for run in runs})
            early = any(run.last_measured(name) < run.settings.rounds for run in runs)
            self._early[name] = f"in round {joined(map(str, rounds), 'or')}" if early else ""
        return self._early[name]

    def key(self, key: str) -> str:
        """Return what a sentence calls a study key, such as "the stubbornness of voters"."""
        key = key.removesuffix(BEFORE_THE_FORK)
        match keys.split(key):
            case ["groups", group, "prompts", role]:
                return f"the {role} prompt of {group}"
            case ["groups", group, name]:
                return f"the {_GROUP_KEYS.get(name, name.replace('_', '-'))} of {group}"
            case ["interventions", name, "share" | "count" as size]:
                return f"the {'share' if size == 'share' else 'number'} of agents under “{name}”"
            case ["interventions", name, "from_round" | "to_round" as end]:
                return f"the {'first' if end == 'from_round' else 'last'} round of “{name}”"
            case ["interventions", name, own]:
                return f"the {own.replace('_', '-')} of “{name}”{self._audience(name)}"
            case ["links", place, "strength"]:
                return f"the strength of link {place}"
            case ["prompts", role]:
                return f"the {role} prompt"
            case ["feed" | "channel" | "network" as table, name] if key not in _STUDY_KEYS:
                return f"the {table}'s {name.replace('_', '-')}"
            case [table, name] if any(run.settings.world == table for run in self._runs):
                return f"“{name}” in [{table}]"
        return _STUDY_KEYS.get(key, key if "." in key else f"the {key}")

    def _audience(self, intervention: str) -> str:
        whom = {
            m.whom
            for run in self._runs
            for m in run.treatment.annotations
            if m.name == intervention
        }
        return f" (for {whom.pop()})" if len(whom) == 1 else ""

    def variant(self, levels: Levels) -> str:
        """Return words for the values of some keys, such as "the number of rounds at 5"."""
        plain = (*SELF_EVIDENT, "channel.generator")
        return joined(v if k in plain else f"{self.key(k)} at {v}" for k, v in levels)

    def sample(self, size: int) -> str:
        """Return what an interval is taken over, such as "30 questions" or "10 seeds"."""
        return count(size, self._runs[0].replicate_noun if self._runs else "seed")

    # Charts

    def unit(self, name: str) -> str:
        """Return the unit or scale of a measure for a chart's axis, or "" if it has none."""
        if defined(name, self._runs).percent:
            return PERCENTAGE
        quantity = quantity_of(name)
        if quantity is Quantity.OTHER or not self._scale_words:
            return ""
        if quantity in (Quantity.LEVEL, Quantity.SHIFT):
            return self._scale_words
        return "on the scale from {:g} to {:g}".format(*sorted(self.scale))

    @cached_property
    def _scale_words(self) -> str:
        meanings = {
            run.row.form.scale_words or _SUPPORT for run in self._runs if run.row.form.bounded
        }
        return "0 to 1" if len(meanings) > 1 else "".join(meanings)

    def for_readers(self, found: Findings) -> Findings:
        """Return findings in the user's units, whose charts can be read without the study file."""
        topical = (run for run in self._runs if not run.settings.topicless)
        discussed = {run.row.form.statement for run in topical}
        stated = len(discussed) == 1 and not discussed & {"", UNSTATED["for"]}
        return replace(
            found,
            sections=[
                self._spelled_out(in_own_units(s, Scale(*found.scale))) for s in found.sections
            ],
            subject=_quoted(*discussed) if stated else "",
            scale_words=self._scale_words if discussed else "",
        )

    def _spelled_out(self, section: Section) -> Section:
        """Return a finding with whole names, and with words in place of the labels of controls.

        In a chart, every KEY=VALUE is put into words, because its reader has no study file.
        """
        in_sentences, in_charts = self._spellings

        def spelled(column: pl.Series) -> pl.Series:
            return column.replace({text: in_charts(text) for text in column.drop_nulls().unique()})

        def sentence(text: str) -> str:
            new = in_sentences(text)
            if new == text:  # the text may be the line from `some`, which must keep its type
                return text
            return labelled("", new) if text.startswith("control=") else new

        return replace(
            section,
            sentences=list(map(sentence, section.sentences)),
            warnings=list(map(sentence, section.warnings)),
            parts=list(map(self._spelled_out, section.parts)),
            data={
                name: data.with_columns(map(spelled, data.select(pl.col(pl.String))))
                for name, data in section.data.items()
            },
        )

    @cached_property
    def _spellings(self) -> tuple[Callable[[str], str], Callable[[str], str]]:
        """Return the functions that reword the names of conditions in sentences and in charts."""
        everywhere, in_charts = {}, {}
        controls = {run.control for run in self._runs} & _CONTROLS.keys()
        ordinary = _CONTROLS[min(controls)][1] if len(controls) == 1 else "the ordinary runs"
        one_topic = len({run.row.topic for run in self._runs}) == 1
        for run in {(run.levels, run.topic): run for run in self._runs}.values():
            if run.row.option and run.row.truth is None:
                in_charts[run.topic] = f"{run.row.topic}: " * (not one_topic) + run.row.option
            in_charts[f"topic={run.topic}"] = in_charts.get(run.topic, run.topic)
            for key, value in run.levels:
                text, whole = value, keys.label(run.entry.values.get(key))
                if "…" in value and len(whole.split()) == 1:  # a long name, and not a long prompt
                    text = everywhere[value] = whole
                if key == "control":
                    everywhere[f"control={value}"] = _CONTROLS.get(value, [ordinary])[0]
                    continue
                if key not in (*SELF_EVIDENT, "topic"):
                    text = f"{self.heading(key)}: {text}"
                in_charts[f"{key}={value}"] = in_charts[shortened(f"{key}={value}")] = text
                in_charts |= {key: self.heading(key)} if "." in key else {}
        return _replacer(everywhere), _replacer(everywhere | in_charts)

    def heading(self, key: str) -> str:
        """Return what a chart calls a study key, such as "stubbornness of voters"."""
        words = self.key(key).removeprefix("the ")
        return re.sub(r"[._]", " ", words) if words == key else words

    # Numbers

    def value(self, name: str, found: Estimate, interval: bool = True) -> str:
        """Return a measure's mean in the short form "0.42 [0.38, 0.46]".

        Args:
            name: The measure.
            found: The measure's mean and interval.
            interval: Whether to print the interval.
        """
        found, spec = self._shown_value(name, found)
        return format(found if interval else found._replace(low=math.nan), spec)

    def of(self, cell: RunGroup, name: str) -> str:
        """Return a measure's mean in a group of runs, with its interval."""
        return self.value(name, cell[name])

    def mean(self, cell: RunGroup, name: str) -> str:
        """Return a measure's mean in a group of runs, without its interval."""
        return self.value(name, cell[name], False)

    def extremes(self, groups: Iterable[RunGroup], name: str) -> list[str]:
        """Return the lowest and the highest mean of a measure, each with its group's label."""
        ranked = sorted(groups, key=lambda cell: self.sign_of(name) * cell[name].mean)
        return [f"{self.of(cell, name)} ({cell.label})" for cell in (ranked[0], ranked[-1])]

    def claim(self, name: str, effect: Estimate, sentences: Claim) -> str:
        """Return the sentence that a difference's interval justifies.

        Args:
            name: The measure.
            effect: The difference.
            sentences: The sentences to choose from.
        """
        sample = self.sample(effect.runs)
        if effect.low > 0 or effect.high < 0:
            way = sentences.ways[effect.mean < 0]
            return sentences.clear.format(way=way, size=self.by(name, effect, sample))
        sentence = sentences.untested if math.isnan(effect.low) else sentences.unclear
        return sentence.format(size=f"{self.signed(name, effect)} over {sample}")

    def one(self, name: str, value: float) -> str:
        """Return a single value of a measure, such as "0.42" or "84%"."""
        return self.value(name, estimate([value]))

    def at(self, name: str, found: Estimate, *evidence: str) -> str:
        """Return a measure's mean in the long form "84% (95% interval 78% to 88%; 10 seeds)"."""
        shown, spec = self._shown_value(name, found)
        return self.value(name, found, False) + _bracketed(shown, spec, evidence)

    def signed(self, name: str, effect: Estimate) -> str:
        """Return a difference in a measure in the short form "+0.120 [+0.080, +0.160]"."""
        effect, spec, unit = self._shown_difference(name, effect)
        return f"{effect:+{spec}}{unit}"

    def by(self, name: str, effect: Estimate, *evidence: str, compared_with: str = "") -> str:
        """Return the size of a difference, as in "by 22 points (95% interval 9 to 35; 30 seeds)".

        Args:
            name: The measure.
            effect: The difference. `rose` gives its direction.
            evidence: Further words for the brackets, such as "30 questions".
            compared_with: Words for the baseline, if the sentence has not named it yet.
        """
        effect, spec, unit = self._shown_difference(name, effect)
        effect = effect.scaled(-1 if effect.mean < 0 else 1)
        baseline = compared_with and f" compared with {compared_with}"
        return f"by {effect.mean:{spec}}{unit}{baseline}{_bracketed(effect, spec, evidence)}"

    def rose(self, name: str, effect: Estimate) -> bool:
        """Return whether a difference is an increase on the user's own scale."""
        return difference_on(self.scale, name, effect).mean > 0

    def sign_of(self, name: str) -> float:
        """Return −1 if a reversed scale changes the direction of a measure, and otherwise 1."""
        return 1 if self.rose(name, estimate([1])) else -1

    def _shown_value(self, name: str, found: Estimate) -> tuple[Estimate, str]:
        """Return a measure's mean in the user's units, with its format."""
        found = value_on(self.scale, name, found)
        return found, ".0%" if defined(name, self._runs).percent else _decimals(found, 2)

    def _shown_difference(self, name: str, effect: Estimate) -> tuple[Estimate, str, str]:
        """Return a difference in the user's units, with its format and the name of its unit."""
        if defined(name, self._runs).percent:
            return effect.scaled(100), ".1f", " points"
        effect = difference_on(self.scale, name, effect)
        return effect, _decimals(effect, 3), ""

    # Comparisons

    @staticmethod
    def sign(contrast: Contrast) -> int:
        """Return −1 if an effect is told from the side of its baseline, and otherwise 1.

        With an isolated control, hearing others is the treatment that users ask about.
        """
        return -1 if contrast[:2] == ("control", "isolated") and not contrast.mixed else 1

    def name(self, contrast: Contrast, sign: int = 1) -> str:
        """Return a label such as "the number of rounds at 10 versus 5". −1 swaps the two sides."""
        names = []
        parts = zip(*(part.split(CROSSED) for part in contrast[:3]), strict=False)
        for key, value, baseline in parts:
            if key == "control":
                value, baseline = _CONTROLS.get(value, (value, baseline))
            prefix = "" if key in SELF_EVIDENT else f"{self.key(key)} at "
            names.append(prefix + " versus ".join((value, baseline)[::sign]))
        labels = [CROSSED.join(names), self._topic_of(contrast), contrast.group]
        return " · ".join(filter(None, labels))

    @cached_property
    def _topics(self) -> set[str]:
        return {run.topic for run in self._runs}

    def _topic_of(self, contrast: Contrast) -> str | None:
        """Return the topic or the option that a comparison is about, if there are several."""
        measured = self._topics
        if len(measured) > 1 and contrast.measure != "change":
            measured = {run.topic for run in self._runs if contrast.measure in run.values}
        if len(measured) < 2:
            return None
        if len({run.row.topic for run in self._runs}) == 1:
            return next(run.row.option for run in self._runs if run.topic == contrast.topic)
        return contrast.topic

    def _outcome(self, contrast: Contrast) -> str:
        """Return what was compared, such as "the final mean opinion on taxes among voters"."""
        topic = self._topic_of(contrast)
        several_topics = len({run.row.topic for run in self._runs}) > 1
        about = f" {'on' if several_topics else 'for'} {topic}" if topic else ""
        among = f" among {contrast.group}" if contrast.group else ""
        return f"the {self.measure(contrast.measure)}{about}{among}"

    def effect(self, contrast: Contrast) -> str:
        """Return a sentence on one comparison. It names a direction only if that is significant."""
        if contrast.mixed:
            return self._mixed_effect(contrast)
        sign = self.sign(contrast)
        measure, effect = contrast.measure, contrast.effect.scaled(sign)
        outcome = self._outcome(contrast)
        evidence = self._evidence(contrast)
        cause, baseline = self._cause(contrast)
        compared = baseline and f" compared with {baseline}"
        if not (effect.mean or effect.error > 0):
            sentence = f"{cause} made no difference to {outcome}{compared}"
            if not cause:
                sentence = f"{outcome} was the same {self._conditions(contrast, 'as')}"
            if effect.high > 0:  # a rare difference could still appear in further runs
                shown, spec, _ = self._shown_difference(measure, effect)
                sentence += f" in these runs{_bracketed(shown, spec, evidence)}"
        elif contrast.holds:
            rose = self.rose(measure, effect)
            size = self.by(measure, effect, *evidence, compared_with=baseline)
            sentence = f"{cause} {'raised' if rose else 'lowered'} {outcome} {size}"
            if not cause:
                conditions = self._conditions(contrast, "than")
                sentence = f"{outcome} was {'higher' if rose else 'lower'} {conditions}, {size}"
        else:
            shown, spec, unit = self._shown_difference(measure, effect)
            size = f"by {shown.mean:+z{spec}}{unit}"
            sentence = f"{cause} changed {outcome} {size}{compared}"
            if not cause:
                sentence = f"{outcome} differed {size} {self._conditions(contrast, 'versus')}"
            if not math.isnan(contrast.p_adjusted):
                sentence += ", which is not statistically significant"
                if shown.low > 0 or shown.high < 0:  # the interval is not adjusted
                    sentence += " after allowing for multiple tests"
            sentence += _bracketed(shown, spec, evidence)
        parts = contrast.parts if len(contrast.parts) <= _MOST_PARTS else ()
        if contrast.holds and len({part.holds for part in parts}) > 1:
            sentence += f". The effect was {self._sizes(measure, parts, sign)}"
        return labelled("", f"{sentence}.")

    def _sizes(self, measure: str, parts: Sequence[PartialEffect], sign: int = 1) -> str:
        return joined(
            f"{self.signed(measure, part.effect.scaled(sign))} with {self.variant(part.levels)}"
            for part in parts
        )

    def _cause(self, contrast: Contrast) -> tuple[str, str]:
        """Return words for what the study changed, and for any baseline that they do not name.

        Both are empty for folders, attributes and imported conditions. The study did not assign
        those, so a sentence must not say that they caused a difference.
        """
        key, value, baseline = contrast[:3]
        if key == "control":
            control, ordinary = _CONTROLS.get(value, (f"the {value} control", "the ordinary runs"))
            return (ordinary, control) if value == "isolated" else (control, ordinary)
        if key == "fork":
            return value, baseline
        assigned = contrast.pairs and any(key in run.entry.swept for run in self._runs)
        if assigned and key not in SELF_EVIDENT:
            return (
                f"setting {self.key(key)} to {as_value(value)} instead of {as_value(baseline)}",
                "",
            )
        return "", ""

    def _conditions(self, contrast: Contrast, joint: str) -> str:
        """Return words such as "in leaflet than in control"."""
        key, value, baseline = contrast[:3]
        if key in SELF_EVIDENT:
            return f"in {value} {joint} in {baseline}"
        return f"with {self.key(key)} at {as_value(value)} {joint} at {as_value(baseline)}"

    def _evidence(self, contrast: Contrast) -> list[str]:
        """Return the facts that follow an effect's interval: its sample and its test."""
        averaged = [f"averaged over {joined(map(self.key, contrast.over))}"] * bool(contrast.over)
        if math.isnan(contrast.p_adjusted):
            return [*averaged, "one pair of runs, so no test" if contrast.pairs else "no test"]
        sample = self.sample(contrast.pairs) if contrast.pairs else "unpaired"
        return [sample, *averaged, f"adjusted {p_text(contrast.p_adjusted)}"]

    def _mixed_effect(self, contrast: Contrast) -> str:
        """Return a sentence on an effect whose parts differ in sign, so that a mean misleads."""
        parts = contrast.parts
        ordered = sorted(parts, key=lambda part: part.effect.mean * self.sign_of(contrast.measure))
        shown = parts if len(parts) <= _MOST_PARTS else (ordered[0], ordered[-1])
        sizes = self._sizes(contrast.measure, shown)
        sizes = sizes if shown is parts else f"between {sizes}"
        significant_signs = {part.effect.mean > 0 for part in parts if part.holds}
        if len(significant_signs) > 1:
            verdict = ", so the effect reverses"
        elif significant_signs or contrast.holds:
            verdict = ". The change of sign is not statistically significant"
        else:
            verdict = ". Neither the effect nor the change of sign is statistically significant"
        what = self.measure(contrast.measure)
        return f"For {self.name(contrast)}, the {what} differed by {sizes}{verdict}."

    def interaction(self, contrast: Contrast) -> str:
        """Return a sentence on how the effect of one key depends on another key."""
        (a, b), (a1, b1), (a0, b0) = (part.split(CROSSED)[:2] for part in contrast[:3])
        size = self.signed(contrast.measure, contrast.effect)
        return labelled(
            "",
            f"{self.key(a)} and {self.key(b)} interact: the effect of {a1} versus {a0} on "
            f"{self._outcome(contrast)} differed by {size} at {b1} versus {b0} "
            f"(adjusted {p_text(contrast.p_adjusted)}).",
        )


def _replacer(words: Mapping[str, str]) -> Callable[[str], str]:
    """Return a function that replaces each of these phrases in a text, the longest first."""
    phrases = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return partial(re.compile(rf"(?<!\w)(?:{phrases})(?!\w)").sub, lambda match: words[match[0]])


def as_value(label: str) -> str:
    """Return a setting's value for a sentence: in quotes, unless it is a number or a list."""
    return f"“{label}”" if number(label) is None and not label.startswith("[") else label


def _quoted(text: str) -> str:
    """Return an assertion or a question in quotes, shortened if it is long."""
    text = " ".join(text.split()).removesuffix(".")
    if len(text) > _LONGEST_QUOTATION:
        text = text[:_LONGEST_QUOTATION]
        spaced = " " in text[_LONGEST_QUOTATION // 2 :]  # some languages use no spaces
        text = f"{text.rpartition(' ')[0] if spaced else text} …"
    return f"“{text}”"


def question_words(name: str, every: Iterable[Settings]) -> str:
    """Return a question's own words in quotes, or "" if they differ between conditions."""
    texts = set()
    for settings in (each for each in every if name in each.questions):
        text = settings.questions[name].text
        for topic in settings.discussed[:1] if len(settings.discussed) == 1 else ():
            text = text.replace("{for}", topic.for_).replace("{against}", topic.against)
        texts.add(text)
    return _quoted(*texts) if len(texts) == 1 and not texts & {name, "(imported)"} else ""


def _bracketed(found: Estimate, spec: str, evidence: Sequence[str]) -> str:
    """Return an interval and further facts in brackets. Runs that all agree give no interval."""
    interval = f"95% interval {found.low:z{spec}} to {found.high:z{spec}}"
    inside = "; ".join([*[interval] * (found.high - found.low > 1e-12), *evidence])
    return f" ({inside})" if inside else ""


def _decimals(found: Estimate, most: int) -> str:
    size = abs(found.mean)
    return ",.0f" if size >= 1000 else ",.1f" if size >= 10 else f".{most}f"
