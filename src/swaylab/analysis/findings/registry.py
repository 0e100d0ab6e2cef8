"""Every analysis, and the findings of those that apply to a results folder."""

from typing import Any

from swaylab.analysis.findings import (
    arguments,
    channel,
    clusters,
    connectivity,
    consensus,
    controls,
    degroot,
    distribution,
    fork,
    halving,
    methods,
    minority,
    outcome,
    recovery,
    replies,
    theory,
    usage,
    weighting,
)
from swaylab.analysis.findings.base import Analysis, Observed
from swaylab.analysis.findings.transfer import audit_sections
from swaylab.analysis.measures.run import Measured, measure_all
from swaylab.analysis.section import Findings
from swaylab.channel.registry import channel_of
from swaylab.engine.idle import idle_warnings
from swaylab.files.text import count
from swaylab.store.journal import Entry, Journal

# In the order in which they are printed.
ANALYSES: tuple[Analysis, ...] = (
    *(fork, outcome, arguments, clusters, minority, controls, theory, channel, replies),
    *(consensus, degroot, weighting, distribution, connectivity, halving),
    *(recovery, usage),
)


def findings(journal: Journal) -> Findings:
    about, entries = journal.get("study", {}), journal.entries()
    design: dict[str, Any] = about.get("design", {"title": "", "published": {}})
    stand_ins = {channel_of(spec).stand_in(spec) for spec in {e.settings.channel for e in entries}}
    notices = sorted(each.notice for each in stand_ins if each)
    notes, runs, sections = [], [], []
    if about.get("origin") == "audit":
        title, sections = f"Audit of the channel: {about['name']}", audit_sections(journal)
    else:
        title, runs = design["title"] or about.get("name", "Results"), measure_all(journal)
        # An unfinished run would be averaged in at an earlier round, so it counts only if alone.
        runs = [run for run in runs if run.entry.status == "done"] or runs
        notes = notices + _notes(journal, entries, runs)
    observed = Observed(journal, runs)
    sections += [analysis.find(observed) for analysis in ANALYSES if analysis.applies(observed)]
    named = {s.name: s for s in sections if s.sentences or s.warnings or s.rows}
    for name, lines in design["published"].items():
        if name in named:
            named[name].published = lines
    record = {"sittings": journal.get("sittings", []), "prompts": methods.templates(entries)}
    simulated = bool(notices) or journal.get("audit", {}).get("simulated", False)
    paragraph = methods.methods(journal, entries, runs, named)
    return Findings(title, notes, list(named.values()), paragraph, record, simulated)


def _notes(journal: Journal, entries: list[Entry], runs: list[Measured]) -> list[str]:
    """Which models are behind a result, and what else a reader must know first."""
    roles: dict[str, list[str]] = {}
    for record in journal.get("models", []):
        roles.setdefault(record["model"], []).append(record["role"].replace("_", "-"))
    models = "; ".join(f"{model} ({', '.join(played)})" for model, played in roles.items())
    notes = [f"Models: {models}."] if models else []
    if imported := journal.get("import"):
        notes += imported["notes"]
    else:
        idle = {run.entry.run: run.idle for run in runs if run.entry.control != "isolated"}
        warnings = journal.get("study", {}).get("warnings", []) + idle_warnings(list(idle.values()))
        notes += [f"Warning: {warning}" for warning in warnings]
    if unfinished := sum(entry.status != "done" for entry in entries):
        left = "left out" if unfinished < len(entries) else "shown as far as they got"
        notes.append(f"Unfinished: {unfinished:,} of {count(len(entries), 'run')}, {left}.")
    return notes
