"""Finding a local model's files: on disk, in the cache, or by download and conversion."""

import errno
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from swaylab.errors import InputError, StorageError
from swaylab.files.text import STUDY_LIMIT, parse_json, printable, read_text
from swaylab.files.write import replacing, write_file

_WEIGHTS = ["config.json", "tokenizer*.json", "special_tokens_map.json", "model*.safetensors"]
_GIGABYTE = 1e9
_CANNOT_WRITE = (errno.EACCES, errno.ENOSPC, errno.EROFS, errno.EDQUOT)


@dataclass(frozen=True)
class Source:
    """A model that is known to exist, and of what kind it is. Its weights may not be here yet."""

    name: str
    config: dict[str, Any]  # empty for GGUF
    path: Path | None = None  # where it is, if it is ready or on this machine
    repository: str = ""
    files: tuple[str, ...] = ()
    version: str = ""

    @property
    def entails(self) -> bool:
        return "entailment" in map(str.lower, self.config.get("label2id", ()))


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("SWAYLAB_CACHE") or user_cache_path("swaylab"))


def _record(name: str) -> Path:
    return cache_folder() / f"{re.sub(r'[^A-Za-z0-9._-]', '--', name)[-200:]}.json"


def find(name: str, base: Path, *, offline: bool = False) -> Source | None:
    """`name` is a path, OWNER/REPO, or OWNER/REPO/FILE.gguf. Only `offline` can give None."""
    path = base / Path(name).expanduser()
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise InputError(f"{path} is not a GGUF file.")
        return Source(name, {}, path, version=f"{path.stat().st_size} bytes")
    if path.is_dir():
        if not (path / "config.json").is_file() and len(ready := list(path.glob("*.gguf"))) == 1:
            return find(str(ready[0]), base)
        stamp = max((file.stat().st_mtime_ns for file in path.glob("*.safetensors")), default=0)
        return _checked(Source(name, _config(path / "config.json"), path, version=str(stamp)))
    if _record(name).is_file():
        record = json.loads(_record(name).read_text("utf-8"))
        if all(Path(file).exists() for file in record["needs"]):
            return Source(name, record["config"], Path(record["path"]), version=record["version"])
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*(/.+\.gguf)?", name) or (
        name.count("/") == 1 and name.endswith(".gguf")
    ):
        raise InputError(f"local/{name}: there is no such file or folder ({path}).")
    return None if offline else _look_up(name)


def context_of(source: Source) -> int | None:
    """How many tokens the model was trained to hold."""
    if source.config or source.path is None:
        return source.config.get("max_position_embeddings")
    with source.path.open("rb") as file:  # a GGUF header lists it early: a key, a type, a value
        found = re.search(rb"\.context_length\x04\0\0\0(.{4})", file.read(2**20), re.DOTALL)
    return int.from_bytes(found[1], "little") if found else None


def _config(path: Path) -> dict[str, Any]:
    config = parse_json(read_text(path, STUDY_LIMIT), path)
    if not isinstance(config, dict):
        raise InputError(f"{path} is not a model's configuration.")
    return config


def _checked(source: Source) -> Source:
    if source.entails and source.config.get("model_type") != "bart":
        raise InputError(f"local/{source.name}: only BART entailment models can run in process.")
    if source.config and not source.entails:
        from swaylab.models.local.convert import check_convertible

        check_convertible(source.config, f"local/{source.name}")
    return source


@contextmanager
def _hub(name: str) -> Iterator[Any]:
    import httpx2
    import huggingface_hub as hub

    hub.logging.set_verbosity_error()
    try:
        yield hub
    except (OSError, httpx2.HTTPError, ValueError, hub.errors.DryRunError) as error:
        if (code := getattr(error, "errno", 0)) in _CANNOT_WRITE:
            raise StorageError(
                f"local/{name} cannot be saved: {os.strerror(code)}. "
                "Make room, or point HF_HOME and SWAYLAB_CACHE at another disk."
            ) from error
        answers = [getattr(e, "response", None) for e in (error, error.__cause__)]
        if isinstance(error, ValueError) or any(a and a.status_code < 429 for a in answers):
            raise InputError(
                f"local/{name} was not found on Hugging Face. Check the name; a gated model "
                "also needs HF_TOKEN."
            ) from error
        raise InputError(
            f"local/{name} is not on this machine yet, and Hugging Face cannot be reached. "
            "Connect once to download it, or try --set channel.kind=exact, which needs no model."
        ) from error


def _look_up(name: str) -> Source:
    owner, repo, *rest = name.split("/")
    repository = f"{owner}/{repo}"
    with _hub(name) as hub:
        info = hub.model_info(repository, timeout=20)
        names = [file.rfilename for file in info.siblings or ()]
        ready = [file for file in names if file.endswith(".gguf") and "mmproj" not in file]
        if not rest and any(re.fullmatch(r"model.*\.safetensors", file) for file in names):
            config = _config(Path(hub.hf_hub_download(repository, "config.json")))
        else:
            config = {}
    if config:
        return _checked(Source(name, config, None, repository, tuple(_WEIGHTS), info.sha or ""))
    for wanted in ["/".join(rest)] if rest else ["q4_0.gguf", "q4_k_m.gguf", "q8_0.gguf", ".gguf"]:
        if len(found := [file for file in ready if file.lower().endswith(wanted.lower())]) == 1:
            return Source(name, {}, None, repository, (found[0],), info.sha or "")
    options = f"Name one of its files: {', '.join(ready[:12])}." if ready else "It has no weights."
    raise InputError(f"local/{name} does not name one GGUF or safetensors model. {options}")


def fetch(source: Source) -> Path:
    """A path that is ready to load. An interrupted download or conversion leaves none behind."""
    from filelock import FileLock

    needs_converting = bool(source.config) and not source.entails
    if source.path and not (needs_converting and source.path.is_dir()):
        return source.path
    record = _record(str(source.path.resolve()) if source.path else source.name)
    with _hub(source.name):
        record.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{record}.lock"):
        path = source.path or _download(source)
        if needs_converting:
            folder, path = path, record.with_suffix(f".{source.version[:20]}.gguf")
            if not path.exists():
                from swaylab.models.local.convert import convert

                _say(f"Converting {source.name} for this machine; this happens once.")
                for leftover in path.parent.glob(f".{path.name}.*.part"):
                    leftover.unlink()
                with replacing(path) as scratch:
                    convert(folder, scratch)
        if source.path is None:
            needs = list(map(str, path.iterdir() if path.is_dir() else [path]))
            entry = {"path": str(path), "config": source.config, "version": source.version}
            write_file(record, json.dumps(entry | {"needs": needs}))
    return path


def _download(source: Source) -> Path:
    with _hub(source.name) as hub:
        wanted = {"repo_id": source.repository, "allow_patterns": list(source.files)}
        with hub.utils.disable_progress_bars():
            listed = hub.snapshot_download(**wanted, dry_run=True)
        if size := sum(file.file_size or 0 for file in listed if file.will_download):
            home = Path(hub.constants.HF_HUB_CACHE)
            home.mkdir(parents=True, exist_ok=True)
            if size > shutil.disk_usage(home).free:
                raise OSError(errno.ENOSPC, "")
            _say(f"Downloading {source.name} ({size / _GIGABYTE:.2f} GB); this happens once.")
        with nullcontext() if size else hub.utils.disable_progress_bars():
            folder = Path(hub.snapshot_download(**wanted))
    return folder if source.config else folder / source.files[0]


def _say(message: str) -> None:
    print(printable(message), file=sys.stderr)
