"""What is known in advance about keys that a study states and that its runs do not read.

A key that belongs to a channel, network or agent type that is not in use gets a warning, because
`--set channel.kind=exact` and similar changes leave such keys behind. `no_effect.py` refuses the
settings that a study compares, or pays for, without effect.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from swaylab.sim.agents.interview import idle_questions, keys_read_by_questions
from swaylab.sim.channels.base import channel_of
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.worlds.base import world_of
from swaylab.spec import keys
from swaylab.spec.model_schema import CONVERSING, DEFAULT_EMBEDDER
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import NETWORK_KEYS, Settings
from swaylab.spec.templates import OF_AN_AGENT

_BY_CHANNEL: tuple[str, ...] = ("channel.", "prompts.", "context.", "models")
_BY_CHANNEL += ("belief.topics_per_utterance", "conversation.redrafts")
_FOR_EVIDENCE = (
    *("channel.correction", "channel.calibration", "channel.profile", "channel.per_stance"),
    *("channel.self_report", "belief.topics_per_utterance"),
    *("prompts.appraiser", "prompts.self_report", "conversation.redrafts"),
)
_FOR_OPINIONS = (*_FOR_EVIDENCE, "channel.appraiser", "channel.judge", "prompts.judge")
# These keys act through an audit of real models, which a dry play cannot follow.
_OF_SAMPLING = (
    "channel.correction",
    "channel.calibration",
    "channel.profile",
    "channel.per_stance",
)
# Turning off what would not happen anyway is no mistake, so these values get no warning.
_OFF = {"channel.correction": "none", "channel.redrafts": 0}


class Population(NamedTuple):
    """A Population is the settings of some runs, with the names of their agent types."""

    settings: Settings
    minds: Collection[str]


class PromptedKey(NamedTuple):
    """A PromptedKey is a key that reaches LLM agents only through a placeholder in a prompt."""

    key: str
    group: str | None  # whose prompts must hold the placeholder; None stands for any group
    placeholder: str
    alternative: str = ""  # another placeholder that also shows the key

    def is_shown(self, sent: Mapping[str, Mapping[str, set[str]]]) -> bool:
        """Return whether a prompt shows the key. `sent` has placeholders by group and template."""
        about_partners = self.alternative.startswith("partner.")
        for group, templates in sent.items():
            for template, names in templates.items():
                own = self.group in (None, group)
                if self.key == template:  # notes that only the next notes use come to nothing
                    continue
                if own and self.placeholder in names:
                    return True
                if (own or about_partners) and self.alternative in names:
                    return True
        return False

    def was_due(self, sent: Mapping[str, Mapping[str, set[str]]]) -> bool:
        """Return whether the agents got past their opening, which lacks most placeholders."""
        own = (templates for group, templates in sent.items() if self.group in (None, group))
        return any(key.endswith(("revision", "act")) for templates in own for key in templates)


def prompted_keys(settings: Settings) -> list[PromptedKey]:
    """Return the stated keys that reach LLM agents only through placeholders."""
    found = []
    groups = {name: group for name, group in settings.groups.items() if group.count != 0}
    llm_groups = [name for name, group in groups.items() if mind_named(group.mind).is_llm()]
    world = world_of(settings)
    read_by_world = world.reads if world else ()
    for name in llm_groups:
        group = groups[name]
        # With context.words = 0, a starting answer is said as it is and needs no prompt.
        told = group.opinion is not None and settings.context.words and not settings.agents
        stated: dict[str, tuple[Any, ...]] = {
            "memory": (group.params.memory not in (0, 1), "history"),
            "persona": (group.persona, "persona", "partner.persona"),
            "opinion": (told, "stance"),
            "self_weight": (group.params.self_weight is not None, "weights", "character"),
            "character": (group.params.character, "character", "weights"),
        }
        found += [
            PromptedKey(f"groups.{name}.{key}", name, *placeholders)
            for key, (given, *placeholders) in stated.items()
            if given and key not in read_by_world
        ]
        if "reflect" in settings.prompts_of(name):
            found.append(PromptedKey(settings.prompts_of(name)["reflect"][0], name, "notes"))
    only_llm_agents = len(llm_groups) == len(groups)
    persona = only_llm_agents and settings.survey and settings.survey.persona
    persona = None if "persona" in read_by_world else persona
    payoff = any(table.get("payoff") for table in settings.exposures.values())
    shared: dict[str, tuple[Any, ...]] = {
        "context.weighted": (settings.context.weighted, "weights", "character"),
        "agents.persona": (persona, "persona", "partner.persona"),
        "meetings.payoff": (payoff, "history", "score"),
    }
    for place, topic in enumerate(settings.topics):
        shared[f"topics.{place}.question"] = (
            topic in settings.discussed and topic.question,
            "question",
        )
    return found + [
        PromptedKey(key, None, *placeholders)
        for key, (given, *placeholders) in shared.items()
        if given and llm_groups
    ]


def idle_keys(population: Population) -> dict[str, str | None]:
    """Return the keys that exposures, agent types or a world may ignore, each with why or None."""
    settings, minds = population
    found = [exposure.idle(settings) for exposure in exposures_of(settings).values()]
    found += [mind_named(name).idle(settings) for name in minds]
    if settings.world and (world := world_of(settings)) and world.name:
        table = {world.name: world.params_in(settings).model_dump(exclude_defaults=True)}
        stated = dict(keys.leaves(table))
        found.append({key: why for key, why in world.idle(settings).items() if key in stated})
    reasons = {key: why for each in found for key, why in each.items()}
    if any(link.strength for link in settings.links) and len(settings.discussed) > 1:
        moved = any("links" in mind_named(name).reads for name in minds)
        reasons["links"] = None if moved else why_unused("links", population)
    return reasons


def sampling_settings(population: Population) -> dict[str, Any]:
    """Return the values of the keys that steer an audit, where the run reads those keys."""
    values = population.settings.model_dump(include={"channel"})
    return {
        key: keys.look_up(values, key) for key in _OF_SAMPLING if not why_unused(key, population)
    }


def unused_keys(every: Iterable[Population], defaults: Mapping[str, Any] = {}) -> list[str]:
    """Return warnings about the keys that no run reads, one warning for each reason.

    Args:
        every: The settings and agent types of each of the study's conditions.
        defaults: A results folder's own defaults, which the study did not state.
    """
    reasons: dict[str, str | None] = {}
    for population in every:
        stated = _stated(population.settings, {**defaults, **_OFF})
        found = {key: why_unused(key, population) for key in stated}
        found |= {key: found.get(key) or why for key, why in idle_keys(population).items()}
        found |= _unasked(population) | _unsent(population.settings)
        for key, reason in found.items():
            if reasons.get(key, "unseen") is not None:
                reasons[key] = reason
    return [
        f"{', '.join(named)} {'has' if len(named) == 1 else 'have'} no effect {reason}."
        for reason in dict.fromkeys(filter(None, reasons.values()))
        for named in [[key for key in reasons if reasons[key] == reason]]
    ]


def _with_channel(settings: Settings) -> str:
    """Return words that complete "KEY has no effect ..." for a key that the channel ignores."""
    dry_run = " (a dry run)" if settings.channel.simulated else ""
    return f"on the {settings.channel.kind} channel with these settings{dry_run}"


def _unsent(settings: Settings) -> dict[str, str | None]:
    """Return LLM agents' templates and memories, each with why no model gets it, or None."""
    groups = [
        name
        for name, group in settings.groups.items()
        if group.count != 0 and mind_named(group.mind).is_llm()
    ]
    sent = [key for name in groups for key, _ in settings.prompts_of(name).values()]
    if settings.channel.simulated:
        memories = (each.key for each in prompted_keys(settings) if each.key.endswith(".memory"))
        own = (key for key in (*memories, *sent) if key.startswith("groups."))
        return dict.fromkeys(own, _with_channel(settings))
    world = world_of(settings)
    if world and not world.can_talk(settings):
        for_talk = [key for key in sent if key.endswith(("opening", "revision"))]
        for_talk += ["context.words"] * (
            "words" in settings.context.model_dump(exclude_defaults=True)
        )
        if for_talk:
            return dict.fromkeys(for_talk, "because nobody talks in this world without [meetings]")
    shared = (f"prompts.{role}" for role in OF_AN_AGENT if role in settings.prompts)
    replaced = (key for key in shared if groups and key not in sent and not settings.agents)
    return dict.fromkeys(replaced, "because every group has its own prompt")


def _unasked(population: Population) -> dict[str, str | None]:
    """Return each question's keys, with why the key has no effect, or None."""
    settings, minds = population
    asks = channel_of(settings.channel).speaks_each_round()
    has_llm_agents = any(mind_named(mind).is_llm() for mind in minds)
    return idle_questions(settings, None if asks else _with_channel(settings), has_llm_agents)


def _stated(settings: Settings, unstated: Mapping[str, Any]) -> Iterator[str]:
    """Yield the keys whose values are neither the default nor the value in `unstated`."""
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


def why_unused(key: str, population: Population) -> str | None:
    """Return words that complete "KEY has no effect ...", or None if the key may be read."""
    settings, minds = population
    table, _, rest = key.partition(".")
    spec = settings.channel
    network = settings.network.kind
    if table == "network":
        if rest.partition(".")[0] in (*NETWORK_KEYS[network], "shuffle"):
            return None
        return f"on a network of the kind {network}" if network else "on a network from a file"
    if settings.topicless and key in _FOR_OPINIONS and key not in keys_read_by_questions(settings):
        return "without a topic, because nobody's opinion is read"
    key = "channel.generator" if table == "groups" else key
    if key.startswith(_BY_CHANNEL) and not {key, table} & channel_of(spec).reads(spec):
        return _with_channel(settings)
    if table == "models":
        named = {spec.generator, spec.appraiser, spec.judge, spec.reader, DEFAULT_EMBEDDER}
        named |= {group.generator for group in settings.groups.values()}
        return None if rest.strip('"') in named else "because the study uses that model for nothing"
    argued = settings.argued
    if not argued and key in ("channel.reader", "conversation.known", "conversation.repetition"):
        return "without arguments"
    if not argued and key == "conversation" and all(mind_named(name).is_llm() for name in minds):
        return "on LLM agents, who answer one another anyway"
    if key in keys_read_by_questions(settings):
        return None
    readers = [name for name, mind in MINDS.items() if key in mind.reads]
    if readers and not set(readers) & set(minds):
        return f"without {' or '.join(readers)} agents"
    if key == "links" and (others := [name for name in minds if name not in readers]):
        return f"on {' or '.join(others)} agents"
    if all(mind_named(name).is_llm() for name in minds) and (
        key in _FOR_EVIDENCE or (key == "channel.appraiser" and spec.judge)
    ):
        return "because all the agents are LLM agents, who hear the messages themselves"
    moved = (mind_named(name).is_moved_by_evidence() for name in minds)
    audit = key == "channel.correction" or (
        key == "channel.per_stance" and not channel_of(spec).draws_from_pool()
    )
    if audit and not any(moved):
        return "because no agent is moved by the scores of messages"
    if key == "belief.topics_per_utterance" and len(settings.discussed) == 1:
        return "with one topic"
    return None
