"""Showing results in the units of the user's own data, such as a scale from 1 to 7.

Runs are measured on 0 to 1. Sentences are converted by `Phrases`, and the tables and chart data of
a finding are converted by `in_own_units`. Both take the kind of each number from this file.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import polars as pl

from swaylab.analysis.section import Section
from swaylab.analysis.stats.estimates import Estimate
from swaylab.runner.store.journal import Journal
from swaylab.spec.schema import Settings
from swaylab.spec.topics import Dimension
from swaylab.spec.topics.forms import UNIT_SCALE, Quantity, Scale


def _named(quantity: Quantity, names: str) -> dict[str, Quantity]:
    return dict.fromkeys(names.split(), quantity)


# The measures that are in the units of opinions. A column of that name is converted in any table.
_MEASURES = {
    **_named(Quantity.LEVEL, "start_mean final_mean free_start free_mean public_mean"),
    **_named(Quantity.LEVEL, "expected_mean expected_free_mean fixed_mean degroot_mean"),
    **_named(Quantity.DISTANCE, "start_sd final_sd public_sd expected_sd heard_variety"),
    **_named(Quantity.DISTANCE, "path_rmse fixed_rmse degroot_rmse expression_gap"),
    **_named(Quantity.DISTANCE, "floor decay_height"),
    "change": Quantity.SHIFT,
    "final_variance": Quantity.VARIANCE,
}
# The other columns that are in the units of opinions, by the name of their table or chart.
_COLUMNS = {
    "channel": _named(Quantity.DISTANCE, "drift"),
    "consensus": _named(Quantity.DISTANCE, "change mean_curve_floor"),
    "controls": _named(Quantity.SHIFT, "movement bias rest alone"),
    "decay": _named(Quantity.DISTANCE, "sd"),
    "distribution": _named(Quantity.SHIFT, "shift"),
    "effects": _named(Quantity.SHIFT, "effect"),
    "fixed_point": _named(Quantity.LEVEL, "fixed final"),
    "forecast": _named(Quantity.LEVEL, "single_run"),
    "fork": _named(Quantity.SHIFT, "effect"),
    "trajectories": _named(Quantity.LEVEL, "start opinion expected mean"),
}
# Charts of what a model read in messages. They stay on 0 to 1, and a column says so.
_ON_THE_UNIT_SCALE = ("speech",)


def own_scale(journal: Journal) -> Scale:
    """Return the scale of the survey or the imported table that a folder's opinions came from."""
    surveys = {_survey_scale(entry.settings) for entry in journal.entries()}
    ends = surveys.pop() if len(surveys) == 1 else None
    return Scale(*(ends or (journal.imported.scale if journal.imported else UNIT_SCALE)))


def _survey_scale(settings: Settings) -> tuple[float, float] | None:
    survey = settings.survey
    if survey is None or any(topic.answered for topic in settings.discussed):
        return None
    return (1, len(survey.answers)) if survey.answers else survey.scale


def common_scale(rows: Iterable[Dimension]) -> Scale:
    """Return the scale that all these rows share, or 0 to 1 if their scales differ."""
    scales = {row.scale for row in rows}
    return scales.pop() if len(scales) == 1 else UNIT_SCALE


def scale_notes(*scales: Scale) -> list[str]:
    """Return a note on the units of a report that covers folders with these scales."""
    if len(set(scales)) > 1:
        return [
            "The folders have different scales, so opinions are shown on 0 (against) to 1 (for)."
        ]
    if scales[0] == UNIT_SCALE:
        return []
    return [
        f"Opinions are on the data's own scale ({scales[0].words}) in all sentences, tables and "
        "figures. Exported tables such as `opinions` and `measures` are on 0 (against) to 1 (for)."
    ]


def quantity_of(measure: str) -> Quantity:
    """Return how a measure changes with the scale of opinions."""
    return _MEASURES.get(measure, Quantity.OTHER)


def value_on(scale: Scale, measure: str, value: Estimate) -> Estimate:
    """Return a value of a measure in the user's units.

    Args:
        scale: The scale of the user's data.
        measure: The measure's name.
        value: The value as it was measured.
    """
    return value.scaled(*scale.conversion(quantity_of(measure)))


def difference_on(scale: Scale, measure: str, difference: Estimate) -> Estimate:
    """Return a difference between two values of a measure in the user's units.

    Args:
        scale: The scale of the user's data.
        measure: The measure's name.
        difference: The difference as it was measured.
    """
    factor, _ = scale.conversion(quantity_of(measure))
    return difference.scaled(factor)


def in_own_units(section: Section, scale: Scale) -> Section:
    """Return a copy of a finding whose table and chart data are on the user's scale.

    Contrasts and sweeps mix several measures in one column, so they are converted as their rows
    are made, with `value_on` and `difference_on`.
    """
    if scale == UNIT_SCALE:
        return section
    columns = _MEASURES | _COLUMNS.get(section.name, {})
    return replace(
        section,
        rows=[_converted_row(row, columns, scale) for row in section.rows],
        data={name: _converted_chart(name, data, scale) for name, data in section.data.items()},
        parts=[in_own_units(part, scale) for part in section.parts],
    )


def _converted_row(
    row: Mapping[str, Any], columns: Mapping[str, Quantity], scale: Scale
) -> dict[str, Any]:
    converted = dict(row)
    for name in row.keys() & columns.keys():
        factor, offset = scale.conversion(columns[name])
        if isinstance(row[name], Estimate):
            converted[name] = row[name].scaled(factor, offset)
        elif isinstance(row[name], float):
            converted[name] = offset + factor * row[name]
    return converted


def _converted_chart(chart: str, data: pl.DataFrame, scale: Scale) -> pl.DataFrame:
    """Convert each column NAME, and its mean and interval in `mean_NAME`, `…_low` and `…_high`."""
    if chart in _ON_THE_UNIT_SCALE:
        return data.with_columns(scale=pl.lit(UNIT_SCALE.words))
    converted: dict[str, pl.Expr] = {}
    for name, quantity in (_MEASURES | _COLUMNS.get(chart, {})).items():
        factor, offset = scale.conversion(quantity)
        low, high = f"mean_{name}_low", f"mean_{name}_high"
        sources = {name: name, f"mean_{name}": f"mean_{name}"}
        sources |= {low: high, high: low} if factor < 0 else {low: low, high: high}
        converted |= {
            column: offset + factor * pl.col(source).cast(pl.Float64)
            for column, source in sources.items()
            if column in data.columns
        }
    return data.with_columns(**converted)
