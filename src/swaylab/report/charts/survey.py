"""The chart of a survey's ranked conditions."""

import polars as pl

from swaylab.analysis.section import Findings
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    CATEGORIES,
    INK,
    MUTED,
    PERCENT,
    Key,
    Spec,
    by_row,
    grid,
    layer,
    name,
    number,
    titled,
    wrapped,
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
    marks = {
        "shape": by_source([key.shape for key in keys]),
        "fill": by_source(["white" if key.hollow else key.colour for key in keys]),
    }
    place = {"y": {}, "yOffset": name("source", sort=sources), "stroke": colour}
    plots = []
    for rows in frame.partition_by("panel"):
        title, question, is_share = rows.select("panel", "question", "share").row(0)
        x: Spec = {"title": wrapped(title), "scale": {"zero": False}}
        x |= {"axis": PERCENT} if is_share else {}
        lines = layer(
            "rule", {"strokeWidth": 2}, x=number("low", **x), x2={"field": "high"}, **place
        )
        points = layer("point", {"size": 70, "opacity": 1}, x=number("mean", **x), **place, **marks)
        plot = by_row(rows, "condition", lines, points, thickness=8 + 12 * len(keys))
        plots.append(titled(plot, question) if question else plot)
    return grid(plots)
