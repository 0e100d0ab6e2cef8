"""The few pieces from which every Vega-Lite chart is built. Text from users is only ever data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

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
# The titles of axes on the scale of opinions, which a figure gives in the user's own units.
OPINION, FINAL_MEAN = "Opinion (0 against, 1 for)", "Final mean opinion"
SPREAD, FINAL_SPREAD = "Standard deviation", "Final standard deviation"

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


class Key(NamedTuple):
    """What one kind of mark stands for. It is shown if its chart has a value in `column`."""

    label: str
    shape: str = "stroke"
    colour: str = INK
    column: str | None = None
    kind: str | None = None  # and, if this is given, has that value there
    dashed: bool = False
    hollow: bool = False

    def shown_in(self, frame: pl.DataFrame) -> bool:
        """Whether a chart of these data has its mark."""
        if self.column is None:
            return True
        values = frame.get_column(self.column, default=pl.Series()).drop_nulls()
        return bool(len(values)) if self.kind is None else self.kind in map(str, set(values))


INTERVAL = Key("95% interval", column="low")
DIAGONAL = Key("where the two are equal", colour=MUTED, dashed=True)


def legend(keys: Sequence[Key]) -> Spec:
    """A chart that is only a key, with a row for each kind of mark."""
    layers = []
    for row, key in enumerate(keys):
        y = {"value": 7 + 16 * row}
        style = {"shape": key.shape, "stroke": key.colour, "opacity": 1, "strokeWidth": 1.6}
        style |= {"fill": "white" if key.hollow else key.colour}
        style |= {"size": 300 if key.shape == "stroke" else 50}
        style |= {"strokeDash": [3, 3]} if key.dashed else {}
        words = {"align": "left", "fontSize": 11, "color": "#4a5363", "text": key.label}
        layers += [
            layer("point", style, x={"value": 9}, y=y),
            layer("text", words, x={"value": 24}, y=y),
        ]
    return chart({"values": [{}]}, *layers, width=300, height=16 * len(keys))


def rescaled(spec: Any, low: float, high: float) -> Any:
    """The same chart, with its axes of opinions labelled from `low` to `high`."""
    if isinstance(spec, list):
        return [rescaled(each, low, high) for each in spec]
    if not isinstance(spec, dict) or "values" in spec:
        return spec
    title = spec.get("title")
    if title in (SPREAD, FINAL_SPREAD):
        return spec | {"axis": {"labelExpr": f"format({abs(high - low)} * datum.value, '~g')"}}
    if title in (OPINION, FINAL_MEAN):
        axis = {"labelExpr": f"format({low} + {high - low} * datum.value, '~g')"}
        named = title.replace("(0 against, 1 for)", f"({low:g} against, {high:g} for)")
        return spec | {"title": named, "axis": axis | {"values": [0, 0.25, 0.5, 0.75, 1]}}
    return {key: rescaled(each, low, high) for key, each in spec.items()}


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
