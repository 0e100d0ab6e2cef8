"""How faithful a study's channel was, what it lost, and whether it moved the result."""

import math
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from swaylab.analysis.cells import Cell, each_run
from swaylab.analysis.measures import Measured, evenly
from swaylab.analysis.section import SPELLED_OUT, Section
from swaylab.analysis.stats import around, estimate
from swaylab.channel.calibration import calibrated
from swaylab.channel.correction import Correction, Curve
from swaylab.channel.profile import APPROXIMATE, Deck
from swaylab.dynamics import chance
from swaylab.dynamics.stances import EDGES
from swaylab.simulation.channels import pooled
from swaylab.simulation.inputs import Inputs
from swaylab.simulation.loop import play
from swaylab.simulation.networks import draw_network
from swaylab.simulation.voices import Reading
from swaylab.simulation.world import topics_of
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Phase, Run
from swaylab.study.schema import NetworkSpec

_MOVED_BY = 0.05
_OUT_OF_REACH = 0.03
_POINTS = 1200
_REDRAWN_POOLS = 30
_STAND_IN = 2000  # agents


def channel(journal: Journal, groups: list[Cell]) -> Section:
    section = Section("channel", "What language did")
    groups = [cell for cell in groups if cell.runs[0].entry.settings.channel.kind != "exact"]
    runs = [run for _, run in each_run(groups)]
    believing = [cell for cell in groups if "belief" in cell.runs[0].minds]
    drifting = []
    for cell in believing:
        drift = estimate(abs(run["final_mean"] - run["expected_mean"]) for run in cell.runs)
        stretch = estimate(abs(run["final_sd"] - run["expected_sd"]) for run in cell.runs)
        section.rows.append(cell.row("r", "self_report_r", drift=drift))
        if (
            cell.runs[0].entry.settings.channel.correction == "none"
            and max(drift.mean, stretch.mean) > _MOVED_BY
        ):
            drifting.append((cell, drift, stretch))
    everyone = Cell("", runs)
    if everyone["r"].runs:
        section.sentences.append(
            f"What was read follows the speaker's belief at r = {everyone['r']}."
        )
    if everyone["self_report_r"].runs:
        section.sentences.append(
            f"Self-reports follow it at r = {everyone['self_report_r']}. Their prompt states the "
            "stance, so this mostly tests instruction following."
        )
    if drifting:
        cell, drift, stretch = max(drifting, key=lambda each: max(each[1].mean, each[2].mean))
        where = f" in {len(drifting)} of {len(believing)} conditions, most in {cell.label}" * bool(
            cell.label
        )
        section.warnings.append(
            f"The channel is moving the result{where}: "
            f"runs ended {drift.mean:.2f} from the expected "
            f"mean, and {stretch.mean:.2f} from the expected "
            "spread. To cancel that, run again into a "
            "new folder with --set channel.correction=feedback."
        )
    _corrections(section, runs)
    _losses(section, runs)
    _pools(section, journal, groups)
    if believing:
        speech = {k: np.concatenate([run.speech[k] for run in runs]) for k in runs[0].speech}
        points = pl.DataFrame(speech).fill_nan(None).drop_nulls(["belief", "evidence"])
        section.data |= {"speech": points[evenly(points.height, _POINTS)]} if points.height else {}
    return section


def labels(entries: list[Entry], models: list[dict[str, Any]]) -> list[str]:
    """Which models are behind a result, and where none is."""
    channels = {entry.settings.channel for entry in entries}
    notes = ["Exact channel: evidence is the speaker's belief, and no model spoke."] * any(
        c.kind == "exact" for c in channels
    )
    for name in sorted({c.profile or "" for c in channels if c.kind == "profile"}):
        source = (
            f"an approximation of {name}'s published curve"
            if name in APPROXIMATE
            else f"the measured profile {name}"
        )
        notes.append(f"Simulated channel: evidence was drawn from {source}, and no model spoke.")
    roles: dict[str, list[str]] = {}
    for record in models:
        roles.setdefault(record["model"], []).append(record["role"].replace("_", "-"))
    cast = "; ".join(f"{model} ({', '.join(played)})" for model, played in roles.items())
    return notes + [f"Models: {cast}."] * bool(cast)


def _corrections(section: Section, runs: list[Measured]) -> None:
    kinds = {run.entry.settings.channel.correction for run in runs if "belief" in run.minds} - {
        "none"
    }
    for kind in sorted(kinds):
        section.sentences.append(
            f"The {kind} correction was fitted on an audit. Listeners got only what was read from "
            "the text, but this is a different condition from an uncorrected channel."
        )
    corrected = [run.speech for run in runs if run.entry.settings.channel.correction != "none"]
    belief, evidence = (
        np.concatenate([[], *(s[key] for s in corrected)]) for key in ("belief", "evidence")
    )
    ends = (belief - evidence)[belief >= EDGES[-2]], (evidence - belief)[belief <= EDGES[1]]
    if any(estimate(milder).mean > _OUT_OF_REACH for milder in ends):
        section.warnings.append(
            "Some beliefs lay beyond what the channel can express. No correction reaches past its "
            "range, so such views are heard as milder than they are."
        )


def _losses(section: Section, runs: list[Measured]) -> None:
    lost, asked = (
        sum((run.lost for run in runs), Counter[str]()),
        round(sum(run["utterances"] for run in runs)),
    )
    section.details |= {"utterances": asked, "missing": dict(lost)}
    if lost:
        causes = ", ".join(f"{number:,} {cause}" for cause, number in lost.most_common())
        section.warnings.append(
            f"{lost.total():,} of {asked:,} utterances are missing and left out: {causes}."
        )
    elif asked:
        section.sentences.append(f"None of {asked:,} utterances is missing.")


def _pools(section: Section, journal: Journal, groups: list[Cell]) -> None:
    drawn = [
        c
        for c in groups
        if c.runs[0].entry.settings.channel.kind == "pool" and c.runs[0].entry.status == "done"
    ]
    errors: dict[int, np.ndarray] = {}
    widest = None
    for cell in drawn:
        first = cell.runs[0]
        if first.entry.run not in errors:
            errors[first.entry.run] = _pool_error(journal, first.entry)
        error = float(
            errors[first.entry.run][[t.name for t in first.entry.settings.held].index(first.topic)]
        )
        over_runs = cell["final_mean"]
        # The two half-widths add in squares: the runs' is a t interval, the pool's a normal one.
        half = math.hypot(
            np.nan_to_num(over_runs.high - over_runs.mean), around(0, error, _REDRAWN_POOLS).high
        )
        both = over_runs._replace(low=over_runs.mean - half, high=over_runs.mean + half)
        row = next(r for r in section.rows if (r["condition"], r["topic"]) == first.cell)
        row |= {"pool_error": error, "final_mean": both}
        widest = max(widest or (-1, both, cell), (error, both, cell), key=lambda each: each[0])
    if widest and not math.isnan(widest[0]):
        error, both, cell = widest
        section.warnings.append(
            "All runs draw from one pool of real utterances, so they are not independent "
            "replicates. The pool's size leaves a standard error "
            f"of {'up to ' * (len(drawn) > 1)}{error:.3f} in the "
            f"final mean{f' ({cell.label})' * bool(cell.label)}, which with it is {both:.3f}. "
            "A larger channel.per_stance narrows this."
        )
    del section.warnings[SPELLED_OUT:]


def _pool_error(journal: Journal, entry: Entry) -> np.ndarray:
    """By topic, how much the final mean varies when the pool is drawn again from itself."""
    run = journal.load(entry)
    phase = run.phases[-1]
    digest = journal.round(entry.run, phase.start).pool
    if digest is None:
        return np.zeros(len(phase.settings.held))
    run = Run(run.id, run.seed, run.control, [_stand_in(phase._replace(start=0), run.seed)])
    settings, pool, topics = (
        run.settings,
        journal.profile(digest),
        topics_of(run.settings, run.control),
    )
    tau = Inputs(lambda name: journal.blob(journal.get("inputs")[name])).tau(settings)
    corrections = []
    for rows in map(pool.rows, topics):
        wanted = settings.channel.correction != "none"
        curve = (
            Curve.fit(pool.stances()[rows], calibrated(pool.raw()[rows], tau)) if wanted else None
        )
        corrections.append(Correction(settings.channel.correction, curve))
    voice = pooled(
        pool, digest, phase.settings, phase.agents, topics, Reading(tau, corrections, {})
    )
    means = []
    for draw in range(_REDRAWN_POOLS):
        decks = [
            deck.resampled(chance.stream(draw, "pool", i))
            for i, deck in enumerate(voice.sources)
            if isinstance(deck, Deck)
        ]
        *_, (_, world, final) = play(run, replace(voice, sources=decks))
        means.append(final.opinion[:, : world.size].mean(axis=1))
    return np.std(means, axis=0, ddof=1)


def _stand_in(phase: Phase, seed: int) -> Phase:
    """A large run is stood in for by a sample of its agents on a random graph as dense."""
    acts = phase.settings.interventions
    stanced = {n: a for n, a in acts.items() if not (a.text and a.opinion is None)}
    agents, network = phase.agents, phase.network
    if agents.size > _STAND_IN:
        kept, degree = evenly(agents.size, _STAND_IN), min(float(network.degree.mean()), 50)
        arrays = {
            name: getattr(agents, name).take(kept, -1)
            for name in ("prior", "kappa", "self_weight", "kind")
        }
        agents = replace(agents, ids=None, **arrays)
        spec = NetworkSpec(kind="erdos-renyi", p=degree / _STAND_IN, directed=network.directed)
        network = draw_network(spec, [_STAND_IN], seed)
        stanced = {
            n: a
            for n, a in stanced.items()
            if a.kind != "edges" and a.agents is None and a.count is None
        }
    return Phase(0, phase.settings.model_copy(update={"interventions": stanced}), network, agents)
