"""Every call, committed before it is sent and again as its reply arrives."""

import hashlib
import json
import time
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import Any

from swaylab.llm.base import Reply, Request
from swaylab.llm.batching import Batch, BatchedCall, Waiting
from swaylab.llm.budget import Spent, worst_cost
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.gate import Call
from swaylab.runner.store.database import Database

UNANSWERED = ("failed", "unsupported")
TEMPLATES = "templates"  # in the metadata
_BATCHES = "batches"  # likewise


def _key(call: Call, request: Request, card: ModelInfo) -> str:
    """A digest of named fields. Those that are unset are left out, so a new one changes no key.

    The run is among them, so replicates never share a reply. Of a model's settings, only those
    that the study states count: a release that learns more about a model must not pay again.
    """
    fields = {
        "run": call.run,
        "round": call.round,
        "agent": call.agent,
        "purpose": call.purpose,
        "attempt": call.attempt,
        "model": card.name,
        "role": request.role,
        "messages": [[turn["role"], turn["content"]] for turn in request.messages],
        "hypotheses": list(request.hypotheses) or None,
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        **{f"models.{name}": value for name, value in card.behaviour.items()},
    }
    stated = sorted(item for item in fields.items() if item[1] is not None)
    return f"2:{hashlib.sha256(json.dumps(stated).encode()).hexdigest()[:32]}"


class Calls:
    """The gate's ledger."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._templates: set[tuple[str, str]] = set()  # those known to be stored
        # What a killed process left in flight may have been billed, and keeps its reservation.
        database.execute("UPDATE calls SET status = 'lost' WHERE status = 'sent'")

    def recall(self, call: Call, request: Request, card: ModelInfo) -> Reply | None:
        """The stored reply to this very call, if there is one."""
        rows = self._database.query(
            """SELECT reply, input_tokens, output_tokens, cost, answered_by, finish, logprobs,
            details FROM calls WHERE key = ? AND finish IS NOT NULL ORDER BY id LIMIT 1""",
            [_key(call, request, card)],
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

    def sending(self, call: Call, request: Request, card: ModelInfo, reserved: float) -> int:
        """Record a call before it is sent, and give its entry."""
        asked = {name: getattr(request, name) for name in ("temperature", "max_tokens", "seed")}
        self._keep_templates(request.templates)
        return self._database.execute(
            """INSERT INTO calls (key, run, round, agent, purpose, attempt, role, model, prompt,
            asked, sent, reserved, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'sent')""",
            [
                *(_key(call, request, card), *call, request.role, card.name, request.prompt),
                *(json.dumps(asked | {"logprobs": request.logprobs}), time.time(), reserved),
            ],
            synced=bool(reserved),
        )

    def key(self, call: Call, request: Request, card: ModelInfo) -> str:
        """What a call is known by."""
        return _key(call, request, card)

    def batches(self) -> list[Batch]:
        """Those that are not done with."""
        return [Batch(**each) for each in self._database.get(_BATCHES, {}).values()]

    def begin_batch(
        self, batch: Batch, calls: Sequence[tuple[Waiting, float, dict[str, Any]]]
    ) -> None:
        """Record a batch and its calls, each with its reservation and settings, or nothing."""
        with self._database.transaction():
            for (card, request, call, _), reserved, details in calls:
                batch.entries.append(self.sending(call, request, card, reserved))
                self._database.execute(
                    "UPDATE calls SET status = 'batched', details = ? WHERE id = ?",
                    [json.dumps(details), batch.entries[-1]],
                )
            self.note_batch(batch)

    def note_batch(self, batch: Batch, done: bool = False) -> None:
        """Record what has become of it."""
        batches = self._database.get(_BATCHES, {}) | {batch.name: vars(batch)}
        if done:
            del batches[batch.name]
        self._database.set(_BATCHES, batches)

    def batched(self, batch: Batch) -> list[BatchedCall]:
        """Its calls that have not ended."""
        rows = self._database.query(
            """SELECT id, key, reserved, details FROM calls
            WHERE status = 'batched' AND id BETWEEN ? AND ?""",
            [batch.entries[0], batch.entries[-1]],
        )
        return [BatchedCall(at, key, cost, json.loads(details)) for at, key, cost, details in rows]

    def _keep_templates(self, templates: Mapping[str, str]) -> None:
        """So that the methods can give those that were really sent."""
        if not self._templates.issuperset(templates.items()):
            with self._database.transaction():
                stored = map(tuple, self._database.get(TEMPLATES, []))
                self._database.set(TEMPLATES, sorted({*stored, *templates.items()}))
                self._templates.update(templates.items())

    def ended(
        self, entry: int, status: str, reply: Reply, reserved: float, instant: bool = False
    ) -> None:
        """Record how it ended. A reply that came at once and for free waits for no disk."""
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
            synced=bool(reserved) or not instant,
        )

    def totals(self) -> Spent:
        """What has been spent."""
        query = self._database.query
        calls, money = query("SELECT count(*), total(reserved) FROM calls WHERE NOT inherited")[0]
        dearest = query("SELECT model, max(cost) FROM calls WHERE cost > 0 GROUP BY model")
        return Spent(calls, money, {row[0]: row[1] for row in dearest})

    def reprice(self, card_of: Callable[[str], ModelInfo]) -> list[str]:
        """Price the calls made before their model's price was known. Gives those still unknown."""
        rows = self._database.query(
            """SELECT id, model, input_tokens, output_tokens, prompt, asked FROM calls
            WHERE cost IS NULL AND NOT reserved AND NOT inherited
            AND (finish IS NOT NULL OR status = 'lost')"""
        )
        unknown: dict[str, None] = {}
        with self._database.transaction():
            for entry, model, read, written, prompt, asked in rows:
                if model in unknown or (card := card_of(model)).price(1, 1) is None:
                    unknown[model] = None
                    continue
                cost = None if None in (read, written) else card.price(read, written)
                limit = json.loads(asked)["max_tokens"] + (card.spec.reasoning_tokens or 0)
                owed = worst_cost(card, prompt, limit) if cost is None else cost
                update = "UPDATE calls SET cost = ?, reserved = ? WHERE id = ?"
                self._database.execute(update, [cost, owed, entry])
        return list(unknown)

    def forget_trials(self, role: str, model: str) -> None:
        """They failed, so the next start must try again."""
        self._database.execute(
            "UPDATE calls SET key = NULL WHERE purpose = 'probe' AND role = ? AND model = ?",
            [role, model],
        )

    def replies(self) -> Iterable[tuple[str, dict[str, Any]]]:
        """Each model, with the details of its latest reply in each role."""
        rows = self._database.query(
            """SELECT model, details FROM calls WHERE id IN (SELECT max(id) FROM calls
            WHERE finish IS NOT NULL AND NOT inherited GROUP BY role, model)"""
        )
        return [(model, json.loads(details)) for model, details in rows]

    def inherit(self, parent: Database, runs: Iterable[int | None], but: Container[str]) -> None:
        """Take a parent's replies, so that a fork pays only for what it asks differently.

        It takes those that it lacks, since the parent may have gone on since the fork began. The
        run None holds the shared calls, and `but` names the models whose settings have changed.
        """
        columns = (
            "key, run, round, agent, purpose, role, model, attempt, asked, sent, status, reply, "
            "input_tokens, output_tokens, cost, answered_by, finish, logprobs, details"
        )
        marks = ", ".join("?" * len(columns.split(",")))
        answered = f"SELECT {columns} FROM calls WHERE run IS ? AND finish IS NOT NULL"
        insert = f"INSERT INTO calls ({columns}, inherited) VALUES ({marks}, 1)"
        with self._database.transaction():
            for key, text in parent.get(TEMPLATES, []):
                self._keep_templates({key: text})
            for run in runs:
                held = {row["key"] for row in self._database.query(answered, [run])}
                for row in parent.query(answered, [run]):
                    if row["key"] not in held and row["model"] not in but:
                        self._database.execute(insert, tuple(row))
