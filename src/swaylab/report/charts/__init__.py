"""The charts of the findings. The report page and the saved figures use the same charts."""

from swaylab.report.charts import channel, outcomes, rounds, theory
from swaylab.report.charts.catalogue import CHARTS, in_one_column, specification, with_dark_mode

__all__ = [
    "CHARTS",
    "channel",
    "in_one_column",
    "outcomes",
    "rounds",
    "specification",
    "theory",
    "with_dark_mode",
]
