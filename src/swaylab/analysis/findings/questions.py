"""The finding on a study's questions: private answers, and a coder's ratings of messages."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure
from swaylab.analysis.measures.outcomes import OVERALL
from swaylab.analysis.phrases import Phrases, question_words
from swaylab.analysis.section import Section, joined, labelled, point, some
from swaylab.analysis.stats.cells import RunGroup, column
from swaylab.numerics.arrays import Floats
from swaylab.sim.log import Response
from swaylab.spec.registry import ANALYSES, register
from swaylab.spec.templates import Question

_ASKED = "answers_asked"
_MISSING = "answers_missing"
_PANELS = 12


class _Series(NamedTuple):
    """A _Series holds the answers to a question as numbers, or the probabilities of one choice."""

    name: str  # "question", or "question.choice"
    question: Question
    by_round: dict[int, list[tuple[int, float]]]  # pairs of an agent and its answer


def _responses(history: History, name: str, question: Question) -> dict[int, list[Response]]:
    """Return the answers by round. A confederate counts only if its own group was asked."""
    confederates = history.run.phases[-1].agents.confederates
    counted = history.counted
    if question.group is not None and history.whole:
        counted = counted | confederates
    found = {
        round_: [each for each in answers if each.question == name and counted[each.agent]]
        for round_, answers in enumerate(history.answers)
    }
    return {round_: answers for round_, answers in found.items() if answers}


def _series(history: History) -> Iterator[_Series]:
    """Yield each question's answers. They are kept with the first measured row of a topic.

    A survey's private answers are left out, because they are estimated over respondents.
    """
    if not history.leads_topic:
        return
    for name, question in history.run.settings.questions.items():
        if question.private and history.run.settings.is_survey:
            continue
        responses = _responses(history, name, question)
        for place, choice in enumerate(question.choices or [""]) if responses else ():
            by_round = {
                round_: [
                    (each.agent, each.shares[place] if choice else each.value)
                    for each in answers
                    if each.answer is not None and len(each.shares) == len(question.choices or ())
                ]
                for round_, answers in responses.items()
            }
            yield _Series(f"{name}.{choice}" if choice else name, question, by_round)


def _mean(answers: Sequence[tuple[int, float]]) -> float:
    return sum(value for _, value in answers) / len(answers) if answers else math.nan


def _ends(series: _Series, last: int) -> dict[str, float]:
    """Return the first and final mean answers. Private answers use the same agents at both ends."""
    rounds = sorted(series.by_round)
    first, final = series.by_round[rounds[0]], series.by_round[rounds[-1]]
    if not series.question.private:
        every = [each for answers in series.by_round.values() for each in answers]
        return {"first": _mean(first), "final": _mean(final), "overall": _mean(every)}
    if len(rounds) == 1:
        return {"first" if rounds == [0] and last else "final": _mean(first)}
    both = dict(first).keys() & dict(final).keys()
    ends = ([each for each in end if each[0] in both] for end in (first, final))
    return dict(zip(("first", "final"), map(_mean, ends), strict=True))


@register("questions")
class Questions(Analysis):
    """Questions averages the answers to each question at its first and its last asking."""

    position = 27
    needs_topic = False
    in_surveys = True
    counts_committed = False

    @classmethod
    def owns(cls, measure: str) -> bool:
        """Return whether a measure is named as an answer is, and belongs to no other analysis."""
        others = (kind for kind in ANALYSES.values() if measure in kind.measures)
        return measure.startswith(("first_", "final_", OVERALL)) and not any(others)

    def of_part(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return each question's mean answer, or its shares, at the first and the last asking."""
        return {
            f"{end}_{series.name}": value
            for series in _series(history)
            for end, value in _ends(series, len(history.answers) - 1).items()
        }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return the mean answers, with the numbers of answers asked for and missing."""
        values = dict(self.of_part(history))
        every = [each for answers in history.answers for each in answers] if values else []
        missing = sum(each.answer is None for each in every)
        return values | ({_ASKED: len(every), _MISSING: missing} if every else {})

    def defines(self, history: History) -> Mapping[str, Measure]:
        """Return the definitions. Of two choices, the second is not compared, being a mirror."""
        defined = {
            name: Measure("number of answers", 0, compared=False) for name in (_ASKED, _MISSING)
        }
        for name, question, _ in _series(history):
            asked, _, choice = name.partition(".")
            low, high = question.ends
            rated = f"answer to {asked} ({low:g} to {high:g})"
            what = f"share of “{choice}” on {asked}" if choice else rated
            mirror = choice and question.choices and question.choices[1:] == [choice]
            measure = Measure(what, low, high, compared=False, percent=bool(choice))
            stands_for = "final_mean" if question.opinion else None
            leading = measure._replace(compared=not mirror)
            defined[f"first_{name}"] = measure._replace(description=f"first {what}")
            final = leading if question.private else measure
            defined[f"final_{name}"] = final._replace(
                description=f"final {what}", start=f"first_{name}", same_as=stands_for
            )
            defined[f"overall_{name}"] = leading
        return defined if len(defined) > 2 else {}

    def by_round(self, history: History) -> Mapping[str, Floats]:
        """Return each question's mean answer by round, with NaN where it was not asked."""
        rounds = range(len(history.answers))
        return {
            f"question {series.name}": np.array([_mean(series.by_round.get(r, ())) for r in rounds])
            for series in _series(history)
        }

    def applies(self, observed: StudyMeasures) -> bool:
        return any(_ASKED in run.values for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("questions", "Answers to the questions")
        words = observed.words
        leading = set(observed.comparison.focus.values())
        sentences: list[tuple[bool, str]] = []
        points = []
        for cell in (cell for cell in observed.cells if cell[_ASKED].runs):
            for name, question in cell.first.settings.questions.items():
                series = [f"{name}.{choice}" for choice in question.choices or ()] or [name]
                series = [s for s in series if any(f"question {s}" in r.courses for r in cell.runs)]
                for each in series:
                    ends = {end: cell[f"{end}_{each}"] for end in ("first", "final", "overall")}
                    section.rows.append(cell.row(question=each, **ends))
                    points += _points(cell, each, _panel(each, observed))
                shown = series[: 1 if len(series) == 2 else None]
                said = joined(_answer_clause(cell, each, question, words) for each in shown)
                if said:
                    sentences.append((f"final_{series[0]}" in leading, cell.says(f"{said}.")))
        section.sentences = some([text for _, text in sorted(sentences, key=lambda each: each[0])])
        section.aside = all(led for led, _ in sentences)
        asked, missing = (int(np.nansum([r[n] for r in observed.runs])) for n in (_ASKED, _MISSING))
        if missing:
            section.warnings.append(f"{missing:,} of {asked:,} answers are missing and left out.")
        panels = list(dict.fromkeys(each["panel"] for each in points))[:_PANELS]
        section.chart("answers", [each for each in points if each["panel"] in panels])
        section.method = _method(observed)
        return section


def _method(observed: StudyMeasures) -> str:
    private = {q.private for run in observed.runs for q in run.settings.questions.values()}
    how = {
        True: "Each private question was put to the agent's own model, with the agent's own "
        "context, and did not appear in any later prompt.",
        False: "Questions about messages were answered by a model that read each message.",
    }
    scoring = (
        "Answers were weighted by their token probabilities where the model gave these. An "
        "unclear answer was requested again, and was counted as missing if it stayed unclear."
    )
    return " ".join([*(text for kind, text in how.items() if kind in private), scoring])


def _answer_clause(cell: RunGroup, name: str, question: Question, words: Phrases) -> str:
    what = words.measure(f"overall_{name}")
    if not question.private:
        overall = words.of(cell, OVERALL + name)
        return f"the coder's {what} was {overall} over all rounds"
    first, final = f"first_{name}", f"final_{name}"
    early = f" {words.measured_early(final)}".rstrip()
    if not (cell[first].runs or cell[final].runs):
        return f"the {what} is not known, because no answer could be read"
    if not (cell[first].runs and cell[final].runs):
        only = final if cell[final].runs else first
        when = early if only == final else " at the start"
        return f"the {what} was {words.of(cell, only)}{when}"
    began = words.mean(cell, first)
    return f"the {what} went from {began} to {words.of(cell, final)}{early}"


def _panel(series: str, observed: StudyMeasures) -> str:
    """Return the title of a series' plot: what the numbers are, and the question's own words."""
    every = {id(run.settings): run.settings for run in observed.runs}.values()
    asked = question_words(series.partition(".")[0], every)
    what = labelled("", observed.words.measure(OVERALL + series))
    return f"{what}: {asked}" if asked else what


def _points(cell: RunGroup, name: str, panel: str) -> list[dict[str, object]]:
    asked = cell.where(lambda run: f"question {name}" in run.courses)
    series, final = f"question {name}", f"final_{name}"
    points = []
    for round_, found in enumerate(asked.course(series, final)):
        values = [run.courses[series][round_] for run in asked.runs]
        if np.allclose(values, column(asked.runs, final), equal_nan=True):
            found = asked[final]
        where = {"panel": panel, "series": cell.name, "round": round_}
        points += [where | point(found)] if found.runs else []
    return points
