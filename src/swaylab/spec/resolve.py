"""Merging the settings of a study. This is the only place where that is done.

From weakest to strongest:

    the study's own keys  <  a scenario  <  swept and drawn keys  <  what a user sets

A key that a user sets is removed from any sweep, draw or scenario that varied it, so a study stays
one plain table of keys.
"""

import copy
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from swaylab.errors import InputError
from swaylab.spec import keys
from swaylab.spec.checks import check_settings, require, validated
from swaylab.spec.keys import value_of
from swaylab.spec.model_schema import ModelSettings
from swaylab.spec.registry import EXPOSURES, MINDS, WORLDS
from swaylab.spec.schema import OF_IMPORTS, Design, Settings
from swaylab.spec.surveys import check_survey_condition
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
