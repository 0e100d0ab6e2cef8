"""Charts of where runs ended, and of the differences between them."""

import polars as pl

from swaylab.analysis.stats.estimates import estimate
from swaylab.numerics.arrays import evenly
from swaylab.report.charts import marks
from swaylab.report.charts.catalogue import captioned
from swaylab.report.charts.marks import (
    BLUE,
    INK,
    MUTED,
    UNIT,
    Spec,
    chart,
    data,
    dots,
    layer,
    name,
    number,
    panels,
    series,
)

_MOST_ROWS = 40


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


@captioned(
    "A dot for each run (an even sample, beyond 1,500 runs or 40 rows). Under the dots is "
    "their mean with its 95% interval; an orange tick is what theory expects."
)
def runs(frame: pl.DataFrame) -> Spec:
    mean = _strips(
        frame,
        "final_mean",
        "Final mean opinion",
        marks.fitting(frame, "final_mean"),
        "expected_mean",
    )
    spread = _strips(
        frame,
        "final_sd",
        "Final standard deviation",
        marks.fitting(frame, "final_sd", 0.5),
        "expected_sd",
        labels=False,
    )
    return {"hconcat": [mean, spread], "spacing": 30}


@captioned("The final standard deviation of each run, with the mean and its 95% interval.")
def weighting(frame: pl.DataFrame) -> Spec:
    return _strips(frame, "final_sd", "Final standard deviation", {"domainMin": 0})


@captioned(
    "Each forked run's mean opinion less its original's, with the mean and its 95% interval."
)
def effects(frame: pl.DataFrame) -> Spec:
    return _strips(frame, "effect", "Paired effect", {})


@captioned(
    "The share of agents at each level of opinion, at the start and at the end, for up to 12 "
    "conditions."
)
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


@captioned(
    "Each effect against its baseline, with its 95% interval. A filled dot is established after "
    "adjustment. Up to 30 rows are drawn, everyone's first."
)
def contrasts(frame: pl.DataFrame) -> Spec:
    return _forest(frame, "contrast")


@captioned(
    "The specification curve: the effect in each variant, from the lowest to the highest, with its "
    "95% interval. A filled dot is established after adjustment."
)
def specifications(frame: pl.DataFrame) -> Spec:
    curve = _forest(frame, "variant")
    curve["spec"]["width"] = 420
    curve["facet"]["header"] = {"labelLimit": 620}
    return curve | {"columns": 1, "resolve": {"scale": {"x": "independent", "y": "independent"}}}


def _forest(frame: pl.DataFrame, rows: str) -> Spec:
    axis = {"ticks": False, "domain": False, "grid": True, "labelPadding": 8, "labelLimit": 380}
    y = name(rows, axis=axis)
    title = "Difference"
    hollow = {"condition": {"test": "datum.established", "value": BLUE}, "value": "white"}
    values = data(frame)
    layers = [
        layer("rule", {"color": MUTED, "strokeDash": [3, 3]}, x={"datum": 0}),
        layer(
            "rule",
            {"color": BLUE, "strokeWidth": 2},
            x=number("low", title, axis={"tickCount": 3, "labelSeparation": 6}),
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
        "facet": name("panel", sort=list(dict.fromkeys(row["panel"] for row in values["values"]))),
        "columns": 3,
        "spec": {"width": 170, "height": {"step": 26}, "layer": layers},
        "resolve": {"scale": {"x": "independent"}},
        "spacing": 30,
    }


@captioned("The outcome at each value of a swept key, with its 95% interval.")
def dose(frame: pl.DataFrame) -> Spec:
    low = min(frame["value"])
    high = max(frame["value"])
    scale = {"type": "log"} if low > 0 and high > 30 * low else {"zero": False}
    shared = {
        "x": number("value", "Value of the key above", scale),
        "color": series(frame, "series"),
    }
    title = frame["measure"][0].capitalize()
    within = marks.fitting(frame, "mean")
    return panels(
        frame,
        layer(
            "rule", {"opacity": 0.6}, y=number("low", title, within), y2={"field": "high"}, **shared
        ),
        layer("line", {"point": True}, y=number("mean", title, within), **shared),
    ) | {"resolve": {"scale": {"x": "independent"}}}


@captioned("The share of answers that changed by each amount, with 95% intervals over groups.")
def changes(frame: pl.DataFrame) -> Spec:
    x = {
        "field": "change",
        "type": "ordinal",
        "title": "Change",
        "axis": {"labelAngle": 0, "labelOverlap": True},
    }
    at = {"x": x, "xOffset": name("who")}
    title = "Share of answers"
    return panels(
        frame,
        layer(
            "bar", y=number("mean", title, axis={"format": ".0%"}), color=series(frame, "who"), **at
        ),
        layer("rule", {"color": INK}, y=number("low", title), y2={"field": "high"}, **at),
    )


@captioned("Each option's share of the vote, with its 95% interval over runs.")
def votes(frame: pl.DataFrame) -> Spec:
    y = name("option")
    title = "Share of the vote"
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
