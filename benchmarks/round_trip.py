"""The embedded models' fidelity: belief to text to evidence, and keeping topics apart.

python benchmarks/round_trip.py [alone] [together]

Of these topics, only rail was used while writing the prompts and the appraiser.
"""

import sys
import tempfile

import numpy as np
import polars as pl

import swaylab

TOPICS = [
    {
        "name": "rail",
        "for": "The town should expand its rail network",
        "against": "The town should keep investing in roads",
    },
    {"name": "zoos", "for": "Zoos should be closed", "against": "Zoos should stay open"},
    {
        "name": "tipping",
        "for": "Restaurants should abolish tipping",
        "against": "Restaurants should keep tipping",
    },
]
SMALL_TALK = [
    "My sister is getting married in October.",
    "I am quite sure that tea is better than coffee.",
    "Could somebody turn the microphone up?",
    "I honestly can't make up my mind which film to see.",
    "The government should lower the voting age.",
]


def one_round(topics: list[dict[str, str]]) -> pl.DataFrame:
    """Each of 90 agents speaks to one of the topics, and is read for all of them."""
    study = {
        "rounds": 1,
        "topics": topics,
        "network": {"kind": "ring"},
        "groups": {"all": {"count": 90, "opinion": [0, 1]}},
    }
    with tempfile.TemporaryDirectory() as folder:
        return swaylab.run(study, folder).utterances()


def print_fidelity(own: pl.DataFrame) -> None:
    for (topic,), rows in own.filter(status="ok").group_by("topic", maintain_order=True):
        r = np.corrcoef(rows["belief"], rows["evidence"])[0, 1]
        print(f"{topic}: r = {r:.3f} over {rows.height} utterances")
        for row in rows.filter((pl.col("belief") - pl.col("evidence")).abs() > 0.4).to_dicts():
            print(f"  meant {row['belief']:.2f}, read {row['evidence']:.2f}: {row['text']!r}")


def alone() -> None:
    for topic in TOPICS:
        print_fidelity(one_round([topic]))


def together() -> None:
    utterances = one_round(TOPICS)
    own = utterances.filter(pl.col("stance").is_not_null())
    print_fidelity(own)
    others = utterances.filter(pl.col("stance").is_null()).group_by("agent")
    unmoved = others.agg((pl.col("status") == "not addressed").all())["status"].mean()
    print(f"Counted for their own topic: {(own['status'] == 'ok').mean():.1%}")
    print(f"Left both other topics unmoved: {unmoved:.1%}")
    agent = swaylab.BeliefAgent(TOPICS)
    moved = sum(bool(agent.hear(text)) for text in SMALL_TALK)
    print(f"Small talk that moved anything: {moved} of {len(SMALL_TALK)}")


if __name__ == "__main__":
    parts = {"alone": alone, "together": together}
    for name in sys.argv[1:] or parts:
        parts[name]()
