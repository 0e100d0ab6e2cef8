"""Turning a table of survey answers that were simulated elsewhere into runs that can be stored.

Each row is one simulated answer. A respondent may have several rows: one for each condition and
question, and repeats of those.
"""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.errors import InputError
from swaylab.io.cells import identifier
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.io.transcripts.records import Layout
from swaylab.io.transcripts.reshaping import RowFilter
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats
from swaylab.numerics.network import Network
from swaylab.sim.log import Messages, Response, RoundRecord
from swaylab.sim.population.builder import controlled
from swaylab.sim.population.sample import answers_in, weights_in
from swaylab.sim.records import Phase, Run
from swaylab.spec.checks import require, validated
from swaylab.spec.schema import Settings
from swaylab.spec.templates import Question
from swaylab.wording import option
from swaylab.workflows.imported_runs import (
    ImportedRun,
    ImportOptions,
    imported_agents,
    imported_keys,
)

_FIELDS = ("simulated", "human", "sampled", "weight", "condition", "question", "agent")
_ALIASES = {"id": "agent", "agent_id": "agent", "respondent": "agent"}
_LARGEST = 1e15  # the limit of answers that are numbers in their own units


def names_survey(layout: Layout) -> bool:
    """Return whether the user's fields describe a table of survey answers."""
    return bool({"simulated", "human"} & layout.fields.keys())


def survey_runs(source: Path, options: ImportOptions, notes: list[str]) -> Iterator[ImportedRun]:
    """Yield a run for each condition of a table of survey answers.

    Args:
        source: The table's file.
        options: What the user said about the table.
        notes: The list to which notes on how the table was read are added.
    """
    table = _read(source, options)
    question = _question(options.layout)
    simulated = _answers(table, "simulated", question, options.layout)
    real = np.full(len(table), np.nan)
    if "human" in table.columns:
        real = _answers(table, "human", question, options.layout)
    if "sampled" in table.columns:
        real[table.numbers("sampled", 0, 1, required=True, mend="Use 1 or 0.") < 1] = np.nan
    weights = weights_in(table, "weight") if "weight" in table.columns else None
    spare = [column for column in table.columns if column not in _FIELDS]
    kept = table.kept(options.layout.keep, spare, option("keep"))
    if {"human", "simulated"} & set(kept):
        raise InputError(f"{option('keep')}: a column of answers cannot be shown on the page.")
    attributes = {table.title(column): table.answers(column) for column in kept}
    ids = [identifier(cell) for cell in table.words("agent", required=True)]
    names = _labels(table, "question", "q1")
    conditions = _labels(table, "condition", "all")
    by_condition = grouped(range(len(table)), conditions.__getitem__)
    for number, (condition, rows) in enumerate(by_condition.items()):
        first_rows = {ids[row]: row for row in reversed(rows)}
        firsts = sorted(first_rows.values())
        places = {ids[row]: place for place, row in enumerate(firsts)}
        by_question = grouped(rows, names.__getitem__)
        agents = imported_agents(np.full((1, len(firsts)), np.nan), list(places))
        owners = [places.get(each, -1) for each in ids]
        if weights is not None:
            agents.weights = _by_respondent(table, "weight", weights, rows, owners, agents.size)
        for name, same in by_question.items() if "human" in table.columns else ():
            agents.real_answers[name] = _by_respondent(
                table, "human", real, same, owners, agents.size
            )
        agents = agents.with_attributes({k: [v[r] for r in firsts] for k, v in attributes.items()})
        record = RoundRecord.of(Messages(agents.prior))
        record.answers = [_response(names[r], owners[r], simulated[r], question) for r in rows]
        asked = {"questions": {name: question.model_dump() for name in by_question}}
        settings = validated(Settings, imported_keys(agents.size, scored=False) | asked, "import")
        phase = Phase(0, settings, controlled(Network.complete(agents.size), "isolated"), agents)
        swept = {"condition": condition} if len(by_condition) > 1 else {}
        yield ImportedRun(Run(number, 0, "none", [phase]), condition, {}, [record], swept)
    notes += table.notes


def _read(source: Path, options: ImportOptions) -> Table:
    layout = options.layout
    for name in layout.fields:
        require(name, _FIELDS, option("field"), "field of a survey named")
    unfit = {
        "rounds": layout.rounds,
        "signals": layout.signals,
        "network": options.network,
        "self-weight": options.self_weight is not None,
        "truth": options.truth,
        "for": options.sides,
        options.scorer.role.value if options.scorer else "judge": options.scorer,
    }
    for flag, given in unfit.items():
        if given:
            raise InputError(f"{option(flag)} does not apply to a table of survey answers.")
    table = read_table(
        source,
        ["simulated"],
        _ALIASES,
        layout.fields,
        advice=f"Say where it is with {option('field', '{}=COLUMN')}.",
        known=_FIELDS,
        encoding=layout.encoding,
        shaping=RowFilter(layout.where, layout.fields).matching,
    )
    note = f"Each row is one respondent (see {option('field', 'agent=COLUMN')})."
    table = table.numbered_by("agent", note)
    # A column can bear such a name by chance, as a body weight does, so the user must name it.
    for name in ("weight", "sampled"):
        if name in table.columns and name not in layout.fields:
            table.titles[f"{name} "] = table.title(name)
            table.columns[f"{name} "] = table.columns.pop(name)
    return table.with_missing(layout.missing, option("missing"))


def _question(layout: Layout) -> Question:
    """Return the form of the answers, which the import's flags give for all questions alike."""
    form: dict[str, Any] = {"scale": sorted(layout.scale)}
    if layout.options:
        form = {"choices": list(layout.options)}
    elif layout.estimates:
        form = {"number": [-_LARGEST, _LARGEST]}
    return validated(Question, {"text": "(imported)", **form}, "import")


def _answers(table: Table, column: str, question: Question, layout: Layout) -> Floats:
    """Return a column of answers. A scale in words counts from 1, and HIGH LOW is reversed."""
    if layout.answers:
        return 1 + answers_in(table, column, Question(text="?", choices=list(layout.answers)))
    answers = answers_in(table, column, question)
    return sum(layout.scale) - answers if layout.scale[0] > layout.scale[1] else answers


def _labels(table: Table, column: str, default: str) -> list[str]:
    if column not in table.columns:
        return [default] * len(table)
    labels = table.labels.get(column, {})
    return [labels.get(cell) or identifier(cell) for cell in table.words(column, required=True)]


def _by_respondent(
    table: Table, column: str, values: Floats, rows: Sequence[int], owners: Sequence[int], size: int
) -> Floats:
    """Return one value for each respondent, and refuse two rows that disagree on that value.

    Args:
        table: The table.
        column: The column from which the values were read.
        values: The value in each row of the table.
        rows: The rows to use.
        owners: The position of each row's respondent.
        size: The number of respondents.
    """
    found = np.full(size, np.nan)
    for row in (row for row in rows if not math.isnan(values[row])):
        if not math.isnan(found[owners[row]]) and found[owners[row]] != values[row]:
            problem = f"{table.title(column)} differs from an earlier row of the same respondent."
            raise table.error(row, problem)
        found[owners[row]] = values[row]
    return found


def _response(name: str, agent: int, value: float, question: Question) -> Response:
    if math.isnan(value):
        return Response(name, agent, 0, Status.UNREADABLE, None, math.nan, ())
    if question.choices:
        shares = [float(place == value) for place in range(len(question.choices))]
        return Response(name, agent, 0, Status.OK, question.choices[int(value)], math.nan, shares)
    return Response(name, agent, 0, Status.OK, f"{value:.12g}", float(value), ())
