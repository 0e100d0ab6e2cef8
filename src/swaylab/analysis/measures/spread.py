"""How each argument spread through one run."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from swaylab.analysis.stats.estimates import average
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.engine.replay import Learning
from swaylab.store.journal import Journal
from swaylab.store.records import Run


class Pass(NamedTuple):
    """An utterance from which some agents learned an argument."""

    round: int
    speaker: str
    learners: list[str]
    text: str | None


class Spreader(NamedTuple):
    """Who reached the most agents."""

    name: str
    reached: int
    ties: int  # others who reached as many


class Spread(NamedTuple):
    """Of one argument. An agent is reached when it first learns it from someone."""

    knowing: Ints  # agents, by round
    reached: Ints  # so far, by round
    saying: Ints  # speakers, by round
    spreader: Spreader | None
    moved: float  # the mean change in those reached, from the round in which they heard it
    passes: list[Pass]  # if it was followed


def spreads(journal: Journal, run: Run, followed: Collection[str] = ()) -> list[Spread]:
    """For each of a run's arguments."""
    size, arguments = run.size, run.arguments
    names, topics = run.name_of, np.array([a.topic for a in arguments])
    counts: list[tuple[Ints, Ints, Ints]] = []
    passes: list[list[Pass]] = [[] for _ in arguments]
    taught, starts = (
        np.zeros((run.width, len(arguments)), int),
        np.full((size, len(arguments)), np.nan),
    )
    ever, before = np.zeros(starts.shape, bool), None
    for (stage, said, _), known in Learning(journal, run).knowledge():
        since, source = known.since[:size], known.source[:size]
        if before is not None:
            fresh = since == stage.round
            agent, argument = np.nonzero(fresh & ~ever)
            np.add.at(taught, (source[agent, argument], argument), 1)
            starts[agent, argument] = before.opinion[topics[argument], agent]
            for number in (n for n, each in enumerate(arguments) if each.name in followed):
                learners = np.flatnonzero(fresh[:, number])
                order = source[learners, number].argsort(kind="stable")
                speakers, cuts = np.unique(source[learners[order], number], return_index=True)
                groups = np.split(learners[order], cuts[1:])
                passes[number] += [
                    Pass(
                        stage.round - 1,
                        names(speaker),
                        list(map(names, group.tolist())),
                        before.audible(topics[number], speaker),
                    )
                    for speaker, group in zip(speakers.tolist(), groups, strict=False)
                ]
        ever |= (held := since >= 0)
        read = np.zeros(0, int) if said.argument_read is None else said.argument_read
        saying = np.bincount(read[read >= 0], minlength=len(arguments))
        counts.append((held.sum(axis=0), taught.sum(axis=0), saying))
        before = said
    assert before is not None
    moved: Floats = average(before.opinion[topics, :size] - starts.T)
    found = []
    for number, each in enumerate(taught.T):
        knowing, so_far, saying = np.array(counts)[..., number].T
        most, spreader = int(each.max()), names(int(each.argmax()))
        top = Spreader(spreader, most, int((each == most).sum()) - 1) if most else None
        found.append(Spread(knowing, so_far, saying, top, float(moved[number]), passes[number]))
    return found


def reached(journal: Journal, run: Run) -> dict[str, list[int]]:
    """How many each argument had reached, by round."""
    found = spreads(journal, run) if run.arguments else []
    return {a.name: each.reached.tolist() for a, each in zip(run.arguments, found, strict=True)}
