"""Validation, with messages that name the key, and the rules that span several keys."""

from collections.abc import Iterable
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swaylab.errors import InputError, suggest
from swaylab.study.schema import PLACEHOLDER, PLACEHOLDERS, PROVIDERS, Link, Settings, Topic

Model = TypeVar("Model", bound=BaseModel)


def validated(model: type[Model], data: Any, source: object) -> Model:
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
        if error["type"] == "missing":
            problem = "is required"
        elif error["type"] in ("model_type", "dict_type"):
            problem = "must be a table of keys"
        elif error["type"] != "value_error":
            problem += f", not {str(error['input'])[:40]!r}"
        place = ".".join(map(str, error["loc"]))
        ending = "" if problem.endswith((".", "?")) else "."
        raise InputError(f"{source}: {place}{': ' * bool(place)}{problem}{ending}") from None


def require(word: str | None, known: Iterable[str], place: str, what: str) -> None:
    known = list(known)
    if word is not None and word not in known:
        raise InputError(f"{place}: there is no {what} {word!r}. {suggest(word, known)}")


def check_topics(topics: list[Topic], links: list[Link], source: object) -> None:
    names = [topic.name for topic in topics]
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{source}: topics: two are named {twice[0]!r}. Rename one.")
    pairs = [(link.from_, link.to) for link in links]
    for index, pair in enumerate(pairs):
        for end in pair:
            require(end, names, f"{source}: links.{index}", "topic")
        if pair[0] == pair[1] or pair in pairs[:index]:
            raise InputError(f"{source}: links.{index}: link two different topics, and only once.")


def check_settings(settings: Settings, source: object) -> None:
    check_topics(settings.topics, settings.links, source)
    require(settings.topic, (t.name for t in settings.topics), f"{source}: topic", "topic")
    _check_groups(settings, source)
    _check_interventions(settings, source)
    for role, template in settings.prompts.items():
        require(role, PLACEHOLDERS, f"{source}: prompts", "prompt")
        names = PLACEHOLDER.findall(template)
        for name in names:
            require(name, PLACEHOLDERS[role], f"{source}: prompts.{role}", "placeholder")
        if PLACEHOLDERS[role][0] not in names:
            raise InputError(f"{source}: prompts.{role}: must hold {{{PLACEHOLDERS[role][0]}}}.")
    for name in settings.endpoints:
        if name.lower() in PROVIDERS or not name.replace("-", "_").isidentifier():
            raise InputError(
                f"{source}: endpoints.{name}: use a plain "
                "name that is not a provider's, such as lab."
            )


def _check_groups(settings: Settings, source: object) -> None:
    if bool(settings.groups) == bool(settings.agents):
        raise InputError(f'{source}: give either [groups.NAME] tables or agents = "people.csv".')
    names = [topic.name for topic in settings.topics]
    for name, group in settings.groups.items():
        place = f"{source}: groups.{name}"
        if group.count is None and (len(settings.groups) > 1 or not settings.network.file):
            raise InputError(f"{place}.count: is required, but for a lone group on a network file.")
        for key in ("opinion", "kappa"):
            table = getattr(group, key)
            if isinstance(table, dict) and "choices" not in table:
                for topic in table:
                    require(topic, names, f"{place}.{key}", "topic")
                if absent := [t.name for t in settings.held if t.name not in table]:
                    raise InputError(f"{place}.{key}: give a value for topic {absent[0]!r} too.")
        if group.mind == "context" and settings.channel.kind in ("profile", "pool"):
            raise InputError(
                f"{place}: context agents answer what they hear, so the {settings.channel.kind} "
                'channel cannot stand in for them. Use channel.kind = "language" or "exact".'
            )
    if settings.groups and all(group.count == 0 for group in settings.groups.values()):
        raise InputError(f"{source}: groups: there must be at least one agent.")


def _check_interventions(settings: Settings, source: object) -> None:
    in_words = settings.channel.kind in ("language", "pool")
    judged = in_words and any(group.mind == "context" for group in settings.groups.values())
    for name, act in settings.interventions.items():
        place = f"{source}: interventions.{name}"
        require(act.topic, (topic.name for topic in settings.held), f"{place}.topic", "topic")
        if act.text and act.opinion is None and not in_words:
            raise InputError(
                f"{place}: the {settings.channel.kind} channel cannot read text. "
                "Add `opinion`, the evidence that the text stands for."
            )
        if act.kind == "confidence" and judged:
            raise InputError(
                f"{place}: a bound needs an opinion to measure from, and a context agent's is "
                "the judge's score, which must not feed "
                "back. Use belief agents or the exact channel."
            )
