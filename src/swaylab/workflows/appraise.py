"""The `appraise` command: scoring a table of texts, and calibrating the appraiser to labels."""

import hashlib
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from swaylab.analysis.section import Section
from swaylab.analysis.stats.calibration import calibrate
from swaylab.errors import InputError
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.llm.base import Model
from swaylab.llm.gate import Call, Caller
from swaylab.llm.local.source import cache_folder
from swaylab.llm.speech.correction import Calibration, calibrated, read_saved
from swaylab.llm.speech.reader import NONE, UNREAD, Argument, Reader
from swaylab.llm.speech.replies import Score, Status, refuses
from swaylab.llm.speech.roles import Roles
from swaylab.runner.preflight import PeoplesWords
from swaylab.runner.progress import warn
from swaylab.sim.population.arguments import read_arguments
from swaylab.spec.checks import require, validated
from swaylab.spec.model_schema import ModelSettings
from swaylab.spec.resolve import model_settings
from swaylab.spec.topics import Topic
from swaylab.wording import count, option
from swaylab.workflows.job import Job

GRADED = Path(__file__).parent.parent / "llm" / "speech" / "graded.csv"
_LEAST_LABELS = 10
T = TypeVar("T")


class Appraised(NamedTuple):
    """An Appraised is a scored table, the findings about it, and any calibration fitted to it."""

    table: pl.DataFrame
    section: Section
    calibration: Calibration | None


class CachedJob(NamedTuple):
    """A CachedJob asks a model about each of some texts, and makes no results folder.

    Replies are journalled in the cache folder until all have come, so that a stop loses none.
    """

    command: str
    work: object  # the model and the texts, by which a stopped job is found again
    settings: ModelSettings
    models: Mapping[str, Model]  # the user's own, by name

    def ask_each(
        self, ask: Callable[[Roles, int], T], rows: int, trial: Topic, source: str
    ) -> list[T]:
        """Return what `ask` gives for each row, once the user has agreed to the calls.

        Args:
            ask: Asks the models about the text in one row.
            rows: The number of rows.
            trial: The topic on which the model is tried first.
            source: Where the texts come from, for telling the user what will be sent.
        """

        def ask_all(gate: Caller) -> list[T]:
            roles = Roles(gate, self.settings.channel, self.settings.prompts)
            return gate.map(partial(ask, roles), range(rows))

        digest = hashlib.sha256(repr(self.work).encode()).hexdigest()[:16]
        with Job(
            cache_folder() / self.command / digest, self.settings, Path.cwd(), self.models
        ) as job:
            ask_all(job.counter.under(self.settings, trial))
            job.start([PeoplesWords(source)])
            with job.calling() as (gate, _):
                answers = ask_all(gate)
        shutil.rmtree(job.folder, ignore_errors=True)
        return answers


def appraise_file(
    path: Path,
    sides: Mapping[str, str] | None,
    changes: Mapping[str, Any],
    need_labels: bool,
    listed: Path | None = None,
    fields: Mapping[str, str] | None = None,
    models: Mapping[str, Model] | None = None,
    encoding: str | None = None,
) -> Appraised:
    """Return a table of texts with the evidence that the appraiser reads in each text.

    Args:
        path: The table, or "graded" for the bundled texts.
        sides: The `for` and `against` assertions. None takes them from columns of the table.
        changes: Study keys to set, such as `channel.appraiser`.
        need_labels: Whether to refuse a table that has too few labels for a calibration.
        listed: A table of arguments. If given, the argument that each text makes is found too.
        fields: The table's own column name for each field, such as `text` or `label`.
        models: The user's own model objects, by name.
        encoding: The table's text encoding. None detects it.
    """
    known = ("text", "label", "for", "against", "topic")
    for name in fields or ():
        require(name, known, option("field"), "field")
    source = GRADED if str(path) == "graded" and not path.exists() else path
    table = read_table(
        source,
        ["text"],
        fields=fields,
        advice=f"Say where it is: {option('field', '{}=COLUMN')}.",
        known=known,
        encoding=encoding,
    )
    topics = _topics(table, sides)
    labels = table.numbers("label", 0, 1)
    arguments, about, notes = _arguments(listed, table, topics) if listed else ([], [], [])
    labelled = np.count_nonzero(~np.isnan(labels))
    if need_labels and labelled < _LEAST_LABELS:
        raise InputError(
            f"{option('save')} needs a `label` column with at least {_LEAST_LABELS} labels from "
            "0 to 1."
        )
    used = ("channel.appraiser", "channel.calibration", "channel.language", "prompts.appraiser")
    reader = ("channel.reader",) if listed else ()
    settings, warnings = model_settings({}, changes, "appraise", (*used, *reader, "phrases"))
    warn(warnings)
    channel = settings.channel
    tau = None
    if channel.calibration:
        saved = read_saved(Calibration, Path(channel.calibration))
        tau = saved.check(channel.appraiser, channel.calibration).tau
    texts = table.columns["text"]

    def score_row(roles: Roles, row: int) -> tuple[Score, int]:
        """Return a text's score, and the number of the argument that the text makes."""
        text = texts[row].strip()
        if not text or refuses(text, roles.phrasebook):
            return Score(Status.REFUSED if text else Status.EMPTY), NONE
        call = Call(agent=row)
        score = roles.appraise(topics[row], text, call)
        if not about:
            return score, NONE
        return score, Reader(roles, arguments).read(
            about[row], topics[row], text, score.value, call
        )

    work = (channel.appraiser, settings.endpoints, topics, texts)
    job = CachedJob("appraise", work, settings, models or {})
    scores, made = zip(*job.ask_each(score_row, len(texts), topics[0], path.name), strict=True)
    raw = np.array([score.value for score in scores])
    section = Section("calibration", f"{channel.appraiser} on {path.name}")
    calibration = None
    section.sentences += [*table.notes, *notes]
    lost = int(np.isnan(raw).sum())
    if lost:
        section.warnings.append(
            f"{lost:,} of {count(len(raw), 'text')} are empty, "
            "refused, unreadable or off the topic, and have no score."
        )
    if np.count_nonzero(~np.isnan(raw + labels)) >= _LEAST_LABELS:
        calibration = Calibration(appraiser=channel.appraiser, tau=calibrate(section, raw, labels))
    elif labelled:
        section.warnings.append(
            f"A calibration needs at least {_LEAST_LABELS} labelled texts with a score."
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
    unread = made.count(UNREAD)
    if unread:
        section.warnings.append(
            f"The model that finds arguments gave no usable answer on {count(unread, 'text')}."
        )
    columns = {table.title(k): cells for k, cells in table.columns.items() if k != "evidence"}
    return Appraised(pl.DataFrame(columns | added).fill_nan(None), section, calibration)


def _topics(table: Table, sides: Mapping[str, str] | None) -> list[Topic]:
    if sides is None and not {"for", "against"} <= set(table.columns):
        raise InputError(
            f"State the two sides: {option('for', 'TEXT')} {option('against', 'TEXT')}, or as "
            f"columns of {table.name}."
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
    """Return the listed arguments, the number of each text's topic, and notes on the file."""
    specs, notes = read_arguments(path)
    names = list(dict.fromkeys(spec.topic for spec in specs))
    about = [0] * len(texts)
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
    arguments = [Argument(s.name, s.text, sides[s.side], names.index(s.topic)) for s in specs]
    return arguments, about, notes
