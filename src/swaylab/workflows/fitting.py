"""The work of the `fit` command: find the model that explains a folder, and save it on request."""

from pathlib import Path
from typing import Any

from swaylab.analysis.fitting.folder import FolderFit
from swaylab.analysis.fitting.report import report
from swaylab.analysis.section import Findings
from swaylab.errors import InputError
from swaylab.runner.store.journal import Journal
from swaylab.spec.checks import require
from swaylab.wording import option
from swaylab.workflows.replica import save_believers, save_measured

_SAVERS = {"measured": save_measured, "belief": save_believers}


def fit(
    journal: Journal, by: str | None, save: Path | None, saved_as: str | None
) -> tuple[Findings, dict[str, Any]]:
    """Return the findings of a fit, and all its figures as JSON.

    Args:
        journal: The results folder to fit.
        by: An attribute of the agents, each of whose values is fitted alone.
        save: Where to write a study whose agents behave as fitted.
        saved_as: The agent type of that study: "measured", which is the default, or "belief".
    """
    require(saved_as, tuple(_SAVERS), option("mind"), "mind")
    if saved_as and not save:
        raise InputError(f"{option('mind')} needs {option('save')}.")
    found = FolderFit(journal, by)
    saved = [_SAVERS[saved_as or "measured"](found, save)] if save else []
    if not saved:
        found.require_a_fit()
    sections, data = report(found)
    data |= ({"saved": saved[0].to_dict()} if saved else {}) | {"notes": found.notes}
    title = "What moved these agents (95% intervals are in brackets)"
    return Findings(title, found.notes, sections + saved), data
