"""The ledger of calls in a results folder.

Each call is committed before it is sent, and again when its reply arrives. `llm/ledger.py` explains
the methods that the gate uses.

A call's key is a digest of what is asked, of whom and when. The key holds the seed and not the run,
so the conditions of one seed share every call that they have in common. Such a call is stored once,
under the first of those runs, and the table `shared` names the other runs.
"""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from swaylab.llm.base import Reply, Request
from swaylab.llm.budget import worst_cost
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.ledger import Asked, Batch, BatchedCall, Call, Ledger, Prepared, Recalled, Spent
from swaylab.runner.store.codec import PromptReader, PromptWriter
from swaylab.runner.store.journal import Journal

UNANSWERED = ("failed", "unsupported")
_BATCHES = "batches"  # a key in the journal's metadata
# How keys begin. Up to release 0.3, every call's key held its run.
_BY_RUN = "2:"
_BY_SEED = "3:"
_HELD = "(finish IS NOT NULL OR status = 'batched')"  # true of a call that need not be sent again
_FIND_HELD = f"SELECT 1 FROM calls WHERE key = ? AND {_HELD}"
# The service tiers that `extra_body` can have held in a folder of release 0.3.
_TIERS_ONCE_IN_KEYS = (
    *(("service_tier", tier) for tier in ("flex", "priority", "fast", "default", "auto")),
    ("speed", "fast"),
)


def _key(call: Call, request: Request, model: str, behaviour: Mapping[str, Any]) -> str:
    """Return a digest of a call's named fields. Unset fields are left out, so more can be added.

    `behaviour` holds only the model's settings that the study states: a release that learns more
    about a model must not make a study pay again.
    """
    asker = {"run": call.run, "agent": call.agent}
    fields = {
        **({"who": call.who, "seed": request.seed} if call.who else asker),
        "round": call.round,
        "purpose": call.purpose,
        "attempt": call.attempt,
        "model": model,
        "role": request.role,
        "messages": [[turn["role"], turn["content"]] for turn in request.messages],
        "hypotheses": list(request.hypotheses) or None,
        "temperature": request.temperature,
        "max_tokens": request.max_tokens,
        **{f"models.{name}": value for name, value in behaviour.items()},
    }
    stated = sorted(item for item in fields.items() if item[1] is not None)
    digest = hashlib.sha256(json.dumps(stated).encode()).hexdigest()[:32]
    return (_BY_SEED if call.who else _BY_RUN) + digest


def _with_each_tier(behaviour: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield a model's settings as release 0.3 put them into keys, for each possible tier."""
    fields = list(behaviour.get("extra_body", {}).items())
    yield {**behaviour, "extra_body": dict(fields)}
    for tier in _TIERS_ONCE_IN_KEYS:
        for place in range(len(fields) + 1):  # the order of the fields changes the digest
            yield {**behaviour, "extra_body": dict([*fields[:place], tier, *fields[place:]])}


class Calls(Ledger):
    """Calls is the ledger that keeps calls and batches in the journal's database."""

    def __init__(self, journal: Journal) -> None:
        self._database = journal
        self._templates: set[tuple[str, str]] = set()  # those known to be stored
        self._prompts = PromptWriter()
        self._unended: dict[int, Asked] = {}  # by entry
        # What a killed process left in flight may have been billed, and keeps its reservation.
        journal.execute("UPDATE calls SET status = 'lost' WHERE status = 'sent'")
        # The runs that hold a call under a key of their own, by its round, agent, purpose and role.
        self._holders: dict[tuple[Any, ...], list[int | None]] = defaultdict(list)
        for *place, run in journal.query(
            f"""SELECT DISTINCT round, agent, purpose, role, run FROM calls
            WHERE key GLOB '{_BY_RUN}*' AND {_HELD} ORDER BY run"""
        ):
            self._holders[tuple(place)].append(run)
        by_run = any(agent is not None for _, agent, *_ in self._holders)
        self._started = {e.run: e for e in (journal.entries() if by_run else ()) if e.phases}
        self._load = cache(lambda run: journal.load(self._started[run]))

    def key(self, call: Call, request: Request, card: ModelInfo) -> str:
        # A call that release 0.3 has stored keeps its key, so that it is not paid for again.
        holders = self._holders.get((call.round, call.agent, call.purpose, request.role), ())
        for run in sorted(holders, key=lambda run: run != call.run):
            if run == call.run or self._has_agent(run, call):
                tiered = _with_each_tier(card.behaviour) if card.provider.address_variable else ()
                for behaviour in (card.behaviour, *tiered):
                    key = _key(call._replace(run=run, who=None), request, card.name, behaviour)
                    if self._database.query(_FIND_HELD, [key]):
                        return key
        return _key(call, request, card.name, card.behaviour)

    def _has_agent(self, run: int | None, call: Call) -> bool:
        """Return whether a run has a call's seed, and has the call's agent in the same position."""
        if run not in self._started or call.who is None or call.agent is None:
            return False
        seed, name = call.who
        if self._started[run].stream_seed != seed or call.agent >= self._load(run).width:
            return False
        return self._load(run).name_of(call.agent) == name

    def recall(self, asked: Asked) -> Recalled | None:
        rows = self._database.query(
            """SELECT id, run, reply, input_tokens, output_tokens, cost, answered_by, finish,
            logprobs, details FROM calls
            WHERE key = ? AND finish IS NOT NULL ORDER BY id LIMIT 1""",
            [asked.key],
        )
        if not rows:
            return None
        entry, run, text, read, written, cost, model, finish, logprobs, details = rows[0]
        if run != asked.call.run:
            self._share(entry, asked)
        logprobs, details = json.loads(logprobs), json.loads(details)
        reply = Reply(text, read, written, cost, model, finish, logprobs, details)
        return Recalled(reply, shared=run != asked.call.run)

    def _share(self, entry: int, asked: Asked) -> None:
        """Note that a further run uses a call.

        The call is listed under the run with the lowest number, so that the journal does not depend
        on which run happened to ask first. A key that holds a run stays with that run.
        """
        database = self._database
        use = [entry, asked.call.run, asked.call.agent]
        with database.transaction(synced=False):
            query = "SELECT id, run, agent FROM calls WHERE id = ? AND run > ? AND NOT inherited"
            later = database.query(query, use[:2]) if asked.key.startswith(_BY_SEED) else None
            if later:
                database.execute("UPDATE calls SET run = ?2, agent = ?3 WHERE id = ?1", use)
            database.execute("REPLACE INTO shared VALUES (?, ?, ?)", later[0] if later else use)

    def sending(self, asked: Asked, reserved: float) -> int:
        key, card, request, call, _ = asked
        sampling = ("temperature", "max_tokens", "seed", "logprobs")
        self._keep_templates(request.templates)
        entry = self._database.execute(
            """INSERT INTO calls (key, run, round, agent, purpose, attempt, role, model, prompt,
            asked, sent, reserved, status) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'sent')""",
            [
                *(key, *call[:5], request.role, card.name, self._prompts.stored(call, request)),
                json.dumps({name: getattr(request, name) for name in sampling}),
                *(time.time(), reserved),
            ],
            synced=bool(reserved),
        )
        self._unended[entry] = asked
        return entry

    def run_ended(self, run: int) -> None:
        self._prompts.forget(run)

    def batches(self) -> list[Batch]:
        return [Batch(**each) for each in self._database.get(_BATCHES, {}).values()]

    def begin_batch(self, batch: Batch, calls: Sequence[Prepared]) -> None:
        with self._database.transaction():
            for asked, reserved, _, details in calls:
                batch.entries.append(self.sending(asked, reserved))
                self._database.execute(
                    "UPDATE calls SET status = 'batched', details = ? WHERE id = ?",
                    [json.dumps(details), batch.entries[-1]],
                )
            self.note_batch(batch)

    def note_batch(self, batch: Batch, done: bool = False) -> None:
        batches = self._database.get(_BATCHES, {}) | {batch.name: vars(batch)}
        if done:
            del batches[batch.name]
        self._database.set(_BATCHES, batches)

    def batched(self, batch: Batch) -> list[BatchedCall]:
        rows = self._database.query(
            """SELECT id, key, reserved, details FROM calls
            WHERE status = 'batched' AND id BETWEEN ? AND ?""",
            [batch.entries[0], batch.entries[-1]],
        )
        return [BatchedCall(at, key, cost, json.loads(details)) for at, key, cost, details in rows]

    def withdraw(self, entries: Iterable[int]) -> None:
        with self._database.transaction():
            for entry in entries:
                self._database.execute("DELETE FROM calls WHERE id = ?", [entry])
                self._unended.pop(entry, None)

    def _keep_templates(self, templates: Mapping[str, str]) -> None:
        """Store prompt templates, so that the methods section can show those really sent."""
        if not self._templates.issuperset(templates.items()):
            with self._database.transaction():
                self._database.templates = sorted({*self._database.templates, *templates.items()})
                self._templates.update(templates.items())

    def ended(
        self, entry: int, status: str, reply: Reply, reserved: float, instant: bool = False
    ) -> None:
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
        if asked := self._unended.pop(entry, None):  # a call that has ended is never withdrawn
            self._prompts.build_on(entry, asked.call, asked.request)

    def totals(self) -> Spent:
        query = self._database.query
        calls, money = query("SELECT count(*), total(reserved) FROM calls WHERE NOT inherited")[0]
        dearest = query("SELECT model, max(cost) FROM calls WHERE cost > 0 GROUP BY model")
        return Spent(calls, money, {row[0]: row[1] for row in dearest})

    def reprice(self, card_of: Callable[[str], ModelInfo]) -> list[str]:
        """Price the calls made before a price was known. Return the models that still have none."""
        rows = self._database.query(
            """SELECT id, model, input_tokens, output_tokens, prompt, asked, details FROM calls
            WHERE cost IS NULL AND NOT reserved AND NOT inherited
            AND (finish IS NOT NULL OR status = 'lost')"""
        )
        unknown: dict[str, None] = {}
        prompts = PromptReader(self._database)
        with self._database.transaction():
            for entry, model, read, written, prompt, asked, details in rows:
                if model in unknown or (card := card_of(model)).price(1, 1) is None:
                    unknown[model] = None
                    continue
                cost = card.cost_of(Reply("", read, written, details=json.loads(details or "{}")))
                limit = json.loads(asked)["max_tokens"] + (card.spec.reasoning_tokens or 0)
                owed = cost
                if cost is None:
                    owed = worst_cost(card, prompts.whole(entry, prompt) or "", limit)
                update = "UPDATE calls SET cost = ?, reserved = ? WHERE id = ?"
                self._database.execute(update, [cost, owed, entry])
        return list(unknown)

    def replies(self) -> Iterable[tuple[str, dict[str, Any]]]:
        rows = self._database.query(
            """SELECT model, details FROM calls WHERE id IN (SELECT max(id) FROM calls
            WHERE finish IS NOT NULL AND NOT inherited GROUP BY role, model)"""
        )
        return [(model, json.loads(details)) for model, details in rows]

    def inherit(self, parent: Journal, runs: Iterable[int], but: Container[str]) -> None:
        """Copy a parent's replies, so that a fork pays only for what it asks differently.

        Only missing replies are copied, since the parent may have gone on after the fork began.

        Args:
            parent: The journal of the folder that was forked.
            runs: The forked runs. The replies of every run with one of their seeds are copied, and
                so are the replies that belong to no run.
            but: The models to leave out, because their settings have changed.
        """
        columns = (
            "key, run, round, agent, purpose, role, model, attempt, asked, sent, status, reply, "
            "input_tokens, output_tokens, cost, answered_by, finish, logprobs, details"
        )
        marks = ", ".join("?" * len(columns.split(",")))
        answered = f"SELECT id, {columns} FROM calls WHERE run IS ? AND finish IS NOT NULL"
        insert = f"INSERT INTO calls ({columns}, inherited) VALUES ({marks}, 1)"
        seed_of = {entry.run: entry.stream_seed for entry in parent.entries()}
        seeds = {seed_of[run] for run in runs}
        database = self._database
        with database.transaction():
            for key, text in parent.templates:
                self._keep_templates({key: text})
            query = "SELECT key FROM calls WHERE finish IS NOT NULL"
            held = {key for (key,) in database.query(query)}
            for run in (None, *(run for run, seed in seed_of.items() if seed in seeds)):
                for row in parent.query(answered, [run]):
                    if row["key"] not in held and row["model"] not in but:
                        entry = database.execute(insert, row[1:])
                        users = "SELECT ?, run, agent FROM shared WHERE call = ?"
                        for use in parent.query(users, [entry, row["id"]]):
                            database.execute("INSERT INTO shared VALUES (?, ?, ?)", use)
