"""The charts by name, each with its caption."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from swaylab.report.charts.marks import Spec


class Chart(NamedTuple):
    """How one kind of chart is drawn and captioned."""

    caption: str
    draw: Callable[[pl.DataFrame], Spec]


CHARTS: dict[str, Chart] = {}
Drawing = Callable[[pl.DataFrame], Spec]


def captioned(caption: str) -> Callable[[Drawing], Drawing]:
    """List a function as the chart of its name. The caption says what it shows."""

    def register(draw: Drawing) -> Drawing:
        CHARTS[draw.__name__] = Chart(caption, draw)
        return draw

    return register
