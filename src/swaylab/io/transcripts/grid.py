"""Arrange one run's answers by round, topic and agent, and read who met or heard whom."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from swaylab.errors import InputError
from swaylab.io.cells import as_list
from swaylab.io.graphs.records import natural
from swaylab.io.table import Table
from swaylab.io.transcripts.records import Transcript
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.wording import option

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
