"""Findings as plain text. Nothing in them is read as markup or obeyed as a terminal escape."""

import io
import shutil
import textwrap

from swaylab.analysis.section import Findings, Section
from swaylab.wording import either, printable

_ROWS = 24
_WIDEST = 110


def as_text(found: Findings, every_table: bool = False) -> str:
    """Findings as a terminal shows them."""
    width = min(shutil.get_terminal_size((100, 24)).columns, _WIDEST)

    def wrapped(text: str, first: str = "  ") -> str:
        return textwrap.fill(
            printable(text),
            width,
            initial_indent=first,
            subsequent_indent="    ",
            break_on_hyphens=False,
        )

    lines = [printable(found.title), *map(wrapped, found.notes)]
    for section in found.sections:
        lines += ["", printable(section.title), *map(wrapped, section.sentences)]
        lines += [wrapped(warning, "  Warning: ") for warning in section.warnings]
        lines += [wrapped(line, "  Published: ") for line in section.published]
        if section.rows and (every_table or len(section.rows) > max(len(section.sentences), 3)):
            lines.append(_table(section))
    return "\n".join(lines)


def _table(section: Section) -> str:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    names, rows = section.cells(_ROWS, intervals=len(section.rows[0]) < 8)
    table = Table(
        *names, box=box.SIMPLE_HEAD, padding=(0, 1), pad_edge=False, collapse_padding=True
    )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(
        file=(text := io.StringIO()), width=200, color_system=None, force_jupyter=False
    )
    console.print(table)
    lines = [f" {line.rstrip()}" for line in text.getvalue().splitlines() if line.strip()]
    more = len(section.rows) - _ROWS
    if more > 0:
        lines.append(
            f"  … and {more:,} more rows, which {either('--json prints', 'its `table` holds')}."
        )
    return "\n".join(["", *lines])
