"""The keys that say which models speak and read, how they are reached, and what they are asked."""

import re
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from swaylab.spec.languages import Phrasebook, built_in, check_phrases, phrasebook_for
from swaylab.spec.registry import CHANNELS, KindTable, Parameters
from swaylab.spec.values import AnyCase, Count, KeyTable, Positive, Price, Share, Words, rarely_set

DEFAULT_GENERATOR = "local/HuggingFaceTB/SmolLM3-3B"
# The default outside conversations in results folders that record no default generator.
FORMER_GENERATOR = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
# The defaults under [channel] that differ in a conversation.
CONVERSING = {"temperature": 0.7}
DEFAULT_APPRAISER = "local/facebook/bart-large-mnli"
DEFAULT_EMBEDDER = "local/sentence-transformers/all-MiniLM-L6-v2"
FULL_SAMPLE = 40
_ROUGH_SAMPLE = 5


class Speaking(Parameters):
    """Speaking holds the keys of a channel on which models write and read."""

    generator: Words = Field(
        default=DEFAULT_GENERATOR, description="The model that writes messages."
    )
    appraiser: Words = Field(
        default=DEFAULT_APPRAISER, description="The model that scores numeric agents' messages."
    )
    temperature: float = Field(
        default=0.9, ge=0, le=2, description="The generator's sampling temperature."
    )
    redrafts: int = Field(
        default=1,
        ge=0,
        le=20,
        description="Further drafts after one on the wrong side, or off the topic.",
    )
    language: Annotated[Words, Field(max_length=40)] | None = Field(
        default=None,
        description="The language of prompts and replies, as a name or a code; by default English.",
    )


class Judging(Parameters):
    """Judging holds the keys of a channel on which every message is newly written."""

    judge: Words | None = Field(
        default=None,
        description="The model that scores LLM agents' messages; by default the appraiser.",
    )
    reader: Words | None = Field(
        default=None, description="Finds the argument that a text makes; by default the appraiser."
    )
    self_report: bool = Field(
        default=False, description="Also ask each speaker for its view, 0 to 100."
    )


class Correcting(Parameters):
    """Correcting holds the keys that correct for how models distort an opinion in passing it on."""

    correction: Annotated[Literal["none", "curve", "feedback"], AnyCase] = Field(
        default="feedback",
        description="How the channel's distortion is corrected: `feedback`, `curve` or `none`.",
    )
    calibration: Words | None = Field(
        default=None, description="A file from `appraise --save`, applied before any correction."
    )
    profile: Words | None = Field(
        default=None, description="A `profile.json`, or the name of an approximate profile."
    )
    per_stance: Annotated[int, Field(ge=2, le=10_000)] | None = Field(
        default=None,
        description="Messages of each stance: 5 in `feedback`'s audit, and otherwise 40.",
    )


class ChannelSpec(KindTable, Correcting, Judging, Speaking):
    """A ChannelSpec takes these keys whatever its kind, so that a dry run changes only `kind`."""

    model_config = ConfigDict(extra="allow", defer_build=False)
    registry = CHANNELS

    kind: Annotated[Words, AnyCase] = "language"

    # The study's [phrases], which go wherever the language goes.
    _phrases: tuple[tuple[str, str], ...] = ()

    @property
    def phrasebook(self) -> Phrasebook:
        """The phrases of the study's prompts, in its language."""
        return phrasebook_for(self.language, self._phrases)

    def completed_in_english(self) -> Self:
        """Return a copy that uses the English phrase wherever the study gives none of its own."""
        copy = self.model_copy()
        copy._phrases = (*built_in("en").items(), *self._phrases)
        return copy

    @property
    def foreign(self) -> str | None:
        """The English name of the language that agents are asked to write in, or None."""
        return self.phrasebook.foreign if self.language else None

    @property
    def simulated(self) -> bool:
        """Whether no model is called."""
        return not (self.kind in CHANNELS and CHANNELS[self.kind].uses_models())

    @property
    def sample_size(self) -> int:
        """The messages of each stance in an audit or pool. Feedback needs only a few."""
        pooled = self.kind in CHANNELS and CHANNELS[self.kind].draws_from_pool()
        rough = self.correction == "feedback" and not pooled
        return self.per_stance or (_ROUGH_SAMPLE if rough else FULL_SAMPLE)


class Endpoint(KeyTable):
    """An Endpoint is a server that a study names, and that speaks OpenAI's protocol."""

    url: Words

    @model_validator(mode="after")
    def _plain_address(self) -> Self:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("url must look like http://127.0.0.1:8080/v1")
        if "@" in parts.netloc or not re.fullmatch(r"(api-version=[\w.-]+)?", parts.query):
            raise ValueError(
                "url must hold no key, and no query but ?api-version=…; set "
                "SWAYLAB_<NAME>_API_KEY instead"
            )
        return self


# The keys of a model that change no reply, and so may change within a folder.
BOOKKEEPING = ("input_price", "output_price", "context")
# The fields of `extra_body` that choose a service tier. They change the price, and no reply.
TIER_FIELDS = ("service_tier", "speed")
# The fields of a request on which the record and the caps depend.
_RESERVED = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")


class ModelSpec(KeyTable):
    """A ModelSpec says what a model accepts and costs. `llm/capabilities.toml` has the defaults."""

    input_price: Price | None = None  # US dollars a million tokens
    output_price: Price | None = None
    context: Count | None = None
    temperature: Literal["applied", "ignored", "rejected", "unknown"] | None = None
    seed: bool | None = None
    logprobs: Annotated[int, Field(ge=0, le=20)] | None = None
    reasoning_effort: Words | None = None
    reasoning_tokens: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    upstream: Words | None = None
    top_k: Annotated[int, Field(ge=0, le=1_000_000)] | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] | None = None
    min_p: Share | None = None
    structured: bool | None = None
    gpu_layers: Annotated[int, Field(ge=0, le=10_000)] | None = None
    extra_body: dict[str, Any] | None = None

    @model_validator(mode="after")
    def _only_extra(self) -> Self:
        for field in self.extra_body or ():
            if field in type(self).model_fields or field in _RESERVED:
                raise ValueError(f"extra_body cannot hold {field}, which swaylab sends itself")
        return self

    @property
    def behaviour(self) -> dict[str, Any]:
        """The stated settings that can change a reply."""
        stated = self.model_dump(exclude_none=True, exclude=set(BOOKKEEPING))
        extra = {k: v for k, v in stated.pop("extra_body", {}).items() if k not in TIER_FIELDS}
        return stated | {"extra_body": extra} if extra else stated


class Limits(KeyTable):
    """Limits holds a job's caps, pace and patience. None of these keys changes a reply."""

    budget: Price | None = None
    max_calls: Annotated[int, Field(ge=0)] | None = None
    batch: bool = False
    flex: bool = False
    abandon_batch: Words | None = None  # the id of an open batch to give up
    concurrency: Annotated[int, Field(ge=1, le=1024)] = 16
    requests_per_minute: Positive | None = None
    timeout: Annotated[Positive, Field(le=86_400)] = 120.0
    retries: Annotated[int, Field(ge=0, le=100)] = 8
    max_missing: Share = 0.2
    threads: Annotated[int, Field(ge=1, le=512)] | None = None


class ModelSettings(KeyTable):
    """ModelSettings says which models are called, and how. A job without agents needs no more."""

    channel: ChannelSpec = Field(default_factory=lambda: ChannelSpec.model_validate({}))
    prompts: dict[str, Words] = {}
    phrases: Annotated[dict[str, Words], AfterValidator(check_phrases)] = rarely_set({})
    endpoints: dict[str, Endpoint] = {}
    models: dict[str, ModelSpec] = {}
    limits: Limits = Limits()

    @model_validator(mode="after")
    def _give_phrases_to_the_channel(self) -> Self:
        self.channel._phrases = tuple(self.phrases.items())
        return self

    @property
    def phrasebook(self) -> Phrasebook:
        """The phrases of the study's prompts, in its language."""
        return self.channel.phrasebook
