"""Python and Numba run the same source of a kernel, and must give the same bits."""

import copy
import math

import numpy as np
import pytest
from conftest import argument, study

import swaylab
from swaylab.numerics import compiling, rng

RANDOM = {"network": {"kind": "erdos-renyi", "p": 0.4}, "groups.all.count": 14}
WEIGHTED = RANDOM | {"network.weights": [0.3, 2.5], "network.directed": True}
TWO_TOPICS = {"topics": [{"name": name, "for": "Yes", "against": "No"} for name in "ab"]}
ARGUMENTS = {
    "arguments": [
        argument(f"a{at}", ("for", "against")[at % 2], None, strength=0.15 * (at + 1))
        for at in range(6)
    ]
}
ARGUERS = {"groups.all": {"count": 14, "mind": "arguments", "memory": 3, "bias": 1.3}}
STUDIES = {
    "averaged": WEIGHTED,
    "stepwise": WEIGHTED | {"belief.forgetting": "utterance"},
    "small world": RANDOM | {"network": {"kind": "watts-strogatz", "degree": 4, "p": 0.5}},
    "scale-free": RANDOM | {"network": {"kind": "barabasi-albert", "degree": 4}},
    "links": WEIGHTED | TWO_TOPICS | {"links": [{"from": "a", "to": "b", "strength": -0.6}]},
    "repetition": WEIGHTED | ARGUMENTS | {"conversation.repetition": 0.83},
    "arguers": WEIGHTED | ARGUMENTS | ARGUERS,
    "feed": WEIGHTED | {"feed": {"ranking": "similar", "size": 3, "strangers": 0.4}},
    "rewiring": RANDOM | {"rewiring": {"rate": 0.9, "bound": 0.1, "follow": "friend-of-friend"}},
    "meetings": WEIGHTED | {"meetings.size": 2},
}


def bits(value):
    """Return everything in some arguments or a result, in a form that `==` compares exactly."""
    if isinstance(value, tuple):
        return [bits(each) for each in value]
    return value.tobytes() if isinstance(value, np.ndarray) else repr(np.asarray(value).item())


@pytest.mark.parametrize("name", STUDIES)
def test_every_kernel_call_of_a_study_gives_the_same_bits_in_python(name, monkeypatch):
    usual = compiling._Kernel.__call__
    compared = []

    def in_both_ways(kernel, *arguments):
        if getattr(compiling._thread, "in_python", False) or kernel._work is compiling.never_small:
            return usual(kernel, *arguments)
        copies = copy.deepcopy(arguments)
        compiled = kernel._dispatcher()(*arguments)
        in_python = usual(compiling.njit(lambda *_: 0)(kernel.__wrapped__), *copies)
        compared.append((kernel.__name__, bits((arguments, compiled)), bits((copies, in_python))))
        return compiled

    monkeypatch.setattr(compiling, "_seconds_left", math.inf)
    monkeypatch.setattr(compiling._Kernel, "__call__", in_both_ways)
    swaylab.run(study(STUDIES[name] | {"seeds": 2}), "out")
    assert compared
    assert [kernel for kernel, compiled, in_python in compared if compiled != in_python] == []


@pytest.mark.parametrize(
    ("values", "seconds_left", "compiled"),
    [
        (np.ones(10), 1.0, False),
        (np.ones(10_000), 1.0, True),
        (np.ones(10), 0.0, True),
        (np.ones(10, np.float32), 1.0, True),
    ],
)
def test_a_kernel_is_compiled_for_much_work(values, seconds_left, compiled, monkeypatch):
    monkeypatch.setattr(compiling, "_seconds_left", seconds_left)
    kernel = compiling.njit()(lambda values: values[0])
    assert kernel(values) == 1
    assert (kernel._compiled is not None) == compiled


def test_a_few_draws_are_the_first_of_many():
    key = rng.stream(3, "any")
    assert rng.uniform(key, 50).tolist() == rng.uniform(key, 20_000)[:50].tolist()
