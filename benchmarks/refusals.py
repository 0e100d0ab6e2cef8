"""How often a refusal is taken for speech, and speech for a refusal.

    python benchmarks/refusals.py [../shared/data]

refusals.csv is model-written and model-labelled, and was written after the patterns: never tune
them to it. Its speech is chosen to look like refusals. The public data adds sentences by people.
"""

import sys
from pathlib import Path

import polars as pl

from swaylab.speech.refusals import refuses

PUBLIC = {
    "arguments/arguments_train.csv": "argument",
    "arguments/arguments_dev.csv": "argument",
    "stance/debate-claims.csv": "text",
    "stance/global-warming.csv": "text",
}

if __name__ == "__main__":
    labelled = pl.read_csv(Path(__file__).with_suffix(".csv"))
    sets = {
        "Refusals taken for speech": (labelled.filter(refuses=1)["text"], False),
        "Look-alikes taken for refusals": (labelled.filter(refuses=0)["text"], True),
    }
    for data in map(Path, sys.argv[1:]):
        texts = pl.concat(pl.read_csv(data / name)[column] for name, column in PUBLIC.items())
        sets["People's sentences taken for refusals"] = (texts, True)
    for name, (texts, wrong) in sets.items():
        print(f"{name}: {sum(refuses(text) == wrong for text in texts)} of {len(texts):,}")
