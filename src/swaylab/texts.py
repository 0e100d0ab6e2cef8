"""Import and score opinions and texts that were made outside swaylab."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from swaylab.analysis.section import Findings
from swaylab.errors import InputError
from swaylab.io.transcripts.records import Layout
from swaylab.llm.base import Model, Role
from swaylab.llm.speech.correction import save as save_calibration
from swaylab.results import Results, path_of
from swaylab.summary import Summary
from swaylab.wording import option
from swaylab.workflows import importing
from swaylab.workflows.appraise import appraise_file
from swaylab.workflows.imported_runs import ImportOptions, Scorer
from swaylab.workflows.job import Objects

File = str | PathLike[str]
ORIENTATIONS = ("target-hears-source", "source-hears-target", "both")


def import_results(
    file: Results | File,
    out: File | None = None,
    *,
    truth: str | float | None = None,
    scale: tuple[float, float] | None = None,
    answers: Sequence[str] = (),
    estimates: bool = False,
    options: Sequence[str] = (),
    signals: Sequence[str] = (),
    where: Sequence[str] = (),
    missing: Sequence[str | float] | Mapping[str, Sequence[str | float]] = (),
    rounds: Sequence[str] | Sequence[Sequence[str]] = (),
    keep: Sequence[str] = (),
    fields: Mapping[str, str] | None = None,
    network: File | None = None,
    orientation: str | None = None,
    self_weight: float | None = None,
    for_: str | None = None,
    against: str | None = None,
    judge: str | None = None,
    appraiser: str | None = None,
    encoding: str | None = None,
    changes: Mapping[str, Any] | None = None,
    models: Mapping[str, Model] | None = None,
) -> Results:
    """Make results from an agent framework's log or a table, or score stored results again.

    Args:
        file: A table, the log of an agent framework, a folder of either, or results.
        out: The new results folder; by default results/NAME, after the file.
        truth: The right answer, if a framework's log holds one task and does not state it.
        scale: The ends of the table's scale, from against to for; by default (0, 1).
        answers: A scale in words instead, from against to for.
        estimates: Opinions are numbers in their own units, and may have a field `truth`.
        options: The options, if each opinion names an option.
        signals: The columns of the mean that each agent was shown after each round.
        where: Only the rows that meet these conditions, each "COLUMN=VALUE" or "COLUMN!=VALUE".
            COLUMN may be a path within JSON, as in `fields`.
        missing: Codes or labels that stand for no opinion; or such a list for each column.
        rounds: A wide panel's column for each round, in order; or such a list for each item.
        keep: Further columns to store as attributes.
        fields: The column or the JSON path of each field, by the field's name.
        network: A file of who hears whom; by default everyone in a run hears everyone.
        orientation: Who hears whom along an edge of `network`: "target-hears-source",
            "source-hears-target" or "both".
        self_weight: The weight that the prompts gave agents' own opinions.
        for_, against: The assertions that 1 and 0 stand for. In a framework's log, the embedded
            appraiser then reads the side of each message.
        judge, appraiser: A model that is to score the text afresh, in one of these roles.
        encoding: The file's encoding, such as "cp1251"; by default it is detected.
        changes: Study keys for that model, or for reading the network.
        models: Your own `Model` objects by name, as for `run`.

    >>> _ = Path("panel.csv").write_text("agent,before,after\\nann,1,3\\nbo,5,4\\n")
    >>> people = import_results("panel.csv", "people", scale=(1, 5), rounds=["before", "after"])
    >>> people.opinions(agent="ann")["opinion"].to_list()
    [0.0, 0.5]
    """
    if scale and answers:
        raise InputError(f"Give either {option('scale')} or {option('answers')}.")
    if judge and appraiser:
        raise InputError(f"Give either {option('judge')} or {option('appraiser')}.")
    if orientation not in (None, *ORIENTATIONS):
        raise InputError(f"{option('orientation')} must be one of {', '.join(ORIENTATIONS)}.")
    if scale is not None and len(_as_tuple(scale)) != 2:
        raise InputError(f"{option('scale')} needs its two ends, such as (1, 7).")
    items: Any = _as_tuple(rounds)
    layout = Layout(
        fields=dict(fields or {}),
        scale=(1, len(answers)) if answers else tuple(scale or (0, 1)),  # type: ignore[arg-type]
        missing={name: _as_tuple(codes) for name, codes in missing.items()}
        if isinstance(missing, Mapping)
        else _as_tuple(missing),
        rounds=(items,) if items and isinstance(items[0], str) else items,
        answers=_as_tuple(answers),
        keep=_as_tuple(keep),
        estimates=estimates,
        options=tuple(map(str, _as_tuple(options))),
        signals=_as_tuple(signals),
        where=_as_tuple(where),
        encoding=encoding,
    )
    model = judge or appraiser
    import_options = ImportOptions(
        layout=layout,
        network=None if network is None else path_of("network", network),
        orientation=orientation,
        self_weight=self_weight,
        sides=_sides(for_, against),
        scorer=Scorer(Role.JUDGE if judge else Role.APPRAISER, model) if model else None,
        truth=None if truth is None else str(truth),
        changes=changes or {},
        models=Objects.given(models=models).models,
    )
    source = path_of("file", file)
    folder = Path("results", source.resolve().stem) if out is None else path_of("out", out)
    importing.import_results(source, folder, import_options)
    return Results(folder)


class Appraisal(NamedTuple):
    """An Appraisal is what `appraise` returns: the scored texts and any calibration."""

    table: pl.DataFrame  # the file's rows, each with its `evidence` and `status`
    summary: Summary
    tau: float | None  # the calibration, if there were labels enough to fit one


def appraise(
    file: File,
    *,
    for_: str | None = None,
    against: str | None = None,
    fields: Mapping[str, str] | None = None,
    arguments: File | None = None,
    model: str | None = None,
    save: File | None = None,
    chart: File | None = None,
    encoding: str | None = None,
    changes: Mapping[str, Any] | None = None,
    models: Mapping[str, Model] | None = None,
) -> Appraisal:
    """Score a table of texts. With a `label` column, also fit and judge a calibration.

    The result has the `table` with each text's evidence, a `summary`, and the calibration's `tau`.

    Args:
        file: A table with a `text` column, or "graded" for the bundled, model-labelled set.
        for_, against: The assertions that 1 and 0 stand for, unless the table has such columns.
        fields: The column or the JSON path of each field, by the field's name.
        arguments: A table with `name`, `text` and `side`: also find the arguments in each text.
        model: The appraiser; by default the embedded model.
        save: Save the calibration here, with its reliability chart beside it, if any is fitted.
        chart: Save that chart here, as .svg, .pdf or .png.
        encoding: The file's encoding, such as "cp1251"; by default it is detected.
        changes: Study keys for the appraiser.
        models: Your own `Model` objects by name, as for `run`.

    >>> _ = Path("texts.csv").write_text("text\\nI could go either way.\\n")
    >>> appraise("texts.csv", for_="Build it", against="Leave it").table["status"][0]
    'ok'
    """
    from swaylab.report import charts, figures

    picture = chart_path(save, chart)
    if picture:
        figures.check_ending(picture)
    table, section, fitted = appraise_file(
        path_of("file", file),
        _sides(for_, against),
        {**(changes or {}), **({"channel.appraiser": model} if model else {})},
        need_labels=bool(picture),
        listed=None if arguments is None else path_of("arguments", arguments),
        fields=fields,
        encoding=encoding,
        models=Objects.given(models=models).models,
    )
    if fitted and save:
        save_calibration(fitted, Path(save))
    if fitted and picture:
        spec = charts.specification(
            "reliability", section.data["reliability"], Findings("", [], [])
        )
        figures.save(figures.draw(spec), picture)
    summary = Summary(Findings(section.title, [], [section]))
    return Appraisal(table, summary, fitted.tau if fitted else None)


def chart_path(save: File | None, chart: File | None) -> Path | None:
    """Return the path of the reliability chart: `chart`, or else beside `save`, or else None."""
    if chart:
        return Path(chart)
    return Path(f"{Path(save).with_suffix('')}.svg") if save else None


def _sides(for_: str | None, against: str | None) -> dict[str, str] | None:
    if for_ is None and against is None:
        return None
    if for_ is None or against is None:
        raise InputError(f"Give both {option('for')} and {option('against')}.")
    return {"for": for_, "against": against}


def _as_tuple(given: Any) -> tuple[Any, ...]:
    """Return a sequence as a tuple. A single word or number becomes a tuple of one item."""
    return (given,) if isinstance(given, str | int | float) else tuple(given)
