"""Rewriting a study as a forecast: LLM agents follow a rule fitted to a pilot, at no cost."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from swaylab.analysis.fitting.grouping import Part, Voice, form_of, learner_of, parts_of, voice_of
from swaylab.analysis.fitting.step_rule import StepLearner
from swaylab.analysis.section import grouped
from swaylab.errors import InputError
from swaylab.io.cells import listed
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.forecast import ForecastChannel
from swaylab.sim.minds.measured import Measured
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.builder import Builder
from swaylab.spec import resolve
from swaylab.spec.schema import UNSTATED, Settings
from swaylab.spec.study_spec import StudySpec
from swaylab.spec.topics import Dimension, Topic
from swaylab.wording import option

REFITS = 10  # fits to resampled pilot runs, which carry the rule's uncertainty into the forecast
FEWEST_RUNS = 40  # in each condition, so that their range is a 95% prediction interval
_KEPT = {"count", "opinion", "jitter", "confederate"}  # the keys of a group that stay
# The tables that only a study with language models needs.
_SPOKEN = {"channel", "prompts", "phrases", "context", "questions", "models", "endpoints", "limits"}


class PilotRules:
    """PilotRules gives the rules learnt from a pilot's folder, each fitted when needed."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.name = journal.folder.resolve().name
        self._parts = list(parts_of(journal, Counter()))
        self._rules: dict[object, dict[str, Any]] = {}
        if not self._parts:
            raise InputError(f"The pilot {journal.folder} has no run with a second round.")

    def rule(self, settings: Settings, group: str) -> dict[str, Any]:
        """Return the rule for a study's group, fitted to the pilot's agents that are like it."""
        topics = settings.discussed
        if len({form_of(topic.rows) for topic in topics}) > 1:
            raise InputError(
                f"{option('forecast')}: one rule cannot serve topics with different options, or "
                "both sides and estimates. Forecast them one at a time, with `topic`."
            )
        voice = voice_of(settings, group)
        key = (voice, str(topics))
        if key not in self._rules:
            alike = self._parts_with_voice(voice, group)
            parts = [part for topic in topics for part in self._parts_on_topic(topic, alike)]
            self._rules[key] = self._fitted(parts, topics)
        return self._rules[key]

    def _parts_with_voice(self, voice: Voice, group: str) -> list[Part]:
        """Return the pilot's parts with the group's model and prompts, or name what differs."""
        voices = grouped(self._parts, lambda part: part.voice)
        if self._journal.imported:  # whose model and prompts are not known
            if len(voices) > 1:
                raise InputError(
                    f"The pilot {self._journal.folder} has {len(voices)} models or conditions. "
                    f"Import one of them with {option('where')}."
                )
            return self._parts
        if voice in voices:
            return voices[voice]
        ours = dict(voice)
        theirs = dict(min(voices, key=lambda each: len(set(each) ^ set(voice))))
        key = next(key for key in ours | theirs if ours.get(key) != theirs.get(key))
        raise InputError(
            f"The pilot {self._journal.folder} has no agents like the group {group}: "
            f"{key.replace('the group', f'groups.{group}')} is {theirs.get(key, 'not set')[:80]} "
            f"there, and {ours.get(key, 'not set')[:80]} here. A rule holds only for its own model "
            "and prompts."
        )

    def _parts_on_topic(self, topic: Topic, parts: list[Part]) -> list[Part]:
        """Return the parts on a topic. An import's only topic stands for any topic of its form."""
        names = dict.fromkeys(part.trace.topic for part in parts)
        unnamed = bool(self._journal.imported) and len(names) == 1
        same = [part for part in parts if unnamed or part.trace.topic == topic.name]
        if not same:
            raise InputError(
                f"The pilot {self._journal.folder} has no topic {topic.name}, but: {listed(names)}."
            )
        theirs = same[0].trace.rows
        stand_ins = (UNSTATED["for"], f"({theirs[0].option})", "")
        worded = not self._journal.imported or theirs[0].for_ not in stand_ins
        if _wording(theirs, worded) != _wording(topic.rows, worded):
            raise InputError(
                f"The topic {topic.name} has other wording or options in the pilot "
                f"{self._journal.folder}. A rule holds only for its own topic."
            )
        return same

    def _fitted(self, parts: list[Part], topics: list[Topic]) -> dict[str, Any]:
        learner = learner_of(self._journal, parts)
        learner.require_enough(f"The pilot {self._journal.folder}")
        rule = learner.rule(self.name, REFITS).model_dump(mode="json", exclude_none=True)
        for each in (rule["stay_or_step"], *rule["refits"]) if "stay_or_step" in rule else ():
            if isinstance(learner, StepLearner) and not self._journal.imported:
                each["opening"] = learner.opening().model_dump()
            for key in ("attractors", "frames") if len(topics) == 1 else ():
                each[key] = dict(zip([topics[0].name], each[key].values(), strict=False))
        return rule


def _wording(rows: Sequence[Dimension], worded: bool) -> set[object]:
    """Return what must match between two topics: only the form, unless they are `worded`."""
    if not worded:
        return {(row.option, row.estimate) for row in rows}
    return {(row.option or row.against, row.estimate, row.for_, row.question) for row in rows}


def with_rules(settings: Settings, rules: dict[str, Any]) -> dict[str, Any]:
    """Return a run's keys with the groups in `rules` as measured agents, and no model's keys."""
    data = settings.model_dump(mode="python", exclude=_SPOKEN, exclude_defaults=True)
    for name, rule in rules.items():
        group = settings.groups[name].model_dump(include=_KEPT, exclude_none=True)
        data["groups"][name] = group | {"mind": Measured.name, "rule": rule}
    for group in data.get("groups", {}).values():
        group.pop("generator", None)
    for table in (data[name] for name in settings.exposures):
        for key in ("turns", "together", "payoff"):  # the rule has learnt what these do
            table.pop(key, None)
    return data | {"channel": {"kind": "exact"}}


@dataclass(eq=False)
class ForecastSpec(StudySpec):
    """A ForecastSpec is a study whose runs are rewritten to follow a pilot's rules."""

    pilot: PilotRules = field(kw_only=True)

    def _settings(self, *arguments: Any) -> Settings:
        live = super()._settings(*arguments)
        groups = {name: group for name, group in live.groups.items() if group.count != 0}
        modelled = [name for name, group in groups.items() if mind_named(group.mind).is_llm()]
        moving = [n for n, g in groups.items() if getattr(g, "kappa", None) != float("inf")]
        rules = {name: self.pilot.rule(live, name) for name in modelled or moving}
        absent = [name for name, group in live.groups.items() if group.count == 0]
        data = with_rules(live, rules | dict.fromkeys(absent))
        data["channel"] = {"kind": ForecastChannel.name, "pilot": self.pilot.name}
        return resolve.settings_of(Settings, data, {}, self.origin.source)


def forecast_of(study: StudySpec, journal: Journal) -> StudySpec:
    """Return a study as a forecast from a pilot's journal, with enough runs for an interval."""
    design = study.design
    if study.settings[0].is_survey:
        raise InputError(f"{option('forecast')} predicts opinions, and not a survey's answers.")
    if design.tasks:
        raise InputError(
            f"{option('forecast')}: a rule holds for its own topic, and not for [tasks]."
        )
    data = {key: value for key, value in study.data.items() if key != "published"}
    data["title"] = f"Forecast: {design.title or study.origin.name}"
    further = (seed for seed in range(2 * FEWEST_RUNS) if seed not in design.seeds)
    data["seeds"] = list(design.seeds)
    while len(data["seeds"]) * design.draws < FEWEST_RUNS:
        data["seeds"].append(next(further))
    asked = {name: each for one in study.settings for name, each in one.questions.items()}
    unasked = [name for name, question in asked.items() if not question.opinion]
    if design.outcome in unasked:
        raise InputError(
            f"outcome: a forecast predicts opinions, and not answers to {design.outcome}. Choose "
            f"another outcome with {option('set', 'outcome=final_mean')}."
        )
    if design.outcome in asked:
        del data["outcome"]
    warnings = [f"A forecast has no answers to: {', '.join(unasked)}."] if unasked else []
    if journal.imported:
        warnings.append("The pilot is imported, so its model and prompts could not be checked.")
    forecast = ForecastSpec(
        study.origin, data, study.warnings + warnings, pilot=PilotRules(journal)
    )
    builder = Builder(study.origin)
    if any(mind_named(name).is_llm() for each in forecast.settings for name in builder.minds(each)):
        raise InputError(
            f'{option("forecast")}: set mind = "context" for LLM agents under [groups], '
            "and not in a table of agents."
        )
    return forecast


def require_modelled(study: StudySpec) -> None:
    """Refuse to forecast a study without LLM agents, for which a dry run serves."""
    minds = (group.mind for settings in study.settings for group in settings.groups.values())
    if not any(mind_named(name).is_llm() for name in minds):
        raise InputError(
            f"{option('forecast')} is for groups of LLM agents, and this study has none. To "
            f"do a free dry run, add {option('set', 'channel.kind=exact')}."
        )
