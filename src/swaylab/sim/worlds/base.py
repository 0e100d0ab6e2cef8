"""The base class of worlds, which decide what agents can do besides talk, and playing a world."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from swaylab.errors import InputError, StudyStopped, SwaylabError
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Flags
from swaylab.numerics.network import Network
from swaylab.sim.actions import as_columns
from swaylab.sim.agents.placeholders import name_of
from swaylab.sim.conditions import Conditions, WorldView
from swaylab.sim.exposures.base import Ranking
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.minds.base import Mind
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.records import Run
from swaylab.sim.worlds.step import Step
from swaylab.spec.languages import Phrasebook
from swaylab.spec.registry import WORLDS, Kind, guarded
from swaylab.spec.schema import Design, Settings
from swaylab.spec.values import Measure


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


INVALID = "invalid_actions"  # the measure that every world has


class WorldInPlay:
    """A WorldInPlay takes a world's steps for the loop, and writes them into each round's record.

    Args:
        world: The run's world.
        minds: The run's minds.
    """

    def __init__(self, world: World, minds: Sequence[Mind]) -> None:
        self._world = world
        self._minds = minds
        self._who = f"In run {world.run.id}, the world {world.name!r}"
        self._invalid = 0
        self._own_code = bool(world.name) and not world.built_in()
        with guarded(self._who):
            world.start()

    @classmethod
    def of(
        cls,
        run: Run,
        minds: Sequence[Mind],
        own: Mapping[str, type[World]],
        rankings: Mapping[str, Ranking],
    ) -> "WorldInPlay | None":
        """Return a run's world, or None if the run has none.

        Args:
            run: The run.
            minds: The run's minds.
            own: The user's own kinds of world. Any other kind of a user's is only replayed.
            rankings: The user's own rankings, by name.
        """
        kind = next(filter(None, (world_of(phase.settings) for phase in run.phases)), None)
        if kind is None:
            return None
        if not (kind.name and kind.built_in()):  # a cluster's worker knows it only through `own`
            kind = own.get(run.settings.world or "", World)
        return cls(kind(run, rankings), minds)

    def play(
        self,
        conditions: Conditions,
        network: Callable[[], Network],
        roles: Roles | None,
        stored: RoundRecord | None,
        talk: Callable[[Conditions], RoundResult],
    ) -> RoundResult:
        """Take the world's step in one round, with the round's talk wherever the world puts it.

        Args:
            conditions: The round's conditions.
            network: Gives who is tied to whom.
            roles: Access to the models, or None if none is called.
            stored: The round's record, if it is already stored.
            talk: Has the agents speak under some conditions, and delivers their messages.
        """
        world = self._world
        if world_of(conditions.settings) is None:  # a fork has added or removed `meetings.payoff`
            return talk(conditions)
        if conditions.changed:
            world.params = world.params_in(conditions.settings)
        conditions = conditions._replace(world=WorldView(self._state, world.talk_prompt))
        step = Step(conditions, network, self._minds, roles, stored, talk)
        if conditions.final or self._call(step, world.over):
            silent = np.zeros_like(conditions.speaking)
            step.played = talk(conditions._replace(speaking=silent))
        else:
            self._call(step, lambda: world.step(step))
            if step.played is None:
                step.talk()
        assert step.played is not None
        self._invalid += sum(not action.ok for action in step.actions)
        if stored is None:
            self._store(step, step.played.said)
        elif self._own_code and not _same(as_columns(step.actions), stored.actions):
            raise step.unlike_record()
        return step.played

    def _state(self, agent: int) -> str:
        with guarded(self._who):
            return str(self._world.state(agent))

    def _call(self, step: Step, method: Callable[[], Any]) -> Any:
        """Call one of the world's methods. A mistake in a user's stops the study with one line."""
        try:
            return method()
        except Exception as error:
            if self._world.built_in() or error is step.own_error or isinstance(error, SwaylabError):
                raise
            raise StudyStopped(f"{self._who} raised {error!r} in round {step.round}.") from error

    def _store(self, step: Step, said: RoundRecord) -> None:
        said.actions = as_columns(step.actions)
        said.world = step.reported
        if step.decisions:
            said.decided = said.decided | {"world": np.array(step.decisions)}
        if step.ties:
            said.ties = np.array(step.ties, np.int32)
        if step.conditions.final and step.conditions.settings.world:
            measures = self._call(
                step, lambda: {name: float(x) for name, x in self._world.measures().items()}
            )
            # The order is stored too, so that the main outcome is known without the world's code.
            declared = self._world.outcomes_in(step.conditions.settings)
            said.world = dict.fromkeys(declared, np.nan) | measures | {INVALID: self._invalid}


def _same(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    return ours.keys() == theirs.keys() and all(
        ours[name] == theirs[name]
        if name == "names"
        else np.array_equal(ours[name], theirs[name], equal_nan=True)
        for name in ours
    )
