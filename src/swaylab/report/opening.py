"""The lists with which a page opens: a survey's ranked messages, who gave way, and the tasks.

Each list is given as text that is ready to be shown, with the run that each row leads to.
"""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from swaylab.analysis.compare.survey import best_source, quantities, ranking
from swaylab.analysis.findings.accuracy import graded_answers
from swaylab.analysis.measures.history import StoredRounds
from swaylab.analysis.measures.influence import RunInfluence, influence_of
from swaylab.analysis.measures.survey import (
    COMBINED,
    PEOPLE,
    SIMULATED,
    Condition,
    Item,
    SurveyAnswers,
    is_survey,
)
from swaylab.analysis.section import joined, shortened
from swaylab.analysis.stats.estimates import Estimate
from swaylab.numerics.arrays import Floats
from swaylab.numerics.options import leaders
from swaylab.report.detail import cut, page_name
from swaylab.report.sharing import PublicView
from swaylab.report.values import question_words
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.records import Run
from swaylab.spec.topics import blocks
from swaylab.spec.topics.forms import TopicForm

Row = dict[str, Any]
_MOST_RUNS = 2000  # that are looked at
_MOST_ROWS = 2000  # of one list
_MOST_ANSWERS = 4  # that a tally names
_ENDS = ("first", "final")
_LONGEST_QUESTION = 300  # characters
# What can become of a task, in the order in which the tasks are listed.
_OUTCOMES = (
    *("from right to wrong", "from tied to wrong", "from right to tied"),
    *("from wrong to right", "from tied to right", "from wrong to tied"),
    *("stayed wrong", "stayed tied", "stayed right"),
    *("moved away", "moved closer", "did not move", "no answer"),
)
_SOURCES = {SIMULATED: "Simulated", PEOPLE: "Real people", COMBINED: "Corrected by real people"}


def opening_lists(journal: Journal, public: PublicView) -> dict[str, Any]:
    """Return the lists that apply to a results folder. A list that does not apply is empty."""
    if is_survey(journal):
        return {"ranked": _ranked(journal, public), "tasks": [], "switches": [], "unread": 0}
    entries = [
        entry
        for entry in journal.entries()
        if entry.status == "done"
        and (entry.settings.log or any(t.truth is not None for t in entry.settings.discussed))
    ]
    tasks: list[Row] = []
    switches: list[Row] = []
    for entry in entries[:_MOST_RUNS]:
        run = journal.load(entry)
        where = {"run": entry.run} | run_labels(entry, public)
        if not entry.settings.log:
            asked = entry.task or run.phases[0].agents.llm_agents.any()
            tasks += [where | row for row in _graded(journal, run, public)] if asked else []
        elif audit := influence_of(journal, run, journal.played(run.id)):
            switches += [where | row for row in _switches(run, audit)]
            tasks += [where | _audited(entry, audit, public)] * (audit.truth is not None)
    tasks.sort(key=lambda row: _OUTCOMES.index(row["outcome"]))
    switches.sort(key=lambda row: not row["wrong"])
    return {
        "ranked": [],
        "tasks": tasks[:_MOST_ROWS],
        "switches": switches[:_MOST_ROWS],
        "unread": len(entries[_MOST_RUNS:]),
        "cut": max(len(tasks), len(switches)) > _MOST_ROWS,
    }


def run_labels(entry: Entry, public: PublicView) -> Row:
    """Return the condition, the task and the seed by which the page names a run."""
    return {
        "condition": condition_name(entry, public),
        "task": _task_name(entry, public),
        "seed": None if entry.settings.imported else entry.seed,
    }


def condition_name(entry: Entry, public: PublicView) -> str:
    """Return the name of a run's condition. It is empty for a study's only or plain condition."""
    return "" if entry.condition == "all" else cut(shortened(public.label(entry.condition)), 200)


def _task_name(entry: Entry, public: PublicView) -> str:
    """Return the name of a run's task or conversation, or an empty text if it has none."""
    name = entry.values["name"] if entry.settings.log else entry.task and f"task {entry.task}"
    return cut(public.prose(name or ""), 80)


# Tasks


def _graded(journal: Journal, run: Run, public: PublicView) -> Iterable[Row]:
    """Yield the first and final answers on each topic of a run that has a right answer."""
    stored = StoredRounds(journal, run, journal.played(run.id))
    counted = ~run.phases[-1].agents.confederates
    by_error = (journal.about.design.get("outcome") or "").endswith("error")
    for topic, rows in enumerate(blocks(run.topics)):
        form = run.topics[rows.start].form
        if form.truth is None:
            continue
        spoke = None if stored.spoke is None else stored.spoke[:, rows.start]
        ends = graded_answers(
            stored.opinions[:, rows], stored.end()[rows], spoke, counted, stored.llm_agents
        )
        right = [form.correct(each).any() for each in ends]
        truth = form.truth if form.choices else form.show([form.truth])
        text = form.choices.get(truth, truth)
        row = {
            "topic": topic,
            "question": "" if run.settings.imported else _question(form.question, public),
            "truth": truth if text in (truth, f"({truth})") else cut(f"{truth}: {text}", 120),
            "lost": bool(right[0] and not right[1]),
        }
        if by_error and not form.choices:
            yield row | _errors(form, ends)
        else:
            answers = [_answers(form, each) for each in ends]
            yield row | _votes(answers, list(map(form.majority_correct, ends)))


def _audited(entry: Entry, audit: RunInfluence, public: PublicView) -> Row:
    """Return the first and final answers in one conversation of a log."""
    ends = "first", "last"
    votes = _votes(list(map(audit.answers, ends)), list(map(audit.vote, ends)))
    question = _question(entry.values.get("question"), public)
    return {"topic": 0, "question": question, "truth": audit.truth, "lost": audit.lost} | votes


def _question(text: str | None, public: PublicView) -> str:
    text = public.message(text or "")
    return text[:_LONGEST_QUESTION] + "…" * bool(text[_LONGEST_QUESTION:])


def _answers(form: TopicForm, opinions: Floats) -> list[str | None]:
    """Return each agent's answer as text, from opinions with the shape (rows, agents)."""
    ties = (leaders(opinions).sum(axis=0) > 1).tolist()
    return [
        None if np.isnan(values[0]) else "undecided" if tied else form.show(values)
        for values, tied in zip(opinions.T.tolist(), ties, strict=True)
    ]


def _votes(answers: Sequence[Sequence[str | None]], credits: Sequence[float]) -> Row:
    """Return a task's first and final tally, and what became of the task.

    Args:
        answers: Each agent's first answer, and then each agent's final answer.
        credits: How right each of the two votes was, from 0 to 1. A tie counts as partly right.
    """
    before, after = grades = ["right" if c == 1 else "tied" if c else "wrong" for c in credits]
    outcome = f"stayed {after}" if before == after else f"from {before} to {after}"
    row: Row = {"outcome": outcome if any(map(any, answers)) else "no answer"}
    for end, given, grade in zip(_ENDS, answers, grades, strict=True):
        ranked = Counter(answer or "no answer" for answer in given).most_common()
        named = [f"{cut(answer, 60)}\u00a0({votes:,})" for answer, votes in ranked[:_MOST_ANSWERS]]
        row |= {end: ", ".join(named + ["…"] * bool(ranked[_MOST_ANSWERS:])), f"{end}Grade": grade}
    return row | {"wrong": after != "right"}


def _errors(form: TopicForm, estimates: Sequence[Floats]) -> Row:
    """Return the means of a crowd's first and final estimates, and whether the mean came closer."""
    row: Row = {"lost": False, "outcome": "no answer"}
    errors = []
    for end, given in zip(_ENDS, estimates, strict=True):
        if found := form.errors(given):
            errors.append(found["error"])
            row[end] = f"mean {_short(float(np.nanmean(given)))}"
            row[f"{end}Grade"] = f"off by {_short(found['error'])}"
    if errors[1:]:
        moved = "moved away" if errors[1] > errors[0] else "moved closer"
        row["outcome"] = "did not move" if math.isclose(*errors) else moved
    return row | {"wrong": row["outcome"] in ("moved away", "no answer")}


def _short(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 1000 else f"{number:.4g}"


# Who gave way


def _switches(run: Run, audit: RunInfluence) -> Iterable[Row]:
    """Yield each time that an agent changed to an answer that it had heard from a peer."""
    for before, said, followed in audit.concessions:
        grades = {before: "from right to wrong", said.answer: "from wrong to right"}
        yield {
            "agent": page_name(run, said.speaker),
            "id": cut(run.shown_as(said.speaker), 80),
            "round": said.round,
            "heardIn": followed[-1].round,
            "message": said.id,
            "from": cut(before, 60),
            "to": cut(said.answer, 60),
            "following": joined(page_name(run, each.speaker) for each in followed),
            "outcome": audit.truth and grades.get(audit.truth, "from wrong to wrong"),
            "wrong": before == audit.truth,
        }


# A survey's ranked messages


def _ranked(journal: Journal, public: PublicView) -> list[Row]:
    """Return each item of a survey, with its conditions from the highest mean down."""
    entries = {entry.condition: entry for entry in reversed(journal.entries())}
    found: list[Row] = []
    room = _MOST_ROWS
    for item in SurveyAnswers([journal]).items:
        ranks = ranking(item, later=False) or ranking(item, later=True)
        order = dict.fromkeys([*ranks, *item.before, *item.after])
        means = {title: quantities(item, False, source) for source, title in _SOURCES.items()}
        last = max((each.round for each in item.after.values()), default=0)
        means[f"Simulated, in round {last}"] = quantities(item, later=True)
        means = {title: each for title, each in means.items() if each}
        if not means or (room := room - len(order)) < 0:
            continue
        rows = [
            {
                "rank": place + 1 if condition in ranks else None,
                "condition": cut(public.label(condition.name), 200),
                "message": _message(item, condition, entry, public),
                "run": entry and entry.run,
                "means": [
                    _mean(item, each[condition].estimate) if condition in each else None
                    for each in means.values()
                ],
            }
            for place, condition in enumerate(order)
            for entry in [_entry_of(condition, entries)]
        ]
        ends = "from {:g} to {:g}".format(*item.question.ends)
        what = f"the share who chose “{item.choice}”" if item.choice else f"the mean answer, {ends}"
        by = _SOURCES[best_source(item)]
        found.append(
            {"name": cut(item.name, 200), "what": cut(what, 300), "rows": rows}
            | {"sources": list(means), "rankedBy": by if by in means else next(iter(means))}
        )
    return found


def _entry_of(condition: Condition, entries: dict[str, Entry]) -> Entry | None:
    """Return a run of a condition, given a run for each label. Variants share one condition."""
    alike = (e for e in entries.values() if set(condition.levels) <= set(e.swept.items()))
    return entries.get(condition.label) or next(alike, None)


def _message(item: Item, condition: Condition, entry: Entry | None, public: PublicView) -> str:
    """Return any text that a condition sets, such as a prompt, followed by the item's question."""
    if entry is None or entry.settings.imported:
        return ""
    question = entry.settings.questions.get(item.asked, item.question)
    swept = (entry.values.get(key) for key, _ in condition.levels)
    texts = [each for each in swept if isinstance(each, str) and " " in each]
    texts = [each for each in texts if each not in (question.text, condition.name)]
    texts.append(question_words(question, entry.settings.held[0]))
    return cut(public.message("\n".join(texts)), 1000)


def _mean(item: Item, found: Estimate) -> Row:
    """Return a mean and its 95% interval as text, with the number of people behind the mean."""
    digits = ".0%" if item.choice else ",.2f"
    interval = "" if np.isnan(found.low) else f"[{found.low:{digits}}, {found.high:{digits}}]"
    return {"mean": format(found.mean, digits), "interval": interval, "n": found.runs}
