"""A methods paragraph for a paper."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from swaylab.analysis.measures.run import Measured
from swaylab.analysis.section import Section
from swaylab.channel.registry import channel_of
from swaylab.files.text import count
from swaylab.speech.prompts import Prompts
from swaylab.store.journal import Entry, Journal
from swaylab.study.keys import label
from swaylab.study.schema import Conversation, Settings


def _listed(values: Iterable[Any]) -> str:
    known = list(dict.fromkeys(map(label, values)))
    if len(known) > 8:
        return f"{', '.join(known[:8])} and {len(known) - 8:,} other values"
    return " or ".join(filter(None, [", ".join(known[:-1]), *known[-1:]]))


@dataclass
class _Stated:
    every: list[Settings]
    runs: list[Measured]

    def setting(self, read: Callable[[Settings], object]) -> str:
        return _listed(map(read, self.every))

    def trait(self, mind: str, name: str) -> str:
        spans = [run.traits[mind, name] for run in self.runs if (mind, name) in run.traits]
        return _listed(f"{low:g}" if low == high else f"{low:g}–{high:g}" for low, high in spans)

    @property
    def worded(self) -> bool:
        return any(channel_of(settings.channel).worded for settings in self.every)


def methods(
    journal: Journal, entries: list[Entry], runs: list[Measured], sections: dict[str, Section]
) -> str:
    every = list({id(entry.settings): entry.settings for entry in entries}.values())
    sittings = journal.get("sittings", [])
    if not runs or not sittings:
        return ""

    stated = _Stated(every, runs)
    each, minds = stated.setting, {name: mind for run in runs for name, mind in run.minds.items()}
    dates = " to ".join(dict.fromkeys(s["date"][:10] for s in (sittings[0], sittings[-1])))
    topics = _listed(f"“{t.for_}” against “{t.against}”" for s in every for t in s.held)
    done = sum(entry.status == "done" for entry in entries)
    imported = journal.get("import")
    parts = [
        f"With swaylab {_listed(s['versions'].get('swaylab') for s in sittings)} ({dates}), we "
        f"{'analysed' if imported else 'simulated'} {count(done, 'run')} in "
        f"{count(len({e.condition for e in entries}), 'condition')}, each of "
        f"{_listed(f'{run.agents:,}' for run in runs)} "
        f"agents over {each(lambda s: s.rounds)} rounds "
        f"(network: {each(lambda s: s.network.kind or s.network.file)}; topic: {topics})."
    ]
    if imported:
        parts += [f"The transcripts came from {imported['source']}.", *imported["notes"]]
    else:
        parts += [mind.methods(name, stated) for name, mind in minds.items()]
    if not all(mind.judged for mind in minds.values()):
        parts.append(
            f"The channel was {each(lambda s: channel_of(s.channel).describe(s.channel))}, "
            f"with correction {each(lambda s: s.channel.correction)}."
        )
    if any(channel_of(settings.channel).pooled for settings in every):
        parts.append(
            f"All runs drew from one pool of {each(lambda s: s.channel.per_stance)} "
            "utterances per persona, topic and stance."
        )
    if stated.worded and any(settings.channel.foreign for settings in every):
        parts.append(
            f"Agents were asked to write in {each(lambda s: s.channel.foreign or 'English')}."
        )
    if talks := [settings.conversation for settings in every if settings.conversation]:
        parts.append(_conversation(talks, stated.worded, sections))
    if acts := [f"{name} ({act.kind})" for s in every for name, act in s.interventions.items()]:
        parts.append(f"Interventions were {_listed(acts).replace(' or ', ' and ')}.")
    for record in journal.get("models", []):
        heat = _sampling(journal, record)
        answered = f" (answering as {record['answered_by']})" if record["answered_by"] else ""
        parts.append(
            f"The {record['role'].replace('_', '-')} was {record['model']}{answered}{heat}."
        )
    if "usage" in sections:
        replaced = sorted({name for settings in every for name in settings.prompts})
        exceptions = f", except for: {', '.join(replaced)}" if replaced else ""
        parts.append(f"Prompts were swaylab's own{exceptions}.")
        parts.append(sections["usage"].sentences[0])
    if (channel := sections.get("channel")) and channel.details["utterances"]:
        lost = sum(channel.details["missing"].values())
        parts.append(
            f"Of {channel.details['utterances']:,} utterances, {lost:,} "
            "were refused, empty or unreadable, and were excluded."
        )
    if done < len(entries):
        parts.append(f"{count(len(entries) - done, 'run')} had not finished.")
    parts.append("Each statistic was computed per run; intervals are 95% t intervals over runs.")
    return " ".join(parts)


def _conversation(talks: list[Conversation], worded: bool, sections: dict[str, Section]) -> str:
    text = "From round 1, each speaker who held a number answered one message, drawn by trust"
    text += f" (redrafts: at most {_listed(t.redrafts for t in talks)})." if worded else "."
    if "arguments" in sections:
        passed = "as read in the words" if worded else "as they were meant"
        text += f" Listeners learned arguments {passed}"
        worn = any(talk.repetition != 1 for talk in talks)
        text += f" (repetition: {_listed(t.repetition for t in talks)})." if worn else "."
    if worded:
        text += " The leak alone was fitted over all of a condition's replies, with HC1 errors."
    return text


def _sampling(journal: Journal, record: dict[str, Any]) -> str:
    """The settings that a role's calls really used, which may differ from call to call."""
    if record["applied"] is None:
        return ""
    rows = journal.query(
        """SELECT DISTINCT json_remove(json_extract(details, '$.applied'), '$.seed'),
        json_extract(details, '$.unknown.temperature') FROM calls WHERE role = ? AND model = ?
        AND finish IS NOT NULL AND json_extract(details, '$.applied') IS NOT NULL""",
        [record["role"], record["model"]],
    )
    used = [json.loads(applied) for applied, _ in rows]
    if unsure := sorted({heat for _, heat in rows if heat is not None}):
        parts = [f"asked for temperature {_listed(unsure)}, which it may have ignored"]
    elif "temperature" in record["applied"]:
        heats = sorted({each["temperature"] for each in used if "temperature" in each})
        mixed = (
            ""
            if all("temperature" in each for each in used)
            else ", or its default once it rejected that"
        )
        parts = [f"at temperature {_listed(heats)}{mixed}"]
    else:
        parts = ["at its default temperature"]
    for name in ("top_k", "top_p", "min_p", "reasoning_effort", "device"):
        if values := [each[name] for each in used if name in each]:
            parts.append(
                f"{name.replace('_effort', ' effort').replace('_', '-')} {_listed(values)}"
            )
    return f", {', '.join(parts)}"


def templates(entries: list[Entry]) -> dict[str, str]:
    """The prompt templates in force. Each call's full prompt is in the calls table."""
    spoken = [e.settings for e in entries if channel_of(e.settings.channel).worded]
    return Prompts(spoken[0].prompts).templates if spoken else {}
