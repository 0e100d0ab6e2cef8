"""How far committed agents move the rest."""

from swaylab.analysis.findings.base import Observed
from swaylab.analysis.section import SPELLED_OUT, Section, frame, grouped
from swaylab.analysis.stats.cells import Cell, each_run


def applies(observed: Observed) -> bool:
    return any(run["committed_share"] > 0 for run in observed.runs)


def find(observed: Observed) -> Section:
    groups = observed.cells
    section = Section("minority", "How far the committed move the rest")
    groups = [c for c in groups if c["free_mean"].runs and c["committed_share"].mean > 0]
    if not groups:
        return section

    def series(cell: Cell) -> str:
        others = [
            p
            for p in cell.label.split(", ")
            if not p.partition("=")[0].endswith(("share", "count"))
        ]
        return ", ".join(others)

    for name, members in grouped(groups, series).items():
        section.rows += [
            cell.row("committed_share", "free_mean", "expected_free_mean") for cell in members
        ]
        members = sorted(members, key=lambda cell: cell["committed_share"].mean)
        ends = [
            f"at {cell['free_mean']:.3f} with {cell['committed_share'].mean:.0%} committed"
            for cell in (members[0], members[-1])[: len(members)]
        ]
        section.sentences.append(Cell(name, []).says(f"the others ended {' and '.join(ends)}."))
    del section.sentences[SPELLED_OUT:]
    additive = all(mind.additive for cell in groups for mind in cell.runs[0].minds.values())
    if additive and all(cell["path_rmse"].runs for cell in groups):
        section.sentences.append(
            "The belief update is affine, so its response to a minority is smooth: under this "
            "rule there is no tipping point and no critical mass."
        )
    if len({round(cell["committed_share"].mean, 6) for cell in groups}) > 1:
        names = ("committed_share", "free_mean", "expected_free_mean")
        section.data["minority"] = frame(
            [
                {"series": series(cell) or "all runs", **{name: run[name] for name in names}}
                for cell, run in each_run(groups)
            ]
        )
    return section
