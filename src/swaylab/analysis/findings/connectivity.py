"""Whether denser networks converge faster and further."""

import math

import numpy as np

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import Section, grouped
from swaylab.analysis.stats.cells import Cell, column, each_run, per_run
from swaylab.analysis.stats.estimates import spearman
from swaylab.files.text import count


def applies(observed: Observed) -> bool:
    return bool(observed.judged)


def find(observed: Observed) -> Section:
    groups = observed.judged
    section = Section("connectivity", "Convergence by connectivity")
    runs = [run for _, run in each_run(groups) if run["density"] > 0]
    density = column(runs, "density")
    if len(set(density)) < 3:
        return section
    edges = np.quantile(density, [1 / 3, 2 / 3])
    for _, members in sorted(
        grouped(runs, lambda run: int(np.digitize(run["density"], edges))).items()
    ):
        within = column(members, "density")
        measures = {name: Cell("", members)[name] for name in ("final_sd", "decay_rate")}
        section.rows.append(
            {
                "density_from": within.min(),
                "density_to": within.max(),
                "runs": len(members),
                **measures,
            }
        )
    ranks = [spearman(density, column(runs, name)) for name in ("decay_rate", "final_sd")]
    section.sentences += [
        f"Over {count(len(runs), 'run')}, the share of possible "
        f"edges has a rank correlation of {rank:z.2f} with the {what}."
        for rank, what in zip(ranks, ("rate of decay", "final disagreement"), strict=True)
        if not math.isnan(rank)
    ]
    section.data["connectivity"] = per_run([Cell("", runs)], "density", "final_sd", "decay_rate")
    return section
