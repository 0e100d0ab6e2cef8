"""The tables of what happened in each round: opinions, utterances, deliveries and events."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Ints
from swaylab.report.tables.columns import Columns
from swaylab.report.tables.view import View, or_null
from swaylab.runner.replay import Learning, Replay, texts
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
        record = view.journal.round(view.run.id, round_)
        status = record.statuses()
        status = np.where(
            record.missing(view.judged) & (status == Status.OK), Status.UNREADABLE, status
        )
        topic, agent, _ = view.grid(view.chosen)
        spoke = status[topic, agent] != Status.SILENT
        at = topic, agent = topic[spoke], agent[spoke]

        def values(array: np.ndarray | None, at: tuple[Ints, Ints] = at) -> np.ndarray | None:
            return None if array is None else array[at]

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
            "meeting": None if record.meeting is None else or_null(record.meeting[0, agent]),
            "expressed": np.where(view.judged[agent], np.nan, record.meant[at]),
        }


def heard(view: View) -> Iterator[Columns]:
    """A row for each delivery."""
    for (conditions, said, delivery), _ in Learning(view.journal, view.run).knowledge(
        view.chosen[:0]
    ):
        if view.round in (None, conditions.round) and not conditions.final:
            spoke = np.isin(said.statuses(), (Status.OK, Status.NOT_ADDRESSED)).sum(axis=0) > 0
            for some in delivery.hearing.batches(view.chosen, _ROWS_AT_ONCE):
                listener, speaker, _ = delivery.hearing.edges(some)
                ends = {"listener": listener[spoke[speaker]], "speaker": speaker[spoke[speaker]]}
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
                | {"via": view.questions.gather(steps.indices("via"))}
                | {name: steps.columns[name] for name in ("evidence", "weight", "before", "after")}
            )
