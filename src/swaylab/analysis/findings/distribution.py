"""Starting against final opinions of judged agents."""

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.estimates import estimate


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    groups = observed.judged
    section = Section("distribution", "Starting against final opinions")
    bars = []
    for cell in groups:
        shift = estimate(run["final_mean"] - run["start_mean"] for run in cell.runs).within(-1, 1)
        shares = {}
        for when in ("start", "final"):
            opinions = [getattr(run, when) for run in cell.runs]
            opinions = [each[~np.isnan(each)] for each in opinions if not np.isnan(each).all()]
            shares[f"{when}_for"] = estimate(np.mean(each > 2 / 3) for each in opinions).within(
                0, 1
            )
            shares[f"{when}_against"] = estimate(np.mean(each < 1 / 3) for each in opinions).within(
                0, 1
            )
            counts = np.bincount(
                np.rint(6 * np.concatenate([*opinions, []])).astype(int), minlength=7
            )
            bars += [
                {
                    "panel": cell.label or "all runs",
                    "when": when,
                    "opinion": f"{level / 6:.2f}",
                    "share": n / max(counts.sum(), 1),
                }
                for level, n in enumerate(counts.tolist())
                if len(section.rows) < 12
            ]
        section.rows.append(cell.row(shift=shift, **shares))
        way = (
            "towards for"
            if shift.low > 0
            else "towards against"
            if shift.high < 0
            else "a direction that these runs do not establish"
        )
        section.sentences.append(cell.says(f"the mean moved by {shift:+z.2f}, {way}."))
    del section.sentences[8:]
    section.data["distribution"] = frame(bars)
    return section
