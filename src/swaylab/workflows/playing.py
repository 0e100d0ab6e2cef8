"""The steps that running and forking share: taking the user's code, and playing unfinished runs."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from swaylab.analysis.findings.collect import keep_own_measures
from swaylab.errors import InputError
from swaylab.llm.base import Model
from swaylab.runner.no_effect import refuse_fork_without_effect
from swaylab.runner.preflight import Preflight
from swaylab.runner.progress import say, warn
from swaylab.runner.store.journal import Entry, Journal
from swaylab.runner.worker import Worker
from swaylab.sim.exposures.ranking import Ranking, own_rankings
from swaylab.sim.loop import Code
from swaylab.sim.minds.named import UpdateRule, as_minds
from swaylab.sim.records import Run
from swaylab.spec.schema import Settings
from swaylab.workflows.job import Job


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
