"""Bringing a journal in an earlier format up to the present one, as it is opened.

A writer migrates the file. A reader migrates temporary copies of its tables, and leaves it alone.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from swaylab.llm.speech.agent_prompts import Situation, templates_for
from swaylab.numerics.network import Network
from swaylab.runner.store.codec import assemble, decode, pack, unpack
from swaylab.runner.store.database import FORMAT, TEMPLATES, Database
from swaylab.sim.log import RoundRecord
from swaylab.sim.population.roster import Agents
from swaylab.spec.keys import label
from swaylab.spec.registry import STORED
from swaylab.spec.resolve import fill
from swaylab.spec.schema import DEFAULT_OPINION, Imported, Settings
from swaylab.spec.study_spec import BEFORE_THE_FORK

StoredKeys = dict[str, Any]

# What a study that stated nothing got in formats 1 and 2.
_DEFAULTS = {
    "seeds": 1,
    "channel.correction": "none",
    "channel.per_stance": 40,
    "channel.redrafts": 0,
    "belief.forgetting": "utterance",
    "network.shuffle": False,
    "context.weighted": True,
    "context.names": False,
    "context.shuffle": False,
    "groups.*.opinion": DEFAULT_OPINION,
    "groups.*.confederate": False,
    "agents.keep": ["*"],
    "tolerance": 0.0,
}
# Every intervention had every kind's keys, with these values where it did not use them.
_UNUSED = {"weight": 1.0, "add": [], "cut": []}
_ENTAILING = """SELECT DISTINCT model FROM calls WHERE reply LIKE '[{"characters"%'"""
_SETTINGS_AND_AGENTS = "SELECT settings, max(json_extract(phases, '$[0][3]')) FROM runs GROUP BY 1"
# SQLite looks a name up among the temporary tables first.
_COPIES = (
    "CREATE TEMP TABLE meta (key TEXT PRIMARY KEY, value TEXT)",
    "INSERT INTO meta SELECT * FROM main.meta",
    "CREATE TEMP TABLE runs AS SELECT * FROM main.runs",
    "CREATE INDEX temp.runs_by_number ON runs (run)",
    "CREATE TEMP TABLE added (digest TEXT, part INTEGER, data BLOB, PRIMARY KEY (digest, part))",
    "CREATE TEMP VIEW blobs AS SELECT * FROM main.blobs UNION ALL SELECT * FROM added",
    """CREATE TEMP TRIGGER adding INSTEAD OF INSERT ON blobs
    BEGIN INSERT INTO added VALUES (new.digest, new.part, new.data); END""",
)


def migrate(database: Database) -> None:
    """Do nothing to a journal in the present format."""
    if database.format == FORMAT:
        return
    for statement in () if database.writing else _COPIES:
        database.execute(statement)
    with database.transaction():
        if database.format < 3:
            _update_to_format_3(database)
        database.set("ends_read_in_meetings", _ends_were_read_in_meetings(database))
        database.set("former_reader", True)
        if database.writing:
            database.execute(f"PRAGMA user_version = {FORMAT}")


def _ends_were_read_in_meetings(database: Database) -> bool:
    """Return whether LLM agents' first and final opinions came from messages within meetings."""
    for data, agents in _started_settings(database):
        asked = any(question["opinion"] for question in data.get("questions", {}).values())
        met = "meetings" in data.get("exposures", data) and not (asked or data.get("imported"))
        if met and data["channel"]["kind"] == "language" and "context" in agents.minds:
            return True
    return False


def _started_settings(database: Database) -> Iterator[tuple[StoredKeys, Agents]]:
    """Yield each set of settings under which a run has started, with the agents of one such run."""
    for digest, agents in database.query(_SETTINGS_AND_AGENTS):
        if agents:
            yield json.loads(database.blob(digest)), unpack(Agents, database.blob(agents))


def _update_to_format_3(database: Database) -> None:
    _update_study(database)
    _update_runs(database)
    _update_fork(database)
    _name_swept_keys(database)
    database.set("entailing", [model for (model,) in database.query(_ENTAILING)])
    database.set("superseded", sorted(set(_superseded(database))))
    _rescale_weights(database)
    database.set(TEMPLATES, sorted(set(_templates(database))))
    database.set("sampled", dict(_sampled(database)))


def _update_study(database: Database) -> None:
    study = database.get("study")
    if study:
        # `agents = FILE` becomes a table, so that it can hold `keep`.
        files = {k.replace("agents (", "agents.file ("): v for k, v in study["files"].items()}
        database.set("study", study | {"files": files, "defaults": _DEFAULTS})


def _update_runs(database: Database) -> None:
    updated: dict[str, str] = {}

    def settings(digest: str) -> str:
        if digest not in updated:
            data = _settings(json.loads(database.blob(digest)), database.format)
            updated[digest] = database.put(json.dumps(data).encode())
        return updated[digest]

    def agents(digest: str) -> str:
        if digest not in updated and database.format == 1:
            updated[digest] = database.put(pack(_agents(decode(database.blob(digest)))))
        return updated.get(digest, digest)

    for run, last, phases in database.query("SELECT run, settings, phases FROM runs"):
        phases = [[start, settings(s), net, agents(a)] for start, s, net, a in json.loads(phases)]
        update = "UPDATE runs SET settings = ?, phases = ? WHERE run = ?"
        database.execute(update, [settings(last), json.dumps(phases), run])


def _settings(data: StoredKeys, version: int) -> StoredKeys:
    fill(data, _DEFAULTS)
    for group in data["groups"].values() if version == 1 else ():
        if group["mind"] == "context":
            del group["kappa"]
    for act in data["interventions"].values():
        for key in _UNUSED:
            if act[key] == _UNUSED[key] and (key, act["kind"]) != ("weight", "discredit"):
                del act[key]
    judge = data["channel"]["judge"]
    if list(data["groups"]) == ["imported"] and judge is not None:
        data["imported"] = Imported.SCORES if judge == "the imported table" else Imported.TEXTS
    return data


def _name_swept_keys(database: Database) -> None:
    """Store which keys of each run were swept. Earlier formats said so only in a run's label."""
    database.execute("ALTER TABLE runs ADD COLUMN swept TEXT")
    for run, condition, values in database.query('SELECT run, condition, "values" FROM runs'):
        swept = {
            key: label(value)
            for key, value in json.loads(values).items()
            if f", {key.removesuffix(BEFORE_THE_FORK)}=" in f", {condition}"
        }
        database.execute("UPDATE runs SET swept = ? WHERE run = ?", [json.dumps(swept), run])


def _agents(values: StoredKeys) -> Agents:
    """Convert format 1's agents, which kept two traits as fields and gave every agent a κ."""
    believes = np.array([kind["mind"] == "belief" for kind in values["kinds"]])[values["kind"]]
    kappa = values.pop("kappa")
    values["traits.kappa"] = np.where(believes, kappa, np.nan)
    values["traits.self_weight"] = np.tile(values.pop("self_weight"), (len(kappa), 1))
    return assemble(Agents, values)


def _update_fork(database: Database) -> None:
    """Convert a fork of format 1, which kept only the mean opinions of its original."""
    terms = database.get("fork")
    if not terms or "outcomes" in terms:
        return
    runs = database.query(
        "SELECT run, settings, (SELECT count(*) FROM rounds WHERE run = runs.run) FROM runs"
    )
    last = min(min(len(terms["original"][str(run)]), played) for run, _, played in runs) - 1
    rows = []
    for run, digest, _ in runs:
        data = json.loads(database.blob(digest))
        topics = [each["name"] for each in data["topics"] if data["topic"] in (None, each["name"])]
        for topic, mean in zip(topics, terms["original"][str(run)][last], strict=True):
            rows.append([run, topic, None, {"final_mean": mean}])
    terms["source"] = database.get("study")["name"].removesuffix("-fork")
    database.set("fork", terms | {"outcomes": {"round": last, "rows": rows}})


def _rescale_weights(database: Database) -> None:
    """Store edge weights in the units in which format 1 showed them beside a broadcaster.

    Those units are each listener's mean weight. Rescaling changes no opinion, unless an
    intervention adds edges in the network's own units, so such a network is left as it is.
    """
    if database.format > 1 and not database.get("counted"):
        return
    for run, stored in database.query("SELECT run, phases FROM runs"):
        phases = json.loads(stored)
        every = (json.loads(database.blob(settings))["interventions"] for _, settings, *_ in phases)
        acts = [act for each in every for act in each.values()]
        if any(act.get("add") for act in acts) or all(act["kind"] != "broadcast" for act in acts):
            continue
        for phase in phases:
            network = unpack(Network, database.blob(phase[2]))
            phase[2] = database.put(pack(replace(network, weights=network.hearing.weights)))
        database.execute("UPDATE runs SET phases = ? WHERE run = ?", [json.dumps(phases), run])


def _templates(database: Database) -> Iterator[tuple[str, str]]:
    """Yield the templates that LLM agents were sent: one opening and one revision."""
    for data, agents in _started_settings(database):
        spoken = data["channel"]["kind"] == "language" and not data.get("imported")
        if spoken and "context" in agents.minds:
            settings = Settings.model_validate(data, context=STORED)
            plain = Situation(has_view=True, memory=1, weighted=True, meets=False)
            templates = templates_for(settings, "", settings.discussed[0], plain)
            yield from (each[:2] for each in (templates.opening, templates.revision))


def _superseded(database: Database) -> Iterator[str]:
    """Yield the rules that the runs were played under, and that have since changed."""
    if database.get("counted"):
        yield "a broadcaster changed other agents' draws"
    for digest, stored in database.query(_SETTINGS_AND_AGENTS):
        data = json.loads(database.blob(digest))
        channel = data["channel"]
        groups = data["groups"].values()
        if channel["correction"] == "feedback" and channel["kind"] != "exact":
            yield "the feedback correction pulled extreme views inwards"
        if data["network"]["shuffle"] and data["agents"]:
            yield "shuffling parted ids from their answers"
        if data["network"]["shuffle"] and any(_ranges(g, data) > 1 for g in groups):
            yield "shuffling kept a group's ranges in step"
        debunks = any(act["kind"] == "debunk" for act in data["interventions"].values())
        if debunks and channel["kind"] == "language":
            yield "a debunked speaker could pass its argument on"
        if stored and any(topic.get("options") for topic in data["topics"]):
            agents = unpack(Agents, database.blob(stored))
            if (agents.prior[:, agents.having("mind", "arguments")] == 1).any():
                yield "an argument agent that was given an option's name could not move"


def _ranges(group: StoredKeys, data: StoredKeys) -> int:
    """Return how many of a group's values are spread over a range, counting each topic's."""
    found = 0
    for value in group.values():
        if isinstance(value, list):
            found += 1 if data["topic"] else len(data["topics"])
        elif isinstance(value, dict) and "choices" not in value:
            found += sum(isinstance(each, list) for each in value.values())
    return found


def _sampled(database: Database) -> Iterator[tuple[str, str]]:
    """Yield each condition's audit or pool: the one that its rounds name, or the only one."""
    profiles = database.get("profiles", [])
    query = """SELECT identity, (SELECT data FROM rounds WHERE run = runs.run
        AND round = json_extract(phases, '$[#-1][0]')) FROM runs WHERE phases != '[]'"""
    for identity, data in database.query(query) if profiles else ():
        if data and (
            digest := unpack(RoundRecord, data).messages.pool
            or (len(profiles) == 1 and profiles[0])
        ):
            values, control, _ = json.loads(identity)
            yield json.dumps([values, control, 0], sort_keys=True), digest
