"""Read a large, regular edge list quickly, with Polars.

At anything unusual this reader gives up, and the ordinary reader in `tabular.py` takes over.
"""

import re
from collections.abc import Sequence

import numpy as np
import polars as pl

from swaylab.errors import InputError
from swaylab.io.cells import BLANKS, ambiguous, heading, listed
from swaylab.io.graphs.guessing import ColumnValues
from swaylab.io.graphs.records import Collector, Reading, Records, are_plain_weights, is_sign
from swaylab.io.graphs.tabular import commonest_width, find_layout, prepare_text
from swaylab.io.rows import cell_at, first_rows
from swaylab.io.text import decode
from swaylab.numerics.arrays import Ints

FROM = 2_000_000  # the size in bytes above which this reader is tried
_HEAD_BYTES = 20_000


def read_bulk(data: bytes, collector: Collector) -> Records | None:
    """Return the network in a plain edge list; or None, if the file needs the ordinary reader."""
    head = data[:_HEAD_BYTES].rpartition(b"\n")[0]
    reading = collector.reading
    plain = Reading(reading.format and "edges", reading.columns, weighted=reading.weighted)
    further_roles = set(reading.columns) - {"source", "target"}
    if reading != plain or further_roles or not head.strip() or b"\0" in head:
        return None
    text, separator, directed = prepare_text(decode(head, collector.name), collector)
    top = first_rows(text, separator)
    if len(top) < 7 or commonest_width(top) > 5 or collector.two_mode is not None:
        return None

    def read_frame(skip: int, types: Sequence[type[pl.DataType]]) -> pl.DataFrame:
        """Return the rows after line `skip`, without the empty rows."""
        frame = pl.read_csv(
            data,
            has_header=False,
            separator=separator,
            skip_lines=next((line - 1 for line, _ in top if line > skip), skip),
            schema={str(at): each for at, each in enumerate(types)},
        )
        has_gaps = frame.null_count().sum_horizontal().item()
        return frame.filter(pl.any_horizontal(pl.all().is_not_null())) if has_gaps else frame

    def read_columns(skip: int, width: int) -> list[ColumnValues]:
        return list(map(ColumnValues, read_frame(skip, [pl.String] * width)))

    try:
        found = find_layout(top, read_columns, collector)
    except (InputError, pl.exceptions.PolarsError):
        return None  # the ordinary reader, which also skips comments and totals, may know better
    named = collector.weight_among(found.titles)
    weight = found.titles.index(named) if named else found.guessed_weight
    used = [found.source, found.target, *([] if weight is None else [weight])]
    unused = [title for at, title in enumerate(found.titles) if title and at not in used]
    body = [cells for line, cells in top if line > found.skip]
    first, size = top[0][1], top[0][1][-1]
    counts_edges = first == [first[0], first[0], size] and size.isdecimal()
    unusual = (
        not body,
        counts_edges and int(size[:18]) > len(top),  # as in Matrix Market with no banner
        unused and (weight is None or "type" in map(heading, unused) or any(map(is_sign, unused))),
        any(re.search(r"[\[,;|]", cell_at(cells, found.target)) for cells in body),
        weight is not None and ambiguous([cell_at(cells, weight) for cells in body]) is not None,
    )
    if any(unusual):
        return None
    whole = all(cell_at(cells, at).isdecimal() for cells in body for at in used[:2] if cells[at:])
    ends = pl.Int64 if whole and not _has_leading_zeros(data) else pl.String
    kinds = dict.fromkeys(used, pl.Float64) | dict.fromkeys(used[:2], ends)
    try:
        types = [kinds.get(at, pl.String) for at in range(len(found.titles))]
        frame = read_frame(found.skip, types).select(map(str, used))
    except pl.exceptions.PolarsError:
        return None
    weights = None if weight is None else frame[:, 2].to_numpy()
    if frame.null_count().sum_horizontal().item() or not frame.height:
        return None
    if weights is not None and not are_plain_weights(weights):
        return None
    both = pl.concat([frame[:, 0], frame[:, 1]])
    numbered = _index_numbers(both) if ends is pl.Int64 else _index_names(both)
    if numbered is None:
        return None
    notes = collector.notes
    notes += [f"Of each edge, these were left out: {listed(unused)}."] if unused else []
    ids, positions = numbered
    sources, targets = positions.reshape(2, -1)
    return Records(ids, sources, targets, weights, directed, notes=notes, hearer=found.hearer)


def _has_leading_zeros(data: bytes) -> bool:
    """Return whether any cell is like 007, which is a name and not the number 7."""
    codes = np.frombuffer(data, np.uint8)
    zeros = np.flatnonzero((codes[1:-1] == ord("0")) & (codes[:-2] < ord("-")))
    return bool(((codes[zeros + 2] >= ord("0")) & (codes[zeros + 2] <= ord("9"))).any())


def _index_numbers(ends: pl.Series) -> tuple[list[str], Ints]:
    """Return the different whole-number ids in order, and each end's position among them."""
    values = ends.to_numpy()
    if values.min() < 0 or values.max() > 4 * len(values):
        ids = ends.unique().sort()
        index = (ends.rank("dense") - 1).to_numpy().astype(np.int32)
    else:
        present = np.zeros(values.max() + 1, bool)
        present[values] = True
        ids = pl.Series(np.flatnonzero(present))
        index = (np.cumsum(present, dtype=np.int32) - 1)[values]
    return ids.cast(pl.String).to_list(), index


def _index_names(ends: pl.Series) -> tuple[list[str], Ints] | None:
    """Return the different names in order, and each end's position among them.

    Return None if any name would need respelling, or would not sort as plain text.
    """
    ids = ends.unique().sort()
    plain = (
        ids.str.contains(r"^[A-Za-z_@][!-~]*$").all()
        and not ids.str.to_lowercase().is_in([*BLANKS, "total", "totals", "sum"]).any()
    )
    if not plain or ids.str.to_lowercase().n_unique() < len(ids):
        return None
    return ids.to_list(), ends.cast(pl.Enum(ids)).to_physical().to_numpy().astype(np.int32)
