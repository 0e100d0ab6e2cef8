"""Playing a journal's unfinished runs, side by side where they wait on a provider."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing

from swaylab.channel.base import Channel
from swaylab.channel.losses import REMEDY, Losses
from swaylab.channel.registry import channel_of
from swaylab.channel.supplies import Supplies
from swaylab.engine.loop import Simulation
from swaylab.errors import StudyStopped
from swaylab.execution.cluster import Cluster
from swaylab.execution.preflight import Preflight
from swaylab.execution.progress import Progress, say, warn
from swaylab.execution.session import Session, stamp
from swaylab.models.gate import Gate
from swaylab.rounds.messages import Played
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Round, Run, pack

_BATCH_BYTES = 2**24  # a run that calls no model commits this much at a time


class Worker:
    def __init__(
        self,
        preflight: Preflight,
        stack: ExitStack,
        scheduler: str | None = None,
    ) -> None:
        """`preflight` has seen the runs that are to be played."""
        for line in preflight.networks.values():
            say(line)
        warn(preflight.warnings)
        self._saved, self._code = preflight.saved, preflight.code
        self._concurrency = preflight.roster.limits.concurrency
        self._session = Session(
            preflight.roster,
            preflight.tally.demands,
            preflight.words,
            preflight.rounds,
            bool(scheduler),
        )
        self._cluster = stack.enter_context(closing(Cluster(scheduler))) if scheduler else None

    def work(self, journal: Journal, build: Callable[[Entry], Run]) -> None:
        """`build` gives a run that has not started yet."""
        entries = [entry for entry in journal.entries() if entry.status != "done"]
        if not entries:
            return
        stamp(journal)
        saved = {name: journal.put(data) for name, data in self._saved.contents.items()}
        journal.set("inputs", journal.get("inputs", {}) | saved)
        with self._session.calling(journal, self._cluster) as gate:
            rounds = sum(e.settings.rounds - max(journal.played(e.run) - 1, 0) for e in entries)
            progress = Progress(gate, self._session.calls, rounds)
            supplies, starting = Supplies(self._saved, gate, journal.keep_profile), threading.Lock()

            def begin(entry: Entry) -> Run:
                run, worded = build(entry), channel_of(entry.settings.channel).worded
                run = supplies.argued(run) if worded else run
                journal.start(run)
                return run

            def one(entry: Entry) -> None:
                try:
                    gate.check()
                    with starting:
                        run = journal.load(entry) if entry.phases else begin(entry)
                    channel = _open(journal, entry, run, supplies)
                    self._play(journal, run, channel, gate, progress)
                except BaseException as error:
                    gate.stop(error)

            threads = ThreadPoolExecutor(self._abreast(entries))
            with progress.shown():
                try:
                    gate.finish([threads.submit(one, entry) for entry in entries])
                except KeyboardInterrupt as interrupt:
                    gate.stop(interrupt)
                finally:
                    threads.shutdown(wait=not gate.abandoned, cancel_futures=True)
            gate.check()

    def _abreast(self, entries: list[Entry]) -> int:
        hosted = any(not card.provider.embedded for card in self._session.cards.values())
        live = any(channel_of(entry.settings.channel).live for entry in entries)
        return self._concurrency if self._cluster or (hosted and live) else 1

    def _play(
        self, journal: Journal, run: Run, channel: Channel, gate: Gate, progress: Progress
    ) -> None:
        last, played = run.settings.rounds, journal.played(run.id)
        past = max(played - 1, run.phases[-1].start)
        if past < played:
            channel.reopen(past, journal.round(run.id, past))
        if self._cluster and not past and not channel.live:
            journal.add_rounds(run.id, self._cluster.play(run, channel, self._code), done=True)
            progress.played += last
            return

        def stored(round_: int) -> Round | None:
            return journal.round(run.id, round_) if round_ < past else None

        batch: list[tuple[int, bytes]] = []
        rounds = Simulation(run, self._code).play(channel, stored)
        try:
            for stage, said, _ in _watched(rounds, run) if channel.live else rounds:
                if stage.round < past:
                    continue
                batch.append((stage.round, pack(said)))
                progress.played += not stage.final
                if stage.final or channel.live or len(batch) * len(batch[0][1]) > _BATCH_BYTES:
                    journal.add_rounds(run.id, batch, done=stage.final)
                    batch = []
                    gate.check()
        except StudyStopped:
            journal.add_rounds(run.id, batch, done=False)
            raise


def _open(journal: Journal, entry: Entry, run: Run, supplies: Supplies) -> Channel:
    """A run's channel. A condition keeps the audit or pool that its first run used."""
    if sampled := journal.sampled(entry):
        supplies.earlier[run.id] = sampled
    channel = channel_of(run.settings.channel).open(run, supplies)
    if channel.sampled and not sampled:
        journal.note_sampled(entry, channel.sampled)
    return channel


def _watched(rounds: Iterator[Played], run: Run) -> Iterator[Played]:
    """Stop a run in which too many utterances are missing, once their round is stored."""
    losses = Losses(run)
    for played in rounds:
        losses.add(played.said)
        yield played
        if not played.stage.final and (problem := losses.beyond(run.settings.limits.max_missing)):
            raise StudyStopped(f"In run {run.id}, {problem}. {REMEDY}")
