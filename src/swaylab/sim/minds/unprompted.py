"""Keys of agents whom the model runs, which reach the model only if a template names them."""

from collections.abc import Iterator

from swaylab.llm.speech.agent_prompts import Situation, before_question, templates_for
from swaylab.spec.schema import Group, Settings
from swaylab.spec.templates import names_in


def unprompted_keys(settings: Settings, mind: str) -> dict[str, str | None]:
    """Each such key that a study states, with why it has no effect, or None if it has one."""
    groups = {name: g for name, g in settings.groups.items() if g.mind == mind and g.count != 0}
    if settings.agents:  # a table may have groups that the study does not describe
        unlisted = settings.groups and all(g.mind == mind for g in settings.groups.values())
        groups |= {} if unlisted else {"": Group.model_validate({"mind": mind})}
    sent = {name: dict(_sent(settings, name, group)) for name, group in groups.items()}
    everything = names_in(*(text for templates in sent.values() for text in templates.values()))
    reasons: dict[str, str | None] = {}

    def note(key: str, reason: str | None) -> None:
        if reasons.get(key, "unseen") is not None:
            reasons[key] = reason

    for name, group in groups.items():
        named = names_in(*sent[name].values())
        for key, placeholders in _stated(settings, name, group):
            among = everything if "partner.persona" in placeholders else named
            used = placeholders[0] in named or set(placeholders[1:]) & set(among)
            note(key, None if used else f"where no prompt has {{{placeholders[0]}}}")
        for role in settings.prompts.keys() & {"system", "opening", "revision", "reflect"}:
            if settings.prompts_of(name)[role][0] != f"prompts.{role}":
                note(f"prompts.{role}", "where every group has its own")
            elif role != "reflect":
                note(f"prompts.{role}", None)
    if settings.channel.simulated:
        spoken = (key for key in reasons if key.endswith((".memory", ".reflect")))
        own = (key for name in groups for key, _ in settings.prompts_of(name).values())
        stated = (key for key in (*spoken, *own) if key.startswith("groups."))
        return dict.fromkeys(stated, f"on the {settings.channel.kind} channel, as it is set")
    return reasons


def _sent(settings: Settings, name: str, group: Group) -> Iterator[tuple[str, str]]:
    """The templates that a group's agents may be sent, each under a key of its own."""
    params = group.params
    situation = Situation(
        has_view=group.opinion is not None or bool(settings.agents),
        memory=params.memory if isinstance(params.memory, float) else 2,
        weighted=False,
        meets="meetings" in settings.exposures,
    )
    for topic in settings.discussed:
        system, opening, _, revision, reflect = templates_for(settings, name, topic, situation)
        for template in filter(None, (system, opening, revision)):
            yield f"{topic.name} {template.key}", template.text
        if reflect:  # notes that only the next notes rest on come to nothing
            yield f"{topic.name} {reflect.key}", reflect.text.replace("{notes}", "")
        for key, question in settings.questions.items():
            asked = question.group == name or (question.group is None and not group.confederate)
            if question.private and asked:
                context = before_question(system, question.text, tells=True, said=True)
                yield f"{topic.name} {key}", context + question.text


def _stated(settings: Settings, name: str, group: Group) -> Iterator[tuple[str, list[str]]]:
    """Keys, each with the placeholders through which it reaches a group's model."""
    params = group.params
    # An answer that is given in advance is said as it is.
    bare = not settings.context.words
    own = {
        "memory": (params.memory not in (0, 1), ["history"]),
        "persona": (group.persona, ["persona", "partner.persona"]),
        "opinion": (group.opinion is not None and not (bare or settings.agents), ["stance"]),
        "self_weight": (params.self_weight is not None, ["weights", "character"]),
        "character": (params.character, ["character", "weights"]),
    }
    yield from ((f"groups.{name}.{key}", names) for key, (given, names) in own.items() if given)
    if "reflect" in settings.prompts_of(name):
        yield settings.prompts_of(name)["reflect"][0], ["notes"]
    if settings.context.weighted:
        yield "context.weighted", ["weights", "character"]
    if settings.survey and settings.survey.persona:
        yield "agents.persona", ["persona", "partner.persona"]
    if settings.exposures.get("meetings", {}).get("payoff"):
        yield "meetings.payoff", ["history", "score"]
    if settings.channel.foreign and all(g.mind == group.mind for g in settings.groups.values()):
        yield "channel.language", ["language"]
    for at, topic in enumerate(settings.topics):
        if topic.question and topic in settings.discussed:
            yield f"topics.{at}.question", ["question"]
