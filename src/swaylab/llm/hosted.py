"""Models behind an address: OpenAI's protocol and Anthropic's.

Calls go straight through the HTTP client, since an SDK's own request path costs more than all the
rest.
"""

import ipaddress
import json
import math
import os
import ssl
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from itertools import pairwise
from typing import Any

import httpx2

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.base import (
    Aborted,
    Reply,
    Request,
    TimedOut,
    Transient,
    Unreachable,
    estimate_tokens,
    most_tokens,
)
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.chat import chat_body, chat_reply, optional_settings, recorded, turns
from swaylab.llm.deadline import Connection, Deadlines
from swaylab.llm.failures import HttpAnswer, address_hint, interpret

Body = dict[str, Any]
_SAMPLING = ("temperature", "top_k", "top_p", "min_p")
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
_BATCH_PATIENCE = 8  # times the time-out, since its files can be large
_CACHED_FROM = 512  # tokens; no provider caches fewer
_STOP_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "refusal": "refusal",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
}


@cache
def _certificates() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    return host == "localhost" or host.endswith(".localhost")


class Hosted(ABC):
    """A model behind an address. A subclass speaks one protocol."""

    path: str

    def __init__(self, card: ModelInfo) -> None:
        self.card = card
        self._key = card.key()
        self._address = address = httpx2.URL(card.address)
        self._url = address.copy_with(path=address.path.rstrip("/") + self.path)
        self._deadlines = Deadlines(card.timeout)
        self._idle = [Connection(self._connect())]
        self._headers = httpx2.Headers(self._credentials())

    @abstractmethod
    def _credentials(self) -> dict[str, str]: ...

    @abstractmethod
    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body: ...

    @abstractmethod
    def _read(self, data: Body, details: Body) -> Reply: ...

    def headers_for(self, body: Body) -> httpx2.Headers:
        """Those to send with a call."""
        return self._headers

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """Make one attempt, leaving out the settings in `without`."""
        body, details = self.prepared(request, without)
        headers = self.headers_for(body)
        response = self._request("POST", self._url, request.patience, json=body, headers=headers)
        status = response.status_code
        answer = HttpAnswer(status, status, self.parse(response.text), response.headers)
        return self.reply_in(answer, details)

    def prepared(self, request: Request, without: frozenset[str]) -> tuple[Body, Body]:
        """A call's body, and what is to be recorded of its settings."""
        card = self.card
        settings = optional_settings(card, request, without)
        body = _merged(self._compose(request, settings, without), card.spec.extra_body or {})
        return body, recorded(card, settings, without)

    def reply_in(self, answer: HttpAnswer, details: Body) -> Reply:
        """The reply to a call that was made with these `details`; or else raise what went wrong."""
        card = self.card
        status, _, data, _ = answer
        if status < 300 and isinstance(data, str) and data.lstrip().startswith("<"):
            raise StudyStopped(
                f"{card.name} answered {status} with a web page. {address_hint(card)}"
            )
        try:
            if status < 300 and not (inner := _error_within(data)):
                return self._read(data, details)
        except (LookupError, TypeError, AttributeError):
            problem = f"{card.name} answered {status}, but not with a reply: {str(data)[:120]!r}."
            raise Transient(problem, billed=True) from None
        if status < 300:
            code = str(inner.get("code")) if isinstance(inner, dict) else ""
            answer = answer._replace(code=int(code) if code.isdecimal() else None, body=inner)
        sent = {name for key in ("applied", "ignored", "unknown") for name in details.get(key, ())}
        adaptable = {card.provider.limit_field, "system", "thinking"}
        return interpret(card, answer, (sent | adaptable) - set(details.get("rejected", ())))

    def send(self, method: str, path: str, **arguments: Any) -> httpx2.Response:
        """One request about a batch, to a path under the provider's address."""
        url = self._address.copy_with(path=self._address.path.rstrip("/") + path)
        return self._request(method, url, _BATCH_PATIENCE, **arguments)

    def _request(self, method: str, url: httpx2.URL, patience: int, **more: Any) -> httpx2.Response:
        card = self.card
        more.setdefault("headers", self._headers)
        try:
            with self._connection() as connection, self._deadlines.watch(connection, patience):
                return connection.request(method, url, **more)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            raise Unreachable(
                f"{card.name} cannot be reached at {card.address} ({error})."
            ) from None
        except TimeoutError:
            raise TimedOut(f"{card.name} timed out; see limits.timeout.", billed=True) from None
        except httpx2.RequestError:
            raise Transient(f"{card.name} lost the connection.", billed=True) from None

    def _connect(self) -> httpx2.Client:
        """A proxy cannot reach this machine's own addresses."""
        proxied = not _is_loopback(self._url.host)
        timeout = httpx2.Timeout(None, connect=self.card.timeout / 2)  # the deadline does the rest
        return httpx2.Client(verify=_certificates(), timeout=timeout, trust_env=proxied)

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """One client a call in flight: a shared one scans all its connections for every request."""
        try:
            connection = self._idle.pop()
        except IndexError:
            connection = Connection(self._connect())
        try:
            yield connection
        except TimeoutError:
            connection.client.close()
            raise
        finally:
            if not connection.client.is_closed:
                self._idle.append(connection)

    def parse(self, text: str) -> Any:
        """A server's JSON, or else its text, without the key."""
        if self._key and len(self._key) >= 8:  # servers echo keys in their errors
            text = text.replace(self._key, "[key]").replace(self._key.replace("/", r"\/"), "[key]")
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text


def _merged(body: Body, extra: Body) -> Body:
    """Tables within are merged too, so that a user's field leaves those beside it in place."""
    both = {
        k for k in body.keys() & extra if isinstance(body[k], dict) and isinstance(extra[k], dict)
    }
    return body | extra | {key: _merged(body[key], extra[key]) for key in both}


def _with_breakpoints(messages: list[Any], request: Request, mark: Body) -> list[Any]:
    """The last message in blocks, with a mark on the last two that its agent will be sent again.

    The first mark finds what the call before wrote to the cache, and the second writes the rest.
    """
    if not request.lasting or estimate_tokens(request.prompt) < _CACHED_FROM:
        return messages
    *earlier, last = messages
    text = last["content"]
    lead = len(text) - len(request.messages[-1]["content"])  # a system text that had to join it
    cuts = [0, *(lead + place for place in request.lasting)]
    blocks = [{"type": "text", "text": text[start:end]} for start, end in pairwise(cuts)]
    blocks[-2:] = [block | mark for block in blocks[-2:]]
    if text[cuts[-1] :].strip():
        blocks.append({"type": "text", "text": text[cuts[-1] :]})
    return [*earlier, last | {"content": blocks}]


def _error_within(data: Any) -> Any:
    choice = (data.get("choices") or [{}])[0]
    failed = "the provider failed midway" if choice.get("finish_reason") == "error" else None
    return data.get("error") or choice.get("error") or failed


class OpenAICompatible(Hosted):
    """OpenAI's chat protocol, which most servers speak."""

    path = "/chat/completions"

    def _credentials(self) -> dict[str, str]:
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._key and "api-version" in self._url.params:  # as Azure's deployments want it
            headers["api-key"] = self._key
        if self.card.provider.gets_account:  # as OpenAI's own SDK reads them
            lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines()
            pairs = (line.split(":", 1) for line in lines if ":" in line)
            headers |= {name.strip(): value.strip() for name, value in pairs}
            headers |= {name: os.environ[key] for name, key in _ACCOUNT.items() if os.getenv(key)}
        return headers

    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body:
        card = self.card
        field = self.card.provider.limit_field
        if field in without:
            field = "max_completion_tokens" if field == "max_tokens" else "max_tokens"
        body = {"model": card.model, **chat_body(request, settings, without)}
        body |= card.provider.body | {field: card.limit(request)}
        if card.spec.cache_writes_billed and not card.provider.routes:
            # Left to itself it would write every long prompt to the cache, at a higher price.
            if estimate_tokens(request.prompt) >= _CACHED_FROM:
                body["prompt_cache_options"] = {"mode": "explicit"}
            mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
            body["messages"] = _with_breakpoints(body["messages"], request, mark)
        if card.provider.routes and card.spec.upstream:
            body["provider"] = body["provider"] | {"order": [card.spec.upstream]}
        return body

    def _read(self, data: Body, details: Body) -> Reply:
        return chat_reply(data, details)


class Ollama(OpenAICompatible):
    """At this address it cuts a long prompt in silence. Its own interface can count one first."""

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        card = self.card
        room = (card.context or 0) - card.limit(request)
        if (
            most_tokens(request.prompt, len(request.messages)) > room
            and self._count(request) > room
        ):
            raise StudyStopped(
                f"A prompt does not fit the {card.context:,} tokens of {card.name}, which would "
                f'cut it. Raise OLLAMA_CONTEXT_LENGTH, and context under [models."{card.name}"].'
            )
        return super().complete(request, without)

    def _count(self, request: Request) -> float:
        """The prompt's tokens; infinitely many if they overflow, or the server will not say."""
        body = {"model": self.card.model, "messages": request.messages, "truncate": False}
        body |= {"stream": False, "options": {"num_predict": 1}}
        response = self._request(
            "POST", self._url.join("../../api/chat"), request.patience, json=body
        )
        data = self.parse(response.text)
        return (isinstance(data, dict) and data.get("prompt_eval_count")) or math.inf


class Anthropic(Hosted):
    """Anthropic's messages protocol."""

    path = "/v1/messages"

    def _credentials(self) -> dict[str, str]:
        """Its SDK supplies them, with its account and API version."""
        try:
            import anthropic
        except ImportError:
            raise InputError(
                f"{self.card.name} needs Anthropic's SDK. Install it with: pip install anthropic"
            ) from None
        sdk = anthropic.Anthropic(
            api_key=self._key, base_url=self.card.address, http_client=self._idle[0].client
        )
        sent = sdk.default_headers | sdk.auth_headers
        return {name: value for name, value in sent.items() if isinstance(value, str)}

    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body:
        messages = turns(request, without)
        body = {key: settings[key] for key in _SAMPLING if key in settings}
        body |= {"model": self.card.model, "max_tokens": self.card.limit(request)}
        spoken = [turn for turn in messages if turn["role"] != "system"]
        body["messages"] = _with_breakpoints(
            spoken, request, {"cache_control": {"type": "ephemeral"}}
        )
        if messages[0]["role"] == "system":
            body["system"] = messages[0]["content"]
        output = {}
        if settings.get("reasoning_effort") == "none":
            body["thinking"] = {"type": "disabled"}
        elif "reasoning_effort" in settings:
            output["effort"] = settings["reasoning_effort"]
        if "response_format" in settings:
            output["format"] = {"type": "json_schema", "schema": settings["response_format"]}
        return body | {"output_config": output} if output else body

    def headers_for(self, body: Body) -> httpx2.Headers:
        if body.keys().isdisjoint(_SAMPLING):
            return self._headers
        older = self._headers.copy()  # only the older version of the API takes these
        older["anthropic-version"] = "2023-06-01"
        return older

    def _read(self, data: Body, details: Body) -> Reply:
        usage = data["usage"]
        cached = usage.get("cache_read_input_tokens") or 0
        stored = usage.get("cache_creation_input_tokens") or 0
        reason = data.get("stop_reason") or "end_turn"
        if reason not in _STOP_REASONS:
            raise Aborted(f"A reply ended with {reason!r:.60}, and was discarded.", billed=True)
        return Reply(
            "".join(block["text"] for block in data["content"] if block["type"] == "text"),
            usage["input_tokens"] + cached + stored,
            usage["output_tokens"],
            model=data.get("model"),
            finish=_STOP_REASONS[reason],
            details=details | {"cached": cached, "stored": stored},
        )


PROTOCOLS: dict[str, Callable[[ModelInfo], Hosted]] = {
    "openai": OpenAICompatible,
    "ollama": Ollama,
    "anthropic": Anthropic,
}
