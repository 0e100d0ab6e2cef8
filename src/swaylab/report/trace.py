"""The findings of `trace`: how an argument spread, and who raised and repeated each idea."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.findings.arguments import NO_EFFECT, summary, told
from swaylab.analysis.measures.spread import spreads
from swaylab.analysis.section import Findings, Section, called, grouped, joined
from swaylab.errors import InputError
from swaylab.report.tables.population import knowledge
from swaylab.report.tables.rounds import heard
from swaylab.report.tables.view import View
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.spec.checks import require
from swaylab.wording import count, either, option

_MOST_PASSES = 60  # that are printed
_MOST_ORIGINS = 5


def trace(journal: Journal, name: str, number: int | None) -> Findings:
    """Return how one argument spread through one run.

    Args:
        journal: The results folder.
        name: The argument's name.
        number: The run. By default, the first run that has arguments.
    """
    runs = (journal.load(entry) for entry in journal.entries(number) if journal.played(entry.run))
    run = next((run for run in runs if run.arguments), None)
    if run is None:
        raise InputError(f"{journal.folder} has no stored run with arguments to trace.")
    names = [argument.name for argument in run.arguments]
    require(name, names, option("argument"), "argument")
    place = names.index(name)
    argument = run.arguments[place]
    spread = spreads(journal, run, [name], ids=True)[place]
    notes = [f"“{argument.text}”"] if argument.text else []
    stand_in = channel_of(run.settings.channel).stand_in(run.settings.channel)
    if stand_in:
        notes.append(stand_in.notice)
    if number is None and (others := len(journal.entries()) - 1):
        notes.append(f"There are {others:,} other runs; choose one with {option('run')}.")
    counted = int((~run.phases[-1].agents.confederates).sum())
    reach = Section("reach", "How far the argument spread", [summary(name, spread, counted)])
    reach.sentences += [
        f"It came from {called(speaker)}, who made it in round {round_} without having heard it."
        for round_, speaker in spread.origins[:_MOST_ORIGINS]
    ]
    reach.sentences += [NO_EFFECT] if spread.passes else []
    counts = zip(*(each.tolist() for each in spread[:3]), strict=True)
    reach.rows = [
        {"round": round_, "knew": knew, "reached": reached, "said": said}
        for round_, (knew, reached, said) in enumerate(counts)
    ]
    passes = Section("passes", "Who passed it to whom")
    passes.sentences = told(
        spread.passes, _MOST_PASSES, either("--json lists all", "its `table` has all")
    ) or ["Nobody learned it."]
    passes.details["passes"] = [each._asdict() for each in spread.passes]
    view = View(journal, run, None, None)
    return Findings(f"“{name}” in run {run.id}", notes, [reach, passes, _holders(view, place)])


def _holders(view: View, number: int) -> Section:
    """Return a table of when each agent knew and made an argument, with the agent's opinions."""
    section = Section("agents", "Who knew it")
    argument = view.run.arguments[number]
    topic = argument.row
    option_ = view.run.topics[topic].option
    section.sentences += [f"Each opinion here is the support for {option_}."] if option_ else []
    place = {id_: at for at, id_ in enumerate(view.ids)}
    opinions = []
    said = []
    for round_ in view.rounds:
        record = view.journal.round(view.run.id, round_)
        opinions.append(record.opinion[topic].copy())
        read = record.messages.argument_read
        making = np.flatnonzero([] if read is None else read[topic] == number)
        said.append(set(record.messages.speakers(making).tolist()))
    for columns in knowledge(view):
        spans = pl.DataFrame(columns).filter(argument=argument.name)
        for agent, _, first, last, source in spans.rows():
            at = place[agent]
            # An agent can repeat an argument in the very meeting in which it hears the argument.
            before = first if source is None else first - 1
            rounds = [str(round_) for round_ in range(before, last + 1) if at in said[round_]]
            section.rows.append(
                {"agent": str(agent), "from_round": first, "to_round": last}
                | {"source": None if source is None else str(source), "said_in": " ".join(rounds)}
                | {
                    "opinion_before": float(opinions[before][at]),
                    "opinion_at_end": float(opinions[-1][at]),
                }
            )
    section.rows.sort(key=lambda row: row["from_round"])
    section.sentences += [] if section.rows else ["Nobody."]
    return section


Row = dict[str, Any]
_MOST_IDEAS = 12  # that are printed
_MOST_RUNS = 2  # that are printed for each idea
_MOST_NAMES = 5
_LONGEST_QUOTATION = 240  # characters


def idea_findings(
    journal: Journal, voiced: pl.DataFrame, title: str, notes: list[str], absent: Sequence[str]
) -> Findings:
    """Return who raised and who repeated each idea, the most widely voiced idea first.

    Args:
        journal: The results folder.
        voiced: The `ideas` table, with each message's `turn` (−1 outside meetings and chats), and
            with whether the task already `stated` the idea.
        title: The findings' title.
        notes: What a reader must know before any figure.
        absent: Sentences on what was not found.
    """
    rows = [
        row
        for (run,), of_run in voiced.sort("run", "round", "turn", "utterance")
        .partition_by("run", as_dict=True)
        .items()
        for row in _origins(journal, run, of_run)
    ]
    ideas = sorted(
        grouped(rows, lambda row: row["idea"]).values(),
        key=lambda runs: -sum(row["messages"] for row in runs),
    )
    several_runs = len(journal.entries()) > 1
    section = Section("ideas", "Who raised each idea, and who repeated it")
    section.sentences = [_describe(runs, several_runs) for runs in ideas[:_MOST_IDEAS]]
    if more := len(ideas[_MOST_IDEAS:]):
        section.sentences.append(f"There are {more:,} more, which are voiced less often.")
    section.sentences += absent
    section.details["ideas"] = [row for runs in ideas for row in runs]
    if rows:
        table = either(f"swaylab export {journal.folder} ideas", "results.ideas()")
        section.sentences += [
            "An agent raised an idea if it voiced the idea before it had heard the idea. An agent "
            "that repeated an idea may still have thought of the idea by itself.",
            f"For every message that voices an idea: {table}",
        ]
    return Findings(title, notes, [section])


def _origins(journal: Journal, run: int, voiced: pl.DataFrame) -> list[Row]:
    """Return a row for each idea of a run, whose messages are in the order they were spoken."""
    rows = []
    repeaters = _repeaters(journal, run, voiced)
    for idea, messages in grouped(voiced.to_dicts(), lambda message: message["idea"]).items():
        first = messages[0]
        agents = list(dict.fromkeys(message["agent"] for message in messages))
        repeated = {agent: first["stated"] or (idea, agent) in repeaters for agent in agents}
        rows.append(
            {
                "idea": idea,
                "run": run,
                "messages": len(messages),
                "stated_in_task": first["stated"],
                "raised_by": [agent for agent in agents if not repeated[agent]],
                "repeated_by": [agent for agent in agents if repeated[agent]],
                "first": {key: first[key] for key in ("utterance", "agent", "round", "text")},
            }
        )
    return rows


def _repeaters(journal: Journal, run: int, voiced: pl.DataFrame) -> set[tuple[str, str]]:
    """Return each idea and agent such that the agent heard the idea before first voicing it."""
    firsts = voiced.unique(["idea", "agent"], keep="first", maintain_order=True)
    (entry,) = journal.entries(run)
    if entry.settings.log and firsts["turn"][0] >= 0:  # in a chat, everyone hears everyone
        return set(
            firsts.filter(~pl.col("idea").is_first_distinct()).select("idea", "agent").rows()
        )
    sources = voiced.select("idea", "utterance", said_round="round", said_turn="turn")
    in_same_round = pl.col("said_turn").is_between(0, pl.col("turn"), closed="left")
    in_time = (pl.col("heard_round") <= pl.col("round")) & (
        (pl.col("said_round") < pl.col("round")) | in_same_round
    )
    repeaters: set[tuple[str, str]] = set()
    for columns in heard(View(journal, journal.load(entry), None, None)):
        deliveries = pl.DataFrame(columns).select(
            pl.col("utterance").cast(pl.Int64),
            agent=pl.col("listener").cast(pl.String),
            heard_round="round",
        )
        before = deliveries.join(sources, "utterance").join(firsts, ["idea", "agent"])
        repeaters.update(before.filter(in_time).select("idea", "agent").unique().rows())
    return repeaters


def _describe(runs: list[Row], several_runs: bool) -> str:
    """Return the sentences on one idea, given its row in each run that voices it."""
    messages = count(sum(row["messages"] for row in runs), "message")
    extent = f"{messages} in {count(len(runs), 'run')}" if several_runs else messages
    sentences = [f"{_quoted(runs[0]['idea'])} ({extent})."]
    for row in sorted(runs, key=lambda row: -row["messages"])[:_MOST_RUNS]:
        first, raisers, repeaters = row["first"], row["raised_by"], row["repeated_by"]
        origin = "the task or topic already states it"
        if raisers:
            words = "" if first["text"] == row["idea"] else f", with {_quoted(first['text'])}"
            origin = f"{called(raisers[0])} raised it in round {first['round']}{words}"
        sentences.append(
            f"In run {row['run']}, {origin}."
            if several_runs
            else f"{origin[0].upper()}{origin[1:]}."
        )
        if raisers[1:]:
            sentences.append(f"It was also raised independently by {_names(raisers[1:])}.")
        sentences.append(
            f"It was repeated by {_names(repeaters)}."
            if repeaters
            else "No other agent repeated it."
        )
    return " ".join(sentences)


def _names(agents: list[str]) -> str:
    others = [count(len(agents) - _MOST_NAMES, "other")] if agents[_MOST_NAMES:] else []
    return joined([*map(called, agents[:_MOST_NAMES]), *others])


def _quoted(text: str) -> str:
    return f"“{text[:_LONGEST_QUOTATION]}{'…' if text[_LONGEST_QUOTATION:] else ''}”"
