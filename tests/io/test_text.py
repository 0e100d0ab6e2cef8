"""Bytes to text."""

import pytest

from swaylab.io.text import decode

TEXTS = ["1 2", "a,b\n", "é,à\nZoë,“€5”\n", "Иван,1\n名前,2\n", "id,text\n1,😀 \x1b[31m\n"]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", TEXTS)
def test_every_unicode_form_gives_the_same_text(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding), "it") == text


def test_windows_1252_is_noticed_however_late():
    text = "a,b\n" * 100_000 + TEXTS[2]
    assert decode(text.encode("cp1252"), "it") == text
