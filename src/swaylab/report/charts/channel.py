"""Charts of how faithfully messages carry beliefs. All their axes run from 0 to 1."""

import polars as pl

from swaylab.analysis.section import Findings
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    CATEGORIES,
    DIAGONAL,
    INK,
    UNIT,
    Key,
    Spec,
    chart,
    data,
    diagonal,
    dots,
    layer,
    number,
    panels,
    scatter,
    series,
)

_ENDS = "\n(0 against, 1 for)"
_READ = f"Opinion read in the message{_ENDS}"


@captioned(
    "The opinion that a model read in each message, versus the speaker's own belief. Both run "
    "from 0 (against) to 1 (for).",
    Key("one message", "circle", BLUE),
    Key("the mean of the messages"),
    Key("the opinion that the speaker reported", "cross", CATEGORIES[1], "self_report"),
    DIAGONAL._replace(label="where messages would carry beliefs exactly"),
)
def speech(frame: pl.DataFrame, found: Findings) -> Spec:
    spec = scatter(
        frame, number("belief", f"Speaker's belief{_ENDS}", UNIT), number("evidence", _READ, UNIT)
    )
    cross = {
        "shape": "cross",
        "size": 25,
        "opacity": 0.5,
        "color": CATEGORIES[1],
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
    "The mean opinion that a model read in messages, for each stance that the speaker was given.",
    Key("95% interval", "square", "#cce3f0", "low"),
    DIAGONAL._replace(label="where messages would carry beliefs exactly"),
    series="series",
)
def transfer(frame: pl.DataFrame, found: Findings) -> Spec:
    shared = {
        "x": number("belief", f"Middle of the speaker's stance{_ENDS}", UNIT),
        "color": series(frame, "series"),
    }
    band = layer(
        "area",
        {"opacity": 0.2, "clip": True},
        y=number("low", _READ, UNIT),
        y2={"field": "high"},
        **shared,
    )
    line = layer("line", {"point": True}, y=number("evidence", _READ, UNIT), **shared)
    return chart(data(frame), band, line, diagonal(), width=300, height=300)


@captioned(
    "Where the mean opinion ends in dry runs that use the measured channel.",
    Key("a run", "circle", BLUE),
    DIAGONAL._replace(label="no drift"),
    series="correction",
)
def forecast(frame: pl.DataFrame, found: Findings) -> Spec:
    at = {
        "x": number("start", f"Mean opinion at the start{_ENDS}", UNIT),
        "y": number("final", f"Final mean opinion{_ENDS}", UNIT),
    }
    return panels(frame, dots(frame.height, color=series(frame, "correction"), **at), diagonal())


@captioned(
    "The mean label versus the model's mean score, before and after calibration. The texts were "
    "not used for calibrating, and are sorted into ten bins.",
    DIAGONAL,
    series="stage",
)
def reliability(frame: pl.DataFrame, found: Findings) -> Spec:
    at = {
        "x": number("evidence", f"Model's score{_ENDS}", UNIT),
        "y": number("label", f"Label{_ENDS}", UNIT),
        "color": series(frame, "stage"),
    }
    return chart(
        data(frame), layer("line", {"point": True}, **at), diagonal(), width=300, height=300
    )
