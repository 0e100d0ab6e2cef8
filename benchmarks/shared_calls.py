"""What it saves that conditions share their calls, and whether paired intervals still hold.

python benchmarks/shared_calls.py [--old PATH_TO_SRC] [--seeds N] [--studies N]

Every model here ignores seeds, as many hosted models do. `--old` names the `src` folder of an
earlier release, which is then measured too.

For the intervals, swaylab plays one large bank of seeds. The bank's mean effect is the truth, and
each simulated study is a random sample of the bank's seeds.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import swaylab

BASE = {
    "topics": [{"name": "trams", "for": "Build trams", "against": "Keep the buses"}],
    "network": {"kind": "complete"},
    "channel": {"generator": "mine", "appraiser": "mine", "redrafts": 0},
    "groups": {"all": {"mind": "context", "count": 6}},
    "seeds": 1,
}
ADVERTS = [f"My view is {view}." for view in (0.1, 0.3, 0.5, 0.7, 0.9)]
LATE_SWEEP = BASE | {
    "rounds": 20,
    "seeds": 3,
    "interventions": {"ad": {"kind": "broadcast", "text": ADVERTS[0], "from_round": 15}},
    "sweep": {"interventions.ad.text": ADVERTS},
}
LONG_MEMORY = BASE | {
    "groups": {"all": {"mind": "context", "count": 6, "memory": float("inf")}},
    "meetings": {"turns": 2},
}


def _late(**keys):
    return {"interventions": {"it": keys | {"from_round": 1}}}


FIRM = dict.fromkeys(("opening", "revision"), ADVERTS[-1])
# The tie that the last scenario cuts is in few networks, so most of its pairs are identical.
BANK = BASE | {
    "rounds": 3,
    "groups": {
        "firm": {"mind": "context", "count": 1, "prompts": FIRM},
        "all": {"mind": "context", "count": 3},
    },
    "network": {"kind": "erdos-renyi", "p": 0.4, "shuffle": False},
    "scenarios": {
        "nothing": {},
        "an advert that moves agents": _late(kind="broadcast", text=ADVERTS[-1]),
        "a notice that agents ignore": _late(kind="broadcast", text="It is Tuesday."),
        "a cut that changes few runs": _late(kind="edges", cut=[[0, 1]]),
    },
}


class Unseeded:
    """A model that states the mean of the views in its prompt, with fresh noise in every call."""

    def __init__(self):
        self.calls = 0
        self._dice = random.Random(0)

    def complete(self, request):
        self.calls += 1
        views = [float(view) for view in re.findall(r"view is (\d\.\d+)", request.prompt)]
        if request.role in ("judge", "appraiser"):
            view = views[-1] if views else 0.5
            return str(round(6 * view - 3) if request.role == "judge" else view)
        view = self._dice.gauss(np.mean(views), 0.1) if views else self._dice.random()
        return f"My view is {min(max(view, 0), 1):.6f}."


def costs(folder):
    """Return the calls of the late sweep, and how a plan and a journal grow with the rounds."""
    model = Unseeded()
    models = {"mine": model}
    planned = swaylab.Study(LATE_SWEEP).plan(models=models)["findings"]["cost"]["calls"]
    swaylab.run(LATE_SWEEP, folder / "sweep", models=models)
    found = {"calls of the late sweep": model.calls, "calls that its plan counts": planned}
    for rounds in (40, 400):
        began = time.process_time()
        swaylab.Study(LONG_MEMORY | {"rounds": rounds}).plan(models=models)
        found[f"processor seconds to plan {rounds} rounds"] = round(time.process_time() - began, 2)
    for rounds in (20, 200):
        swaylab.run(LONG_MEMORY | {"rounds": rounds}, folder / str(rounds), models=models)
        size = (folder / str(rounds) / "journal.sqlite").stat().st_size
        found[f"MB in a journal of {rounds} rounds"] = round(size / 1e6, 2)
    return found


def coverage(folder, seeds, studies, sizes=(3, 5, 20)):
    """Yield each scenario's name, true effect, share of tied pairs, and coverage by size."""
    from swaylab.analysis.compare.conditions import comparison
    from swaylab.analysis.section import grouped
    from swaylab.analysis.stats.contrasts import Measures, contrasts
    from swaylab.runner.store.journal import Journal

    swaylab.run(BANK | {"seeds": seeds}, folder / "bank", models={"mine": Unseeded()})
    with Journal(folder / "bank") as journal:
        outcomes = [each for each in comparison(journal, None, {}, None).outcomes if not each.group]
    by_seed = list(grouped(outcomes, lambda each: each.seed).values())

    def effects(sample):
        renamed = [each._replace(seed=at) for at, same in enumerate(sample) for each in same]
        measures = Measures({"trams": "final_mean"})
        found = contrasts(renamed, {"scenario": "nothing"}, measures)
        return {each.value: each.effect for each in found}

    dice = random.Random(0)
    samples = {n: [effects(dice.choices(by_seed, k=n)) for _ in range(studies)] for n in sizes}
    pairs = [effects([same]) for same in by_seed]
    for name, truth in effects(by_seed).items():
        held = {
            size: np.mean([each[name].low <= truth.mean <= each[name].high for each in found])
            for size, found in samples.items()
        }
        yield name, truth.mean, np.mean([pair[name].mean == 0 for pair in pairs]), held


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--old")
    parser.add_argument("--seeds", type=int, default=400)
    parser.add_argument("--studies", type=int, default=2000)
    parser.add_argument("--only-costs", action="store_true", help="print them as JSON")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        found = {"this release": costs(Path(folder))}
        if options.only_costs:
            print(json.dumps(found["this release"]))
            return
        if options.old:
            command = [sys.executable, __file__, "--only-costs"]
            printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": options.old})
            found["the earlier release"] = json.loads(printed)
        print(f"| | {' | '.join(found)} |\n| --- |{' --- |' * len(found)}")
        for name in found["this release"]:
            print(f"| {name} | {' | '.join(str(each[name]) for each in found.values())} |")
        print("\n| Scenario | Effect | Tied pairs | 3 seeds | 5 seeds | 20 seeds |")
        print("| --- | --- | --- | --- | --- | --- |")
        for name, truth, tied, held in coverage(Path(folder), options.seeds, options.studies):
            shares = " | ".join(f"{share:.1%}" for share in held.values())
            print(f"| {name} | {truth:+.3f} | {tied:.0%} | {shares} |")


if __name__ == "__main__":
    main()
