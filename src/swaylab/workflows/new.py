"""Rewriting a bundled study's file for the user's own topic, with the file's comments kept."""

import json
import re
from collections.abc import Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import tomlkit

from swaylab.errors import InputError
from swaylab.io.write import write_file
from swaylab.sim.minds.numeric import mind_named
from swaylab.spec.file import SCHEMA_FILE
from swaylab.spec.study_spec import StudySpec

SCHEMA = "swaylab.schema.json"  # beside the study, where editors look for its keys
_HEAD = """\
#:schema {schema}
# A study like the bundled `{like}`. Opinions run from 0 (against) to 1 (for).
#
#   swaylab run {file} --set channel.kind=exact    check the design, with no language model
#   swaylab plan {file}                            see the calls, cost and time
#   swaylab run {file}                             run the study

"""
NEED_TASKS = ("hidden-profile", "peer-pressure")  # these designs make no sense without a truth
_OWN_WORDS = "put your own words here"
# These personas differ from one another, but none of them has a stake in any particular topic.
_PERSONAS = (
    "a person of 58 who is practical and trusts experience",
    "a person of 27 who is curious and likes to see evidence",
    "a person of 41 who cares most about what is fair",
)
# Names and comments that belong to a bundled study's own topic, with their replacements.
_FOR_ANY_TOPIC = {
    "persuader": {"shopkeepers": "older", "parents": "younger"},
    "rumour": {
        "alarmed": "source",
        "staff": "doubters",
        "illness": "false-claim",
        "jobs": "objection",
        "lab-report": "correction",
    },
    "election": {
        "Who wins among three candidates": "Which of three options wins",
        "for-ann": "largest",
        "for-bo": "firmest",
        "for-cy": "smallest",
        "Ann has the most supporters, Bo the firmest, and Cy": (
            "The first option has most supporters and the second the firmest.\n# The third"
        ),
    },
    "platform": {
        'news = "headlines"   # 40 invented, model-written headlines; or name a': "# news = a",
        "democrat-": "for-",
        "republican-": "against-",
        "independent-": "undecided-",
        "shopkeeper": "trader",
        "parent": "homemaker",
        "Democrats, 230 Republicans and 45 independents": "users for, 230 against and 45 undecided",
        "No prompt states `opinion`: it gives": "`opinion` also gives",
        "(firmly Republican) to 1 (firmly Democratic)": "(against) to 1 (for)",
    },
    "message-test": {
        "support for a parking fee": "the most support",
        "Your town plans a fee for parking in its centre": "Some people hold that {for}",
        "so that children breathe cleaner air on their way to school": "for a first reason",
        "and will spend all the money on making its buses free": "for a second reason",
        "support the plan": "agree",
        "clean air": "first reason",
        "free buses": "second reason",
    },
    "spillover": {"Arguments for rail": "Arguments for your own topic"},
}


def rewritten(bundled: Path, target: Path, sides: Mapping[str, str]) -> str:
    """Return the text of a new study file.

    Args:
        bundled: The bundled study whose design is copied.
        target: The new file, whose name becomes the topic's name.
        sides: The user's two assertions, under the keys `for` and `against`.
    """
    if bundled.stem in NEED_TASKS:
        raise InputError(
            f"{bundled.stem} needs tasks with right answers, and not a topic with two sides. Copy "
            f"it with `swaylab init {bundled.stem}`, and name your own file of tasks in the copy."
        )
    study: Any = tomlkit.parse(_for_any_topic(bundled))
    name = re.sub(r"\W+", "-", target.stem).strip("-") or "topic"
    study["title"] = f"{name}: {study['title']}"
    study.pop("published", None)
    if "tasks" in study:
        _without_tasks(study)
    if "topics" not in study:  # a study of a world needs no topic, but the user has given one
        study["topics"] = [{"name": name}]
    topics = study["topics"]
    for table in (study.get(key, {}) for key in ("sweep", "draw", "small")):
        for key in [key for key in table if key.split(".")[-1] == "topic"]:
            del table[key]
            del topics[1:]
    first = topics[0]
    renamed = {first["name"]: name}
    if "options" in first:
        old = list(first["options"])
        others = {f"other-{at}": f"Some other way ({at})" for at in range(1, len(old) - 1)}
        first["options"] = tomlkit.inline_table()
        first["options"].update({**sides, **others})
        renamed |= dict(zip(old, first["options"], strict=True))
    else:
        first.update(sides)
    first["name"] = name
    for further in topics[1:]:
        further["for"].comment(_OWN_WORDS)
    _rename({key: table for key, table in study.items() if key != "topics"}, renamed)
    if study.get("topic") in renamed:
        study["topic"] = name
    described = [group for group in study.get("groups", {}).values() if "persona" in group]
    for group, persona in zip(described, cycle(_PERSONAS)):
        group["persona"] = persona
    for argument in study.get("arguments", ()):
        _reword(argument, f"{argument['name']}: a reason to think that {sides[argument['side']]}")
    for each in study.get("interventions", {}).values():
        if "text" in each:
            _reword(each, sides["for" if each.get("opinion", 1) > 0.5 else "against"])
    file = target.name if re.fullmatch(r"[\w.-]+", target.name) else json.dumps(target.name)
    return _HEAD.format(schema=SCHEMA, like=bundled.stem, file=file) + tomlkit.dumps(study)


def needs_models(study: StudySpec) -> bool:
    """Return whether a study asks about words, so that a dry run cannot answer its question.

    A dry run replaces LLM agents by a formula, asks no questions, and ignores models and prompts.
    """
    varied = (key for run in study.run_specs for key in run.swept)
    return any(key.startswith(("channel.", "prompts.")) for key in varied) or any(
        settings.channel.self_report
        or settings.questions
        or any(mind_named(group.mind).is_llm() for group in settings.groups.values())
        for settings in study.settings
    )


def _for_any_topic(bundled: Path) -> str:
    """Return a bundled study's text without the names that belong to the study's own topic."""
    text = bundled.read_text("utf-8")
    for topical, neutral in _FOR_ANY_TOPIC.get(bundled.stem, {}).items():
        text = text.replace(topical, neutral)
    return text


def write_schema(study_file: Path) -> None:
    """Put the JSON Schema beside a new study, so that the study names no path of this machine."""
    write_file(study_file.with_name(SCHEMA), SCHEMA_FILE.read_bytes())


def _without_tasks(study: Any) -> None:
    """Replace a study's tasks by one two-sided topic, on which agents answer in words."""
    for key in ("tasks", "outcome", "small"):
        study.pop(key, None)
    study["context"]["words"] = 40
    study["topics"] = [{"name": "topic"}]


def _rename(table: Any, names: Mapping[str, str]) -> None:
    """Rename topics and options in place, wherever a key or a value names them."""
    keys: list[Any] = list(table if isinstance(table, dict) else range(len(table)))
    for key in keys:
        value = table[key]
        if isinstance(value, dict | list):
            _rename(value, names)
        elif isinstance(value, str) and value in names and key not in ("for", "against"):
            table[key] = names[value]
        if key in names and key != names[key] and not isinstance(value, dict):
            table[names[key]] = table.pop(key)


def _reword(table: Any, text: str) -> None:
    table["text"] = tomlkit.item(text).comment(_OWN_WORDS)
