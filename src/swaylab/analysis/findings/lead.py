"""The first sentences that a study prints, which answer the study's question.

The first sentence says what was discussed and how the outcome ended, in the user's own units. The
next sentence gives the evidence: an effect or a final value, its interval, and the sample size.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings import accuracy, outcome, votes, world
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.contrasts import tally
from swaylab.analysis.findings.robustness import by_effect, verdict
from swaylab.analysis.measures.measured import (
    RunMeasures,
    WorldSummary,
    at_the_end,
    counts_committed,
    defined,
    without_controls,
)
from swaylab.analysis.measures.outcomes import OVERALL, REACH, question_measure
from swaylab.analysis.phrases import SELF_EVIDENT, Phrases, as_value
from swaylab.analysis.section import Section, grouped, joined, labelled, ranged
from swaylab.analysis.stats.cells import RunGroup, cells, having, runs_in
from swaylab.analysis.stats.contrasts import Levels
from swaylab.io.cells import number
from swaylab.sim.worlds.base import INVALID
from swaylab.spec.registry import register
from swaylab.wording import count

_MOST_TOPICS = 2  # with more topics, only the lowest and the highest are named
_MOST_CONDITIONS = 5  # with more conditions, only the two extremes are named
_MOST_INTERVENTIONS = 2
_NAMES_FOR_EVERYONE = ("all", "everyone", "agents", "imported", "people")
_MEAN_OPINIONS = ("final_mean", "free_mean")


@register("lead")
class Lead(Analysis):
    """Lead gives a study's answer, as the abstract of a paper would."""

    position = -1
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return bool(observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        comparison = observed.comparison
        words = Phrases(comparison.runs)
        about_world = world.is_about_world(observed)
        # A world is measured only at a run's end, which a fork may not share with its original.
        unpaired = (
            about_world
            and observed.journal.fork is not None
            and not any(
                world.finished(run) and comparison.original(run, INVALID) >= 0
                for run in comparison.runs
            )
        )
        comparison = replace(comparison, forked_from={}) if unpaired else comparison
        treated = cells(without_controls(observed.runs if unpaired else comparison.runs))
        by_topic = grouped(treated, lambda cell: cell.first.topic)
        topics = [
            _TopicOutcome(by_topic[topic], measure, words)
            for topic, measure in comparison.focus.items()
            if topic in by_topic
        ]
        topics = [topic for topic in topics if topic.cells]
        section = Section("lead", "The answer", details={"outcome": dict(comparison.focus)})
        if not topics:
            nobody = "No agent has an opinion at both the start and the end."
            section.sentences.append(world.without_outcome(observed) if about_world else nobody)
            return section
        forked = "fork" in comparison.baselines
        one_condition = len(topics) == len(topics[0].cells) == 1
        if len(topics) > _MOST_TOPICS:
            results = _range_over_topics(topics, words)
        else:
            results = [line for topic in topics for line in topic.sentences(comparison, treated)]
        effects = _effects(comparison, words)
        # Where a fork has several conditions, their final values do not show what the fork changed.
        section.sentences = effects + results if forked and not one_condition else results + effects
        if unpaired:
            section.sentences.append(
                "The fork is not compared with its original, because the original ends in another "
                "round or is unfinished, and a world is measured only over a whole run."
            )
        if one_condition and not forked:
            section.sentences += _interventions(topics[0].cells[0], words)
        if all(cell.replicates <= 1 for topic in topics for cell in topic.cells):
            each = " for each topic" if topics[1:] else ""
            section.sentences.append(
                f"With only {words.sample(1)}{each}, there is no interval and no test."
            )
        section.rows = [cell.row(*topic.measures) for topic in topics for cell in topic.cells]
        section.pictured_by = _main_chart(comparison, topics[0].measure)
        if about_world and section.pictured_by == "trajectories":
            reported = observed.journal.round(observed.runs[0].entry.run, 0).world
            section.pictured_by = "world_by_round" if reported else "choices"
        section.warnings += _unmeasured_outcome(comparison, words)
        return section


class _TopicOutcome:
    """A _TopicOutcome describes the main measure of one topic in each of a study's conditions."""

    def __init__(self, groups: Sequence[RunGroup], measure: str, words: Phrases) -> None:
        self.measure = "final_mean" if measure == "change" else measure
        self.cells = having(groups, self.measure)
        self._words = words
        self._runs = runs_in(self.cells)
        start = defined(self.measure, self._runs).start
        self._start = start if start and any(cell[start].runs for cell in self.cells) else None

    @property
    def measures(self) -> list[str]:
        """Return the names of the starting value, if it is known, and of the final value."""
        return [*filter(None, [self._start]), self.measure]

    def sentences(self, comparison: Comparison, treated: Sequence[RunGroup]) -> list[str]:
        """Return the result and, if there is one condition, the result's interval.

        Args:
            comparison: The study's comparison, which knows the original of a fork.
            treated: The runs of every topic and option, without the controls.
        """
        words = self._words
        topic = f"On {_topic_and_scale(self._runs, self.measure, words)}, "
        if self._world:
            topic = f"{world.where(self._runs[0])}, "
        winners = ""
        if self.measure in ("vote_share", "won"):
            winners = votes.winners(treated, self._runs[0].row.topic, self._by_condition)
        if len(self.cells) > 1:
            finals = self._by_condition([(c, self._value(c)) for c in self.cells], numeric=True)
            result = f"{self._statement()} {finals}."
            return [f"{topic}{winners}.", labelled("", result)] if winners else [topic + result]
        (cell,) = self.cells
        result = f"{self._statement()} {self._value(cell)}"
        original = cell.like(self.measure, lambda run: comparison.original(run, self.measure))
        poles = self.measure == "final_mean" and cell.poles
        about_poles = [labelled("", outcome.at_poles(cell, words))] if poles else []
        if original.runs:
            before = words.value(self.measure, original, False)
            return [f"{topic}{result} in the fork, and {before} in the original.", *about_poles]
        if poles:
            began = f"{self._subject()} began at {self._starts()}"
            return [f"{topic}{began} and moved to an end of the scale.", *about_poles]
        if accuracy.has_vote_baseline(cell, self.measure):
            return [
                f"{topic}{result}; {accuracy.final_and_first_vote(cell, words)}.",
                accuracy.gain_over_first_vote(cell, words),
            ]
        agreement = outcome.agreement(cell) if self.measure == "final_mean" else ""
        headline = f"{winners}, and " if winners else f"{agreement}: " * bool(agreement)
        return [f"{topic}{headline}{result}.", *self._interval(cell), *self._spread(cell)]

    @property
    def _world(self) -> WorldSummary | None:
        """Return the summary of the runs' world, if the measure is one of the world's."""
        summary = self._runs[0].world
        return summary if summary and self.measure in (*summary.measures, INVALID) else None

    @property
    def _one_round(self) -> bool:
        return all(run.one_wave and not run.settings.rounds for run in self._runs)

    def _value(self, cell: RunGroup) -> str:
        value = self._words.mean(cell, self.measure)
        return f"a further {value} of them" if self.measure.startswith(REACH) else value

    def _subject(self) -> str:
        """Return what was measured and among whom, as the subject of a sentence."""
        if self._world:
            what = defined(self.measure, self._runs).description
            return f"among {world.players(self._runs)}, the {what}"
        agents = _counted_agents(self._runs, self.measure)
        what = defined(self.measure, self._runs).description.removeprefix("final ")
        what = what.removesuffix(" of the uncommitted")
        option = self._runs[0].row.option
        if option and self.measure in ("vote_share", "final_sd", "won"):
            what += f" for {option}"
        return f"the {what} {'of' if self.measure in _MEAN_OPINIONS else 'among'} {agents}"

    def _statement(self) -> str:
        """Return the result's sentence up to its final value, such as "... and ended at".

        The word "ended" is used only for a value that was measured in the last round.
        """
        if self.measure.startswith(REACH):
            agents = _counted_agents(self._runs, self.measure)
            return f"among {agents}, the claim “{self.measure.removeprefix(REACH)}” spread to"
        subject = self._subject()
        if self._one_round or self._world:
            return f"{subject} was"
        if self.measure.startswith(OVERALL):
            verb = "was, on average over all rounds,"
        elif not at_the_end(self.measure):
            verb = "was"
        else:
            early = self._words.measured_early(self.measure)
            verb = f"stood {early} at" if early else "ended at"
        if self._start:
            return f"{subject} began at {self._starts()} and {verb}"
        return f"{subject} {verb}"

    def _starts(self) -> str:
        """Return the starting value, or its range if the conditions started differently."""
        assert self._start
        known = [cell[self._start] for cell in self.cells if cell[self._start].runs]
        known.sort(key=lambda start: self._words.sign_of(self.measure) * start.mean)
        texts = (self._words.value(self._start, start, False) for start in (known[0], known[-1]))
        return " to ".join(dict.fromkeys(texts))

    def _interval(self, cell: RunGroup) -> list[str]:
        found = cell[self.measure]
        if math.isnan(found.low):
            return []
        sample = self._words.sample(found.runs)
        if found.high - found.low < 1e-9:
            return [f"The result was the same in all {sample}."]
        ends = sorted([found.low, found.high], reverse=self._words.sign_of(self.measure) < 0)
        low, high = (self._words.one(self.measure, end) for end in ends)
        what = self._words.measure(self.measure)
        return [f"The 95% interval of the {what} is {low} to {high}, over {sample}."]

    def _spread(self, cell: RunGroup) -> list[str]:
        if self.measure != "final_mean" or cell.first.agents < 2:
            return []
        words = self._words
        start, final = (words.mean(cell, name) for name in ("start_sd", "final_sd"))
        spread = "The spread between agents (standard deviation)"
        if self._one_round:
            return [f"{spread} was {final}. The data have only one round."]
        return [" ".join([f"{spread} went from {start} to {final}.", *outcome.states(cell, words)])]

    def _by_condition(self, results: Sequence[tuple[RunGroup, str]], numeric: bool = False) -> str:
        """Return a list of results, each followed by the condition that it belongs to.

        Args:
            results: Each condition's runs, with its result in words.
            numeric: Whether the results are values of the measure. A long list of values is cut
                to its two extremes.
        """
        pairs = {pair for cell, _ in results for pair in cell.first.levels}
        varied = {key for key, same in grouped(pairs, lambda pair: pair[0]).items() if same[1:]}

        def levels(cell: RunGroup) -> Levels:
            return tuple(pair for pair in cell.first.levels if pair[0] in varied)

        doses = [number(dict(levels(cell)).get(min(varied, default=""), "")) for cell, _ in results]
        if len(varied) == 1 and None not in doses and varied != {"condition"}:
            ordered = sorted(results, key=lambda result: number(levels(result[0])[0][1]) or 0)
            extremes = "the lowest and the highest of {} settings"
        else:
            ordered = list(results)
            extremes = "the two extremes among {} conditions"
            if numeric and len(ordered) > _MOST_CONDITIONS:
                ordered.sort(key=lambda result: result[0][self.measure].mean)
        cut = numeric and len(ordered) > _MOST_CONDITIONS
        parts = [
            f"{text} {self._condition(levels(cell), cell.label, repeated=place > 0)}"
            for place, (cell, text) in enumerate([ordered[0], ordered[-1]] if cut else ordered)
        ]
        listed = f"{', '.join(parts[:-1])}, and {parts[-1]}" if parts[1:] else parts[0]
        return listed + (f" ({extremes.format(len(ordered))})" if cut else "")

    def _condition(self, levels: Levels, label: str, repeated: bool) -> str:
        """Return words such as "when the stubbornness of everyone was 4".

        Args:
            levels: The keys that vary, with their values in this condition.
            label: The condition's name, for use if no key describes the condition.
            repeated: Whether the sentence has already named the keys.
        """
        named = [f"in “{value}”" for key, value in levels if key in SELF_EVIDENT]
        values = {key: as_value(value) for key, value in levels if key not in SELF_EVIDENT}
        settings = [
            f"{'it' if repeated and len(values) == 1 else self._words.key(key)} was {value}"
            for key, value in values.items()
        ]
        when = [f"when {joined(settings)}"] if settings else []
        return " ".join(named + when) or f"in “{label}”"


def _topic_and_scale(runs: Sequence[RunMeasures], measure: str, words: Phrases) -> str:
    """Return what was discussed and, if the measure is an opinion, what its numbers mean."""
    tasks = {(run.entry.task, run.row.topic) for run in runs}
    if len(tasks) > 1:
        return count(len(tasks), "question")
    row = runs[0].row
    topic = words.topic(runs[0])
    if topic == row.topic:
        topic = "the topic" if topic == "topic" else f"the topic “{topic}”"
    if measure not in _MEAN_OPINIONS:
        return topic
    scale = f"as a share for {row.option}" if row.option else row.form.scale_words
    return f"{topic} ({scale})" if scale else topic


def _counted_agents(runs: Sequence[RunMeasures], measure: str) -> str:
    """Return how many agents of a run count in a measure, with their groups if those are few."""
    of_the_free = measure == "free_mean" or not counts_committed(measure)
    free = of_the_free and any(run.has_committed for run in runs)
    sizes = [run.uncommitted if free else run.agents for run in runs]
    agents = ranged(sizes, "uncommitted agent" if free else "agent")
    groups = dict.fromkeys(group for run in runs for group in run.groups)
    if len(groups) > 2 or (len(groups) == 1 and next(iter(groups)) in _NAMES_FOR_EVERYONE):
        return agents
    return f"{agents} ({joined(groups)})"


def _range_over_topics(topics: Sequence[_TopicOutcome], words: Phrases) -> list[str]:
    """Return the lowest and the highest result. A mean over the topics would describe no topic."""
    measure = topics[0].measure
    every = [cell for topic in topics if topic.measure == measure for cell in topic.cells]
    runs = runs_in(every)
    moving = measure == "final_mean" and not any(run.one_wave for run in runs)
    shown = "change" if moving else measure
    what = words.measure(shown)
    if all(run.one_wave for run in runs):
        what = what.removeprefix("final ")
    ends, *others = {run.row.form.scale_words for run in runs}
    scale = f" ({ends})" if measure == "final_mean" and ends and not others else ""
    low, high = words.extremes(every, shown)
    return [
        f"On {count(len(topics), 'topic')}{scale}, among "
        f"{_counted_agents(runs, measure)}, the {what} lay between {low} and {high}."
    ]


def _effects(comparison: Comparison, words: Phrases) -> list[str]:
    """Return one or two effects in full. Of more, return a count and the largest effect."""
    if comparison.variants:
        return [verdict(by_effect(comparison.variants)[0], words), *comparison.notes]
    primary = [each for each in comparison.contrasts if each.primary]
    primary = [each for each in primary if each.key == "fork"] or primary
    primary.sort(key=lambda each: each.rank)
    if len(primary) <= 2:
        return [*map(words.effect, primary), *(comparison.notes if primary else ())]
    largest = max(primary, key=lambda each: (each.holds, -each.rank, abs(each.effect.mean)))
    return [*[words.effect(largest)] * largest.holds, tally(primary, words), *comparison.notes]


def _mean_around(round_: int, end: int, run: RunMeasures) -> float:
    """Return the mean opinion just before (`end` 0) or after (1) a round's interventions."""
    return run.treatment.jolts.get(round_, (math.nan, math.nan))[end]


def _interventions(cell: RunGroup, words: Phrases) -> list[str]:
    """Return what each intervention did at once. Only a fork can measure its later effects."""
    first = cell.first
    lines = []
    marks = [mark for mark in first.treatment.annotations if not mark.is_fork]
    for mark in marks[:_MOST_INTERVENTIONS]:
        name = f"the intervention “{mark.name}” ({mark.kind}, for {mark.whom})"
        before, after = (cell.of(partial(_mean_around, mark.first, end)) for end in (0, 1))
        result = "began"
        alone = sum(other.first == mark.first for other in first.treatment.annotations) == 1
        if alone and mark.first and before.runs and round(before.mean - after.mean, 2):
            ends = (words.value("final_mean", each, False) for each in (before, after))
            result = f"moved the mean opinion at once from {' to '.join(ends)}"
        argument = next(act.argument for act in first.treatment.acts if act.name == mark.name)
        lines.append(f"In round {mark.first}, {name} {result}.")
        if argument in first.cascades:
            knew = cell.of(lambda run, name=argument: run.cascades[name].knowing[-1]).mean  # type: ignore[misc]
            holders = f"{knew:,.3g} of the agents" if knew else "no agent"
            lines[-1] += f" At the end, {holders} held “{argument}”."
    return lines


def _main_chart(comparison: Comparison, measure: str) -> str:
    """Return the name of the chart that answers the study's question."""
    if comparison.variants:
        return "specifications"
    if any(each.primary and not math.isnan(each.effect.low) for each in comparison.contrasts):
        return "contrasts"
    if measure.startswith(REACH):
        return "reach"
    if measure.endswith("_error"):
        return "estimates"
    return {"final_accuracy": "accuracy", "vote_share": "votes"}.get(measure, "trajectories")


def _unmeasured_outcome(comparison: Comparison, words: Phrases) -> list[str]:
    """Return a warning if the outcome that the study names has no value in any run."""
    named = comparison.outcome
    asked = (run.settings.questions.get(named or "") for run in comparison.runs)
    measures = {named, *(question_measure(named or "", each) for each in asked if each)}
    if named is None or measures & set(comparison.focus.values()):
        return []
    instead = f"The {words.measure(next(iter(comparison.focus.values())))} is shown instead."
    if len(measures) == 1:
        return [f"The outcome “{named}” could not be measured in these runs. {instead}"]
    dry_run = not any(run.channel.uses_models() for run in comparison.runs)
    reason = ", because a dry run calls no model" if dry_run else ""
    return [f"Nobody answered the question “{named}”{reason}. {instead}"]
