"""Scripted agents, who call no model.

In a world they follow a fixed strategy. On a task they always give the right answer, or all give
one wrong answer, as the confederates did in Asch's experiments on conformity.
"""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.speech.answers import plain_number
from swaylab.llm.speech.replies import Said, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Flags, Floats, Ints
from swaylab.sim.actions import Decision, Offer
from swaylab.sim.agents.placeholders import answer_as_message
from swaylab.sim.briefing import right_answer, wrong_answer
from swaylab.sim.conditions import Conditions
from swaylab.sim.minds.base import Mind, Stated, Voice, Written
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.sim.state import State
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.topics import blocks
from swaylab.spec.topics.forms import Estimation, Options, TwoSides
from swaylab.spec.values import Words

Script = (
    Literal["random", "tit-for-tat", "right", "wrong"]
    | Annotated[list[int | Words], Field(min_length=1)]
)
_ANSWERS = ("right", "wrong")  # the scripts for a task; all others are for a world


@register("scripted")
class Scripted(Mind):
    """Follows a script, and calls no model. Its opinion never moves."""

    forms = (TwoSides, Options, Estimation)

    class Params(Parameters):
        script: Script = Field(
            "random",
            description="`tit-for-tat` begins with the first action, and then repeats its "
            "partner's last. A list of actions or amounts is followed in order, and repeats. "
            "On a task, give `right` or `wrong`: all wrong agents agree on one wrong answer.",
        )

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._answers = np.full(state.opinion.shape, np.nan)  # the opinions that scripts have set

    @classmethod
    def check(cls, settings: Settings, agents: Agents, members: Flags) -> None:
        """Refuse a script for a task where there is no right answer, or a strategy in no world."""
        for kind in agents.kinds_of(members):
            place, script = f"groups.{kind['group']}.script", kind.get("script")
            if script in _ANSWERS and settings.world:
                raise InputError(f"{place}: “{script}” is no action in [{settings.world}].")
            if script in _ANSWERS and not settings.graded:
                raise InputError(
                    f"{place}: “{script}” needs a right answer: [tasks], or a `truth` for every "
                    "topic."
                )
            if script not in _ANSWERS and not settings.world:
                raise InputError(
                    f'{place}: agents with mind = "scripted" need a world, such as [game], or else '
                    'a task and script = "right" or "wrong".'
                )

    def reconfigure(self, conditions: Conditions) -> None:
        """Give agents their scripted answers, at the start and where a fork changes a script."""
        super().reconfigure(conditions)
        run, agents = conditions.run, conditions.phase.agents
        answers = np.full(self._answers.shape, np.nan)
        topics = zip(conditions.settings.discussed, blocks(conditions.topics), strict=True)
        for topic, rows in topics:
            for number, kind in enumerate(agents.kinds):
                if kind["mind"] == self.name and kind.get("script") in _ANSWERS:
                    right = kind["script"] == "right"
                    answer = right_answer(topic) if right else wrong_answer(topic, run.seed)
                    whom = np.flatnonzero(agents.kind == number)
                    answers[rows, whom] = np.array(topic.shares(answer))[:, None]
        new = ~np.isnan(answers) & (answers != self._answers)
        for where, _ in conditions.new_views:  # a view from an intervention replaces the script's
            new &= ~where
        self.state.set(new, answers[new], conditions.round)
        self._answers = answers

    @classmethod
    def methods(cls, name: str, stated: Stated) -> str:
        def scripts(settings: Settings) -> str:
            groups = (group for group in settings.groups.values() if group.mind == name)
            return " and ".join(dict.fromkeys(_described(group.params.script) for group in groups))

        return f"Scripted agents called no model, and {stated.setting(scripts)}."

    @classmethod
    def is_moved_by_evidence(cls) -> bool:
        return False

    @classmethod
    def is_nonlinear(cls) -> bool:
        return False

    def choose(
        self, conditions: Conditions, offer: Offer, roles: Roles | None, label: str
    ) -> Decision | None:
        """Follow the agent's script. A list advances by one entry in each round."""
        agents = conditions.phase.agents
        kind = agents.kinds[agents.kind[offer.agent]]
        script = kind["script"]
        if script == "random":
            return None
        if script == "tit-for-tat":
            entry = offer.answers or next(iter(offer.names), None)
        else:
            entry = script[conditions.round % len(script)]
        if str(entry) in offer.names:
            return Decision(offer.names.index(str(entry)))
        if isinstance(entry, int) and not offer.options and entry >= 0:
            return Decision(entry if offer.may_exceed else min(entry, offer.most))
        allowed = ", ".join(offer.names) or f"a whole number from 0 to {offer.most}"
        raise StudyStopped(
            f"groups.{kind['group']}.script: cannot answer an offer that allows {allowed}."
        )

    def act(self, voice: Voice, turn: Ints) -> Iterator[Callable[[], int]]:
        """State the agent's answer on a task, or post its side. In a game it does not talk."""
        conditions = voice.conditions

        def speak(message: int, speaker: int) -> int:
            for rows in blocks(conditions.topics):
                shares = self.state.opinion[rows, speaker]
                said = Said(Status.OK, _in_words(conditions, rows, shares))
                voice.read(message, rows, Written(said, shares.tolist(), is_answer=True))
            return message

        on_a_task = not (conditions.settings.world or conditions.final)
        if conditions.posting or on_a_task:
            for message, speaker in voice.due(turn, self.members):
                yield partial(speak, message, speaker)


def _in_words(conditions: Conditions, rows: slice, shares: Floats) -> str:
    """Return a scripted agent's message: a post in the topic's words, or an answer to a task.

    Args:
        conditions: The round's conditions.
        rows: The rows of the topic.
        shares: The agent's opinion on each of those rows.
    """
    row = conditions.topics[rows][int(shares.argmax())]
    if conditions.posting:
        return f"{row.for_ if len(shares) > 1 or shares[0] >= 0.5 else row.against}."
    answer = row.option or conditions.settings.phrasebook.number(plain_number(shares[0]))
    return answer_as_message(conditions, answer)


def _described(script: Script) -> str:
    if script in _ANSWERS:
        return "gave the right answer" if script == "right" else "all gave one wrong answer"
    if isinstance(script, str):
        return "played at random" if script == "random" else f"played {script}"
    return f"played the repeating sequence {', '.join(map(str, script))}"


def check_scripts(run: Run, options: Collection[str] = (), amounts: Collection[int] = ()) -> None:
    """Refuse a script that a world's offers could not follow.

    Args:
        run: The run.
        options: The names of the actions that the world offers.
        amounts: The amounts that the world allows.
    """
    allowed = ", ".join(options) or f"whole numbers from 0 to {max(amounts, default=0)}"
    for kind in run.phases[-1].agents.kinds:
        script = kind.get("script", "random") if kind["mind"] == Scripted.name else "random"
        place = f"groups.{kind['group']}.script"
        if script == "tit-for-tat" and not options:
            raise InputError(
                f"{place}: tit-for-tat needs a game for two. Give a list of {allowed}."
            )
        for entry in () if isinstance(script, str) else script:
            if str(entry) not in options and entry not in amounts:
                raise InputError(f"{place}: there is no action {entry!r}. There are {allowed}.")
