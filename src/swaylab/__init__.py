"""Simulate how opinions spread among language-model agents on a network.

The names in `__all__` are public and keep working. Everything else is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from swaylab.errors import InputError, StorageError, StudyStopped, SwaylabError

if TYPE_CHECKING:
    from swaylab import theory
    from swaylab.agent import BeliefAgent
    from swaylab.api import Study, load, run
    from swaylab.exposure.own import Candidates
    from swaylab.minds.own import Heard
    from swaylab.models.base import Model, Reply, Request
    from swaylab.results import Results

__all__ = [
    "BeliefAgent",
    "Candidates",
    "Heard",
    "InputError",
    "Model",
    "Reply",
    "Request",
    "Results",
    "StorageError",
    "Study",
    "StudyStopped",
    "SwaylabError",
    "load",
    "run",
    "theory",
]

# Imported on first use, so that `swaylab --help` is instant.
_HOMES = {
    "BeliefAgent": "agent",
    "load": "api",
    "run": "api",
    "Results": "results",
    "Study": "api",
    "Heard": "minds.own",
    "Candidates": "exposure.own",
}
_HOMES |= dict.fromkeys(("Model", "Reply", "Request"), "models.base")


def __getattr__(name: str) -> Any:
    if name == "theory":
        return import_module("swaylab.theory")
    if name == "__version__":
        return import_module("importlib.metadata").version("swaylab")
    if name in _HOMES:
        return getattr(import_module(f"swaylab.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'swaylab' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
