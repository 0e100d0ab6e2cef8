"""Finding the choice or the number that a reply gives, in English or in the study's language.

Messages, private questions, coders, judges and appraisers all use these two parsers. A parser finds
one whole answer, or reports none. The rules, which `Parser.find` applies to both kinds, are:

1. Text after a new "Question:" belongs to a question that the model invented, and is ignored.
2. A labelled answer, such as "Answer: B" or "I choose B", comes first. Labels have ranks, so that
   "Score: 0.9" cannot replace "Answer: 30".
3. Without a label, the answer must stand alone on the first or last line, or open the reply.

The rules are written for English. In another language, `with_english_keywords` first puts English
keywords in the place of those in the `[reading]` table of that language's phrases.
"""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

from swaylab.llm.speech.quoting import inert, verbatim
from swaylab.numerics.written import leading_value, only_units, read_value
from swaylab.spec.languages import ENGLISH, Phrasebook

# The keyword that the English parsers know, for each list of words.
_KEYWORDS = {
    "answer_label": "answer",
    "reads_i_choose": "I choose",
    "reads_not_mine": "their",
    "reads_my": "my",
    "reads_estimate": "estimate",
    "reads_is": "is",
    "reads_or": "or",
    "reads_because": "because",
    "reads_percent": "percent",
}
# Beside a number, "and" may go on with the value, as in "2 y medio". So these are for options only.
_AMONG_OPTIONS = {"reads_and": "and", "reads_option": "option"}
_BETWEEN_NUMBERS = {"reads_out_of": "out of", "reads_to": "to"}
# A letter of a script that puts spaces between its words. Chinese, Japanese and Thai do not.
_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\u9fff]"


def _pattern(words: str) -> str:
    """Return the pattern that finds some words whole. In them, … stands for a few other words."""
    pieces = []
    for piece in re.split(r"\s*…\s*", words):
        before = f"(?<!{_SPACED_LETTER})" * bool(re.match(_SPACED_LETTER, piece[:1]))
        after = f"(?!{_SPACED_LETTER})" * bool(re.match(_SPACED_LETTER, piece[-1:]))
        pieces.append(before + re.escape(piece).replace("'", "['’]") + after)
    return r"[^.!?。]{0,30}?".join(pieces)


@lru_cache(256)
def any_of(name: str, phrasebook: Phrasebook) -> re.Pattern[str]:
    """Return the pattern that finds any of the alternatives in the named phrase."""
    # The English lists only show translators what is meant.
    listed = phrasebook.alternatives(name) if phrasebook.differs_from_english(name) else []
    return re.compile("|".join(map(_pattern, listed)) or "(?!)", re.IGNORECASE)


def with_english_keywords(text: str, phrasebook: Phrasebook, options: Sequence[str] = ()) -> str:
    """Return a reply with English keywords in the place of the language's own.

    For example, "Ich wähle B oder C" becomes "I choose B or C".

    Args:
        text: The reply.
        phrasebook: The study's phrases.
        options: The names and texts of any options, which are left as they are.
    """
    pattern, keywords = _replacements(phrasebook, tuple(options))
    if not keywords:
        return text

    def replacement(found: re.Match[str]) -> str:
        keyword = keywords[(found.lastindex or 1) - 1]
        return f" {keyword} " if keyword else found[0]

    return re.sub(" +", " ", pattern.sub(replacement, text)).strip()


@lru_cache(1024)
def _replacements(
    phrasebook: Phrasebook, options: tuple[str, ...]
) -> tuple[re.Pattern[str], list[str]]:
    """Return a pattern with a group for each word, and each group's keyword or "" for an option."""
    found: list[tuple[int, str, str]] = []
    lists = _KEYWORDS | (_AMONG_OPTIONS if options else _BETWEEN_NUMBERS)
    for name in filter(phrasebook.differs_from_english, lists):
        for words in phrasebook.alternatives(name):
            pattern = _pattern(words)
            if name in _BETWEEN_NUMBERS:
                pattern = rf"(?<=\d) ?{re.escape(words)} ?(?=-?\d)"
            elif len(words) == 1 and words.isascii():  # Portuguese "e" is not the option E
                pattern = rf"(?<= )(?-i:{re.escape(words)})(?= \S)"
            found.append((len(words), pattern, lists[name]))
    kept = [
        (len(each), _pattern(each) if len(each) > 1 else f"(?-i:{_pattern(each)})", "")
        for each in (options if found else ())
    ]
    longest_first = sorted([*kept, *found], key=lambda each: -each[0])
    either = "|".join(f"({pattern})" for _, pattern, _ in longest_first)
    return re.compile(either, re.IGNORECASE), [keyword for _, _, keyword in longest_first]


UNCLEAR = ""  # stands for an answer that was attempted, but is not exactly one allowed answer


class _Rank(IntEnum):
    """A Rank says how surely a label introduces the answer, and not some other figure."""

    FIGURE = 0  # "Score: 2"
    DECISION = 1  # "My estimate is 2", or "I choose 2"
    ANSWER = 2  # "Answer: 2"


_ANSWER = (
    r"(?:answer|antwort|respuesta|réponse|risposta|resposta|antwoord|svar|odpowiedź|ответ|jawaban"
    r"|cevap|jibu|答案|回答|答え|정답|उत्तर|الإجابة)"
)
_DECISION = r"(?:choice|estimate|guess|vote|pick|verdict|response|decision)"
_FIGURE = (
    r"(?:option|value|result|output|score|rating|probability|prob|p|likelihood|evidence|stance|view"
    r"|bewertung|wahrscheinlichkeit|probabilité|probabilidad|puntuación)"
)
_LABEL = re.compile(
    r"(?P<box>\\(?:boxed|fbox) ?(?=\{)|\[(?=\[))|(?P<hashes>(?<!#)####(?!#))"
    rf"|(?<![a-z_])(?P<final>final[ _])?"
    rf"(?:(?P<answer>{_ANSWER})|(?P<decision>{_DECISION})|{_FIGURE})"
    r"(?: ?\(\w+\)| to (?:the|this) question| (?:correcta?|finale?|corretta|correta|correcte)"
    r"|(?: that the speaker holds| of| for) (?:position )?A(?: rather than B)?)?"
    r"(?:(?P<colon>[\"']? ?[:：=]|>)|(?: now| still)? ?(?:(?:is|would be|should be|must be|remains"
    r"|stays|ist|lautet|es|est|è|é)\b|是|为|は)"
    r"(?: now| still| therefore| indeed| actually)? ?[:：]?)"
    r"|\b(?P<verb>(?:chang|switch|revis|updat)\w+ (?:my \w+ )?to|keep(?:ing)? my \w+ at"
    r"|I(?: will|['’]ll| would|['’]d| now| still)* (?:choose|pick|select|vote for|go with"
    r"|stick with|say|estimate|(?:rate|score|give|put) (?:it|this(?: statement)?|my view)"
    r"(?: as| at)?(?: an? (?:score|rating) of)?))\b",
    re.IGNORECASE,
)
# Before "answer", these words show that the label is not for the speaker's present answer.
_ANOTHER_ANSWER = re.compile(
    r"(?:\b(?:their|your|his|her|whose|previous|earlier|original|initial|first|last|wrong|incorrect"
    r"|each|every|other|average|median|majority|common|if the|whether the"
    r"|(?:confiden|certain|probab|likeli)\w+(?: \w+)? (?:in|of|for|that)(?: my| the| this)?)"
    r"|\w['’]s|s['’])\s+\Z|</\Z",
    re.IGNORECASE,
)
# The other nouns are common in working ("highest value"), so only these words may precede them.
_PLAIN_NOUN = re.compile(
    r"(?:\A|[^\w /-]|(?<!\w)-|\b(?:my|our|the|best|correct|right|overall|estimated|new|revised"
    r"|updated|current|own|point|so|final)) *\Z",
    re.IGNORECASE,
)
_SECOND_THOUGHTS = re.compile(
    r"\b(?:wait|actually|on reflection|second thought|correction|instead|mistake|reconsider\w*"
    r"|chang\w+|switch\w*|revis\w+|updat\w+|now)\b",
    re.IGNORECASE,
)
_NEW_QUESTION = re.compile(
    r"\n[\s#]*(?:(?:next|new) )?(?:question|q|problem|exercise|frage|pregunta|pergunta|问题)"
    r" ?\d* ?[:：]",
    re.I,
)
_ALTERNATIVE = re.compile(r"(?:</\w+>|[\s$)\]}])*(?:,|,? ?(?:or|and))[\s$<(\\]*", re.IGNORECASE)
_MARKDOWN = re.compile(r"```\w*|[*`]|__")
_LATEX_STYLE = re.compile(r"\\(?:text|textbf|mathrm|mathbf)\b|\\[()\[\],!]|\\(?=[$%])")
_QUOTES = " \t\n\"'“‘«:#_"
OPENERS = _QUOTES + "([{$>"
CLOSERS = " \t\"'”’»)]}.!$_。"
_GIVES_REASONS = re.compile(r"[\"')\]]*(?: ?[.,;:] | [-–—(]|—| because\b)")
_SAYING_WHY = re.compile(r"\s*(?:\Z|[^\w\s]|\n|(?:because|since|as|given|which|is)\b)", re.I)
_JOINED = re.compile(r"[ \"')\]}]*(?:,? ?(?:or|and)\b(?: (?:maybe|perhaps|possibly))?|/|,)")
# "1. Strongly disagree" is an answer, but a heading or a longer item is a step of the working.
_NUMBERED_STEP = re.compile(r"#+ \d|1[.)](?:\s+\S+){4}")
_ANY_NUMBER = re.compile(r"(?<![\w.,])-?\d*\.?\d+")


class Found(NamedTuple):
    """A Found is the answer with which a text begins, and the text after that answer."""

    answer: str  # an option's name, a number in its plain form, or UNCLEAR
    rest: str


class _Labelled(NamedTuple):
    """A Labelled is an answer that follows a label."""

    answer: str
    rank: _Rank
    overrides: bool  # "Answer: B" replaces an earlier answer, but "the answer is B" may not
    start: int  # of the label in the text
    end: int


class Parser(ABC):
    """A Parser finds one kind of answer. Subclasses say what such an answer looks like."""

    @abstractmethod
    def leading(self, text: str) -> Found | None:
        """Return the answer with which a text begins, or None if no answer begins it."""

    @abstractmethod
    def alone(self, line: str) -> str | None:
        """Return the answer in a line that holds nothing else, or None for any other line."""

    def find(self, text: str, cut_off: bool = False) -> str | None:
        """Return the answer that a reply ends up giving, or None if it has no single clear answer.

        Args:
            text: The model's own turn, without its reasoning.
            cut_off: Whether the output limit ended the text, perhaps in the middle of the answer.
        """
        text, *invented = _NEW_QUESTION.split(self._cleaned(text), maxsplit=1)
        cut_off = cut_off and not invented
        if cut_off:
            text = re.sub(r"(?<![\w.,])[\w.,]+\Z", "", text)
            if re.search(r"\d ?[-+×/^]? ?\Z", text):  # "2 " may have been "2 1/2" or "2 million"
                text = text.rstrip("0123456789.,-+×/^ ")
        lines = [line for line in text.splitlines() if line.strip(CLOSERS + OPENERS)] or [""]
        answer = self._by_label(text, self.alone(lines[0]))
        if answer is None:
            answer = self._by_place(lines, cut_off)
        return answer or None

    def _cleaned(self, text: str) -> str:
        return _without_markdown(text)

    def _by_label(self, text: str, first_line: str | None) -> str | None:
        """Return the labelled answer that stands at the end, or None if no label settles it."""
        standing = None
        if first_line:
            standing = _Labelled(first_line, _Rank.DECISION, False, 0, 0)
        for new in self._labelled(text):
            if standing is None or new.rank > standing.rank:
                standing = new
                continue
            between = text[standing.end : new.start]
            changed_mind = _SECOND_THOUGHTS.search(text, standing.end, new.end)
            if new.answer == standing.answer:
                standing = new._replace(rank=standing.rank)
            elif self._offered_together(between):
                standing = new._replace(answer=UNCLEAR, rank=standing.rank)
            elif changed_mind and (new.rank > _Rank.FIGURE or new.rank == standing.rank):
                standing = new._replace(rank=standing.rank)
            elif new.rank == standing.rank and not re.search(r"\?\s*\n", between):
                # After a line that ends in a question mark, the answer is to an invented question.
                standing = new if new.overrides else new._replace(answer=UNCLEAR)
        return standing.answer if standing and standing.end else None

    def _offered_together(self, between: str) -> bool:
        """Return whether two labelled answers are joined by "or", "and" or a comma."""
        found = self.leading(between)
        return bool(found and _ALTERNATIVE.fullmatch(found.rest))

    def _labelled(self, text: str) -> Iterator[_Labelled]:
        for label in _LABEL.finditer(text):
            rank = _rank(label)
            if rank is None:
                continue
            after = text[label.end() :]
            lines = after.lstrip().splitlines() or [""]
            found = self.leading(after)
            if label["hashes"] and self.alone(lines[0]) is None:
                continue  # a Markdown heading
            if after.lstrip(" ").startswith("\n") and self._begins_list(lines):
                continue
            if found is None and label["box"] and label[0] != "[":
                found = Found(UNCLEAR, after)  # the box holds the answer, whatever came before
            if found is None or (rank is _Rank.FIGURE and self._is_aside(text, label, found)):
                continue
            explicit = any(label.group("box", "hashes", "colon", "final"))
            yield _Labelled(found.answer, rank, explicit and rank > _Rank.FIGURE, *label.span())

    def _by_place(self, lines: Sequence[str], cut_off: bool) -> str | None:
        """Return an unlabelled answer that stands on a line of its own, or opens the reply."""
        alone = [self.alone(line) for line in lines]
        distinct = set(alone) - {None}
        if distinct:
            placed = alone[0] or (None if cut_off else alone[-1])
            clear = placed and len(distinct) == 1 and not self._has_rival(lines, placed)
            return placed if clear else None
        first = self.leading(lines[0])
        if first and _GIVES_REASONS.match(first.rest) and not self._begins_list(lines):
            return None if self._has_rival(lines, first.answer) else first.answer
        return None

    def _begins_list(self, lines: Sequence[str]) -> bool:
        """Return whether the first line is an item of a list, such as the options gone through."""
        if self.alone(lines[0]):
            return False
        openings = {found.answer for found in map(self.leading, lines) if found}
        return len(openings) > 1 or bool(_NUMBERED_STEP.match("\n".join(lines)))

    def _is_aside(self, text: str, label: re.Match[str], found: Found) -> bool:
        """Return whether a figure under a label such as "Value:" may not be the answer."""
        return False

    def _has_rival(self, lines: Sequence[str], answer: str) -> bool:
        """Return whether the lines hold another candidate, which makes an unlabelled one unsafe."""
        return False


@dataclass(frozen=True)
class ChoiceParser(Parser):
    """A ChoiceParser finds one of some options, given by its name ("B") or by its text."""

    options: Mapping[str, str]  # each option's text, by its name
    phrasebook: Phrasebook = ENGLISH

    def find(self, text: str, cut_off: bool = False) -> str | None:
        """Return the option chosen. A reply that only repeats an option is always that option."""
        if not cut_off:
            for spellings in (zip(self.options, self.options, strict=True), self.options.items()):
                repeated = [name for name, spelling in spellings if text in _as_shown(spelling)]
                if len(repeated) == 1:
                    return repeated[0]
        return super().find(text, cut_off)

    def leading(self, text: str) -> Found | None:
        """Return the option that begins a text.

        The option is unclear if its name and the text beside it disagree, as in "B) Sydney" where
        Sydney is A, or if another option is joined to it, as in "A or B".
        """
        names, rest = self._named(text)
        if not names:
            names, rest = self._named(
                re.sub(r"(?i)\A[\s\"'(\[{]*(?:the )?(?:(?:option|choice|letter) )?", "", text)
            )
        if not names:
            return None
        after_name = re.sub(r"\A(?:[ .):\]}\"'–—]|-(?![\d.]))+", "", rest)
        beside, beyond = self._named(after_name, prefer=names, over_lines=False)
        if beside & names or (beside and not beyond.partition("\n")[0].strip(CLOSERS)):
            names &= beside
            rest = beyond
        joined = _JOINED.match(rest)
        if joined:
            rivals, beyond = self._named(rest[joined.end() :])
            if not re.match(r" +(?:is|was|has|are)\b", beyond):  # as in "B, and A is wrong"
                names |= rivals
        return Found(names.pop() if len(names) == 1 else UNCLEAR, rest)

    def alone(self, line: str) -> str | None:
        found = self.leading(line)
        return found.answer if found and not found.rest.strip(CLOSERS) else None

    def _cleaned(self, text: str) -> str:
        spelt = (*self.options, *self.options.values())
        return with_english_keywords(_without_latex_style(text), self.phrasebook, spelt)

    def _named(
        self, text: str, prefer: set[str] | None = None, over_lines: bool = True
    ) -> tuple[set[str], str]:
        """Return the names of the options that a text may begin with, and the rest of the text.

        Args:
            text: It may open with quotation marks or brackets, and so may an option.
            prefer: Options whose own text is tried first, because their name came just before.
            over_lines: Whether the option may begin on a later line.
        """
        spellings = _spellings(tuple(self.options.items()))
        if prefer:
            spellings = sorted(spellings, key=lambda s: s.is_name or s.name not in prefer)
        opening = len(text) - len(text.lstrip(OPENERS if over_lines else OPENERS.replace("\n", "")))
        for start in range(min(opening, 12) + 1):
            for pattern, name, is_name in spellings:
                found = pattern.match(text, start)
                if not found:
                    continue
                rest = text[found.end() :]
                if is_name and found[0].lower() in ("a", "i") and self._reads_as_a_word(rest):
                    continue
                if _is_part_of_a_number(found[0], text[start:]):
                    continue
                alike = {
                    each for each, words in self.options.items() if words == self.options[name]
                }
                return {name} if is_name else alike, rest
        return set(), text

    def _reads_as_a_word(self, rest: str) -> bool:
        """Return whether the "A" or "I" before `rest` is an English word, and not an option."""
        if _SAYING_WHY.match(rest) or _JOINED.match(rest):
            return False
        texts = (each for each in _spellings(tuple(self.options.items())) if not each.is_name)
        return not any(each.pattern.match(rest.lstrip()) for each in texts)


@dataclass(frozen=True)
class NumberParser(Parser):
    """A NumberParser finds one number within limits."""

    low: float = -math.inf
    high: float = math.inf
    scale: bool = False  # whether the number is a rating, and not a quantity
    phrasebook: Phrasebook = ENGLISH  # its language decides what "1.200" means

    def leading(self, text: str) -> Found | None:
        """Return the number that begins a text. A number outside the limits is unclear."""
        text = text.lstrip(_QUOTES)
        found = leading_value(text, self.phrasebook.locale)
        if found is None:
            return None
        value, rest = found
        if text.startswith("- "):
            value = None  # the dash may be a minus sign or a bullet
        if value is not None and re.match(r" ?(?:%|per ?cent\b)", rest):
            if self.high == 1:
                value /= 100
            elif self.scale and self.high != 100:
                value = None
        if self.scale and re.match(r"[^a-z\n]{0,12}?\d ?/ ?\d", text):
            value = None  # "3/5" is a rating on some other scale
        clear = value is not None and self.low <= value <= self.high
        return Found(plain_number(value) if value is not None and clear else UNCLEAR, rest)

    def alone(self, line: str) -> str | None:
        found = self.leading(line)
        if found is None or not only_units(found.rest.rstrip(CLOSERS)):
            return None
        return found.answer if len(found.rest.split()) <= 2 else None

    def _cleaned(self, text: str) -> str:
        """Return the text without Markdown, and without mentions of the scale such as "/7"."""
        text = with_english_keywords(_without_markdown(text), self.phrasebook)
        if not math.isfinite(self.high):
            return text
        top = rf"\+?{re.escape(plain_number(self.high))}(?:\.0+)?(?![.,]?\d)"
        bottom = rf"{re.escape(plain_number(self.low))}(?:\.0+)?"
        whole_scale = rf"(?<![\w.,]){bottom} ?(?:to|and|-|–) ?{top}"
        return re.sub(rf"{whole_scale}|(?<=\d) ?(?:/|out of) ?{top}", "", text)

    def _is_aside(self, text: str, label: re.Match[str], found: Found) -> bool:
        """Return whether a "Value:" or "Score:" may be a step of the working, or a confidence.

        On a scale such a label is the usual one for the answer. For a quantity, it counts only if
        it closes the reply and does not bring in a new number after earlier ones.
        """
        if self.scale:
            return False
        earlier = _ANY_NUMBER.findall(text, 0, label.start())
        return bool(re.search(r"\d", found.rest) or (earlier and found.answer not in earlier))

    def _has_rival(self, lines: Sequence[str], answer: str) -> bool:
        """Return whether another allowed number is mentioned.

        A quantity on a line of its own has no rivals, since the other lines are its working.
        """
        if not self.scale and answer in (self.alone(lines[0]), self.alone(lines[-1])):
            return False
        first = self.leading(lines[0])
        others = [first.rest if first and first.answer == answer else lines[0], *lines[1:]]
        if self.alone(lines[-1]) == answer:
            others.pop()
        numbers = map(float, _ANY_NUMBER.findall(" ".join(others)))
        return any(
            self.low <= each <= self.high and plain_number(each) != answer for each in numbers
        )


def plain_number(value: float) -> str:
    """Return a number in the form in which answers are stored and shown."""
    return f"{value + 0.0:.12g}"


def _rank(label: re.Match[str]) -> _Rank | None:
    """Return the rank of a label, or None if the words before it show that it is no answer."""
    if label["box"] or label["hashes"]:
        return _Rank.FIGURE if label[0] == "[" else _Rank.ANSWER
    before = label.string[max(label.start() - 40, 0) : label.start()]
    if _ANOTHER_ANSWER.search(before):
        return None
    if label["answer"]:
        return _Rank.ANSWER
    if label["verb"]:
        return _Rank.DECISION
    if not _PLAIN_NOUN.search(before):
        return None
    if label["decision"]:
        return _Rank.ANSWER if label["final"] else _Rank.DECISION
    return _Rank.DECISION if label["final"] else _Rank.FIGURE


class _Spelling(NamedTuple):
    """A Spelling is one way in which a reply may write an option."""

    pattern: re.Pattern[str]
    name: str
    is_name: bool  # whether it spells the option's name, and not the option's text


@lru_cache(1024)
def _spellings(options: tuple[tuple[str, str], ...]) -> list[_Spelling]:
    """Return every spelling of the options, the longest first, and names before equal texts."""
    written = [(name, name, True) for name, _ in options]
    written += [(text, name, False) for name, text in options]
    cleaned = dict.fromkeys(
        (_without_latex_style(shown).rstrip("."), name, is_name)
        for words, name, is_name in written
        for shown in _as_shown(words)
    )
    return [
        _Spelling(re.compile(rf"{_any_spacing(words)}(?![\w'’]|[.,]\d)", re.I), name, is_name)
        for words, name, is_name in sorted(cleaned, key=lambda each: -len(each[0]))
        if words
    ]


def _as_shown(option: str) -> tuple[str, ...]:
    """Return an option as it was written, and in each form in which a prompt may quote it."""
    return option.strip(), verbatim(option).strip(), inert(option)


def _any_spacing(words: str) -> str:
    return r"\s+".join(map(re.escape, words.split()))


def _is_part_of_a_number(option: str, text: str) -> bool:
    """Return whether an option such as "3" only begins the text's value, such as "3 million"."""
    if not option[-1].isdigit() or (value := read_value(option)) is None:
        return False
    # The name of a numbered option may be followed by its text, as in "3 - Agree" or "3: 12".
    whole = leading_value(re.split(r":| - |[,;] ", text[:100])[0])
    return whole is not None and whole.value != value


def _without_markdown(text: str) -> str:
    text = re.sub(r"(?<=\d)\*\*(?=-?\d)", "^", text)
    text = re.sub(r"(?<=[\d)])(?:\*| \* )(?=[\w(\\$-])", "×", text)
    text = re.sub(r"(?<![\w ])–(?=\d)|(?<=: )–(?=\d)", "-", text.replace("−", "-"))
    return re.sub(r"[ \u00a0\u202f]+", " ", _MARKDOWN.sub("", text)).strip()


def _without_latex_style(text: str) -> str:
    return _LATEX_STYLE.sub("", _without_markdown(text))
