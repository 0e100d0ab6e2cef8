"""Running a study and opening its results, from Python."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.models.base import Model
from swaylab.results import Results
from swaylab.simulation.runner import run_study
from swaylab.study.study import Study


def run(
    study: Study | str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    models: Mapping[str, Model] | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a study into `out` (by default `results/NAME`), or resume or extend it there.

    `models` gives your own model objects the names by which the study refers to them.
    `scheduler` is the address of a Dask scheduler. Caps are the study's `limits` keys.
    """
    study = study if isinstance(study, Study) else Study(study)
    folder = study._folder if out is None else Path(out)
    run_study(study, folder, models or {}, scheduler)
    return Results(folder)


def load(folder: str | PathLike[str]) -> Results:
    """Open a results folder, finished or not. It needs no key and no model."""
    return Results(folder)
