"""An entailment model: given a text and hypotheses, it replies with their logits as JSON."""

import json
import math
import re
import threading
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from tokenizers import Encoding, Tokenizer

from swaylab.errors import InputError
from swaylab.llm.base import Reply, Request
from swaylab.llm.catalog import ModelInfo
from swaylab.llm.local.bart import Bart
from swaylab.llm.local.classifier import Classifier
from swaylab.llm.local.contents import is_built_in
from swaylab.llm.local.processor import cores, turn
from swaylab.llm.local.source import ModelSource, labels_of

_PART_TOKENS = 256  # well within what such models hold: they were trained on short premises
_REMEMBERED = 4096  # readings; a small generator often says the very same again


class Classifying(Protocol):
    """A network that gives the logits of entailment."""

    tokenizer: Tokenizer
    longest: int  # tokens in a premise and a hypothesis together

    def logits(self, pairs: Sequence[Encoding]) -> NDArray[np.float32]:
        """For each pair of premise and hypothesis."""


class Entailment:
    """One text at a time on a fixed number of threads, since sums depend on how they are shared."""

    def __init__(self, card: ModelInfo, folder: Path, source: ModelSource) -> None:
        self._name = f"{card.model}@{source.version[:12]}"
        self._columns = _columns(source)
        network = Bart if is_built_in(source.config) else Classifier
        self._network: Classifying = network(folder, card.threads or cores())
        self._tokenizer = self._network.tokenizer
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "</s>" in a text stays text
        self._lock = threading.Lock()
        self._read = lru_cache(_REMEMBERED)(self._read_anew)

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        """For each part of the text, each hypothesis's logits, as JSON."""
        with turn(self), self._lock:
            return self._read(request.messages[0]["content"], request.hypotheses)

    def _read_anew(self, text: str, hypotheses: tuple[str, ...]) -> Reply:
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
        """The whole text, in about equal parts that end with a sentence where one is near."""
        offsets = self._tokenizer.encode(text, add_special_tokens=False).offsets
        if len(offsets) <= _PART_TOKENS:
            return [text]
        middle = offsets[math.ceil(len(offsets) / 2)][0]
        ends = [match.end() for match in re.finditer(r"[.!?]\s+|\n+", text)]
        cut = min(ends, key=lambda end: abs(end - middle), default=middle)
        cut = cut if abs(cut - middle) < len(text) / 4 else middle
        return self._parts(text[:cut]) + self._parts(text[cut:])


def _columns(source: ModelSource) -> NDArray[np.float64]:
    """What turns the model's logits into those of contradiction, neutral and entailment."""
    labels = labels_of(source.config)
    each = np.eye(len(labels))
    entailed = each[labels.pop("entailment")]
    if set(labels) == {"contradiction", "neutral"}:
        return np.column_stack([each[labels["contradiction"]], each[labels["neutral"]], entailed])
    if len(labels) == 1:  # it only knows entailed from not, and neutral lies between
        return np.column_stack([1 - entailed, np.full(2, 0.5), entailed])
    raise InputError(
        f"local/{source.name} cannot appraise: besides entailment its labels are "
        f"{', '.join(labels)}, and not contradiction and neutral."
    )
