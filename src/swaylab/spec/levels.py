"""The values of a key that varies, and what each is called."""

from collections.abc import Sequence
from typing import Any

from swaylab.spec.keys import label

_LONGEST = 48  # characters of a label; a longer value gets a short one
_SHORT = 24


def is_named(option: Any) -> bool:
    """Whether it is written as { name = …, value = … }."""
    return isinstance(option, dict) and option.keys() == {"name", "value"}


def name_of(option: Any) -> Any:
    """What tables know it by: its name, or else the value itself."""
    return option["name"] if is_named(option) else option


def value_of(option: Any) -> Any:
    """What its key is set to."""
    return option["value"] if is_named(option) else option


def short_labels(options: Sequence[Any]) -> dict[str, str]:
    """For each long label, a short one that begins near where it differs from the others."""
    every = [label(name_of(option)) for option in options]
    short = {}
    for full in (each for each in every if len(each) > _LONGEST or "\n" in each):
        shared = max((_shared(full, other) for other in every if other != full), default=0)
        start = 0
        if shared > _SHORT // 2:
            start = min(full.rfind(" ", 0, shared) + 1, max(len(full) - _SHORT, 0))
            start = max(start, shared - _SHORT // 2) if len(full) - start > _SHORT else start
        words = " ".join(full[start : start + _SHORT].split())
        short[full] = f"{'…' * bool(start)}{words}{'…' * (start + _SHORT < len(full))}"
    clashing = [text for text in short.values() if [*short.values(), *every].count(text) > 1]
    return {
        full: f"{text} ({every.index(full) + 1})" if text in clashing else text
        for full, text in short.items()
    }


def _shared(a: str, b: str) -> int:
    """How many characters two texts begin alike with."""
    return next(
        (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )
