"""Playing a journal's unfinished runs, several at a time if the runs wait for a hosted model."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from swaylab.errors import StudyStopped
from swaylab.llm.gate import Gate
from swaylab.runner.preflight import Preflight
from swaylab.runner.progress import Progress
from swaylab.runner.store.codec import pack
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import Channel, channel_of
from swaylab.sim.channels.losses import REMEDY, Losses
from swaylab.sim.channels.resources import ChannelResources
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.loop import Simulation
from swaylab.sim.records import Run

if TYPE_CHECKING:
    from swaylab.runner.cluster import Cluster

_BATCH_BYTES = 2**24  # a run that calls no model commits this much at a time
_FEWEST_OF_TASKS = 50  # missing answers; fewer never stop a study of tasks


class Worker:
    """A Worker plays the runs of one journal, and stores each round.

    Args:
        journal: Where the runs are stored.
        gate: The gate through which every call passes.
        progress: The progress display, which is told of each message and each round.
        preflight: The checks that have seen the runs, with the user's code and saved files.
        cluster: The Dask cluster to work on, if any.
    """

    def __init__(
        self,
        journal: Journal,
        gate: Gate,
        progress: Progress,
        preflight: Preflight,
        cluster: "Cluster | None",
    ) -> None:
        self._journal = journal
        self._gate = gate
        self._progress = progress
        self._code = preflight.code
        self._cluster = cluster
        self._resources = ChannelResources(preflight.saved, gate, journal.keep_profile)
        self._resources.former_reader = journal.former_reader
        self._counted: dict[int, int] = {}  # each run's last round that the progress shows
        self._starting = threading.Lock()
        self._task_answers = np.zeros(2, int)  # answers missing, and asked for

    def work(self, entries: list[Entry], build: Callable[[Entry], Run]) -> None:
        """Play the entries' runs. `build` returns the run of an entry that has not started."""
        gate = self._gate
        self._progress.names_runs = len(entries) > 1

        def play_entry(entry: Entry) -> None:
            if gate.batcher and gate.batcher.active:  # the run may have begun before a batch
                with self._starting:
                    (entry,) = self._journal.entries(entry.run)
            run = self._started_run(entry, build)
            channel = _open_channel(self._journal, entry, run, self._resources)
            self._play(run, channel, bool(entry.task))
            if gate.ledger:
                gate.ledger.run_ended(run.id)

        threads = ThreadPoolExecutor(self._runs_at_once(entries))
        try:
            gate.map(play_entry, entries, threads)
        except KeyboardInterrupt as interrupt:
            gate.stop(interrupt)
        finally:
            threads.shutdown(wait=not gate.abandoned, cancel_futures=True)
        gate.check()

    def _started_run(self, entry: Entry, build: Callable[[Entry], Run]) -> Run:
        """Return an entry's run, which is first built and stored if the run has not started."""
        with self._starting:
            if entry.phases:
                return self._journal.load(entry)
            run = build(entry)
            if channel_of(entry.settings.channel).uses_models():
                run = self._resources.argued(run)
            self._journal.start(run)
            return run

    def _runs_at_once(self, entries: list[Entry]) -> int:
        """Return how many runs are played at the same time."""
        hosted = any(not card.provider.embedded for card in self._gate.cards.values())
        live = any(channel_of(entry.settings.channel).speaks_each_round() for entry in entries)
        return self._gate.limits.concurrency if self._cluster or (hosted and live) else 1

    def _play(self, run: Run, channel: Channel, task: bool) -> None:
        """Replay a run's stored rounds, and then play and store the remaining rounds."""
        journal = self._journal
        progress = self._progress
        last = run.settings.rounds
        played = journal.played(run.id)
        past = max(played - 1, run.phases[-1].start)
        if past < played:
            channel.reopen(past, journal.round(run.id, past))
        if self._cluster and not past and not channel.speaks_each_round():
            journal.add_rounds(run.id, self._cluster.play(run, channel, self._code), done=True)
            progress.played += last
            return

        def stored(round_: int) -> RoundRecord | None:
            return journal.round(run.id, round_) if round_ < past else None

        batch: list[tuple[int, bytes]] = []
        rounds = Simulation(run, self._code, progress.show_message).play(channel, stored)
        live = channel.speaks_each_round()
        try:
            for conditions, said, _ in self._guarded(rounds, run, task) if live else rounds:
                if conditions.round < past:
                    continue
                batch.append((conditions.round, pack(said)))
                if self._counted.get(run.id, -1) < conditions.round:
                    self._counted[run.id] = conditions.round
                    progress.played += not conditions.final
                if conditions.final or live or len(batch) * len(batch[0][1]) > _BATCH_BYTES:
                    journal.add_rounds(run.id, batch, done=conditions.final)
                    batch = []
                    self._gate.check()
        except StudyStopped:
            journal.add_rounds(run.id, batch, done=False)
            raise

    def _guarded(
        self, rounds: Iterator[RoundResult], run: Run, task: bool
    ) -> Iterator[RoundResult]:
        """Yield the rounds, and stop after storing a round that leaves too many messages missing.

        A hard task may well go unanswered, so the runs of all tasks are counted together.
        """
        losses = Losses(run)
        most = run.settings.limits.max_missing
        for played in rounds:
            losses.add(played.said)
            yield played
            problem = "" if task or played.conditions.final else losses.beyond(most)
            if problem:
                raise StudyStopped(f"In run {run.id}, {problem}. {REMEDY}")
        if task:
            with self._starting:
                self._task_answers += losses.totals
                missing, asked = self._task_answers
            if missing >= _FEWEST_OF_TASKS and missing > most * asked:
                raise StudyStopped(f"{missing:,} of {asked:,} answers are missing. {REMEDY}")


def _open_channel(journal: Journal, entry: Entry, run: Run, resources: ChannelResources) -> Channel:
    """Return a run's channel. A condition keeps the audit or pool that its first run used."""
    sampled = journal.sampled(entry)
    if sampled:
        resources.earlier[run.id] = sampled
    channel = channel_of(run.settings.channel).open(run, resources)
    if channel.sampled and not sampled:
        journal.note_sampled(entry, channel.sampled)
    return channel
