"""How often the embedded models' reading finds the option that a speaker favours.

python benchmarks/options.py FOLDER [GENERATOR]

Each agent speaks once, for one option at one of the four strengths beyond torn. Neither topic was
used in writing a prompt or choosing a constant.
"""

import sys
from pathlib import Path

import polars as pl

import swaylab

TOPICS = {
    "site": {
        "park": "The old factory site should become a park",
        "homes": "The old factory site should be used for housing",
        "market": "The old factory site should become a covered market",
    },
    "language": {
        "spanish": "The school should teach Spanish",
        "mandarin": "The school should teach Mandarin",
        "german": "The school should teach German",
        "arabic": "The school should teach Arabic",
    },
}
MARGINS = (0.15, 0.35, 0.65, 0.9)

if __name__ == "__main__":
    for name, options in TOPICS.items():
        rest = {margin: (1 - margin) / len(options) for margin in MARGINS}
        groups = {
            f"{option} {margin}": {
                "count": 12 // len(options),
                "opinion": dict.fromkeys(options, rest[margin]) | {option: rest[margin] + margin},
            }
            for option in options
            for margin in MARGINS
        }
        keys = {"rounds": 1, "topics": [{"name": name, "options": options}], "groups": groups}
        keys |= {
            "network": {"kind": "ring"},
            "channel": dict(zip(["generator"], sys.argv[2:], strict=False)),
        }
        said = swaylab.run(keys, Path(sys.argv[1], name)).utterances()
        right = said.group_by("agent").agg(
            pl.col("belief").arg_max() == pl.col("evidence").arg_max()
        )
        r = said.select(pl.corr("belief", "evidence")).item()
        print(
            f"{name}: {right['belief'].sum()} of {right.height} read as meant; shares at r = "
            f"{r:.2f}"
        )
