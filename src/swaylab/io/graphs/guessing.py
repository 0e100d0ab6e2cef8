"""Telling from a table's titles and values which columns are an edge's ends and its weight.

This is needed only where neither the header nor the user names the ends. The usual layout, in which
the ends come first, is taken unless the values suggest another reading. Then the user is asked, and
told which key settles the matter. A title can set a column aside as a time, a weight or a row
number, but no title can silence a doubt that the values raise.

The guess looks at whole columns. A long file and a short file of one layout, and the bulk reader
and the ordinary reader, therefore see the same facts.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import polars as pl

from swaylab.errors import InputError
from swaylab.io.cells import BLANKS, heading, is_time, listed
from swaylab.io.graphs.records import Collector
from swaylab.io.rows import Row

ROLES = {
    "source": "source|from|src|sender|speaker|talker|origin|ego|start|fromnodeid"
    "|(source|from|ego|sender)_?(node|id|name)",
    "target": "target|to|dst|dest|destination|receiver|recipient|listener|hearer|alter|end|tonodeid"
    "|(target|to|alter|receiver)_?(node|id|name)",
}
_IDS = re.compile(
    r"(node|vertex|id|name|user|agent|person|actor|character|numeric_id|v|x)_?[12ab]"
    r"|(follow(er|ee|ed|ing|s)|user|friend|respondent|nomin(ator|ee)|head|tail)(_?id)?"
    r"|(id|name|node|agent|person|actor|member|student|author|employee|respondent|ego|friend"
    r"|neighbou?r|contact|event|group|club|item|movie|film|paper|company|board)s?(_?(id|name))?"
)
_ID = r"(_?(agent_?|user_?|node_?)?(id|name)s?)?(_list)?"
# Titles of the end that hears the other end, and of the end that is heard.
_HEARS = re.compile(
    rf"(follower|subscriber|fan|listener|hearer|reader|retweeter|advisee|influenced)s?{_ID}"
)
_HEARD = re.compile(
    rf"(followee|followed|following|follows|leader|speaker|talker|retweeted|advis[eo]r|influencer)s?{_ID}"
)
_SOMEONE = re.compile(r"(user|agent|node|account|person|author)(_?(id|name))?|id")
_COUNTER = re.compile(r"index|row|row_?(id|number|no)|no\.?|n|unnamed:_0|(edge|tie|link)_?id|id")


def hearer(source: str, target: str) -> int | None:
    """Return which end hears the other, as 0 or 1, if the titles of the two ends say so."""
    hears, heard = (
        [bool(pattern.fullmatch(heading(title))) for title in (source, target)]
        for pattern in (_HEARS, _HEARD)
    )
    votes = {at for at in (0, 1) if hears[at] or heard[1 - at]}
    return votes.pop() if len(votes) == 1 else None


def following(titles: Sequence[str]) -> tuple[int, int] | None:
    """Return the places, from left to right, of the two columns that say who follows whom."""
    hears, heard, someone = (
        [at for at, title in enumerate(titles) if pattern.fullmatch(heading(title))]
        for pattern in (_HEARS, _HEARD, _SOMEONE)
    )
    for ends in (hears + heard, someone[:1] + hears + heard):
        if len(ends) == 2 and hearer(titles[ends[0]], titles[ends[1]]) is not None:
            return min(ends), max(ends)
    return None


def is_bookkeeping(title: str) -> bool:
    """Return whether a column's title says that the column numbers the rows or tells the time."""
    return is_time(title) or bool(_COUNTER.fullmatch(heading(title)))


def is_id_title(title: str) -> bool:
    """Return whether a title is a usual name for a column of ids, such as user_id or node1."""
    return bool(_IDS.fullmatch(heading(title)))


def is_heading(title: str) -> bool:
    """Return whether a title is a usual name for a column of ids or for an end of an edge."""
    return is_id_title(title) or any(re.fullmatch(each, heading(title)) for each in ROLES.values())


CALENDAR_TIME = r"\d{4}[-/]\d\d?[-/]\d\d?.*|\d\d?[-/.]\d\d?[-/.]\d{4}.*|\d\d?:\d\d(:[\d.]+)?"
_EPOCH_RANGES = ((1e8, 3e9), (1e11, 3e12))  # seconds and milliseconds since 1970
Pair = tuple[int, int]  # the places of two columns, from 0

_ALIKE = 0.3  # the `ColumnValues.likeness` that an edge's two ends usually exceed
_UNLIKE = 0.1  # below this likeness, two columns have next to nothing in common
_WITH_A_ROW = 0.7  # the least share of nominees who have a row; the others may have been absent
_SLIPS = 0.2  # the largest share of rows in which someone names themselves, or one person twice
_ORDERED_BY_CHANCE = 5  # the most rows whose weights may well be in rising order by chance


class ColumnValues:
    """ColumnValues are the cells of one column, as numbers if every cell is a number."""

    def __init__(self, cells: pl.Series) -> None:
        values = cells.cast(pl.Float64, strict=False).fill_nan(None)
        if values.null_count() > cells.null_count():
            cells = cells.str.strip_chars()
            cells = cells.set(cells.str.to_lowercase().is_in(list(BLANKS)), None)
            values = cells.str.replace(",", ".").cast(pl.Float64, strict=False)
        self.numeric = values.null_count() == cells.null_count() < len(cells)
        self.mostly_numbers = 2 * values.count() > cells.count()  # the rest may be slips
        self.cells = values if self.numeric else cells  # one for each row; null where blank
        self.filled = self.cells.drop_nulls()

    @cached_property
    def distinct(self) -> pl.Series:
        """Return the column's different values, in rising order."""
        return self.filled.unique().sort()

    @cached_property
    def whole(self) -> bool:
        """Return whether every value is a whole number."""
        return self.numeric and (self.distinct % 1 == 0).all()

    @property
    def could_be_ids(self) -> bool:
        """Return whether the values are names, or whole numbers from 0 up."""
        if self.numeric:
            return self.whole and self.distinct[0] >= 0
        return len(self.filled) > 0 and not self.calendar

    @property
    def unique(self) -> bool:
        """Return whether every row has a value of its own."""
        return len(self.distinct) == len(self.cells)

    @property
    def evenly_repeated(self) -> bool:
        """Return whether every row has a value, and every value is in equally many rows."""
        return not self.cells.has_nulls() and self.cells.unique_counts().n_unique() == 1

    @property
    def rising(self) -> bool:
        """Return whether the values are numbers that change and never fall."""
        return self.numeric and len(self.distinct) > 2 and self.filled.is_sorted()

    @property
    def counts_rows(self) -> bool:
        """Return whether the values number the rows in order, from 0 or from 1."""
        if not (self.whole and self.unique and self.filled.is_sorted()):
            return False
        return self.filled[0] in (0, 1) and self.filled[-1] - self.filled[0] == len(self.cells) - 1

    @cached_property
    def calendar(self) -> bool:
        """Return whether every value is written as a date or as a time of day."""
        if self.numeric or not len(self.filled):
            return False
        return self.distinct.str.contains(f"^({CALENDAR_TIME})$").all()

    @property
    def epoch(self) -> bool:
        """Return whether the values could be seconds or milliseconds since 1970."""
        return any(self.lies_within(low, high) for low, high in _EPOCH_RANGES)

    def lies_within(self, low: float, high: float) -> bool:
        """Return whether every value is a number from `low` to `high`."""
        return self.numeric and low <= self.distinct[0] and self.distinct[-1] <= high

    def likeness(self, other: "ColumnValues") -> float:
        """Return how far the two columns seem to draw on one set of nodes, from 0 to 1.

        For names, this is the share of the smaller set of values that the larger set holds. Whole
        numbers can coincide by chance, and a few edges among many nodes may share none. So their
        likeness is the mean of two Jaccard indices: of the sets of values, and of their ranges.
        """
        ours, theirs = self.distinct, other.distinct
        if self.numeric != other.numeric or not len(ours) or not len(theirs):
            return 0
        shared = int(ours.is_in(theirs.implode()).sum())
        if not self.numeric:
            return shared / min(len(ours), len(theirs))
        by_value = shared / (len(ours) + len(theirs) - shared)
        if not (self.whole and other.whole):
            return by_value
        common = min(ours[-1], theirs[-1]) - max(ours[0], theirs[0]) + 1
        spanned = max(ours[-1], theirs[-1]) - min(ours[0], theirs[0]) + 1
        return float(by_value + max(common, 0) / spanned) / 2

    def codes_for_nobody(self, people: "ColumnValues") -> list[float]:
        """Return the values, such as 0, −9 or 99, that a survey of `people` may use for nobody."""
        if not (self.numeric and people.numeric):
            return []
        usual = self.distinct.filter((self.distinct <= 0) | self.distinct.is_in([99.0, 999.0]))
        return usual.filter(~usual.is_between(people.distinct[0], people.distinct[-1])).to_list()

    def without_codes(self, people: "ColumnValues") -> "ColumnValues":
        """Return the column without the rows that hold one of `codes_for_nobody`."""
        codes = self.codes_for_nobody(people)
        return ColumnValues(self.filled.filter(~self.filled.is_in(codes))) if codes else self

    def share_among(self, other: "ColumnValues") -> float:
        """Return the share of this column's filled cells whose value `other` also holds."""
        if self.numeric != other.numeric or not len(self.filled):
            return 0
        return int(self.filled.is_in(other.distinct.implode()).sum()) / len(self.filled)

    def reach_into(self, other: "ColumnValues") -> float:
        """Return the share of `other`'s values that lie within this column's range of numbers.

        Small counts are all found among ids that run from 1, but reach only the first few ids.
        """
        if not (self.numeric and other.numeric):
            return 1
        within = other.distinct.is_between(self.distinct[0], self.distinct[-1])
        return int(within.sum()) / len(other.distinct)

    def loops_with(self, other: "ColumnValues") -> int:
        """Return how many rows would be self-loops if the two columns were an edge's ends."""
        return int((self.cells == other.cells).sum()) if self.numeric == other.numeric else 0

    def repeats_with(self, other: "ColumnValues") -> bool:
        """Return whether some pair of values from the two columns is in more than one row."""
        return pl.DataFrame({"a": self.cells, "b": other.cells}).n_unique() < len(self.cells)


def columns_of(body: Sequence[Row], width: int) -> list[ColumnValues]:
    """Return the first `width` columns of these rows. A short row ends in blank cells."""
    columns = ([cells[at] if cells[at:] else None for _, cells in body] for at in range(width))
    return [ColumnValues(pl.Series(cells, dtype=pl.String)) for cells in columns]


class Nominations(NamedTuple):
    """Nominations are a table with one row for each person, in which that person names others."""

    person: int  # the place of the column that says whose row it is
    nominees: list[int]  # the places of the columns that name others


@dataclass
class Guesser:
    """A Guesser reads the roles of a table's columns from their values.

    Args:
        titles: The title of each column. It is empty for a column of row names.
        columns: The cells of each column, without the header.
        headed: Whether the titles come from the file. If not, questions give columns by position.
        collector: What the user said of the file, and the place for notes and errors.
    """

    titles: Sequence[str]
    columns: Sequence[ColumnValues]
    headed: bool
    collector: Collector

    def usual_ends(self) -> Pair:
        """Return the first two columns that are not plainly times, weights or row numbers."""
        first, second, *_ = self._candidates()
        return first, second

    def ends(self) -> Pair:
        """Return the places of the source and the target, or ask if two readings are plausible."""
        reading = self.collector.reading
        candidates = self._candidates()
        usual = (candidates[0], candidates[1])
        if reading.two_mode or self.collector.two_mode is not None:
            return usual  # the two modes share no nodes, so the values tell nothing
        if not reading.format and (found := self.nominations()):
            raise self._ask_about_lists(found)
        ids = [at for at in candidates if self.columns[at].could_be_ids]
        others = [pair for pair in combinations(ids, 2) if pair != usual]
        rivals = [pair for pair in others if self._rivals(pair, usual)]
        rivals.sort(key=lambda pair: (self._loops(pair), -self._likeness(pair)))
        names = [at for at in ids if not self.columns[at].numeric]
        first, second = (self.columns[at] for at in usual)
        if first.whole and not second.numeric and rivals == [tuple(names[:2])]:
            return rivals[0]  # a number before two columns that share their names is no node
        if rivals:
            raise self._ask_about_ends(rivals[0])
        if ids[:2] == list(usual) and ids[2:] and self._two_groups(*ids[:3]):
            raise self._ask_about_ends((ids[1], ids[2]))
        if candidates[2:] and not self._likeness(usual):
            if first.numeric != second.numeric and names[1:]:
                raise self._ask_about_ends((names[0], names[1]))
            if not set(usual) <= set(ids):
                raise self._ask_about_ends((ids[0], ids[1]) if ids[1:] else usual)
        return usual

    def nominations(self) -> Nominations | None:
        """Return the reading in which each row is one person who names several others, if any."""
        places = [at for at in range(len(self.titles)) if not self._is_time_or_weight(at)]
        for person in sorted(places, key=lambda at: heading(self.titles[at]) != "id"):
            own = self.columns[person]
            if not own.could_be_ids or len(own.distinct) < 3:
                continue
            title = heading(self.titles[person])
            # Without a title to say otherwise, a last column of row numbers is a time.
            anywhere = own.unique and is_id_title(title)
            others = [at for at in places if at > person or (anywhere and at != person)]
            nominees, numbered = self._nominees(person, others)
            if len(nominees) < 2:
                continue
            numbers_edges = not title or re.match("edge|tie|link", title)
            # Whole weights also lie among ids that run from 0 or 1, so those ids need more
            # evidence: everyone has one row, or one row in each wave of a survey.
            telling = own.evenly_repeated or not own.numeric or own.lies_within(10, math.inf)
            all_differ = self._all_differ([person, *nominees])
            if numbered or (telling and all_differ and not numbers_edges):
                return Nominations(person, nominees)
        return None

    def _nominees(self, person: int, others: list[int]) -> tuple[list[int], bool]:
        """Return the columns that name people of `person`, and whether their titles are numbered.

        Numbered titles are a series such as friend1 and friend2, but not node1 and node2.
        """
        own = self.columns[person]
        answers = {at: self.columns[at].without_codes(own) for at in others}
        drawn = [at for at in others if answers[at].share_among(own) >= _WITH_A_ROW]
        nominees = [at for at in drawn if answers[at].reach_into(own) > 0.5]
        stems = {self._stem(at) for at in nominees} - {"", self._stem(person)}
        series = [at for at in others if self._stem(at) in stems]
        # The last nominations are often left blank, and the few that remain reach few people.
        sparse = [at for at in drawn if nominees and self.columns[at].cells.has_nulls()]
        numbered = len(series) > 1 and not is_heading(self.titles[series[0]])
        return sorted({*nominees, *series, *sparse}), numbered

    def weight(self, ends: Pair) -> int | None:
        """Return the place of the column after the ends, if that column holds weights."""
        at = max(ends) + 1
        if at >= len(self.titles) or is_bookkeeping(self.titles[at]):
            return None
        column = self.columns[at]
        if not column.mostly_numbers:
            return None
        ordinal = "The third column" if at == 2 else f"Column {at + 1}"
        if self._holds_times(at, ends):
            self.collector.notes.append(f"{ordinal} was taken as times, and not as weights.")
            return None
        self.collector.notes.append(f"{ordinal} was taken as weights (see network.weighted).")
        return at

    def _holds_times(self, at: int, ends: Pair) -> bool:
        """Return whether a column of numbers tells when, or ask if it could as well be weights."""
        column = self.columns[at]
        years_or_days = column.lies_within(1800, 2100) or column.lies_within(18000101, 21001231)
        if column.epoch or (column.whole and years_or_days):
            return True
        if not column.numeric or len(column.distinct) < 2:
            return False
        # A list of contacts has the same pair again and again, and a weighted list has it once.
        again = self.columns[ends[0]].repeats_with(self.columns[ends[1]])
        many = len(column.cells) > _ORDERED_BY_CHANCE
        if not column.filled.is_sorted():  # a clock's readings are large, and near each other
            return again and many and column.lies_within(10_000, 3 * column.distinct[0])
        if (again and many) or (column.rising and column.whole and column.filled[0] == 0):
            return True
        if not (many and column.whole and column.rising):
            return False
        if column.filled[0] > 1 and (column.unique or column.filled[0] >= 10):
            return True
        raise self.collector.error(
            f"{self.titles[at]} never falls, so it could hold times or weights. Under [network], "
            f"add weighted = false for times, or columns = {{ weight = {self._key(at)} }}."
        )

    def _candidates(self) -> list[int]:
        """Return the places of the columns that are not plainly times, weights or row numbers."""
        epochs = sum(column.epoch for column in self.columns)

        def set_aside(at: int) -> bool:
            column = self.columns[at]
            return (
                not self.titles[at]
                or self._is_time_or_weight(at)
                or column.calendar
                or (column.epoch and epochs == 1)  # several such columns may be long ids
                or (column.rising and not column.whole)
                or (column.unique and is_bookkeeping(self.titles[at]) and self._is_label(at))
            )

        kept = [at for at in range(len(self.columns)) if not set_aside(at)]
        return kept if kept[1:] else [0, 1]

    def _is_label(self, at: int) -> bool:
        """Return whether a column such as `id` labels the edges: two later columns are alike."""
        later = [each for each in range(at + 1, len(self.columns)) if self.titles[each]]
        later = [each for each in later if self.columns[each].could_be_ids]
        if heading(self.titles[at]) != "id":
            return len(later) > 1
        best = max(map(self._likeness, combinations(later, 2)), default=0)
        return best >= _ALIKE and all(self._likeness((at, each)) < best for each in later)

    def _is_time_or_weight(self, at: int) -> bool:
        return is_time(self.titles[at]) or heading(self.titles[at]) in self.collector.weights

    def _rivals(self, pair: Pair, usual: Pair) -> bool:
        """Return whether the values make `pair` a plausible reading beside the `usual` ends."""
        likeness, usual_likeness = self._likeness(pair), self._likeness(usual)
        loops, usual_loops = self._loops(pair), self._loops(usual)
        first, second = (self.columns[at] for at in usual)
        ours = [self.columns[at] for at in pair]
        many_loops = _SLIPS * len(first.cells)
        if likeness < _UNLIKE or loops > many_loops + usual_loops:
            return False
        if all(each.epoch for each in ours) and not first.epoch:
            return False  # the start and the end of each contact
        if len(first.distinct) == 1 and second.unique and second.rising and likeness < 2 * _ALIKE:
            return False  # a star
        # A column before the ends is common, so that reading needs less evidence than any other.
        shifted = pair[0] == usual[1]
        if not shifted and likeness < (_ALIKE if loops else 2 * _UNLIKE):
            return False
        if usual_likeness < (_ALIKE if shifted else _UNLIKE) and likeness > 2 * usual_likeness:
            return max(len(each.distinct) for each in ours) > 2 or not ours[0].numeric
        # Two ends are seldom equal, but a time or a weight equals an id now and then by chance.
        if loops > usual_loops:
            return False
        if 3 * loops < usual_loops and (usual_loops > many_loops or likeness > usual_likeness / 2):
            return True
        if likeness < _ALIKE:
            return False
        if not set(pair) & set(usual):
            return first.epoch or (self._is_interval(usual) and not self._is_interval(pair))
        # A first column that never falls may be a time or a row number.
        margin = 0 if first.counts_rows or first.repeats_with(second) else _UNLIKE
        if shifted and first.rising:
            return likeness > usual_likeness + margin
        return shifted and likeness > usual_likeness + _ALIKE

    def _two_groups(self, *places: int) -> bool:
        """Return whether three columns could be a time and then members of two separate groups.

        No two columns then share values, but the last is either no likely weight, or its ids
        continue where the middle column's ids stop.
        """
        first, middle, last = (self.columns[at] for at in places)
        if not (first.numeric and middle.numeric and last.numeric) or last.epoch:
            return False
        doubtful = first.likeness(middle) < _UNLIKE or (first.rising and first.loops_with(middle))
        if not doubtful or len(first.distinct) < 2 or len(last.distinct) < 2:
            return False
        lower, upper = sorted((middle.distinct, last.distinct), key=lambda values: values[0])
        gap = upper[0] - lower[-1]
        adjoining = 0 < gap <= min(lower[-1] - lower[0], upper[-1] - upper[0]) + 1
        narrow = last.distinct[0] >= 10 and last.distinct[-1] < 3 * last.distinct[0]
        return bool(adjoining or (narrow and not last.rising))

    def _likeness(self, pair: Pair) -> float:
        return self.columns[pair[0]].likeness(self.columns[pair[1]])

    def _loops(self, pair: Pair) -> int:
        return self.columns[pair[0]].loops_with(self.columns[pair[1]])

    def _all_differ(self, places: Sequence[int]) -> bool:
        """Return whether, in nearly every row, any two of these columns name different people."""
        most = _SLIPS * len(self.columns[0].cells)
        own = self.columns[places[0]]

        def repeats(a: int, b: int) -> int:
            first, second = self.columns[a], self.columns[b]
            codes = first.codes_for_nobody(own)
            if not (codes and second.numeric):
                return first.loops_with(second)
            return int(((first.cells == second.cells) & ~first.cells.is_in(codes)).sum())

        return all(repeats(*pair) <= most for pair in combinations(places, 2))

    def _is_interval(self, pair: Pair) -> bool:
        """Return whether the two columns could be a start and an end: the first is never later."""
        start, end = (self.columns[at] for at in pair)
        return start.numeric and end.numeric and (start.cells <= end.cells).all()

    def _stem(self, at: int) -> str:
        """Return a numbered title without its number, such as "friend" for friend2; or else ""."""
        found = re.fullmatch(r"(.*?)_?\d+", heading(self.titles[at]))
        return found[1] if found and self.headed else ""

    def _key(self, at: int) -> str:
        """Return a column as the user would write it in `network.columns`."""
        return f'"{self.titles[at]}"' if self.headed and self.titles[at] else str(at + 1)

    def _columns_line(self, source: int, target: int) -> str:
        """Return the line of a study file that names these ends and any likely weight."""
        fractions = [at for at, c in enumerate(self.columns) if c.numeric and not c.whole]
        weight = f", weight = {self._key(fractions[0])}" if len(fractions) == 1 else ""
        return f"columns = {{ source = {self._key(source)}, target = {self._key(target)}{weight} }}"

    def _ask_about_ends(self, likeliest: Pair) -> InputError:
        return self.collector.error(
            f"which of {listed(self.titles)} are an edge's two ends? Say so under [network], "
            f"such as: {self._columns_line(*likeliest)}"
        )

    def _ask_about_lists(self, found: Nominations) -> InputError:
        nominees = listed(self.titles[at] for at in found.nominees)
        return self.collector.error(
            f"each row could be one person who names several others, in {nominees}. If so, add "
            'format = "adjacency" under [network]. If each row is one edge, name its two ends, '
            f"such as: {self._columns_line(found.person, found.nominees[0])}"
        )
