"""The tables of a results folder, as streams of frames."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.compare.conditions import comparison, surveys_compared
from swaylab.analysis.compare.survey import contrast_rows, estimates
from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings.robustness import variant_label
from swaylab.analysis.findings.survey import variant_rows
from swaylab.analysis.measures.run import measure_all, measure_finished
from swaylab.analysis.measures.survey import SurveyAnswers, is_survey
from swaylab.analysis.section import frame
from swaylab.errors import InputError
from swaylab.io.cells import identifier
from swaylab.llm.base import Reply
from swaylab.llm.speech.replies import read_score
from swaylab.llm.speech.roles import SCALES
from swaylab.numerics.network import id_column
from swaylab.report.tables import population, rounds
from swaylab.report.tables.view import (
    CONTRASTS,
    ESTIMATES,
    FLOAT,
    INT,
    SCHEMAS,
    SURVEY_CONTRASTS,
    TABLES,
    TEXT,
    Columns,
    View,
)
from swaylab.runner.store.codec import PromptReader
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.exposures.base import most_heard
from swaylab.spec.checks import require
from swaylab.spec.keys import label
from swaylab.spec.tasks import TASK

_AT_ONCE = 2000  # rows
_DERIVED = ("run", "agent", "sent", "prompt", "cost", "label_mass", "shared_with")


def calls(
    journal: Journal, round_: int | None, view: View | None = None, borrowed: bool = False
) -> Iterator[Columns]:
    """Yield the table's columns, some thousands of rows at a time.

    Args:
        journal: The folder's journal.
        round_: The round whose calls are wanted, or None for every round.
        view: The run and its chosen agents. None asks for the calls of no run that has started.
        borrowed: Whether to add the calls that the run uses, but that are listed under another run.
            Their cost is given as 0, so that no sum of costs counts a call twice.
    """
    own = "run = ?1" if view else "(run IS NULL OR run NOT IN (SELECT run FROM runs))"
    uses = journal.query(
        f"""SELECT id, agent, borrowed FROM uses WHERE {own} AND borrowed <= ?2 ORDER BY id""",
        [view and view.run.id, borrowed],
    )
    wanted = [tuple(use) for use in uses if not view or view.agent is None or use[1] in view.chosen]
    prompts = PromptReader(journal)
    for start in range(0, len(wanted), _AT_ONCE):
        rows = journal.query(
            """SELECT calls.*, json_extract(used.value, '$[1]') AS user,
            iif(json_extract(used.value, '$[2]'), 0, cost) AS paid,
            strftime('%Y-%m-%dT%H:%M:%SZ', sent, 'unixepoch') AS time,
            (SELECT group_concat(run) FROM shared WHERE call = calls.id) AS others
            FROM json_each(?1) AS used JOIN calls ON calls.id = json_extract(used.value, '$[0]')
            WHERE NOT inherited AND (?2 IS NULL OR round = ?2) ORDER BY calls.id""",
            [json.dumps(wanted[start : start + _AT_ONCE]), round_],
        )
        columns: Columns = {
            name: pl.Series([row[name] for row in rows], dtype=kind)
            for name, kind in SCHEMAS["calls"].items()
            if name not in _DERIVED
        }
        runs = [view.run.id if view else row["run"] for row in rows]
        yield columns | {
            "run": pl.Series(runs, dtype=SCHEMAS["calls"]["run"]),
            "agent": view.ids.gather([row["user"] for row in rows]) if view and rows else None,
            "sent": pl.Series([row["time"] for row in rows], dtype=TEXT),
            "prompt": pl.Series([prompts.whole(r["id"], r["prompt"]) for r in rows], dtype=TEXT),
            "cost": pl.Series([row["paid"] for row in rows], dtype=FLOAT),
            "label_mass": pl.Series([_label_mass(row) for row in rows], dtype=FLOAT),
            "shared_with": pl.Series(list(map(_other_runs, rows, runs)), dtype=TEXT),
        }


def _other_runs(row: Any, run: int | None) -> str | None:
    """Return the numbers of the other runs that use a call, with spaces between them."""
    users = [row["run"], *map(int, row["others"].split(","))] if row["others"] else []
    return " ".join(str(user) for user in sorted(users) if user != run) or None


def _label_mass(row: Any) -> float | None:
    """Return the probability that a scoring model put on valid answers, if it gave any."""
    if row["logprobs"] in (None, "null") or row["role"] not in SCALES:
        return None
    reply = Reply(row["reply"], finish=row["finish"], logprobs=json.loads(row["logprobs"]))
    return read_score(reply, *SCALES[row["role"]]).mass


_JOINED_ROWS = 20_000
_OF_A_RUN: dict[str, Callable[[View], Iterator[Columns]]] = {
    "agents": population.agents,
    "edges": population.edges,
    "opinions": rounds.opinions,
    "utterances": rounds.utterances,
    "answers": rounds.answers,
    "notes": rounds.notes,
    "actions": rounds.actions,
    "statements": rounds.statements,
    "events": rounds.events,
    "heard": rounds.heard,
    "influence": rounds.influence,
    "ideas": rounds.ideas,
    "arguments": population.arguments,
    "knowledge": population.knowledge,
}

# These follow a folder's own columns, which so keep the places that they had without them.
_LAST = {"agents": ("confederate", "treated")}
_LAST_MEASURES = ("conformity_rate", "obstinacy_rate", "right_answer_lost", "facts_shared")
_NAMED: dict[str, bool] = {}  # remembered, or reading a folder run by run would load all for each


def _runs(journal: Journal, run: int | None) -> pl.DataFrame:
    entries = journal.entries(run)
    columns: Columns = {
        key: [getattr(entry, key) for entry in entries]
        for key in ("run", "condition", "seed", "status", "control")
    }
    for key in dict.fromkeys(key for entry in entries for key in entry.values if key != TASK):
        values = [entry.values.get(key) for entry in entries]
        types = {type(value) for value in values if value is not None}
        if types == {int, float}:
            values = [None if value is None else float(value) for value in values]
        elif len(types) > 1 or not types <= {int, float, bool}:
            values = [None if value is None else label(value) for value in values]
        columns[key] = values
    tasks = [entry.task for entry in entries]
    numbered = all(task and task.isdecimal() and task == str(int(task[:18])) for task in tasks)
    return pl.DataFrame(columns).with_columns(
        task=pl.Series(tasks, dtype=TEXT).cast(INT if numbered else TEXT)
    )


def compared(
    journal: Journal, other: Journal | None, baseline: Mapping[str, object], by: str | None
) -> pl.DataFrame:
    """Return a row for each effect. The arguments are those of `compare`."""
    if surveyed := surveys_compared(journal, other, by):
        rows = contrast_rows(surveyed[0], baseline, surveyed[1])
        return pl.DataFrame(rows, SURVEY_CONTRASTS).fill_nan(None)
    return contrasts(comparison(journal, other, baseline, by))


def contrasts(comparison: Comparison) -> pl.DataFrame:
    """Return a row for each effect of a comparison between runs."""
    return pl.DataFrame(list(map(comparison.row, comparison.contrasts)), CONTRASTS).fill_nan(None)


def _robustness(comparison: Comparison) -> pl.DataFrame:
    rows = [
        comparison.row(each) | {"variant": variant_label(at)} for at, each in comparison.variants
    ]
    return pl.DataFrame(rows, CONTRASTS | {"variant": TEXT}).fill_nan(None)


def _any_named(journal: Journal) -> bool:
    """Whether any id in the folder is not a whole number, so that all ids must be text."""
    key = journal.digest_of_runs()
    if key not in _NAMED:
        entries = {(e.phases[0].agents, id(e.settings)): e for e in journal.entries() if e.phases}
        _NAMED[key] = any(
            run.broadcasters or id_column(run.phases[0].agents.ids, 0).dtype == TEXT
            for run in map(journal.load, entries.values())
        )
    return _NAMED[key]


def _attributes(journal: Journal, entries: list[Entry]) -> dict[str, Any]:
    """Each with its type. It holds numbers if every value, in any run, is plainly one."""
    values: dict[str, set[str]] = {}
    for entry in {entry.phases[-1].agents: entry for entry in entries}.values():
        agents = journal.load(entry).phases[-1].agents
        for name, levels in zip(agents.attributes, agents.levels or (), strict=True):
            values.setdefault(name, set()).update(filter(None, levels))
    patterns = {r"-?(0|[1-9]\d{0,14})": INT, r"-?(0|[1-9]\d{0,14})(\.\d+)?": FLOAT, r"(?s).*": TEXT}
    return {
        name: next(
            kind for p, kind in patterns.items() if all(re.fullmatch(p, v, re.ASCII) for v in each)
        )
        for name, each in values.items()
    }


def _parameters(journal: Journal, entries: list[Entry]) -> dict[str, Any]:
    """Every parameter that a mind has in these runs, each with its type."""
    types: dict[str, Any] = {"conformity": FLOAT}
    values: dict[str, list[Any]] = {}
    for entry in {entry.phases[-1].agents: entry for entry in entries}.values():
        agents = journal.load(entry).phases[-1].agents
        types |= dict.fromkeys(agents.traits, FLOAT)
        for kind in agents.kinds:
            for name in kind.keys() - population.NOT_PARAMETERS:
                if kind[name] is not None:
                    values.setdefault(name, []).append(kind[name])
    for name, each in sorted(values.items()):
        numeric = {type(value) for value in each} <= {int, float}
        types[name] = FLOAT if numeric else TEXT
    return types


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
    if table == "estimates":
        found_rows = estimates(SurveyAnswers([journal])) if is_survey(journal) else ()
        yield pl.DataFrame([row for *_, row in found_rows], ESTIMATES).fill_nan(None)
        return
    if table == "robustness" and is_survey(journal):
        rows = variant_rows(journal, SurveyAnswers([journal]))
        yield pl.DataFrame(rows, SURVEY_CONTRASTS | {"variant": TEXT}).fill_nan(None)
        return
    if table == "contrasts" and is_survey(journal):
        rows = contrast_rows(SurveyAnswers([journal]), {}, None)
        yield pl.DataFrame(rows, SURVEY_CONTRASTS).fill_nan(None)
        return
    if table in ("contrasts", "robustness"):
        within = Comparison.within(journal, measure_finished(journal, "group"))
        yield contrasts(within) if table == "contrasts" else _robustness(within)
        return
    if table == "measures":
        measures = frame(
            [
                {
                    "run": m.entry.run,
                    "condition": m.entry.condition,
                    "seed": m.entry.seed,
                    "topic": m.row.topic,
                    **m.values,
                }
                | ({"option": m.row.option} if m.row.option else {})
                for m in measure_all(journal, entries=journal.entries(run))
            ]
        )
        last = [name for name in _LAST_MEASURES if name in measures.columns]
        yield measures.select(pl.exclude(last), *last)
        return
    name = None if agent is None else identifier(str(agent))
    started = [entry for entry in journal.entries(run) if entry.phases]
    id_type = TEXT if _any_named(journal) else INT
    schema = {column: kind or id_type for column, kind in SCHEMAS[table].items()}
    attributes = _attributes(journal, started) if table == "agents" else {}
    columns_of = {each: f"{each} (attribute)" if each in schema else each for each in attributes}
    schema |= {columns_of[each]: kind for each, kind in attributes.items()}
    parameters = _parameters(journal, started) if table == "agents" else {}
    parameters = {name: kind for name, kind in parameters.items() if name not in SCHEMAS[table]}
    named = {each: f"{each} (parameter)" if each in schema else each for each in parameters}
    schema |= {named[each]: kind for each, kind in parameters.items()}
    for column in _LAST.get(table, ()):
        schema[column] = schema.pop(column)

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
        yield from map(shaped, calls(journal, round_))
    found = name is None or not started
    for entry in started:
        view = View(journal, journal.load(entry), round_, name, columns_of, named)
        found |= bool(len(view.chosen))
        if table == "calls":
            pieces = calls(journal, round_, view, borrowed=run is not None)
        else:
            pieces = _OF_A_RUN[table](view)
        for columns in _joined(pieces):
            yield shaped({"run": entry.run} | columns)
    if not found:
        raise InputError(f"There is no agent {name!r} in {journal.folder}.")


def _joined(pieces: Iterable[Columns]) -> Iterator[Columns]:
    """Yield the pieces with small neighbours joined, since each piece costs a millisecond."""
    waiting: list[Columns] = []
    rows = 0
    for piece in pieces:
        if waiting and (
            rows + _length(piece) > _JOINED_ROWS or _kinds(piece) != _kinds(waiting[0])
        ):
            yield _stacked(waiting)
            waiting, rows = [], 0
        waiting.append(piece)
        rows += _length(piece) + 1
    if waiting:
        yield _stacked(waiting)


def _length(piece: Columns) -> int:
    return next(len(each) for each in piece.values() if isinstance(each, np.ndarray | pl.Series))


def _kinds(piece: Columns) -> list[tuple[str, type, str]]:
    return [(name, type(each), str(getattr(each, "dtype", ""))) for name, each in piece.items()]


def _stacked(pieces: list[Columns]) -> Columns:
    """Return one piece with the rows of several pieces, whose columns are of the same kinds."""
    if len(pieces) == 1:
        return pieces[0]
    owner = np.repeat(np.arange(len(pieces)), list(map(_length, pieces)))
    stacked: Columns = {}
    for name, first in pieces[0].items():
        parts = [piece[name] for piece in pieces]
        if isinstance(first, pl.Series):
            stacked[name] = pl.concat(parts, rechunk=True)
        elif isinstance(first, np.ndarray):
            stacked[name] = np.concatenate(parts)
        else:
            stacked[name] = None if first is None else pl.Series(parts).gather(owner)
    return stacked


def estimate_bytes(
    journal: Journal, table: str, run: int | None, round_: int | None, agent: object
) -> float:
    """About how much memory a whole table would take."""
    rows = 0.0
    for entry in (e for e in journal.entries(run) if e.phases and table in _OF_A_RUN):
        loaded = journal.load(entry)
        network = loaded.phases[0].network
        if table in ("arguments", "knowledge"):  # if each agent learns each once
            rows += len(loaded.arguments) * (network.size if agent is None else 1)
            continue
        each = float(network.starts[-1] if table in ("edges", "events", "heard") else network.size)
        limit = most_heard(entry.settings)
        if limit and table in ("events", "heard"):
            each = float(network.size * min(limit, network.size))
        each *= (
            1 if table in ("agents", "edges") or round_ is not None else journal.played(entry.run)
        )
        rows += each * len(entry.settings.held) / (1 if agent is None else network.size)
    return rows * 12 * len(SCHEMAS.get(table, ()))
