"""The back end that generates text from a GGUF model in this process, through llama.cpp."""

import secrets
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.llm.base import Reply, Request
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.chat import chat_body, chat_reply, optional_settings, recorded
from swaylab.llm.failures import HttpAnswer, interpret
from swaylab.llm.local import gguf_file, prompt_cache
from swaylab.llm.local.processor import cores, spin_briefly, turn
from swaylab.llm.local.slots import Slots
from swaylab.llm.local.source import ModelSource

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
