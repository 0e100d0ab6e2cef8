"""Charts of what happened beside what theory expects."""

import polars as pl

from swaylab.report.charts import marks
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    DIAGONAL,
    INK,
    MUTED,
    UNIT,
    Key,
    Spec,
    against,
    chart,
    data,
    diagonal,
    dots,
    layer,
    name,
    number,
    series,
)


@captioned(
    "Each agent's final opinion against the fixed point: its mean over seeds where those have "
    "the same agents, and otherwise in the first run.",
    Key("an agent", "circle", BLUE),
    DIAGONAL,
    series="cell",
)
def fixed_point(frame: pl.DataFrame) -> Spec:
    colour = {"color": series(frame, "cell")}
    return against(frame, ("fixed", "Fixed point"), ("final", "Final opinion"), **colour)


@captioned(
    "Each run's final mean against DeGroot's limit.",
    Key("a run", "circle", BLUE),
    DIAGONAL,
    series="cell",
)
def degroot(frame: pl.DataFrame) -> Spec:
    return against(
        frame,
        ("degroot_mean", "DeGroot's limit"),
        ("final_mean", "Final mean opinion"),
        color=series(frame, "cell"),
    )


@captioned(
    "The final mean of those who are not committed.",
    Key("a run", "circle", BLUE),
    Key("what theory expects", colour=BLUE, column="expected_free_mean"),
    series="series",
)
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


@captioned(
    "κ as read back, against κ as set. Estimates that are not positive cannot be drawn.",
    DIAGONAL,
    series="series",
)
def recovery(frame: pl.DataFrame) -> Spec:
    log = {"type": "log", "base": 2}
    encoding = {
        "x": number("kappa", "κ set", log),
        "y": number("estimate", "κ read back", log),
        "color": series(frame, "series"),
    }
    legend = {
        "orient": "bottom",
        "symbolType": "stroke",
        "symbolStrokeColor": INK,
        "symbolSize": 500,
    }
    lines = layer("line", strokeDash=name("estimator", legend=legend), **encoding)
    return chart(
        data(frame),
        lines,
        dots(0, **encoding),
        diagonal(min(frame["kappa"]), max(frame["kappa"])),
        height=300,
    )


@captioned(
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


@captioned(
    "The rounds in which each run's spread halved.",
    Key("a run", "circle", BLUE, "censored", "False"),
    Key(
        "the last round of a run that never halved",
        "triangle-up",
        marks.CATEGORIES[1],
        "censored",
        "True",
        hollow=True,
    ),
    Key("ln 2 / −ln λ₂", colour=MUTED, column="theory"),
)
def halving(frame: pl.DataFrame) -> Spec:
    x = number("lambda2", "λ₂", {"zero": False})
    title = "Rounds to halve"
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
