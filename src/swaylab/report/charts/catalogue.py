"""The charts by name, each with its caption."""

from collections.abc import Callable
from typing import NamedTuple

import polars as pl

from swaylab.report.charts.marks import Spec


class Chart(NamedTuple):
    caption: str
    draw: Callable[[pl.DataFrame], Spec]


CHARTS: dict[str, Chart] = {}
Drawing = Callable[[pl.DataFrame], Spec]


def captioned(caption: str) -> Callable[[Drawing], Drawing]:
    def register(draw: Drawing) -> Drawing:
        CHARTS[draw.__name__] = Chart(caption, draw)
        return draw

    return register
