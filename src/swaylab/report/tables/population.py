"""The tables of who takes part in a run and what they know: agents, edges, arguments and
knowledge.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import polars as pl

from swaylab.analysis.section import grouped
from swaylab.numerics.arrays import Flags, Ints, widened
from swaylab.numerics.network import Hearing, Network
from swaylab.report.tables.view import FLOAT, INT, Columns, View
from swaylab.runner.replay import Learning
from swaylab.sim.active import annotations_of
from swaylab.sim.exposures.chain import Exposures
from swaylab.sim.log import Messages, RoundRecord
from swaylab.sim.loop import Simulation
from swaylab.sim.schedule import Schedule
from swaylab.spec.keys import label

_ROWS_AT_ONCE = 1_000_000
_TRAITS = ("kappa", "self_weight", "bound", "bias", "uptake", "memory")  # every table has these
NOT_PARAMETERS = {  # of a kind of agent
    *("group", "mind", "persona", "generator"),
    *("weighted", "confederate", "has_view", "openings"),
}


def agents(view: View) -> Iterator[Columns]:
    """Yield a row for each speaker and topic."""
    people = view.run.phases[-1].agents
    width = view.run.width
    simulation = Simulation(view.run)
    committed = simulation.begin(0).committed
    topic, agent, columns = view.grid(view.chosen)
    kinds = [*people.kinds, {"group": "broadcast", "mind": "broadcaster", "persona": ""}]
    kind = widened(people.kind, width, len(people.kinds))[agent]
    for key in ("group", "mind", "persona"):
        columns[key] = pl.Series([each[key] for each in kinds]).gather(kind)
    traits = {name: widened(people.trait(name), width, np.nan) for name in _TRAITS}
    kappa = widened(people.trait("kappa"), width, np.inf)
    traits["kappa"] = np.where(committed & ~view.judged, np.inf, kappa)
    viewless = widened(view.run.phases[0].viewless, width, False)
    traits["start"] = np.where(viewless, np.nan, simulation.state.prior)
    columns["confederate"] = widened(people.confederates, width, True)[agent]
    columns["treated"] = _treated(view).gather(agent)
    for name, column in view.parameters.items():
        if name in people.traits or name == "conformity":
            values = people.trait(name)
            if name == "conformity":
                values = np.where(view.judged[: people.size], np.nan, np.nan_to_num(values))
            traits[column] = widened(values, width, np.nan)
        else:
            cells = [None if each.get(name) is None else label(each[name]) for each in kinds]
            columns[column] = pl.Series(cells, dtype=pl.String).gather(kind)
    for name, column in view.attributes.items():
        levels, codes = people.column(name)
        columns[column] = pl.Series([*levels, None], dtype=pl.String).gather(
            widened(codes, width, len(levels))[agent]
        )
    yield columns | {name: values[topic, agent] for name, values in traits.items()}


def _treated(view: View) -> pl.Series:
    """Return, for each speaker, the names of the interventions that touched it."""
    names = pl.repeat(None, view.run.width, dtype=pl.String, eager=True)
    touched = grouped((m for m in annotations_of(view.run) if not m.is_fork), lambda m: m.name)
    for name, marks in touched.items():
        agents = np.unique(np.concatenate([mark.touched for mark in marks]))
        agents = agents[agents < view.run.size]
        names.scatter(agents, (names.gather(agents) + f", {name}").fill_null(name))
    return names


def edges(view: View) -> Iterator[Columns]:
    """Yield a row for each span of rounds in which an edge keeps its weight."""
    changes = _changes(view)
    (_, first), *others = islice(changes, 2)
    last = view.run.settings.rounds
    if tied := _ties_of_world(view):
        pieces = [_tied_spans(view, first, tied)]
    elif others:
        pieces = [_spans(view, chain([(0, first), *others], changes))]
    else:
        pieces = (
            _rows(first, some).with_columns(from_round=0, to_round=last)
            for some in _batches(view, first)
        )  # type: ignore[assignment]
    for rows in pieces:
        if view.round is not None:
            rows = rows.filter(pl.col("from_round") <= view.round, pl.col("to_round") >= view.round)
        yield rows.to_dict() | {end: view.ids.gather(rows[end]) for end in ("source", "target")}


def _ties_of_world(view: View) -> list[list[int]]:
    """Return each change that the run's world made: its round, listener, speaker, and if tied."""
    rounds = range(view.played if view.run.settings.world else 0)
    stored = ((round_, view.journal.round(view.run.id, round_).ties) for round_ in rounds)
    return [[round_, *row] for round_, ties in stored if ties is not None for row in ties.tolist()]


def _tied_spans(view: View, first: Network, changes: list[list[int]]) -> pl.DataFrame:
    """Return the spans of the first network's edges, and of those that a world made."""
    standing = {(s, t): (weight, 0) for s, t, weight in _rows(first, view.chosen).rows()}
    chosen = set(view.chosen.tolist())
    rows = []
    for round_, target, source, tied in changes:
        if tied and target in chosen:
            standing.setdefault((source, target), (1.0, round_ + 1))
        elif (source, target) in standing:
            rows.append((source, target, *standing.pop((source, target)), round_))
    rows += [(*edge, *span, view.run.settings.rounds) for edge, span in standing.items()]
    schema = {"source": INT, "target": INT, "weight": FLOAT, "from_round": INT, "to_round": INT}
    return pl.DataFrame(rows, schema, orient="row").sort("target", "source", "from_round")


def _changes(view: View) -> Iterator[tuple[int, Network]]:
    """Yield each network of a run with its first round. Only rewiring needs stored rounds."""
    run = view.run
    before = None
    schedule = Schedule(run)
    exposures = Exposures(run, {}, {})
    rewired = exposures.taking("rewire")
    silent = RoundRecord.of(Messages(np.empty((0, 0))))
    for round_ in range(max(run.settings.rounds + rewired, 1)):
        said = view.journal.round(run.id, round_) if rewired and round_ < view.played else silent
        conditions = exposures.meet(schedule.at(round_), said)
        for turn in said.messages.turns():
            exposures.deliver(conditions, said, turn)
        ties = exposures.close_round(conditions, said).delivery.ties
        if ties is not before:
            before = ties
            yield round_, ties


def _batches(view: View, network: Network) -> list[Ints]:
    return Hearing(network.starts, None, None).batches(view.chosen, _ROWS_AT_ONCE)


def _rows(network: Network, listeners: Ints) -> pl.DataFrame:
    targets, sources, weights = Hearing(network.starts, network.speakers, network.weights).edges(
        listeners
    )
    return pl.DataFrame({"source": sources.astype(np.int64), "target": targets, "weight": weights})


def _spans(view: View, changes: Iterable[tuple[int, Network]]) -> pl.DataFrame:
    same = ["target", "source", "weight"]
    ended = list[pl.DataFrame]()
    standing = None
    for round_, network in changes:
        now = _rows(network, view.chosen)
        if standing is not None:
            ended.append(standing.join(now, same, "anti").with_columns(to_round=round_ - 1))
            now = now.join(standing, same, "left")
        standing = now.with_columns(
            from_round=pl.col("from_round").fill_null(round_) if ended else 0
        )
    assert standing is not None
    ended.append(standing.with_columns(to_round=view.run.settings.rounds))
    return pl.concat(ended).sort("from_round", *same)


def arguments(view: View) -> Iterator[Columns]:
    """Yield a row for each argument. Its side is the study's, even in a run that swaps sides."""
    listed = view.run.arguments
    swapped = view.run.control == "swapped"
    if listed:
        yield {
            "name": view.arguments,
            "text": pl.Series([each.text or None for each in listed]),
            "side": pl.Series(
                [
                    view.options[a.row] or ("for" if (a.side > 0) != swapped else "against")
                    for a in listed
                ]
            ),
            "topic": view.discussed.gather([each.topic for each in listed]),
            "strength": np.array([each.strength for each in listed]),
        }


def knowledge(view: View) -> Iterator[Columns]:
    """Yield a row for each span of rounds in which an agent knows an argument."""
    if not (view.run.arguments and view.played):
        return
    agents = view.chosen[view.chosen < view.run.size]
    since = source = np.full((len(agents), len(view.arguments)), -1)

    def spans(ended: Flags, last: int) -> Columns:
        if view.round is not None:
            ended = ended & (since <= view.round) & (view.round <= last)
        agent, argument = np.nonzero(ended & (since >= 0))
        return {
            "agent": view.ids.gather(agents[agent]),
            "argument": view.arguments.gather(argument),
            "from_round": since[agent, argument],
            "to_round": last,
            "source": view.named(view.ids, source[agent, argument]),
        }

    for played, known in Learning(view.journal, view.run).knowledge(agents):
        now_since, now_source = (each[agents] for each in known.known())
        yield spans(now_since != since, played.conditions.round - 1)
        since, source = now_since, now_source
    yield spans(since >= 0, view.played - 1)
