"""The few pieces from which every Vega-Lite chart is built. Text from users is only ever data."""

from typing import Any

import polars as pl

from swaylab.analysis.section import plain
from swaylab.numerics.arrays import evenly
from swaylab.wording import printable

Spec = dict[str, Any]

# Against to for, and Okabe and Ito's categories: both read with any colour vision.
OPINION_COLOURS = ["#b35400", "#e8a04c", "#a9adb5", "#5aa3d6", "#0b5a9d"]
CATEGORIES = [
    "#0072b2",
    "#d55e00",
    "#009e73",
    "#cc79a7",
    "#e69f00",
    "#56b4e9",
    "#000000",
    "#999933",
]
INK, MUTED, BLUE = "#1c2330", "#7b8494", CATEGORIES[0]
UNIT = {"domain": [0, 1]}
_MOST_DOTS = 1500

CONFIG = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "aria": False,
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 11,
        "titleFontSize": 12,
        "titleFontWeight": "normal",
        "labelColor": "#4a5363",
        "titleColor": INK,
        "gridColor": "#eceef2",
        "domainColor": "#c4c9d2",
        "tickColor": "#c4c9d2",
        "tickCount": 5,
        "labelLimit": 300,
    },
    "legend": {
        "labelFontSize": 11,
        "titleFontSize": 11,
        "titleFontWeight": "normal",
        "labelLimit": 500,
    },
    "header": {"labelFontSize": 12, "labelColor": INK, "labelLimit": 290, "labelAnchor": "start"},
    "range": {"category": CATEGORIES},
}


def data(frame: pl.DataFrame, thin: bool = False) -> Spec:
    """With `thin`, an even sample stands in for more dots than a page can hold."""
    frame = frame[evenly(frame.height, _MOST_DOTS)] if thin else frame
    tidy = frame.with_columns(
        pl.col(pl.Float64).round_sig_figs(5),
        pl.col(pl.String).replace(
            {
                text: printable(text)[:120]
                for name in frame.select(pl.col(pl.String)).columns
                for text in frame[name].drop_nulls().unique()
            }
        ),
    )
    return {"values": plain(tidy.to_dicts())}


def fitting(frame: pl.DataFrame, field: str, most: float = 1) -> Spec:
    """The scale from 0 to `most`, unless the values are in units of their own."""
    values = frame[field].drop_nulls().to_numpy()
    return {"domain": [0, most]} if ((values >= 0) & (values <= most)).all() else {"zero": False}


def number(field: str, title: str | None, scale: Spec | None = None, **more: Any) -> Spec:
    """The encoding of a quantity."""
    return {"field": field, "type": "quantitative", "title": title, "scale": scale or {}, **more}


def name(field: str, **more: Any) -> Spec:
    """The encoding of a category."""
    return {"field": field, "type": "nominal", "title": None, "sort": None, **more}


def series(frame: pl.DataFrame, field: str) -> Spec:
    """Colour by a field, with a legend only if it takes several values."""
    long = max(map(len, frame[field].drop_nulls()), default=0) > 24
    legend = {
        "orient": "bottom",
        "columns": 1 if long else 2,
        "symbolOpacity": 1,
        "symbolLimit": 16,
    }
    return name(field, legend=legend if frame[field].n_unique() > 1 else None)


def layer(
    mark: str, style: Spec | None = None, where: str | None = None, /, **encoding: Spec
) -> Spec:
    """One mark with its encodings."""
    spec: Spec = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    return spec | ({"transform": [{"filter": where}]} if where else {})


def dots(count: int, /, **encoding: Spec) -> Spec:
    """A layer of so many points."""
    style = {
        "size": 22 if count > 300 else 45,
        "opacity": 0.3 if count > 300 else 0.65,
        "color": BLUE,
    }
    return layer("circle", style, **encoding)


def diagonal(low: float = 0, high: float = 1) -> Spec:
    """The line on which x equals y."""
    line = layer("line", {"color": MUTED, "strokeDash": [4, 4], "strokeWidth": 1})
    ends = {axis: {"field": "at", "type": "quantitative"} for axis in "xy"}
    return line | {"data": {"values": [{"at": low}, {"at": high}]}, "encoding": ends}


def chart(values: Spec, *layers: Spec, width: int = 340, height: int | Spec = 280) -> Spec:
    """Layers over one set of data."""
    return {"data": values, "width": width, "height": height, "layer": list(layers)}


def panels(frame: pl.DataFrame, *layers: Spec, height: int = 200, lone: int = 300) -> Spec:
    """One panel for each value of the column `panel`."""
    values = data(frame)
    values_in_order = list(dict.fromkeys(row["panel"] for row in values["values"]))
    count = len(values_in_order)
    columns = 2 if count == 4 else 4 if count in (7, 8, 11, 12) else min(count, 3)
    size = {
        "width": {1: 560, 2: 440, 3: 290, 4: 215}[columns],
        "height": lone if count == 1 else height,
    }
    return {
        "data": values,
        "facet": name("panel", sort=values_in_order),
        "columns": columns,
        "spec": {**size, "layer": list(layers)},
    }


def against(frame: pl.DataFrame, x: tuple[str, str], y: tuple[str, str], **encoding: Spec) -> Spec:
    """A scatter plot of y against x, with the diagonal."""
    points = dots(frame.height, x=number(*x, UNIT), y=number(*y, UNIT), **encoding)
    return chart(data(frame, thin=True), points, diagonal(), width=300, height=300)
