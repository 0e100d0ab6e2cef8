"""The findings on measured agents, who follow an update rule that was fitted to data.

One finding says how often the agents met situations that the data did not cover. In a forecast, it
also says where a run with the real model should end.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from swaylab.analysis.findings.base import Analysis, StudyMeasures
from swaylab.analysis.fitting.choice_rule import ChoiceLearner
from swaylab.analysis.fitting.steps import answers_of, situations_of
from swaylab.analysis.fitting.traces import Trace, traces
from swaylab.analysis.measures.measured import RunMeasures, free_mean
from swaylab.analysis.section import Section, some
from swaylab.analysis.stats.cells import RunGroup
from swaylab.analysis.stats.estimates import ALPHA, Estimate, Refitted
from swaylab.numerics.arrays import evenly
from swaylab.numerics.stay_or_step import Frame
from swaylab.sim.minds.numeric import rules_of
from swaylab.spec.registry import register
from swaylab.spec.rules import MeasuredRule
from swaylab.wording import count

_RUNS = 5  # the most runs of each condition whose steps are examined
_AGENTS = 1000  # the most agents examined in each of those runs
_LARGE = 100_000  # with this many agents, one run is enough
_STEP = (
    "Under a stay-or-step rule, an agent either kept its opinion or took a noisy step. The chance "
    "and the size of a step depended on what the agent had heard, as they did in the rule's data."
)
_CHOICE = (
    "Under a choice rule, an agent drew an option at random, with chances that depended on its "
    "memory of past meetings, as they did in the rule's data."
)


@register("measured")
class BeyondTheData(Analysis):
    """BeyondTheData reports how far measured agents went beyond their rule's data."""

    position = 15

    def applies(self, observed: StudyMeasures) -> bool:
        return any(rules_of(cell.first.settings) for cell in observed.cells)

    def find(self, observed: StudyMeasures) -> Section:
        cells = [cell for cell in leading(observed) if rules_of(cell.first.settings)]
        forecast = isinstance(observed.runs[0].seed, Refitted)
        section = Section("forecast", "Where a run with the real model should end")
        if not forecast:
            section = Section("measured", "How far the rule is known to hold")
        low, high = observed.words.scale
        total = Counter[bool]()
        for cell in cells:
            covered = _covered(observed, cell)
            if cell.first.control == "none":
                total += covered
            outside = covered[False] / covered.total() if covered else None
            section.rows.append(cell.row(outside=outside))
            if forecast:
                name = forecast_measure(observed, cell)
                found = band(cell.runs, name)
                section.rows[-1] |= {"final_mean": cell["final_mean"], name: cell[name]}
                section.rows[-1]["single_run"] = found
                section.sentences.append(cell.says(_ending(cell, found.scaled(high - low, low))))
        section.sentences = some(section.sentences) + _beyond(cells, section, total, forecast)
        rules = [rule for c in cells for rule in rules_of(c.first.settings).values()]
        section.method = " ".join(dict.fromkeys(_CHOICE if r.choice else _STEP for r in rules))
        if forecast:
            section.method += (
                " The rule was fitted again on bootstrap samples of the pilot's runs, and each "
                "simulated run followed one of these fits. The intervals include the variance "
                "between the fits."
            )
        return section


def leading(observed: StudyMeasures) -> list[RunGroup]:
    """Return the runs by condition and topic. Of a topic's options, only the leader is kept."""
    focus = observed.comparison.focus
    return [c for c in observed.cells if not c.first.row.option or c.first.topic in focus]


def forecast_measure(observed: StudyMeasures, cell: RunGroup) -> str:
    """Return the measure that a forecast predicts. It leaves out any committed agents."""
    leads = observed.comparison.focus.get(cell.first.topic)
    if cell["vote_share"].runs:
        return "vote_share"
    return "free_mean" if leads == "free_mean" else free_mean(cell.runs)


def band(runs: Sequence[RunMeasures], name: str) -> Estimate:
    """Return a measure's mean, with the range in which 95% of further runs would end."""
    finals = np.sort([run[name] for run in runs])
    cut = max(int((len(finals) + 1) * ALPHA / 2) - 1, 0)
    ends = (float(finals[cut]), float(finals[-1 - cut]))
    return Estimate(float(finals.mean()), *ends, float(finals.std()), len(finals), len(finals) - 1)


def _ending(cell: RunGroup, found: Estimate) -> str:
    option = cell.first.row.option
    what = f"share of {option}" if option else "mean opinion"
    if cell.first.has_committed:
        what += " among uncommitted agents"
    spec = "z.0%" if option else "z.2f"
    return (
        f"a run's {what} should end at {found.mean:{spec}} on average, and 95% of single runs "
        f"should end between {found.low:{spec}} and {found.high:{spec}}."
    )


def _covered(observed: StudyMeasures, cell: RunGroup) -> Counter[bool]:
    """Return how many sampled steps were (True) and were not (False) covered by the rule's data."""
    covered = Counter[bool]()
    for at in evenly(len(cell.runs), _RUNS if cell.first.agents < _LARGE else 1):
        measures = cell.runs[at]
        run = observed.journal.load(measures.entry)
        every = traces(observed.journal, run, 0, most=_AGENTS)
        trace = next(each for each in every if each.topic == measures.row.topic)
        for group, rule in rules_of(run.settings).items():
            known = set(rule.data.situations)
            own = trace.of(run.phases[0].agents.having("group", group))
            covered.update(each in known for each in _situations(own, rule) if known)
    return covered


def _situations(trace: Trace, rule: MeasuredRule) -> list[str]:
    if rule.stay_or_step is None:
        return ChoiceLearner([trace]).situations()
    frames = {topic: Frame(*each) for topic, each in rule.stay_or_step.frames.items()}
    return situations_of(answers_of([trace], frames).steps)


def _beyond(
    cells: list[RunGroup], section: Section, total: Counter[bool], forecast: bool
) -> list[str]:
    if not total:
        return []
    sentence = f"{total[False] / total.total():.0%} of steps lay outside the situations that the "
    sentence += "pilot covered" if forecast else "rule's data covered"
    shares = [row["outside"] or 0 for row in section.rows]
    if round(max(shares), 2) > round(total[False] / total.total(), 2):
        sentence += f", and {max(shares):.0%} in {cells[int(np.argmax(shares))].label}"
    lines = [f"{sentence}."]
    settings = [cell.first.settings for cell in cells]
    seen = min(rule.data.rounds for each in settings for rule in rules_of(each).values())
    rounds = max(each.rounds for each in settings)
    if 0 < seen < rounds:
        lines.append(
            f"In those data an agent updated at most {count(seen, 'time')}, but these runs have "
            f"{rounds:,} rounds."
        )
    return lines
