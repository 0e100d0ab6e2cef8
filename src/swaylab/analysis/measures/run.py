"""What is measured in each run, for each topic. Statistics over runs start from these."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures import decay
from swaylab.analysis.measures.degroot import against_degroot
from swaylab.analysis.measures.shape import bimodality, clusters, edge_agreement
from swaylab.analysis.stats.estimates import average, pearson, r_squared, rmse, spread
from swaylab.channel.base import Channel
from swaylab.channel.registry import channel_of
from swaylab.dynamics.arrays import Flags, Floats, evenly
from swaylab.engine.expectation import Expectation
from swaylab.engine.idle import idle_interventions
from swaylab.minds.base import Mind
from swaylab.minds.registry import judged, mind_named
from swaylab.rounds.messages import Delivery
from swaylab.speech.replies import Status
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Agents

SAMPLED = 2000  # agents whose values are kept, evenly spaced, when a run has more
DRAWN = 60  # agents whose paths are drawn
_LAST_ROUNDS = 10


class Span(NamedTuple):
    low: float
    high: float


@dataclass(eq=False)
class Measured:
    """One topic of one run. Arrays over agents cover the sample; scalars cover everyone."""

    entry: Entry
    topic: str
    agents: int
    minds: dict[str, type[Mind]]
    traits: dict[tuple[str, str], Span]  # by mind and name
    values: dict[str, float]
    means: Floats  # by round
    spreads: Floats
    start: Floats  # by sampled agent
    final: Floats
    fixed: Floats | None
    paths: Floats | None  # (rounds, drawn agents); kept for the first runs of a condition
    expected_paths: Floats | None
    speech: dict[str, Floats]  # belief, evidence and self_report of sampled utterances
    lost: Counter[str]
    clusters: Floats | None  # their centres
    idle: dict[str, str]  # interventions without effect, and why
    notes: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> float:
        return self.values.get(name, math.nan)

    @cached_property
    def cell(self) -> tuple[str, str]:
        return self.entry.condition, self.topic

    @property
    def channel(self) -> type[Channel]:
        return channel_of(self.entry.settings.channel)

    @property
    def judged(self) -> bool:
        """Whether every opinion is a judge's reading."""
        return all(mind.judged for mind in self.minds.values())


def measure_all(journal: Journal) -> list[Measured]:
    measured: list[Measured] = []
    seen: Counter[str] = Counter()
    for entry in journal.entries():
        if journal.played(entry.run):
            seen[entry.condition] += 1
            keep_paths = seen[entry.condition] <= 6 and len(seen) <= 100
            measured += _RunReader(journal, entry).measure(keep_paths)
    return measured


class _RunReader:
    def __init__(self, journal: Journal, entry: Entry) -> None:
        self.entry, self.run = entry, journal.load(entry)
        agents = self.run.phases[0].agents
        self.size, self.context = agents.size, judged(agents)
        self.sample, played = evenly(self.size, SAMPLED), journal.played(entry.run)
        self.opinions = np.empty((played, len(agents.prior), self.size))
        self.speech: dict[str, list[Floats]] = {"belief": [], "evidence": [], "self_report": []}
        self.asked = np.zeros(len(agents.prior), int)
        self.lost: list[Counter[str]] = [Counter() for _ in agents.prior]
        believers = self.sample[~self.context[self.sample]]
        for number in range(played):
            self.last = record = journal.round(entry.run, number)
            if number == 0:
                self.first = record.opinion
            self.opinions[number] = record.opinion[:, : self.size]
            if record.status is None:
                continue
            self.asked += np.count_nonzero(record.status, axis=1)
            scored = np.pad(self.context, (0, record.status.shape[1] - self.size))
            for topic, speaker in np.argwhere(record.missing(scored)):
                status = Status(record.status[topic, speaker])
                self.lost[topic]["unreadable" if status is Status.OK else status.word] += 1
            if record.stance is not None and record.evidence is not None:
                meant = record.stance[:, believers] >= 0
                sources = (record.opinion, record.evidence, record.self_report)
                for name, source in zip(self.speech, sources, strict=True):
                    self.speech[name].append(
                        np.where(meant, np.nan if source is None else source[:, believers], np.nan)
                    )

    def _final(self, last_rounds: Floats) -> Floats:
        """A judge's scores are noisy, so a context agent's final opinion is a mean of the last."""
        if not self.context.any():
            return last_rounds[-1]
        return np.where(self.context, average(last_rounds, 0), last_rounds[-1])

    def measure(self, keep_paths: bool) -> Iterator[Measured]:
        rounds, drawn = len(self.opinions) - 1, evenly(self.size, DRAWN)
        last = min(max(rounds // 8, 1), _LAST_ROUNDS) if self.context.any() else 1
        run = self.run if rounds == self.run.settings.rounds else self.run.under(rounds=rounds)
        expectation, paths, ending = Expectation(run, self.first), [], deque[Floats](maxlen=last)
        reason, final = expectation.obstacle, self._final(self.opinions[-last:])
        hoped = fixed = None
        if not reason:
            for now in expectation.path():
                paths.append(now[:, drawn])
                ending.append(now)
            hoped, fixed = self._final(np.array(ending)), expectation.fixed_point()
        stage = expectation.begin(rounds)
        delivery = expectation.exposure.deliver(stage, self.last)
        free = np.any([mind.free for mind in expectation.minds], axis=0)[:, : self.size]
        agents = run.phases[-1].agents
        minds = {name: mind_named(name) for name in agents.minds}
        idle = {} if self.entry.control == "isolated" else idle_interventions(self.run)
        for index, topic in enumerate(stage.topics):
            x, end = self.opinions[:, index], final[index]
            means, spreads = _moments(x)
            speech = {
                k: np.concatenate([[], *(r[index] for r in rows)])
                for k, rows in self.speech.items()
            }
            values = {"start_mean": means[0], "start_sd": spreads[0]} | _ending(
                delivery, end, free[index]
            )
            values["utterances"] = self.asked[index]
            values["r"] = pearson(speech["belief"], speech["evidence"])
            values["self_report_r"] = pearson(speech["belief"], speech["self_report"])
            notes = {f"Theory is not shown: {reason}."} if reason else set()
            if hoped is not None:
                values |= _against_path(end, hoped[index], free[index])
                if delivery.hearing.weights is not None and not self.context.all():
                    notes.add("Edge weights are unequal, so the expected path is approximate.")
            if fixed is not None:
                values |= {
                    "fixed_mean": average(fixed[index]),
                    "fixed_rmse": rmse(end, fixed[index]),
                }
                values["fixed_r2"] = np.nan if self.context.all() else r_squared(end, fixed[index])
            if self.context.all():
                values |= decay.measure(spreads)
                values |= against_degroot(run, x[0], end, notes) if expectation.undisturbed else {}
            centres = clusters(end) if any(m.beyond_theory for m in minds.values()) else None
            if centres is not None:
                values["clusters"] = len(centres)
            yield Measured(
                entry=self.entry,
                topic=topic.name,
                agents=self.size,
                minds=minds,
                traits=_spans(agents, index),
                values={name: float(value) for name, value in values.items()},
                means=means,
                spreads=spreads,
                start=x[0, self.sample],
                final=end[self.sample],
                fixed=None if fixed is None else fixed[index, self.sample],
                paths=x[:, drawn] if keep_paths else None,
                expected_paths=np.array(paths)[:, index] if keep_paths and paths else None,
                speech=speech,
                lost=self.lost[index],
                clusters=centres,
                idle=idle,
                notes=notes,
            )


def _spans(agents: Agents, topic: int) -> dict[tuple[str, str], Span]:
    spans = {}
    for mind in agents.minds:
        for name in mind_named(mind).defaults(None):
            values = agents.trait(name)[topic, agents.having("mind", mind)]
            spans[mind, name] = Span(float(values.min()), float(values.max()))
    return spans


def _moments(opinions: Floats) -> Floats:
    """The mean and the spread by round; of a large run, a round at a time to spare memory."""
    blocks = opinions[:, None] if opinions.shape[1] > SAMPLED else [opinions]
    return np.hstack([(average(block), spread(block)) for block in blocks])


def _ending(delivery: Delivery, final: Floats, free: Flags) -> dict[str, Any]:
    return {
        "final_mean": average(final),
        "final_sd": spread(final),
        "final_variance": spread(final) ** 2,
        "bimodality": bimodality(final),
        "edge_agreement": edge_agreement(delivery, final),
        "committed_share": 1 - free.mean(),
        "free_mean": average(final[free]),
    }


def _against_path(final: Floats, expected: Floats, free: Flags) -> dict[str, Any]:
    return {
        "expected_mean": average(expected),
        "expected_sd": spread(expected),
        "expected_free_mean": average(expected[free]),
        "path_rmse": rmse(final, expected),
    }
