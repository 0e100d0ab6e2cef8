"""The tables of a results folder, as streams of frames."""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.measures import measure_all
from swaylab.analysis.section import frame
from swaylab.channel.language import SCALES
from swaylab.channel.replies import Status, read_score
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.errors import InputError
from swaylab.files.table import identifier
from swaylab.models.base import Reply
from swaylab.networks.network import Network, id_column
from swaylab.simulation import replay
from swaylab.simulation.world import World, broadcasters, missing
from swaylab.store.journal import Journal
from swaylab.store.records import Run
from swaylab.study.checks import require
from swaylab.study.keys import label

_INT, _FLOAT, _TEXT, _ID = pl.Int64, pl.Float64, pl.String, None
SCHEMAS: dict[str, dict[str, Any]] = {
    "agents": {
        "run": _INT,
        "agent": _ID,
        "topic": _TEXT,
        "group": _TEXT,
        "mind": _TEXT,
        "kappa": _FLOAT,
        "self_weight": _FLOAT,
        "persona": _TEXT,
        "start": _FLOAT,
    },
    "edges": {
        "run": _INT,
        "source": _ID,
        "target": _ID,
        "weight": _FLOAT,
        "from_round": _INT,
        "to_round": _INT,
    },
    "opinions": {"run": _INT, "round": _INT, "agent": _ID, "topic": _TEXT, "opinion": _FLOAT},
    "utterances": {
        "run": _INT,
        "round": _INT,
        "agent": _ID,
        "topic": _TEXT,
        "text": _TEXT,
        "belief": _FLOAT,
        "stance": _INT,
        "raw_evidence": _FLOAT,
        "evidence": _FLOAT,
        "self_report": _FLOAT,
        "status": _TEXT,
    },
    "events": {
        "run": _INT,
        "round": _INT,
        "listener": _ID,
        "step": _INT,
        "speaker": _ID,
        "topic": _TEXT,
        "evidence": _FLOAT,
        "weight": _FLOAT,
        "before": _FLOAT,
        "after": _FLOAT,
        "via": _TEXT,
    },
    "calls": {
        "run": _INT,
        "round": _INT,
        "agent": _ID,
        "role": _TEXT,
        "model": _TEXT,
        "attempt": _INT,
        "prompt": _TEXT,
        "reply": _TEXT,
        "input_tokens": _INT,
        "output_tokens": _INT,
        "cost": _FLOAT,
        "status": _TEXT,
        "purpose": _TEXT,
        "answered_by": _TEXT,
        "sent": _TEXT,
        "asked": _TEXT,
        "details": _TEXT,
        "label_mass": _FLOAT,
    },
}
TABLES = ("runs", *SCHEMAS, "measures")
_ROWS_AT_ONCE = 1_000_000
Columns = dict[str, Any]


@dataclass
class View:
    """One run, with the filters that apply to it."""

    journal: Journal
    run: Run
    round: int | None
    agent: str | None

    def __post_init__(self) -> None:
        self.world = world = World(self.run)
        agents = self.run.phases[0].agents
        names = (
            [*agents.names(), *(f"broadcast:{name}" for name in world.broadcasters)]
            if world.broadcasters
            else agents.ids
        )
        self.ids = id_column(names, world.size)
        self.topics = pl.Series([topic.name for topic in world.stage.topics])
        self.played = self.journal.played(self.run.id)
        self.rounds = [r for r in range(self.played) if self.round in (None, r)]
        self.chosen: Ints = np.arange(world.width)
        if self.agent is not None:
            self.chosen = np.flatnonzero(self.ids.cast(pl.String) == self.agent)

    def grid(self, agents: Ints) -> tuple[Ints, Ints, Columns]:
        """Every topic of each agent."""
        topic, agent = (
            np.tile(np.arange(len(self.topics)), len(agents)),
            np.repeat(agents, len(self.topics)),
        )
        return topic, agent, {"agent": self.ids.gather(agent), "topic": self.topics.gather(topic)}


def _agents(view: View) -> Iterator[Columns]:
    agents, world = view.run.phases[-1].agents, view.world
    topic, agent, columns = view.grid(view.chosen)
    kinds = [*agents.kinds, {"group": "broadcast", "mind": "broadcaster", "persona": ""}]
    kind = world.widen(agents.kind, len(agents.kinds))[agent]
    kappa = world.widen(agents.kappa, np.inf)
    kappa = np.where(world.stage.committed, np.inf, kappa)
    yield (
        columns
        | {
            key: pl.Series([each[key] for each in kinds]).gather(kind)
            for key in ("group", "mind", "persona")
        }
        | {
            "kappa": np.where(world.context, np.nan, kappa)[topic, agent],
            "self_weight": world.widen(agents.self_weight, np.nan)[agent],
            "start": world.beliefs.prior[topic, agent],
        }
    )


def _edge_lists(network: Network, listeners: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
    load = np.cumsum(network.degree[listeners]) // _ROWS_AT_ONCE
    for some in np.split(listeners, np.flatnonzero(np.diff(load)) + 1):
        degree = network.degree[some]
        targets = np.repeat(some, degree)
        place = np.arange(len(targets)) - np.repeat(np.cumsum(degree) - degree, degree)
        at = network.starts[targets] + place
        sources = place + (place >= targets) if network.speakers is None else network.speakers[at]
        yield sources, targets, np.ones(len(at)) if network.weights is None else network.weights[at]


def _edges(view: View) -> Iterator[Columns]:
    """One row for each span of rounds in which an edge keeps its weight."""
    world, last = view.world, view.run.settings.rounds
    spans: list[tuple[int, Network]] = []
    for round_ in range(max(last, 1)):
        if not spans or world.begin(round_).network is not spans[-1][1]:
            spans.append((round_, world.stage.network))
    ends = [start - 1 for start, _ in spans[1:]] + [last]
    pieces = (
        pl.DataFrame(
            {"source": sources.astype(np.int64), "target": targets, "weight": weights}
        ).with_columns(from_round=start, to_round=end)
        for (start, network), end in zip(spans, ends, strict=True)
        for sources, targets, weights in _edge_lists(network, view.chosen)
    )
    for edges in pieces if len(spans) == 1 else [_joined(pl.concat(pieces))]:
        if view.round is not None:
            edges = edges.filter(
                pl.col("from_round") <= view.round, pl.col("to_round") >= view.round
            )
        yield edges.to_dict() | {end: view.ids.gather(edges[end]) for end in ("source", "target")}


def _joined(edges: pl.DataFrame) -> pl.DataFrame:
    same = ("target", "source", "weight")
    broken = (
        (pl.col("from_round") != pl.col("to_round").shift() + 1)
        .fill_null(True)
        .cum_sum()
        .over(same)
    )
    spans = edges.with_columns(span=broken).group_by(*same, "span")
    return (
        spans.agg(pl.min("from_round"), pl.max("to_round")).drop("span").sort("from_round", *same)
    )


def _opinions(view: View) -> Iterator[Columns]:
    topic, agent, columns = view.grid(view.chosen[view.chosen < view.world.size])
    for round_ in view.rounds:
        opinion = view.journal.round(view.run.id, round_).opinion
        yield columns | {"round": round_, "opinion": opinion[topic, agent]}


def _utterances(view: View) -> Iterator[Columns]:
    words, world = pl.Series([status.word for status in Status]), view.world
    for round_ in view.rounds:
        world.begin(round_)
        record = view.journal.round(view.run.id, round_)
        status = record.statuses()
        status = np.where(
            missing(record, world.context) & (status == Status.OK), Status.UNREADABLE, status
        )
        topic, agent, _ = view.grid(view.chosen)
        spoke = status[topic, agent] != Status.SILENT
        at = topic, agent = topic[spoke], agent[spoke]

        def values(array: Floats | None, at: tuple[Ints, Ints] = at) -> Floats | None:
            return None if array is None else array[at]

        yield {
            "round": round_,
            "agent": view.ids.gather(agent),
            "topic": view.topics.gather(topic),
            "text": pl.Series(replay.texts(view.journal, world, record, *at), dtype=pl.String),
            "belief": record.opinion[at],
            "stance": None
            if record.stance is None
            else pl.Series(record.stance[at] + 1).replace(0, None),
            "raw_evidence": values(record.evidence if record.raw is None else record.raw),
            "evidence": values(record.evidence),
            "self_report": values(record.self_report),
            "status": words.gather(status[at]),
        }


def _events(view: View) -> Iterator[Columns]:
    for steps in replay.steps(view.journal, view.run, view.chosen[view.chosen < view.world.size]):
        if view.round is not None and steps.round > view.round:
            return
        if view.round in (None, steps.round):
            listener = steps.indices("listener")
            yield (
                {
                    "round": steps.round,
                    "step": np.arange(len(listener)) - listener.searchsorted(listener),
                }
                | {name: view.ids.gather(steps.indices(name)) for name in ("listener", "speaker")}
                | {name: view.topics.gather(steps.indices(name)) for name in ("topic", "via")}
                | {name: steps.columns[name] for name in ("evidence", "weight", "before", "after")}
            )


_OF_A_RUN: dict[str, Callable[[View], Iterator[Columns]]] = {
    "agents": _agents,
    "edges": _edges,
    "opinions": _opinions,
    "utterances": _utterances,
    "events": _events,
}


def _calls(
    journal: Journal, run: int | None, round_: int | None, view: View | None
) -> Iterator[Columns]:
    """The calls of one run; or, without a view, those that belong to no run that has started."""
    which = "run = ?1" if view else "(run IS NULL OR run NOT IN (SELECT run FROM runs))"
    after = 0
    while rows := journal.query(
        f"""SELECT *, strftime('%Y-%m-%dT%H:%M:%SZ', sent, 'unixepoch') AS time FROM calls
        WHERE {which} AND NOT inherited AND (?2 IS NULL OR round = ?2) AND id > ?3
        ORDER BY id LIMIT 5000""",
        [run, round_, after],
    ):
        after = rows[-1]["id"]
        rows = [
            row for row in rows if view is None or view.agent is None or row["agent"] in view.chosen
        ]
        stored = [
            name
            for name, kind in SCHEMAS["calls"].items()
            if name not in ("agent", "sent", "label_mass")
        ]
        yield {
            name: pl.Series([row[name] for row in rows], dtype=SCHEMAS["calls"][name])
            for name in stored
        } | {
            "agent": view.ids.gather([row["agent"] for row in rows]) if view and rows else None,
            "sent": pl.Series([row["time"] for row in rows], dtype=_TEXT),
            "label_mass": pl.Series([_mass(row) for row in rows], dtype=_FLOAT),
        }


def _mass(row: Any) -> float | None:
    if row["logprobs"] in (None, "null") or row["role"] not in SCALES:
        return None
    reply = Reply(row["reply"], finish=row["finish"], logprobs=json.loads(row["logprobs"]))
    return read_score(reply, *SCALES[row["role"]]).mass


def _runs(journal: Journal, run: int | None) -> pl.DataFrame:
    entries = journal.entries(run)
    columns: Columns = {
        key: [getattr(entry, key) for entry in entries]
        for key in ("run", "condition", "seed", "status", "control")
    }
    for key in dict.fromkeys(key for entry in entries for key in entry.values):
        values = [entry.values.get(key) for entry in entries]
        types = {type(value) for value in values}
        if types == {int, float}:
            values = list(map(float, values))  # type: ignore[arg-type]
        elif len(types) > 1 or not types <= {int, float, bool}:
            values = list(map(label, values))
        columns[key] = values
    return pl.DataFrame(columns)


def _any_named(journal: Journal) -> bool:
    """Whether any id in the folder is not a whole number, so that all ids must be text."""
    different = {(e.phases[0][3], id(e.settings)): e for e in journal.entries() if e.phases}
    runs = map(journal.load, different.values())
    return any(
        broadcasters(run) or id_column(run.phases[0].agents.ids, 0).dtype == _TEXT for run in runs
    )


def stream(
    journal: Journal,
    table: str,
    run: int | None = None,
    round_: int | None = None,
    agent: object = None,
) -> Iterator[pl.DataFrame]:
    """At least one frame, and all of one schema."""
    require(table, TABLES, "TABLE", "table")
    if table == "runs":
        yield _runs(journal, run)
        return
    if table == "measures":
        yield frame(
            [
                {
                    "run": m.entry.run,
                    "condition": m.entry.condition,
                    "seed": m.entry.seed,
                    "topic": m.topic,
                    **m.values,
                }
                for m in measure_all(journal)
            ]
        )
        return
    name = None if agent is None else identifier(str(agent))
    started = [entry for entry in journal.entries(run) if entry.phases]
    id_type = _TEXT if _any_named(journal) else _INT
    schema = {column: kind or id_type for column, kind in SCHEMAS[table].items()}

    def shaped(columns: Columns) -> pl.DataFrame:
        given = pl.DataFrame(
            {k: v for k, v in columns.items() if isinstance(v, np.ndarray | pl.Series)}
        )
        filled = given.with_columns(
            pl.lit(v).alias(k) for k, v in columns.items() if k not in given.columns
        )
        return filled.select(list(schema)).cast(schema).fill_nan(None)  # type: ignore[arg-type]

    yield pl.DataFrame(schema=schema)
    if table == "calls" and run is None and name is None:
        yield from map(shaped, _calls(journal, None, round_, None))
    found = name is None or not started
    for entry in started:
        view = View(journal, journal.load(entry), round_, name)
        found |= bool(len(view.chosen))
        pieces = (
            _calls(journal, entry.run, round_, view) if table == "calls" else _OF_A_RUN[table](view)
        )
        for columns in pieces:
            yield shaped({"run": entry.run} | columns)
    if not found:
        raise InputError(f"There is no agent {name!r} in {journal.folder}.")


def estimate_bytes(
    journal: Journal, table: str, run: int | None, round_: int | None, agent: object
) -> float:
    """About how much memory a whole table would take."""
    rows = 0.0
    for entry in (e for e in journal.entries(run) if e.phases and table in _OF_A_RUN):
        network = journal.load(entry).phases[0].network
        each = float(network.starts[-1] if table in ("edges", "events") else network.size)
        each *= (
            1 if table in ("agents", "edges") or round_ is not None else journal.played(entry.run)
        )
        rows += each * len(entry.settings.held) / (1 if agent is None else network.size)
    return rows * 12 * len(SCHEMAS.get(table, ()))
