"""Each call is priced by the service tier that served it, and no tier changes a study."""

import pytest
from conftest import study
from doubles import answer, completion, key_by_run

import swaylab
from swaylab.llm.base import Reply
from swaylab.llm.catalog import describe
from swaylab.spec.model_schema import BOOKKEEPING, ModelSpec

MODEL = "openai/gpt-5.4-mini"
STANDARD = 100 * 0.75e-6 + 10 * 4.5e-6  # US dollars for the test server's usage
FLEX = {"limits.flex": True}


def extra(**fields):
    return {f'models."{MODEL}"': {"extra_body": fields}}


def serving(tier=None):
    """Return a server's script that serves every call in `tier`, or else in the tier asked for."""

    def script(body):
        text = answer(body["messages"][-1]["content"], body["seed"])
        return 200, completion(text, service_tier=tier or body["service_tier"]), {}

    return script


@pytest.mark.parametrize(
    ("asked", "served", "planned", "billed"),
    [
        ({}, None, 1, 1),
        (FLEX, None, 0.5, 0.5),
        (extra(service_tier="flex"), None, 0.5, 0.5),
        (extra(service_tier="priority"), None, 2, 2),
        (extra(service_tier="priority"), "default", 2, 1),
        (extra(service_tier="auto"), "priority", 2, 2),
        (FLEX, "default", 0.5, 1),
        ({}, "priority", 1, 2),
    ],
)
def test_a_plan_goes_by_the_tier_asked_for_and_a_bill_by_the_tier_served(
    run, hosted, asked, served, planned, billed
):
    changes = hosted(MODEL, script=serving(served))[1]
    plain, tiered = (study(changes | each).plan()["findings"]["cost"] for each in ({}, asked))
    assert tiered["cost"] == pytest.approx(planned * plain["cost"])
    costs = run(changes | asked).calls()["cost"].to_list()
    assert costs == pytest.approx([billed * STANDARD] * 14)


@pytest.mark.parametrize(
    ("name", "answered_by", "tier", "dollars"),
    [
        ("openai/gpt-5.5", None, "priority", 2.5 * 5),
        ("anthropic/claude-opus-5-5", None, "fast", 2 * 4),
        ("azure/gpt-5.4-mini", "gpt-5.4-2026-03-05", "default", 2.5),
        ("azure/my-deployment", "gpt-5.5", "priority", 2.5 * 5),
    ],
)
def test_the_price_of_a_million_input_tokens(name, answered_by, tier, dollars):
    reply = Reply("", 1000, 0, model=answered_by, details={"tier": tier})
    assert 1000 * describe(name, {}, {}).cost_of(reply) == pytest.approx(dollars)


def test_a_study_resumes_in_any_tier_without_paying_again(run, hosted):
    server, changes = hosted(MODEL, script=serving())
    for cap, tier in ((4, FLEX), (7, extra(service_tier="priority")), (10, {})):
        with pytest.raises(swaylab.StudyStopped, match="cap of"):
            run(changes | tier | {"limits.max_calls": cap}, out="out")
    run(changes | extra(service_tier="flex"), out="out")
    assert len(server.seen) == 14


@pytest.mark.parametrize("others", [{}, {"user": "lab"}])
def test_calls_stored_under_keys_that_held_the_tier_are_not_paid_for_again(
    run, hosted, monkeypatch, others
):
    server, changes = hosted(MODEL, script=serving())
    with monkeypatch.context() as patch, pytest.raises(swaylab.StudyStopped, match="cap of"):
        with_tier = property(lambda s: s.model_dump(exclude_none=True, exclude=set(BOOKKEEPING)))
        patch.setattr(ModelSpec, "behaviour", with_tier)
        key_by_run(patch)
        run(changes | extra(service_tier="flex", **others) | {"limits.max_calls": 9}, out="out")
    run(changes | (extra(**others) if others else {}) | FLEX, out="out")
    assert len(server.seen) == 14


def test_a_rejected_tier_is_dropped_only_if_it_was_the_standard_one(run, hosted):
    rejection = 400, {"error": {"message": "Invalid service_tier argument"}}, {}
    changes = hosted(MODEL, script=lambda body: rejection * ("service_tier" in body))[1]
    assert run(changes).runs()["status"][0] == "done"
    with pytest.raises(swaylab.StudyStopped, match="not offered in the flex tier"):
        run(changes | FLEX)


def test_flex_is_refused_where_it_would_change_nothing(run, hosted):
    with pytest.raises(swaylab.InputError, match="would not be served in a flex tier"):
        run(hosted("anthropic/claude-haiku-4-5")[1] | FLEX)
    with pytest.raises(swaylab.InputError, match="either"):
        run(hosted(MODEL)[1] | FLEX | {"limits.batch": True})
