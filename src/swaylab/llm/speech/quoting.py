"""Putting text from a model, a survey or a broadcast into a prompt, so that it stays text."""

import re
from collections.abc import Mapping
from functools import lru_cache

from swaylab.llm.speech.reasoning import CHAT_TOKEN
from swaylab.spec.templates import PLACEHOLDER

# A tokenizer may know any tag or any bracketed name as a control token, so none is left whole.
_TAG = re.compile(r"<(?=[^\s\d=])|(?<=[^\s=-])>|<{2,}|>{2,}")
_BRACKETED = re.compile(r"\[(/?[a-z]?[A-Z][A-Z_]+)\]")
_LOOKALIKES = str.maketrans("<>", "‹›")
# Each mark that can close a quotation, with one that stands in for it.
_CLOSERS = {'"': "'", "'": "’", "”": "'", "’": "'", "`": "'"}


@lru_cache(4096)  # a message goes into many prompts
def inert(text: str) -> str:
    """Text on one line, which can close neither « » nor <<< >>>, nor its turn in the chat."""
    text = CHAT_TOKEN.sub(" ", text).replace("«", '"').replace("»", '"')
    text = _TAG.sub(lambda mark: mark[0].translate(_LOOKALIKES), text)
    return " ".join(_BRACKETED.sub(r"(\1)", text).split())


def fill(template: str, values: Mapping[str, str]) -> str:
    """Fill in a template's {names}, once. No value can close the quotation that it stands in."""

    def value(name: re.Match[str]) -> str:
        if name["literal"]:
            return f"{{{name['literal']}}}"
        closer = template[name.end() :].lstrip()[:1]
        if closer in _CLOSERS and template[: name.start()].rstrip()[-1:] in (closer, "“", "‘"):
            return values[name["name"]].replace(closer, _CLOSERS[closer])
        return values[name["name"]]

    return PLACEHOLDER.sub(value, template)
