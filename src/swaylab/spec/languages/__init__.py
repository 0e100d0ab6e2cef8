"""The built-in phrases of prompts, in the language of a study.

Each language has one TOML file in this folder. A study chooses the file with `channel.language`,
and replaces single phrases in its `[phrases]` table.

A language without a file starts with no phrases. Each phrase that it lacks is written in English
behind a mark. Calls are counted before any is made, so the marks in the counted prompts show which
phrases the study really needs, and the study is refused with that list.
"""

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from functools import cache, lru_cache
from pathlib import Path

from swaylab.errors import InputError, suggest
from swaylab.numerics.written import locale_named
from swaylab.spec.templates import PLACEHOLDER, names_in

_FOLDER = Path(__file__).parent
_MARK = "\ue000{}\ue001"  # characters from Unicode's private use area, which no text needs
_MARKED = re.compile(_MARK.format(r"(\w+)"))
# The phrases of these tables are needed one by one. In any other table, the phrase that a prompt
# holds depends on replies that are not known in advance, so a study needs the whole table or none.
_NEEDED_SINGLY = (
    *("general", "arguments", "scoring", "agents", "surveys", "other_labels", "answers"),
    *("tasks", "reading"),
)


@cache
def _tables(code: str) -> dict[str, dict[str, str]]:
    return tomllib.loads((_FOLDER / f"{code}.toml").read_text("utf-8"))


@cache
def built_in(code: str) -> dict[str, str]:
    """Return the phrases in a language's file by name, or none if the language has no file."""
    if not (_FOLDER / f"{code}.toml").is_file():
        return {}
    return {name: text for table in _tables(code).values() for name, text in table.items()}


@lru_cache(maxsize=1024)  # every agent's history repeats the same few phrases
def _filled(template: str, names: tuple[str, ...], texts: tuple[str, ...]) -> str:
    """Return a template in which each of the named placeholders is replaced by its text."""
    values = dict(zip(names, texts, strict=True))

    def value(found: re.Match[str]) -> str:
        return values[found["name"]] if found["name"] else f"{{{found['literal']}}}"

    return PLACEHOLDER.sub(value, template)


class Phrasebook:
    """A Phrasebook holds the phrases of one study, and says how its language writes numbers.

    Args:
        language: The language's name or code, as the study gives it. None means English.
        replaced: The study's own phrases, by name.

    Attributes:
        foreign: The English name of the language that agents are asked to write in, or None if
            agents are not asked, because the language is plain English.
        english: Whether the language is English, or a variety such as British English.
        name: What prompts call the language, such as "Deutsch".
        locale: The code by which numbers are read, or None for English.
    """

    def __init__(self, language: str | None, replaced: Mapping[str, str]) -> None:
        given = (language or "English").strip()
        variety = given.lower().endswith("english")
        locale = None if variety else locale_named(given)
        self.english = variety or bool(locale and locale.language == "en")
        self.foreign: str | None = (locale and locale.english_name) or given
        self.name = (locale and locale.display_name) or given
        if self.foreign.lower() == "english":
            self.foreign = None
        self.locale = None if self.english else str(locale or given)
        symbols = locale.number_symbols["latn"] if locale and not self.english else {}
        self._decimal: str = symbols.get("decimal", ".")
        code = "en" if self.english else locale.language if locale else ""
        traditional = locale is not None and locale.script == "Hant"  # zh.toml is simplified
        self._phrases = {**built_in("" if traditional else code), **replaced}
        self.is_complete = len(self._phrases) == len(built_in("en"))

    def template(self, name: str, /, **values: object) -> str:
        """Return a phrase with only the given placeholders filled in, as part of a template."""
        text = self._phrases.get(name) or _MARK.format(name) + built_in("en")[name]
        if not values:
            return text
        return PLACEHOLDER.sub(lambda found: str(values.get(found["name"], found[0])), text)

    def __call__(self, name: str, /, **values: object) -> str:
        """Return a phrase as a model reads it, with all its placeholders filled in."""
        return _filled(self.template(name), tuple(values), tuple(map(str, values.values())))

    def alternatives(self, name: str) -> list[str]:
        """Return the words that a phrase lists between | marks, or none without the phrase."""
        return [each.strip() for each in self._phrases.get(name, "").split("|") if each.strip()]

    def differs_from_english(self, name: str) -> bool:
        """Return whether the study has the named phrase, in other words than the English file."""
        return self._phrases.get(name) not in (None, built_in("en")[name])

    def number(self, plain: str) -> str:
        """Return a number such as "2.5" with the language's decimal separator."""
        return plain.replace(".", self._decimal)

    def two_way_options(self, options: Mapping[str, str]) -> dict[str, str]:
        """Return a task's options, translated if they are yes and no, or true and false."""
        if set(options.values()) not in ({"yes", "no"}, {"true", "false"}):
            return dict(options)
        return {name: self(text) for name, text in options.items()}

    def lacking(self, prompt: str, also: Collection[str] = ()) -> set[str]:
        """Return the names of the phrases that the study must give before a prompt can be sent.

        Args:
            prompt: A prompt that was made from this phrasebook.
            also: The names of further phrases, which are needed to read the reply.
        """
        if self.is_complete:
            return set()
        names = {*_MARKED.findall(prompt), *also} & built_in("en").keys()
        for title, table in _tables("en").items():
            if title not in _NEEDED_SINGLY and names & table.keys():
                names |= table.keys()
        return names - self._phrases.keys()

    def refusal(self, lacking: Collection[str]) -> InputError:
        """Return the error for lacking phrases, which lists them in English, ready to translate."""
        shipped = "German, Spanish, French, Portuguese and Chinese"
        lines = [
            f"{name} = {json.dumps(text, ensure_ascii=False)}"
            for name, text in built_in("en").items()
            if name in lacking
        ]
        return InputError(
            f"channel.language: swaylab has phrases in English, {shipped}, but none in "
            f"{self.foreign}. Add this table to the study, and translate each text. Keep the "
            "names in braces as they are.\n\n[phrases]\n" + "\n".join(lines)
        )


@lru_cache(256)
def phrasebook_for(
    language: str | None = None, replaced: tuple[tuple[str, str], ...] = ()
) -> Phrasebook:
    """Return the phrasebook of a language, with some phrases replaced by (name, text) pairs."""
    return Phrasebook(language, dict(replaced))


ENGLISH = phrasebook_for()


def check_phrases(phrases: dict[str, str]) -> dict[str, str]:
    """Return a study's own phrases, or refuse an unknown name or a change of placeholders."""
    english = built_in("en")
    for name, text in phrases.items():
        if name not in english:
            raise ValueError(f"there is no phrase {name!r}. {suggest(name, english)}")
        known = names_in(english[name])
        wrong = [f"has no placeholder {{{each}}}" for each in names_in(text) if each not in known]
        dropped = (each for each in known if each not in (*names_in(text), "language"))
        wrong += [f"must hold {{{each}}}" for each in dropped]
        if wrong:
            raise ValueError(f"{name} {wrong[0]}. In English it is {english[name]!r}")
    return phrases
