"""A results folder open for writing, with the gate through which its calls pass."""

import platform
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import metadata

from swaylab.errors import StudyStopped
from swaylab.execution.cluster import Cluster
from swaylab.execution.disclosure import Words, disclosures
from swaylab.execution.estimate import agree, by_role
from swaylab.execution.progress import say
from swaylab.execution.roster import Roster
from swaylab.execution.signals import stoppable
from swaylab.execution.tally import Demands
from swaylab.execution.trial import Unusable, provenance, try_role
from swaylab.models import backends
from swaylab.models.gate import Gate, require_prices
from swaylab.store.calls import Calls
from swaylab.store.journal import Journal

_RECORDED = (
    "swaylab",
    "numpy",
    "numba",
    "scipy",
    "xllamacpp",
    "onnxruntime",
    "transformers",
    "openai",
    "anthropic",
)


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

    def __init__(
        self,
        roster: Roster,
        demands: Demands,
        words: Iterable[Words] = (),
        rounds: int = 1,
        remote: bool = False,
    ) -> None:
        """It says what will be sent and spent. `rounds` must follow one another."""
        self._roster, self._demands, self.cards = roster, demands, roster.cards(demands)
        self.calls = sum(demand.calls for demand in demands.values())
        if roster.limits.budget is not None:
            require_prices([name for name, card in self.cards.items() if card.price(1, 1) is None])
        for name, card in self.cards.items():
            if name not in roster.own and not remote:
                backends.check(card)
        for line in disclosures(words, demands, roster, remote):
            say(line)
        for line in () if remote else roster.downloads(self.cards):
            say(line)
        if demands:
            agree(by_role(demands, roster, rounds), roster)

    @contextmanager
    def calling(self, journal: Journal, cluster: Cluster | None = None) -> Iterator[Gate]:
        """A gate whose models have each been tried once in each role."""
        ledger, roster = Calls(journal), self._roster
        if roster.limits.budget is not None:
            require_prices(ledger.reprice(roster.price_card))
        own = {name: backends.Own(name, model) for name, model in roster.own.items()}
        gate = Gate(self.cards, roster.limits, ledger, own, cluster.open if cluster else None)
        if cluster:
            cluster.stopped = gate.stopped
        with stoppable(gate), closing(gate):
            try:
                for role, demand in self._demands.items():
                    gate.backend(role.model)
                    try:
                        gate.map(partial(try_role, gate, journal, role), [demand])
                    except Unusable:
                        ledger.forget_trials(*role)
                        raise
                self._record_models(journal)
                yield gate
            except StudyStopped as stopped:
                gate.stop(stopped)
                kept = f"Everything so far is in {journal.folder}; the same command resumes."
                raise StudyStopped(f"{stopped} {kept}") from stopped.__cause__ or stopped
            except BaseException as error:
                gate.stop(error)
                raise

    def _record_models(self, journal: Journal) -> None:
        known = {(record["role"], record["model"]): record for record in journal.get("models", [])}
        for record in provenance(journal, self.cards):
            known[record["role"], record["model"]] = record
            if record["differences"]:
                say(f"{record['model']} as {record['role']}: {'; '.join(record['differences'])}.")
        journal.set("models", list(known.values()))
