"""Speed and memory without real models. Prints the table of docs/performance.md.

python benchmarks/speed.py [--against COMMIT] [NAME ...]     (needs the `bench` extra for NDlib)

With --against, that commit takes turns with this tree, and its figures stand beside.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import networkx as nx
import numpy as np

import swaylab

TESTS = Path(__file__).resolve().parent.parent / "tests"
REACH_INSIDE = ("round", "spectrum")  # these use private names, so each commit runs its own
SERVER = "import time, doubles; print(doubles.Server(latency={}).url, flush=True); time.sleep(600)"


def row(what: str, figure: str, target: str) -> None:
    print(f"| {what} | {figure} | {target} |", flush=True)


def timed(*arguments: str) -> tuple[float, float]:
    """Seconds and peak gigabytes of a Python process, run in a scratch folder."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        process = subprocess.Popen([sys.executable, *arguments], cwd=folder, **quiet)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    if status:
        raise SystemExit(f"Failed: {' '.join(arguments)}")
    return seconds, usage.ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)


def study(name: str, changes: dict[str, object]) -> tuple[float, float]:
    sets = [
        part for key, value in changes.items() for part in ("--set", f"{key}={json.dumps(value)}")
    ]
    return timed("-m", "swaylab", "run", name, *sets)


def loopback(latency: float) -> tuple[subprocess.Popen, dict[str, object]]:
    command = [sys.executable, "-c", SERVER.format(latency)]
    server = subprocess.Popen(command, cwd=TESTS, stdout=subprocess.PIPE, text=True)
    models = dict.fromkeys(("channel.generator", "channel.appraiser"), "lab/parrot")
    return server, {"endpoints.lab.url": server.stdout.readline().strip(), **models}


def start() -> None:
    row(
        "`swaylab --help`",
        f"{min(timed('-m', 'swaylab', '--help')[0] for _ in range(5)):.2f} s",
        "0.3 s",
    )


def round_() -> None:
    import ndlib.models.ModelConfig as config
    import ndlib.models.opinions as opinions

    from swaylab.numerics import kernel, rng
    from swaylab.numerics.belief import Beliefs, Rule
    from swaylab.sim.population.builder import draw_network
    from swaylab.spec.schema import NetworkSpec

    for size in (20_000, 1_000_000):
        network = draw_network(NetworkSpec(kind="erdos-renyi", degree=20), [size], 0)
        x = rng.uniform(rng.stream(0, "start"), size)
        beliefs, trust = Beliefs.starting(x[None], np.full((1, size), 4.0)), network.trust()
        state = (
            beliefs,
            Rule(0.7, 1.0, False, np.zeros((1, 1))),
            network.hearing,
            x[None],
            np.uint64(1),
        )
        works = (
            lambda state=state: kernel.listen(state[0], kernel.Listening(*state[1:])),
            lambda trust=trust, x=x: trust @ x,
        )
        repeats = 200 if size < 10**5 else 15
        ours, product = np.median(
            [[timeit.timeit(work, number=1) for work in works] for _ in range(repeats)], 0
        )
        row(
            f"A round of {size:,} agents, in SciPy products",
            f"{ours / product:.2f} ({ours * 1e3:.2f} ms)",
            "2",
        )
        if size == 20_000:
            model, settings = (
                opinions.FJModel(nx.from_scipy_sparse_array(network.matrix())),
                config.Configuration(),
            )
            for node in range(size):
                settings.add_node_configuration("stubbornness", node, 0.5)
            model.set_initial_status(settings)
            step = min(timeit.repeat(model.iteration, number=1, repeat=4)[1:])
            row(
                "A step of NDlib's Friedkin–Johnsen model, in rounds",
                f"{step / ours:,.0f}",
                "50 or more",
            )


def arguments() -> None:
    """Whole runs of 20 rounds on `exact`, from the study to its stored results."""
    listed = [
        {"name": str(n), "text": str(n), "side": ("for", "against")[n % 2]} for n in range(20)
    ]
    topic = {"name": "it", "for": "Yes", "against": "No"}

    def seconds(count: int, group: dict[str, object], **more: object) -> float:
        keys = {"topics": [topic], "network": {"kind": "erdos-renyi", "degree": 20}, **more}
        keys |= {"groups": {"all": {"count": count, **group}}, "channel": {"kind": "exact"}}
        keys |= {"seeds": 1}

        def once() -> None:
            with tempfile.TemporaryDirectory() as folder:
                swaylab.run(swaylab.Study(keys), folder)

        return min(timeit.repeat(once, number=1, repeat=3))

    arguers = {"mind": "arguments", "memory": 6}
    small, large = (seconds(count, arguers, arguments=listed) for count in (25_000, 100_000))
    ratio = f"{large / seconds(100_000, {}):.1f} ({large:.1f} s)"
    row("100,000 argument agents with 20 arguments, in runs of belief agents", ratio, "5")
    row("The same in runs of 25,000 argument agents", f"{large / small:.1f}", "about 4")


def million() -> None:
    server, keys = loopback(0)
    base = {
        "seeds": 1,
        "network.kind": "erdos-renyi",
        "network.degree": 20,
        "groups.everyone.kappa": 2,
        **keys,
    }
    channels = {
        "profile": {"channel.profile": "gpt-5.4"},
        "pool": {"channel.correction": "feedback"},
    }
    study(
        "belief-consensus", base | {"channel.kind": "pool"}
    )  # compiles the kernels, once an install
    for kind, extra in channels.items():
        changes = base | extra | {"channel.kind": kind}
        tenth, _ = study("belief-consensus", changes | {"groups.everyone.count": 100_000})
        seconds, memory = study("belief-consensus", changes | {"groups.everyone.count": 1_000_000})
        row(
            f"1,000,000 agents on `{kind}`, command to page",
            f"{seconds:.0f} s, {memory:.1f} GB",
            "60 s, 3 GB",
        )
        row(f"`{kind}`, in runs of 100,000 agents", f"{seconds / tenth:.1f}", "13")
    server.kill()


def thousand() -> None:
    seconds, _ = study("belief-disagreement", {"channel.kind": "exact", "seeds": 1000})
    row("1,000 exact runs of 20 agents × 20 rounds, command to page", f"{seconds:.0f} s", "30 s")


def spectrum() -> None:
    for kind, directed in (("erdos-renyi", True), ("watts-strogatz", False), ("ring", False)):
        seconds, memory = timed(
            "-c",
            "from swaylab import theory; from swaylab.sim.population.builder import *;"
            f"W = draw_network(NetworkSpec(kind='{kind}', degree=20, "
            f"directed={directed}), [100_000], 0).trust(0.6);"
            "theory.second_eigenvalue(W); theory.centrality(W)",
        )
        row(
            f"λ₂ and centrality of 100,000 agents, {'directed ' if directed else ''}{kind}",
            f"{seconds:.0f} s, {memory:.1f} GB",
            "60 s, 2 GB",
        )


def throughput() -> None:
    server, keys = loopback(0.2)
    with tempfile.TemporaryDirectory() as folder:
        described = swaylab.Study("belief-disagreement").set(keys | {"limits.concurrency": 64})
        swaylab.run(described.set({"rounds": 1, "seeds": 1}), Path(folder, "imports"))
        began, used = time.perf_counter(), time.process_time()
        results = swaylab.run(described, Path(folder, "timed"))
        seconds, used = time.perf_counter() - began, time.process_time() - used
        each = used / results.calls().height
        share = results.calls().height / seconds / (64 / 0.2)
    server.kill()
    row(
        "Five seeds at 200 ms latency and concurrency 64, share of the ideal",
        f"{share:.0%}",
        "95%",
    )
    row("The same, CPU time a call", f"{each * 1e3:.2f} ms", "")


def minds() -> None:
    base = {
        "seeds": 1,
        "network.kind": "erdos-renyi",
        "network.degree": 20,
        "channel.kind": "exact",
    }
    seconds = {}
    for mind in ("belief", "bounded", "biased"):
        changes = base | {"groups.everyone.mind": mind}
        study("belief-consensus", changes)  # compiles its kernel
        seconds[mind], _ = study("belief-consensus", changes | {"groups.everyone.count": 10**6})
    for mind in ("bounded", "biased"):
        ratio = seconds[mind] / seconds["belief"]
        row(f"1,000,000 `{mind}` agents, in runs of belief agents", f"{ratio:.2f}", "2")


def exposures() -> None:
    """From command to page, each against the same study with a fixed network and two sides."""
    sparse = {"network.kind": "erdos-renyi", "network.degree": 20}

    def seconds(count: int, more: dict[str, object]) -> tuple[float, float]:
        base = {"seeds": 1, "channel.kind": "exact", "groups.everyone.kappa": 4}
        return study("belief-consensus", base | {"groups.everyone.count": count} | more)

    feed, rewiring = {"feed.ranking": "similar"}, {"rewiring.rate": 0.5}
    for more in (sparse | feed | rewiring | {"feed.strangers": 0.2}, feed):
        seconds(2000, more)  # compiles the kernels
    (fixed, _), (fed, memory) = (seconds(10**6, sparse | more) for more in ({}, feed))
    row("1,000,000 agents with a ranked feed", f"{fed / fixed:.1f} ({memory:.1f} GB)", "3, 4 GB")
    pairs = sparse | {"meetings.size": 2}
    seconds(2000, pairs)
    row("1,000,000 agents who meet in pairs", f"{seconds(10**6, pairs)[0] / fixed:.1f}", "2")
    fixed = seconds(10**5, sparse)[0]
    row(
        "100,000 agents, rewiring each round",
        f"{seconds(10**5, sparse | rewiring)[0] / fixed:.1f}",
        "3",
    )
    options = {f"topics.0.options.{n}": f"Option {n}" for n in "abcdef"}
    row("100,000 agents with 6 options", f"{seconds(10**5, sparse | options)[0] / fixed:.1f}", "6")
    for what, more in (
        ("a feed on a complete graph", feed),
        ("a feed with strangers", sparse | feed | {"feed.strangers": 0.4}),
        ("rewiring", sparse | rewiring),
    ):
        ratio = seconds(500_000, more)[0] / seconds(50_000, more)[0]
        row(f"Ten times 50,000 agents, with {what}", f"{ratio:.1f}", "13")


class Instant:
    """A model that takes no time."""

    def complete(self, request: swaylab.Request) -> str:
        if request.role == "judge":
            return str(request.seed % 7 - 3)
        words = (
            f"Here is my view, number {request.seed}, in about as many words as a short one has."
        )
        return request.example.replace("…", words) if request.example else words


def instantly(keys: dict[str, object]) -> tuple[float, float]:
    """From a study's keys to its findings, in a process of its own."""
    code = (
        f"import runpy, swaylab; model = runpy.run_path({__file__!r})['Instant']();"
        f"print(swaylab.run({keys!r}, 'out', models={{'mine': model}}))"
    )
    return timed("-c", code)


def talkers(count: int, rounds: int, **more: object) -> dict[str, object]:
    return {
        "rounds": rounds,
        "network": {"kind": "ring", "degree": 4},
        "groups": {"all": {"count": count, "mind": "context", "memory": 10}},
        "channel": {"generator": "mine", "judge": "mine"},
    } | more


def context() -> None:
    topics = [{"name": "it", "for": "It is good", "against": "It is bad"}]
    half, whole = (instantly(talkers(1000, rounds, topics=topics)) for rounds in (25, 50))
    what = "1,000 context agents × 50 rounds, with a memory of 10 and an instant model"
    row(what, f"{whole[0]:.0f} s, {whole[1]:.1f} GB", "60 s, 1.5 GB")
    ratios = f"{whole[0] / half[0]:.1f} and {whole[1] / half[1]:.1f}"
    row("Its time and memory, in those of 25 rounds", ratios, "2")


def tasks() -> None:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "tasks.csv")
        file.write_text("".join(f"Is it {at}?,w,x,y,z,A\n" for at in range(1000)))
        seconds, _ = instantly(talkers(5, 3, tasks=str(file)))
    row("1,000 tasks × 5 agents × 3 rounds, with an instant model", f"{seconds:.0f} s", "60 s")


def growth() -> None:
    """Each thing at its usual size, and at ten times that."""
    sides = {"topics": [{"name": "it", "for": "It is good", "against": "It is bad"}]}
    exact = {"network": {"kind": "ring"}, "channel": {"kind": "exact"}, "seeds": 1}
    exact |= {"groups": {"all": {"count": 30}}, "rounds": 4}
    question = {"text": "Well?", "scale": [1, 5], "rounds": "all"}

    def ties(count: int) -> dict[str, object]:
        pairs = ([[at % 30, (at % 30 + 2 + at // 30) % 30]] for at in range(count))
        edits = {f"e{n}": {"kind": "edges", "add": p, "from_round": n} for n, p in enumerate(pairs)}
        return exact | sides | {"interventions": edits, "rounds": count}

    options = list("abcdefghijkl")
    sized = {
        "`edges` interventions": (10, ties),
        "topics of 12 options": (
            10,
            lambda n: exact | {"topics": [{"name": f"t{t}", "options": options} for t in range(n)]},
        ),
        "agents who meet": (50, lambda n: talkers(n, 10, meetings={"turns": 2}, **sides)),
        "private questions": (
            2,
            lambda n: talkers(30, 5, questions={f"q{q}": question for q in range(n)}, **sides),
        ),
        "variants of robustness": (
            6,
            lambda n: (
                exact | sides | {"seeds": 5, "robustness": {"belief.weight": [*range(1, n + 1)]}}
            ),
        ),
    }
    for what, (usual, keys) in sized.items():
        few, many = (instantly(keys(size)) for size in (usual, 10 * usual))
        figures = f"{many[0] / few[0]:.1f} ({many[0]:.0f} s) and {many[1] / few[1]:.1f}"
        row(f"Time and memory of {10 * usual} {what}, in those of {usual}", figures, "10")


def export() -> None:
    with tempfile.TemporaryDirectory() as out:
        keys = ["--set", "channel.kind=exact", "--set", "seeds=1", "--set", "rounds=20"]
        keys += ["--set", "groups.undecided.count=20000", "--set", "network.connected=false"]
        keys += ["--set", "network.p=0.001"]
        run, _ = timed("-m", "swaylab", "run", "town-hall", "--out", out, *keys)
        for ending in ("parquet", "csv"):
            seconds, _ = timed("-m", "swaylab", "export", out, "events", "--to", f"e.{ending}")
            row(f"Exporting 8 million events as {ending}, in runs", f"{seconds / run:.1f}", "1")


def reading() -> None:
    import polars as pl

    from swaylab.io.graphs.read import read_records
    from swaylab.io.transcripts.read import read_transcripts
    from swaylab.io.transcripts.records import Layout

    def seconds(work) -> float:
        return min(timeit.repeat(work, number=1, repeat=3))

    with tempfile.TemporaryDirectory() as folder:
        path, rng, times = Path(folder, "table.csv"), np.random.default_rng(0), {}
        ends = pl.DataFrame(rng.integers(100_000, size=(10**6, 2)), ["source", "target"])
        for ids, table in (
            ("numbers", ends),
            ("names", ends.select(("u" + pl.all().cast(str)).name.keep())),
        ):
            table.write_csv(path)
            ours = seconds(lambda: read_records(path).network(True))
            theirs = seconds(lambda: pl.read_csv(path).sort("target", "source"))
            row(
                f"A million edges between {ids}, in Polars' reading and sorting",
                f"{ours / theirs:.1f}",
                "3",
            )
        for size in (20_000, 200_000):
            ends[:size].with_columns(kind=pl.lit("a tie")).write_csv(path)
            times["an edge list with attributes", size] = seconds(lambda: read_records(path))
            at = np.arange(size)
            panel = {
                "run": at // 100,
                "round": at % 10,
                "agent": at // 10,
                "opinion": rng.random(size),
            }
            pl.DataFrame(panel).write_csv(path)
            times["a panel", size] = seconds(lambda: read_transcripts(path, Layout()))
        for what in dict.fromkeys(what for what, _ in times):
            row(
                f"Ten times the rows of {what}",
                f"{times[what, 200_000] / times[what, 20_000]:.1f}",
                "12",
            )


def extract(commit: str, folder: str) -> None:
    archive = subprocess.check_output(["git", "archive", commit], cwd=TESTS.parent)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)


def beside(commit: str, names: list[str]) -> None:
    """Each benchmark from both trees in turn, twice: the first time compiles and fills caches."""
    with tempfile.TemporaryDirectory() as old:
        extract(commit, old)
        print(f"| What | Measured | {commit} | Target |\n| --- | --- | --- | --- |")
        for name in names:
            for _ in range(2):
                theirs, ours = rows_of(Path(old), name), rows_of(TESTS.parent, name)
            for what, (figure, target) in ours.items():
                row(what, f"{figure} | {theirs.get(what, [''])[0]}", target)


def rows_of(tree: Path, name: str) -> dict[str, list[str]]:
    script = tree if name in REACH_INSIDE else TESTS.parent
    command = [sys.executable, script / "benchmarks" / "speed.py", name]
    environment = os.environ | {"PYTHONPATH": str(tree / "src")}
    lines = subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    cells = [line.strip("| ").split(" | ") for line in lines.splitlines()[2:]]
    return {what: rest for what, *rest in cells}


if __name__ == "__main__":
    benchmarks = (
        start,
        round_,
        million,
        growth,
        export,
        minds,
        arguments,
        exposures,
        thousand,
        context,
        tasks,
        reading,
        spectrum,
        throughput,
    )
    every = {each.__name__.rstrip("_"): each for each in benchmarks}
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(every))
    parser.add_argument("--against")
    options = parser.parse_args()
    if options.against:
        beside(options.against, options.names)
    else:
        print("| What | Measured | Target |\n| --- | --- | --- |")
        for name in options.names:
            every[name]()
