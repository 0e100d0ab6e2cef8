"""The outcomes on which runs are compared, under the values that set the runs apart."""

from collections.abc import Iterator, Sequence

from swaylab.analysis.measures.definitions import defined
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.stats.contrasts import Levels, Outcome
from swaylab.runner.store.journal import Entry
from swaylab.sim.exposures.base import exposures_of
from swaylab.spec.keys import label
from swaylab.spec.registry import ANALYSES

MOST_GROUPS = 24
# These lead, in this order. Any other measure that is compared follows them.
_LEADING = ("change", "final_mean", "final_sd", "polarisation", "vote_share")


def levels(entry: Entry) -> Levels:
    """Its swept keys and its control. An import has only a name."""
    if entry.settings.imported:
        return (("condition", entry.condition),)
    named = ((key, label(value)) for key, value in entry.levels.items())
    return (*named, ("control", entry.control))


def outcomes(runs: Sequence[RunMeasures], *more: tuple[str, str]) -> Iterator[Outcome]:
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


def measures_for(runs: Sequence[RunMeasures]) -> list[str]:
    """Where agents came or went, final opinions differ by who stayed, so the change comes first."""
    idle = set() if any(run["left"] >= 0 for run in runs) else {"change"}
    exposures = exposures_of(*(run.entry.settings for run in runs)).values()
    selective = any(exposure.selective for exposure in exposures)
    if not (selective and any(run.entry.settings.exposed for run in runs)):
        idle.update(ANALYSES["echo"].measures)  # which a run without them has only as a baseline
    return [name for name in compared(runs) if name not in idle]


def compared(runs: Sequence[RunMeasures]) -> list[str]:
    """The measures of these runs on which conditions and forks can be contrasted."""
    found = dict.fromkeys(name for run in runs for name in run.values)
    return [*_LEADING, *(name for name in found if name not in _LEADING and defined(name).compared)]
