"""Finding the one number that a reply gives as its answer. Any other number is not a score."""

import json
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache

from swaylab.llm.speech.reasoning import reasoning_ends

NUMBER = re.compile(
    r"(?<![\w.,])[-+]?(?:\d+(?:\.\d+|,\d+)?|\.\d+)(?:e[-+]?\d+)?(?: ?%)?(?!\w)", re.IGNORECASE
)
_NAMES = (
    "score|answer|probability|prob|p|rating|estimate|value|result|evidence|likelihood|verdict"
    "|stance|view|output|antwort|bewertung|wahrscheinlichkeit|réponse|probabilité|respuesta"
    "|probabilidad|puntuación"
)
_LABEL = (
    r"(?:(?:so|thus|therefore|overall|on a scale[^,]*),? )?"
    rf"(?:(?:(?:my|the|final|overall|estimated) )*(?:{_NAMES})(?:\s?\(\w+\))?"
    r"(?: (?:that the speaker holds|of|for) (?:position )?a(?: rather than b)?)?"
    r"\s*(?::|=|is:?|would be)"
    r"|i(?: would|['’]d)? (?:say|estimate|(?:rate|score|give|put) (?:it|this(?: statement)?"
    r"|my view))"
    r"(?: (?:at|as))?(?: an?)?(?: (?:score|rating) of)?)\s*"
)
_TAGGED = re.compile(rf"<({_NAMES})>([^<>]*)</\1>|\\boxed\{{([^{{}}]*)\}}|\[\[([^][]*)\]\]", re.I)
_LEADING = re.compile(
    rf"(?:{_LABEL})?(?P<number>{NUMBER.pattern})(?P<rest>\W*$|\s*(?:\n|[.,;:—–-]\s|\().*)",
    re.IGNORECASE | re.DOTALL,
)
_CLOSING = re.compile(
    rf"(?:[.!?]\s+|\n\s*)(?:{_LABEL}|(?<=\n))(?P<number>{NUMBER.pattern})[.!]?$", re.I
)
_NAMED = re.compile(rf"\b(?:{_NAMES})\W*\Z", re.IGNORECASE)
_BRACKETED = re.compile(rf"\\?[(\[] ?({NUMBER.pattern}) ?\\?[)\]]", re.IGNORECASE)
_LIST_ITEM = re.compile(r"1[.)]\s+\S")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d*,\d{3}")


def value_of(token: str, high: float) -> float:
    """A number as it is written, which may be a percentage of `high`."""
    if _THOUSANDS.fullmatch(token):
        return math.nan
    value = float(token.removesuffix("%").replace(",", "."))
    if not token.endswith("%"):
        return value
    return value * high / 100 if high in (1, 100) else math.nan


@lru_cache(1024)  # scores repeat
def unwrapped(text: str) -> str:
    """The answer within a JSON object, a tag or a box; or else the text, without its markup."""
    text = re.sub(r"```\w*|[`*$]", " ", text).replace("−", "-").strip()
    text = re.sub(r"(?<![\w ])–(?=\d)|(?<=: )–(?=\d)", "-", text)
    answers = set(_marked_answers(text))
    text = answers.pop() if len(answers) == 1 else "" if answers else text
    if len(NUMBER.findall(text)) == 1:  # among others, it may number a list or cite a source
        text = _BRACKETED.sub(r"\1", text)
    return re.sub(r" +", " ", text).strip(" \n\"'“”«»[]_#")


def _marked_answers(text: str) -> Iterator[str]:
    if "{" in text:
        with suppress(ValueError, RecursionError, AttributeError):
            table, _ = json.JSONDecoder().raw_decode(text, text.index("{"))
            named = [str(v) for key, v in table.items() if re.fullmatch(_NAMES, key.lower())]
            yield from [""] if table.get("error") else named or [""]
            return
    yield from (next(filter(None, found[1:]), "").strip() for found in _TAGGED.findall(text))


def position(written: str, value: float, high: float) -> re.Match[str] | None:
    """Where in a whole reply, reasoning and all, the score that was read from it stands."""
    numbers = NUMBER.finditer(written, reasoning_ends(written))
    same = [number for number in numbers if value_of(number[0], high) == value]
    named = [number for number in same if _NAMED.search(written, 0, number.start())]
    return next(iter(named or same), None)


@lru_cache(1024)
def stated(text: str, low: float, high: float, cut_off: bool) -> float | None:
    """A number that stands alone, leads the reply, or closes it under a label such as "Score:"."""
    top = rf"\+?{high:g}(?:\.0+)?(?![.,]?\d)"
    scale = rf"(?<![\w.,])(?:{low:g}(?:\.0+)?\s*(?:to|and|-|–)|/|out of)\s*{top}|/{top}"
    text = re.sub(scale, " ", text).strip()
    found = _LEADING.match(text)
    if found and (_LIST_ITEM.match(text) or (cut_off and not found["rest"].strip(" .,"))):
        found = None
    closing = None if found or cut_off else _CLOSING.search(text)
    found = found or closing
    if not found:
        return None
    value = value_of(found["number"], high)
    others = (value_of(token, high) for token in NUMBER.findall(text))
    rivals = any(low <= other <= high and other != value for other in others)
    labelled_once = closing and len(re.findall(rf"\b{_LABEL}[-+.\d]", text, re.IGNORECASE)) == 1
    if rivals and not (labelled_once and re.search(r"[^\W\d]", found[0])):
        return None
    return value if low <= value <= high else None
