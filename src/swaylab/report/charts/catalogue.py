"""The catalogue of charts: for each name, a drawing function, a caption and a legend."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from swaylab.analysis.section import ALL_RUNS, Findings
from swaylab.report.charts import marks
from swaylab.report.charts.marks import CATEGORIES, Key, Spec

Drawing = Callable[[pl.DataFrame, Findings], Spec]  # the data are already on the findings' scale
_MOST_SERIES = 6 * len(CATEGORIES)
# In dark mode, the colours of the paper and the ink change. The colours of the data do not.
_DARK = {
    "white": "#14171c",
    marks.INK: "#e6e9ef",
    "#000000": "#e6e9ef",
    marks.LABEL: "#a5adbb",
    marks.RULE: "#596273",
    marks.GRID: "#2a303a",
}


class Chart(NamedTuple):
    """A Chart says how one kind of chart is drawn and captioned."""

    caption: str  # says what the chart shows, and leaves the marks to the legend
    draw: Drawing
    keys: Sequence[Key]
    series: str | None  # the column whose values each have a colour

    def plots(self, frame: pl.DataFrame, found: Findings) -> Iterator[Spec]:
        """Yield the chart's plots and legends. Series that outnumber the colours get more plots."""
        keys = [key for key in self.keys if key.shown_in(frame)]
        series = frame[self.series] if self.series else pl.Series()
        names = series.drop_nulls().unique(maintain_order=True).to_list()
        if len(names) > _MOST_SERIES:
            note = f"Only {_MOST_SERIES} of {len(names):,} series are drawn. The CSV has all."
            keys.append(Key(note, colour="white"))
        for at in range(0, min(len(names), _MOST_SERIES) or 1, len(CATEGORIES)):
            part = names[at : at + len(CATEGORIES)]
            column = pl.col(self.series or "")
            rows = frame.filter(column.is_in(part) | column.is_null()) if part else frame
            yield self.draw(rows, found)
            if part not in ([], [ALL_RUNS]):
                coloured = zip(part, CATEGORIES, strict=False)
                yield marks.legend([Key(name, "square", colour) for name, colour in coloured])
        yield from [marks.legend(keys)] if keys else []


CHARTS: dict[str, Chart] = {}


def captioned(caption: str, *keys: Key, series: str | None = None) -> Callable[[Drawing], Drawing]:
    """Return a decorator that adds a drawing function to `CHARTS`, under the function's name.

    Args:
        caption: The text under the chart.
        keys: The entries of the legend.
        series: The column whose values each get a colour.
    """

    def register(draw: Drawing) -> Drawing:
        CHARTS[draw.__name__] = Chart(caption, draw, keys, series)
        return draw

    return register


def specification(name: str, frame: pl.DataFrame, found: Findings) -> Spec:
    """Return the whole Vega-Lite specification of a chart.

    A figure is often shared without its page. So the figure itself says what was discussed, and
    whether the run was a dry run.

    Args:
        name: The chart's key in `CHARTS`.
        frame: The data that the chart draws.
        found: The findings that the chart belongs to.
    """
    spec: Spec = {"vconcat": list(CHARTS[name].plots(frame, found)), "spacing": 8}
    spec |= {"resolve": {"scale": {"color": "independent"}}}
    lines = [marks.wrapped(text, 62) for text in (found.subject, found.mark) if text]
    if lines:
        look = {"fontWeight": "normal", "color": marks.LABEL, "frame": "bounds", "offset": 10}
        spec["title"] = {"text": "\n".join(lines), **look}
    return spec | {"config": marks.CONFIG, "background": "white"}


def in_one_column(spec: Any) -> Any:
    """Return a specification with its plots one below another, which suits a phone."""
    if isinstance(spec, list):
        return list(map(in_one_column, spec))
    nested = {key: in_one_column(spec[key]) for key in ("vconcat", "concat") if key in spec}
    return spec | nested | ({"columns": 1} if "columns" in spec else {})


def with_dark_mode(svg: str) -> str:
    """Return a drawn chart that turns dark on a page that is in dark mode."""
    rules = "".join(
        f'[{paint}="{light}"]{{{paint}:{dark}}}'
        for light, dark in _DARK.items()
        for paint in ("fill", "stroke")
    )
    style = f"<style>@media (prefers-color-scheme:dark){{{rules}}}</style>"
    return f"{svg.removesuffix('</svg>')}{style}</svg>"
