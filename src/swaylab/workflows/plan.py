"""The `plan` command: a study's calls, cost and time, and the result that theory predicts."""

import math
from collections import Counter, deque
from itertools import compress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from swaylab.analysis.findings.base import StudyMeasures
from swaylab.analysis.findings.measured import BeyondTheData
from swaylab.analysis.measures.run import measure_finished
from swaylab.analysis.section import SPELLED_OUT, Findings, Section, grouped, shortened, some
from swaylab.errors import InputError
from swaylab.llm.catalog import BATCH_SHARE
from swaylab.llm.local import hub
from swaylab.numerics import markov
from swaylab.runner.counter import CallCounter, Demands
from swaylab.runner.counting import Counted, RunCounter
from swaylab.runner.estimate import (
    UNASKED,
    by_role,
    check_batches,
    money,
    needed_cap,
    summary,
    unbudgeted,
)
from swaylab.runner.model_set import ModelSet
from swaylab.runner.no_effect import refuse_settings_without_effect
from swaylab.runner.preflight import Preflight, check_room, disclosures
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.expectation import Expectation
from swaylab.sim.loop import Code
from swaylab.sim.minds.numeric import as_minds
from swaylab.sim.population.builder import Builder
from swaylab.sim.records import Run
from swaylab.spec.study_spec import StudySpec
from swaylab.wording import count, option
from swaylab.workflows.forecast import ForecastSpec, forecast_of
from swaylab.workflows.job import Objects
from swaylab.workflows.run import run_study, warnings_of
from swaylab.workflows.seeds import people_section, seeds_section


def costs(demands: Demands, model_set: ModelSet, rounds: int) -> Section:
    """Return the section of a plan on calls, money and time.

    Args:
        demands: The calls that were counted.
        model_set: The study's models and limits.
        rounds: How many rounds must follow one another.
    """
    section = Section("cost", "Calls, money and time", rows=by_role(demands, model_set, rounds))
    rows = section.rows
    limits = model_set.limits
    totals = {
        key: sum(row[key] or 0 for row in rows)
        for key in ("calls", "input_tokens", "output_tokens", "cost", "seconds")
    }
    unknown = any(row["cost"] is None for row in rows)
    totals["batches"] = sum(row["batches"] or 0 for row in rows)
    section.details = totals | ({"cost": None} if unknown else {})
    if not rows:
        section.sentences.append("This study calls no model, and costs nothing.")
        return section
    sentence = summary(rows)
    if totals["cost"]:
        most = money(rows, "cost_at_limit")
        sentence += f" If every reply had the greatest length allowed, the cost would be {most}."
    section.sentences.append(sentence)
    section.sentences.append(
        "Tokens are estimated from the prompts. More calls are made if a call fails, if a message "
        "argues for the wrong side and is written again, or if a message is hard to score."
    )
    if shared := sum(demand.shared for demand in demands.values()):
        section.sentences.append(
            f"Conditions with the same seed share their calls until they differ, which saves at "
            f"least {count(shared, 'call')}."
        )
    specs = (getattr(demand.settings, "conversation", None) for demand in demands.values())
    if any(spec and spec.redrafts for spec in specs):
        section.sentences.append(
            "The estimate assumes that every reply is written again, though only poor replies are."
        )
    cached = sum(row["cached_tokens"] or 0 for row in rows)
    if cached:
        share = cached / totals["input_tokens"]
        section.sentences.append(
            f"The estimate assumes that {share:.0%} of the prompts are cached."
        )
    cards = [model_set.card(row["model"]) for row in rows]
    for flag, offered, delay in (
        ("flex", [card.provider.flex for card in cards], "make each call slower"),
        ("batch", [card.provider.batches for card in cards], "take hours"),
    ):
        cost = sum(row["cost"] or 0 for row in compress(rows, offered))
        if cost > UNASKED / 2 and not limits.batch and not any(card.tier for card in cards):
            saved = cost * (1 - BATCH_SHARE)
            section.sentences.append(f"{option(flag)} would save about ${saved:,.2f}, and {delay}.")
    problem = needed_cap(rows, model_set)
    if problem:
        section.warnings.append(problem)
    if unbudgeted(rows, model_set):
        section.sentences.append(
            f"Above ${UNASKED:g}, `run` needs {option('budget')} or asks before it starts."
        )
    for cap, need, flag in (
        (limits.budget, totals["cost"], "budget"),
        (limits.max_calls, totals["calls"], "cap on calls"),
    ):
        if cap is not None and need > cap:
            section.warnings.append(f"The {flag} of {cap:,g} will stop the study before its end.")
    return section


_RUNS_A_CONDITION = 10  # the runs of each condition for which theory is worked out
_LONGEST = 5000  # rounds searched for agreement


class SampledRun(NamedTuple):
    """A SampledRun is one of the few runs for which a plan works out what theory expects."""

    condition: str
    run: Run


class Wanted(NamedTuple):
    """Wanted is an effect that a study should detect, or the precision that a survey needs."""

    effect: float | None = None
    power: float = 0.8
    pilot: Path | None = None
    precision: float | None = None  # half the width of a mean's 95% interval


def plan(
    study: StudySpec,
    agreement: float | None,
    pilot: Path | None,
    wanted: Wanted,
    own: Objects,
) -> Findings:
    """Return what a study would cost and what is expected of the study. No model is called.

    Args:
        study: The study to plan.
        agreement: A standard deviation of opinions, to find how many rounds it takes to reach.
        pilot: A results folder from which to forecast the study.
        wanted: An effect or a precision, to find how many seeds or real people that takes.
        own: The user's own models, agent types and rankings.
    """
    if agreement is not None and not 0 < agreement < 1:
        raise InputError(
            f"{option('agreement')} is a standard deviation of opinions, between 0 and 1."
        )
    survey = study.settings[0].is_survey
    if survey and agreement is not None:
        raise InputError(f"{option('agreement')} is about opinions, and not a survey's answers.")
    if not survey and wanted.precision is not None:
        raise InputError(f"{option('precision')} is for a survey. Use {option('effect')}.")
    code = own.code(study.settings)
    builder = Builder(study.origin, code.minds)
    model_set = ModelSet(study.settings[0], study.origin.base, own.models)
    warnings = warnings_of(study, builder, as_minds(own.minds))
    memory, disk = check_room(study.run_specs, builder, Path())
    preflight = Preflight(model_set, ChannelFiles.beside(study.origin), code)
    seen = Counter[str]()
    samples = []
    for run_spec in study.run_specs:
        seen[run_spec.condition] += 1
        sampled = seen[run_spec.condition] <= (_RUNS_A_CONDITION if memory < 1e9 else 1)
        if sampled or channel_of(run_spec.settings.channel).uses_models():
            run = builder.run(run_spec)
            preflight.expect(run)
            if sampled:
                samples.append(SampledRun(run_spec.condition, run))
    demands = preflight.count()
    refuse_settings_without_effect(study, builder, preflight, isinstance(study, ForecastSpec))
    cards = model_set.cards(demands)
    check_batches(cards, model_set)
    try:
        downloads = model_set.downloads(cards)
    except hub.Offline:
        downloads = ["Some models are not on this machine, and their size cannot be looked up now."]
    first = samples[0].run.phases[0]
    network = [f"Network of the first run: {first.network.summary}"] * first.settings.networked
    notes = [
        f"{count(len(study.run_specs), 'run')} in {count(len(seen), 'condition')}; about "
        f"{memory / 1e9:.1f} GB of memory, not counting models, and {max(disk / 1e6, 0.1):,.1f} MB "
        "of results.",
        *filter(None, [" ".join([*network, *first.agents.notes])]),
        *downloads,
        *disclosures(preflight.words, demands, model_set, remote=False),
        *(f"Warning: {warning}" for warning in warnings + preflight.warnings),
    ]
    sections = [costs(demands, model_set, first.settings.rounds)]
    if survey:
        phases = {
            each.condition: each.run.phases[0] for each in samples if each.run.control == "none"
        }
        people = people_section(list(phases.values()), study.design.outcome, *wanted)
        sections.insert(0 if wanted != Wanted() else 1, people)
    else:
        sections.append(_theory(samples))
    if preflight.counter.examples:
        sections.insert(2 if survey else 1, _prompts(preflight.counter))
    if agreement is not None:
        runs = Counter(run_spec.condition for run_spec in study.run_specs)
        sections.append(_agreement(samples, agreement, runs, model_set, preflight.saved))
    if wanted.effect is not None and not survey:

        def cost(sized: StudySpec) -> list[dict[str, Any]]:
            resized = Preflight(model_set, preflight.saved, code)
            for run_spec in sized.run_specs:
                if channel_of(run_spec.settings.channel).uses_models():
                    resized.expect(builder.run(run_spec))
            return by_role(resized.count(), model_set, first.settings.rounds)

        sections.insert(0, seeds_section(study, wanted.effect, wanted.power, wanted.pilot, cost))
    if pilot is not None:
        sections.append(_forecast(study, pilot, own))
    return Findings(f"Plan: {study.design.title or study.origin.name}", notes, sections)


def _prompts(counter: CallCounter) -> Section:
    """Return a section that shows one prompt of each kind, as the prompt will be sent."""
    section = Section("prompts", "What will be sent")
    for name, request in counter.examples.items():
        messages = [turn | {"content": counter.shown(turn["content"])} for turn in request.messages]
        section.details.setdefault("prompts", {})[name] = messages
        if len(messages) > 2:
            worked = {"role": "…", "content": count(len(messages) // 2 - 1, "worked example")}
            messages = [messages[0], worked, messages[-1]]
        section.quoted[name] = "\n".join(f"{turn['role']}: {turn['content']}" for turn in messages)
    return section


def _theory(samples: list[SampledRun]) -> Section:
    """Return a section with each condition's expected final mean and spread."""
    section = Section("theory", "What theory expects")
    rows = []
    remarks = set()
    for condition, run in samples:
        if run.phases[0].viewless.any():
            remarks.add("Theory is not shown: the model will choose some agents' starting views.")
            continue
        expectation = Expectation(run)
        if expectation.obstacle:
            remarks.add(f"Theory is not shown: {expectation.obstacle}.")
            continue
        counted = ~run.phases[0].agents.confederates
        final = deque(expectation.path(), maxlen=1)[0][:, counted]
        fixed = expectation.fixed_point()
        fixed = None if fixed is None else fixed[:, counted]
        speed = {}
        trust = expectation.averaging()
        if trust is not None:
            remarks |= set(filter(None, [markov.obstacle(trust)]))
            lambda2 = markov.second_eigenvalue(trust)
            speed = {"lambda2": lambda2, "halving_time": markov.rounds_to_shrink(lambda2, 0.5)}
        for index, topic in enumerate(run.settings.held):
            limit = (
                {}
                if fixed is None
                else {"fixed_mean": fixed[index].mean(), "fixed_sd": fixed[index].std()}
            )
            rows.append(
                (
                    (condition, topic.name),
                    {
                        "final_mean": final[index].mean(),
                        "final_sd": final[index].std(),
                        **limit,
                        **speed,
                    },
                )
            )
    for (condition, name), same in grouped(rows, lambda row: row[0]).items():
        means = {
            key: float(np.mean([each.get(key, np.nan) for _, each in same])) for key in same[0][1]
        }
        section.rows.append({"condition": condition, "topic": name, **means})
    if len(section.rows) == 1:
        row = section.rows[0]
        section.sentences.append(
            "If messages carry opinions without distortion, the mean opinion ends at "
            f"{row['final_mean']:.2f} on a scale from 0 to 1, with a standard deviation of "
            f"{row['final_sd']:.3f}."
        )
    section.sentences += sorted(remarks)[:SPELLED_OUT]
    return section


def _rounds_to_agree(run: Run, agreement: float) -> float:
    """Return the rounds until the expected spread falls to `agreement`, or infinity.

    Beyond the longest path that is searched, the second eigenvalue gives the rest.
    """
    before = None
    expectation = Expectation(run.under(rounds=_LONGEST))
    for round_, now in enumerate(expectation.path()):
        spread = now[:, ~run.phases[0].agents.confederates].std(axis=1).max()
        if spread <= agreement:
            return round_
        if before is not None and expectation.undisturbed and np.abs(now - before).max() < 1e-10:
            return math.inf
        before = now
    trust = expectation.averaging()
    more = (
        math.inf
        if trust is None
        else markov.rounds_to_shrink(markov.second_eigenvalue(trust), agreement / spread)
    )
    return _LONGEST + more


def _agreement(
    samples: list[SampledRun],
    agreement: float,
    runs_in: Counter[str],
    model_set: ModelSet,
    saved: ChannelFiles,
) -> Section:
    """Return a section with the rounds and cost that each condition needs to reach agreement."""
    section = Section("agreement", f"To bring the standard deviation down to {agreement:g}")
    for condition, same in grouped(samples, lambda sample: sample.condition).items():
        lead = f"{shortened(condition)}: " if len(runs_in) > 1 else ""
        run = same[0].run
        obstacles = (Expectation(each.run.under(rounds=_LONGEST)).obstacle for each in same)
        obstacle = next(filter(None, obstacles), None)
        if obstacle:
            section.sentences.append(f"{lead}Theory cannot say: {obstacle}.")
            continue
        rounds = max(_rounds_to_agree(each.run, agreement) for each in same)
        if math.isinf(rounds):
            section.rows.append({"condition": condition, "rounds": None})
            section.sentences.append(
                f"{lead}No number of rounds is enough: the disagreement lasts."
            )
            continue
        counter = CallCounter(model_set.job)
        rounds = math.ceil(rounds)
        run_counter = RunCounter(counter, saved, Code.registered())
        for _ in range(runs_in[condition]):
            run_counter.count([Counted(run.under(rounds=rounds))])
        rows = by_role(counter.demands, model_set, rounds)
        calls = sum(row["calls"] for row in rows)
        cost = (
            None if any(row["cost"] is None for row in rows) else sum(row["cost"] for row in rows)
        )
        section.rows.append(
            {"condition": condition, "rounds": rounds, "calls": calls, "cost": cost}
        )
        section.sentences.append(
            f"{lead}It takes {count(rounds, 'round')}: {calls:,} calls, costing {money(rows)}."
        )
    section.sentences = some(section.sentences)
    return section


def _forecast(study: StudySpec, pilot: Path, own: Objects) -> Section:
    """Return a section with what `run --forecast` would find. The runs are not kept."""
    with Journal(pilot) as journal, TemporaryDirectory() as scratch:
        run_study(forecast_of(study, journal), Path(scratch), own._replace(models={}), None)
        with Journal(Path(scratch)) as forecast:
            section = BeyondTheData().find(
                StudyMeasures(forecast, measure_finished(forecast, None))
            )
    section.title = f"Forecast from the pilot in {pilot}"
    return section
