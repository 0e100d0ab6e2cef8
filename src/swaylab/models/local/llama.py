"""A GGUF model in this process, through llama.cpp."""

import secrets
from dataclasses import replace
from pathlib import Path

from swaylab.errors import InputError
from swaylab.models.base import Reply, Request
from swaylab.models.catalog import Card
from swaylab.models.failures import interpret
from swaylab.models.hosted import chat_body, chat_reply, optional_settings
from swaylab.models.local.processor import cores, turn

# llama.cpp batches only adjacent slots, so a few that stay busy beat one for each stance.
_SLOTS = 4
_SLOT_TOKENS = 8192  # shared out among the slots
_PREFIX_CACHE_MIB = 512  # prompts already read, which any slot can take up


class Llama:
    def __init__(self, card: Card, path: Path, version: str) -> None:
        import xllamacpp as llama

        self.card, self._version = card, version
        room = card.spec.context or card.room
        params = llama.CommonParams()
        params.model.path = str(path)
        params.n_parallel = min(max(_SLOT_TOKENS // room, 1), _SLOTS)
        params.n_ctx = params.n_parallel * room
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = cores()
        # With these three, attention sums in one order whatever the batch or the cached prefix, so
        # a seed always gives the same text and a resumed study matches an uninterrupted one.
        params.kv_unified = False
        params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.cache_type_k = params.cache_type_v = llama.ggml_type.GGML_TYPE_Q8_0
        params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE  # or weights are held twice
        params.cache_ram_mib = _PREFIX_CACHE_MIB
        params.slot_prompt_similarity = 0.0  # or a slot with a poor match never looks in the cache
        params.warmup, params.verbosity = False, -1
        params.enable_reasoning = 0
        # The library always opens a loopback port. Nobody is told this key.
        params.api_keys, params.n_threads_http, params.ui = [secrets.token_hex(32)], 1, False
        try:
            self.server = llama.Server(params)
        except RuntimeError as error:
            raise InputError(f"{path} cannot be loaded as a GGUF model: {error}") from error

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        settings = optional_settings(self.card, request)
        limit = request.max_tokens + (self.card.spec.reasoning_tokens or 0)
        body = chat_body(request, settings) | {"max_tokens": limit}
        with turn(self):
            data = self.server.handle_chat_completions(body)
        if "error" in data:
            if "does not match the expected" in str(data):  # the model's output is not valid text
                return Reply("", details={"error": str(data)})
            return interpret(self.card, data["error"].get("code", 500), data, {}, ())
        reply = chat_reply(data, {"applied": settings})
        return replace(reply, model=f"{self.card.model}@{self._version[:12]}")
