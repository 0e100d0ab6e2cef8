import itertools
import json
import os
import tempfile
import typing
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from browsing import browser, firefox, no_figures, visit  # noqa: F401
from doubles import AGAINST, FOR, Parrot, Server
from hypothesis import settings

import swaylab
from swaylab.cli import main
from swaylab.llm.providers import PROVIDERS
from swaylab.spec import schema
from swaylab.spec.keys import leaves
from swaylab.spec.registry import ANALYSES, CHANNELS, EXPOSURES, INTERVENTIONS, MINDS, WORLDS
from swaylab.spec.study_spec import StudySpec

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

ROOT = Path(__file__).resolve().parent.parent
KEY = "sk-not-a-real-key-123"
BASE = {
    "rounds": 4,
    "seeds": 1,
    "topics": [{"name": "transit", "for": FOR, "against": AGAINST}],
    "network": {"kind": "complete", "shuffle": False},
    "groups": {"all": {"count": 6, "opinion": [0.1, 0.9], "kappa": 2}},
    "channel": {"kind": "exact"},
}
# Every utterance is spoken once and heard as it was read; and, as in the paper, is a step.
UNCORRECTED = {"channel.correction": "none", "channel.redrafts": 0}
PAPER = UNCORRECTED | {"belief.forgetting": "utterance"}
OWN = {"channel.kind": "language", "channel.generator": "mine", "channel.appraiser": "mine"}
CONTEXT = {"groups.all": {"count": 6, "opinion": [0, 1], "mind": "context", "self_weight": 0.6}}


def study(changes=None):
    return swaylab.Study(BASE).set(changes or {})


def described(changes=None):
    """The same as the commands hold it."""
    return StudySpec.of(BASE).set(changes or {})


def assignments(changes):
    """Study keys as command-line arguments."""
    pairs = (f"{key}={json.dumps(value)}" for key, value in leaves(changes))
    return [part for pair in pairs for part in ("--set", pair)]


def _within(annotation):
    yield annotation
    for each in typing.get_args(annotation):
        yield from _within(each)


def argument(name, side="for", known_by=(), **more):
    """`known_by` lists agents; with None it is dealt out."""
    whom = {} if known_by is None else {"known_by": {"agents": list(known_by)}}
    return {"name": name, "text": f"The matter of {name}.", "side": side, **whom, **more}


def study_keys(tables=(schema.Settings, schema.Design), prefix=""):
    """Every key by its dotted name, with * for a name or position that the user chooses."""
    for table in tables:
        for name, field in table.model_fields.items():
            key = prefix + {"draws": "draw.runs"}.get(name, field.alias or name)
            yield key
            inner = list(_within(field.annotation))
            many = any(typing.get_origin(each) in (list, dict) for each in inner)
            inner = [t for t in inner if isinstance(t, type) and issubclass(t, schema.KeyTable)]
            yield from study_keys(inner, f"{key}.*." if many else f"{key}.")


def act(**keys):
    return {"interventions.it": keys}


def final(results, run=0, topic=None):
    opinions = results.opinions(run=run)
    opinions = opinions.filter(round=opinions["round"].max(), **({"topic": topic} if topic else {}))
    return opinions["opinion"].to_numpy()


def imported(opinions, self_weight=None, **by_run):
    """Results from an array of (runs, rounds, agents), with a further column for each keyword."""
    at = np.indices(opinions.shape).reshape(3, -1)
    columns = dict(zip(("run", "round", "agent"), at, strict=True)) | {"opinion": opinions.ravel()}
    columns |= {name: np.array(values)[at[0]] for name, values in by_run.items()}
    folder = Path(tempfile.mkdtemp(dir="."))
    pl.DataFrame(columns).fill_nan(None).write_csv(folder / "made.csv")
    return swaylab.import_results(folder / "made.csv", folder / "out", self_weight=self_weight)


def said(results, name):
    """All the words of one finding."""
    section = finding(results, name)
    return " ".join(section["sentences"] + section["warnings"])


def finding(results, name):
    """One finding, or one part of the finding on consensus."""
    found = results.findings()["findings"]
    return found[name] if name in found else found["consensus"]["parts"][name]


def withheld(results):
    """Why theory is not shown."""
    return " ".join(results.findings()["withheld"])


def pytest_addoption(parser):
    parser.addoption("--real", action="store_true", help="also run the tests marked real or slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--real"):
        left_out = [
            item for item in items if {"real", "slow"} & {m.name for m in item.iter_markers()}
        ]
        config.hook.pytest_deselected(items=left_out)
        items[:] = sorted(set(items) - set(left_out), key=items.index)


def unload_plugins():
    for registry in (INTERVENTIONS, EXPOSURES, MINDS, CHANNELS, WORLDS, ANALYSES):
        for kind in registry.own():
            del registry._kinds[kind.name]


@pytest.fixture(autouse=True)
def _no_plugin_outlives_its_test():
    yield
    unload_plugins()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") and item.get_closest_marker("real"):
        report.outcome = "failed"
        report.longrepr = f"A real-model, server or browser test was skipped: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _in_scratch_folder_without_keys(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "100")  # so that printed lines break alike in every terminal
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL", "_AUTH_TOKEN")):
            monkeypatch.delenv(name)


@pytest.fixture
def run(tmp_path):
    """Run the base study with changes, in a new folder unless one is named."""
    numbers = itertools.count()

    def run(changes=None, model=None, out=None, **more):
        folder = tmp_path / (out or f"results-{next(numbers)}")
        return swaylab.run(study(changes), folder, models={"mine": model or Parrot()}, **more)

    return run


@pytest.fixture
def cli(capsys):
    """Run a command in process, expect its exit status, and give what it printed."""

    def cli(*arguments, status=0):
        capsys.readouterr()
        try:
            code = main(list(map(str, arguments)))
        except SystemExit as exit_:
            code = exit_.code
        printed = capsys.readouterr()
        assert code == status, printed.err
        return json.loads(printed.out) if "--json" in arguments and not status else printed

    return cli


@pytest.fixture
def serve():
    servers = []

    def serve(**options):
        servers.append(Server(**options))
        return servers[-1]

    yield serve
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def data():
    folder = ROOT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public test data is not beside this checkout")
    return folder


@pytest.fixture
def hosted(serve, monkeypatch):
    def hosted(model, **options):
        server, provider = serve(**options), model.partition("/")[0]
        monkeypatch.setenv(
            PROVIDERS[provider].address_variable,
            server.root if provider == "anthropic" else server.url,
        )
        monkeypatch.setenv(PROVIDERS[provider].key_variable, KEY)
        return server, {
            "channel.kind": "language",
            "channel.generator": model,
            "channel.appraiser": model,
            "rounds": 1,
            "limits.max_calls": 10_000,  # which a model of unknown price needs
        } | UNCORRECTED

    return hosted
