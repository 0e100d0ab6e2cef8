"""Charts that compare what happened with what theory expects."""

import polars as pl

from swaylab.analysis.section import Findings
from swaylab.report.charts import marks
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    CATEGORIES,
    DIAGONAL,
    INK,
    MUTED,
    PERCENT,
    UNIT,
    WIDTH,
    Key,
    Spec,
    chart,
    data,
    diagonal,
    dots,
    grid,
    layer,
    name,
    number,
    scatter,
    series,
)


@captioned(
    "Each agent's final opinion versus the opinion at which theory expects it to settle (the "
    "fixed point). If all seeds have the same agents, the mean over seeds is drawn. Otherwise "
    "the first run is drawn.",
    Key("an agent", "circle", BLUE),
    DIAGONAL,
    series="cell",
)
def fixed_point(frame: pl.DataFrame, found: Findings) -> Spec:
    return _against_theory(frame, ("fixed", "Fixed point"), ("final", "Final opinion"), found)


def _against_theory(
    frame: pl.DataFrame, predicted: tuple[str, str], final: tuple[str, str], found: Findings
) -> Spec:
    """Return a scatter plot. `predicted` and `final` are each a column with its axis's title."""
    x, y = (
        number(c, *marks.opinion_axis(frame[c], title, found)) for c, title in (predicted, final)
    )
    return scatter(frame, x, y, color=series(frame, "cell"))


@captioned(
    "Each run's final mean opinion versus the consensus that DeGroot's model predicts.",
    Key("a run", "circle", BLUE),
    DIAGONAL,
    series="cell",
)
def degroot(frame: pl.DataFrame, found: Findings) -> Spec:
    predicted = ("degroot_mean", "DeGroot's prediction")
    return _against_theory(frame, predicted, ("final_mean", "Final mean opinion"), found)


@captioned(
    "The final mean opinion of the agents who are free to change their minds.",
    Key("a run", "circle", BLUE),
    Key("what theory expects", colour=BLUE, column="expected_free_mean"),
    series="series",
)
def minority(frame: pl.DataFrame, found: Findings) -> Spec:
    shared = {
        "x": number("committed_share", "Share of agents who are committed", axis=PERCENT),
        "color": series(frame, "series"),
    }
    title, within = marks.opinion_axis(frame["free_mean"], "Others' mean opinion", found)
    line = layer(
        "line",
        {"strokeWidth": 1.5},
        y=number("expected_free_mean", title, within, aggregate="mean"),
        **shared,
    )
    return chart(
        data(frame, thin=True),
        line,
        dots(frame.height, y=number("free_mean", title, within), **shared),
    )


@captioned(
    "The stubbornness κ that was estimated from the runs, versus the κ that the study set. Only "
    "positive estimates can be drawn.",
    DIAGONAL,
    series="series",
)
def recovery(frame: pl.DataFrame, found: Findings) -> Spec:
    log = {"type": "log", "base": 2}
    encoding = {
        "x": number("kappa", "Stubbornness κ that was set", log),
        "y": number("estimate", "Estimated κ", log),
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
    "How fast and how far opinions converged in each run, versus the density of the network (the "
    "share of all possible ties that exist)."
)
def connectivity(frame: pl.DataFrame, found: Findings) -> Spec:
    both = (
        ("decay_rate", "Rate of convergence per round"),
        ("final_sd", marks.spread_title("Final standard deviation", found)),
    )
    x = number("density", "Density (share of all possible ties)", UNIT)
    plots = (dots(frame.height, x=x, y=number(*y)) for y in both)
    return grid([chart(data(frame, thin=True), each, width=WIDTH, height=220) for each in plots])


@captioned(
    "How many rounds the standard deviation of opinions took to halve. λ is the second "
    "eigenvalue of the network: the larger it is, the more slowly opinions mix.",
    Key("a run", "circle", BLUE, "censored", "False"),
    Key(
        "the last round of a run that never halved",
        "triangle-up",
        CATEGORIES[1],
        "censored",
        "True",
        hollow=True,
    ),
    Key("what theory expects: ln 2 / −ln λ", colour=MUTED, column="theory"),
)
def halving(frame: pl.DataFrame, found: Findings) -> Spec:
    x = number("lambda2", "Second eigenvalue of the network, λ", {"zero": False})
    title = "Rounds to halve"
    symlog = {"type": "symlog"}
    ticks = {"values": [step * 10**power for power in range(5) for step in (1, 2, 5)]}
    return chart(
        data(frame, thin=True),
        layer(
            "line",
            {"color": MUTED, "interpolate": "monotone"},
            x=x,
            y=number("theory", title, symlog, axis=ticks),
        ),
        dots(frame.height, x=x, y=number("rounds", title, symlog))
        | {"transform": [{"filter": "!datum.censored"}]},
        layer(
            "point",
            {"shape": "triangle-up", "color": CATEGORIES[1]},
            "datum.censored",
            x=x,
            y=number("rounds", title, symlog),
        ),
    )
