"""OpenAI's chat protocol, which most servers and the embedded generator speak."""

import math
from collections.abc import Iterable
from typing import Any

from swaylab.llm.base import Aborted, Reply, Request
from swaylab.llm.catalog import ModelInfo

# What a server may turn down and a call can still be made without, besides the settings below.
ADAPTATIONS = {
    "system": "it takes no system role, so that text leads the first user turn",
    "max_tokens": "it takes its output limit as max_completion_tokens",
    "max_completion_tokens": "it takes its output limit as max_tokens",
    "thinking": "it must be told not to think, so enable_thinking = false is sent",
}
# A turn that ended in any other way, such as vLLM's "abort", holds no answer. Some servers say
# nothing of how it ended.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "none", "")
_CUT = ("length", "max_tokens", "model_length")


def optional_settings(card: ModelInfo, request: Request, without: frozenset[str]) -> dict[str, Any]:
    """Those of the request's settings that this model is believed to accept."""
    spec = card.spec
    settings = {
        "temperature": None if spec.temperature == "rejected" else request.temperature,
        "seed": request.seed if spec.seed else None,
        "logprobs": spec.logprobs if request.logprobs and spec.logprobs else None,
        "reasoning_effort": spec.reasoning_effort,
        "response_format": None if spec.structured is False else request.schema,
        **spec.model_dump(include={"top_k", "top_p", "min_p"}),
    }
    unsent = without.union(card.provider.lacks)
    return {k: value for k, value in settings.items() if value is not None and k not in unsent}


def recorded(card: ModelInfo, settings: dict[str, Any], without: frozenset[str]) -> dict[str, Any]:
    """What a call used, for its record. A temperature counts only if it is known to apply."""
    applied = settings | (
        {"response_format": "json_schema"} if "response_format" in settings else {}
    )
    details: dict[str, Any] = {"applied": applied}
    if card.spec.temperature != "applied" and "temperature" in applied:
        details[card.spec.temperature or "unknown"] = {"temperature": applied.pop("temperature")}
    if without:
        details["rejected"] = sorted(without)
    return details


def turns(request: Request, without: frozenset[str]) -> list[dict[str, str]]:
    """A request's messages. A system text that is not taken leads the first of the rest."""
    first, *rest = request.messages
    if "system" not in without or first["role"] != "system":
        return request.messages
    return [rest[0] | {"content": f"{first['content']}\n\n{rest[0]['content']}"}, *rest[1:]]


def chat_body(
    request: Request, settings: dict[str, Any], without: frozenset[str]
) -> dict[str, Any]:
    """A chat completion's body, but for its model and output limit."""
    body = {"messages": turns(request, without), **settings}
    if "thinking" in without:
        body["enable_thinking"] = False
    if "logprobs" in settings:
        body |= {"logprobs": True, "top_logprobs": settings["logprobs"]}
    if "response_format" in settings:
        schema = {"name": "answer", "strict": True, "schema": settings["response_format"]}
        body["response_format"] = {"type": "json_schema", "json_schema": schema}
    return body


def chat_reply(data: dict[str, Any], details: dict[str, Any]) -> Reply:
    """Read a chat completion."""
    choice = data["choices"][0]
    usage = data.get("usage") or {}
    finish = str(choice.get("finish_reason")).lower()
    cache_use = usage.get("prompt_tokens_details") or {}
    filtered = finish.startswith(("content_filter", "safety", "prohibited", "recitation"))
    if not (filtered or finish in (*_FINISHED, *_CUT)):
        raise Aborted(f"A reply ended with {finish[:60]!r}, and was discarded.", billed=True)
    message = (choice.get("message") or {}) if filtered or finish in _CUT else choice["message"]
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        spoken = (p for p in content if p.get("type", "text") in ("text", "output_text"))
        content = "".join(part.get("text", "") for part in spoken if not part.get("thought"))
    refused = filtered or message.get("refusal")
    tokens = [
        (token["token"], _alternatives(token.get("top_logprobs") or ()))
        for token in (choice.get("logprobs") or {}).get("content") or ()
    ]
    extras = {
        "cached": cache_use.get("cached_tokens"),
        "stored": cache_use.get("cache_write_tokens"),
        "reasoning": message.get("reasoning") or message.get("reasoning_content"),
        "upstream": data.get("provider"),
    }
    read = usage.get("prompt_tokens")
    written = usage.get("completion_tokens")
    if read and written is not None:  # Gemini counts its reasoning only in the total
        written = max(written, (usage.get("total_tokens") or 0) - read)
        thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        written += thought if thought > written else 0  # so it cannot have been among them
    return Reply(
        str(content),
        read,
        written,
        _charge(usage),
        data.get("model"),
        "refusal" if refused else "length" if finish in _CUT else "stop",
        tokens or None,
        details | {name: value for name, value in extras.items() if value},
    )


def _alternatives(listed: Iterable[dict[str, Any]]) -> dict[str, float]:
    """Log-probabilities by token. Different tokens can read the same, and then add up."""
    mass: dict[str, float] = {}
    for each in listed:
        if each["logprob"] is not None:
            mass[each["token"]] = mass.get(each["token"], 0) + math.exp(min(each["logprob"], 0))
    return {token: math.log(p) for token, p in mass.items() if p > 0}


def _charge(usage: dict[str, Any]) -> float | None:
    """With a user's own key at OpenRouter, `cost` is only its fee, and the host bills the rest."""
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float)]
    return sum(amounts) if len(amounts) == len(parts) else None
