"""The cap on money holds, whatever a server bills."""

import random

import pytest
from doubles import answer, completion

import swaylab

PRICES = {"models.lab/parrot": {"input_price": 1, "output_price": 100}}


def billing(bills, reasoning):
    """A server that bills reasoning outside its output limit."""

    def script(body):
        hidden = reasoning(len(bills))
        usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 + hidden}
        bills.append(100e-6 + (10 + hidden) * 100e-6)
        text = answer(body["messages"][-1]["content"], body["seed"])
        return 200, completion(text, usage=usage), {}

    return script


@pytest.mark.parametrize("budget", [0.25, 1, 4])
def test_hidden_reasoning_never_passes_the_budget_also_on_resuming(run, serve, budget):
    bills, rng = [], random.Random(0)
    server = serve(latency=0.02, script=billing(bills, lambda _: rng.randint(600, 1100)))
    for _ in range(2):
        with pytest.raises(swaylab.StudyStopped, match="Raise --budget"):
            run(server.keys | PRICES | {"seeds": 8, "limits.budget": budget}, out="out")
        assert budget - 0.25 < sum(bills) <= budget


def test_few_calls_are_in_flight_until_bills_are_known(run, serve):
    bills = []
    server = serve(latency=0.05, script=billing(bills, lambda call: 0 if call < 2 else 1000))
    with pytest.raises(swaylab.StudyStopped, match="Raise --budget"):
        run(server.keys | PRICES | {"seeds": 8, "limits.budget": 0.25}, out="out")
    assert sum(bills) <= 0.25 and server.peak == 1
    honest = serve(latency=0.05)
    run(honest.keys | PRICES | {"seeds": 8, "limits.budget": 100})
    assert honest.peak > 10


def test_calls_from_before_a_price_was_known_count_by_their_tokens(run, serve):
    bills = []
    server = serve(script=billing(bills, lambda _: 0))
    with pytest.raises(swaylab.StudyStopped, match="cap of 40 calls"):
        run(server.keys | {"limits.max_calls": 40}, out="out")
    with pytest.raises(swaylab.StudyStopped, match=r"\$0\.0440 is spent"):
        run(server.keys | PRICES | {"limits.budget": 0.04}, out="out")
    assert len(bills) == 40
