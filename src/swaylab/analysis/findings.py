"""Every analysis that applies to a results folder."""

from dataclasses import dataclass
from typing import Any

from swaylab.analysis import consensus, language, outcomes, provenance
from swaylab.analysis.cells import cells
from swaylab.analysis.measures import Measured, measure_all
from swaylab.analysis.recovery import recovery
from swaylab.analysis.section import Section, count
from swaylab.analysis.transfer import audit_sections
from swaylab.store.journal import Entry, Journal


@dataclass
class Findings:
    title: str
    notes: list[str]  # what a reader must know before any figure
    sections: list[Section]
    methods: str = ""
    provenance: dict[str, Any] | None = None
    simulated: bool = False  # whether any of it rests on a channel in which no model spoke

    def to_dict(self) -> dict[str, Any]:
        sections = {section.name: section.to_dict() for section in self.sections}
        extras = {"methods": self.methods, "provenance": self.provenance} if self.provenance else {}
        return {"title": self.title, "notes": self.notes, "findings": sections, **extras}


def findings(journal: Journal) -> Findings:
    about, entries = journal.get("study"), journal.entries()
    design: dict[str, Any] = about["design"] if about else {"title": "", "published": {}}
    notes, runs = [], []
    if about and about["origin"] == "audit":
        title, sections = f"Audit of the channel: {about['name']}", audit_sections(journal)
    else:
        title, runs = design["title"] or (about or {}).get("name", "Results"), measure_all(journal)
        notes = language.labels(entries, journal.get("models", [])) + journal.get("import", {}).get(
            "notes", []
        )
        # An unfinished run would be averaged in at an earlier round, so it counts only if alone.
        runs = [run for run in runs if run.entry.status == "done"] or runs
        if unfinished := sum(entry.status != "done" for entry in entries):
            left = "left out" if unfinished < len(entries) else "shown as far as they got"
            notes.append(f"Unfinished: {unfinished:,} of {count(len(entries), 'run')}, {left}.")
        sections = _sections(journal, runs) if runs else []
    sections = [
        s for s in (*sections, provenance.usage(journal)) if s.sentences or s.warnings or s.rows
    ]
    named = {section.name: section for section in sections}
    for name, lines in design["published"].items():
        if name in named:
            named[name].published = lines
    record = {"sittings": journal.get("sittings", []), "prompts": provenance.templates(entries)}
    simulated = any(entry.settings.channel.kind in ("exact", "profile") for entry in entries)
    simulated |= journal.get("audit", {}).get("simulated", False)
    methods = provenance.methods(journal, entries, runs, named)
    return Findings(title, notes, sections, methods, record, simulated)


def _sections(journal: Journal, runs: list[Measured]) -> list[Section]:
    groups = cells(runs)
    sections = [outcomes.forked(groups, terms)] if (terms := journal.get("fork")) else []
    sections += [outcomes.outcome(groups), outcomes.minority(groups), outcomes.controls(runs)]
    sections += [outcomes.theory(groups), language.channel(journal, groups)]
    if talking := cells(run for run in runs if run.minds == {"context"}):
        sections += [analysis(talking) for analysis in consensus.ANALYSES]
    believing = {run.entry.run: run.entry for run in runs if "belief" in run.minds}
    return [*sections, recovery(journal, [e for e in believing.values() if _worth_recovering(e)])]


def _worth_recovering(entry: Entry) -> bool:
    """On the exact channel recovery is a self-check, made only where κ is under study."""
    studied = any("kappa" in f"{key} {value}" for key, value in entry.values.items())
    return studied or entry.settings.channel.kind != "exact"
