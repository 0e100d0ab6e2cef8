"""The base class of worlds. A world decides what agents can do besides talk."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from swaylab.errors import InputError
from swaylab.numerics.arrays import Flags
from swaylab.sim.agents.placeholders import name_of
from swaylab.sim.exposures.ranking import Ranking
from swaylab.sim.minds.named import mind_named
from swaylab.sim.records import Run
from swaylab.sim.worlds.step import Step
from swaylab.spec.languages import Phrasebook
from swaylab.spec.measure import Measure
from swaylab.spec.registry import WORLDS, Kind
from swaylab.spec.schema import Design, Settings


class World(Kind):
    """A World offers actions to agents, and works out what follows from their choices.

    Derive from it, and write `state` and `step`. A study turns a world on with a table of the
    world's name. One object serves a run, and takes a step in each round but the last. When a run
    is resumed or forked, the steps are taken again with the stored choices, so a world must draw
    its random numbers from `step.rng`.

    Args:
        run: The run that the world serves.
        rankings: The user's own rankings, by name.

    Attributes:
        params: The world's `Params`, as the study gives them in the present round.
        phrasebook: The built-in phrases of prompts, in the study's language.
        agents: The positions of all agents, from 0.
        counted: For each agent, whether the agent counts in the outcomes. Confederates do not
            count, and scripted agents count only if there are no other agents.

    >>> @register("guessing")
    ... class Guessing(World):
    ...     def state(self, agent):
    ...         return "The highest guess wins a point."
    ...     def step(self, step):
    ...         guesses = step.ask(Offer(each, action="guess", most=9) for each in self.agents)
    ...         max(guesses, key=lambda guess: guess.asked).payoff = 1
    >>> study = Study("town-hall").set({"channel.kind": "exact", "guessing": {}, "rounds": 2})
    >>> run(study, "guesses").actions(run=0)["payoff"].sum()
    2.0
    """

    registry = WORLDS
    # The definition of each name that `measures` returns. The first is the main outcome.
    outcomes: ClassVar[Mapping[str, Measure]] = {}
    # The keys of a group, such as "persona", that the world uses even if no prompt shows them.
    reads: ClassVar[Collection[str]] = ()
    # Whether agents are told the number of rounds. Finished runs then cannot be extended.
    tells_rounds: ClassVar[bool] = False
    # The default prompt for an LLM agent's messages. None keeps the prompts of a study's topics.
    talk_prompt: str | None = None

    def __init__(self, run: Run, rankings: Mapping[str, Ranking]) -> None:
        self.run = run
        self.rankings = rankings
        self.params: Any = self.params_in(run.phases[0].settings)
        self.phrasebook: Phrasebook = run.settings.phrasebook
        self.agents = range(run.size)
        self.counted = counted_in(run)

    def start(self) -> None:
        """Set up the world's own state, before the first step."""

    def state(self, agent: int) -> str:
        """Return what an agent is shown: the rules, and what it knows of the world by now."""
        return ""

    def step(self, step: Step) -> None:
        """Play one round: ask the agents what they do, and work out what follows."""

    def over(self) -> bool:
        """Return whether the run has ended early. Nobody acts or speaks in the remaining rounds."""
        return False

    def measures(self) -> Mapping[str, float]:
        """Return the outcomes of the run by name. This is asked only once a run has finished."""
        return {}

    def name_of(self, agent: int) -> str:
        """Return what an agent is called in prompts."""
        return name_of(self.run, self.run.phases[0].agents, agent, self.phrasebook)

    @classmethod
    def outcomes_in(cls, settings: Settings) -> Mapping[str, Measure]:
        """Return the definitions of the world's measures, if they depend on the study."""
        return cls.outcomes

    @classmethod
    def describe(cls, settings: Settings) -> str:
        """Return sentences on the world's rules for the methods paragraph, without its keys."""
        return ""

    @classmethod
    def can_talk(cls, settings: Settings) -> bool:
        """Return False if no agent can write a message, so that prompts for talk are idle."""
        return True

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Return the world's keys that may have no effect, each with the reason or with None.

        A reason completes the sentence "KEY has no effect ...".
        """
        return {}

    @classmethod
    def table(cls, settings: Settings) -> Mapping[str, Any] | None:
        """Return the world's keys in a study, or None if the study does not have this world."""
        return settings.tables.get(cls.name)

    @classmethod
    def params_in(cls, settings: Settings) -> Any:
        """Return the world's `Params` in a study. A world that is not loaded has none."""
        return cls.Params.model_validate(cls.table(settings)) if cls.name else None

    @classmethod
    def include(cls, table: dict[str, Any], path_of: Callable[[str], Path]) -> None:
        """Before the world's keys are checked, put in the contents of any file that they name."""

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        """Raise an InputError if the world does not suit the rest of a run.

        By default a world has no rule for numeric agents. They may act, at random, only in a run
        that calls no model.
        """
        if run.control == "swapped" and run.settings.topicless:
            raise InputError("controls.swapped: has no effect without a topic that has two sides.")
        if run.control == "isolated" and not cls.can_talk(run.settings):
            raise InputError("controls.isolated: has no effect, as nobody talks. Add [meetings].")
        for kind in run.phases[-1].agents.kinds_of(np.arange(run.size)):
            group, mind = kind["group"], kind["mind"]
            if not (mind_named(mind).chooses() or run.settings.channel.simulated):
                raise InputError(
                    f'groups.{group}.mind: "{mind}" agents cannot choose an action in '
                    f'[{cls.name}]. Set mind = "context" for LLM agents, or mind = "scripted".'
                )

    @classmethod
    def taken_names(cls) -> Collection[str]:
        """Return the top-level keys of a study, among which the world's table stands."""
        return [*Settings.model_fields, *Design.model_fields, "scenario"]


def counted_in(run: Run) -> Flags:
    """Return a mask of the agents whose actions count in the outcomes of a run's world."""
    agents = run.phases[0].agents
    counted = ~agents.confederates
    minds = (mind_named(kind["mind"]) for kind in agents.kinds)
    scripted = np.array([mind.chooses() and not mind.is_llm() for mind in minds])[agents.kind]
    unscripted: Flags = counted & ~scripted
    return unscripted if unscripted.any() else counted


def world_of(settings: Settings) -> type[World] | None:
    """Return a study's kind of world, if any. The base stands for a kind that is not loaded."""
    if settings.world:
        return WORLDS.get(settings.world, World)
    return next((kind for kind in WORLDS.values() if kind.table(settings) is not None), None)
