"""Measuring stored runs: every analysis computes its measures from each run's history."""

from collections import deque
from collections.abc import Collection, Hashable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.measures.committed import Cohort, LeftOut, committed_at_end
from swaylab.analysis.measures.history import SAMPLED, Ends, History, StoredRounds, Theory, window
from swaylab.analysis.measures.measured import (
    DRAWN,
    AgentSample,
    MessageSummary,
    RunMeasures,
    Span,
    Treatment,
    built_in_measures,
)
from swaylab.analysis.measures.outcomes import as_tasks, levels_of_run, seeding
from swaylab.analysis.measures.shape import clusters, exposed
from swaylab.analysis.measures.spread import spreads
from swaylab.analysis.measures.world import RANDOM, studied, summary_of
from swaylab.analysis.section import grouped
from swaylab.analysis.stats.estimates import average, spread
from swaylab.analysis.units import own_scale
from swaylab.errors import StudyStopped
from swaylab.numerics.arrays import Flags, Floats, Ints, evenly
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.active import annotations_of, idle_interventions
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.stance import corrects
from swaylab.sim.expectation import Expectation
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.exposures.chain import delivered
from swaylab.sim.log import Delivery
from swaylab.sim.minds.numeric import kinds_of_mind, mind_named
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.spec.registry import ANALYSES, guarded
from swaylab.spec.topics.forms import Scale

_KEPT = 100  # about so many runs keep their paths, so that a chart can choose among them
Until = int | Mapping[int, int] | None  # the last round that is looked at, which may differ by run


def measure_all(
    journal: Journal,
    by: str | None = None,
    until: Until = None,
    entries: list[Entry] | None = None,
    without: Collection[str] = (),
    left_out: LeftOut | None = None,
) -> list[RunMeasures]:
    """Return the measures of each topic of each run that has begun.

    Args:
        journal: The results folder.
        by: The attribute of agents by which each run is also measured in parts.
        until: The last round to look at, for all runs or by run.
        entries: The runs to measure, if not all.
        without: Groups that count in no outcome, as if they were confederates.
        left_out: Agents who are treated as committed, because another condition commits them.
    """
    measured: list[RunMeasures] = []
    entries = journal.entries() if entries is None else entries
    entries = [entry for entry in entries if journal.played(entry.run)]
    seed_of = seeding(journal)
    scale = own_scale(journal)
    conditions = list(grouped(entries, lambda e: e.condition).values())
    kept = {
        same[at].run
        for same in conditions[:100]
        for at in evenly(len(same), _KEPT // len(conditions) + 3)
    }
    for entry in entries:
        last = until.get(entry.run) if isinstance(until, Mapping) else until
        measurer = _Measurer(journal, entry, last, without, left_out or {}, scale)
        measured += measurer.measure(seed_of(entry), by, entry.run in kept)
    for analysis, stored in journal.own_analyses.items():
        if analysis not in ANALYSES:
            for run in measured:
                run.values |= stored.of(run.entry.run, run.row.name, len(run.means) - 1)
    return as_tasks(measured)


def measure_finished(
    journal: Journal,
    by: str | None = None,
    until: Until = None,
    without: Collection[str] = (),
    left_out: LeftOut | None = None,
) -> list[RunMeasures]:
    """Return the measures of the finished runs, or of all runs if none has finished.

    An unfinished run is left out because it would be averaged in at an earlier round. The runs
    of the random control are always left out. `journal`, `by`, `until`, `without` and `left_out`
    are as in `measure_all`.
    """
    entries = studied(journal)
    done = [entry for entry in entries if entry.status == "done"]
    if not done and until is None:
        until = min(filter(None, (journal.played(e.run) for e in entries)), default=1) - 1
    return measure_all(journal, by, until, done or entries, without, left_out)


class _Measurer:
    """A _Measurer measures one run."""

    def __init__(
        self,
        journal: Journal,
        entry: Entry,
        until: int | None,
        without: Collection[str],
        left_out: LeftOut,
        scale: Scale,
    ) -> None:
        self.journal, self.entry, self.scale = journal, entry, scale
        self.run = journal.load(entry)
        played = journal.played(entry.run)
        self.played = played if until is None else min(played, until + 1)
        self.stored = StoredRounds(journal, self.run, self.played)
        agents = self.run.phases[-1].agents
        self.counted = ~agents.confederates
        for group in without:
            self.counted &= ~agents.having("group", group)
        self.cohorts = [Cohort(self.run.seed, self.run.size, row.name) for row in self.run.topics]
        self.committed = committed_at_end(self.run, self.played - 1) & self.counted
        self.uncommitted = self.counted & ~self.committed  # (rows, agents)
        for row, cohort in enumerate(self.cohorts):
            everywhere = self.uncommitted[row].copy()
            everywhere[left_out.get(cohort, [])] = False
            # If nobody is free, there is only the committed agents' outcome to report.
            choices = (everywhere, self.uncommitted[row], self.counted)
            self.uncommitted[row] = next((each for each in choices if each.any()), self.counted)

    def _of_counted(self, opinions: Floats) -> Floats:
        return opinions if self.counted.all() else np.where(self.counted, opinions, np.nan)

    def measure(self, seed: Hashable, by: str | None, keep_paths: bool) -> Iterator[RunMeasures]:
        """Yield the measures of each row.

        Args:
            seed: What the run shares with the runs that it is paired with.
            by: The attribute by which agents are also measured in groups.
            keep_paths: Whether to keep some agents' opinions in every round, for a chart.
        """
        rounds = self.played - 1
        run = self.run if rounds == self.run.settings.rounds else self.run.under(rounds=rounds)
        agents = run.phases[-1].agents
        sample = evenly(run.size, SAMPLED)
        drawn = np.flatnonzero(self.counted)
        drawn = drawn[evenly(len(drawn), DRAWN)]
        expected = self._expected(run, drawn)
        kinds = np.flatnonzero(np.bincount(agents.kind[self.counted], minlength=1))
        channels = (channel_of(phase.settings.channel) for phase in run.phases)
        shared: dict[str, Any] = {
            "entry": self.entry,
            "seed": seed,
            "levels": levels_of_run(self.entry),
            "condition": self.entry.condition,
            "agents": int(self.counted.sum()),
            "groups": tuple(dict.fromkeys(agents.kinds[kind]["group"] for kind in kinds)),
            "unprompted": bool(run.phases[0].viewless[self.counted].all() and self.stored.unheard),
            "faithful": all(channel.passes_numbers_unchanged() for channel in channels),
            "minds": {name: mind_named(name) for name in agents.minds},
        }
        silenced = self.stored.silenced()
        weighted = any(map(run.phases[-1].weighted, agents.kinds))
        acts = list(run.phases[-1].interventions.values())
        idle = {} if self.entry.control == "isolated" else idle_interventions(self.run)
        marked = annotations_of(self.run) if keep_paths else []
        parts = run.phases[-1].split(by) if by else {}
        parts = {name: some for name, some in parts.items() if self.counted[some].any()}
        analyses = sorted(ANALYSES.values(), key=lambda kind: (not kind.built_in(), kind.position))
        # Agents who choose at random call no model, so their opinions would mean nothing.
        opinionless = run.settings.topicless or self.entry.control == RANDOM
        analyses = [kind(run.settings) for kind in analyses if kind.suits(opinionless)]
        for history in self._histories(run, expected, replay=bool(by)):
            index, ends, fixed = history.index, history.ends, history.theory.fixed_point
            flat = history.block.start in self.stored.flat
            has_path = keep_paths and expected.paths is not None
            free = _among(history, self.uncommitted[index])
            given = [(each, history if each.counts_committed else free) for each in analyses]
            yield RunMeasures(
                **shared,
                cohort=self.cohorts[index],
                committed=np.flatnonzero(self.committed[index]),
                uncommitted=int(free.counted.sum()),
                topic=history.row.name if history.row.truth is None else history.row.topic,
                topic_number=index,
                row=history.row,
                complete=bool(history.delivery.network.degree[: run.size].min() >= run.size - 1),
                traits=_spans(agents, index),
                values=_values(given),
                meanings={k: v for each, seen in given for k, v in each.defines(seen).items()},
                courses={k: v for each, seen in given for k, v in each.by_round(seen).items()},
                cascades=history.cascades,
                parts={name: _part(given, some) for name, some in parts.items()},
                means=history.means,
                spreads=history.spreads,
                clusters=history.clusters,
                sample=AgentSample(
                    first=history.opinions[0, sample],
                    start=ends.start[sample],
                    last=ends.rounds[:, sample],
                    final=ends.final[sample],
                    fixed=None if fixed is None else fixed[sample],
                    paths=history.opinions[:, drawn] if keep_paths else None,
                    expected_paths=np.asarray(expected.paths)[:, index] if has_path else None,
                ),
                messages=MessageSummary(
                    speech=history.speech,
                    lost=self.stored.lost[index],
                    shortened=self.stored.shortened,
                    silenced=silenced,
                    corrected=corrects(self.run) and not flat,
                    flat=flat,
                    weighted=weighted,
                ),
                treatment=Treatment(
                    acts=acts,
                    annotations=[mark for mark in marked if history.row.topic in mark.topics],
                    idle=idle,
                    jolts={
                        round_: _jolt(before[index], free.opinions[round_])
                        for round_, before in self.stored.replaced.items()
                    },
                ),
                world=summary_of(run, history.world) if history.leads else None,
                notes=history.notes,
            )

    def _expected(self, run: Run, drawn: Ints) -> "_Foreseen":
        expectation = Expectation(run, self.stored.first)
        no_theory = expectation.obstacle or run.settings.topicless
        if no_theory or all(row.truth is not None for row in run.topics):
            return _Foreseen(expectation)
        scored = np.array([self.stored.scored(row) for row in range(len(run.topics))])
        paths = []
        ending = deque[Floats](maxlen=window(run.settings.rounds, scored))
        for now in expectation.path():
            paths.append(now[:, drawn])
            ending.append(now)
        end = np.where(scored, average(np.array(ending), 0), ending[-1]) if scored.any() else now
        return _Foreseen(expectation, np.array(paths), end, expectation.fixed_point())

    def _histories(self, run: Run, expected: "_Foreseen", replay: bool) -> Iterator[History]:
        """Yield the history of each row. Of options with a right answer, only that one is used.

        Who heard whom is replayed if a feed or rewiring decided it, or if `replay` is true.
        """
        stored = self.stored
        expectation, rounds = expected.expectation, run.settings.rounds
        conditions = expectation.begin(rounds)
        exposures = exposures_of(*(phase.settings for phase in run.phases)).values()
        selective = any(exposure.selects_by_content() for exposure in exposures)
        replay &= run.topics[0].form.bounded and run.topics[0].truth is None
        replay &= not run.settings.world  # a world may change ties, which this replay would miss
        heard = exposed(self.journal, self.run, rounds + 1) if selective or replay else None
        if heard and selective:
            ties = heard.last.delivery.ties
            delivery = Delivery(ties, ties.hearing)
        else:
            delivery = delivered(conditions, conditions.network)
        free = np.any([mind.free for mind in expectation.minds], axis=0)[:, : run.size]
        minds = kinds_of_mind(run.phases[-1].agents)
        nonlinear = any(mind.is_nonlinear() for mind in minds)
        cascades = []
        if run.arguments:
            cascades = spreads(self.journal, self.run, played=self.played, counted=self.counted)
        first_rows = self._of_counted(np.array(list(map(stored.start, range(len(run.topics))))))
        last_rows = self._of_counted(stored.end())
        reason = expectation.obstacle
        movable = ~self.committed & (self.uncommitted | ~self.counted)
        for index, row in enumerate(conditions.topics):
            if not row.measured:
                continue
            row = row.model_copy(update={"scale": self.scale})
            block = stored.blocks[index]
            x = self._of_counted(stored.opinions[:, index])
            scored = stored.scored(index)
            last = np.vstack([x[-window(rounds, scored) : -1], last_rows[index]])
            ends = Ends.of(first_rows[index], last, scored)
            matched = ~np.isnan(ends.start)
            means, moving = _moments(x if matched.all() else np.where(matched, x, np.nan))
            end = None if expected.end is None else np.where(matched, expected.end[index], np.nan)
            fixed = None if expected.fixed is None else self._of_counted(expected.fixed[index])
            yield History(
                opinions=x,
                expressed=self._of_counted(stored.last.meant[index, : run.size]),
                run=run,
                journal=self.journal,
                row=row,
                index=index,
                block=block,
                first_rows=first_rows,
                last_rows=last_rows,
                ends=ends,
                means=means,
                spreads=moving,
                free=free[index] & movable[index],
                judged=stored.llm_agents,
                delivery=delivery,
                heard=heard,
                theory=Theory(end, fixed, expectation.undisturbed),
                speech={
                    name: np.concatenate([[], *(each[index] for each in by_round)])
                    for name, by_round in stored.speech.items()
                },
                utterances=int(stored.asked[index]),
                clusters=clusters(ends.final) if nonlinear and row.form.bounded else None,
                counted=self.counted,
                whole_topic=stored.opinions[:, block],
                spoke=None if stored.spoke is None else stored.spoke[:, index],
                answers=[[a for a in each if a.topic == block.start] for each in stored.answers],
                world=stored.last.world if rounds == self.run.settings.rounds else {},
                cascades={
                    argument.name: cascade
                    for argument, cascade in zip(run.arguments, cascades, strict=True)
                    if argument.row == index or (row.truth and argument.topic == block.start)
                },
                notes={f"Theory is not shown: {reason}."} if reason else set(),
            )


class _Foreseen(NamedTuple):
    """A _Foreseen holds what theory expects on all rows, where theory applies."""

    expectation: Expectation
    paths: Floats | None = None  # (rounds, topics, drawn agents)
    end: Floats | None = None
    fixed: Floats | None = None


def _among(history: History, agents: Flags) -> History:
    """Return the history with only these agents counted. `agents` has a flag for each agent."""
    if np.array_equal(agents, history.counted):
        return history
    return replace(
        history,
        counted=agents,
        opinions=np.where(agents, history.opinions, np.nan),
        first_rows=np.where(agents, history.first_rows, np.nan),
        last_rows=np.where(agents, history.last_rows, np.nan),
    )


def _jolt(before: Floats, after: Floats) -> tuple[float, float]:
    """Return the mean opinion before and after views were set, over the agents in `after`."""
    return float(average(np.where(np.isnan(after), np.nan, before))), float(average(after))


def _values(given: list[tuple[Any, History]]) -> dict[str, float]:
    """Return every analysis's measures. Users' analyses come last, so they disturb no others."""
    values: dict[str, float] = {}
    for analysis, history in given:
        if analysis.built_in():
            values |= {name: float(value) for name, value in analysis.measure(history).items()}
            continue
        who = f"In run {history.run.id}, the analysis {analysis.name!r}"
        with guarded(who):
            found = {name: float(value) for name, value in analysis.measure(history).items()}
        for name in found:
            if name in values or name in built_in_measures():
                raise StudyStopped(f"{who} gave {name!r}, which is another's measure. Rename it.")
            if name not in analysis.measures:
                raise StudyStopped(f"{who} gave {name!r}, which is not among its `measures`.")
        values |= found
    return values


def _part(given: list[tuple[Any, History]], agents: Ints) -> dict[str, float]:
    """Return the measures of some agents only, from each analysis and the history it is given."""
    members = np.zeros(len(given[0][1].counted), bool)
    members[agents] = True
    values: dict[str, float] = {}
    for analysis, history in given:
        some = replace(history, counted=history.counted & members, whole=False)
        if some.counted.any():
            values |= {name: float(value) for name, value in analysis.of_part(some).items()}
    return values


def _spans(agents: Agents, topic: int) -> dict[tuple[str, str], Span]:
    spans = {}
    for mind in agents.minds:
        for name in mind_named(mind).traits():
            values = agents.trait(name)[topic, agents.having("mind", mind)]
            spans[mind, name] = Span(float(values.min()), float(values.max()))
    return spans


def _moments(opinions: Floats) -> Floats:
    """Return the mean and the spread by round. Large runs go round by round, to save memory."""
    blocks = opinions[:, None] if opinions.shape[1] > SAMPLED else [opinions]
    return np.hstack([(average(block), spread(block)) for block in blocks])
