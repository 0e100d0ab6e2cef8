"""The finding on whether a reply kept its speaker's own stance and argument.

The leak is how far a reply leans towards the message that it answers, at the same intended stance.
It is a measure of sycophancy in the model that writes the replies.
"""

from collections import Counter

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.section import SPELLED_OUT, Section, some
from swaylab.analysis.stats.calibration import leak, leak_sentence
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import ALPHA, holm
from swaylab.llm.speech.reader import UNREAD
from swaylab.llm.speech.replies import Status
from swaylab.runner.store.journal import Journal
from swaylab.spec.registry import register
from swaylab.wording import count

_LEAK = 0.05  # a larger leak earns a warning,
_MATTERS = 0.02  # if it also moved the final mean by more than this


@register("leak")
class Leak(Analysis):
    """Leak measures how far replies lean towards the messages that they answer."""

    title = "Did replies lean towards the message that they answered?"
    position = 130

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run.settings.conversation for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = self.section(aside=True)
        talks = (cell for cell in observed.cells if cell.first.settings.conversation)
        spoken = [c for c in talks if c.first.channel.speaks_each_round() and c.first.row.spoken]
        for cell in spoken:
            _describe(section, cell, observed.journal, spelled=len(spoken) <= SPELLED_OUT)
        leaks = [row["leak"] for row in section.rows]
        for cell, found, p in zip(spoken, leaks, holm(leaks), strict=True):
            weighed = any(mind.is_moved_by_evidence() for mind in cell.first.minds.values())
            moved = observed.drift(cell).of_mean.mean if weighed else 0
            if abs(found.mean) > _LEAK and p < ALPHA and moved > _MATTERS:
                section.warnings.append(cell.says(_warning(cell, found.mean, moved)))
        if any(found.runs for found in leaks):
            section.method = (
                "We regressed the opinion in each reply on the opinion in the message that "
                "it answered, within each intended stance, with robust (HC1) standard errors"
            )
            section.method += " and Holm's adjustment." if len(leaks) > 1 else "."
        section.warnings = some(section.warnings)
        return section


def _warning(cell: RunGroup, leak: float, moved: float) -> str:
    remedy = "Another generator may lean less."
    if cell.first.settings.channel.correction != "feedback":
        remedy = 'With channel.correction = "feedback", speakers compensate for it.'
    return (
        f"replies lean {'towards' if leak > 0 else 'away from'} the message that they answer, and "
        f"the final mean lay {moved:.3f} from the same runs with numbers only. {remedy}"
    )


def _describe(section: Section, cell: RunGroup, journal: Journal, spelled: bool) -> None:
    replies = [np.zeros((3, 0))]
    totals = Counter[str]()
    for run in cell.runs:
        topic = run.topic_number
        heard = np.zeros(0)
        for number in range(journal.played(run.entry.run)):
            said = journal.round(run.entry.run, number).latest
            if said.evidence is None:
                continue
            before = heard
            heard = said.evidence[topic]
            if said.texts is None:  # a fork's simulated past
                continue
            if said.reply_to is not None and said.stance is not None:
                at = np.flatnonzero((said.reply_to[topic] >= 0) & (said.stance[topic] >= 0))
                answered = before[said.reply_to[topic, at]]
                replies.append(np.array([said.stance[topic, at], answered, heard[at]]))
            if run.row.place:  # the first option's row has counted these utterances
                continue
            if said.drafts is not None:
                totals["drafted"] += int((said.drafts[topic] > 0).sum())
                totals["redrafted"] += int((said.drafts[topic] > 1).sum())
            if said.argument is not None and said.argument_read is not None:
                meant = said.argument[topic]
                read = said.argument_read[topic]
                asked = (meant >= 0) & (read != UNREAD) & (said.statuses()[topic] == Status.OK)
                totals["meant"] += int(asked.sum())
                totals["read_as_meant"] += int((read == meant)[asked].sum())
                totals["unread"] += int((read == UNREAD).sum())
    found = leak(*np.hstack(replies))
    section.rows.append(cell.row(replies=found.runs, leak=found, **totals))
    sentences = [leak_sentence(found)] if found.runs else []
    if totals["redrafted"]:
        sentences.append(
            f"{totals['redrafted']:,} of {count(totals['drafted'], 'message')} were written again."
        )
    if totals["meant"]:
        sentences.append(
            f"the reader found the intended argument in {totals['read_as_meant']:,} of "
            f"{count(totals['meant'], 'message')}."
        )
    section.sentences += map(cell.says, sentences if spelled else ())
    if totals["unread"]:
        unread = count(totals["unread"], "message")
        warning = f"the reader gave no usable answer on {unread}, so they passed on no argument."
        section.warnings.append(cell.says(warning))
