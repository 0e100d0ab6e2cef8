"""What a model's name means: where it lives, its key, what it accepts and what it costs."""

import fnmatch
import os
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from swaylab.errors import InputError, suggest
from swaylab.llm.base import Request
from swaylab.llm.local.source import Ability
from swaylab.llm.providers import OWN, PROVIDERS, Provider, endpoint
from swaylab.llm.secrets import secret
from swaylab.spec.model_schema import Endpoint, ModelSpec

BATCH_SHARE = 0.5  # of the price of a direct call


class Known(ModelSpec):
    """What is known of a model. A study can state only the keys of a `ModelSpec`."""

    max_temperature: float = 2
    languages: tuple[str, ...] | None = None  # None: not known to be limited
    cache_writes_billed: bool = False  # whether it caches unasked, and bills more for that
    job: Ability | None = None  # of a local model, so that it need not be looked up


@dataclass(frozen=True)
class ModelInfo:
    """All that is needed to open a model. It holds no key, so it can travel to a worker."""

    name: str
    provider: Provider
    spec: Known = field(hash=False)  # with what the study states
    stated: ModelSpec = field(hash=False)
    base: Path = Path()  # where relative paths start
    timeout: float = 120.0
    threads: int | None = None  # for a local model; None: a thread for each core
    room: int = 1024  # tokens that a local model should make room for
    histories: int = 0  # tokens of agents' growing memories, which a local model should cache

    @property
    def model(self) -> str:
        """Its name at its provider."""
        return self.name.partition("/")[2]

    @cached_property
    def behaviour(self) -> dict[str, Any]:
        """The stated settings that can change a reply, which every call's key includes."""
        return self.stated.behaviour

    @property
    def address(self) -> str:
        """Only the real environment can move a provider: a study or a shared .env cannot."""
        return os.environ.get(self.provider.address_variable) or self.provider.address

    @property
    def key_variable(self) -> str:
        """The environment variable that holds its key."""
        return self.provider.key_variable

    def limit(self, request: Request) -> int:
        """Reasoning counts against the output limit."""
        return request.max_tokens + (self.spec.reasoning_tokens or 0)

    def key(self) -> str | None:
        """From the environment, or a .env file."""
        key = secret(self.key_variable, self.base)
        if key is None and self.provider.needs_key:
            raise InputError(
                f"{self.name} needs a key. Set {self.key_variable} in the environment or in .env."
            )
        if key is not None and not (key.strip().isascii() and key.strip().isprintable()):
            raise InputError(
                f"{self.key_variable} holds characters that no key has. Paste it again."
            )
        return key and key.strip()

    @property
    def context(self) -> int | None:
        """How many tokens it holds, if that is known."""
        listed = self._listing(1, 1, 0, 0)
        return self.spec.context or (listed and listed.model.context_window)

    @property
    def holds(self) -> int | None:
        """The tokens that a prompt and its reply may take, with the model as it is opened."""
        context = (self.spec.context or self.room) if self.provider.embedded else self.context
        return context and context - (self.spec.reasoning_tokens or 0)

    def price(self, read: int, written: int, cached: int = 0, stored: int = 0) -> float | None:
        """US dollars, or None if unknown. `cached` and `stored` are parts of `read`."""
        if self.spec.input_price is not None and self.spec.output_price is not None:
            return (read * self.spec.input_price + written * self.spec.output_price) / 1e6
        listed = self._listing(read, written, cached, stored)
        return listed and float(listed.total_price)

    def _listing(self, read: int, written: int, cached: int, stored: int) -> Any:
        if self.provider.price_list is None:
            return None
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=max(read, cached + stored),
            output_tokens=written,
            cache_read_tokens=cached,
            cache_write_tokens=stored,
        )
        model = self.model.removeprefix("models/")
        price_list = self.provider.price_list
        if price_list == "huggingface":  # it has a list for each host, which follows the colon
            model, _, host = model.partition(":")
            price_list = f"huggingface_{host}"
        try:
            listed = genai_prices.calc_price(usage, model, provider_id=price_list)
        except LookupError:
            return None
        return listed if listed.total_price or not (read or written) else None


def describe(
    name: str,
    endpoints: Mapping[str, Endpoint],
    overrides: Mapping[str, ModelSpec],
    *,
    own: bool = False,
    **options: Any,
) -> ModelInfo:
    """`own` marks a model object from Python, whose name is free."""
    provider, _, model = name.partition("/")
    if not own and (not model or provider not in (*PROVIDERS, *endpoints)):
        raise InputError(
            f"{name!r} is not a model name. Write PROVIDER/MODEL, such as openai/gpt-5.4-mini, "
            f"or name a server under [endpoints]. {suggest(provider, (*PROVIDERS, *endpoints))}"
        )
    spec: dict[str, Any] = {}
    for pattern, entry in _capabilities().items():
        if any(fnmatch.fnmatchcase(each, pattern) for each in (name, _at_its_maker(name))):
            spec |= entry
    if name in overrides:
        spec |= overrides[name].model_dump(exclude_none=True)
    if ("input_price" in spec) != ("output_price" in spec):
        raise InputError(f"models.{name}: give both input_price and output_price.")
    host = endpoint(provider, endpoints[provider].url) if provider in endpoints else None
    host = host or PROVIDERS.get(provider, OWN)
    return ModelInfo(name, host, Known(**spec), overrides.get(name, ModelSpec()), **options)


def _at_its_maker(name: str) -> str:
    """A routed model's name at its maker's own address, whose rules it inherits."""
    provider, _, model = name.partition("/")
    if provider not in PROVIDERS or not PROVIDERS[provider].routes:
        return f"{provider}/{model.removeprefix('models/')}"  # as Gemini's own listing has them
    maker, _, model = model.partition("/")
    makers = (key for key, each in PROVIDERS.items() if each.routed_as == maker)
    return f"{next(makers, provider)}/{model}"


def check_endpoints(names: Iterable[str]) -> None:
    """Refuse an endpoint's name that is a provider's, or could name no variable."""
    for name in names:
        if name.lower() in PROVIDERS or not name.replace("-", "_").isidentifier():
            raise InputError(
                f"endpoints.{name}: use a plain name that is not a provider's, such as lab."
            )


@cache
def _capabilities() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("capabilities.toml").read_text("utf-8"))
