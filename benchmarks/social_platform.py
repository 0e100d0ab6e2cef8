"""Measure the processor time that a platform takes, and check its random agents.

    python benchmarks/social_platform.py numeric   # 500 users and 10,000 steps, and their tables
    python benchmarks/social_platform.py large     # 100,000 users and a million actions
    python benchmarks/social_platform.py random    # random agents beside independent figures

This file is not named platform.py, because that name would hide Python's own module.
"""

import argparse
import resource
import tempfile
import time
from pathlib import Path

import swaylab

TOPIC = {"name": "rail", "for": "We should build railways", "against": "We should build roads"}
# The Gini coefficients of followers and reposts, from an independent program with the same rules.
RANDOM_AGENTS = {"popular": (0.85, 0.94), "downplay": (0.49, 0.74), "chronological": (0.35, 0.62)}


def numeric_study(users, rounds, **platform):
    keys = {"topics": [TOPIC], "channel": {"kind": "exact"}, "controls": {"random": False}}
    groups = {"all": {"count": users, "opinion": [0, 1], "kappa": 2}}
    return swaylab.Study(
        keys | {"seeds": 1, "rounds": rounds, "groups": groups, "platform": platform}
    )


def timed(work, *arguments):
    """Return the processor seconds that a call took, and its result."""
    start = time.process_time()
    result = work(*arguments)
    return time.process_time() - start, result


def numeric(folder, _):
    seconds, results = timed(swaylab.run, numeric_study(500, 10_000), folder / "numeric")
    print(f"500 users, 10,000 steps: {seconds:.1f} s")
    for name in ("findings", "heard", "edges", "actions", "utterances", "report"):
        print(f"  {name} of 10,000 steps: {timed(getattr(results, name))[0]:.1f} s")


def large(folder, _):
    study = numeric_study(100_000, 100, active=10_000)
    seconds, _ = timed(swaylab.run, study, folder / "large")
    gigabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6  # Linux gives kilobytes
    print(f"100,000 users, 1,000,000 turns: {seconds:.0f} s, {gigabytes:.2f} GB at most")


def random_agents(folder, options):
    parties = {"left": (225, 0.9), "right": (230, 0.1), "neither": (45, 0.5)}
    groups = {name: {"count": n, "opinion": view} for name, (n, view) in parties.items()}
    for ranking, expected in RANDOM_AGENTS.items():
        study = numeric_study(500, 10_000, ranking=ranking)
        study = study.set({"groups": groups, "seeds": options.seeds})
        measures = swaylab.run(study, folder / ranking).measures()
        found = [measures[name].mean() for name in ("follower_gini", "repost_gini", "ei_index")]
        print(f"{ranking}: Gini {found[0]:.3f} and {found[1]:.3f} {expected}, E-I {found[2]:+.3f}")


if __name__ == "__main__":
    parts = {"numeric": numeric, "large": large, "random": random_agents}
    parser = argparse.ArgumentParser()
    parser.add_argument("part", choices=parts)
    parser.add_argument("--seeds", type=int, default=10)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        swaylab.run(numeric_study(20, 20), Path(temporary) / "compiling")
        parts[given.part](Path(temporary), given)
