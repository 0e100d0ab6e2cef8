"""The rules that a survey must keep.

A survey is a study whose result is its respondents' answers to its questions. Two things about a
survey cannot be decided from one condition alone: which respondents belong to that condition, and
which columns hold real people's answers and so must reach no prompt.
"""

import re
from collections.abc import Iterator, Mapping, Sequence

from swaylab.errors import InputError
from swaylab.io.cells import heading
from swaylab.spec import keys
from swaylab.spec.checks import agents_templates, require
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import RANDOM, Arms, Design, Settings
from swaylab.spec.templates import attributes_in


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
