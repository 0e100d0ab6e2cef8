"""The building blocks of every chart, as Vega-Lite specifications.

Text from users goes only into a chart's data, and never into an expression that is evaluated.

Every plot is narrow enough for a phone, and two plots side by side fit the text of an A4 page. A
long text is therefore broken into lines, and is never cut short.
"""

import textwrap
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

import polars as pl

from swaylab.analysis.section import ALL_RUNS, Findings, plain
from swaylab.numerics.arrays import evenly
from swaylab.wording import printable

Spec = dict[str, Any]

# Colours from "against" to "for", and Okabe and Ito's colours for categories. Colour-blind
# readers can tell the colours of both sets apart.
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
LABEL, RULE, GRID = "#4a5363", "#c4c9d2", "#eceef2"
UNIT = {"domain": [0, 1]}
PERCENT = {"format": ".0%"}
WIDTH = 285  # of a plot that may have another plot beside it, in pixels
LONE_WIDTH = 330
ROW_WIDTH = 255  # of a plot that has its rows' labels on the left
_MOST_DOTS = 1500
_LINE = 50  # characters on a line of text as wide as a plot
_LONGEST_TEXT = 400
_LONGEST_BESIDE = 13  # a row's label with more characters goes above the row

_TEXTS = {"labelFontSize": 11, "titleFontWeight": "normal", "labelLimit": 0}
CONFIG = {
    "font": "Liberation Sans, Arial, Helvetica, sans-serif",
    "aria": False,
    "lineBreak": "\n",
    "view": {"stroke": None},
    "axis": _TEXTS
    | {"titleFontSize": 12, "labelColor": LABEL, "titleColor": INK, "tickCount": 5}
    | {"gridColor": GRID, "domainColor": RULE, "tickColor": RULE, "labelSeparation": 6},
    "legend": _TEXTS | {"titleFontSize": 11, "labelColor": LABEL, "titleColor": INK},
    "title": {"fontSize": 11, "color": INK, "anchor": "start", "frame": "group"},
    "range": {"category": CATEGORIES},
}


def wrapped(text: str, width: int = _LINE) -> str:
    """Return a text in lines of at most `width` letters. A Chinese character counts as two."""
    text = printable(text)[:_LONGEST_TEXT]
    wide = sum(unicodedata.east_asian_width(letter) == "W" for letter in text)
    return "\n".join(textwrap.wrap(text, width * len(text) // (len(text) + wide or 1) or 1))


def data(frame: pl.DataFrame, thin: bool = False) -> Spec:
    """Return a table as Vega-Lite data. With `thin`, keep an even sample of a long table."""
    frame = frame[evenly(frame.height, _MOST_DOTS)] if thin else frame
    tidy = frame.with_columns(
        pl.col(pl.Float64).round_sig_figs(6),
        *(
            column.replace({text: wrapped(text) for text in column.drop_nulls().unique()})
            for column in frame.select(pl.col(pl.String))
        ),
    )
    return {"values": plain(tidy.to_dicts())}


def distinct(column: pl.Series) -> list[str]:
    """Return a column's distinct texts in order, as they stand in a chart's data."""
    return [wrapped(text) for text in column.drop_nulls().unique(maintain_order=True)]


def option_colour(place: int) -> str:
    """Return the colour that an option has in every chart and on the page, from its place."""
    return CATEGORIES[place % len(CATEGORIES)]


def range_for(values: pl.Series, ends: Sequence[float]) -> Spec:
    """Return a Vega-Lite scale between two ends, or a free scale if some values lie outside."""
    low, high = sorted(ends)
    slack = 1e-9 * (high - low)
    inside = values.cast(pl.Float64).drop_nulls().is_between(low - slack, high + slack).all()
    return {"domain": [low, high]} if inside else {"zero": False}


def opinion_axis(values: pl.Series, what: str, found: Findings) -> tuple[str, Spec]:
    """Return the title and the Vega-Lite scale of an axis of opinions or of estimates.

    Args:
        values: The numbers on the axis. They include estimates if they do not fit the scale.
        what: The title, such as "Final mean opinion".
        found: The findings, which know the scale of the user's data.
    """
    within = range_for(values, found.scale)
    if found.scale_words and "domain" in within:
        return f"{what}\n({found.scale_words})", within
    return what.replace("opinion", "estimate").replace("Opinion", "Estimate"), {"zero": False}


def spread_title(what: str, found: Findings) -> str:
    """Return the title of an axis of distances between opinions, with the length of the scale."""
    low, high = sorted(found.scale)
    return f"{what}\n(on the scale from {low:g} to {high:g})" if found.scale_words else what


def number(field: str, title: str | None, scale: Spec | None = None, **more: Any) -> Spec:
    """Return the Vega-Lite encoding of a numeric column.

    Args:
        field: The column.
        title: The title of the axis or the legend.
        scale: A Vega-Lite scale, such as `{"domain": [0, 1]}`.
        more: Further keys of the encoding.
    """
    return {"field": field, "type": "quantitative", "title": title, "scale": scale or {}, **more}


def name(field: str, **more: Any) -> Spec:
    """Return the Vega-Lite encoding of a column of categories."""
    return {"field": field, "type": "nominal", "title": None, "sort": None, **more}


def series(frame: pl.DataFrame, field: str) -> Spec:
    """Return an encoding that colours by a column. `captioned` adds the colours' legend."""
    return name(field, scale={"domain": distinct(frame[field])}, legend=None)


def layer(
    mark: str, style: Spec | None = None, where: str | None = None, /, **encoding: Spec
) -> Spec:
    """Return one layer of a chart.

    Args:
        mark: The Vega-Lite mark, such as "line".
        style: The mark's fixed properties, such as its colour.
        where: A Vega expression that selects the rows to draw.
        encoding: The encoding of each channel, such as `x`.
    """
    spec: Spec = {"mark": {"type": mark, **(style or {})}, "encoding": encoding}
    return spec | ({"transform": [{"filter": where}]} if where else {})


def dots(count: int, /, **encoding: Spec) -> Spec:
    """Return a layer of `count` points, which are smaller and paler if they are many."""
    style = {
        "size": 22 if count > 300 else 45,
        "opacity": 0.3 if count > 300 else 0.65,
        "color": BLUE,
    }
    return layer("circle", style, **encoding)


class Key(NamedTuple):
    """A Key is one entry of a legend. It is shown if the data have a value in `column`."""

    label: str
    shape: str = "stroke"
    colour: str = INK
    column: str | None = None
    kind: str | None = None  # if given, `column` must hold this particular value
    dashed: bool = False
    hollow: bool = False

    def shown_in(self, frame: pl.DataFrame) -> bool:
        """Return whether a chart of these data draws the mark that this entry explains."""
        if self.column is None:
            return True
        values = frame.get_column(self.column, default=pl.Series()).drop_nulls()
        return bool(len(values)) if self.kind is None else self.kind in map(str, set(values))


INTERVAL = Key("95% interval", column="low")
DIAGONAL = Key("where the two are equal", colour=MUTED, dashed=True)


def legend(keys: Sequence[Key]) -> Spec:
    """Return a legend, drawn as a small chart with one row for each entry."""
    layers = []
    top = 0
    for key in keys:
        label = wrapped(key.label, _LINE + 4)
        y = {"value": 7 + top}
        top += 16 + 13 * label.count("\n")
        style = {"shape": key.shape, "stroke": key.colour, "opacity": 1, "strokeWidth": 1.6}
        style |= {"fill": "white" if key.hollow else key.colour}
        style |= {"size": 300 if key.shape == "stroke" else 50}
        style |= {"strokeDash": [3, 3]} if key.dashed else {}
        words = {"align": "left", "fontSize": 11, "color": LABEL, "text": label}
        layers += [
            layer("point", style, x={"value": 9}, y=y),
            layer("text", words, x={"value": 24}, y=y),
        ]
    return chart({"values": [{}]}, *layers, width=WIDTH, height=top)


def diagonal(low: float = 0, high: float = 1) -> Spec:
    """Return a layer with the line on which x equals y."""
    line = layer("line", {"color": MUTED, "strokeDash": [4, 4], "strokeWidth": 1})
    ends = {axis: {"field": "at", "type": "quantitative"} for axis in "xy"}
    return line | {"data": {"values": [{"at": low}, {"at": high}]}, "encoding": ends}


def chart(values: Spec, *layers: Spec, width: int = LONE_WIDTH, height: int | Spec = 280) -> Spec:
    """Return a chart whose layers share one set of data.

    Args:
        values: The data, from `data`.
        layers: The layers, from bottom to top.
        width: The width in pixels.
        height: The height in pixels, or `{"step": N}` for N pixels in each row.
    """
    return {"data": values, "width": width, "height": height, "layer": list(layers)}


def grid(plots: Sequence[Spec]) -> Spec:
    """Return plots, each with its own axes, in two columns."""
    return {"concat": list(plots), "columns": min(len(plots), 2), "spacing": 22}


def titled(plot: Spec, title: str) -> Spec:
    """Return a plot under a title, unless the title says nothing."""
    return plot if title == ALL_RUNS else plot | {"title": wrapped(title, _LINE - 4)}


def panels(frame: pl.DataFrame, *layers: Spec, height: int = 170, own_y: bool = False) -> Spec:
    """Return two columns of plots, with one plot for each value of the column `panel`.

    Args:
        frame: The data.
        layers: The layers of each plot.
        height: The height of each plot in pixels.
        own_y: Whether each plot's vertical axis has its own range.
    """
    names = distinct(frame["panel"])
    if len(names) == 1:
        return titled(chart(data(frame), *layers, height=height * 4 // 3), frame["panel"][0])
    header = {"labelFontSize": 11, "labelFontWeight": "bold", "labelColor": INK, "labelLimit": 0}
    header |= {"labelAnchor": "start", "labelPadding": 6}
    apart = {"x": "independent", "y": "independent"}
    return {
        "data": data(frame),
        "facet": name("panel", sort=names, header=header),
        "columns": 2,
        "spec": {"width": WIDTH, "height": height, "layer": list(layers)},
        "resolve": {"axis": apart, "scale": {"y": "independent" if own_y else "shared"}},
    }


def by_row(frame: pl.DataFrame, field: str, *layers: Spec, thickness: int = 22) -> Spec:
    """Return a plot with a labelled row for each value of a column.

    Short labels stand beside their rows. Long labels stand above, so that the plot stays narrow.

    Args:
        frame: The data.
        field: The column that names the rows.
        layers: The layers. Those that have an encoding `y`, whatever its value, go into the rows.
        thickness: The height of one row's marks, in pixels.
    """
    labels = distinct(frame[field])
    beside = max(map(len, labels)) <= _LONGEST_BESIDE
    axis = {"ticks": False, "domain": False, "labelPadding": 8, "labels": labels != [ALL_RUNS]}
    axis["grid"] = len(labels) > 6
    y = name(field, scale={"domain": labels}, axis=axis if beside else None)
    for each in layers:
        each["encoding"] |= {"y": y} if "y" in each["encoding"] else {}
    step = {"step": thickness + 4, "for": "position"}
    if beside:
        return chart(data(frame, thin=True), *layers, width=ROW_WIDTH, height=step)
    lines = {label: label.count("\n") + 1 for label in labels}
    rows = [{field: label, "up": thickness / 2 + 13 * n - 7} for label, n in lines.items()]
    style = {"align": "left", "fontSize": 11, "color": INK, "dy": {"expr": "-datum.up"}}
    # The outline keeps a label readable where a line passes behind it.
    texts = [
        layer("text", style | more, x={"value": 0}, y=y, text=name(field))
        | {"data": {"values": rows}}
        for more in ({"stroke": "white", "strokeWidth": 4, "strokeJoin": "round"}, {})
    ]
    step["step"] = thickness + 8 + 13 * max(lines.values())
    y["scale"] |= {"type": "band", "paddingInner": 0, "paddingOuter": 0.2, "align": 1}
    return chart(data(frame, thin=True), *layers, *texts, width=WIDTH + 25, height=step)


def scatter(frame: pl.DataFrame, x: Spec, y: Spec, **encoding: Spec) -> Spec:
    """Return a square scatter plot of two opinions, with the line on which they are equal.

    Args:
        frame: The data.
        x: The encoding of the horizontal axis.
        y: The encoding of the vertical axis.
        encoding: Further Vega-Lite encodings, such as `color`.
    """
    values = pl.concat([frame[axis["field"]].cast(pl.Float64) for axis in (x, y)]).drop_nulls()
    ends = x["scale"].get("domain") or (min(values, default=0), max(values, default=1))
    points = dots(frame.height, x=x, y=y, **encoding)
    return chart(data(frame, thin=True), points, diagonal(*ends), width=300, height=300)
