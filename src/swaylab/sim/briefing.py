"""What a task tells single agents: the facts dealt to each, and the answers that confederates get.

Nothing here is stored. Every result follows from the run's settings and seed, so a run has the same
deal and the same wrong answer in every condition, control and fork.
"""

from collections.abc import Iterator

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import heading
from swaylab.numerics import rng
from swaylab.numerics.arrays import Ints
from swaylab.sim.records import Phase, Run
from swaylab.spec.templates import FOR_CONFEDERATES, names_in
from swaylab.spec.topics import Topic


def _recipients(phase: Phase) -> Ints:
    """Return the agents among whom the hidden facts are dealt."""
    agents, briefing = phase.agents, phase.settings.briefing
    if briefing and briefing.team:
        return np.flatnonzero(agents.llm_agents & agents.having("group", briefing.team))
    return np.flatnonzero(agents.llm_agents & ~agents.confederates)


def holders(run: Run) -> list[int]:
    """Return the agent to whom each hidden fact is dealt, as evenly as possible."""
    phase = run.phases[0]
    facts = len(phase.settings.briefing.hidden) if phase.settings.briefing else 0
    recipients = _recipients(phase)
    seats = recipients[rng.permutation(rng.stream(run.seed, "deal", "agents"), len(recipients))]
    turns = rng.permutation(rng.stream(run.seed, "deal", "facts"), facts)
    return seats[turns % len(seats)].tolist() if facts else []


def facts_of(run: Run, agent: int) -> list[str]:
    """Return an agent's facts, in a seeded order that mixes shared facts with hidden ones."""
    briefing = run.settings.briefing
    if briefing is None:
        return []
    facts = [*briefing.shared, *briefing.hidden]
    owners = [agent] * len(briefing.shared) + holders(run)
    order = rng.permutation(rng.stream(run.seed, "facts", agent), len(facts)).tolist()
    return [facts[at] for at in order if owners[at] == agent or run.control == "informed"]


def right_answer(topic: Topic) -> str | float:
    """Return the name of a topic's right option, or the true number."""
    return str(topic.truth) if topic.form.choices else float(topic.truth)


def wrong_answer(topic: Topic, seed: int) -> str | float:
    """Return the one wrong answer on which all of a run's confederates agree."""
    return topic.form.wrong_answer(*rng.uniform(rng.stream(seed, "wrong", topic.name), 2).tolist())


def check_briefing(phase: Phase) -> None:
    """Refuse facts that no agent can be given, and answers in the prompt of a measured agent."""
    settings, agents = phase.settings, phase.agents
    briefing = settings.briefing
    if briefing and briefing.hidden and not len(_recipients(phase)):
        raise InputError(
            'tasks.deal: facts are dealt to LLM agents (mind = "context") who are not '
            "confederates, and the study has none."
        )
    if briefing and briefing.shared and not agents.llm_agents.any():
        raise InputError('tasks.shared: only LLM agents (mind = "context") can read facts.')
    if briefing and briefing.has_facts:
        _check_facts_are_shown(phase, "tasks.deal" if briefing.hidden else "tasks.shared")
    secret = set(FOR_CONFEDERATES) - set(map(heading, agents.attributes))
    for group, key, template in _templates_of_measured_agents(phase):
        for name in secret.intersection(names_in(template)):
            raise InputError(
                f"{key}: {{{name}}} gives the answer away, so it is only for confederates, and the "
                f"group {group} would be sent it. Move the prompt to the confederates' own "
                "[groups.NAME.prompts], and give that group confederate = true."
            )


def _check_facts_are_shown(phase: Phase, key: str) -> None:
    """Refuse a group whose own prompts replace every default prompt, and never state its facts."""
    settings, agents = phase.settings, phase.agents
    for kind in agents.kinds_of(_recipients(phase)):
        given = settings.prompts_of(kind["group"])
        # An agent with no starting view opens with the revision prompt, unless it has an opening.
        opens = "opening" in given or ("revision" in given and not kind.get("has_view"))
        replaced = opens and ("revision" in given or not settings.rounds)
        if replaced and "facts" not in names_in(*(text for _, text in given.values())):
            raise InputError(
                f"{key} has no effect on the group {kind['group']}, because no prompt has "
                "{facts}. Add that placeholder to a prompt, or remove the key."
            )


def _templates_of_measured_agents(phase: Phase) -> Iterator[tuple[str, str, str]]:
    """Yield the group, key and text of each template for agents who are not confederates."""
    settings, agents = phase.settings, phase.agents
    for group in dict.fromkeys(kind["group"] for kind in agents.kinds_of(~agents.confederates)):
        for key, template in settings.prompts_of(group).values():
            yield group, key, template
        for name, question in settings.questions.items():
            if question.private and question.group in (None, group):
                yield group, f"questions.{name}.text", question.text
