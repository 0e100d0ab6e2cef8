"""Charts that show how opinions, answers or a world change from round to round."""

from dataclasses import replace

import polars as pl

from swaylab.analysis.section import Findings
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
    Key,
    Spec,
    chart,
    data,
    grid,
    layer,
    name,
    number,
    panels,
    series,
    titled,
)

_MOST_MARKS = 6  # interventions that get a label


_BAND = Key("an intervention", "square", "#f6ddb0", "mark")
_MOST_LABELLED_ROUNDS = 12  # with more rounds, the cells are too narrow for their numbers


def round_axis(frame: pl.DataFrame) -> Spec:
    """Return the axis of rounds. In a short run, each round has a tick."""
    last = max(frame["round"])
    ticks = {"values": list(range(last + 1))} if last <= 10 else {}
    return number(
        "round",
        "Round",
        {"nice": False, "padding": 8},
        axis={"grid": False, "format": "d", **ticks},
    )


def _over_rounds(frame: pl.DataFrame, *layers: Spec, own_y: bool = False) -> Spec:
    """Return a grid of plots, in which each intervention is a labelled band."""
    if "mark" not in frame.columns:
        return panels(frame, *layers, own_y=own_y)
    for each in layers:
        each["transform"] = [{"filter": "!datum.mark"}, *each.get("transform", [])]
    stacked = {"expr": "-7 - 12 * datum.level"}
    inwards = {"expr": f"datum.round > {max(frame['round']) / 2} ? 'right' : 'left'"}
    shade = {"color": CATEGORIES[4]}
    start = round_axis(frame)
    bands = [
        layer("rect", shade | {"opacity": 0.1}, "datum.mark", x=start, x2={"field": "until"}),
        layer("rule", shade | {"strokeWidth": 1.5}, "datum.mark", x=start),
        layer(
            "text",
            {"fontSize": 10, "color": INK, "dy": stacked, "align": inwards},
            f"datum.mark && datum.level < {_MOST_MARKS}",
            x=start,
            y={"value": 0},
            text=name("mark"),
        ),
    ]
    return panels(frame, *bands, *layers, own_y=own_y)


@captioned(
    "Each agent's opinion or estimate in each round. Up to six typical runs are drawn, with up to "
    "60 agents from each.",
    Key("the mean"),
    Key("what theory expects", column="expected", dashed=True),
    _BAND,
)
def trajectories(frame: pl.DataFrame, found: Findings) -> Spec:
    along = {"x": round_axis(frame), "detail": name("agent")}
    title, within = marks.opinion_axis(frame["opinion"], "Opinion", found)
    colour = _by_start(found)
    if frame["place"].count() or "domain" not in within:  # the two sides' colours do not apply
        colours = frame["place"].map_elements(marks.option_colour, pl.String).fill_null(BLUE)
        frame, colour = frame.with_columns(colour=colours), name("colour", scale=None)
    truth = {"color": CATEGORIES[1], "strokeWidth": 2, "strokeDash": [6, 3]}
    crowded = frame["agent"].n_unique() > 25
    theory = {
        "color": INK,
        "strokeDash": [3, 3],
        "strokeWidth": 0.8,
        "opacity": 0.15 if crowded else 0.4,
    }
    return _over_rounds(
        frame,
        layer("line", theory, y=number("expected", title, within), **along),
        layer(
            "line",
            {"strokeWidth": 1 if crowded else 1.6, "opacity": 0.85},
            y=number("opinion", title, within),
            color=colour,
            **along,
        ),
        layer(
            "line",
            {"color": INK, "strokeWidth": 2.2},
            "datum.agent == 0",
            x=along["x"],
            y=number("mean", title, within),
        ),
        layer(
            "rule", truth, "datum.round == 0 && datum.agent == 0", y=number("truth", title, within)
        ),
        own_y="domain" not in within,
    )


@captioned(
    "Each agent's estimate in each round, and the true value. Up to six typical runs are drawn, "
    "with up to 60 agents from each.",
    Key("one agent", colour=BLUE),
    Key("the mean"),
    Key("the true value", colour=CATEGORIES[1], dashed=True),
    _BAND,
)
def estimates(frame: pl.DataFrame, found: Findings) -> Spec:
    return trajectories(frame, replace(found, scale_words=""))


def _by_start(found: Findings) -> Spec:
    """Return an encoding that colours each agent by its first opinion, between the two sides."""
    against, for_ = found.scale
    steps = [against + (for_ - against) * at / 4 for at in range(5)]
    side = f"datum.value == {against} ? 'against' : 'for'"
    return number(
        "start",
        "Agent's opinion at the start",
        {"domain": steps, "range": marks.OPINION_COLOURS, "interpolate": "rgb"},
        legend={
            "orient": "bottom",
            "gradientLength": 180,
            "values": found.scale,
            "labelExpr": side,
        },
    )


@captioned(
    "The standard deviation of opinions, by round.",
    Key("one run", colour="#99c6e0"),
    Key("the mean of the runs"),
    Key("a fitted exponential decay", colour=CATEGORIES[1], column="kind", kind="fit", dashed=True),
    _BAND,
)
def decay(frame: pl.DataFrame, found: Findings) -> Spec:
    at = {
        "x": round_axis(frame),
        "y": number("sd", marks.spread_title("Standard deviation", found)),
    }
    return _over_rounds(
        frame,
        layer(
            "line",
            {"color": BLUE, "opacity": 0.25, "strokeWidth": 1},
            "datum.kind == 'run'",
            detail=name("line"),
            **at,
        ),
        layer("line", {"color": INK, "strokeWidth": 2}, "datum.kind == 'mean'", **at),
        layer("line", {"color": CATEGORIES[1], "strokeDash": [5, 3]}, "datum.kind == 'fit'", **at),
    )


@captioned("The share of agents who know each argument.", _BAND, series="argument")
def reach(frame: pl.DataFrame, found: Findings) -> Spec:
    at = {
        "x": round_axis(frame),
        "y": number("share", "Share of agents who know it", UNIT, axis=PERCENT),
        "color": series(frame, "argument"),
    }
    return _over_rounds(frame, layer("line", {"point": True}, **at))


def with_intervals(frame: pl.DataFrame, y: Spec, own_y: bool = False) -> Spec:
    """Return plots with a line and intervals for each series. The series are set slightly apart.

    Args:
        frame: The data, with the columns `panel`, `series`, `round`, `low` and `high`.
        y: The encoding of the vertical axis.
        own_y: Whether each plot's vertical axis has its own range.
    """
    names = frame["series"].unique(maintain_order=True)
    shifts = {
        each: min(5, 14 / len(names)) * (at - (len(names) - 1) / 2) for at, each in enumerate(names)
    }
    frame = frame.with_columns(shift=pl.col("series").replace_strict(shifts))
    at = {"x": round_axis(frame), "color": series(frame, "series")}
    apart = {"xOffset": {"expr": "datum.shift"}}
    faint = apart | {"opacity": 0.45, "strokeWidth": 2}
    return panels(
        frame,
        layer("rule", faint, y=y | {"field": "low"}, y2={"field": "high"}, **at),
        layer("line", apart, y=y, **at),
        layer("circle", apart | {"opacity": 1}, y=y, **at),
        own_y=own_y,
    )


@captioned(
    "How often single agents and the majority vote were right in each round. Up to eight "
    "conditions are drawn.",
    INTERVAL,
    series="series",
)
def accuracy(frame: pl.DataFrame, found: Findings) -> Spec:
    return with_intervals(frame, number("accuracy", "Right answers", UNIT, axis=PERCENT))


@captioned(
    "The mean answer to each question in the rounds in which it was asked. For a question with "
    "choices, each choice's share is shown. Up to twelve plots are drawn.",
    INTERVAL,
    series="series",
)
def answers(frame: pl.DataFrame, found: Findings) -> Spec:
    return with_intervals(frame, number("mean", "Mean answer", {"zero": False}), own_y=True)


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
