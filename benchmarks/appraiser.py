"""The embedded appraiser against people's labels, on a seeded sample of 400 rows of each set.

    python benchmarks/appraiser.py ../shared/data/stance

The appraiser's constants were chosen on other rows of these files.
"""

import csv
import random
import sys
from pathlib import Path

import numpy as np

from swaylab.models.gate import Call
from swaylab.speech.standalone import standalone
from swaylab.study.model_schema import DEFAULT_APPRAISER, ChannelSpec
from swaylab.study.topics import Topic

WARMING = {
    "for": "Global warming is a serious concern",
    "against": "Global warming is not a serious concern",
}


def score(path: Path) -> tuple[np.ndarray, np.ndarray]:
    with path.open(encoding="utf-8") as file:
        rows = [WARMING | row for row in csv.DictReader(file)]
    sample = [rows[i] for i in random.Random(0).sample(range(len(rows)), 400)]
    language = standalone(ChannelSpec(), DEFAULT_APPRAISER, {})
    evidence = []
    for row in sample:
        topic = Topic.model_validate({"name": "it", "for": row["for"], "against": row["against"]})
        evidence.append(language.appraise(topic, row["text"], Call()).value)
    return np.array(evidence), np.array([float(row["label"]) for row in sample])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    evidence, labels = score(folder / "global-warming.csv")
    print(f"global-warming.csv: r = {np.corrcoef(evidence, labels)[0, 1]:.3f}", flush=True)
    evidence, labels = score(folder / "debate-claims.csv")
    print(f"debate-claims.csv: {np.mean((evidence > 0.5) == labels):.1%} on the right side")
