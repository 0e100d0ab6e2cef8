"""Reading each stored run once, and having every analysis measure it."""

from collections import Counter, deque
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures.definitions import built_in_measures
from swaylab.analysis.measures.echo import exposed
from swaylab.analysis.measures.ends import Ends, window
from swaylab.analysis.measures.history import History, Theory
from swaylab.analysis.measures.measured import DRAWN, SAMPLED, RunMeasures, Span
from swaylab.analysis.measures.seeds import seeding
from swaylab.analysis.measures.shape import clusters
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import average, spread
from swaylab.errors import StudyStopped
from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Floats, Ints, evenly
from swaylab.numerics.options import votes
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.annotations import annotations_of
from swaylab.sim.channels.losses import Losses
from swaylab.sim.channels.stance import corrects
from swaylab.sim.expectation import Expectation
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.exposures.delivery import delivered
from swaylab.sim.idle import idle_interventions
from swaylab.sim.messages import Delivery
from swaylab.sim.minds.named import judged, kinds_of_mind, mind_named
from swaylab.sim.records import Agents, Run
from swaylab.spec.model_schema import Limits
from swaylab.spec.registry import ANALYSES, guarded
from swaylab.spec.topics import blocks

_KEPT = 100  # runs, among which those to draw are chosen


def measure_all(
    journal: Journal,
    by: str | None = None,
    until: int | None = None,
    entries: list[Entry] | None = None,
) -> list[RunMeasures]:
    """`by` names what the parts are split by, and `until` the last round that is looked at."""
    measured: list[RunMeasures] = []
    entries = [
        e for e in (journal.entries() if entries is None else entries) if journal.played(e.run)
    ]
    seed_of = seeding(journal)
    conditions = list(grouped(entries, lambda e: e.condition).values())
    kept = {
        same[at].run
        for same in conditions[:100]
        for at in evenly(len(same), _KEPT // len(conditions) + 3)
    }
    for entry in entries:
        reader = _RunReader(journal, entry, until)
        measured += reader.measure(seed_of(entry), by, entry.run in kept)
    for analysis, stored in journal.own_analyses.items():
        if analysis not in ANALYSES:
            for run in measured:
                run.values |= stored.of(run.entry.run, run.topic, len(run.means) - 1)
    return measured


def measure_finished(
    journal: Journal, by: str | None = None, until: int | None = None
) -> list[RunMeasures]:
    """An unfinished run would be averaged in at an earlier round, so it counts only if all are."""
    entries = journal.entries()
    done = [entry for entry in entries if entry.status == "done"]
    if not done and until is None:
        until = min(filter(None, (journal.played(e.run) for e in entries)), default=1) - 1
    return measure_all(journal, by, until, done or entries)


class _RunReader:
    """Reads one run's rounds, and keeps only what the measures need."""

    def __init__(self, journal: Journal, entry: Entry, until: int | None) -> None:
        self.journal = journal
        self.entry = entry
        self.run = journal.load(entry)
        rows = self.run.topics
        self.blocks = [block for block in blocks(rows) for _ in rows[block]]  # each row's own
        agents = self.run.phases[0].agents
        self.size = agents.size
        self.context = judged(agents)
        self.sample = evenly(self.size, SAMPLED)
        played = journal.played(entry.run)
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
                sources = (record.meant, record.evidence, record.self_report)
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
        values = ends.among(agents).outcomes()
        block = self.blocks[index]
        if block.stop - block.start > 2:
            del values["polarisation"]
        if block.stop - block.start > 1:
            values["vote_share"] = votes(self.opinions[-1, block][:, agents])[index - block.start]
        return values

    def measure(self, seed: Hashable, by: str | None, keep_paths: bool) -> Iterator[RunMeasures]:
        """A result for each topic. `by` names the column by which agents are split into parts."""
        rounds = len(self.opinions) - 1
        run = self.run if rounds == self.run.settings.rounds else self.run.under(rounds=rounds)
        agents = run.phases[-1].agents
        drawn = evenly(self.size, DRAWN)
        expected = self._expected(run, drawn)
        shared: dict[str, Any] = {
            "entry": self.entry,
            "seed": seed,
            "agents": self.size,
            "minds": {name: mind_named(name) for name in agents.minds},
            "silenced": self._silenced() if any(self.lost) else "",
            "weighted": any(map(run.phases[-1].weighted, agents.kinds)),
            "acts": list(run.phases[-1].interventions.values()),
            "idle": {} if self.entry.control == "isolated" else idle_interventions(self.run),
        }
        marked = annotations_of(self.run) if keep_paths else []
        parts = agents.split(by) if by else {}
        for history in self._histories(run, expected, replay=bool(by)):
            index = history.index
            ends = history.ends
            fixed = history.theory.fixed_point
            flat = history.block.start in self.flat
            has_path = keep_paths and expected.paths is not None
            yield RunMeasures(
                **shared,
                topic=history.row.name,
                row=history.row,
                complete=bool(history.delivery.network.degree[: self.size].min() >= self.size - 1),
                traits=_spans(agents, index),
                values=_values(history),
                parts={name: self._part(ends, index, some) for name, some in parts.items()},
                means=history.means,
                spreads=history.spreads,
                start=ends.start[self.sample],
                last=ends.rounds[:, self.sample],
                final=ends.final[self.sample],
                fixed=None if fixed is None else fixed[self.sample],
                paths=history.opinions[:, drawn] if keep_paths else None,
                expected_paths=np.asarray(expected.paths)[:, index] if has_path else None,
                speech=history.speech,
                lost=self.lost[index],
                corrected=corrects(self.run) and not flat,
                flat=flat,
                clusters=history.clusters,
                annotations=[mark for mark in marked if mark.topic in (None, history.row.question)],
                notes=history.notes,
            )

    def _expected(self, run: Run, drawn: Ints) -> "_Foreseen":
        expectation = Expectation(run, self.first)
        if expectation.obstacle:
            return _Foreseen(expectation)
        paths = []
        ending = deque[Floats](maxlen=window(run.settings.rounds, self.context))
        for now in expectation.path():
            paths.append(now[:, drawn])
            ending.append(now)
        end = self._final(np.array(ending))
        return _Foreseen(expectation, np.array(paths), end, expectation.fixed_point())

    def _histories(self, run: Run, expected: "_Foreseen", replay: bool) -> Iterator[History]:
        """What was heard is replayed where an exposure chose it, or `replay` asks for that."""
        expectation = expected.expectation
        rounds = run.settings.rounds
        conditions = expectation.begin(rounds)
        exposures = exposures_of(*(phase.settings for phase in run.phases)).values()
        selective = any(exposure.selective for exposure in exposures)
        heard = exposed(self.journal, self.run, rounds + 1) if selective or replay else None
        if heard and selective:
            ties = heard.last.delivery.ties
            delivery = Delivery(ties, ties.hearing)
        else:
            delivery = delivered(conditions, conditions.network)
        free = np.any([mind.free for mind in expectation.minds], axis=0)[:, : self.size]
        nonlinear = any(mind.beyond_theory for mind in kinds_of_mind(run.phases[-1].agents))
        reason = expectation.obstacle
        for index, row in enumerate(conditions.topics):
            x = self.opinions[:, index]
            ends = Ends.of(x[0], x[-window(rounds, self.context) :], self.context)
            matched = ~np.isnan(ends.start)
            means, spreads = _moments(x if matched.all() else np.where(matched, x, np.nan))
            end = None if expected.end is None else np.where(matched, expected.end[index], np.nan)
            fixed = None if expected.fixed is None else expected.fixed[index]
            yield History(
                opinions=x,
                expressed=self.last.meant[index, : self.size],
                run=run,
                row=row,
                index=index,
                block=self.blocks[index],
                last_rows=self.opinions[-1],
                ends=ends,
                means=means,
                spreads=spreads,
                free=free[index],
                judged=self.context,
                delivery=delivery,
                heard=heard,
                theory=Theory(end, fixed, expectation.undisturbed),
                speech={
                    name: np.concatenate([[], *(each[index] for each in by_round)])
                    for name, by_round in self.speech.items()
                },
                utterances=int(self.asked[index]),
                clusters=clusters(ends.final) if nonlinear else None,
                notes={f"Theory is not shown: {reason}."} if reason else set(),
            )


class _Foreseen(NamedTuple):
    """What theory expects on all topics, where it says anything."""

    expectation: Expectation
    paths: Floats | None = None  # (rounds, topics, drawn agents)
    end: Floats | None = None
    fixed: Floats | None = None


def _values(history: History) -> dict[str, float]:
    """Every analysis's measures. A user's come last, so that they cannot disturb the others."""
    values: dict[str, float] = {}
    for kind in sorted(ANALYSES.values(), key=lambda kind: (not kind.built_in(), kind.position)):
        analysis = kind(history.run.settings)
        if kind.built_in():
            values |= {name: float(value) for name, value in analysis.measure(history).items()}
            continue
        who = f"In run {history.run.id}, the analysis {kind.name!r}"
        with guarded(who):
            found = {name: float(value) for name, value in analysis.measure(history).items()}
        for name in found:
            if name in values or name in built_in_measures():
                raise StudyStopped(f"{who} gave {name!r}, which is another's measure. Rename it.")
            if name not in kind.measures:
                raise StudyStopped(f"{who} gave {name!r}, which is not among its `measures`.")
        values |= found
    return values


def _spans(agents: Agents, topic: int) -> dict[tuple[str, str], Span]:
    spans = {}
    for mind in agents.minds:
        for name in mind_named(mind).traits():
            values = agents.trait(name)[topic, agents.having("mind", mind)]
            spans[mind, name] = Span(float(values.min()), float(values.max()))
    return spans


def _moments(opinions: Floats) -> Floats:
    """The mean and the spread by round; of a large run, a round at a time to spare memory."""
    blocks = opinions[:, None] if opinions.shape[1] > SAMPLED else [opinions]
    return np.hstack([(average(block), spread(block)) for block in blocks])
