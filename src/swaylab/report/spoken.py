"""Copying a run's message log for the page's explorer, with who got each message.

What agents wrote or answered in private is collected here too.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.llm.speech.reader import DEBUNKED
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Ints
from swaylab.report.tables.view import View
from swaylab.report.values import Axis, Columns
from swaylab.report.worlds import Page
from swaylab.runner.replay import texts
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Messages, Response, RoundRecord, RoundResult, message_ids
from swaylab.spec.topics import blocks

IDS_PER_ROUND = int(message_ids(1, np.array(0)))
_LEANINGS = ("wholly", "strongly", "mildly", "leaning")
_STANCES = (
    *(f"{leaning} against" for leaning in _LEANINGS),
    "torn",
    *(f"{leaning} for" for leaning in reversed(_LEANINGS)),
)
_FAILURES = {
    Status.REFUSED: "the model refused",
    Status.EMPTY: "the reply was empty",
    Status.UNREADABLE: "the reply could not be read",
    Status.CUT_OFF: "the reply was cut off",
}


class Spoken:
    """Spoken collects the messages that the page holds, with a row for each message and topic.

    Args:
        view: The run.
        page: The page that is being built.
    """

    def __init__(self, view: View, page: Page) -> None:
        self._view = view
        self._page = page
        self._blocks = blocks(view.run.topics)
        self._held: set[int] = set()  # the ids of the messages that have their rows
        self._messages = Columns()
        self._private = Columns()
        self._coders: dict[str, Axis] = {}
        # A listener often hears the same speakers in each round, so equal lists are held once.
        self._lists: dict[tuple[int, ...], int] = {}
        self._heard: dict[int, list[int]] = {}  # by round, the number of each listener's list

    def add_said(self, conditions: Conditions, record: RoundRecord) -> None:
        """Add what the drawn agents and the broadcasters said in a round, in public or not."""
        run, messages = self._view.run, record.messages
        # Bare numbers are held only where someone heard them, or where they make a thread.
        listed = messages.texts or messages.pool or messages.reply_to is not None
        speakers = np.append(self._page.agents[: None if listed else 0], range(run.size, run.width))
        self.add_messages(conditions, record, messages.written_by(speakers.astype(np.int64)))
        drawn = set(self._page.agents.tolist())
        for agent, row, guests, text in record.notes:
            if agent in drawn:
                self._add_private("note", conditions.round, agent, row, text, guests=guests)
        for agent, row, status, text in record.statements:
            if agent in drawn:
                problem = _FAILURES.get(Status(status))
                self._add_private("statement", conditions.round, agent, row, text, problem)

    def _add_private(
        self,
        kind: str,
        round_: int,
        agent: int,
        row: int,
        text: str,
        problem: str | None = None,
        guests: Sequence[int] = (),
    ) -> None:
        self._private.add(
            kind=kind,
            round=round_,
            by=self._page.member(agent),
            topic=[rows.start for rows in self._blocks].index(row),
            text=self._page.text(text),
            problem=problem,
            guests=list(map(self._page.member, guests)),
        )

    def add_heard(self, played: RoundResult, listeners: Ints) -> None:
        """Add the messages that were sent to each listener. Ids count from the round's first."""
        round_ = played.conditions.round
        listener, places, _ = played.delivery.to(listeners)
        shown = played.delivery.shown
        record = played.said if shown is None else RoundRecord.of(shown)
        self.add_messages(played.conditions, record, np.unique(places))
        ids = played.messages.ids(round_)[places] - round_ * IDS_PER_ROUND
        parts = np.split(ids, listener.searchsorted(listeners[1:]))
        self._heard[round_] = [
            self._lists.setdefault(tuple(part.tolist()), len(self._lists)) for part in parts
        ]

    def add_messages(self, conditions: Conditions, record: RoundRecord, places: Ints) -> None:
        """Add those of a round's messages that the page does not hold yet.

        Args:
            conditions: The round's number and settings.
            record: What was said in the round.
            places: The places of the messages in the round's log.
        """
        messages = record.messages
        ids = messages.ids(conditions.round)
        places = places[[each not in self._held for each in ids[places].tolist()]]
        if not len(places):
            return
        self._held.update(ids[places].tolist())
        statuses = messages.statuses()[:, places]
        # A message may be read on every topic, but is listed only under those that it is about.
        meant = True if messages.stance is None else messages.stance[:, places] >= 0
        elsewhere = (statuses == Status.NOT_ADDRESSED) & ~np.asarray(meant)
        belongs = (statuses != Status.SILENT) & ~(elsewhere & ~elsewhere.all(axis=0))
        for topic, rows in enumerate(self._blocks):
            some = places[belongs[rows].any(axis=0)]
            self._messages.extend(
                len(some),
                id=ids[some].tolist(),
                topic=topic,
                by=list(map(self._page.member, messages.speakers(some).tolist())),
                meeting=_whole(messages.meeting, some),
                turn=_whole(messages.turn, some),
                **self._contents(conditions, record, topic, some),
            )

    def _contents(
        self, conditions: Conditions, record: RoundRecord, topic: int, places: Ints
    ) -> dict[str, Any]:
        """Return the columns that say what some messages hold on one topic."""
        view, messages = self._view, record.messages
        rows, axis = self._blocks[topic], self._page.axes[topic]

        def highest(array: Ints | None) -> list[int | None]:
            return _whole(None if array is None else array[rows].max(axis=0), places)

        by_row = [
            texts(view.journal, conditions, messages, np.full(len(places), row), places)
            for row in range(rows.start, rows.stop)
        ]
        words = [next(filter(None, same), None) for same in zip(*by_row, strict=True)]
        speakers = messages.speakers(places)
        numeric = ~view.judged[speakers]
        scored = ~numeric
        if record.unjudged is not None:
            scored &= ~record.unjudged[rows.start, speakers]
        opinion = messages.opinion[rows, places]
        evidence = np.nan if messages.evidence is None else messages.evidence[rows, places]
        read = np.where(scored & ~np.isnan(opinion), opinion, evidence)
        # Where agents pass numbers to each other, a belief would only repeat what was read.
        differs = (opinion != read).any(axis=0) | np.array(words, object).astype(bool)
        unread = scored & np.isnan(opinion[0])
        fates = list(self._fates(messages, rows, places, unread.tolist()))
        payoffs = None if messages.payoff is None else messages.payoff[rows.start, places].tolist()
        return {
            "text": list(map(self._page.text, words)),
            "delivered": [int(delivered) for delivered, _ in fates],
            "problem": [problem for _, problem in fates],
            "belief": axis.values(np.where(numeric & differs, opinion, np.nan)),
            "read": axis.values(read),
            "stance": [None if at is None else _STANCES[at] for at in highest(messages.stance)],
            "parent": highest(messages.parents(conditions.round)),
            "argument": highest(messages.argument_read),
            "payoff": payoffs,
            "codes": list(map(self._codes(conditions, record, rows.start), places.tolist())),
        }

    def _fates(
        self, messages: Messages, rows: slice, places: Ints, unread: list[bool]
    ) -> Iterator[tuple[bool, str | None]]:
        """Yield whether each message reached its listeners, and words for what went wrong."""
        imported = self._view.run.settings.imported
        statuses = messages.statuses()[rows, places].max(axis=0).tolist()
        for place, status, is_unread in zip(places.tolist(), statuses, unread, strict=True):
            read = messages.argument_read
            if status in _FAILURES and not imported:
                yield False, f"not delivered: {_FAILURES[status]}"
            elif read is not None and read[rows.start, place] == DEBUNKED:
                yield False, "not delivered: it makes a debunked argument"
            elif imported:
                yield True, None
            elif status == Status.NOT_ADDRESSED:
                yield True, "not about this topic"
            else:
                yield True, "no opinion could be read in it" if is_unread else None

    def _codes(
        self, conditions: Conditions, record: RoundRecord, row: int
    ) -> Callable[[int], str | None]:
        """Return a function that gives the answers to the questions about a message, in words."""
        questions = conditions.settings.questions
        about = (a for a in record.answers if a.topic == row and not questions[a.question].private)
        by_message = grouped(about, lambda each: (each.agent, each.meeting, max(each.turn, 0)))

        def worded(code: Response) -> str:
            axis = Axis.of_question(code.question, questions[code.question], conditions.topics[row])
            self._coders[code.question] = axis
            scale = f" ({axis.meaning})" if axis.meaning and code.answer else ""
            return f"{code.question}: {code.answer or Status(code.status).word}{scale}"

        def codes_of(place: int) -> str | None:
            speaker, meeting, turn = record.messages.place(place)
            codes = by_message.get((speaker, meeting, turn if meeting >= 0 else 0), ())
            return "; ".join(map(worded, codes))

        return codes_of if by_message else lambda _: None

    def data(self) -> dict[str, Any]:
        """Return all that was collected, as JSON values."""
        return {
            "messages": self._messages.data(),
            "private": self._private.data(),
            "heard": self._heard,
            "lists": list(self._lists),
            "coders": [[name, self._page.text(a.question)] for name, a in self._coders.items()],
        }


def _whole(numbers: Ints | None, places: Ints) -> list[int | None]:
    """Return the whole numbers at some places, with None where the log says "none"."""
    found = [-1] * len(places) if numbers is None else numbers[places].tolist()
    return [None if number < 0 else number for number in found]
