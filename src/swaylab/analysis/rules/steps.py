"""Opinions and estimates as steps, each from one answer of an agent to its next."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from swaylab.analysis.rules.traces import Trace
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import average
from swaylab.numerics.arrays import Floats
from swaylab.numerics.stay_or_step import Frame

FROM = "from "  # begins the column of the pull from one class of speaker
_ON_THE_SCALE = 0.9  # of answers; the rest may lie between its points
_BANDS = 5


class Answers(NamedTuple):
    """Some traces' steps, on the scale from 0 to 1 or in their topics' frames."""

    # With each step's trace, agent, topic, `x`, `after`, the agent's `first` answer, its last
    # `change`, and the gaps from x to what it `heard` and to the `sample`'s mean.
    steps: pl.DataFrame
    told: Floats  # beside `firsts`, the view that each agent was given
    firsts: Floats
    frames: dict[str, Frame]


def answers_of(traces: Sequence[Trace], frames: Mapping[str, Frame] = {}) -> Answers:
    """An estimate's frame comes from its first answers, unless it is among `frames`."""
    frames = dict(frames)
    tables = []
    openings = []
    for topic, places in grouped(range(len(traces)), lambda at: traces[at].topic).items():
        same = [traces[at] for at in places]
        if same[0].rows[0].estimate and topic not in frames:
            frames[topic] = Frame.of(np.concatenate([each.answers[0, 0] for each in same]))
        placed = frames[topic].placed if topic in frames else np.asarray
        rounds = range(max(len(each.answers) for each in same))
        means = [
            average(np.concatenate([t.answers[at, 0] for t in same if at < len(t.answers)]))
            for at in rounds
        ]
        sample = placed(np.array(means))
        for place, trace in zip(places, same, strict=True):
            x = placed(trace.answers[:, 0])
            pulls = {"heard": placed(trace.heard[:, 0]) - x}
            pulls["sample"] = sample[: len(x), None] - x + 0 * pulls["heard"]
            for name, (share, mean) in trace.by_speaker.items():
                pulls[FROM + name] = share * (placed(mean) - x)
            steps, first = _steps(trace, x, pulls)
            tables.append(steps.with_columns(trace=place, run=trace.run.id, topic=pl.lit(topic)))
            counted = trace.free[0] & ~np.isnan(first)
            openings.append([placed(trace.told[0])[counted], first[counted]])
    steps = pl.concat(tables, how="diagonal").sort("run", "agent", maintain_order=True)
    told, firsts = np.concatenate(openings, axis=1)
    return Answers(steps, told, firsts, frames)


def _steps(trace: Trace, x: Floats, pulls: Mapping[str, Floats]) -> tuple[pl.DataFrame, Floats]:
    """With each agent's first answer. Between two meetings, a step waits for the next answer."""
    agents = np.arange(x.shape[1])
    since = np.full(len(agents), -1)  # the round of the answer from which a step is open
    first = np.full(len(agents), np.nan)
    change = first.copy()
    parts = []
    for round_, answers in enumerate(x):
        answered = ~np.isnan(answers)
        first = np.where(np.isnan(first), answers, first)
        ends = agents[answered & (since >= 0) & trace.free[round_]]
        at = (since[ends], ends)
        columns = {"x": x[at], "after": answers[ends], "first": first[ends], "change": change[ends]}
        parts.append({"agent": ends, **columns, **{name: gap[at] for name, gap in pulls.items()}})
        change[ends] = answers[ends] - x[at]
        listened = ~np.isnan(pulls["heard"][round_]) | ~trace.meets[round_]
        since[answered | listened | ~trace.free[round_]] = -1
        since[answered & listened & trace.free[round_]] = round_
    joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    return pl.DataFrame(joined), first


def points_of(answers: Floats, span: float) -> int | None:
    """The steps of the scale on which answers were given, if they were. `span` is a table's own."""
    values, times = np.unique(answers, return_counts=True)

    def share_on(points: float) -> float:
        return times[np.abs(values * points - np.rint(values * points)) < 1e-6].sum() / times.sum()

    if 1 < span <= 1000 and span % 1 == 0 and share_on(span) >= _ON_THE_SCALE:
        return int(span)
    return next((points for points in (*range(1, 21), 100) if share_on(points) == 1), None)


def situations_of(steps: pl.DataFrame) -> list[str]:
    """In which fifth of the scale each agent stood, and what it heard."""

    def band(values: pl.Expr) -> pl.Expr:
        return ((values.fill_nan(None) * _BANDS).floor().clip(0, _BANDS - 1) + 1).cast(int)

    heard = band(pl.col("x") + pl.col("heard")).cast(str).fill_null("nobody")
    return (
        steps.select(pl.format("at {}, hearing {}", band(pl.col("x")), heard)).to_series().to_list()
    )
