"""The finding on who gave way to whom, in a live debate or in a framework's imported log.

The counts come from `measures/influence.py`, which also defines a step and a disagreement.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from textwrap import shorten
from typing import Any, ClassVar, NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.influence import AgentInfluence, RunInfluence, influence_of
from swaylab.analysis.measures.measured import percentage
from swaylab.analysis.section import Section, called, grouped, joined, labelled, some
from swaylab.analysis.stats.cells import condition_label
from swaylab.analysis.stats.estimates import Estimate, around, as_share, proportion
from swaylab.numerics.arrays import Ints
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.records import Run
from swaylab.spec.registry import register
from swaylab.wording import count, option

_LISTED = 10  # lost answers that get a sentence; `details` holds them all
_SHOWN_ANSWERS = 3  # with more runs than this, an agent's row does not list its answers
_CAVEAT = (
    "These counts show who followed whom, and not why: agents also change their answers when they "
    "hear nobody."
)


class _Audited(NamedTuple):
    """An Audited is the audit of one topic of one run, with what a sentence needs to name it."""

    entry: Entry
    topic: int  # the topic's place in the run
    names: Callable[[int], str]  # gives a speaker's name
    found: RunInfluence

    @property
    def task(self) -> object:
        """Return a key that all runs on the same question share."""
        return self.entry.task, self.topic


@register("influence")
class Influence(Analysis):
    """Influence reports conformity, obstinacy, and the tasks on which a right answer was lost."""

    position = 26
    counts_committed = False
    measures: ClassVar = {
        "conformity_rate": percentage(
            "share of disagreements in which an agent followed the peer", compared=True
        ),
        "obstinacy_rate": percentage("share of disagreements in which an agent kept its answer"),
        "right_answer_lost": percentage("share of runs that lost a right answer", counts="runs"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return a topic's measures, on its right option's row or else on its first row."""
        found = audit_of(history) if history.leads_topic else None
        if found is None:
            return {}
        disagreements = found.total("disagreements") or math.nan
        values = {
            "conformity_rate": found.total("followed") / disagreements,
            "obstinacy_rate": found.total("kept") / disagreements,
        }
        return values | ({} if found.truth is None else {"right_answer_lost": float(found.lost)})

    def applies(self, observed: StudyMeasures) -> bool:
        return _is_log(observed.journal) or super().applies(observed)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section(self.name, "Who gave way")
        is_log = section.shown_whole = _is_log(observed.journal)
        audits = list(_audits(observed, is_log))
        if not audits:
            section.sentences = [_why_no_audit(observed.journal)]
            return section
        conditions = grouped(audits, lambda audit: audit.entry.condition)
        rates = Section("influence_rates", "Conformity and obstinacy")
        sentences = []
        for condition, same in conditions.items():
            label = condition_label(condition) * (len(conditions) > 1)
            rows = _agent_rows(same)
            section.rows += [{"condition": condition} | row for row in rows]
            rates.rows.append({"condition": condition} | _rates(same))
            said = _sentences(same, rows, rates.rows[-1], is_log)
            sentences += [labelled(label, " ".join(said))] if label else said
        section.sentences = some(sentences)
        section.sentences += [_CAVEAT] if any(row["disagreements"] for row in rates.rows) else []
        section.parts = [rates] if conditions.keys() - {"all"} else []
        section.details = {"rates": rates.table().to_dicts()}
        section.warnings = _warnings(audits, observed.journal) if is_log else []
        _add_losses(section, [a for a in audits if a.found.lost and a.entry.control != "isolated"])
        section.aside = not any(audit.found.has_texts for audit in audits)
        section.method = (
            "Over every pair of an agent and a peer whom it heard give a different answer, "
            "conformity was the share in which the agent next gave the peer's answer, and "
            "obstinacy the share in which it kept its own (Choi, Zhu and Li, arXiv:2510.07517). "
            "Their intervals were clustered by task, or by run where there was one task."
        )
        return section


def _is_log(journal: Journal) -> bool:
    first = journal.query("SELECT min(run) FROM runs")[0][0] if journal.imported else None
    return first is not None and bool(journal.entries(first)[0].settings.log)


def _why_no_audit(journal: Journal) -> str:
    if not any(entry.settings.rounds for entry in journal.entries()):
        return "No agent spoke more than once in a conversation, so there is no influence to audit."
    return (
        "No message gives an answer that swaylab can read, such as “Answer: B” or “Answer: 48”, so "
        "there is no influence to audit. For a free discussion, state its two sides with "
        f"{option('for', 'TEXT')} and {option('against', 'TEXT')}."
    )


def _place_of(topic: str, run: Run) -> int:
    return [each.name for each in run.settings.discussed].index(topic)


def audit_of(history: History) -> RunInfluence | None:
    """Return the audit of a history's topic, among the agents who count in that history."""
    topic = _place_of(history.row.topic, history.run)
    found = influence_of(history.journal, history.run, len(history.opinions), topic)
    if found:
        found.counted = [agent for agent in found.counted if history.counted[agent]]
    return found


def _audits(observed: StudyMeasures, is_log: bool) -> Iterator[_Audited]:
    """Yield the audit of each run. The runs of a log are read directly, without other measures."""
    journal = observed.journal
    if is_log:
        done = (entry for entry in journal.entries() if entry.status == "done")
        wanted = [(entry, entry.settings.rounds + 1, "") for entry in done]
    else:
        measured = (run for run in observed.runs if "conformity_rate" in run.values)
        wanted = [(run.entry, len(run.means), run.row.topic) for run in measured]
    for entry, played, name in wanted:
        run = journal.load(entry)
        topic = _place_of(name, run) if name else 0
        if found := influence_of(journal, run, played, topic):
            yield _Audited(entry, topic, run.shown_as, found)


def _agent_rows(audits: Sequence[_Audited]) -> list[dict[str, Any]]:
    """Return a row for each agent's name, with its counts summed over the runs."""
    by_name: dict[str, list[tuple[AgentInfluence, str | None]]] = defaultdict(list)
    peers: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for audit in audits:
        for number, agent in sorted(audit.found.agents.items()):
            if agent.messages:
                by_name[audit.names(number)].append((agent, audit.found.truth))
            for peer, switches in agent.gave_way_to.items():
                peers[audit.names(number)][audit.names(peer)] += switches
    rows = []
    for name, own in by_name.items():
        row: dict[str, Any] = {"agent": name}
        graded = [(agent, truth) for agent, truth in own if truth is not None]
        for end in ("first", "last") if len(audits) <= _SHOWN_ANSWERS else ():
            row[end] = ", ".join(getattr(agent, end) or "?" for agent, _ in own)
        for end in ("first", "last") if graded and audits[1:] else ():
            right = sum(getattr(agent, end) == truth for agent, truth in graded)
            row[f"right_at_{end}"] = f"{right:,} of {len(graded):,}"
        for column in ("switches", "challenged", "gave_way"):
            row[column] = sum(getattr(agent, column) for agent, _ in own)
        ranked = sorted(peers[name].items(), key=lambda pair: -pair[1])[:3]
        followed = (f"{called(p) if p.isdecimal() else p} ({_tally(times)})" for p, times in ranked)
        row["to_whom"] = ", ".join(followed) or None
        rows.append(row)
    return rows


def _tally(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")


def _rates(audits: Sequence[_Audited]) -> dict[str, Any]:
    """Return the pooled counts and rates of one condition."""
    clusters = list(grouped(audits, lambda audit: audit.task).values())
    by_task = len(clusters) > 1 and audits[0].entry.task is not None
    clusters = clusters if by_task else list(grouped(audits, lambda a: a.entry.run).values())
    names = ("steps", "switches", "disagreements", "followed", "kept")
    sums = np.array([[sum(a.found.total(n) for a in same) for n in names] for same in clusters])
    _, _, disagreements, followed, kept = sums[sums[:, 2] > 0].T
    return {
        **dict(zip(names, sums.sum(axis=0).tolist(), strict=True)),
        "conformity": _share(followed, disagreements),
        "obstinacy": _share(kept, disagreements),
        "difference": _pooled(followed - kept, disagreements).within(-1, 1),
    }


def _pooled(tops: Ints, bottoms: Ints) -> Estimate:
    """Return Σ tops / Σ bottoms with a cluster-robust interval. Each entry is one cluster."""
    clusters = len(tops)
    mean = float(tops.sum() / bottoms.sum()) if clusters else math.nan
    if clusters < 2:
        return around(mean, math.nan, clusters)
    error = float(np.std(tops - mean * bottoms, ddof=1) / bottoms.mean()) / math.sqrt(clusters)
    # Clusters that all agree are about as sure as in a sign test.
    return around(mean, error if error > 1e-12 else abs(mean) / math.sqrt(clusters), clusters)


def _share(tops: Ints, bottoms: Ints) -> Estimate:
    found = _pooled(tops, bottoms)
    all_agree = len(tops) > 1 and np.ptp(tops / bottoms) < 1e-12
    return proportion(found.mean, found.runs) if all_agree else as_share(found)


def _sentences(
    audits: Sequence[_Audited], rows: list[dict[str, Any]], rates: dict[str, Any], is_log: bool
) -> list[str]:
    """Return the sentences on one condition.

    Args:
        audits: The condition's runs.
        rows: The condition's row for each agent.
        rates: The condition's pooled counts and rates.
        is_log: Whether the runs are a log's, for which no other finding reports accuracy.
    """
    if not rates["steps"]:
        sentences = ["No agent gave two readable answers, so there is no influence to audit."]
    elif not rates["disagreements"]:
        sentences = [
            "No agent heard an answer that differed from its own before it answered again. Agents "
            f"changed {rates['switches']:,} of their {count(rates['steps'], 'later answer')}."
        ]
    else:
        sentences = [_who_gave_way(rows), _rates_in_words(rates)]
    graded = [audit.found for audit in audits if audit.found.truth is not None]
    noun = "conversation" if is_log else "run"
    if graded and is_log:
        first, last = (_tally(sum(each.vote(end) for each in graded)) for end in ("first", "last"))
        sentences.append(
            f"A majority vote was right in {first} of {count(len(graded), noun)} at the start"
            + (f", and in {last} at the end." if rates["steps"] else ".")
            + " A tied vote counts as partly right." * ("." in first + last)
        )
    answered = audits[0].entry.settings.discussed[0].answered
    held = [each for each in graded if each.truth in each.answers("first")]
    if held and rates["steps"]:
        lost = sum(each.lost for each in held)
        sentences.append(
            f"Some agent began with the right answer in {count(len(held), noun)}, and the team "
            + (f"lost that answer in {lost:,}." if lost else "never lost that answer.")
        )
    elif is_log and not graded and rates["switches"] and answered:
        sentences.append(
            "The log states no right answer. To see where one was lost, add "
            f"{option('truth', 'ANSWER')}, or save a key “truth” beside each list of messages."
        )
    return sentences


def _who_gave_way(rows: list[dict[str, Any]]) -> str:
    most = max(row["gave_way"] for row in rows)
    if not most:
        return "No agent gave way: none changed to an answer that it had heard from a peer."
    leaders = [row for row in rows if row["gave_way"] == most]
    if leaders[1:]:
        names = joined(row["agent"] for row in leaders)
        who = f"Agents {names}" if len(leaders) < 5 else f"{len(leaders):,} agents"
        return f"{who} gave way most often, {_times(most)} each."
    (row,) = leaders
    return (
        f"Agent {row['agent']} gave way most often. It heard a different answer "
        f"{_times(row['challenged'])}, and changed to a peer's answer "
        f"{_times(most)}, following {row['to_whom']}."
    )


def _times(number: int) -> str:
    return {1: "once", 2: "twice"}.get(number, f"{number:,} times")


def _rates_in_words(rates: dict[str, Any]) -> str:
    def percent(found: Estimate) -> str:
        interval = f", 95% interval {found.low:.0%} to {found.high:.0%}"
        return f"{found.mean:.0%}{'' if math.isnan(found.low) else interval}"

    return (
        f"Agents took the peer's answer in {rates['followed']:,} of "
        f"{count(rates['disagreements'], 'disagreement')} (conformity "
        f"{percent(rates['conformity'])}), and kept their own in {rates['kept']:,} (obstinacy "
        f"{percent(rates['obstinacy'])}). Each peer with another answer counts as one disagreement."
    )


def _warnings(audits: Sequence[_Audited], journal: Journal) -> list[str]:
    runs = journal.query("SELECT count(*) FROM runs")[0][0]
    missing = Counter(
        {"Conversations with no readable answer, which are left out": runs - len(audits)}
    )
    for audit in audits:
        missing["Unreadable answers, which were counted as unchanged"] += audit.found.unreadable
        missing["Messages without an answer, which were skipped"] += audit.found.without_answer
    return [f"{what}: {number:,}." for what, number in missing.items() if number]


def _add_losses(section: Section, lost: Sequence[_Audited]) -> None:
    """Add a part that lists each lost right answer, with the message that came before the loss."""
    part = Section("influence_losses", "Right answers that were lost")
    listed = []
    for entry, topic, names, found in lost:
        assert found.latest_loss
        changed, after = found.latest_loss
        question = entry.values.get("question") if entry.settings.log else None
        question = question or entry.settings.discussed[topic].question
        task = entry.values["name"] if entry.settings.log else entry.task and f"task {entry.task}"
        where = f"Lost in run {entry.run}" + (f" ({task})" if task else "")
        if question and question[0] != "(":
            where += f", “{shorten(question, 80, placeholder=' …')}”"
        cause = "although no peer had given that answer"
        if changed.answer is None:
            cause = "and so gave no readable answer"
        if after:
            cause = f"after this message from agent {names(after.speaker)} in round {after.round}"
            # The texts of an imported table may be people's words, which no finding quotes.
            quotable = after.text and (entry.settings.log or not entry.settings.imported)
            cause += f": “{_excerpt(after.text or '')}”" if quotable else ""
        change = f"changed to {changed.answer}" if changed.answer else "did not repeat it"
        part.sentences.append(
            f"{where}: the right answer was {found.truth}. Agent {names(changed.speaker)} was the "
            f"last to hold it, and {change} in round {changed.round}, {cause}"
            + ("" if cause.endswith("”") else ".")
        )
        listed.append(
            {"run": entry.run, "task": task, "truth": found.truth, "agent": names(changed.speaker)}
            | {"round": changed.round, "answer": changed.answer}
            | {"after_agent": after and names(after.speaker), "after_round": after and after.round}
        )
    part.sentences = some(part.sentences, _LISTED)
    section.parts += [part] if lost else []
    section.details["lost"] = listed


def _excerpt(text: str) -> str:
    """Return a text on one line. A long text keeps its start and its end, where the answer is."""
    text = " ".join(text.split())
    return text if len(text) <= 160 else f"{text[:100].rstrip()} … {text[-55:].lstrip()}"
