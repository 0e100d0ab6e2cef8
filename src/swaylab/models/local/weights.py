"""Safetensors files as NumPy arrays, read one tensor at a time.

The `safetensors` package cannot give bfloat16 to NumPy, and most language models use it.
"""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from swaylab.errors import InputError

_STORED_AS = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class Weights(Mapping[str, NDArray[np.float32]]):
    """Every floating-point tensor of a model folder, as float32, by name."""

    def __init__(self, folder: Path) -> None:
        self._places: dict[str, tuple[Path, int, dict[str, Any]]] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            try:
                self._index(path)
            except (ValueError, KeyError, AttributeError) as error:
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
        tensor = np.fromfile(
            path, _STORED_AS[entry["dtype"]], math.prod(entry["shape"]), offset=offset
        )
        if entry["dtype"] == "BF16":  # the upper half of a float32
            tensor = (tensor.astype(np.uint32) << 16).view(np.float32)
        return tensor.astype(np.float32, copy=False).reshape(entry["shape"])

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)
