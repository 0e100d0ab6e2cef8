"""What a model's name means: where the model lives, its key, what it accepts and what it costs."""

import fnmatch
import os
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from swaylab.errors import InputError, suggest
from swaylab.llm.base import Reply, Request
from swaylab.llm.local.source import Ability
from swaylab.llm.providers import (
    OWN,
    PROVIDERS,
    SHARED_NAMES,
    Provider,
    check_dotenv_address,
    endpoint,
    is_placeholder,
    is_tied,
    secret,
    source_of,
)
from swaylab.spec.model_schema import TIER_FIELDS, Endpoint, ModelSpec

BATCH_SHARE = 0.5  # of the price of a direct call
FLEX = "flex"
STANDARD_TIERS = (None, "default", "standard")
# Each service tier's price as a multiple of the standard price, where the price list has none.
_TIER_FACTORS = {FLEX: 0.5, "priority": 2.0, "fast": 2.0}
# Gateways such as LiteLLM obey these fields of a request, and would pass their keys on.
_REDIRECTING_FIELD = re.compile(r"(api_base|base_url|endpoint|api_key|headers|user_config)$", re.I)


class Known(ModelSpec):
    """Known holds all the facts about a model. capabilities.toml explains the fields below.

    A study can state only the fields of a `ModelSpec`.
    """

    max_temperature: float = 2
    languages: tuple[str, ...] | None = None  # None: not known to be limited
    cache_mark: Literal["openai", "anthropic"] | None = None
    cache_minimum: int | None = None  # tokens; None: no cache is counted on
    cache_lifetime: float = 0  # seconds
    job: Ability | None = None


@dataclass(frozen=True)
class ModelInfo:
    """A ModelInfo, called a card elsewhere, is all that is needed to open and price a model.

    A card holds no key, so it can be sent to a cluster's workers.
    """

    name: str  # as the study writes it: PROVIDER/MODEL
    provider: Provider
    spec: Known = field(hash=False)  # the bundled facts, overridden by what the study states
    stated: ModelSpec = field(hash=False)  # only what the study states
    base: Path = Path()  # the folder where relative paths start
    timeout: float = 120.0  # seconds
    flex: bool = False  # whether the study asks for the flex tier wherever that is offered
    threads: int | None = None  # for a local model; None: a thread for each core
    room: int = 1024  # tokens that a local model should make room for
    histories: int = 0  # tokens of agents' growing memories, which a local model should cache

    @property
    def model(self) -> str:
        """The model's name at its provider."""
        return self.name.partition("/")[2]

    @cached_property
    def behaviour(self) -> dict[str, Any]:
        """The stated settings that can change a reply, which every call's key includes."""
        return self.stated.behaviour

    @property
    def address(self) -> str:
        """The address to which calls go."""
        return self.provider.current_address()

    @property
    def key_variable(self) -> str:
        """The name of the environment variable that holds the model's API key."""
        return self.provider.key_variable

    def key(self) -> str | None:
        """Return the API key that may be sent to the model's address, or None if there is none."""
        provider = self.provider
        source = source_of(self.key_variable, self.base)
        if not provider.from_study:
            check_dotenv_address(source, provider.address_variable, self.address, self.base)
            self._check_address()
        if source is None and provider.needs_key:
            raise InputError(
                f"{self.name} needs a key. Set {self.key_variable} in the environment or in .env."
            )
        if source is None or self.withheld_key():
            return None
        key = str(source.values[self.key_variable]).strip()
        if not (key.isascii() and key.isprintable()):
            raise InputError(
                f"{self.key_variable} holds characters that no key has. Paste it again."
            )
        return key

    def _check_address(self) -> None:
        variable = self.provider.address_variable
        if not self.address:
            either = f"AWS_REGION or {variable}" if self.provider.address else variable
            raise InputError(f"{self.name} needs an address. Set {either} in the real environment.")
        if os.environ.get(variable) and not re.match(r"https?://[^/\s]", self.address, re.I):
            raise InputError(f"{variable} must be an address that begins with https:// or http://.")

    def withheld_key(self) -> str:
        """Return the reason why an endpoint's key is not sent, or "" if no key is held back."""
        provider = self.provider
        source = source_of(self.key_variable, self.base) if provider.from_study else None
        if source is None or is_tied(source, provider.address_variable, self.address):
            return ""
        return (
            f"{self.key_variable} is not sent to {self.address}, because the key is not tied to "
            f"that address. If the server is yours, set {provider.address_variable} to that "
            "address, in the same place as the key."
        )

    def bills(self) -> bool:
        """Return whether calls may be charged for: at a seller, or at an endpoint with a key."""
        if self.provider.bills or not self.provider.from_study:
            return self.provider.bills
        key = secret(self.key_variable, self.base)
        return key is not None and not is_placeholder(key)

    def limit(self, request: Request) -> int:
        """Return the output limit to send, in tokens. Reasoning counts against that limit."""
        return request.max_tokens + (self.spec.reasoning_tokens or 0)

    @property
    def context(self) -> int | None:
        """The size of the model's context in tokens, if that is known."""
        listed = _listing(self.provider.price_list, self.model, (1, 1, 0, 0))
        return self.spec.context or (listed and listed.model.context_window)

    @property
    def holds(self) -> int | None:
        """The tokens that a prompt and its reply may take, with the model as it is opened."""
        context = (self.spec.context or self.room) if self.provider.embedded else self.context
        return context and context - (self.spec.reasoning_tokens or 0)

    @cached_property
    def tier(self) -> str | None:
        """The service tier that the study asks for, or None for the standard tier."""
        extra = self.spec.extra_body or {}
        stated = [str(extra[name]) for name in TIER_FIELDS if name in extra]
        if stated:
            return next((tier for tier in stated if tier not in STANDARD_TIERS), None)
        return FLEX if self.flex and self.provider.flex else None

    @property
    def expected_tier(self) -> str | None:
        """The tier by which to estimate. With "auto", an account's default may be "priority"."""
        return "priority" if self.tier == "auto" and self.provider.standard_tier else self.tier

    @property
    def dearest_tier(self) -> str | None:
        """The dearest tier that may serve a call. A gateway can ignore a request for flex."""
        return None if self.tier == FLEX else self.expected_tier

    def price(
        self,
        read: int,
        written: int,
        cached: int = 0,
        stored: int = 0,
        *,
        tier: str | None = None,
        answered_by: str | None = None,
    ) -> float | None:
        """Return the price of one direct call in US dollars, or None if the price is unknown.

        Args:
            read: The prompt's tokens, including `cached` and `stored`.
            written: The reply's tokens, including any reasoning.
            cached: The prompt's tokens that came from the provider's cache.
            stored: The prompt's tokens that were written to that cache.
            tier: The service tier, or None for the standard tier.
            answered_by: The model that the reply names. It sets the price of a deployment.
        """
        tokens = (read, written, cached, stored)
        price_list = self.provider.price_list
        model = self.model
        if answered_by and self.provider.deployments and _listing(price_list, answered_by, tokens):
            model = answered_by
        if self.spec.input_price is not None and self.spec.output_price is not None:
            standard = (read * self.spec.input_price + written * self.spec.output_price) / 1e6
        elif listed := _listing(price_list, model, tokens):
            standard = float(listed.total_price)
        else:
            return None
        if tier in STANDARD_TIERS or not standard:
            return standard
        return standard * self._tier_factor(model, tokens, str(tier))

    def _tier_factor(self, model: str, tokens: tuple[int, int, int, int], tier: str) -> float:
        """Return a tier's price as a multiple of the standard price."""
        # genai-prices gives the standard price for a tier that it does not list. Its list for
        # Azure has no tiers, so a deployment takes the multiple that the model's maker charges.
        price_list = "openai" if self.provider.deployments else self.provider.price_list
        standard = _listing(price_list, model, tokens)
        tiered = _listing(price_list, model, tokens, tier)
        if standard and tiered and tiered.total_price != standard.total_price:
            return float(tiered.total_price / standard.total_price)
        if tier == FLEX and not self.provider.flex and self.spec.input_price is None:
            return 1  # some sellers have a tier of this name that is no cheaper
        return _TIER_FACTORS.get(tier, 1)

    def cost_of(self, reply: Reply) -> float | None:
        """Return what a reply cost in US dollars, by the service tier that served it."""
        if reply.cost is not None or reply.input_tokens is None or reply.output_tokens is None:
            return reply.cost
        details = reply.details
        batched = details.get("batch")
        tier = details.get("tier", None if batched else self.dearest_tier)
        cost = self.price(
            reply.input_tokens,
            reply.output_tokens,
            details.get("cached", 0),
            details.get("stored", 0),
            tier=None if batched and tier == FLEX else tier,  # the two discounts do not add up
            answered_by=reply.model,
        )
        return cost and cost * (BATCH_SHARE if batched else 1)


def _listing(
    price_list: str | None, model: str, tokens: tuple[int, int, int, int], tier: str | None = None
) -> Any:
    """Return genai-prices' calculation for a call, or None if it does not know the model.

    Args:
        price_list: The seller's name in genai-prices.
        model: The model's name at that seller.
        tokens: The tokens read, written, cached and stored, as for `ModelInfo.price`.
        tier: The service tier, or None for the standard tier.
    """
    if price_list is None:
        return None
    import genai_prices

    read, written, cached, stored = tokens
    usage = genai_prices.Usage(
        input_tokens=max(read, cached + stored),
        output_tokens=written,
        cache_read_tokens=cached,
        cache_write_tokens=stored,
    )
    model = model.removeprefix("models/")
    if price_list == "huggingface":  # there is a list for each host, which follows the colon
        model, _, host = model.partition(":")
        price_list = f"huggingface_{host}"
    context: Any = dict.fromkeys(TIER_FIELDS, tier) if tier else None
    try:
        listed = genai_prices.calc_price(
            usage, model, provider_id=price_list, price_context=context
        )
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
    """Return the card of a named model.

    Args:
        name: The model's name, as PROVIDER/MODEL.
        endpoints: The servers that the study names, which come before providers of their names.
        overrides: What the study states about each model, by the model's name.
        own: Whether the model is an object from Python, which may have any name.
        **options: Further fields of the `ModelInfo`.
    """
    prefix, _, model = name.partition("/")
    if not own and (not model or prefix not in (*PROVIDERS, *endpoints)):
        raise InputError(
            f"{name!r} is not a model name. Write PROVIDER/MODEL, such as openai/gpt-5.4-mini, "
            f"or name a server under [endpoints]. {suggest(prefix, (*PROVIDERS, *endpoints))}"
        )
    provider = PROVIDERS.get(prefix, OWN)
    if prefix in endpoints:
        provider = endpoint(prefix, endpoints[prefix].url)
    names = (name, _name_at_maker(name, provider))
    spec: dict[str, Any] = {}
    for pattern, facts in _capabilities().items():
        if any(fnmatch.fnmatchcase(each, pattern) for each in names):
            spec |= facts
    stated = overrides.get(name, ModelSpec())
    spec |= stated.model_dump(exclude_none=True)
    if ("input_price" in spec) != ("output_price" in spec):
        raise InputError(f"models.{name}: give both input_price and output_price.")
    for redirecting in filter(_REDIRECTING_FIELD.search, _field_names(stated.extra_body)):
        raise InputError(
            f"models.{name}: extra_body cannot hold {redirecting}, with which a gateway could be "
            "made to send a key elsewhere. Keys, addresses and headers belong in the environment."
        )
    return ModelInfo(name, provider, Known(**spec), stated, **options)


def _field_names(value: Any) -> Iterator[str]:
    """Yield the name of every field in a JSON value, at any depth."""
    if isinstance(value, dict):
        yield from map(str, value)
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from _field_names(inner)


def _name_at_maker(name: str, provider: Provider) -> str:
    """Return a resold model's name at its maker's own address, whose rules the model inherits."""
    prefix, _, model = name.partition("/")
    resold = re.fullmatch(provider.resells, model) if provider.resells else None
    if not resold:
        return f"{prefix}/{model.removeprefix('models/')}"  # Gemini's own listing adds "models/"
    maker = resold["maker"] or "openai"  # Azure's names leave the maker out
    makers = (key for key, each in PROVIDERS.items() if each.routed_as == maker)
    return f"{next(makers, prefix)}/{resold['model']}"


def check_endpoints(names: Iterable[str]) -> None:
    """Refuse an endpoint's name that is a provider's, or that could not be part of a variable's."""
    for name in names:
        taken = name.lower() in PROVIDERS and name.lower() not in SHARED_NAMES
        if taken or not name.replace("-", "_").isidentifier():
            raise InputError(
                f"endpoints.{name}: use a plain name that is not a provider's, such as lab."
            )


@cache
def _capabilities() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("capabilities.toml").read_text("utf-8"))
