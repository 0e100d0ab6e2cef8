"""All the fits of a results folder: which runs are fitted together, and which rules are learnt."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from swaylab.analysis.fitting import firmness
from swaylab.analysis.fitting.choice_rule import ChoiceLearner
from swaylab.analysis.fitting.comparison import ChoiceFit, OpinionFit
from swaylab.analysis.fitting.grouping import (
    Part,
    form_of,
    has_unknown_rule,
    learner_of,
    names_of,
    parts_of,
    traces_of,
)
from swaylab.analysis.fitting.learner import Learner, TooLittleData
from swaylab.analysis.fitting.panel import Panel, series_of
from swaylab.analysis.fitting.step_rule import StepLearner
from swaylab.analysis.fitting.steps import frames_of
from swaylab.analysis.section import grouped, shortened
from swaylab.errors import InputError
from swaylab.numerics.arrays import Flags
from swaylab.numerics.stay_or_step import Frame
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.minds.belief import rule_of
from swaylab.sim.minds.numeric import rules_of
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Settings
from swaylab.wording import count, option

_MOST_VALUES = 12  # of the attribute by which agents are split
_MOST_OPINIONS = 50_000_000


class Learnt(NamedTuple):
    """A Learnt is the random rule of one kind of agent."""

    name: str  # empty if the folder has only one kind
    parts: list[Part]
    learner: Learner


@dataclass(eq=False)
class Fitted:
    """A Fitted is the comparison of models on some agents, with a record of who they are."""

    name: str  # empty if the folder has only one fit
    parts: list[Part]
    fit: OpinionFit | ChoiceFit | None  # None if none of these agents ever moved
    frames: dict[str, Frame]  # the log scale of each topic that asks for an estimate
    committed: int = 0  # how many agents were found to be committed, counted once in each run
    subset: str | None = None  # such as "party=Green", if only some of the agents are explained

    @property
    def generator(self) -> str:
        return " + ".join(sorted({part.generator for part in self.parts}))

    @property
    def runs(self) -> int:
        """The number of runs that were fitted."""
        return len({part.entry.run for part in self.parts})


class FolderFit:
    """A FolderFit holds everything that `fit` finds in a folder.

    Args:
        journal: The results folder.
        by: An attribute of the agents. Each of its values is then also fitted alone.

    Attributes:
        whole: One fit for each kind of agent, over all its topics and conditions.
        subsets: One fit for each of those kinds and each value of `by`.
        notes: What was left out, and why.
    """

    def __init__(self, journal: Journal, by: str | None = None) -> None:
        self.journal = journal
        self._learners: dict[Hashable, Learner] = {}
        self._left_out = Counter[str]()
        self.parts = [part for part in parts_of(journal, self._left_out) if not _is_planted(part)]
        if sum(each.answers.size for each in traces_of(self.parts)) > _MOST_OPINIONS:
            raise InputError(f"{journal.folder} is too large to fit. Fit a pilot with fewer runs.")
        covered = []
        for same in grouped(self.parts, lambda part: part.entry.run).values():
            why = _why_not_covered(same[0].entry.settings)
            self._left_out.update([why] if why else [])
            covered += [] if why else same
        self.notes = [f"{count(n, 'run')} left out: {why}." for why, n in self._left_out.items()]
        self._by = None
        if by and self.parts:
            self._by = self.parts[0].trace.run.phases[0].agents.find(by, option("by"))
        self._covered = bool(covered)
        kinds = _kinds(covered)
        self.whole = self._fits(list(zip(names_of(kinds), kinds, strict=True)), with_rule=True)
        self.subsets = _as_family([one for each in self.whole for one in self._split(each)])

    def require_a_fit(self) -> None:
        """Raise an error that says what is missing, if no runs could be fitted."""
        if not self.whole:
            problem = "has too little data to fit." if self._covered else "has no run to fit."
            raise TooLittleData(" ".join([f"{self.journal.folder} {problem}", *self.notes[-2:]]))

    def apart(self, whole: Fitted) -> list[Fitted]:
        """Return a fit for each condition and topic of a whole fit, which may be that fit alone."""
        if not isinstance(whole.fit, OpinionFit):
            return []
        conditions = grouped(whole.parts, lambda part: part.entry.condition)
        cells = list(conditions.values()) if len(conditions) < whole.runs else [whole.parts]
        if len(cells) == 1 and len(whole.fit.panel.topics) == 1:
            return [whole]
        found = []
        for cell in cells:
            condition = shortened(cell[0].entry.condition) if cells[1:] else ""
            for same in grouped(cell, lambda part: part.trace.topic).values():
                for row, dimension in enumerate(same[0].trace.rows):
                    name = " · ".join(filter(None, [dimension.name, condition]))
                    found.append(self._opinion_fit(name, same, rows=[row]))
        return _as_family([each for each in found if each])

    def rules(self, subset: Fitted | None = None) -> list[Learnt]:
        """Return the rule of each kind of agent that has enough data, in the folder or a subset."""
        parts = subset.parts if subset else self.parts
        kinds = list(grouped(parts, lambda part: (part.voice, form_of(part.trace.rows))).values())
        found = []
        for name, same in zip(names_of(kinds), kinds, strict=True):
            name = " · ".join(filter(None, [subset.name if subset else "", name]))
            if self._has_enough(self._learner(same), name):
                found.append(Learnt(name, same, self._learner(same)))
        return found

    def _has_enough(self, learner: Learner, name: str) -> bool:
        """Return whether a rule can be learnt, and if not, add a note that says why."""
        try:
            learner.require_enough(name or self.journal.folder)
        except TooLittleData as error:
            self.notes += [str(error)] * (str(error) not in self.notes)
            return False
        return True

    def _learner(self, parts: Sequence[Part]) -> Learner:
        key = tuple((id(part.trace), part.members.tobytes()) for part in parts)
        if key not in self._learners:
            self._learners[key] = learner_of(self.journal, parts)
        return self._learners[key]

    def _fits(self, named: list[tuple[str, list[Part]]], with_rule: bool) -> list[Fitted]:
        found = []
        for name, parts in named:
            unknown = any(has_unknown_rule(part.entry.settings) for part in parts)
            learner = self._learner(parts) if with_rule and unknown else None
            if isinstance(learner, ChoiceLearner):
                if self._has_enough(learner, name):
                    found.append(Fitted(name, parts, ChoiceFit(learner), {}))
            elif fitted := self._opinion_fit(name, parts, learner):
                found.append(fitted)
            else:
                self.notes.append(
                    f"{name or 'The folder'} needs at least two runs in which an agent who could "
                    "move has two opinions, so that runs can be held out. Add seeds."
                )
        return _as_family(found)

    def _opinion_fit(
        self,
        name: str,
        parts: list[Part],
        learner: Learner | None = None,
        rows: Sequence[int] | None = None,
    ) -> Fitted | None:
        """Return the comparison on some parts, or None if they lie in fewer than two runs."""
        panel, frames = panel_of(parts, rows)
        if len(panel.units) < 2:
            return None
        settings = parts[0].entry.settings
        rules = [] if frames else [rule_of(settings.belief, settings.held[:1], [])]
        committed = 0
        if settings.imported:  # a table marks no committed agent, and states no way of forgetting
            still = firmness.committed(panel)
            panel, committed = panel.focused(~still), int(still.sum())
            rules += [rule._replace(per_round=False, averaged=False) for rule in rules]
        fit = OpinionFit(panel, rules, _comparable(learner), mimic=_mimic(parts))
        return Fitted(name, parts, fit, frames, committed)

    def _split(self, whole: Fitted) -> list[Fitted]:
        """Return one fit for each value of `by`, with everyone else's opinions taken as given."""
        by = self._by
        if not by:
            return []
        runs = {part.entry.run: part.trace.run for part in whole.parts}
        columns = {key: np.array(run.phases[0].agents.values(by)) for key, run in runs.items()}
        values = sorted({value for column in columns.values() for value in column if value})
        if len(values) > _MOST_VALUES:
            raise InputError(
                f"{option('by', by)}: it has {len(values):,} values, and the limit is "
                f"{_MOST_VALUES}."
            )
        traces = traces_of(whole.parts)
        of_agents = np.concatenate(
            [columns[each.run.id][each.agents] for each in traces for _ in each.rows]
        )
        classes = {str(value): of_agents == value for value in values}
        ties_known = all(each.trusts is not None for each in traces) and not whole.frames
        speakers = classes if ties_known and len(classes) > 1 else {}
        found = []
        for value, members in classes.items():
            name = " · ".join(filter(None, [whole.name, f"{by}={value}"]))
            parts = [part._replace(only=columns[part.entry.run] == value) for part in whole.parts]
            parts = [part for part in parts if part.members.any()]
            for fitted in self._subset(whole, name, parts, members, speakers):
                fitted.subset = f"{by}={value}"
                found.append(fitted)
        return found

    def _subset(
        self,
        whole: Fitted,
        name: str,
        parts: list[Part],
        members: Flags,
        speakers: dict[str, Flags],
    ) -> list[Fitted]:
        """Return the fit of some members of a whole fit, or nothing if they are too few."""
        fit = whole.fit
        if not parts:
            return []
        if not isinstance(fit, OpinionFit):
            return self._fits([(name, parts)], with_rule=True)
        panel = fit.panel.focused(members)
        all_committed = whole.committed and not panel.modelled.any()
        changes = panel.changes[:, members]
        if np.isfinite(changes).any() and (all_committed or not (np.abs(changes) > 0).any()):
            return [Fitted(name, parts, None, whole.frames)]
        if len(panel.units) < 2:
            self.notes.append(f"{name} is left out, because it has fewer than two runs.")
            return []
        learner = _comparable(self._learner(parts)) if fit.learner else None
        return [
            Fitted(
                name,
                parts,
                OpinionFit(panel, fit.rules, learner, speakers, fit.mimic),
                whole.frames,
            )
        ]


def panel_of(
    parts: Sequence[Part], rows: Sequence[int] | None = None
) -> tuple[Panel, dict[str, Frame]]:
    """Return the panel of some parts, and their estimates' log scales. `rows` picks options."""
    traces = traces_of(parts)
    frames = frames_of(traces)
    every = [
        series_of(each, row, frames) for each in traces for row in rows or range(len(each.rows))
    ]
    return Panel.of(every), frames


def _comparable(learner: Learner | None) -> StepLearner | None:
    """Return a learner of the stay-or-step rule, if it has enough data to join the comparison."""
    return learner if isinstance(learner, StepLearner) and not learner.lacking() else None


def _as_family(family: list[Fitted]) -> list[Fitted]:
    """Tell each fit how many are reported together, which adjusts its test of an attractor."""
    for each in family:
        if isinstance(each.fit, OpinionFit):
            each.fit.fits = len(family)
    return family


def _is_planted(part: Part) -> bool:
    """Return whether all the agents of a part are confederates, who follow a script."""
    return bool(part.trace.run.phases[0].agents.confederates[part.members].all())


def _kinds(parts: Sequence[Part]) -> list[list[Part]]:
    """Return the parts grouped by runs whose agents are described alike.

    Such runs may differ in their topics, networks and interventions. Runs that are like no other
    run are pooled by their model, since a single run cannot be held out.
    """

    def broad(run: list[Part]) -> Hashable:
        return frozenset(part.generator for part in run), form_of(run[0].trace.rows)

    def narrow(run: list[Part]) -> Hashable:
        settings = run[0].entry.settings
        keys = settings.belief, settings.links, None if settings.imported else settings.channel
        return broad(run), frozenset(part.voice for part in run), repr(keys)

    runs = grouped(parts, lambda part: (part.entry.run, form_of(part.trace.rows))).values()
    sizes = Counter(map(narrow, runs))
    kinds = grouped(runs, lambda run: narrow(run) if sizes[narrow(run)] > 1 else broad(run))
    return [[part for run in same for part in run] for same in kinds.values()]


def _why_not_covered(settings: Settings) -> str | None:
    """Return what numeric agents do in these settings that no fitted model describes."""
    if has_unknown_rule(settings):
        return None
    if any(group.conformity for group in settings.groups.values()):
        return "no model here covers agents who conform"
    return next(
        filter(None, (act.beyond_fits for act in interventions_of(settings).values())), None
    )


def _mimic(parts: Sequence[Part]) -> str | None:
    """Return what would be mistaken for an attractor, in a study whose rules are known."""
    reasons: list[str | None] = []
    for settings in (part.entry.settings for part in parts):
        minds = [group.mind for group in settings.groups.values()]
        if all(map(MINDS.built_in, minds)) and not rules_of(settings):
            reasons += [MINDS[name].beyond_theory for name in minds]
            reasons += ["linked topics move one another"] if settings.links else []
            if channel_of(settings.channel).passes_numbers_unchanged():
                reasons.append("agents passed exact numbers, so nothing could bias them")
    return next(filter(None, reasons), None)
