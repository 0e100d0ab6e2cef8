"""The steps of a job that calls models: claim a folder, count calls, open the gate, and play."""

import platform
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from swaylab.analysis.findings.collect import keep_own_measures
from swaylab.errors import InputError, StudyStopped
from swaylab.llm import backends
from swaylab.llm.base import Model
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.gate import Gate, require_prices
from swaylab.runner.counter import CallCounter, Casting
from swaylab.runner.estimate import agree, by_role, check_batches, needed_cap, planned_work
from swaylab.runner.model_set import ModelSet, Unusable, provenance, try_role
from swaylab.runner.no_effect import refuse_fork_without_effect
from swaylab.runner.preflight import PeoplesWords, Preflight, disclosures
from swaylab.runner.progress import Progress, Work, say, stoppable, warn
from swaylab.runner.store.calls import Calls
from swaylab.runner.store.database import FILE, Sitting
from swaylab.runner.store.journal import Entry, Journal
from swaylab.runner.worker import Worker
from swaylab.sim.exposures.base import Ranking, own_rankings
from swaylab.sim.loop import Code
from swaylab.sim.minds.numeric import UpdateRule, as_minds
from swaylab.sim.records import Run
from swaylab.spec.model_schema import DEFAULT_GENERATOR, FORMER_GENERATOR, ModelSettings
from swaylab.spec.schema import Settings
from swaylab.wording import either, option

if TYPE_CHECKING:
    from swaylab.runner.cluster import Cluster

_RECORDED = ("swaylab", "numpy", "numba", "scipy", "xllamacpp", "onnxruntime", "transformers")
GENERATOR_KEY = "channel.generator"


def folder_defaults(journal: Journal) -> dict[str, Any]:
    """Return the defaults that a results folder began with, by dotted key.

    The default generator is included only if it differs from today's default.
    """
    defaults = dict(journal.about.defaults)
    used = {entry.settings.channel.generator for entry in journal.entries()}
    used |= {record["model"] for record in journal.models if record["role"] == "generator"}
    if FORMER_GENERATOR in used:
        defaults.setdefault(GENERATOR_KEY, FORMER_GENERATOR)
    if defaults.get(GENERATOR_KEY) == DEFAULT_GENERATOR:
        del defaults[GENERATOR_KEY]
    return defaults


def recorded(defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Return the defaults to store in a results folder, which always name the default generator."""
    return {GENERATOR_KEY: DEFAULT_GENERATOR, **defaults}


class Job:
    """A Job is one sitting's work on a results folder. Use it in a `with` block, in three steps.

    1. Check what the folder already holds, in `earlier`, and do a dry run of the work on `counter`.
    2. Call `start`. Only then is anything written.
    3. Do the work within `calling`.

    Args:
        folder: The results folder.
        settings: The study's keys about models.
        base: The folder where relative paths start.
        models: The user's own model objects, by name.
        scheduler: The address of a Dask scheduler, if the work is done on a cluster.
    """

    def __init__(
        self,
        folder: Path,
        settings: ModelSettings,
        base: Path,
        models: Mapping[str, Model] | None = None,
        scheduler: str | None = None,
    ) -> None:
        self.folder = folder
        self.model_set = ModelSet(settings, base, models)
        self.counter = CallCounter(self.model_set.job)
        self.cards: dict[str, ModelInfo] = {}
        self.cluster: Cluster | None = None
        self.earlier: Journal | None = None  # if the folder holds anything that could be lost
        self._scheduler = scheduler
        self._work: dict[Casting, Work] = {}
        self._journal: Journal | None = None
        self._stack = ExitStack()

    def __enter__(self) -> Self:
        if (self.folder / FILE).exists() and not self.journal.is_blank():
            self.earlier = self.journal
            self.counter.former_prompts = self.journal.former_reader
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def journal(self) -> Journal:
        """The folder's journal, claimed for writing. The folder is made if need be."""
        if self._journal is None:
            self._journal = self._stack.enter_context(Journal(self.folder, write=True))
        return self._journal

    def occupied(self) -> InputError:
        """Return the error for a folder whose results are not this job's."""
        return InputError(
            f"{self.folder} holds other results. Choose another folder with {option('out')}."
        )

    def start(self, words: Iterable[PeoplesWords] = (), rounds: int = 1) -> Journal:
        """Say what will be sent and spent, get the user's consent, and return the journal.

        Args:
            words: Real people's words that prompts will hold, so that the user can be told.
            rounds: How many rounds must follow one another, for the estimate of time.
        """
        model_set = self.model_set
        demands = self.counter.demands
        remote = bool(self._scheduler)
        self.cards = model_set.cards(demands)
        if model_set.limits.budget is not None:
            require_prices([name for name, card in self.cards.items() if card.price(1, 1) is None])
        check_batches(self.cards, model_set, remote)
        checked = [card for name, card in self.cards.items() if name not in model_set.own]
        for card in () if remote else checked:  # on a cluster, the workers hold the keys
            backends.check(card)
        for line in () if remote else dict.fromkeys(card.withheld_key() for card in checked):
            if line:
                say(line)
        for line in disclosures(words, demands, model_set, remote):
            say(line)
        for line in () if remote else model_set.downloads(self.cards):
            say(line)
        if demands:
            agree(by_role(demands, model_set, rounds), model_set)
        if not model_set.limits.batch:  # batched calls end all at once, so only rounds are timed
            self._work = planned_work(demands, model_set, rounds)
        if self._scheduler:
            self.cluster = self._stack.enter_context(closing(_connect(self._scheduler)))
        return self.journal

    @contextmanager
    def calling(self, rounds: int = 0) -> Iterator[tuple[Gate, Progress]]:
        """Yield a gate whose models have been tried in each role, and a display of progress."""
        self._stamp()
        gate = self._gate()
        with stoppable(gate), closing(gate):
            try:
                if gate.batcher and not self.cluster:
                    gate.batcher.tidy()
                self._try_models(gate)
                self._require_cap_after_trials()
                progress = Progress(gate, self._work, rounds)
                with progress.shown():
                    yield gate, progress
            except StudyStopped as stopped:
                gate.stop(stopped)
                again = either("command", "call")
                kept = f"Everything so far is in {self.folder}; the same {again} resumes."
                raise StudyStopped(f"{stopped} {kept}") from stopped.__cause__ or stopped
            except BaseException as error:
                gate.stop(error)
                raise

    def _gate(self) -> Gate:
        model_set = self.model_set
        ledger = Calls(self.journal)
        if model_set.limits.budget is not None:
            require_prices(ledger.reprice(model_set.price_card))
        own = {name: backends.Own(name, model) for name, model in model_set.own.items()}
        opener = self.cluster.open if self.cluster else None
        gate = Gate(self.cards, model_set.limits, ledger, own, opener)
        if self.cluster and gate.batcher and gate.batcher.active:
            raise InputError(
                f"{self.folder} has an open batch. Collect it without {option('scheduler')} first."
            )
        gate.announce = say
        gate.job_without_card = model_set.job
        if self.cluster:
            self.cluster.stopped = gate.stopped
        return gate

    def _try_models(self, gate: Gate) -> None:
        """Try each role once, and record how its model took the settings."""
        journal = self.journal
        for casting, demand in self.counter.demands.items():
            gate.backend(casting.model)
            try:
                gate.map(partial(try_role, gate, journal, casting), [demand])
            except Unusable:
                journal.forget_trials(*casting)
                raise
        known = {(record["role"], record["model"]): record for record in journal.models}
        for record in provenance(journal, self.cards):
            known[record["role"], record["model"]] = record
            if record["differences"]:
                say(f"{record['model']} as {record['role']}: {'; '.join(record['differences'])}.")
        journal.models = list(known.values())
        entailing = {name for name in self.cards if self.model_set.job(name) == "entail"}
        journal.entailing = sorted(entailing.union(journal.entailing))

    def _require_cap_after_trials(self) -> None:
        """Refuse to go on uncapped at an endpoint whose trial used a key or stated a cost."""
        rows = self.journal.query(
            """SELECT DISTINCT model FROM calls WHERE purpose = 'probe'
            AND (cost > 0 OR json_extract(details, '$.keyed'))"""
        )
        billing = {model for (model,) in rows} - set(self.model_set.own)
        if billing:
            estimate = by_role(self.counter.demands, self.model_set, rounds=1)
            if problem := needed_cap(estimate, self.model_set, billing):
                raise InputError(problem)

    def _stamp(self) -> None:
        """Record the date of this sitting, and the versions of Python and the main packages."""
        versions = {"python": platform.python_version()}
        for package in _RECORDED:
            with suppress(metadata.PackageNotFoundError):
                versions[package] = metadata.version(package)
        date = datetime.now(UTC).isoformat(timespec="seconds")
        self.journal.sittings += [Sitting(date=date, versions=versions)]


def _connect(scheduler: str) -> "Cluster":
    """Return a connection to the Dask scheduler at an address. Dask is an optional dependency."""
    try:
        from swaylab.runner.cluster import Cluster
    except ImportError:
        raise InputError(
            f'{option("scheduler")} needs Dask: pip install "dask[distributed]"'
        ) from None
    return Cluster(scheduler)


class Objects(NamedTuple):
    """Objects are a user's own Python objects, each under the name that the study gives it."""

    models: Mapping[str, Model] = {}
    minds: Mapping[str, UpdateRule] = {}
    rankings: Mapping[str, Ranking] = {}
    measures: Mapping[str, Callable[[Any], Any]] = {}  # each takes one run's tables

    @classmethod
    def given(cls, **arguments: object) -> "Objects":
        """Return the objects in a public function's arguments, each a mapping or None."""
        for argument, objects in arguments.items():
            named = isinstance(objects, Mapping) and all(isinstance(key, str) for key in objects)
            if objects is not None and not named:
                raise InputError(
                    "Give each object the name that the study uses for it: "
                    f'{argument}={{"mine": obj}}.'
                )
        given = arguments.get("measures")
        for name, function in given.items() if isinstance(given, Mapping) else ():
            if not callable(function):
                raise InputError(f"measures: {name!r} must be a function of one run's results.")
        return cls(**{name: objects for name, objects in arguments.items() if objects})  # type: ignore[arg-type]

    def code(self, every: Iterable[Settings]) -> Code:
        """Return the registered kinds, with the agent types and rankings that the settings use."""
        tables = (table for settings in every for table in settings.tables.values())
        named = [table["ranking"] for table in tables if "ranking" in table]
        code = Code.registered()
        minds = {**code.minds, **as_minds(self.minds)}
        return code._replace(minds=minds, rankings=own_rankings(self.rankings, named))


def start(job: Job, preflight: Preflight) -> Journal:
    """Report what the checks found, start the job, and return the job's journal."""
    for entry in job.earlier.entries() if job.earlier else ():
        preflight.share_with(entry, job.journal.load)
    preflight.count()
    refuse_fork_without_effect(preflight, preflight.new_forks)
    for line in preflight.networks.values():
        say(line)
    warn(preflight.warnings)
    return job.start(preflight.words, preflight.rounds)


def play(job: Job, preflight: Preflight, build: Callable[[Entry], Run]) -> None:
    """Play the unfinished runs of a job's folder.

    Args:
        job: The job, which has been started.
        preflight: The checks that have seen the runs.
        build: Returns the run of a journal entry that has not started yet.
    """
    journal = job.journal
    entries = [entry for entry in journal.entries() if entry.status != "done"]
    if entries:
        files = preflight.saved.contents
        journal.inputs |= {name: journal.put(data) for name, data in files.items()}
        rounds = sum(e.settings.rounds - max(journal.played(e.run) - 1, 0) for e in entries)
        with job.calling(rounds) as (gate, progress):
            Worker(journal, gate, progress, preflight, job.cluster).work(entries, build)
    keep_own_measures(journal)
