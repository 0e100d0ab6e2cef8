"""Safetensors files as NumPy arrays, read one tensor at a time.

The `safetensors` package cannot give bfloat16 to NumPy, and most language models use it.
"""

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swaylab.errors import InputError

INDEX = "model.safetensors.index.json"
_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def weight_files(names: Collection[str], index: dict[str, Any] | None) -> list[str]:
    """Those that transformers would load: the single file, or else the shards that are listed."""
    if "model.safetensors" in names:
        return ["model.safetensors"]
    if index is not None:
        return sorted({Path(name).name for name in index.get("weight_map", {}).values()})
    return sorted(name for name in names if re.fullmatch(r"model-\d+-of-\d+\.safetensors", name))


class Weights(Mapping[str, NDArray[np.float32]]):
    """Every floating-point tensor of a model folder, as float32, by name."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        index = folder / INDEX
        listed = json.loads(index.read_text("utf-8")) if index.is_file() else None
        for path in (folder / n for n in weight_files([f.name for f in folder.iterdir()], listed)):
            try:
                self._index(path)
            except (ValueError, KeyError, AttributeError, FileNotFoundError) as error:
                raise InputError(f"{path} is damaged or incomplete. Fetch it again.") from error
        if not self._places:
            raise InputError(f"{folder} has no model.safetensors file.")

    def _index(self, path: Path) -> None:
        size = path.stat().st_size
        with path.open("rb") as file:
            length = int.from_bytes(file.read(8), "little")
            header = json.loads(file.read(min(length, size)))
        for name, entry in header.items():
            if entry.get("dtype") in _STORED_AS:
                low, high = (8 + length + offset for offset in entry["data_offsets"])
                if high > size:
                    raise ValueError(f"{name} ends beyond the file")
                self._places[name] = path, low, entry

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        path, offset, entry = self._places[name]
        # Mapped, so that only those rows of an embedding table that are used take memory.
        size = math.prod(entry["shape"])
        tensor = np.asarray(np.memmap(path, _STORED_AS[entry["dtype"]], "r", offset, size))
        if entry["dtype"] == "BF16":  # the upper half of a float32
            tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
        return tensor.astype(np.float32, copy=False).reshape(entry["shape"])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
