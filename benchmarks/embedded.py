"""The embedded models' speed and memory, in this tree and in another commit's, by turns.

python benchmarks/embedded.py COMMIT DATA     DATA is the folder of public data sets

Install that commit's dependencies too, and download and convert the models, before.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import TESTS, extract, timed

TALK = """
rounds = 5
topics = [{ name = "it", for = "Homework should be banned", against = "Homework should stay" }]
network.kind = "ring"
context.words = 30
groups.all = { count = 8, mind = "context", opinion = [0.05, 0.95], self_weight = 0.5 }
"""
READ = """
import sys, time, polars, swaylab
rows = polars.read_csv(sys.argv[1]).sample(105, seed=0).to_dicts()
for at, row in enumerate(rows):
    began = time.perf_counter() if at <= 5 else began  # the first few load the models
    topic = {"name": "it", "for": row["for"], "against": row["against"]}
    swaylab.BeliefAgent(topic).hear(row["text"])
print(f"{100 / (time.perf_counter() - began):.1f} texts a second")
"""

if __name__ == "__main__":
    commit, data = sys.argv[1:]
    with tempfile.TemporaryDirectory() as other:
        extract(commit, other)
        talk = Path(other, "talk.toml")
        talk.write_text(TALK)
        trees = {commit: Path(other), "This tree": TESTS.parent}
        studies = {"rumour": "rumour", "8 context agents over 5 rounds": str(talk)}
        for name, tree in trees.items():
            os.environ["PYTHONPATH"] = str(tree / "src")
            print(f"{name}, the appraiser:", end=" ", flush=True)
            claims = Path(data, "stance", "debate-claims.csv")
            subprocess.run([sys.executable, "-c", READ, claims], check=True)
            for what, study in studies.items():
                seconds, memory = timed("-m", "swaylab", "run", study)
                print(f"{name}, {what}: {seconds:.0f} s, {memory:.1f} GB", flush=True)
