"""Opening the back end that a model's name asks for."""

import threading
import weakref
from typing import Protocol

from swaylab.errors import InputError, StudyStopped
from swaylab.models.base import Model, Reply, Request, Transient
from swaylab.models.catalog import Card
from swaylab.models.local import hub


class Backend(Protocol):
    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """`without` names optional settings that the model has already rejected."""


class Own:
    """A user's model object."""

    def __init__(self, name: str, model: Model) -> None:
        if not callable(getattr(model, "complete", None)):
            raise InputError(f"The model {name!r} needs a method complete(request).")
        self._name, self._model = name, model

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        try:
            reply = self._model.complete(request)
        except (ConnectionError, TimeoutError) as error:
            raise Transient(f"{self._name} raised {error!r}.", billed=True) from error
        except Exception as error:
            raise StudyStopped(f"{self._name} raised {error!r}.") from error
        if isinstance(reply, Reply):
            return reply
        if not isinstance(reply, str | int | float | None):
            raise InputError(
                f"{self._name} must return text or a Reply, not {type(reply).__name__}."
            )
        return Reply("" if reply is None else str(reply))


# Agents and studies in one process share a loaded model for as long as any of them holds it.
_loaded: weakref.WeakValueDictionary[object, Backend] = weakref.WeakValueDictionary()
_loading = threading.Lock()


def entails(card: Card) -> bool:
    """Whether this is an entailment model, which reads but cannot speak. Loads no weights."""
    if not card.provider.embedded:
        return False
    source = hub.find(card.model, card.base, offline=True)
    if source is None and card.model.endswith("-mnli"):
        return True  # so that a plan needs no network
    return (source or _source(card)).entails


def check(card: Card) -> None:
    """Raise what can be known to be wrong without loading or calling the model."""
    if card.provider.embedded:
        _source(card)
    else:
        card.key()


def _source(card: Card) -> hub.Source:
    source = hub.find(card.model, card.base)
    assert source is not None
    return source


def open_backend(card: Card) -> Backend:
    if not card.provider.embedded:
        from swaylab.models.hosted import PROTOCOLS

        return PROTOCOLS[card.provider.protocol](card)
    from swaylab.models.local.entailment import Entailment
    from swaylab.models.local.llama import Llama

    with _loading:
        source = _source(card)
        path = hub.fetch(source)
        key = path if source.entails else (path, card.room, card.spec)
        backend = _loaded.get(key)
        if backend is None:
            backend = (Entailment if source.entails else Llama)(card, path, source.version)
            _loaded[key] = backend
        return backend
