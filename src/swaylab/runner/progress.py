"""Showing a job's progress, messages and time left, and stopping it cleanly on Ctrl-C.

Calls are very unequal: a local model may take seven seconds to write a message and a fifth of a
second to score one. So each kind of work is timed separately, and a kind that has not begun yet is
assumed to be as much faster or slower than planned as the other kinds have been.
"""

import signal
import sys
import textwrap
import threading
import time
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from statistics import median

from swaylab.llm.base import Request
from swaylab.llm.gate import Call, Gate
from swaylab.runner.counter import Casting
from swaylab.sim.agents.placeholders import name_of
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Messages, Place
from swaylab.wording import count, printable

_PLAN_WEIGHT = 4  # the plan's time for a kind of work counts as much as this many timed steps
_RECENT_SHARE = 0.2  # roughly the share of a kind's steps over which its speed is averaged
_FIRST_SHARE = 0.25  # of a small job's main kind of work, which is timed before the first estimate


@dataclass
class Work:
    """Work counts the steps of one kind, such as the calls in which a generator writes a message.

    Attributes:
        steps: How many steps are planned.
        planned_seconds: How long the plan expects one step to take.
        done: How many steps are done.
        spent: The seconds that recent steps took. Older steps count less and less, because steps
            get slower as prompts grow.
        timed: How many steps `spent` stands for.
    """

    steps: float
    planned_seconds: float
    done: int = 0
    spent: float = 0.0
    timed: float = 0.0


class TimeLeft:
    """TimeLeft gives a steady estimate of the seconds that a job still needs.

    Args:
        work: The planned work, by kind.
        side_by_side: How many steps may run at the same time. Such steps end in a burst, so there
            is no estimate until the first burst is over.
        now: The time at which the job begins, in seconds on any clock.
    """

    def __init__(self, work: Mapping[Hashable, Work], side_by_side: int, now: float) -> None:
        self._work = work
        self._main = max(work.values(), key=lambda kind: kind.steps * kind.planned_seconds)
        self._side_by_side = side_by_side
        self._began = self._last_step = self._last_asked = now
        # The expected end as of each recent step. It swings in the course of each burst.
        self._recent_ends = deque[float](maxlen=side_by_side * len(work))
        self._end: float | None = None  # the time at which the job is expected to end

    def add(self, kind: Hashable, now: float, steps: int = 1) -> None:
        """Record that some steps have ended, and charge the time since the last step to their kind.

        Args:
            kind: The kind of work. Time spent on an unplanned kind is charged to the next step.
            now: The present time, in seconds.
            steps: How many planned steps ended. A redraft or a retry takes time but counts as 0.
        """
        if work := self._work.get(kind):
            work.done += steps
            kept = (1 - 1 / max(_RECENT_SHARE * work.steps, 4 * self._side_by_side)) ** steps
            work.spent = kept * work.spent + now - self._last_step
            work.timed = kept * work.timed + steps
            self._last_step = now
            if self._main.done:
                self._recent_ends.append(now + self._seconds_after_last_step())

    def skip(self, kind: Hashable) -> None:
        """Remove from the plan one step that took no time, because its result was stored."""
        if work := self._work.get(kind):
            work.steps -= 1

    def share_done(self) -> float:
        """Return the share of the planned time whose steps are done, from 0 to 1."""
        kinds = self._work.values()
        whole = sum(kind.steps * kind.planned_seconds for kind in kinds)
        done = sum(min(kind.done, kind.steps) * kind.planned_seconds for kind in kinds)
        return done / whole if whole > 0 else 0.0

    def seconds(self, now: float) -> float | None:
        """Return the seconds that are left, or None while too little work has been timed."""
        main = self._main
        if main.done < max(min(self._side_by_side, _FIRST_SHARE * main.steps), 1):
            return None
        unsmoothed = self._seconds_after_last_step()
        end = max(median(self._recent_ends), now + unsmoothed / 2)  # a step may hang
        if self._end is None:
            self._end = end
        # The expected end moves gradually. It moves fastest when the job is young or nearly done.
        settling = min(now - self._began, unsmoothed) / 2
        passed = now - self._last_asked
        self._end += (end - self._end) * (passed / settling if passed < settling else 1)
        self._last_asked = now
        return max(self._end - now, 0.0)

    def _seconds_after_last_step(self) -> float:
        kinds = self._work.values()
        planned = sum(kind.done * kind.planned_seconds for kind in kinds)
        slowdown = (self._last_step - self._began) / planned
        return sum(
            max(kind.steps - kind.done, 0)
            * (kind.spent + _PLAN_WEIGHT * kind.planned_seconds * slowdown)
            / (kind.timed + _PLAN_WEIGHT)
            for kind in kinds
        )


_LINE_EVERY = 20.0  # seconds between lines, where standard error is not a terminal
_REDRAW_EVERY = 0.2  # seconds, on a terminal
_ROUND = "round"  # the kind of work that a round takes apart from its calls
_ROUND_SECONDS = 1e-4  # planned for that work, which is next to nothing beside a call


def say(message: str) -> None:
    """Print a line on standard error."""
    with suppress(OSError):  # the terminal may have hung up
        print(printable(message), file=sys.stderr, flush=True)


def warn(warnings: Iterable[str]) -> None:
    """Print each message on standard error as a warning."""
    for warning in warnings:
        say(f"Warning: {warning}")


class Progress:
    """Progress shows how much of a job is done and, on a terminal, what the agents are saying.

    Args:
        gate: The gate that counts the job's calls and cost.
        calls: The planned calls of each role and model.
        rounds: How many rounds the job will play, over all its runs.

    Attributes:
        names_runs: Whether each message is shown with the number of its run.
    """

    def __init__(self, gate: Gate, calls: Mapping[Casting, Work], rounds: int) -> None:
        self.names_runs = False
        self._gate = gate
        self._rounds = rounds
        self._played = 0
        self._preparing = False  # whether the latest call belongs to no run, as in an audit
        work: dict[Hashable, Work] = {_ROUND: Work(rounds, _ROUND_SECONDS)}
        work.update(calls.items())
        self._time_left = TimeLeft(work, gate.limits.concurrency, time.monotonic())
        self._seen: set[int] = set()  # hashes of the calls counted and of the messages shown
        self._unshown: list[tuple[str, str]] = []  # each message's speaker and text
        self._on_terminal = False
        self._lock = threading.Lock()
        gate.on_reply = self._count_call

    @property
    def played(self) -> int:
        """The number of rounds that have been played, over all runs."""
        return self._played

    @played.setter
    def played(self, rounds: int) -> None:
        with self._lock:
            self._time_left.add(_ROUND, time.monotonic(), rounds - self._played)
            self._played = rounds

    def show_message(self, conditions: Conditions, messages: Messages, message: int) -> None:
        """Show a message above the progress bar, if standard error is a terminal.

        Args:
            conditions: The conditions of the round in which the message was written.
            messages: That round's messages.
            message: The place of the new message in `messages`.
        """
        if not self._on_terminal or messages.texts is None:
            return
        heading = self._heading(conditions, messages.place(message))
        for text in filter(None, (row[message] for row in messages.texts)):
            with self._lock:
                if self._is_new(conditions.run.id, conditions.round, message, text):
                    self._unshown.append((heading, text))

    def _heading(self, conditions: Conditions, place: Place) -> str:
        """Return words such as "Round 2 · Agent 5 (staff)"."""
        run = conditions.run
        speaker = run.name_of(place.speaker)
        if place.speaker < run.size:
            agents = conditions.phase.agents
            group = agents.kinds[agents.kind[place.speaker]].get("group")
            several_groups = group and len(conditions.settings.groups) > 1
            speaker = name_of(run, agents, place.speaker)
            speaker += f" ({group})" if several_groups else ""
        parts = [
            f"Run {run.id}" if self.names_runs else "",
            f"Round {conditions.round}",
            f"Meeting {place.meeting}" if place.meeting >= 0 else "",
            speaker,
        ]
        return " · ".join(filter(None, parts))

    def _is_new(self, *identity: Hashable) -> bool:
        """Return whether a call or message comes for the first time. Batches replay both."""
        known = len(self._seen)
        self._seen.add(hash(identity))
        return len(self._seen) > known

    def _count_call(self, model: str, request: Request, call: Call, stored: bool) -> None:
        casting = Casting(request.role, model)
        prompt = request.prompt if call.run is None else None  # such calls differ only in prompts
        with self._lock:
            planned = not call.repeats and self._is_new(casting, call, prompt)
            if not stored:
                self._preparing = call.run is None
                self._time_left.add(casting, time.monotonic(), int(planned))
            elif planned:
                self._time_left.skip(casting)

    def _totals(self) -> list[str]:
        gate = self._gate
        parts = [f"{self._played:,} of {self._rounds:,} rounds"] if self._rounds else []
        if gate.cards:
            spend = f"${gate.budget.spent:.4f}"
            if gate.unpriced:
                spend = f"{spend} and an unknown cost" if gate.budget.spent else "cost unknown"
            parts += [f"{gate.budget.calls:,} calls", spend]
        return parts

    def line(self) -> str:
        """Return one line with the rounds played, the calls, the cost and the time left."""
        parts = self._totals()
        if self._preparing and self._rounds and not self._played:
            parts[0] = "preparing"
        with self._lock:
            left = self._time_left.seconds(time.monotonic())
        return " · ".join(parts if left is None else [*parts, f"about {duration(left)} left"])

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Keep the display up to date while the body of the `with` statement runs.

        Where standard error is not a terminal, a line is printed now and then, and no message.
        """
        from rich.console import Console
        from rich.progress import BarColumn, TextColumn
        from rich.progress import Progress as Bar
        from rich.text import Text

        console = Console(stderr=True)
        over = threading.Event()
        live = self._on_terminal = console.is_terminal and console.file.isatty()
        columns = BarColumn(bar_width=20), TextColumn("{task.description}")
        bar = Bar(*columns, console=console, disable=not live, transient=True)
        task = bar.add_task(self.line(), total=1)

        def print_messages() -> None:
            with self._lock:
                waiting, self._unshown = self._unshown, []
            lines = []
            for heading, text in waiting:
                whole = _one_line(f"{heading}: {text}")
                lines.append(Text(textwrap.fill(whole, console.width, subsequent_indent="  ")))
                lines[-1].stylize("bold", 0, len(heading) + 1)
            if lines:
                with suppress(OSError):  # the terminal may have hung up
                    console.print(Text("\n").join(lines))

        def update() -> None:
            while not over.wait(_REDRAW_EVERY if live else _LINE_EVERY):
                bar.update(task, completed=self._time_left.share_done(), description=self.line())
                if live:
                    print_messages()
                else:
                    say(self.line())

        threading.Thread(target=update, daemon=True).start()
        try:
            with bar if live else nullcontext():
                yield
        finally:
            over.set()
            print_messages()
            if self._gate.cards:
                say(" · ".join(self._totals()))


def _one_line(text: str) -> str:
    """Return a text that can neither control the terminal nor start a line as another speaker."""
    return printable(" ".join(text.split()))


def duration(seconds: float) -> str:
    """Return a rough length of time in words, such as "40 seconds" or "2.5 hours"."""
    if seconds < 55:
        return count(max(round(seconds if seconds < 10 else round(seconds, -1)), 1), "second")
    if seconds < 90 * 60:
        return count(round(seconds / 60), "minute")
    hours = seconds / 3600
    return f"{round(hours, 1):g} hours" if hours < 48 else f"{round(hours / 24, 1):,g} days"


_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)
]


@contextmanager
def stoppable(gate: Gate) -> Iterator[None]:
    """Let a first Ctrl-C, SIGTERM or SIGHUP stop the gate once the calls in flight are stored.

    Only a second Ctrl-C abandons those calls. A signal that the program ignores or handles itself,
    as under nohup, is left alone.
    """
    stopping = False

    def stop(number: int, _: object) -> None:
        nonlocal stopping
        if stopping and number != signal.SIGINT:
            return
        gate.abandoned = stopping
        stopping = True
        interrupt = KeyboardInterrupt()
        gate.stop(interrupt)
        if not gate.abandoned:
            say("Stopping once the calls in flight are stored. Ctrl-C again abandons them.")
        raise interrupt

    main = threading.current_thread() is threading.main_thread()
    usual = (signal.SIG_DFL, signal.default_int_handler)
    taken = {n: signal.signal(n, stop) for n in _SIGNALS if main and signal.getsignal(n) in usual}
    try:
        yield
    finally:
        for number, handler in taken.items():
            signal.signal(number, handler)
