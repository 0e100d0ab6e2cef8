"""Sorting the agents of a results folder into kinds, so that agents of one kind share one fit."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.fitting.choice_rule import ChoiceLearner
from swaylab.analysis.fitting.learner import Learner
from swaylab.analysis.fitting.step_rule import StepLearner
from swaylab.analysis.fitting.traces import Trace, traces
from swaylab.analysis.measures.outcomes import seeding
from swaylab.analysis.section import grouped, joined, shortened
from swaylab.analysis.units import own_scale
from swaylab.numerics.arrays import Flags
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.agents.interview import opinion_questions
from swaylab.sim.channels.base import channel_of
from swaylab.sim.minds.numeric import mind_named, rules_of
from swaylab.spec.keys import label, leaves
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Imported, Settings
from swaylab.spec.topics import Dimension

# A voice is everything that decides how a group answers, as pairs of a study key and its value.
Voice = tuple[tuple[str, str], ...]
# These keys of a group do not change how its agents answer, or enter the voice in another form.
_NOT_VOICE = {"count", "opinion", "jitter", "confederate", "generator", "prompts", "attractor"}
_OF_THE_CHANNEL = {"kind", "temperature", "language", "judge", "appraiser"}


class Part(NamedTuple):
    """A Part is the agents of one group in one trace."""

    entry: Entry
    group: str
    voice: Voice
    trace: Trace
    only: Flags | bool = True  # narrows the group to some of the run's agents

    @property
    def members(self) -> Flags:
        """Which of all the run's agents belong to this part."""
        return self.trace.run.phases[0].agents.having("group", self.group) & self.only

    @property
    def generator(self) -> str:
        """The name of the model that spoke for these agents, or of what stood in for a model."""
        settings = self.entry.settings
        stand_in = channel_of(settings.channel).stand_in(settings.channel)
        kinds = self.trace.run.phases[0].agents.kinds
        own = next(kind["generator"] for kind in kinds if kind["group"] == self.group)
        return stand_in.name if stand_in else own or settings.channel.generator


def voice_of(settings: Settings, name: str) -> Voice:
    """Return all that decides how a group answers, apart from its topic and whom it hears."""
    group = settings.groups.get(name)
    channel = settings.channel
    keys: dict[str, Any] = {"channel": channel.model_dump(include=_OF_THE_CHANNEL)}
    if group is not None:
        keys["the group"] = group.model_dump(exclude=_NOT_VOICE)
    if channel_of(channel).uses_models():
        keys["channel"]["generator"] = (group and group.generator) or channel.generator
        keys["prompts"] = {role: text for role, (_, text) in settings.prompts_of(name).items()}
        keys["prompts"]["judge"] = settings.prompts.get("judge")
        keys["phrases"] = settings.phrases
        keys["context"] = settings.context.model_dump()
        keys["agents.persona"] = settings.survey and settings.survey.persona
        keys["a starting view"] = bool(settings.agents or (group and group.opinion is not None))
        tables = settings.exposures.values()
        of_meetings = ("payoff", "together", "turns")
        keys |= {key: each[key] for each in tables for key in of_meetings if key in each}
        asked = [q for q in opinion_questions(settings).values() if q.group in (None, name)]
        keys["the opinion's question"] = [q.model_dump(exclude={"rounds", "group"}) for q in asked]
    return tuple((key, label(value)) for key, value in leaves(keys))


def form_of(rows: Sequence[Dimension]) -> Hashable:
    """Return what topics must share to be fitted together: their options, or being estimates."""
    return rows[0].estimate, tuple(row.option for row in rows)


def has_unknown_rule(settings: Settings) -> bool:
    """Return whether any agent is a person, an LLM agent, or follows a random or a user's rule."""
    minds = [group.mind for group in settings.groups.values()]
    spoken = channel_of(settings.channel).uses_models() and any(
        mind_named(each).is_llm() for each in minds
    )
    return bool(spoken or rules_of(settings) or not all(map(MINDS.built_in, minds)))


def _speaks_only_in_a_world(settings: Settings) -> bool:
    """Return whether a model writes for LLM agents, and only a world says when they speak."""
    llm_agents = any(mind_named(group.mind).is_llm() for group in settings.groups.values())
    spoken = llm_agents and channel_of(settings.channel).uses_models()
    return bool(spoken and settings.world and not settings.exposed)


def parts_of(journal: Journal, left_out: Counter[str]) -> Iterator[Part]:
    """Yield the parts of every run that can be fitted, and count why other runs are left out."""
    seed_of = seeding(journal)
    entries = journal.entries()
    # Imported conditions are fitted apart, unless each is only the name of one run.
    replicated = len({entry.condition for entry in entries}) < len(entries)
    for entry in entries:
        reasons = {
            "there is no second round": journal.played(entry.run) < 2,
            "a fork changes the rules midway": len(entry.phases) > 1,
            "the sides are swapped": entry.control == "swapped",
            "the agents of a random control choose at random": entry.control == "random",
            "the study has no topic, and so no opinions": entry.settings.topicless,
            f"in [{entry.settings.world}], LLM agents state no opinion round by round": (
                _speaks_only_in_a_world(entry.settings)
            ),
        }
        why = next((reason for reason, holds in reasons.items() if holds), None)
        if why:
            left_out[why] += 1
            continue
        run = journal.load(entry)
        settings = entry.settings
        condition = entry.condition if replicated else ""
        of_import = (("model", settings.channel.generator), ("condition", condition))
        groups = dict.fromkeys(kind["group"] for kind in run.phases[0].agents.kinds)
        voices = {
            name: of_import if settings.imported else voice_of(settings, name) for name in groups
        }
        for trace in traces(journal, run, seed_of(entry)):
            yield from (Part(entry, name, voice, trace) for name, voice in voices.items())


def traces_of(parts: Sequence[Part]) -> list[Trace]:
    """Return each trace of some parts once, with only the members of those parts to explain."""
    return [
        same[0].trace.of(np.any([part.members for part in same], axis=0))
        for same in grouped(parts, lambda part: id(part.trace)).values()
    ]


def names_of(kinds: Sequence[Sequence[Part]]) -> list[str]:
    """Return a name for each set of parts, from what sets it apart. A lone set has no name."""
    every = [part for same in kinds for part in same]
    facets = (
        lambda part: part.generator,
        lambda part: part.group,
        lambda part: shortened(part.entry.condition),
        lambda part: part.trace.topic,
    )
    totals = [len(set(map(facet, every))) for facet in facets]
    # Where every condition is a pair of a swept key and a topic, the key's value is the name.
    swept = [_shared_values(same) for same in kinds]
    names = []
    for same, values in zip(kinds, swept, strict=True):
        found = [list(dict.fromkeys(map(facet, same))) for facet in facets]
        words = [
            joined(ours)
            for ours, total in zip(found, totals, strict=True)
            if len(ours) < min(total, 4)
        ]
        for key, value in values.items():
            differs = any(other.get(key) != value for other in swept)
            if differs and value not in " ".join(words):
                words.append(shortened(f"{key}={value}"))
        names.append(" · ".join(filter(None, words)) if len(kinds) > 1 else "")
    repeated = {name for name, times in Counter(names).items() if times > 1}
    return [
        f"{name} (from run {same[0].entry.run})".strip() if name in repeated else name
        for name, same in zip(names, kinds, strict=True)
    ]


def _shared_values(parts: Sequence[Part]) -> dict[str, str]:
    """Return the swept keys that have one value in all of these parts."""
    each = [{key: label(value) for key, value in part.entry.values.items()} for part in parts]
    return {k: v for k, v in each[0].items() if all(other.get(k) == v for other in each)}


def learner_of(journal: Journal, parts: Sequence[Part]) -> Learner:
    """Return the learner of the rule that the agents of these parts followed."""
    chosen = traces_of(parts)
    if chosen[0].rows[0].option:
        return ChoiceLearner(chosen)
    first = parts[0]
    settings = first.entry.settings
    scored = first.trace.run.phases[0].agents.llm_agents[first.members].any()
    worded = channel_of(settings.channel).uses_models()
    by_a_model = bool(scored) and worded and settings.imported is not Imported.SCORES
    return StepLearner(chosen, own_scale(journal), by_a_model)
