"""The charts by name, each with its caption and the key to its marks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from swaylab.report.charts.marks import CATEGORIES, Key, Spec, legend

Drawing = Callable[[pl.DataFrame], Spec]
_MOST_SERIES = 6 * len(CATEGORIES)


class Chart(NamedTuple):
    """How one kind of chart is drawn and captioned."""

    caption: str  # what it shows; which mark is what, only its key says
    draw: Drawing
    keys: Sequence[Key]
    series: str | None  # the column whose values each have a colour

    def spec(self, frame: pl.DataFrame) -> Spec:
        """With its key. More series than there are colours are drawn in several parts."""
        frames = [frame]
        keys = [key for key in self.keys if key.shown_in(frame)]
        if self.series:
            names = frame[self.series].drop_nulls().unique(maintain_order=True).to_list()
            if len(names) > _MOST_SERIES:
                note = f"The first {_MOST_SERIES} of {len(names):,} series. The CSV has them all."
                keys.append(Key(note, colour="white"))
                names = names[:_MOST_SERIES]
            column = pl.col(self.series)
            most = len(CATEGORIES)
            parts = [names[at : at + most] for at in range(0, len(names), most)]
            frames = [frame.filter(column.is_in(part) | column.is_null()) for part in parts]
        charts = [*map(self.draw, frames or [frame]), *([legend(keys)] if keys else [])]
        return {"vconcat": charts, "spacing": 14, "resolve": {"scale": {"color": "independent"}}}


CHARTS: dict[str, Chart] = {}


def captioned(caption: str, *keys: Key, series: str | None = None) -> Callable[[Drawing], Drawing]:
    """List a function as the chart of its name."""

    def register(draw: Drawing) -> Drawing:
        CHARTS[draw.__name__] = Chart(caption, draw, keys, series)
        return draw

    return register
