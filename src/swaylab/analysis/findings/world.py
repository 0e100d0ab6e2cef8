"""The findings that every world has, including a user's own world.

One finding gives the world's measures, counts unreadable actions, and draws the world by round.
The other finding compares each run with its paired run of agents who choose at random.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

import polars as pl
import scipy

from swaylab.analysis.comparison import Comparison
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure, RunMeasures, defined, size, without_controls
from swaylab.analysis.measures.world import RANDOM, actions_in
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Section, dotted, grouped, joined, labelled, ranged, some
from swaylab.analysis.stats.cells import RunGroup, cells, column, controls, paired_value, twin
from swaylab.analysis.stats.contrasts import FURTHER_ALPHA, Contrast
from swaylab.analysis.stats.estimates import ALPHA, Estimate, around, holm, proportion, settled
from swaylab.numerics.arrays import evenly, typical
from swaylab.sim.worlds.base import INVALID, world_of
from swaylab.spec.registry import ANALYSES, register
from swaylab.wording import count

_MARGIN = 0.1  # results within this share of a measure's range count as the same result
_FEWEST_PAIRS = 5  # fewer pairs of runs can agree by chance, so they never show "the same result"
_PANELS = 6
_RUNS_DRAWN = 20
_ROUNDS_DRAWN = 101
_AGENTS_DRAWN = 30  # in a larger world, single agents' choices are left to the page's explorer


def finished(run: RunMeasures) -> bool:
    """Return whether a run's world has been measured, which happens only at the run's end."""
    return INVALID in run.values


def world_cells(observed: StudyMeasures) -> list[RunGroup]:
    """Return the runs that have a world, grouped by condition."""
    return cells(run for run in observed.runs if run.world)


def is_about_world(observed: StudyMeasures) -> bool:
    """Return whether a study's main outcome is a measure of its world."""
    names = {name for run in observed.runs if run.world for name in (*run.world.measures, INVALID)}
    unmeasured = observed.topicless and names == {INVALID}
    return unmeasured or bool(names.intersection(observed.comparison.focus.values()))


def name_in_words(run: RunMeasures) -> str:
    """Return what a sentence calls a run's world, after the word "the"."""
    name = run.settings.world or ""
    world = world_of(run.settings)
    return name if world and world.name and world.built_in() else f"world “{name}”"


def where(run: RunMeasures) -> str:
    """Return the opening of a sentence about a run's world, such as "In the commons"."""
    name = name_in_words(run)
    own = (kind for kind in WorldFinding.__subclasses__() if kind.world == name)
    return f"{next(own, WorldFinding).preposition} the {name}"


def players(runs: Sequence[RunMeasures]) -> str:
    """Return how many agents count in a world's outcomes, with their groups if others do not."""
    summaries = [run.world for run in runs if run.world]
    agents = ranged([each.agents for each in summaries], "agent")
    if all(run.world is None or run.world.agents == run.agents for run in runs):
        return agents
    groups = dict.fromkeys(group for each in summaries for group in each.groups)
    return f"{agents} ({joined(groups)}; scripted agents are left out)"


def without_outcome(observed: StudyMeasures) -> str:
    """Return a sentence on why a study's world has no value for its main outcome."""
    runs = [run for run in observed.runs if run.world]
    world = name_in_words(runs[0])
    if not any(map(finished, runs)):
        return f"No run has finished, so the {world} has no outcome yet."
    main = next((run.world.measures[0] for run in runs if run.world and run.world.measures), None)
    if main is None:
        return f"The {world} has no measure of its own. The actions table shows what agents did."
    return f"{where(runs[0])}, no run gave a value for the {observed.words.measure(main)}."


class WorldFinding(Analysis):
    """A WorldFinding is an analysis that words the results of one kind of world."""

    world: ClassVar[str]  # the name of that world
    preposition: ClassVar[str] = "In"  # as in "In the commons"
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return any(finished(run) for run in observed.runs if run.settings.world == self.world)


@register("world")
class WorldOutcomes(Analysis):
    """WorldOutcomes gives the measures of the study's world, and counts unreadable actions."""

    position = 17
    needs_topic = False

    def measure(self, history: History) -> Mapping[str, float]:
        return history.world if history.leads else {}

    def defines(self, history: History) -> Mapping[str, Measure]:
        settings = history.run.settings
        world = world_of(settings)
        if not (settings.world and world):
            return {}
        undeclared = {name: Measure(name.replace("_", " ")) for name in history.world}
        invalid = {INVALID: size("number of unreadable actions")}
        return undeclared | dict(world.outcomes_in(settings)) | invalid

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.world for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        worded = any(
            issubclass(kind, WorldFinding) and kind().applies(observed)
            for kind in ANALYSES.values()
        )
        section = Section(self.name, "What came of the agents' actions", aside=worded)
        groups = world_cells(observed)
        words = observed.words
        for cell in groups:
            names = [name for name in _measures(cell) if cell[name].runs]
            section.rows.append(cell.row(*names, INVALID))
            results = [f"the {words.measure(n)} was {words.of(cell, n)}" for n in names]
            section.sentences += [cell.says(f"{'; '.join(results)}.")] if results else []
        section.sentences = some(section.sentences)
        _count_unreadable(section, observed)
        drawn = [groups[at] for at in evenly(len(groups), _PANELS)]
        section.chart("world_by_round", [p for cell in drawn for p in _reported(observed, cell)])
        choices = [_choices(observed, cell) for cell in drawn if _is_small(cell.first)]
        section.chart("choices", pl.concat(choices) if choices else [])
        return section


def _measures(cell: RunGroup) -> list[str]:
    return list(dict.fromkeys(n for run in cell.runs if run.world for n in run.world.measures))


def _count_unreadable(section: Section, observed: StudyMeasures) -> None:
    """Add a warning that counts the unreadable actions, or a sentence that there were none."""
    runs = [run for run in observed.runs if run.world and run.channel.uses_models()]
    if all(run[INVALID] == 0 for run in runs):
        section.details[INVALID] = 0
        if any(run.has_llm_agents for run in runs):
            section.sentences.append("Every action that a model chose could be read.")
        return
    readable = actions_in(observed.journal, runs)["ok"]
    lost = section.details[INVALID] = int((~readable).sum())
    if lost:
        section.warnings.append(
            f"{lost:,} of {count(len(readable), 'action')} could not be read, even after asking "
            "again. Those agents did nothing in that step, which can change the outcome. Their "
            "amounts are stored as missing, not as zero."
        )
        section.method = (
            f"Of {count(len(readable), 'action')}, {lost:,} could not be read after repeated "
            "requests, and the agent then did nothing."
        )


def _reported(observed: StudyMeasures, cell: RunGroup) -> Iterator[dict[str, Any]]:
    """Yield the numbers that the world reported by round, in a condition and its random control."""
    partners = set(map(twin, cell.runs))
    at_random = [run for run in observed.at_random if twin(run) in partners]
    for kind, runs in (("study", cell.runs), ("random", at_random)):
        for run in (runs[at] for at in evenly(len(runs), _RUNS_DRAWN)):
            # The last round of a finished run holds the measures, and no step.
            for number in evenly(len(run.means) - finished(run), _ROUNDS_DRAWN).tolist():
                for name, value in observed.journal.round(run.entry.run, number).world.items():
                    panel = dotted(name.replace("_", " "), cell.label)
                    place = {"panel": panel, "kind": kind, "run": run.entry.run, "round": number}
                    yield place | {"value": value}


def _is_small(run: RunMeasures) -> bool:
    return run.agents <= _AGENTS_DRAWN and len(run.means) <= _ROUNDS_DRAWN


def _choices(observed: StudyMeasures, cell: RunGroup) -> pl.DataFrame:
    """Return each agent's choices in a typical run. Amounts of one action in a round are summed."""
    values = column(cell.runs, next(iter(_measures(cell)), INVALID))
    run = cell.runs[int(typical(values, 1)[0])]
    actions = actions_in(observed.journal, [run]).sort("agent", maintain_order=True)
    label = dotted(cell.label, f"run {run.entry.run}")
    with_amounts = pl.col("asked").is_not_null().any().over("action")
    return (
        actions.with_columns(
            panel=pl.when(with_amounts)
            .then(pl.col("action") + f" · {label}")
            .otherwise(pl.lit(label)),
            agent=pl.concat_str("name", pl.format("({})", "group"), separator=" "),
            action=pl.when("ok").then("action").otherwise(pl.lit("unreadable")),
        )
        .group_by("panel", "agent", "round", maintain_order=True)
        .agg(
            pl.col("action").unique(maintain_order=True).str.join(", "),
            amount=pl.when(pl.col("amount").is_not_null().any()).then(pl.col("amount").sum()),
        )
    )


Verdict = Literal["reproduced", "not reproduced", "undecided"]


class VersusRandom(NamedTuple):
    """A VersusRandom compares one measure of one condition with the paired random control."""

    cell: RunGroup
    measure: str
    study: Estimate
    random: Estimate
    difference: Estimate  # the study's value minus the random agents' value
    p_adjusted: float = math.nan
    verdict: Verdict = "undecided"


def versus_random(observed: StudyMeasures) -> list[VersusRandom]:
    """Return, for each measure and condition, whether random agents reproduce the result.

    A lack of statistical significance does not show that two results are the same. So a result
    counts as reproduced only if the whole 95% interval of the difference is close to zero.
    """
    partners = controls(observed.at_random, RANDOM)
    found = []
    for whole in cells(without_controls([run for run in observed.runs if run.world])):
        for name in (name for name in _measures(whole) if defined(name, whole.runs).compared):
            control = paired_value(partners, name)
            cell = RunGroup(
                whole.label, [r for r in whole.runs if math.isfinite(r[name] + control(r))]
            )
            if cell.runs:
                values = cell[name], cell.like(name, control), _difference(cell, name, control)
                found.append(VersusRandom(cell, name, *values))
    main = set(observed.comparison.focus.values())
    for is_main, places in grouped(range(len(found)), lambda at: found[at].measure in main).items():
        for at, p in zip(places, holm([found[at].difference for at in places]), strict=True):
            differs = p < (ALPHA if is_main else FURTHER_ALPHA)
            verdict: Verdict = "not reproduced" if differs else "undecided"
            verdict = "reproduced" if _is_same(found[at]) else verdict
            found[at] = found[at]._replace(p_adjusted=p, verdict=verdict)
    return found


def _difference(cell: RunGroup, name: str, control: Callable[[RunMeasures], float]) -> Estimate:
    """Return the paired difference of a measure from its value in the random control.

    Rules often give every pair exactly the same difference, which leaves no variance for a t test.
    The interval is then widened until its p-value is that of the exact sign test.
    """
    found = cell.effect(name, control)
    differences = {settled(run[name] - control(run)) for run in cell.runs}
    if len(differences) > 1 or found.runs < 2 or not found.mean:
        return found
    t_value = -float(scipy.special.stdtrit(found.runs - 1, 0.5 ** min(found.runs, 50)))
    limit = defined(name, cell.runs).width
    return around(found.mean, abs(found.mean) / t_value, found.runs).within(-limit, limit)


def _is_same(each: VersusRandom) -> bool:
    """Return whether the interval of a difference lies within the margin around zero."""
    measure = defined(each.measure, each.cell.runs)
    difference = each.difference
    scale = measure.width
    if math.isinf(scale):
        scale = max(abs(each.study.mean), abs(each.random.mean))
    largest = max(abs(difference.low), abs(difference.high))
    if measure.counts == "runs":  # pairs that all tie still leave room for rarer differences
        largest = max(largest, proportion(0, difference.runs).high)
    return difference.runs >= _FEWEST_PAIRS and largest <= _MARGIN * scale


_OPENINGS: dict[Verdict, str] = {
    "not reproduced": "agents who choose at random do not reproduce {results}.",
    "reproduced": "agents who choose at random reproduce {results}{conclusion}.",
    "undecided": "with {sample}, it is not clear whether agents who choose at random reproduce "
    "{results}. Add seeds to find out.",
}


@register("random_agents")
class RandomAgents(Analysis):
    """RandomAgents says which results also arise when every agent chooses at random."""

    position = 12
    needs_topic = False

    def applies(self, observed: StudyMeasures) -> bool:
        return any(map(finished, observed.runs)) and bool(observed.at_random)

    def find(self, observed: StudyMeasures) -> Section:
        llm_runs = [run for run in observed.runs if run.has_llm_agents]
        used_model = any(run.channel.uses_models() for run in llm_runs)
        title = "What needed the model?" if llm_runs else "What do random agents reproduce?"
        section = Section(self.name, title)
        section.method = (
            "As a control, each run was repeated with the same seed and with every agent choosing "
            "at random. These control runs called no model, and are in no other result."
        )
        if llm_runs and not used_model:
            section.sentences = [
                "A dry run cannot tell, because its LLM agents choose at random too."
            ]
            return section
        found = versus_random(observed)
        words = observed.words
        for each in found:
            numbers = {name: getattr(each, name) for name in VersusRandom._fields[1:]}
            section.rows.append(each.cell.row(**numbers))
        lines = []
        for same in grouped(found, lambda each: each.cell.label).values():
            for verdict, opening in _OPENINGS.items():
                judged = [each for each in same if each.verdict == verdict]
                if judged:
                    sentence = opening.format(
                        results=joined((_both(each, words) for each in judged), "and"),
                        sample=words.sample(max(each.difference.runs for each in judged)),
                        conclusion=", so no language model is needed for that" * used_model,
                    )
                    lines.append(judged[0].cell.says(sentence))
        section.sentences = some(_effects_at_random(observed), 3) + some(lines)
        if any(each.difference.runs > 1 for each in found):
            section.method += (
                " A result counted as reproduced by the control if, over at least "
                f"{_FEWEST_PAIRS} pairs, the 95% interval of the paired difference lay within "
                f"{_MARGIN:.0%} of the measure's range (or of the larger mean, for a measure "
                "without limits). Otherwise it counted as not reproduced if a paired t test with "
                "Holm's adjustment was significant, at 5% for the main outcome and 1% for others. "
                "Where all pairs differed by the same amount, a sign test was used instead."
            )
        return section


def _both(each: VersusRandom, words: Phrases) -> str:
    """Return a measure's name, with its value in the study and among random agents."""
    ours, theirs = (words.value(each.measure, found, False) for found in (each.study, each.random))
    return f"the {words.measure(each.measure)} ({ours} here, {theirs} at random)"


def _effects_at_random(observed: StudyMeasures) -> list[str]:
    """Return, for each significant effect on the main outcome, the effect among random agents."""
    primary = (each for each in observed.comparison.contrasts if each.primary)
    significant = [each for each in primary if each.holds and each.key != "control"]
    if not significant:
        return []
    # A comparison holds the control at "none", so here the random runs stand in for such runs.
    runs = [
        replace(run, levels=tuple((dict(run.levels) | {"control": "none"}).items()))
        for run in observed.at_random
    ]
    at_random = {each[:6]: each for each in Comparison.within(observed.journal, runs).contrasts}
    pairs = ((each, at_random[each[:6]]) for each in significant if each[:6] in at_random)
    return [_effect_at_random(ours, theirs, observed.words) for ours, theirs in pairs]


def _effect_at_random(ours: Contrast, theirs: Contrast, words: Phrases) -> str:
    sizes = (
        f"{words.signed(ours.measure, ours.effect)} here, and "
        f"{words.signed(ours.measure, theirs.effect)} among agents who choose at random"
    )
    same_way = theirs.holds and ours.effect.mean * theirs.effect.mean > 0
    conclusion = ", so the rules alone produce an effect in this direction" * same_way
    what = words.measure(ours.measure)
    return labelled("", f"the effect of {words.name(ours)} on the {what} was {sizes}{conclusion}.")
