"""What a study spent, and a methods paragraph for a paper."""

from collections.abc import Callable, Iterable
from typing import Any

from swaylab.analysis.measures import Measured
from swaylab.analysis.section import Section, count
from swaylab.channel.prompts import Prompts
from swaylab.store.journal import Entry, Journal
from swaylab.study.keys import label
from swaylab.study.schema import Settings


def usage(journal: Journal) -> Section:
    section = Section("usage", "Calls and cost")
    rows = journal.query(
        """SELECT role, model, count(*) AS calls,
        sum(finish IS NULL AND status != 'sent') AS failed,
        sum(status IN ('refused', 'empty', 'unreadable')) AS unusable,
        sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
        iif(sum(finish IS NOT NULL AND cost IS NULL), NULL, total(cost)) AS cost
        FROM calls WHERE NOT inherited GROUP BY role, model ORDER BY min(id)"""
    )
    section.rows = [dict(row) for row in rows]
    if not rows:
        return section
    totals = {key: sum(row[key] or 0 for row in rows) for key in rows[0].keys()[2:]}
    unknown = list(dict.fromkeys(row["model"] for row in rows if row["cost"] is None))
    cost = f"${totals['cost']:.4f}" if totals["cost"] else "nothing"
    if unknown:
        cost = f"{cost} and " * bool(totals["cost"]) + f"an unknown amount for {', '.join(unknown)}"
    section.sentences.append(
        f"{count(totals['calls'], 'call')} read {totals['input_tokens']:,} tokens, wrote "
        f"{totals['output_tokens']:,}, and cost {cost}."
        + f" {totals['failed']:,} failed or were lost in flight."
        * bool(totals["failed"])
    )
    section.details = totals | {
        "cost": None if unknown else totals["cost"],
        "models": journal.get("models", []),
    }
    for record in journal.get("models", []):
        if record["differences"]:
            section.sentences.append(
                f"{record['model']} as {record['role']}: {'; '.join(record['differences'])}."
            )
    for model, answered in journal.query(
        """SELECT model, group_concat(DISTINCT answered_by) FROM calls WHERE answered_by IS NOT NULL
        GROUP BY model HAVING count(DISTINCT answered_by) > 1"""
    ):
        section.warnings.append(f"More than one model answered for {model}: {answered}.")
    return section


def _listed(values: Iterable[Any]) -> str:
    known = list(dict.fromkeys(map(label, values)))
    if len(known) > 8:
        return f"{', '.join(known[:8])} and {len(known) - 8:,} other values"
    return " or ".join(filter(None, [", ".join(known[:-1]), *known[-1:]]))


def _channel(settings: Settings) -> str:
    kind = settings.channel.kind
    return f"simulated from the profile {settings.channel.profile}" if kind == "profile" else kind


def methods(
    journal: Journal, entries: list[Entry], runs: list[Measured], sections: dict[str, Section]
) -> str:
    every = list({id(entry.settings): entry.settings for entry in entries}.values())
    sittings = journal.get("sittings", [])
    if not runs or not sittings:
        return ""

    def each(value: Callable[[Settings], Any]) -> str:
        return _listed(map(value, every))

    minds = {mind for run in runs for mind in run.minds}
    kinds = {settings.channel.kind for settings in every}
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
    if "belief" in minds:
        parts.append(
            "Belief agents held a Beta credence outside the "
            "model (Akbar et al., arXiv:2609.21997), with "
            f"forgetting γ = {each(lambda s: s.belief.gamma)} "
            f"per {each(lambda s: s.belief.forgetting)} and "
            f"evidence weight {each(lambda s: s.belief.weight)}. The channel was "
            f"{each(_channel)}, "
            f"with correction {each(lambda s: s.channel.correction)}."
        )
    if "context" in minds and not imported:
        parts.append(
            "Context agents followed DeGroot's rule exactly."
            if kinds == {"exact"}
            else "Context agents revised their opinion in the prompt "
            "(Yazici et al., arXiv:2601.21540), in at most "
            f"{each(lambda s: s.context.words)} words, with "
            f"{each(lambda s: 'weighted' if s.context.weighted else 'weightless')} prompts."
        )
    if "pool" in kinds:
        parts.append(
            f"All runs drew from one pool of {each(lambda s: s.channel.per_stance)} "
            "utterances per persona, topic and stance."
        )
    if acts := [f"{name} ({act.kind})" for s in every for name, act in s.interventions.items()]:
        parts.append(f"Interventions were {_listed(acts).replace(' or ', ' and ')}.")
    for record in journal.get("models", []):
        applied = record["applied"]
        heat = (
            ""
            if applied is None
            else f", at temperature {applied['temperature']:g}"
            if "temperature" in applied
            else ", at its default temperature"
        )
        answered = f" (answering as {record['answered_by']})" * bool(record["answered_by"])
        parts.append(
            f"The {record['role'].replace('_', '-')} was {record['model']}{answered}{heat}."
        )
    if "usage" in sections:
        replaced = sorted({name for settings in every for name in settings.prompts})
        exceptions = f", except for: {', '.join(replaced)}" * bool(replaced)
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


def templates(entries: list[Entry]) -> dict[str, str]:
    """The prompt templates in force. Each call's full prompt is in the calls table."""
    spoken = [e.settings for e in entries if e.settings.channel.kind in ("language", "pool")]
    return Prompts(spoken[0].prompts).templates if spoken else {}
