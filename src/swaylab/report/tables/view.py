"""One run, as a table or the page looks at it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from swaylab.numerics.arrays import Ints, widened
from swaylab.numerics.network import id_column
from swaylab.report.tables.columns import Columns
from swaylab.runner.store.journal import Journal
from swaylab.sim.minds.named import judged
from swaylab.sim.records import Run


def or_null(numbers: Ints) -> pl.Series:
    """Negative numbers stand for none."""
    return pl.Series(numbers).cast(pl.UInt32, strict=False)


@dataclass
class View:
    """One run, with the filters that apply to it."""

    journal: Journal
    run: Run
    round: int | None
    agent: str | None
    attributes: Mapping[str, str] = field(default_factory=dict)  # the column that each is given
    parameters: Mapping[str, str] = field(default_factory=dict)  # the same, of further ones

    def __post_init__(self) -> None:
        run = self.run
        agents = self.run.phases[0].agents
        names = agents.ids
        if run.broadcasters:
            names = [*agents.names(), *map(run.name_of, range(run.size, run.width))]
        self.ids = id_column(names, run.size)
        self.topics = pl.Series([topic.name for topic in run.topics])
        self.discussed = pl.Series([row.topic for row in run.topics])
        self.options = pl.Series([row.option for row in run.topics], dtype=pl.String)
        self.arguments = pl.Series([each.name for each in run.arguments], dtype=pl.String)
        self.judged = widened(judged(agents), run.width, False)
        self.played = self.journal.played(run.id)
        self.rounds = [r for r in range(self.played) if self.round in (None, r)]
        self.chosen: Ints = np.arange(run.width)
        if self.agent is not None:
            self.chosen = np.flatnonzero(self.ids.cast(pl.String) == self.agent)

    @staticmethod
    def named(names: pl.Series, numbers: Ints | None) -> pl.Series | None:
        """The names at these positions, and none at a negative one."""
        return None if numbers is None else names.gather(or_null(numbers))

    def grid(self, agents: Ints) -> tuple[Ints, Ints, Columns]:
        """Every topic of each agent."""
        topic = np.tile(np.arange(len(self.topics)), len(agents))
        agent = np.repeat(agents, len(self.topics))
        return topic, agent, {"agent": self.ids.gather(agent)} | self.about(topic)

    def about(self, rows: Ints) -> Columns:
        """The topic and option of each of these rows."""
        return {"topic": self.discussed.gather(rows), "option": self.options.gather(rows)}
