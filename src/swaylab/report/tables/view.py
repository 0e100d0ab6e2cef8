"""The columns of each table, and the view of one run from which a table or the page is made."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from swaylab.numerics.arrays import Ints, widened
from swaylab.numerics.network import id_column
from swaylab.runner.store.journal import Journal
from swaylab.sim.records import Run

INT = pl.Int64
FLOAT = pl.Float64
TEXT = pl.String
ID = None
SCHEMAS: dict[str, dict[str, Any]] = {
    "agents": {
        "run": INT,
        "agent": ID,
        "topic": TEXT,
        "group": TEXT,
        "mind": TEXT,
        "kappa": FLOAT,
        "self_weight": FLOAT,
        "persona": TEXT,
        "start": FLOAT,
        "bound": FLOAT,
        "bias": FLOAT,
        "uptake": FLOAT,
        "memory": FLOAT,
        "option": TEXT,
        "confederate": pl.Boolean,
        "treated": TEXT,
    },
    "edges": {
        "run": INT,
        "source": ID,
        "target": ID,
        "weight": FLOAT,
        "from_round": INT,
        "to_round": INT,
    },
    "opinions": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "topic": TEXT,
        "opinion": FLOAT,
        "option": TEXT,
    },
    "heard": {"run": INT, "round": INT, "listener": ID, "speaker": ID, "utterance": INT},
    "utterances": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "topic": TEXT,
        "text": TEXT,
        "belief": FLOAT,
        "stance": INT,
        "raw_evidence": FLOAT,
        "evidence": FLOAT,
        "self_report": FLOAT,
        "status": TEXT,
        "reply_to": ID,
        "argument": TEXT,
        "argument_read": TEXT,
        "drafts": INT,
        "option": TEXT,
        "meeting": INT,
        "expressed": FLOAT,
        "turn": INT,
        "payoff": FLOAT,
        "id": INT,
        "parent": INT,
    },
    "actions": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "action": TEXT,
        "target": ID,
        "asked": FLOAT,
        "amount": FLOAT,
        "payoff": FLOAT,
        "status": TEXT,
        "stated": FLOAT,
    },
    "statements": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "topic": TEXT,
        "text": TEXT,
        "status": TEXT,
    },
    "answers": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "question": TEXT,
        "answer": TEXT,
        "value": FLOAT,
        "status": TEXT,
        "topic": TEXT,
        "probability": FLOAT,
        "meeting": INT,
        "turn": INT,
    },
    "influence": {
        "run": INT,
        "agent": ID,
        "first": TEXT,
        "last": TEXT,
        **dict.fromkeys(("steps", "switches", "to_right", "to_wrong"), INT),
        **dict.fromkeys(("disagreements", "followed", "kept"), INT),
        "credit": FLOAT,
        "topic": TEXT,
    },
    "ideas": {"run": INT, "idea": TEXT, "utterance": INT, "agent": ID, "round": INT, "text": TEXT},
    "notes": {"run": INT, "round": INT, "agent": ID, "topic": TEXT, "guest": ID, "text": TEXT},
    "events": {
        "run": INT,
        "round": INT,
        "listener": ID,
        "step": INT,
        "speaker": ID,
        "topic": TEXT,
        "evidence": FLOAT,
        "weight": FLOAT,
        "before": FLOAT,
        "after": FLOAT,
        "via": TEXT,
        "option": TEXT,
    },
    "calls": {
        "run": INT,
        "round": INT,
        "agent": ID,
        "role": TEXT,
        "model": TEXT,
        "attempt": INT,
        "prompt": TEXT,
        "reply": TEXT,
        "input_tokens": INT,
        "output_tokens": INT,
        "cost": FLOAT,
        "status": TEXT,
        "purpose": TEXT,
        "answered_by": TEXT,
        "sent": TEXT,
        "asked": TEXT,
        "details": TEXT,
        "label_mass": FLOAT,
        "shared_with": TEXT,
    },
    "arguments": {
        "run": INT,
        "name": TEXT,
        "text": TEXT,
        "side": TEXT,
        "topic": TEXT,
        "strength": FLOAT,
    },
    "knowledge": {
        "run": INT,
        "agent": ID,
        "argument": TEXT,
        "from_round": INT,
        "to_round": INT,
        "source": ID,
    },
}
CONTRASTS: dict[str, Any] = {
    **dict.fromkeys(("key", "value", "baseline", "topic", "group", "measure"), TEXT),
    **dict.fromkeys(("effect", "low", "high", "p_adjusted"), FLOAT),
    "pairs": INT,
    "option": TEXT,
}
SURVEY_CONTRASTS = CONTRASTS | {"source": TEXT, "round": INT}
ESTIMATES: dict[str, Any] = {
    **dict.fromkeys(("question", "condition", "source"), TEXT),
    **dict.fromkeys(("mean", "low", "high"), FLOAT),
    "n": INT,
    **dict.fromkeys(("effective_n", "p_best"), FLOAT),
    "round": INT,
}
TABLES = ("runs", *SCHEMAS, "measures", "contrasts", "robustness", "estimates")
IDEAS_FILE = "ideas.parquet"  # the `ideas` table, which `trace` writes beside the journal
Columns = dict[str, Any]


def or_null(numbers: Ints) -> pl.Series:
    """Return numbers as a column in which negative numbers are null."""
    return pl.Series(numbers).cast(pl.UInt32, strict=False)


@dataclass
class View:
    """A View is one run, with the filters by round and agent that apply to it."""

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
        self.judged = widened(agents.llm_agents, run.width, False)
        self.played = self.journal.played(run.id)
        self.rounds = [r for r in range(self.played) if self.round in (None, r)]
        self.chosen: Ints = np.arange(run.width)
        if self.agent is not None:
            self.chosen = np.flatnonzero(self.ids.cast(pl.String) == self.agent)

    @staticmethod
    def named(names: pl.Series, numbers: Ints | None) -> pl.Series | None:
        """Return the names at these positions, with null for a negative position."""
        return None if numbers is None else names.gather(or_null(numbers))

    def grid(self, agents: Ints) -> tuple[Ints, Ints, Columns]:
        """Return every pair of a row and one of these agents, with the columns that name both."""
        topic = np.tile(np.arange(len(self.topics)), len(agents))
        agent = np.repeat(agents, len(self.topics))
        return topic, agent, {"agent": self.ids.gather(agent)} | self.about(topic)

    def about(self, rows: Ints) -> Columns:
        """Return the columns that name the topic and the option of each of these rows."""
        return {"topic": self.discussed.gather(rows), "option": self.options.gather(rows)}
