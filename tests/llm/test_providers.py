"""Each provider's requests and replies, against a loopback server. No live API is called."""

import json
import random

import numpy as np
import pytest
from conftest import BASE, CONTEXT, KEY, act, assignments, said, study
from doubles import completion

import swaylab
from swaylab.llm.budget import Pace

PRICES = {'models."lab/parrot"': {"input_price": 1, "output_price": 10}}


@pytest.mark.parametrize(
    ("model", "sent", "withheld"),
    [
        (
            "openai/gpt-5.4-mini",
            {"max_completion_tokens": 80, "temperature": 0.9, "reasoning_effort": "none"},
            {"max_tokens", "n"},
        ),
        ("openai/gpt-6.1-sol", {"max_completion_tokens": 2128}, {"temperature"}),
        ("anthropic/claude-sonnet-4-6", {"max_tokens": 80, "temperature": 0.9}, {"seed"}),
        ("anthropic/claude-haiku-5-5", {"thinking": {"type": "disabled"}}, {"temperature"}),
        ("gemini/gemini-3.6-flash", {"max_tokens": 2128}, {"seed"}),
        (
            "openrouter/meta-llama/llama-4-scout",
            {
                "provider": {
                    "require_parameters": True,
                    "allow_fallbacks": False,
                    "data_collection": "deny",
                }
            },
            {"n"},
        ),
        ("huggingface/org/model:host", {"model": "org/model:host"}, {"n"}),
        ("azure/gpt-5.4", {"reasoning_effort": "none", "service_tier": "default"}, {"max_tokens"}),
        ("bedrock/openai.gpt-oss-120b-1:0", {"max_completion_tokens": 2128}, {"service_tier"}),
        ("ollama/llama3.2", {"max_tokens": 80}, {"max_completion_tokens"}),
    ],
)
@pytest.mark.slow
def test_request_and_reply_shapes(run, hosted, model, sent, withheld):
    server, changes = hosted(model)
    results = run(changes)
    first = server.seen[0]
    assert first["body"].items() >= sent.items()
    assert not withheld & set(first["body"])
    if model.startswith("anthropic"):
        assert first["path"] == "/v1/messages"
        assert KEY in str(first["headers"])
        assert (first["headers"]["anthropic-version"] == "2023-06-01") == ("temperature" in sent)
        assert first["body"]["system"]
        assert first["body"]["messages"][0]["role"] == "user"
    else:
        assert (first["path"], first["headers"]["authorization"]) == (
            "/v1/chat/completions",
            f"Bearer {KEY}",
        )
    assert results.calls().select("input_tokens", "output_tokens", "status").unique().rows() == [
        (100, 10, "ok")
    ]
    assert results.measures()["r"][0] > 0.95


def test_costs_come_from_the_price_list_the_provider_or_nowhere(run, hosted, serve):
    assert run(hosted("openai/gpt-5.4-mini")[1]).calls()["cost"][0] == pytest.approx(
        100 * 0.75e-6 + 10 * 4.5e-6
    )
    billed = completion("0.5") | {
        "usage": {"prompt_tokens": 1, "completion_tokens": 1, "cost": 0.25}
    }
    assert (
        run(hosted("openrouter/a/b", script=lambda _: (200, billed, {}))[1]).calls()["cost"][0]
        == 0.25
    )
    unpriced = run(serve().keys)
    assert unpriced.calls()["cost"].is_null().all()
    assert "unknown amount" in said(unpriced, "usage")


@pytest.mark.parametrize(
    ("model", "status", "error", "advice"),
    [
        (
            "openai/gpt-5.4",
            401,
            {"message": f"Incorrect API key provided: {KEY}"},
            "OPENAI_API_KEY",
        ),
        ("openai/gpt-5.4", 429, {"code": "insufficient_quota"}, "quota or credit"),
        ("openai/gpt-5.4", 400, {"code": "context_length_exceeded"}, "does not fit"),
        ("openai/gpt-9", 404, {"code": "model_not_found"}, "model's name"),
        ("anthropic/claude-sonnet-4-6", 401, {"type": "authentication_error"}, "ANTHROPIC_API_KEY"),
        (
            "anthropic/claude-sonnet-4-6",
            429,
            {"details": {"error_code": "enforced_spend_limit_reached"}},
            "quota",
        ),
        ("anthropic/claude-sonnet-4-6", 400, {"message": "prompt is too long"}, "does not fit"),
        (
            "gemini/gemini-3.6-flash",
            429,
            {"details": [{"quotaId": "RequestsPerDayPerProject"}]},
            "quota",
        ),
        ("gemini/gemini-3.6-flash", 400, {"message": "API key not valid"}, "GEMINI_API_KEY"),
        ("openrouter/a/b", 200, {"code": 402, "message": "Insufficient credits"}, "credit"),
        ("huggingface/a/b", 402, "You have exceeded your credits", "credit"),
        ("ollama/none", 404, {"message": "model not found"}, "model's name"),
    ],
)
def test_fatal_errors_stop_at_once_resumably_and_hide_the_key(
    run, hosted, tmp_path, model, status, error, advice
):
    server, changes = hosted(
        model, script=lambda _: (status, {"error": error}, {}) if len(server.seen) == 6 else None
    )
    changes["limits.concurrency"] = 1
    with pytest.raises(swaylab.StudyStopped, match=advice) as stopped:
        run(changes, out="out")
    assert len(server.seen) == 6
    assert run(changes, out="out").runs()["status"][0] == "done"
    assert len(server.seen) == 2 + 12 + 1
    assert KEY not in str(stopped.value)
    assert KEY.encode() not in (tmp_path / "out" / "journal.sqlite").read_bytes()


@pytest.mark.slow
def test_a_fifth_of_replies_failing_changes_no_opinion(run, serve):
    rng = random.Random(0)
    faults = [
        (429, {"error": {"message": "slow down"}}, {"retry-after-ms": 10}),
        (500, "<html>oops</html>", {}),
        (529, {"error": {"type": "overloaded_error"}}, {}),
        (200, {"error": {"code": 502, "message": "upstream"}}, {}),
        (200, '{"choices": [', {}),
        "hang",
        "cut",
    ]
    faulty = serve(script=lambda _: rng.choice(faults) if rng.random() < 0.2 else None)
    changes = {"seeds": 3, "limits.timeout": 1}
    shaken, calm = run(faulty.keys | changes), run(serve().keys | changes)
    assert shaken.opinions().equals(calm.opinions())
    assert (shaken.calls()["status"] == "failed").sum() > 20


def test_retry_after_is_honoured_by_every_caller(run, serve):
    server = serve(
        script=lambda _: (429, {}, {"Retry-After": 1}) if len(server.seen) == 3 else None
    )
    run(server.keys | {"rounds": 1, "limits.concurrency": 1})
    assert server.seen[3]["at"] - server.seen[2]["at"] >= 1


def test_concurrency_halves_once_on_a_burst_of_429s_and_recovers():
    pace = Pace(16, None, lambda: None)
    with pace.slot() as first, pace.slot() as second:
        pace.throttled(first, None)
        pace.throttled(second, None)
    assert pace.allowed == 8
    for _ in range(200):
        pace.succeeded()
    assert pace.allowed == 16


@pytest.mark.slow
def test_runs_go_side_by_side_within_the_limits(run, serve):
    server = serve(latency=0.3)
    run(server.keys | {"seeds": 4, "rounds": 1, "limits.concurrency": 10})
    assert 6 < server.peak <= 10
    paced = serve()
    run(paced.keys | {"rounds": 1, "limits.requests_per_minute": 600})
    assert paced.seen[-1]["at"] - paced.seen[2]["at"] >= 1


def test_the_budget_is_a_hard_cap_across_resumes(run, serve):
    server = serve(latency=0.01)
    changes = server.keys | PRICES | {"seeds": 5, "limits.concurrency": 32}
    for budget in (0.01, 0.01, 0.02):
        with pytest.raises(swaylab.StudyStopped, match=r"Raise `limits\.budget`"):
            run(changes | {"limits.budget": budget}, out="out")
        assert 0.75 * budget < len(server.seen) * 0.0002 <= budget
    with pytest.raises(swaylab.InputError, match="price of lab/parrot is unknown"):
        run(server.keys | {"limits.budget": 1})


def test_a_rejected_setting_is_dropped_recorded_and_told(run, serve, capsys):
    refusal = (400, {"error": {"message": "Unsupported parameter: 'temperature'"}}, {})
    server = serve(script=lambda body: refusal if "temperature" in body else None)
    record = run(server.keys).findings()["findings"]["usage"]["models"]
    generator = next(each for each in record if each["role"] == "generator")
    assert generator["asked"]["temperature"] == 0.9
    assert "temperature" not in generator["applied"]
    assert "rejects temperature" in capsys.readouterr().err
    assert sum("temperature" in each["body"] for each in server.seen) == 1


def test_a_providers_key_never_goes_to_a_named_endpoint(run, serve, monkeypatch, tmp_path):
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_ADMIN_KEY"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Secret: {KEY}")
    server = serve()
    run(server.keys | {"rounds": 1})
    assert "authorization" not in server.seen[0]["headers"]
    (tmp_path / ".env").write_text(
        f"SWAYLAB_LAB_API_KEY=lab-${{OPENAI_API_KEY}}\nSWAYLAB_LAB_BASE_URL={server.url}\n"
    )
    run(server.keys | {"rounds": 1, "limits.max_calls": 999})
    assert server.seen[-1]["headers"]["authorization"] == "Bearer lab-${OPENAI_API_KEY}"
    assert KEY not in json.dumps(server.seen)


def test_a_missing_key_is_named_before_anything_starts(cli):
    changes = {"channel.generator": "openai/gpt-5.4", "channel.appraiser": "openai/gpt-5.4"}
    assert "Set OPENAI_API_KEY" in cli("run", "town-hall", *assignments(changes), status=2).err


def test_a_mistyped_model_does_not_claim_the_folder(run, serve):
    server = serve(script=lambda body: (404, {}, {}) if body["model"] == "typo" else None)
    with pytest.raises(swaylab.StudyStopped):
        run(server.keys | {"channel.appraiser": "lab/typo"}, out="out")
    assert run(server.keys, out="out").runs()["status"][0] == "done"


def test_a_group_can_have_its_own_generator(run, serve):
    calls = run(serve().keys | {"groups.other": {"count": 1, "generator": "lab/other"}}).calls()
    assert calls.filter(model="lab/other")["agent"].drop_nulls().unique().to_list() == [6]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {
            "channel.correction": "curve",
            "channel.per_stance": 3,
            "channel.self_report": True,
            "seeds": 2,
        },
        {"channel.kind": "pool", "channel.per_stance": 3, "seeds": 3},
        CONTEXT | {"groups.b": {"count": 2, "mind": "bounded"}},
        CONTEXT | act(kind="commit", agents=[0, 1], opinion=1, from_round=1, to_round=2),
        {"rounds": 9} | act(kind="broadcast", opinion=1, to_round=3),
        # In the last round that is spoken, the two conditions have not yet heard anything.
        {"controls.isolated": True, "rounds": 1} | act(kind="broadcast", opinion=1),
        {"topics": [*BASE["topics"], {"name": "zoos", "for": "Close zoos", "against": "Keep zoos"}]}
        | act(kind="broadcast", opinion=1, topic="zoos", from_round=2),
    ],
)
@pytest.mark.slow
def test_plan_counts_the_calls_that_a_run_makes(run, serve, changes):

    server, changes = serve(), {"channel.redrafts": 0} | changes  # which count as retries
    planned = study(server.keys | changes).plan()["findings"]["cost"]
    assert not server.seen
    assert planned["cost"] is None
    assert "unknown" in planned["sentences"][0]
    assert planned["calls"] == run(server.keys | changes).calls().height


@pytest.mark.slow
def test_plan_prices_a_study_and_finds_the_rounds_to_agree(cli):
    changes = {
        "channel.generator": "openai/gpt-5.4-mini",
        "channel.appraiser": "openai/gpt-5.4-mini",
    }
    cost = cli("plan", "kappa-recovery", "--json", *assignments(changes))["findings"]["cost"]
    assert cost["calls"] == 28_002 - 1200  # the conditions of a seed share their first round
    assert cost["cost"] == pytest.approx(
        cost["input_tokens"] * 0.75e-6 + cost["output_tokens"] * 4.5e-6, rel=0.03
    )

    rounds = study(CONTEXT).plan(agreement=0.01)["findings"]["agreement"]["table"][0]["rounds"]
    assert rounds == np.ceil(np.log(0.01 / np.linspace(0, 1, 6).std()) / np.log(0.6 - 0.4 / 5))


@pytest.mark.slow
def test_a_prompt_that_would_overflow_is_caught_by_plan(cli):
    error = cli(
        "plan",
        "context-consensus",
        "--set",
        "channel.generator=ollama/x",
        "--set",
        "draw.runs=40",
        status=2,
    ).err
    assert "context of ollama/x holds 4,096" in error
