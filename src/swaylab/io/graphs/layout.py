"""Which rows and columns of a table are the edges."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, combinations
from typing import NamedTuple

from swaylab.io.cells import heading, is_time, listed, number
from swaylab.io.graphs.collector import Collector
from swaylab.io.graphs.headings import following, hearer, is_bookkeeping
from swaylab.io.read import has_row_names
from swaylab.io.rows import Row

_ROLES = {
    "source": "source|from|src|sender|speaker|talker|origin|ego|start|fromnodeid"
    "|(source|from|ego|sender)_?(node|id|name)",
    "target": "target|to|dst|dest|destination|receiver|recipient|listener|hearer|alter|end|tonodeid"
    "|(target|to|alter|receiver)_?(node|id|name)",
}
_HEADING = re.compile(
    r"(node|vertex|id|name|user|agent|person|actor|character|numeric_id|v|x)_?[12ab]"
    r"|(follow(er|ee|ed|ing|s)|user|friend|respondent|nomin(ator|ee)|head|tail)(_?id)?"
    r"|(id|name|node|agent|person|actor|member|student|author|employee|respondent|ego|friend"
    r"|neighbou?r|contact|event|group|club|item|movie|film|paper|company|board)s?(_?(id|name))?"
)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d.*|[12]\d{9}(\d{3}|\.\d+)?")


class EdgeLayout(NamedTuple):
    """Where an edge list keeps its header and the two ends of its edges."""

    skip: int  # the last line that is not an edge
    titles: list[str]  # of every column; empty for one that only numbers the rows
    source: int
    target: int
    headed: bool

    @property
    def hearer(self) -> int | None:
        """The end that hears the other, as 0 or 1, if the header says so."""
        return (
            hearer(self.titles[self.source], self.titles[self.target]) if self.titles[1:] else None
        )


def width(top: list[Row]) -> int:
    """The commonest number of cells in these rows."""
    return Counter(len(cells) for _, cells in top[::-1]).most_common(1)[0][0]


def roles(cells: list[str], collector: Collector) -> tuple[int, int] | None:
    """The source's column and the target's, if this row is a header."""
    names = [heading(cell) for cell in cells]
    found = []
    for role, pattern in _ROLES.items():
        named = collector.reading.columns.get(role)
        if isinstance(named, int):
            return None
        ways = [re.escape(heading(named))] if named else [role, *pattern.split("|", 7)]
        found += [at for way in ways for at, name in enumerate(names) if re.fullmatch(way, name)][
            :1
        ]
    if len(set(found)) == 2:
        return found[0], found[1]
    return None if collector.reading.columns.keys() & _ROLES.keys() else following(cells)


def layout(top: list[Row], collector: Collector) -> EdgeLayout:
    """Work it out from a file's first rows."""
    named = collector.reading.columns
    asked = {}
    for at, (line, cells) in enumerate(top):
        ends = roles(cells, collector)
        if ends:
            shift = has_row_names(cells, top[at + 1 :])
            return EdgeLayout(
                line,
                [""] * shift + [cell.strip() for cell in cells],
                ends[0] + shift,
                ends[1] + shift,
                True,
            )
    line, first = top[0]
    rest = top[1:]
    ends = roles(collector.remarked, collector)
    if ends:
        return EdgeLayout(0, collector.remarked, *ends, True)
    headed = bool(rest) and (
        _is_header(first, [cells for _, cells in rest])
        or any(isinstance(v, str) for v in named.values())
    )
    titles = [f"column {at + 1}" for at in range(width(top))]
    if headed:
        titles = [""] * has_row_names(first, rest) + [cell.strip() for cell in first]
        collector.notes.append(f"Line {line} was taken as a header: {listed(first)}.")
    elif all(number(cell) is None for cell in first):
        collector.notes.append(f"Line {line} was taken as an edge, not as a header.")
    body = [cells for _, cells in (rest if headed else top) if len(cells) == len(titles)]
    for place, role in zip(_likely_ends(titles, body), _ROLES, strict=False):
        given = named.get(role, place + 1)
        places = [
            at
            for at, title in enumerate(titles)
            if given in (at + 1, title) or heading(str(given)) == heading(title)
        ]
        if not places and role in named:
            raise collector.error(
                None, f"network.columns.{role}: there is no {given!r}, but: {listed(titles)}."
            )
        asked[role] = places[0] if places else place
    found = EdgeLayout(line if headed else 0, titles, asked["source"], asked["target"], headed)
    if not named.keys() & _ROLES.keys():
        _check_guess(found, body, collector)
    return found


def _likely_ends(titles: list[str], body: list[list[str]]) -> list[int]:
    """The first two columns that neither number the rows nor tell when."""
    columns = list(zip(*body, strict=True)) or [()] * len(titles)
    named = [all(number(cell) is None for cell in cells) for cells in columns]

    def aside(at: int) -> bool:
        cells = columns[at]
        if (
            not titles[at]
            or is_time(titles[at])
            or (_dates(cells) and sum(map(_dates, columns)) < 2)
        ):
            return True
        counts = _counts_rows(cells) or len(set(cells)) == len(cells)
        beside_names = not named[at] and sum(named) > 1 and (counts or in_time_order(cells))
        return beside_names or (
            counts and is_bookkeeping(titles[at]) and _ids(columns[at + 1 :]) > 1
        )

    kept = [at for at in range(len(titles)) if not aside(at)]
    return kept[:2] if kept[1:] else [0, 1]


def _ids(columns: Sequence[Sequence[str]]) -> int:
    """How many of these columns could hold ids."""
    return sum(not any((number(cell) or 0) % 1 for cell in cells) for cells in columns)


def _counts_rows(cells: Sequence[str]) -> bool:
    return any(list(cells) == [str(start + at) for at in range(len(cells))] for start in (0, 1))


def _dates(cells: Sequence[str]) -> bool:
    """As ISO dates, or as seconds or milliseconds since 1970."""
    return bool(cells) and all(_MOMENT.fullmatch(cell.strip()) for cell in cells)


def in_time_order(cells: Sequence[str]) -> bool:
    """Whether a column without a name reads as times: dates, or whole numbers that rise from 0."""
    rising = all(map(str.isdecimal, cells)) and list(cells) == sorted(cells, key=float)
    return _dates(cells) or (rising and len(set(cells)) > 2 and float(cells[0]) == 0)


def _is_header(first: list[str], rest: list[list[str]]) -> bool:
    if not first[0].strip() and len(first) > 2:  # pandas leaves its index without a name
        return True
    if any(number(cell) is not None for cell in first):
        return False
    if any(cells[2:] and number(cells[2]) is not None for cells in rest):
        return True
    if all(number(cell) is not None for cells in rest for cell in cells[:2]):
        return True
    below = set(chain.from_iterable(rest))
    pair = [heading(cell) for cell in first[:2]]

    def akin(cells: list[str]) -> bool:  # as mentor and mentee
        return len({cell[:4] for cell in cells[:2]}) == 1

    unlike = (akin(pair) and not any(map(akin, rest))) or (
        all(map(str.islower, first)) and all(c[:1].isupper() for c in below)
    )
    return below.isdisjoint(first) and (all(map(_HEADING.fullmatch, pair)) or unlike)


def _check_guess(found: EdgeLayout, body: list[list[str]], collector: Collector) -> None:
    """The first two columns are taken, unless they are no ids or two others could be."""
    columns = {
        at: set(cells) for at, cells in enumerate(zip(*body, strict=True)) if found.titles[at]
    }
    ids = [
        at for at, cells in columns.items() if not any((number(cell) or 0) % 1 for cell in cells)
    ]

    def overlap(a: int, b: int) -> float:
        return len(columns[a] & columns[b]) / len(columns[a] | columns[b])

    if len(columns) < 3:
        return
    ours = (found.source, found.target)
    first, second = ([cells[at] for cells in body] for at in ours)
    numbered = _counts_rows(first) and first[1:] != second[:-1]  # as a chain's sources are too
    rivals = [
        pair
        for pair in combinations(ids, 2)
        if overlap(*pair) >= 0.5 and min(len(columns[at]) for at in pair) > 2
    ]
    rivals = [
        pair
        for pair in rivals
        if overlap(*ours) < 0.05
        or (found.headed and not set(pair) & set(ours))
        or (numbered and ours[0] not in pair)
    ]
    known = all(_HEADING.fullmatch(heading(found.titles[at])) for at in ours)
    if not known and (rivals or (found.headed and not set(ours) <= set(ids))):
        a, b = (f'"{found.titles[at]}"' if found.headed else at + 1 for at in (*rivals, ours)[0])
        raise collector.error(
            None,
            f"which of {listed(found.titles)} are an edge's two ends? Say so under [network], "
            f"such as: columns = {{ source = {a}, target = {b} }}",
        )


def is_heading(cell: str) -> bool:
    """Whether it is a usual name for a column of ids."""
    return any(re.fullmatch(each, heading(cell)) for each in (_HEADING.pattern, *_ROLES.values()))
