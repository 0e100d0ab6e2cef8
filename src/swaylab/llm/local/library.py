"""Finding a local model's files: on disk, in the cache, or by download and conversion."""

import hashlib
import json
import os
import re
import sys
from dataclasses import replace
from pathlib import Path

from swaylab.errors import InputError
from swaylab.io.write import replacing, write_file
from swaylab.llm.local import gguf_file, hub, prompt_cache
from swaylab.llm.local.contents import check_runnable, choose, head_size, key_value_heads
from swaylab.llm.local.source import ModelSource, cache_folder
from swaylab.llm.providers import secret
from swaylab.wording import printable

_RECIPE = 2  # the converter's version; raising it has every model converted again


def _record_path(name: str) -> Path:
    """Return the cache's file that records where a fetched model's files are."""
    return cache_folder() / f"{re.sub(r'[^A-Za-z0-9._-]', '--', name)[-200:]}.json"


def find(name: str, base: Path) -> ModelSource:
    """Return a model from this machine if it is here, and otherwise look it up on the hub.

    Args:
        name: A path, OWNER/REPO, or OWNER/REPO/FILE.gguf.
        base: The folder in which a relative path starts.
    """
    return at_hand(name, base) or hub.look_up(name, secret("HF_TOKEN", base))


def at_hand(name: str, base: Path) -> ModelSource | None:
    """Return a model that is on this machine, or None if the hub must be asked."""
    path = base / Path(name).expanduser()
    if path.is_file():
        return _gguf_source(name, path)
    if path.is_dir():
        found = choose(name, [file.name for file in path.iterdir()], path.joinpath)
        if not found.config:
            return _gguf_source(name, path / found.files[0])
        stamp = max((file.stat().st_mtime_ns for file in path.glob("*.safetensors")), default=0)
        return replace(found, path=path, version=str(stamp))
    if _record_path(name).is_file():
        record = json.loads(_record_path(name).read_text("utf-8"))
        if record.get("recipe") == _RECIPE and all(map(os.path.exists, record["needs"])):
            path = Path(record["path"])
            version = record["version"]
            source = ModelSource(name, record["job"], record["config"], path, version=version)
            return check_runnable(source)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?", name) or (
        name.count("/") == 1 and name.endswith(".gguf")
    ):
        raise InputError(f"local/{name}: there is no such file or folder ({path}).")
    return None


def _gguf_source(name: str, path: Path) -> ModelSource:
    """Return the model in a GGUF file, after checking that all its parts are present."""
    parts = [path.with_name(part) for part in gguf_file.parts(path.name)]
    for part in parts:
        if not part.is_file():
            raise InputError(f"local/{name} is split, and its part {part.name} is missing.")
        with part.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{part} is not a GGUF file.")
    return ModelSource(name, "generate", path=parts[0], version=f"{parts[0].stat().st_size} bytes")


def context_of(source: ModelSource) -> int | None:
    """Return how many tokens of context the model was trained to hold, if that is known."""
    if source.config or source.path is None:
        return source.config.get("max_position_embeddings")
    return gguf_file.header(source.path).context


def token_bytes_of(source: ModelSource) -> float:
    """Return the bytes that one token takes in a generator's prompt cache, or 0 if not known."""
    config = source.config
    if not config:
        return gguf_file.header(source.path).token_bytes if source.path else 0
    layers = config["num_hidden_layers"]
    return prompt_cache.token_bytes(layers, key_value_heads(config), head_size(config))


def size_of(source: ModelSource) -> hub.Size:
    """Return the size of a model's files, and how much of that is left to download."""
    if source.path is None:
        return hub.size_of(source)
    if source.path.is_file():
        files = [source.path.with_name(part) for part in gguf_file.parts(source.path.name)]
    else:
        files = [source.path / name for name in source.files] or list(source.path.rglob("*"))
    return hub.Size(sum(file.stat().st_size for file in files), 0)


def fetch(source: ModelSource) -> Path:
    """Download and convert a model where needed, and return a path that is ready to load.

    An interrupted download or conversion leaves nothing behind that looks ready.
    """
    from filelock import FileLock

    if source.path and not source.needs_converting:
        return source.path
    record = _record_path(str(source.path.resolve()) if source.path else source.name)
    with hub.hub_client(source.name):
        record.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{record}.lock"):
        path = folder = source.path or hub.download(source)
        needs = [folder / file for file in source.files]
        if source.needs_converting:
            path = record.with_suffix(f".{_conversion_digest(source, needs)}.gguf")
            needs = [path]
            _convert(source.name, folder, path)
        elif source.job == "generate":
            path = needs[0]
        if source.path is None:
            entry = {"path": str(path), "needs": list(map(str, needs)), "recipe": _RECIPE}
            about = {"job": source.job, "config": source.config, "version": source.version}
            write_file(record, json.dumps(entry | about))
    return path


def _conversion_digest(source: ModelSource, files: list[Path]) -> str:
    """Return a digest that changes whenever a file that goes into a conversion changes."""
    digest = hashlib.sha256(f"{_RECIPE} {source.version}".encode())
    for file in files:
        small = file.suffix != ".safetensors"
        digest.update(file.read_bytes() if small else f"{file.name} {file.stat().st_size}".encode())
    return digest.hexdigest()[:20]


def _convert(name: str, folder: Path, path: Path) -> None:
    if path.exists():
        return
    from swaylab.llm.local.convert import convert

    print(printable(f"Converting {name} for this machine; this happens once."), file=sys.stderr)
    for leftover in path.parent.glob(f".{path.name}.*.part"):
        leftover.unlink()
    with replacing(path) as scratch:
        convert(folder, scratch)
