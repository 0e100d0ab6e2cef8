"""Following each argument through one run: who learned it, from whom, and when."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import average
from swaylab.numerics.arrays import Flags, Ints
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Journal
from swaylab.sim.log import Messages
from swaylab.sim.records import Run


class Pass(NamedTuple):
    """A Pass is one message from which some agents learned an argument."""

    round: int
    speaker: str
    learners: list[str]
    text: str | None


class Spreader(NamedTuple):
    """A Spreader is the speaker who passed an argument to the most agents."""

    name: str
    reached: int
    ties: int  # how many other speakers reached as many agents


class Spread(NamedTuple):
    """A Spread records how far one argument travelled.

    An agent counts as reached when the agent first learns the argument from someone else.
    """

    knowing: Ints  # how many agents know the argument, by round
    reached: Ints  # how many agents it has reached so far, by round
    saying: Ints  # how many speakers make the argument, by round
    spreader: Spreader | None
    moved: float  # the reached agents' mean change of opinion since they heard the argument
    passes: list[Pass]  # empty unless the argument was followed
    origins: list[tuple[int, str]]  # the round and name of each agent who made the argument up


def spreads(
    journal: Journal,
    run: Run,
    followed: Collection[str] = (),
    ids: bool = False,
    played: int | None = None,
    counted: Flags | None = None,
) -> list[Spread]:
    """Return the spread of each of a run's arguments.

    Args:
        journal: The results folder.
        run: The run.
        followed: The names of the arguments for which every single pass is listed.
        ids: Whether survey respondents are named by their ids, and not by their numbers.
        played: The number of rounds to look at, if not all.
        counted: Whether each agent is counted. By default, confederates pass arguments on but are
            not counted.
    """
    name = run.name_of if ids else run.shown_as
    size = run.size
    counted = (~run.phases[-1].agents.confederates if counted is None else counted)[:, None]
    arguments = run.arguments
    firsts = [row.place == 0 for row in run.topics]
    topics = np.array([argument.row for argument in arguments])
    passes: list[list[Pass]] = [[] for _ in arguments]
    origins: list[list[tuple[int, str]]] = [[] for _ in arguments]
    followed_numbers = [n for n, each in enumerate(arguments) if each.name in followed]
    taught = np.zeros((run.width, len(arguments)), int)  # how many each speaker reached
    when_reached = np.full((size, len(arguments)), np.nan)  # each agent's opinion at the time
    ever = np.zeros(when_reached.shape, bool)
    counts = []
    before = None
    replay = Learning(journal, run)
    replay.stored = played or replay.stored
    for (conditions, said, _), known in replay.knowledge():
        since, source = (each[:size] for each in known.known())
        for number in followed_numbers:
            unheard = (since[:, number] == conditions.round) & (source[:, number] < 0)
            made_up = unheard & (known.since[:size, number] != conditions.round)
            origins[number] += [(conditions.round, name(int(a))) for a in np.flatnonzero(made_up)]
        if before is not None:
            fresh = (since == conditions.round) & (source >= 0) & counted
            agent, argument = np.nonzero(fresh & ~ever)
            np.add.at(taught, (source[agent, argument], argument), 1)
            when_reached[agent, argument] = before.opinion[topics[argument], agent]
            for number in followed_numbers:
                taught_by = np.where(fresh[:, number], known.taught_by[:size, number], -1)
                passes[number] += _passes(
                    name, conditions.round - 1, before.messages, topics[number], taught_by
                )
        held = (since >= 0) & counted
        ever |= held
        saying = _saying(said.messages, firsts, len(arguments))
        counts.append((held.sum(axis=0), taught.sum(axis=0), saying))
        before = said
    assert before is not None
    moved = average(before.opinion[topics, :size] - when_reached.T).tolist()
    return [
        Spread(
            knowing, so_far, saying, _spreader(name, taught[:, n]), moved[n], passes[n], origins[n]
        )
        for n, (knowing, so_far, saying) in enumerate(np.array(counts).T)
    ]


def _saying(messages: Messages, first_rows: list[bool], arguments: int) -> Ints:
    """Return how many speakers made each argument, in any of their messages of a round."""
    if messages.argument_read is None:
        return np.zeros(arguments, int)
    read = messages.argument_read[first_rows]
    if messages.speaker is None:
        return np.bincount(read[read >= 0], minlength=arguments)
    speakers = np.broadcast_to(messages.speaker, read.shape)
    made, _ = np.unique([read[read >= 0], speakers[read >= 0]], axis=1)
    return np.bincount(made, minlength=arguments)


def _passes(
    name: Callable[[int], str], round_: int, messages: Messages, topic: int, taught_by: Ints
) -> list[Pass]:
    """Group a round's learners by the message that taught them. `taught_by` is −1 for others."""
    learners = grouped(np.flatnonzero(taught_by >= 0).tolist(), lambda agent: int(taught_by[agent]))
    return [
        Pass(
            round_,
            name(messages.place(message).speaker),
            list(map(name, agents)),
            messages.audible(topic, message),
        )
        for message, agents in sorted(learners.items())
    ]


def _spreader(name: Callable[[int], str], taught: Ints) -> Spreader | None:
    most = int(taught.max())
    ties = int((taught == most).sum()) - 1
    return Spreader(name(int(taught.argmax())), most, ties) if most else None


def reached(journal: Journal, run: Run) -> dict[str, list[int]]:
    """Return, for each argument, how many agents it had reached by each round."""
    found = spreads(journal, run) if run.arguments else []
    return {a.name: each.reached.tolist() for a, each in zip(run.arguments, found, strict=True)}


def singled_out(run: Run) -> list[str]:
    """Return the arguments that a study's interventions use, or that only some agents know."""
    acted = [act.argument for p in run.phases for act in p.interventions.values()]
    listed = run.settings.arguments if isinstance(run.settings.arguments, list) else []
    given = [each.name for each in listed if each.known_by]
    names = {argument.name for argument in run.arguments}
    return [name for name in dict.fromkeys([*acted, *given]) if name and name in names]
