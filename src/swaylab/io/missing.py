"""Which cells of one column stand for no answer."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from swaylab.io.cells import as_cell, code, heading, number

Codes = Sequence[float | str]
Missing = Codes | Mapping[str, Codes]  # for the opinions, or for each column by its name
_NO_ANSWER = re.compile(
    r"(\W*vol\W*)?(do(n.?t| not) know|dk|refus(ed|al)|no (answer|response)|not (applicable|asked|"
    r"answered|ascertained)|inapplicable|prefer not to|skipped|missing|can.?t choose)\b"
)
_SENTINELS = {-1, -2, -3, -4, -5, -6, -7, -8, -9, -66, -77, -88, -97, -98, -99, -999, -9999}
_HIGH_SENTINELS = {997, 998, 999, 9998, 9999}
_FAR_BELOW = 0.2  # a high sentinel, times this, is still above every answer


class Column(NamedTuple):
    """A column's different cells that are not blank, with the file's labels of them."""

    cells: Collection[str]
    labels: Mapping[str, str]

    def listed(self, codes: Iterable[float | str]) -> set[str]:
        """Those that are among some codes or labels."""
        known = {
            heading(each) if number(each) is None else number(each) for each in map(as_cell, codes)
        }
        return {
            cell
            for cell in self.cells
            if known & {heading(cell), code(cell), heading(self.labels.get(cell, cell))}
        }

    def labelled(self) -> set[str]:
        """Those that the file's own labels call no answer."""
        return {c for c in self.cells if _NO_ANSWER.match(self.labels.get(c, "").strip().lower())}

    def apart(self, cells: set[str]) -> set[str]:
        """Those of some cells that cannot be answers here, though they are none elsewhere.

        A code can be if the file labels it, or if it lies among or next to the other values.
        """
        others = self._numbers(set(self.cells) - cells)
        words = {cell for cell in cells if code(cell) is None}
        codes = cells - words - set(self.labels)
        if not others:
            return words | codes
        return words | {
            c for c in codes if not min(others) - 1 <= (code(c) or 0) <= max(others) + 1
        }

    def sentinels(self) -> set[str]:
        """Usual codes, such as −9 or 999, in a column whose other values are nowhere near them."""
        usual = {c for c in self.cells if number(c) in _SENTINELS | _HIGH_SENTINELS} - set(
            self.labels
        )
        others = self._numbers(set(self.cells) - usual)
        if not others or min(others) < 0 or -max(others) in self._numbers(usual):
            return set()
        return {
            cell
            for cell in usual
            if not min(others) - 1 <= (number(cell) or 0) <= max(others) / _FAR_BELOW
        }

    @staticmethod
    def _numbers(cells: Iterable[str]) -> list[float]:
        return [value for value in map(code, cells) if value is not None]
