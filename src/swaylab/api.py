"""Describing a study, running it, and opening its results, from Python."""

import copy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.exposure.own import Ranking
from swaylab.files.text import count
from swaylab.minds.own import OwnMind
from swaylab.models.base import Model
from swaylab.results import Results
from swaylab.study.description import Description
from swaylab.workflows.run import run_study


class Study:
    """A study, checked and ready to run.

    Args:
        source: A file, a bundled study's name, or a mapping with a study file's keys. In a mapping,
            `network` may be a NetworkX graph, whose edge a → b means that b hears a.

    >>> Study("town-hall")
    <Study town-hall: 1 run>
    """

    def __init__(self, source: str | PathLike[str] | Mapping[str, Any]) -> None:
        self._description = Description.of(source)

    def set(self, changes: Mapping[str, Any]) -> "Study":
        """A copy with keys changed, as by `--set`.

        Args:
            changes: Values by dotted key. Each holds in every run, whatever a scenario, sweep or
                draw gave that key.

        >>> Study("town-hall").set({"channel.kind": "exact", "seeds": 3})
        <Study town-hall: 3 runs>
        """
        return self._with(self._description.set(changes))

    def small(self) -> "Study":
        """A copy at laptop size, as the study's [small] table describes.

        >>> Study("kappa-recovery").small()
        <Study kappa-recovery-small: 6 runs>
        """
        return self._with(self._description.small())

    def _with(self, description: Description) -> "Study":
        study = copy.copy(self)
        study._description = description
        return study

    def __repr__(self) -> str:
        runs = count(len(self._description.trials), "run")
        return f"<Study {self._description.origin.name}: {runs}>"


def run(
    study: Study | str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    models: Mapping[str, Model] | None = None,
    minds: Mapping[str, OwnMind] | None = None,
    rankings: Mapping[str, Ranking] | None = None,
    scheduler: str | None = None,
) -> Results:
    """Run a study, or resume or extend it. Caps are the study's `limits` keys.

    Args:
        study: A `Study`, or anything from which one is made.
        out: The results folder; by default `results/NAME`.
        models: Your own `Model` objects, by the names that the study gives its roles.
        minds: Your own minds, by the names that groups give as their `mind`. Each has a method
            `update(heard)`, which takes a `Heard` and returns the next opinions.
        rankings: Your own rankings, by the names that `feed.ranking` gives them. Each has a method
            `score(candidates)`, which takes `Candidates` and returns a number for each.
        scheduler: The address of a Dask scheduler that is to do the work.

    >>> results = run(Study("town-hall").set({"channel.kind": "exact"}), "rehearsal")
    >>> results.opinions(run=0, round=5).height
    10
    """
    description = (study if isinstance(study, Study) else Study(study))._description
    if not isinstance(out, str | PathLike | None):
        raise InputError(f"out is the path of a folder, not {type(out).__name__}.")
    folder = description.folder if out is None else Path(out)
    run_study(
        description,
        folder,
        _named("models", models),
        _named("minds", minds),
        scheduler,
        _named("rankings", rankings),
    )
    return Results(folder)


def _named(argument: str, objects: Any) -> Mapping[str, Any]:
    if objects is None:
        return {}
    if not isinstance(objects, Mapping) or not all(isinstance(name, str) for name in objects):
        raise InputError(
            f'Give each object the name that the study uses for it: {argument}={{"mine": obj}}.'
        )
    return objects


def load(folder: str | PathLike[str]) -> Results:
    """Open results, finished or not. It needs no key, no model and none of your code.

    Args:
        folder: A results folder.

    >>> load(results.folder).runs()["status"].to_list()
    ['done']
    """
    return Results(folder)
