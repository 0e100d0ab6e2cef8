"""One chart for each kind of data that a finding carries. The page and the figures share them."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from swaylab.analysis.stats.estimates import estimate
from swaylab.dynamics.arrays import evenly
from swaylab.report import marks
from swaylab.report.marks import (
    BLUE,
    INK,
    MUTED,
    UNIT,
    Spec,
    chart,
    data,
    diagonal,
    dots,
    layer,
    name,
    number,
    panels,
    series,
)

_MOST_ROWS = 40


class Chart(NamedTuple):
    caption: str
    draw: Callable[[pl.DataFrame], Spec]


CHARTS: dict[str, Chart] = {}
Draw = Callable[[pl.DataFrame], Spec]


def _captioned(caption: str) -> Callable[[Draw], Draw]:
    def register(draw: Draw) -> Draw:
        CHARTS[draw.__name__] = Chart(caption, draw)
        return draw

    return register


def _rounds() -> Spec:
    return number(
        "round", "Round", {"nice": False}, axis={"tickMinStep": 1, "grid": False, "format": "d"}
    )


@_captioned(
    "Each agent's opinion (60 of them, in a larger run), coloured by where it started. Dashed "
    "lines are what theory expects, and the black line is the mean."
)
def trajectories(frame: pl.DataFrame) -> Spec:
    along = {"x": _rounds(), "detail": name("agent")}
    title = "Opinion (0 against, 1 for)"
    colour = number(
        "start",
        None,
        {"domain": [0, 0.25, 0.5, 0.75, 1], "range": marks.OPINION_COLOURS, "interpolate": "rgb"},
        legend=None,
    )
    crowded = frame["agent"].n_unique() > 25
    theory = {
        "color": INK,
        "strokeDash": [3, 3],
        "strokeWidth": 0.8,
        "opacity": 0.15 if crowded else 0.4,
    }
    return panels(
        frame,
        layer("line", theory, y=number("expected", title, UNIT), **along),
        layer(
            "line",
            {"strokeWidth": 1 if crowded else 1.6, "opacity": 0.85},
            y=number("opinion", title, UNIT),
            color=colour,
            **along,
        ),
        layer(
            "line",
            {"color": INK, "strokeWidth": 2.2},
            "datum.agent == 0",
            x=along["x"],
            y=number("mean", title, UNIT),
        ),
    )


def _strips(
    frame: pl.DataFrame,
    field: str,
    title: str,
    scale: Spec,
    theory: str | None = None,
    labels: bool = True,
) -> Spec:
    """A row for each cell: a dot a run, the mean with its interval, and a tick for theory."""
    cells = frame["cell"].unique(maintain_order=True)
    frame = frame.filter(
        pl.col("cell").is_in(cells.gather(evenly(len(cells), _MOST_ROWS)).to_list())
    )
    summary = pl.DataFrame(
        [
            {
                "cell": cell,
                **estimate(rows[field])._asdict(),
                "theory": estimate(rows[theory]).mean if theory else None,
            }
            for (cell,), rows in frame.group_by("cell", maintain_order=True)
        ]
    )
    y = name(
        "cell",
        axis={"labels": labels, "ticks": False, "domain": False, "grid": True, "labelPadding": 8},
    )
    over = {"data": data(summary)}
    return chart(
        data(frame.select("cell", field), thin=True),
        layer(
            "rule",
            {"color": INK, "strokeWidth": 1.5, "clip": True, "yOffset": 7, "y2Offset": 7},
            x=number("low", title, scale),
            x2={"field": "high"},
            y=y,
        )
        | over,
        layer(
            "point",
            {
                "color": INK,
                "shape": "triangle-up",
                "filled": True,
                "size": 45,
                "opacity": 1,
                "yOffset": 7,
            },
            x=number("mean", title, scale),
            y=y,
        )
        | over,
        dots(frame.height, x=number(field, title, scale), y=y),
        layer(
            "tick",
            {"color": marks.CATEGORIES[1], "thickness": 2, "size": 16, "opacity": 1},
            x=number("theory", title, scale),
            y=y,
        )
        | over,
        width=340,
        height={"step": 44 if len(cells) < 4 else 27},
    )


@_captioned(
    "A dot for each run (an even sample, beyond 1,500). Under the dots is "
    "their mean with its 95% interval; an orange tick is what theory expects."
)
def runs(frame: pl.DataFrame) -> Spec:
    mean = _strips(frame, "final_mean", "Final mean opinion", UNIT, "expected_mean")
    spread = _strips(
        frame,
        "final_sd",
        "Final standard deviation",
        {"domain": [0, 0.5]},
        "expected_sd",
        labels=False,
    )
    return {"hconcat": [mean, spread], "spacing": 30}


@_captioned("The final standard deviation of each run, with the mean and its 95% interval.")
def weighting(frame: pl.DataFrame) -> Spec:
    return _strips(frame, "final_sd", "Final standard deviation", {"domainMin": 0})


@_captioned(
    "Each forked run's mean opinion less its original's, with the mean and its 95% interval."
)
def effects(frame: pl.DataFrame) -> Spec:
    return _strips(frame, "effect", "Paired effect", {})


def _against(frame: pl.DataFrame, x: tuple[str, str], y: tuple[str, str], **encoding: Spec) -> Spec:
    points = dots(frame.height, x=number(*x, UNIT), y=number(*y, UNIT), **encoding)
    return chart(data(frame, thin=True), points, diagonal(), width=300, height=300)


@_captioned("Each agent's final opinion, averaged over seeds, against the fixed point.")
def fixed_point(frame: pl.DataFrame) -> Spec:
    colour = {"color": series(frame, "cell")} if frame["cell"].n_unique() <= 8 else {}
    return _against(frame, ("fixed", "Fixed point"), ("final", "Final opinion"), **colour)


@_captioned(
    "What was read in each utterance against the speaker's hidden belief. A "
    "faithful channel stays on the diagonal. Self-reports, if any, are orange."
)
def speech(frame: pl.DataFrame) -> Spec:
    spec = _against(frame, ("belief", "Speaker's belief"), ("evidence", "Evidence read"))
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


@_captioned("Each run's final mean against DeGroot's limit.")
def degroot(frame: pl.DataFrame) -> Spec:
    return _against(
        frame,
        ("degroot_mean", "DeGroot's limit"),
        ("final_mean", "Final mean opinion"),
        color=series(frame, "cell"),
    )


@_captioned("The others' final mean, a dot for each run. Lines are what theory expects.")
def minority(frame: pl.DataFrame) -> Spec:
    shared = {
        "x": number("committed_share", "Committed share", axis={"format": ".0%"}),
        "color": series(frame, "series"),
    }
    title = "Mean opinion of the rest"
    line = layer(
        "line",
        {"strokeWidth": 1.5},
        y=number("expected_free_mean", title, UNIT, aggregate="mean"),
        **shared,
    )
    return chart(
        data(frame, thin=True),
        line,
        dots(frame.height, y=number("free_mean", title, UNIT), **shared),
        width=420,
    )


@_captioned("κ as read back, against κ as set. Estimates that are not positive cannot be drawn.")
def recovery(frame: pl.DataFrame) -> Spec:
    log = {"type": "log", "base": 2}
    encoding = {
        "x": number("kappa", "κ set", log),
        "y": number("estimate", "κ read back", log),
        "color": series(frame, "series"),
    }
    legend = {"orient": "bottom", "symbolType": "stroke"}
    lines = layer("line", {"point": True}, strokeDash=name("estimator", legend=legend), **encoding)
    return chart(data(frame), lines, diagonal(min(frame["kappa"]), max(frame["kappa"])), height=300)


@_captioned(
    "The standard deviation of opinions: thin lines are runs, the "
    "black line their mean, and the dashed one a decay to a floor."
)
def decay(frame: pl.DataFrame) -> Spec:
    at = {"x": _rounds(), "y": number("sd", "Standard deviation")}
    return panels(
        frame,
        layer(
            "line",
            {"color": BLUE, "opacity": 0.25, "strokeWidth": 1},
            "datum.kind == 'run'",
            detail=name("line"),
            **at,
        ),
        layer("line", {"color": INK, "strokeWidth": 2}, "datum.kind == 'mean'", **at),
        layer(
            "line",
            {"color": marks.CATEGORIES[1], "strokeDash": [5, 3]},
            "datum.kind == 'fit'",
            **at,
        ),
        height=160,
    )


@_captioned("The share of agents at each level of opinion, at the start and at the end.")
def distribution(frame: pl.DataFrame) -> Spec:
    colour = name("when", scale={"range": ["#b9bfca", BLUE]}, legend={"orient": "bottom"})
    x = name("opinion", title="Opinion", axis={"labelAngle": 0})
    return panels(
        frame,
        layer(
            "bar",
            x=x,
            xOffset=name("when"),
            y=number("share", "Share of agents", axis={"format": ".0%"}),
            color=colour,
        ),
        height=140,
    )


@_captioned(
    "How fast and how far each run converged, against "
    "the share of possible edges that its network had."
)
def connectivity(frame: pl.DataFrame) -> Spec:
    both = (("decay_rate", "Rate of decay a round"), ("final_sd", "Final standard deviation"))
    x = number("density", "Density", UNIT)
    return {
        "hconcat": [
            chart(data(frame, thin=True), dots(frame.height, x=x, y=number(*y)), height=220)
            for y in both
        ]
    }


@_captioned(
    "Each run's halving time; the line is ln 2 / −ln λ₂. A "
    "triangle marks the last round of a run that never halved."
)
def halving(frame: pl.DataFrame) -> Spec:
    x, title = number("lambda2", "λ₂", {"zero": False}), "Rounds to halve"
    scale = {"type": "symlog"}
    return chart(
        data(frame, thin=True),
        layer(
            "line",
            {"color": MUTED, "interpolate": "monotone"},
            x=x,
            y=number("theory", title, scale),
        ),
        dots(frame.height, x=x, y=number("rounds", title, scale))
        | {"transform": [{"filter": "!datum.censored"}]},
        layer(
            "point",
            {"shape": "triangle-up", "color": marks.CATEGORIES[1]},
            "datum.censored",
            x=x,
            y=number("rounds", title, scale),
        ),
        width=420,
    )


@_captioned(
    "The mean evidence at each stance, with 95% "
    "intervals. A faithful channel stays on the diagonal."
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


@_captioned(
    "Where rehearsed populations end, a dot for each "
    "run. Without drift they would end on the diagonal."
)
def forecast(frame: pl.DataFrame) -> Spec:
    return _against(
        frame,
        ("start", "Starting mean"),
        ("final", "Final mean"),
        color=series(frame, "correction"),
    )


@_captioned(
    "Mean label against mean evidence on held-out texts, in ten bins, before and after calibration."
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


@_captioned("The share of agents who know each argument, for up to eight arguments.")
def reach(frame: pl.DataFrame) -> Spec:
    at = {
        "x": _rounds(),
        "y": number("share", "Share who know it", UNIT),
        "color": series(frame, "argument"),
    }
    return chart(data(frame), layer("line", {"point": True}, **at))


@_captioned(
    "Each effect against its baseline, with its 95% interval. A filled dot is established after "
    "adjustment. Up to 30 rows are drawn, everyone's first."
)
def contrasts(frame: pl.DataFrame) -> Spec:
    axis = {"ticks": False, "domain": False, "grid": True, "labelPadding": 8, "labelLimit": 380}
    y, title = name("contrast", axis=axis), "Difference"
    hollow = {"condition": {"test": "datum.established", "value": BLUE}, "value": "white"}
    values = data(frame)
    layers = [
        layer("rule", {"color": MUTED, "strokeDash": [3, 3]}, x={"datum": 0}),
        layer(
            "rule",
            {"color": BLUE, "strokeWidth": 2},
            x=number("low", title),
            x2={"field": "high"},
            y=y,
        ),
        layer(
            "point",
            {"color": BLUE, "size": 70, "opacity": 1},
            x=number("effect", title),
            y=y,
            fill=hollow,
        ),
    ]
    return {
        "data": values,
        "facet": {
            "column": name("panel", sort=list(dict.fromkeys(r["panel"] for r in values["values"])))
        },
        "spec": {"width": 170, "height": {"step": 26}, "layer": layers},
        "resolve": {"scale": {"x": "independent"}},
    }


@_captioned("The final mean opinion at each value of a swept key, with its 95% interval.")
def dose(frame: pl.DataFrame) -> Spec:
    low, high = min(frame["value"]), max(frame["value"])
    scale = {"type": "log"} if low > 0 and high > 30 * low else {"zero": False}
    shared = {"x": number("value", None, scale), "color": series(frame, "series")}
    title = "Final mean opinion"
    return panels(
        frame,
        layer(
            "rule", {"opacity": 0.6}, y=number("low", title, UNIT), y2={"field": "high"}, **shared
        ),
        layer("line", {"point": True}, y=number("mean", title, UNIT), **shared),
    ) | {"resolve": {"scale": {"x": "independent"}}}


@_captioned("The share of answers that changed by each amount, with 95% intervals over groups.")
def changes(frame: pl.DataFrame) -> Spec:
    x = {
        "field": "change",
        "type": "ordinal",
        "title": "Change",
        "axis": {"labelAngle": 0, "labelOverlap": True},
    }
    at, title = {"x": x, "xOffset": name("who")}, "Share of answers"
    return panels(
        frame,
        layer(
            "bar", y=number("mean", title, axis={"format": ".0%"}), color=series(frame, "who"), **at
        ),
        layer("rule", {"color": INK}, y=number("low", title), y2={"field": "high"}, **at),
    )


@_captioned("Each option's share of the vote, with its 95% interval over runs.")
def votes(frame: pl.DataFrame) -> Spec:
    y, title = name("option"), "Share of the vote"
    return panels(
        frame.filter(
            pl.col("panel").is_in(frame["panel"].unique(maintain_order=True)[:12].to_list())
        ),
        layer(
            "bar",
            x=number("mean", title, UNIT, axis={"format": ".0%"}),
            y=y,
            color=name("option", legend=None),
        ),
        layer(
            "rule",
            {"color": INK, "strokeWidth": 1.5},
            x=number("low", title),
            x2={"field": "high"},
            y=y,
        ),
        height=30 * frame["option"].n_unique(),
        lone=30 * frame["option"].n_unique(),
    )
