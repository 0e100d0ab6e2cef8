"""The tables of who takes part: agents and edges."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from swaylab.dynamics.arrays import widened
from swaylab.dynamics.hearing import Hearing
from swaylab.engine.loop import Simulation
from swaylab.engine.schedule import Schedule
from swaylab.exposure.registry import exposure_of
from swaylab.networks.network import Network
from swaylab.population.agents import TRAITS
from swaylab.tables.columns import Columns
from swaylab.tables.view import View

_ROWS_AT_ONCE = 1_000_000


def agents(view: View) -> Iterator[Columns]:
    people, width, simulation = view.run.phases[-1].agents, view.run.width, Simulation(view.run)
    committed = simulation.begin(0).committed
    topic, agent, columns = view.grid(view.chosen)
    kinds = [*people.kinds, {"group": "broadcast", "mind": "broadcaster", "persona": ""}]
    kind = widened(people.kind, width, len(people.kinds))[agent]
    for key in ("group", "mind", "persona"):
        columns[key] = pl.Series([each[key] for each in kinds]).gather(kind)
    traits = {name: widened(people.trait(name), width, np.nan) for name in TRAITS}
    kappa = widened(people.trait("kappa"), width, np.inf)
    traits["kappa"] = np.where(committed & ~view.judged, np.inf, kappa)
    traits["start"] = simulation.views.prior
    for name, column in view.attributes.items():
        levels, codes = people.column(name)
        columns[column] = pl.Series([*levels, None], dtype=pl.String).gather(
            widened(codes, width, len(levels))[agent]
        )
    yield columns | {name: values[topic, agent] for name, values in traits.items()}


def edges(view: View) -> Iterator[Columns]:
    """One row for each span of rounds in which an edge keeps its weight."""
    schedule, exposure, last = Schedule(view.run), exposure_of(view.run), view.run.settings.rounds
    spans: list[tuple[int, Network]] = []
    for round_ in range(max(last, 1)):
        network = exposure.ties(schedule.at(round_))
        if not spans or network is not spans[-1][1]:
            spans.append((round_, network))
    ends = [start - 1 for start, _ in spans[1:]] + [last]
    pieces = (
        pl.DataFrame(
            {"source": sources.astype(np.int64), "target": targets, "weight": weights}
        ).with_columns(from_round=start, to_round=end)
        for (start, network), end in zip(spans, ends, strict=True)
        for ties in [Hearing(network.starts, network.speakers, network.weights)]
        for targets, sources, weights in map(ties.edges, ties.batches(view.chosen, _ROWS_AT_ONCE))
    )
    for rows in pieces if len(spans) == 1 else [_joined(pl.concat(pieces))]:
        if view.round is not None:
            rows = rows.filter(pl.col("from_round") <= view.round, pl.col("to_round") >= view.round)
        yield rows.to_dict() | {end: view.ids.gather(rows[end]) for end in ("source", "target")}


def _joined(edges: pl.DataFrame) -> pl.DataFrame:
    same = ("target", "source", "weight")
    broken = (
        (pl.col("from_round") != pl.col("to_round").shift() + 1)
        .fill_null(True)
        .cum_sum()
        .over(same)
    )
    spans = edges.with_columns(span=broken).group_by(*same, "span")
    return (
        spans.agg(pl.min("from_round"), pl.max("to_round")).drop("span").sort("from_round", *same)
    )
