"""The rules that `fit` learns from a folder, in words and as JSON."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from swaylab.analysis.rules.learner import Learner, TooLittleData
from swaylab.analysis.rules.pilots import Part, form_of, learner_of, parts_of
from swaylab.analysis.rules.stepping import StepLearner
from swaylab.analysis.section import Section, grouped, joined, plain, shortened
from swaylab.analysis.stats.estimates import ALPHA, holm, p_text
from swaylab.errors import InputError
from swaylab.runner.store.journal import Journal
from swaylab.wording import count, option

_MOST_PARTS = 12


@dataclass
class Learnt:
    """One rule, and whose it is."""

    name: str  # empty if a folder has only one
    parts: list[Part]
    learner: Learner


class Rules:
    """A rule for each kind of agent and each form of topic, and then for each value of `by`."""

    def __init__(self, journal: Journal, by: str | None = None) -> None:
        self._journal = journal
        entry = next((each for each in journal.entries() if each.phases), None)
        self._by = (
            journal.load(entry).phases[0].agents.find(by, option("by")) if by and entry else None
        )
        left_out = Counter[str]()
        parts = [
            part
            for part in parts_of(journal, left_out, self._by)
            if not part.trace.run.phases[0].agents.confederates[part.members].all()
        ]
        self.notes = [
            f"{count(number, 'run')} left out: {why}." for why, number in left_out.items()
        ]
        if not parts:
            raise TooLittleData(" ".join([f"{journal.folder} has no run to fit.", *self.notes]))
        kinds = list(grouped(parts, lambda part: (part.voice, form_of(part.trace.rows))).values())
        names = [_name(same, parts) if kinds[1:] else "" for same in kinds]
        self.whole = self._enough(
            [
                Learnt(n, same, learner_of(journal, same))
                for n, same in zip(names, kinds, strict=True)
            ]
        )
        if not self.whole:
            raise TooLittleData(" ".join(self.notes[-2:]))
        self.split = self._enough([p for each in self.whole for p in self._split(each)])

    def _enough(self, every: list[Learnt]) -> list[Learnt]:
        """Those that have data enough. Each of the others gets a note."""
        kept = []
        for each in every:
            try:
                each.learner.require_enough(each.name or self._journal.folder)
                kept.append(each)
            except TooLittleData as error:
                self.notes.append(str(error))
        return kept

    def _split(self, whole: Learnt) -> list[Learnt]:
        by = self._by
        if not by:
            return []
        runs = {part.trace.run.id: part.trace.run for part in whole.parts}
        columns = {key: np.array(run.phases[0].agents.values(by)) for key, run in runs.items()}
        values = sorted({value for column in columns.values() for value in column if value})
        if len(values) > _MOST_PARTS:
            raise InputError(
                f"{option('by', by)}: it has {len(values):,} values, and the limit is "
                f"{_MOST_PARTS}."
            )

        def only(value: str) -> Learnt:
            name = " · ".join(filter(None, [whole.name, f"{by}={value}"]))
            learner = learner_of(
                self._journal, whole.parts, lambda part: columns[part.trace.run.id] == value
            )
            return Learnt(name, whole.parts, learner)

        return list(map(only, values))

    def described(self) -> tuple[list[Section], dict[str, Any]]:
        """Their sections, and the same as JSON."""
        sections = list(map(_section, self.whole)) + list(map(_titled, self.split))
        records = [
            {"part": each.name or None, "sentences": section.sentences, **section.details}
            for each, section in zip(self.whole + self.split, sections, strict=True)
        ]
        swaying = _swaying(self.split)
        data = {"rules": records} | ({"swayed": swaying.to_dict()} if swaying.rows else {})
        return sections + [swaying] * bool(swaying.rows), plain(data)


def _name(same: list[Part], every: list[Part]) -> str:
    """What sets some parts apart from the rest."""
    facets = (
        lambda part: part.group,
        lambda part: shortened(part.entry.condition),
        lambda part: part.trace.topic,
    )
    words = [
        joined(ours)
        for facet in facets
        if len(ours := dict.fromkeys(map(facet, same))) < min(len(set(map(facet, every))), 4)
    ]
    return " · ".join(words) or f"{count(len({p.entry.run for p in same}), 'run')} alike"


def _titled(each: Learnt) -> Section:
    learner = each.learner
    whose = f" of {each.name}" if each.name else ""
    size = f"{count(len(learner.trace), 'step')} in {count(learner.runs, 'run')}"
    section = Section(f"rule{whose}", f"The rule{whose}, from {size}", learner.sentences())
    parameters = {name: found._asdict() for name, found in learner.parameters().items()}
    gains = {name: gain._asdict() for name, gain in learner.gains.items()}
    keys = ("mean", "low", "high")
    section.details = {
        "steps": len(learner.trace),
        "runs": learner.runs,
        "parameters": {name: {k: found[k] for k in keys} for name, found in parameters.items()},
        "nats": dict(zip(keys, learner.best.score(), strict=False)),
        "gains": {name: {k: gain[k] for k in keys} for name, gain in gains.items()},
        "beats_placebo": learner.influenced,
    }
    return section


def _section(each: Learnt) -> Section:
    section = _titled(each)
    loss = each.learner.best.score()
    section.rows = [{"held out": "the rule", "nats_a_step": loss.mean}] + [
        {"held out": name, "nats_a_step": loss.mean + gain.mean, "the_rule_gains": gain}
        for name, gain in each.learner.gains.items()
    ]
    return section


def _swaying(split: list[Learnt]) -> Section:
    """How far each class of speaker pulled each class of listener, where it is known who spoke."""
    section = Section("swayed", "Who swayed whom")
    tests = []
    for each in split:
        if isinstance(each.learner, StepLearner):
            pulls, differences = each.learner.swayed_by()
            section.rows += [
                {"listeners": each.name, "speakers": name, "pull": pull}
                for name, pull in pulls.items()
            ]
            tests += [(each.name, pair, found) for pair, found in differences.items()]
    for (listeners, pair, found), p in zip(tests, holm([t[2] for t in tests]), strict=True):
        if p < ALPHA:
            more, less = pair if found.mean > 0 else pair[::-1]
            section.sentences.append(
                f"{listeners}: {more} pulled them further than {less} did, by "
                f"{found.scaled(np.sign(found.mean)):.2f} of the gap (adjusted {p_text(p)})."
            )
    if not section.sentences:
        section.sentences.append(
            "These runs do not show that any speakers swayed more than others."
        )
    return section
