"""Each table's columns. New ones go after the old. An id is a whole number or text, by folder."""

from typing import Any

import polars as pl

INT, FLOAT, TEXT, ID = pl.Int64, pl.Float64, pl.String, None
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
    },
    "edges": {
        "run": INT,
        "source": ID,
        "target": ID,
        "weight": FLOAT,
        "from_round": INT,
        "to_round": INT,
    },
    "opinions": {"run": INT, "round": INT, "agent": ID, "topic": TEXT, "opinion": FLOAT},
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
}
TABLES = ("runs", *SCHEMAS, "measures")
Columns = dict[str, Any]
