"""A GGUF model in this process, through llama.cpp."""

import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from swaylab.dynamics.stances import STANCES
from swaylab.errors import InputError
from swaylab.models.base import Reply, Request
from swaylab.models.catalog import Card
from swaylab.models.failures import interpret
from swaylab.models.hosted import chat_body, chat_reply, optional_settings
from swaylab.models.local.processor import cores, turn

_CACHE_TOKENS = STANCES * 1024  # shared out among the slots
_QUEUE_WORTH_A_SLOT = 4  # reading a prompt costs about as much as this many replies


def _shared(a: str, b: str) -> int:
    """The length of the common prefix."""
    return next(
        (i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b))
    )


class Slots:
    """Each slot remembers its last prompt. A request goes where most of its own is already read."""

    def __init__(self, count: int) -> None:
        self._prompts = [""] * count
        self._free = list(range(count))  # least recently used first
        self._waiting: Counter[str] = Counter()
        self._changed = threading.Condition()

    @contextmanager
    def take(self, prompt: str) -> Iterator[int]:
        with self._changed:
            self._waiting[prompt] += 1
            while (slot := self._best(prompt)) is None:
                self._changed.wait()
            self._waiting -= Counter([prompt])
            self._free.remove(slot)
            self._prompts[slot] = prompt
        try:
            yield slot
        finally:
            with self._changed:
                self._free.append(slot)
                self._changed.notify_all()

    def _best(self, prompt: str) -> int | None:
        shared = [_shared(prompt, held) / len(prompt) for held in self._prompts]
        nearest = max(self._free, key=shared.__getitem__, default=None)
        if nearest is None or shared[nearest] > 0.9:
            return nearest
        if max(shared) > 0.9 and self._waiting[prompt] < _QUEUE_WORTH_A_SLOT:
            return None
        unused = [slot for slot in self._free if not self._prompts[slot]]
        return unused[0] if unused else nearest if shared[nearest] > 0.6 else self._free[0]


class Llama:
    def __init__(self, card: Card, path: Path, version: str) -> None:
        import xllamacpp as llama

        self.card, self._version = card, version
        room = card.spec.context or card.room
        params = llama.CommonParams()
        params.model.path = str(path)
        params.n_parallel = min(max(_CACHE_TOKENS // room, 1), STANCES)
        params.n_ctx = params.n_parallel * room
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = cores()
        # With these three, attention sums in one order whatever the batch or the cached prefix, so
        # a seed always gives the same text and a resumed study matches an uninterrupted one.
        params.kv_unified = False
        params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
        params.cache_type_k = params.cache_type_v = llama.ggml_type.GGML_TYPE_Q8_0
        params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE  # or weights are held twice
        params.cache_ram_mib, params.warmup, params.verbosity = 0, False, -1
        params.enable_reasoning = 0
        # The library always opens a loopback port. Nobody is told this key.
        params.api_keys, params.n_threads_http, params.ui = [secrets.token_hex(32)], 1, False
        try:
            self.server = llama.Server(params)
        except RuntimeError as error:
            raise InputError(f"{path} cannot be loaded as a GGUF model: {error}") from error
        self._slots = Slots(params.n_parallel)

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        settings = optional_settings(self.card, request)
        limit = request.max_tokens + (self.card.spec.reasoning_tokens or 0)
        body = chat_body(request, settings) | {"max_tokens": limit}
        with turn(self), self._slots.take(request.prompt) as slot:
            data = self.server.handle_chat_completions(body | {"id_slot": slot})
        if "error" in data:
            if "does not match the expected" in str(data):  # the model's output is not valid text
                return Reply("", details={"error": str(data)})
            return interpret(self.card, data["error"].get("code", 500), data, {}, ())
        reply = chat_reply(data, {"applied": settings})
        return replace(reply, model=f"{self.card.model}@{self._version[:12]}")
