"""Charts of where runs or a survey's answers ended, and of the differences between them."""

import polars as pl

from swaylab.analysis.phrases import PERCENTAGE
from swaylab.analysis.section import Findings, labelled
from swaylab.numerics.arrays import evenly
from swaylab.report.charts import marks
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    CATEGORIES,
    INK,
    INTERVAL,
    MUTED,
    PERCENT,
    UNIT,
    WIDTH,
    Key,
    Spec,
    by_row,
    chart,
    data,
    dots,
    grid,
    layer,
    name,
    number,
    panels,
    series,
    titled,
    wrapped,
)

_FINAL_MEAN = "Final mean opinion"
_FINAL_SD = "Final standard deviation"
_SIGNIFICANT = "established"  # the column that says whether an effect is significant
_MOST_ROWS = 40
_ROW: Spec = {}  # stands for the row that `by_row` gives a mark
_STRIPS = (
    Key("one run", "circle", BLUE),
    Key("the mean of the runs, with a line for its 95% interval", "triangle-up"),
)
_FOREST = (
    Key(
        "statistically significant, allowing for multiple tests",
        "circle",
        BLUE,
        _SIGNIFICANT,
        "True",
    ),
    Key("not statistically significant", "circle", BLUE, _SIGNIFICANT, "False", hollow=True),
    INTERVAL._replace(colour=BLUE),
    Key("no difference", colour=MUTED, dashed=True),
)
# Each source has its own shape as well as its own colour. Hollow marks are simulated.
_SOURCES = (
    Key("simulation corrected by real people", "diamond", INK, "source", "combined"),
    Key("real people alone", "square", CATEGORIES[1], "source", "people"),
    Key("simulated respondents alone", "circle", BLUE, "source", "simulated", hollow=True),
    Key(
        "simulated respondents after the rounds",
        *("triangle-right", MUTED, "source", "simulated, last asking"),
        hollow=True,
    ),
)


def _strips(frame: pl.DataFrame, field: str, title: str, scale: Spec, theory: str = "") -> Spec:
    """Return a strip plot: for each condition, a dot for each run, and the mean with its interval.

    Args:
        frame: The data, as `per_run` makes them.
        field: The column to draw.
        title: The title of the axis.
        scale: The Vega-Lite scale of the axis.
        theory: A column with the value that theory expects, which is drawn as a tick.
    """
    cells = frame["cell"].unique(maintain_order=True)
    frame = frame.filter(pl.col("cell").is_in(cells[evenly(len(cells), _MOST_ROWS)].to_list()))
    means = {"data": data(frame.unique("cell", maintain_order=True))}

    def at(column: str) -> Spec:
        return {"x": number(column, title, scale), "y": _ROW}

    line = {"color": INK, "strokeWidth": 1.5, "clip": True, "yOffset": 7, "y2Offset": 7}
    mean = {"color": INK, "shape": "triangle-up", "filled": True, "size": 45, "opacity": 1}
    tick = {"color": CATEGORIES[1], "thickness": 2, "size": 16, "opacity": 1}
    layers = [
        layer("rule", line, x2={"field": f"mean_{field}_high"}, **at(f"mean_{field}_low")) | means,
        layer("point", mean | {"yOffset": 7}, **at(f"mean_{field}")) | means,
        dots(frame.height, **at(field)),
        *([layer("tick", tick, **at(f"mean_{theory}")) | means] if theory else []),
    ]
    return by_row(frame.select("cell", field), "cell", *layers, thickness=20)


@captioned(
    "The mean and the standard deviation of opinions at the end of each run. If there are more "
    "than 1,500 runs or 40 conditions, an even sample is drawn.",
    *_STRIPS,
    Key("what theory expects", "M0,-1V1", CATEGORIES[1], "expected_mean"),
)
def runs(frame: pl.DataFrame, found: Findings) -> Spec:
    mean = marks.opinion_axis(frame["final_mean"], _FINAL_MEAN, found)
    widest = abs(found.scale[1] - found.scale[0]) / 2
    spread = marks.spread_title(_FINAL_SD, found), marks.range_for(frame["final_sd"], (0, widest))
    return grid(
        [
            _strips(frame, "final_mean", *mean, "expected_mean"),
            _strips(frame, "final_sd", *spread, "expected_sd"),
        ]
    )


@captioned("The standard deviation of opinions at the end of each run.", *_STRIPS)
def weighting(frame: pl.DataFrame, found: Findings) -> Spec:
    return _strips(frame, "final_sd", marks.spread_title(_FINAL_SD, found), {"domainMin": 0})


@captioned("The mean opinion in each forked run, minus that in its original run.", *_STRIPS)
def effects(frame: pl.DataFrame, found: Findings) -> Spec:
    title = marks.opinion_axis(pl.Series([]), "Mean opinion, fork minus original", found)[0]
    return _strips(frame, "effect", title, {})


@captioned(
    "The share of agents at each level of opinion, at the start and at the end, for up to 12 "
    "conditions."
)
def distribution(frame: pl.DataFrame, found: Findings) -> Spec:
    colour = name("when", scale={"range": ["#b9bfca", BLUE]}, legend={"orient": "bottom"})
    levels = sorted(frame["opinion"].unique(), key=float)
    x = name("opinion", title=f"Opinion ({found.scale_words})", sort=levels)
    x["axis"] = {"labelAngle": 0, "labelOverlap": True}
    y = number("share", "Share of agents", axis=PERCENT)
    return panels(frame, layer("bar", x=x, xOffset=name("when"), y=y, color=colour), height=130)


@captioned(
    "Each difference is the first condition in its label minus the second. Up to 30 are drawn. "
    "Those over all agents come before those in single groups.",
    *_FOREST,
)
def contrasts(frame: pl.DataFrame, found: Findings) -> Spec:
    return _forest(frame, "contrast")


@captioned(
    "The effect in each variant of the study, in order of size (a specification curve).", *_FOREST
)
def specifications(frame: pl.DataFrame, found: Findings) -> Spec:
    return _forest(frame, "variant")


def _forest(frame: pl.DataFrame, rows: str) -> Spec:
    """Return a forest plot for each panel, whose axis is in the unit of that panel's measure."""
    hollow = {"condition": {"test": f"datum.{_SIGNIFICANT}", "value": BLUE}, "value": "white"}
    plots = []
    for (panel, unit), same in frame.group_by("panel", "unit", maintain_order=True):
        in_points = unit == PERCENTAGE
        title = f"Difference ({'percentage points' if in_points else unit})".removesuffix(" ()")
        axis = {"labelExpr": "format(100 * datum.value, '~f')"} if in_points else {}
        low, effect = (number(column, title, axis=axis) for column in ("low", "effect"))
        layers = [
            layer("rule", {"color": MUTED, "strokeDash": [3, 3]}, x={"datum": 0}),
            layer("rule", {"color": BLUE, "strokeWidth": 2}, x=low, x2={"field": "high"}, y=_ROW),
            layer(
                "point", {"color": BLUE, "size": 70, "opacity": 1}, x=effect, y=_ROW, fill=hollow
            ),
        ]
        plots.append(titled(by_row(same, rows, *layers, thickness=16), str(panel)))
    return grid(plots)


@captioned(
    "The outcome at each value of the setting that the study varied.", INTERVAL, series="series"
)
def dose(frame: pl.DataFrame, found: Findings) -> Spec:
    colour = series(frame, "series")
    groups = frame.partition_by("panel", "measure")
    return grid([_dose(each, colour) for each in groups])


def _dose(frame: pl.DataFrame, colour: Spec) -> Spec:
    """Return the plot of one setting, with a log axis if its values span orders of magnitude."""
    low, high = min(frame["value"]), max(frame["value"])
    along = {"type": "log"} if 0 < 30 * low < high > 1 else {"zero": False}
    shared = {"x": number("value", marks.wrapped(frame["panel"][0]), along), "color": colour}
    ends, means = (_measure_axis(frame, column) for column in ("low", "mean"))
    return chart(
        data(frame),
        layer("rule", {"opacity": 0.6}, y=ends, y2={"field": "high"}, **shared),
        layer("line", {"point": True}, y=means, **shared),
        width=WIDTH,
        height=240,
    )


def _measure_axis(frame: pl.DataFrame, column: str) -> Spec:
    """Return the axis of the measure that the columns `measure` and `unit` describe."""
    measure, unit = frame.select("measure", "unit").row(0)
    title = marks.wrapped(labelled("", measure), 42)
    if unit == PERCENTAGE:
        return number(column, title, UNIT, axis=PERCENT)
    return number(column, f"{title}\n({unit})" if unit else title, {"zero": False})


@captioned(
    "Where runs were forecast to end, and where each run with the real model ended.",
    Key("where 95% of runs were forecast to end", "square", "#a3c6e4"),
    Key("the mean of the forecast", "M0,-1V1", BLUE),
    Key("a run with the real model", "circle", CATEGORIES[1]),
)
def checked(frame: pl.DataFrame, found: Findings) -> Spec:
    low, mean, live = (_measure_axis(frame, column) for column in ("low", "mean", "live"))
    return by_row(
        frame,
        "cell",
        layer("bar", {"color": "#a3c6e4", "height": 16}, x=low, x2={"field": "high"}, y=_ROW),
        layer("tick", {"color": BLUE, "thickness": 2, "size": 16}, x=mean, y=_ROW),
        layer("circle", {"color": CATEGORIES[1], "size": 70, "opacity": 0.9}, x=live, y=_ROW),
    )


@captioned(
    "The share of answers that changed by each amount, averaged over groups.",
    INTERVAL,
    series="who",
)
def changes(frame: pl.DataFrame, found: Findings) -> Spec:
    x = {
        "field": "change",
        "type": "ordinal",
        "title": marks.spread_title("Change in the answer", found),
        "axis": {"labelAngle": 0, "labelOverlap": True},
    }
    at = {"x": x, "xOffset": name("who")}
    title = "Share of answers"
    return panels(
        frame,
        layer("bar", y=number("mean", title, axis=PERCENT), color=series(frame, "who"), **at),
        layer("rule", {"color": INK}, y=number("low", title), y2={"field": "high"}, **at),
    )


@captioned(
    "Each option's share of the vote, averaged over runs. Up to twelve conditions are drawn.",
    INTERVAL,
)
def votes(frame: pl.DataFrame, found: Findings) -> Spec:
    colours = frame["place"].map_elements(marks.option_colour, pl.String)
    mean, low = (number(each, "Share of the vote", UNIT, axis=PERCENT) for each in ("mean", "low"))
    plots = []
    for same in frame.with_columns(colour=colours).partition_by("panel")[:12]:
        bars = layer("bar", {"height": 18}, x=mean, y=_ROW, color=name("colour", scale=None))
        lines = layer(
            "rule", {"color": INK, "strokeWidth": 1.5}, x=low, x2={"field": "high"}, y=_ROW
        )
        plots.append(titled(by_row(same, "option", bars, lines), same["panel"][0]))
    return grid(plots)


@captioned(
    "Each condition's mean answer with its 95% interval, from the highest mean to the lowest.",
    *_SOURCES,
)
def ranking(frame: pl.DataFrame, found: Findings) -> Spec:
    keys = [key for key in _SOURCES if key.shown_in(frame)]
    sources = [key.kind for key in keys]

    def by_source(values: list[str]) -> Spec:
        return name("source", scale={"domain": sources, "range": values}, legend=None)

    colour = by_source([key.colour for key in keys])
    shapes = {
        "shape": by_source([key.shape for key in keys]),
        "fill": by_source(["white" if key.hollow else key.colour for key in keys]),
    }
    place = {"y": _ROW, "yOffset": name("source", sort=sources), "stroke": colour}
    plots = []
    for rows in frame.partition_by("panel"):
        title, question, is_share = rows.select("panel", "question", "share").row(0)
        x: Spec = {"title": wrapped(title), "scale": {"zero": False}}
        x |= {"axis": PERCENT} if is_share else {}
        lines = layer(
            "rule", {"strokeWidth": 2}, x=number("low", **x), x2={"field": "high"}, **place
        )
        points = layer(
            "point", {"size": 70, "opacity": 1}, x=number("mean", **x), **place, **shapes
        )
        plot = by_row(rows, "condition", lines, points, thickness=8 + 12 * len(keys))
        plots.append(titled(plot, question) if question else plot)
    return grid(plots)
