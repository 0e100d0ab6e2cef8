"""Reading the right answers of a question file: an option, yes or no, or a number.

A truth such as "2" or "2.400" can mean several things, so the whole column decides how each of its
cells is read. A cell that still has two readings is never guessed.
"""

import re
from collections.abc import Sequence

from swaylab.errors import InputError
from swaylab.io.cells import decimal_marks, without_thousands
from swaylab.io.tasks.options import LETTERS, TaskOptions
from swaylab.numerics.written import last_boxed, read_value

_MEANINGS = {
    "text": "an option's text",
    "letter": "an option's letter",
    "index": "counted from 0",
    "position": "counted from 1",
}
# Spreadsheets write a Boolean value in their own language.
_TRUE = ("true", "wahr", "vrai", "verdadero")
_FALSE = ("false", "falsch", "faux", "falso")
_ASKS = re.compile(
    r"(?is).*[?？]|(?:is|are|was|were|do|does|did|can|could|will|would|has|have|had|should) "
)
_DIGITS_FIRST = re.compile(r"([$€£]? ?)([-+−]?\d(?:[\d.,'’\s]*\d)?)(.*)", re.DOTALL)
_TWO_BOXES = re.compile(
    r"\\boxed\{[^$]*\}[\s$,]*(?:,|and|or|\\text\{ ?(?:and|or) ?\})[\s$]*\\boxed"
)


def two_way(question: str, truth: str) -> TaskOptions:
    """Return two options if the truth is yes, no, true or false, and otherwise no options."""
    word = truth.lower().rstrip(".")
    if word in ("yes", "no"):
        return TaskOptions(["yes", "no"], right=[int(word == "no")])
    if word not in _TRUE + _FALSE:
        return TaskOptions()
    asks = _ASKS.match(question) and "true or false" not in question.lower()
    return TaskOptions(["yes", "no"] if asks else ["true", "false"], right=[int(word in _FALSE)])


def final_answer(solution: str) -> str | None:
    r"""Return what follows #### or stands in \boxed{…} in a worked solution, if anything does."""
    if "####" in solution:
        return solution.rpartition("####")[2].strip().partition("\n")[0]
    return None if _TWO_BOXES.search(solution) else last_boxed(solution)


def amounts(truths: Sequence[str], separator: str) -> list[float | None]:
    """Return the number in each truth, or None where there is no number, or more than one reading.

    Args:
        truths: The whole column. A cell may be LaTeX, have a unit, or close a worked solution.
        separator: The separator of the file's cells, or "" if the file is not delimited text.
    """
    finals = [re.sub(r" \([^\W\d][^\d()]*\)$", "", final_answer(each) or each) for each in truths]
    parts = [_DIGITS_FIRST.fullmatch(final) for final in finals]
    digits = [part[2] for part in parts if part]
    marks = decimal_marks(digits)
    # Where commas also separate cells or LaTeX lists, "1,3" may be two answers.
    comma_is_free = separator not in ("", ",") or any(re.search(r"\.\d{3},", d) for d in digits)
    is_latex = any("\\" in truth for truth in truths)
    if is_latex or not (comma_is_free and (marks or separator == ";")):
        marks = {"."}
    values = []
    for final, part in zip(finals, parts, strict=True):
        if part and marks != {"."}:
            plain = without_thousands(part[2], marks, separator)
            plain = plain.replace(",", ".") if plain and marks == {","} else plain
            final = "" if plain is None else part[1] + plain + part[3]
        in_brackets = re.fullmatch(r"\([$€£]?[\d.,]+\)", final)  # an accountant's minus, or not
        values.append(None if in_brackets else read_value(final))
    return values


def right_option(truth: str, options: TaskOptions, way: str) -> int | None:
    """Return the index of the option that a truth names, or None if it names no single option.

    Args:
        truth: A label, a letter, a number or the text of an option.
        options: The row's options.
        way: How the file names its right options, from `naming_way`. A row that does not fit that
            way may still give a letter or a text.
    """
    if way == "text":
        found = _by_text(truth, options)
        return _by_name(truth, options, "letter") if found is None else found
    found = _by_name(truth, options, way)
    return _by_text(truth, options) if found is None and _whole_number(truth) is None else found


def naming_way(
    rows: Sequence[tuple[str, TaskOptions]], source: str, notes: list[str], from_lists: bool
) -> str:
    """Return whether a file names right options by "text", "letter", "index" or "position".

    The way that fits the most rows is taken. If several fit and disagree, the file is refused.

    Args:
        rows: Each truth, with the options of its row.
        source: The file's name, for messages.
        notes: Gains a note if a number is taken as an index only by convention.
        from_lists: Whether the options are in lists, whose items are usually counted from 0.
    """
    numbered = any(_whole_number(truth) is not None and not each.labels for truth, each in rows)
    fitting = {"text": sum(_by_text(truth, each) is not None for truth, each in rows)}
    for way in ("index", "position") if numbered else ("letter", "index", "position"):
        fitting[way] = sum(_by_name(truth, each, way) is not None for truth, each in rows)
    best = [way for way, count in fitting.items() if count == max(fitting.values())]
    readings = [[right_option(truth, each, way) for way in best] for truth, each in rows]
    unclear = [truth for (truth, _), each in zip(rows, readings, strict=True) if len(set(each)) > 1]
    if not unclear:
        return best[0]
    if best == ["index", "position"] and from_lists:
        notes.append(
            f"{source}: a truth is taken as an index from 0 into its list of options. If they "
            'count from 1, set tasks.truth_as = "position".'
        )
        return "index"
    best = [way for way in best if "letter" not in best or way in ("text", "letter")]
    choices = " or ".join(f'truth_as = "{way}" ({_MEANINGS[way]})' for way in best)
    raise InputError(
        f"{source}: a truth such as {unclear[0]} is unclear. Under [tasks], set {choices}."
    )


def _whole_number(truth: str) -> int | None:
    whole = re.fullmatch(r"(\d{1,9})(?:[.,]0)?", truth)
    return int(whole[1]) if whole else None


def _by_name(truth: str, options: TaskOptions, way: str) -> int | None:
    """Return the index of the option with this label, letter or number."""
    whole = _whole_number(truth)
    name = truth.strip("(). ").upper() if whole is None else str(whole)
    labels = [label.upper() for label in options.labels]
    if name in labels:
        return labels.index(name)
    if whole is None:
        index = LETTERS.find(name) if len(name) == 1 else -1
    else:
        index = {"index": whole, "position": whole - 1}.get(way, -1)
    return index if 0 <= index < len(options.texts) else None


def _by_text(truth: str, options: TaskOptions) -> int | None:
    """Return the index of the only option with this text, which may have its letter before it."""
    matches = [index for index, text in enumerate(options.texts) if text == truth]
    if not matches:  # "CO" and "Co" differ, so an exact match comes first
        wanted = _loosely(truth)
        for index, text in enumerate(map(_loosely, options.texts[: len(LETTERS)])):
            if wanted in (text, f"{LETTERS[index].lower()} {text}"):
                matches.append(index)
    return matches[0] if len(matches) == 1 and truth else None


def _loosely(text: str) -> str:
    """Return a text without regard to case, spacing, a final point or the marks around a letter."""
    text = re.sub(r"\A\(?([A-Za-z])(?:\) ?|[.:] )", r"\1 ", text).rstrip(".")
    return " ".join(re.sub(r"(?<=\d)\.0\Z", "", text).replace("_", " ").casefold().split())
