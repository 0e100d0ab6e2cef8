"""An entailment model: given a text and hypotheses, it replies with their logits as JSON."""

import json
import math
import re
import threading
from pathlib import Path

from swaylab.errors import InputError
from swaylab.models.base import Reply, Request
from swaylab.models.catalog import Card
from swaylab.models.local.bart import Bart
from swaylab.models.local.processor import turn

_PART_TOKENS = 256  # well within the model's 1,024: it was trained on short premises


class Entailment:
    def __init__(self, card: Card, folder: Path, version: str) -> None:
        from tokenizers import Tokenizer

        self._name = f"{card.model}@{version[:12]}"
        if not (folder / "tokenizer.json").is_file():
            raise InputError(f"{folder} has no tokenizer.json.")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # "</s>" in a text stays text
        self._bart = Bart(folder)
        self._alone = threading.Lock()

    def complete(self, request: Request, without: frozenset[str]) -> Reply:
        parts, read = [], 0
        with turn(self), self._alone:
            for part in self._parts(request.messages[0]["content"]):
                pairs = [self._tokenizer.encode(part, each).ids for each in request.hypotheses]
                if max(map(len, pairs)) > self._bart.config["max_position_embeddings"]:
                    raise InputError("A topic's assertions are too long for the entailment model.")
                logits = self._bart.logits(pairs).astype(float).round(3).tolist()
                parts.append({"characters": len(part), "logits": logits})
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
