"""Time each feature at a usual size and at ten times that size, and print how its time grows.

    python benchmarks/growth.py [FEATURE …] [--through python|command] [--scale 1]

Every feature is also run at a tenth of its usual size. The growth is worked out from the
differences between the three times, so start-up and other fixed costs cannot hide it. A growth of
10 means that the time is in proportion to the size. The last column gives the growth of the text
that is sent to the model, which is more than 10 where every prompt holds a longer history.

Times are processor times in this process. The command is called through its entry point, and
also writes the page. The models are mocks, in another process. With --profile, the usual size is
profiled instead.
"""

import argparse
import cProfile
import gc
import io
import json
import pstats
import random
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from contextlib import chdir, nullcontext, redirect_stderr, redirect_stdout
from pathlib import Path

import numpy as np
import tomlkit
from mock_server import prose

import swaylab
from swaylab.cli import main
from swaylab.workflows import ideas

HERE = Path(__file__).resolve().parent
RAIL = [{"name": "rail", "for": "We should build railways", "against": "We should build roads"}]
BAHN = [{"name": "bahn", "for": "Die Stadt soll Bahnen bauen", "against": "Sie soll es lassen"}]
DILEMMA = {"JJ": [8, 8], "JF": [0, 10], "FJ": [10, 0], "FF": [5, 5]}
RING = {"kind": "ring", "degree": 4}
MODELS = {"generator": "mock/chooser"}
JUDGED = {"generator": "mock/writer", "judge": "mock/rater"}
EXACT = {"kind": "exact"}
rng = random.Random(0)


def lines(name: str, rows) -> str:
    """Write dictionaries as a JSON Lines file, and return the file's name."""
    Path(name).write_text("\n".join(map(json.dumps, rows)))
    return name


def llm(count: int, **keys) -> dict:
    return {"groups": {"all": {"mind": "context", "count": count}}, "channel": MODELS} | keys


def people(count: int, **keys) -> dict:
    """Return a study of LLM agents who come from a table, so that each has its own persona."""
    rows = ({"id": n, "persona": prose(rng), "mind": "context"} for n in range(count))
    return {"agents": {"file": lines("people.jsonl", rows)}, "channel": MODELS} | keys


def numeric(count: int, **keys) -> dict:
    groups = {"all": {"count": count, "opinion": [0, 1], "kappa": 2}}
    return {"groups": groups, "topics": RAIL, "channel": EXACT} | keys


def scripted(count: int, script, **keys) -> dict:
    groups = {"all": {"mind": "scripted", "count": count, "script": script}}
    return {"groups": groups, "channel": EXACT} | keys


def talk(count: int, rounds: int, **keys) -> dict:
    return people(count, rounds=rounds, topics=RAIL, network=RING, channel=JUDGED) | keys


def arguing(agents: int) -> dict:
    sides = ("for", "against")
    listed = [{"name": f"a{n}", "text": prose(rng), "side": sides[n % 2]} for n in range(10)]
    groups = {"all": {"count": agents, "mind": "arguments", "memory": 4}}
    return numeric(agents, rounds=10, network=RING, arguments=listed, groups=groups)


def tasks(count: int, **keys) -> dict:
    """Return the `tasks` table of a study, with a file of questions that have hidden facts."""
    rows = (
        {"question": prose(rng), "choices": ["north", "south", "east"], "answer": "east"}
        | {name: [prose(rng) for _ in range(3)] for name in keys.values()}
        for _ in range(count)
    )
    return {"file": lines("tasks.jsonl", rows)} | keys


def survey(count: int, wordings: int = 2, real: bool = False) -> dict:
    rows = (
        {"id": n, "age": 18 + n % 70, "weight": rng.uniform(0.5, 2), "arm": f"w{n % wordings}"}
        | {"real": rng.randint(1, 5) if rng.random() < 0.7 else None}
        for n in range(count)
    )
    texts = [{"name": f"w{n}", "value": prose(rng)} for n in range(wordings)]
    table = {"file": lines("people.jsonl", rows), "persona": "person {id}, aged {age}"}
    return {
        "rounds": 0,
        "channel": MODELS,
        "agents": table | {"assign": "arm", "weight": "weight"},
        "questions": {"fee": {"scale": [1, 5]} | ({"human": "real"} if real else {})},
        "sweep": {"questions.fee.text": texts},
    }


def log(conversations: int, turns: int, team: int = 3) -> str:
    """Write a log in AutoGen's layout, in which agents give answers, and return its name."""

    def conversation() -> dict:
        said = [("user", prose(rng))]
        said += [
            (f"a{n % team}", f"{prose(rng)}\nAnswer: {rng.randint(1, 3)}") for n in range(turns)
        ]
        messages = [{"type": "TextMessage", "source": who, "content": text} for who, text in said]
        return {"messages": messages, "truth": 2}

    return lines("log.jsonl", (conversation() for _ in range(conversations)))


def twins(count: int) -> str:
    rows = (
        {"condition": "ab"[n % 2], "twin": rng.randint(0, 1), "human": rng.randint(0, 1)}
        for n in range(count)
    )
    return lines("twins.jsonl", rows)


Ways = tuple[list[str], Callable[[], object]]  # the command's arguments, and the same from Python


def run(keys: dict) -> Ways:
    keys = {"seeds": 2} | keys
    if keys["channel"] != EXACT:
        keys |= {"seeds": 1, "endpoints": {"mock": {"url": URL}}}
    Path("study.toml").write_text(tomlkit.dumps(keys))
    return ["run", "study.toml", "--out", "out"], lambda: str(swaylab.run("study.toml", "out"))


def imported(file: str, **fields: str) -> Ways:
    flags = [f"--field={name}={column}" for name, column in fields.items()]
    command = ["import", file, "--out", "out", *flags]
    return command, lambda: str(swaylab.import_results(file, "out", fields=fields))


def after(first: Ways, method: str, *arguments: str) -> Ways:
    """Make a results folder, untimed, and return the ways to call a method of its `Results`."""
    first[1]()
    flag = {"export": "--to", "trace": "--argument", "explain": "--agent"}.get(method)
    words = [*arguments[:-1], flag, arguments[-1]] if arguments else []
    return [method, "out", *words], lambda: getattr(swaylab.load("out"), method)(*arguments)


def traced_list(turns: int) -> Ways:
    """Return the ways to have a model look for five listed arguments in a log's messages."""
    imported(log(1, turns))[1]()
    file = lines("listed.jsonl", ({"text": prose(rng)} for _ in range(5)))
    changes = {"channel.reader": "mock/rater", "endpoints.mock.url": URL}
    command = ["trace", "out", "--arguments", file, *(f"--set={k}={v}" for k, v in changes.items())]
    return command, lambda: swaylab.load("out").trace(arguments=file, changes=changes)


def platform(users: int, rounds: int, active: int = 1, **keys) -> Ways:
    return run(numeric(users, rounds=rounds, platform={"active": active} | keys))


def llm_platform(users: int, rounds: int, active: int) -> Ways:
    return run(people(users, rounds=rounds, platform={"active": active, "news": "headlines"}))


def ring(agents: int, rounds: int, **keys) -> Ways:
    return run(numeric(agents, rounds=rounds, network=RING) | keys)


LAKE = {"stock": 10_000}
GAME = {"actions": ["J", "F"], "payoffs": DILEMMA}
# Each feature has its usual size, and a function that prepares it at any size.
FEATURES: dict[str, tuple[int, Callable[[int], Ways]]] = {
    "platform:steps": (200, lambda n: platform(200, n)),
    "platform:users": (2000, lambda n: platform(n, 10, n // 10)),
    "llm-platform:users": (50, lambda n: llm_platform(n, 2, n)),
    "llm-platform:steps": (50, lambda n: llm_platform(5 * n, n, 1)),
    "commons:rounds": (10, lambda n: run(llm(4, rounds=n, commons=LAKE, meetings={"size": 4}))),
    "commons:agents": (20, lambda n: run(people(n, rounds=3, commons=LAKE))),
    "commons:seeds": (10, lambda n: run(scripted(5, [10], rounds=12, commons={}, seeds=n))),
    "game:rounds": (100, lambda n: run(scripted(10, "random", rounds=n, game=GAME))),
    "game:agents": (40, lambda n: run(people(n, rounds=2, game=GAME))),
    "own-world:rounds": (
        30,
        lambda n: run(scripted(4, "random", rounds=n) | {"public-goods": {}}),
    ),
    "log:conversations": (100, lambda n: imported(log(n, 9))),
    "log:turns": (500, lambda n: imported(log(2, n))),
    "log:agents": (50, lambda n: imported(log(2, 3 * n, n))),
    "hidden-profile:tasks": (
        10,
        lambda n: run(
            llm(3, rounds=1, tasks=tasks(n, shared="known", deal="hidden"), meetings={"size": 3})
            | {"controls": {"informed": True}}
        ),
    ),
    "peer-pressure:tasks": (
        10,
        lambda n: run(
            llm(1, rounds=1, tasks=tasks(n), network={"kind": "complete"}, context={"words": 0})
            | {"groups": llm(1)["groups"] | {"peers": scripted(6, "wrong")["groups"]["all"]}}
            | {"controls": {"isolated": True}}
        ),
    ),
    "survey:people": (100, lambda n: run(survey(n))),
    "survey:wordings": (10, lambda n: run(survey(10 * n + 10, n + 1, real=True))),
    "real-answers:people": (100, lambda n: run(survey(n, real=True))),
    "real-answers:import": (2000, lambda n: imported(twins(n), simulated="twin", human="human")),
    "german:rounds": (
        10,
        lambda n: run(talk(6, n, topics=BAHN, channel=JUDGED | {"language": "German"})),
    ),
    "german:agents": (
        30,
        lambda n: run(talk(n + 3, 1, topics=BAHN, channel=JUDGED | {"language": "German"})),
    ),
    "ideas:turns": (500, lambda n: after(imported(log(2, n)), "trace")),
    "ideas:conversations": (20, lambda n: after(imported(log(n, 9)), "trace")),
    "trace:listed": (50, traced_list),
    "trace:agents": (3000, lambda n: after(run(arguing(n)), "trace", "a0")),
    "fit:agents": (300, lambda n: after(ring(n, 10), "fit")),
    "fit:runs": (10, lambda n: after(ring(10, 10, seeds=n + 1), "fit")),
    "fit:platform": (30, lambda n: after(platform(20, n, 5), "fit")),
    "explain:platform": (200, lambda n: after(platform(50, n), "explain", "0")),
    "explain:rounds": (300, lambda n: after(ring(30, n), "explain", "0")),
    "explain:agents": (20_000, lambda n: after(ring(n, 10), "explain", "0")),
    "export:events": (1000, lambda n: after(ring(n, 10), "export", "events", "to.csv")),
    "export:heard": (100, lambda n: after(platform(200, n), "export", "heard", "to.csv")),
    "export:actions": (300, lambda n: after(platform(200, n), "export", "actions", "to.csv")),
    "report:agents": (100, lambda n: after(ring(n, 10), "report")),
    "report:rounds": (30, lambda n: after(ring(30, n), "report")),
    "report:runs": (10, lambda n: after(ring(30, 10, seeds=n + 1), "report")),
}


def embed(texts) -> np.ndarray:
    """Stand in for the embedded model: sentences that begin with the same word are alike."""

    def direction(text: str) -> np.ndarray:
        return np.random.default_rng(zlib.crc32(text.encode())).normal(size=384)

    vectors = np.array([2 * direction(text.split()[0]) + direction(text) for text in texts])
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)


def measure(prepare: Callable[[int], Ways], size: int, through: str, profile=None) -> list[float]:
    """Return the processor seconds of a feature, and the tokens that it sent to the model."""
    printed = io.StringIO()
    with (
        tempfile.TemporaryDirectory() as folder,
        chdir(folder),
        redirect_stdout(printed),
        redirect_stderr(printed),
    ):
        arguments, function = prepare(size)
        gc.collect()
        seconds, tokens = time.process_time(), sent()
        with profile or nullcontext():
            status = main(arguments) if through == "command" else function() and 0
        seconds = time.process_time() - seconds
    if status:
        sys.exit(printed.getvalue())
    return [seconds, sent() - tokens]


def sent() -> float:
    """Return how many tokens the mock has been sent."""
    print(file=server.stdin, flush=True)
    return float(server.stdout.readline())


def growth(tenth: float, usual: float, tenfold: float, least: float) -> str:
    """Return the growth beyond fixed costs, or nothing if the usual size adds under `least`."""
    return f"{(tenfold - usual) / (usual - tenth):.0f}" if usual - tenth > least else ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("features", nargs="*", default=[""], help="the beginnings of their names")
    parser.add_argument("--through", nargs="+", default=["python", "command"])
    parser.add_argument("--scale", type=int, default=1, help="multiplies every size")
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    server = subprocess.Popen([sys.executable, HERE / "mock_server.py"], **pipes)
    URL = server.stdout.readline().strip() + "/v1"
    swaylab.load_plugin(HERE.parent / "examples" / "plugins" / "public_goods.py")
    ideas.embedder = lambda: nullcontext(embed)
    print("| Feature | Usual size | Through | Seconds at ×0.1, ×1 and ×10 | Growth | Of tokens |")
    print("| --- " * 6 + "|")
    for name, (usual, prepare) in FEATURES.items():
        for through in options.through if name.startswith(tuple(options.features)) else ():
            size = usual * options.scale
            measure(prepare, usual // 10, through)  # imports and compiles
            if options.profile:
                measure(prepare, size, through, profile := cProfile.Profile())
                pstats.Stats(profile).sort_stats("cumulative").print_stats("swaylab", 70)
                continue
            sizes = (size // 10, size, 10 * size)
            seconds, tokens = zip(*(measure(prepare, n, through) for n in sizes), strict=True)
            times = ", ".join(f"{each:.2f}" for each in seconds)
            ratios = f"{growth(*seconds, 0.02)} | {growth(*tokens, 0)}"
            print(f"| {name} | {size:,} | {through} | {times} | {ratios} |", flush=True)
