"""The providers, as data. Code asks what one is like, and never which it is."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Provider:
    """How one provider is reached, and what it is like."""

    protocol: str = "openai"  # or "anthropic", "ollama", or "embedded" for models in this process
    address: str = ""
    address_variable: str = ""  # of the environment, which alone can move the address
    key_variable: str = ""
    needs_key: bool = True
    price_list: str | None = None  # its name in genai-prices
    limit_field: str = "max_tokens"
    body: dict[str, Any] = field(default_factory=dict, hash=False)  # added to every request
    routes: bool = False  # whether it passes calls on to other makers' models
    routed_as: str | None = None  # its name as a maker, at a provider that routes
    gets_account: bool = False  # whether OpenAI's account headers may be sent to it
    lacks: tuple[str, ...] = ()  # settings that it would ignore in silence
    bills: bool = True  # False for the user's own machines
    batches: bool = False  # whether it has a batch API that swaylab speaks

    @property
    def embedded(self) -> bool:
        """Whether its models run in this process."""
        return self.protocol == "embedded"


def _hosted(name: str, address: str, **more: Any) -> Provider:
    more.setdefault("key_variable", f"{name}_API_KEY")
    return Provider(address=address, address_variable=f"{name}_BASE_URL", **more)


PROVIDERS = {
    "local": Provider("embedded", needs_key=False, bills=False),
    "openai": _hosted(
        "OPENAI",
        "https://api.openai.com/v1",
        price_list="openai",
        limit_field="max_completion_tokens",
        gets_account=True,
        body={"store": False},
        routed_as="openai",
        batches=True,
    ),
    "anthropic": _hosted(
        "ANTHROPIC",
        "https://api.anthropic.com",
        protocol="anthropic",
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
    "openrouter": _hosted(
        "OPENROUTER",
        "https://openrouter.ai/api/v1",
        price_list="openrouter",
        routes=True,
        # Without these it drops settings, cuts prompts, and lets hosts train on them.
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
OWN = Provider(needs_key=False, bills=False)  # a user's model object


def endpoint(name: str, url: str) -> Provider:
    """A server that a study names. It gets no provider's key."""
    variable = f"SWAYLAB_{name.upper().replace('-', '_')}_API_KEY"
    return Provider(address=url, key_variable=variable, needs_key=False, bills=False)
