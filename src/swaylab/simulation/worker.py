"""Playing a journal's unfinished runs, with every check made first."""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import numpy as np

from swaylab.channel.replies import Status
from swaylab.errors import InputError, StudyStopped
from swaylab.models.base import Model
from swaylab.models.gate import Gate
from swaylab.simulation import session
from swaylab.simulation.cast import Cast
from swaylab.simulation.channels import Channels
from swaylab.simulation.cluster import Cluster
from swaylab.simulation.demand import Ask, Demand
from swaylab.simulation.inputs import Inputs
from swaylab.simulation.loop import play
from swaylab.simulation.progress import Progress, say
from swaylab.simulation.spoken import Spoken
from swaylab.simulation.world import World, missing
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Phase, Round, Run, pack
from swaylab.study.schema import Settings
from swaylab.study.study import Study

_BATCH_BYTES = 2**24  # a run that calls no model commits this much at a time
_JUDGED_FROM = 5  # missing utterances; fewer never stop a run


def check_phase(phase: Phase, seed: int, control: str, inputs: Inputs) -> None:
    """Raise now what would otherwise go wrong midway."""
    settings, kind = phase.settings, phase.settings.channel.kind
    inputs.tau(settings)
    inputs.profile(settings)
    if kind == "profile":
        inputs.rehearsal(settings, control)
    bounded = any(act.kind == "confidence" for act in settings.interventions.values())
    if (
        phase.agents.having("mind", "context").any()
        and kind != "exact"
        and (bounded or kind != "language")
    ):
        raise InputError(
            f"{settings.agents} has context agents, which need the exact channel, or the language "
            "channel without a confidence bound."
        )
    if settings.interventions:
        world = World(Run(0, seed, control, [phase._replace(start=0)]))
        for round_ in sorted({act.from_round for act in settings.interventions.values()}):
            world.begin(round_)


class Worker:
    """Plays a journal's unfinished runs, side by side where they wait on a provider."""

    def __init__(
        self, study: Study, inputs: Inputs, own: Mapping[str, Model], scheduler: str | None
    ) -> None:
        self._inputs, self._scheduler, self._cast = inputs, scheduler, Cast(study, own)
        self._limits = study._trials[0].settings.limits
        self._demand = Demand(inputs, self._cast.entails)
        self._asks: list[tuple[Settings, Ask]] = []
        self._cluster: Cluster | None = None
        self._told: set[str] = set()
        self._starting = threading.Lock()

    def expect(self, phase: Phase, seed: int, control: str, played: int) -> None:
        """Check a run that is to be played, and count what it will ask."""
        check_phase(phase, seed, control, self._inputs)
        name = phase.settings.network.file or phase.settings.network.kind
        if name not in self._told and control != "isolated":
            self._told.add(name or "")
            drawn = " (first draw)" * (
                name not in (phase.settings.network.file, "complete", "ring", "star")
            )
            say(" ".join([f"Network {name}{drawn}: {phase.network.summary}", *phase.agents.notes]))
        rest = phase._replace(start=max(phase.start, played - 1))
        self._asks += [(phase.settings, ask) for ask in self._demand.of(rest, control)]

    def prepare(self, stack: ExitStack) -> None:
        self._cards = session.ready(self._cast, self._asks, remote=bool(self._scheduler))
        if self._scheduler:
            self._cluster = stack.enter_context(closing(Cluster(self._scheduler)))

    def work(self, journal: Journal, phases: Callable[[Entry], list[Phase]]) -> None:
        entries = [entry for entry in journal.entries() if entry.status != "done"]
        if not entries:
            return
        session.stamp(journal)
        saved = {name: journal.put(data) for name, data in self._inputs.contents.items()}
        journal.set("inputs", journal.get("inputs", {}) | saved)
        calling = session.calling(
            journal, self._cast, self._cards, self._asks, self._limits, self._cluster
        )
        with calling as gate:
            rounds = sum(e.settings.rounds - max(journal.played(e.run) - 1, 0) for e in entries)
            progress = Progress(gate, sum(ask.calls for _, ask in self._asks), rounds)
            channels = Channels(self._inputs, gate, journal.keep_profile)

            def one(entry: Entry) -> None:
                try:
                    gate.check()
                    with self._starting:
                        run = self._start(journal, entry, phases)
                    self._play(journal, run, gate, channels, progress)
                except BaseException as error:
                    gate.stop(error)

            with progress.shown(), ThreadPoolExecutor(self._abreast(entries)) as threads:
                _wait([threads.submit(one, entry) for entry in entries], gate)
            gate.check()

    def _abreast(self, entries: list[Entry]) -> int:
        hosted = any(card.provider != "local" for card in self._cards.values())
        spoken = any(entry.settings.channel.kind == "language" for entry in entries)
        return self._limits.concurrency if self._cluster or (hosted and spoken) else 1

    def _start(self, journal: Journal, entry: Entry, phases: Callable[[Entry], list[Phase]]) -> Run:
        if entry.phases:
            return journal.load(entry)
        run = Run(entry.run, entry.seed, entry.control, phases(entry))
        journal.start(run)
        return run

    def _play(
        self, journal: Journal, run: Run, gate: Gate, channels: Channels, progress: Progress
    ) -> None:
        phase, last = run.phases[-1], run.settings.rounds
        voice = channels.voice(phase.settings, phase.agents, run.seed, run.control)
        # The last stored round may have been a final one, so it is played again from its calls.
        played = max(journal.played(run.id) - 1, phase.start)
        if self._cluster and not played and not isinstance(voice, Spoken):
            journal.add_rounds(run.id, self._cluster.play(run, voice), done=True)
            progress.played += last
            return
        batch: list[tuple[int, bytes]] = []
        rounds = play(run, voice, lambda number: journal.round(run.id, number), played)
        for number, _, record in _watched(rounds, run) if isinstance(voice, Spoken) else rounds:
            if number < played:
                continue
            batch.append((number, pack(record)))
            progress.played += number < last
            if (
                number == last
                or isinstance(voice, Spoken)
                or len(batch) * len(batch[0][1]) > _BATCH_BYTES
            ):
                journal.add_rounds(run.id, batch, done=number == last)
                batch = []
                gate.check()


def _wait(futures: list[Future[None]], gate: Gate) -> None:
    try:
        while wait(futures, timeout=1).not_done:
            pass
    except KeyboardInterrupt as interrupt:
        gate.stop(interrupt)
        say("Stopping once the calls in flight are stored. Ctrl-C again abandons them.")


def _watched(
    rounds: Iterator[tuple[int, World, Round]], run: Run
) -> Iterator[tuple[int, World, Round]]:
    """Stop a run in which too many utterances are missing, once their round is stored."""
    causes, asked = np.zeros(len(Status), int), 0
    for number, world, record in rounds:
        status = record.statuses()
        lost = status[missing(record, world.context)]
        causes += np.bincount(
            np.where(lost == Status.OK, Status.UNREADABLE, lost), minlength=len(Status)
        )
        asked += int(np.count_nonzero(status))
        yield number, world, record
        if (
            number < run.settings.rounds
            and causes.sum() >= _JUDGED_FROM
            and causes.sum() > run.settings.limits.max_missing * asked
        ):
            cause = Status(int(causes.argmax())).word
            raise StudyStopped(
                f"In run {run.id}, {causes.sum()} of {asked} utterances are missing, most of them "
                f"{cause}. Read the replies with `swaylab export DIR calls`, and use another model "
                "or raise limits.max_missing."
            )
