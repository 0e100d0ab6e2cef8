"""The kinds of intervention, exposure, mind, channel and analysis, by the names that studies use.

A built-in kind is one file in its seam's package, and is found there. A user's kind registers in
the same way, from a program, a plugin file or an installed package. A study file loads none.
"""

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
from typing import Any, ClassVar, TypeVar

from swaylab.errors import InputError, StudyStopped, SwaylabError, suggest
from swaylab.spec.parameters import Parameters
from swaylab.wording import in_python, printable

_LOADING = threading.RLock()


class Kind:
    """What every part has: a name in its seam's registry, and the parameters that it declares."""

    registry: ClassVar["Registry"]
    name: str = ""

    class Params(Parameters):
        """By default a kind has none."""

    @classmethod
    def built_in(cls) -> bool:
        """Whether it ships with swaylab, so that a replay can rely on its code."""
        return bool(cls.name) and cls.__module__.startswith("swaylab.")

    @classmethod
    def reserved(cls) -> Collection[str]:
        """The names that its parameters cannot take, since they stand beside these keys."""
        return ()

    @classmethod
    def taken_names(cls) -> Collection[str]:
        """The names that it cannot take itself."""
        return ()


class Registry(Mapping[str, Any]):
    """The kinds of one seam."""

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
        """A user's kind may replace only an earlier version of itself, as in a notebook."""
        if not kind.__module__.startswith(self.package) and name in self:
            if self.built_in(name):
                raise InputError(f"The {self.seam} {name!r} is built in. Give yours another name.")
            if self[name].__module__ != kind.__module__:
                raise InputError(f"Two plugins have a {self.seam} named {name!r}. Rename one.")
        kind.name = name
        self._kinds[name] = kind

    def built_in(self, name: str) -> bool:
        """Whether a name is that of a kind which ships with swaylab."""
        return name in self and self[name].built_in()

    def own(self) -> list[type[Kind]]:
        """The users' kinds."""
        return [kind for kind in self.values() if not kind.built_in()]

    def owners(self, key: str) -> list[str]:
        """The kinds that have a parameter of this name."""
        return [name for name, kind in self.items() if key in kind.Params.model_fields]

    def foreign_keys(self, name: object) -> list[str]:
        """The parameters that only other kinds have."""
        every = {key for kind in self.values() for key in kind.Params.model_fields}
        own = self.get(str(name).strip().lower(), Kind).Params.model_fields
        return sorted(every - set(own))

    def absent(self, name: str, also: Collection[str] = ()) -> str:
        """The message for a name that no kind has."""
        hint = suggest(name, [*self, *also])
        return f"There is no {self.seam} {name!r}. {hint} {how_to_load()}"


INTERVENTIONS = Registry("intervention", "swaylab.sim.interventions")
EXPOSURES = Registry("exposure", "swaylab.sim.exposures")
MINDS = Registry("mind", "swaylab.sim.minds")
CHANNELS = Registry("channel", "swaylab.sim.channels")
ANALYSES = Registry("analysis", "swaylab.analysis.findings")

AnyKind = TypeVar("AnyKind", bound=Kind)


def register(name: str) -> Callable[[type[AnyKind]], type[AnyKind]]:
    """A class decorator that makes a kind known to studies.

    The class derives from `Mind`, `Intervention`, `Exposure`, `Channel` or `Analysis`.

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
                "Channel or Analysis."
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
    """A sentence on where a user's kinds come from."""
    if in_python():
        return "A kind of your own must first be given to swaylab.register."
    return "For a kind of your own, add --plugin FILE.py."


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
    """One that is broken must not keep results from opening."""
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
