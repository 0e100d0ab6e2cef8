"""Every call, committed before it is sent and again as its reply arrives."""

import hashlib
import json
import time
from collections.abc import Iterable

from swaylab.models.base import Reply, Request
from swaylab.models.gate import Call
from swaylab.store.database import Database

UNANSWERED = ("failed", "unsupported")


def _key(call: Call, request: Request, model: str) -> str:
    """The run is part of the key, so replicates never share a reply."""
    asked = [call, model, request.role, request.messages, request.hypotheses, request.temperature]
    return hashlib.sha256(json.dumps(asked).encode()).hexdigest()[:32]


class Calls:
    """The gate's ledger."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # What a killed process left in flight may have been billed, and keeps its reservation.
        database.execute("UPDATE calls SET status = 'lost' WHERE status = 'sent'")

    def recall(self, call: Call, request: Request, model: str) -> Reply | None:
        rows = self._database.query(
            """SELECT reply, input_tokens, output_tokens, cost, answered_by, finish, logprobs,
            details FROM calls WHERE key = ? AND finish IS NOT NULL ORDER BY id LIMIT 1""",
            [_key(call, request, model)],
        )
        if not rows:
            return None
        text, read, written, cost, answered_by, finish, logprobs, details = rows[0]
        return Reply(
            text,
            read,
            written,
            cost,
            answered_by,
            finish,
            json.loads(logprobs),
            json.loads(details),
        )

    def sending(self, call: Call, request: Request, model: str, reserved: float) -> int:
        asked = {name: getattr(request, name) for name in ("temperature", "max_tokens", "seed")}
        return self._database.execute(
            """INSERT INTO calls (key, run, round, agent, purpose, attempt, role, model, prompt,
            asked, sent, reserved, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'sent')""",
            [
                *(_key(call, request, model), *call, request.role, model, request.prompt),
                *(json.dumps(asked | {"logprobs": request.logprobs}), time.time(), reserved),
            ],
        )

    def ended(self, entry: int, status: str, reply: Reply, reserved: float) -> None:
        answered = status not in UNANSWERED
        self._database.execute(
            """UPDATE calls SET status = ?, reply = ?, input_tokens = ?, output_tokens = ?,
            cost = ?, reserved = ?, answered_by = ?, finish = ?, logprobs = ?, details = ?
            WHERE id = ?""",
            [
                *(
                    status,
                    reply.text if answered else None,
                    reply.input_tokens,
                    reply.output_tokens,
                ),
                *(reply.cost, reserved, reply.model, reply.finish if answered else None),
                *(json.dumps(reply.logprobs), json.dumps(reply.details, default=str), entry),
            ],
        )

    def totals(self) -> tuple[int, float]:
        row = self._database.query(
            "SELECT count(*), total(reserved) FROM calls WHERE NOT inherited"
        )
        return row[0][0], row[0][1]

    def rejected(self) -> Iterable[tuple[str, str]]:
        """Each model and a setting that it turned down."""
        rows = self._database.query("SELECT model, details FROM calls WHERE status = 'unsupported'")
        return {(model, json.loads(details)["error"]) for model, details in rows}

    def inherit(self, parent: Database, runs: Iterable[int]) -> None:
        """Take a parent's replies, so that a fork pays only for what it asks differently."""
        columns = (
            "key, run, round, agent, purpose, role, model, attempt, asked, sent, status, reply, "
            "input_tokens, output_tokens, cost, answered_by, finish, logprobs, details"
        )
        marks = ", ".join("?" * len(columns.split(",")))
        with self._database.transaction():
            for run in (None, *runs):
                answered = f"SELECT {columns} FROM calls WHERE run IS ? AND finish IS NOT NULL"
                for row in parent.query(answered, [run]):
                    insert = f"INSERT INTO calls ({columns}, inherited) VALUES ({marks}, 1)"
                    self._database.execute(insert, tuple(row))
