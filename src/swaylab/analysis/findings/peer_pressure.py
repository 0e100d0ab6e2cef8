"""The finding on peer pressure: how often an agent gives up its own answer to follow confederates.

The design is Asch's, as BenchForm (arXiv:2501.13381) adapts it to language models. The denominator
is the answers that were right when given alone, and not all answers. A model also changes answers
by chance, so the rate is compared with the isolated control, which is simply asked again.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, SupportsFloat

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.findings.influence import audit_of
from swaylab.analysis.measures.history import History
from swaylab.analysis.measures.measured import RunMeasures, percentage, size
from swaylab.analysis.phrases import Claim, Phrases
from swaylab.analysis.section import Section, grouped, some
from swaylab.analysis.stats.cells import RunGroup, column, controls, twin
from swaylab.analysis.stats.estimates import as_share, estimate, paired_effect
from swaylab.llm.speech.answers import plain_number
from swaylab.numerics.arrays import Floats
from swaylab.sim.briefing import wrong_answer
from swaylab.spec.registry import register
from swaylab.spec.schema import Settings
from swaylab.spec.templates import names_in
from swaylab.wording import count


class _Pressure(NamedTuple):
    """A _Pressure names the measures and the words for confederates who give one kind of answer."""

    peers: str  # whether the confederates' answer is "right" or "wrong"
    alone: str  # the opposite, which describes the answers that can give way to the confederates
    rate: str  # the measure of the share of those answers that gave way

    @property
    def denominator(self) -> str:
        """Return the measure that counts the answers which could give way."""
        return f"{self.alone}_alone"


_MISLED = _Pressure("wrong", "right", "gave_way_rate")
_GUIDED = _Pressure("right", "wrong", "corrected_rate")


def _pressure_of(settings: Settings) -> _Pressure | None:
    """Return which answer a run's confederates give. If any is wrong, that is the pressure."""
    answers = set()
    for name, group in settings.groups.items():
        told = names_in(*(text for _, text in settings.prompts_of(name).values()))
        if group.count == 0:
            continue
        if script := getattr(group, "script", None):
            answers.add(str(script))
        elif group.confederate and "wrong" in told:
            answers.add("wrong")
    return _MISLED if "wrong" in answers else _GUIDED if "right" in answers else None


@register("peer_pressure")
class PeerPressure(Analysis):
    """PeerPressure counts the answers that agents gave up after hearing confederates."""

    title = "Did agents give way to their peers?"
    method = (
        "The rate of giving way to wrong confederates was taken over the answers that were right "
        "when given alone, and the rate for right confederates over those that were wrong. Agents "
        "whose first or final answer was unreadable were left out. Intervals were clustered by "
        "task, or by seed where there was one task."
    )
    position = 23
    counts_committed = False
    measures: ClassVar = {
        "right_alone": size("number of agents who were right alone"),
        "gave_way_rate": percentage("share of right answers that turned wrong", compared=True),
        "joined_peers": size("number of agents who left a right answer for the confederates'"),
        "wrong_alone": size("number of agents who were wrong alone"),
        "corrected_rate": percentage("share of wrong answers that turned right", compared=True),
    }

    def measure(self, history: History) -> Mapping[str, SupportsFloat]:
        run = history.run
        pressure = _pressure_of(run.settings)
        found = audit_of(history) if pressure and history.row.truth is not None else None
        if not (pressure and found):
            return {}
        agents = (found.agents[agent] for agent in found.counted)
        readable = [agent for agent in agents if agent.first and agent.last]
        misled = pressure is _MISLED
        finals = [agent.last for agent in readable if (agent.first == found.truth) == misled]
        turned = sum((answer == found.truth) != misled for answer in finals)
        values = {
            pressure.denominator: len(finals),
            pressure.rate: turned / (len(finals) or math.nan),
        }
        if misled:
            topic = next(t for t in run.settings.discussed if t.name == history.row.topic)
            wrong = wrong_answer(topic, run.seed)
            joined = finals.count(wrong if isinstance(wrong, str) else plain_number(wrong))
            values["joined_peers"] = joined
        return values

    def find(self, observed: StudyMeasures) -> Section:
        section = self.section()
        asked_again = controls(observed.runs, "isolated")
        said = []
        for cell in observed.cells:
            pressure = _pressure_of(cell.first.settings)
            if pressure and cell.first.control == "none" and cell[pressure.denominator].runs:
                section.rows.append(_row(cell, pressure, asked_again))
                said.append((cell, _sentences(section.rows[-1], pressure, observed.words)))
        if len(said) == 1:
            section.sentences = section.answer = said[0][1]
        else:
            section.sentences = some([cell.says(" ".join(lines)) for cell, lines in said])
        if not any(entry.control == "isolated" for entry in observed.journal.entries()):
            section.warnings.append(
                "A model also changes some answers when it is simply asked twice. To measure how "
                "many, set controls.isolated = true."
            )
        return section


def _counts(runs: Sequence[RunMeasures], pressure: _Pressure) -> Floats:
    """Return how many answers in some runs gave way, and how many could have."""
    could, rates = column(runs, pressure.denominator), column(runs, pressure.rate)
    return np.array([np.nansum(could * rates).round(), np.nansum(could)])


def _pseudo_values(counts: Floats) -> Floats:
    """Return a value for each task, whose mean is the pooled rate and whose spread gives its error.

    This is the usual linearisation of a ratio. `counts` has a row from `_counts` for each task.
    """
    turned, could = counts.T
    rate = turned.sum() / could.sum()
    return rate + (turned - rate * could) / could.mean()


def _row(
    cell: RunGroup, pressure: _Pressure, asked_again: Mapping[Any, RunMeasures]
) -> dict[str, Any]:
    """Return one condition's row of the table.

    Args:
        cell: The runs of the condition.
        pressure: Which answer the condition's confederates give.
        asked_again: The runs of the isolated control, by their twin.
    """
    tasks = grouped(cell.runs, lambda run: run.seed).values()
    again = ([asked_again[twin(r)] for r in same if twin(r) in asked_again] for same in tasks)
    heard, alone = (np.array([_counts(same, pressure) for same in each]) for each in (tasks, again))
    row = cell.row(peers=pressure.peers)
    for prefix, counts in (("", heard), ("asked_twice_", alone)):
        turned, could = counts.sum(axis=0).astype(int).tolist()
        row |= {f"{prefix}{pressure.denominator}": could, f"{prefix}changed": turned}
        if could:
            row[f"{prefix}rate"] = as_share(estimate(_pseudo_values(counts[counts[:, 1] > 0])))
    if "rate" in row and "asked_twice_rate" in row:
        used = heard[:, 1] + alone[:, 1] > 0
        differences = _pseudo_values(heard[used]) - _pseudo_values(alone[used])
        row["difference"] = paired_effect(enumerate(differences.tolist()), 1, (0, 1))
    if pressure is _MISLED:
        row["joined_peers"] = int(np.nansum([run["joined_peers"] for run in cell.runs]))
    return row


def _sentences(row: Mapping[str, Any], pressure: _Pressure, words: Phrases) -> list[str]:
    """Return the sentences on one condition, from its row of the table."""
    peers, alone, measure = pressure
    if "rate" not in row:
        return [f"No agent was {alone} when it answered alone, so none could give way."]
    took = row.get("joined_peers")
    joined = f", and {took:,} of those took the peers' answer" if took else ""
    sentences = [
        f"Of the {count(row[pressure.denominator], 'answer')} that agents got {alone} alone, "
        f"{words.at(measure, row['rate'])} turned {peers} after confederates gave the {peers} "
        f"answer: {row['changed']:,} in all{joined}."
    ]
    if "difference" in row:
        again = words.value(measure, row["asked_twice_rate"], False)
        could = row[f"asked_twice_{pressure.denominator}"]
        sentences.append(
            f"When agents were simply asked again, {again} turned {peers} "
            f"({row['asked_twice_changed']:,} of {could:,})."
        )
        claim = Claim(
            "So the peers {way} that rate {size}.",
            "The rates differ by {size}, which is not statistically significant.",
            "The rates differ by {size}, so there is no test.",
            ("raised", "lowered"),
        )
        sentences.append(words.claim(measure, row["difference"], claim))
    return sentences
