"""Back ends for models behind an address, in OpenAI's protocol and in Anthropic's.

Calls go straight through the HTTP client, because an SDK's own request path takes more processor
time than all the rest of a call. No redirect is followed, so a key reaches only its own address.
"""

import hashlib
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
from socksio import SOCKSError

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
from swaylab.llm.chat import (
    Body,
    HttpAnswer,
    address_hint,
    chat_body,
    chat_reply,
    interpret,
    optional_settings,
    recorded,
    turns,
)
from swaylab.llm.deadline import Connection, Deadlines
from swaylab.llm.providers import is_placeholder
from swaylab.spec.model_schema import TIER_FIELDS

_SAMPLING = ("temperature", "top_k", "top_p", "min_p")
_ANTHROPIC_VERSION = "2026-10-21"
_ANTHROPIC_SAMPLING_VERSION = "2023-06-01"  # the only version that takes the settings in _SAMPLING
_BATCH_PATIENCE = 8  # times the time-out, since a batch's files can be large
_CACHED_FROM = 512  # tokens; no provider caches fewer
_CACHE_MARKS = {
    "openai": {"prompt_cache_breakpoint": {"mode": "explicit"}},
    "anthropic": {"cache_control": {"type": "ephemeral"}},
}
_SHORTEST_HIDDEN = 6  # characters; a shorter key could be part of any error message
_SHORTEST_SECRET = 12  # characters; a shorter key could be part of what a model says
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
    """A Hosted back end calls a model behind an address. Each subclass speaks one protocol."""

    path: str  # of a chat request, under the provider's address

    def __init__(self, card: ModelInfo) -> None:
        self.card = card
        self._key = key = card.key() or ""
        self._key_is_secret = len(key) >= _SHORTEST_SECRET and not is_placeholder(key)
        self._address = address = httpx2.URL(card.address)
        self._url = address.copy_with(path=address.path.rstrip("/") + self.path)
        self._deadlines = Deadlines(card.timeout)
        self._idle = [Connection(self._connect())]
        self._headers = httpx2.Headers(self._credentials())

    def _credentials(self) -> dict[str, str]:
        """Return the headers that carry the key, and those that the environment adds to them."""
        provider = self.card.provider
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        if self._key and provider.key_header:
            headers[provider.key_header] = self._key
        for line in os.environ.get(provider.headers_variable, "").splitlines():
            name, colon, value = line.partition(":")
            if colon:
                headers[name.strip()] = value.strip()
        for name, variable in provider.account_headers.items():
            if os.environ.get(variable):
                headers[name] = os.environ[variable]
        return {name.lower(): value for name, value in headers.items()}

    def account(self, salt: str) -> str:
        """Return a digest of the address, key and project, to tell later whether they changed.

        The digest is too short to confirm a guess at the key.
        """
        described = repr((salt, self.card.address, sorted(self._credentials().items())))
        return hashlib.sha256(described.encode()).hexdigest()[:4]

    @abstractmethod
    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body:
        """Return a call's body in this protocol, with the given optional settings."""

    @abstractmethod
    def _read(self, data: Body, details: Body) -> Reply:
        """Return the reply in a successful answer, with `details` added to its own."""

    def headers_for(self, body: Body) -> httpx2.Headers:
        """Return the headers to send with a call's body."""
        return self._headers

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """Make one attempt at a call, leaving out the settings in `without`."""
        body, details = self.prepared(request, without)
        headers = self.headers_for(body)
        response = self._request("POST", self._url, request.patience, json=body, headers=headers)
        status = response.status_code
        answer = HttpAnswer(status, status, self.parse(response.text), response.headers)
        return self.reply_in(answer, details)

    def prepared(
        self, request: Request, without: frozenset[str], batched: bool = False
    ) -> tuple[Body, Body]:
        """Return a call's body, and the details to record about its settings.

        Args:
            request: What is asked.
            without: The optional settings that the model has rejected.
            batched: Whether the call goes into a batch, which has no service tier.
        """
        card = self.card
        settings = optional_settings(card, request, without)
        body = self._compose(request, settings, without)
        if card.flex and card.provider.flex:
            body["service_tier"] = "flex"
        elif card.provider.standard_tier and "service_tier" not in without:
            body["service_tier"] = card.provider.standard_tier
        body = _merged(body, card.spec.extra_body or {})
        if batched:
            body = {name: value for name, value in body.items() if name not in TIER_FIELDS}
        details = recorded(card, settings, without)
        if card.provider.from_study and self._key and not is_placeholder(self._key):
            details["keyed"] = True  # on a cluster, only the worker knows that a key is used
        return body, details

    def reply_in(self, answer: HttpAnswer, details: Body) -> Reply:
        """Return the reply in a server's answer, or raise what went wrong.

        `details` are those that `prepared` returned for the call.
        """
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
            shown = str(self.without_key(data))[:120]
            problem = f"{card.name} answered {status}, but not with a reply: {shown!r}."
            raise Transient(problem, billed=True) from None
        if status < 300:
            code = str(inner.get("code")) if isinstance(inner, dict) else ""
            answer = answer._replace(code=int(code) if code.isdecimal() else None, body=inner)
        sent = {name for key in ("applied", "ignored", "unknown") for name in details.get(key, ())}
        adaptable = {card.provider.limit_field, "system", "thinking", "cache_marks"}
        if card.provider.standard_tier and not card.tier:
            adaptable.add("service_tier")
        answer = answer._replace(body=self.without_key(answer.body))
        return interpret(card, answer, (sent | adaptable) - set(details.get("rejected", ())))

    def send(self, method: str, path: str, **arguments: Any) -> httpx2.Response:
        """Send one request about a batch, and return the response.

        Args:
            method: The HTTP method.
            path: The path under the provider's address.
            **arguments: Further arguments for the HTTP client, such as `json`.
        """
        url = self._address.copy_with(path=self._address.path.rstrip("/") + path)
        return self._request(method, url, _BATCH_PATIENCE, **arguments)

    def _request(self, method: str, url: httpx2.URL, patience: int, **more: Any) -> httpx2.Response:
        card = self.card
        more.setdefault("headers", self._headers)
        try:
            with self._connection() as connection, self._deadlines.watch(connection, patience):
                return connection.request(method, url, **more)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError, SOCKSError) as error:
            raise Unreachable(
                f"{card.name} cannot be reached at {card.address} ({error})."
            ) from None
        except TimeoutError:
            raise TimedOut(f"{card.name} timed out; see limits.timeout.", billed=True) from None
        except httpx2.RequestError:
            raise Transient(f"{card.name} lost the connection.", billed=True) from None

    def _connect(self) -> httpx2.Client:
        """Return a new client. It bypasses any proxy for this machine's own addresses."""
        proxied = not _is_loopback(self._url.host)
        timeout = httpx2.Timeout(None, connect=self.card.timeout / 2)  # the deadline does the rest
        try:
            return httpx2.Client(
                verify=_certificates(), timeout=timeout, trust_env=proxied, follow_redirects=False
            )
        except (ValueError, httpx2.InvalidURL):  # its text may hold the proxy's password
            raise InputError(
                "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. Its address "
                "must begin with http://, https://, socks5:// or socks5h://."
            ) from None

    @contextmanager
    def _connection(self) -> Iterator[Connection]:
        """Lend a client to one call. A shared client scans all its connections for each request."""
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
        """Return a server's JSON, or else its text, without any key that is a real secret."""
        try:
            data = json.loads(text)
        except (ValueError, RecursionError):
            data = text
        echoed = self._key_is_secret and self._key in text.replace(r"\/", "/")
        return self.without_key(data) if echoed else data

    def without_key(self, value: Any) -> Any:
        """Return a JSON value with the key removed from its texts. Servers echo keys in errors."""
        if isinstance(value, dict):
            return {name: self.without_key(inner) for name, inner in value.items()}
        if isinstance(value, list):
            return [self.without_key(inner) for inner in value]
        if isinstance(value, str) and len(self._key) >= _SHORTEST_HIDDEN:
            return value.replace(self._key, "[key]")
        return value


def _merged(body: Body, extra: Body) -> Body:
    """Return `body` with the fields of `extra`. Inner tables are merged too, and not replaced."""
    both = {
        k for k in body.keys() & extra if isinstance(body[k], dict) and isinstance(extra[k], dict)
    }
    return body | extra | {key: _merged(body[key], extra[key]) for key in both}


def _with_breakpoints(messages: list[Any], request: Request, mark: Body) -> list[Any]:
    """Return the messages with cache marks on the part that their agent will be sent again.

    The last message is cut into blocks at `request.lasting`, and the last two lasting blocks are
    marked. The first mark finds what the previous call cached, and the second caches the rest.
    """
    if not request.lasting or estimate_tokens(request.prompt) < _CACHED_FROM:
        return messages
    *earlier, last = messages
    text = last["content"]
    lead = len(text) - len(request.messages[-1]["content"])  # a system text that was joined on
    cuts = [0, *(lead + place for place in request.lasting)]
    blocks = [{"type": "text", "text": text[start:end]} for start, end in pairwise(cuts)]
    blocks[-2:] = [block | mark for block in blocks[-2:]]
    if text[cuts[-1] :].strip():
        blocks.append({"type": "text", "text": text[cuts[-1] :]})
    return [*earlier, last | {"content": blocks}]


def _error_within(data: Any) -> Any:
    """Return the error that a server has put inside a successful answer, if there is one."""
    choice = (data.get("choices") or [{}])[0]
    failed = "the provider failed midway" if choice.get("finish_reason") == "error" else None
    return data.get("error") or choice.get("error") or failed


class OpenAICompatible(Hosted):
    """An OpenAICompatible back end speaks OpenAI's chat protocol, as most servers do."""

    path = "/chat/completions"

    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body:
        card = self.card
        field = self.card.provider.limit_field
        if field in without:
            field = "max_completion_tokens" if field == "max_tokens" else "max_tokens"
        body = {"model": card.model, **chat_body(request, settings, without)}
        body |= card.provider.body | {field: card.limit(request)}
        style = None if "cache_marks" in without else card.spec.cache_mark
        if style:
            body["messages"] = _with_breakpoints(body["messages"], request, _CACHE_MARKS[style])
        if style == "openai" and estimate_tokens(request.prompt) >= _CACHED_FROM:
            # By default the model would write every long prompt to its cache, at a higher price.
            body["prompt_cache_options"] = {"mode": "explicit"}
        if card.provider.routes and card.spec.upstream:
            body["provider"] = body["provider"] | {"order": [card.spec.upstream]}
        return body

    def _read(self, data: Body, details: Body) -> Reply:
        return chat_reply(data, details)


class Ollama(OpenAICompatible):
    """Ollama cuts a long prompt in silence, so this back end has it count the tokens first."""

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
        """Return the prompt's tokens, or infinity if they overflow or the server will not say."""
        body = {"model": self.card.model, "messages": request.messages, "truncate": False}
        body |= {"stream": False, "options": {"num_predict": 1}}
        response = self._request(
            "POST", self._url.join("../../api/chat"), request.patience, json=body
        )
        data = self.parse(response.text)
        return (isinstance(data, dict) and data.get("prompt_eval_count")) or math.inf


class Anthropic(Hosted):
    """An Anthropic back end speaks Anthropic's messages protocol."""

    path = "/v1/messages"

    def _credentials(self) -> dict[str, str]:
        return {"anthropic-version": _ANTHROPIC_VERSION} | super()._credentials()

    def _compose(self, request: Request, settings: Body, without: frozenset[str]) -> Body:
        messages = turns(request, without)
        body = {key: settings[key] for key in _SAMPLING if key in settings}
        body |= {"model": self.card.model, "max_tokens": self.card.limit(request)}
        spoken = [turn for turn in messages if turn["role"] != "system"]
        marked = _with_breakpoints(spoken, request, _CACHE_MARKS["anthropic"])
        body["messages"] = spoken if "cache_marks" in without else marked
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
        older = self._headers.copy()
        older["anthropic-version"] = _ANTHROPIC_SAMPLING_VERSION
        return older

    def _read(self, data: Body, details: Body) -> Reply:
        usage = data["usage"]
        cached = usage.get("cache_read_input_tokens") or 0
        stored = usage.get("cache_creation_input_tokens") or 0
        served = {"tier": usage["speed"]} if usage.get("speed") else {}
        reason = data.get("stop_reason") or "end_turn"
        if reason not in _STOP_REASONS:
            raise Aborted(f"A reply ended with {reason!r:.60}, and was discarded.", billed=True)
        return Reply(
            "".join(block["text"] for block in data["content"] if block["type"] == "text"),
            usage["input_tokens"] + cached + stored,
            usage["output_tokens"],
            model=data.get("model"),
            finish=_STOP_REASONS[reason],
            details=details | {"cached": cached, "stored": stored} | served,
        )


PROTOCOLS: dict[str, Callable[[ModelInfo], Hosted]] = {
    "openai": OpenAICompatible,
    "ollama": Ollama,
    "anthropic": Anthropic,
}
