"""The defaults that depend on the whole study, or that a results folder began with."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from swaylab.spec import keys
from swaylab.spec.registry import INTERVENTIONS, MINDS
from swaylab.spec.schema import Audience, Design, Settings

_FREE_SEEDS = 5
_EACH_GROUP = "groups.*."
# On these networks no seat is better than another, or the user has said who sits where.
_SEATS_ALIKE = ("complete", "erdos-renyi", "none")
_SEATS_GIVEN = ("blocks", "star", None)


def default_seeds(design: Design, every: Sequence[Settings]) -> int:
    """Return the default number of seeds: several if runs are free and not replicated already."""
    free = all(settings.channel.simulated for settings in every)
    return _FREE_SEEDS if free and design.draws == 1 and not design.tasks else 1


def seated(every: Sequence[Settings]) -> list[Settings]:
    """Return each condition's settings with `network.shuffle` filled in.

    If one condition names an agent's id, agents keep their places in every condition. Otherwise the
    conditions would differ in their seating too.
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


def confederated(every: Sequence[Settings]) -> list[Settings]:
    """Return each condition's settings with every group's `confederate` filled in.

    A group is a confederate by default if it never moves, while other agents do.
    """
    names = {name for settings in every for name in settings.groups}
    still = {name for name in names if all(_held_still(name, settings) for settings in every)}
    moving = (
        settings.agents or any(g.count != 0 and n not in still for n, g in settings.groups.items())
        for settings in every
    )
    still = still if all(moving) else set()

    def filled(settings: Settings) -> Settings:
        groups = {
            name: group.model_copy(update={"confederate": name in still})
            for name, group in settings.groups.items()
            if group.confederate is None
        }
        return settings.model_copy(update={"groups": settings.groups | groups})

    return list(map(filled, every))


def _held_still(name: str, settings: Settings) -> bool:
    """Return whether a group is absent, follows a script, or is committed in every round."""
    group = settings.groups.get(name)
    if group is None or group.count == 0:
        return True
    if group.mind in MINDS and MINDS[group.mind].never_moves():
        return True
    acts = [INTERVENTIONS[spec.kind](key, spec) for key, spec in settings.interventions.items()]
    if any(act.can_free_agents() and act.spec.group in (None, name) for act in acts):
        return False
    whole = Audience(group=name).whom
    return getattr(group, "kappa", None) == math.inf or any(
        act.holds_audience_still()
        and (act.spec.whom, act.spec.topic, act.spec.from_round) == (whole, None, 0)
        and act.spec.active(settings.rounds)
        for act in acts
    )


def fill(data: dict[str, Any], defaults: Mapping[str, Any]) -> None:
    """Put a folder's own defaults into a run's keys wherever the study states nothing."""
    for key, value in defaults.items():
        if key.startswith(_EACH_GROUP):
            own = key.removeprefix(_EACH_GROUP)
            for group in (data.get("groups") or {}).values():
                group[own] = value if group.get(own) is None else group[own]
            continue
        idle = key == "seeds" or (key.startswith("agents.") and not data.get("agents"))
        if key == "channel.generator":  # conversations have always had the present default
            idle = any(data.get(table) is not None for table in ("conversation", "arguments"))
        if not idle and keys.look_up(data, key) is None:
            keys.assign(data, key, value)
