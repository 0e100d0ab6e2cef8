"""Writing the methods paragraph, which a user can paste into a paper."""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import BaseModel

from swaylab.analysis.findings import lineage
from swaylab.analysis.measures.measured import RunMeasures
from swaylab.analysis.measures.survey import SurveyAnswers
from swaylab.analysis.section import Section, grouped, joined, ranged
from swaylab.analysis.stats.estimates import Refitted
from swaylab.io.cells import without_ids
from swaylab.llm.speech.prompts import TEMPLATES, Prompts
from swaylab.runner.store.database import ModelRecord
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.worlds.base import world_of
from swaylab.spec.keys import is_named, label, leaves
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import UNSTATED, Conversation, Group, Settings
from swaylab.spec.topics import Topic
from swaylab.wording import count

_MOST_GROUPS = 6  # more groups than this are described together
_IDS = ("agents", "add", "cut")  # keys whose values may name survey respondents
_TASK_OF_ROLE = {
    "generator": "wrote the agents' messages",
    "appraiser": "read each message as evidence for the listeners",
    "respondent": "answered the private questions",
    "judge": "scored the opinion in each LLM agent's text",
}


def _listed(values: Iterable[Any], joint: str = "or") -> str:
    """Return the distinct values as a list in words, of at most eight values."""
    known = list(dict.fromkeys(map(label, values)))
    if len(known) > 8:
        return f"{', '.join(known[:8])} and {len(known) - 8:,} other values"
    return joined(known, joint)


def _value(value: Any) -> str:
    return f"“{value}”" if isinstance(value, str) and " " in value else label(value)


def _keys(tables: Iterable[Mapping[str, Any]]) -> str:
    """Return each key of some tables in words, with the values that the key takes in them."""
    pairs = grouped((pair for table in tables for pair in leaves(table)), lambda pair: pair[0])
    return ", ".join(
        f"{key} = {_listed(_value(value) for _, value in same)}" for key, same in pairs.items()
    )


def _named(opening: str, tables: Iterable[tuple[str, Mapping[str, Any]]]) -> list[str]:
    """Return a sentence that lists named tables with their keys, or [] if there is no table."""
    by_name = grouped(tables, lambda pair: pair[0])
    listed = ((name, _keys(table for _, table in same)) for name, same in by_name.items())
    parts = [f"“{name}” ({keys})" if keys else f"“{name}”" for name, keys in listed]
    return [f"{opening} {joined(parts)}."] if parts else []


def _nameless(table: BaseModel, settings: Settings) -> dict[str, Any]:
    """Return the keys that a table sets, with a count in place of each list of respondents' ids."""
    return {
        key: f"{len(value)} by id" if settings.agents and key.endswith(_IDS) else value
        for key, value in leaves(table.model_dump(exclude_defaults=True, exclude={"name"}))
        if value != []
    }


@dataclass
class _Stated:
    """_Stated lists, in words, the values that a setting takes across a study's runs."""

    every: list[Settings]
    runs: list[RunMeasures]

    def setting(self, read: Callable[[Settings], object]) -> str:
        return _listed(map(read, self.every))

    def trait(self, mind: str, name: str) -> str:
        spans = [run.traits[mind, name] for run in self.runs if (mind, name) in run.traits]
        return _listed(f"{low:g}" if low == high else f"{low:g}–{high:g}" for low, high in spans)

    @property
    def worded(self) -> bool:
        return any(channel_of(settings.channel).uses_models() for settings in self.every)

    @property
    def has_confederates(self) -> bool:
        return any(group.confederate for each in self.every for group in each.groups.values())

    @property
    def numeric_speakers(self) -> bool:
        """Return whether some agent holds its opinion as a number, which a channel must carry."""
        minds = (mind for run in self.runs for mind in run.minds.values())
        numeric = any(mind.is_moved_by_evidence() or mind.weighs_arguments() for mind in minds)
        return numeric and not all(settings.topicless for settings in self.every)


def methods(
    journal: Journal, entries: list[Entry], runs: list[RunMeasures], sections: dict[str, Section]
) -> str:
    """Return the methods paragraph, or "" if no run has been measured.

    Args:
        journal: The results folder's journal.
        entries: Every run that the journal lists, finished or not.
        runs: The measures of the runs on which the findings rest.
        sections: The findings by name, each of which may add a sentence on its statistical tests.
    """
    imported = journal.imported
    is_log = bool(entries and entries[0].settings.log)
    if not (runs or is_log) or not journal.sittings:
        return ""
    stated = _Stated(list({id(r.settings): r.settings for r in runs}.values()), runs)
    parts = [_overview(journal, entries, stated)]
    if imported:
        parts.append(f"The data came from {imported.source}.")
        noted = " ".join(map(without_ids, imported.notes))
        parts += [f"The import's record was as follows. {noted}"] if noted else []
        if imported.scale != (0, 1):
            low, high = imported.scale
            parts.append(
                f"Answers from {low:g} (against) to {high:g} (for) were rescaled linearly to run "
                "from 0 to 1 for the analysis, and results were converted back."
            )
    else:
        parts += [
            *_design(journal, runs),
            *_world(stated),
            *_population(journal, stated),
            *_speech(stated, sections),
        ]
        parts += [*_private_statements(journal, runs), *_history(journal, stated)]
    for record in journal.models:
        answered = f" (answering as {record['answered_by']})" if record["answered_by"] else ""
        role = record["role"].replace("_", "-")
        sampling = _sampling(journal, record)
        task = f", which {_TASK_OF_ROLE[role]}," if role in _TASK_OF_ROLE and not imported else ""
        if role == "generator" and any(settings.world for settings in stated.every):
            task = ", which chose the LLM agents' actions and wrote any messages,"
        parts.append(f"The {role}{task} was {record['model']}{answered}{sampling}.")
    if "usage" in sections and runs:
        parts += [*_prompts(journal, stated), sections["usage"].sentences[0]]
    parts += _exclusions(entries, runs, sections)
    return " ".join(
        [*parts, *_statistics(runs), *filter(None, (s.method for s in sections.values()))]
    )


def _private_statements(journal: Journal, runs: list[RunMeasures]) -> list[str]:
    """Return how first and final opinions were measured, if agents stated them in private."""
    spoken = {run.entry.condition: run for run in runs if run.channel.uses_models()}
    ends = {
        words: None
        for run in spoken.values()
        for round_, words in (
            (0, "first opinion before hearing anyone"),
            (run.last_round, "final opinion after hearing every message"),
        )
        if journal.round(run.entry.run, round_).statements
    }
    stated = joined(f"its {words}" for words in ends)
    return [f"Each LLM agent stated {stated}, in private, so that nobody heard it."] if ends else []


def _prompts(journal: Journal, stated: _Stated) -> list[str]:
    """Return sentences that quote the templates that were sent. Built-in prompts are only named."""
    roles = _roles_prompted(journal, stated.runs)
    replaced = {
        (f"prompts.{k}", v) for s in stated.every for k, v in s.prompts.items() if k in roles
    }
    sent = [
        f"{key}: “{' '.join(text.split())}”"
        for key, text in [*sorted(replaced), *journal.templates]
    ]
    own = [
        role.replace("_", "-") for role in roles if not all(role in s.prompts for s in stated.every)
    ]
    parts = [f"The prompts for the {_listed(own, 'and')} were swaylab's defaults."] if own else []
    return parts + ([f"The prompt templates were as follows. {'; '.join(sent)}."] if sent else [])


def _topic_in_words(topic: Topic) -> str:
    if topic.answered:
        options = [
            name if name == text else f"{name} “{text}”"
            for name, text in topic.form.choices.items()
        ]
        details = [f"“{topic.question}”"] if topic.question else []
        details += [f"with the options {joined(options)}"] if options else []
        details += [] if topic.truth is None else [f"whose right answer is {label(topic.truth)}"]
        return f"{topic.name} ({', '.join(details)})"
    if topic.for_ == UNSTATED["for"]:
        return f"“{topic.name}”"
    return f"{topic.name} (“{topic.for_}” versus “{topic.against}”)"


def _overview(journal: Journal, entries: list[Entry], stated: _Stated) -> str:
    """Return the opening sentences, on how much was simulated or analysed, and on what topic."""
    sittings, runs = journal.sittings, stated.runs
    dates = " to ".join(dict.fromkeys(s["date"][:10] for s in (sittings[0], sittings[-1])))
    opening = (
        f"With swaylab {_listed(s['versions'].get('swaylab') for s in sittings)} ({dates}), we"
    )
    log = f"{opening} analysed a log of {count(len(entries), 'conversation')} among agents."
    if not runs:
        return f"{log} Answers were found in the messages by fixed text patterns, not by a model."
    conditions = count(len({run.entry.condition for run in runs}), "condition")
    lengths = sorted({run.last_round for run in runs})
    rounds = ranged(lengths, "round")
    if entries[0].settings.log:
        size = log
    elif entries[0].settings.is_survey:
        people = count(SurveyAnswers([journal]).size, "simulated respondent")
        did = "analysed the answers of" if journal.imported else "surveyed"
        talk = f", and asked again after {rounds}" * (lengths != [0])
        size = f"{opening} {did} {people} in {conditions}{talk}."
    else:
        size = (
            f"{opening} {'analysed' if journal.imported else 'simulated'} "
            f"{count(len({run.entry.run for run in runs}), 'run')} in {conditions}, each of "
            f"{ranged({run.agents for run in runs}, 'agent')}"
            f"{' and the confederates' * stated.has_confederates}"
            f"{f' over {rounds}' * (lengths != [0])}."
        )
    tasks = journal.about.design.get("tasks")
    if tasks:
        drawn = "a seeded sample of " if tasks["count"] else ""
        number = count(len({run.entry.task for run in runs}), "question")
        return f"{size} Each run took one question, out of {drawn}{number} from {tasks['file']}."
    topics = dict.fromkeys(_topic_in_words(t) for each in stated.every for t in each.discussed)
    # An imported table may name no topic, and a study with a world needs none.
    if list(topics) == ["“topic”"] or all(settings.topicless for settings in stated.every):
        return size
    return f"{size} The {'topics were' if len(topics) > 1 else 'topic was'} {'; '.join(topics)}."


def _design(journal: Journal, runs: list[RunMeasures]) -> list[str]:
    design = journal.about.design
    seeds = sorted({run.entry.seed for run in runs})
    drawn = bool(design["draw"]) or design["draws"] > 1
    seeds = design["seeds"] if drawn else seeds
    whole = len(seeds) > 2 and seeds == list(range(seeds[0], seeds[-1] + 1))
    listed = f"{seeds[0]} to {seeds[-1]}" if whole else joined(map(str, seeds))
    parts = [f"The random {'seeds were' if seeds[1:] else 'seed was'} {listed}."]
    for table, lead in (("sweep", "We varied"), ("robustness", "To test robustness, we varied")):
        varied = [f"{key} over {_swept(values)}" for key, values in design.get(table, {}).items()]
        parts += [f"{lead} {joined(varied)}."] if varied else []
    if drawn:
        given = (
            (k, {a: b for a, b in v.items() if b is not None}) for k, v in design["draw"].items()
        )
        parts += _named(f"We made {design['draws']:,} random draws of", given)
    used = {run.entry.values.get("scenario") for run in runs}
    scenarios = [pair for pair in design["scenarios"].items() if pair[0] in used]
    if scenarios[1:] or any(keys for _, keys in scenarios):
        parts += _named("The scenarios were", scenarios)
    how = {"isolated": "with agents who heard nobody", "swapped": "with the two assertions swapped"}
    how |= {"informed": "with every agent given every fact"}
    controls = [how[name] for name in dict.fromkeys(r.control for r in runs) if name in how]
    repeated = f"As a control, each run was repeated {', and '.join(controls)}."
    return [*parts, repeated] if controls else parts


def _swept(values: list[Any]) -> str:
    """Return the values of a swept key. A value that has a name is quoted after that name."""
    return joined(
        f"“{each['name']}” ({_value(each['value'])})" if is_named(each) else _value(each)
        for each in values
    )


def _world(stated: _Stated) -> list[str]:
    """Return sentences on the rules and the keys of the study's world, if the study has one."""
    parts = []
    for name, same in grouped(stated.every, lambda settings: settings.world).items():
        kind = world_of(same[0])
        if name and kind:
            # A table that holds a file's contents is long, and the file is named by its digest.
            tables = (kind.params_in(s).model_dump() if kind.name else s.tables[name] for s in same)
            keys = _keys(
                {k: v for k, v in leaves(t) if v is not None and 0 < len(label(v)) < 200}
                for t in tables
            )
            parts.append(f"Agents acted in the world “{name}”{f' ({keys})' * bool(keys)}.")
            parts += dict.fromkeys(filter(None, map(kind.describe, same)))
    return parts


def _group_keys(group: Group, settings: Settings, weighed: bool) -> dict[str, Any]:
    """Return a group's keys, with its agent type's defaults. A fitted rule has its own sentence.

    Args:
        group: The group.
        settings: The settings that hold the group.
        weighed: Whether LLM agents were given a weight for their own opinion, or used one.
    """
    keys: dict[str, Any] = {"mind": group.mind}
    if not (settings.agents or settings.topicless) and group.opinion is not None:
        keys["opinion"] = group.opinion
    keys |= group.model_dump(
        exclude_defaults=True, exclude_none=True, exclude={"prompts", "confederate"}
    )
    if group.confederate:
        keys["confederate"] = True
    if MINDS.built_in(group.mind):
        keys |= mind_named(group.mind).traits(group.params)
        keys.pop("rule", None)
        if mind_named(group.mind).is_llm() and not weighed:
            keys.pop("self_weight", None)
        if keys.get("script") in ("right", "wrong"):  # the script gives the opinion
            keys.pop("opinion", None)
    return {k: v for k, v in keys.items() if not (isinstance(v, float) and math.isnan(v))}


def _population(journal: Journal, stated: _Stated) -> list[str]:
    every = stated.every
    minds = {k: mind for run in stated.runs for k, mind in run.minds.items()}
    network = _keys(s.network.model_dump(exclude_defaults=True) for s in every if s.networked)
    parts = [f"The network's settings were {network}."] if network else []
    weighed = any(run.messages.weighted or not run.channel.uses_models() for run in stated.runs)
    groups = [
        (name, _group_keys(group, s, weighed and not s.topicless))
        for s in every
        for name, group in s.groups.items()
    ]
    if len(dict(groups)) > _MOST_GROUPS:
        shared = _keys({k: v for k, v in keys.items() if k != "persona"} for _, keys in groups)
        personas = ", with the personas that the study file gives" * any(
            "persona" in k for _, k in groups
        )
        parts.append(f"The agents were in {len(dict(groups)):,} groups ({shared}){personas}.")
    else:
        parts += _named("The agents were in the groups", groups)
    if stated.has_confederates:
        parts.append("Confederates took part, but were excluded from every outcome.")
    asked = (
        (name, q.model_dump(exclude_defaults=True, exclude={"text"}))
        for s in every
        if not s.channel.simulated
        for name, q in s.questions.items()
    )
    parts += _named("The questions were", asked)
    tables = [s.model_dump(include={"agents"}, exclude_defaults=True) for s in every if s.agents]
    if tables:
        parts.append(f"Agents came from a table ({_keys(tables)}).")
    for name in exposures_of(*every):
        used = [settings.exposures[name] for settings in every if name in settings.exposures]
        some = ", in some runs" if len(used) < len(every) else ""
        parts.append(f"We used the {name} mechanism{some} ({_keys(used) or 'with its defaults'}).")
    parts += _named(
        "The additional analyses were",
        (each for settings in every for each in settings.analyses.items()),
    )
    # Without a topic, LLM agents hold no opinions, and they write only if they have listeners.
    wrote = stated.worded and any(run["utterances"] > 0 for run in stated.runs)
    silent = all(settings.topicless for settings in every) and not wrote
    parts += [m.methods(name, stated) for name, m in minds.items() if not (silent and m.is_llm())]
    parts += _named(
        "Evidence on one topic also bore on another through the links",
        ((f"{k.from_} to {k.to}", {"strength": k.strength}) for s in every for k in s.links),
    )
    acts = (
        (name, {"kind": act.kind, "from_round": act.from_round} | _nameless(act, settings))
        for settings in every
        for name, act in settings.interventions.items()
    )
    parts += _named("The interventions were", acts)
    files = journal.about.files
    return parts + _named(
        "The input files were those of",
        ((key, {"SHA-256": digest[:12]}) for key, digest in sorted(files.items())),
    )


def _speech(stated: _Stated, sections: dict[str, Section]) -> list[str]:
    every = stated.every
    each = stated.setting
    parts = []
    specs = [settings.channel for settings in every]
    topicless = all(settings.topicless for settings in every)
    if stated.numeric_speakers or not (topicless or stated.worded):
        parts.append(_channel(stated))
    corrected = [run.settings.channel for run in stated.runs if run.messages.corrected]
    if corrected:
        parts.append(
            "The distortion of language was corrected"
            f"{' in some runs' if len(corrected) < len(stated.runs) else ''} by "
            f"{_listed(s.correction for s in corrected)}, fitted on an audit of "
            f"{_listed(s.sample_size for s in corrected)} messages for each stance."
        )
    redrafts = [s.redrafts for s in specs if s.redrafts and channel_of(s).uses_models()]
    scored = not all(run.row.answered or run.settings.questions for run in stated.runs)
    if redrafts and (stated.numeric_speakers or (scored and not topicless)):
        parts.append(
            "A text that was read on the wrong side or off the topic was generated again, in at "
            f"most {_listed(count(n, 'further attempt') for n in redrafts)}."
        )
    read = (spec for spec in specs if not channel_of(spec).passes_numbers_unchanged())
    files = [spec.calibration for spec in read if spec.calibration]
    if files:
        parts.append(f"Readings were calibrated by {_listed(files)}.")
    pools = [s.sample_size for s in specs if channel_of(s).draws_from_pool()]
    if pools:
        parts.append(
            f"All runs drew from one pool of {_listed(pools)} messages per persona, topic "
            "and stance."
        )
    if stated.worded and any(spec.foreign for spec in specs):
        parts.append(
            f"Agents were asked to write in {each(lambda s: s.channel.foreign or 'English')}. The "
            "built-in phrases of prompts were model-translated, unless the study gave its own."
        )
    if any(channel_of(s.channel).speaks_each_round() and len(s.discussed) > 1 for s in every):
        parts.append(
            f"Each message addressed {each(lambda s: s.belief.topics_per_utterance)} of the topics."
        )
    talks = [settings.conversation for settings in every if settings.conversation]
    if talks:
        parts.append(_conversation(talks, stated.worded, "arguments" in sections))
    listed = (
        (a.name, _nameless(a, s))
        for s in every
        if isinstance(s.arguments, list)
        for a in s.arguments
    )
    return parts + _named("The arguments were", listed)


def _channel(stated: _Stated) -> str:
    """Return a sentence on how opinions passed from speakers to listeners."""
    specs = [settings.channel for settings in stated.every]
    if isinstance(stated.runs[0].seed, Refitted):
        return (
            "These runs are a forecast: no language model was called, and a rule fitted on the "
            f"pilot study “{_listed(spec.params.pilot for spec in specs)}” took the place of the "
            "LLM agents."
        )
    if all(channel_of(spec).passes_numbers_unchanged() for spec in specs):
        return "Agents passed their opinions to each other as numbers, with no language model."
    described = _listed(channel_of(spec).describe(spec) for spec in specs)
    return f"The channel that carried opinions between agents was {described}."


def _conversation(talks: list[Conversation], worded: bool, argued: bool) -> str:
    text = "From round 1, each numeric agent replied to one message, chosen in proportion to trust"
    text += f" (with up to {_listed(t.redrafts for t in talks)} redrafts)." if worded else "."
    if argued:
        keys = _keys(talk.model_dump(exclude={"redrafts"}, exclude_none=True) for talk in talks)
        passed = "as a model identified them in the text" if worded else "as they were meant"
        text += f" Listeners learned arguments {passed} ({keys})."
    return text


def _history(journal: Journal, stated: _Stated) -> list[str]:
    """Return sentences on a fork's original, and on the settings that differed before the fork."""
    terms = journal.fork
    if not terms:
        return []
    parts = lineage.descent(journal, [])
    now = {pair for s in stated.every for pair in _flat(s)}
    for end, every in lineage.past(journal).items():
        other = [{key: value} for s in every for key, value in _flat(s) if (key, value) not in now]
        parts += [f"Before round {end}, {_keys(other)}."] if other else []
    models = [
        record["model"] + (f" ({_keys([record['applied']])})" if record["applied"] else "")
        for each in terms.earlier
        for record in each.models
    ]
    return [*parts, f"The original study used {_listed(models, 'and')}."] if models else parts


def _flat(settings: Settings) -> list[tuple[str, str]]:
    keys = leaves(settings.model_dump(exclude={"limits", "endpoints", "rounds"}))
    return [(key, label(value)) for key, value in keys if value is not None]


def _exclusions(
    entries: list[Entry], runs: list[RunMeasures], sections: dict[str, Section]
) -> list[str]:
    parts = []
    channel = sections.get("channel")
    lost = sum(channel.details["missing"].values()) if channel else 0
    if channel and lost and not runs[0].settings.imported:
        parts.append(
            f"Of {channel.details['utterances']:,} messages, {lost:,} "
            "were refused, empty, cut off, unreadable or off the topic, and were excluded."
        )
    if channel and channel.details["shortened"]:
        parts.append(
            f"In {count(channel.details['shortened'], 'prompt')}, the oldest history was dropped."
        )
    gone = int(np.nansum([run["left"] + run["joined"] for run in runs]))
    if gone:
        parts.append(
            f"In {count(gone, 'case')} an agent lacked a first or a final opinion on a topic, "
            "and was excluded at both ends."
        )
    unfinished = sum(entry.status != "done" for entry in entries)
    if unfinished:
        left = "and were excluded" if unfinished < len(entries) else "so these are partial results"
        parts.append(f"Of {count(len(entries), 'run')}, {unfinished:,} had not finished, {left}.")
    return parts


def _statistics(runs: list[RunMeasures]) -> list[str]:
    parts = []
    windows = sorted({len(run.sample.last) for run in runs} - {1})
    if windows:
        parts.append(
            "Where opinions were scored in every round, an agent's final opinion was the mean of "
            f"its last {_listed(windows)} scores, and the final spread was taken within those "
            "rounds."
        )
    if len({run.seed for run in runs}) > 1 and not runs[0].settings.is_survey:
        parts.append(
            "Each statistic was computed within a run, and its 95% interval was taken over "
            f"{runs[0].replicate_noun}s. These are t intervals, or Wilson intervals at the "
            "effective sample size for percentages (Korn and Graubard 1998)."
        )
    return parts


def _sampling(journal: Journal, record: ModelRecord) -> str:
    """Return the sampling settings that a role's calls used, which may differ between calls."""
    if record["applied"] is None:
        return ""
    rows = journal.query(
        """SELECT DISTINCT json_remove(json_extract(details, '$.applied'), '$.seed'),
        json_extract(details, '$.unknown.temperature') FROM calls WHERE role = ? AND model = ?
        AND finish IS NOT NULL AND json_extract(details, '$.applied') IS NOT NULL""",
        [record["role"], record["model"]],
    )
    used = [json.loads(applied) for applied, _ in rows]
    unsure = sorted({asked for _, asked in rows if asked is not None})
    if unsure:
        parts = [f"asked for temperature {_listed(unsure)}, which it may have ignored"]
    elif "temperature" in record["applied"]:
        settings_used = sorted({each["temperature"] for each in used if "temperature" in each})
        mixed = "" if all("temperature" in each for each in used) else ", or at its default"
        parts = [f"at temperature {_listed(settings_used)}{mixed}"]
    else:
        parts = ["at its default temperature"]
    for name in ("top_k", "top_p", "min_p", "reasoning_effort", "device"):
        values = [each[name] for each in used if name in each]
        words = name.replace("_effort", " effort").replace("_", "-")
        parts += [f"{words} {_listed(values)}"] if values else []
    return f", {', '.join(parts)}"


def _roles_prompted(journal: Journal, runs: list[RunMeasures]) -> list[str]:
    """Return the channel's roles whose prompts were sent in the study itself."""
    called = journal.query(
        "SELECT DISTINCT role, model FROM calls WHERE reply IS NOT NULL AND purpose != 'probe'"
    )
    used = {role for role, model in called if model not in journal.entailing}
    stanced = _Stated([run.settings for run in runs], runs).numeric_speakers or any(
        act.message and not act.message.text for run in runs for act in run.treatment.acts
    )
    return [role for role in TEMPLATES if role in used and (stanced or role != "generator")]


def templates(journal: Journal, runs: list[RunMeasures]) -> dict[str, str]:
    """Return the prompt templates that were sent. Each full prompt is in the calls table."""
    spoken = [run for run in runs if run.channel.uses_models()]
    if not spoken:
        return {}
    settings = spoken[0].entry.settings
    every = Prompts(settings.prompts, settings.phrasebook).templates
    found = {role: every[role] for role in _roles_prompted(journal, spoken)}
    for key, same in grouped(journal.templates, lambda pair: pair[0]).items():
        name = key.removeprefix("default ").removeprefix("prompts.")
        for _, text in same:
            taken = sum(each.partition(" (")[0] == name for each in found)
            found[f"{name} ({taken + 1})" if taken else name] = text
    return found
