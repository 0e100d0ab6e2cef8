"""Merging the settings of a study, and filling in the defaults that depend on the whole study.

From weakest to strongest:

    the study's own keys  <  a scenario  <  swept and drawn keys  <  what a user sets

A key that a user sets is removed from any sweep, draw or scenario that varied it, so a study stays
one plain table of keys.
"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from swaylab.errors import InputError
from swaylab.spec import keys
from swaylab.spec.checks import check_settings, check_survey_condition, require, validated
from swaylab.spec.keys import value_of
from swaylab.spec.model_schema import ModelSettings
from swaylab.spec.registry import EXPOSURES, INTERVENTIONS, MINDS, WORLDS
from swaylab.spec.schema import OF_IMPORTS, Audience, Design, Settings
from swaylab.spec.values import lowered, tables_within

Data = dict[str, Any]
AnySettings = TypeVar("AnySettings", bound=ModelSettings)

DESIGN_KEYS = [key for key in Design.model_fields if key != "draws"]
VARYING = ("sweep", "robustness", "draw")  # the tables of keys that differ between runs
_FOR_THE_WHOLE_STUDY = (*DESIGN_KEYS, "limits", "endpoints", "models", *OF_IMPORTS)


class Pin(NamedTuple):
    """A Pin is a key, split into its parts, whose value holds in every run. None clears the key."""

    parts: list[str]
    value: Any


def settings_of(
    kind: type[AnySettings],
    data: Data,
    changes: Mapping[str, Any],
    source: object,
    path_of: Callable[[str], Path] = Path,
) -> AnySettings:
    """Return checked settings from a table of keys.

    Args:
        kind: The class of settings to make.
        data: The table of keys, which is left as it is.
        changes: Values by dotted key that override the table.
        source: What error messages call the study.
        path_of: Finds a file that the keys name.
    """
    data = copy.deepcopy(data)
    override(data, changes)
    for group in tables_within(data.get("groups")):
        if mind := MINDS.get(str(lowered(group.get("mind")))):
            mind.include(group, path_of)
    for name, world in WORLDS.items():
        if isinstance(data.get(name), dict):
            world.include(data[name], path_of)
    settings = validated(kind, data, source)
    if isinstance(settings, Settings):
        check_survey_condition(settings, source)
    check_settings(settings, source)
    return settings


def varied(data: Data, design: Design, values: Mapping[str, Any], source: object) -> Data:
    """Return the table of keys for the runs that have some swept and drawn values.

    Args:
        data: The study's table of keys, which is left as it is.
        design: The study's design, which holds its scenarios.
        values: The swept and drawn values by dotted key, and perhaps a `scenario`.
        source: What error messages call the study.
    """
    data = copy.deepcopy({key: value for key, value in data.items() if key not in DESIGN_KEYS})
    values = dict(values)
    changes = Data()
    scenario = values.pop("scenario", None)
    if scenario is not None:
        require(str(scenario), design.scenarios, f"{source}: scenario", "scenario")
        changes = dict(keys.leaves(design.scenarios[str(scenario)]))
    for key, value in [*changes.items(), *values.items()]:
        if keys.split(key)[0] in _FOR_THE_WHOLE_STUDY:
            raise InputError(f"{source}: {key} holds for the whole study and cannot vary.")
        keys.assign(data, key, copy.deepcopy(value))
    for key, value in keys.leaves(values):
        if keys.look_up(data, key) != value and value == value:  # NaN is refused as a value
            others = " or ".join(other for other in values if other != key)
            raise InputError(
                f"{source}: {key} cannot vary together with {others}, which takes its place, so "
                "runs would carry a value that they never used. Vary one, or use scenarios."
            )
    return data


def override(data: Data, changes: Mapping[str, Any], over_scenarios: bool = True) -> list[str]:
    """Set keys so that they hold in every run, and return warnings of scenarios that changed.

    Args:
        data: The study's table of keys, which is changed in place.
        changes: Values by dotted key.
        over_scenarios: Whether the changes also override what scenarios set.
    """
    groups = data.get("groups")
    moved = "network.file" in dict(keys.leaves(changes))
    if moved and isinstance(groups, dict) and len(groups) == 1:
        next(iter(groups.values())).pop("count", None)  # the file says how many
    warnings = []
    for key, value in changes.items():
        if key == "scenario":  # not a setting, but a choice among them
            key = "sweep.scenario"
            value = [value]
        table, *rest = keys.split(key)
        for other in VARYING if table in VARYING else ():
            if other != table:
                _table(data, other).pop(".".join(rest), None)
        keys.assign(data, key, copy.deepcopy(value))
        if table in DESIGN_KEYS:
            continue
        pins = list(_pins(data, key, value))
        _stop_varying(data, pins)
        if over_scenarios and (names := _pin_scenarios(data, pins)):
            warnings.append(f"{key} is set, and overrides these scenarios: {', '.join(names)}.")
    return warnings


def _table(data: Data, name: str) -> Data:
    """Return a table of the study, or {} for a value that is no table, which is refused later."""
    return data[name] if isinstance(data.get(name), dict) else {}


def _stop_varying(data: Data, pins: list[Pin]) -> None:
    """Remove the pinned keys from the study's sweeps and draws."""
    for name in VARYING:
        table = _table(data, name)
        for other in list(table):
            options = table[other]
            if isinstance(options, dict):
                options = options.get("choices")
            if not _may_still_vary(data, other, options if isinstance(options, list) else [], pins):
                del table[other]


def _pin_scenarios(data: Data, pins: list[Pin]) -> list[str]:
    """Remove the pinned keys from the scenarios, and return the names of those that changed."""
    hit = []
    for name, scenario in _table(data, "scenarios").items():
        before = dict(keys.leaves(scenario)) if isinstance(scenario, dict) else {}
        after = {
            k: v for k, v in copy.deepcopy(before).items() if _may_still_vary(data, k, [v], pins)
        }
        if after != before:
            data["scenarios"][name] = after
            hit.append(name)
    return hit


def _pins(data: Data, key: str, value: Any) -> Iterator[Pin]:
    """Yield the values that setting a key fixes, and the keys that it clears."""
    for leaf, each in [(key, value)] if value == {} else keys.leaves({key: value}):
        *path, _ = parts = keys.numbered(data, leaf)
        yield Pin(parts, each)
        table = keys.look_up(data, ".".join(path)) if path else data
        if isinstance(table, dict) and parts[-1] in table and each is not None:
            yield from (Pin([*path, other], None) for other in keys.displaced(parts, table))


def _may_still_vary(data: Data, key: str, options: list[Any], pins: list[Pin]) -> bool:
    """Return whether no pin fixes a key. If the key varies a whole table, set the pins in each."""
    parts = keys.numbered(data, key)
    for pinned, value in pins:
        if parts[: len(pinned)] == pinned:
            return False
        if pinned[: len(parts)] == parts:
            for option in map(value_of, options):
                if isinstance(option, dict | list):
                    keys.assign({"it": option}, ".".join(["it", *pinned[len(parts) :]]), value)
    return True


def model_settings(
    data: Data, changes: Mapping[str, Any], source: str, read: tuple[str, ...]
) -> tuple[ModelSettings, list[str]]:
    """Return the settings of a job that has no study, and warnings of keys that have no effect.

    Args:
        data: The job's own table of keys.
        changes: The values that the user set, by dotted key.
        source: What messages call the job.
        read: The beginnings of the keys that the job reads, besides those of models and limits.
    """
    read = (*read, "endpoints", "models", "limits")
    idle = [key for key, _ in keys.leaves(changes) if not key.startswith(read)]
    foreign = {*Settings.model_fields, *DESIGN_KEYS, *EXPOSURES, *WORLDS}
    foreign -= ModelSettings.model_fields.keys()
    changes = {key: v for key, v in changes.items() if keys.split(key)[0] not in foreign}
    settings = settings_of(ModelSettings, data, changes, source)
    return settings, [f"{key} has no effect on {source}." for key in idle]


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
