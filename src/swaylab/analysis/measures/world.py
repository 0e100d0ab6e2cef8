"""Reading what happened in a run's world: its measures, its actions and its state by round."""

from collections.abc import Iterable, Mapping

import numpy as np
import polars as pl

from swaylab.analysis.measures.measured import RunMeasures, WorldSummary
from swaylab.llm.speech.replies import Status
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import INVALID, counted_in, world_of

RANDOM = "random"  # the control in which every agent chooses at random
_NUMBERS = ("asked", "amount", "payoff", "stated")
_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("run", "round", "agent"), pl.Int64()),
        **dict.fromkeys(("name", "group", "action"), pl.String()),
        **dict.fromkeys(("counted", "ok"), pl.Boolean()),
        **dict.fromkeys(_NUMBERS, pl.Float64()),
    }
)


def studied(journal: Journal) -> list[Entry]:
    """Return a folder's runs without the random control, unless the folder has no other runs."""
    entries = journal.entries()
    return [entry for entry in entries if entry.control != RANDOM] or entries


def summary_of(run: Run, measured: Mapping[str, float]) -> WorldSummary | None:
    """Return the summary of a run's world, or None if the run has no world.

    Args:
        run: The run.
        measured: The world's stored measures, which an unfinished run lacks.
    """
    world = world_of(run.settings)
    if not (run.settings.world and world):
        return None
    names = dict.fromkeys([*world.outcomes_in(run.settings), *measured])
    agents = run.phases[0].agents
    counted = counted_in(run)
    groups = dict.fromkeys(agents.kinds[kind]["group"] for kind in np.unique(agents.kind[counted]))
    own = tuple(name for name in names if name != INVALID)
    return WorldSummary(own, int(counted.sum()), tuple(groups))


def actions_in(journal: Journal, runs: Iterable[RunMeasures]) -> pl.DataFrame:
    """Return a row for each action of some runs, in which a missing number is null.

    The column `ok` says whether the agent's reply could be read, and `counted` whether the agent
    counts in the outcomes.
    """
    frames = [pl.DataFrame(schema=_SCHEMA)]
    for measured in runs:
        run = journal.load(measured.entry)
        rounds = {n: journal.round(run.id, n).actions for n in range(len(measured.means))}
        rounds = {number: stored for number, stored in rounds.items() if stored}
        if not rounds:
            continue
        stored = list(rounds.values())
        sizes = [len(each["agent"]) for each in stored]
        agent = np.concatenate([each["agent"] for each in stored])
        numbers = {
            name: np.concatenate([e.get(name, np.full(len(e["agent"]), np.nan)) for e in stored])
            for name in _NUMBERS
        }
        groups = run.phases[0].agents.values("group")
        columns = {
            "run": np.full(len(agent), run.id),
            "round": np.repeat(list(rounds), sizes),
            "agent": agent,
            "name": list(map(run.shown_as, agent.tolist())),
            "group": [groups[each] for each in agent.tolist()],
            "action": [each["names"][code] for each in stored for code in each["action"].tolist()],
            "counted": counted_in(run)[agent],
            "ok": np.concatenate([each["status"] for each in stored]) == Status.OK,
        }
        frames.append(pl.DataFrame(columns | numbers, schema=_SCHEMA, nan_to_null=True))
    return pl.concat(frames)
