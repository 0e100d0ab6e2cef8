"""The back end for entailment models, which say how strongly a text implies each hypothesis.

One premise is read at a time, so a score never depends on what shared its batch. That keeps a
resumed study identical to an uninterrupted one.

BART runs in ONNX Runtime. Any other model needs the `transformers` extra.
"""

import json
import math
import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from swaylab.errors import InputError
from swaylab.llm.base import Reply, Request
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.local.contents import is_built_in
from swaylab.llm.local.onnx_graph import Graph
from swaylab.llm.local.processor import cores, spin_briefly, turn
from swaylab.llm.local.source import ModelSource, labels_of
from swaylab.llm.local.weights import Weights

Array = NDArray[np.float32]
_SIDES = ("encoder", "decoder")
_QUANTISED_FROM_WIDTH = 512  # a narrower model is fast anyway, and would lose more


class Bart:
    """Bart is the BART network with a classification head, loaded from a model's folder."""

    def __init__(self, folder: Path, threads: int) -> None:
        self.config = json.loads((folder / "config.json").read_text("utf-8"))
        if not (folder / "tokenizer.json").is_file():
            raise InputError(f"{folder} has no tokenizer.json.")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.longest: int = self.config["max_position_embeddings"]
        self._stored = Weights(folder)
        self._names = {name.removeprefix("model."): name for name in self._stored}
        table = "shared.weight" if "shared.weight" in self._names else "encoder.embed_tokens.weight"
        self._embedding_of = self._stored.row_reader(self._names[table])
        self._positions = {side: self._weight(f"{side}.embed_positions.weight") for side in _SIDES}
        self._graph = Graph(quantised=self.config["d_model"] >= _QUANTISED_FROM_WIDTH)
        self._session = self._graph.session(self._forward(), threads)

    def logits(self, pairs: Sequence[Encoding]) -> Array:
        """Return the logits of each pair of premise and hypothesis, as (pairs, labels)."""
        lengths = np.array([len(pair.ids) for pair in pairs], np.int32)
        ids = np.array(
            [np.pad(pair.ids, (0, lengths.max() - len(pair.ids)), "edge") for pair in pairs]
        )
        shifted = np.insert(ids[:, :-1], 0, self.config["decoder_start_token_id"], axis=1)
        scale = self.config["d_model"] ** 0.5 if self.config.get("scale_embedding") else 1.0
        given: dict[str, Any] = {
            side: self._embed(tokens) * scale + self._positions[side][2 : 2 + ids.shape[1]]
            for side, tokens in zip(_SIDES, (ids, shifted), strict=True)
        }
        given["attended"] = (np.arange(ids.shape[1]) < lengths[:, None]).astype(np.int32)
        given["ends"] = (lengths - 1).astype(np.int64)[:, None, None]
        return self._session.run(None, given)[0][:, 0]

    def _embed(self, tokens: NDArray[Any]) -> Array:
        return np.array([[self._embedding_of(token) for token in row] for row in tokens.tolist()])

    def _weight(self, name: str) -> Array:
        return self._stored[self._names[name]]

    def _forward(self) -> str:
        """Add the whole network to the graph, and return the name of its output."""
        graph = self._graph
        attended = graph.add_input("attended", np.int32)
        memory = self._norm("encoder.layernorm_embedding", graph.add_input("encoder", np.float32))
        for index in range(self.config["encoder_layers"]):
            layer = f"encoder.layers.{index}"
            memory = self._attend(f"{layer}.self_attn", memory, memory, attended)
            memory = self._feed_forward(layer, memory)
        x = self._norm("decoder.layernorm_embedding", graph.add_input("decoder", np.float32))
        layers = self.config["decoder_layers"]
        for index in range(layers):
            layer = f"decoder.layers.{index}"
            x = self._attend(f"{layer}.self_attn", x, x, None)
            if index == layers - 1:  # from here on, only each pair's last token matters
                x = graph.node("GatherND", x, graph.add_input("ends", np.int64), batch_dims=1)
            x = self._attend(f"{layer}.encoder_attn", x, memory, attended)
            x = self._feed_forward(layer, x)
        hidden = graph.node("Tanh", self._linear("classification_head.dense", x, exact=True))
        return self._linear("classification_head.out_proj", hidden, exact=True)

    def _linear(self, name: str, x: str, exact: bool = False) -> str:
        weight, bias = (self._weight(f"{name}.{part}") for part in ("weight", "bias"))
        return self._graph.linear(x, weight, bias, exact)

    def _norm(self, name: str, x: str) -> str:
        scale, shift = (self._weight(f"{name}.{part}") for part in ("weight", "bias"))
        return self._graph.node("LayerNormalization", x, scale, shift, epsilon=1e-5)

    def _attend(self, name: str, x: str, memory: str, attended: str | None) -> str:
        """Add an attention block. With no `attended` mask, each token attends to earlier tokens."""
        graph = self._graph
        mixed = graph.node(
            "com.microsoft.MultiHeadAttention",
            self._linear(f"{name}.q_proj", x),
            self._linear(f"{name}.k_proj", memory),
            self._linear(f"{name}.v_proj", memory),
            *(["", attended] if attended else []),
            num_heads=self.config[f"{name.partition('.')[0]}_attention_heads"],
            unidirectional=int(attended is None),
        )
        projected = self._linear(f"{name}.out_proj", mixed)
        return self._norm(f"{name}_layer_norm", graph.node("Add", projected, x))

    def _feed_forward(self, layer: str, x: str) -> str:
        graph = self._graph
        gated = graph.node("com.microsoft.Gelu", self._linear(f"{layer}.fc1", x))
        added = graph.node("Add", self._linear(f"{layer}.fc2", gated), x)
        return self._norm(f"{layer}.final_layer_norm", added)


_PART_TOKENS = 256  # well within what such models hold: they were trained on short premises
_CACHED_READINGS = 4096  # a small generator often repeats a text exactly


class EntailmentNetwork(Protocol):
    """An EntailmentNetwork scores pairs of premise and hypothesis."""

    tokenizer: Tokenizer
    longest: int  # tokens in a premise and a hypothesis together

    def logits(self, pairs: Sequence[Encoding]) -> NDArray[np.float32]:
        """Return the logits of each pair of premise and hypothesis, as (pairs, labels)."""


class Classifier:
    """A Classifier runs an entailment model other than BART, through transformers."""

    def __init__(self, folder: Path, threads: int) -> None:
        spin_briefly()
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        safely: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **safely)
            self._model, loaded = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder, dtype=torch.float32, output_loading_info=True, **safely
            )
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            raise InputError(f"{folder} cannot be loaded by transformers: {error}") from error
        absent = sorted(loaded["missing_keys"])
        if absent:  # transformers would fill these weights at random
            raise InputError(f"{folder} has no weights for {absent[0]}.")
        self._torch = torch
        self._threads = threads
        self._typed = "token_type_ids" in tokenizer.model_input_names
        self.tokenizer = tokenizer.backend_tokenizer
        positions = getattr(self._model.config, "max_position_embeddings", 514) - 2
        self.longest: int = min(tokenizer.model_max_length, positions)

    def logits(self, pairs: Sequence[Encoding]) -> NDArray[np.float32]:
        """Return the logits as (pairs, labels). Pairs go singly, so padding changes no score."""
        torch = self._torch
        torch.set_num_threads(self._threads)
        rows = []
        with torch.inference_mode():
            for pair in pairs:
                types = {"token_type_ids": torch.tensor([pair.type_ids])} if self._typed else {}
                rows.append(self._model(torch.tensor([pair.ids]), **types).logits[0].numpy())
        return np.array(rows)


class Entailment:
    """Entailment is the back end that reads texts with an entailment model.

    It reads one text at a time on a fixed number of threads, because floating-point sums depend on
    how the work is divided.
    """

    def __init__(self, card: ModelInfo, folder: Path, source: ModelSource) -> None:
        self._name = f"{card.model}@{source.version[:12]}"
        self._columns = _columns(source)
        network = Bart if is_built_in(source.config) else Classifier
        self._network: EntailmentNetwork = network(folder, card.threads or cores())
        self._tokenizer = self._network.tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "</s>" in a text stays text
        self._lock = threading.Lock()
        self._read = lru_cache(_CACHED_READINGS)(self._read_uncached)

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """Return a reply that holds each hypothesis's logits for each part of the text, as JSON."""
        with turn(self), self._lock:
            return self._read(request.messages[0]["content"], request.hypotheses)

    def _read_uncached(self, text: str, hypotheses: tuple[str, ...]) -> Reply:
        parts = []
        read = 0
        for part in self._parts(text):
            pairs = [self._tokenizer.encode(part, each) for each in hypotheses]
            if max(map(len, pairs)) > self._network.longest:
                raise InputError("A topic's assertions are too long for the entailment model.")
            logits = self._network.logits(pairs).astype(float) @ self._columns
            parts.append({"characters": len(part), "logits": logits.round(3).tolist()})
            read += sum(map(len, pairs))
        return Reply(json.dumps(parts), read, 0, model=self._name)

    def _parts(self, text: str) -> list[str]:
        """Split a long text into about equal parts, at the end of a sentence where one is near."""
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        if len(offsets) <= _PART_TOKENS:
            return [text]
        middle = offsets[math.ceil(len(offsets) / 2)][0]
        ends = [match.end() for match in re.finditer(r"[.!?]\s+|\n+", text)]
        cut = min(ends, key=lambda end: abs(end - middle), default=middle)
        cut = cut if abs(cut - middle) < len(text) / 4 else middle
        return self._parts(text[:cut]) + self._parts(text[cut:])


def _columns(source: ModelSource) -> NDArray[np.float64]:
    """Return the matrix that maps the model's logits to contradiction, neutral and entailment."""
    labels = labels_of(source.config)
    each = np.eye(len(labels))
    entailed = each[labels.pop("entailment")]
    if set(labels) == {"contradiction", "neutral"}:
        return np.column_stack([each[labels["contradiction"]], each[labels["neutral"]], entailed])
    if len(labels) == 1:  # the model has two labels, so neutral is put halfway between them
        return np.column_stack([1 - entailed, np.full(2, 0.5), entailed])
    raise InputError(
        f"local/{source.name} cannot appraise: besides entailment its labels are "
        f"{', '.join(labels)}, and not contradiction and neutral."
    )
