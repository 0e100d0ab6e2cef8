"""Scoring a table of texts, and calibrating the appraiser against labels."""

import hashlib
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import xlogy

from swaylab.analysis.section import Section, count, frame
from swaylab.analysis.stats import pearson
from swaylab.channel.calibration import Calibration, calibrated, read_saved
from swaylab.channel.language import Language
from swaylab.channel.prompts import Prompts
from swaylab.channel.replies import Score, Status
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.files.table import Table, read_table
from swaylab.models.gate import Call
from swaylab.models.local.hub import cache_folder
from swaylab.simulation import session
from swaylab.simulation.cast import Cast
from swaylab.simulation.demand import Ask
from swaylab.simulation.progress import Progress
from swaylab.store.journal import Journal
from swaylab.study.checks import validated
from swaylab.study.schema import Topic
from swaylab.study.study import Study

GRADED = Path(__file__).parent.parent / "channel" / "graded.csv"
_BINS = 10
_LEAST_LABELS = 10


class Appraised(NamedTuple):
    table: pl.DataFrame
    section: Section
    calibration: Calibration | None


def appraise_file(
    path: Path, sides: Mapping[str, str] | None, changes: Mapping[str, Any], need_labels: bool
) -> Appraised:
    table = read_table(GRADED if str(path) == "graded" and not path.exists() else path, ["text"])
    topics, labels = _topics(table, sides), table.numbers("label", 0, 1)
    labelled = np.count_nonzero(~np.isnan(labels))
    if need_labels and labelled < _LEAST_LABELS:
        raise InputError(
            f"--save needs a `label` column with at least {_LEAST_LABELS} labels from 0 to 1."
        )
    skeleton = {
        "topics": [topics[0].model_dump()],
        "network": {"kind": "complete"},
        "groups": {"all": {"count": 1}},
    }
    study = Study(skeleton)
    study._source = "appraise"
    study = study.set(changes)
    channel = study._trials[0].settings.channel
    tau = None
    if channel.calibration:
        tau = (
            read_saved(Calibration, Path(channel.calibration))
            .check(channel.appraiser, channel.calibration)
            .tau
        )
    scores = _score(study, topics, table.columns["text"])
    raw = np.array([score.value for score in scores])
    section, calibration = Section("calibration", f"{channel.appraiser} on {path.name}"), None
    section.sentences += table.notes
    if lost := int(np.isnan(raw).sum()):
        section.warnings.append(
            f"{lost:,} of {count(len(raw), 'text')} are empty, "
            "refused or unreadable, and have no evidence."
        )
    if np.count_nonzero(~np.isnan(raw + labels)) >= _LEAST_LABELS:
        calibration = Calibration(appraiser=channel.appraiser, tau=_calibrate(section, raw, labels))
    elif labelled:
        section.warnings.append(
            f"A calibration needs at least {_LEAST_LABELS} labelled texts with evidence."
        )
    added = {"evidence": calibrated(raw, tau), "status": [score.status.word for score in scores]}
    if "status" in table.columns:
        added["evidence_status"] = added.pop("status")
    columns = {
        table.titles.get(name, name): cells
        for name, cells in table.columns.items()
        if name != "evidence"
    }
    return Appraised(pl.DataFrame(columns | added).fill_nan(None), section, calibration)


def _topics(table: Table, sides: Mapping[str, str] | None) -> list[Topic]:
    if sides is None and not {"for", "against"} <= set(table.columns):
        raise InputError(
            f"State the two sides: --for TEXT --against TEXT, or as columns of {table.name}."
        )
    each = [
        [sides[key]] * len(table) if sides else table.words(key, required=True)
        for key in ("for", "against")
    ]
    return [
        validated(Topic, {"name": "text", "for": a, "against": b}, place)
        for a, b, place in zip(*each, table.places, strict=True)
    ]


def _score(study: Study, topics: list[Topic], texts: list[str]) -> list[Score]:
    """Replies are journalled in the cache until all are in, so that a stop loses none."""
    settings, cast = study._trials[0].settings, Cast(study, {})
    asks = [(settings, Ask("appraiser", settings.channel.appraiser, len(texts), 1, 4, 64))]
    cards = session.ready(cast, asks)
    job = repr((settings.channel.appraiser, settings.endpoints, topics, texts))
    folder = cache_folder() / "appraise" / hashlib.sha256(job.encode()).hexdigest()[:16]
    with (
        Journal(folder, write=True) as journal,
        session.calling(journal, cast, cards, asks, settings.limits) as gate,
    ):
        language = Language(gate, settings.channel, Prompts(settings.prompts), 0)

        def one(row: int) -> Score:
            text = texts[row].strip()
            return (
                language.appraise(topics[row], text, Call(agent=row))
                if text
                else Score(Status.EMPTY)
            )

        with Progress(gate, len(texts), 0).shown():
            scores = gate.map(one, range(len(texts)))
    shutil.rmtree(folder, ignore_errors=True)
    return scores


def fit_tau(p: Floats, labels: Floats) -> float:
    """The temperature that minimises soft-label cross-entropy."""

    def loss(log_tau: float) -> float:
        q = np.clip(calibrated(p, float(np.exp(log_tau))), 1e-12, 1 - 1e-12)
        return float(-(xlogy(labels, q) + xlogy(1 - labels, 1 - q)).mean())

    return float(np.exp(minimize_scalar(loss, bounds=(-3, 3), method="bounded").x))


def reliability(p: Floats, labels: Floats) -> list[dict[str, float]]:
    bins = np.minimum((p * _BINS).astype(int), _BINS - 1)
    return [
        {
            "evidence": float(p[bins == b].mean()),
            "label": float(labels[bins == b].mean()),
            "texts": int((bins == b).sum()),
        }
        for b in np.unique(bins)
    ]


def calibration_error(p: Floats, labels: Floats) -> float:
    """ECE, in ten bins."""
    return sum(
        row["texts"] * abs(row["evidence"] - row["label"]) for row in reliability(p, labels)
    ) / len(p)


def _calibrate(section: Section, raw: Floats, labels: Floats) -> float:
    """τ is fitted on four fifths of the labelled rows and judged on the rest."""
    rows = np.flatnonzero(~np.isnan(raw + labels))
    test, train = np.split(
        rows[chance.permutation(chance.stream(0, "calibration"), len(rows))], [len(rows) // 5]
    )
    tau = fit_tau(raw[train], labels[train])
    stages = {"before": raw[test], "after": calibrated(raw[test], tau)}
    errors = {f"ece_{stage}": calibration_error(p, labels[test]) for stage, p in stages.items()}
    sided = rows[labels[rows] != 0.5]
    right = (
        float(np.mean(np.sign(raw[sided] - 0.5) == np.sign(labels[sided] - 0.5)))
        if len(sided)
        else np.nan
    )
    r, held_r = pearson(raw[rows], labels[rows]), pearson(stages["after"], labels[test])
    section.details = {
        "tau": tau,
        **errors,
        "r": r,
        "held_out_r": held_r,
        "right_side": right,
        "fitted_on": len(train),
        "held_out": len(test),
    }
    section.sentences += [
        f"Over {len(rows):,} labelled texts, with nothing fitted, evidence "
        f"follows the label at r = {r:.3f}, and {right:.1%} are on the right side.",
        f"τ = {tau:.2f}, fitted on {len(train):,}. On the other {len(test):,}, ECE goes from "
        f"{errors['ece_before']:.3f} to {errors['ece_after']:.3f}, and r is {held_r:.3f}.",
    ]
    section.data["reliability"] = frame(
        [
            {"stage": stage, **row}
            for stage, p in stages.items()
            for row in reliability(p, labels[test])
        ]
    )
    return tau
