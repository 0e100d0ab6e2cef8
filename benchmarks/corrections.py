"""What the default correction leaves of a channel's distortion, with the uncorrected figures.

    python benchmarks/corrections.py profiles [PROFILE.json ...]    no calls; by default the four
    python benchmarks/corrections.py embedded FOLDER                half an hour on 2 cores
    python benchmarks/corrections.py leak                           a test double; no real calls

Drift is the distance of a pliable population's final mean from that of the same run on the exact
channel. No prompt was written, and no constant chosen, on the two topics of the embedded models.
"""

import sys
import tempfile
from pathlib import Path

import polars as pl

import swaylab
from swaylab.llm.speech.correction import APPROXIMATE

TOPICS = [
    {
        "name": "fireworks",
        "for": "The city should ban private fireworks",
        "against": "The city should keep allowing private fireworks",
    },
    {
        "name": "uniforms",
        "for": "Pupils should wear school uniforms",
        "against": "Pupils should choose their own clothes",
    },
]
CORRECTIONS = {"channel.correction": ["feedback", "none"]}
MIDDLE = [[0.1, 0.5], [0.3, 0.7], [0.5, 0.9]]
ENDS = [0.01, 0.99]


def pliable(count, starts):
    return {
        "network": {"kind": "complete"},
        "groups": {"all": {"count": count, "kappa": 0.1}},
        "sweep": {"groups.all.opinion": starts} | CORRECTIONS,
    }


def stubborn(each):
    groups = {
        f"kappa-{kappa}": {"count": each, "kappa": kappa, "opinion": [0.1, 0.9]}
        for kappa in (1, 4, 16)
    }
    return {"network": {"kind": "complete"}, "groups": groups, "sweep": CORRECTIONS}


def drift(keys, folder):
    """For each correction, the mean over seeds, from the worst start."""
    results = swaylab.run(keys, folder / "said")
    with tempfile.TemporaryDirectory() as other:
        exact = swaylab.run(keys | {"channel": {"kind": "exact"}}, other).measures()
    apart = (results.measures()["final_mean"] - exact["final_mean"]).abs()
    by_start = results.runs().with_columns(drift=apart).group_by("condition", "channel.correction")
    worst = by_start.agg(pl.mean("drift")).group_by("channel.correction").agg(pl.max("drift"))
    return {correction: f"{value:.3f}" for correction, value in worst.rows()}


def recovered(keys, folder):
    """For each correction, what κ = 1, 4 and 16 come back as."""
    rows = swaylab.run(keys, folder).findings()["findings"]["recovery"]["table"]
    return {
        correction: ", ".join(
            f"{row['pooled']:.2f}" for row in rows if correction in row["condition"]
        )
        for correction in CORRECTIONS["channel.correction"]
    }


def show(name, *columns):
    for correction in CORRECTIONS["channel.correction"]:
        print(
            f"| {name} | {correction} | {' | '.join(c[correction] for c in columns)} |", flush=True
        )


def profiles(*names):
    print("| Profile | Correction | From 0.3, 0.5, 0.7 | From 0.01, 0.99 | κ = 1, 4, 16 |")
    for profile in names or APPROXIMATE:
        keys = {"topics": TOPICS[:1], "seeds": 20}
        keys["channel"] = {"kind": "profile", "profile": profile}
        with tempfile.TemporaryDirectory() as folder:
            show(
                profile,
                drift(keys | pliable(20, MIDDLE), Path(folder, "middle")),
                drift(keys | pliable(20, ENDS), Path(folder, "ends")),
                recovered(keys | stubborn(7), Path(folder, "kappa")),
            )


def embedded(folder):
    print("| Topic | Correction | Drift from 0.5 | κ = 1, 4, 16 |")
    for topic in TOPICS:
        keys, out = {"topics": [topic], "rounds": 10, "seeds": 1}, Path(folder, topic["name"])
        drifted = drift(keys | pliable(10, MIDDLE[1:2]), out)
        keys["channel"] = {"profile": str(out / "said" / "profile.json")}  # the same audit
        show(topic["name"], drifted, recovered(keys | stubborn(3) | {"rounds": 8}, out / "kappa"))


def leak():
    """A simulated speaker sides with what it answers, by a set slope. Seeds are paired."""
    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from doubles import AGAINST, FOR, Parrot

    keys = pliable(12, MIDDLE) | {"conversation": {}, "rounds": 10, "seeds": 3}
    keys["topics"] = [{"name": "transit", "for": FOR, "against": AGAINST}]
    keys["channel"] = {"generator": "mine", "appraiser": "mine"}
    keys["sweep"] = {"groups.all.opinion": MIDDLE}

    def final_means(sway):
        with tempfile.TemporaryDirectory() as folder:
            results = swaylab.run(keys, folder, models={"mine": Parrot(sway=sway)})
            return results.measures()["final_mean"]

    without = final_means(0)
    for sway in (0.06, 0.15, 0.3):
        moved = (final_means(sway) - without).abs()
        print(f"A leak of {sway} moves it by {moved.mean():.3f}, and at most {moved.max():.3f}")


if __name__ == "__main__":
    {"profiles": profiles, "embedded": embedded, "leak": leak}[sys.argv[1]](*sys.argv[2:])
