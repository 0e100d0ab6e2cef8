"""Work out the round of each answer in an imported table.

A long table may have a `round` column, another column that tells the time, or only the order of its
rows. A wide panel has one column for each round.
"""

import re
from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import heading, identifier, is_time, listed, number
from swaylab.io.graphs.records import natural
from swaylab.io.table import Table
from swaylab.wording import option

_ROUND_LIMIT = 100_000
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d[\d:.]*(Z| UTC|\+00(:?00)?)?)?")


def stated_rounds(
    table: Table, order: Sequence[str], speakers: Sequence[Hashable], said: Iterable[bool]
) -> list[int]:
    """Return each row's round from the `round` column, or −1 for a row that is left out.

    If every agent's first row has no round, those rows become the round before the first.

    Args:
        table: A table with a `round` column.
        order: That column's values from the earliest on, if the user listed them.
        speakers: For each row, a key that tells its run, agent and topic from any other.
        said: For each row, whether it holds an answer. Only such a row needs a round.
    """
    cells = table.words("round")
    begun = set()
    opening = []
    for row, (cell, speaker, counts) in enumerate(zip(cells, speakers, said, strict=True)):
        if not cell and counts and (speaker in begun or order):
            raise table.error(row, "round is empty. Fill it in, or remove the row.")
        opening += [row] if counts and not cell else []
        begun |= {speaker} if cell or counts else set()
    rows = [row for row, cell in enumerate(cells) if cell]
    known = dict(zip(rows, _round_numbers(table.taken(rows), order), strict=True))
    firsts = {speakers[row] for row in opening}
    if opening and (not rows or firsts != set(speakers)):
        raise table.error(opening[0], "round is empty. Fill it in, or remove the row.")
    if opening:
        table.notes.append("Each agent's first row has no round, and is taken as its start.")
        first = min(known.values())
        known = {row: at - first + 1 for row, at in known.items()} | dict.fromkeys(opening, 0)
    return [known.get(row, -1) for row in range(len(cells))]


def _round_numbers(table: Table, order: Sequence[str]) -> list[int]:
    """Return each row's round as a number, or its place in `order`; −1 if `order` lacks it."""
    cells = table.words("round")
    title = table.title("round")
    if order:
        places = {heading(identifier(value)): at for at, value in enumerate(order)}
        if len(places) < len(order):
            raise InputError(f"{option('rounds')}: name no round twice.")
        rounds = [places.get(heading(identifier(cell)), -1) for cell in cells]
        unused = set(places.values()) - set(rounds)
        if unused:
            raise InputError(
                f"{option('rounds')}: {title} is never {order[min(unused)]!r}, but: "
                f"{listed(dict.fromkeys(cells))}."
            )
        others = dict.fromkeys(c for c, at in zip(cells, rounds, strict=True) if at < 0)
        if others:
            table.notes.append(f"Rows are left out where {title} is: {listed(others)}.")
        return rounds
    if all(map(_ISO_DATE.fullmatch, cells)):
        return _rank_times(table, "round", cells)
    numbers = table.numbers(
        "round", 0, _ROUND_LIMIT, required=True, mend=_advice_on_order(title, cells)
    )
    fractions = np.flatnonzero(numbers % 1)
    if fractions.size:
        row = fractions[0]
        raise table.error(row, f"round {numbers[row]:g} is not a whole number.")
    return numbers.astype(int).tolist()


def inferred_rounds(
    table: Table, speakers: Sequence[Hashable], said: Iterable[bool]
) -> tuple[list[int], list[str]]:
    """Return each row's round, or −1, and a list of the column that gave the rounds, if any did.

    Args:
        table: A table with no `round` column.
        speakers: For each row, a key that tells its run, agent and topic from any other.
        said: For each row, whether it holds an answer. Where agents have unequal numbers of rows,
            a row without an answer is not a turn.
    """

    def per_speaker(column: str) -> int:
        return len(set(zip(speakers, table.words(column), strict=True)))

    varying = [c for c in table.columns if c != "text" and per_speaker(c) > len(set(speakers))]
    treatments = [title for title in map(table.title, varying) if is_treatment(title)]
    if treatments:
        title = treatments[0]
        raise InputError(
            f"{table.name} has no `round`, and an agent's rows differ in {title}. Add "
            f"{option('field', f'condition={title}')}, or say where the round is: "
            f"{option('field', 'round=COLUMN')}."
        )
    order = list(range(len(table)))
    by = "the file's order"
    for column in (c for c in varying if is_time(table.title(c))):
        cells = table.words(column)
        title = table.title(column)
        times = _sortable_times(cells)
        if per_speaker(column) == len(cells) >= 1.5 * len(set(cells)):  # the waves of a panel
            if times is None:
                raise InputError(f"{table.name} has no `round`. {_advice_on_order(title, cells)}")
            return _rank_times(table, column, times), [column]
        if times is not None:
            order = sorted(order, key=times.__getitem__)
            by = f"the order of {title}"
            break
    rounds = [-1] * len(table)
    turns = Counter[Hashable]()
    even = len(set(Counter(speakers).values())) == 1
    counts = [even or each for each in said]
    for row in (row for row in order if counts[row]):
        rounds[row] = turns[speakers[row]]
        turns[speakers[row]] += 1
    table.notes.append(f"There is no `round`, so each agent's rows are counted in {by}.")
    return rounds, []


def is_treatment(title: str) -> bool:
    """Return whether a column's title says that it holds conditions."""
    return bool(re.search(r"(^|_)(treat(ment)?|arm|cond(ition)?|variant)(_|$)", heading(title)))


def _sortable_times(cells: list[str]) -> Sequence[float] | Sequence[str] | None:
    """Return values that sort as the times do; or None for words and for dates like 3/4/2020."""
    if all(map(_ISO_DATE.fullmatch, cells)):
        return cells
    numbers = [value for value in map(number, cells) if value is not None]
    return numbers if len(numbers) == len(cells) else None


def _rank_times(table: Table, column: str, times: Sequence[Any]) -> list[int]:
    cells = dict(sorted(zip(times, table.words(column), strict=True)))
    shown = listed(cells.values(), 5)
    table.notes.append(f"The rounds are the values of {table.title(column)}: {shown}.")
    places = {time: at for at, time in enumerate(cells)}
    return [places[time] for time in times]


def _advice_on_order(title: str, cells: Sequence[str]) -> str:
    values = " ".join(f'"{cell[:30]}"' for cell in list(dict.fromkeys(cells))[:6])
    field = option("field", f"round={title}")
    return f"List its values, the earliest first: {field} {option('rounds', values)}"


def columns_by_item(table: Table, given: Sequence[str], fields: Collection[str]) -> list[list[str]]:
    """Return, for each item of a wide panel, its columns in the order of the rounds.

    Args:
        table: The panel.
        given: A title or a pattern for each round. Columns in which the wildcards *, ? and […]
            stand for the same letters make one item. A single pattern gives one item's rounds.
        fields: The columns, such as `agent`, that no pattern may match.
    """
    if all(heading(title) in table.columns or not re.search(r"[*?\[]", title) for title in given):
        return [[table.find(title, option("rounds")) for title in given]]
    rounds = []
    for pattern in given:
        parts = re.findall(r"\[\w(?:-?\w)*\]|.", pattern)
        for low, high in re.findall(r"(\w)-(\w)", "".join(part for part in parts if part[1:])):
            if low > high:
                raise InputError(f"{option('rounds')}: the range {low}-{high} runs backwards.")
        wild = "".join(
            {"*": "(.*)", "?": "(.)"}.get(p) or (f"({p})" if p[1:] else re.escape(p)) for p in parts
        )
        free = (column for column in table.columns if column not in fields)
        matches = ((re.fullmatch(wild, table.title(c), re.IGNORECASE), c) for c in free)
        rounds.append({tuple(map(str.lower, m.groups())): column for m, column in matches if m})
    for at, found in enumerate(rounds):  # Q* fits Q1_post too, but Q*_post is meant to
        for other in (each for each in rounds if len(each) < len(found)):
            rounds[at] = {key: c for key, c in rounds[at].items() if c not in other.values()}
    keys = [key for key in rounds[0] if all(key in found for found in rounds)]
    if not keys:
        has = listed(map(table.title, table.columns))
        raise InputError(
            f"{option('rounds')}: no columns of {table.name} fit {' and '.join(given)}. It has: "
            f"{has}."
        )
    if len(given) == 1:
        order = natural([table.title(column) for column in rounds[0].values()])
        table.notes.append(f"These columns are the rounds, in order: {listed(order)}.")
        return [[table.find(title, option("rounds")) for title in order]]
    alone = [table.title(c) for found in rounds for key, c in found.items() if key not in keys]
    if alone:
        table.notes.append(f"These columns are no item, since they lack a round: {listed(alone)}.")
    return [[found[key] for found in rounds] for key in keys]
