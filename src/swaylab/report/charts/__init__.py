"""One chart for each kind of data that a finding carries. The page and the figures share them."""

from swaylab.report.charts import channel, outcomes, rounds, theory
from swaylab.report.charts.catalogue import CHARTS

__all__ = ["CHARTS", "channel", "outcomes", "rounds", "theory"]
