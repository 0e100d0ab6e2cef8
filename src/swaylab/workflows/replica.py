"""Writing a study whose agents behave as fitted, either as measured agents or as belief agents."""

import json
import re
from pathlib import Path
from typing import Any, cast

import numpy as np
import tomlkit

from swaylab.analysis.compare.people import names_of
from swaylab.analysis.findings import lineage
from swaylab.analysis.fitting.comparison import OpinionFit, kappa_of
from swaylab.analysis.fitting.folder import FolderFit
from swaylab.analysis.fitting.grouping import form_of, learner_of
from swaylab.analysis.fitting.learner import TooLittleData
from swaylab.analysis.fitting.solver import Believers, Solution
from swaylab.analysis.section import Section, joined
from swaylab.errors import InputError
from swaylab.io.write import write_file
from swaylab.runner.store.journal import Journal
from swaylab.sim.minds.measured import Measured
from swaylab.sim.population.survey import HELD_OUT
from swaylab.sim.records import Run
from swaylab.spec import keys
from swaylab.spec.rules import MeasuredRule
from swaylab.spec.schema import OF_IMPORTS, UNSTATED
from swaylab.spec.study_spec import FILE_KEYS
from swaylab.spec.topics import Dimension, rows_of
from swaylab.wording import count, option
from swaylab.workflows.forecast import with_rules

_EVERY = 4  # every fourth run is held out from the saved fit
_LEAST = 1e-4  # the least weight on the opinions heard, which keeps κ finite
_HEAD = """\
# Agents who start from people's own answers, in their own groups.
# For a language channel, word each topic's two sides.
"""


def save_measured(found: FolderFit, path: Path) -> Section:
    """Write a study whose agents follow the learnt rules, with each rule in a file beside it."""
    journal = found.journal
    rules = found.rules()
    if not rules:
        raise TooLittleData(" ".join([f"{journal.folder} has no rule to save.", *found.notes[-2:]]))
    parts = [part for each in rules for part in each.parts]
    runs = list({part.trace.run.id: part.trace.run for part in parts}.values())
    if len({form_of(part.trace.rows) for part in parts}) > 1:
        raise InputError(f"{option('save')} needs topics of one form, such as all with two sides.")
    replayed = bool(journal.imported) and not runs[0].settings.exposed
    held = _held_out(runs) if replayed else set()
    files = {}
    named: dict[tuple[int, str], str] = {}
    for number, each in enumerate(rules, 1):
        fitted_on = [part for part in each.parts if part.trace.run.id not in held]
        learner = learner_of(journal, fitted_on or each.parts)
        if learner.lacking():
            learner = each.learner
            held -= {part.trace.run.id for part in each.parts}
        file = path.with_name(f"{path.stem}-rule{f'-{number}' if rules[1:] else ''}.json")
        rule = learner.rule(journal.imported.source if journal.imported else journal.about.name)
        files[file] = rule_text(rule)
        named |= {(part.trace.run.id, part.group): file.name for part in each.parts}
    if replayed:
        study, people = _replaying(journal, runs, held, path, several=len(rules) > 1)
        files |= people
        study["groups"] = {
            _group(journal, run, name, len(rules) > 1): {"mind": Measured.name, "rule": file}
            for (run, name), file in named.items()
        }
    else:
        own = {name: file for (run, name), file in named.items() if run == runs[0].id}
        study = _like(journal, runs, own)
    section = _save(path, _HEAD * replayed + tomlkit.dumps(study), files)
    fitted = count(len(runs) - len(held), "run")
    tested = f" That leaves {len(held)} for `swaylab compare` to test them on." if held else ""
    section.sentences.append(
        f"Its agents follow a random rule that was fitted on {fitted}.{tested}"
    )
    if any(run.settings.signalled and not run.settings.network.file for run in runs):
        section.warnings.append(
            "The table says what was shown and not by whom, so in the study all of a run hear "
            "one another."
        )
    return section


def rule_text(rule: MeasuredRule) -> str:
    """Return the text of a rule's file, with each list of numbers on one line."""
    content = rule.model_dump(mode="json", exclude={"name"}, exclude_defaults=True)
    text = json.dumps(content, indent=2, ensure_ascii=False)
    return re.sub(r"\[[-\d.e,\s]+\]", lambda m: json.dumps(json.loads(m[0])), text) + "\n"


def _like(journal: Journal, runs: list[Run], rules: dict[str, str]) -> dict[str, Any]:
    """Return the study of a folder's first run. An import's meetings are drawn afresh."""
    settings = runs[0].settings
    if journal.imported:
        group = next(iter(settings.groups))
        settings = settings.model_copy(update={"rounds": max(r.settings.rounds for r in runs)})
        rules = {group: next(iter(rules.values()))}
    study = with_rules(settings, {name: rules[name] for name in settings.groups if name in rules})
    for key in FILE_KEYS:
        named = keys.look_up(study, key)
        if isinstance(named, str):
            keys.assign(study, key, str(Path(journal.about.base, named)))
    study = {key: value for key, value in study.items() if key not in OF_IMPORTS}
    return {"title": f"Agents measured on {journal.about.name}"} | _without_none(study)


def _without_none(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_none(each) for key, each in value.items() if each is not None}
    return list(map(_without_none, value)) if isinstance(value, list | tuple) else value


def save_believers(found: FolderFit, path: Path) -> Section:
    """Write a study of belief agents with the fitted κ, and a file of their first opinions."""
    journal = found.journal
    saving = f"{option('save')} with {option('mind', 'belief')}"
    found.require_a_fit()
    whole = found.whole[0]
    kinds = max(len(found.whole), len({part.entry.condition for part in whole.parts}) % whole.runs)
    if kinds > 1:
        raise InputError(
            f"{saving} needs one condition and one model, and {journal.folder} has {kinds}."
        )
    runs = list({part.trace.run.id: part.trace.run for part in whole.parts}.values())
    fit = whole.fit
    if not isinstance(fit, OpinionFit) or whole.frames or runs[0].settings.signalled:
        raise InputError(f"{saving} needs topics with two sides, and a network that is known.")
    if any(
        run.settings.interventions or np.isinf(run.phases[0].agents.trait("kappa")).any()
        for run in runs
    ):
        raise InputError(f"{saving} cannot replay interventions or committed agents.")
    if any(run.settings.exposed or any(row.option for row in run.topics) for run in runs):
        raise InputError(
            f"{saving} cannot replay an exposure, such as a feed, or a topic with options."
        )
    if any(run.conforming for run in runs):
        raise InputError(f"{saving} cannot replay agents who conform.")
    held = _held_out(runs)
    panel = fit.panel.focused(~np.isin(fit.panel.run, list(held)))
    believers = OpinionFit(panel, fit.rules).believers(fit.rules[0], fit.attracted)
    topics = [panel.topics[at] for at in np.unique(panel.topic[panel.modelled])]
    study, people = _replaying(journal, runs, held, path, topics=topics)
    fitted = _fitted_keys(believers, topics, runs[0].settings.belief.forgetting)
    kappa = fitted.pop("kappa")
    groups = dict.fromkeys(kind["group"] for run in runs for kind in run.phases[0].agents.kinds)
    # One seed is enough, since only the order of hearing is left to chance.
    study |= {"seeds": 1, "groups": {name: {"kappa": kappa} for name in groups}, **fitted}
    section = _save(path, _HEAD + tomlkit.dumps(study), people)
    section.details = {"kappa": kappa}
    pull = ", and a broadcast for each topic's attractor" if fit.attracted else ""
    section.sentences.append(
        f"Its agents have κ = {kappa:.3g}{pull}, fitted on {count(len(runs) - len(held), 'run')}. "
        f"That leaves {len(held)} for `swaylab compare` to test them on."
    )
    if kappa_of(believers) is None:
        section.warnings.append("Those runs do not identify κ. This value is only the best fit.")
    return section


def _held_out(runs: list[Run]) -> set[int]:
    return {run.id for run in runs[-1::-_EVERY]} if len(runs) >= _EVERY else set()


def _save(path: Path, study: str, beside: dict[Path, str]) -> Section:
    """Write a study and the files beside it, or none if that would overwrite different content."""
    files = beside | {path: study}
    for file, text in files.items():
        if file.exists() and file.read_bytes() != text.encode():
            raise InputError(f"{file} exists already, and was left as it is. Move it away first.")
    for file, text in files.items():
        write_file(file, text)
    return Section("saved", f"Saved {joined(map(str, [path, *beside]))}")


def _group(journal: Journal, run: int, name: str, several: bool) -> str:
    """Return a saved group's name. With several rules, each condition has groups of its own."""
    return f"{name} {journal.entries(run)[0].condition}" if several else name


def _replaying(
    journal: Journal,
    runs: list[Run],
    held: set[int],
    path: Path,
    topics: list[str] | None = None,
    several: bool = False,
) -> tuple[dict[str, Any], dict[Path, str]]:
    """Return a study of the same people with the same ties, without groups, and their file."""
    every = {topic.name: topic for run in runs for topic in run.settings.discussed}
    chosen = [every[name] for name in topics or every]
    scale = list(lineage.scale(journal))
    network = _network(journal, runs, held, rows_of(chosen), scale)
    for node in network["nodes"]:
        node["group"] = _group(journal, node["run"], node["group"], several)
    people = path.with_name(f"{path.stem}-people.json")
    kept = dict.fromkeys(name for run in runs for name in run.phases[0].agents.attributes)
    study = {
        "title": f"Agents calibrated to {journal.about.name}",
        "rounds": max(journal.played(run.id) for run in runs) - 1,
        "topics": [
            {"name": each.name, "for": f"I favour {each.name}", "against": f"I oppose {each.name}"}
            if each.for_ == UNSTATED["for"]
            else each.model_dump()
            for each in chosen
        ],
        "channel": {"kind": "exact"},
        "network": {"file": people.name},
        "agents": {"from_network": True, "scale": scale, "keep": [*kept, "run"]},
    }
    return study, {people: json.dumps(network)}


def _fitted_keys(believers: Solution, topics: list[str], forgetting: str) -> dict[str, Any]:
    """Return κ, the keys of `[belief]`, and a broadcast for each topic's attractor."""
    model = cast(Believers, believers.model)
    rule = model.rule
    (a, *_), _, d, _, u = model.terms(believers.p)
    unit = model.gain / max(a, _LEAST)

    def short(value: Any) -> float:
        return float(f"{value:.4g}")

    found: dict[str, Any] = {"kappa": short(max(1 - a - d, 0) * unit)}
    found["belief"] = {"gamma": short(rule.gamma), "weight": short(rule.weight)}
    found["belief"]["forgetting"] = forgetting
    if d > _LEAST:
        weight = d * unit / rule.weight
        if rule.averaged:  # the broadcaster is one more neighbour, and takes a share from the rest
            degrees = believers.panel.degrees[0]
            heard = float(degrees[degrees > 0].mean()) if degrees.any() else 1
            found["belief"]["weight"] = short(rule.weight * (heard + 1) / heard)
            weight *= heard
        pull = {"kind": "broadcast", "weight": short(weight)}
        found["interventions"] = {
            f"attractor of {name}": pull
            | {"topic": name, "opinion": short(np.clip(each / d, 0, 1))}
            for name, each in zip(believers.panel.topics, u, strict=True)
            if name in topics
        }
    return found


def _network(
    journal: Journal, runs: list[Run], held: set[int], rows: list[Dimension], scale: list[float]
) -> dict[str, Any]:
    """Return node-link JSON of all runs, in which each node has its first answers."""
    names = names_of(runs)
    nodes = []
    edges = []
    for run in runs:
        _, _, network, agents = run.phases[0]
        ids = names[run.id]
        columns: dict[str, Any] = {k: agents.values(k) for k in (*agents.attributes, "group")}
        firsts = journal.round(run.id, 0).opinion[:, : run.size]
        starts = {row.name: values for row, values in zip(run.topics, firsts, strict=True)}
        for row in rows:
            opinions = starts.get(row.name, np.full(run.size, np.nan))
            answers = scale[0] + (scale[1] - scale[0]) * opinions
            known = [None if np.isnan(x) else round(x, 9) for x in answers.tolist()]
            columns[f"opinion.{row.name}"] = known
        marks = {"run": run.id, HELD_OUT: "yes" if run.id in held else "no"}
        nodes += [
            {k: v[at] for k, v in columns.items()} | marks | {"id": ids[at]}
            for at in range(run.size)
        ]
        ties = network.matrix().tocoo()
        edges += [
            {"source": ids[source], "target": ids[target]}
            | ({} if weight == 1 else {"weight": weight})
            for target, source, weight in zip(ties.row, ties.col, ties.data.tolist(), strict=True)
        ]
    return {"directed": True, "nodes": nodes, "edges": edges}
