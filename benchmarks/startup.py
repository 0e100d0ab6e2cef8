"""Processor time and peak memory of short commands, side by side with another checkout.

python benchmarks/startup.py [--against CHECKOUT] [--repeats N] [--first] [NAME ...]

Each command runs in a process of its own, and the two checkouts take turns. The table gives the
least time of the repeats, which include the time of any child process. LLM agents talk to a mock
server on this machine that answers at once, and the server's own time is not counted. With
--first, every command starts with no compiled kernels, as it does just after an install.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from mock_server import Mock

HERE = Path(__file__).resolve().parent.parent
STUDY = """
rounds = {rounds}
seeds = 1
topics = [{{ name = "trams", for = "Trams are good", against = "Trams are bad" }}]
network = {{ kind = "ring", degree = 2 }}
groups.all = {{ count = {count}, {agents} }}
channel = {{ {channel} }}
endpoints.lab.url = "{url}"
"""
NUMERIC = {"agents": "kappa = 2", "channel": 'kind = "exact"'}
LLM = {"agents": 'mind = "context"', "channel": 'generator = "lab/writer", judge = "lab/rater"'}
# Each case has a description, the command's arguments, and the keys of s.toml if it needs a study.
CASES = {
    "new": ("`new`", ["new", "trams", "--for", "Trams are good", "--against", "Trams are bad"], {}),
    "plan": ("`plan town-hall`", ["plan", "town-hall"], {}),
    "plan-llm": ("`plan`, 6 LLM agents", ["plan", "s.toml"], {"count": 6, "rounds": 3, **LLM}),
    "dry": ("A dry run of 6 agents", ["run", "s.toml"], {"count": 6, "rounds": 5, **NUMERIC}),
    "llm": ("6 LLM agents × 3 rounds", ["run", "s.toml"], {"count": 6, "rounds": 3, **LLM}),
    "fifty": ("50 LLM agents × 10 messages", ["run", "s.toml"], {"count": 50, "rounds": 9, **LLM}),
}


def measure(checkout: Path, case: str, url: str, first: bool) -> tuple[float, float]:
    """Run one case in an empty folder, and return its processor seconds and peak megabytes."""
    _, arguments, keys = CASES[case]
    with tempfile.TemporaryDirectory() as folder:
        if keys:
            Path(folder, "s.toml").write_text(STUDY.format(url=url, **keys))
        environment = os.environ | {"PYTHONPATH": str(checkout / "src")}
        environment |= {"NUMBA_CACHE_DIR": folder} if first else {}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        with Path(folder, "output").open("w+") as output:
            command = [sys.executable, "-m", "swaylab", *arguments]
            streams = {"stdout": output, "stderr": output}
            process = subprocess.Popen(command, cwd=folder, env=environment, **streams)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                output.seek(0)
                raise SystemExit(f"{case} failed in {checkout}:\n{output.read()}")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return usage.ru_utime + usage.ru_stime, megabytes


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("names", nargs="*", default=list(CASES), metavar="NAME")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    parser.add_argument("--repeats", type=int, default=3, metavar="N")
    parser.add_argument("--first", action="store_true")
    options = parser.parse_args()
    url = f"{Mock().root}/v1"
    checkouts = [HERE, options.against.resolve()] if options.against else [HERE]
    print("| Command | This checkout | The other | Ratio of times |\n| --- | --- | --- | --- |")
    for case in options.names:
        turns = [
            [measure(checkout, case, url, options.first) for checkout in checkouts]
            for _ in range(options.repeats)
        ]
        best = [min(figures) for figures in zip(*turns, strict=True)]
        cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in best]
        cells += [f"{best[0][0] / best[1][0]:.2f}"] if options.against else ["", ""]
        print(f"| {CASES[case][0]} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
