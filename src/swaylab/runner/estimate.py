"""The calls, money and time that a job will take, and the user's consent to spend that."""

import math
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from swaylab.errors import InputError
from swaylab.llm.catalog import BATCH_SHARE, ModelInfo
from swaylab.llm.local.processor import cores
from swaylab.runner.counter import Demands
from swaylab.runner.model_set import ModelSet
from swaylab.runner.progress import say
from swaylab.wording import count, option

UNASKED = 5.0  # US dollars that a job may be expected to cost without a budget or a yes
# Tokens a second and core for the default models, and a hosted model's usual delay and pace.
_PREFILL = 18
_DECODE = 15
_ENTAIL = 85
_LATENCY = 0.7
_STREAM = 80
_USUAL_BATCH = 3600  # seconds; most are done within that, and all end within a day


def by_role(demands: Demands, model_set: ModelSet, rounds: int) -> list[dict[str, Any]]:
    """A row for each role and model, with its calls, tokens, cost and time."""
    rows = []
    limits = model_set.limits
    for (role, model), demand in demands.items():
        card = model_set.card(model)
        calls = demand.calls + 1  # the role is tried once first
        thinking = (card.spec.reasoning_tokens or 0) * calls
        scale = calls / demand.calls
        read = scale * demand.read
        written = scale * demand.written + thinking / 8
        batched = limits.batch and card.provider.batches
        served = model_set.share_served(model, demands)
        # A batch's calls are too far apart for a cache to last.
        cached = (
            scale * served * demand.cached
            if (card.provider.batches or card.provider.embedded) and not batched
            else 0
        )
        stored = scale * demand.stored if cached else 0
        price = card.price(*(math.ceil(each / calls) for each in (read, written, cached, stored)))
        most = card.price(
            round(1.25 * read / calls), round((scale * demand.limit + thinking) / calls)
        )
        batches = min(demand.calls, rounds + 1) * demand.turns if card.provider.batches else 0
        if batched:
            price = price and price * BATCH_SHARE
            most = most and most * BATCH_SHARE
            seconds = batches * _USUAL_BATCH
        elif model_set.job(model) != "generate":
            seconds = read / _ENTAIL / cores()
        elif card.provider.embedded:
            fresh = demand.fresh + (1 - served) * demand.cached
            seconds = (fresh / _PREFILL + written / _DECODE) / cores()
        else:
            each = _LATENCY + written / calls / _STREAM
            seconds = max(
                each * max(calls / limits.concurrency, min(rounds, calls)),
                calls * 60 / (limits.requests_per_minute or math.inf),
            )
        rows.append(
            {
                "role": role.value,
                "model": model,
                "calls": round(calls),
                "input_tokens": round(read),
                "output_tokens": round(written),
                "cost": None if price is None else price * calls,
                "cost_at_limit": None if most is None else most * calls,
                "seconds": round(seconds),
                "cached_tokens": round(cached) or None,
                "batches": round(batches) if batched else None,
            }
        )
    return rows


def money(rows: list[dict[str, Any]], column: str = "cost") -> str:
    """The sum of a column, in words that do not hide an unknown price."""
    known = sum(row[column] or 0 for row in rows)
    if any(row[column] is None for row in rows):
        return f"${known:,.2f} and an unknown amount" if known else "an unknown amount"
    return f"${known:,.{2 if known >= 0.1 else 4}f}" if known else "nothing"


def summary(rows: list[dict[str, Any]]) -> str:
    """The whole estimate in a sentence."""
    calls, seconds = (sum(row[key] for row in rows) for key in ("calls", "seconds"))
    batches = sum(row["batches"] or 0 for row in rows)
    if batches:
        return (
            f"{calls:,} calls will cost {money(rows)}. They wait for about {batches:,} batches in "
            f"turn: usually up to {count(batches, 'hour')} in all, and at worst "
            f"{count(batches, 'day')}."
        )
    return f"{calls:,} calls will cost {money(rows)} and take roughly {timedelta(seconds=seconds)}."


def check_batches(
    cards: Mapping[str, ModelInfo], model_set: ModelSet, remote: bool = False
) -> None:
    """Refuse batches where a model behind an address has none, or no model has."""
    if not (model_set.limits.batch and cards):
        return
    if remote:
        raise InputError(f"Give either {option('batch')} or {option('scheduler')}.")
    lacking = [name for name, card in cards.items() if not card.provider.batches]
    hosted = [n for n in lacking if n not in model_set.own and not cards[n].provider.embedded]
    if hosted or len(lacking) == len(cards):
        raise InputError(
            f"{(hosted or lacking)[0]} has no batch API, so leave out {option('batch')} "
            "(limits.batch). Only openai/ and anthropic/ models have one."
        )


def needed_cap(rows: list[dict[str, Any]], model_set: ModelSet) -> str | None:
    """Why a job that bills an unknown amount may not start; None if it may."""
    unknown = [r["model"] for r in rows if r["cost"] is None and model_set.bills(r["model"])]
    if not unknown or model_set.limits.max_calls is not None:
        return None
    return (
        f"The price of {unknown[0]} is unknown. Cap the calls with {option('max-calls', 'N')} "
        f'(limits.max_calls), or set input_price and output_price under [models."{unknown[0]}"], '
        "in US dollars a million tokens."
    )


def unbudgeted(rows: list[dict[str, Any]], model_set: ModelSet) -> float | None:
    """The expected cost, if it is one to which the user must agree."""
    limits = model_set.limits
    priced = [row for row in rows if row["cost"]]
    cost = sum(row["cost"] for row in priced)
    if limits.max_calls is not None and priced:
        cost = min(cost, limits.max_calls * max(row["cost"] / row["calls"] for row in priced))
    return cost if limits.budget is None and cost > UNASKED else None


def agree(rows: list[dict[str, Any]], model_set: ModelSet) -> None:
    """Print the estimate, and raise unless the user has capped it or says yes at a terminal."""
    say(f"Estimate: {summary(rows)}")
    problem = needed_cap(rows, model_set)
    if problem:
        raise InputError(problem)
    cost = unbudgeted(rows, model_set)
    if cost and not _confirmed(cost):
        raise InputError(
            f"This would cost about ${cost:,.2f}, so nothing was started. Give it a budget, such "
            f"as {option('budget', math.ceil(1.25 * cost))} (limits.budget)."
        )


def _confirmed(cost: float) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return False
    print(f"Spend about ${cost:,.2f}, with no budget? [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")
