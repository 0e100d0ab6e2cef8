"""The finding on which option wins, for topics on which agents choose among options."""

from collections.abc import Callable, Mapping, Sequence
from typing import ClassVar, SupportsFloat

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.measures.definitions import Measure, percentage
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import without_controls
from swaylab.analysis.section import SPELLED_OUT, Section, frame, grouped, joined, labelled, some
from swaylab.analysis.stats.cells import RunGroup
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
        "won": Measure("share of runs won", 0, 1, compared=False, percent=True, counts="runs"),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return one option's share of the first and final votes. A tie for first is no win."""
        if not history.row.option or history.row.truth is not None:
            return {}
        tally = votes(history.last_rows[history.block])
        won = leaders(tally)[history.row.place] and leaders(tally).sum() == 1
        start = votes(history.first_rows[history.block])[history.row.place]
        return {"vote_share": tally[history.row.place], "won": float(won), "start_share": start}

    def of_part(self, history: History) -> Mapping[str, SupportsFloat]:
        """Return one option's share of a group's final votes."""
        if not history.row.option or history.row.truth is not None:
            return {}
        tally = votes(history.last_rows[history.block][:, history.counted])
        return {"vote_share": tally[history.row.place]}

    def applies(self, observed: StudyMeasures) -> bool:
        return any(run["vote_share"] >= 0 for run in observed.runs)

    def find(self, observed: StudyMeasures) -> Section:
        section = Section("votes", "Who wins")
        points = []
        voted = [cell for cell in observed.cells if cell["vote_share"].runs]
        for options in grouped(
            voted, lambda c: (c.runs[0].entry.condition, c.runs[0].row.topic)
        ).values():
            first = options[0].runs[0]
            parts = []
            vote = "uncommitted agents' vote" if first.uncommitted < first.agents else "vote"
            label = options[0].label.removesuffix(first.topic).removesuffix(" · ")
            several = len({cell.runs[0].row.topic for cell in voted}) > 1
            label = " · ".join(
                filter(None, [label, first.row.topic if several or not label else ""])
            )
            for cell in sorted(options, key=lambda cell: -cell["vote_share"].mean):
                option = cell.runs[0].row.option
                share = cell["vote_share"]
                wins = cell["won"]
                named = {"topic": first.row.topic, "option": option}
                section.rows.append(
                    named | cell.row("start_share", vote_share=share, wins=wins) | named
                )
                won = (
                    f"{wins:.0%} of runs"
                    if wins.runs > 1
                    else "the run"
                    if wins.mean
                    else "nothing"
                )
                parts.append(f"{option} took {share:.0%} of the {vote}, and won {won}")
                point = {"panel": label, "option": option, "place": cell.runs[0].row.place}
                points.append(point | share._asdict())
            runs = len(options[0].runs)
            tied = runs - round(sum(run["won"] for cell in options for run in cell.runs))
            ties = f" First place was tied in {tied:,} of {count(runs, 'run')}." if tied else ""
            shown = parts[:1] if len(parts) == 2 else parts  # the second mirrors the first
            if len(parts) > _NAMED + 1:
                shown = [*parts[:_NAMED], f"none of the other {len(parts) - _NAMED} took more"]
            section.sentences.append(labelled(label, f"{'; '.join(shown)}.{ties}"))
        section.sentences = _choices_made_alone(voted) + some(section.sentences)
        section.data["votes"] = frame(points).drop("error", "freedom", "among")
        section.method = (
            "Each agent voted for the option that it favoured most, and divided its vote equally "
            "in a tie."
        )
        if any(row["wins"].runs > 1 for row in section.rows):
            section.method += " The share of runs that an option won has a Wilson interval."
        return section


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
    options = [cell for cell in groups if cell.runs[0].row.topic == topic and cell["won"].runs]
    results = []
    for rivals in grouped(options, lambda cell: cell.runs[0].condition).values():
        most = max(cell["won"].mean for cell in rivals)
        best = [cell for cell in rivals if cell["won"].mean == most]
        names = joined(str(cell.runs[0].row.option) for cell in best)
        runs = (best[0].how_many(lambda run: run["won"] == 1) or "").removeprefix("in ")
        won = f"{names}{' each' * (len(best) > 1)} won {runs}" if most else "no option won outright"
        results.append((best[0], won))
    if len(results) > SPELLED_OUT:
        return ""
    return by_condition(results) if results[1:] else "".join(text for _, text in results)


def _choices_made_alone(voted: list[RunGroup]) -> list[str]:
    """Return the model's own bias, if agents made their first choice with no view and no input."""
    runs = without_controls([run for cell in voted for run in cell.runs])
    if not all(run.unprompted for run in runs):
        return []
    options = grouped(runs, lambda run: run.topic).values()
    pooled = sorted((RunGroup("", same) for same in options), key=lambda c: -c["start_share"].mean)
    return [
        f"Before hearing anyone, agents chose {cell.runs[0].row.option} in "
        f"{cell['start_share']:.0%} of cases."
        for cell, *_ in grouped(pooled, lambda cell: cell.runs[0].row.topic).values()
    ]
