"""What a model's name means: where it lives, its key, what it accepts and what it costs."""

import fnmatch
import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from swaylab.errors import InputError, suggest
from swaylab.files.text import STUDY_LIMIT, read_text
from swaylab.study.schema import PROVIDERS, Endpoint, ModelSpec

# The address, the variable that overrides it, and the variable that holds the key.
HOSTS = {
    "openai": ("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_KEY"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"),
    "gemini": (
        "https://generativelanguage.googleapis.com/v1beta/openai/",
        "GEMINI_BASE_URL",
        "GEMINI_API_KEY",
    ),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_BASE_URL", "OPENROUTER_API_KEY"),
    "huggingface": ("https://router.huggingface.co/v1", "HUGGINGFACE_BASE_URL", "HF_TOKEN"),
    "ollama": ("http://127.0.0.1:11434/v1", "OLLAMA_BASE_URL", "SWAYLAB_OLLAMA_API_KEY"),
}


@dataclass(frozen=True)
class Card:
    """All that is needed to open a model. It holds no key, so it can travel to a worker."""

    name: str
    spec: ModelSpec
    url: str | None = None  # of a named endpoint
    base: Path = Path()  # where relative paths start
    timeout: float = 120.0
    room: int = 1024  # tokens that a local model should make room for

    @property
    def provider(self) -> str:
        return self.name.partition("/")[0]

    @property
    def model(self) -> str:
        return self.name.partition("/")[2]

    @property
    def address(self) -> str:
        """Only the real environment can move a provider: a study or a shared .env cannot."""
        return self.url or os.environ.get(HOSTS[self.provider][1]) or HOSTS[self.provider][0]

    @property
    def key_variable(self) -> str:
        if self.url is None:
            return HOSTS[self.provider][2]
        return f"SWAYLAB_{self.provider.upper().replace('-', '_')}_API_KEY"

    def key(self) -> str | None:
        key = os.environ.get(self.key_variable) or _from_dotenv(self.key_variable, self.base)
        if key is None and self.url is None and self.provider != "ollama":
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
        listed = self._listing(1, 1, 0, 0)
        return self.spec.context or (listed and listed.model.context_window)

    def price(self, read: int, written: int, cached: int = 0, stored: int = 0) -> float | None:
        """US dollars, or None if unknown. `cached` and `stored` are parts of `read`."""
        if self.spec.input_price is not None and self.spec.output_price is not None:
            return (read * self.spec.input_price + written * self.spec.output_price) / 1e6
        listed = self._listing(read, written, cached, stored)
        return listed and float(listed.total_price)

    def _listing(self, read: int, written: int, cached: int, stored: int) -> Any:
        if self.provider not in HOSTS or self.provider == "ollama":
            return None
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=max(read, cached + stored),
            output_tokens=written,
            cache_read_tokens=cached,
            cache_write_tokens=stored,
        )
        provider = {"gemini": "google"}.get(self.provider, self.provider)
        try:
            listed = genai_prices.calc_price(usage, self.model, provider_id=provider)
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
) -> Card:
    """`own` marks a model object from Python, whose name is free."""
    provider, _, model = name.partition("/")
    if not own and (not model or provider not in (*PROVIDERS, *endpoints)):
        raise InputError(
            f"{name!r} is not a model name. Write PROVIDER/MODEL, such as openai/gpt-5.4-mini, "
            f"or name a server under [endpoints]. {suggest(provider, (*PROVIDERS, *endpoints))}"
        )
    spec: dict[str, Any] = {}
    for pattern, entry in _capabilities().items():
        if fnmatch.fnmatchcase(name, pattern):
            spec |= entry
    if name in overrides:
        spec |= overrides[name].model_dump(exclude_none=True)
    if ("input_price" in spec) != ("output_price" in spec):
        raise InputError(f"models.{name}: give both input_price and output_price.")
    url = endpoints[provider].url if provider in endpoints else None
    return Card(name, ModelSpec(**spec), url, **options)


@cache
def _capabilities() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("capabilities.toml").read_text("utf-8"))


def _from_dotenv(variable: str, base: Path) -> str | None:
    import io

    from dotenv import dotenv_values

    for path in (Path(".env"), base / ".env"):
        if path.is_file() and path.stat().st_size > 4:
            # Without interpolation, a shared file cannot copy one key into another's place.
            text = io.StringIO(read_text(path, STUDY_LIMIT))
            if value := dotenv_values(stream=text, interpolate=False).get(variable):
                return value
    return None
