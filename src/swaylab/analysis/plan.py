"""What a study will take and what theory expects of it, before anything is spent."""

import math
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np

from swaylab.analysis.findings import Findings
from swaylab.analysis.fit import fit_all, forecast
from swaylab.analysis.section import SPELLED_OUT, Section, count, grouped, shortened
from swaylab.dynamics import markov
from swaylab.errors import InputError
from swaylab.models.local.processor import cores
from swaylab.simulation.cast import Cast
from swaylab.simulation.demand import Ask, Demand
from swaylab.simulation.expectation import Expectation, beyond_theory
from swaylab.simulation.inputs import inputs_of
from swaylab.simulation.room import check_room
from swaylab.simulation.setup import Setup
from swaylab.simulation.worker import check_phase
from swaylab.store.journal import Journal
from swaylab.store.records import Run
from swaylab.study.schema import Limits
from swaylab.study.study import Study

_RUNS_A_CONDITION = 10  # theory is worked out for so many
_LONGEST = 5000  # rounds searched for agreement
# Tokens a second and core for the default models, and a hosted model's usual delay and pace.
_PREFILL, _DECODE, _ENTAIL = 18, 15, 85
_LATENCY, _STREAM = 0.7, 80


def plan(study: Study, agreement: float | None, pilot: Path | None) -> Findings:
    if agreement is not None and not 0 < agreement < 1:
        raise InputError("--agreement is a standard deviation of opinions, between 0 and 1.")
    setup, inputs, cast = Setup(study), inputs_of(study), Cast(study, {})
    memory, disk = check_room(study._trials, setup, Path())
    demand, asks, seen = Demand(inputs, cast.entails), [], Counter[str]()
    samples: list[tuple[str, Run]] = []
    for trial in study._trials:
        seen[trial.condition] += 1
        sampled = seen[trial.condition] <= (_RUNS_A_CONDITION if memory < 1e9 else 1)
        if sampled or trial.settings.channel.kind in ("language", "pool"):
            phase = setup.phase(trial.settings, trial.seed, trial.control)
            check_phase(phase, trial.seed, trial.control, inputs)
            asks += demand.of(phase, trial.control)
            samples += [(trial.condition, Run(0, trial.seed, trial.control, [phase]))] * sampled
    cast.cards(asks)
    first = samples[0][1].phases[0]
    notes = [
        f"{count(len(study._trials), 'run')} in {count(len(seen), 'condition')}; about "
        f"{memory / 1e9:.1f} GB of memory, models aside, and {disk / 1e6:,.1f} MB of results.",
        " ".join([f"Network of the first run: {first.network.summary}", *first.agents.notes]),
    ]
    sections = [_cost(asks, cast, first.settings.limits, first.settings.rounds), _theory(samples)]
    if agreement is not None:
        sections.append(_agreement(samples, agreement, study, cast))
    if pilot is not None:
        sections.append(_forecast(samples, pilot))
    return Findings(f"Plan: {study._design.title or study._name}", notes, sections)


def _by_role(asks: list[Ask], cast: Cast, limits: Limits, rounds: int) -> list[dict[str, Any]]:
    rows = []
    for (role, model), same in grouped(asks, lambda ask: (ask.role, ask.model)).items():
        card, weights = cast.card(model), np.array([ask.calls for ask in same], float)
        weights[0] += 1  # the role is tried once first
        calls = weights.sum()

        def total(name: str, same: list[Ask] = same, weights: np.ndarray = weights) -> float:
            return float(weights @ [getattr(ask, name) for ask in same])

        thinking = (card.spec.reasoning_tokens or 0) * calls
        read, written = total("read"), total("written") + thinking / 8
        price = card.price(round(read / calls), math.ceil(written / calls))
        most = card.price(round(1.25 * read / calls), round((total("limit") + thinking) / calls))
        if cast.entails(model):
            seconds = read / _ENTAIL / cores()
        elif card.provider == "local":
            fresh = (
                weights @ [ask.read if ask.fresh is None else ask.fresh for ask in same]
                + 9 * same[0].read
            )
            seconds = (fresh / _PREFILL + written / _DECODE) / cores()
        else:
            each = _LATENCY + written / calls / _STREAM
            seconds = max(
                each * max(calls / limits.concurrency, min(rounds, calls)),
                calls * 60 / (limits.requests_per_minute or math.inf),
            )
        rows.append(
            {
                "role": role,
                "model": model,
                "calls": round(calls),
                "input_tokens": round(read),
                "output_tokens": round(written),
                "cost": None if price is None else price * calls,
                "cost_at_limit": None if most is None else most * calls,
                "seconds": round(seconds),
            }
        )
    return rows


def _money(rows: list[dict[str, Any]], column: str = "cost") -> str:
    known = sum(row[column] or 0 for row in rows)
    if any(row[column] is None for row in rows):
        return f"${known:,.2f} and an unknown amount" if known else "an unknown amount"
    return f"${known:,.{2 if known >= 0.1 else 4}f}" if known else "nothing"


def _cost(asks: list[Ask], cast: Cast, limits: Limits, rounds: int) -> Section:
    section = Section("cost", "Calls, money and time", rows=_by_role(asks, cast, limits, rounds))
    rows = section.rows
    totals = {
        key: sum(row[key] or 0 for row in rows)
        for key in ("calls", "input_tokens", "output_tokens", "cost", "seconds")
    }
    unknown = list(dict.fromkeys(row["model"] for row in rows if row["cost"] is None))
    section.details = totals | ({"cost": None} if unknown else {})
    if not rows:
        section.sentences.append("This study calls no model, and costs nothing.")
        return section
    section.sentences.append(
        f"{totals['calls']:,} calls will cost {_money(rows)} and "
        f"take roughly {timedelta(seconds=totals['seconds'])}."
        + f" If every reply ran to its limit, they would cost {_money(rows, 'cost_at_limit')}."
        * bool(totals["cost"])
    )
    section.sentences.append(
        "Tokens are estimated from the prompts. Retries, and "
        "an entailment model's second readings, add calls."
    )
    for model in unknown:
        section.warnings.append(
            f"The price of {model} is unknown. Set input_price and output_price "
            f'under [models."{model}"], in US dollars a million tokens.'
        )
    for cap, need, flag in (
        (limits.budget, totals["cost"], "budget"),
        (limits.max_calls, totals["calls"], "cap on calls"),
    ):
        if cap is not None and need > cap:
            section.warnings.append(f"The {flag} of {cap:,g} will stop the study before its end.")
    return section


def _trust(run: Run) -> Any:
    _, _, network, agents = run.phases[0]
    return (
        None
        if np.isnan(agents.self_weight).any() or run.settings.interventions
        else network.trust(agents.self_weight)
    )


def _theory(samples: list[tuple[str, Run]]) -> Section:
    section = Section("theory", "What theory expects")
    rows, remarks = [], set()
    for condition, run in samples:
        if reason := beyond_theory(run):
            remarks.add(f"Theory is not shown: {reason}.")
            continue
        expectation = Expectation(run)
        for final in expectation.path(run.settings.rounds):  # noqa: B007
            pass
        fixed, speed = expectation.fixed_point(), {}
        if (trust := _trust(run)) is not None:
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
            "With a faithful channel, the mean opinion ends at "
            f"{row['final_mean']:.2f}, with a spread of {row['final_sd']:.3f}."
        )
    section.sentences += sorted(remarks)[:SPELLED_OUT]
    return section


def _rounds_to_agree(run: Run, agreement: float) -> float:
    """Along the expected path; beyond the longest searched, by λ₂."""
    before = None
    for round_, now in enumerate(Expectation(run).path(_LONGEST)):
        if (spread := now.std(axis=1).max()) <= agreement:
            return round_
        if (
            before is not None
            and not run.settings.interventions
            and np.abs(now - before).max() < 1e-10
        ):
            return math.inf
        before = now
    trust = _trust(run)
    more = (
        math.inf
        if trust is None
        else markov.rounds_to_shrink(markov.second_eigenvalue(trust), agreement / spread)
    )
    return _LONGEST + more


def _agreement(
    samples: list[tuple[str, Run]], agreement: float, study: Study, cast: Cast
) -> Section:
    section = Section("agreement", f"To bring the standard deviation down to {agreement:g}")
    runs_in = Counter(trial.condition for trial in study._trials)
    for condition, same in grouped(
        (s for s in samples if not beyond_theory(s[1])), lambda s: s[0]
    ).items():
        rounds, run = max(_rounds_to_agree(run, agreement) for _, run in same), same[0][1]
        lead = f"{shortened(condition)}: " * (len(runs_in) > 1)
        if math.isinf(rounds):
            section.rows.append({"condition": condition, "rounds": None})
            section.sentences.append(
                f"{lead}No number of rounds is enough: the disagreement lasts."
            )
            continue
        demand, rounds = Demand(inputs_of(study), cast.entails), math.ceil(rounds)
        asks = [
            a
            for _ in range(runs_in[condition])
            for a in demand.of(run.phases[0], run.control, rounds)
        ]
        rows = _by_role(asks, cast, run.settings.limits, rounds)
        calls = sum(row["calls"] for row in rows)
        cost = (
            None if any(row["cost"] is None for row in rows) else sum(row["cost"] for row in rows)
        )
        section.rows.append(
            {"condition": condition, "rounds": rounds, "calls": calls, "cost": cost}
        )
        section.sentences.append(
            f"{lead}It takes {count(rounds, 'round')}: {calls:,} calls, costing {_money(rows)}."
        )
    del section.sentences[SPELLED_OUT:]
    return section


def _forecast(samples: list[tuple[str, Run]], pilot: Path) -> Section:
    section = Section("forecast", f"Forecast from the pilot in {pilot}")
    with Journal(pilot) as journal:
        fits = grouped(fit_all(journal)[0], lambda fit: fit.topic)
    usable = [
        s
        for s in samples
        if not s[1].settings.interventions
        and s[1].control != "swapped"
        and s[1].phases[0].network.speakers is not None
    ]
    cases = [
        (c, topic.name, index, run)
        for c, run in usable
        for index, topic in enumerate(run.settings.held)
    ]
    for (condition, topic), same in grouped(cases, lambda case: case[:2]).items():
        settings = same[0][3].settings
        known = fits.get(topic) or fits.get("topic")  # an import without topics has this one
        if known is None:
            section.warnings.append(f"The pilot has no fit for {topic}.")
            continue
        fit = next(
            (each for each in known if each.generator == settings.channel.generator), known[0]
        )
        starts = [
            (run.phases[0].agents.prior[index][None], run.phases[0].network.trust())
            for *_, index, run in same
        ]
        band = forecast(fit, starts, settings.rounds)
        section.rows.append(
            {"condition": condition, "topic": topic, "fitted_on": fit.generator, "final_mean": band}
        )
        lead = f"{shortened(condition)} · " * (condition != "all")
        section.sentences.append(
            f"{lead}{topic}: a run's mean opinion should end at {band} (95% band)."
        )
    if len(usable) < len(samples):
        section.warnings.append("Runs with interventions or swapped sides are not forecast.")
    del section.sentences[SPELLED_OUT:]
    return section
