"""The forward pass of a BART entailment classifier, in NumPy.

One premise is read at a time, so a score never depends on what shared its batch. That keeps a
resumed study identical to an uninterrupted one.
"""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController
from tokenizers import Encoding, Tokenizer

from swaylab.errors import InputError
from swaylab.llm.local.weights import Weights

Array = NDArray[np.float32]


class Bart:
    """BART with a classification head, in NumPy."""

    def __init__(self, folder: Path) -> None:
        self.config = json.loads((folder / "config.json").read_text("utf-8"))
        self._weights = {name.removeprefix("model."): w for name, w in Weights(folder).items()}
        if not (folder / "tokenizer.json").is_file():
            raise InputError(f"{folder} has no tokenizer.json.")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.longest: int = self.config["max_position_embeddings"]
        self._blas = ThreadpoolController().select(user_api="blas")

    def use_threads(self, count: int) -> None:
        """Limit its matrix products to so many threads."""
        self._blas.limit(limits=count)

    def logits(self, pairs: Sequence[Encoding]) -> Array:
        """For each pair of premise and hypothesis."""
        sequences = [pair.ids for pair in pairs]
        ends = np.cumsum([len(ids) for ids in sequences])
        spans = [slice(end - len(ids), end) for ids, end in zip(sequences, ends, strict=True)]
        memory = self._embed("encoder", sequences)
        for index in range(self.config["encoder_layers"]):
            layer = f"encoder.layers.{index}"
            memory = self._attend(f"{layer}.self_attn", memory, memory, spans)
            memory = self._feed_forward(layer, memory)
        start = self.config["decoder_start_token_id"]
        x = self._embed("decoder", [[start, *ids[:-1]] for ids in sequences])
        for index in range(self.config["decoder_layers"]):
            layer = f"decoder.layers.{index}"
            x = self._attend(f"{layer}.self_attn", x, x, spans, causal=True)
            x = self._attend(f"{layer}.encoder_attn", x, memory, spans)
            x = self._feed_forward(layer, x)
        hidden = np.tanh(self._linear("classification_head.dense", x[:, ends - 1]))
        return self._linear("classification_head.out_proj", hidden).T

    # Activations are (features, tokens), with all sequences side by side and no padding.

    def _embed(self, side: str, sequences: Sequence[Sequence[int]]) -> Array:
        positions = np.concatenate([np.arange(len(ids)) + 2 for ids in sequences])
        scale = self.config["d_model"] ** 0.5 if self.config.get("scale_embedding") else 1.0
        table = self._weights.get("shared.weight", self._weights.get(f"{side}.embed_tokens.weight"))
        assert table is not None
        x = table[np.concatenate(sequences)] * scale
        x += self._weights[f"{side}.embed_positions.weight"][positions]
        return self._norm(f"{side}.layernorm_embedding", np.ascontiguousarray(x.T))

    def _linear(self, name: str, x: Array) -> Array:
        y = self._weights[f"{name}.weight"] @ x
        y += self._weights[f"{name}.bias"][:, None]
        return y

    def _norm(self, name: str, x: Array) -> Array:
        x -= x.mean(0)
        x /= np.sqrt(np.einsum("ij,ij->j", x, x) / len(x) + 1e-5)
        x *= self._weights[f"{name}.weight"][:, None]
        x += self._weights[f"{name}.bias"][:, None]
        return x

    def _attend(
        self, name: str, x: Array, memory: Array, spans: list[slice], causal: bool = False
    ) -> Array:
        heads = self.config[f"{name.partition('.')[0]}_attention_heads"]
        shape = (heads, len(x) // heads, x.shape[1])
        query = self._linear(f"{name}.q_proj", x).reshape(shape) * shape[1] ** -0.5
        key = self._linear(f"{name}.k_proj", memory).reshape(shape)
        value = self._linear(f"{name}.v_proj", memory).reshape(shape)
        mixed = np.empty_like(query)
        for span in spans:
            scores = key[..., span].transpose(0, 2, 1) @ query[..., span]
            if causal:
                scores += np.tril(np.full(scores.shape[1:], -np.inf, np.float32), -1)
            scores = np.exp(scores - scores.max(1, keepdims=True))
            mixed[..., span] = value[..., span] @ scores / scores.sum(1, keepdims=True)
        heard = self._linear(f"{name}.out_proj", mixed.reshape(x.shape))
        return self._norm(f"{name}_layer_norm", heard + x)

    def _feed_forward(self, layer: str, x: Array) -> Array:
        h = self._linear(f"{layer}.fc1", x)
        gate = h * h  # GELU in its tanh form, in place
        gate *= 0.0356774081
        gate += 0.7978845608
        gate *= h
        np.tanh(gate, out=gate)
        gate += 1
        gate *= h
        gate *= 0.5
        return self._norm(f"{layer}.final_layer_norm", self._linear(f"{layer}.fc2", gate) + x)
