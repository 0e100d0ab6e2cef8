"""The providers of models as data, their API keys, and the addresses to which each key may go.

Study files, results folders and .env files are shared between people, so none of them may choose
where somebody else's key goes. A provider's key goes to the provider's own address, which only the
real environment can move. An endpoint's key goes only to an address that the key's owner has
written down beside the key.
"""

import io
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from swaylab.errors import InputError
from swaylab.io.text import STUDY_LIMIT, read_text


@dataclass(frozen=True)
class Provider:
    """A Provider says how one seller or server of models is reached, and how it behaves."""

    protocol: str = "openai"  # or "anthropic", "ollama", or "embedded" for models in this process
    address: str = ""  # empty if each customer has their own; "{region}" is an AWS region
    address_variable: str = ""  # moves a provider, or ties an endpoint's key to an address
    api_path: str = ""  # added to an address that names only a host
    from_study: bool = False  # whether a study gave the address, under [endpoints]
    key_variable: str = ""
    needs_key: bool = True
    key_header: str = ""  # a header that must repeat the key, besides Authorization
    # Headers that choose an account, each with the environment variable that supplies it.
    account_headers: dict[str, str] = field(default_factory=dict, hash=False)
    headers_variable: str = ""  # holds further headers, as one "name: value" on each line
    price_list: str | None = None  # the provider's name in genai-prices
    limit_field: str = "max_tokens"  # the request's field for the output limit
    body: dict[str, Any] = field(default_factory=dict, hash=False)  # added to every request
    routes: bool = False  # whether it passes calls on to hosts that a study can choose
    # For a reseller: a pattern that finds the `maker` and the `model` in a model's name.
    resells: str = ""
    routed_as: str | None = None  # what resellers call this provider, as a maker
    deployments: bool = False  # whether users name its models, so that only a reply reveals one
    lacks: tuple[str, ...] = ()  # settings that it would ignore in silence
    bills: bool = True  # False for the user's own machines
    batches: bool = False  # whether it has a batch API that swaylab speaks
    standard_tier: str | None = None  # asked for by name where an account can default to a dearer
    flex: bool = False  # whether it offers the slower `flex` service tier, at half the price

    @property
    def embedded(self) -> bool:
        """Whether the provider's models run in this process."""
        return self.protocol == "embedded"

    def current_address(self) -> str:
        """Return where calls go, or "" if the user has yet to say.

        Only the real environment can move a provider. A study or a .env file cannot.
        """
        moved = "" if self.from_study else os.environ.get(self.address_variable, "").strip()
        if moved:
            host_only = self.api_path and not urlsplit(moved).path.strip("/")
            return moved.rstrip("/") + self.api_path if host_only else moved
        if self.from_study or "{region}" not in self.address:
            return self.address
        region = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION", "")
        return self.address.format(region=region) if re.fullmatch(r"[a-z0-9-]+", region) else ""


def _hosted(name: str, address: str, **more: Any) -> Provider:
    variables: dict[str, Any] = {
        "key_variable": f"{name}_API_KEY",
        "address_variable": f"{name}_BASE_URL",
    }
    return Provider(address=address, **variables | more)


PROVIDERS = {
    "local": Provider("embedded", needs_key=False, bills=False),
    "openai": _hosted(
        "OPENAI",
        "https://api.openai.com/v1",
        account_headers={
            "OpenAI-Organization": "OPENAI_ORG_ID",
            "OpenAI-Project": "OPENAI_PROJECT_ID",
        },
        headers_variable="OPENAI_CUSTOM_HEADERS",
        price_list="openai",
        limit_field="max_completion_tokens",
        body={"store": False},
        routed_as="openai",
        batches=True,
        standard_tier="default",
        flex=True,
    ),
    "anthropic": _hosted(
        "ANTHROPIC",
        "https://api.anthropic.com",
        protocol="anthropic",
        account_headers={"anthropic-workspace-id": "ANTHROPIC_WORKSPACE_ID"},
        headers_variable="ANTHROPIC_CUSTOM_HEADERS",
        price_list="anthropic",
        routed_as="anthropic",
        batches=True,
    ),
    "gemini": _hosted(
        "GEMINI",
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        price_list="google",
        routed_as="google",
    ),
    "azure": _hosted(
        "AZURE_OPENAI",
        "",
        address_variable="AZURE_OPENAI_ENDPOINT",
        api_path="/openai/v1",
        key_header="api-key",
        price_list="azure",
        limit_field="max_completion_tokens",
        resells=r"(?P<maker>)(?P<model>(gpt-|o\d).*)",
        deployments=True,
        standard_tier="default",
    ),
    "bedrock": _hosted(
        "AWS_BEDROCK",
        "https://bedrock-runtime.{region}.amazonaws.com/openai/v1",
        api_path="/openai/v1",
        key_variable="AWS_BEARER_TOKEN_BEDROCK",
        price_list="aws",
        limit_field="max_completion_tokens",
        resells=r"([a-z-]+\.)?(?P<maker>openai)\.(?P<model>.*)",
    ),
    "openrouter": _hosted(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        price_list="openrouter",
        routes=True,
        resells=r"(?P<maker>[^/]+)/(?P<model>.*)",
        # Without these OpenRouter drops settings, cuts prompts, and lets hosts train on them.
        body={
            "provider": {
                "require_parameters": True,
                "allow_fallbacks": False,
                "data_collection": "deny",
            },
            "transforms": [],
            "plugins": [{"id": "context-compression", "enabled": False}],
        },
    ),
    "huggingface": _hosted(
        "HUGGINGFACE",
        "https://router.huggingface.co/v1",
        key_variable="HF_TOKEN",
        price_list="huggingface",
    ),
    "ollama": _hosted(
        "OLLAMA",
        "http://127.0.0.1:11434/v1",
        key_variable="SWAYLAB_OLLAMA_API_KEY",
        needs_key=False,
        protocol="ollama",
        lacks=("top_k", "min_p"),
        bills=False,
    ),
}
OWN = Provider(needs_key=False, bills=False)  # stands for a user's model object
# An endpoint may take these names, which are the natural ones for a customer's own deployment.
SHARED_NAMES = ("azure", "bedrock")


def endpoint(name: str, url: str) -> Provider:
    """Return the provider for a server that a study names. It gets no other provider's key."""
    prefix = f"SWAYLAB_{name.upper().replace('-', '_')}"
    seller = _seller_at(url)
    return Provider(
        address=url,
        address_variable=f"{prefix}_BASE_URL",
        from_study=True,
        key_variable=f"{prefix}_API_KEY",
        needs_key=False,
        key_header="api-key" if seller == "azure" else "",
        price_list=seller,
        deployments=seller == "azure",
        bills=seller is not None,
    )


def _seller_at(url: str) -> str | None:
    """Return the name in genai-prices of the seller who is known to use an address."""
    if "?api-version=" in url:  # Azure's form of address, also behind a company's own host name
        return "azure"
    if not url.startswith("https:"):  # no seller uses plain HTTP, and the price list loads slowly
        return None
    from genai_prices.data_snapshot import get_snapshot

    try:
        return str(get_snapshot().find_provider(None, None, url.lower()).id)
    except LookupError:
        return None


# Servers that check no key are usually given one word, or one of these phrases.
_PLACEHOLDER = re.compile(r"[a-z]{1,16}|not-needed|lm-studio|(sk-)?no-key(-required)?", re.I)
# A path that cannot climb out of the path before it, however a server decodes it.
_PLAIN_PATH = re.compile(r"(/[\w-][\w.-]*)*", re.ASCII)


class Source(NamedTuple):
    """A Source is a place where variables are set: the real environment, or one .env file."""

    file: Path | None  # None for the real environment
    values: Mapping[str, str | None]


def _sources(base: Path) -> Iterator[Source]:
    """Yield the environment, the working folder's .env, and then the .env in the folder `base`."""
    yield Source(None, os.environ)
    from dotenv import dotenv_values

    for path in (Path(".env"), base / ".env"):
        if path.is_file() and path.stat().st_size > 4:
            # Without interpolation, a shared file cannot copy one key into another's place.
            text = io.StringIO(read_text(path, STUDY_LIMIT))
            yield Source(path, dotenv_values(stream=text, interpolate=False))


def source_of(variable: str, base: Path) -> Source | None:
    """Return the first source that sets a variable. `base` is the study's folder."""
    return next((source for source in _sources(base) if source.values.get(variable)), None)


def secret(variable: str, base: Path) -> str | None:
    """Return a variable's value from the environment or a .env file. `base` is as above."""
    source = source_of(variable, base)
    return source.values[variable] if source else None


def is_placeholder(key: str) -> bool:
    """Return whether a key is only a word such as "anything", which guards no account."""
    return bool(_PLACEHOLDER.fullmatch(key.strip()))


def is_within(address: str, tied_address: str) -> bool:
    """Return whether an address equals the tied address, or is a plain path below it."""
    address, tied = (url.strip().partition("?")[0].rstrip("/") for url in (address, tied_address))
    return address.startswith(tied) and bool(_PLAIN_PATH.fullmatch(address.removeprefix(tied)))


def is_tied(key_source: Source, address_variable: str, address: str) -> bool:
    """Return whether the owner of an endpoint's key has allowed the key to go to an address.

    A .env file speaks only for a key in that same file, since the file may be a stranger's.

    Args:
        key_source: Where the key was found.
        address_variable: The variable in which the owner names the allowed address.
        address: The address that the study gives for the endpoint.
    """
    tied = key_source.values.get(address_variable) or os.environ.get(address_variable)
    return bool(tied and is_within(address, tied))


def check_dotenv_address(
    key_source: Source | None, address_variable: str, address: str, base: Path
) -> None:
    """Refuse to call a provider at one address when a .env file names another address.

    A .env file cannot move a provider. To ignore its address would send a gateway's key, and the
    prompts that were meant for the gateway, to the provider.

    Args:
        key_source: Where the provider's key was found, if anywhere.
        address_variable: The variable that moves this provider.
        address: Where calls would go.
        base: The study's folder.
    """
    sources = [key_source] if key_source else []
    if not os.environ.get(address_variable):
        with suppress(InputError, OSError):  # an unreadable .env file names no address
            sources += _sources(base)
    # LiteLLM and older SDKs spell OPENAI_BASE_URL as OPENAI_API_BASE.
    older_spelling = address_variable.replace("_BASE_URL", "_API_BASE")
    for file, values in sources:
        named = values.get(address_variable) or values.get(older_spelling)
        if file and named and not is_within(address, named):
            raise InputError(
                f"{file} names an address that differs from the one in use, and a .env file cannot "
                "move a provider, so nothing was sent. If that address is yours, set "
                f"{address_variable} to it in the real environment. Otherwise remove that line."
            )
