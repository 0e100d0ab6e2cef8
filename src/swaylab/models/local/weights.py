"""Safetensors files as NumPy arrays, mapped rather than loaded.

The `safetensors` package cannot give bfloat16 to NumPy, and most language models use it.
"""

import json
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
        self._tensors: dict[str, NDArray[Any]] = {}
        for path in sorted(folder.glob("model*.safetensors")):
            try:
                self._map(path)
            except (ValueError, KeyError, AttributeError) as error:
                raise InputError(f"{path} is damaged or incomplete. Fetch it again.") from error
        if not self._tensors:
            raise InputError(f"{folder} has no model.safetensors file.")

    def _map(self, path: Path) -> None:
        data = np.asarray(np.memmap(path, mode="r"))
        start = 8 + int.from_bytes(data[:8].tobytes(), "little")
        for name, entry in json.loads(data[8:start].tobytes()).items():
            if entry.get("dtype") in _STORED_AS:
                low, high = entry["data_offsets"]
                raw = data[start + low : start + high].view(_STORED_AS[entry["dtype"]])
                self._tensors[name] = raw.reshape(entry["shape"])

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        tensor = self._tensors[name]
        if tensor.dtype == np.uint16:  # bfloat16 is the upper half of a float32
            return (tensor.astype(np.uint32) << 16).view(np.float32)
        return np.require(tensor, np.float32, "A")

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)
