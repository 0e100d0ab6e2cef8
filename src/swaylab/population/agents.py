"""The agents that a study describes, from its groups or from a table."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.files.table import heading, identifier, lookalikes, read_table
from swaylab.minds.registry import MINDS, mind_named
from swaylab.store.records import Agents
from swaylab.study.schema import TRAIT_LIMITS, Group

TRAITS = list(dict.fromkeys(name for mind in MINDS.values() for name in mind.defaults(None)))
_FOR_ALL_TOPICS = ("self_weight",)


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
            stream = chance.stream(seed, key, group, "" if key in _FOR_ALL_TOPICS else topic)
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


def from_table(path: Path, topics: Sequence[str], own: Collection[str] = ()) -> Agents:
    """Columns such as `opinion.transit` and `kappa.transit` give a value for one topic."""
    table = read_table(path, ["id"], {"agent": "id", "agent_id": "id", "κ": "kappa"})
    ids = [identifier(cell) for cell in table.words("id", required=True)]
    first: dict[str, int] = {}
    for row, agent in enumerate(ids):
        if first.setdefault(agent, row) != row:
            raise table.error(row, f"id {agent!r} is listed twice.")

    def column(key: str, topic: str) -> str:
        name = f"{key}.{heading(topic)}"
        return name if name in table.columns else key

    if absent := [topic for topic in topics if column("opinion", topic) not in table.columns]:
        raise InputError(
            f"{path} needs a column `opinion` or `opinion.{absent[0]}`, "
            f"but has: {', '.join(table.columns)}."
        )
    prior = np.array([table.numbers(column("opinion", t), 0, 1, required=True) for t in topics])
    minds = [mind.lower() or Group().mind for mind in table.words("mind")]
    for row, mind in enumerate(minds):
        if mind not in MINDS and mind not in own:
            raise table.error(row, f"mind must be {', '.join([*MINDS, *own])}, not {mind!r}.")
    notes, traits = list(table.notes), {}
    for key in TRAITS:
        names = [key if key in _FOR_ALL_TOPICS else column(key, topic) for topic in topics]
        defaults = {mind: mind_named(mind).defaults(None).get(key, np.nan) for mind in set(minds)}
        default = np.array([defaults[mind] for mind in minds])
        if np.isnan(default).all():
            continue
        given = np.array([table.numbers(name, 0, TRAIT_LIMITS[key]) for name in names])
        traits[key] = np.where(np.isnan(given + default), default, given)
        unset = np.isnan(given).any(axis=0) & ~np.isnan(default)
        for value, number in zip(*np.unique(default[unset], return_counts=True), strict=True):
            notes.append(f"{number:,} agents in {path.name} have no {key}, and take {value:g}.")
        if idle := np.count_nonzero(~np.isnan(given).all(axis=0) & np.isnan(default)):
            notes.append(f"{idle:,} agents in {path.name} have a {key} that their mind ignores.")
    known = ("id", "opinion", "persona", "group", "mind", *traits)
    if unused := [name for name in table.columns if name.partition(".")[0] not in known]:
        notes.append(f"These columns of {path.name} are not used: {', '.join(unused)}.")
    groups = [identifier(group) or "agents" for group in table.words("group")]
    notes += lookalikes(dict.fromkeys(groups))
    codes: dict[tuple[str, str, str], int] = {}
    described = zip(groups, minds, table.words("persona"), strict=True)
    kind = np.array([codes.setdefault(each, len(codes)) for each in described], np.int32)
    return Agents(prior, traits, kind, [kind_of(*each) for each in codes], ids, notes)
