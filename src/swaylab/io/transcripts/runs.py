"""Splitting a table of answers into runs, each arranged by round, topic and agent."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.io.cells import as_list, identifier, listed, lookalikes
from swaylab.io.graphs.records import natural
from swaylab.io.table import Table
from swaylab.io.text import json_or_none
from swaylab.io.transcripts.records import FIELDS, OPTION_MARK, Layout, Transcript
from swaylab.io.transcripts.rounds import (
    columns_by_item,
    inferred_rounds,
    is_treatment,
    stated_rounds,
)
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.wording import count, option

_CELL_LIMIT = 50_000_000  # rounds × topics × agents, summed over the runs
_MATCHED = 0.7  # the least share of listed neighbours who are agents; the rest may have no row
_SHIFTS_TRIED = 20


class TableAnswers(NamedTuple):
    """TableAnswers are a table's opinions or texts, as parallel sequences."""

    row: Sequence[int]  # the row of the table that holds the answer
    round: Sequence[int]
    topic: Sequence[str]
    opinion: Floats
    text: Sequence[str]
    signal: Floats  # the mean that the agent was shown after answering
    turns: bool = False  # whether the rounds merely count each agent's turns


def arrange(
    table: Table,
    answers: TableAnswers,
    places: list[int],
    agent_of: list[str],
    counts: Counter[str],
) -> Transcript:
    """Return one run's answers as a transcript, which has no name or condition yet.

    Args:
        table: The table that the answers come from.
        answers: The answers of every run.
        places: The positions in `answers` that belong to this run.
        agent_of: The agent of each row of the table.
        counts: Tallies over all runs, for the notes and the size limit. This run is added.
    """
    agents = natural({agent_of[answers.row[at]] for at in places})
    topics = natural({answers.topic[at] for at in places})
    first, last = (pick(answers.round[at] for at in places) for pick in (min, max))
    shape = (last - first + 1, len(topics), len(agents))
    counts["cells"] += math.prod(shape)
    counts["shifted"] += first > 0
    meets = "partner" in table.columns
    takes_turns = meets or answers.turns
    if not takes_turns and counts["cells"] > max(_CELL_LIMIT // 100, 20 * len(answers.row)):
        raise InputError(f"{table.name}: its runs would be nearly all gaps. Check round and agent.")
    if counts["cells"] > _CELL_LIMIT:
        raise InputError(
            f"{table.name} has more than {_CELL_LIMIT:,} opinions, counting every agent in every "
            f"round. Import a part of it with {option('where')}."
        )
    agent_at, topic_at = ({key: i for i, key in enumerate(each)} for each in (agents, topics))

    def cell_of(at: int) -> tuple[int, int, int]:
        agent = agent_of[answers.row[at]]
        return answers.round[at] - first, topic_at[answers.topic[at]], agent_at[agent]

    cells = defaultdict(list)
    for at in places:
        cells[cell_of(at)].append(at)
    rounds = [answers.round[at] for at in places]
    chat = rounds == sorted(rounds) and min(map(len, cells.values())) == 1
    source = np.full(shape, -1)
    for cell, same in cells.items():
        source[cell] = _choose_answer(table, answers, same, chat, counts) if same[1:] else same[0]
    said = np.array([answers.text[at] if at >= 0 else None for at in source.flat], object)
    opinions, signals = (
        np.where(source < 0, np.nan, each[source]) for each in (answers.opinion, answers.signal)
    )
    found = Transcript(agents, topics, opinions, said.reshape(shape), signals=signals)
    found.uneven = takes_turns and bool((source < 0).any())
    if meets:
        pairs = []
        for at in places:
            round_, _, agent = cell_of(at)
            for partner in as_list(table.columns["partner"][answers.row[at]]):
                if partner not in agent_at:
                    raise table.error(
                        answers.row[at], f"the partner {partner!r} has no row in its run."
                    )
                pairs.append((round_, agent, agent_at[partner]))
        found.meetings = _meetings(pairs, len(opinions), len(agents))
    return found


def _choose_answer(
    table: Table, answers: TableAnswers, same: list[int], chat: bool, counts: Counter[str]
) -> int:
    """Return which of an agent's several answers in one round counts.

    In a `chat`, the last opinion counts. In any other table, answers that differ are refused.
    """
    different = {(repr(answers.opinion[at]), answers.text[at]): at for at in same}
    counts["repeats"] += len(same) - len(different)
    kept = sorted(different.values())
    if kept[1:] and not (chat and len({answers.text[at] for at in kept}) == len(kept)):
        raise table.error(
            answers.row[kept[1]],
            "this run, round and agent already have a different row at "
            f"{table.places[answers.row[kept[0]]]}. Keep one of them, or name the column that "
            f"tells them apart with {option('field', 'run=COLUMN')}.",
        )
    kept = [at for at in kept if not np.isnan(answers.opinion[at])] or kept
    counts["revised"] += len(kept) - 1
    return kept[-1]


def _meetings(pairs: Iterable[tuple[int, int, int]], rounds: int, agents: int) -> Ints:
    """Return each agent's meeting as (rounds, agents), from triples of round, agent and partner."""
    round_, agent, partner = np.array(list(pairs), int).reshape(-1, 3).T
    ends = (round_ * agents + agent, round_ * agents + partner)
    graph = sparse.csr_array((np.ones(len(round_)), ends), (rounds * agents,) * 2)
    labels = sparse.csgraph.connected_components(graph, directed=False)[1]
    met = (np.bincount(labels)[labels] > 1).reshape(rounds, agents)
    meetings = np.full((rounds, agents), -1, np.int32)
    for numbers, own, members in zip(meetings, labels.reshape(met.shape), met, strict=True):
        numbers[members] = np.unique(own[members], return_inverse=True)[1]
    return meetings


def network_of(lists: Mapping[str, Iterable[str]], run: str, counts: Counter[str]) -> Network:
    """Return the network in which each agent hears the neighbours that the agent lists.

    Args:
        lists: The neighbours' ids for every agent of the run, in the order of the agents.
        run: The run's name, for an error.
        counts: Tallies for the notes, to which any renumbering and unknown neighbours are added.
    """
    agents = list(lists)
    places = {agent: place for place, agent in enumerate(agents)}
    ties = [(agent, other) for agent, others in lists.items() for other in others]
    if ties and sum(other in places for _, other in ties) < _MATCHED * len(ties):
        ties = _shifted(ties, agents, run)
        counts["renumbered"] += 1
    kept = [(places[other], places[agent]) for agent, other in ties if other in places]
    counts["strangers"] += len(ties) - len(kept)
    sources, targets = np.array([(a, b) for a, b in set(kept) if a != b], int).reshape(-1, 2).T
    return Network.from_pairs(len(agents), sources, targets, None, True)


def _shifted(ties: list[tuple[str, str]], agents: Sequence[str], run: str) -> list[tuple[str, str]]:
    """Return the ties renumbered, if exactly one constant turns the listed ids into agents' ids."""
    listed = {other for _, other in ties}
    if all(map(str.isdecimal, {*listed, *agents})):
        pairs = {(int(agent), int(other)) for agent, other in ties}
        ids = set(map(int, agents))
        shifts = Counter(own - int(other) for other in listed for own in ids)

        def merit(shift: int) -> tuple[int, int]:
            mutual = sum((other + shift, agent - shift) in pairs for agent, other in pairs)
            return mutual, sum(other + shift in ids for _, other in pairs)

        *others, best = sorted((shift for shift, _ in shifts.most_common(_SHIFTS_TRIED)), key=merit)
        alone = not others or merit(best) > merit(others[-1])
        if alone and merit(best)[1] >= _MATCHED * len(pairs):
            return [(agent, str(int(other) + best)) for agent, other in ties]
    stranger = min(listed - set(agents))
    raise InputError(
        f"Run {run}: most of the neighbours listed, such as {stranger[:30]!r}, are none of its "
        "agents. List them by the ids in the column of agents."
    )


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
