"""Checking a study's keys, with the rules that span several keys and the rules of surveys.

A survey is a study whose result is its respondents' answers to its questions. Two things about a
survey cannot be decided from one condition alone: which respondents belong to that condition, and
which columns hold real people's answers and so must reach no prompt.
"""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swaylab.errors import InputError, suggest
from swaylab.io.cells import heading
from swaylab.spec import keys
from swaylab.spec.model_schema import ModelSettings
from swaylab.spec.registry import CHANNELS, INTERVENTIONS, MINDS, Kind, traits_of
from swaylab.spec.schema import DEFAULT_OPINION, RANDOM, Arms, Design, Group, Link, Settings
from swaylab.spec.templates import (
    FOR_A_CODER,
    FOR_CONFEDERATES,
    IN_A_WORLD,
    OF_AN_AGENT,
    OF_THE_CHANNEL,
    OF_THE_TASK,
    TAKEN_NAMES,
    Question,
    attributes_in,
    check_for_agent,
    check_names,
    check_roles,
    names_in,
)
from swaylab.spec.topics import Topic
from swaylab.spec.values import explained

Model = TypeVar("Model", bound=BaseModel)
_FEWEST_WORDS = 5


def validated(model: type[Model], data: Any, source: object) -> Model:
    """Return keys as a validated model, or raise an InputError that names the wrong key.

    Args:
        model: The pydantic class that describes the keys.
        data: The keys, as they were read.
        source: How an error message refers to the study or file.
    """
    try:
        return model.model_validate(data)
    except ValidationError as failure:
        raise InputError(f"{source}: {explained(failure)}") from None


def require(word: str | None, known: Iterable[str], place: str, what: str) -> None:
    """Raise an InputError for an unknown word, and suggest the nearest known word.

    Args:
        word: The word to check. None always passes.
        known: The words that are allowed.
        place: The key or file that the error message starts with.
        what: The noun for the word in the message, such as "group".
    """
    known = list(known)
    if word is not None and word not in known:
        raise InputError(f"{place}: there is no {what} {word!r}. {suggest(word, known)}")


def check_topics(topics: list[Topic], links: list[Link], source: object) -> None:
    """Refuse two topics with one name, and a link that does not join two different topics.

    Args:
        topics: The study's topics.
        links: The study's links between topics.
        source: How an error message refers to the study.
    """
    names = [topic.name for topic in topics]
    twice = [name for name in names if names.count(name) > 1]
    if twice:
        raise InputError(f"{source}: topics: two are named {twice[0]!r}. Rename one.")
    pairs = [(link.from_, link.to) for link in links]
    for index, pair in enumerate(pairs):
        for end in pair:
            require(end, names, f"{source}: links.{index}", "topic")
        if pair[0] == pair[1] or pair in pairs[:index]:
            raise InputError(f"{source}: links.{index}: link two different topics, and only once.")


def check_settings(settings: ModelSettings, source: object) -> None:
    """Raise an InputError if the settings break a rule that spans several keys."""
    check_roles(settings.prompts, [*OF_THE_CHANNEL, *OF_AN_AGENT], f"{source}: prompts")
    if not isinstance(settings, Settings):
        return
    check_topics(settings.topics, settings.links, source)
    require(settings.topic, (t.name for t in settings.topics), f"{source}: topic", "topic")
    _check_groups(settings, source)
    _check_agents_prompts(settings, source)
    _check_questions(settings, source)
    if settings.arguments and settings.conversation and settings.conversation.write_arguments:
        raise InputError(f"{source}: give either arguments or conversation.write_arguments.")
    held = [topic.name for topic in settings.discussed]
    for name, spec in settings.interventions.items():
        place = f"{source}: interventions.{name}"
        require(spec.topic, held, f"{place}.topic", "topic")
        INTERVENTIONS[spec.kind](name, spec).check(settings, place)
    _check_options(settings, source)
    _check_until(settings, source)


def _check_until(settings: Settings, source: object) -> None:
    if settings.until and settings.world:
        raise InputError(f"{source}: until: [{settings.world}] decides for itself when a run ends.")
    for topic in settings.discussed if settings.until else ():
        if not topic.answered:
            raise InputError(
                f"{source}: until: needs answers that can be the same, such as options or tasks, "
                f"and {topic.name} {topic.form.phrase}."
            )


def check_view(topic: Topic, view: Any, place: str) -> None:
    """Refuse an opinion that does not suit the form of its topic.

    Args:
        topic: The topic.
        view: A number, an option's name, or a share for each option.
        place: The key that the error message starts with.
    """
    try:
        topic.shares(view)
    except ValueError as error:
        problem = str(error).rstrip(".")
        raise InputError(f"{place}: {problem}{'' if problem.endswith('?') else '.'}") from None


def _check_options(settings: Settings, source: object) -> None:
    """Refuse the features that need an opinion to be one number, if a topic has another form."""
    channel = settings.channel
    linked = {name for link in settings.links for name in (link.from_, link.to)}
    for form in (topic.form for topic in settings.discussed):
        if type(form) not in CHANNELS[channel.kind].forms:
            able = (f'"{name}"' for name, kind in CHANNELS.items() if type(form) in kind.forms)
            raise InputError(
                f'{source}: channel.kind = "{channel.kind}" cannot be used, because {form.name} '
                f"{form.phrase}. These kinds can: {', '.join(able)}."
            )
        needs_two_sides = {
            'channel.correction = "curve"': channel.correction == "curve",
            "channel.calibration": channel.calibration,
            "channel.self_report": channel.self_report,
            "a link": form.name in linked,
        }
        for what, used in needs_two_sides.items():
            if used and form.answered:
                raise InputError(
                    f"{source}: {what} is for topics with two sides, and {form.name} {form.phrase}."
                )
    sided = [topic.name for topic in settings.discussed if not topic.answered]
    if settings.context.words < _FEWEST_WORDS and (sided or settings.context.words):
        raise InputError(
            f"{source}: context.words: must be at least {_FEWEST_WORDS}; or 0, for an answer "
            "alone, where every topic has options or is an estimate."
        )


def agents_templates(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield the key and text of every template that an agent may be sent."""
    for role in OF_AN_AGENT:
        if role in settings.prompts:
            yield f"prompts.{role}", settings.prompts[role]
    for name, group in settings.groups.items():
        for role, template in (getattr(group, "prompts", None) or {}).items():
            yield f"groups.{name}.prompts.{role}", template
    for name, question in settings.questions.items():
        if question.private:
            yield f"questions.{name}.text", question.text


def further_placeholders(settings: Settings) -> list[str]:
    """Return the placeholders that a study has because of its world, its task or its truths."""
    briefing = settings.briefing
    names = [*IN_A_WORLD] if settings.world else []
    if settings.graded:
        names += FOR_CONFEDERATES
    if briefing:
        names += ["facts"] * briefing.has_facts + [OF_THE_TASK + name for name in briefing.columns]
    return names


def _check_agents_prompts(settings: Settings, source: object) -> None:
    for name, group in settings.groups.items():
        own = getattr(group, "prompts", None) or {}
        check_roles(own, OF_AN_AGENT, f"{source}: groups.{name}.prompts")
    for key, _ in agents_templates(settings):
        if key.endswith("prompts.act") and not settings.world:
            raise InputError(f"{source}: {key}: needs a world, such as [game], to act in.")
    kept = settings.survey.keep if settings.survey else []
    if "*" not in kept:  # or else the columns are known once the table is read
        for key, template in agents_templates(settings):
            check_for_agent(template, kept, f"{source}: {key}", further_placeholders(settings))


def _check_questions(settings: Settings, source: object) -> None:
    for name, question in settings.questions.items():
        place = f"{source}: questions.{name}"
        has_measure = not (settings.is_survey and question.private)
        if (has_measure and name in TAKEN_NAMES) or not re.fullmatch(r"[\w-]+", name):
            raise InputError(
                f"{place}: give it another name, of letters, digits, - and _. It cannot be "
                f"{', '.join(TAKEN_NAMES)}, since final_NAME is its measure."
            )
        require(question.topic, (t.name for t in settings.topics), f"{place}.topic", "topic")
        if not settings.agents:
            require(question.group, settings.groups, f"{place}.group", "group")
        if not question.private:
            check_names(question.text, FOR_A_CODER, f"{place}.text")
            if "text" not in names_in(question.text):
                raise InputError(f"{place}.text: must hold {{text}}, the message.")
        for topic in settings.discussed:
            if question.opinion and question.topic in (None, topic.name):
                _check_as_opinion(question, topic, place)
    standing = [(name, each) for name, each in settings.questions.items() if each.opinion]
    for (name, a), (other, b) in combinations(standing, 2):
        if all(x is None or y in (None, x) for x, y in ((a.group, b.group), (a.topic, b.topic))):
            raise InputError(
                f"{source}: questions.{other}.opinion: {name} is the same agents' opinion "
                "already. Keep opinion = true for one."
            )


def _check_as_opinion(question: Question, topic: Topic, place: str) -> None:
    options = list(topic.form.choices)
    if question.choices and sorted(question.choices) == sorted(options):
        return
    if question.choices or len(options) > 2:
        form = f"choices = {json.dumps(options)}" if options else "a scale, such as scale = [1, 5]"
        raise InputError(f"{place}.opinion: an opinion on {topic.name} needs {form}.")


def opinions_of(group: Group, topics: Sequence[Topic]) -> dict[str, Any]:
    """Return a group's `opinion` for each topic, by the topic's name.

    If every topic has options, a table that names no topic holds the shares of those options.
    """
    given: Any = DEFAULT_OPINION if group.opinion is None else group.opinion
    names = [topic.name for topic in topics]
    is_table = isinstance(given, dict) and "choices" not in given
    if is_table and (given.keys() & names or not all(topic.form.choices for topic in topics)):
        return given
    return dict.fromkeys(names, given)


def _check_groups(settings: Settings, source: object) -> None:
    if not (settings.groups or settings.agents):
        raise InputError(f'{source}: give either [groups.NAME] tables or agents = "people.csv".')
    if settings.survey and settings.survey.from_network and not settings.network.file:
        raise InputError(f"{source}: agents.from_network needs a network from a file.")
    names = [topic.name for topic in settings.topics]
    for name, group in settings.groups.items():
        place = f"{source}: groups.{name}"
        changed = group.model_dump(exclude_defaults=True, exclude_none=True)
        stated = changed.keys() & {"count", "opinion", "jitter"}
        if settings.agents and stated:
            raise InputError(
                f"{place}.{min(stated)}: the table in `agents` gives that. Give either, not both."
            )
        lone = len(settings.groups) == 1 and settings.network.file
        if group.count is None and not (settings.agents or lone):
            raise InputError(f"{place}.count: is required, but for a lone group on a network file.")
        mind = MINDS.get(group.mind, Kind)
        if group.conformity and group.mind in MINDS and MINDS[group.mind].is_llm():
            raise InputError(
                f"{place}.conformity: {group.mind} agents choose their own words. This key is only "
                "for numeric agents."
            )
        for key in ("opinion", "conformity", *traits_of(mind.Params)):
            table = getattr(group, key, None)
            table = opinions_of(group, settings.topics) if key == "opinion" else table
            if isinstance(table, dict) and "choices" not in table:
                for topic in table:
                    require(topic, names, f"{place}.{key}", "topic")
                absent = [t.name for t in settings.discussed if t.name not in table]
                if absent:
                    raise InputError(f"{place}.{key}: give a value for topic {absent[0]!r} too.")
        for topic in settings.discussed:
            view = opinions_of(group, settings.topics)[topic.name]
            drawn = view["choices"] if isinstance(view, dict) and "choices" in view else view
            if view != DEFAULT_OPINION:
                for each in drawn if isinstance(drawn, list) else [drawn]:
                    check_view(topic, each, f"{place}.opinion")
    if settings.groups and all(group.count == 0 for group in settings.groups.values()):
        raise InputError(f"{source}: groups: there must be at least one agent.")


def with_survey_keys(
    every: Sequence[Settings], swept: Sequence[Mapping[str, str]], design: Design, source: str
) -> list[Settings]:
    """Return each variant's settings with `arms` and `real_columns`, after checking the survey.

    Args:
        every: The settings of each variant of the study.
        swept: For each variant, the label of every swept key's value.
        design: The study's design.
        source: How an error message refers to the study.
    """
    if not any(settings.is_survey for settings in every):
        return list(every)
    _check_design(every, design, source)
    real_columns = sorted({q.human for s in every for q in s.questions.values() if q.human})
    for settings in every:
        _check_private(settings, real_columns, source)
    # The variants of [robustness] repeat a condition, so a respondent takes part in all of them.
    conditions = [
        {key: value for key, value in levels.items() if key not in design.robustness}
        for levels in swept
    ]
    distinct = list({str(levels): levels for levels in conditions}.values())
    names = [_names_of(levels) for levels in distinct]

    def filled(settings: Settings, levels: Mapping[str, str]) -> Settings:
        arms = None
        if settings.survey and settings.survey.assign:
            if len(distinct) < 2:
                raise InputError(
                    f"{source}: agents.assign needs two or more conditions. Add a [sweep] or "
                    "scenarios, or remove the key."
                )
            arms = Arms(names=names, own=distinct.index(dict(levels)))
        return settings.model_copy(update={"arms": arms, "real_columns": real_columns})

    return list(map(filled, every, conditions))


def _names_of(levels: Mapping[str, str]) -> list[str]:
    """Return the texts by which a cell of the `assign` column may name a condition."""
    return [", ".join(levels.values()), ", ".join(f"{k}={v}" for k, v in levels.items())]


def _check_design(every: Sequence[Settings], design: Design, source: str) -> None:
    """Refuse the designs whose answers could not be compared over respondents."""
    unfit = {
        "a condition that is no survey": not all(settings.is_survey for settings in every),
        "[tasks]": design.tasks,
        "controls.swapped": design.controls.swapped,
        "more than one topic": any(len(settings.discussed) > 1 for settings in every),
    }
    for what, used in unfit.items():
        if used:
            raise InputError(f"{source}: a survey cannot have {what}.")
    if design.controls.isolated and not any(settings.rounds for settings in every):
        raise InputError(f"{source}: controls.isolated needs rounds, since nobody talks without.")
    forms: dict[str, object] = {}
    for settings in every:
        for name, question in settings.questions.items():
            form = question.ends, set(question.choices or ())
            if forms.setdefault(name, form) != form:
                raise InputError(
                    f"{source}: questions.{name}: its possible answers differ between conditions, "
                    "so its means could not be compared. Write two questions instead."
                )
    at_random = any(s.survey and s.survey.assign == RANDOM for s in every)
    for name in forms if at_random else ():
        columns = [s.questions[name].human for s in every if name in s.questions]
        if any(columns) and len(set(columns)) == 1:
            raise InputError(
                f"{source}: questions.{name}.human: real people answered in a condition of their "
                f'own, which assign = "{RANDOM}" would ignore. Let agents.assign name the column '
                "that holds each person's condition."
            )


def check_survey_condition(settings: Settings, source: object) -> None:
    """Raise an InputError if one condition's questions or survey keys break a rule."""
    for name, question in settings.questions.items():
        place = f"{source}: questions.{name}"
        if question.human and not (settings.is_survey and settings.agents):
            raise InputError(
                f"{place}.human: needs a table of respondents under [agents], and no world."
            )
        if question.human and not question.due(0, settings.rounds):
            raise InputError(
                f"{place}.human: real answers are compared with those given before any talk. Add "
                "round 0 to the question's rounds."
            )
        _check_after(name, settings, f"{place}.after")
    _check_survey(settings, source)
    own = [question.human for question in settings.questions.values() if question.human]
    _check_private(settings, [*own, *settings.real_columns], source)


def _check_after(name: str, settings: Settings, place: str) -> None:
    """Refuse a question that follows another which the same agents are not asked before it."""
    question = settings.questions[name]
    earlier = list(settings.questions)[: list(settings.questions).index(name)]
    for other in question.after:
        require(other, earlier, place, "earlier question")
        first = settings.questions[other]
        rounds = range(settings.rounds + 1)
        in_time = all(first.due(r, rounds[-1]) for r in rounds if question.due(r, rounds[-1]))
        same_group = first.group in (None, question.group)
        same_agents = same_group and first.topic in (None, question.topic)
        if not (first.private and in_time and same_agents):
            raise InputError(
                f"{place}: {other} must be put to the same agents, in every round that asks {name}."
            )


def _check_survey(settings: Settings, source: object) -> None:
    """Refuse a survey's keys in another kind of study, and a survey that nobody can answer."""
    table = settings.survey
    asks = any(question.private for question in settings.questions.values())
    for key in ("weight", "assign") if table else ():
        if getattr(table, key) and not (settings.is_survey and asks):
            raise InputError(
                f"{source}: agents.{key}: is for a survey, which has [questions.NAME] and no world."
            )
    if not settings.is_survey:
        return
    if not asks:
        raise InputError(f"{source}: questions: a survey needs a question that is put to agents.")
    for name, group in settings.groups.items() if settings.topicless else ():
        if group.mind in MINDS and not MINDS[group.mind].is_llm():
            raise InputError(
                f"{source}: groups.{name}.mind: {group.mind} agents need [[topics]]. A survey's "
                'respondents are LLM agents, with mind = "context".'
            )


def _check_private(settings: Settings, real_columns: Sequence[str], source: object) -> None:
    """Refuse settings under which a column of real answers could reach a prompt or the page.

    Args:
        settings: The settings of one condition.
        real_columns: The columns that hold real answers, in any condition of the study.
        source: How an error message refers to the study.
    """
    private = set(map(heading, real_columns))
    for key, column in _columns_named(settings):
        if heading(column) in private:
            raise InputError(
                f"{source}: {key}: the column {column!r} holds real answers, which must reach no "
                "prompt and no page. Remove it from that key."
            )


def _columns_named(settings: Settings) -> Iterator[tuple[str, str]]:
    """Yield each key that shows or stores a column of the agents' table, with that column."""
    table = settings.survey
    if table is None:
        return
    yield from (("agents.persona", c) for c in re.findall(r"\{([^{}]+)\}", table.persona or ""))
    yield from (("agents.keep", column) for column in table.keep)
    yield from ((f"agents.columns.{field}", c) for field, c in keys.leaves(table.columns))
    yield from [("agents.assign", table.assign)] if table.assign else []
    for key, template in agents_templates(settings):
        yield from ((key, column) for column in attributes_in(template))
