"""The kinds of each seam by the names that studies use, and the parameters that a kind
declares.

A built-in kind is one file in its seam's package, and is found there. A user's kind registers in
the same way, from a program, a plugin file or an installed package. A study file loads none.
"""

import json
import math
import pkgutil
import re
import runpy
import sys
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module, metadata
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar

from pydantic import ConfigDict, PlainValidator, ValidationInfo, model_validator
from pydantic.fields import FieldInfo

from swaylab.errors import InputError, StudyStopped, SwaylabError, suggest
from swaylab.spec.values import KeyTable, check_keys, lowered, per_agent
from swaylab.wording import either, printable


class TraitRange(NamedTuple):
    """A TraitRange holds a trait's limits, and whether the trait may differ by topic."""

    low: float = -math.inf
    high: float = math.inf
    by_topic: bool = True


# A number that each agent has. A study gives one value, [low, high] or {choices = […]}.
Trait = Annotated[Any, TraitRange()]
# A trait for which each agent has one value on all topics.
SharedTrait = Annotated[Any, TraitRange(by_topic=False)]


class Parameters(KeyTable):
    """Parameters is the base of a kind's `Params`: a Pydantic model of the kind's study keys.

    Checks, sweeps, table columns and the methods text all follow from these fields. A mind's field
    of the type `Trait` can differ from agent to agent, as `kappa` can.

    >>> class Params(Parameters):
    ...     pull: Trait = Field(0.5, ge=0, le=1, description="How far an agent follows others.")
    >>> Params(pull=[0, 1]).pull
    [0.0, 1.0]
    """

    model_config = ConfigDict(defer_build=True)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        """Make a trait's limits apply to each number in its value, which may be a list or table."""
        for field in cls.model_fields.values():
            checked = any(isinstance(each, PlainValidator) for each in field.metadata)
            if _range_of(field) and not checked:
                limits = _stated_range(field)
                field.metadata = [limits, per_agent(*limits)]


def traits_of(params: type[Parameters]) -> dict[str, TraitRange]:
    """Return the range of each field that is a trait, by the field's name."""
    ranges = {name: _range_of(field) for name, field in params.model_fields.items()}
    return {name: limits for name, limits in ranges.items() if limits}


def completed(params: type[Parameters], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the given keys, checked and with their defaults, as a results folder stores them."""
    checked = params.model_validate(dict(given)).model_dump(exclude_none=True)
    return json.loads(json.dumps(checked, default=str))


def _range_of(field: FieldInfo) -> TraitRange | None:
    return next((each for each in field.metadata if isinstance(each, TraitRange)), None)


def _stated_range(field: FieldInfo) -> TraitRange:
    limits = _range_of(field) or TraitRange()
    for each in field.metadata:
        if hasattr(each, "ge"):
            limits = limits._replace(low=each.ge)
        elif hasattr(each, "gt"):
            limits = limits._replace(low=math.nextafter(each.gt, math.inf))
        elif hasattr(each, "le"):
            limits = limits._replace(high=each.le)
        elif hasattr(each, "lt"):
            limits = limits._replace(high=math.nextafter(each.lt, -math.inf))
    return limits


_LOADING = threading.RLock()


class Kind:
    """A Kind is a class that fills a seam. It has a name, and declares its parameters."""

    registry: ClassVar["Registry"]
    name: str = ""

    class Params(Parameters):
        """The kind's study keys. The base class declares none."""

    @classmethod
    def built_in(cls) -> bool:
        """Return whether the kind ships with swaylab, so that a replay can rely on its code."""
        return bool(cls.name) and cls.__module__.startswith("swaylab.")

    @classmethod
    def reserved(cls) -> Collection[str]:
        """Return the names that the kind's parameters cannot have, since other keys have them."""
        return ()

    @classmethod
    def taken_names(cls) -> Collection[str]:
        """Return the names that the kind itself cannot have."""
        return ()


class Registry(Mapping[str, Any]):
    """A Registry holds the kinds of one seam by their names."""

    def __init__(self, seam: str, package: str) -> None:
        self.seam = seam
        self.package = package
        self._kinds: dict[str, Any] = {}
        self._found = False

    def _loaded(self) -> dict[str, Any]:
        with _LOADING:
            if not self._found:
                self._found = True
                for module in pkgutil.iter_modules(import_module(self.package).__path__):
                    import_module(f"{self.package}.{module.name}")
                _load_entry_points()
        return self._kinds

    def __getitem__(self, name: str) -> Any:
        return self._loaded()[name]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._loaded()))

    def __len__(self) -> int:
        return len(self._loaded())

    def add(self, name: str, kind: type[Kind]) -> None:
        """Add a kind. A user's may replace only an earlier version of itself, as in a notebook."""
        if not kind.__module__.startswith(self.package) and name in self:
            if self.built_in(name):
                raise InputError(f"The {self.seam} {name!r} is built in. Give yours another name.")
            if self[name].__module__ != kind.__module__:
                raise InputError(f"Two plugins have a {self.seam} named {name!r}. Rename one.")
        kind.name = name
        self._kinds[name] = kind

    def built_in(self, name: str) -> bool:
        """Return whether the named kind ships with swaylab."""
        return name in self and self[name].built_in()

    def own(self) -> list[type[Kind]]:
        """Return the kinds that users have registered."""
        return [kind for kind in self.values() if not kind.built_in()]

    def owners(self, key: str) -> list[str]:
        """Return the names of the kinds that have a parameter of this name."""
        return [name for name, kind in self.items() if key in kind.Params.model_fields]

    def foreign_keys(self, name: object) -> list[str]:
        """Return the parameters that other kinds have, and the named kind lacks."""
        every = {key for kind in self.values() for key in kind.Params.model_fields}
        own = self.get(str(name).strip().lower(), Kind).Params.model_fields
        return sorted(every - set(own))

    def absent(self, name: str, also: Collection[str] = ()) -> str:
        """Return the error message for a name that no kind has."""
        hint = suggest(name, [*self, *also])
        return f"There is no {self.seam} {name!r}. {hint} {how_to_load()}"


INTERVENTIONS = Registry("intervention", "swaylab.sim.interventions")
EXPOSURES = Registry("exposure", "swaylab.sim.exposures")
MINDS = Registry("mind", "swaylab.sim.minds")
CHANNELS = Registry("channel", "swaylab.sim.channels")
WORLDS = Registry("world", "swaylab.sim.worlds")
ANALYSES = Registry("analysis", "swaylab.analysis.findings")

AnyKind = TypeVar("AnyKind", bound=Kind)


def register(name: str) -> Callable[[type[AnyKind]], type[AnyKind]]:
    """Return a class decorator that makes a kind known to studies.

    The class derives from `Mind`, `Intervention`, `Exposure`, `Channel`, `World` or `Analysis`.

    Args:
        name: What a study calls it, in letters, digits, `-` and `_`.

    >>> @register("deaf")
    ... class Deaf(Mind):
    ...     def update(self, heard):
    ...         return heard.opinion
    >>> Study("town-hall").set({"groups.undecided.mind": "deaf"})
    <Study town-hall: 1 run>
    """
    if not (isinstance(name, str) and re.fullmatch(r"[\w-]+", name)):
        raise InputError('Give a kind a name of letters, digits, - and _: @register("mine").')

    def add(kind: type[AnyKind]) -> type[AnyKind]:
        if not (isinstance(kind, type) and issubclass(kind, Kind)):
            raise InputError(
                f"{name} must be a class derived from swaylab.Mind, Intervention, Exposure, "
                "Channel, World or Analysis."
            )
        if not issubclass(kind.Params, Parameters):
            raise InputError(f"The Params of {name} must derive from swaylab.Parameters.")
        taken = sorted(set(kind.Params.model_fields) & set(kind.reserved()))
        if taken and not kind.__module__.startswith("swaylab."):
            raise InputError(f"{name} cannot have a parameter {taken[0]}: that key has a meaning.")
        if name.lower() in kind.taken_names():
            raise InputError(f"{name!r} is a key of a study. Give your kind another name.")
        kind.registry.add(name.lower(), kind)
        return kind

    return add


def how_to_load() -> str:
    """Return a sentence that says how to load a user's own kind."""
    in_python = "A kind of your own must first be given to swaylab.register."
    return either("For a kind of your own, add --plugin FILE.py.", in_python)


def load_plugin(file: str | PathLike[str]) -> None:
    """Run a Python file, so that its kinds are registered.

    Args:
        file: The plugin. It is code, so load only one that you trust.

    >>> load_plugin("absent.py")
    Traceback (most recent call last):
    swaylab.errors.InputError: The plugin absent.py is not a file.
    """
    path = Path(file)
    if not path.is_file():
        raise InputError(f"The plugin {path} is not a file.")
    try:
        runpy.run_path(str(path), run_name=f"plugin_{path.stem}")
    except SwaylabError as error:
        raise InputError(f"The plugin {path}: {error}") from error
    except (Exception, SystemExit) as error:
        raise InputError(f"The plugin {path} raised {error!r}.") from error


@cache
def _load_entry_points() -> None:
    """Load the installed plugins. A broken plugin must not keep results from opening."""
    for entry in metadata.entry_points(group="swaylab"):
        try:
            entry.load()
        except Exception as error:
            problem = f"Warning: the installed plugin {entry.name} raised {error!r}."
            print(printable(problem), file=sys.stderr)


@contextmanager
def guarded(who: str) -> Iterator[None]:
    """Stop the study with one line if a user's code raises. `who` begins that line."""
    try:
        yield
    except SwaylabError:
        raise
    except Exception as error:
        raise StudyStopped(f"{who} raised {error!r}.") from error


# The validation context for a folder's stored settings, which open without the user's own kinds.
STORED = "stored"


class KindTable(KeyTable):
    """A KindTable takes its kind's parameters as extra keys, and fills in every default."""

    model_config = ConfigDict(extra="allow")
    registry: ClassVar[Registry]
    named_by: ClassVar[str] = "kind"
    # Whether a kind without parameters may be given as an object once the study is run.
    open_ended: ClassVar[bool] = False

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        shared = {key: value for key, value in data.items() if key in cls.model_fields}
        own = {key: value for key, value in data.items() if key not in shared and value is not None}
        check_keys(cls, shared)
        name = lowered(data.get(cls.named_by, cls.model_fields[cls.named_by].default))
        if not isinstance(name, str):  # Pydantic refuses this later, as a bad value
            return shared
        if info.context == STORED and not cls.registry.built_in(name):
            return data
        if name not in cls.registry and (own or not cls.open_ended):
            raise ValueError(cls.registry.absent(name))
        params = cls.registry.get(name, Kind).Params
        for key in own:
            if key not in params.model_fields:
                raise ValueError(cls._stray(key, name))
        given = {key: value for key, value in (shared | own).items() if key in params.model_fields}
        filled = completed(params, given)
        return shared | {key: filled[key] for key in filled if key not in cls.model_fields}

    @classmethod
    def _stray(cls, key: str, name: str) -> str:
        """Return the message for a key that the kind called `name` does not have."""
        own = list(cls.registry[name].Params.model_fields)
        owners = " or ".join(f'"{owner}"' for owner in cls.registry.owners(key))
        if not owners:
            return f"unknown key {key!r}. {suggest(str(key), [*cls.model_fields, *own])}"
        listed = " and ".join(each for each in own if each not in cls.model_fields) or "none"
        return f'{key} is for {cls.named_by} = {owners}, not "{name}", which has {listed}'

    @property
    def params(self) -> Any:
        """Return the parameters of the table's kind, as that kind's `Params`."""
        params = self.registry.get(getattr(self, self.named_by), Kind).Params
        given = {key: value for key, value in self if key in params.model_fields}
        return params.model_validate(given)
