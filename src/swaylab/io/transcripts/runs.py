"""Split a table of answers into runs, and give each run its condition, attributes and truths."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import as_list, identifier, listed, lookalikes
from swaylab.io.graphs.records import natural
from swaylab.io.table import Table
from swaylab.io.text import json_or_none
from swaylab.io.transcripts.grid import TableAnswers, arrange, network_of
from swaylab.io.transcripts.records import FIELDS, OPTION_MARK, Layout, Transcript
from swaylab.io.transcripts.rounds import (
    columns_by_item,
    inferred_rounds,
    is_treatment,
    stated_rounds,
)
from swaylab.numerics.arrays import Floats
from swaylab.wording import count, option

_LARGEST_ESTIMATE = 1e150  # larger numbers would overflow when they are squared and summed
# The note for each thing that is counted while the runs are read.
_REMARKS = {
    "repeats": "Rows that repeat an earlier one exactly, and count once: {:,}.",
    "gaps": "Opinions that are absent or empty, and stay missing: {:,}.",
    "shifted": "Runs that start after round 0, and are renumbered from it: {:,}.",
    "revised": "Opinions that give way to their agent's last of the same round: {:,}.",
    "uneven": "Runs in which agents speak unevenly, and keep their opinion between turns: {:,}.",
    "renumbered": "Runs whose neighbours' ids differ from the agents' by a constant: {:,}.",
    "strangers": "Listed neighbours who have no row, and are left out: {:,}.",
}


def split_into_runs(table: Table, layout: Layout) -> tuple[list[Transcript], list[str]]:
    """Return a transcript for each run in a table, and notes on how the table was read."""
    run_names, agents, topics = (
        [identifier(cell) for cell in table.words(key, required=key in table.columns)]
        for key in ("run", "agent", "topic")
    )
    topics = [
        f"{topic}{OPTION_MARK}{choice}" if choice else topic
        for topic, choice in zip(topics, map(identifier, table.answers("option")), strict=True)
    ]
    for ids in (run_names, agents, topics):
        table.notes += lookalikes(dict.fromkeys(ids))
    runs = _runs_with_conditions(table, [name or "0" for name in run_names], agents)
    people = list(zip(runs, agents, strict=True))
    if layout.wide:
        answers, used = _wide_answers(table, layout, topics)
    else:
        answers, used = _long_answers(table, layout, list(zip(people, topics, strict=True)), topics)
    attributes = _attributes(table, layout, people, used)
    by_run = defaultdict(list)
    for at, row in enumerate(answers.row):
        by_run[runs[row]].append(at)
    order = {name: place for place, name in enumerate(natural({name for name, _ in by_run}))}
    names_repeat = len(by_run) > len(order)
    if names_repeat:
        table.notes.append("Rows of different conditions are kept in different runs.")
    models = table.answers("model")
    matrices = table.words("network")
    has_truth = layout.answered and "truth" in table.columns
    truths = _opinions(table, "truth", layout) if has_truth else None
    counts = Counter[str]()
    transcripts = []
    for (name, condition), places in sorted(by_run.items(), key=lambda pair: order[pair[0][0]]):
        run = arrange(table, answers, places, agents, counts)
        rows = dict.fromkeys(answers.row[at] for at in places)
        run.name = f"{condition} {name}" if names_repeat else name
        run.condition = condition
        run.model = " + ".join(sorted({models[row] for row in rows} - {""}))
        run.matrix = next((json_or_none(matrices[row]) for row in rows if matrices[row]), None)
        run.signals = run.signals if layout.signals else None
        if truths is not None:
            topic_rows = [(answers.topic[at], answers.row[at]) for at in places]
            run.truths = _truths_by_topic(table, truths, topic_rows)
        if "neighbours" in table.columns:
            neighbours = {agent: dict[str, None]() for agent in run.agents}
            for row in rows:
                neighbours[agents[row]] |= dict.fromkeys(as_list(table.columns["neighbours"][row]))
            run.ties = network_of(neighbours, run.name, counts)
        first_row = {agents[row]: row for row in reversed(rows)}
        run.attributes = {
            title: [cells[first_row[agent]] for agent in run.agents]
            for title, cells in attributes.items()
        }
        silent = np.equal(run.texts, np.array(None))
        gaps = silent if layout.scored else np.isnan(run.opinions)
        counts["uneven"] += run.uneven
        counts["gaps"] += int(np.sum(gaps & ~silent if run.uneven else gaps))
        transcripts.append(_as_shares(run, layout.options) if layout.options else run)
    remarks = [text.format(counts[key]) for key, text in _REMARKS.items() if counts[key]]
    return transcripts, table.notes + remarks


def _runs_with_conditions(
    table: Table, names: list[str], agents: list[str]
) -> list[tuple[str, str]]:
    """Return each row's run and condition. A model or treatment that sets runs apart counts."""
    labels = table.answers("condition")
    unnamed = "condition" not in table.columns
    for column in table.columns:
        if not (column == "model" or (unnamed and is_treatment(table.title(column)))):
            continue
        cells = table.answers(column)
        runs = list(zip(names, labels, strict=True))
        within_runs = len(set(zip(runs, cells, strict=True))) > len(set(runs))
        people = set(zip(runs, agents, strict=True))
        repeated = len(set(zip(runs, agents, cells, strict=True))) > len(people)
        apart = len(set(zip(labels, cells, strict=True))) > len(set(labels))
        if apart and all(cells) and (not within_runs or (column == "model" and repeated)):
            labels = [", ".join(filter(None, pair)) for pair in zip(labels, cells, strict=True)]
            table.notes.append(f"Each value of {table.title(column)} is a condition.")
        elif within_runs and not repeated and column != "model":
            title = table.title(column)
            table.notes.append(
                f"Agents of every {title} share a run. To part them, add "
                f"{option('field', f'condition={title}')}."
            )
    return list(zip(names, labels, strict=True))


def _attributes(
    table: Table, layout: Layout, people: Sequence[object], used: Sequence[str]
) -> dict[str, list[str]]:
    """Return the group and the other columns that are to be stored, with a cell for each row."""
    taken = [name for name in FIELDS if name != "truth" or layout.answered]
    spare = [column for column in table.columns if column not in (*taken, *used)]
    # Keeping "text" only lets the page show the texts, which are no attribute.
    named = [title for title in layout.keep if title.lower() != "text"]
    # A simulation's log gives each agent's kind, which reveals nothing about any person.
    named += [table.title(column) for column in spare if column == "kind"]
    kept = table.kept(named, spare, option("keep")) + ["group"] * ("group" in table.columns)
    return _one_value_each(table, people, kept)


def _as_shares(transcript: Transcript, options: Sequence[str]) -> Transcript:
    """Return the transcript with a row for each option: 1 where it was chosen, and otherwise 0."""
    places = np.rint(transcript.opinions * (len(options) - 1)).repeat(len(options), axis=1)
    rows = np.tile(np.arange(len(options)), len(transcript.topics))[:, None]
    return replace(
        transcript,
        topics=[f"{topic}{OPTION_MARK}{name}" for topic in transcript.topics for name in options],
        opinions=np.where(np.isnan(places), np.nan, places == rows),
        texts=transcript.texts.repeat(len(options), axis=1),
        truths={k: options[round(v * (len(options) - 1))] for k, v in transcript.truths.items()},
    )


def _truths_by_topic(
    table: Table, truths: Floats, rows: Sequence[tuple[str, int]]
) -> dict[str, float]:
    """Return one run's truth for each topic. Any one of a topic's rows may give that truth."""
    found: dict[str, float] = {}
    for topic, row in rows:
        if not math.isnan(truths[row]) and found.setdefault(topic, truths[row]) != truths[row]:
            raise table.error(
                row,
                f"the truth is {truths[row]:g}, and {found[topic]:g} in an earlier row of this "
                "run. Name the column that tells the questions apart: "
                f"{option('field', 'topic=COLUMN')}.",
            )
    lacking = {topic: table.places[row] for topic, row in reversed(rows) if topic not in found}
    table.notes += [
        f"{place}: there is no truth, so no error is measured." for place in lacking.values()
    ]
    return {topic: float(truth) for topic, truth in found.items()}


def _opinions(table: Table, column: str, layout: Layout) -> Floats:
    if layout.estimates:
        return table.numbers(column, -_LARGEST_ESTIMATE, _LARGEST_ESTIMATE, of_opinions=True)
    if layout.options:
        advice = f"List them all with {option('options')}, and others with {option('missing')}."
    else:
        advice = (
            f"State the scale with {option('scale', 'LOW HIGH')}, or its words in order with "
            f"{option('answers')}; and what stands for no answer with {option('missing')}."
        )
    return table.opinions(column, layout.scale, advice)


def _signals(table: Table, layout: Layout, rounds: int) -> tuple[Floats, list[str]]:
    """Return the means that were shown, round after round in one array, and their columns."""
    columns = [table.find(title, option("signals")) for title in layout.signals]
    if columns and len(columns) not in (max(rounds - 1, 1), rounds):
        raise InputError(
            f"{option('signals')}: give {count(max(rounds - 1, 1), 'column')}, for what was shown "
            "after each round, of one item."
        )
    numeric = replace(table, worded=())  # a mean of answers in words is a number
    shown = [_opinions(numeric, column, layout) for column in columns]
    return np.concatenate(shown + [np.full(len(table), np.nan)] * (rounds - len(shown))), columns


def _long_answers(
    table: Table, layout: Layout, speakers: Sequence[Hashable], topics: Sequence[str]
) -> tuple[TableAnswers, list[str]]:
    """Return the answers of a table with a row for each answer, and any other columns used."""
    opinions = np.full(len(table), np.nan)
    if not layout.scored:
        opinions = _opinions(table, "opinion", layout)
    texts = table.columns.get("text", [""] * len(table))
    said = [bool(text.strip()) for text in texts] if layout.scored else ~np.isnan(opinions)
    if "round" in table.columns:
        order = [value for given in layout.rounds for value in given]
        rounds = stated_rounds(table, order, speakers, said)
        used = list[str]()
    else:
        rounds, used = inferred_rounds(table, speakers, said)
    rows = [row for row, at in enumerate(rounds) if at >= 0]
    signals, shown = _signals(table, layout, 1)
    return TableAnswers(
        rows,
        [rounds[row] for row in rows],
        [topics[row] for row in rows],
        opinions[rows],
        [texts[row] for row in rows],
        signals[rows],
        turns="round" not in table.columns and not used,
    ), used + shown


def _wide_answers(
    table: Table, layout: Layout, named: Sequence[str]
) -> tuple[TableAnswers, list[str]]:
    """Return the answers of a panel with a column for each round, and the columns that were used.

    An item is named after its row's topic, or else after its first column.
    """
    items = [
        columns for given in layout.rounds for columns in columns_by_item(table, given, FIELDS)
    ]
    used = [column for columns in items for column in columns]
    if len(set(map(len, items))) > 1 or len(set(used)) < len(used):
        raise InputError(
            f"{option('rounds')}: give every item as many rounds, and name no column twice."
        )
    size = len(table)
    opinions = np.concatenate([_opinions(table, column, layout) for column in used])
    rounds = np.tile(np.arange(len(items[0])), len(items)).repeat(size).tolist()
    topics = []
    for columns in items:
        title = table.title(columns[0])
        own = [f"{topic} {title}" if topic and items[1:] else topic or title for topic in named]
        topics += own * len(columns)
    signals, shown = _signals(table, layout, len(used))
    if shown and items[1:]:
        raise InputError(f"{option('signals')} is for a table of one item, or with a topic column.")
    rows = list(range(size)) * len(used)
    return TableAnswers(rows, rounds, topics, opinions, [""] * len(opinions), signals), used + shown


def _one_value_each(
    table: Table, people: Sequence[object], columns: list[str]
) -> dict[str, list[str]]:
    """Return the columns that have one value for each agent, filled in on all the agent's rows."""
    kept = {}
    varying = []
    for column in columns:
        cells = table.answers(column)
        given = {pair for pair in zip(people, cells, strict=True) if pair[1]}
        values = dict(given)
        if len(values) < len(given):
            varying.append(table.title(column))
        else:
            title = column if column.strip() == "group" else table.title(column)
            kept[title] = [values.get(each, "") for each in people]
    if varying:
        table.notes.append(
            f"These columns differ within an agent, and are left out: {listed(varying)}."
        )
    return kept
