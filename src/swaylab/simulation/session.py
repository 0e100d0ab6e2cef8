"""A results folder open for writing, with the gate through which its calls pass."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata

from swaylab.errors import StudyStopped
from swaylab.models import backends
from swaylab.models.catalog import Card
from swaylab.models.gate import Gate
from swaylab.simulation.cast import Cast, probe, provenance
from swaylab.simulation.cluster import Cluster
from swaylab.simulation.demand import Ask
from swaylab.simulation.progress import say
from swaylab.store.calls import Calls
from swaylab.store.journal import Journal
from swaylab.study.schema import Limits, Settings

_RECORDED = ("swaylab", "numpy", "numba", "scipy", "xllamacpp", "openai", "anthropic")
Asks = Sequence[tuple[Settings, Ask]]


def stamp(journal: Journal) -> None:
    """Record the date and the versions at work."""
    versions = {"python": platform.python_version()}
    for package in _RECORDED:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    sitting = {"date": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions}
    journal.set("sittings", [*journal.get("sittings", []), sitting])


def ready(cast: Cast, asks: Asks, remote: bool = False) -> dict[str, Card]:
    """The models' cards, after every check that needs no model loaded."""
    cards = cast.cards(ask for _, ask in asks)
    for name, card in cards.items():
        if name not in cast.own and not remote:
            backends.check(card)
    return cards


@contextmanager
def calling(
    journal: Journal,
    cast: Cast,
    cards: dict[str, Card],
    asks: Asks,
    limits: Limits,
    cluster: Cluster | None = None,
) -> Iterator[Gate]:
    """A gate whose models have each been tried once in each role."""
    ledger = Calls(journal)
    own: Mapping[str, backends.Backend] = {n: backends.Own(n, m) for n, m in cast.own.items()}
    gate = Gate(cards, limits, ledger, own, cluster.open if cluster else None)
    for model, setting in ledger.rejected():
        gate.rejected[model] = gate.rejected.get(model, frozenset()) | {setting}
    try:
        roles = {(ask.role, ask.model): settings for settings, ask in asks[::-1]}
        for (role, model), settings in reversed(roles.items()):
            gate.backend(model)
            gate.map(lambda each: probe(gate, *each), [(settings, role, model)])
        known = {(record["role"], record["model"]): record for record in journal.get("models", [])}
        for record in provenance(journal, cards):
            known[record["role"], record["model"]] = record
            if record["differences"]:
                say(f"{record['model']} as {record['role']}: {'; '.join(record['differences'])}.")
        journal.set("models", list(known.values()))
        yield gate
    except StudyStopped as stopped:
        gate.stop(stopped)
        kept = f"Everything so far is in {journal.folder}; the same command resumes."
        raise StudyStopped(f"{stopped} {kept}") from stopped
    except BaseException as error:
        gate.stop(error)
        raise
    finally:
        gate.close()
