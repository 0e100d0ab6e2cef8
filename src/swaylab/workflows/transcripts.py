"""Reading another tool's transcripts: one table, or a folder of JSON files through a mapping."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.files.table import Table, from_records, identifier, lookalikes, read_table
from swaylab.files.text import JSON_LIMIT, parse_json, read_text
from swaylab.networks.records import natural
from swaylab.study.checks import require

FIELDS = ("run", "round", "agent", "opinion", "text", "topic", "condition", "model", "network")
_ROUND_LIMIT, _CELL_LIMIT = 100_000, 50_000_000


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


def read_transcripts(
    path: Path, fields: Mapping[str, str], scale: tuple[float, float], scored: bool
) -> tuple[list[Transcript], list[str]]:
    """The runs, and notes on what was made of them. `scored` means that the text will be scored."""
    for name in fields:
        require(name, FIELDS, "--field", "field")
    if not -math.inf < scale[0] < scale[1] < math.inf:
        raise InputError("--scale: LOW must be below HIGH.")
    needed = ["round", "agent", "text" if scored else "opinion"]
    matrices: dict[str, Any] = {}
    if path.is_dir() or any("[]" in spec for spec in fields.values()):
        table, matrices = _from_json(path, fields, needed)
    else:
        table = read_table(path, needed, {column: name for name, column in fields.items()})
    opinions = np.full(len(table), np.nan)
    if not scored:
        hint = "If the table uses another scale, state it: --scale LOW HIGH."
        opinions = (table.numbers("opinion", *scale, mend=hint) - scale[0]) / (scale[1] - scale[0])
    rounds = table.numbers("round", 0, _ROUND_LIMIT, required=True)
    for row in np.flatnonzero(rounds % 1)[:1]:
        raise table.error(row, f"round {rounds[row]:g} is not a whole number.")
    columns = {
        name: [identifier(cell) for cell in table.words(name, required=name in table.columns)]
        for name in ("run", "agent", "topic")
    }
    table.notes += [note for cells in columns.values() for note in lookalikes(dict.fromkeys(cells))]
    rows_of = defaultdict(list)
    for row, run in enumerate(columns["run"]):
        rows_of[run or "0"].append(row)
    counts: Counter[str] = Counter()
    labels = {name: table.words(name) for name in ("condition", "model")}
    texts = table.columns.get("text", [""] * len(table))
    runs = []
    for name in natural(list(rows_of)):
        rows = rows_of[name]
        agents, topics = (natural({columns[key][r] for r in rows}) for key in ("agent", "topic"))
        first = int(rounds[rows].min())
        shape = (int(rounds[rows].max()) - first + 1, len(topics), len(agents))
        counts["cells"] += math.prod(shape)
        if counts["cells"] > max(_CELL_LIMIT // 100, min(20 * len(table), _CELL_LIMIT)):
            raise InputError(f"{path}: run {name} would be nearly all gaps. Check round and agent.")
        source = np.full(shape, -1)
        agent_at, topic_at = ({key: i for i, key in enumerate(each)} for each in (agents, topics))
        for row in rows:
            cell = (
                int(rounds[row]) - first,
                topic_at[columns["topic"][row]],
                agent_at[columns["agent"][row]],
            )
            if (earlier := source[cell]) >= 0:
                _check_repeat(table, earlier, row, opinions, texts)
                counts["repeats"] += 1
            source[cell] = row
        values = np.where(source < 0, np.nan, opinions[source])
        said = np.array([texts[row] if row >= 0 else None for row in source.flat], object)
        counts["gaps"] += int(np.sum(source < 0 if scored else np.isnan(values)))
        counts["shifted"] += first > 0
        condition, model = (labels[key][rows[0]] for key in ("condition", "model"))
        runs.append(
            Transcript(
                name,
                agents,
                topics,
                values,
                said.reshape(shape),
                condition,
                model,
                matrices.get(name),
            )
        )
    remarks = {
        "repeats": "{:,} rows repeat an earlier one exactly and count once.",
        "gaps": "{:,} opinions are absent or empty, and stay missing.",
        "shifted": "{:,} runs start after round 0; their first round now counts as 0.",
    }
    return runs, table.notes + [
        text.format(counts[key]) for key, text in remarks.items() if counts[key]
    ]


def _check_repeat(table: Table, earlier: int, row: int, opinions: Floats, texts: list[str]) -> None:
    same = np.array_equal(opinions[earlier], opinions[row], equal_nan=True)
    if not same or texts[earlier] != texts[row]:
        raise table.error(
            row,
            f"this run, round and agent already have a different row at {table.places[earlier]}. "
            "Keep one of them.",
        )


def _from_json(
    path: Path, fields: Mapping[str, str], needed: list[str]
) -> tuple[Table, dict[str, Any]]:
    """One run a file. Without a round, an agent's first message is round 0, its next round 1."""
    files = (
        sorted(f for f in path.iterdir() if f.suffix.lower() == ".json")
        if path.is_dir()
        else [path]
    )
    if not files:
        raise InputError(f"{path} holds no .json files and no swaylab results.")
    if absent := [name for name in needed[1:] if name not in fields]:
        raise InputError(
            f"Say where each file keeps it, such as --field {absent[0]}=messages[].{absent[0]}"
        )
    placed, matrices = [], {}
    for file in files:
        content = parse_json(read_text(file, JSON_LIMIT), file)
        found = {
            name: dict(_walk(content, re.findall(r"\[\]|[^.\[\]]+", spec)))
            for name, spec in fields.items()
            if not spec.startswith("#")
        }
        if empty := [name for name, values in found.items() if not values]:
            raise InputError(f"{file} has nothing at {fields[empty[0]]} (--field {empty[0]}).")
        matrix = next(iter(found.pop("network", {}).values()), None)
        places = sorted({place for values in found.values() for place in values})
        depth, turns = max(map(len, places), default=0), Counter[str]()
        for place in (place for place in places if len(place) == depth):
            record: dict[str, Any] = {"run": file.stem}
            for name, values in found.items():
                record[name] = values.get(place[: len(next(iter(values)))])
            for name, spec in fields.items():
                if spec.startswith("#"):
                    if spec not in [f"#{level + 1}" for level in range(depth)]:
                        raise InputError(
                            f"--field {name}={spec}: the other fields enter {depth} lists."
                        )
                    record[name] = place[int(spec[1:]) - 1]
            speaker = repr((record.get("agent"), record.get("topic"), record["run"]))
            record.setdefault("round", turns[speaker])
            turns[speaker] += 1
            placed.append((f"{file}, item {'.'.join(str(index + 1) for index in place)}", record))
            matrices[identifier(str(record["run"]))] = matrix
    return from_records(str(path), placed, needed), matrices


def _walk(
    node: Any, steps: list[str], place: tuple[int, ...] = ()
) -> Iterator[tuple[tuple[int, ...], Any]]:
    """The values at a path such as rounds[].scores[], each with its positions in the lists."""
    if not steps:
        yield place, node
    elif steps[0] == "[]" and isinstance(node, list):
        for index, item in enumerate(node):
            yield from _walk(item, steps[1:], (*place, index))
    elif isinstance(node, dict) and steps[0] in node:
        yield from _walk(node[steps[0]], steps[1:], place)
