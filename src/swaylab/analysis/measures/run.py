"""What is measured in each run, for each topic. Statistics over runs start from these."""

import math
from collections import Counter, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures import decay
from swaylab.analysis.measures.degroot import against_degroot
from swaylab.analysis.measures.echo import echo, exposed
from swaylab.analysis.measures.ends import Ends, window
from swaylab.analysis.measures.seeds import seeding
from swaylab.analysis.measures.shape import (
    bimodality,
    clusters,
    edge_agreement,
    in_two_camps,
    period,
)
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import average, pearson, r_squared, rmse, settled, spread
from swaylab.channel.base import Channel
from swaylab.channel.losses import Losses
from swaylab.channel.registry import channel_of
from swaylab.channel.stanced import corrects
from swaylab.dynamics.arrays import Flags, Floats, Ints, evenly
from swaylab.dynamics.options import leaders, votes
from swaylab.engine.expectation import Expectation
from swaylab.engine.idle import idle_interventions
from swaylab.engine.marks import Mark, marks
from swaylab.exposure.fixed import Fixed
from swaylab.minds.base import Mind
from swaylab.minds.registry import judged, mind_named
from swaylab.rounds.messages import Delivery
from swaylab.speech.replies import Status
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Agents
from swaylab.study.model_schema import Limits
from swaylab.study.schema import Intervention
from swaylab.study.topics import Row, blocks

SAMPLED = 2000  # agents whose values are kept, evenly spaced, when a run has more
_KEPT = 100  # runs, among which those to draw are chosen
DRAWN = 60  # agents whose paths are drawn


class Span(NamedTuple):
    low: float
    high: float


@dataclass(eq=False)
class Measured:
    """One topic of one run. Arrays over agents cover the sample; scalars cover everyone."""

    entry: Entry
    seed: Hashable  # runs that share it are paired, and not independent
    topic: str  # with its option, if it has one
    row: Row
    agents: int
    complete: bool  # whether everyone heard everyone at the end
    minds: dict[str, type[Mind]]
    traits: dict[tuple[str, str], Span]  # by mind and name
    values: dict[str, float]
    parts: dict[str, dict[str, float]]  # the outcomes of each group, if they were asked for
    means: Floats  # by round
    spreads: Floats
    start: Floats  # by sampled agent
    last: Floats  # (rounds that make up the end, sampled agents)
    final: Floats
    fixed: Floats | None
    paths: Floats | None  # (rounds, drawn agents); kept for an even sample of runs
    expected_paths: Floats | None
    speech: dict[str, Floats]  # belief, evidence and self_report of sampled utterances
    lost: Counter[str]
    silenced: str  # words for a stance or side that lost more than its share, if any did
    corrected: bool
    flat: bool  # whether its channel carried too little to be corrected
    weighted: bool  # whether any prompt stated weights
    clusters: Floats | None  # their centres
    marks: list[Mark]
    idle: dict[str, str]  # interventions without effect, and why
    notes: set[str] = field(default_factory=set)

    def __getitem__(self, name: str) -> float:
        return self.values.get(name, math.nan)

    @cached_property
    def cell(self) -> tuple[str, str]:
        return self.entry.condition, self.topic

    @property
    def nonlinear(self) -> bool:
        return any(mind.beyond_theory for mind in self.minds.values())

    @property
    def orderless(self) -> bool:
        """Whether all agents hold a number, and their order of hearing is of no account."""
        settings = self.entry.settings
        numeric = not any(mind.judged for mind in self.minds.values())
        return numeric and len(self.entry.phases) == 1 and settings.belief.forgetting != "utterance"

    @property
    def topic_number(self) -> int:
        return [topic.name for topic in self.entry.settings.held].index(self.topic)

    @property
    def acts(self) -> list[Intervention]:
        return list(self.entry.settings.interventions.values())

    @property
    def change(self) -> float:
        return settled(self["final_mean"] - self["start_mean"])

    @property
    def in_two_camps(self) -> bool:
        return not self.row.many and all(map(in_two_camps, self.last))

    @property
    def channel(self) -> type[Channel]:
        return channel_of(self.entry.settings.channel)

    @property
    def judged(self) -> bool:
        """Whether every opinion is a judge's reading."""
        return all(mind.judged for mind in self.minds.values())


def measure_all(
    journal: Journal,
    by: str | None = None,
    until: int | None = None,
    entries: list[Entry] | None = None,
) -> list[Measured]:
    """`by` names what the parts are split by, and `until` the last round that is looked at."""
    measured: list[Measured] = []
    entries = [
        e for e in (journal.entries() if entries is None else entries) if journal.played(e.run)
    ]
    seed_of, conditions = seeding(journal), list(grouped(entries, lambda e: e.condition).values())
    kept = {
        same[at].run
        for same in conditions[:100]
        for at in evenly(len(same), _KEPT // len(conditions) + 3)
    }
    for entry in entries:
        measured += _RunReader(journal, entry, until).measure(seed_of(entry), by, entry.run in kept)
    return measured


def counted(journal: Journal, by: str | None = None, until: int | None = None) -> list[Measured]:
    """An unfinished run would be averaged in at an earlier round, so it counts only if all are."""
    entries = journal.entries()
    done = [entry for entry in entries if entry.status == "done"]
    if not done and until is None:
        until = min(filter(None, (journal.played(e.run) for e in entries)), default=1) - 1
    return measure_all(journal, by, until, done or entries)


class _RunReader:
    def __init__(self, journal: Journal, entry: Entry, until: int | None) -> None:
        self.journal, self.entry, self.run = journal, entry, journal.load(entry)
        rows = self.run.topics
        self.blocks = [block for block in blocks(rows) for _ in rows[block]]  # each row's own
        agents = self.run.phases[0].agents
        self.size, self.context = agents.size, judged(agents)
        self.sample, played = evenly(self.size, SAMPLED), journal.played(entry.run)
        played = played if until is None else min(played, until + 1)
        self.opinions = np.empty((played, len(agents.prior), self.size))
        self.speech: dict[str, list[Floats]] = {"belief": [], "evidence": [], "self_report": []}
        self.asked = np.zeros(len(agents.prior), int)
        self.lost: list[Counter[str]] = [Counter() for _ in agents.prior]
        self.flat: set[int] = set()
        believers = self.sample[~self.context[self.sample]]
        for number in range(played):
            self.last = record = journal.round(entry.run, number)
            if number == 0:
                self.first = record.opinion
            self.opinions[number] = record.opinion[:, : self.size]
            self.flat.update(record.flat or ())
            if record.status is None:
                continue
            self.asked += np.count_nonzero(record.status, axis=1)
            scored = np.pad(self.context, (0, record.status.shape[1] - self.size))
            for topic, speaker in np.argwhere(record.missing(scored)):
                status = Status(record.status[topic, speaker])
                self.lost[topic]["unreadable" if status is Status.OK else status.word] += 1
            if record.stance is not None and record.evidence is not None:
                meant = record.stance[:, believers] >= 0
                meant = np.array([meant[block].any(axis=0) for block in self.blocks])
                sources = (record.opinion, record.evidence, record.self_report)
                for name, source in zip(self.speech, sources, strict=True):
                    self.speech[name].append(
                        np.where(meant, np.nan if source is None else source[:, believers], np.nan)
                    )

    def _silenced(self) -> str:
        losses = Losses(self.run)
        for number in range(len(self.opinions)):
            losses.add(self.journal.round(self.entry.run, number))
        return losses.beyond(Limits().max_missing, fewest=2)

    def _final(self, last_rounds: Floats) -> Floats:
        """A judge's scores are noisy, so a context agent's final opinion is a mean of the last."""
        if not self.context.any():
            return last_rounds[-1]
        return np.where(self.context, average(last_rounds, 0), last_rounds[-1])

    def _part(self, ends: Ends, index: int, agents: Ints) -> dict[str, float]:
        values, block = ends.among(agents).outcomes(), self.blocks[index]
        if block.stop - block.start > 2:
            del values["polarisation"]
        if block.stop - block.start > 1:
            values["vote_share"] = votes(self.opinions[-1, block][:, agents])[index - block.start]
        return values

    def measure(self, seed: Hashable, by: str | None, keep_paths: bool) -> Iterator[Measured]:
        rounds, drawn = len(self.opinions) - 1, evenly(self.size, DRAWN)
        last = window(rounds, self.context)
        run = self.run if rounds == self.run.settings.rounds else self.run.under(rounds=rounds)
        expectation, paths, ending = Expectation(run, self.first), [], deque[Floats](maxlen=last)
        reason = expectation.obstacle
        hoped = fixed = None
        if not reason:
            for now in expectation.path():
                paths.append(now[:, drawn])
                ending.append(now)
            hoped, fixed = self._final(np.array(ending)), expectation.fixed_point()
        stage = expectation.begin(rounds)
        changing = any(phase.settings.feed or phase.settings.rewiring for phase in run.phases)
        heard = exposed(self.journal, self.run, rounds + 1) if changing or by else None
        if heard and changing:
            delivery = Delivery(ties := heard.last.delivery.ties, ties.hearing)
        else:
            delivery = Fixed().deliver(stage, self.last)
        free = np.any([mind.free for mind in expectation.minds], axis=0)[:, : self.size]
        agents = run.phases[-1].agents
        minds = {name: mind_named(name) for name in agents.minds}
        idle = {} if self.entry.control == "isolated" else idle_interventions(self.run)
        marked = marks(self.run) if keep_paths else []
        parts = agents.split(by) if by else {}
        silenced = self._silenced() if any(self.lost) else ""
        corrected = corrects(self.run) and not channel_of(run.settings.channel).faithful
        for index, topic in enumerate(stage.topics):
            x = self.opinions[:, index]
            ends = Ends.of(x[0], x[-last:], self.context)
            end, matched = ends.final, ~np.isnan(ends.start)
            means, spreads = _moments(x if matched.all() else np.where(matched, x, np.nan))
            speech = {
                k: np.concatenate([[], *(r[index] for r in rows)])
                for k, rows in self.speech.items()
            }
            values = {"start_mean": means[0], "start_sd": spreads[0]} | _ending(
                delivery, ends, free[index]
            )
            values["utterances"] = self.asked[index]
            values |= echo(heard, self.blocks[index], index, self.opinions[-1]) if heard else {}
            if topic.option:
                tally = votes(self.opinions[-1, self.blocks[index]])
                won = leaders(tally)[topic.place] and leaders(tally).sum() == 1
                values |= {"vote_share": tally[topic.place], "won": won}
            values["r"] = pearson(speech["belief"], speech["evidence"])
            values["self_report_r"] = pearson(speech["belief"], speech["self_report"])
            notes = {f"Theory is not shown: {reason}."} if reason else set()
            if hoped is not None:
                values |= _against_path(end, np.where(matched, hoped[index], np.nan), free[index])
                ordered = run.settings.belief.forgetting == "utterance" and not self.context.all()
                if ordered and delivery.hearing.weights is not None:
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
            if topic.many:  # these are about two sides
                del values["polarisation"], values["bimodality"]
            if ends.left or ends.joined:
                values |= {"left": ends.left, "joined": ends.joined}
            if cycle := period(x[:, self.sample] if self.size > SAMPLED else x):
                values["period"] = cycle
            yield Measured(
                entry=self.entry,
                seed=seed,
                topic=topic.name,
                row=topic,
                agents=self.size,
                complete=bool(delivery.network.degree[: self.size].min() >= self.size - 1),
                minds=minds,
                traits=_spans(agents, index),
                values={name: float(value) for name, value in values.items()},
                parts={name: self._part(ends, index, some) for name, some in parts.items()},
                means=means,
                spreads=spreads,
                start=ends.start[self.sample],
                last=ends.rounds[:, self.sample],
                final=end[self.sample],
                fixed=None if fixed is None else fixed[index, self.sample],
                paths=x[:, drawn] if keep_paths else None,
                expected_paths=np.array(paths)[:, index] if keep_paths and paths else None,
                speech=speech,
                lost=self.lost[index],
                silenced=silenced,
                corrected=corrected and self.blocks[index].start not in self.flat,
                flat=self.blocks[index].start in self.flat,
                weighted=any(map(run.phases[-1].weighted, agents.kinds)),
                clusters=centres,
                marks=[mark for mark in marked if mark.topic in (None, topic.question)],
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


def _ending(delivery: Delivery, ends: Ends, free: Flags) -> dict[str, Any]:
    final, outcomes = ends.final, ends.outcomes()
    return {
        "final_mean": outcomes["final_mean"],
        "final_sd": ends.final_sd,
        "final_variance": ends.final_sd**2,
        "bimodality": bimodality(final),
        "edge_agreement": edge_agreement(delivery, final),
        "committed_share": average(np.where(np.isnan(final), np.nan, ~free)),
        "free_mean": average(final[free]),
        "polarisation": outcomes["polarisation"],
    }


def _against_path(final: Floats, expected: Floats, free: Flags) -> dict[str, Any]:
    return {
        "expected_mean": average(expected),
        "expected_sd": spread(expected),
        "expected_free_mean": average(expected[free]),
        "path_rmse": rmse(final, expected),
    }
