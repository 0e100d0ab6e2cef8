"""Asking interventions for their effects, and checking and storing the effects of users' kinds."""

import math
from dataclasses import fields, replace

import numpy as np

from swaylab.errors import StudyStopped
from swaylab.numerics.arrays import Ints
from swaylab.sim.effects import EFFECTS, POSITIONS, Broadcast, Effect, as_stored
from swaylab.sim.interventions.base import Intervention, Scene, Setup
from swaylab.sim.population.roster import Agents, audience
from swaylab.sim.records import Phase
from swaylab.spec.registry import guarded

_LIMITS = {"bound": 1, "kappa": math.inf, "weight": 1e9}  # each from 0


def effects_of(act: Intervention, phase: Setup, seed: int, control: str = "none") -> list[Effect]:
    """Return an intervention's effects in one phase of a run.

    Args:
        act: The intervention.
        phase: The run's settings, network and agents.
        seed: The run's seed.
        control: The run's control. An isolated agent hears nobody, so added speakers are left out.
    """
    effects = act.recorded
    if effects is None:
        effects = list(act.effects(Scene(act.name, phase, seed)))
    return [effect for effect in effects if not (effect.connects and control == "isolated")]


def prepared(phase: Phase, seed: int, kept: dict[str, Ints] | None = None) -> Agents:
    """Return the agents with what is decided once and stored: audiences and users' effects.

    Args:
        phase: The run's settings, network and agents.
        seed: The run's seed.
        kept: The audiences that a fork takes over from its original, by intervention.
    """
    agents = replace(phase.agents, audiences={}, effects=None)
    for name, spec in phase.settings.interventions.items():
        if spec.count is not None or spec.share is not None:  # chance or the network chooses
            drawn = audience(name, spec, agents, phase.network, seed)
            agents.audiences[name] = (kept or {}).get(name, drawn)
    phase = phase._replace(agents=agents)
    recorded = {}
    for name, act in phase.interventions.items():
        if not act.built_in():
            who = f"The intervention {name!r}"
            with guarded(who):
                effects = effects_of(act, phase, seed)
                _check(effects, agents.size, who)
                recorded[name] = [as_stored(effect) for effect in effects]
    return replace(agents, effects=recorded or None)


def _check(effects: list[Effect], size: int, who: str) -> None:
    """Stop the study if a user's intervention gave something that is not a valid effect."""
    for effect in effects:
        kind = type(effect).__name__
        if EFFECTS.get(kind) is not type(effect):
            raise StudyStopped(f"{who} gave {str(effect)[:60]}, and not one of swaylab.effects.")
        for name in (each.name for each in fields(effect)):
            value = np.asarray(getattr(effect, name))
            whole = value.dtype.kind in "iu" or not value.size
            if name in POSITIONS and not (whole and ((value >= 0) & (value < size)).all()):
                raise StudyStopped(
                    f"{who}: {kind}'s {name} must be positions from 0 to {size - 1}."
                )
            if name in _LIMITS and not 0 <= value <= _LIMITS[name]:
                raise StudyStopped(f"{who}: {kind}'s {name} must lie from 0 to {_LIMITS[name]:g}.")
    if sum(isinstance(effect, Broadcast) for effect in effects) > 1:
        raise StudyStopped(f"{who} can have only one Broadcast.")
