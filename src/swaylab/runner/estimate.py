"""The calls, money and time that a job will take, and the user's consent to spend that."""

import math
import sys
from collections.abc import Container, Mapping
from typing import Any

from swaylab.errors import InputError
from swaylab.llm.catalog import BATCH_SHARE, FLEX, ModelInfo
from swaylab.llm.local.processor import cores
from swaylab.runner.counter import Casting, Demand, Demands
from swaylab.runner.model_set import ModelSet
from swaylab.runner.progress import Work, duration, say
from swaylab.wording import count, option

UNASKED = 5.0  # US dollars that a job may be expected to cost without a budget or a yes
# Tokens a second on each core, for the default local models.
_PREFILL = 14
_DECODE = 11
_ENTAIL = 85
_LATENCY = 0.7  # seconds before a hosted model usually begins its reply
_FLEX_LATENCY = 30.0  # the same in the flex tier; a guess, since the provider promises no speed
_STREAM = 80  # tokens a second from a hosted model
_USUAL_BATCH = 3600  # seconds; most batches are done within that, and all end within a day
_USUAL_REASONING = 1 / 8  # of the room that is made for reasoning
# Tokens and times are only estimated, so a cache is counted on only with these margins to spare.
_LENGTH_MARGIN = 1.1
_TIME_MARGIN = 2


def by_role(demands: Demands, model_set: ModelSet, rounds: int) -> list[dict[str, Any]]:
    """Return a row for each role and model, with its calls, tokens, cost and time.

    Args:
        demands: The calls that were counted.
        model_set: The job's models and limits.
        rounds: How many rounds must follow one another.
    """
    seconds = {casting: _seconds(casting, demands, model_set, rounds) for casting in demands}
    rows = []
    for casting, demand in demands.items():
        card = model_set.card(casting.model)
        calls, read, written = _usage(card, demand)
        scale = calls / max(demand.calls, 1)
        batched = model_set.limits.batch and card.provider.batches
        if batched:  # a batch's calls are too far apart for a cache to last, and are not marked
            cached = stored = 0.0
        elif card.provider.embedded:
            cached, stored = model_set.share_served(casting.model, demands) * demand.cached, 0
        else:
            # Runs are played at most `concurrency` at a time, and an agent speaks once a round.
            share_abreast = min(1, model_set.limits.concurrency / max(len(demand.histories), 1))
            round_seconds = sum(seconds.values()) * share_abreast / max(rounds, 1)
            cached, stored = _cache_use(card, demand, round_seconds)
        tier = None if batched else card.expected_tier
        usual = (
            math.ceil(each / calls) for each in (read, written, scale * cached, scale * stored)
        )
        at_limit = round(scale * demand.limit / calls) + (card.spec.reasoning_tokens or 0)
        price = card.price(*usual, tier=tier)
        most = card.price(round(1.25 * read / calls), at_limit, tier=tier)
        full_price_calls = calls * (BATCH_SHARE if batched else 1)
        rows.append(
            {
                "role": casting.role.value,
                "model": casting.model,
                "calls": round(calls),
                "input_tokens": round(read),
                "output_tokens": round(written),
                "cost": None if price is None else price * full_price_calls,
                "cost_at_limit": None if most is None else most * full_price_calls,
                "seconds": round(seconds[casting]),
                "cached_tokens": round(scale * cached) or None,
                "batches": _batches(demand, rounds) if batched else None,
            }
        )
    return rows


def planned_work(demands: Demands, model_set: ModelSet, rounds: int) -> dict[Casting, Work]:
    """Return the work of each role and model, by which a running job's progress is measured.

    Redrafts are not steps of the work, because nobody knows beforehand how many there will be.

    Args:
        demands: The calls that were counted.
        model_set: The job's models and limits.
        rounds: How many rounds must follow one another.
    """
    return {
        casting: Work(
            demand.calls - demand.repeats,
            _seconds(casting, demands, model_set, rounds) / max(demand.calls, 1),
        )
        for casting, demand in demands.items()
    }


def _usage(card: ModelInfo, demand: Demand) -> tuple[float, float, float]:
    """Return a role's calls, tokens read and tokens written, with its trial and any reasoning."""
    calls = demand.calls + 1
    scale = calls / max(demand.calls, 1)
    reasoning = _USUAL_REASONING * (card.spec.reasoning_tokens or 0) * calls
    return calls, scale * demand.read, scale * demand.written + reasoning


def _batches(demand: Demand, rounds: int) -> int:
    """Return how many batches of one role must follow one another."""
    return round(min(demand.calls, rounds + 1) * demand.turns)


def _seconds(casting: Casting, demands: Demands, model_set: ModelSet, rounds: int) -> float:
    """Return roughly how long all the calls of one role will take."""
    demand = demands[casting]
    card = model_set.card(casting.model)
    limits = model_set.limits
    calls, read, written = _usage(card, demand)
    if limits.batch and card.provider.batches:
        return _batches(demand, rounds) * _USUAL_BATCH
    if model_set.job(casting.model) != "generate":
        return read / _ENTAIL / cores()
    if card.provider.embedded:
        unserved = (1 - model_set.share_served(casting.model, demands)) * demand.cached
        return ((demand.fresh + unserved) / _PREFILL + written / _DECODE) / cores()
    one_call = (_FLEX_LATENCY if card.tier == FLEX else _LATENCY) + written / calls / _STREAM
    return max(
        one_call * max(calls / limits.concurrency, min(rounds, calls)),
        calls * 60 / (limits.requests_per_minute or math.inf),
    )


def _cache_use(card: ModelInfo, demand: Demand, round_seconds: float) -> tuple[float, float]:
    """Return the tokens that will be read from a provider's cache, and those written to it.

    A provider caches no prompt below its minimum length. A memory that expires between two rounds
    is never read, and is written again in full, which can cost more than having no cache.
    """
    minimum = card.spec.cache_minimum
    if minimum is None:
        return 0, 0
    lasts = _TIME_MARGIN * round_seconds < card.spec.cache_lifetime
    cached = stored = 0
    for (earlier, whole), calls in demand.memories.items():
        found = earlier if lasts and earlier >= minimum * _LENGTH_MARGIN else 0
        cached += calls * found
        if whole >= minimum / _LENGTH_MARGIN:
            stored += calls * (whole - found)
    return cached, stored


def money(rows: list[dict[str, Any]], column: str = "cost") -> str:
    """Return the sum of a column of costs, in words that do not hide an unknown price."""
    known = sum(row[column] or 0 for row in rows)
    if any(row[column] is None for row in rows):
        return f"${known:,.2f} and an unknown amount" if known else "an unknown amount"
    return f"${known:,.{2 if known >= 0.1 else 4}f}" if known else "nothing"


def summary(rows: list[dict[str, Any]]) -> str:
    """Return the whole estimate as a sentence."""
    calls, seconds = (sum(row[key] for row in rows) for key in ("calls", "seconds"))
    batches = sum(row["batches"] or 0 for row in rows)
    if batches:
        return (
            f"{calls:,} calls will cost {money(rows)}. They need about {batches:,} batches, one "
            f"after another, which usually take up to {count(batches, 'hour')} in all, and at "
            f"worst {count(batches, 'day')}."
        )
    return f"{calls:,} calls will cost {money(rows)} and take roughly {duration(seconds)}."


def check_batches(
    cards: Mapping[str, ModelInfo], model_set: ModelSet, remote: bool = False
) -> None:
    """Refuse `limits.batch` or `limits.flex` where the job's models cannot serve it.

    Args:
        cards: The models that will be called, by name.
        model_set: The job's models and limits.
        remote: Whether the calls are made on a cluster.
    """
    limits = model_set.limits
    if limits.flex and limits.batch:
        raise InputError("Give either limits.batch or limits.flex. Their discounts do not add up.")
    if limits.flex and cards and not any(card.tier == FLEX for card in cards.values()):
        raise InputError(
            f"{next(iter(cards))} would not be served in a flex tier, so leave out "
            f"{option('flex')}. Only openai/ models have one, and a service_tier "
            "in their extra_body overrides it."
        )
    if not (limits.batch and cards):
        return
    if remote:
        raise InputError(f"Give either {option('batch')} or {option('scheduler')}.")
    lacking = [name for name, card in cards.items() if not card.provider.batches]
    hosted = [n for n in lacking if n not in model_set.own and not cards[n].provider.embedded]
    if hosted or len(lacking) == len(cards):
        raise InputError(
            f"{(hosted or lacking)[0]} has no batch API, so leave out {option('batch')}. "
            "Only openai/ and anthropic/ models have one."
        )


def needed_cap(
    rows: list[dict[str, Any]], model_set: ModelSet, seen_to_bill: Container[str] = ()
) -> str | None:
    """Return why a job that bills an unknown amount may not start, or None if the job may start.

    Args:
        rows: The estimate, from `by_role`.
        model_set: The job's models and limits.
        seen_to_bill: Further models that bill, as their trials have shown.
    """
    unpriced = (row["model"] for row in rows if row["cost"] is None)
    unknown = [model for model in unpriced if model in seen_to_bill or model_set.bills(model)]
    if not unknown or model_set.limits.max_calls is not None:
        return None
    return (
        f"The price of {unknown[0]} is unknown. Cap the calls with {option('max-calls', 'N')} "
        f'(limits.max_calls), or set input_price and output_price under [models."{unknown[0]}"], '
        "in US dollars a million tokens (0 if it is free)."
    )


def unbudgeted(rows: list[dict[str, Any]], model_set: ModelSet) -> float | None:
    """Return the expected cost in US dollars if the user must agree to it, and otherwise None."""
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
