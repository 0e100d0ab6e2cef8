"""Running every analysis that applies to a results folder, and collecting the findings."""

from contextlib import nullcontext
from dataclasses import replace

from swaylab.analysis.findings import lineage, methods
from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.survey import survey_sections
from swaylab.analysis.findings.transfer import audit_methods, audit_notes, audit_sections
from swaylab.analysis.measures.measured import RunMeasures, defined
from swaylab.analysis.measures.run import measure_all, measure_finished
from swaylab.analysis.measures.survey import is_survey
from swaylab.analysis.measures.world import studied
from swaylab.analysis.phrases import Phrases
from swaylab.analysis.section import Findings, Section
from swaylab.analysis.units import own_scale, scale_notes
from swaylab.io.cells import without_ids
from swaylab.runner.store.database import KeptAnalysis, MadeBy
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.active import idle_warnings
from swaylab.sim.channels.base import SIMULATED
from swaylab.spec.registry import ANALYSES, guarded
from swaylab.spec.schema import Imported
from swaylab.wording import count


def findings(journal: Journal) -> Findings:
    """Return a folder's findings, with its notes and its methods paragraph."""
    about = journal.about
    entries = journal.entries()
    runs: list[RunMeasures] = []
    sections = []
    if about.made_by is MadeBy.AUDIT:
        title = f"Audit: can these models state and read an opinion accurately? ({about.name})"
        sections = audit_sections(journal)
        notes = audit_notes(journal)
    else:
        compared = journal.fork or len({entry.condition for entry in studied(journal)}) > 1
        title = about.design["title"] or about.name
        # Each conversation of a log has answers of its own, which no mean over runs describes.
        first = entries[0].settings if entries else None
        if not (first and first.log and first.imported is Imported.SCORES):
            runs = measure_finished(journal, "group" if compared else None)
        notes = lineage.notes(journal) + _notes(journal, entries, runs)
        sections = survey_sections(journal) if is_survey(journal) else []
    sections += _sections(StudyMeasures(journal, runs))
    not_shown = [line for section in sections for line in section.not_shown]
    named = {s.name: s for s in sections if s.sentences or s.warnings or s.rows}
    answers = (each.answer for s in sections for each in (s, *s.parts) if each.answer)
    if "lead" in named and not journal.fork:  # a fork's question is always what the fork changed
        named["lead"].sentences[:0] = next(answers, [])
    for section in named.values():
        for each in (section, *section.parts):
            each.published = list(about.design["published"].get(each.name, ()))
    record = {"sittings": journal.sittings, "prompts": methods.templates(journal, runs)}
    mark = SIMULATED if journal.audit and journal.audit.simulated else lineage.mark(journal)
    paragraph = methods.methods(journal, entries, runs, named) or audit_methods(journal)
    scale = own_scale(journal)
    notes += scale_notes(scale)
    found = Findings(title, notes, list(named.values()), paragraph, record, mark)
    found = replace(found, folder=str(journal.folder), not_shown=not_shown, scale=scale)
    return Phrases(runs).for_readers(found)


def _sections(observed: StudyMeasures) -> list[Section]:
    """Return each analysis's finding. A user's analysis that is not loaded uses stored values."""
    sections = []
    survey = is_survey(observed.journal)
    for kind in sorted(ANALYSES.values(), key=lambda kind: kind.position):
        if not kind.suits(observed.topicless) or (survey and not kind.suits_surveys()):
            continue
        analysis = kind()
        with nullcontext() if kind.built_in() else guarded(f"The analysis {kind.name!r}"):
            sections += [analysis.find(observed)] if analysis.applies(observed) else []
    for name, kept in observed.journal.own_analyses.items():
        if name not in ANALYSES:
            measures = {each: defined(each) for each in kept.measures}
            stored = {"name": name, "title": kept.title, "measures": measures}
            sections.append(type(name, (Analysis,), stored)().find(observed))
    return sections


def keep_own_measures(journal: Journal) -> None:
    """Store the measures of users' analyses, so that the results open without the users' code."""
    own = [ANALYSES[kind.name] for kind in ANALYSES.own()]
    runs = measure_all(journal) if own else []
    for kind in own:
        kept = KeptAnalysis(title=kind.title, measures=list(kind.measures))
        for run in runs:
            values = {name: run.values[name] for name in kind.measures if name in run.values}
            kept.add(run.entry.run, run.row.name, run.last_round, values)
        journal.own_analyses |= {kind.name: kept}


def _notes(journal: Journal, entries: list[Entry], runs: list[RunMeasures]) -> list[str]:
    """Return which models produced the results, and what else a reader must know first."""
    roles: dict[str, list[str]] = {}
    for record in journal.models:
        roles.setdefault(record["model"], []).append(record["role"].replace("_", "-"))
    models = "; ".join(f"{model} ({', '.join(played)})" for model, played in roles.items())
    notes = [f"Models: {models}."] if models else []
    imported = journal.imported
    if imported:
        notes += map(without_ids, imported.notes)
    else:
        idle = {run.entry.run: run.treatment.idle for run in runs if run.control != "isolated"}
        warnings = journal.about.warnings + idle_warnings(list(idle.values()))
        notes += [f"Warning: {warning}" for warning in warnings]
    rules = journal.superseded
    if rules:
        notes.append(
            f"An earlier release played these runs, under a rule that has since changed: "
            f"{'; '.join(rules)}."
        )
    if journal.ends_read_in_meetings:
        notes.append(
            "Warning: swaylab 0.3 read these agents' first opinions after they had heard others, "
            "and their final opinions before they had heard everything. A fork at round 0 measures "
            "both again, and reuses the stored calls."
        )
    unfinished = sum(entry.status != "done" for entry in entries)
    if unfinished:
        left = "which are left out of the findings"
        if not any(entry.status == "done" for entry in studied(journal)):
            begun = count(len({run.entry.run for run in runs}), "run")
            left = "and no run has completed a round"
            if runs:
                left = f"of which {begun} began and can be shown up to round {runs[0].last_round}"
        notes.append(f"Unfinished: {unfinished:,} of {count(len(entries), 'run')}, {left}.")
    return notes
