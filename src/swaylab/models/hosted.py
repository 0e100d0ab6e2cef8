"""Models behind an address: OpenAI's protocol and Anthropic's, each through its maker's SDK."""

import json
import os
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import httpx2

from swaylab.errors import InputError
from swaylab.models.base import Reply, Request, Transient, Unreachable
from swaylab.models.catalog import Card
from swaylab.models.failures import interpret


def optional_settings(card: Card, request: Request) -> dict[str, Any]:
    """Those of the request's settings that this model is believed to accept."""
    spec = card.spec
    settings = {
        "temperature": None if spec.temperature == "rejected" else request.temperature,
        "seed": request.seed if spec.seed else None,
        "logprobs": spec.logprobs if request.logprobs and spec.logprobs else None,
        "reasoning_effort": spec.reasoning_effort,
    }
    return {name: value for name, value in settings.items() if value is not None}


def chat_body(request: Request, settings: dict[str, Any]) -> dict[str, Any]:
    body = {"messages": request.messages, **settings}
    if "logprobs" in settings:
        body |= {"logprobs": True, "top_logprobs": settings["logprobs"]}
    return body


def chat_reply(data: dict[str, Any], details: dict[str, Any]) -> Reply:
    """Read a chat completion."""
    choice, usage = data["choices"][0], data.get("usage") or {}
    message, cache_use = choice["message"], usage.get("prompt_tokens_details") or {}
    content = message.get("content") or message.get("refusal") or ""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    finish = str(choice.get("finish_reason")).lower()
    refused = message.get("refusal") or finish.startswith(
        ("content_filter", "safety", "prohibited")
    )
    tokens = [
        (token["token"], {top["token"]: top["logprob"] for top in token.get("top_logprobs") or ()})
        for token in (choice.get("logprobs") or {}).get("content") or ()
    ]
    extras = {
        "cached": cache_use.get("cached_tokens"),
        "stored": cache_use.get("cache_write_tokens"),
        "reasoning": message.get("reasoning") or message.get("reasoning_content"),
        "upstream": data.get("provider"),
    }
    read, written = usage.get("prompt_tokens"), usage.get("completion_tokens")
    if read and written is not None:  # Gemini counts its reasoning only in the total
        written = max(written, (usage.get("total_tokens") or 0) - read)
    return Reply(
        str(content),
        read,
        written,
        usage["cost"] if isinstance(usage.get("cost"), int | float) else None,
        data.get("model"),
        "refusal" if refused else "length" if finish in ("length", "max_tokens") else "stop",
        tokens or None,
        details | {name: value for name, value in extras.items() if value},
    )


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


class Hosted(ABC):
    path: str

    def __init__(self, card: Card, sdk: Any) -> None:
        self.card, self._sdk, self._key = card, sdk, card.key()
        self._idle: list[Any] = []
        _certificates()

    @abstractmethod
    def _connect(self, **options: Any) -> Any: ...

    @abstractmethod
    def _compose(
        self, request: Request, settings: dict[str, Any], limit: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        """The body and the headers."""

    @abstractmethod
    def _read(self, data: dict[str, Any], details: dict[str, Any]) -> Reply: ...

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        card, sdk = self.card, self._sdk
        settings = {k: v for k, v in optional_settings(card, request).items() if k not in without}
        limit = request.max_tokens + (card.spec.reasoning_tokens or 0)
        body, headers = self._compose(request, settings, limit)
        try:
            with self._client() as client:
                response = client.post(
                    self.path, body=body, cast_to=httpx2.Response, options={"headers": headers}
                )
        except sdk.APIStatusError as error:
            response = error.response
        except sdk.APIConnectionError as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise Unreachable(f"{card.name} cannot be reached at {card.address}.") from None
            what = "timed out" if isinstance(error, sdk.APITimeoutError) else "lost the connection"
            raise Transient(f"{card.name} {what}.", billed=True) from None
        data, status = self._parse(response.text), response.status_code
        try:
            if status < 300 and (inner := _error_within(data)):  # an error inside a 200
                code = str(inner.get("code")) if isinstance(inner, dict) else ""
                data, status = inner, int(code) if code.isdecimal() else 502
            if status >= 300:
                return interpret(card, status, data, response.headers, settings)
            return self._read(data, {"applied": settings})
        except (LookupError, TypeError, AttributeError):
            problem = f"{card.name} sent something that is not a reply: {str(data)[:120]!r}."
            raise Transient(problem, billed=True) from None

    @contextmanager
    def _client(self) -> Iterator[Any]:
        """One client a call in flight: a shared one scans all its connections for every request."""
        try:
            client = self._idle.pop()
        except IndexError:
            http = httpx2.Client(verify=_certificates(), follow_redirects=False)
            client = self._connect(
                base_url=self.card.address,
                timeout=self.card.timeout,
                max_retries=0,
                http_client=http,
            )
        try:
            yield client
        finally:
            self._idle.append(client)

    def _parse(self, text: str) -> Any:
        if self._key and len(self._key) >= 8:  # servers echo keys in their errors
            text = text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text


def _error_within(data: Any) -> Any:
    choice = (data.get("choices") or [{}])[0]
    failed = "the provider failed midway" if choice.get("finish_reason") == "error" else None
    return data.get("error") or choice.get("error") or failed


class OpenAICompatible(Hosted):
    path = "/chat/completions"

    def __init__(self, card: Card) -> None:
        import openai

        super().__init__(card, openai)

    def _connect(self, **options: Any) -> Any:
        return self._sdk.OpenAI(api_key=self._key or "none", **options)

    def _compose(
        self, request: Request, settings: dict[str, Any], limit: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        card = self.card
        body = {"model": card.model, **chat_body(request, settings)}
        body |= card.provider.body | {card.provider.limit_field: limit}
        if card.provider.routes and card.spec.upstream:
            body["provider"] = body["provider"] | {"order": [card.spec.upstream]}
        if card.provider.gets_account:
            return body, {}
        # The SDK adds OpenAI account details from the environment; they go to OpenAI alone.
        custom = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
        private = ["OpenAI-Organization", "OpenAI-Project"]
        private += [line.partition(":")[0].strip() for line in custom if ":" in line]
        headers: dict[str, Any] = dict.fromkeys(private, self._sdk.omit)
        headers["Authorization"] = f"Bearer {self._key}" if self._key else self._sdk.omit
        return body, headers

    def _read(self, data: dict[str, Any], details: dict[str, Any]) -> Reply:
        return chat_reply(data, details)


class Anthropic(Hosted):
    path = "/v1/messages"

    def __init__(self, card: Card) -> None:
        try:
            import anthropic
        except ImportError:
            raise InputError(
                f"{card.name} needs Anthropic's SDK. Install it with: pip install anthropic"
            ) from None
        super().__init__(card, anthropic)

    def _connect(self, **options: Any) -> Any:
        return self._sdk.Anthropic(api_key=self._key, **options)

    def _compose(
        self, request: Request, settings: dict[str, Any], limit: int
    ) -> tuple[dict[str, Any], dict[str, Any]]:
        turns = [turn for turn in request.messages if turn["role"] != "system"]
        body: dict[str, Any] = {"model": self.card.model, "max_tokens": limit, "messages": turns}
        if request.messages[0]["role"] == "system":
            body["system"] = request.messages[0]["content"]
        if settings.get("reasoning_effort") == "none":
            body["thinking"] = {"type": "disabled"}
        elif "reasoning_effort" in settings:
            body["output_config"] = {"effort": settings["reasoning_effort"]}
        if "temperature" not in settings:
            return body, {}
        # Only the older version of the API takes a temperature.
        return body | {"temperature": settings["temperature"]}, {"anthropic-version": "2023-06-01"}

    def _read(self, data: dict[str, Any], details: dict[str, Any]) -> Reply:
        usage = data["usage"]
        cached = usage.get("cache_read_input_tokens") or 0
        stored = usage.get("cache_creation_input_tokens") or 0
        finishes = {"refusal": "refusal", "max_tokens": "length"}
        finishes["model_context_window_exceeded"] = "length"
        return Reply(
            "".join(block["text"] for block in data["content"] if block["type"] == "text"),
            usage["input_tokens"] + cached + stored,
            usage["output_tokens"],
            model=data.get("model"),
            finish=finishes.get(data.get("stop_reason", ""), "stop"),
            details=details | {"cached": cached, "stored": stored},
        )


PROTOCOLS: dict[str, Callable[[Card], Hosted]] = {
    "openai": OpenAICompatible,
    "anthropic": Anthropic,
}
