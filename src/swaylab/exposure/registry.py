"""Which exposure a run has."""

from swaylab.exposure.base import Exposure
from swaylab.exposure.fixed import Fixed
from swaylab.store.records import Run


def exposure_of(run: Run) -> Exposure:
    return Fixed()
