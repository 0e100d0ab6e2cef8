import math

import networkx as nx
import numpy as np
import pytest
from conftest import CONTEXT, final, said

import swaylab
from swaylab import theory
from swaylab.analysis.measures import decay
from swaylab.numerics import markov


@pytest.mark.parametrize(
    ("graph", "own", "lambda2", "halving"),
    [
        (nx.cycle_graph(20), 0.8, 0.990211, 70.46),
        (nx.complete_graph(20), 0.8, 0.789474, 2.932),
        (nx.complete_graph(20), 0.6, 0.578947, 1.268),
    ],
)
def test_published_speeds(graph, own, lambda2, halving):
    assert theory.second_eigenvalue(graph, self_weight=own) == pytest.approx(lambda2, abs=1e-6)
    assert theory.halving_time(graph, self_weight=own) == pytest.approx(halving, rel=4e-4)


def test_published_speed_of_the_political_books(data):
    books = data / "graphs" / "polbooks.gml"
    assert theory.second_eigenvalue(books, self_weight=0.6) == pytest.approx(0.984878, abs=1e-6)
    assert theory.halving_time(books, self_weight=0.6) == pytest.approx(45.49, abs=0.01)


def test_limits_equal_long_iteration():
    rng = np.random.default_rng(0)
    trust = rng.random((8, 8)) * (rng.random((8, 8)) < 0.5) + 0.1 * np.eye(8)
    trust /= trust.sum(1, keepdims=True)
    start, lam = rng.random(8), rng.random(8)
    power, x = np.linalg.matrix_power(trust, 5000), start
    for _ in range(2000):
        x = lam * (trust @ x) + (1 - lam) * start
    np.testing.assert_allclose(theory.centrality(trust), power[0], atol=1e-9)
    assert theory.consensus(trust, start) == pytest.approx(power[0] @ start)
    assert theory.effective_crowd_size(trust) == pytest.approx(1 / (power[0] @ power[0]))
    np.testing.assert_allclose(theory.friedkin_johnsen(trust, start, lam), x, atol=1e-9)


def test_an_edge_means_that_its_target_hears_its_source():
    assert theory.consensus(nx.DiGraph([("a", "b"), ("b", "c")]), {"a": 1, "b": 0, "c": 0}) == 1


def test_it_says_what_happens_instead_of_consensus():
    two_sources = nx.DiGraph([(0, 2), (1, 2)])
    with pytest.raises(swaylab.InputError, match="2 closed groups"):
        theory.centrality(two_sources)
    assert theory.degroot_limit(two_sources, {0: 0, 1: 1, 2: 0.9}).tolist() == [0, 0.5, 1]
    with pytest.raises(swaylab.InputError, match="oscillate with period 3"):
        theory.consensus(nx.cycle_graph(3, nx.DiGraph), [1, 0, 0])
    assert theory.halving_time(nx.cycle_graph(4)) == math.inf


@pytest.mark.parametrize(
    "graph",
    [
        nx.gnp_random_graph(300, 0.04, seed=2, directed=True),
        nx.cycle_graph(300),
        nx.barabasi_albert_graph(300, 2, 1),
    ],
)
def test_sparse_methods_agree_with_dense(graph, monkeypatch):
    def answers():
        start = np.linspace(0, 1, 300)
        fixed = theory.belief_fixed_point(graph, start, 0.5)
        return np.r_[
            theory.second_eigenvalue(graph, self_weight=0.6),
            theory.centrality(graph, self_weight=0.6),
            fixed,
        ]

    dense = answers()
    monkeypatch.setattr(markov, "DENSE_UP_TO", 10)
    np.testing.assert_allclose(answers(), dense, atol=1e-6)


@pytest.mark.parametrize(("forgetting", "heard"), [("utterance", 1), ("round", 4)])
def test_the_belief_fixed_point_is_friedkin_johnsen(forgetting, heard):
    graph, start = nx.random_regular_graph(4, 10, seed=0), np.linspace(0, 1, 10)
    fixed = theory.belief_fixed_point(graph, start, 3, forgetting=forgetting)
    np.testing.assert_allclose(
        fixed, theory.friedkin_johnsen(graph, start, heard / (3 * 0.3 + heard))
    )
    np.testing.assert_allclose(
        theory.expected_path(graph, start, 3, 400, forgetting=forgetting)[-1], fixed, atol=1e-9
    )


def test_exact_context_agents_are_degroot_agents_and_the_analyses_say_so(run):
    graph = nx.connected_watts_strogatz_graph(20, 4, 0.3, seed=3)
    results = run(
        CONTEXT
        | {"network": graph, "network.shuffle": False, "groups.all.count": 20, "rounds": 200}
    )
    adjacency = nx.to_numpy_array(graph)
    trust = 0.6 * np.eye(20) + 0.4 * adjacency / adjacency.sum(1, keepdims=True)
    expected = np.linalg.matrix_power(trust, 7) @ np.linspace(0, 1, 20)
    np.testing.assert_allclose(results.opinions(round=7)["opinion"], expected, atol=1e-12)
    measures = results.measures().row(0, named=True)
    assert measures["degroot_rmse"] < 1e-4
    assert measures["three_classes"] == measures["two_classes"] == 1
    assert measures["late_rate"] == pytest.approx(
        sorted(abs(np.linalg.eigvals(trust)))[-2], abs=1e-3
    )


def test_mixed_minds_settle_at_their_common_fixed_point(run):
    believers = {"count": 3, "opinion": [0.6, 1], "kappa": 5}
    results = run(
        CONTEXT | {"groups.firm": believers, "belief.forgetting": "round", "rounds": 1200}
    )
    assert results.measures()["fixed_rmse"][0] < 1e-6
    assert final(results)[:6] == pytest.approx(0.8, abs=1e-6)


def test_decay_to_a_floor_is_recovered():
    fit = decay.fit_to_floor(0.1 + 0.3 * np.exp(-0.2 * np.arange(80)))
    assert (fit["floor"], fit["decay_rate"], fit["decay_r2"]) == pytest.approx(
        (0.1, 0.2, 1), abs=1e-3
    )
    assert decay.halving_time(0.9 ** np.arange(20)) == pytest.approx(math.log(0.5) / math.log(0.9))


def test_a_run_that_never_halves_is_censored_not_dropped(run):
    results = run(
        CONTEXT
        | {"groups.all.count": 20, "sweep": {"network.kind": ["ring", "complete"]}, "rounds": 3}
    )
    assert "1 of 2 runs never halved" in said(results, "halving")


def test_polarisation_measures_match_their_definitions(run):
    from scipy import stats

    graph = nx.random_regular_graph(3, 12, seed=0)
    results = run({"network": graph, "groups.all.count": 12})
    end, measures = dict(zip(graph, final(results), strict=True)), results.measures()
    x = np.array(list(end.values()))
    pairs = np.array([(end[a], end[b]) for a, b in graph.to_directed().edges])
    assert measures["edge_agreement"][0] == pytest.approx(np.corrcoef(pairs.T)[0, 1])
    assert measures["bimodality"][0] == pytest.approx(
        (stats.skew(x) ** 2 + 1) / stats.kurtosis(x, fisher=False)
    )
