"""Reading files as text or JSON, in any encoding, with limits on size and nesting."""

import bz2
import codecs
import gzip
import json
import re
import zlib
from itertools import islice
from pathlib import Path
from typing import Any

from swaylab.errors import InputError

MEGABYTE = 2**20
STUDY_LIMIT = 4 * MEGABYTE
JSON_LIMIT = 256 * MEGABYTE
DATA_LIMIT = 2048 * MEGABYTE
NESTING_LIMIT = 64

_ENCODING_ADVICE = "Save it as UTF-8, or state its `encoding`."
_MISREAD_UTF8 = re.compile("[ÃÂĂ][\u00a0-\u00bf]|â€")  # UTF-8 letters, read a byte at a time
_WORD_BEYOND_ASCII = re.compile(rb"(?<![A-Za-z])[A-Za-z]*+[\x80-\xff][^\x00-\x2f]*")
_WESTERN = "windows-1252"
_LEGACY_ENCODINGS = (
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1258))),
    *("gb18030", "big5", "euc-jp", "koi8-r", "koi8-u", "cp866", "iso-8859-2", "iso-8859-5"),
)
_LEAST_CONFIDENCE = 0.05  # a few accented letters fit many encodings, and then Western wins
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def read_bytes(path: Path, limit: int = DATA_LIMIT) -> bytes:
    """Return a file's contents, unpacked if it is gzip or bzip2, up to `limit` bytes."""
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a file' if path.exists() else 'no such file'}.")
        check_size(path.stat().st_size, path, limit)
        with path.open("rb") as file:
            magic = file.read(3)
            file.seek(0)
            if magic[:2] != b"\x1f\x8b" and (magic != b"BZh" or path.suffix != ".bz2"):
                return file.read()
            packed = bz2.open(file) if magic == b"BZh" else gzip.open(file)  # noqa: SIM115
            data = bytearray()
            while chunk := packed.read(MEGABYTE):
                data += chunk
                check_size(len(data), path, limit)
            return bytes(data)
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise InputError(f"{path} cannot be read: {reason}.") from error


def check_size(size: int, path: Path, limit: int = DATA_LIMIT) -> None:
    """Refuse the file at `path` if its `size` in bytes is above the `limit`."""
    if size > limit:
        raise InputError(f"{path} is larger than the limit of {limit // MEGABYTE:,} MB.")


def decode(
    data: bytes, name: object, encoding: str | None = None, notes: list[str] | None = None
) -> str:
    """Return bytes as text with plain newlines.

    Args:
        data: The file's contents.
        name: The file's name or path, for messages.
        encoding: The encoding that the user stated. Without one, the encoding is detected.
        notes: A list that gains a note if a detected encoding is not UTF-8.
    """
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{name} is a workbook or a zip archive, where text is needed.")
    # The bytes of a newline show whether a file without a byte-order mark is UTF-16.
    newline = max(data.find(b"\n"), 0) // 2 * 2
    marked = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    found = encoding or json.detect_encoding(data[:4] if marked else data[newline : newline + 2])
    try:
        text = data.decode(found)
    except (UnicodeError, LookupError):
        if encoding:
            raise InputError(f"{name} is not {encoding} text. {_ENCODING_ADVICE}") from None
        found = _legacy_encoding(data)
        text = data.decode(found, "replace")
        if _MISREAD_UTF8.search(text):
            raise InputError(
                f"{name} mixes UTF-8 with another encoding. Save it as UTF-8."
            ) from None
    if notes is not None and not encoding and found != "utf-8":
        notes.append(f"{Path(str(name)).name} was read as {found}.")
    text = text.lstrip("\ufeff").removesuffix("\x1a")
    if "\r" in text:
        text = re.sub(r"\r+\n|\r", "\n", text)
    if not text or text.isspace():
        raise InputError(f"{name} is empty.")
    return text


def _legacy_encoding(data: bytes) -> str:
    """Return the likeliest encoding of bytes that are not Unicode."""
    import chardet

    # A table is mostly digits and English, which would drown the few words that tell.
    words = dict.fromkeys(match[0] for match in islice(_WORD_BEYOND_ASCII.finditer(data), 20_000))
    guess = chardet.detect(b" ".join(words), include_encodings=_LEGACY_ENCODINGS)
    is_sure = guess["confidence"] >= _LEAST_CONFIDENCE
    return (guess["encoding"] or _WESTERN).lower() if is_sure else _WESTERN


def read_text(path: Path, limit: int = DATA_LIMIT, notes: list[str] | None = None) -> str:
    """Return a file's text, cleaned as by `unpasted`.

    Args:
        path: The file, which may be compressed.
        limit: The most bytes to accept.
        notes: A list that gains a note if the file is not UTF-8.
    """
    return unpasted(decode(read_bytes(path, limit), path, notes=notes))


def unpasted(text: str) -> str:
    """Return a text without what pasting adds: no-break spaces and a chat's code fence."""
    text = text.replace("\u00a0", " ")
    fenced = text.startswith("```") and re.fullmatch(r"(?s)```\w*(\n.*\n)```\s*", text)
    return fenced[1] if fenced else text


def parse_json(text: str, name: object) -> Any:
    """Return the value in a JSON text, or raise an error that gives the file's `name` and line."""
    try:
        value = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from error
    except RecursionError:
        raise too_deep(name) from None
    except ValueError as error:
        raise InputError(f"{name}: not valid JSON ({error}).") from error
    check_nesting(value, name)
    return value


def json_or_none(text: str) -> Any:
    """Return the value in a text that may be JSON, or None if the text is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def too_deep(name: object) -> InputError:
    """Return the error for a file that is nested beyond the limit."""
    return InputError(f"{name} is nested more deeply than the limit of {NESTING_LIMIT} levels.")


def check_nesting(value: Any, name: object) -> None:
    """Refuse a value that is nested beyond the limit."""
    level = [value]
    for _ in range(NESTING_LIMIT + 1):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
        ]
        if not level:
            return
    raise too_deep(name)


def well_formed(text: str) -> str:
    """Replace each half of a surrogate pair, which JSON can carry but no file or database can."""
    return _SURROGATE.sub("\ufffd", text)
