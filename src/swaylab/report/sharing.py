"""Removing private details from everything that is written for sharing.

The page, `methods.txt`, the summary tables and the figures all pass through `PublicView`. It
shortens each path to a file's name, and removes respondents' ids and words. The terminal, the
journal and the exports are left whole.

A survey gives its agents personas and opening messages, which a model or a broadcast may repeat.
`RespondentsWords` finds exact repetition: a whole cell, a proper name, or four words in a row. A
paraphrase cannot be found.
"""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import polars as pl

from swaylab.analysis.section import Findings, Section, grouped
from swaylab.io.cells import heading
from swaylab.runner.store.database import Ancestor, ForkTerms
from swaylab.runner.store.journal import Journal
from swaylab.sim.records import Phase
from swaylab.spec.keys import label, leaves
from swaylab.spec.schema import Settings

NOT_SHOWN = "[not shown]"
_PHRASE = 4  # words in a row that count as a quotation
_SHORTEST_CELL = 4  # characters; shorter cells, such as "yes" and "54", identify nobody
# Chinese, Japanese and Thai have no spaces, so each of their characters counts as a word.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+")
# A capitalised word within a sentence, or one that begins a text and is followed by another.
_PROPER_NAME = re.compile(r"(?<=[\w,] )[A-ZÀ-Þ]\w{2,}|^[A-ZÀ-Þ]\w{2,}(?=,| [A-ZÀ-Þ]\w)")
Phrase = tuple[str, ...]


class RespondentsWords:
    """RespondentsWords holds the phrases that came from a table of people, and removes them.

    Words that the study itself states, or that are in a column kept by name, are not private.
    """

    def __init__(self, journal: Journal | None) -> None:
        self.withholds_imported_texts = False
        self._whole_texts: set[str] = set()
        self._phrases: set[Phrase] = set()
        if journal is None:
            return
        entries = [entry for entry in journal.entries() if entry.phases]
        imported = [entry for entry in entries if entry.settings.imported]
        if imported and "text" not in map(
            heading, journal.imported.keep if journal.imported else ()
        ):
            records = (
                journal.round(entry.run, number)
                for entry in imported
                for number in range(journal.played(entry.run))
            )
            self.withholds_imported_texts = any(
                any(map(any, record.messages.texts or ())) for record in records
            )
        # Runs that differ only in their seed have the same respondents.
        surveys = {id(entry.settings): entry for entry in entries if entry.settings.agents}
        for entry in surveys.values():
            for phase in journal.load(entry).phases:
                self._add(phase)

    def _add(self, phase: Phase) -> None:
        public = set(_public_texts(phase))
        private = set(_private_texts(phase)) - public - self._whole_texts
        stated = {
            phrase
            for words in map(_words, public)
            for length in range(1, _PHRASE + 1)
            for phrase in _runs_of(words, length)
        }
        self._whole_texts |= private
        for text in private:
            words = _words(text)
            phrases = [*_runs_of(words, _PHRASE), *map(_words, _PROPER_NAME.findall(text))]
            if len(words) < _PHRASE and len(text) >= _SHORTEST_CELL:
                phrases.append(words)
            self._phrases.update(phrase for phrase in phrases if phrase not in stated)

    def removed_from(self, text: str) -> str:
        """Return a text in which each stretch of a respondent's words is marked as not shown."""
        if text in self._whole_texts and len(text) >= _SHORTEST_CELL:
            return NOT_SHOWN
        if not self._phrases:
            return text
        matches = list(_WORD.finditer(text))
        words = tuple(match[0].casefold() for match in matches)
        hidden = {
            place
            for length in range(1, _PHRASE + 1)
            for start, phrase in enumerate(_runs_of(words, length))
            if phrase in self._phrases
            for place in range(start, start + length)
        }
        pieces = []
        copied_to = 0
        for place in sorted(hidden):
            if place - 1 not in hidden:
                pieces += [text[copied_to : matches[place].start()], NOT_SHOWN]
            copied_to = matches[place].end()
        return "".join(pieces) + text[copied_to:]


def _words(text: str) -> Phrase:
    return tuple(word.casefold() for word in _WORD.findall(text))


def _runs_of(words: Phrase, length: int) -> Iterable[Phrase]:
    return (words[start : start + length] for start in range(len(words) - length + 1))


def _kept_columns(phase: Phase) -> list[str]:
    """Return the stored columns that the study keeps by name, and so allows on the page."""
    survey = phase.settings.survey
    named = set(map(heading, survey.keep if survey else ()))
    return [name for name in phase.agents.attributes if heading(name) in named]


def _public_texts(phase: Phase) -> Iterator[str]:
    """Yield the texts that the study's author wrote or chose to show."""
    settings = phase.settings
    for row in settings.sides(""):
        yield from filter(None, (row.name, row.for_, row.against, row.question, row.option))
    for group in settings.groups.values():
        yield group.persona
    yield from {kind["group"] for kind in phase.agents.kinds}
    if settings.survey and settings.survey.persona:
        yield from re.split(r"\{[^{}]+\}", settings.survey.persona)
    for name in _kept_columns(phase):
        yield from (str(value) for value in phase.agents.column(name)[0] if value is not None)


def _private_texts(phase: Phase) -> Iterator[str]:
    """Yield each respondent's persona and openings, and every stored cell that is not kept."""
    survey = phase.settings.survey
    template = (survey.persona if survey else None) or ""
    # The cells that filled a persona's template are not stored, so they are read back from it.
    between_slots = [part.strip(" ,;.") for part in re.split(r"\{[^{}]+\}", template)]
    fixed = sorted(filter(None, between_slots), key=len, reverse=True)
    boundary = re.compile("|".join([*(rf"(?<!\w){re.escape(p)}(?!\w)" for p in fixed), "[,;]"]))
    for kind in phase.agents.kinds:
        yield from (kind.get("openings") or {}).values()
        if persona := kind["persona"]:
            if persona in (group.persona for group in phase.settings.groups.values()):
                continue
            yield persona
            yield from (cell.strip(" .") for cell in boundary.split(persona))
    for name in phase.agents.attributes.keys() - _kept_columns(phase):
        yield from (value for value in phase.agents.column(name)[0] if isinstance(value, str))


_LOCAL_MODEL = "local/"
# How a path begins if it is absolute, in a home folder or above the working folder.
_ROOT = r"(?:file://)?(?:~\w*[/\\]|\.\.?[/\\]|/?[A-Za-z]:[/\\]|\\\\|/)"
_LETTER = r"[^\s/\\“”\"'`,;()\[\]]"  # of a file's name, as far as a sentence shows where it ends
_PATH_IN_PROSE = re.compile(
    rf"(?:(?<=local/)|(?<![\w/\\:.~)\]<%-]))(?!local/)(?:(?P<root>{_ROOT})|(?=\w))"
    rf"(?:(?:(?![=:]){_LETTER})+[/\\]+)+(?={_LETTER})"
)
_LAST_NAME = re.compile(rf"{_LETTER}+(?<![.:])")
_FURTHER_FOLDER = re.compile(r"[^/\\\n]{1,255}[/\\]")
_RELATIVE_FILE = re.compile(r"[^\s:]+\.[a-z]{2,8}")
_KEYS_OF_IDS = ("agents", "add", "cut")
_QUOTATION = re.compile(r"(?<=“)[^“”]+(?=”)")
# A reader's note lists cells after a colon, or quotes them. Only column titles may be shared.
_ABOUT_COLUMNS = "These columns "
_ABOUT_NETWORK = re.compile(r"^Network .*? hear nobody\. ?")  # the reader's notes follow this
_QUOTED_CELL = re.compile(r"(?<!\w)('.*?'|\".*?\")(?!\w)")
_TEXTS_NOT_SHOWN = (
    "The imported texts are not shown, because they may be people's own words. To show them, "
    "import the file again with --keep text."
)


class PublicView:
    """A PublicView gives findings and texts in the form in which they may be shared.

    Args:
        journal: The results folder's journal, which tells which paths and ids the study names.
            Without a journal, only paths that can be recognised by their form are shortened.
    """

    def __init__(self, journal: Journal | None = None) -> None:
        self._journal = journal
        self._paths_named: dict[str, list[str]] = {}
        self._replacements = _replacements(journal) if journal else {}
        longest_first = sorted(self._replacements, key=len, reverse=True)
        self._known = re.compile("|".join(map(re.escape, longest_first)) or "(?!)")

    @cached_property
    def words(self) -> RespondentsWords:
        """Return the respondents' words, which are read from the journal on first use."""
        return RespondentsWords(self._journal)

    def label(self, text: str) -> str:
        """Return a text without the paths and the lists of ids that the study names."""
        return self._known.sub(lambda match: self._replacements[match[0]], text)

    def message(self, text: str) -> str:
        """Return what an agent or a broadcast said, without respondents' words or known paths."""
        return self.label(self.words.removed_from(text))

    def findings(self, found: Findings) -> Findings:
        """Return a copy of the findings in which every text, cell and heading may be shared."""
        shared: Findings = self._copy(found)
        if self._journal and self._journal.imported and self.words.withholds_imported_texts:
            shared.notes.append(_TEXTS_NOT_SHOWN)
        return shared

    def prose(self, text: str) -> str:
        """Return a sentence of swaylab's own, without paths, ids or quoted respondents."""
        text = self._without_folders(self.label(text))
        return _QUOTATION.sub(lambda match: self.words.removed_from(match[0]), text)

    def _without_folders(self, text: str) -> str:
        """Return a text in which each path that can be recognised is cut to its last name."""
        pieces = []
        copied_to = 0
        for start, end in _paths_in(text):
            path = text[start:end]
            # Where a long path was cut short, its last part may be a folder's name.
            name = "…" if path.endswith("…") else self._numbered(folder_name(path), path)
            pieces += [text[copied_to:start], name]
            copied_to = end
        return "".join(pieces) + text[copied_to:]

    def _numbered(self, name: str, path: str) -> str:
        """Return a path's short name, with a number if another path has taken that name."""
        paths = self._paths_named.setdefault(name, [])
        if path not in paths:
            paths.append(path)
        return name if path == paths[0] else f"{name} ({paths.index(path) + 1})"

    def _copy(self, value: Any) -> Any:
        if isinstance(value, str):
            return self.prose(value)
        if isinstance(value, list):
            return [self._copy(each) for each in value]
        if isinstance(value, dict):
            return {self._copy(key): self._copy(each) for key, each in value.items()}
        if isinstance(value, Findings | Section):
            parts = {each.name: self._copy(getattr(value, each.name)) for each in fields(value)}
            return replace(value, **parts)
        if isinstance(value, pl.DataFrame):
            return value.with_columns(
                column.replace({text: self.prose(text) for text in column.drop_nulls().unique()})
                for column in value.select(pl.col(pl.String))
            ).rename(self.prose)
        return value


def file_name(path: str) -> str:
    """Return the last part of a path, whether the path was written on Windows or elsewhere."""
    return PureWindowsPath(path).name or "."


def folder_name(path: str) -> str:
    """Return a results folder's name. Only the default `results` may stand above the name."""
    usual = PureWindowsPath(path).parent.name == "results"
    return f"results/{file_name(path)}" if usual else file_name(path)


def _paths_in(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each absolute path, and of each relative path that exists."""
    end = 0
    while match := _PATH_IN_PROSE.search(text, end):
        start, end = match.span()
        # A folder's name may hold spaces. Only the disk can tell where such a name ends.
        while (folder := _FURTHER_FOLDER.match(text, end)) and _exists(text[start : folder.end()]):
            end = folder.end()
        name = _LAST_NAME.match(text, end)
        end = name.end() if name else end
        if match["root"] or _exists(text[start:end]):
            yield start, end


def _exists(path: str | Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110 (unlike Path.exists, this accepts any text)


def _replacements(journal: Journal) -> dict[str, str]:
    """Return the public form of each path, list of ids and reader's note in a journal."""
    entries = journal.entries()
    every = [entry.settings for entry in entries]
    every += [settings for entry in entries for _, settings in journal.earlier(entry)]
    every = list({id(settings): settings for settings in every}.values())
    about = journal.about
    base = Path(about.base)
    stated = [about.design, journal.models, *(settings.model_dump() for settings in every)]
    folders = [str(journal.folder), str(journal.folder.resolve())]
    if journal.fork:
        forks: list[ForkTerms | Ancestor] = [journal.fork, *journal.fork.earlier]
        stated += [fork.changes for fork in forks]
        stated += [ancestor.models for ancestor in journal.fork.earlier]
        folders += [fork.source for fork in forks if fork.source]
    if journal.imported:
        stated.append(re.findall(r"(?m)^Network (.+?): ", "\n".join(journal.imported.notes)))
    # Each file that was read is listed as "KEY (PATH)".
    paths = {key.partition(" (")[2][:-1] for key in about.files}
    paths |= {path for text in set(_texts_in(stated)) if (path := _path_in(text, base))}
    named = {path: file_name(path) for path in sorted(paths)}
    lists = {label(ids): f"{len(ids)} by id" for settings in every for ids in _id_lists(settings)}
    found = {folder: folder_name(folder) for folder in folders} | _told_apart(named)
    found = {path: name for path, name in found.items() if re.search(r"\w[/\\]+\w", path)}
    found |= _told_apart(lists)
    for note in journal.imported.notes if journal.imported else ():
        remark = _ABOUT_NETWORK.sub("", note)
        if remark and not remark.startswith(_ABOUT_COLUMNS):
            found[remark] = _QUOTED_CELL.sub("…", re.sub(r"(?s): .*", ".", remark))
    return found


def _texts_in(value: Any) -> Iterator[str]:
    """Yield every string within nested tables and lists."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for each in value.values() if isinstance(value, Mapping) else value:
            yield from _texts_in(each)


def _path_in(text: str, base: Path) -> str | None:
    """Return the path that a setting names, or None if the setting is not a path."""
    path = text.removeprefix(_LOCAL_MODEL)
    if "\n" in path or not re.search(r"\w[/\\]+[\w.]", path) or re.match(r"https?://", path):
        return None
    if re.match(_ROOT, path) or _exists(base / path):
        return path
    # The file may have moved since. A model on the hub is named alike, and must stay whole.
    return path if _RELATIVE_FILE.fullmatch(path) and not path.endswith(".gguf") else None


def _id_lists(settings: Settings) -> Iterator[list[Any]]:
    """Yield each list of respondents' ids. Short numbers identify nobody, and are left out."""
    for key, value in leaves(settings.model_dump()) if settings.agents else ():
        is_list = key.endswith(_KEYS_OF_IDS) and isinstance(value, list | tuple)
        if is_list and re.search(r"[^\d\[\], ]|\d{4}", label(value)):
            yield list(value)


def _told_apart(names: dict[str, str]) -> dict[str, str]:
    """Number the short names that coincide, so that two conditions never become one."""
    return {
        private: name if len(same) == 1 else f"{name} ({number})"
        for name, same in grouped(names, names.__getitem__).items()
        for number, private in enumerate(same, 1)
    }
