"""Playing a journal's unfinished runs, side by side where they wait on a provider."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from swaylab.errors import StudyStopped
from swaylab.llm.gate import Gate
from swaylab.runner.cluster import Cluster
from swaylab.runner.preflight import Preflight
from swaylab.runner.progress import Progress
from swaylab.runner.store.codec import pack
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import Channel, channel_of
from swaylab.sim.channels.losses import REMEDY, Losses
from swaylab.sim.channels.resources import ChannelResources
from swaylab.sim.loop import Simulation
from swaylab.sim.messages import RoundResult
from swaylab.sim.records import RoundRecord, Run

_BATCH_BYTES = 2**24  # a run that calls no model commits this much at a time
_FEWEST_OF_TASKS = 50  # missing answers; fewer never stop a study of tasks


class Worker:
    """Plays the runs of one journal, whose calls pass through one gate."""

    def __init__(
        self,
        journal: Journal,
        gate: Gate,
        progress: Progress,
        preflight: Preflight,
        cluster: Cluster | None,
    ) -> None:
        """`preflight` has seen the runs that are to be played."""
        self._journal = journal
        self._gate = gate
        self._progress = progress
        self._code = preflight.code
        self._cluster = cluster
        self._resources = ChannelResources(preflight.saved, gate, journal.keep_profile)
        self._counted: dict[int, int] = {}  # each run's last round that the progress shows
        self._starting = threading.Lock()
        self._of_tasks = np.zeros(2, int)  # answers missing, and asked for

    def work(self, entries: list[Entry], build: Callable[[Entry], Run]) -> None:
        """`build` gives a run that has not started yet."""
        gate = self._gate

        def one(entry: Entry) -> None:
            if gate.batcher and gate.batcher.active:  # it may have begun before the last batch
                with self._starting:
                    (entry,) = self._journal.entries(entry.run)
            run = self._begun(entry, build)
            self._play(run, _open(self._journal, entry, run, self._resources), bool(entry.task))

        threads = ThreadPoolExecutor(self._abreast(entries))
        try:
            gate.map(one, entries, threads)
        except KeyboardInterrupt as interrupt:
            gate.stop(interrupt)
        finally:
            threads.shutdown(wait=not gate.abandoned, cancel_futures=True)
        gate.check()

    def _begun(self, entry: Entry, build: Callable[[Entry], Run]) -> Run:
        with self._starting:
            if entry.phases:
                return self._journal.load(entry)
            run = build(entry)
            if channel_of(entry.settings.channel).worded:
                run = self._resources.argued(run)
            self._journal.start(run)
            return run

    def _abreast(self, entries: list[Entry]) -> int:
        hosted = any(not card.provider.embedded for card in self._gate.cards.values())
        live = any(channel_of(entry.settings.channel).live for entry in entries)
        return self._gate.limits.concurrency if self._cluster or (hosted and live) else 1

    def _play(self, run: Run, channel: Channel, task: bool) -> None:
        journal = self._journal
        progress = self._progress
        last = run.settings.rounds
        played = journal.played(run.id)
        past = max(played - 1, run.phases[-1].start)
        if past < played:
            channel.reopen(past, journal.round(run.id, past))
        if self._cluster and not past and not channel.live:
            journal.add_rounds(run.id, self._cluster.play(run, channel, self._code), done=True)
            progress.played += last
            return

        def stored(round_: int) -> RoundRecord | None:
            return journal.round(run.id, round_) if round_ < past else None

        batch: list[tuple[int, bytes]] = []
        rounds = Simulation(run, self._code).play(channel, stored)
        try:
            for conditions, said, _ in self._watched(rounds, run, task) if channel.live else rounds:
                if conditions.round < past:
                    continue
                batch.append((conditions.round, pack(said)))
                if self._counted.get(run.id, -1) < conditions.round:
                    self._counted[run.id] = conditions.round
                    progress.played += not conditions.final
                if conditions.final or channel.live or len(batch) * len(batch[0][1]) > _BATCH_BYTES:
                    journal.add_rounds(run.id, batch, done=conditions.final)
                    batch = []
                    self._gate.check()
        except StudyStopped:
            journal.add_rounds(run.id, batch, done=False)
            raise

    def _watched(
        self, rounds: Iterator[RoundResult], run: Run, task: bool
    ) -> Iterator[RoundResult]:
        """Stop once too many utterances are missing, and their round is stored.

        A hard task may well go unanswered, so tasks are counted together.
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
                self._of_tasks += losses.totals
                missing, asked = self._of_tasks
            if missing >= _FEWEST_OF_TASKS and missing > most * asked:
                raise StudyStopped(f"{missing:,} of {asked:,} answers are missing. {REMEDY}")


def _open(journal: Journal, entry: Entry, run: Run, resources: ChannelResources) -> Channel:
    """A run's channel. A condition keeps the audit or pool that its first run used."""
    sampled = journal.sampled(entry)
    if sampled:
        resources.earlier[run.id] = sampled
    channel = channel_of(run.settings.channel).open(run, resources)
    if channel.sampled and not sampled:
        journal.note_sampled(entry, channel.sampled)
    return channel
