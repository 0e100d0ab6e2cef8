"""Every analysis, and the findings of those that apply to a results folder."""

from typing import Any

from swaylab.analysis.findings import (
    arguments,
    channel,
    clusters,
    connectivity,
    consensus,
    contrasts,
    controls,
    degroot,
    distribution,
    dose,
    echo,
    fork,
    halving,
    lineage,
    methods,
    minority,
    outcome,
    recovery,
    replies,
    theory,
    usage,
    votes,
    weighting,
)
from swaylab.analysis.findings.base import Analysis, Observed
from swaylab.analysis.findings.transfer import audit_notes, audit_sections
from swaylab.analysis.measures.run import Measured, counted
from swaylab.analysis.section import Findings
from swaylab.engine.idle import idle_warnings
from swaylab.files.cells import without_ids
from swaylab.files.text import count
from swaylab.store.journal import Entry, Journal

# In the order in which they are printed.
ANALYSES: tuple[Analysis, ...] = (
    *(contrasts, fork, votes, outcome, dose, echo, arguments, clusters, minority, controls),
    *(theory, channel, replies),
    *(consensus, degroot, weighting, distribution, connectivity, halving),
    *(recovery, usage),
)


def findings(journal: Journal) -> Findings:
    about, entries = journal.get("study", {}), journal.entries()
    design: dict[str, Any] = about.get("design", {"title": "", "published": {}})
    runs, sections = [], []
    if about.get("origin") == "audit":
        title, sections = f"Audit of the channel: {about['name']}", audit_sections(journal)
        notes = audit_notes(journal)
    else:
        compared = journal.get("fork") or len({entry.condition for entry in entries}) > 1
        title = design["title"] or about.get("name", "Results")
        runs = counted(journal, "group" if compared else None)
        notes = lineage.notes(journal) + _notes(journal, entries, runs)
    observed = Observed(journal, runs)
    sections += [analysis.find(observed) for analysis in ANALYSES if analysis.applies(observed)]
    named = {s.name: s for s in sections if s.sentences or s.warnings or s.rows}
    for name, lines in design["published"].items():
        if name in named:
            named[name].published = lines
    record = {"sittings": journal.get("sittings", []), "prompts": methods.templates(journal, runs)}
    simulated = lineage.simulated(journal) or journal.get("audit", {}).get("simulated", False)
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
        low, high = lineage.scale(journal)
        scale = f"Opinions are given from 0 to 1, for {low:g} to {high:g} on the table's scale."
        notes += [] if (low, high) == (0, 1) else [scale]
        notes += map(without_ids, imported["notes"])
    else:
        idle = {run.entry.run: run.idle for run in runs if run.entry.control != "isolated"}
        warnings = journal.get("study", {}).get("warnings", []) + idle_warnings(list(idle.values()))
        notes += [f"Warning: {warning}" for warning in warnings]
    if rules := journal.get("superseded"):
        notes.append(f"Played under a rule that has since changed: {'; '.join(rules)}.")
    if unfinished := sum(entry.status != "done" for entry in entries):
        left = "left out"
        if unfinished == len(entries):
            begun = count(len({run.entry.run for run in runs}), "run")
            left = (
                f"of which {begun} began; they are shown up to round {len(runs[0].means) - 1}"
                if runs
                else "and none has a round yet"
            )
        notes.append(f"Unfinished: {unfinished:,} of {count(len(entries), 'run')}, {left}.")
    return notes
