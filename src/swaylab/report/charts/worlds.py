"""Charts of a world: its state by round, and what each agent chose."""

import polars as pl

from swaylab.analysis.section import Findings
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    CATEGORIES,
    INK,
    INTERVAL,
    MUTED,
    Key,
    Spec,
    chart,
    data,
    grid,
    layer,
    name,
    number,
    panels,
    titled,
)
from swaylab.report.charts.rounds import round_axis, with_intervals

_MOST_LABELLED_ROUNDS = 12  # with more rounds, the cells are too narrow for their numbers


@captioned(
    "The state of the world in each round. A line ends where its run ended. Up to six conditions "
    "are drawn, with up to 20 runs of each.",
    Key("one run", colour=BLUE),
    Key("a run of agents who choose at random", "stroke", MUTED, "kind", "random", dashed=True),
)
def world_by_round(frame: pl.DataFrame, found: Findings) -> Spec:
    at = {"x": round_axis(frame), "y": number("value", None), "detail": name("run")}
    short = frame["round"].n_unique() <= 30
    layers = []
    for kind, colour, dash in (("random", MUTED, [3, 3]), ("study", BLUE, [])):
        rows = f"datum.kind == '{kind}'"
        style = {"color": colour, "opacity": 0.6}
        layers.append(layer("line", style | {"strokeDash": dash, "strokeWidth": 1.5}, rows, **at))
        # A run that ended in its first round has no line, and shows only as a dot.
        layers += [layer("circle", style | {"size": 28}, rows, **at)] if short else []
    return panels(frame, *layers, own_y=True)


@captioned(
    "What each agent chose in each round of a typical run. Where an agent named several amounts "
    "for one action in a round, their sum is shown. Up to six conditions are drawn."
)
def choices(frame: pl.DataFrame, found: Findings) -> Spec:
    labelled = frame["round"].n_unique() <= _MOST_LABELLED_ROUNDS
    at = {
        "x": {"field": "round", "type": "ordinal", "title": "Round"}
        | {"axis": {"labelAngle": 0, "labelOverlap": True}},
        "y": name("agent"),
    }
    cell = {"stroke": "white", "opacity": 0.75}
    bottom = {"orient": "bottom"}
    layers = []
    if frame["amount"].count():
        shade = number("amount", "Amount", {"range": ["#5aa3d618", "#5aa3d6"]}, legend=bottom)
        layers.append(layer("rect", cell, "isValid(datum.amount)", fill=shade, **at))
        figure = {"field": "amount", "type": "quantitative", "format": ".4~r"}
        text = layer("text", {"color": INK}, "isValid(datum.amount)", text=figure, **at)
        layers += [text] if labelled else []
    if frame["amount"].null_count():
        colour = name("action", legend=bottom | {"columns": 3}, scale={"range": CATEGORIES})
        layers.append(layer("rect", cell, "!isValid(datum.amount)", color=colour, **at))
    plots = [
        titled(chart(data(each), *layers, width=220, height={"step": 20}), each["panel"][0])
        for each in frame.partition_by("panel")
    ]
    return grid(plots)


@captioned(
    "Each group's choices and mean payoff in each round. Up to six conditions are drawn.",
    INTERVAL,
    series="series",
)
def plays(frame: pl.DataFrame, found: Findings) -> Spec:
    return with_intervals(frame, number("mean", "Mean over runs"), own_y=True)
