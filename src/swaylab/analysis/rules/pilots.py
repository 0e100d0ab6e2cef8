"""From a results folder to its learners: one for each kind of agent and each form of topic."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.findings import lineage
from swaylab.analysis.measures.seeds import seeding
from swaylab.analysis.rules.choosing import ChoiceLearner
from swaylab.analysis.rules.learner import Learner
from swaylab.analysis.rules.stepping import StepLearner
from swaylab.analysis.rules.traces import Trace, traces
from swaylab.analysis.section import grouped
from swaylab.numerics.arrays import Flags
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.minds.named import judged
from swaylab.spec.keys import label, leaves
from swaylab.spec.schema import Imported, Settings
from swaylab.spec.topics import Dimension

Voice = tuple[tuple[str, str], ...]  # study keys, with the labels of their values
_SEATING = {"count", "opinion", "jitter", "confederate", "generator", "prompts", "attractor"}
_OF_THE_CHANNEL = {"kind", "temperature", "language", "judge", "appraiser"}


class Part(NamedTuple):
    """The agents of one group in one trace."""

    entry: Entry
    group: str
    voice: Voice
    trace: Trace

    @property
    def members(self) -> Flags:
        """Among all the run's agents."""
        return self.trace.run.phases[0].agents.having("group", self.group)


def voice_of(settings: Settings, name: str) -> Voice:
    """All that decides how a group's agents answer, apart from whom they hear and their topic."""
    group = settings.groups.get(name)
    channel = settings.channel
    keys: dict[str, Any] = {"channel": channel.model_dump(include=_OF_THE_CHANNEL)}
    if group is not None:
        keys["the group"] = group.model_dump(exclude=_SEATING)
    if channel_of(channel).worded:
        keys["channel"]["generator"] = (group and group.generator) or channel.generator
        keys["prompts"] = {role: text for role, (_, text) in settings.prompts_of(name).items()}
        keys["prompts"]["judge"] = settings.prompts.get("judge")
        keys["context"] = settings.context.model_dump()
        keys["agents.persona"] = settings.survey and settings.survey.persona
        keys["a starting view"] = bool(settings.agents or (group and group.opinion is not None))
        tables = settings.exposures.values()
        keys |= {key: each[key] for each in tables for key in ("payoff", "together") if key in each}
        asked = [q for q in settings.questions.values() if q.opinion and q.group in (None, name)]
        keys["the opinion's question"] = [q.model_dump(exclude={"rounds", "group"}) for q in asked]
    return tuple((key, label(value)) for key, value in leaves(keys))


def form_of(rows: Sequence[Dimension]) -> Hashable:
    """What topics must share to have one rule."""
    return rows[0].estimate, tuple(row.option for row in rows)


def parts_of(journal: Journal, left_out: Counter[str], by: str | None = None) -> Iterator[Part]:
    """Of every run that can be learnt from. The reasons against the others are counted."""
    seed_of = seeding(journal)
    for entry in journal.entries():
        reasons = {
            "there is no second round": journal.played(entry.run) < 2,
            "a fork changes the rules midway": len(entry.phases) > 1,
            "the sides are swapped": entry.control == "swapped",
        }
        why = next((reason for reason, holds in reasons.items() if holds), None)
        if why:
            left_out[why] += 1
            continue
        run = journal.load(entry)
        settings = entry.settings
        for trace in traces(journal, run, seed_of(entry), by):
            for group in dict.fromkeys(kind["group"] for kind in run.phases[0].agents.kinds):
                voice = (("model", settings.channel.generator), ("condition", entry.condition))
                yield Part(
                    entry, group, voice if settings.imported else voice_of(settings, group), trace
                )


def learner_of(
    journal: Journal, parts: Sequence[Part], among: Callable[[Part], Flags] | None = None
) -> Learner:
    """Of these parts' agents, or of those who are also `among` some."""
    chosen = []
    for same in grouped(parts, lambda part: id(part.trace)).values():
        members = np.any([part.members for part in same], axis=0)
        chosen.append(same[0].trace.of(members & among(same[0]) if among else members))
    if chosen[0].rows[0].option:
        return ChoiceLearner(chosen)
    first = parts[0]
    settings = first.entry.settings
    scored = judged(first.trace.run.phases[0].agents)[first.members].any()
    worded = channel_of(settings.channel).worded
    by_a_model = bool(scored) and worded and settings.imported is not Imported.SCORES
    return StepLearner(chosen, lineage.own_scale(journal), by_a_model)
