"""The outcomes on which runs are compared, under the values that set the runs apart."""

from collections.abc import Iterator, Sequence

from swaylab.analysis.measures.echo import ECHO
from swaylab.analysis.measures.run import Measured
from swaylab.analysis.stats.contrasts import Levels, Outcome
from swaylab.store.journal import Entry
from swaylab.study.description import BEFORE_THE_FORK
from swaylab.study.keys import label

MOST_GROUPS = 24
COMPARED = {
    "final_mean": "final mean opinion",
    "change": "change in the mean opinion",
    "final_sd": "final spread",
    "polarisation": "final polarisation",
    "vote_share": "share of the vote",
} | ECHO


def levels(entry: Entry) -> Levels:
    """Its swept keys, which its condition names, and its control. An import has only a name."""
    named = [
        (key, label(value))
        for key, value in entry.values.items()
        if f", {key.removesuffix(BEFORE_THE_FORK)}=" in f", {entry.condition}"
    ]
    if entry.settings.imported:
        return (("condition", entry.condition),)
    return (*named, ("control", entry.control))


def outcomes(runs: Sequence[Measured], *more: tuple[str, str]) -> Iterator[Outcome]:
    """`more` are keys and values that all of these runs have. A lone group is everyone."""
    groups = {group for run in runs for group in run.parts}
    for run in runs:
        each = (*more, *levels(run.entry))
        everyone = run.values | {"change": run.change}
        if run.agents < 2:
            del everyone["final_sd"]
        yield Outcome(each, run.seed, run.topic, None, everyone)
        for group, values in run.parts.items() if 1 < len(groups) <= MOST_GROUPS else ():
            yield Outcome(each, run.seed, run.topic, group, values)


def measures_for(runs: Sequence[Measured]) -> list[str]:
    """Where agents came or went, final opinions differ by who stayed, so the change comes first."""
    turnover = any(run["left"] >= 0 for run in runs)
    exposed = any(run.entry.settings.exposed for run in runs)
    idle = {*(() if turnover else ["change"]), *(() if exposed else ECHO)}
    return sorted((name for name in COMPARED if name not in idle), key="change".__ne__)
