"""The finding on a social platform: segregation, inequality of attention, and who gains it."""

import math

from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.world import WorldFinding, finished, is_about_world, world_cells
from swaylab.analysis.measures.world import actions_in
from swaylab.analysis.section import Section, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import ALPHA, Estimate, around, holm, settled
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register

_ATTENTION = {"follower_extremity": "followers", "repost_extremity": "reposts"}
_INEQUALITY = {"follower_gini": "followers", "repost_gini": "reposts"}
_MEASURES = ("ei_index", "ei_chance", *_INEQUALITY, *_ATTENTION)


@register("platform")
class PlatformOutcomes(WorldFinding):
    """PlatformOutcomes says whether users split into camps, and which users gained attention."""

    world = "platform"
    preposition = "On"
    position = 11

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("platform", "Segregation and attention")
        groups = [cell for cell in world_cells(observed) if any(map(finished, cell.runs))]
        # The tests of one question are adjusted together, over all the conditions.
        excess = [_beyond_chance(cell, observed.journal) for cell in groups]
        extremity_p = iter(holm([cell[name] for cell in groups for name in _ATTENTION]))
        for cell, beyond_chance, p in zip(groups, excess, holm(excess), strict=True):
            segregation = _segregation(cell, beyond_chance, p)
            attention = _attention(cell, {name: next(extremity_p) for name in _ATTENTION})
            sentences = [segregation, _inequality(cell), attention]
            section.sentences.append(cell.says(" ".join(filter(None, sentences))))
            section.rows.append(cell.row(*_MEASURES))
            if len(groups) == 1 and is_about_world(observed):
                answer = f"{_preference(beyond_chance)}." if p < ALPHA else segregation
                section.answer = [cell.says(answer)]
        section.sentences = some(section.sentences)
        section.method = (
            "The E-I index was (E − I) / (E + I), where E follows joined users of different "
            "parties and I joined users of one party. It was tested against its expected value "
            "for random follows among parties of the same sizes, over the runs, or over single "
            "follows if all runs gave the same result. The Gini coefficient of followers "
            "was taken over users, and that of reposts over original posts. Extremity was the "
            "distance of a user's starting opinion from indifference. Its Pearson correlations "
            "with followers and with reposts received were tested against zero over the runs, with "
            "Holm's adjustment."
        )
        return section


def _beyond_chance(cell: RunGroup, journal: Journal) -> Estimate:
    """Return how far the E-I index lies above the index that random follows would give.

    Under complete segregation every run gives −1, which leaves no variance between runs. The
    standard error is then that of the same number of random follows.
    """
    found = cell.effect("ei_index", lambda run: run["ei_chance"])
    known = cell.where(lambda run: math.isfinite(run["ei_index"] + run["ei_chance"])).runs
    if found.runs < 2 or len({settled(run["ei_index"] - run["ei_chance"]) for run in known}) > 1:
        return found
    follows = int((actions_in(journal, known)["action"] == "follow").sum())
    if follows <= found.runs:
        return found
    error = math.sqrt((1 - cell["ei_chance"].mean ** 2) / follows)
    return around(found.mean, error, found.runs, follows - 1)


def _segregation(cell: RunGroup, beyond_chance: Estimate, p: float) -> str:
    """Return a sentence on the E-I index. It claims a direction only if that is significant."""
    if not cell["ei_chance"].runs:
        return "segregation is not measured, because the users do not fall into several parties."
    if not cell["ei_index"].runs:
        return "segregation is not measured, because no user with a party followed another."
    evidence = (
        f"the E-I index was {cell['ei_index']:+.2f}, versus {cell['ei_chance'].mean:+z.2f} for "
        "random follows (−1 means that all follows stay within a party)."
    )
    if math.isnan(p):
        return evidence
    if p >= ALPHA:
        return f"there was no statistically significant segregation by party: {evidence}"
    return f"{_preference(beyond_chance)}: {evidence}"


def _preference(beyond_chance: Estimate) -> str:
    whom = "their own party" if beyond_chance.mean < 0 else "other parties"
    return f"users followed {whom} more often than by chance"


def _inequality(cell: RunGroup) -> str:
    ginis = [f"{cell[name]} for {what}" for name, what in _INEQUALITY.items() if cell[name].runs]
    if not ginis:
        return "Nobody was followed or reposted."
    return f"The inequality of attention (Gini coefficient) was {' and '.join(ginis)}."


def _attention(cell: RunGroup, p: dict[str, float]) -> str:
    """Return a sentence on whether extreme users gained more attention, given adjusted p-values."""
    known = {name: what for name, what in _ATTENTION.items() if cell[name].runs}
    if not known:
        return ""
    sizes = " and ".join(f"{cell[name]:+.2f} with {what}" for name, what in known.items())
    gains = [
        f"{'more' if cell[name].mean > 0 else 'fewer'} {what}"
        for name, what in known.items()
        if p[name] < ALPHA
    ]
    if gains:
        return f"More extreme users gained {' and '.join(gains)}: extremity correlated {sizes}."
    tested = any(not math.isnan(p[name]) for name in known)
    verdict = ", which is not statistically significant" if tested else ""
    if any(cell[name].p < ALPHA for name in known):  # the intervals are not adjusted
        verdict += " after allowing for multiple tests"
    return f"Users' extremity correlated {sizes}{verdict}."
