"""Each table's columns. New ones go after the old. An id is a whole number or text, by folder."""

from typing import Any

import polars as pl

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
    "heard": {"run": INT, "round": INT, "listener": ID, "speaker": ID},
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
    },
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
TABLES = ("runs", *SCHEMAS, "measures", "contrasts")
Columns = dict[str, Any]
