"""What a provider's error means: try again, drop a setting, or stop with the next step to take."""

import email.utils
import json
import re
import time
from collections.abc import Collection, Mapping
from typing import Any

from swaylab.errors import StudyStopped
from swaylab.models.base import Reply, Throttled, Transient, Unsupported
from swaylab.models.catalog import Card

_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|PerDay"
    r"|credit balance is too low|API usage limits"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|prompt is too long|exceeds the maximum number of tokens"
    r"|maximum context length|exceed_context_size"
)
_BAD_KEY = re.compile(r"API key not valid|API_KEY_INVALID|valid API key")


def interpret(
    card: Card, status: int, body: Any, headers: Mapping[str, str], optional: Collection[str]
) -> Reply:
    """Raise what the error means, or return a reply if it really is one.

    `optional` are the settings in the request that it could do without.
    """
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    said = f"{card.name} answered {status}: {_message(body)}"
    if status in (401, 403) or _BAD_KEY.search(text):
        if "moderation" in text or "flagged" in text:
            return Reply("", finish="refusal", details={"error": _message(body)})
        raise StudyStopped(f"{said} Check the key in {card.key_variable} and its rights.")
    if status == 402 or (status < 500 and _OUT_OF_QUOTA.search(text)):
        raise StudyStopped(f"{said} The quota or credit is spent. Add more, or wait for its reset.")
    if _OVERFLOW.search(text):
        raise StudyStopped(
            f"{said} The prompt does not fit the model's context. Give the server a larger one, "
            "or start a study with fewer context.words or neighbours."
        )
    advice = headers.get("x-should-retry")
    if advice == "true" or (advice != "false" and (status in (408, 409, 429) or status >= 500)):
        raise (Throttled if status in (429, 529) else Transient)(said, _wait(headers))
    if "Could not finish the message" in text:
        return Reply("", finish="length", details={"error": _message(body)})
    if re.search(r"content_policy|content_filter|invalid_prompt", text):
        return Reply("", finish="refusal", details={"error": _message(body)})
    unroutable = status == 404 and "requested parameters" in text  # OpenRouter names none
    for setting in ("logprobs", "seed", "reasoning_effort", "temperature"):
        if setting in optional and (
            unroutable or (status in (400, 422) and setting in text.lower())
        ):
            raise Unsupported(setting)
    if status == 404:
        raise StudyStopped(f"{said} Check the model's name and the address.")
    raise StudyStopped(said)


def _message(body: Any) -> str:
    while isinstance(body, dict | list) and body:
        inner = body[0] if isinstance(body, list) else body.get("error") or body.get("message")
        if inner is None:
            break
        body = inner
    return " ".join(str(body).split())[:300].rstrip(".") + "."


def _wait(headers: Mapping[str, str]) -> float | None:
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", value := headers.get(header, "")):
            return float(value) * unit
    date = email.utils.parsedate_tz(value)
    return None if date is None else max(email.utils.mktime_tz(date) - time.time(), 0.0)
