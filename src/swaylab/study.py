"""Describing a study, running it, and opening its results, from Python."""

import copy
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.write import write_file
from swaylab.llm.base import Model
from swaylab.results import Results, measured, path_of
from swaylab.runner.store.journal import Journal
from swaylab.sim.exposures.base import Ranking
from swaylab.sim.minds.numeric import UpdateRule
from swaylab.spec.checks import require, validated
from swaylab.spec.file import bundled, parse
from swaylab.spec.study_spec import StudySpec
from swaylab.spec.topics import Topic
from swaylab.summary import Summary
from swaylab.wording import count, option
from swaylab.workflows.job import Objects
from swaylab.workflows.run import run_study


class Study:
    """A Study is an experiment's description, checked and ready to run.

    Args:
        source: A file, a bundled study's name, or a mapping with a study file's keys. In a mapping,
            `network` may be a NetworkX graph, whose edge a → b means that b hears a.
        changes: Values by dotted key, as for `set`. They apply before the study is checked and
            before its file of tasks is read, so they can mend a study that fails as it stands.
        small: Whether to start from the study's laptop size, as `small` gives it.

    >>> Study("town-hall")
    <Study town-hall: 1 run>
    """

    def __init__(
        self,
        source: str | PathLike[str] | Mapping[str, Any],
        changes: Mapping[str, Any] | None = None,
        *,
        small: bool = False,
    ) -> None:
        self._description = StudySpec.of(source, changes, small)

    def set(self, changes: Mapping[str, Any]) -> "Study":
        """Return a copy with keys changed, as by `--set`.

        Args:
            changes: Values by dotted key. Each holds in every run, whatever a scenario, sweep or
                draw gave that key.

        >>> Study("town-hall").set({"channel.kind": "exact", "seeds": 3})
        <Study town-hall: 3 runs>
        """
        return self._with(self._description.set(changes))

    def small(self) -> "Study":
        """Return a copy at laptop size, as the study's [small] table describes.

        >>> Study("kappa-recovery").small()
        <Study kappa-recovery-small: 6 runs>
        """
        return self._with(self._description.small())

    def plan(
        self,
        *,
        agreement: float | None = None,
        fit: Results | str | PathLike[str] | None = None,
        effect: float | None = None,
        power: float | None = None,
        pilot: Results | str | PathLike[str] | None = None,
        precision: float | None = None,
        models: Mapping[str, Model] | None = None,
        minds: Mapping[str, UpdateRule] | None = None,
        rankings: Mapping[str, Ranking] | None = None,
    ) -> Summary:
        """Estimate the calls, tokens, money and time, and what theory expects. No model is called.

        Args:
            agreement: Find the rounds that bring the standard deviation down to this.
            fit: Forecast the end from the results of this pilot.
            effect: Find how many seeds would detect this difference in the study's outcome.
            power: The wanted chance that `effect` is statistically significant; by default 0.8.
            pilot: Take the variation for `effect` from these results, and not from a dry run.
            precision: For a survey, find how many real people give a mean within ± this much.
            models, minds, rankings: As for `run`.

        >>> Study("town-hall").plan()["findings"]["cost"]["table"][0]["role"]
        'generator'
        """
        from swaylab.workflows.plan import Wanted, plan

        survey = self._description.settings[0].is_survey
        for name, value in {"power": power, "pilot": None if survey else pilot}.items():
            if value is not None and effect is None:
                raise InputError(f"{option(name)} needs {option('effect')}.")
        if effect is not None and precision is not None:
            raise InputError(f"Give either {option('effect')} or {option('precision')}.")
        varying = None if pilot is None else path_of("pilot", pilot)
        wanted = Wanted(effect, 0.8 if power is None else power, varying, precision)
        own = Objects.given(models=models, minds=minds, rankings=rankings)
        fitted = None if fit is None else path_of("fit", fit)
        return Summary(plan(self._description, agreement, fitted, wanted, own))

    def audit(
        self,
        out: str | PathLike[str] | None = None,
        *,
        generator: str | Sequence[str] = (),
        appraiser: str | Sequence[str] = (),
        models: Mapping[str, Model] | None = None,
    ) -> Results:
        """Measure how the study's models distort an opinion, and save that as a profile.

        Args:
            out: The folder; by default `results/NAME-audit`.
            generator, appraiser: Models instead of the study's. Every pair of them is tested.
            models: As for `run`.

        >>> audit = Study("town-hall").set({"channel.per_stance": 2}).audit()
        >>> (audit.folder / "profile.json").is_file()
        True
        """
        from swaylab.workflows.audit import audit

        if all(settings.topicless for settings in self._description.settings):
            raise InputError("An audit needs a topic with two sides, and this study has no topic.")

        study = self._description
        folder = path_of("out", f"{study.folder}-audit" if out is None else out)
        roles = ([each] if isinstance(each, str) else each for each in (generator, appraiser))
        generators, appraisers = roles
        audit(study, folder, generators, appraisers, Objects.given(models=models).models)
        return Results(folder)

    def _with(self, description: StudySpec) -> "Study":
        study = copy.copy(self)
        study._description = description
        return study

    def __repr__(self) -> str:
        runs = count(len(self._description.run_specs), "run")
        return f"<Study {self._description.origin.name}: {runs}>"


def run(
    study: Study | str | PathLike[str] | Mapping[str, Any],
    out: str | PathLike[str] | None = None,
    *,
    models: Mapping[str, Model] | None = None,
    minds: Mapping[str, UpdateRule] | None = None,
    rankings: Mapping[str, Ranking] | None = None,
    measures: Mapping[str, Callable[[Results], float | None]] | None = None,
    scheduler: str | None = None,
    forecast: Results | str | PathLike[str] | None = None,
) -> Results:
    """Run a study, or resume or extend it. Caps are the study's `limits` keys.

    Args:
        study: A `Study`, or anything from which one is made.
        out: The results folder; by default `results/NAME`.
        models: Your own `Model` objects, by the names that the study gives its roles.
        minds: Your own agent types, by the names that groups give as their `mind`. Each has a
            method `update(heard)`, which takes a `Heard` and returns the next opinions.
        rankings: Your own rankings, by the names that `feed.ranking` gives them. Each has a method
            `score(candidates)`, which takes `Candidates` and returns a number for each.
        measures: Your own measures, by name. Each is given `Results` whose tables hold one run,
            and returns a number. The values are stored, and compared like any other.
        scheduler: The address of a Dask scheduler that is to do the work.
        forecast: The results of a pilot. LLM agents then follow the rule that is fitted on
            it, no model is called, and the folder is by default `results/NAME-forecast`.

    >>> results = run(Study("town-hall").set({"channel.kind": "exact"}), "dry-run")
    >>> results.opinions(run=0, round=5).height
    10
    """
    description = (study if isinstance(study, Study) else Study(study))._description
    own = Objects.given(models=models, minds=minds, rankings=rankings, measures=measures)
    if forecast is not None:
        from swaylab.workflows.forecast import forecast_of, require_modelled

        require_modelled(description)
        with Journal(path_of("forecast", forecast)) as pilot:
            description = forecast_of(description, pilot)
        own = own._replace(models={})
    folder = description.folder if out is None else path_of("out", out)
    run_study(description, folder, own, scheduler)
    return measured(folder, own)


def bundled_studies() -> dict[str, str]:
    """Return the title of each study that comes with swaylab, by its name.

    >>> bundled_studies()["election"]
    'Who wins among three candidates?'
    """
    return {name: parse(path)["title"] for name, path in bundled().items()}


def init(name: str) -> Path:
    """Copy a bundled study into the working folder to edit, and return the copy's path.

    Args:
        name: One of `bundled_studies()`.

    >>> init("rumour").name
    'rumour.toml'
    """
    require(name, bundled(), "NAME", "bundled study")
    return _written(Path(f"{name}.toml"), bundled()[name].read_text("utf-8"))


def new(name: str, *, for_: str, against: str, like: str = "town-hall") -> Path:
    """Write a commented study of your own topic, and return its path.

    Args:
        name: The file is `NAME.toml`.
        for_, against: The assertions that 1 and 0 stand for.
        like: The bundled study whose design it follows.

    >>> Study(new("jabs", for_="Vaccines are safe", against="Vaccines are dangerous"))
    <Study jabs: 1 run>
    """
    from swaylab.workflows.new import rewritten, write_schema

    require(like, bundled(), option("like"), "bundled study")
    sides = {"for": for_, "against": against}
    validated(Topic, {"name": name, **sides}, "The topic")
    target = Path(f"{name.removesuffix('.toml')}.toml")
    _written(target, rewritten(bundled()[like], target, sides))
    write_schema(target)
    return target


def _written(target: Path, text: str) -> Path:
    if target.exists():
        raise InputError(f"{target} exists already, and was left as it is. Move it away first.")
    write_file(target, text)
    return target
