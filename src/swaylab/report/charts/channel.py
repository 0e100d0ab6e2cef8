"""Charts of what language does to a belief."""

import polars as pl

from swaylab.report.charts import marks
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    DIAGONAL,
    INK,
    UNIT,
    Key,
    Spec,
    against,
    chart,
    data,
    diagonal,
    dots,
    layer,
    number,
    panels,
    series,
)


@captioned(
    "What was read in each utterance, against the speaker's hidden belief.",
    Key("an utterance", "circle", BLUE),
    Key("their mean"),
    Key("a self-report", "cross", marks.CATEGORIES[1], "self_report"),
    DIAGONAL._replace(label="a faithful channel"),
)
def speech(frame: pl.DataFrame) -> Spec:
    spec = against(frame, ("belief", "Speaker's belief"), ("evidence", "Evidence read"))
    cross = {
        "shape": "cross",
        "size": 25,
        "opacity": 0.5,
        "color": marks.CATEGORIES[1],
        "filled": True,
    }
    position = {
        "x": {"field": "belief", "type": "quantitative"},
        "y": {"field": "self_report", "type": "quantitative"},
    }
    mean = layer(
        "line",
        {"color": INK, "strokeWidth": 2},
        x={"field": "x", "type": "quantitative"},
        y={"field": "y", "type": "quantitative"},
    )
    curve = (
        frame.group_by(pl.col("belief").mul(12).floor().alias("bin"))
        .agg(x=pl.mean("belief"), y=pl.mean("evidence"))
        .sort("x")
    )
    spec["layer"] += [layer("point", cross, **position), mean | {"data": data(curve)}]
    return spec


@captioned(
    "The mean evidence at each stance.",
    Key("95% interval", "square", "#cce3f0", "low"),
    DIAGONAL._replace(label="a faithful channel"),
    series="series",
)
def transfer(frame: pl.DataFrame) -> Spec:
    shared = {
        "x": number("belief", "Stance (its midpoint)", UNIT),
        "color": series(frame, "series"),
    }
    band = layer(
        "area",
        {"opacity": 0.2, "clip": True},
        y=number("low", "Evidence read", UNIT),
        y2={"field": "high"},
        **shared,
    )
    line = layer("line", {"point": True}, y=number("evidence", "Evidence read", UNIT), **shared)
    return chart(data(frame), band, line, diagonal(), height=340)


@captioned(
    "Where rehearsed populations end.",
    Key("a run", "circle", BLUE),
    DIAGONAL._replace(label="no drift"),
)
def forecast(frame: pl.DataFrame) -> Spec:
    at = {"x": number("start", "Starting mean", UNIT), "y": number("final", "Final mean", UNIT)}
    return panels(frame, dots(frame.height, color=series(frame, "correction"), **at), diagonal())


@captioned(
    "Mean label against mean evidence on held-out texts, in ten bins, before and after "
    "calibration.",
    DIAGONAL,
)
def reliability(frame: pl.DataFrame) -> Spec:
    at = {
        "x": number("evidence", "Evidence", UNIT),
        "y": number("label", "Label", UNIT),
        "color": series(frame, "stage"),
    }
    return chart(
        data(frame), layer("line", {"point": True}, **at), diagonal(), width=300, height=300
    )
