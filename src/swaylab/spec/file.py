"""Finding a study's file, reading its keys, and reporting all its problems with their lines.

The checks stop at the first problem that they find. So each problem is mended in a copy of the
keys, and the copy is checked again.
"""

import copy
import json
import re
import tomllib
from collections.abc import Callable, Iterator
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.text import STUDY_LIMIT, check_nesting, read_text, too_deep
from swaylab.spec.checks import require

BUNDLED = Path(__file__).parent / "bundled"
SCHEMA_FILE = Path(__file__).with_name("study.schema.json")  # written by docs/kinds.py

# The bundled studies, by the question that they answer.
BY_QUESTION = {
    "Where does a divided town end up?": ("town-hall", "election", "spillover"),
    "How far does a false claim spread?": ("rumour",),
    "Can bots or a minority turn the rest?": ("committed-minority", "conventions"),
    "What splits a public?": (
        *("feeds", "platform", "echo-chambers", "bounded-confidence"),
        *("biased-assimilation", "confirmation-bias"),
    ),
    "Can a model persuade, or bring people together?": ("persuader", "mediator"),
    "Which message works best, and does it survive discussion?": ("message-test",),
    "Do agents cooperate over a shared resource?": ("commons",),
    "Does talking make a group wiser?": ("debate", "crowds", "hidden-profile", "peer-pressure"),
}
BY_PAPER = {
    "Replications of Akbar et al., with belief agents": (
        *("belief-consensus", "belief-disagreement", "belief-minority", "kappa-recovery"),
        *("self-report", "gamma-sweep", "no-forgetting"),
    ),
    "Replications of Yazici et al., with LLM agents": (
        *("context-consensus", "context-weights", "biased-start", "halving-time"),
    ),
}

Place = tuple[str, ...]  # the parts of a dotted key
_MOST = 20  # problems reported at once
_MEANT = re.compile(r".*unknown key '.*?'\. Did you mean '(.*?)'")
# What takes the place of a required key, so that the rest can be checked.
_STAND_INS: dict[str, Any] = {
    "topics": [{"name": "?", "for": "?", "against": "??"}],
    "network": {"kind": "complete"},
    "count": 1,
    "name": "?",
    "for": "?",
    "against": "??",
    "text": "{text}",
    "groups": {"?": {"count": 1}},
}


def bundled() -> dict[str, Path]:
    """Return the files of the studies that come with swaylab, by name."""
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def locate(source: str | PathLike[str]) -> Path:
    """Return a study's file, given its path or the name of a bundled study."""
    path = Path(source)
    if path.is_file() or (path.suffix and str(source) not in bundled()):
        return path
    require(str(source), bundled(), "STUDY", "file or bundled study")
    return bundled()[str(source)]


def parse(path: Path, notes: list[str] | None = None) -> dict[str, Any]:
    """Return the keys in a study file. `notes` gains a note if the encoding is not UTF-8."""
    text = read_text(path, STUDY_LIMIT, notes)
    for attempt in (text, _retyped(text)):
        try:
            data = tomllib.loads(attempt)
        except RecursionError:
            raise too_deep(path) from None
        except ValueError as error:
            problem = str(error)
        else:
            check_nesting(data, path)
            return json.loads(json.dumps(data, default=str))
    raise InputError(f"{path} is not valid TOML: {problem}.")


def _retyped(text: str) -> str:
    """Return the text with a word processor's curly quotation marks straightened."""
    return re.sub(r'(?m)^[^"\n]*$', lambda line: re.sub("[“”]", '"', line[0]), text)


def explained_in_full(
    first: InputError, data: dict[str, Any], text: str, source: str, check: Callable[[Any], object]
) -> InputError:
    """Return an error that lists every problem of a study file, in the order of their lines.

    Args:
        first: The error that `check` raised for the keys as they stand.
        data: The file's keys.
        text: The file's text, in which the lines are found.
        source: What messages call the file.
        check: Raises an `InputError` for the first problem in a table of keys.
    """
    lines = dict(_lines(text))
    found = []
    for place, problem in _problems(first, copy.deepcopy(data), source, check):
        within = (place[:length] for length in range(len(place), 0, -1))
        line = next((lines[each] for each in within if each in lines), None)
        found.append((line or len(text), f"{source}{f', line {line}' if line else ''}: {problem}"))
    return InputError("\n".join(message for _, message in sorted(found))) if found else first


def _problems(
    error: InputError, data: dict[str, Any], source: str, check: Callable[[Any], object]
) -> Iterator[tuple[Place, str]]:
    """Yield each problem with its key, except problems that were caused by mending another."""
    seen: set[str] = set()
    mended: list[Place] = []
    guessed: set[Place] = set()  # keys that the file does not have, but may have meant
    while len(mended) < _MOST:
        problem = str(error).removeprefix(f"{source}: ")
        place = _place(problem)
        gone = any(each[-1:] and repr(each[-1]) in problem.partition(". ")[0] for each in mended)
        follows = gone or any(each[: len(place)] == place for each in mended if place)
        follows = follows or place in guessed
        if meant := _MEANT.match(problem):
            guessed.add((*place[:-1], meant[1]))
        if problem == str(error) and not seen:  # the error is about another file
            return
        if problem not in seen and not (follows and "unknown key" not in problem):
            yield place, problem
        while place in mended:
            place = place[:-1]
        seen.add(problem)
        mended.append(place)
        if not (place and _mend(data, place, problem)):
            return
        try:
            check(copy.deepcopy(data))
        except InputError as another:
            error = another
        else:
            return


def _place(problem: str) -> Place:
    """Return the parts of the key that begins a message, and of any key that the rest names."""
    if "[groups.NAME]" in problem:
        return ("groups",)
    lead = re.match(r"([^\s:]+): ", problem)
    place = tuple(lead[1].split(".")) if lead else ()
    rest = problem[lead.end() :] if lead else problem
    named = re.match(
        r"unknown key '(.*?)'|(\w+)(?:: is required| is for | cannot | does not )", rest
    )
    return (*place, named[1] or named[2]) if named else place


def _mend(data: dict[str, Any], place: Place, problem: str) -> bool:
    """Respell a key, give it a stand-in value, or remove it. Return whether the key was found."""
    table: Any = data
    for depth, key in enumerate(place):
        at: Any = int(key) if isinstance(table, list) and key.isdecimal() else key
        held = None
        with suppress(LookupError, TypeError):
            held = table[at]
        if depth + 1 < len(place) and isinstance(held, dict | list) and not _are_numbers(held):
            table = held
            continue
        if not isinstance(table, dict):
            return False
        meant = _MEANT.match(problem)
        table.pop(at, None)
        if meant:
            table.setdefault(meant[1], held)
        elif key in _STAND_INS:
            table[at] = copy.deepcopy(_STAND_INS[key])
        return held is not None or key in _STAND_INS
    return False


def _are_numbers(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(each, dict) for each in value)


def _lines(text: str) -> Iterator[tuple[Place, int]]:
    """Yield the line of each table and key. A table without a header has its first key's line."""
    table: Place = ()
    counts: dict[Place, int] = {}
    passed: set[Place] = set()
    for number, line in enumerate(text.split("\n"), 1):
        header = re.match(r"\s*(\[\[?)([^\[\]=]+)\]\]?\s*(#|$)", line)
        key = re.match(r"""\s*([\w."' -]+?)\s*=""", line)
        if header:
            place = table = _dotted(header[2])
            if header[1] == "[[":
                counts[table] = counts.get(table, -1) + 1
                place = table = (*table, str(counts[table]))
        elif key:
            place = table + _dotted(key[1])
        else:
            continue
        for part in (place[:length] for length in range(1, len(place) + 1)):
            if part not in passed:
                passed.add(part)
                yield part, number


def _dotted(key: str) -> Place:
    with suppress(tomllib.TOMLDecodeError):
        parts = []
        table = tomllib.loads(f"{key} = 0")
        while table:
            ((part, table),) = table.items()
            parts.append(part)
        return tuple(parts)
    return (key,)
