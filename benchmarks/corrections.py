"""What each correction leaves of a channel's distortion, rehearsed with no calls.

python benchmarks/corrections.py [PROFILE.json ...]

Without a file, it uses the four approximate profiles.
"""

import sys
import tempfile
from typing import Any

import polars as pl

import swaylab
from swaylab.speech.profile import APPROXIMATE

STARTS = [[0.1, 0.5], [0.3, 0.7], [0.5, 0.9]]


def largest_drift(channel: dict[str, Any]) -> Any:
    """The mean over 20 runs of |consensus − starting mean|, from the worst of three starts."""
    changes = {"channel": channel, "seeds": 20, "sweep": {"groups.everyone.opinion": STARTS}}
    with tempfile.TemporaryDirectory() as folder:
        runs = swaylab.run(swaylab.Study("belief-consensus").set(changes), folder).measures()
    drift = (pl.col("final_mean") - pl.col("start_mean")).abs().mean().alias("drift")
    return runs.group_by("condition").agg(drift)["drift"].max()


def recovery(channel: dict[str, Any]) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        results = swaylab.run(swaylab.Study("kappa-recovery").set({"channel": channel}), folder)
        return results.findings()["findings"]["recovery"]["summary"][0]


if __name__ == "__main__":
    print("| Profile | Correction | Drift | κ error, median | κ error, pooled | Spearman, pooled |")
    print("| --- " * 6 + "|")
    for profile in sys.argv[1:] or APPROXIMATE:
        for correction in ("none", "curve", "feedback"):
            channel = {"kind": "profile", "profile": profile, "correction": correction}
            kappa = recovery(channel)
            print(
                f"| {profile} | {correction} | {largest_drift(channel):.3f} "
                f"| {kappa['median_error']:.2f} | {kappa['pooled_error']:.3f} "
                f"| {kappa['pooled_spearman']:.1f} |",
                flush=True,
            )
