"""The back end that generates text from a GGUF model in this process, through llama.cpp.

A slot holds one prompt and its reply. Left to itself, llama.cpp gives calls that start together a
slot each, and every slot reads the shared start of the prompts again. So a call here has two steps.
First the waiting calls read their prompts one after another, and each finds what the earlier calls
read in the cache. Then they all write their replies in one batch.

The choice of a slot affects only the speed, and never a reply.
"""

import secrets
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.llm.base import Reply, Request
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.chat import (
    Body,
    HttpAnswer,
    chat_body,
    chat_reply,
    interpret,
    optional_settings,
    recorded,
)
from swaylab.llm.local import gguf_file, prompt_cache
from swaylab.llm.local.processor import cores, spin_briefly, turn
from swaylab.llm.local.source import ModelSource


class Slots:
    """Slots sends chat requests to a llama.cpp server that runs in this process.

    Args:
        server: An `xllamacpp.Server`.
        count: The server's number of slots.
    """

    def __init__(self, server: Any, count: int) -> None:
        self._server = server
        self._count = count
        self._free = set(range(count))
        self._unread: set[int] = set()  # the slots whose calls have still to read their prompts
        self._writing: set[int] = set()
        self._changed = threading.Condition()
        self._reading = threading.Lock()

    def complete(self, body: Body) -> Body:
        """Return the response to a request. Its count of cached tokens covers both steps."""
        with self._changed:
            self._changed.wait_for(lambda: self._free)
            slot = min(self._free)  # llama.cpp puts only adjacent slots into one batch
            self._free.remove(slot)
            self._unread.add(slot)
        try:
            with self._reading:
                read = self._read(body, slot)
            with self._changed:
                self._unread.remove(slot)
                self._changed.notify_all()
                self._changed.wait_for(lambda: not self._unread)
                self._writing.add(slot)
            written: Body = self._server.handle_chat_completions(body | {"id_slot": slot})
        finally:
            with self._changed:
                self._unread.discard(slot)
                self._writing.discard(slot)
                self._free.add(slot)
                self._changed.notify_all()
        if "usage" in read and "usage" in written:
            cached = read["usage"]["prompt_tokens_details"]["cached_tokens"]
            usage = written["usage"]
            read_again = usage["prompt_tokens"] - usage["prompt_tokens_details"]["cached_tokens"]
            usage["prompt_tokens_details"]["cached_tokens"] = max(cached - read_again, 0)
        return written

    def _read(self, body: Body, slot: int) -> Body:
        """Have a slot read a request's prompt, starting from the best match in the cache.

        llama.cpp searches its cache only for a request that names no slot, and gives that request
        the slot that has been idle longest. So every other idle slot first gets an empty prompt,
        which costs nothing. That also makes llama.cpp copy the idle slots' prompts to its cache.
        """
        for other in range(self._count):
            if other != slot and other not in self._writing:
                self._server.handle_completions({"prompt": "", "id_slot": other})
        read: Body = self._server.handle_chat_completions(body | {"max_tokens": 1})
        return read


_SLOTS = 8  # the most replies that are written in one batch
_SLOT_TOKENS = 8192  # shared out among the slots
_ERRORS = 1  # llama.cpp's verbosity

# SmolLM3's own template thinks, and tells the model today's date. The template here gives
# the text that SmolLM3's gives with both turned off.
_TEMPLATES = {
    "smollm3": (
        "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' }}"
        "{% if message.role == 'assistant' %}{{ '<think>\\n\\n</think>\\n' }}{% endif %}"
        "{{ message.content + '<|im_end|>\\n' }}{% endfor %}{% if add_generation_prompt %}"
        "{{ '<|im_start|>assistant\\n<think>\\n\\n</think>\\n' }}{% endif %}"
    )
}


class Llama:
    """A Llama is one loaded generator, which serves several calls at once."""

    def __init__(self, card: ModelInfo, path: Path, source: ModelSource) -> None:
        spin_briefly()
        import xllamacpp as llama

        self.card = card
        self._version = source.version
        room = card.spec.context or card.room
        header = gguf_file.header(path)
        params = llama.CommonParams()
        params.model.path = str(path)
        params.n_parallel = min(max(_SLOT_TOKENS // room, 1), _SLOTS)
        params.n_ctx = params.n_parallel * room
        params.cpuparams.n_threads = params.cpuparams_batch.n_threads = card.threads or cores()
        # With these three, attention sums in one order whatever the batch or the cached prefix, so
        # a seed always gives the same text and a resumed study matches an uninterrupted one.
        params.kv_unified = False
        params.flash_attn_type = llama.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_ENABLED
        if not (header.head_size or 0) % prompt_cache.BLOCK:
            params.cache_type_k = params.cache_type_v = llama.ggml_type.GGML_TYPE_Q8_0
        params.load_mode = llama.llama_load_mode.LLAMA_LOAD_MODE_NONE  # else weights are held twice
        params.cache_ram_mib = int(prompt_cache.size(card.histories * header.token_bytes) / 2**20)
        params.slot_prompt_similarity = 0.0  # else a poorly matching slot skips the cache
        params.warmup = False
        params.verbosity = -1
        params.enable_reasoning = 0
        params.chat_template = _TEMPLATES.get(header.architecture, "")
        if card.spec.gpu_layers is not None:  # by default, as many as fit
            params.n_gpu_layers = card.spec.gpu_layers
        self._device = _device(llama, card.spec.gpu_layers)
        # The library always opens a loopback port. Nobody is told this key.
        params.api_keys = [secrets.token_hex(32)]
        params.n_threads_http = 1
        params.ui = False
        try:
            self.server = llama.Server(params)
        except RuntimeError as error:
            params.verbosity = _ERRORS
            with suppress(RuntimeError):
                llama.Server(params)
            raise InputError(
                f"{path} cannot be loaded as a GGUF model. llama.cpp's reason is printed above."
            ) from error
        self._slots = Slots(self.server, params.n_parallel)

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """Generate one reply, leaving out the optional settings that are named in `without`."""
        settings = optional_settings(self.card, request, without)
        body = chat_body(request, settings, without) | {"max_tokens": self.card.limit(request)}
        body |= self.card.spec.extra_body or {}
        with turn(self):
            data = self._slots.complete(body)
        if "error" in data:
            if "does not match the expected" in str(data):  # the model's output is not valid text
                return Reply("", details={"error": str(data)})
            code = data["error"].get("code", 500)
            sent = {"system", "response_format"} - without
            return interpret(self.card, HttpAnswer(code, code, data, {}), sent)
        reply = chat_reply(data, recorded(self.card, settings | self._device, without))
        return replace(reply, model=f"{self.card.model}@{self._version[:12]}")


def _device(llama: Any, layers: int | None) -> dict[str, Any]:
    """Return the device on which the model runs, to be recorded with each call."""
    cpu = llama.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_CPU
    others = llama.ggml_backend_dev_type.GGML_BACKEND_DEVICE_TYPE_ACCEL
    gpus = [d["description"] for d in llama.get_device_info() if d["type"] not in (cpu, others)]
    if not gpus or layers == 0:
        return {"device": "CPU", "gpu_layers": 0}
    return {"device": ", ".join(gpus), "gpu_layers": "as many as fit" if layers is None else layers}
