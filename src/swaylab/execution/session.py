"""A results folder open for writing, with the gate through which its calls pass."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib import metadata

from swaylab.errors import StudyStopped
from swaylab.execution.cluster import Cluster
from swaylab.execution.progress import say
from swaylab.execution.roster import Roster, probe, provenance
from swaylab.execution.tally import Demands
from swaylab.models import backends
from swaylab.models.gate import Gate
from swaylab.store.calls import Calls
from swaylab.store.journal import Journal

_RECORDED = ("swaylab", "numpy", "numba", "scipy", "xllamacpp", "openai", "anthropic")


def stamp(journal: Journal) -> None:
    """Record the date and the versions at work."""
    versions = {"python": platform.python_version()}
    for package in _RECORDED:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    sitting = {"date": datetime.now(UTC).isoformat(timespec="seconds"), "versions": versions}
    journal.set("sittings", [*journal.get("sittings", []), sitting])


class Session:
    """The models that a job needs, after every check that needs none of them loaded."""

    def __init__(self, roster: Roster, demands: Demands, remote: bool = False) -> None:
        self._roster, self._demands, self.cards = roster, demands, roster.cards(demands)
        self.calls = sum(demand.calls for demand in demands.values())
        for name, card in self.cards.items():
            if name not in roster.own and not remote:
                backends.check(card)

    @contextmanager
    def calling(self, journal: Journal, cluster: Cluster | None = None) -> Iterator[Gate]:
        """A gate whose models have each been tried once in each role."""
        ledger, opener = Calls(journal), cluster.open if cluster else None
        own = {name: backends.Own(name, model) for name, model in self._roster.own.items()}
        gate = Gate(self.cards, self._roster.limits, ledger, own, opener)
        for model, setting in ledger.rejected():
            gate.rejected[model] = gate.rejected.get(model, frozenset()) | {setting}
        try:
            for role, demand in self._demands.items():
                gate.backend(role.model)
                gate.map(lambda each: probe(gate, *each), [(role, demand)])
            self._record_models(journal)
            yield gate
        except StudyStopped as stopped:
            gate.stop(stopped)
            kept = f"Everything so far is in {journal.folder}; the same command resumes."
            raise StudyStopped(f"{stopped} {kept}") from stopped.__cause__ or stopped
        except BaseException as error:
            gate.stop(error)
            raise
        finally:
            gate.close()

    def _record_models(self, journal: Journal) -> None:
        known = {(record["role"], record["model"]): record for record in journal.get("models", [])}
        for record in provenance(journal, self.cards):
            known[record["role"], record["model"]] = record
            if record["differences"]:
                say(f"{record['model']} as {record['role']}: {'; '.join(record['differences'])}.")
        journal.set("models", list(known.values()))
