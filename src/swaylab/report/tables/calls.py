"""The `calls` table of a results folder, with one row for each request to a model."""

import json
from collections.abc import Iterator
from typing import Any

import polars as pl

from swaylab.llm.base import Reply
from swaylab.llm.speech.replies import read_score
from swaylab.llm.speech.roles import SCALES
from swaylab.report.tables.view import FLOAT, SCHEMAS, TEXT, Columns, View
from swaylab.runner.store.journal import Journal
from swaylab.runner.store.prompts import PromptReader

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
