"""The defaults that depend on the whole study, and those that a results folder began with."""

from collections.abc import Mapping, Sequence
from typing import Any

from swaylab.spec import keys
from swaylab.spec.registry import INTERVENTIONS
from swaylab.spec.schema import Design, Settings

_FREE_SEEDS = 5
# On these networks no seat is better than another, or the user has said who sits where.
_SEATS_ALIKE = ("complete", "erdos-renyi")
_SEATS_GIVEN = ("blocks", "star", None)


def seeds(design: Design, every: Sequence[Settings]) -> int:
    """Several where they cost nothing, unless the study's draws are replicates already."""
    free = all(settings.channel.simulated for settings in every)
    return _FREE_SEEDS if free and design.draws == 1 else 1


def seated(every: Sequence[Settings]) -> list[Settings]:
    """With `network.shuffle` filled in.

    An id that is named in one condition places the agents in all of them, or the conditions would
    differ by their seating too.
    """
    placed = any(map(_names_agents, every))

    def filled(settings: Settings) -> Settings:
        if settings.network.shuffle is not None:
            return settings
        stay = placed or settings.network.kind in (*_SEATS_ALIKE, *_SEATS_GIVEN)
        return settings.seated("within-groups" if stay else True)

    return list(map(filled, every))


def _names_agents(settings: Settings) -> bool:
    acts = (INTERVENTIONS[spec.kind](name, spec) for name, spec in settings.interventions.items())
    arguments = settings.arguments if isinstance(settings.arguments, list) else []
    known = any(argument.known_by and argument.known_by.agents for argument in arguments)
    return known or any(act.names_agents for act in acts)


def fill(data: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    """Give a run's keys, in place, a folder's own defaults wherever the study states nothing."""
    for key, value in defaults.items():
        idle = key == "seeds" or (key.startswith("agents.") and not data.get("agents"))
        if not idle and keys.look_up(data, key) is None:
            keys.assign(data, key, value)
