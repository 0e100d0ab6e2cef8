"""Which safetensors models can be converted. All else is refused before any weight is fetched."""

from typing import Any

from swaylab.errors import InputError

ARCHITECTURES = ("llama", "smollm3")  # transformers and llama.cpp name these alike
_NEEDED = (
    *("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads"),
    *("max_position_embeddings", "rms_norm_eps", "vocab_size"),
)
_LLAMA_3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
_WORDS = [
    {
        "type": "Split",
        "pattern": {"Regex": _LLAMA_3_WORDS},
        "behavior": "Isolated",
        "invert": False,
    },
    _BYTES | {"use_regex": False},
]
# llama.cpp's name for each way of splitting text, and whether a whole word beats the merges.
_SPLITTERS = (
    ("smollm", [{"type": "Digits", "individual_digits": True}, _BYTES], False),
    ("gpt-2", [_BYTES], False),
    ("llama-bpe", _WORDS, True),
    ("smaug-bpe", _WORDS, False),
)


class Unconvertible(InputError):
    """A model that cannot be converted faithfully."""

    def __init__(self, name: object, why: str = "") -> None:
        advice = "Name a GGUF file or repository of it instead."
        super().__init__(f"{name} cannot be converted here: {why}. {advice}" if why else name)


def rope_of(config: dict[str, Any]) -> dict[str, Any]:
    """Transformers 5 saves these in one table, and earlier versions as keys of their own."""
    loose = {key: config[key] for key in ("rope_theta", "partial_rotary_factor") if key in config}
    return loose | (config.get("rope_parameters") or {}) | (config.get("rope_scaling") or {})


def head_size(config: dict[str, Any]) -> int:
    """The width of one attention head."""
    return config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"]


def key_value_heads(config: dict[str, Any]) -> int:
    """How many heads have keys and values of their own, which the others share."""
    return config.get("num_key_value_heads") or config["num_attention_heads"]


def check_config(config: dict[str, Any], name: object) -> None:
    """Refuse a model that the conversion would get wrong."""
    if any("Classification" in each for each in config.get("architectures") or ()):
        raise InputError(
            f"{name} is a classifier, but cannot appraise: none of its labels is `entailment`."
        )
    if config.get("model_type") not in ARCHITECTURES:
        why = f"its architecture is {config.get('model_type')}, not {' or '.join(ARCHITECTURES)}"
        raise Unconvertible(name, why)
    absent = [key for key in _NEEDED if key not in config]
    if absent:
        raise Unconvertible(name, f"its configuration has no {absent[0]}")
    rope = rope_of(config)
    layers = config["num_hidden_layers"]
    found_and_known = {
        "rope_type": (rope.get("rope_type") or rope.get("type") or "default", "default"),
        "partial_rotary_factor": (rope.get("partial_rotary_factor") or 1, 1),
        "hidden_act": (config.get("hidden_act", "silu"), "silu"),
        "quantization_config": (config.get("quantization_config"), None),
        "use_sliding_window": (bool(config.get("use_sliding_window")), False),
        "layer_types": (set(config.get("layer_types") or ()) - {"full_attention"} or None, None),
    }
    if config["model_type"] == "smollm3":  # llama.cpp leaves every fourth layer without RoPE

        def every(interval: int) -> list[int]:
            return [int((layer + 1) % interval > 0) for layer in range(layers)]

        with_rope = config.get("no_rope_layers") or every(config.get("no_rope_layer_interval", 4))
        found_and_known["no_rope_layers"] = (with_rope[:layers], every(4))
        found_and_known["attention_bias"] = (bool(config.get("attention_bias")), False)
        found_and_known["mlp_bias"] = (bool(config.get("mlp_bias")), False)
    for key, (found, known) in found_and_known.items():
        if found != known:
            raise Unconvertible(name, f"its {key} is {str(found)[:60]}")


def splitter_of(tokenizer: dict[str, Any], name: object) -> str:
    """llama.cpp's name for the way in which a tokenizer splits text, if it has the very same."""
    model = tokenizer.get("model") or {}
    splitter = tokenizer.get("pre_tokenizer") or {}
    steps = [
        {"use_regex": True} | step if step.get("type") == "ByteLevel" else step
        for step in splitter.get("pretokenizers", [splitter])
    ]
    plain = model.get("type", "BPE") == "BPE" and not any(
        map(model.get, ("byte_fallback", "continuing_subword_prefix", "end_of_word_suffix"))
    )
    for known, wanted, whole_words in (
        _SPLITTERS if plain and not tokenizer.get("normalizer") else ()
    ):
        alike = len(steps) == len(wanted) and all(
            a.items() >= b.items() for a, b in zip(steps, wanted, strict=True)
        )
        if alike and bool(model.get("ignore_merges")) == whole_words:
            return known
    raise Unconvertible(name, "its tokenizer is not one that llama.cpp is known to match")
