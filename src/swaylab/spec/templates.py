"""What a prompt's template may name."""

import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from swaylab.errors import InputError, suggest
from swaylab.io.cells import heading

# {name} is filled in, and {{name}} stands for itself in single braces.
_NAME = r"[^\W\d][\w .-]*"
PLACEHOLDER = re.compile(rf"\{{\{{(?P<literal>{_NAME})\}}\}}|\{{(?P<name>{_NAME})\}}")

# The prompts of a channel's roles. Each must hold the first of its names.
OF_THE_CHANNEL = {
    "generator": ("stance", "persona", "for", "against"),
    "self_report": ("stance", "persona", "for", "against"),
    "appraiser": ("text", "for", "against"),
    "judge": ("text", "for", "against"),
}
OF_AN_AGENT = ("system", "opening", "revision", "reflect")
PARTNERS = "partner."
_TOPIC = ("for", "against", "question", "options")
_PERSON = ("name", "persona")
FOR_A_CODER = ("text", *_TOPIC)
FOR_AN_AGENT = (
    *_TOPIC,
    *_PERSON,
    *(PARTNERS + name for name in _PERSON),
    *("partner", "stance", "own", "others", "history", "notes", "score", "round"),
    *("words", "language", "character", "weights"),
)


@lru_cache(maxsize=1024)
def names_in(*templates: str | None) -> tuple[str, ...]:
    """The placeholders of some templates, each once."""
    found = (each["name"] for text in templates for each in PLACEHOLDER.finditer(text or ""))
    return tuple(dict.fromkeys(filter(None, found)))


def attributes_in(*templates: str | None) -> list[str]:
    """The attributes, an agent's own or its partner's, that some templates name."""
    names = (name for name in names_in(*templates) if name not in FOR_AN_AGENT)
    return list(dict.fromkeys(name.removeprefix(PARTNERS) for name in names))


def check_names(template: str, known: Collection[str], place: str, advice: str = "") -> None:
    """Refuse a placeholder that is not known."""
    for name in names_in(template):
        if name not in known:
            raise InputError(
                f"{place}: there is no placeholder {name!r}. {suggest(name, known)}{advice} For "
                f"the braces themselves, write {{{{{name}}}}}."
            )


def check_for_agent(template: str, attributes: Collection[str], place: str) -> None:
    """An agent's prompt may also name the attributes that are kept, in any case."""
    kept = set(map(heading, attributes))
    named = [each for each in attributes_in(template) if heading(each) in kept]
    own = [*attributes, *named]
    advice = " A table's column must be listed in agents.keep."
    check_names(template, [*FOR_AN_AGENT, *own, *(PARTNERS + each for each in own)], place, advice)


def check_roles(prompts: Mapping[str, str], known: Collection[str], place: str) -> None:
    """Refuse a prompt for which there is no occasion, and a channel's that lacks its subject."""
    for role, template in prompts.items():
        if role not in known:
            raise InputError(f"{place}: there is no prompt {role!r}. {suggest(role, known)}")
        if role in OF_THE_CHANNEL:
            needed = OF_THE_CHANNEL[role][0]
            check_names(template, OF_THE_CHANNEL[role], f"{place}.{role}")
            if needed not in names_in(template):
                raise InputError(f"{place}.{role}: must hold {{{needed}}}.")
