"""Reading a survey's stored answers, by question, condition and respondent.

The respondent is the unit. A respondent's repeated answers in one condition, from several seeds or
several variants of [robustness], are averaged first.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from swaylab.analysis.section import grouped, shortened
from swaylab.analysis.stats.contrasts import Levels
from swaylab.analysis.stats.surveys import (
    FEWEST_REAL,
    CorrectedMean,
    Mean,
    prediction_powered,
    weighted_mean,
)
from swaylab.errors import InputError
from swaylab.io.cells import number
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.agents.interview import respondents
from swaylab.sim.log import Response
from swaylab.sim.population.roster import Agents
from swaylab.spec.study_spec import BEFORE_THE_FORK, condition_of
from swaylab.spec.templates import Question

SIMULATED, PEOPLE, COMBINED = "simulated", "people", "combined"
FOLDER = "folder"  # the key that tells two compared folders apart


def is_survey(journal: Journal) -> bool:
    """Return whether a results folder holds a survey."""
    return any(entry.settings.is_survey for entry in journal.entries())


class Condition(NamedTuple):
    """A Condition is one combination of swept values, perhaps under a control."""

    levels: Levels
    control: str
    label: str  # as the table of runs has it

    @property
    def name(self) -> str:
        """Return the short name that sentences and charts use."""
        values = [value for _, value in self.levels]
        worded = all(number(value) is None and value not in ("true", "false") for value in values)
        name = ", ".join(values) if worded else shortened(condition_of(dict(self.levels), "none"))
        return (name or "all") + (", hearing nobody" if self.control == "isolated" else "")


@dataclass(eq=False)
class ItemAnswers:
    """ItemAnswers holds one question's answers in one condition and round.

    Arrays have one entry for each respondent of the whole survey.
    """

    round: int
    talked: bool  # whether the respondents had heard one another
    repeats: Floats  # (seeds, respondents); NaN where an answer is missing
    real: Floats
    weights: Floats  # 0 for the respondents who were not asked
    limits: tuple[float, float]  # the lowest and the highest possible mean

    def among(self, members: Flags) -> "ItemAnswers":
        """Return the answers of some respondents."""
        return replace(self, weights=self.weights * members)

    @cached_property
    def simulated(self) -> Floats:
        """Return each respondent's mean answer over the seeds."""
        known = ~np.isnan(self.repeats)
        return _ratio(np.nansum(self.repeats, axis=0), known.sum(axis=0))

    @cached_property
    def by_seed(self) -> Floats:
        """Return the weighted mean answer under each seed."""
        return np.array([weighted_mean(each, self.weights).estimate.mean for each in self.repeats])

    @cached_property
    def real_count(self) -> int:
        """Return how many of the respondents have a real answer."""
        return int((~np.isnan(self.real) & (self.weights > 0)).sum())

    @cached_property
    def correction(self) -> CorrectedMean | None:
        """Return the prediction-powered mean, or None if there are too few real answers."""
        if self.real_count < FEWEST_REAL:
            return None
        return prediction_powered(self.real, self.simulated, self.weights)

    @cached_property
    def means(self) -> dict[str, Mean]:
        """Return the mean from each source that there is, with the best source first."""
        means = {SIMULATED: weighted_mean(self.simulated, self.weights)}
        if self.correction:
            people = weighted_mean(self.real, self.weights)
            means = {COMBINED: self.correction.mean, **means, PEOPLE: people}
        return {k: v._replace(estimate=v.estimate.within(*self.limits)) for k, v in means.items()}


@dataclass(eq=False)
class Item:
    """An Item is one number that a survey estimates: a mean answer, or the share of one choice."""

    asked: str  # the question's name
    question: Question
    choice: str | None
    before: dict[Condition, ItemAnswers] = field(default_factory=dict)  # in round 0
    after: dict[Condition, ItemAnswers] = field(default_factory=dict)  # at the last later asking

    @property
    def name(self) -> str:
        """Return the item's name in tables: "question", or "question.choice"."""
        return f"{self.asked}.{self.choice}" if self.choice else self.asked

    def among(self, members: Flags) -> "Item":
        """Return the item for some respondents, without the conditions that none of them is in."""
        before, after = (
            {c: each.among(members) for c, each in answers.items() if each.weights[members].any()}
            for answers in (self.before, self.after)
        )
        return replace(self, before=before, after=after)


class _Tally(NamedTuple):
    """A _Tally sums the answers that will become one `ItemAnswers`."""

    totals: Floats  # (seeds, respondents)
    counts: Floats
    answers: ItemAnswers


class SurveyAnswers:
    """SurveyAnswers holds every answer of a survey. Respondents are matched by their ids.

    Args:
        journals: One results folder, or two folders to compare.
        variant: Only the runs of this variant of [robustness]. By default all are averaged.
    """

    def __init__(self, journals: Sequence[Journal], variant: Levels | None = None) -> None:
        self._journals = journals
        runs = [(journal, entry) for journal in journals for entry in _usable_runs(journal)]
        self.variants = list(dict.fromkeys(_levels(*run, of_robustness=True) for run in runs))
        runs = [run for run in runs if variant in (None, _levels(*run, of_robustness=True))]
        self.seeds = list(dict.fromkeys(entry.seed for _, entry in runs))
        self.settings = [entry.settings for _, entry in runs]
        positions: dict[str, int] = {}
        self._populations: dict[str, tuple[Agents, Ints]] = {}  # by the digest of the agents
        for journal, entry in runs:
            if entry.phases[-1].agents not in self._populations:
                agents = journal.load(entry).phases[-1].agents
                rows = [positions.setdefault(each, len(positions)) for each in _ids(agents)]
                self._populations[entry.phases[-1].agents] = agents, np.array(rows)
        self.size = len(positions)
        self.weighted = any(a.weights is not None for a, _ in self._populations.values())
        self.asked = self.missing = 0  # numbers of answers
        self._items: dict[str, Item] = {}
        self._tallies: dict[tuple[str, Condition, bool], _Tally] = {}
        for journal, entry in runs:
            self._add_run(journal, entry)
        for totals, counts, answers in self._tallies.values():
            answers.repeats = _ratio(totals, counts)
        self._tallies.clear()
        outcome = journals[-1].about.design.get("outcome") or ""
        self.items = sorted(self._items.values(), key=lambda item: self._rank(item, outcome))

    def _rank(self, item: Item, outcome: str) -> tuple[bool, ...]:
        """Return a key that puts the outcome first, and else a question that has real answers."""
        outcome = outcome.removeprefix("final_").removeprefix("first_")
        texts = {s.questions[item.asked].text for s in self.settings if item.asked in s.questions}
        real = any(answers.real_count for answers in item.before.values())
        named = outcome.partition(".")[0] == item.asked
        return not named, outcome != item.name, not real, len(texts) < 2

    def subgroups(self, attribute: str) -> dict[str, Flags]:
        """Return which respondents have each value of a stored column."""
        members: dict[str, Flags] = defaultdict(lambda: np.zeros(self.size, bool))
        for agents, rows in self._populations.values():
            for value, part in agents.split(attribute).items():
                members[value][rows[part]] = True
        return dict(sorted(members.items(), key=lambda pair: (number(pair[0]) or 0, pair[0])))

    def _add_run(self, journal: Journal, entry: Entry) -> None:
        settings = entry.settings
        levels = _levels(journal, entry, of_robustness=False)
        label = entry.condition
        if journal.about.design.get("robustness"):
            label = condition_of(dict(levels), entry.control)
        if len(self._journals) > 1:
            levels = ((FOLDER, str(journal.folder)), *levels)
        condition = Condition(levels, entry.control, label)
        heard_others = entry.control != "isolated" and (settings.networked or settings.exposed)
        for round_, by_question in _askings(journal, entry).items():
            for name, responses in by_question.items():
                question = settings.questions[name]
                self.asked += len(responses)
                self.missing += sum(each.answer is None for each in responses)
                # The second of two choices only mirrors the first.
                choices: Sequence[str | None] = question.choices or (None,)
                for choice in choices[:1] if len(choices) == 2 else choices:
                    item = self._item(name, question, choice)
                    tally = self._tally(item, condition, round_, heard_others)
                    self._add_answers(tally, item, entry, responses)

    def _item(self, name: str, question: Question, choice: str | None) -> Item:
        """Return an item. Of two choices, the one that the first condition lists first is used."""
        item = Item(name, question, choice)
        form = question.ends, set(question.choices or ())
        for other in (each.question for each in self._items.values() if each.asked == name):
            if (other.ends, set(other.choices or ())) != form:
                raise InputError(f"The possible answers to {name} differ, and cannot be compared.")
        if len(question.choices or ()) == 2:
            item = next((each for each in self._items.values() if each.asked == name), item)
        return self._items.setdefault(item.name, item)

    def _tally(self, item: Item, condition: Condition, round_: int, heard_others: bool) -> _Tally:
        key = item.name, condition, round_ > 0
        if key not in self._tallies:
            totals, counts = np.zeros((2, len(self.seeds), self.size))
            nobody = np.full(self.size, np.nan)
            talked = heard_others and round_ > 0
            answers = ItemAnswers(
                round_, talked, totals, nobody, np.zeros(self.size), item.question.ends
            )
            (item.after if round_ else item.before)[condition] = answers
            self._tallies[key] = _Tally(totals, counts, answers)
        return self._tallies[key]

    def _add_answers(
        self, tally: _Tally, item: Item, entry: Entry, responses: Sequence[Response]
    ) -> None:
        agents, rows = self._populations[entry.phases[-1].agents]
        question = entry.settings.questions[item.asked]
        place = (question.choices or []).index(item.choice) if item.choice else None
        given = [each for each in responses if each.answer is not None]
        answered = rows[[each.agent for each in given]]
        values = [each.value if place is None else each.shares[place] for each in given]
        seed = self.seeds.index(entry.seed)
        np.add.at(tally.totals[seed], answered, values)
        np.add.at(tally.counts[seed], answered, 1)
        asked = np.array([each.agent for each in responses])
        asked = asked[respondents(question, agents)[asked]]
        tally.answers.weights[rows[asked]] = 1 if agents.weights is None else agents.weights[asked]
        real = agents.real_answers.get(item.asked)
        if real is not None and not tally.answers.round:
            real = real if place is None else np.where(np.isnan(real), np.nan, real == place)
            tally.answers.real[rows] = real


def _ratio(totals: Floats, counts: Floats | Ints) -> Floats:
    return np.divide(totals, counts, out=np.full(totals.shape, np.nan), where=counts > 0)


def _usable_runs(journal: Journal) -> list[Entry]:
    """Return the finished runs or, if there are none, the runs whose first answers are stored."""
    started = [entry for entry in journal.entries() if journal.played(entry.run)]
    return [entry for entry in started if entry.status == "done"] or started


def _levels(journal: Journal, entry: Entry, of_robustness: bool) -> Levels:
    """Return a run's swept values: either those of [robustness], or all the others."""
    robustness = journal.about.design.get("robustness") or {}
    return tuple(
        (key, value)
        for key, value in entry.swept.items()
        if (key in robustness) == of_robustness and not key.endswith(BEFORE_THE_FORK)
    )


def _ids(agents: Agents) -> Iterator[str]:
    """Yield each respondent's id. The agents of a group are numbered within that group."""
    if agents.ids:
        yield from agents.ids
        return
    seen: dict[str | None, int] = defaultdict(int)
    for group in agents.values("group"):
        seen[group] += 1
        yield f"{group} {seen[group]}"


def _askings(journal: Journal, entry: Entry) -> Mapping[int, dict[str, list[Response]]]:
    """Return a run's private answers by round and question: in round 0, and at the last asking.

    A control repeats the first answers of its run, so only its later answers are used.
    """
    settings = entry.settings
    found: dict[int, dict[str, list[Response]]] = defaultdict(dict)
    waiting = {name for name, question in settings.questions.items() if question.private}
    first = set(waiting) if entry.control == "none" else set()
    for round_ in range(settings.rounds if entry.status == "done" else 0, -1, -1):
        wanted = waiting if round_ else first
        if wanted:
            stored = grouped(journal.round(entry.run, round_).answers, lambda each: each.question)
            found[round_] = {name: same for name, same in stored.items() if name in wanted}
            waiting = waiting - stored.keys()
    return dict(reversed(found.items()))
