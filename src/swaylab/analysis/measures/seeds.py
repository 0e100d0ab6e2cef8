"""Which runs share their randomness."""

from collections.abc import Callable, Hashable

from swaylab.analysis.stats.estimates import Refitted
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.minds.named import rules_of
from swaylab.spec.study_spec import SEEDS_APART


def seeding(journal: Journal) -> Callable[[Entry], Hashable]:
    """For each run of a folder, what it has in common with the runs that it is paired with."""
    draws = journal.about.design["draws"]
    tasks = len({entry.task for entry in journal.entries()}) > 1

    def seed(entry: Entry) -> Hashable:
        if entry.settings.imported:  # its number says nothing of any other run
            return journal.folder.resolve(), entry.run
        if tasks:  # tasks differ more than a task's seeds do, so each counts once
            return entry.task
        number = entry.seed % SEEDS_APART if draws > 1 else entry.seed
        rule = next((rule for rule in rules_of(entry.settings).values() if rule.refits), None)
        return Refitted(number, number % len(rule.refits), rule.data.runs) if rule else number

    return seed
