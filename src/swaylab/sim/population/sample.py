"""Reading a survey's columns: respondents' weights, their conditions and their real answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import code, heading, identifier, listed
from swaylab.io.table import Table
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.spec.schema import RANDOM, Arms
from swaylab.spec.templates import Question


def weights_in(table: Table, column: str) -> Floats:
    """Return a column of survey weights. A missing or negative weight is refused with its row."""
    mend = "Every respondent needs a weight of 0 or more."
    weights = table.numbers(column, 0, 1e15, required=True, mend=mend)
    if not weights.any():
        raise InputError(f"{table.name}: every weight in {table.title(column)} is 0.")
    return weights


def answers_in(table: Table, column: str, question: Question) -> Floats:
    """Return a column of answers as numbers, with NaN where a row has no answer.

    An answer that the question does not allow is refused with its row.

    Args:
        table: The respondents' rows.
        column: The column's key.
        question: The question. A choice is returned as its position in `question.choices`.
    """
    if question.choices:
        mend = f"The choices are: {listed(question.choices)}."
        choices = replace(table, worded=question.choices)
        return np.rint(choices.opinions(column, (0, 1), mend) * (len(question.choices) - 1))
    mend = "Correct the cell, or list the code as missing."
    return table.numbers(column, *question.ends, mend=mend, read=code, of_opinions=True)


def rows_in_arm(table: Table, assign: str, arms: Arms) -> Ints:
    """Return the rows of the respondents who belong to one condition.

    Args:
        table: The rows of all respondents.
        assign: The column that names each respondent's condition, or "random". A random deal is
            as even as possible, and is the same for every seed.
        arms: The names of all conditions, and which condition is wanted.
    """
    if assign == RANDOM:
        arm = rng.permutation(rng.stream(0, "assign"), len(table)) % len(arms.names)
    else:
        arm = _named_arms(table, table.find(assign, "agents.assign"), arms.names)
    rows = np.flatnonzero(arm == arms.own)
    if not len(rows):
        raise InputError(
            f"agents.assign: no row of {table.name} is in the condition "
            f"{arms.names[arms.own][0]!r}. Add respondents, or remove the condition."
        )
    return rows


def _named_arms(table: Table, column: str, names: Sequence[Sequence[str]]) -> Ints:
    """Return the number of the condition that each row names. An exact match comes first."""
    exact = {name: arm for arm, same in enumerate(names) for name in same}
    loose = {heading(name): arm for name, arm in exact.items()}
    labels = table.labels.get(column, {})
    cells = table.words(column)
    found = {}
    for cell in dict.fromkeys(cells):
        spellings = (cell, identifier(cell), labels.get(cell, cell))
        matches = [exact[each] for each in spellings if each in exact]
        matches += [loose[each] for each in map(heading, spellings) if each in loose]
        if not matches:
            raise table.error(
                cells.index(cell),
                f"{table.title(column)} {cell[:60]!r} names no condition. The conditions are: "
                f"{listed(same[0] for same in names)}.",
            )
        found[cell] = matches[0]
    return np.array([found[cell] for cell in cells], int)
