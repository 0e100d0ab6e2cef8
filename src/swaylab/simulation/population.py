"""The agents that a study describes, from its groups or from a table."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.dynamics import chance
from swaylab.dynamics.arrays import Floats
from swaylab.errors import InputError
from swaylab.files.table import heading, identifier, lookalikes, read_table
from swaylab.store.records import Agents
from swaylab.study.schema import Group, Settings

SELF_WEIGHTS = {"self-confident": 0.8, "open-minded": 0.6}
DEFAULT_KAPPA = Group().kappa


def kind_of(group: str, mind: str, persona: str, **more: str | None) -> dict[str, Any]:
    return {
        "group": group,
        "mind": mind,
        "persona": persona,
        "character": None,
        "generator": None,
    } | more


def from_groups(settings: Settings, counts: list[int], seed: int) -> Agents:
    def values(spec: Any, name: str, count: int, key: str, topic: str = "") -> Floats:
        if isinstance(spec, dict) and "choices" not in spec:
            spec = spec[topic]
        if isinstance(spec, dict):
            draws = chance.uniform(chance.stream(seed, key, name, topic), count)
            picks = chance.choose(draws, len(spec["choices"]), spec.get("probabilities"))
            return np.array(spec["choices"])[picks]
        if isinstance(spec, list):
            return np.linspace(spec[0], spec[1], count) if count != 1 else np.array([sum(spec) / 2])
        return np.full(count, float(spec))

    prior, kappa, self_weight, kinds = [], [], [], []
    topics = [topic.name for topic in settings.held]
    for (name, group), count in zip(settings.groups.items(), counts, strict=True):
        start = np.array([values(group.opinion, name, count, "opinion", t) for t in topics])
        for row, topic in zip(start, topics, strict=True) if group.jitter else ():
            row += group.jitter * (
                2 * chance.uniform(chance.stream(seed, "jitter", name, topic), count) - 1
            )
        prior.append(np.clip(start, 0, 1))
        stubborn = math.inf if group.mind == "context" else group.kappa
        kappa.append(np.array([values(stubborn, name, count, "kappa", t) for t in topics]))
        own = group.self_weight
        if own is None:
            own = (
                SELF_WEIGHTS[group.character or "open-minded"]
                if group.mind == "context"
                else math.nan
            )
        self_weight.append(values(own, name, count, "self_weight"))
        kinds.append(
            kind_of(
                name,
                group.mind,
                group.persona,
                character=group.character,
                generator=group.generator,
            )
        )
    kind = np.repeat(np.arange(len(kinds), dtype=np.int32), counts)
    return Agents(np.hstack(prior), np.hstack(kappa), np.concatenate(self_weight), kind, kinds)


def from_table(path: Path, topics: tuple[str, ...]) -> Agents:
    """Columns such as `opinion.transit` and `kappa.transit` give a value for one topic."""
    table = read_table(path, ["id"], {"agent": "id", "agent_id": "id", "κ": "kappa"})
    ids = [identifier(cell) for cell in table.words("id", required=True)]
    first: dict[str, int] = {}
    for row, agent in enumerate(ids):
        if first.setdefault(agent, row) != row:
            raise table.error(row, f"id {agent!r} is listed twice.")

    def column(key: str, topic: str) -> str:
        own = f"{key}.{heading(topic)}"
        return own if own in table.columns else key

    if absent := [topic for topic in topics if column("opinion", topic) not in table.columns]:
        raise InputError(
            f"{path} needs a column `opinion` or `opinion.{absent[0]}`, "
            f"but has: {', '.join(table.columns)}."
        )
    prior = np.array([table.numbers(column("opinion", t), 0, 1, required=True) for t in topics])
    kappa = np.array([table.numbers(column("kappa", t), 0, math.inf) for t in topics])
    self_weight = table.numbers("self_weight", 0, 1)
    minds = [mind.lower() or "belief" for mind in table.words("mind")]
    for row, mind in enumerate(minds):
        if mind not in ("belief", "context"):
            raise table.error(row, f"mind must be belief or context, not {mind!r}.")
    context = np.array(minds) == "context"
    notes = list(table.notes)
    if unset := np.count_nonzero(np.isnan(kappa).any(axis=0) & ~context):
        notes.append(f"{unset:,} agents in {path.name} have no kappa, and take {DEFAULT_KAPPA:g}.")
    known = ("id", "opinion", "kappa", "persona", "group", "mind", "self_weight")
    if unused := [name for name in table.columns if name.partition(".")[0] not in known]:
        notes.append(f"These columns of {path.name} are not used: {', '.join(unused)}.")
    kappa = np.where(context, math.inf, np.where(np.isnan(kappa), DEFAULT_KAPPA, kappa))
    self_weight = np.where(
        context, np.nan_to_num(self_weight, nan=SELF_WEIGHTS["open-minded"]), math.nan
    )
    groups = [identifier(group) or "agents" for group in table.words("group")]
    notes += lookalikes(dict.fromkeys(groups))
    codes: dict[tuple[str, str, str], int] = {}
    described = zip(groups, minds, table.words("persona"), strict=True)
    kind = np.array([codes.setdefault(each, len(codes)) for each in described], np.int32)
    return Agents(prior, kappa, self_weight, kind, [kind_of(*each) for each in codes], ids, notes)
