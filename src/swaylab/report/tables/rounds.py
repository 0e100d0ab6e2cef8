"""The tables of what happened in each round: opinions, words, answers, deliveries and events."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Ints
from swaylab.report.tables.columns import Columns
from swaylab.report.tables.view import View, or_null
from swaylab.runner.replay import Learning, Replay, texts
from swaylab.sim.records import Response
from swaylab.sim.schedule import Schedule

_ROWS_AT_ONCE = 1_000_000


def opinions(view: View) -> Iterator[Columns]:
    """A row for each round, agent and topic."""
    topic, agent, columns = view.grid(view.chosen[view.chosen < view.run.size])
    for round_ in view.rounds:
        opinion = view.journal.round(view.run.id, round_).opinion
        yield columns | {"round": round_, "opinion": opinion[topic, agent]}


def utterances(view: View) -> Iterator[Columns]:
    """A row for each thing said, and each topic that it was read for."""
    words = pl.Series([status.word for status in Status])
    schedule = Schedule(view.run)
    for round_ in view.rounds:
        conditions = schedule.at(round_)
        record = view.journal.round(view.run.id, round_).utterances
        status = record.statuses()
        status = np.where(
            record.missing(view.judged) & (status == Status.OK), Status.UNREADABLE, status
        )
        columns = view.chosen
        if record.speaker is not None:
            columns = np.flatnonzero(np.isin(record.speaker[0], view.chosen))
        topic = np.tile(np.arange(len(view.topics)), len(columns))
        column = np.repeat(columns, len(view.topics))
        spoke = status[topic, column] != Status.SILENT
        at = topic, column = topic[spoke], column[spoke]
        agent = record.speakers(column)

        def values(array: np.ndarray | None, at: tuple[Ints, Ints] = at) -> np.ndarray | None:
            return None if array is None else array[at]

        meeting = None if record.meeting is None else record.meeting[0, column]
        yield {
            "round": round_,
            "agent": view.ids.gather(agent),
            **view.about(topic),
            "text": pl.Series(texts(view.journal, conditions, record, *at), dtype=pl.String),
            "belief": record.opinion[at],
            "stance": None
            if record.stance is None
            else pl.Series(record.stance[at] + 1).replace(0, None),
            "raw_evidence": values(record.evidence if record.raw is None else record.raw),
            "evidence": values(record.evidence),
            "self_report": values(record.self_report),
            "status": words.gather(status[at]),
            "reply_to": view.named(view.ids, values(record.reply_to)),
            "argument": view.named(view.arguments, values(record.argument)),
            "argument_read": view.named(view.arguments, values(record.argument_read)),
            "drafts": None if record.drafts is None else or_null(record.drafts[at]),
            "meeting": None if meeting is None else or_null(meeting),
            "expressed": np.where(view.judged[agent], np.nan, record.meant[at]),
            "turn": None
            if record.turn is None or meeting is None
            else or_null(np.where(meeting < 0, -1, record.turn[0, column])),
            "payoff": values(record.payoff),
        }


def answers(view: View) -> Iterator[Columns]:
    """A row for each answer to a question."""
    chosen = set(view.chosen.tolist())
    for round_ in view.rounds:
        given = [a for a in view.journal.round(view.run.id, round_).answers if a.agent in chosen]
        if not given:
            continue
        question, agent, topic, status, answer, value, _, meeting, turn = zip(*given, strict=True)
        yield {
            "round": round_,
            "agent": view.ids.gather(list(agent)),
            "question": pl.Series(question),
            "answer": pl.Series(answer, dtype=pl.String),
            "value": np.array(value, float),
            "status": pl.Series([Status(each).word for each in status]),
            "topic": view.discussed.gather(list(topic)),
            "probability": np.array([_probability(view, round_, each) for each in given]),
            "meeting": or_null(np.array(meeting)),
            "turn": or_null(np.array(turn)),
        }


def _probability(view: View, round_: int, response: Response) -> float:
    """That of the choice which was made."""
    phase = next(phase for phase in view.run.phases[::-1] if phase.start <= round_)
    choices = phase.settings.questions[response.question].choices or []
    return response.shares[choices.index(response.answer)] if response.answer in choices else np.nan


def notes(view: View) -> Iterator[Columns]:
    """A row for each rewriting of an agent's notes; of a host's, for each guest."""
    chosen = set(view.chosen.tolist())
    for round_ in view.rounds:
        rows = [
            (agent, topic, guest, text)
            for agent, topic, guests, text in view.journal.round(view.run.id, round_).notes
            if agent in chosen
            for guest in guests or [-1]
        ]
        if rows:
            agent, topic, guest, text = map(list, zip(*rows, strict=True))
            yield {
                "round": round_,
                "agent": view.ids.gather(agent),
                "topic": view.discussed.gather(topic),
                "guest": view.named(view.ids, np.array(guest)),
                "text": pl.Series(text),
            }


def heard(view: View) -> Iterator[Columns]:
    """A row for each delivery."""
    for played, _ in Learning(view.journal, view.run).knowledge(view.chosen[:0]):
        conditions = played.conditions
        if view.round in (None, conditions.round) and not conditions.final:
            _, said, delivery = played.by_utterance
            spoke = np.isin(said.statuses(), (Status.OK, Status.NOT_ADDRESSED)).sum(axis=0) > 0
            for some in delivery.hearing.batches(view.chosen, _ROWS_AT_ONCE):
                listener, column, _ = delivery.hearing.edges(some)
                ends = {
                    "listener": listener[spoke[column]],
                    "speaker": said.speakers(column[spoke[column]]),
                }
                yield {"round": conditions.round} | {
                    end: view.ids.gather(at) for end, at in ends.items()
                }


def events(view: View) -> Iterator[Columns]:
    """A row for each step that a listener took."""
    for steps in Replay(view.journal, view.run).steps(view.chosen[view.chosen < view.run.size]):
        if view.round is not None and steps.round > view.round:
            return
        if view.round in (None, steps.round):
            listener = steps.indices("listener")
            yield (
                {
                    "round": steps.round,
                    "step": np.arange(len(listener)) - listener.searchsorted(listener),
                }
                | {name: view.ids.gather(steps.indices(name)) for name in ("listener", "speaker")}
                | view.about(steps.indices("topic"))
                | {"via": view.discussed.gather(steps.indices("via"))}
                | {name: steps.columns[name] for name in ("evidence", "weight", "before", "after")}
            )
