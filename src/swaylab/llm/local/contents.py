"""Which files of a folder or repository make a model that can run here."""

import fnmatch
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from swaylab.errors import InputError
from swaylab.io.text import JSON_LIMIT, parse_json, read_text
from swaylab.llm.local import gguf_file
from swaylab.llm.local.architecture import Unconvertible, check_config, splitter_of
from swaylab.llm.local.source import ModelSource, job_of
from swaylab.llm.local.weights import INDEX, weight_files

# Besides its weights, these decide what a model is.
DESCRIPTIONS = (
    *("config.json", "tokenizer*.json", "special_tokens_map.json", "chat_template.j*", INDEX),
    *("added_tokens.json", "vocab.*", "merges.txt", "*.model"),
)
_PREFERRED = ("q4_0.gguf", "q4_k_m.gguf", "q8_0.gguf", ".gguf")


def choose(
    name: str, files: Sequence[str], get: Callable[[str], Path], wanted: str = ""
) -> ModelSource:
    """Its own weights if they can be used, or else a GGUF beside them. `get` fetches one file."""
    ready = gguf_file.models_among(files)
    if "config.json" in files and not wanted:
        try:
            found = _own_weights(name, files, lambda file: _table(get(file)))
            if found:
                return found
        except Unconvertible:
            if not ready:
                raise
    for ending in [wanted.lower()] if wanted else _PREFERRED:
        matches = [
            parts
            for model, parts in ready.items()
            if any(each.lower().endswith(ending) for each in (model, *parts))
        ]
        if len(matches) == 1:
            absent = [part for part in matches[0] if part not in files]
            if absent:
                raise InputError(f"local/{name} is split, and its part {absent[0]} is missing.")
            return ModelSource(name, "generate", files=tuple(matches[0]))
    firsts = ", ".join(parts[0] for parts in list(ready.values())[:12])
    options = f"Name one of its files: {firsts}." if ready else "It has no weights."
    raise InputError(f"local/{name} does not name one GGUF or safetensors model. {options}")


def is_built_in(config: dict[str, Any]) -> bool:
    """Whether an entailment model is the one kind that needs no PyTorch."""
    return (
        config.get("model_type") == "bart" and config.get("activation_function", "gelu") == "gelu"
    )


def check_runnable(source: ModelSource) -> ModelSource:
    """The same source, unless what it needs is not installed."""
    needs_torch = source.job == "entail" and not is_built_in(source.config)
    if needs_torch and not (find_spec("transformers") and find_spec("torch")):
        raise InputError(
            f"local/{source.name} is not a BART model, so it needs PyTorch. In swaylab's folder: "
            'pip install ".[transformers]"'
        )
    return source


def _own_weights(
    name: str, files: Sequence[str], read: Callable[[str], dict[str, Any]]
) -> ModelSource | None:
    config = read("config.json")
    job = job_of(config)
    weights = weight_files(files, read(INDEX) if INDEX in files else None)
    if job == "entail" and not weights and not is_built_in(config):
        weights = fnmatch.filter(files, "pytorch_model*.bin*")
    if not weights:
        return None
    if job == "generate":
        check_config(config, f"local/{name}")
        splitter_of(read("tokenizer.json") if "tokenizer.json" in files else {}, f"local/{name}")
    beside = [f for pattern in DESCRIPTIONS for f in fnmatch.filter(files, pattern) if "/" not in f]
    return check_runnable(ModelSource(name, job, config, files=(*beside, *weights)))


def _table(path: Path) -> dict[str, Any]:
    table = parse_json(read_text(path, JSON_LIMIT), path)
    if not isinstance(table, dict):
        raise InputError(f"{path} is not part of a model.")
    return table
