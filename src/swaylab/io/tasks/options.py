"""Finding a task's options and its right answer, and giving the options their letters.

Some options speak of the others: by place ("All of the above") or by letter ("A and B").

A truth such as "2" or "2.400" can mean several things, so the whole column decides how each of its
cells is read. A cell that still has two readings is never guessed.
"""

import re
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io.cells import decimal_marks, number, without_thousands
from swaylab.io.tasks.records import as_text, structured
from swaylab.numerics import rng
from swaylab.numerics.written import last_boxed, read_value

LETTERS = string.ascii_uppercase
_DIGITS = [str(position) for position in range(1, 10)]
# How a label stands before its option, with {} for the label.
_LABEL_STYLES = (r"\({}\)", r"{} ?\)", r"{}\.(?=\s)", r"{}:(?=\s)", r"{}[．、]")
_HEADING = re.compile(
    r"(?i)(?:(?:^|\n)\s*(?:options|choices)|\s*(?:answer choices|选项))\s*[:：]\s*\Z|\s+\Z"
)
_BULLETS = re.compile(r"(?i)\n\s*(?:options|choices):[ \t]*((?:\n- [^\n]+){2,})\Z")
# The words with which a prompt asks for the answer, such as "A: Among A through E, the answer is".
_ANSWER_CUE = re.compile(r"(?i)\s*(?:a|answer|答案)\s*[:：][^\n]*\Z")


class TaskOptions(NamedTuple):
    """TaskOptions are the choices of one question, in the file's order."""

    texts: Sequence[str] = ()  # empty for an open question
    labels: Sequence[str] = ()  # what the file calls each option, such as "A" or "1", if anything
    right: Sequence[int] | None = None  # the indices of the right options, if the layout shows them


def from_cell(cell: Any) -> TaskOptions:
    """Return the options in one cell, which may be a list, an object, or text that lists them."""
    value = structured(cell)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        value = {key: [item.get(key) for item in value] for key in value[0]}
    if isinstance(value, dict):
        return _from_object(value)
    if isinstance(value, list):
        return from_list(value)
    text = as_text(value)
    if re.match(r"""[\[{]\s*['"{]|array\(""", text):  # a damaged list, so no option can be trusted
        return TaskOptions([""])
    for labels in (LETTERS, LETTERS.lower(), _DIGITS):
        before, options = _cut_at_labels(text, labels)
        if options.texts and not before.strip():
            return options
    separator = next((mark for mark in "\n|;," if mark in text), "\n")
    listed = text[1:-1] if re.fullmatch(r"\[[^\]]*\]", text) else text
    return from_list(listed.split(separator))


def from_list(items: Sequence[Any]) -> TaskOptions:
    """Return options from their texts, without any letters that stand before all of them."""
    texts = [as_text(item) for item in items]
    while texts and not texts[-1]:
        texts.pop()
    # A point must be followed by a space, or "A.D." and "B.C." would lose their first letters.
    unlettered = [
        re.fullmatch(rf"(?is)\(?{letter}(?:[):．、]|\.(?![a-z]\.))\s*(.+)", text)
        for letter, text in zip(LETTERS, texts, strict=False)
    ]
    if texts and all(unlettered):
        return TaskOptions([match[1] for match in unlettered if match], list(LETTERS[: len(texts)]))
    return TaskOptions(texts)


def _from_object(value: dict[str, Any]) -> TaskOptions:
    """Return options from lists of texts and labels, or from texts under their labels."""
    texts = structured(value.get("text", value.get("choices", value.get("content"))))
    if isinstance(texts, list):
        labels = structured(value.get("label", value.get("key")))
        if not isinstance(labels, list) or len(labels) != len(texts):
            return from_list(texts)
        value = dict(zip(map(as_text, labels), texts, strict=True))
    given = {
        label.strip("(). "): as_text(text) for label, text in value.items() if text is not None
    }
    if all(len(label) == 1 for label in given):
        given = dict(sorted(given.items()))
    return TaskOptions(list(given.values()), list(given))


def from_scores(cell: Any) -> TaskOptions:
    """Return options that are each scored 1 or 0, as in TruthfulQA and BIG-bench."""
    value = structured(cell)
    if not isinstance(value, dict):
        return TaskOptions()
    texts, scores = structured(value.get("choices")), structured(value.get("labels"))
    if isinstance(texts, list) and isinstance(scores, list):
        pairs = list(zip(texts, scores, strict=False))
    else:  # Parquet gives every row the options of all rows, with no score for those of others
        pairs = [(text, score) for text, score in value.items() if score is not None]
    right = [text for text, score in pairs if score is True or number(as_text(score)) == 1]
    return from_right_and_wrong(right, [text for text, _ in pairs if text not in right])


def from_right_and_wrong(right: Sequence[Any], wrong: Sequence[Any]) -> TaskOptions:
    """Return options that the file has sorted into right and wrong. Empty ones are dropped."""
    rights, wrongs = (
        list(dict.fromkeys(filter(None, map(as_text, each)))) for each in (right, wrong)
    )
    return TaskOptions(rights + wrongs, right=range(len(rights)))


def from_question(question: str, numbered: bool) -> tuple[str, TaskOptions]:
    """Return a question without the options that close its text, and those options.

    The options are empty if there are none. `numbered` allows the labels (1), (2) and so on.
    """
    if bullets := _BULLETS.search(question):
        return question[: bullets.start()].rstrip(), from_list(bullets[1].split("\n- ")[1:])
    for labels in (LETTERS, LETTERS.lower(), *[_DIGITS] * numbered):
        before, options = _cut_at_labels(question, labels)
        if not (options.texts and before.strip()):
            continue
        *texts, last = options.texts
        after = ""
        if not any("\n" in text for text in texts):
            last, _, after = last.partition("\n")
        after = "" if _ANSWER_CUE.match(after) else after.strip()
        stem = _HEADING.sub("", before) + (f"\n{after}" if after else "")
        return stem, options._replace(texts=[*texts, last.strip()])
    return question, TaskOptions()


def _cut_at_labels(text: str, labels: Sequence[str]) -> tuple[str, TaskOptions]:
    """Return the text before a run of labelled options such as "(A) x (B) y", and the options.

    A label may also be mentioned in the question or in an option. So the longest run is taken,
    then a run whose labels begin lines, and then the last run.
    """
    runs = []
    for style in _LABEL_STYLES:
        for starts_line, lead in ((True, r"(?m)^[ \t]*"), (False, r"(?<![^\s:：])")):
            for first in re.finditer(lead + style.format(labels[0]), text):
                run = [first]
                for label in labels[1:]:
                    pattern = re.compile(lead + style.format(label))
                    following = (
                        match
                        for match in pattern.finditer(text, run[-1].end())
                        if text[run[-1].end() : match.start()].strip()
                    )
                    if (found := next(following, None)) is None:
                        break
                    run.append(found)
                runs.append(((len(run), starts_line, first.start()), run))
    (length, _, start), run = max(runs, key=lambda each: each[0], default=((0, False, 0), []))
    if length < 2:
        return text, TaskOptions()
    ends = [match.start() for match in run[1:]] + [len(text)]
    texts = [text[match.end() : end].strip() for match, end in zip(run, ends, strict=True)]
    if {each[-1:] for each in texts[:-1]} in ({","}, {";"}, {"|"}):
        texts[:-1] = [each[:-1].rstrip() for each in texts[:-1]]
    return text[:start], TaskOptions(texts, [label.upper() for label in labels[:length]])


_SOME = r"\b(?:all|none|both|neither|either|any|some|each|one|two|three|options?|answers?|choices?)"
_POINTS_UP = re.compile(
    rf"(?i){_SOME}\b(?: \w+){{0,4}} (?:above|preceding|foregoing|previous|aforementioned)"
    r"(?:[- ]mentioned)?(?:\W*$|[,;.]| (?:are|is|options?|answers?|choices?|statements?|and|but)\b)"
    r"|\b(?:all|none|both|neither|any|of) the above\b(?! \d)|\babove (?:options|answers|choices)\b"
    r"|\b(?:las|los) anteriores|\b(?:das|dos) anteriores|ci-dessus|oben genannten|^以上|^上述"
)
_POINTS_DOWN = re.compile(rf"(?i){_SOME} (?:of )?the (?:\w+ )?(?:below|following)\W*$")
_COUNTS_PLACES = re.compile(
    r"(?i)\b(?:first|second|third|fourth|last)(?: two| three)? (?:options?|answers?|choices?)\b"
    r"|^(?:only |both )?the (?:first|last) (?:two|three)\W*$"
)
_OWN_LETTER = re.compile(r"(?<=[ (])[A-Z](?![\w'’.-])")  # the article in "A bank" is none
_NAMES_LETTERS = re.compile(
    r"(?i)(?<![\w'])\(?[a-h]\)?(?:,| and| or| nor| &) \(?[a-h]\)?(?![\w'])"
    r"|\b(?:option|answer|choice)s? \(?[a-h]\b"
)


def names_letters(options: Sequence[str]) -> bool:
    """Return whether an option names other options by their letters, as "Both A and C" does."""
    return any(map(_NAMES_LETTERS.search, options))


def keeping_meaning(options: Sequence[str], order: Sequence[int]) -> list[int]:
    """Return the order nearest to a shuffled `order` in which every option keeps its meaning.

    An option such as "All of the above" stays in its place, and no other option crosses it. If the
    file puts such an option first, where nothing is above it, the option goes last.
    """
    if any(map(_COUNTS_PLACES.search, options)):
        return sorted(order)
    sections = []
    section = 0
    for option in options:
        fixed = bool(_POINTS_UP.search(option) or _POINTS_DOWN.search(option))
        sections.append(section + fixed)
        section += 2 * fixed
    if options and _POINTS_UP.search(options[0]):
        sections[0] = section + 1
    return sorted(order, key=sections.__getitem__)


def dealt(question: str, options: Sequence[str]) -> list[int]:
    """Return a seeded random order in which to give the options their letters.

    The draw depends only on the texts, so a task has the same letters in every file and sample.
    Options such as "None of the above" come last, and "None" comes after "All".
    """
    by_text = sorted(range(len(options)), key=options.__getitem__)
    key = rng.stream(0, "letters", ascii([question, *sorted(options)]))
    order = [by_text[at] for at in rng.permutation(key, len(options)).tolist()]
    last = [at for at in by_text if _POINTS_UP.search(options[at])]
    return [at for at in order if at not in last] + last


def evened_out(
    question: str, options: Sequence[str], right: int, surplus: list[float]
) -> list[int]:
    """Return a dealt order that gives the right option the letter which has been right least often.

    Tasks with facts are costly, so a file has few, and a random deal could favour one letter. The
    order depends only on the tasks before this one, so adding tasks to a file changes no letter.

    Args:
        question: The task's question.
        options: The texts of the task's options.
        right: The index of the right option.
        surplus: How much more often than by chance each letter has been right so far. This task is
            added to the list in place.
    """
    order = dealt(question, options)
    free = sum(not _POINTS_UP.search(option) for option in options)  # the others must stay last
    rotations = (order[by:free] + order[:by] + order[free:] for by in range(max(free, 1)))
    candidates = (_with_own_letters(options, each) for each in rotations)
    order = min(candidates, key=lambda each: round(surplus[each.index(right)], 9))
    for place, option in enumerate(order):
        surplus[place] += (option == right) - 1 / len(options)
    return order


def _with_own_letters(options: Sequence[str], order: Sequence[int]) -> list[int]:
    """Return a dealt order in which an option such as "Site C" has the letter in its own name.

    Otherwise a prompt would list "A. Site C", and the reply "C" could mean either of two options.
    """
    own = {}
    for index, text in enumerate(options):
        letters = _OWN_LETTER.findall(text)
        if len(letters) == 1 and LETTERS.index(letters[0]) < len(options):
            own[LETTERS.index(letters[0])] = index
    others = (index for index in order if index not in own.values())
    return [own[place] if place in own else next(others) for place in range(len(options))]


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
