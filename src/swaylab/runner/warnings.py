"""Keys that a study states, and that none of its runs reads."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from swaylab.sim.channels.base import channel_of
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.minds.named import mind_named
from swaylab.spec import keys
from swaylab.spec.model_schema import CONVERSING, DEFAULT_EMBEDDER
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import NETWORK_KEYS, Settings

_BY_CHANNEL: tuple[str, ...] = ("channel.", "prompts.", "context.", "models")
_BY_CHANNEL += ("belief.topics_per_utterance", "conversation.redrafts")
_FOR_EVIDENCE = (
    *("channel.correction", "channel.calibration", "channel.profile", "channel.per_stance"),
    *("channel.self_report", "belief.topics_per_utterance"),
    *("prompts.appraiser", "prompts.self_report", "conversation.redrafts"),
)
# To turn off what would not happen anyway is no mistake.
_OFF = {"channel.correction": "none", "channel.redrafts": 0}


class Population(NamedTuple):
    """Some runs' settings, with the minds that their agents have."""

    settings: Settings
    minds: Collection[str]


def unused_keys(every: Iterable[Population], defaults: Mapping[str, Any] = {}) -> list[str]:
    """A warning for each reason, which names the keys. `defaults` are a folder's own."""
    reasons: dict[str, str | None] = {}
    for settings, minds in every:
        stated = _stated(settings, {**defaults, **_OFF})
        found = {key: _why_unused(key, settings, minds) for key in stated}
        idle = [exposure.idle(settings) for exposure in exposures_of(settings).values()]
        for each in idle + [mind_named(name).idle(settings) for name in minds]:
            found |= {key: found.get(key) or why for key, why in each.items()}
        found |= _unasked(settings, minds)
        for key, reason in found.items():
            if reasons.get(key, "unseen") is not None:
                reasons[key] = reason
    return [
        f"{', '.join(named)} {'has' if len(named) == 1 else 'have'} no effect {reason}."
        for reason in dict.fromkeys(filter(None, reasons.values()))
        for named in [[key for key in reasons if reasons[key] == reason]]
    ]


def _unasked(settings: Settings, minds: Collection[str]) -> dict[str, str | None]:
    """Each question, with why it is never asked, or None."""
    reasons: dict[str, str | None] = {}
    for name, question in settings.questions.items():
        key = f"questions.{name}"
        reasons[key] = None
        if not channel_of(settings.channel).live:
            reasons[key] = f"on the {settings.channel.kind} channel, as it is set"
        elif isinstance(question.rounds, list) and max(question.rounds) > settings.rounds:
            reasons[f"{key}.rounds"] = f"beyond round {settings.rounds}, the last"
        elif question.opinion and not any(mind_named(mind).judged for mind in minds):
            reasons[f"{key}.opinion"] = "on agents who hold a number"
    return reasons


def _stated(settings: Settings, unstated: Mapping[str, Any]) -> Iterator[str]:
    tables = {"network", "channel", "prompts", "belief", "context", "links"}
    stated = settings.model_dump(include=tables, exclude_defaults=True)
    implied = ["channel.kind"]
    if settings.conversation:
        implied += [
            f"channel.{k}" for k, v in CONVERSING.items() if getattr(settings.channel, k) == v
        ]
    for key, value in keys.leaves(stated):
        if key not in implied and unstated.get(key) != value:
            yield key
    if settings.conversation:
        own = settings.conversation.model_dump(exclude_defaults=True)
        yield from ["conversation", *(f"conversation.{key}" for key in own)]
    yield from (f'models."{name}"' for name in settings.models)
    yield from (f"groups.{name}.generator" for name, g in settings.groups.items() if g.generator)


def _why_unused(key: str, settings: Settings, minds: Collection[str]) -> str | None:
    table, _, rest = key.partition(".")
    spec = settings.channel
    network = settings.network.kind
    if table == "network":
        if rest.partition(".")[0] in (*NETWORK_KEYS[network], "shuffle"):
            return None
        return f"on a network of the kind {network}" if network else "on a network from a file"
    key = "channel.generator" if table == "groups" else key
    if key.startswith(_BY_CHANNEL) and not {key, table} & channel_of(spec).reads(spec):
        return f"on the {spec.kind} channel, as it is set"
    if table == "models":
        named = {spec.generator, spec.appraiser, spec.judge, spec.reader, DEFAULT_EMBEDDER}
        named |= {group.generator for group in settings.groups.values()}
        return None if rest.strip('"') in named else "because no role has that model"
    argued = settings.argued
    if not argued and key in ("channel.reader", "conversation.known", "conversation.repetition"):
        return "without arguments"
    if not argued and key == "conversation" and all(mind_named(name).judged for name in minds):
        return "on context agents, who answer one another anyway"
    if settings.questions and key in ("channel.judge", "context.shuffle", "prompts.system"):
        return None
    readers = [name for name, mind in MINDS.items() if key in mind.reads]
    if readers and not set(readers) & set(minds):
        return f"without {' or '.join(readers)} agents"
    if key == "links" and (others := [name for name in minds if name not in readers]):
        return f"on {' or '.join(others)} agents"
    if all(mind_named(name).judged for name in minds) and (
        key in _FOR_EVIDENCE or (key == "channel.appraiser" and spec.judge)
    ):
        return "where every agent is judged by its words"
    moved = (not (mind_named(name).judged or mind_named(name).argued) for name in minds)
    audit = key == "channel.correction" or (
        key == "channel.per_stance" and not channel_of(spec).pooled
    )
    if audit and not any(moved):
        return "where evidence moves nobody"
    if key == "belief.topics_per_utterance" and len(settings.discussed) == 1:
        return "with one topic"
    return None
