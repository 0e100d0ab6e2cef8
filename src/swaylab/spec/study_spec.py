"""A study's keys, files and runs, and which changes to a study may extend its results folder."""

import copy
import hashlib
import itertools
import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io.graphs.formats import from_networkx
from swaylab.io.graphs.records import Records
from swaylab.io.tasks.read import Task
from swaylab.io.text import check_nesting, read_text
from swaylab.numerics import rng
from swaylab.spec import keys, resolve
from swaylab.spec.checks import validated, with_survey_keys
from swaylab.spec.file import BUNDLED, explained_in_full, locate, parse
from swaylab.spec.keys import name_of, short_labels, value_of
from swaylab.spec.languages import phrasebook_for
from swaylab.spec.model_schema import BOOKKEEPING, TIER_FIELDS, ChannelSpec
from swaylab.spec.registry import EXPOSURES, WORLDS
from swaylab.spec.resolve import confederated, default_seeds, fill, seated
from swaylab.spec.schema import OF_IMPORTS, RUN_LIMIT, Design, Settings, unknown_key
from swaylab.spec.tasks import TASK, add_briefing, read_tasks, topic_of
from swaylab.wording import either, option

GRAPH = "<networkx>"  # stands in `network.file` for a graph given from Python
FILE_KEYS = (
    *("network.file", "network.nodes", "agents", "agents.file", "arguments"),
    *("channel.profile", "channel.calibration"),
)
SEEDS_APART = 1_000_000  # a drawn run's seed is its draw's number, plus this times its seed

BEFORE_THE_FORK = " before the fork"  # ends the name under which a swept key keeps its old value
StudySource = str | PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class RunSpec:
    """A RunSpec is one run that a study asks for."""

    settings: Settings
    seed: int
    values: dict[str, Any]  # the value of each swept and drawn key
    condition: str
    control: str = "none"
    # The keys that set the run's condition apart, each with a short label of its value.
    swept: Mapping[str, str] = field(default_factory=dict)

    @property
    def task(self) -> str | None:
        """Return the id of the run's task, or None if the study has no [tasks]."""
        return self.values.get(TASK)

    @property
    def stream_seed(self) -> int:
        """Return the seed of the run's draws. Tasks are replicates, so no two tasks share draws."""
        if self.task is None:
            return self.seed
        return int(rng.stream(self.seed, TASK, self.task)) % 2**40

    @property
    def identity(self) -> str:
        """Return the text by which this run is recognised when its study is run again."""
        values = {key: keys.label(value) for key, value in self.values.items()}
        return json.dumps([values, self.control, self.seed], sort_keys=True)

    @property
    def variant(self) -> str:
        """Return a text that is equal for runs that differ only by their seed."""
        return replace(self, seed=0).identity


@dataclass(frozen=True, eq=False)
class Origin:
    """An Origin says where a study came from, and so where to find the files that it names."""

    name: str
    source: str  # how messages refer to it
    base: Path
    graph: Records | None = None

    def path(self, name: str) -> Path:
        """Return the path of a file that the study names."""
        return self.base / Path(name.replace("\\", "/")).expanduser()

    def fingerprints(self, every: Iterable[Settings]) -> dict[str, str]:
        """Return a digest of every file that these settings name, by its key and its name."""
        named = set()
        every = list(every)
        for settings in every:
            data = settings.model_dump(include={key.partition(".")[0] for key in FILE_KEYS})
            values = ((key, keys.look_up(data, key)) for key in FILE_KEYS)
            named |= {(key, name) for key, name in values if isinstance(name, str)}
        digests = {}
        for key, name in named:
            if name == GRAPH and (graph := self.graph):
                arrays = (graph.sources, graph.targets, graph.weights)
                parts = [repr((graph.ids, graph.directed)).encode()]
                if any(each.survey and each.survey.from_network for each in every):
                    parts.append(repr(graph.attributes).encode())
                parts += [array.tobytes() for array in arrays if array is not None]
                digests[f"{key} ({name})"] = hashlib.sha256(b"".join(parts)).hexdigest()
            elif name and self.path(name).is_file():
                with self.path(name).open("rb") as file:
                    digests[f"{key} ({name})"] = hashlib.file_digest(file, "sha256").hexdigest()
        return digests


class _Variant(NamedTuple):
    """A _Variant is one combination of swept and drawn values, with its settings."""

    settings: Settings
    swept: dict[str, str]
    values: dict[str, Any]
    draw: int


@dataclass(eq=False)
class StudySpec:
    """A StudySpec holds a study's checked keys, and every run that they ask for."""

    origin: Origin
    data: dict[str, Any]
    key_warnings: list[str] = field(default_factory=list)  # such as what a set key overrode
    defaults: Mapping[str, Any] = field(default_factory=dict)  # those that its folder began with

    def __post_init__(self) -> None:
        self.design = _design(self.data, self.origin.source)
        self._task_notes = list[str]()
        variants = list(self._variants())
        # A changed copy inherits only the key warnings, since it may read another file of tasks.
        self.warnings = [*self.key_warnings, *self._task_notes]
        stated = [variant.settings for variant in variants]
        swept = [variant.swept for variant in variants]
        stated = with_survey_keys(stated, swept, self.design, self.origin.source)
        self.settings = confederated(seated(stated))
        self.defaults = {"seeds": default_seeds(self.design, self.settings), **self.defaults}
        if "seeds" not in self.data:
            seeds = list(range(self.defaults["seeds"]))
            self.design = self.design.model_copy(update={"seeds": seeds})
            self._check_size(len(variants))
        self.run_specs = [
            run_spec
            for variant, settings in zip(variants, self.settings, strict=True)
            for run_spec in self._runs_of(variant._replace(settings=settings))
        ]

    @classmethod
    def of(
        cls, source: StudySource, changes: Mapping[str, Any] | None = None, small: bool = False
    ) -> "StudySpec":
        """Return a checked study. Changes apply before any file that the study names is read.

        Args:
            source: A study file, a bundled study's name, or a mapping of keys.
            changes: Values by dotted key, as for `set`.
            small: Whether to apply the study's [small] table, before the changes.
        """
        notes = list[str]()
        path = None
        if isinstance(source, Mapping):
            origin, data = _without_graph(Origin("study", "The study", Path.cwd()), source)
        elif isinstance(source, str | PathLike):
            path = locate(source)
            base = Path.cwd() if path.parent == BUNDLED else path.resolve().parent
            origin, data = Origin(path.stem, str(source), base), parse(path, notes)
        else:
            raise InputError(
                "A study is a file, a bundled study's name or a mapping of keys, "
                f"not {type(source).__name__}."
            )
        try:
            return cls._changed(origin, data, notes, changes or {}, small)
        except InputError as error:
            if path is None:
                raise
            failure = error
        if changes or small:  # only a fault of the study file itself is given a line number
            try:
                cls(origin, copy.deepcopy(data))
            except InputError as error:
                if str(error) != str(failure):
                    raise failure from None
            else:
                raise failure
        check = partial(cls, origin)
        raise explained_in_full(failure, data, read_text(path), origin.source, check)

    @classmethod
    def _changed(
        cls,
        origin: Origin,
        data: dict[str, Any],
        warnings: list[str],
        changes: Mapping[str, Any],
        small: bool,
    ) -> "StudySpec":
        if not isinstance(changes, Mapping):
            raise InputError('Give the changes as a mapping, such as {"rounds": 10}.')
        data = copy.deepcopy(data)
        design = _design(data, origin.source)
        if small:
            if not design.small:
                raise InputError(
                    f"{origin.source} has no [small] table. Shrink it with "
                    f"{either('--set', 'Study.set')} instead."
                )
            # [small] is part of the study, so the study's scenarios still hold over it.
            resolve.override(data, design.small, over_scenarios=False)
            origin = replace(origin, name=f"{origin.name}-small")
        origin, changes = _without_graph(origin, changes)
        return cls(origin, data, warnings + resolve.override(data, changes))

    def set(self, changes: Mapping[str, Any]) -> "StudySpec":
        """Return a copy with keys changed, so that the new values hold in every run."""
        return self._changed(self.origin, self.data, self.key_warnings, changes, small=False)

    def small(self) -> "StudySpec":
        """Return a copy with the keys of the study's [small] table."""
        return self._changed(self.origin, self.data, self.key_warnings, {}, small=True)

    def keeping(self, kept: Mapping[str, Any]) -> "StudySpec":
        """Return this study under the defaults with which a results folder began."""
        return self if kept.items() <= self.defaults.items() else replace(self, defaults=kept)

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Return a digest of every file that the study names."""
        return self.origin.fingerprints(self.settings)

    @property
    def folder(self) -> Path:
        """Return the default results folder. A dry run does not take the real study's folder."""
        name = self.origin.name
        kinds = {settings.channel.kind for settings in self.settings}
        dry_run = len(kinds) == 1 and kinds != {ChannelSpec.model_fields["kind"].default}
        return Path("results", f"{name}-{kinds.pop()}" if dry_run else name)

    def _swept(self) -> dict[str, list[Any]]:
        """Return the values of each key that sets conditions apart."""
        design = self.design
        source = self.origin.source
        twice = sorted(design.robustness.keys() & design.sweep.keys())
        if twice:
            raise InputError(f"{source}: {twice[0]} is in both [sweep] and [robustness].")
        sweep = design.sweep | design.robustness
        if design.scenarios and "scenario" not in {*sweep, *design.draw}:
            sweep = {"scenario": list(design.scenarios), **sweep}
        for key, options in {**sweep, "seeds": design.seeds}.items():
            if len({keys.label(name_of(option)) for option in options}) < len(options):
                raise InputError(f"{source}: {key}: a value is listed twice.")
            if key in design.draw:
                raise InputError(f"{source}: {key} is both swept and drawn. Choose one.")
        return sweep

    def _tasks(self) -> Sequence[Task | None]:
        spec = self.design.tasks
        if spec is None:
            return [None]
        if self.data.get("topics"):
            raise InputError(f"{self.origin.source}: give either [[topics]] or [tasks].")
        path = self.origin.path(spec.file)
        for bundled in (BUNDLED / f"{spec.file}.{suffix}" for suffix in ("csv", "json")):
            if not path.exists() and bundled.is_file():
                return read_tasks(bundled, spec, self.data)[0]
        tasks, self._task_notes = read_tasks(path, spec, self.data)
        return tasks

    def _variants(self) -> Iterator[_Variant]:
        design = self.design
        sweep = self._swept()
        tasks = self._tasks()
        short = {key: short_labels(options) for key, options in sweep.items()}
        self._check_size(math.prod(map(len, sweep.values())) * design.draws * len(tasks))
        for combination in itertools.product(*sweep.values()):
            options = dict(zip(sweep, combination, strict=True))
            labels = {key: keys.label(name_of(option)) for key, option in options.items()}
            labels = {key: short[key].get(text, text) for key, text in labels.items()}
            for task, draw in itertools.product(tasks, range(design.draws)):
                chosen = options | _drawn(design, draw)
                values = {key: name_of(option) for key, option in chosen.items()}
                settings = self._settings(chosen, task)
                yield _Variant(settings, labels, values | ({TASK: task.id} if task else {}), draw)

    def _settings(self, chosen: Mapping[str, Any], task: Task | None) -> Settings:
        source = self.origin.source
        values = {key: value_of(option) for key, option in chosen.items()}
        data = self.data | ({"topics": [topic_of(task)]} if task else {})
        data = resolve.varied(data, self.design, values, source)
        fill(data, self.defaults)
        if task:
            add_briefing(data, task, source)
        if self.design.controls.informed and not (task and task.hidden):
            raise InputError(f"{source}: controls.informed needs tasks.deal, a column of facts.")
        settings = resolve.settings_of(Settings, data, {}, source, self.origin.path)
        if task and task.options:
            translated = settings.phrasebook.two_way_options(task.options)
            if translated != task.options:
                data["topics"] = [topic_of(task) | {"options": translated}]
                settings = resolve.settings_of(Settings, data, {}, source, self.origin.path)
        if self.design.controls.swapped and any(t.answered for t in settings.discussed):
            raise InputError(
                f"{source}: controls.swapped is for topics with two sides, not options or "
                "estimates."
            )
        return settings

    @property
    def _controls(self) -> list[str]:
        return ["none", *(name for name, on in self.design.controls if on)]

    def _controls_of(self, settings: Settings) -> list[str]:
        """Return the controls of one condition. A world has the random control by default."""
        if self.design.controls.random and not settings.world:
            raise InputError(
                f"{self.origin.source}: controls.random needs a world, such as [game]."
            )
        by_default = self.design.controls.random is None and settings.world
        return self._controls + ["random"] * bool(by_default)

    def _check_size(self, variants: int) -> None:
        runs = variants * len(self._controls) * len(self.design.seeds)
        if runs > RUN_LIMIT:
            raise InputError(
                f"{self.origin.source} asks for {runs:,} runs; the limit is {RUN_LIMIT:,}."
            )

    def _runs_of(self, variant: _Variant) -> Iterator[RunSpec]:
        drawn = bool(self.design.draw) or self.design.draws > 1
        controls = self._controls_of(variant.settings)
        for control, seed in itertools.product(controls, self.design.seeds):
            condition = condition_of(variant.swept, control)
            seed = variant.draw + SEEDS_APART * seed if drawn else seed
            settings = variant.settings.at_random() if control == "random" else variant.settings
            yield RunSpec(settings, seed, variant.values, condition, control, variant.swept)


def condition_of(levels: Mapping[str, Any], control: str) -> str:
    """Return a condition's label, from its swept values and its control. No code parses labels."""
    parts = []
    for key, value in levels.items():
        if key.endswith(BEFORE_THE_FORK):
            continue
        parts.append(f"{key}={keys.label(value)}")
        if key + BEFORE_THE_FORK in levels:
            parts[-1] += f" (was {keys.label(levels[key + BEFORE_THE_FORK])})"
    if control != "none":
        parts.append(f"control={control}")
    return ", ".join(parts) or "all"


def _without_graph(origin: Origin, given: Mapping[str, Any]) -> tuple[Origin, dict[str, Any]]:
    """Return the origin and the keys, with any NetworkX graph moved from the keys to the origin."""
    data = dict(given)
    if hasattr(data.get("network"), "is_directed"):
        origin = replace(origin, graph=from_networkx(data["network"]))
        data["network"] = {"file": GRAPH}
    return origin, plain(data, origin.source)


def plain(data: dict[str, Any], source: str) -> dict[str, Any]:
    """Return keys that were given from Python with only the types that a study file could hold."""

    def simplify(value: Any) -> Any:
        if isinstance(value, range):
            return list(value)
        return value.tolist() if hasattr(value, "tolist") else str(value)

    check_nesting(data, source)
    return json.loads(json.dumps(data, default=simplify))


def _design(data: dict[str, Any], source: str) -> Design:
    """Return the keys that make a study's many runs. Flatten the varied keys in place."""
    known = [*Settings.model_fields, *resolve.DESIGN_KEYS]
    for key in data:
        if key in OF_IMPORTS or (key not in (*known, *EXPOSURES, *WORLDS)):
            raise InputError(f"{source}: {unknown_key(key, data[key], known)}")
    for table in resolve.VARYING:  # an unquoted dotted key is a nested table to TOML
        if isinstance(data.setdefault(table, {}), dict):
            data[table] = dict(keys.leaves(data[table]))
    design = {key: copy.copy(data[key]) for key in resolve.DESIGN_KEYS if key in data}
    if isinstance(design["draw"], dict) and design["draw"]:
        if "runs" not in design["draw"]:
            raise InputError(f"{source}: draw.runs: is required: how many runs to draw.")
        design["draws"] = design["draw"].pop("runs")
    return validated(Design, design, source)


def _drawn(design: Design, draw: int) -> dict[str, Any]:
    """Return the value of each drawn key in the draw with this number."""
    values = {}
    for key, spec in design.draw.items():
        draws = rng.uniform(rng.stream(draw, "draw", key), 2)
        options = spec.choices or spec.range or []
        value = options[rng.choose(draws, len(options), spec.probabilities)[0]]
        if spec.range:
            value = round(value[0] + (value[1] - value[0]) * float(draws[1]), 6)
            value = round(value) if key.endswith(("count", "rounds", "words")) else value
        values[key] = value
    return values


_FREE = ("limits.", "endpoints.")
_FREE_OF_A_MODEL = (*BOOKKEEPING, *(f"extra_body.{field}" for field in TIER_FIELDS))
_FREE_ENDINGS = tuple(f".{key}" for key in _FREE_OF_A_MODEL)


def check_extends(
    study: StudySpec,
    stored: dict[str, dict[str, Any]],
    files: dict[str, str],
    design: dict[str, Any],
    folder: object,
) -> None:
    """Refuse a study unless every stored run, given by identity and settings, is still in it.

    `files` and `design` are those that the folder recorded.
    """

    def refuse(key: str, how: str) -> InputError:
        return InputError(
            f"{folder} holds results of a different study: {key} {how}. Only more seeds, tasks, "
            f"sweep values or rounds extend a folder. Choose a new one with {option('out')}."
        )

    key = rewritten(study.fingerprints, files)
    if key:
        raise refuse(key, "has different contents")
    run_specs = {run_spec.identity: run_spec for run_spec in study.run_specs}
    if set(stored) - set(run_specs):
        old = dict(keys.leaves(design))
        new = dict(keys.leaves(study.design.model_dump()))
        varied = ("seeds", "sweep", "robustness", "tasks", "draw", "controls", "scenarios")
        changed = [
            k for k in old | new if k.startswith(varied) and not _grew(old.get(k), new.get(k))
        ]
        raise refuse((changed or ["the list of runs"])[0].replace("draws", "draw.runs"), "changed")
    checked = set()
    for identity, settings in stored.items():
        pair = (id(settings), id(run_specs[identity].settings))
        if pair in checked:
            continue
        checked.add(pair)
        now = run_specs[identity].settings
        old = dict(keys.leaves(settings))
        new = dict(keys.leaves(now.model_dump()))
        for table in ("groups", "interventions"):  # their order numbers agents and speakers
            old[table] = list(settings[table])
            new[table] = list(getattr(now, table))
        for key in old | new:
            was, is_ = keys.label(old.get(key)), keys.label(new.get(key))
            free = (
                key.endswith(_FREE_ENDINGS) if key.startswith("models.") else key.startswith(_FREE)
            )
            if key.startswith("phrases.") and key not in old:
                # A phrase that the language lacked may be added, since no run can go on without it.
                free = not phrasebook_for(now.channel.language).alternatives(key.partition(".")[2])
            if was != is_ and not free and not (key == "rounds" and new[key] > old[key]):
                raise refuse(key, f"was {was[:80]} and is now {is_[:80]}")


def rewritten(now: dict[str, str], before: dict[str, str]) -> str | None:
    """Return the first file whose fingerprint has changed, or None."""
    return next((key for key, digest in now.items() if before.get(key, digest) != digest), None)


def _grew(old: Any, new: Any) -> bool:
    if isinstance(old, list) and isinstance(new, list):
        return set(map(keys.label, old)) <= set(map(keys.label, new))
    return old == new or (isinstance(old, int) and isinstance(new, int) and new > old)
