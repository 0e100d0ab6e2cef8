"""A study: its description, the files that it names, and the runs that it asks for."""

import copy
import hashlib
import itertools
import json
import math
import re
import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from swaylab.dynamics import chance
from swaylab.errors import InputError, suggest
from swaylab.files.text import STUDY_LIMIT, check_nesting, read_text, too_deep
from swaylab.networks.records import Records, from_networkx
from swaylab.study import keys
from swaylab.study.checks import check_settings, require, validated
from swaylab.study.schema import RUN_LIMIT, Design, Settings

BUNDLED = Path(__file__).parent / "bundled"
GRAPH = "<networkx>"  # stands in `network.file` for a graph given from Python
_DESIGN_KEYS = [key for key in Design.model_fields if key != "draws"]
_SEEDS_APART = 1_000_000  # a drawn run's seed is its draw's number, plus this times its seed


@dataclass(frozen=True)
class Trial:
    """One run that a study asks for."""

    settings: Settings
    seed: int
    values: dict[str, Any]  # its swept and drawn keys
    condition: str
    control: str = "none"

    @property
    def identity(self) -> str:
        values = {key: keys.label(value) for key, value in self.values.items()}
        return json.dumps([values, self.control, self.seed], sort_keys=True)


class Study:
    """A study, from a file, a bundled study's name, or a mapping with a study file's keys.

    In a mapping, `network` may be a NetworkX graph, whose edge a → b means that b hears a.

    >>> Study("town-hall").set({"channel.kind": "exact", "seeds": 3})
    <Study town-hall: 3 runs>
    """

    def __init__(self, source: str | PathLike[str] | Mapping[str, Any]) -> None:
        self._graph: Records | None = None
        if isinstance(source, Mapping):
            self._name, self._source, self._base = "study", "The study", Path.cwd()
            data = self._plain(dict(source))
        else:
            path = locate(source)
            self._name, self._source = path.stem, str(source)
            self._base = Path.cwd() if path.parent == BUNDLED else path.resolve().parent
            data = _parse(path)
        self._adopt(data)

    def set(self, changes: Mapping[str, Any]) -> "Study":
        """A copy with dotted keys changed, as by `--set`. A swept or drawn key becomes fixed."""
        study = copy.copy(self)
        data = copy.deepcopy(self._data)
        changes = study._plain(dict(changes))
        to_file = "network.file" in dict(keys.leaves(changes))
        if to_file and len(groups := data.get("groups") or {}) == 1:
            next(iter(groups.values())).pop("count", None)  # the file says how many
        for key, value in changes.items():
            if key == "scenario":  # not a setting, but a choice among them
                key, value = "sweep.scenario", [value]
            table, *rest = keys.split(key)
            for other in {"sweep", "draw"} - {table}:
                if isinstance(data[other], dict):  # anything else is refused below
                    data[other].pop(".".join(rest) if table in ("sweep", "draw") else key, None)
            keys.assign(data, key, value)
        study._adopt(data)
        return study

    def small(self) -> "Study":
        """A copy at laptop size, as the study's [small] table describes."""
        if not self._design.small:
            raise InputError(f"{self._source} has no [small] table. Shrink it with --set instead.")
        study = self.set(self._design.small)
        study._name += "-small"
        return study

    def __repr__(self) -> str:
        return f"<Study {self._name}: {len(self._trials)} run{'s' * (len(self._trials) != 1)}>"

    def _plain(self, data: dict[str, Any]) -> dict[str, Any]:
        """Take out a graph, and leave only what a file could hold."""
        if hasattr(data.get("network"), "is_directed"):
            self._graph = from_networkx(data["network"])
            data["network"] = {"file": GRAPH}

        def simplify(value: Any) -> Any:
            if isinstance(value, range):
                return list(value)
            return value.tolist() if hasattr(value, "tolist") else str(value)

        check_nesting(data, self._source)
        return json.loads(json.dumps(data, default=simplify))

    def _adopt(self, data: dict[str, Any]) -> None:
        known = [*Settings.model_fields, *_DESIGN_KEYS]
        for key in data:
            if key not in known:
                raise InputError(f"{self._source}: unknown key {key!r}. {suggest(key, known)}")
        for table in ("sweep", "draw"):  # an unquoted dotted key is a nested table to TOML
            if isinstance(data.setdefault(table, {}), dict):
                data[table] = dict(keys.leaves(data[table]))
        design = {key: copy.copy(data[key]) for key in _DESIGN_KEYS if key in data}
        if isinstance(design["draw"], dict) and design["draw"]:
            if "runs" not in design["draw"]:
                raise InputError(f"{self._source}: draw.runs: is required: how many runs to draw.")
            design["draws"] = design["draw"].pop("runs")
        self._data, self._design = data, validated(Design, design, self._source)
        self._trials = list(self._expand())
        self.__dict__.pop("_fingerprints", None)

    def _expand(self) -> Iterator[Trial]:
        design = self._design
        sweep = dict(design.sweep)
        if design.scenarios and "scenario" not in {*sweep, *design.draw}:
            sweep = {"scenario": list(design.scenarios), **sweep}
        for key, options in {**sweep, "seeds": design.seeds}.items():
            if len({keys.label(option) for option in options}) < len(options):
                raise InputError(f"{self._source}: {key}: a value is listed twice.")
            if key in design.draw:
                raise InputError(f"{self._source}: {key} is both swept and drawn. Choose one.")
        controls = ["none", *(name for name, on in design.controls if on)]
        runs = math.prod(map(len, [*sweep.values(), controls, design.seeds])) * design.draws
        if runs > RUN_LIMIT:
            raise InputError(f"{self._source} asks for {runs:,} runs; the limit is {RUN_LIMIT:,}.")
        for combination in itertools.product(*sweep.values()):
            swept = dict(zip(sweep, combination, strict=True))
            for draw in range(design.draws):
                values = swept | self._drawn(draw)
                settings = self._settings(values)
                for control, seed in itertools.product(controls, design.seeds):
                    named = swept if control == "none" else swept | {"control": control}
                    condition = ", ".join(f"{k}={keys.label(v)}" for k, v in named.items())
                    seed = draw + _SEEDS_APART * seed if design.draw else seed
                    yield Trial(settings, seed, values, condition or "all", control)

    def _drawn(self, draw: int) -> dict[str, Any]:
        values = {}
        for key, spec in self._design.draw.items():
            draws = chance.uniform(chance.stream(draw, "draw", key), 2)
            options = spec.choices or spec.range or []
            value = options[chance.choose(draws, len(options), spec.probabilities)[0]]
            if spec.range:
                value = round(value[0] + (value[1] - value[0]) * float(draws[1]), 6)
                value = round(value) if key.endswith(("count", "rounds", "words")) else value
            values[key] = value
        return values

    def _settings(self, values: Mapping[str, Any]) -> Settings:
        data = copy.deepcopy({k: v for k, v in self._data.items() if k not in _DESIGN_KEYS})
        changes = dict(values)
        if (scenario := changes.pop("scenario", None)) is not None:
            require(str(scenario), self._design.scenarios, f"{self._source}: scenario", "scenario")
            changes = dict(keys.leaves(self._design.scenarios[str(scenario)])) | changes
        for key, value in changes.items():
            if keys.split(key)[0] in (*_DESIGN_KEYS, "limits", "endpoints", "models"):
                raise InputError(
                    f"{self._source}: {key} holds for the whole study and cannot vary."
                )
            keys.assign(data, key, copy.deepcopy(value))
        settings = validated(Settings, data, self._source)
        check_settings(settings, self._source)
        return settings

    @property
    def _folder(self) -> Path:
        """Where results go by default. A rehearsal does not take the real study's place."""
        kinds = {trial.settings.channel.kind for trial in self._trials}
        rehearsal = kinds.pop() if len(kinds) == 1 and kinds != {"language"} else None
        return Path("results", f"{self._name}-{rehearsal}" if rehearsal else self._name)

    def _path(self, name: str) -> Path:
        return self._base / Path(name.replace("\\", "/")).expanduser()

    @cached_property
    def _fingerprints(self) -> dict[str, str]:
        """A digest of every file that the study reads, by key and name."""
        named = set()
        for trial in self._trials:
            s = trial.settings
            named |= {("network.file", s.network.file), ("network.nodes", s.network.nodes)}
            named |= {("agents", s.agents), ("channel.profile", s.channel.profile)}
            named.add(("channel.calibration", s.channel.calibration))
        digests = {}
        for key, name in named:
            if name == GRAPH and (graph := self._graph):
                arrays = (graph.sources, graph.targets, graph.weights)
                parts = [repr((graph.ids, graph.directed)).encode()]
                parts += [array.tobytes() for array in arrays if array is not None]
                digests[f"{key} ({name})"] = hashlib.sha256(b"".join(parts)).hexdigest()
            elif name and self._path(name).is_file():
                with self._path(name).open("rb") as file:
                    digests[f"{key} ({name})"] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests


def bundled() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUNDLED.glob("*.toml"))}


def locate(source: str | PathLike[str]) -> Path:
    path = Path(source)
    if path.is_file() or (path.suffix and str(source) not in bundled()):
        return path
    require(str(source), bundled(), "STUDY", "file or bundled study")
    return bundled()[str(source)]


def _parse(path: Path) -> dict[str, Any]:
    text = read_text(path, STUDY_LIMIT)
    for attempt in (text, _retyped(text)):
        try:
            data = tomllib.loads(attempt)
        except RecursionError:
            raise too_deep(path) from None
        except ValueError as error:
            problem = str(error)
        else:
            check_nesting(data, path)
            return json.loads(json.dumps(data, default=str))
    raise InputError(f"{path} is not valid TOML: {problem}.")


def _retyped(text: str) -> str:
    """Straighten a word processor's quotation marks, in a file that is not valid as it stands."""
    return re.sub(r'(?m)^[^"\n]*$', lambda line: re.sub("[“”]", '"', line[0]), text)
