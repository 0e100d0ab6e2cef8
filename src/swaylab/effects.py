"""What an intervention can do. Its method `effects` gives any number of these."""

from swaylab.sim.effects import (
    Bound,
    Broadcast,
    Debunk,
    Distrust,
    EditEdges,
    Hold,
    Release,
    SetOpinion,
    Silence,
)

__all__ = [
    "Bound",
    "Broadcast",
    "Debunk",
    "Distrust",
    "EditEdges",
    "Hold",
    "Release",
    "SetOpinion",
    "Silence",
]
