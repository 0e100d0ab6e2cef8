"""Whether denser networks converge faster and further."""

import math

import numpy as np

from swaylab.analysis.section import Section, grouped
from swaylab.analysis.stats.cells import RunGroup, apart_then_together, column, per_run, together
from swaylab.analysis.stats.estimates import spearman
from swaylab.wording import count


def connectivity(cells: list[RunGroup]) -> Section:
    """Of runs with at least three densities."""
    section = Section("connectivity", "Convergence by connectivity")
    groups = [c for cell in cells if (c := cell.where(lambda r: r["density"] > 0)).runs]
    if len({run["density"] for cell in groups for run in cell.runs}) < 3:
        return section
    (every,) = together(groups) or groups
    section.sentences = apart_then_together(groups, _ranks)
    if not section.sentences and (ranks := _ranks(every)):  # each condition has one density
        section.sentences.append(every.says(ranks))
    edges = np.quantile(column(every.runs, "density"), [1 / 3, 2 / 3])
    thirds = grouped(every.runs, lambda run: int(np.digitize(run["density"], edges)))
    for _, members in sorted(thirds.items()):
        within = column(members, "density")
        third = RunGroup("", members)
        row = {"density_from": within.min(), "density_to": within.max(), "runs": len(members)}
        section.rows.append(row | {name: third[name] for name in ("final_sd", "decay_rate")})
    section.data["connectivity"] = per_run([every], "density", "final_sd", "decay_rate")
    section.method = "Density was related to convergence by Spearman's rank correlation."
    return section


def _ranks(cell: RunGroup) -> str | None:
    density = column(cell.runs, "density")
    ranks = [
        f"{rank:z.2f} with the {what}"
        for name, what in (("decay_rate", "rate of decay"), ("final_sd", "final disagreement"))
        if not math.isnan(rank := spearman(density, column(cell.runs, name)))
    ]
    if not ranks or len(set(density)) < 3:
        return None
    return (
        f"over {count(len(cell.runs), 'run')}, the share of possible edges has a rank correlation "
        f"of {', and of '.join(ranks)}."
    )
