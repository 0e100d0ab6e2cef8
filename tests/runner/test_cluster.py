"""A real Dask scheduler with two worker processes."""

import os
import signal
import subprocess
import sys
import threading

import pytest
from conftest import ROOT, UNCORRECTED, act, assignments, study

import swaylab

pytestmark = pytest.mark.real
KEY = "known-only-to-the-workers"


@pytest.fixture
def client():
    from distributed import Client, LocalCluster

    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with (
        LocalCluster(**options, env={"SWAYLAB_LAB_API_KEY": KEY}) as cluster,
        Client(cluster) as client,
    ):
        yield client


def tie_key_to(url):
    from distributed import WorkerPlugin

    class Tie(WorkerPlugin):
        def setup(self, worker):
            os.environ["SWAYLAB_LAB_BASE_URL"] = url

    return Tie()


def assert_same_tables(a, b):
    for table in ("runs", "agents", "edges", "opinions", "utterances", "events", "heard"):
        assert getattr(a, table)().equals(getattr(b, table)()), table


def test_a_killed_worker_changes_no_table_and_caps_hold(client, serve, run, monkeypatch):
    # Dask computes a lost result again for as long as its future is uncollected.
    submit, futures = type(client).submit, []

    def submit_and_keep(*arguments, **options):
        futures.append(future := submit(*arguments, **options))
        return future

    monkeypatch.setattr(type(client), "submit", submit_and_keep)
    victim = next(iter(client.run(os.getpid).values()))
    server = serve(
        latency=0.05,
        script=lambda _: os.kill(victim, signal.SIGKILL) if len(server.seen) == 60 else None,
    )
    changes = {"seeds": 3, "sweep": {"channel.kind": ["language", "exact"]}}
    # A plugin also reaches the worker that replaces the killed one.
    client.register_plugin(tie_key_to(server.url))
    spread = study(server.keys | changes | {"limits.max_calls": 10_000})
    with pytest.raises(swaylab.StudyStopped, match="cap of 100 calls"):
        swaylab.run(
            spread.set({"limits.max_calls": 100}), "spread", scheduler=client.scheduler.address
        )
    assert 60 < len(server.seen) <= 100
    results = swaylab.run(spread, "spread", scheduler=client.scheduler.address)
    assert len(server.seen) <= results.calls().height
    assert {each["headers"]["authorization"] for each in server.seen} == {f"Bearer {KEY}"}
    assert "SWAYLAB_LAB_API_KEY" not in os.environ
    assert_same_tables(results, run(serve().keys | changes))


def test_workers_make_a_call_that_conditions_share_once(client, serve):
    server = serve(latency=0.02)
    client.register_plugin(tie_key_to(server.url))
    late = act(kind="broadcast", opinion=0.5, from_round=1) | {"rounds": 2, "limits.max_calls": 99}
    sweep = study(server.keys | UNCORRECTED | late | {"sweep.interventions.it.opinion": [0, 1]})
    swaylab.run(sweep, "out", scheduler=client.scheduler.address)
    assert len(server.seen) == 2 + (6 * 2 + 2) * 2


def test_runs_without_calls_are_picked_up_after_a_worker_is_lost(client, run, monkeypatch):
    from swaylab.runner.store.journal import Journal

    victims, add = list(client.run(os.getpid).values())[:1], Journal.add_rounds

    def add_and_kill(*arguments, **options):
        add(*arguments, **options)
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Journal, "add_rounds", add_and_kill)
    changes = {
        "seeds": 40,
        "channel": {"kind": "profile", "profile": "gpt-5.4", "correction": "feedback"},
    }
    assert_same_tables(
        swaylab.run(study(changes), "spread", scheduler=client.scheduler.address), run(changes)
    )
    assert not victims


@pytest.mark.parametrize("kind", ["exact", "language"])
def test_a_study_says_that_it_waits_for_a_worker_and_can_be_interrupted(serve, kind):
    from distributed import LocalCluster

    keys = assignments(serve().keys | {"channel.kind": kind})
    with LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None) as cluster:
        command = ["run", "town-hall", "--scheduler", cluster.scheduler_address, *keys]
        with subprocess.Popen(
            [sys.executable, "-m", "swaylab", *command], stderr=subprocess.PIPE, text=True
        ) as process:
            next(line for line in process.stderr if "Waiting for a Dask worker" in line)
            process.terminate()
            assert process.wait(60) == 130


@pytest.mark.parametrize("name", ["feeds", "echo-chambers", "election"])
def test_feeds_rewiring_and_options_give_the_same_tables(client, name):
    bundled = swaylab.Study(name).set({"channel.kind": "exact", "seeds": 2, "rounds": 5})
    spread = swaylab.run(bundled, "spread", scheduler=client.scheduler.address)
    assert_same_tables(spread, swaylab.run(bundled, "alone"))


def test_a_retiring_worker_pays_for_nothing_twice(serve, run):
    from distributed import LocalCluster

    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=4, processes=False, **options) as cluster:
        retire = threading.Thread(target=cluster.sync, args=[cluster.workers[0].close_gracefully])
        server = serve(latency=0.3, script=lambda _: len(server.seen) == 14 and retire.start())
        changes = UNCORRECTED | {"groups.all.count": 12, "rounds": 2}
        swaylab.run(study(server.keys | changes), "spread", scheduler=cluster.scheduler_address)
        retire.join()
    alone = serve()
    run(alone.keys | changes)
    assert len(server.seen) == len(alone.seen)


def test_a_users_kinds_are_played_on_the_workers(client, run):
    for name in ("contrarian", "deplatform", "moderation"):
        swaylab.load_plugin(ROOT / "examples" / "plugins" / f"{name}.py")
    keys = {"groups.all.mind": "contrarian", "moderation": {}, "seeds": 2} | act(kind="deplatform")
    assert_same_tables(run(keys, scheduler=client.scheduler.address), run(keys))


def test_a_platform_gives_the_same_tables(client):
    users = swaylab.Study("platform", small=True).set({"channel.kind": "exact", "seeds": 2})
    spread = swaylab.run(users, "spread", scheduler=client.scheduler.address)
    alone = swaylab.run(users, "alone")
    assert_same_tables(spread, alone)
    assert spread.actions().equals(alone.actions())
