"""The parts of a plan that say how many seeds, or how many real people, a study needs.

How much runs vary is taken from the user's pilot study, or else from a dry run.
"""

import math
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.compare.conditions import Pilot, check_effect_and_power, needed, pilot_in
from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.world import versus_random
from swaylab.analysis.measures.measured import defined
from swaylab.analysis.measures.run import measure_finished
from swaylab.analysis.measures.survey import PEOPLE, SurveyAnswers, is_survey
from swaylab.analysis.measures.world import RANDOM
from swaylab.analysis.section import Section
from swaylab.analysis.stats.contrasts import Contrast
from swaylab.analysis.stats.estimates import ALPHA, pairs_needed_unsure
from swaylab.analysis.stats.surveys import ENOUGH_REAL, people_needed, weighted_mean
from swaylab.errors import InputError
from swaylab.llm.speech.correction import APPROXIMATE
from swaylab.runner.estimate import money
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.builder import Builder
from swaylab.sim.records import Phase
from swaylab.spec.schema import RUN_LIMIT
from swaylab.spec.study_spec import StudySpec
from swaylab.wording import count, option
from swaylab.workflows.job import Objects
from swaylab.workflows.run import run_study

# The dry run has as many seeds as give about so many runs and opinions, within a range of seeds.
_DRY_RUNS = 2000
_DRY_OPINIONS = 2e7
_DRY_SEEDS = (20, 200)
# The study key that sets the number of replicates, for each kind of replicate.
_KEYS = {"seeds": "seeds", "draws": "draw.runs", "tasks": "tasks.count"}
_DEFAULT_PROFILE = "gpt-5.4"  # simulated in a dry run if the study's generator has no profile
Rows = list[dict[str, Any]]  # the cost of each role


def seeds_section(
    study: StudySpec,
    effect: float,
    power: float,
    pilot: Path | None,
    cost: Callable[[StudySpec], Rows],
) -> Section:
    """Return the section of a plan that says how many seeds an effect needs.

    Args:
        study: The study to plan.
        effect: The true difference to detect, in the user's units.
        power: The chance of detecting the effect, from 0 to 1.
        pilot: The results folder of a pilot study, or None to do a dry run.
        cost: Returns the calls and cost of each role in a study.
    """
    check_effect_and_power(effect, power)
    if pilot is None:
        varying, source = _dry_run(study)
    else:
        with Journal(pilot) as journal:
            varying = _pilot(study, journal, study.design.outcome)
            source = f"the pilot in {pilot}"
    found = varying.contrasts
    family = _count_comparisons(study) or len(found)
    worst, sd = varying.noisiest()
    seeds = needed(varying, effect, power, family)
    unit = _replicate_noun(study)
    rows = _cost_with_seeds(study, seeds, cost)
    calls = round(sum(row["calls"] for row in rows))
    section = Section("seeds", f"To detect an effect of {abs(effect):g}")
    adjusted = f", allowing for {family} comparisons" if family > 1 else ""
    baseline = ", compared with agents who choose at random," if _only_versus_random(study) else ""
    section.sentences = [
        f"It takes {seeds:,} {unit} to detect a difference of {abs(effect):g} in the "
        f"{varying.measure.description}{baseline} with a power of {power:.0%}{adjusted}. "
        f"That is {calls:,} calls, costing {money(rows)}.",
        f"The difference between paired runs has a standard deviation of {sd:.3g}"
        f"{', in the comparison where it varies most' if len(found) > 1 else ''}. "
        f"This is estimated from {count(worst.effect.runs, 'pair')} of runs in {source}.",
    ]
    sure = pairs_needed_unsure(abs(effect), sd, worst.effect.freedom, power, ALPHA / family)
    if sure > 1.1 * seeds:
        section.warnings.append(
            "So few pairs of runs leave the standard deviation uncertain. Allowing for this, it "
            f"takes {sure:,} {unit}."
        )
    if sd == 0:
        section.warnings.append(
            "The difference was the same for every seed, so two seeds would be enough."
        )
    if seeds * len(study.run_specs) / _count_replicates(study) > RUN_LIMIT:
        section.warnings.append(f"That is more than the limit of {RUN_LIMIT:,} runs.")
    known = all(row["cost"] is not None for row in rows)
    section.details = {
        "seeds": seeds,
        "effect": abs(effect),
        "power": power,
        "sd": sd,
        "calls": calls,
    }
    section.details["cost"] = sum(row["cost"] for row in rows) if known else None
    return section


def _count_comparisons(study: StudySpec) -> int:
    """Return how many comparisons on its outcome the study will test as one family.

    A world's random control is tested apart from all others, and so is not among them.
    """
    design = study.design
    topics = {t.name for settings in study.settings for t in settings.discussed}
    sizes = {key: len(values) for key, values in design.sweep.items()}
    if design.scenarios and "scenario" not in {*sizes, *design.draw}:
        sizes["scenario"] = len(design.scenarios)
    across = sizes.pop("topic", 1) - 1
    controls = {run_spec.control for run_spec in study.run_specs} - {"none", RANDOM}
    steps = sum(size - 1 for size in sizes.values()) + len(controls)
    return steps * len(topics) + across


def _only_versus_random(study: StudySpec) -> bool:
    """Return whether a study compares nothing but its agents with agents who choose at random."""
    has_control = any(run_spec.control == RANDOM for run_spec in study.run_specs)
    return has_control and not _count_comparisons(study)


def _pilot(study: StudySpec, journal: Journal, outcome: str | None = None) -> Pilot:
    """Return the comparisons in a results folder that show how much the study's runs will vary."""
    if _only_versus_random(study):
        observed = StudyMeasures(journal, measure_finished(journal, None))
        main = [outcome] if outcome else observed.comparison.focus.values()
        found = [e for e in versus_random(observed) if e.measure in main and e.difference.runs > 1]
        contrasts = [
            Contrast("control", RANDOM, "none", "", None, e.measure, e.difference, 0, (), True)
            for e in found
        ]
        if found:
            return Pilot(contrasts, defined(found[0].measure, found[0].cell.runs))
    return pilot_in(journal, outcome)


def _replicate_noun(study: StudySpec) -> str:
    if study.design.tasks:
        return "tasks"
    return "draws" if study.design.draws > 1 else "seeds"


def _count_replicates(study: StudySpec) -> int:
    """Return how many seeds, draws or tasks the study has."""
    tasks = len({run_spec.task for run_spec in study.run_specs})
    return {"seeds": len(study.design.seeds), "draws": study.design.draws, "tasks": tasks}[
        _replicate_noun(study)
    ]


def _resized(study: StudySpec, replicates: int, **more: Any) -> StudySpec:
    return study.set({_KEYS[_replicate_noun(study)]: replicates, **more})


def _cost_with_seeds(study: StudySpec, seeds: int, cost: Callable[[StudySpec], Rows]) -> Rows:
    """Return each role's calls and cost for so many seeds, extrapolated from two small studies.

    Two sizes are needed because an audit is paid for only once, however many seeds there are.
    """
    few = study.design.draws if _replicate_noun(study) == "draws" else 1
    return [
        {
            key: None if a[key] is None else a[key] + (b[key] - a[key]) * (seeds - few) / few
            for key in ("calls", "cost")
        }
        for a, b in zip(cost(_resized(study, few)), cost(_resized(study, 2 * few)), strict=True)
    ]


def _dry_run(study: StudySpec) -> tuple[Pilot, str]:
    """Do a dry run of a study, and return the dry run as a pilot with words that describe it."""
    if not (_count_comparisons(study) or _only_versus_random(study)):
        raise InputError(
            f"{option('effect')} needs two conditions to compare. Sweep a key, add scenarios or "
            f"a control, or name a fork with {option('pilot')}."
        )
    builder = Builder(study.origin)
    specs = [settings.channel for settings in study.settings]
    changes = dict[str, Any]()
    source = "a dry run"
    if any(channel_of(spec).uses_models() for spec in specs):
        _check_dry_run_serves(study, builder)
        generator = specs[0].generator.lower()
        named = [name for name in APPROXIMATE if generator.endswith(name)]
        profile = specs[0].profile or (*named, _DEFAULT_PROFILE)[0]
        changes = {"channel.kind": "profile", "channel.profile": profile}
        source += f" with the simulated profile {profile}. Your own models may vary more or less"
    runs = len(study.run_specs) / _count_replicates(study)
    size = max(sum(builder.counts(s)) * (s.rounds + 1) for s in study.settings)
    seeds = int(np.clip(min(_DRY_RUNS, _DRY_OPINIONS / size) / runs, *_DRY_SEEDS))
    seeds = min(seeds, _count_replicates(study)) if study.design.tasks else seeds
    with tempfile.TemporaryDirectory() as folder:
        run_study(_resized(study, seeds, **changes), Path(folder), Objects(), None)
        with Journal(Path(folder)) as journal:
            return _pilot(study, journal), source


def _check_dry_run_serves(study: StudySpec, builder: Builder) -> None:
    """Raise an InputError if the study's runs vary in a way that a dry run cannot show."""
    every = study.settings
    models = {
        (
            s.channel.kind,
            s.channel.generator,
            s.channel.appraiser,
            s.channel.temperature,
            s.channel.redrafts,
            s.channel.profile,
            str((s.prompts, s.phrases, s.channel.foreign)),
        )
        for s in every
    }
    acts = (act for settings in every for act in interventions_of(settings).values())
    obstacles = {
        "LLM agents": any(mind_named(m).is_llm() for s in every for m in builder.minds(s)),
        "a difference between models, prompts or channels": len(models) > 1,
        "a broadcast's text": any(a.message and a.message.needs_reading for a in acts),
        "swapped sides": study.design.controls.swapped and not every[0].channel.profile,
    }
    met = [what for what, found in obstacles.items() if found]
    if met:
        raise InputError(
            f"{option('effect')}: a dry run cannot show how runs vary with {met[0]}. Run a "
            f"few seeds, and name their folder with {option('pilot')}."
        )


_USUAL_PRECISION = 0.05  # as a share of the scale, if the user names no precision


def people_section(
    phases: Sequence[Phase],
    outcome: str | None,
    effect: float | None,
    power: float,
    pilot: Path | None,
    precision: float | None,
) -> Section:
    """Return how many real answers each condition of a survey needs.

    Args:
        phases: The set-up of one run of each condition.
        outcome: The study's `outcome`. By default a question with real answers, or the first.
        effect: A difference to detect between two conditions of different people.
        power: The wanted chance of detecting `effect`.
        pilot: A survey's results with real answers, which show how good the simulation is.
        precision: Instead of `effect`, the wanted half-width of each mean's 95% interval.
    """
    asked = {k: q for phase in phases for k, q in phase.settings.questions.items() if q.private}
    named = (outcome or "").removeprefix("final_").removeprefix("first_").partition(".")[0]
    name = min(asked, key=lambda each: (each != named, not asked[each].human))
    low, high = asked[name].ends
    populations = [phase.agents for phase in phases]
    weights = [np.ones(each.size) if each.weights is None else each.weights for each in populations]
    sizes = [weighted_mean(np.zeros(len(each)), each) for each in weights]
    design_effect = max(each.estimate.runs / each.effective for each in sizes)
    real = [each.real_answers.get(name, np.zeros(0)) for each in populations]
    real = [each[~np.isnan(each)] for each in real]
    correlation = 0.0
    if pilot:
        sd, correlation = _from_pilot(pilot, name)
        basis = f"The pilot's real answers have a standard deviation of {sd:.2f}"
    elif min(map(len, real)) >= ENOUGH_REAL and not asked[name].choices:
        sd = max(float(each.std(ddof=1)) for each in real)
        basis = f"The table's real answers have a standard deviation of {sd:.2f}"
    else:
        sd = (high - low) / 2
        basis = f"This assumes the largest standard deviation that the answers can have, {sd:g}"
    spread = sd * math.sqrt(design_effect)
    if effect is not None:
        check_effect_and_power(effect, power)
        margin = abs(effect) / math.sqrt(2)
        aim = f"detect a difference of {abs(effect):g} in {name} with a power of {power:.0%}"
    else:
        margin, power = _USUAL_PRECISION * (high - low) if precision is None else precision, 0.5
        aim = f"know the mean answer to {name} within ±{margin:g}"
    if not 1e-6 * sd < margin <= high - low:
        flag = option("precision" if effect is None else "effect")
        raise InputError(f"{flag} is on the scale of {name}: above 0, and at most {high - low:g}.")
    respondents = min(each.estimate.runs for each in sizes)
    needed, alone = (people_needed(spread, r, respondents, margin, power) for r in (correlation, 0))
    each = " in each condition" if len(phases) > 1 else ""
    section = Section("people", "How many real people are needed")
    section.details = {"people": needed, "people_alone": alone, "sd": sd}
    section.details |= {"correlation": correlation, "design_effect": design_effect}
    weighted = f", and the weights have a design effect of {design_effect:.2f}"
    section.sentences = [
        f"To {aim}, you need real answers from {needed:,} people{each}.",
        f"{basis}{weighted if design_effect > 1.005 else ''}.",
        f"The pilot's simulated answers correlate {correlation:.2f} with its real answers, which "
        f"saves {alone - needed:,} of the {alone:,} people needed without a simulation."
        if pilot
        else "The simulation is assumed to save nobody. To measure what it saves, name a survey's "
        f"results with real answers as {option('pilot')}.",
    ]
    if needed < ENOUGH_REAL:
        section.sentences.append(f"Intervals are reliable only from about {ENOUGH_REAL} people.")
    if needed > respondents:
        section.sentences.append(
            f"That is more than the study's {respondents:,} respondents{each}."
        )
    return section


def _from_pilot(pilot: Path, name: str) -> tuple[float, float]:
    """Return a pilot's largest standard deviation of real answers, and its mean correlation."""
    with Journal(pilot) as journal:
        items = SurveyAnswers([journal]).items if is_survey(journal) else []
    alone = len({item.asked for item in items}) == 1  # an import may not know the question's name
    item = next((item for item in items if item.asked == name or alone), None)
    corrected = [(a, a.correction) for a in item.before.values() if a.correction] if item else []
    if not corrected:
        raise InputError(f"{option('pilot')}: {pilot} has no real answers to {name}.")
    sds = [each.real[each.means[PEOPLE].members].std(ddof=1) for each, _ in corrected]
    return float(max(sds)), float(np.mean([found.correlation for _, found in corrected]))
