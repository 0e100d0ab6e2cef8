"""The journal of a results folder, which stores a study, its runs and every round."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io.write import write_file
from swaylab.llm.speech.correction import Profile, Sampled, parse_saved, serialise
from swaylab.numerics.network import Network
from swaylab.runner.store.codec import Record, pack, unpack
from swaylab.runner.store.database import (
    TEMPLATES,
    About,
    AuditTerms,
    Database,
    ForkTerms,
    ImportTerms,
    KeptAnalysis,
    MadeBy,
    ModelRecord,
    Sitting,
    Stored,
    how_to_fork,
)
from swaylab.runner.store.migrate import migrate
from swaylab.sim.log import RoundRecord
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Phase, Run
from swaylab.spec.registry import STORED
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import Origin, RunSpec


class StoredPhase(NamedTuple):
    """A StoredPhase holds a first round, and the digests of the set-up from that round on."""

    start: int
    settings: str
    network: str
    agents: str


@dataclass(frozen=True, kw_only=True)
class Entry(RunSpec):
    """An Entry is a run as the journal lists it, without the run's arrays."""

    run: int
    key: str  # what it is known by when a study is run again
    phases: list[StoredPhase]  # empty until it starts
    status: str  # pending, running or done


class Journal(Database):
    """A Journal is a results folder's record. Its metadata is read and written as attributes."""

    about = Stored[About]("study", About, {})
    fork = Stored[ForkTerms | None]("fork", ForkTerms | None)
    imported = Stored[ImportTerms | None]("import", ImportTerms | None)
    audit = Stored[AuditTerms | None]("audit", AuditTerms | None)
    models = Stored[list[ModelRecord]]("models", list[ModelRecord], [])
    sittings = Stored[list[Sitting]]("sittings", list[Sitting], [])
    own_analyses = Stored[dict[str, KeptAnalysis]]("analyses", dict[str, KeptAnalysis], {})
    # The digests of its audits and pools; of each one by condition; and of input files by name.
    profiles = Stored[list[str]]("profiles", list[str], [])
    _sampled = Stored[dict[str, str]]("sampled", dict[str, str], {})
    inputs = Stored[dict[str, str]]("inputs", dict[str, str], {})
    # The models that read by entailment, and so take no prompt.
    entailing = Stored[list[str]]("entailing", list[str], [])
    # Agents' prompts and questions that have been sent, each as its key and its template.
    templates = Stored[list[tuple[str, str]]](TEMPLATES, list[tuple[str, str]], [])
    # The rules that its runs were played under, and that have since changed.
    superseded = Stored[list[str]]("superseded", list[str], [])
    # Whether an earlier release read LLM agents' first and final opinions from within meetings.
    ends_read_in_meetings = Stored[bool]("ends_read_in_meetings", bool, False)
    # Whether its runs began under release 0.3's reader of arguments, and so go on with that reader.
    former_reader = Stored[bool]("former_reader", bool, False)

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        super().__init__(folder, write=write)
        self._settings = lru_cache(maxsize=None)(self._read_settings)
        self.profile = lru_cache(maxsize=4)(self._read_profile)
        self._record = lru_cache(maxsize=4)(self._read_record)
        try:
            migrate(self)
        except BaseException:
            self.close()
            raise

    def describe(self, made_by: MadeBy, origin: Origin, **more: Any) -> None:
        """Say which job made this folder, and from what. `more` are further fields of `About`."""
        self.about = About(origin=made_by, name=origin.name, base=str(origin.base), **more)

    def keep_profile(self, profile: Profile) -> str:
        """Store an audit or a pool, with a copy beside the journal for other studies to use."""
        data = serialise(profile)
        digest = self.put(data)
        self.profiles = list(dict.fromkeys([*self.profiles, digest]))
        number = self.profiles.index(digest) + 1
        write_file(self.folder / (f"profile-{number}.json" if number > 1 else "profile.json"), data)
        return digest

    def sampled(self, run_spec: RunSpec) -> Sampled | None:
        """Return the audit or pool that other seeds of a run's condition have used."""
        digest = self._sampled.get(run_spec.variant)
        return Sampled(self.profile(digest), digest) if digest else None

    def note_sampled(self, entry: Entry, digest: str) -> None:
        """Have the other seeds of a run's condition use this audit or pool."""
        with self.transaction():
            self._sampled |= {entry.variant: digest}

    def _read_profile(self, digest: str) -> Profile:
        return parse_saved(Profile, self.blob(digest), self.folder)

    def _put_settings(self, settings: Settings) -> str:
        return self.put(json.dumps(settings.model_dump()).encode())

    def _read_settings(self, digest: str) -> Settings:
        return Settings.model_validate(json.loads(self.blob(digest)), context=STORED)

    def _read_record(self, kind: type[Record], digest: str) -> Any:
        return unpack(kind, self.blob(digest))

    def enter(self, run: int, key: str, run_spec: RunSpec) -> None:
        """List a run, or bring its settings up to date. More rounds reopen a finished run."""
        settings = run_spec.settings
        row = [
            run,
            key,
            run_spec.condition,
            run_spec.seed,
            run_spec.control,
            json.dumps(run_spec.values),
        ]
        self.execute(
            """INSERT INTO runs VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, '[]', 'pending', ?9)
            ON CONFLICT (run) DO UPDATE SET settings = ?7, condition = ?3, swept = ?9,
                status = CASE
                WHEN status = 'done' AND (SELECT max(round) FROM rounds WHERE run = ?1) < ?8
                THEN 'running' ELSE status END""",
            [*row, self._put_settings(settings), settings.rounds, json.dumps(dict(run_spec.swept))],
        )

    def start(self, run: Run) -> None:
        """Store a run's networks and agents."""
        with self.transaction(synced=False):
            phases = [
                StoredPhase(
                    start,
                    self._put_settings(settings),
                    self.put(pack(network)),
                    self.put(pack(agents)),
                )
                for start, settings, network, agents in run.phases
            ]
            update = "UPDATE runs SET phases = ?, status = 'running' WHERE run = ?"
            self.execute(update, [json.dumps(phases), run.id])

    def add_rounds(self, run: int, rounds: Iterable[tuple[int, bytes]], done: bool) -> None:
        """Store packed rounds by number. With `done`, they are the run's last.

        It waits for no disk, since a round can be played again from its stored calls.
        """
        with self.transaction(synced=False):
            for number, data in rounds:
                self.execute("REPLACE INTO rounds VALUES (?, ?, ?)", [run, number, data])
            if done:
                self.execute("UPDATE runs SET status = 'done' WHERE run = ?", [run])

    def entries(self, run: int | None = None) -> list[Entry]:
        """Return the entry of every run, or of one run."""
        if run is None:
            rows = self.query("SELECT * FROM runs ORDER BY run")
        else:
            rows = self.query("SELECT * FROM runs WHERE run = ?", [run])
        if run is not None and not rows:
            low, high = self.query("SELECT min(run), max(run) FROM runs")[0]
            held = "it holds none" if low is None else f"its runs are {low} to {high}"
            raise InputError(f"{self.folder} has no run {run}; {held}.")
        return [
            Entry(
                **{key: row[key] for key in ("run", "condition", "seed", "control")},
                key=row["identity"],
                values=json.loads(row["values"]),
                swept=json.loads(row["swept"]),
                settings=self._settings(row["settings"]),
                phases=[StoredPhase(*phase) for phase in json.loads(row["phases"])],
                status=row["status"],
            )
            for row in rows
        ]

    def digest_of_runs(self) -> str:
        """Return a digest that changes whenever any run's settings, network or agents do."""
        (listed,) = self.query("SELECT group_concat(settings || phases) FROM runs")[0]
        return hashlib.sha256((listed or "").encode()).hexdigest()

    def earlier(self, entry: Entry) -> list[tuple[int, Settings]]:
        """Return the settings of each earlier phase of a forked run, with the round it ended in."""
        return [(b.start, self._settings(a.settings)) for a, b in pairwise(entry.phases)]

    def load(self, entry: Entry) -> Run:
        """Return a run that has started, with its network and agents."""
        phases = [
            Phase(start, self._settings(s), self._record(Network, n), self._record(Agents, a))
            for start, s, n, a in entry.phases
        ]
        phases[-1] = phases[-1]._replace(settings=entry.settings)
        return Run(entry.run, entry.stream_seed, entry.control, phases)

    def played(self, run: int) -> int:
        """Return how many of a run's rounds are stored, counting round 0."""
        return int(self.query("SELECT count(*) FROM rounds WHERE run = ?", [run])[0][0])

    def round(self, run: int, number: int) -> RoundRecord:
        """Return the record of one round of a run."""
        rows = self.query("SELECT data FROM rounds WHERE run = ? AND round = ?", [run, number])
        return unpack(RoundRecord, rows[0][0])

    def is_blank(self) -> bool:
        """Return whether nothing would be lost if another study took the folder over."""
        return not self.query(
            """SELECT 1 FROM rounds UNION ALL
            SELECT 1 FROM calls
            WHERE (finish IS NOT NULL OR status = 'batched') AND purpose != 'probe' LIMIT 1"""
        )

    def forget_trials(self, role: str, model: str) -> None:
        """Forget a model's failed trials in a role, so that the next start tries them again."""
        self.execute(
            "UPDATE calls SET key = NULL WHERE purpose = 'probe' AND role = ? AND model = ?",
            [role, model],
        )

    def forget_runs(self) -> None:
        """Make way for another study. The calls stay."""
        with self.transaction():
            self.execute("DELETE FROM runs")
            self.execute("DELETE FROM meta")

    def check_continues(self) -> None:
        """Refuse to add rounds to runs that were played under a rule which has since changed."""
        rules = self.superseded
        if rules:
            raise InputError(
                f"{self.folder} was played under a rule that has changed ({'; '.join(rules)}). "
                f"It stays as it is. {how_to_fork(self.folder)}"
            )
