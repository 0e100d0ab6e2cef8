"""Reading other people's runs: a long table, a wide panel, a chat log, or a folder of JSON."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.files.cells import heading, identifier, listed, lookalikes
from swaylab.files.nested import DOCUMENT
from swaylab.files.read import read_table
from swaylab.files.table import Scale, Table
from swaylab.networks.records import natural
from swaylab.study.checks import require

FIELDS = (
    "run",
    "round",
    "agent",
    "opinion",
    "text",
    "topic",
    "condition",
    "model",
    "network",
    "option",
    "group",
)
OPTION = "\x1f"  # between a topic and its option
_ROUND_LIMIT, _CELL_LIMIT = 100_000, 50_000_000
_OFF_SCALE = "State the scale with --scale LOW HIGH, and codes for no answer with --missing CODE."
_LACKING = "Say where it is with --field {}=COLUMN; or, if each round has a column, with --rounds."
_REMARKS = {
    "repeats": "{:,} rows repeat an earlier one exactly and count once.",
    "gaps": "{:,} opinions are absent or empty, and stay missing.",
    "shifted": "{:,} runs start after round 0; their first round now counts as 0.",
}


class Layout(NamedTuple):
    """How a file keeps its runs."""

    fields: Mapping[str, str] = {}
    scale: Scale = (0, 1)
    missing: Sequence[str] = ()
    rounds: Sequence[Sequence[str]] = ()  # of a wide panel: for each item, its column in each round
    scored: bool = False  # whether the text will be scored, so that no opinion is needed


@dataclass
class Transcript:
    """One run, as (rounds, topics, agents)."""

    name: str
    agents: list[str]
    topics: list[str]
    opinions: Floats
    texts: np.ndarray  # None where there is no row
    condition: str
    model: str
    matrix: Any = None  # an adjacency matrix found in its file
    described: dict[str, list[str]] = field(default_factory=dict)  # by agent: group and attributes


class _Answers(NamedTuple):
    """One for each opinion or text."""

    row: Sequence[int]
    round: Sequence[int]
    topic: Sequence[str]
    opinion: Floats
    text: Sequence[str]


def read_transcripts(path: Path, layout: Layout) -> tuple[list[Transcript], list[str]]:
    """The runs, and notes on what was made of them."""
    _check(path, layout)
    needed = [] if layout.rounds else ["agent", "text" if layout.scored else "opinion"]
    hoped = ["round", "agent", *(heading(title) for item in layout.rounds for title in item)]
    aliases = {"id": "agent", "agent_id": "agent"} if layout.rounds else {}
    table = read_table(
        path, needed, aliases | {DOCUMENT: "run"}, layout.fields, advice=_LACKING, hoped=hoped
    )
    table = replace(table, missing=layout.missing)
    if "agent" not in table.columns:
        table.columns["agent"] = list(map(str, range(len(table))))
        table.notes.append("Each row is one agent, numbered from 0 (see --field agent=COLUMN).")
    names = {
        key: [identifier(cell) for cell in table.words(key, required=key in table.columns)]
        for key in ("run", "agent", "topic")
    }
    options = list(map(identifier, table.answers("option")))
    names["topic"] = [
        f"{t}{OPTION}{o}" if o else t for t, o in zip(names["topic"], options, strict=True)
    ]
    table.notes += [note for cells in names.values() for note in lookalikes(dict.fromkeys(cells))]
    runs = [
        (run or "0", label)
        for run, label in zip(names["run"], table.answers("condition"), strict=True)
    ]
    answers, used = (
        _wide(table, layout) if layout.rounds else (_long(table, layout, runs, names), [])
    )
    people = list(zip(runs, names["agent"], strict=True))
    described = _described(
        table, people, [c for c in table.columns if c not in (*FIELDS[:-1], *used)]
    )
    found, counts = (
        grouped(range(len(answers.row)), lambda at: runs[answers.row[at]]),
        Counter[str](),
    )
    order = {name: place for place, name in enumerate(natural({run for run, _ in found}))}
    if shared := len(found) > len(order):
        table.notes.append("Rows of different conditions are kept in different runs.")
    models, matrices, transcripts = table.answers("model"), table.words("network"), []
    for (run, condition), places in sorted(found.items(), key=lambda pair: order[pair[0][0]]):
        each = _gridded(table, answers, places, names["agent"], counts)
        rows = dict.fromkeys(answers.row[at] for at in places)
        first = {names["agent"][row]: row for row in reversed(rows)}
        each.name, each.condition = f"{condition} {run}" if shared else run, condition
        each.model = " + ".join(sorted({models[row] for row in rows} - {""}))
        each.matrix = next((_matrix(matrices[row]) for row in rows if matrices[row]), None)
        each.described = {
            name: [cells[first[a]] for a in each.agents] for name, cells in described.items()
        }
        counts["gaps"] += int(
            np.sum(
                np.equal(each.texts, np.array(None)) if layout.scored else np.isnan(each.opinions)
            )
        )
        transcripts.append(each)
    return transcripts, table.notes + [
        text.format(counts[k]) for k, text in _REMARKS.items() if counts[k]
    ]


def _check(path: Path, layout: Layout) -> None:
    for name in layout.fields:
        require(name, FIELDS, "--field", "field")
    if not all(map(math.isfinite, layout.scale)) or layout.scale[0] == layout.scale[1]:
        raise InputError("--scale: give two different ends.")
    if layout.rounds and (
        layout.scored or layout.fields.keys() & {"round", "opinion", "topic", "option"}
    ):
        raise InputError(
            "--rounds gives the round, the topic and the opinion. Name no other source of them."
        )
    needed = ("agent", "text" if layout.scored else "opinion") if path.is_dir() else ()
    for name in (name for name in needed if name not in layout.fields):
        raise InputError(f"Say where each file keeps it, such as --field {name}=messages[].{name}")


def _matrix(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def _long(
    table: Table, layout: Layout, runs: Sequence[object], names: dict[str, list[str]]
) -> _Answers:
    opinions = np.full(len(table), np.nan)
    if not layout.scored:
        opinions = table.opinions("opinion", layout.scale, _OFF_SCALE)
    if "round" in table.columns:
        numbers = table.numbers("round", 0, _ROUND_LIMIT, required=True)
        for row in np.flatnonzero(numbers % 1)[:1]:
            raise table.error(row, f"round {numbers[row]:g} is not a whole number.")
        rounds = numbers.astype(int).tolist()
    else:
        rounds, turns = [], Counter[object]()
        for speaker in zip(runs, names["agent"], names["topic"], strict=True):
            rounds.append(turns[speaker])
            turns[speaker] += 1
        table.notes.append(
            "There is no `round`, so each agent's rows are counted in the file's order."
        )
    texts = table.columns.get("text", [""] * len(table))
    return _Answers(range(len(table)), rounds, names["topic"], opinions, texts)


def _wide(table: Table, layout: Layout) -> tuple[_Answers, list[str]]:
    """With the columns that it used. An item is named after its first column."""
    items = [columns for given in layout.rounds for columns in _items(table, given)]
    used = [column for columns in items for column in columns]
    if len(set(map(len, items))) > 1 or len(set(used)) < len(used):
        raise InputError("--rounds: give every item as many rounds, and name no column twice.")
    size = len(table)
    opinions = np.concatenate([table.opinions(column, layout.scale, _OFF_SCALE) for column in used])
    rounds = np.tile(np.arange(len(items[0])), len(items)).repeat(size).tolist()
    topics = [table.title(columns[0]) for columns in items for _ in range(len(columns) * size)]
    return _Answers(
        list(range(size)) * len(used), rounds, topics, opinions, [""] * len(opinions)
    ), used


def _items(table: Table, given: Sequence[str]) -> list[list[str]]:
    """With *, ? or […], the columns in which those stand for the same letters make one item."""
    if all(heading(title) in table.columns or not re.search(r"[*?\[]", title) for title in given):
        return [[table.find(title, "--rounds") for title in given]]
    rounds = []
    for pattern in given:
        parts = re.findall(r"\[\w(?:-?\w)*\]|.", pattern)
        for span in (
            span
            for span in re.findall(r"\w-\w", "".join(p for p in parts if p[1:]))
            if span[0] > span[2]
        ):
            raise InputError(f"--rounds: the range {span} runs backwards.")
        wild = "".join(
            {"*": "(.*)", "?": "(.)"}.get(p) or (f"({p})" if p[1:] else re.escape(p)) for p in parts
        )
        matches = (
            (re.fullmatch(wild, table.title(c), re.IGNORECASE), c)
            for c in table.columns
            if c not in FIELDS
        )
        rounds.append({tuple(map(str.lower, m.groups())): column for m, column in matches if m})
    for at, found in enumerate(rounds):  # Q* also fits Q1_post, which Q*_post is there for
        for other in (each for each in rounds if len(each) < len(found)):
            rounds[at] = {key: c for key, c in rounds[at].items() if c not in other.values()}
    keys = [key for key in rounds[0] if all(key in found for found in rounds)]
    if not keys:
        has = listed(map(table.title, table.columns))
        raise InputError(
            f"--rounds: no columns of {table.name} fit {' and '.join(given)}. It has: {has}."
        )
    if alone := [table.title(c) for found in rounds for key, c in found.items() if key not in keys]:
        table.notes.append(f"These columns are no item, since they lack a round: {listed(alone)}.")
    return [[found[key] for found in rounds] for key in keys]


def _described(table: Table, people: Sequence[object], columns: list[str]) -> dict[str, list[str]]:
    """By row. An attribute has one value for an agent, which any of its rows may give."""
    kept, varying = {}, []
    for column in columns:
        cells = table.answers(column)
        given = {pair for pair in zip(people, cells, strict=True) if pair[1]}
        if len(values := dict(given)) < len(given):
            varying.append(table.title(column))
        else:
            kept[column if column.strip() == "group" else table.title(column)] = [
                values.get(each, "") for each in people
            ]
    if attributes := [name for name in kept if name != "group"]:
        table.notes.append(f"These columns are kept as attributes: {listed(attributes)}.")
    if varying:
        table.notes.append(
            f"These columns differ within an agent, and are left out: {listed(varying)}."
        )
    return kept


def _gridded(
    table: Table, answers: _Answers, places: list[int], agent_of: list[str], counts: Counter[str]
) -> Transcript:
    agents = natural({agent_of[answers.row[at]] for at in places})
    topics = natural({answers.topic[at] for at in places})
    first, last = (pick(answers.round[at] for at in places) for pick in (min, max))
    shape = (last - first + 1, len(topics), len(agents))
    counts["cells"] += math.prod(shape)
    counts["shifted"] += first > 0
    if counts["cells"] > max(_CELL_LIMIT // 100, min(20 * len(answers.row), _CELL_LIMIT)):
        raise InputError(f"{table.name}: its runs would be nearly all gaps. Check round and agent.")
    source = np.full(shape, -1)
    agent_at, topic_at = ({key: i for i, key in enumerate(each)} for each in (agents, topics))
    for at in places:
        row = answers.row[at]
        cell = (answers.round[at] - first, topic_at[answers.topic[at]], agent_at[agent_of[row]])
        if (earlier := source[cell]) >= 0:
            same = np.array_equal(answers.opinion[earlier], answers.opinion[at], equal_nan=True)
            if not same or answers.text[earlier] != answers.text[at]:
                raise table.error(
                    row,
                    "this run, round and agent already have a different row at "
                    f"{table.places[answers.row[earlier]]}. Keep one of them, or name the "
                    "column that "
                    "tells them apart with --field run=COLUMN.",
                )
            counts["repeats"] += 1
        source[cell] = at
    said = np.array([answers.text[at] if at >= 0 else None for at in source.flat], object)
    opinions = np.where(source < 0, np.nan, answers.opinion[source])
    return Transcript("", agents, topics, opinions, said.reshape(shape), "", "")
