"""Questions with right answers, from files as they are published."""

import ast
import re
import string
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io.cells import heading, listed
from swaylab.io.read import read_table
from swaylab.io.table import Table
from swaylab.numerics import rng
from swaylab.spec.schema import Tasks
from swaylab.spec.topics import MOST_OPTIONS
from swaylab.wording import count

TASK = "task"  # the name of every task's topic, and the key that says which a run has
_LETTERS = string.ascii_uppercase
_ALIASES = {
    **dict.fromkeys(("problem", "prompt", "query", "question.stem", "input"), "question"),
    **dict.fromkeys(("answer", "answerkey", "answer_key", "correct_answer", "correct"), "truth"),
    **dict.fromkeys(("label", "target", "gold"), "truth"),
    **dict.fromkeys(("choices", "choices.text"), "options"),
    **dict.fromkeys(("task", "task_id", "question_id"), "id"),
}
_ONE_OPTION = re.compile(r"(?:(?:options?|choices?|answer|op)[_.]?)?[a-l]|(?:option|choice)_?\d\d?")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
_AMOUNT = re.compile(r"[-+]?(?:\d{1,3}(?:,\d{3})+|\d*)(?:\.\d+)?(?:e[-+]?\d{1,2})?", re.IGNORECASE)
_MARKED = re.compile(r"(?:####|\\boxed\{)\s*([^\n{}]+)")


class Task(NamedTuple):
    """One row, with the keys of the topic that it makes."""

    id: str
    topic: dict[str, Any]


def read_tasks(path: Path, spec: Tasks) -> tuple[list[Task], list[str]]:
    """The study's sample of them, and what must be said of the file."""
    table = _table(path, spec)
    options = _options(table, spec)
    given = table.words("truth")
    numbered_by = spec.truth_as or _numbering(table, given, options)
    ids = table.words("id")
    if len(set(ids) - {""}) < len(ids):
        ids = [str(row + 1) for row in range(len(table))]
    tasks = []
    unusable = []
    for row, (question, each) in enumerate(zip(table.words("question"), options, strict=True)):
        truth = _right_option(given[row], each, numbered_by) if each else _amount(given[row])
        if truth is None or not question or len(each) == 1 or len(each) > MOST_OPTIONS:
            unusable.append(table.places[row].rpartition(", ")[2])
            continue
        form = {"options": dict(zip(_LETTERS, each, strict=False))} if each else {"estimate": True}
        tasks.append(Task(ids[row], {"name": TASK, "question": question, "truth": truth, **form}))
    if not tasks:
        raise InputError(
            f"{path}: no row has a question and a usable truth, which is a number, or one of the "
            f"row's options by its letter, index or text. The first has {given[0][:60]!r}."
        )
    if unusable:
        table.notes.append(
            f"{path.name}: {count(len(unusable), 'row')} without a question, options or a usable "
            f"truth left out: {listed(unusable, 20)}."
        )
    return _sampled(tasks, spec, path), table.notes


def _table(path: Path, spec: Tasks) -> Table:
    fields = spec.columns.model_dump(exclude_none=True, exclude={"options"})
    return read_table(
        path,
        ["question", "truth"],
        _ALIASES,
        fields,
        "tasks.columns.{}",
        advice='Name it under [tasks]: columns = {{ {} = "…" }}',
        encoding=spec.encoding,
        headless=_as_mmlu,
    )


def _as_mmlu(cells: Sequence[str]) -> list[str] | None:
    """The names of the columns, if a row is a question, any options, and its answer."""
    letters = list(_LETTERS[: len(cells) - 2])
    answered = cells[-1].strip().upper() in letters if letters else _amount(cells[-1]) is not None
    return ["question", *letters, "truth"] if answered and " " in cells[0].strip() else None


def _options(table: Table, spec: Tasks) -> list[list[str]]:
    """Each row's, from a list in one cell or from a column each. An estimate has none."""
    if spec.columns.options:
        columns = [table.find(title, "tasks.columns.options") for title in spec.columns.options]
    elif "options" in table.columns:
        columns = ["options"]
    else:
        columns = [column for column in table.columns if _ONE_OPTION.fullmatch(column)]
        # A truth of "B" means the column of that name, wherever it stands.
        columns = sorted(columns, key=lambda name: (len(name), name)) if len(columns) > 1 else []
    rows = zip(*map(table.words, columns), strict=True) if columns else [()] * len(table)
    found = [_split(cells[0]) if len(cells) == 1 else list(cells) for cells in rows]
    for each in found:
        while each and not each[-1]:
            each.pop()
    # A gap would move the later options to other letters, so such a row has none that are usable.
    return [_unlettered(each) if all(each) else [""] for each in found]


def _split(cell: str) -> list[str]:
    """A list as JSON, Python or NumPy writes it, or with a line, | or ; between its items."""
    if cell.startswith("["):
        quoted = _QUOTED.findall(cell)
        with suppress(ValueError, SyntaxError):
            items = map(ast.literal_eval, quoted) if quoted else ast.literal_eval(cell)
            return [str(item).strip() for item in items]
    mark = next((mark for mark in "\n|;," if mark in cell), "\n")
    return [item.strip() for item in cell.strip("[]").split(mark)]


def _unlettered(options: list[str]) -> list[str]:
    """Without the letters that a file has put before all of them."""
    found = [
        re.fullmatch(rf"(?is)\(?{letter}[).:]\s*(.+)", option)
        for letter, option in zip(_LETTERS, options, strict=False)
    ]
    return [each[1] for each in found if each] if all(found) else options


def _amount(cell: str) -> float | None:
    """A number, which may close a worked solution."""
    marked = _MARKED.findall(cell)
    text = re.sub(r"[$€£%\s]", "", marked[-1] if marked else cell).replace("−", "-").rstrip(".")
    if not (_AMOUNT.fullmatch(text) and re.search(r"\d", text.partition("e")[0])):
        return None
    return float(text.replace(",", ""))


def _right_option(truth: str, options: Sequence[str], numbered_by: str) -> str | None:
    """Its letter."""
    letters = _LETTERS[: len(options)]
    letter = truth.strip("(). ").upper()
    if len(letter) == 1 and letter in letters:
        return letter
    whole = re.fullmatch(r"(\d+)(?:\.0)?", truth)
    if whole and numbered_by != "text":
        at = int(whole[1]) - (numbered_by == "position")
        return letters[at] if 0 <= at < len(letters) else None
    same = [
        letter
        for letter, option in zip(letters, options, strict=False)
        if _plain(truth) in (_plain(option), _plain(f"{letter} {option}"))
    ]
    return same[0] if len(same) == 1 and truth else None


def _plain(text: str) -> str:
    return heading(re.sub(r"\A\(?([A-Za-z])[).:] ", r"\1 ", text).rstrip("."))


def _numbering(table: Table, truths: Sequence[str], options: Sequence[Sequence[str]]) -> str:
    """Whether a truth that is a number is an option's text, its index from 0, or its position."""
    rows = [
        (truth, each)
        for truth, each in zip(truths, options, strict=True)
        if len(each) > 1 and re.fullmatch(r"\d+(?:\.0)?", truth)
    ]
    readings = {
        way: [_right_option(truth, each, way) for truth, each in rows]
        for way in ("text", "index", "position")
    }
    fewest = min(found.count(None) for found in readings.values())
    best = [way for way, found in readings.items() if found.count(None) == fewest]
    if len({tuple(readings[way]) for way in best}) == 1:
        return best[0]
    if best == ["index", "position"] and "options" in table.columns:
        table.notes.append(
            f"{Path(table.name).name}: a truth is taken as an index from 0 into its list of "
            'options. If they count from 1, set tasks.truth_as = "position".'
        )
        return "index"
    meanings = {"text": "an option's text", "index": "counted from 0", "position": "counted from 1"}
    choices = " or ".join(f'truth_as = "{way}" ({meanings[way]})' for way in best)
    raise InputError(
        f"{table.name}: a truth such as {rows[0][0]} is unclear. Under [tasks], set {choices}."
    )


def _sampled(tasks: list[Task], spec: Tasks, path: Path) -> list[Task]:
    """A larger sample holds every smaller one, so that a folder can be extended."""
    if spec.count is None:
        return tasks
    if spec.count > len(tasks):
        raise InputError(f"tasks.count is {spec.count:,}, but {path} has {len(tasks):,} usable.")
    drawn = rng.permutation(rng.stream(0, "tasks"), len(tasks))[: spec.count]
    return [tasks[at] for at in sorted(drawn.tolist())]
