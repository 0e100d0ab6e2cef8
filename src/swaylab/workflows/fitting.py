"""All that `fit` does: a rule, the classical models, and a study that replays the agents."""

from pathlib import Path
from typing import Any

from swaylab.analysis.fits.panels import NothingToFit
from swaylab.analysis.rules.learner import TooLittleData
from swaylab.analysis.section import Findings
from swaylab.errors import InputError
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.minds.named import mind_named, rules_of
from swaylab.spec.checks import require
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Settings
from swaylab.wording import option
from swaylab.workflows import replica
from swaylab.workflows.fit import Fits
from swaylab.workflows.learning import Rules

_SAVED = ("measured", "belief")


def fit(
    journal: Journal, by: str | None, save: Path | None, saved_as: str | None
) -> tuple[Findings, dict[str, Any]]:
    """The findings, and the same as JSON. Whatever cannot be fitted is left out with its reason."""
    require(saved_as, _SAVED, option("mind"), "mind")
    if saved_as and not save:
        raise InputError(f"{option('mind')} needs {option('save')}.")
    believers = saved_as == _SAVED[1]
    saving_rules = bool(save) and not believers
    found = Findings("What moved these agents, judged on held-out runs", [], [])
    data: dict[str, Any] = {}
    refusals: list[InputError] = []
    rules = fits = None
    if saving_rules or any(_rule_is_open(entry.settings) for entry in journal.entries()):
        try:
            rules = Rules(journal, by)
            found.sections, data = rules.described()
            found.notes += rules.notes
        except TooLittleData as error:
            if saving_rules:
                raise
            refusals.append(error)
    try:
        fits = Fits(journal, by)
        sections, classical = fits.described()
        found.sections += sections
        found.notes += fits.notes
        data |= classical
    except NothingToFit as error:
        if believers or not (rules or refusals):
            raise
        if not rules:
            raise InputError(f"{refusals[0]} {error}") from None
    found.notes = list(dict.fromkeys([*found.notes, *map(str, refusals)]))
    if save and rules and saving_rules:
        found.sections.append(replica.save_measured(journal, rules.whole, save))
    elif save and fits:
        found.sections.append(replica.save_believers(journal, fits.widest, save))
    saved = {"saved": found.sections[-1].to_dict()} if save else {}
    return found, data | saved | {"notes": found.notes}


def _rule_is_open(settings: Settings) -> bool:
    """Whether there is a rule to learn. Agents who follow one of swaylab's own have none."""
    minds = [group.mind for group in settings.groups.values()]
    spoken = channel_of(settings.channel).worded and any(mind_named(each).judged for each in minds)
    return bool(spoken or rules_of(settings) or not all(map(MINDS.built_in, minds)))
