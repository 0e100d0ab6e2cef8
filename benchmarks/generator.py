"""Time a study with the embedded models, in another checkout of swaylab and in this one.

python benchmarks/generator.py CHECKOUT [STUDY] [OPTION ...]

STUDY is `rumour` by default, and the options go to `swaylab run`. For CHECKOUT, use a folder made
with `git worktree add`. Download the models first, and leave the machine otherwise idle.
"""

import os
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from speed import TESTS, timed

COLUMNS = ("Seconds", "Peak GB", "Calls", "Redrafts", "Prompt tokens", "Read", "Written")
USAGE = """
SELECT count(*), sum(purpose LIKE '%, draft %'), sum(input_tokens),
    sum(input_tokens - coalesce(json_extract(details, '$.cached'), 0)), sum(output_tokens)
FROM calls WHERE role = 'generator'
"""


def measure(checkout: Path, arguments: list[str]) -> tuple[float, ...]:
    """Run a study with one checkout's code, and return a figure for each column."""
    os.environ["PYTHONPATH"] = str(checkout / "src")
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch, "out")
        seconds, memory = timed("-m", "swaylab", "run", *arguments, "--out", str(out))
        with closing(sqlite3.connect(out / "journal.sqlite")) as journal:
            return round(seconds, 1), round(memory, 1), *journal.execute(USAGE).fetchone()


def main(other: Path, arguments: list[str]) -> None:
    if not (other / "src" / "swaylab").is_dir():
        raise SystemExit(f"{other} is not a checkout of swaylab.")
    print("| Checkout | " + " | ".join(COLUMNS) + " |")
    print("| --- " * (len(COLUMNS) + 1) + "|")
    seconds = []
    for name, checkout in ((other.name, other), ("This one", TESTS.parent)):
        figures = measure(checkout, arguments)
        seconds.append(figures[0])
        print(f"| {name} | " + " | ".join(f"{each:,}" for each in figures) + " |", flush=True)
    print("\nCalls and tokens are the generator's. Prompt tokens found in the cache are not read.")
    print(f"This checkout is {seconds[0] / seconds[1]:.2f} times as fast.")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    main(Path(sys.argv[1]).resolve(), sys.argv[2:] or ["rumour"])
