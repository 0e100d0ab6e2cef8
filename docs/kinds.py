"""Generate kinds.md and the study's JSON Schema from the source. Run: python docs/kinds.py"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from swaylab.spec.file import SCHEMA_FILE
from swaylab.spec.keys import label
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.registry import (
    ANALYSES,
    CHANNELS,
    EXPOSURES,
    INTERVENTIONS,
    MINDS,
    WORLDS,
    Registry,
)

PAGE = Path(__file__).with_suffix(".md")
HEAD = """# Kinds and their keys

A study chooses among several kinds of agent, intervention, exposure, world and channel. This
page lists each built-in kind with its own keys, and the analyses that produce the findings.
[The study file](study.md) has the keys that all kinds share, the [glossary](concepts.md#glossary)
defines the terms, and [extending](extending.md) shows how to add a kind.

In the tables, a row that names a kind describes that kind, and the rows below it are the kind's
keys. An empty default means that the key is optional. `python docs/kinds.py` generates this page
from the source code.
"""
ABOUT_MINDS = """\
An agent type decides how an agent changes its opinion. Set `mind` and the type's keys in the
[group's table](study.md#groupsname). `context` is the LLM agent, and a `scripted` agent plays a
fixed strategy in a [world](#worlds). The other types are numeric agents, which hold their opinion
as a number and update it [by a rule](methods.md).

```text
[groups.sceptics]
count = 10
mind = "bounded"
bound = 0.2
```"""
ABOUT_INTERVENTIONS = """\
An intervention is something that you do to a run. Set `kind` and the kind's keys in
`[interventions.NAME]`, with [the keys that say when and to whom](study.md#interventionsname).

```text
[interventions.advert]
kind = "broadcast"
opinion = 0.9
from_round = 5
```"""
ABOUT_EXPOSURES = """\
An exposure decides whom each agent hears in a round. Without one, each agent hears all of its
neighbours. To use an exposure, add a table with its name. [The guide](feeds.md) has examples.

```text
[feed]
size = 3
```"""
ABOUT_WORLDS = """\
A world gives agents something to do besides talk, such as playing a game or posting on a social
platform, and works out what follows from their choices. To use a world, add a table with its name.
A study has at most one world. The agents' choices are in
[the `actions` table](results.md#actions-in-a-world).

```text
[commons]
stock = 100
```"""
ABOUT_CHANNELS = """\
The [channel](methods.md#channels) is how one agent's opinion reaches another agent. The first
table lists the values of `channel.kind`. The second lists the other keys under `[channel]`, and
which channels use each key."""
ABOUT_ANALYSES = """\
An analysis produces one finding, and runs by itself whenever it applies to a study. The first
column is the finding's name in `--json`. A measure is a number that is computed for each run, and
is a column of [the `measures` table](results.md#statistics). [Methods](methods.md#statistics)
defines the measures."""


def _description(kind: type) -> str:
    """Return a kind's docstring on one line, so that the text fits in a table's cell."""
    return " ".join((inspect.getdoc(kind) or "").split())


def _keys(fields: dict[str, Any]) -> Iterator[str]:
    for key, field in fields.items():
        unset = field.default in (None, [])
        default = "required" if field.is_required() else "" if unset else label(field.default)
        yield f"`{key}` | {default} | {field.description} |"


def _seam(title: str, about: str, registry: Registry, with_keys: bool = True) -> Iterator[str]:
    yield f"\n## {title}\n\n{about}\n"
    yield "| Kind | Key | Default | Meaning |\n| --- | --- | --- | --- |"
    for name, kind in registry.items():
        if kind.built_in():
            yield f"| `{name}` | | | {_description(kind)} |"
            yield from (f"| | {row}" for row in _keys(kind.Params.model_fields) if with_keys)


def _channel_keys() -> Iterator[str]:
    yield "\n| Key | Default | Meaning | Used by |\n| --- | --- | --- | --- |"
    fields = {key: field for key, field in ChannelSpec.model_fields.items() if key != "kind"}
    for key, row in zip(fields, _keys(fields), strict=True):
        yield f"| {row} {', '.join(CHANNELS.owners(key))} |"


def _measures() -> Iterator[str]:
    yield f"\n## Analyses\n\n{ABOUT_ANALYSES}\n"
    yield "| Finding | Measure | Meaning |\n| --- | --- | --- |"
    for kind in sorted(ANALYSES.values(), key=lambda kind: kind.position):
        if kind.built_in():
            does = _description(kind).removeprefix(f"{kind.__name__} ")
            yield f"| `{kind.name}` | | {does[0].upper()}{does[1:]} |"
            for name, measure in kind.measures.items():
                contrasted = " Conditions are compared on this measure." * measure.compared
                yield f"| | `{name}` | The {measure.description}.{contrasted} |"


def page() -> str:
    """Return the text of kinds.md."""
    parts = [
        *_seam("Agent types", ABOUT_MINDS, MINDS),
        *_seam("Interventions", ABOUT_INTERVENTIONS, INTERVENTIONS),
        *_seam("Exposures", ABOUT_EXPOSURES, EXPOSURES),
        *_seam("Worlds", ABOUT_WORLDS, WORLDS),
        *_seam("Channels", ABOUT_CHANNELS, CHANNELS, with_keys=False),
        *_channel_keys(),
        *_measures(),
    ]
    return HEAD + "\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    from json_schema import study_schema  # the file beside this one

    SCHEMA_FILE.write_text(study_schema(), "utf-8")
