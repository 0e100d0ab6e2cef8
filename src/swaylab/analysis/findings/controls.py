"""What the isolated and swapped controls say of a movement."""

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import SPELLED_OUT, Section
from swaylab.analysis.stats.cells import cells, twin
from swaylab.analysis.stats.estimates import estimate


def applies(observed: Observed) -> bool:
    return any(run.entry.control != "none" for run in observed.runs)


def find(observed: Observed) -> Section:
    runs = observed.runs
    section = Section("controls", "Persuasion, or the model's bias?")
    moved = {(twin(r), r.entry.control): r["final_mean"] - r["start_mean"] for r in runs}
    for cell in cells(run for run in runs if run.entry.control == "none"):
        for control in ("isolated", "swapped"):
            pairs = [
                (moved[twin(r), "none"], moved[twin(r), control])
                for r in cell.runs
                if (twin(r), control) in moved
            ]
            if not pairs:
                continue
            total, other = np.array(pairs).T
            # With the sides swapped, a pull towards one assertion changes its sign.
            bias = other if control == "isolated" else (total - other) / 2
            parts = {
                "movement": estimate(total),
                "bias": estimate(bias),
                "rest": estimate(total - bias),
            }
            section.rows.append(cell.row(control=control, **parts))
            movement, own, rest = (f"{part:+z.3f}" for part in parts.values())
            section.sentences.append(
                cell.says(
                    f"of a movement of {movement}, {own} also "
                    "happened to agents who heard nobody, and "
                    f"is the model's own; {rest} came from hearing others."
                    if control == "isolated"
                    else f"of a movement of {movement}, {own} "
                    "followed the assertion when the sides "
                    "were swapped, and is the models' bias on "
                    f"this topic; {rest} did not depend on it."
                )
            )
    del section.sentences[2 * SPELLED_OUT :]
    return section
