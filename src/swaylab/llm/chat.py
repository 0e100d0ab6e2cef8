"""The settings, bodies and replies of a chat call, and what a provider's error means.

Most servers speak OpenAI's chat protocol, and so does the generator that runs in this process. In
this file, `without` is the set of settings that a model has rejected, and that are left out.
"""

import email.utils
import json
import math
import re
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

from swaylab.errors import StudyStopped
from swaylab.llm.base import Aborted, Reply, Request, Role, Throttled, Transient, Unsupported
from swaylab.llm.catalog import FLEX, ModelInfo
from swaylab.llm.providers import OWN, PROVIDERS

Body = dict[str, Any]  # the JSON of a request or a response
# Parts of a request, other than settings, that a server may reject; and how each is reported.
ADAPTATIONS = {
    "system": "it takes no system role, so that text leads the first user turn",
    "max_tokens": "it takes its output limit as max_completion_tokens",
    "max_completion_tokens": "it takes its output limit as max_tokens",
    "thinking": "it must be told not to think, so enable_thinking = false is sent",
    "service_tier": "it takes no service_tier, so the account's default tier serves it",
    "cache_marks": "it takes no cache marks, so long prompts may cost more than planned",
}
# A turn that ended in any other way, such as vLLM's "abort", holds no answer. Some servers say
# nothing of how it ended.
_FINISHED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence", "complete", "none", "")
_CUT = ("length", "max_tokens", "model_length")


class Acceptance:
    """An Acceptance tracks which optional settings one model takes, as its replies have shown.

    A setting that the model has once taken is never dropped, so no setting changes within a study.
    """

    def __init__(self) -> None:
        self.rejected = frozenset[str]()
        self._taken = frozenset[str]()

    def learn(self, details: Mapping[str, Any]) -> None:
        """Take note of a reply's details, which say what was sent and what was left out."""
        self.rejected = self.rejected.union(details.get("rejected", ()))
        for sent in ("applied", "ignored", "unknown"):
            self._taken = self._taken.union(details.get(sent) or ())

    def remedies(self, suspects: tuple[str, ...]) -> Iterator[frozenset[str]]:
        """Yield the sets of suspected settings to try leaving out, the smallest sets first."""
        # A schema may always be dropped: it only helps a score to be read, and a server that takes
        # one schema can reject another.
        doubtful = [each for each in suspects if each not in self._taken - {"response_format"}]
        for size in range(1, len(doubtful) + 1):
            yield from map(frozenset, combinations(doubtful, size))


def as_sent(card: ModelInfo, request: Request, attempt: int) -> Request:
    """Return a request without its schema, if it is a first attempt at a model of unknown ability.

    Args:
        card: The model that is asked.
        request: What is asked.
        attempt: How many unusable replies this call has had.
    """
    unsure = attempt == 0 and card.spec.structured is None and card.provider is not OWN
    # An embedded model can always follow a schema, and without one it rarely gives a bare action.
    unsure &= not (card.provider is PROVIDERS["local"] and request.role == Role.GENERATOR)
    return replace(request, schema=None) if unsure else request


def optional_settings(card: ModelInfo, request: Request, without: frozenset[str]) -> dict[str, Any]:
    """Return those of a request's settings that a model is believed to accept.

    Args:
        card: The model that is asked.
        request: What is asked.
        without: The settings that the model has rejected.
    """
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
    """Return the details to record about a call's settings.

    A temperature is recorded as applied only if the model is known to apply it.

    Args:
        card: The model that is asked.
        settings: The optional settings that are sent.
        without: The settings that the model has rejected.
    """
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
    """Return a request's messages. A rejected system message is joined to the next message."""
    first, *rest = request.messages
    if "system" not in without or first["role"] != "system":
        return request.messages
    return [rest[0] | {"content": f"{first['content']}\n\n{rest[0]['content']}"}, *rest[1:]]


def chat_body(
    request: Request, settings: dict[str, Any], without: frozenset[str]
) -> dict[str, Any]:
    """Return the body of a chat request, except for its model and its output limit.

    Args:
        request: What is asked.
        settings: The optional settings to send.
        without: The settings and adaptations that the model has rejected.
    """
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
    """Return the reply in a chat completion, with `details` added to its own."""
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
        "tier": data.get("service_tier"),
    }
    read = usage.get("prompt_tokens")
    written = usage.get("completion_tokens")
    if read and written is not None:  # Gemini counts its reasoning only in the total
        written = max(written, (usage.get("total_tokens") or 0) - read)
        thought = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens") or 0
        if thought > written:  # then the reasoning cannot have been counted among them
            written += thought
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
    """Return log-probabilities by a token's text. Tokens with the same text are added up."""
    mass: dict[str, float] = {}
    for each in listed:
        if each["logprob"] is not None:
            mass[each["token"]] = mass.get(each["token"], 0) + math.exp(min(each["logprob"], 0))
    return {token: math.log(p) for token, p in mass.items() if p > 0}


def _charge(usage: dict[str, Any]) -> float | None:
    """Return the cost that a provider states, in US dollars, if it states the whole cost.

    With a user's own key at OpenRouter, `cost` is only a fee, and the host bills the rest.
    """
    parts = [usage.get("cost")]
    if usage.get("is_byok"):
        parts.append((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    amounts = [part for part in parts if isinstance(part, int | float)]
    return sum(amounts) if len(amounts) == len(parts) else None


_OUT_OF_QUOTA = re.compile(
    r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|PerDay"
    r"|credit balance is too low|API usage limits"
)
_OVERFLOW = re.compile(
    r"context_length_exceeded|prompt is too long|exceeds the maximum number of tokens"
    r"|maximum context length|exceed_context_size"
)
_BAD_KEY = re.compile(r"API key not valid|API_KEY_INVALID|valid API key")
_TRANSIENT_WORDS = re.compile(
    r"overload|time.?out|timed out|unavailable|upstream|midway|try again|rate.?limit|internal"
    r"|server.error|capacity|busy|provider returned",
    re.IGNORECASE,
)
_UNSUPPORTED = re.compile(
    r"unsupported|not? support|n't support|unrecogni[sz]ed|unknown|unexpected"
    r"|not (permitted|allowed)|not enabled|extra.forbidden|deprecated|instead|must alternate"
)
_OUT_OF_RANGE = re.compile(r"range|between|(less|greater) than|at most|m(ax|in)imum|must be|[<>≤≥]")
_MUST_REASON = re.compile(r"(reason|think).{0,60}(mandatory|cannot be (turned off|disabled))")
_PERMANENT_5XX = (501, 505)
# The words by which an error names each setting that a call can do without.
_NAMED = {
    "response_format": r"response.format|json.schema|output_config\.format"
    r"|structured output|grammar",
    "logprobs": r"logprobs",
    "seed": r"seed",
    "reasoning_effort": r"reasoning.effort|output_config\.effort",
    "top_k": r"top.k",
    "top_p": r"top.p",
    "min_p": r"min.p",
    "temperature": r"temperature",
}
# The words by which an error names each of the `ADAPTATIONS` in chat.py.
_ADAPTED = {
    "max_tokens": r"max_tokens",
    "max_completion_tokens": r"max_completion_tokens",
    "system": r"system.{0,3}(role|message|prompt|instruction)|role.{0,40}system"
    r"|developer instruction|roles must alternate",
    "cache_marks": r"prompt_cache|cache_control",
}
# The study key to change when a setting's value is out of range.
_MENDED_BY = {
    "temperature": "channel.temperature",
    "top_k": "top_k",
    "top_p": "top_p",
    "min_p": "min_p",
}


class HttpAnswer(NamedTuple):
    """An HttpAnswer is what a server answered to one call, directly or in a batch."""

    status: int  # as the server sent it
    code: int | None  # the status, or the code of an error that came inside a success
    body: Any
    headers: Mapping[str, str]


def interpret(card: ModelInfo, answer: HttpAnswer, optional: Collection[str]) -> Reply:
    """Raise the exception that an error stands for, or return a reply if the error is really one.

    Args:
        card: The model that was asked.
        answer: The server's answer.
        optional: The parts of the request that the call could do without.
    """
    status, code, body, headers = answer
    text = body if isinstance(body, str) else json.dumps(body, ensure_ascii=False)
    within = "" if code == status else f" with an error{f' ({code})' if code else ''}"
    said = f"{card.name} answered {status}{within}: {error_message(body)}"
    if code == 403 and "logprobs" in optional and "logprobs" in text:
        raise Unsupported(("logprobs",), said)
    if code in (401, 403) or _BAD_KEY.search(text):
        if "moderation" in text or "flagged" in text:
            return Reply("", finish="refusal", details={"error": error_message(body)})
        advice = card.withheld_key() or f"Check the key in {card.key_variable} and its rights."
        raise StudyStopped(f"{said} {advice}")
    if code == 402 or ((code or 0) < 500 and _OUT_OF_QUOTA.search(text)):
        raise StudyStopped(f"{said} The quota or credit is spent. Add more, or wait for its reset.")
    if _OVERFLOW.search(text):
        raise StudyStopped(
            f"{said} The prompt does not fit the model's context. Give the server a larger one, "
            "or start a study with fewer context.words or neighbours."
        )
    _adapt(text.lower(), optional, said)
    if code in (400, 422):
        _check_request_fields(card, text.lower(), optional, said)
    if _is_transient(code, text, headers):
        if card.tier == FLEX and code == 429:
            said += " The flex tier may be short of capacity; the study can go on without flex."
        raise (Throttled if code in (429, 529) else Transient)(said, _requested_wait(headers, text))
    if "Could not finish the message" in text:
        return Reply("", finish="length", details={"error": error_message(body)})
    if re.search(r"content_policy|content_filter|invalid_prompt", text):
        return Reply("", finish="refusal", details={"error": error_message(body)})
    settings = tuple(setting for setting in _NAMED if setting in optional)
    if code == 404 and "requested parameters" in text and settings:  # OpenRouter names none
        raise Unsupported(settings, said)
    if code == 404 and "data policy" in text:
        raise StudyStopped(
            f"{said} swaylab asks for a host that does not keep prompts. To accept one that does, "
            f'set extra_body = {{ provider = {{ data_collection = "allow" }} }} under '
            f'[models."{card.name}"].'
        )
    for setting in settings:
        named = code in (400, 422, None) and re.search(_NAMED[setting], text.lower())
        wrong_value = _OUT_OF_RANGE.search(text.lower()) and not _UNSUPPORTED.search(text.lower())
        if named and wrong_value and setting in _MENDED_BY:
            raise StudyStopped(f"{said} Set {_MENDED_BY[setting]} within the model's range.")
        if named:
            raise Unsupported((setting,), said)
    if code in (404, 405, None) or 300 <= status < 400:
        raise StudyStopped(f"{said} {address_hint(card)}")
    raise StudyStopped(said)


def _check_request_fields(card: ModelInfo, text: str, optional: Collection[str], said: str) -> None:
    """Raise if a rejected request was about its service tier, its account or its reasoning."""
    if re.search(r"service.tier|\bflex\b", text):
        if "service_tier" in optional:
            raise Unsupported(("service_tier",), said)
        if card.tier:  # to go on in another tier would change the price unasked
            raise StudyStopped(
                f"{said} The model is not offered in the {card.tier} tier. Leave out limits.flex, "
                f'or set extra_body = {{ service_tier = "default" }} under [models."{card.name}"].'
            )
    for header, variable in card.provider.account_headers.items():
        if header.lower() in text:
            raise StudyStopped(f"{said} Set {variable} in the real environment.")
    if card.stated.reasoning_effort == "none" and _MUST_REASON.search(text):
        raise StudyStopped(
            f'{said} Under [models."{card.name}"], remove reasoning_effort and make room with '
            "reasoning_tokens = 2048."
        )


def address_hint(card: ModelInfo) -> str:
    """Return advice about a server that answers, but not as a model's server would."""
    hint = "Check the model's name and the address."
    if card.provider.protocol == "openai" and "/v1" not in card.address:
        return f"{hint} It may need /v1, as in {card.address.rstrip('/')}/v1."
    return hint


def _adapt(text: str, optional: Collection[str], said: str) -> None:
    """Raise `Unsupported` if an error asks for an adaptation of the request.

    The status is ignored, because some servers report a chat template's complaint with a 500.
    """
    for part, words in _ADAPTED.items():
        if part in optional and re.search(words, text) and _UNSUPPORTED.search(text):
            raise Unsupported((part,), said)
    if "thinking" in optional and re.search(r"enable_thinking.{0,30}false", text):
        raise Unsupported(("thinking",), said)


def _is_transient(code: int | None, text: str, headers: Mapping[str, str]) -> bool:
    advice = headers.get("x-should-retry")
    if advice:
        return advice == "true"
    if code is None:
        return bool(_TRANSIENT_WORDS.search(text))
    return code in (408, 409, 429) or (code >= 500 and code not in _PERMANENT_5XX)


def error_message(body: Any) -> str:
    """Return the message within an error's body, as one short sentence."""
    while isinstance(body, dict | list) and body:
        inner = body[0] if isinstance(body, list) else body.get("error") or body.get("message")
        if inner is None:
            break
        body = inner
    return " ".join(str(body).split())[:300].rstrip(".") + "."


def _requested_wait(headers: Mapping[str, str], text: str) -> float | None:
    """Return the seconds for which a server asks the client to wait, if it says."""
    delay = re.search(r'"retryDelay": "(\d+(?:\.\d+)?)s"', text)
    if delay:  # Gemini's
        return float(delay[1])
    for header, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(header, "")
        if re.fullmatch(r"\d+(\.\d+)?", value):
            return float(value) * unit
    date = email.utils.parsedate_tz(value)
    return None if date is None else max(email.utils.mktime_tz(date) - time.time(), 0.0)
