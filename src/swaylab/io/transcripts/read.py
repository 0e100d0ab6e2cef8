"""Read a long table, a wide panel, a chat log or a folder of such files as transcripts of runs."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from swaylab.io.cells import heading
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.io.transcripts import reshaping
from swaylab.io.transcripts.records import FIELDS, Layout, Transcript
from swaylab.io.transcripts.reshaping import ToolFilter
from swaylab.io.transcripts.runs import split_into_runs
from swaylab.wording import option

_LABELLED = re.compile(r"(?i)answer( is|:)|\\boxed|####")
_PROSE = re.compile(r"[^\W\d]\W*\s\W*\w+\W*\s")  # at least three words


def read_transcripts(
    path: Path, layout: Layout, answer_in: Callable[[str], str | None] = lambda _: None
) -> tuple[list[Transcript], list[str]]:
    """Return the runs in a file or a folder, and notes for the user on how they were read.

    Args:
        path: The file or the folder.
        layout: What the user said about the file.
        answer_in: Finds the option or the number in a whole reply, or returns None.
    """
    layout.check()
    table = _read_rows(path, layout)
    if layout.answered and not layout.wide:
        for column in sorted({"opinion", "truth"} & table.columns.keys()):
            _replace_replies_by_answers(table, column, answer_in)
    return split_into_runs(table, layout)


def _replace_replies_by_answers(
    table: Table, column: str, answer_in: Callable[[str], str | None]
) -> None:
    """Put the answer in the place of each cell that is a whole reply or a worked solution.

    A stray word among bare answers is left as it is, so that it is refused with its line.
    """
    cells = table.columns[column]
    bare = set(map(heading, table.worded))
    given = set(cells) - {""}
    labelled = set(filter(_LABELLED.search, given))
    prose = {c for c in given if (c in labelled or _PROSE.search(c)) and heading(c) not in bare}
    replies = prose if 2 * len(prose) > len(given) else labelled & prose
    answers = {reply: answer_in(reply) or "" for reply in replies}
    if not any(answers.values()):
        return
    if column == "opinion":
        table.columns.setdefault("text", cells)
    table.columns[column] = [answers.get(cell, cell) for cell in cells]
    unreadable = sum(answers.get(cell) == "" for cell in cells)
    table.notes.append(
        f"The answers were read from the texts in {table.title(column)}"
        + (f", of which {unreadable:,} gave no clear answer." if unreadable else ".")
    )


def _read_rows(path: Path, layout: Layout) -> Table:
    """Return a table in which each row belongs to one agent, with columns named as in FIELDS."""
    needed = [] if layout.wide else ["agent", "text" if layout.scored else "opinion"]
    waves = [title for item in layout.rounds for title in item]
    aliases = {"id": "agent", "agent_id": "agent"} if layout.wide else {}
    aliases |= dict.fromkeys(("choice", "answer", "vote") if layout.options else (), "opinion")
    where = reshaping.RowFilter(layout.where, layout.fields)
    tools = ToolFilter(layout.fields)

    def annotate(enclosing: Sequence[Any]) -> dict[str, Any]:
        return where.annotate(enclosing) | ({} if layout.wide else tools.annotate(enclosing))

    def reshape(table: Table) -> Table:
        table = where.matching(table)
        table = table if layout.wide else tools.turns(table)
        table = reshaping.agents_from_columns(table, layout.fields)
        has_answers = {"opinion", *aliases} & {*table.columns, *layout.fields}
        if layout.answered and not (has_answers or layout.wide):
            replies = table.columns.get(heading(layout.fields.get("text", "text")))
            replies = replies or table.columns.get("text")
            table.columns |= {"opinion": replies} if replies else {}
        if any("*" in title for title in waves) or not (layout.wide or layout.fields):
            reshaping.refuse_unnamed_grid(table)
        return table

    table = read_table(
        path,
        needed,
        aliases | {"neighbors": "neighbours"},
        {**layout.fields, **where.paths},
        advice=f"Say where it is with {option('field', '{}=COLUMN')}, or within JSON as "
        f"messages[].name. If each round has a column, use {option('rounds')}; if each agent has, "
        f"{option('field', 'opinion=*')}.",
        encoding=layout.encoding,
        hoped=["round", "agent", *map(heading, waves if layout.wide else ())],
        known=FIELDS,
        shaping=reshape,
        annotate=annotate,
    )
    table = table.with_missing(layout.missing, option("missing"))
    table.worded = layout.answers or layout.options
    note = f"Each row is one agent, numbered from 0 (see {option('field', 'agent=COLUMN')})."
    return reshaping.from_file_names(table).numbered_by("agent", note)
