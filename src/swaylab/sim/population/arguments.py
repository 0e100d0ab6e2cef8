"""Reading the arguments that a study lists, and deciding who knows each at the start."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.errors import InputError
from swaylab.io.read import read_table
from swaylab.llm.speech.reader import Argument
from swaylab.numerics import options, rng
from swaylab.numerics.arrays import Flags
from swaylab.numerics.belief import TORN, stance_of
from swaylab.numerics.network import Network
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.roster import Agents, chosen
from swaylab.spec.checks import require, validated
from swaylab.spec.schema import MOST_ARGUMENTS, ArgumentSpec, Conversation, Settings
from swaylab.spec.topics import Dimension, blocks

Listed = tuple[Sequence[ArgumentSpec], Sequence[str]]  # with notes on their file


def read_arguments(path: Path) -> Listed:
    """Return the arguments in a table, where the column `known_by` holds a group's name."""
    table = read_table(path, ["name", "text", "side"], known=("topic", "strength"))
    strengths = table.numbers("strength", 0, 1)
    for row, cell in enumerate(table.words("strength")):
        if cell and np.isnan(strengths[row]):
            raise table.error(row, f"strength {cell[:60]!r} is not a number. Leave it empty for 1.")
    columns: dict[str, Sequence[Any]] = {
        **{key: table.words(key, required=True) for key in ("name", "text", "side")},
        "topic": [topic or None for topic in table.words("topic")],
        "strength": np.nan_to_num(strengths, nan=1).tolist(),
        "known_by": [{"group": group} if group else None for group in table.words("known_by")],
    }
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    specs = [validated(ArgumentSpec, *each) for each in zip(rows, table.places, strict=True)]
    check_distinct(specs, path.name)
    unused = ", ".join(name for name in table.columns if name not in columns)
    table.notes += [f"These columns of {path.name} are not used: {unused}."] if unused else []
    return specs, table.notes


def check_distinct(specs: Sequence[ArgumentSpec], place: str) -> None:
    """Refuse two arguments that cannot be told apart."""
    if len(specs) > MOST_ARGUMENTS:
        raise InputError(f"{place}: there are {len(specs):,}, and the limit is {MOST_ARGUMENTS:,}.")
    seen: dict[object, ArgumentSpec] = {}
    for spec in specs:
        if seen.setdefault(spec.name, spec) is not spec:
            raise InputError(f"{place}: two arguments are named {spec.name!r}. Rename one.")
        same = seen.setdefault((spec.topic, spec.text), spec)
        if same is not spec and spec.text:
            raise InputError(f"{place}: {same.name!r} and {spec.name!r} have the same text.")


def unwritten(settings: Settings) -> list[ArgumentSpec]:
    """Return the arguments that a generator is to write, with their names but without texts."""
    count = (settings.conversation or Conversation()).write_arguments
    several = settings.topics[1:]
    return [
        ArgumentSpec.model_construct(
            name=f"{topic.name}-{side}-{number}" if several else f"{side}-{number}",
            text="",
            side=side,
            topic=topic.name,
        )
        for topic in settings.discussed
        for side in topic.form.sides
        for number in range(1, (count or 0) + 1)
    ]


def informed(
    agents: Agents, network: Network, settings: Settings, listed: Listed, seed: int, swapped: bool
) -> Agents:
    """Return the agents with the arguments on the run's topics, and with who knows each.

    Args:
        agents: The agents, seated on the network.
        network: The network, by which `known_by` can choose central agents.
        settings: The run's settings.
        listed: The study's arguments, with notes on their file.
        seed: The run's seed.
        swapped: Whether the topic's sides are swapped. An argument then follows its assertion.
    """
    specs, notes = listed
    topics = [t.topic for t in settings.held]
    every = [t.name for t in settings.topics]
    check_distinct(specs, "arguments")
    for spec in specs:
        require(spec.topic, every, f"arguments.{spec.name}.topic", "topic")
        if spec.topic is None and len(every) > 1:
            raise InputError(f"arguments.{spec.name}.topic: is required with several topics.")
    specs = [spec for spec in specs if spec.topic in (None, *topics)]
    arguments = [_placed(spec, settings.held, swapped) for spec in specs]
    check_named(settings, arguments, agents)
    if not arguments:
        return agents
    known = np.zeros((len(specs), agents.size), bool)
    for row, spec in zip(known, specs, strict=True):
        if spec.known_by is not None:
            place = f"arguments.{spec.name}.known_by"
            key = rng.stream(seed, "known by", spec.name)
            row[chosen(place, spec.known_by, agents, network, key)] = True
    notes = list(notes)
    mute = np.count_nonzero(known.any(axis=0) & agents.llm_agents)
    if mute:
        notes.append(f"{mute:,} LLM agents are given an argument, but no prompt shows it to them.")
    sure = np.count_nonzero(np.isin(agents.prior, (0, 1)).any(axis=0) & agents.argument_agents)
    if sure:
        notes.append(f"{sure:,} argument agents start at exactly 0 or 1, which no argument moves.")
    dealt = np.array([spec.known_by is None for spec in specs])
    count = (settings.conversation or Conversation()).known
    for number, rows in enumerate(blocks(settings.held)):
        _deal(known, dealt, arguments, rows, count, agents, rng.stream(seed, "known", number), seed)
    return replace(agents, arguments=arguments, known=known, notes=[*agents.notes, *notes])


def _placed(spec: ArgumentSpec, rows: Sequence[Dimension], swapped: bool) -> Argument:
    """Return an argument with the row of its topic, and the side or option that it supports."""
    own = [at for at, row in enumerate(rows) if spec.topic in (None, row.topic)]
    named = [option for at in own if (option := rows[at].option)]
    noun = "option" if named else "side"
    require(spec.side, named or ("for", "against"), f"arguments.{spec.name}.side", noun)
    place = named.index(spec.side) if named else 0
    against = place == 1 if len(named) == 2 else not named and (spec.side == "for") == swapped
    return Argument(spec.name, spec.text, -1 if against else 1, own[0], spec.strength, place)


def check_named(settings: Settings, arguments: Sequence[Argument], agents: Agents) -> None:
    """Refuse arguments or agents that do not suit the run's interventions and agent types.

    Args:
        settings: The run's settings.
        arguments: The arguments on the run's topics.
        agents: The run's agents.
    """
    named = {argument.name: argument for argument in arguments}
    for name, act in interventions_of(settings).items():
        require(act.argument, named, f"interventions.{name}.argument", "argument")
        if act.argument:
            topic = settings.held[named[act.argument].topic].topic
            if act.spec.topic not in (None, topic):
                raise InputError(
                    f"interventions.{name}: {act.argument!r} is not on {act.spec.topic!r}."
                )
    informed = replace(agents, arguments=arguments)
    for name in agents.minds:
        mind_named(name).check(settings, informed, agents.having("mind", name))


def _deal(
    known: Flags,
    dealt: Flags,
    arguments: Sequence[Argument],
    rows: slice,
    count: int,
    agents: Agents,
    key: np.uint64,
    seed: int,
) -> None:
    """Mark in `known` up to `count` arguments of each agent's own side, as its memory allows.

    An undecided agent gets equally many arguments of both sides.
    """
    topic = rows.start
    here = np.array([argument.topic == topic for argument in arguments])
    room = np.nan_to_num(agents.trait("memory")[topic], nan=np.inf) - known[here].sum(axis=0)
    if (room < 0).any():
        agent = (room < 0).argmax()
        raise InputError(
            f"known_by gives agent {agents.names()[agent]} more arguments than its memory holds."
        )
    wanted = np.where(agents.llm_agents, 0, np.minimum(count, room))
    sides = np.array([argument.side for argument in arguments])
    pro, con = (np.flatnonzero(here & dealt & (sides == side)) for side in (1, -1))
    draws = rng.uniform(key, agents.size)
    coin = draws < 0.5
    half = np.minimum(np.maximum((wanted + coin) // 2, wanted - len(con)), len(pro))
    stance = stance_of(agents.prior[topic])
    in_favour = np.where(stance == TORN, half, wanted * (stance > TORN))
    hands = [(pro, in_favour), (con, wanted - in_favour)]
    shares = agents.prior[rows]
    if len(shares) > 2:
        lead = options.leading(shares, draws)[0]
        places = np.array([a.place for a in arguments])
        hands = [
            (np.flatnonzero(here & dealt & (places == at)), wanted * (lead == at))
            for at in range(len(shares))
        ]
    for numbers, share in hands:
        if len(numbers):
            keys = (rng.stream(seed, "dealt", arguments[n].name) for n in numbers.tolist())
            draws = np.array([rng.uniform(key, agents.size) for key in keys])
            known[numbers] = draws.argsort(axis=0).argsort(axis=0) < share
