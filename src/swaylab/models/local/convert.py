"""Write a Llama-family safetensors folder as a quantised GGUF file."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from swaylab.errors import InputError
from swaylab.models.local.weights import Weights

# Four bits cost small models too much of their sense.
_FOUR_BITS_FROM_WIDTH = 2048


def check_convertible(config: dict[str, Any], name: str) -> None:
    """Refuse, before any weights are fetched, what this converter would get wrong."""
    if config.get("model_type") != "llama" or config.get("rope_scaling"):
        raise InputError(
            f"{name} cannot be a generator as it is: only plain Llama-architecture weights, such "
            "as SmolLM2's, are converted here. Name a GGUF file or repository of it instead."
        )


def convert(folder: Path, target: Path) -> None:
    config = json.loads((folder / "config.json").read_text("utf-8"))
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    kv_heads = config.get("num_key_value_heads", heads)
    writer = gguf.GGUFWriter(target, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(kv_heads)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config.get("rope_theta", 10000.0))
    writer.add_rope_dimension_count(config["hidden_size"] // heads)
    _add_tokenizer(writer, folder, config["vocab_size"])

    kinds = gguf.GGMLQuantizationType
    body = kinds.Q4_0 if config["hidden_size"] >= _FOUR_BITS_FROM_WIDTH else kinds.Q8_0
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for source, tensor in Weights(folder).items():
        name = names.get_name(source, try_suffixes=(".weight", ".bias"))
        if name is None:
            continue
        if ".attn_q." in name or ".attn_k." in name:
            tensor = _interleave_rotary(tensor, heads if ".attn_q." in name else kv_heads)
        if tensor.ndim == 1:
            writer.add_tensor(name, tensor)
        else:
            kind = body if name.startswith("blk.") else kinds.Q8_0
            writer.add_tensor(name, gguf.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _interleave_rotary(tensor: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """Hugging Face stores each head's rotary pairs as two halves; llama.cpp wants them adjacent."""
    halves = tensor.reshape(heads, 2, -1, *tensor.shape[1:])
    return halves.swapaxes(1, 2).reshape(tensor.shape)


def _add_tokenizer(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    spec = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    splitter = spec.get("pre_tokenizer") or {}
    steps = [step.get("type") for step in splitter.get("pretokenizers", [splitter])]
    known = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2"}
    if tuple(steps) not in known:
        raise InputError(f"{folder} has a tokenizer that is not converted here. Use a GGUF file.")
    tokens = [f"[PAD{i}]" for i in range(size)]
    types = [gguf.TokenType.UNUSED] * size
    for text, index in spec["model"]["vocab"].items():
        tokens[index], types[index] = text, gguf.TokenType.NORMAL
    for added in spec["added_tokens"]:
        tokens[added["id"]], types[added["id"]] = added["content"], gguf.TokenType.CONTROL
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(known[tuple(steps)])
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)
