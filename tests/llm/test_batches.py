"""Batches and prompt caches, against a server whose answers are the providers' own SDK types."""

import json
import re
import threading
import time
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import polars as pl
import pytest
from anthropic.types import Message
from anthropic.types.messages import MessageBatch, MessageBatchIndividualResponse
from conftest import CONTEXT, KEY, UNCORRECTED, said, study
from doubles import answer, completion
from openai.types import Batch, FileObject

import swaylab
from swaylab import StudyStopped
from swaylab.llm import batching
from swaylab.llm.hosted import Hosted
from swaylab.llm.providers import PROVIDERS

MODELS = ["openai/gpt-4o-mini", "anthropic/claude-sonnet-4-6"]


class Provider(ThreadingHTTPServer):
    """It speaks both protocols. `spoil(number, place)` may give a batch's call another fate."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.files, self.batches, self.results, self.cache = {}, {}, {}, set()
        self.direct, self.paid, self.spoil, self.most = [], [], lambda *_: None, 10_000
        self.intercept = lambda method, path: None  # may give a status to answer with instead
        self.fail_with = lambda: None  # may give the error code with which a batch fails
        self.sizes = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def reply(self, body, claude):
        content = body["messages"][-1]["content"]
        blocks = [{"text": content}] if isinstance(content, str) else content
        prefixes = ["".join(b["text"] for b in blocks[: at + 1]) for at in range(len(blocks))]
        marked = [p for p, b in zip(prefixes, blocks, strict=True) if len(b) > 2]
        cached = max((len(p) for p in marked if p in self.cache), default=0) // 4
        stored = max(map(len, marked), default=0) // 4 - cached
        self.cache.update(marked)
        read = len(prefixes[-1]) // 4
        text = "I see it so. " * 40 if "far:" in prefixes[-1] else answer(prefixes[-1], 0, noise=0)
        if not claude:
            details = {"cached_tokens": cached, "cache_write_tokens": stored}
            usage = {
                "prompt_tokens": read,
                "completion_tokens": 9,
                "prompt_tokens_details": details,
            }
            return completion(text, body["model"], usage=usage)
        usage = {"input_tokens": read - cached - stored, "output_tokens": 9}
        usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": stored}
        content = [{"type": "text", "text": text}]
        fixed = {"id": "m", "type": "message", "role": "assistant", "stop_reason": "end_turn"}
        return Message(model=body["model"], content=content, usage=usage, **fixed).to_dict()

    def fates(self, calls, claude):
        for place, (key, body) in enumerate(calls):
            fate = self.spoil(len(self.batches), place)
            self.paid += [] if fate else [key]
            yield key, fate, None if fate else self.reply(body, claude)

    def store(self, name, lines):
        made = f"file-{time.monotonic_ns()}"
        fixed = {"object": "file", "purpose": "batch", "status": "processed", "created_at": 0}
        self.files[made] = FileObject(id=made, filename=name, bytes=1, **fixed).to_dict(), lines
        return made

    def openai(self, body):
        calls = [(each["custom_id"], each["body"]) for each in self.files[body["input_file_id"]][1]]
        self.sizes.append(len(calls))
        code = self.fail_with() or ("token_limit_exceeded" if len(calls) > self.most else None)
        about = {"status": "failed", "errors": {"data": [{"code": code}]}}
        if not code:
            status = "completed"
            lines = {"output_file_id": [], "error_file_id": []}
            for key, fate, reply in self.fates(calls, False):
                unrun = fate in ("expired", "canceled")
                response = {"status_code": 500 if fate else 200, "body": reply or {"error": "Oops"}}
                line = {
                    "custom_id": key,
                    "response": None if unrun else response,
                }
                status = "cancelled" if fate == "canceled" else status
                lines["error_file_id" if fate else "output_file_id"].append(line)
            about = {k: self.store("out", v) for k, v in lines.items() if v} | {"status": status}
        made = Batch(
            id=f"b{len(self.batches)}", object="batch", created_at=int(time.time()), **body, **about
        )
        return self.batches.setdefault(made.id, made.to_dict())

    def anthropic(self, body):
        calls = [(each["custom_id"], each["params"]) for each in body["requests"]]
        assert all(re.fullmatch(r"[\w-]{1,64}", key) for key, _ in calls)
        error = {"type": "error", "error": {"type": "api_error", "message": "Oops"}}
        results = (
            (key, {"type": fate or "succeeded", "message": reply, "error": fate and error})
            for key, fate, reply in self.fates(calls, True)
        )
        name, now = f"b{len(self.batches)}", datetime.now(UTC)
        self.results[name] = [
            MessageBatchIndividualResponse(custom_id=key, result=result).to_dict(mode="json")
            for key, result in results
        ]
        counts = dict.fromkeys(["canceled", "errored", "expired", "processing"], 0)
        made = MessageBatch(
            id=name,
            type="message_batch",
            created_at=now,
            expires_at=now,
            processing_status="ended",
            request_counts=counts | {"succeeded": len(calls)},
        )
        return self.batches.setdefault(name, made.to_dict(mode="json"))

    def route(self, method, path, raw):
        if status := self.intercept(method, path):
            return status
        match method, path.partition("?")[0].replace("messages/batches", "batches").split("/")[2:]:
            case "POST", ["chat", "completions"] | ["messages"]:
                self.direct.append(json.loads(raw))
                return self.reply(self.direct[-1], "messages" in path)
            case "POST", ["files"]:
                lines = [json.loads(x) for x in raw.splitlines() if x.startswith('{"custom_id')]
                return self.files[self.store(re.search('filename="(.*?)"', raw)[1], lines)][0]
            case "POST", ["batches"] if "messages" in path:
                body = json.loads(raw)
                return self.anthropic(body) if len(body["requests"]) <= self.most else 413
            case "POST", ["batches"]:
                return self.openai(json.loads(raw))
            case "GET", ["batches"]:
                kept = self.results if "messages" in path else self.batches
                listed = [batch for name, batch in self.batches.items() if name in kept]
                return {"data": listed[::-1], "has_more": False}
            case "GET", ["files"]:
                return {"data": [about for about, _ in self.files.values()], "has_more": False}
            case "DELETE", ["batches", name] if self.results.pop(name, None):
                return {"id": name}
            case "GET", ["batches", name]:
                return self.batches[name]
            case "GET", ["batches", name, "results"] if name in self.results:
                return self.results[name][::-1]
            case "GET", ["files", name, "content"] if name in self.files:
                return self.files[name][1][::-1]
            case "DELETE", ["files", name] if self.files.pop(name, None):
                return {"deleted": True}
        return 404


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["Content-Length"] or 0)).decode()
        found = self.server.route(self.command, self.path, raw)
        body = "\n".join(map(json.dumps, found if isinstance(found, list) else [found])).encode()
        self.send_response(found if isinstance(found, int) else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_DELETE = do_POST


@pytest.fixture
def provider(monkeypatch):
    server = Provider()
    root = f"http://127.0.0.1:{server.server_port}"
    for name, address in {"openai": f"{root}/v1", "anthropic": root}.items():
        monkeypatch.setenv(PROVIDERS[name].address_variable, address)
        monkeypatch.setenv(PROVIDERS[name].key_variable, KEY)
    monkeypatch.setattr(batching, "SETTLES", 0)
    monkeypatch.setattr(batching, "FIRST_WAIT", 0.001)
    yield server
    server.shutdown()
    server.server_close()


def keys(model, **more):
    roles = {"channel.kind": "language", "channel.generator": model, "channel.appraiser": model}
    return roles | UNCORRECTED | {"rounds": 2, "seeds": 3, "limits.batch": True} | more


DIRECT = {"limits.batch": False}


def test_a_call_that_conditions_share_goes_into_one_batch_once(run, provider):
    late = {"kind": "broadcast", "opinion": 0.5, "from_round": 2}
    more = {"interventions.ad": late, "sweep": {"interventions.ad.opinion": [0, 1]}, "rounds": 3}
    results = run(keys(MODELS[0], **more))
    # Three seeds have six agents in three rounds, and two adverts. Each message is also read.
    assert len(provider.paid) == 3 * (6 * 3 + 2) * 2 == results.calls().drop_nulls("run").height
    assert results.utterances().equals(run(keys(MODELS[0], **more) | DIRECT).utterances())


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("more", [{}, CONTEXT, {"channel.correction": "feedback"}])
def test_all_runs_advance_together_to_the_same_results_at_half_the_price(
    run, provider, model, more
):
    direct = run(keys(model, **more) | DIRECT)
    provider.direct.clear()
    batched = run(keys(model, **more))
    assert batched.utterances().equals(direct.utterances())
    calls = [each.calls().filter(pl.col("purpose") != "probe") for each in (direct, batched)]
    assert calls[1]["cost"].sum() == pytest.approx(calls[0]["cost"].sum() / 2)
    assert len(provider.paid) == calls[0].height
    assert len(provider.direct) < 6
    assert len(provider.batches) <= 6
    assert not provider.files
    assert not provider.results
    assert "at half the price" in said(batched, "usage")
    plans = [study(keys(model, **more) | each).plan()["findings"]["cost"] for each in (DIRECT, {})]
    assert plans[1]["cost"] == pytest.approx(plans[0]["cost"] / 2)
    assert plans[1]["batches"] == 6


class Killed(BaseException):
    pass


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("heard", [False, True])
def test_a_kill_at_any_step_loses_nothing_and_pays_for_nothing_twice(
    run, provider, monkeypatch, model, heard
):
    small = keys(model, rounds=1, seeds=1)
    whole = run(small)
    paid = len(provider.paid)
    send = Hosted.send
    for step in range(100):
        left = iter(range(step, -1, -1))

        def dying(*arguments, left=left, **options):
            if next(left):
                return send(*arguments, **options)
            if heard:
                send(*arguments, **options)
            raise Killed

        provider.paid.clear()
        monkeypatch.setattr(Hosted, "send", dying)
        try:
            run(small, out=f"killed-{step}")
            break
        except Killed:
            monkeypatch.setattr(Hosted, "send", send)
        provider.direct.clear()
        again = run(small | {"limits.batch": step % 3 > 0}, out=f"killed-{step}")
        assert again.utterances().equals(whole.utterances())
        assert len(provider.paid) + len(provider.direct) == paid
        assert not provider.files
        assert not provider.results
    assert step >= 6


@pytest.mark.parametrize("model", MODELS)
def test_only_what_is_missing_is_sent_again(run, provider, model):
    whole = run(keys(model))
    paid = len(provider.paid)
    start = len(provider.batches)
    provider.paid.clear()
    provider.spoil = lambda batch, place: batch == start and [None, "expired", "errored"][place % 3]
    assert run(keys(model)).utterances().equals(whole.utterances())
    provider.most = 5
    assert run(keys(model)).utterances().equals(whole.utterances())
    assert len(provider.paid) == 2 * paid
    assert not provider.files
    provider.spoil = lambda *_: "errored"
    with pytest.raises(StudyStopped, match=r"failed in 3 batches.*Oops"):
        run(keys(model))


SMALL = {"rounds": 1, "seeds": 1}  # two batches of six calls, and two trials


@pytest.mark.parametrize("model", MODELS)
def test_a_cancelled_batch_stops_the_study_and_keeps_what_had_finished(run, provider, model):
    provider.spoil = lambda batch, place: "canceled" if batch == 0 and place >= 2 else None
    with pytest.raises(StudyStopped, match=r"cancelled at the provider\. 2 of its 6 calls"):
        run(keys(model, **SMALL), out="out")
    assert len(provider.batches) == 1
    assert run(keys(model, **SMALL), out="out").calls().height == 14
    assert len(provider.paid) == 12


@pytest.mark.parametrize(
    ("model", "path", "status", "message"),
    [
        (MODELS[0], "/files", 404, "no batch API"),
        (MODELS[0], "/files", 401, "may not use batches"),
        (MODELS[0], "/batches", 403, "may not use batches"),
        (MODELS[0], "/files", 500, "could not be created"),
        (MODELS[1], "/batches", 404, "no batch API"),
        (MODELS[1], "/batches", 400, "was refused"),
    ],
)
def test_a_batch_that_is_not_taken_leaves_the_folder_free(
    run, provider, model, path, status, message
):
    provider.intercept = lambda _, asked: status if path in asked else None
    with pytest.raises(StudyStopped, match=message):
        run(keys(model, **SMALL) | {"limits.retries": 1}, out="out")
    assert run(keys(model, **SMALL) | DIRECT, out="out").calls().height == 14
    assert not provider.files


def test_a_batch_that_fails_whole_is_not_sent_again_unasked(run, provider):
    provider.fail_with = lambda: "invalid_request"
    with pytest.raises(StudyStopped, match="was refused"):
        run(keys(MODELS[0], **SMALL))
    assert provider.sizes == [6]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("hidden", ["/b0$", "/(content|results)$"])
def test_a_batch_out_of_reach_stays_on_record_until_it_is_collected_or_given_up(
    run, provider, model, hidden
):
    def stop(out):
        provider.batches.clear()
        provider.paid.clear()
        provider.intercept = lambda _, path: 404 if re.search(hidden, path) else None
        for changes in ({}, DIRECT):
            with pytest.raises(StudyStopped, match=r"stays on record.*abandon_batch = .b0"):
                run(keys(model, **SMALL) | changes, out=out)

    stop("collected")
    provider.intercept = lambda *_: None
    run(keys(model, **SMALL), out="collected")
    assert len(provider.paid) == 12
    stop("given-up")
    results = run(keys(model, **SMALL) | DIRECT | {"limits.abandon_batch": "b0"}, out="given-up")
    assert results.calls()["status"].to_list().count("failed") == 6


@pytest.mark.parametrize("model", MODELS)
def test_another_key_does_not_take_a_lost_batch_for_one_never_sent(
    run, provider, monkeypatch, model
):
    send = Hosted.send

    def dying(backend, method, path, **options):
        response = send(backend, method, path, **options)
        if path.endswith("/batches"):
            raise Killed
        return response

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Hosted, "send", dying)
        run(keys(model, **SMALL), out="out")
    with monkeypatch.context() as patch, pytest.raises(StudyStopped, match="another key"):
        patch.setenv(PROVIDERS[model.partition("/")[0]].key_variable, "sk-of-another-project")
        patch.setattr(provider, "batches", {})
        patch.setattr(Hosted, "account", lambda *_: "other")  # short digests can agree by chance
        run(keys(model, **SMALL), out="out")
    run(keys(model, **SMALL), out="out")
    assert len(provider.paid) == 12


def test_batches_grow_again_after_a_full_queue(run, provider):
    provider.fail_with = lambda: len(provider.sizes) <= 4 and "token_limit_exceeded"
    results = run(keys(MODELS[0]))
    assert provider.sizes[:4] == [18, 18, 9, 4]
    assert 18 in provider.sizes[4:]
    assert results.calls().height == len(provider.paid) + len(provider.direct)


def test_files_that_cannot_be_deleted_stop_nothing_and_are_deleted_later(run, provider):
    provider.intercept = lambda method, _: 403 if method == "DELETE" else None
    run(keys(MODELS[0], **SMALL), out="out")
    assert provider.files
    provider.intercept = lambda *_: None
    run(keys(MODELS[0], rounds=2, seeds=1), out="out")
    assert not provider.files


@pytest.mark.parametrize(
    ("model", "changes", "cached"),
    [
        ("anthropic/claude-sonnet-4-6", {}, True),
        ("openrouter/anthropic/claude-sonnet-4.6", {}, True),
        ("anthropic/claude-haiku-4-5", {}, False),  # no prompt reaches 4,096 tokens
        ("anthropic/claude-sonnet-4-6", {"limits.requests_per_minute": 0.5}, False),  # too slow
    ],
)
def test_a_plan_counts_only_on_a_cache_that_will_be_used(model, changes, cached):
    group = CONTEXT["groups.all"] | {"count": 2, "self_weight": None, "memory": 20}
    growing = keys(model, rounds=9, seeds=1) | DIRECT | {"groups.all": group} | changes
    table = study(growing).plan()["findings"]["cost"]["table"]
    assert any(row["cached_tokens"] for row in table) == cached


def test_a_budget_holds_for_a_whole_batch(run, provider):
    cost = run(keys(MODELS[1])).calls()["cost"].sum()
    with pytest.raises(StudyStopped, match="budget"):
        run(keys(MODELS[1]) | {"limits.budget": 0.9 * cost}, out="capped")
    assert 0 < swaylab.load("capped").calls()["cost"].sum() <= 0.9 * cost
    assert run(keys(MODELS[1]), out="capped").calls()["cost"].sum() == pytest.approx(cost)


def test_it_serves_audits_appraising_and_rescoring(run, provider, monkeypatch):
    monkeypatch.setenv("SWAYLAB_CACHE", "cache")
    batch = {"limits.batch": True}
    study(keys(MODELS[0]) | {"channel.per_stance": 2}).audit()
    audited = len(provider.batches)
    assert 2 <= audited <= 4
    Path("t.csv").write_text("text\nOne\nTwo\n")
    swaylab.appraise("t.csv", for_="A", against="B", model=MODELS[0], changes=batch)
    assert len(provider.batches) == audited + 1
    swaylab.import_results(run(keys(MODELS[0]) | DIRECT), "again", judge=MODELS[1], changes=batch)
    assert len(provider.batches) == audited + 2


def test_a_provider_without_batches_is_refused_by_name(cli):
    flags = ["--set", "channel.generator=ollama/llama3", "--batch"]
    for command in ("plan", "run"):
        assert "ollama/llama3 has no batch API" in cli(command, "town-hall", *flags, status=2).err


@pytest.mark.parametrize("model", ["openai/gpt-5.6", MODELS[1]])
def test_a_growing_memory_is_read_once_and_no_other_prompt_is_written(run, provider, model):
    group = CONTEXT["groups.all"] | {"count": 3, "self_weight": None, "memory": "inf"}
    growing = (
        keys(model, rounds=20, seeds=1) | DIRECT | {"groups.all": group, "limits.max_calls": 999}
    )

    def share(table):
        (row,) = (row for row in table if row["role"] == "generator")
        return (row["cached_tokens"] or 0) / row["input_tokens"]

    assert share(run(growing).findings()["findings"]["usage"]["table"]) > 0.85
    assert share(study(growing).plan()["findings"]["cost"]["table"]) > 0.85
    provider.direct.clear()
    run(growing | {"groups.all.memory": 2, "rounds": 5})
    assert isinstance(provider.direct[-4]["messages"][-1]["content"], str)
    long = [body for body in provider.direct if len(str(body)) > 3000]
    assert long
    assert all("prompt_cache_options" in body for body in long) == ("gpt" in model)


def test_users_of_a_platform_act_alike_in_batches(provider, monkeypatch):
    def choose_or_write(prompt, *_, **__):
        labels = sorted(re.findall(r"(?m)^([A-Z])\. ", prompt))
        return labels[len(prompt) % len(labels)] if labels else f"Post {len(prompt)}."

    monkeypatch.setitem(globals(), "answer", choose_or_write)
    users = swaylab.Study("platform", small=True).set({"channel.generator": MODELS[0], "rounds": 3})
    direct = swaylab.run(users, "direct")
    batched = swaylab.run(users.set({"limits.batch": True}), "batched")
    assert batched.actions().equals(direct.actions())
    assert batched.utterances().equals(direct.utterances())
    assert 3 <= len(provider.batches) <= 9  # in each round: the action, the follow and the post
