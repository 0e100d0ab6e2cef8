"""Writes kinds.md from what the built-in kinds declare: python docs/kinds.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swaylab.spec import json_schema
from swaylab.spec.keys import label
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.registry import ANALYSES, CHANNELS, EXPOSURES, INTERVENTIONS, MINDS, Registry

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# Kinds and their keys

`python docs/kinds.py` writes this page from what each kind declares. [The study file](study.md)
has the keys that a seam's kinds share, and [extending](extending.md) says how to add a kind.
"""


def _keys(fields: dict[str, Any]) -> Iterator[str]:
    for key, field in fields.items():
        unset = field.default in (None, [])
        default = "required" if field.is_required() else "" if unset else label(field.default)
        yield f"`{key}` | {default} | {field.description} |"


def _seam(title: str, registry: Registry, with_keys: bool = True) -> Iterator[str]:
    yield f"\n## {title}\n\n| Kind | Key | Default | Meaning |\n| --- | --- | --- | --- |"
    for name, kind in registry.items():
        if kind.built_in():
            yield f"| `{name}` | | | {inspect.getdoc(kind)} |"
            yield from (f"| | {row}" for row in _keys(kind.Params.model_fields) if with_keys)


def _channel_keys() -> Iterator[str]:
    yield "\n| Key | Default | Meaning | Read by |\n| --- | --- | --- | --- |"
    fields = {key: field for key, field in ChannelSpec.model_fields.items() if key != "kind"}
    for key, row in zip(fields, _keys(fields), strict=True):
        yield f"| {row} {', '.join(CHANNELS.owners(key))} |"


def _measures() -> Iterator[str]:
    yield "\n## Analyses\n\n| Finding | Measure | Meaning |\n| --- | --- | --- |"
    for kind in sorted(ANALYSES.values(), key=lambda kind: kind.position):
        if kind.built_in():
            yield f"| `{kind.name}` | | {inspect.getdoc(kind)} |"
            for name, measure in kind.measures.items():
                contrasted = " It is contrasted between conditions." * measure.compared
                yield f"| | `{name}` | The {measure.description}.{contrasted} |"


def page() -> str:
    """The whole page."""
    parts = [
        *_seam("Minds, as a group's `mind`", MINDS),
        *_seam("Interventions, as their `kind`", INTERVENTIONS),
        *_seam("Exposures, each as a table of its name", EXPOSURES),
        *_seam("Channels, as `channel.kind`", CHANNELS, with_keys=False),
        *_channel_keys(),
        *_measures(),
    ]
    return HEAD + "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    json_schema.FILE.write_text(json_schema.study_schema(), "utf-8")
