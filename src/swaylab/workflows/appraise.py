"""Scoring a table of texts, and calibrating the appraiser against labels."""

import hashlib
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize_scalar
from scipy.special import xlogy

from swaylab.analysis.section import Section, frame
from swaylab.analysis.stats.estimates import pearson
from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.execution.disclosure import Words
from swaylab.execution.progress import Progress, warn
from swaylab.execution.roster import Roster
from swaylab.execution.session import Session
from swaylab.execution.tally import Tally
from swaylab.files.read import read_table
from swaylab.files.table import Table
from swaylab.files.text import count
from swaylab.models.gate import Call, Caller
from swaylab.models.local.source import cache_folder
from swaylab.population.arguments import read_arguments
from swaylab.speech.arguments import NONE, UNREAD, Argument
from swaylab.speech.calibration import Calibration, calibrated, read_saved
from swaylab.speech.reader import Reader
from swaylab.speech.refusals import refuses
from swaylab.speech.replies import Score, Status
from swaylab.speech.roles import Roles
from swaylab.store.journal import Journal
from swaylab.study.checks import require, validated
from swaylab.study.model_schema import ModelSettings
from swaylab.study.resolve import model_settings
from swaylab.study.topics import Topic

GRADED = Path(__file__).parent.parent / "speech" / "graded.csv"
_BINS = 10
_LEAST_LABELS = 10


class Appraised(NamedTuple):
    table: pl.DataFrame
    section: Section
    calibration: Calibration | None


def appraise_file(
    path: Path,
    sides: Mapping[str, str] | None,
    changes: Mapping[str, Any],
    need_labels: bool,
    listed: Path | None = None,
    fields: Mapping[str, str] | None = None,
) -> Appraised:
    known = ("text", "label", "for", "against", "topic")
    for name in fields or ():
        require(name, known, "--field", "field")
    source = GRADED if str(path) == "graded" and not path.exists() else path
    table = read_table(
        source, ["text"], fields=fields, advice="Say where it is: --field {}=COLUMN.", known=known
    )
    topics, labels = _topics(table, sides), table.numbers("label", 0, 1)
    arguments, about, notes = _arguments(listed, table, topics) if listed else ([], [], [])
    labelled = np.count_nonzero(~np.isnan(labels))
    if need_labels and labelled < _LEAST_LABELS:
        raise InputError(
            f"--save needs a `label` column with at least {_LEAST_LABELS} labels from 0 to 1."
        )
    read: tuple[str, ...] = (
        "channel.appraiser",
        "channel.calibration",
        "channel.language",
        "prompts.appraiser",
    )
    read += ("channel.reader",) if listed else ()
    settings, warnings = model_settings({}, changes, "appraise", read)
    warn(warnings)
    channel = settings.channel
    tau = None
    if channel.calibration:
        tau = (
            read_saved(Calibration, Path(channel.calibration))
            .check(channel.appraiser, channel.calibration)
            .tau
        )
    scores, made = zip(
        *_score(settings, topics, table.columns["text"], arguments, about, path.name), strict=True
    )
    raw = np.array([score.value for score in scores])
    section, calibration = Section("calibration", f"{channel.appraiser} on {path.name}"), None
    section.sentences += [*table.notes, *notes]
    if lost := int(np.isnan(raw).sum()):
        section.warnings.append(
            f"{lost:,} of {count(len(raw), 'text')} are empty, "
            "refused, unreadable or off the topic, and have no evidence."
        )
    if np.count_nonzero(~np.isnan(raw + labels)) >= _LEAST_LABELS:
        calibration = Calibration(appraiser=channel.appraiser, tau=_calibrate(section, raw, labels))
    elif labelled:
        section.warnings.append(
            f"A calibration needs at least {_LEAST_LABELS} labelled texts with evidence."
        )
    added: dict[str, Any] = {
        "evidence": calibrated(raw, tau),
        "status": [score.status.word for score in scores],
    }
    if "status" in table.columns:
        added["evidence_status"] = added.pop("status")
    if listed:
        names = [arguments[number].name if number >= 0 else None for number in made]
        added["argument_read" if "argument" in table.columns else "argument"] = names
    if unread := made.count(UNREAD):
        section.warnings.append(f"The reader gave no usable answer on {count(unread, 'text')}.")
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
        validated(Topic, {"name": "text", "for": a, "against": b}, place).rows[0]
        for a, b, place in zip(*each, table.places, strict=True)
    ]


def _arguments(
    path: Path, texts: Table, topics: list[Topic]
) -> tuple[list[Argument], list[int], Sequence[str]]:
    """Those listed, the number of each text's topic among theirs, and notes on the file."""
    specs, notes = read_arguments(path)
    names, about = list(dict.fromkeys(spec.topic for spec in specs)), [0] * len(texts)
    if len(names) > 1 or len(set(topics)) > 1:
        if None in names or "topic" not in texts.columns:
            raise InputError(
                f"With several topics, {texts.name} and {path.name} each need a `topic` column."
            )
        for place, name in zip(texts.places, texts.words("topic", required=True), strict=True):
            require(name, map(str, names), place, "argument on the topic")
        about = [names.index(name) for name in texts.words("topic")]
    sides = {"for": 1, "against": -1}
    for spec in specs:
        require(spec.side, sides, f"{path.name}: {spec.name}", "side")
    return (
        [Argument(s.name, s.text, sides[s.side], names.index(s.topic)) for s in specs],
        about,
        notes,
    )


def _score(
    settings: ModelSettings,
    topics: list[Topic],
    texts: list[str],
    arguments: list[Argument],
    about: list[int],
    file: str,
) -> list[tuple[Score, int]]:
    """Replies are journalled in the cache until all are in, so that a stop loses none."""

    def score(gate: Caller) -> list[tuple[Score, int]]:
        roles = Roles(gate, settings.channel, settings.prompts)
        reader = Reader(roles, arguments)

        def one(row: int) -> tuple[Score, int]:
            if not (text := texts[row].strip()):
                return Score(Status.EMPTY), NONE
            if refuses(text):
                return Score(Status.REFUSED), NONE
            score = roles.appraise(topics[row], text, call := Call(agent=row))
            return score, reader.read(
                about[row], topics[row], text, score.value, call
            ) if about else NONE

        return gate.map(one, range(len(texts)))

    roster = Roster(settings, Path.cwd())
    score(tally := Tally(roster.job).under(settings, topics[0]))
    session = Session(roster, tally.demands, [Words(file)])
    job = repr((settings.channel.appraiser, settings.endpoints, topics, texts))
    folder = cache_folder() / "appraise" / hashlib.sha256(job.encode()).hexdigest()[:16]
    with (
        Journal(folder, write=True) as journal,
        session.calling(journal) as gate,
        Progress(gate, session.calls, 0).shown(),
    ):
        scores = score(gate)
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
