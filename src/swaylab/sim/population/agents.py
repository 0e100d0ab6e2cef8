"""Building agents, with their starting opinions and traits, from a study's groups."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.roster import Agents
from swaylab.spec.checks import opinions_of
from swaylab.spec.registry import traits_of
from swaylab.spec.schema import DEFAULT_OPINION, Group
from swaylab.spec.topics import Topic, blocks, rows_of

_FAVOURED = 0.7


def kind_of(group: str, mind: str, persona: str, **more: Any) -> dict[str, Any]:
    """Return a kind of agent: the description that some agents have in common.

    Args:
        group: The name of the agents' group.
        mind: The name of the agent type.
        persona: The agents' persona, or an empty text.
        more: Further entries, such as `generator`, which replace the defaults.
    """
    return {
        "group": group,
        "mind": mind,
        "persona": persona,
        "character": None,
        "generator": None,
        "weighted": False,  # whether it was given a self-weight or a character
    } | more


def described(group: Group) -> dict[str, Any]:
    """Return the entries that a group adds to the kind of its agents."""
    shared = {
        "generator": group.generator,
        "confederate": bool(group.confederate),
        "has_view": group.opinion is not None,
    }
    return shared | mind_named(group.mind).described(group.params)


def softened(votes: Floats) -> Floats:
    """Return an argument agent's shares for a vote, since a share of 0 or 1 could never move."""
    return votes * _FAVOURED + (1 - votes) * (1 - _FAVOURED) / (len(votes) - 1)


def from_groups(
    groups: Mapping[str, Group],
    topics: Sequence[Topic],
    counts: Sequence[int],
    seed: int,
    dealt: bool = False,
) -> Agents:
    """Return the agents of some groups, one group after another.

    Args:
        groups: The groups, by name.
        topics: The topics on which the agents hold opinions.
        counts: The size of each group.
        seed: The run's seed.
        dealt: Whether each range of values is dealt out at random. Otherwise a range rises with the
            agent's number. The first topic's opinions always rise, since seating the agents
            shuffles those opinions.
    """

    for_all_topics = {
        name
        for group in groups.values()
        for name, limits in traits_of(mind_named(group.mind).Params).items()
        if not limits.by_topic
    }

    def values(spec: Any, count: int, key: str, group: str, topic: str) -> Floats:
        """Return one key's value for each agent of a group: fixed, from a range, or drawn."""
        if isinstance(spec, dict) and "choices" not in spec:
            spec = spec[topic]
        stream = rng.stream(seed, key, group, "" if key in for_all_topics else topic)
        if isinstance(spec, dict):
            draws = rng.uniform(stream, count)
            picks = rng.choose(draws, len(spec["choices"]), spec.get("probabilities"))
            return np.array(spec["choices"])[picks]
        if isinstance(spec, list):
            low, high = spec
            spread = np.linspace(low, high, count) if count != 1 else np.array([(low + high) / 2])
            if not dealt or (key, topic) == ("opinion", topics[0].name):
                return spread
            return spread[rng.permutation(stream, count)]
        return np.full(count, float(spec))

    def starts(name: str, group: Group, count: int, topic: Topic) -> Floats:
        """Return a group's starting opinions on a topic, with the shape (rows, agents)."""

        def jittered(start: Floats, row: str) -> Floats:
            draws = rng.uniform(rng.stream(seed, "jitter", name, row), count)
            return np.clip(start + group.jitter * (2 * draws - 1), 0, 1)

        view = opinions_of(group, topics)[topic.name]
        rows = topic.rows
        if not topic.form.bounded:
            guesses = values(view, count, "opinion", name, topic.name)
            draws = rng.uniform(rng.stream(seed, "jitter", name, topic.name), count)
            if view == DEFAULT_OPINION:  # for a dry run: from half the truth to twice it
                return (topic.truth or 1) * 2.0 ** (2 * draws[None] - 1)
            return guesses[None] * (1 + group.jitter * (2 * draws - 1))
        if isinstance(view, str) or (isinstance(view, dict) and "choices" not in view):
            given = topic.shares(view)
            if isinstance(view, str) and mind_named(group.mind).weighs_arguments():
                given = softened(np.array(given)).tolist()
            view = given if rows[0].many else given[0]
        if not rows[0].many:
            first = jittered(values(view, count, "opinion", name, topic.name), topic.name)
            return np.array([first, 1 - first][: len(rows)])
        if view == DEFAULT_OPINION:  # every split is as likely as any other
            keys = (rng.stream(seed, "opinion", name, row.name) for row in rows)
            shares = -np.log([rng.uniform(key, count) for key in keys])
        else:
            shares = np.array(
                [jittered(np.array(x), row.name) for x, row in zip(view, rows, strict=True)]
            )
            shares = np.where(shares.any(axis=0), shares, np.array(view)[:, None])
        return shares / shares.sum(axis=0)

    shape = (len(rows_of(topics)), sum(counts))
    first = 0
    prior = np.empty(shape)
    traits = dict[str, Floats]()
    kinds = []
    for (name, group), count in zip(groups.items(), counts, strict=True):
        members = slice(first, first + count)
        first = first + count
        for rows, topic in zip(blocks(rows_of(topics)), topics, strict=True):
            prior[rows, members] = starts(name, group, count, topic)
            given = mind_named(group.mind).traits(group.params)
            given |= {"conformity": group.conformity} if group.conformity else {}
            for key, spec in given.items():
                column = traits.setdefault(key, np.full(shape, np.nan))
                column[rows, members] = values(spec, count, key, name, topic.name)
        kinds.append(kind_of(name, group.mind, group.persona, **described(group)))
    return Agents(prior, traits, np.repeat(np.arange(len(kinds), dtype=np.int32), counts), kinds)
