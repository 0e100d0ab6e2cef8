"""A study that replays the people in a folder as belief agents, with the fitted values."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import tomli_w

from swaylab.analysis.findings import lineage
from swaylab.analysis.fits.fit import Fit
from swaylab.analysis.fits.panels import Fitted
from swaylab.analysis.section import Section
from swaylab.errors import InputError
from swaylab.io.write import write_file
from swaylab.runner.store.journal import Journal
from swaylab.sim.population.survey import HELD_OUT
from swaylab.sim.records import Run
from swaylab.spec.schema import UNSTATED
from swaylab.wording import count, option

_EVERY = 4  # one run in so many is held out
_LEAST = 1e-4  # weight on those heard, which keeps κ finite
_HEAD = """\
# Belief agents who start from people's own answers, in their own groups.
# For a language channel, word each topic's two sides.
"""


def names_of(runs: list[Run]) -> dict[int, list[str]]:
    """By run, ids that are unique in the folder."""
    names = {run.id: run.phases[0].agents.names() for run in runs}
    if len({name for each in names.values() for name in each}) == sum(map(len, names.values())):
        return names
    return {run: [f"{run}/{name}" for name in each] for run, each in names.items()}


def save(journal: Journal, widest: list[Fitted], path: Path) -> Section:
    """Write a study whose agents replay the fitted ones, with its people beside it."""
    if len(widest) > 1:
        raise InputError(
            f"{option('save')} needs one condition and one model, and {journal.folder} has "
            f"{len(widest)}."
        )
    (whole,) = widest
    runs = list({source.run.id: source.run for source in whole.sources}.values())
    if any(
        run.settings.interventions or np.isinf(run.phases[0].agents.trait("kappa")).any()
        for run in runs
    ):
        raise InputError(f"{option('save')} cannot replay interventions or committed agents.")
    if any(run.settings.exposed or any(row.option for row in run.topics) for run in runs):
        raise InputError(
            f"{option('save')} cannot replay an exposure, such as a feed, or a topic with options."
        )
    if any(run.conforming for run in runs):
        raise InputError(f"{option('save')} cannot replay agents who conform.")
    held = {run.id for run in runs[-1::-_EVERY]} if len(runs) >= _EVERY else set()
    fit = Fitted.of("", [source for source in whole.sources if source.run.id not in held]).fit
    fit = replace(fit, attracted=whole.fit.attracted)
    topics = list(dict.fromkeys(s.series.topic for s in whole.sources if s.run.id not in held))
    people = path.with_name(f"{path.stem}-people.json")
    scale = list(lineage.scale(journal))
    network = _network(whole, runs, held, topics, scale)
    study = _fitted_keys(fit, topics, runs[0].settings.belief.forgetting)
    kappa = study.pop("kappa")
    groups = dict.fromkeys(node["group"] for node in network["nodes"])
    kept = dict.fromkeys(name for run in runs for name in run.phases[0].agents.attributes)
    sides = {topic.name: topic for run in runs for topic in run.topics}
    study = {
        "title": f"Agents calibrated to {journal.about.name}",
        "seeds": 1,  # nothing in it is left to chance, but the order of hearing
        "rounds": len(fit.panel.opinions) - 1,
        "topics": [
            {"name": name, "for": f"I favour {name}", "against": f"I oppose {name}"}
            if sides[name].for_ == UNSTATED["for"]
            else sides[name].model_dump()
            for name in topics
        ],
        "channel": {"kind": "exact"},
        "network": {"file": people.name},
        "agents": {"from_network": True, "scale": scale, "keep": [*kept, "run"]},
        "groups": {name: {"kappa": kappa} for name in groups},
    } | study
    files = {people: json.dumps(network), path: _HEAD + tomli_w.dumps(study)}
    for file, text in files.items():
        if file.exists() and file.read_bytes() != text.encode():
            raise InputError(f"{file} exists already, and was left as it is. Move it away first.")
    for file, text in files.items():
        write_file(file, text)
    section = Section("saved", f"Saved {path} and {people}", details={"kappa": kappa})
    pull = ", and a broadcast for each topic's attractor" if fit.attracted else ""
    section.sentences.append(
        f"Its agents have κ = {kappa:.3g}{pull}, fitted on {count(len(runs) - len(held), 'run')}. "
        f"That leaves {len(held)} for `swaylab compare` to test them on."
    )
    if fit.kappa is None:
        section.warnings.append("Those runs do not identify κ. This value is only the best fit.")
    return section


def _fitted_keys(fit: Fit, topics: list[str], forgetting: str) -> dict[str, Any]:
    model = fit.believers
    rule = fit.believers.rule
    (a, *_), _, d, _, u = model.terms(fit.solution(model).p)
    unit = model.gain / max(a, _LEAST)

    def short(value: Any) -> float:
        return float(f"{value:.4g}")

    keys: dict[str, Any] = {"kappa": short(max(1 - a - d, 0) * unit)}
    keys["belief"] = {"gamma": short(rule.gamma), "weight": short(rule.weight)}
    keys["belief"]["forgetting"] = forgetting
    if d > _LEAST:
        weight = d * unit / rule.weight
        if rule.averaged:  # the broadcaster is one more neighbour, and takes a share from the rest
            degrees = fit.panel.degrees[0]
            heard = float(degrees[degrees > 0].mean()) if degrees.any() else 1
            keys["belief"]["weight"] = short(rule.weight * (heard + 1) / heard)
            weight *= heard
        pull = {"kind": "broadcast", "weight": short(weight)}
        keys["interventions"] = {
            f"attractor of {name}": pull | {"topic": name, "opinion": short(min(each / d, 1))}
            for name, each in zip(topics, u, strict=True)
        }
    return keys


def _network(
    whole: Fitted, runs: list[Run], held: set[int], topics: list[str], scale: list[float]
) -> dict[str, Any]:
    """Node-link JSON. Each run is a part of its own, and each node has its first answers."""
    starts = {(s.run.id, s.series.topic): s.series.opinions[0] for s in whole.sources}
    names = names_of(runs)
    nodes = []
    edges = []
    for run in runs:
        _, _, network, agents = run.phases[0]
        ids = names[run.id]
        columns: dict[str, Any] = {
            name: agents.values(name) for name in (*agents.attributes, "group")
        }
        for topic in topics:
            answers = scale[0] + (scale[1] - scale[0]) * starts.get(
                (run.id, topic), np.full(run.size, np.nan)
            )
            columns[f"opinion.{topic}"] = [
                None if np.isnan(x) else round(x, 9) for x in answers.tolist()
            ]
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
