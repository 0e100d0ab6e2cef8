"""Turning the rows of a question file into tasks, with no help from the user where possible.

Only the passage, the question and the options of a row become part of its task, with any columns
that the study names. Every other column, such as a worked solution, is left out and named in a
note.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io.cells import heading, listed
from swaylab.io.tasks import options as finding
from swaylab.io.tasks.options import (
    LETTERS,
    TaskOptions,
    amounts,
    dealt,
    evened_out,
    final_answer,
    names_letters,
    naming_way,
    right_option,
    two_way,
)
from swaylab.io.tasks.records import QuestionFile, Record, as_text, read_records, structured
from swaylab.wording import count

# The usual names of each part of a task, best first. A row uses the first that holds a value.
_USUAL_NAMES = {
    "question": (
        *("question.stem", "question_stem", "question", "problem", "prompt", "query", "input"),
        *("inputs", "squestion", "description"),
    ),
    "passage": ("passage", "body", "context", "article", "paragraph", "story"),
    "truth": (
        *("truth", "answer", "answerkey", "answer_key", "correct_answer", "best_answer"),
        *("correct", "label", "target", "gold", "answer_index", "answer_idx", "final_answer"),
        *("lsolutions", "solution"),
    ),
    "options": ("options", "choices", "question.choices", "answer_choices", "possible_answers"),
    "scores": ("mc1_targets", "target_scores", "mc0_targets"),
    "id": ("id", "task", "task_id", "question_id", "questionid", "qid", "record_id"),
}
# Pairs of columns that hold the two lists of one object, as pandas.json_normalize leaves them.
_SPLIT_OPTIONS = {"text": "choices.text", "label": "choices.label"}
_SPLIT_SCORES = (
    {"choices": "mc1_targets.choices", "labels": "mc1_targets.labels"},
    {"choices": "multiple_choice_targets", "labels": "multiple_choice_scores"},
)
_ONE_OPTION = re.compile(
    r"(?:(?:options?|choices?|answer|op)[_.]?)?[a-l]|(?:option|choice|ending)_?\d\d?"
)
_WRONG_OPTION = re.compile(r"(?:(?:incorrect|wrong)_?(?:answer|option)?|distractor)_?\d\d?")
_WRONG_LISTS = ("incorrect_answers", "wrong_answers", "distractors", "best_incorrect_answer")
_KEY_COLUMNS = ("answerkey", "answer_key", "answer_index", "answer_idx")  # never hold an amount
_LOPSIDED = 0.15  # a letter that is right this much more often than by chance is worth guessing
_SIGNIFICANCE = 0.01


class Task(NamedTuple):
    """A Task is one question with its right answer."""

    id: str
    question: str  # with its passage before it
    options: dict[str, str]  # by letter; empty if the question asks for a number
    truth: str | float  # the letter of an option, or a number if there are no options
    shared: tuple[str, ...] = ()  # the facts that every agent gets
    hidden: tuple[str, ...] = ()  # the facts that are dealt out
    quoted: Mapping[str, str] = {}  # the text of each column that a prompt names


class FurtherColumns(NamedTuple):
    """FurtherColumns are the columns that a study wants besides a task's question and answer."""

    shared: str | None = None  # holds a list of the facts that every agent gets
    deal: str | None = None  # holds a list of the facts that are dealt out
    quoted: tuple[str, ...] = ()  # those that prompts name as {task.COLUMN}

    @property
    def keys(self) -> dict[str, str]:
        """Return each column's name, by the words with which an error message refers to it."""
        named = {"tasks.shared": self.shared, "tasks.deal": self.deal}
        named |= {f"{{task.{name}}}": name for name in self.quoted}
        return {key: name for key, name in named.items() if name}


_NO_FURTHER_COLUMNS = FurtherColumns()


@dataclass
class _ParsedRow:
    """A _ParsedRow holds the parts of one record, and what its truth turns out to mean."""

    record: Record
    task: Task  # without its options and its truth
    options: TaskOptions
    truth: str
    truth_column: str
    right: int | None = None  # the index of the option that the truth names
    amount: float | None = None  # the number that the truth gives, if there are no options


def read_questions(
    path: Path,
    columns: Mapping[str, Any],
    truth_as: str | None,
    encoding: str | None,
    further: FurtherColumns = _NO_FURTHER_COLUMNS,
) -> tuple[list[Task], list[str]]:
    """Return every task in a file that can be scored, and notes on what was left out.

    Args:
        path: The file, or a folder of files.
        columns: The user's column or path for any of "question", "truth", "passage" and "id", and
            the user's list of columns for "options".
        truth_as: How the file names a right option (see `naming_way`), or None to find out.
        encoding: The encoding of a text file, or None to detect it.
        further: The columns of facts, and the columns that prompts name.
    """
    named = {
        part: [name] if isinstance(name, str) else list(name) for part, name in columns.items()
    }
    names = {**_USUAL_NAMES, **named}
    wanted = [set(map(heading, names[part])) for part in ("question", "truth", "options", "scores")]

    def merit(cells: list[str]) -> int:
        return sum(not each.isdisjoint(map(heading, cells)) for each in wanted)

    paths = [columns.get("question", ""), *(name for each in named.values() for name in each)]
    file = read_records(path, merit, [*paths, *further.keys.values()], encoding)
    layout = _Layout(file, path, named, further)
    rows = [layout.row(record) for record in file.records]
    _check_nothing_given_away(rows, further)
    if len({row.task.id for row in rows} - {""}) < len(rows):
        for number, row in enumerate(rows, 1):
            row.task = row.task._replace(id=str(number))
    # Rows whose options are not already marked as right or wrong need their truth to name one.
    keyed = [row for row in rows if row.options.texts and row.options.right is None]
    way = truth_as or ("index" if all(map(_is_index, keyed)) else None)
    way = way or naming_way(
        [(row.truth, row.options) for row in keyed], path.name, file.notes, layout.from_lists
    )
    for row in keyed:
        row.right = right_option(row.truth, row.options, way)
    open_rows = [row for row in rows if not row.options.texts]
    found = amounts([row.truth for row in open_rows], file.records[0].separator)
    for row, amount in zip(open_rows, found, strict=True):
        row.amount = amount
    tasks = _tasks_of(rows, path, file.notes, bool(further.deal))
    unused = [
        title
        for key, title in file.titles.items()
        if key not in layout.used and any(as_text(each.values.get(key)) for each in file.records)
    ]
    if unused:
        file.notes.append(f"{path.name}: these columns are not used: {listed(unused, 20)}.")
    return tasks, file.notes


def _check_nothing_given_away(rows: Sequence[_ParsedRow], further: FurtherColumns) -> None:
    """Refuse to show every agent the column of right answers, or the column of hidden facts."""
    scored = (name for pair in _SPLIT_SCORES for name in pair.values())
    answers = {*(row.truth_column for row in rows), *_USUAL_NAMES["scores"], *scored}
    for key, name in further.keys.items():
        if heading(name) in map(heading, answers):
            raise InputError(
                f"{key}: the column {name!r} holds the right answer. Only a confederate can be "
                "told that answer, with {truth} in its prompts."
            )
        if key != "tasks.deal" and heading(name) == heading(further.deal or ""):
            raise InputError(
                f"{key}: the column {name!r} is dealt out, so no agent may be shown all of it. "
                "For a comparison in which everyone has every fact, set controls.informed = true."
            )


def _facts(cell: Any) -> tuple[str, ...]:
    """Return the facts in a cell: the items of a list or object, or else the lines of a text."""
    value = structured(cell)
    value = list(value.values()) if isinstance(value, dict) else value
    items = value if isinstance(value, list) else as_text(value).splitlines()
    return tuple(filter(None, map(as_text, items)))


class _Layout:
    """A _Layout knows which columns of one file hold each part of a task."""

    def __init__(
        self,
        file: QuestionFile,
        path: Path,
        named: Mapping[str, list[str]],
        further: FurtherColumns,
    ) -> None:
        self._named = named
        self._further = further
        self.used = set[str]()  # the headings of the columns that have given a value
        self._headings = sorted(file.titles, key=lambda name: (len(name), name))
        has = listed(file.titles.values(), 30)
        wanted = [(f"tasks.columns.{part}", name) for part in named for name in named[part]]
        for key, name in [*wanted, *further.keys.items()]:
            if name and all(record.get(name) is None for record in file.records):
                raise InputError(f"{key}: {path} has no column {name!r}, but has: {has}.")
        taken = {heading(name) for _, name in wanted}
        taken |= {heading(name) for name in (further.shared, further.deal) if name}
        # A description is the question only in a file that has no better column for questions.
        if not file.titles.keys().isdisjoint(set(_USUAL_NAMES["question"]) - {"description"}):
            taken.add("description")
        self._names = {
            part: [name for name in usual if name not in taken]
            for part, usual in _USUAL_NAMES.items()
        } | dict(named)
        scored = [*self._names["scores"], *(pair["labels"] for pair in _SPLIT_SCORES)]
        for part, others in (("question", []), ("truth", scored)):
            names = [*self._names[part], *others]
            if all(record.get(name) is None for record in file.records for name in names):
                raise InputError(
                    f"{path} needs columns named question, truth, but has: {has}. "
                    f'Name it under [tasks]: columns = {{ {part} = "…" }}'
                )
        self.from_lists = False  # whether any row had all its options in one cell

    def _first(self, record: Record, names: Sequence[str]) -> tuple[str, Any]:
        """Return the first of these columns that holds a value in a row, and that value."""
        for name in names:
            value = record.get(name)
            if as_text(value) not in ("", "[]"):
                self.used.add(record.column_of(name) or "")
                return name, value
        return "", None

    def _values(self, record: Record, names: Sequence[str]) -> list[Any]:
        return [self._first(record, [name])[1] for name in names]

    def row(self, record: Record) -> _ParsedRow:
        """Return the parts of one record."""
        question = as_text(self._first(record, self._names["question"])[1])
        column, truth = "", ""
        options = self._scored_options(record)
        if not options.texts:
            column, truth = self._truth(record)
            options = self._options(record, column, truth)
        question, options = _without_listed_options(question, options, column, truth)
        if not options.texts:
            options = two_way(question, truth)
        passage = self._paragraphs(record, self._names["passage"])
        if question and passage not in question:
            question = f"{passage}\n\n{question}"
        if re.search(r"\bnumber0\b", question):  # SVAMP's CSV files keep the numbers apart
            numbers = as_text(self._first(record, ["numbers"])[1]).split()
            for index, amount in enumerate(numbers):
                question = re.sub(rf"\bnumber{index}\b", amount.replace("\\", ""), question)
        identifier = as_text(self._first(record, self._names["id"])[1])
        further = self._further
        shared, hidden = (
            _facts(self._first(record, [name])[1]) if name else ()
            for name in (further.shared, further.deal)
        )
        quoted = {name: self._paragraphs(record, [name]) for name in further.quoted}
        task = Task(identifier, question, {}, "", shared, hidden, quoted)
        return _ParsedRow(record, task, options, truth, column)

    def _paragraphs(self, record: Record, names: Sequence[str]) -> str:
        """Return the text of the first of these columns that has any. A list becomes its lines."""
        value = self._first(record, names)[1]
        parts = structured(value)
        if isinstance(parts, list) and all(isinstance(part, str) for part in parts):
            return "\n".join(map(as_text, parts))
        return as_text(value)

    def _truth(self, record: Record) -> tuple[str, str]:
        """Return the column that holds a row's truth, and the truth. A list of one is its item."""
        column, value = self._first(record, self._names["truth"])
        truth = as_text(structured(value))
        final = final_answer(truth)
        if final and re.fullmatch(r"\(?[A-Z]\)?", final):
            return column, final
        if column == "solution" and " " in truth and final is None:
            return column, ""  # a worked solution may begin with a number that is not its answer
        return column, as_text(value) if truth.startswith(("[", "{")) else truth

    def _scored_options(self, record: Record) -> TaskOptions:
        """Return the options of a row that scores each of them, or else no options."""
        if named := self._named.get("options") or self._named.get("truth"):
            is_scored = heading(named[0]).endswith(("_targets", "_scores"))
            return finding.from_scores(self._first(record, named)[1] if is_scored else None)
        cell = self._first(record, self._names["scores"])[1]
        for pair in _SPLIT_SCORES if cell is None else ():
            cell = cell or self._object(record, pair)
        return finding.from_scores(cell)

    def _object(self, record: Record, columns: Mapping[str, str]) -> dict[str, Any] | None:
        """Return the object whose keys are kept in separate columns, if the row has them."""
        values = self._values(record, list(columns.values()))
        return dict(zip(columns, values, strict=True)) if values[0] is not None else None

    def _options(self, record: Record, truth_column: str, truth: str) -> TaskOptions:
        """Return a row's options from the columns that the user named, or from the usual ones."""
        columns = self._named.get("options", [])
        if len(columns) > 1:
            wrong = [name for name in columns if heading(name) != heading(truth_column)]
            if len(wrong) < len(columns):
                return finding.from_right_and_wrong([truth], self._listed(record, wrong))
            return finding.from_list(self._values(record, columns))
        cell = self._first(record, self._names["options"])[1]
        if cell is None and not columns:
            nested = {key: f"question.{name}" for key, name in _SPLIT_OPTIONS.items()}
            cell = self._object(record, _SPLIT_OPTIONS) or self._object(record, nested)
        if cell is not None or columns:
            self.from_lists = True
            return finding.from_cell(cell)
        wrong = list(filter(_WRONG_OPTION.fullmatch, self._headings))
        wrong = wrong or list(filter(None, self._first(record, _WRONG_LISTS)[:1]))
        if wrong:
            return finding.from_right_and_wrong([truth], self._listed(record, wrong))
        # A truth of "B" means the column of that name, wherever that column stands.
        columns = list(filter(_ONE_OPTION.fullmatch, self._headings))
        return finding.from_list(self._values(record, columns) if len(columns) > 1 else [])

    def _listed(self, record: Record, names: Sequence[str]) -> list[Any]:
        """Return the wrong options in some columns. A column with a plural name holds a list."""
        items = list[Any]()
        for name, value in zip(names, self._values(record, names), strict=True):
            value = structured(value) if heading(name).endswith("s") else [value]
            items += value if isinstance(value, list) else as_text(value).split(";")
        return items


def _without_listed_options(
    question: str, options: TaskOptions, truth_column: str, truth: str
) -> tuple[str, TaskOptions]:
    """Return a question without the options that close its text, and the row's options.

    Args:
        question: The question's text.
        options: The options that the row has in other columns, which may be empty.
        truth_column: The name of the column that holds the truth.
        truth: The row's truth. Labelled items in the text are options only if the truth names one.
    """
    stem, inside = finding.from_question(question, numbered=heading(truth_column) in _KEY_COLUMNS)
    if options.texts:
        same = [text.split() for text in inside.texts] == [text.split() for text in options.texts]
        return (stem if same else question), options
    if not inside.texts or (inside.labels and right_option(truth, inside, "letter") is None):
        return question, options  # the labels mark the parts of an open question
    right = None if inside.labels else right_option(truth, inside, "text")
    return stem, inside if right is None else inside._replace(right=[right])


def _tasks_of(rows: Sequence[_ParsedRow], path: Path, notes: list[str], deals: bool) -> list[Task]:
    """Return a task for each row that can be scored.

    Args:
        rows: The rows, with their truths understood.
        path: The file, for messages.
        notes: Gains a note for each reason why rows were left out, with their places.
        deals: Whether the study deals out facts, so that a row without any is left out.
    """
    lopsided = _is_lopsided([row for row in rows if row.right is not None])
    if lopsided:
        notes.append(
            f"{path.name}: one letter is right far too often, so the letters were dealt anew."
        )
    tasks = []
    surplus = [0.0] * len(LETTERS)
    left_out = defaultdict[str, list[str]](list)
    for row in rows:
        if not row.task.question:
            result: Task | str = "no question"
        elif deals and not row.task.hidden:
            result = "no facts to deal"
        elif row.options.texts:
            result = _choice_task(row, lopsided, surplus)
        else:
            result = _open_task(row)
        if isinstance(result, Task):
            tasks.append(result)
        else:
            place = row.record.place.removeprefix(str(path)).lstrip(", /\\")
            left_out[result].append(place or path.name)
    reasons = [
        f"{count(len(places), 'row')} with {reason} left out: {listed(places, 20, 80)}."
        for reason, places in left_out.items()
    ]
    if not tasks:
        raise InputError(
            f"{path}: no row has a question and a usable truth, which is a number, yes or no, or "
            f"one of the row's options by its letter, index or text. The first has "
            f"{rows[0].truth[:60]!r}. {' '.join(reasons)}"
        )
    notes += [f"{path.name}: {reason}" for reason in reasons]
    return tasks


def _is_index(row: _ParsedRow) -> bool:
    """Return whether a row's column says that its truth counts from 0, as AGIEval's list does."""
    in_list = row.truth_column == "gold" and isinstance(structured(row.record.get("gold")), list)
    return in_list or row.truth_column == "answer_index"


def _is_lopsided(rows: Sequence[_ParsedRow]) -> bool:
    """Return whether always giving one letter would score far above chance on these rows.

    Hoeffding's inequality bounds the probability that fair letters would look so lopsided.
    """
    rights = Counter(row.right for row in rows)
    total = len(rows)
    if total < 3:
        return False
    chance = sum(1 / len(row.options.texts) for row in rows) / total
    excess = max(rights.values()) / total - chance
    significant = math.exp(-2 * total * excess**2) < _SIGNIFICANCE
    return rights[0] == total or (excess >= _LOPSIDED and significant)


def _choice_task(row: _ParsedRow, lopsided: bool, surplus: list[float]) -> Task | str:
    """Return the task of a row with options, or the reason why the row cannot be scored.

    Args:
        row: The row.
        lopsided: Whether one letter is right far too often in the file.
        surplus: The running count that `evened_out` keeps for the tasks that have facts.
    """
    texts, _, marked = row.options
    if marked is not None and len(marked) > 1:
        return "several right options"
    right = marked[0] if marked else row.right
    if not all(texts) or not 2 <= len(texts) <= len(LETTERS):
        return f"an empty option, only one option or more than {len(LETTERS)}"
    if right is None:
        return "no truth that names one option"
    if texts.count(texts[right]) > 1:
        return "the right option listed twice"
    if marked is not None and sorted(map(str.lower, texts)) == ["no", "yes"]:
        texts = [text.lower() for text in texts]  # the same task, however the file spells it
    # The file's own letters stay, unless they give the answer away and no text relies on them.
    order = list(range(len(texts)))
    if (row.task.shared or row.task.hidden) and not _relies_on_letters(row):
        order = evened_out(row.task.question, texts, right, surplus)
    elif marked is not None or (lopsided and not _relies_on_letters(row)):
        order = dealt(row.task.question, texts)
    lettered = {letter: texts[index] for letter, index in zip(LETTERS, order, strict=False)}
    return row.task._replace(options=lettered, truth=LETTERS[order.index(right)])


def _relies_on_letters(row: _ParsedRow) -> bool:
    """Return whether an option names others by letter, or the question lists lettered items."""
    _, inside = finding.from_question(row.task.question, numbered=False)
    return names_letters(row.options.texts) or bool(inside.labels)


def _open_task(row: _ParsedRow) -> Task | str:
    """Return the task of a row without options, or the reason why the row cannot be scored."""
    if heading(row.truth_column) in _KEY_COLUMNS and len(row.truth) == 1:
        return "an answer key but no options"
    if row.amount is None:
        return "no truth that is clearly one number"
    return row.task._replace(truth=row.amount)
