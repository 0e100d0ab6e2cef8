"""Reading a number as people and models write it, in any language that Babel knows.

A value is read whole or not at all. Text such as "3n", "10-20" or "2 hours 30 minutes" begins with
digits but is not one number, and so has no value.

Lark parses the expression, and Babel knows each language's separators and words for large numbers.
The arithmetic is done in floating point, so that no text can take long or run code. A computer
algebra system would not do: it can be made to work for ever on "9^9^9^9", and the usual remedy, a
timeout by signal, does not work on threads.
"""

import math
import operator
import re
import unicodedata
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from babel import Locale

_OTHER_NAMES = {"mandarin": "zh", "mandarin chinese": "zh", "简体中文": "zh", "castellano": "es"}


@cache
def locale_named(language: str) -> "Locale | None":
    """Return the locale of a name or a code, such as "German", "Deutsch" or "de-CH", if known."""
    from babel import Locale, UnknownLocaleError, localedata

    name = language.casefold()
    codes = {english.casefold(): code for code, english in Locale("en").languages.items()}
    with suppress(UnknownLocaleError, ValueError):
        return Locale.parse((codes | _OTHER_NAMES).get(name, language.replace("-", "_")))
    # A language's own name is in its own file, so the commonest languages are tried first.
    others = sorted(c for c in localedata.locale_identifiers() if re.fullmatch("[a-z]{2}", c))
    locales = map(Locale, ["de", "es", "fr", "pt", "zh", *others])
    return next((each for each in locales if (each.display_name or "").casefold() == name), None)


if TYPE_CHECKING:
    from lark import Lark

_LONGEST = 300  # characters of a text that are looked at for one value

_GRAMMAR = r"""
?sum: scaled | sum "+" scaled -> add | sum "-" scaled -> subtract
?scaled: product | scaled "#" number -> multiply
?product: signed | product "×" signed -> multiply | product "/" signed -> divide
    | product symbolic -> multiply
?signed: power | "+" signed | "-" signed -> negate
?power: number | number "^" signed -> power | symbolic
?symbolic: atom | atom "^" signed -> power
?atom: group | "π" -> pi | "\\frac" group group -> divide
    | "√" (number | group) -> root | "∛" group (number | group) -> nth_root
?group: "(" sum ")"
number: /[\d.]+(e[-+]?\d+)?/
%ignore " "
"""
_OPERATIONS: dict[str, Callable[..., float]] = {
    "number": float,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negate": operator.neg,
    "power": math.pow,
    "pi": lambda: math.pi,
    "root": math.sqrt,
    "nth_root": lambda n, x: -math.pow(-x, 1 / n) if x < 0 and n % 2 == 1 else math.pow(x, 1 / n),
}

_PLAIN_CHARACTERS = str.maketrans("−‐‑﹣－·⋅÷⁄∕％٫٬\u00a0\u202f\u2009\t", "-----××///%.,    ")
_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺", "0123456789-+")
# Each pattern is rewritten in turn, so that the grammar needs one spelling of each operation.
_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"(?<=[$€£])([\d.,]+)m\b", r"\1M"),  # after a currency sign, "m" is not metres
    (r"\\(?:left|right|displaystyle|boxed|fbox)\b|\\[()\[\]!]|\\?[$€£¥₹]|\\(?=%)", ""),
    (r"\\(?:text\w*|math\w+|mbox) ?\{([^{}]*)\}", r" \1"),
    (r"\\[,;: ]|\\q?quad\b|(?<=\d)~", " "),
    (r"\{([,.])\}", r"\1"),
    (r"\^ ?(?:\\circ|\{\\circ\})|\\degree", "°"),
    (r"\\(?:times|cdot)(?![a-z])|(?<=\d) ?x ?(?=\d)", "×"),
    (r"(?<=[\d)]) ?\*\* ?(?=-?\d)", "^"),
    (r"\*", "×"),
    (r"\\div(?![a-z])", "/"),
    (r"\\approx", "≈"),
    (r"\\?(?<![a-z])pi(?![a-z])", "π"),
    (r"\\[dtc]frac", r"\\frac"),
    (r"\\frac ?(\d)", r"\\frac{\1}"),
    (r"(\\frac ?\{[^{}]*\}) ?(\d|π)", r"\1{\2}"),
    (r"∛", "∛{3}"),
    (r"\\sqrt ?\[(\d+)\]", r"∛{\1}"),
    (r"\\?sqrt", "√"),
    (r"[⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁺]+", lambda raised: f"^{{{raised[0].translate(_SUPERSCRIPTS)}}}"),
    (r"[¼-¾⅐-⅞]", lambda part: unicodedata.normalize("NFKC", f" {part[0]}").replace("⁄", "/")),
    (r" +", " "),
    (r"(?<![\d.,^])(\d+) ?\\frac ?\{(\d+)\} ?\{(\d+)\}", r"{\1+\2/\3}"),  # mixed numbers
    (r"(?<![\d.,^/])(\d+)(?: and)? (\d+)/(\d+)(?![.,]?\d)", r"{\1+\2/\3}"),
    (r"(?<![\d.,])(\d+) and a half\b", r"{\1+1/2}"),
]
_LEAD_IN = re.compile(
    r"(?P<braces>[{ ]*)(?:(?:about|around|approximately|roughly|approx\.|exactly|an?|USD|EUR|GBP) "
    r"|[~≈] ?|[a-z] ?[=≈] ?)*(?P<minus>minus |negative |–(?=\d))?",
    re.IGNORECASE,
)
# Most lines begin with a word that `_LEAD_IN` and the grammar do not know, and need no respelling.
_ORDINARY_WORD = re.compile(
    r"(?!(?i:about|around|approx|roughly|exactly|an|usd|eur|gbp|minus|negative|pi|sqrt))"
    r"(?:[A-Za-z]{2}|I [a-z])"
)
_DIGITS = re.compile(
    r"(?:[1-9]\d{0,2}(?:[ '’]\d{3})+(?!\d)(?:[.,]\d+)?|\d+(?:[.,]\d+)*|\.\d+)([eE][-+]?\d+)?"
)
_SYMBOL = re.compile(r"\\frac|[-+×/^(){}\[\]π√∛]")
_PARENTHESES = str.maketrans("{[]}", "(())")
_ENGLISH_MULTIPLES = {
    "dozen": 12.0, "hundred": 1e2, "thousand": 1e3, "lakh": 1e5, "million": 1e6, "crore": 1e7,
    "billion": 1e9, "trillion": 1e12, "quadrillion": 1e15, "mn": 1e6, "bn": 1e9, "tn": 1e12,
}  # fmt: skip
_SUFFIXES = {"k": 1e3, "K": 1e3, "M": 1e6, "MM": 1e6, "B": 1e9, "T": 1e12}

_UNIT = r"(?: ?(?:[%°]|/?[^\W\d_]+\.?(?:\^-?\d|\^\{-?\d\})?))"
_UNITS = rf"(?>{_UNIT}){{0,3}}"
_ATTACHED_UNIT = r"(?:[kcm]m|[km]?g|m?[lL]|lbs?|oz|ft|mph|h|hrs?|mins?|[ap]m|st|nd|rd|th)\b"
# What follows a value and shows that the value is only a part of what was written.
_GOES_ON = re.compile(
    "|".join(
        [
            rf"(?!{_ATTACHED_UNIT})[A-Za-z]| (?:[b-fijknp-rt-z]|[KMBT])\b| ?[α-ω]",  # 3n
            r"\(|\.?\\|_\{?\d",  # 2(x + 1), a repeating decimal, or another base
            r"[)}\]]* ?(?:[\\+×^±√>≤≥=]|<(?!/)|[-–/] ?(?:[\d\\(√π]|[a-z]\b(?! [a-z])))",  # 5 - x
            r"[)}\]]*(?:[:'’′] ?|[,;] ?-?|\.| ?[~—] ?| )\d",  # 3:30, or a list
            r"[)}\]]*,? \(?(?i:or|to the|oder|ou)\b",
            # A range, a ratio, a sum or a second unit: 5 km to 8 km, or 2 hours 30 minutes.
            r"(?! (?i:because|since|as|given|for|after|on|if|when|from|with)\b)"
            rf"(?>{_UNIT})(?:,? (?:and|to|or|of|plus|minus|maybe|perhaps))* ?[-–+×/]? ?-?\d",
            r"(?: \w+)? and \w+[ -](?:hal[fv]|third|quarter|fifth|eighth|tenth)",
            r" times (?:ten|a)\b",
            # Words that change the value, in English or in a language that was not expected.
            r"[ -]?(?i:squared|cubed|factorial|halves|(?:third|quarter|fourth|fifth|sixth|eighth"
            r"|tenth)s|grand|[mb]ln|mil|mille|mila|mio|mrd|tausend|(?:hundred|thousand)ths?"
            r"|(?:m|b|tr|quint)ill?[ijhoó][oóõaen]\w*)\b| ?[百千万萬億亿兆만억]",
        ]
    )
)


class Leading(NamedTuple):
    """A Leading is the value with which a text begins, and the text after that value."""

    value: float | None  # None if the text begins like a number, but is not one whole number
    rest: str  # with its mathematical symbols respelt


class _Notation(NamedTuple):
    """A Notation is the way in which one language writes numbers."""

    decimal: str  # the decimal separator; empty if the language is not known
    group: str  # the separator of thousands
    multiples: Mapping[str, float]  # words such as "million", in lower case


def read_value(text: str, language: str | None = None) -> float | None:
    """Return the value of a text that is one number or constant expression, or else None.

    A unit may follow the number. A percentage is its number, so "45%" is 45.

    Args:
        text: Plain text or LaTeX.
        language: The name or the code of the text's language. None means English.
    """
    # In brackets, the English "2,3" is a list, and "5!" is a factorial.
    found = leading_value(f"{{{text.strip()}}}", language)
    return found.value if found and only_units(found.rest) else None


def only_units(text: str) -> bool:
    """Return whether the text after a number holds nothing but a unit, such as "km/h"."""
    return bool(re.fullmatch(rf"{_UNITS}[ .)\]}}]*", text))


def last_boxed(text: str) -> str | None:
    r"""Return the contents of the last \boxed{…} or \fbox{…}, or None if there is no whole box."""
    boxes = list(re.finditer(r"\\(?:boxed|fbox)(?:\s*\{| ([^\s$]+))", text))
    if not boxes:
        return None
    if boxes[-1][1]:  # LaTeX needs no braces in "\boxed 5"
        return boxes[-1][1]
    start = boxes[-1].end()
    depth = 1
    for brace in re.finditer(r"(?<!\\)[{}]", text[start:]):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return text[start : start + brace.start()]
    return None


def leading_value(text: str, language: str | None = None) -> Leading | None:
    """Return the value with which a text begins, or None if the text does not begin like a number.

    The value of a sum that is worked out, such as "9 × 2 = 18", is the result that is written.
    """
    if _ORDINARY_WORD.match(text):
        return None
    end = len(text[:_LONGEST].partition("\n")[0])
    if whole := re.fullmatch(r"([1-9][0-9]{0,14})(\.?)", text[:end]):  # the commonest answer
        return Leading(float(whole[1]), whole[2] + text[end:])
    line = text[:end].translate(_PLAIN_CHARACTERS)
    for pattern, replacement in _RESPELLINGS:
        line = re.sub(pattern, replacement, line)
    found = _leading_in_line(line, _notation(language))
    if found is None:
        return None
    too_long = end == _LONGEST and len(found.rest) < _LONGEST / 10
    return Leading(None if too_long else found.value, found.rest + text[end:])


def _leading_in_line(line: str, notation: _Notation) -> Leading | None:
    lead_in = _LEAD_IN.match(line)
    assert lead_in  # every part of the pattern is optional
    line = lead_in["braces"].replace(" ", "") + "-" * bool(lead_in["minus"]) + line[lead_in.end() :]
    tokens, rest = _tokens(line, notation)
    if not tokens:
        return None
    expression = " ".join(tokens)
    unclosed = expression.count("(") - expression.count(")")
    equals = re.match(r" ?([=≈])", rest)
    if equals and len(tokens) > 1 and (equals[1] == "=" or unclosed):
        reopened = "{" * unclosed + rest[equals.end() :]
        return _leading_in_line(reopened, notation) or Leading(None, rest)
    if unclosed:  # as in "{17 hours}", where only a unit may come before the closing bracket
        inside = re.match(rf"{_UNITS}[ .]*[)}}]", rest)
        expression = expression + " )" * unclosed if inside else "?"
    unknown_word = not notation.decimal and re.match(r" ?[^\W\d]", rest)
    if unknown_word or (not equals and _GOES_ON.match(rest)) or _is_range_or_date(expression):
        return Leading(None, rest)
    return Leading(_evaluate(expression), rest)


def _tokens(line: str, notation: _Notation) -> tuple[list[str], str]:
    """Return the grammar's tokens for the expression that begins a line, and the rest of the line.

    Digits that cannot be read give the token "?", which the grammar rejects.
    """
    tokens: list[str] = []
    complete: tuple[list[str], str] = ([], line)  # as far as the last token that can end a value
    depth = 0
    while True:
        spaced = line.startswith(" ")
        line = line.removeprefix(" ")
        after_value = bool(tokens) and len(tokens) == len(complete[0])
        digits = _DIGITS.match(line)
        symbol = _SYMBOL.match(line)
        multiple = _multiple(line, spaced, notation) if after_value else None
        if digits:
            tokens.append(_plain_digits(digits, notation, bracketed=depth > 0))
            line = line[digits.end() :]
        elif multiple:
            tokens.append(f"# {multiple[1]}")
            line = line[multiple[0] :]
        elif symbol:
            token = symbol[0].translate(_PARENTHESES)
            depth += (token == "(") - (token == ")")
            begins_remark = spaced and after_value and symbol[0] in "([" and depth == 1
            if depth < 0 or begins_remark:
                return complete
            tokens.append(token)
            line = line[symbol.end() :]
        else:
            return complete
        if digits or multiple or tokens[-1] == "π" or (tokens[-1] == ")" and complete[0]):
            complete = (tokens.copy(), line)


def _multiple(text: str, spaced: bool, notation: _Notation) -> tuple[int, float] | None:
    """Return the length and the factor of a word such as "million" that begins a text."""
    if not text[:1].isalpha():
        return None
    suffix = re.match(r"[A-Za-z]+\b", text)
    if suffix and suffix[0] in _SUFFIXES and not spaced and notation.decimal:
        return suffix.end(), _SUFFIXES[suffix[0]]
    for word in sorted(notation.multiples, key=len, reverse=True):
        found = re.match(rf"{re.escape(word)}s?(?![a-zà-ÿа-я])", text, re.IGNORECASE)
        if found:
            return found.end(), notation.multiples[word]
    return None


def _plain_digits(digits: re.Match[str], notation: _Notation, bracketed: bool) -> str:
    """Return digits as Python writes them, or "?" if their separators are unclear.

    Args:
        digits: A match of `_DIGITS`.
        notation: Decides "1,200" and "1.200". Other numbers can be read in only one way.
        bracketed: Whether the digits stand in brackets, where the English "1,2" is a pair.
    """
    exponent = digits[1] or ""
    written = re.sub(r"[ '’]", "", digits[0].removesuffix(exponent))
    separators = re.findall(r"[.,]", written)
    if not separators:
        return written + exponent.lower()
    last = separators[-1]
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", written):
        is_decimal = last == notation.decimal
        # A model that is asked for German may still write 330,000 as English does.
        if (last == "," and is_decimal and written.endswith("0")) or last not in notation[:2]:
            return "?"
    else:
        is_decimal = separators.count(last) == 1
        if bracketed and separators == [","] and notation.decimal != ",":
            return "?"
    whole, _, fraction = written.rpartition(last) if is_decimal else (written, "", "")
    if not re.fullmatch(r"\d*|[1-9]\d{0,2}([.,])(?:\d{2,3}\1)*\d{3}", whole):
        return "?"
    return f"{re.sub('[.,]', '', whole) or 0}.{fraction}{exponent.lower()}"


def _is_range_or_date(expression: str) -> bool:
    """Return whether an expression is like "10-20" or "1/2/2020", which nobody means as a sum."""
    while expression.startswith("( ") and re.fullmatch(r"\([^()]*\)|\( \(.*\) \)", expression):
        expression = expression[2:-2]
    outside = expression
    for _ in range(expression.count("(")):
        outside = re.sub(r"\([^()]*\)", "0", outside)
    has_dash = re.search(r"[\d.] - ", outside) and not re.search("[π√∛]", expression)
    return bool(has_dash) or outside.count("/") > 1


def _evaluate(expression: str) -> float | None:
    """Return the value of an expression, or None if it is malformed or has no finite real value."""
    try:
        # A number in a box, "( 48 )", is so common that it is spared the grammar.
        boxed = re.fullmatch(r"\( ([\d.]+) \)", expression)
        value = float(boxed[1] if boxed else expression.replace("- ", "-"))
    except ValueError:
        value = _calculate(expression)
    return value if math.isfinite(value) else None


def _calculate(expression: str) -> float:
    from lark import LarkError, Tree

    def value_of(node: Any) -> Any:
        if not isinstance(node, Tree):
            return node
        return _OPERATIONS[node.data](*map(value_of, node.children))

    try:
        return float(value_of(_parser().parse(expression)))
    except (LarkError, ArithmeticError, ValueError, RecursionError):
        return math.nan


@cache
def _parser() -> "Lark":
    from lark import Lark

    return Lark(_GRAMMAR, start="sum", parser="lalr")


@cache
def _notation(language: str | None) -> _Notation:
    """Return how a language writes numbers, from the Unicode locale data in Babel."""
    if language is None:
        return _Notation(".", ",", _ENGLISH_MULTIPLES)
    from babel import numbers

    locale = locale_named(language)
    if locale is None:
        return _Notation("", "", {})
    multiples = dict(_ENGLISH_MULTIPLES)
    for length in ("short", "long"):
        for patterns in locale.compact_decimal_formats[length].values():
            for size, pattern in patterns.items():  # such as "1000000" and "0 Millionen"
                found = re.fullmatch(r"0\s?([^\d;]+)", pattern.pattern.replace("'", ""))
                word = " ".join(found[1].lower().split()) if found else ""
                if len(word.rstrip(".")) > 1 or not word.isascii():  # a Latin letter may be a unit
                    multiples[word] = multiples[word.rstrip(".")] = float(size)
    return _Notation(
        numbers.get_decimal_symbol(locale), numbers.get_group_symbol(locale), multiples
    )
