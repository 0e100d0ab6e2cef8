"""The finding on which option wins, for topics on which agents choose among options."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, SupportsFloat

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import Measure, percentage, without_controls
from swaylab.analysis.section import (
    SPELLED_OUT,
    Section,
    dotted,
    grouped,
    joined,
    labelled,
    point,
    some,
)
from swaylab.analysis.stats.cells import RunGroup, having, runs_in
from swaylab.numerics.options import leaders, votes
from swaylab.spec.registry import register
from swaylab.wording import count

_NAMED = 4  # options in one sentence; the table has them all


@register("votes")
class Votes(Analysis):
    """Votes counts each agent's favourite option as a vote, and reports the winner."""

    position = 30
    counts_committed = False
    measures: ClassVar = {
        "vote_share": Measure(
            "share of the vote", 0, 1, start="start_share", percent=True, counts="votes"
        ),
        "start_share": percentage("share of the first choices"),
        "won": percentage("share of runs won", counts="runs"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return one option's share of the first and final votes. A tie for first is no win."""
        if not _is_voted_on(history):
            return {}
        tally = votes(history.last_rows[history.block])
        won = leaders(tally)[history.row.place] and leaders(tally).sum() == 1
        start = votes(history.first_rows[history.block])[history.row.place]
        return {"vote_share": tally[history.row.place], "won": float(won), "start_share": start}

    def of_part(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return one option's share of a group's final votes."""
        if not _is_voted_on(history):
            return {}
        tally = votes(history.last_rows[history.block][:, history.counted])
        return {"vote_share": tally[history.row.place]}

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run["vote_share"] >= 0 for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("votes", "Who wins")
        voted = having(observed.cells, "vote_share")
        several = len({cell.first.row.topic for cell in voted}) > 1
        points = []
        for options in grouped(
            voted, lambda c: (c.first.entry.condition, c.first.row.topic)
        ).values():
            first = options[0].first
            label = options[0].label.removesuffix(first.topic).removesuffix(" · ")
            label = dotted(label, first.row.topic if several or not label else "")
            options.sort(key=lambda cell: -cell["vote_share"].mean)
            for cell in options:
                row, share = cell.first.row, cell["vote_share"]
                named = {"topic": row.topic, "option": row.option}
                numbers = cell.row("start_share", "vote_share", wins=cell["won"])
                section.rows.append(named | numbers | named)
                where = {"panel": label, "option": row.option, "place": row.place}
                points.append(where | point(share) | {"runs": share.runs})
            section.sentences.append(labelled(label, _results(options)))
        section.sentences = _choices_made_alone(voted) + some(section.sentences)
        section.chart("votes", points)
        section.method = (
            "Each agent voted for the option that it favoured most, and divided its vote equally "
            "in a tie."
        )
        if any(row["wins"].runs > 1 for row in section.rows):
            section.method += " The share of runs that an option won has a Wilson interval."
        return section


def _is_voted_on(history: History) -> bool:
    return history.row.form.has_measure("vote_share") and history.row.truth is None


def _results(options: Sequence[RunGroup]) -> str:
    """Return sentences on one vote, from the runs of each option in order of their shares."""
    vote = "uncommitted agents' vote" if options[0].first.has_committed else "vote"
    parts = []
    for cell in options[:1] if len(options) == 2 else options:  # the second mirrors the first
        wins, option = cell["won"], cell.first.row.option
        won = f"{wins:.0%} of runs" if wins.runs > 1 else "the run" if wins.mean else "nothing"
        parts.append(f"{option} took {cell['vote_share']:.0%} of the {vote}, and won {won}")
    if len(parts) > _NAMED + 1:
        parts[_NAMED:] = [f"none of the other {len(parts) - _NAMED} took more"]
    runs = len(options[0].runs)
    tied = runs - round(sum(run["won"] for run in runs_in(options)))
    ties = f" First place was tied in {tied:,} of {count(runs, 'run')}." if tied else ""
    return f"{'; '.join(parts)}.{ties}"


def winners(
    groups: Sequence[RunGroup],
    topic: str,
    by_condition: Callable[[Sequence[tuple[RunGroup, str]]], str],
) -> str:
    """Return a clause that names the option that won most often, in each condition.

    Args:
        groups: The runs, grouped by condition and by option.
        topic: The name of the topic whose options compete.
        by_condition: Lists several results, each with the condition that it belongs to.
    """
    options = [cell for cell in groups if cell.first.row.topic == topic and cell["won"].runs]
    results = []
    for rivals in grouped(options, lambda cell: cell.first.condition).values():
        most = max(cell["won"].mean for cell in rivals)
        best = [cell for cell in rivals if cell["won"].mean == most]
        names = joined(str(cell.first.row.option) for cell in best)
        runs = (best[0].how_many(lambda run: run["won"] == 1) or "").removeprefix("in ")
        won = f"{names}{' each' * (len(best) > 1)} won {runs}" if most else "no option won outright"
        results.append((best[0], won))
    if len(results) > SPELLED_OUT:
        return ""
    return by_condition(results) if results[1:] else "".join(text for _, text in results)


def _choices_made_alone(voted: list[RunGroup]) -> list[str]:
    """Return the model's own bias, if agents made their first choice with no view and no input."""
    runs = without_controls(runs_in(voted))
    if not all(run.unprompted for run in runs):
        return []
    options = grouped(runs, lambda run: run.topic).values()
    pooled = sorted((RunGroup("", same) for same in options), key=lambda c: -c["start_share"].mean)
    return [
        f"Before hearing anyone, agents chose {cell.first.row.option} in "
        f"{cell['start_share']:.0%} of cases."
        for cell, *_ in grouped(pooled, lambda cell: cell.first.row.topic).values()
    ]
