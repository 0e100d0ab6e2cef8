"""The agents that a study describes, from its groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.minds.registry import MINDS, mind_named
from swaylab.store.records import Agents
from swaylab.study.schema import Group

TRAITS = list(dict.fromkeys(name for mind in MINDS.values() for name in mind.defaults(None)))
FOR_ALL_TOPICS = ("self_weight",)


def kind_of(group: str, mind: str, persona: str, **more: str | None) -> dict[str, Any]:
    return {
        "group": group,
        "mind": mind,
        "persona": persona,
        "character": None,
        "generator": None,
    } | more


def from_groups(
    groups: Mapping[str, Group], topics: Sequence[str], counts: Sequence[int], seed: int
) -> Agents:
    def values(spec: Any, count: int, key: str, group: str, topic: str) -> Floats:
        if isinstance(spec, dict) and "choices" not in spec:
            spec = spec[topic]
        if isinstance(spec, dict):
            stream = chance.stream(seed, key, group, "" if key in FOR_ALL_TOPICS else topic)
            draws = chance.uniform(stream, count)
            picks = chance.choose(draws, len(spec["choices"]), spec.get("probabilities"))
            return np.array(spec["choices"])[picks]
        if isinstance(spec, list):
            return np.linspace(spec[0], spec[1], count) if count != 1 else np.array([sum(spec) / 2])
        return np.full(count, float(spec))

    shape, first = (len(topics), sum(counts)), 0
    prior, traits, kinds = np.empty(shape), dict[str, Floats](), []
    for (name, group), count in zip(groups.items(), counts, strict=True):
        members, first = slice(first, first + count), first + count
        for row, topic in enumerate(topics):
            start = values(group.opinion, count, "opinion", name, topic)
            if group.jitter:
                draws = chance.uniform(chance.stream(seed, "jitter", name, topic), count)
                start += group.jitter * (2 * draws - 1)
            prior[row, members] = np.clip(start, 0, 1)
            for key, default in mind_named(group.mind).defaults(group.character).items():
                spec = default if getattr(group, key) is None else getattr(group, key)
                column = traits.setdefault(key, np.full(shape, np.nan))
                column[row, members] = values(spec, count, key, name, topic)
        more = {"character": group.character, "generator": group.generator}
        kinds.append(kind_of(name, group.mind, group.persona, **more))
    return Agents(prior, traits, np.repeat(np.arange(len(kinds), dtype=np.int32), counts), kinds)
