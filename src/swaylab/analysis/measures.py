"""What is measured in each run, for each topic. Statistics over runs start from these."""

import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from swaylab.analysis import decay
from swaylab.analysis.stats import average, pearson, r_squared, rmse, spread
from swaylab.channel.replies import Status
from swaylab.dynamics import markov
from swaylab.dynamics.arrays import Flags, Floats, Ints, Matrix
from swaylab.simulation.expectation import Expectation, beyond_theory
from swaylab.simulation.world import Stage, missing
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Run

SAMPLED = 2000  # agents whose values are kept, evenly spaced, when a run has more
DRAWN = 60  # agents whose paths are drawn
_LAST_ROUNDS = 10


@dataclass(eq=False)
class Measured:
    """One topic of one run. Arrays over agents cover the sample; scalars cover everyone."""

    entry: Entry
    topic: str
    agents: int
    minds: set[str]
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
    notes: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> float:
        return self.values.get(name, math.nan)

    @cached_property
    def cell(self) -> tuple[str, str]:
        return self.entry.condition, self.topic


def evenly(size: int, most: int) -> Ints:
    return (
        np.arange(size) if size <= most else np.linspace(0, size - 1, most).round().astype(np.int64)
    )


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
        self.size, self.context = agents.size, agents.having("mind", "context")
        self.sample, played = evenly(self.size, SAMPLED), journal.played(entry.run)
        self.opinions = np.empty((played, len(agents.prior), self.size))
        self.spoken = entry.settings.channel.kind != "exact"
        self.speech: dict[str, list[Floats]] = {"belief": [], "evidence": [], "self_report": []}
        self.asked = np.zeros(len(agents.prior), int)
        self.lost: list[Counter[str]] = [Counter() for _ in agents.prior]
        believers = self.sample[~self.context[self.sample]]
        for number in range(played):
            record = journal.round(entry.run, number)
            if number == 0:
                self.first = record.opinion
            self.opinions[number] = record.opinion[:, : self.size]
            if record.status is None:
                continue
            self.asked += np.count_nonzero(record.status, axis=1)
            judged = np.pad(self.context, (0, record.status.shape[1] - self.size))
            for topic, speaker in np.argwhere(missing(record, judged)):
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
        run, rounds, drawn = self.run, len(self.opinions) - 1, evenly(self.size, DRAWN)
        last = min(max(rounds // 8, 1), _LAST_ROUNDS) if self.context.any() else 1
        expectation, reason = Expectation(run, self.first), beyond_theory(run)
        world, paths, ending = expectation.world, [], deque[Floats](maxlen=last)
        undisturbed = len(run.phases) == 1 and not run.settings.interventions
        for now in () if reason else expectation.path(rounds):
            paths.append(now[:, drawn])
            ending.append(now)
        stage, final = world.begin(rounds), self._final(self.opinions[-last:])
        hoped, fixed = (
            (None, None) if reason else (self._final(np.array(ending)), expectation.fixed_point())
        )
        free = (~stage.committed & (world.context | np.isfinite(world.beliefs.kappa)))[
            :, : self.size
        ]
        for index, topic in enumerate(stage.topics):
            x, end = self.opinions[:, index], final[index]
            means, spreads = _moments(x)
            speech = {
                k: np.concatenate([[], *(r[index] for r in rows)])
                for k, rows in self.speech.items()
            }
            values = {"start_mean": means[0], "start_sd": spreads[0]} | _ending(
                stage, end, free[index]
            )
            values["utterances"] = self.asked[index]
            values["r"] = pearson(speech["belief"], speech["evidence"])
            values["self_report_r"] = pearson(speech["belief"], speech["self_report"])
            notes = {f"Theory is not shown: {reason}."} if reason else set()
            if hoped is not None:
                values |= _against_path(end, hoped[index], free[index])
                if stage.network.weights is not None and not self.context.all():
                    notes.add("Edge weights are unequal, so the expected path is approximate.")
            if fixed is not None:
                values |= {
                    "fixed_mean": average(fixed[index]),
                    "fixed_rmse": rmse(end, fixed[index]),
                }
                values["fixed_r2"] = np.nan if self.context.all() else r_squared(end, fixed[index])
            if self.context.all():
                values |= decay.measure(spreads)
                values |= _against_degroot(run, x[0], end, notes) if undisturbed else {}
            yield Measured(
                entry=self.entry,
                topic=topic.name,
                agents=self.size,
                minds={kind["mind"] for kind in run.phases[0].agents.kinds},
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
                notes=notes,
            )


def _moments(opinions: Floats) -> Floats:
    """The mean and the spread by round; of a large run, a round at a time to spare memory."""
    blocks = opinions[:, None] if opinions.shape[1] > SAMPLED else [opinions]
    return np.hstack([(average(block), spread(block)) for block in blocks])


def _ending(stage: Stage, final: Floats, free: Flags) -> dict[str, Any]:
    return {
        "final_mean": average(final),
        "final_sd": spread(final),
        "final_variance": spread(final) ** 2,
        "bimodality": bimodality(final),
        "edge_agreement": edge_agreement(stage, final),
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


def bimodality(opinions: Floats) -> float:
    """(skewness² + 1) / kurtosis: 1 for two camps, 5/9 for an even spread, 1/3 for one bell."""
    centred = opinions - average(opinions)
    squared = centred * centred
    variance = float(average(squared))
    if not variance > 1e-16:
        return math.nan
    return float(
        (average(squared * centred) ** 2 / variance**3 + 1)
        * variance**2
        / average(squared * squared)
    )


def edge_agreement(stage: Stage, opinions: Floats) -> float:
    """The correlation between a listener's opinion and a speaker's, over edges by trust."""
    trust: Matrix = stage.neighbours
    x = np.pad(
        opinions - average(opinions), (0, trust.shape[0] - len(opinions)), constant_values=np.nan
    )
    known: Flags = ~np.isnan(x)
    x, listens = np.where(known, x, 0), known & (stage.network.degree > 0)
    weight, heard, heard_squared = (listens * (trust @ each) for each in (known * 1.0, x, x * x))
    if (total := weight.sum()) <= 0:
        return math.nan
    own, other = weight @ x / total, heard.sum() / total
    scale = (weight @ (x * x) / total - own**2) * (heard_squared.sum() / total - other**2)
    return (
        float((x @ heard / total - own * other) / math.sqrt(scale)) if scale > 1e-32 else math.nan
    )


def _against_degroot(run: Run, start: Floats, final: Floats, notes: set[str]) -> dict[str, float]:
    """Equal self-weights do not move DeGroot's limit, so unknown ones are taken as equal."""
    network, agents = run.phases[0].network, run.phases[0].agents
    trust = network.trust(np.nan_to_num(agents.self_weight, nan=0.5))
    if np.isnan(start).any():
        start = np.where(np.isnan(start), average(start), start)
    limit, known = markov.fixed_point(trust, np.ones(len(start)), start), ~np.isnan(final + start)

    def same_class(*edges: float) -> float:
        same = np.digitize(final.round(9), edges) == np.digitize(limit.round(9), edges)
        return float(average(np.where(known, same, np.nan)))

    values = {"degroot_mean": float(limit.mean()), "degroot_rmse": rmse(final, limit)}
    values |= {"three_classes": same_class(1 / 3, 2 / 3), "two_classes": same_class(0.5)}
    values["density"] = float(network.degree.mean()) / max(network.size - 1, 1)
    if (obstacle := markov.obstacle(trust)) and run.control != "isolated":
        notes.add(obstacle)
    if not np.isnan(agents.self_weight).any():
        values["lambda2"] = markov.second_eigenvalue(trust)
        values["halving_theory"] = markov.rounds_to_shrink(values["lambda2"], 0.5)
    return values
