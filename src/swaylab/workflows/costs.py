"""The calls, money and time that a study will take."""

import math
from datetime import timedelta
from typing import Any

from swaylab.analysis.section import Section
from swaylab.execution.roster import Roster
from swaylab.execution.tally import Demands
from swaylab.models.local.processor import cores

# Tokens a second and core for the default models, and a hosted model's usual delay and pace.
_PREFILL, _DECODE, _ENTAIL = 18, 15, 85
_LATENCY, _STREAM = 0.7, 80


def by_role(demands: Demands, roster: Roster, rounds: int) -> list[dict[str, Any]]:
    rows, limits = [], roster.limits
    for (role, model), demand in demands.items():
        card, calls = roster.card(model), demand.calls + 1  # the role is tried once first
        thinking, scale = (card.spec.reasoning_tokens or 0) * calls, calls / demand.calls
        read, written = scale * demand.read, scale * demand.written + thinking / 8
        price = card.price(round(read / calls), math.ceil(written / calls))
        most = card.price(
            round(1.25 * read / calls), round((scale * demand.limit + thinking) / calls)
        )
        if roster.job(model) != "generate":
            seconds = read / _ENTAIL / cores()
        elif card.provider.embedded:
            seconds = (demand.fresh / _PREFILL + written / _DECODE) / cores()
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


def money(rows: list[dict[str, Any]], column: str = "cost") -> str:
    known = sum(row[column] or 0 for row in rows)
    if any(row[column] is None for row in rows):
        return f"${known:,.2f} and an unknown amount" if known else "an unknown amount"
    return f"${known:,.{2 if known >= 0.1 else 4}f}" if known else "nothing"


def costs(demands: Demands, roster: Roster, rounds: int) -> Section:
    section = Section("cost", "Calls, money and time", rows=by_role(demands, roster, rounds))
    rows, limits = section.rows, roster.limits
    totals = {
        key: sum(row[key] or 0 for row in rows)
        for key in ("calls", "input_tokens", "output_tokens", "cost", "seconds")
    }
    unknown = list(dict.fromkeys(row["model"] for row in rows if row["cost"] is None))
    section.details = totals | ({"cost": None} if unknown else {})
    if not rows:
        section.sentences.append("This study calls no model, and costs nothing.")
        return section
    sentence = (
        f"{totals['calls']:,} calls will cost {money(rows)} and "
        f"take roughly {timedelta(seconds=totals['seconds'])}."
    )
    if totals["cost"]:
        most = money(rows, "cost_at_limit")
        sentence += f" If every reply ran to its limit, they would cost {most}."
    section.sentences.append(sentence)
    section.sentences.append(
        "Tokens are estimated from the prompts. Retries, and "
        "an entailment model's second readings, add calls."
    )
    specs = (getattr(demand.settings, "conversation", None) for demand in demands.values())
    if any(spec and spec.redrafts for spec in specs):
        section.sentences.append("Every redraft is counted, though only a poor draft is redrawn.")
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
