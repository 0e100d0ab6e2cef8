"""Reading other people's runs: a long table, a wide panel, a chat log, or a folder of JSON."""

import json
import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.errors import InputError
from swaylab.io.cells import heading, identifier, listed, lookalikes
from swaylab.io.graphs.records import natural
from swaylab.io.nested import DOCUMENT
from swaylab.io.read import read_table
from swaylab.io.table import Scale, Table
from swaylab.numerics.arrays import Floats
from swaylab.spec.checks import require
from swaylab.spec.values import ANY_NUMBER
from swaylab.wording import option
from swaylab.workflows import waves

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
    "truth",
)
OPTION = "\x1f"  # between a topic and its option
_CELL_LIMIT = 50_000_000
_REMARKS = {
    "repeats": "Rows that repeat an earlier one exactly, and count once: {:,}.",
    "gaps": "Opinions that are absent or empty, and stay missing: {:,}.",
    "shifted": "Runs that start after round 0, and are renumbered from it: {:,}.",
}


class Layout(NamedTuple):
    """How a file keeps its runs."""

    fields: Mapping[str, str] = {}
    scale: Scale = (0, 1)
    missing: Sequence[str] = ()
    rounds: Sequence[Sequence[str]] = ()  # of a wide panel: for each item, its column in each round
    scored: bool = False  # whether the text will be scored, so that no opinion is needed
    answers: Sequence[str] = ()  # in words, which stand for 1, 2 and so on
    keep: Sequence[str] = ()  # further columns to store; "*" stands for all of them
    encoding: str | None = None
    estimates: bool = False  # whether opinions are numbers in their own units

    @property
    def wide(self) -> bool:
        """Beside a column for the round, `rounds` are that column's values."""
        return bool(self.rounds) and "round" not in self.fields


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
    truths: dict[str, float] = field(default_factory=dict)  # by topic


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
    needed = [] if layout.wide else ["agent", "text" if layout.scored else "opinion"]
    hoped = ["round", "agent", *(heading(t) for item in layout.rounds for t in item if layout.wide)]
    aliases = {"id": "agent", "agent_id": "agent"} if layout.wide else {}
    table = read_table(
        path,
        needed,
        aliases | {DOCUMENT: "run"},
        layout.fields,
        advice=f"Say where it is with {option('field', '{}=COLUMN')}; or, if each round has a "
        f"column, with {option('rounds')}.",
        encoding=layout.encoding,
        hoped=hoped,
        known=FIELDS,
    )
    table = replace(table, missing=layout.missing, worded=layout.answers)
    if "agent" not in table.columns:
        table.columns["agent"] = list(map(str, range(len(table))))
        table.notes.append(
            f"Each row is one agent, numbered from 0 (see {option('field', 'agent=COLUMN')})."
        )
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
    people = list(zip(runs, names["agent"], strict=True))
    answers, used = (
        _wide(table, layout, names["topic"])
        if layout.wide
        else _long(table, layout, list(zip(people, names["topic"], strict=True)), names["topic"])
    )
    taken = [name for name in FIELDS if name != "truth" or layout.estimates]
    spare = [column for column in table.columns if column not in (*taken, *used)]
    kept = table.kept(layout.keep, spare, option("keep")) + ["group"] * ("group" in table.columns)
    treatments = [column for column in spare if waves.is_treatment(table.title(column))]
    described = _described(table, people, kept, table.notes)
    if "condition" not in table.columns:
        table.notes += [
            f"Agents of every {name} share a run. To part them, add "
            f"{option('field', f'condition={name}')}."
            for name, cells in _described(table, people, treatments, []).items()
            if len(set(zip(runs, cells, strict=True))) > len(set(runs))
        ]
    found = grouped(range(len(answers.row)), lambda at: runs[answers.row[at]])
    counts = Counter[str]()
    order = {name: place for place, name in enumerate(natural({run for run, _ in found}))}
    shared = len(found) > len(order)
    if shared:
        table.notes.append("Rows of different conditions are kept in different runs.")
    models = table.answers("model")
    matrices = table.words("network")
    truths = table.numbers("truth", *ANY_NUMBER) if layout.estimates else None
    transcripts = []
    for (run, condition), places in sorted(found.items(), key=lambda pair: order[pair[0][0]]):
        each = _gridded(table, answers, places, names["agent"], counts)
        rows = dict.fromkeys(answers.row[at] for at in places)
        first = {names["agent"][row]: row for row in reversed(rows)}
        each.name = f"{condition} {run}" if shared else run
        each.condition = condition
        each.model = " + ".join(sorted({models[row] for row in rows} - {""}))
        each.matrix = next((_matrix(matrices[row]) for row in rows if matrices[row]), None)
        if truths is not None and "truth" in table.columns:
            each.truths = _truths(
                table, truths, [(answers.topic[at], answers.row[at]) for at in places]
            )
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
        require(name, FIELDS, option("field"), "field")
    if not all(map(math.isfinite, layout.scale)) or layout.scale[0] == layout.scale[1]:
        raise InputError(f"{option('scale')}: give two different ends.")
    if layout.estimates and (layout.scored or layout.answers or layout.scale != (0, 1)):
        raise InputError(f"{option('estimates')} are in their own units, on no scale and unscored.")
    if "truth" in layout.fields and not layout.estimates:
        raise InputError(f"A truth is that of an estimate. Add {option('estimates')}.")
    if layout.wide and (layout.scored or layout.fields.keys() & {"opinion", "option"}):
        raise InputError(
            f"{option('rounds')} names the columns that hold opinions, so name no other source "
            "of them. If it "
            f"lists the values of one column, add {option('field', 'round=COLUMN')}."
        )
    if layout.answers and layout.scored:
        raise InputError(
            f"{option('answers')} is for the table's own opinions, not a model's scores."
        )
    if layout.answers and len(set(map(heading, layout.answers))) < max(2, len(layout.answers)):
        raise InputError(f"{option('answers')}: give two or more, all different.")
    needed = ("agent", "text" if layout.scored else "opinion") if path.is_dir() else ()
    absent = [name for name in needed if name not in layout.fields]
    if absent:
        name = absent[0]
        raise InputError(
            f"Say where each file keeps it, such as {option('field', f'{name}=messages[].{name}')}"
        )


def _truths(table: Table, truths: Floats, rows: Sequence[tuple[str, int]]) -> dict[str, float]:
    """Of one run, from the rows of each topic. Any of a topic's rows may give it."""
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
        return table.numbers(column, *ANY_NUMBER)
    return table.opinions(column, layout.scale, _off_scale())


def _matrix(cell: str) -> Any:
    try:
        return json.loads(cell)
    except (ValueError, RecursionError):
        return None


def _long(
    table: Table, layout: Layout, speakers: Sequence[Hashable], topics: Sequence[str]
) -> tuple[_Answers, list[str]]:
    """With the columns that it used."""
    opinions = np.full(len(table), np.nan)
    if not layout.scored:
        opinions = _opinions(table, "opinion", layout)
    rounds, used = (
        (waves.numbered(table, [value for given in layout.rounds for value in given]), [])
        if "round" in table.columns
        else waves.counted(table, speakers)
    )
    rows = [row for row, at in enumerate(rounds) if at >= 0]
    texts = table.columns.get("text", [""] * len(table))
    return _Answers(
        rows,
        [rounds[row] for row in rows],
        [topics[row] for row in rows],
        opinions[rows],
        [texts[row] for row in rows],
    ), used


def _wide(table: Table, layout: Layout, named: Sequence[str]) -> tuple[_Answers, list[str]]:
    """With the columns that it used. An item goes by its row's topic, or by its first column."""
    items = [columns for given in layout.rounds for columns in waves.items(table, given, FIELDS)]
    used = [column for columns in items for column in columns]
    if len(set(map(len, items))) > 1 or len(set(used)) < len(used):
        raise InputError(
            f"{option('rounds')}: give every item as many rounds, and name no column twice."
        )
    size = len(table)
    opinions = np.concatenate([_opinions(table, column, layout) for column in used])
    rounds = np.tile(np.arange(len(items[0])), len(items)).repeat(size).tolist()
    topics = [
        " ".join(
            filter(None, [topic, "" if topic and len(items) == 1 else table.title(columns[0])])
        )
        for columns in items
        for topic in list(named) * len(columns)
    ]
    return _Answers(
        list(range(size)) * len(used), rounds, topics, opinions, [""] * len(opinions)
    ), used


def _described(
    table: Table, people: Sequence[object], columns: list[str], notes: list[str]
) -> dict[str, list[str]]:
    """By row. An attribute has one value for an agent, which any of its rows may give."""
    kept = {}
    varying = []
    for column in columns:
        cells = table.answers(column)
        given = {pair for pair in zip(people, cells, strict=True) if pair[1]}
        values = dict(given)
        if len(values) < len(given):
            varying.append(table.title(column))
        else:
            kept[column if column.strip() == "group" else table.title(column)] = [
                values.get(each, "") for each in people
            ]
    if varying:
        notes.append(f"These columns differ within an agent, and are left out: {listed(varying)}.")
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
        earlier = source[cell]
        if earlier >= 0:
            same = np.array_equal(answers.opinion[earlier], answers.opinion[at], equal_nan=True)
            if not same or answers.text[earlier] != answers.text[at]:
                raise table.error(
                    row,
                    "this run, round and agent already have a different row at "
                    f"{table.places[answers.row[earlier]]}. Keep one of them, or name the "
                    f"column that tells them apart with {option('field', 'run=COLUMN')}.",
                )
            counts["repeats"] += 1
        source[cell] = at
    said = np.array([answers.text[at] if at >= 0 else None for at in source.flat], object)
    opinions = np.where(source < 0, np.nan, answers.opinion[source])
    return Transcript("", agents, topics, opinions, said.reshape(shape), "", "")


def _off_scale() -> str:
    return (
        f"State the scale with {option('scale', 'LOW HIGH')}, or its words in order with "
        f"{option('answers')}; and what stands for no answer with {option('missing')}."
    )
