"""The one loop that plays a run, round by round and turn by turn.

Running, resuming, replaying, theory's expected path and the count of calls in a plan all go
through `Simulation.play`. It works with any mind, exposure, channel, world or intervention.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from swaylab.numerics.arrays import Ints
from swaylab.sim.agents.interview import Interview
from swaylab.sim.channels.base import Channel
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import Exposure, Ranking, exposures_of
from swaylab.sim.exposures.chain import Exposures
from swaylab.sim.log import Messages, RoundRecord, RoundResult
from swaylab.sim.minds.base import Mind, Voice
from swaylab.sim.minds.numeric import minds_of
from swaylab.sim.records import Run
from swaylab.sim.schedule import Schedule
from swaylab.sim.state import State
from swaylab.sim.turns import Unanimity
from swaylab.sim.worlds.base import World, WorldInPlay
from swaylab.spec.registry import EXPOSURES, MINDS, WORLDS

_TOLERANCE = 1e-9  # how far a replayed opinion may lie from the stored one


class Code(NamedTuple):
    """A user's own kinds and rankings, by name. Stored runs replay without them."""

    minds: Mapping[str, type[Mind]] = {}
    exposures: Mapping[str, type[Exposure]] = {}
    rankings: Mapping[str, Ranking] = {}
    worlds: Mapping[str, type[World]] = {}

    @classmethod
    def registered(cls) -> "Code":
        """Return the kinds that the user has registered."""
        minds: dict[str, Any] = {kind.name: kind for kind in MINDS.own()}
        exposures: dict[str, Any] = {kind.name: kind for kind in EXPOSURES.own()}
        worlds: dict[str, Any] = {kind.name: kind for kind in WORLDS.own()}
        return cls(minds, exposures, worlds=worlds)

    def can_play(self, run: Run) -> bool:
        """Return whether every kind in a run is built in or is part of this code."""
        minds = run.phases[0].agents.minds
        exposures = exposures_of(*(phase.settings for phase in run.phases))
        world = run.settings.world
        if world and not (WORLDS.built_in(world) or world in self.worlds):
            return False
        return all(MINDS.built_in(name) or name in self.minds for name in minds) and all(
            EXPOSURES.built_in(name) or name in self.exposures for name in exposures
        )


class Simulation:
    """A Simulation is one run while it is being played.

    Args:
        run: The run.
        code: The user's own kinds.
        on_message: Called, from any thread, as soon as a model has written a message. It gets the
            round's conditions and messages, and that message's place among them. An LLM agent's
            message is announced once for each topic.
    """

    def __init__(
        self,
        run: Run,
        code: Code | None = None,
        on_message: Callable[[Conditions, Messages, int], None] = lambda *_: None,
    ) -> None:
        self._on_message = on_message
        code = code or Code()
        self.run = run
        self.state = State(run)
        self.schedule = Schedule(run)
        self.exposures = Exposures(run, code.exposures, code.rankings)
        self.minds = minds_of(run, self.state, code.minds)
        self.world = WorldInPlay.of(run, self.minds, code.worlds, code.rankings)

    def play(
        self,
        channel: Channel,
        stored: Callable[[int], RoundRecord | None] = lambda _: None,
        rounds: Iterable[int] | None = None,
        listeners: Ints | None = None,
    ) -> Iterator[RoundResult]:
        """Play the run, and yield each round just before its listeners update their opinions.

        Args:
            channel: What turns beliefs into messages, and messages into evidence.
            stored: Gives the record of a round that is already stored. Such a round is not spoken
                again, and its opinions are checked against those that the run has reached.
            rounds: The numbers of the rounds to play. By default all are played.
            listeners: In a replay, the only agents whose opinions need to be followed.
        """
        unanimity = Unanimity()
        for round_ in range(self.run.settings.rounds + 1) if rounds is None else rounds:
            # 1. Apply the interventions, and ask the exposures who speaks and who meets.
            record = stored(round_)
            conditions = unanimity.applied_to(self.exposures.meet(self.begin(round_), record))

            # 2. Speak and deliver. A world, such as a game, also asks the agents for actions.
            remember = listeners is None  # a replay has no need of LLM agents' memories
            talk = partial(self._talk, channel, record, remember)
            if self.world:
                played = self.world.play(
                    conditions, self.exposures.ties, channel.roles, record, talk
                )
            else:
                played = talk(conditions)
            conditions, said, delivery = played
            if delivery.shown is not None and remember:
                for mind in self.minds:
                    mind.observe(played, np.arange(len(delivery.shown)))
            if said.ties is not None:
                self.exposures.retie(said.ties)

            # 3. Publish the round, to be stored or looked at.
            for mind in self.minds:
                mind.adopt(said)  # such as an LLM agent's opinion, which was read in its message
            if record:
                self._check(record, listeners)
            channel.note(conditions, self.state, said)
            self.state.knowledge.note_origins(played)
            unanimity.note(played)
            yield played

            # 4. Listeners learn the arguments that they heard, and update their opinions.
            if not conditions.final and played.messages.evidence is not None:
                self.state.listen(played, listeners)
                for mind in self.minds:
                    mind.listen(played, listeners)

    def begin(self, round_: int) -> Conditions:
        """Apply the interventions that start or end in a round, and return its conditions."""
        conditions = self.schedule.at(round_)
        self.state.begin(conditions)
        if conditions.changed:
            for mind in self.minds:
                mind.reconfigure(conditions)
        return conditions

    def _talk(
        self, channel: Channel, stored: RoundRecord | None, remember: bool, conditions: Conditions
    ) -> RoundResult:
        """Have the agents speak, unless the round is stored, and deliver their messages."""
        if stored:
            self._deliver_all(conditions, stored, remember)
        return self.exposures.close_round(conditions, stored or self._speak(conditions, channel))

    def _speak(self, conditions: Conditions, channel: Channel) -> RoundRecord:
        state = self.state
        state.expressed = state.opinion
        for mind in self.minds:
            state.expressed = mind.express(conditions, state.expressed)
        voice = channel.voice(conditions, state)
        if voice:
            said = self._take_turns(conditions, voice)
        else:
            said = channel.transmit(conditions, state)
            if conditions.posting:  # most agents are silent, so their empty columns are dropped
                said.messages = said.messages.only(np.flatnonzero(conditions.speaking.any(axis=0)))
            self._deliver_all(conditions, said, remember=False)
        said.replaced = state.replaced
        said.expressed = None if state.expressed is state.opinion else state.expressed
        return said

    def _take_turns(self, conditions: Conditions, voice: Voice) -> RoundRecord:
        """Have models speak a turn at a time. Each turn is delivered before the next begins."""
        said = voice.said
        interview = Interview(voice, self.state, self.minds)
        interview.before_talk()

        def speak(speech: Callable[[], int | None]) -> None:
            if (message := speech()) is not None:
                self._on_message(conditions, said.messages, message)

        for turn in said.messages.turns():
            speeches = [speech for mind in self.minds for speech in mind.act(voice, turn)]
            voice.roles.gate.map(speak, speeches)
            voice.end_turn()
            delivery = self.exposures.deliver(conditions, said, turn)
            if not conditions.final:
                voice.observe(delivery, turn)
                for mind in self.minds:
                    mind.observe(RoundResult(conditions, said, delivery), turn)
        voice.end_round()
        interview.after_talk()
        return said

    def _deliver_all(self, conditions: Conditions, said: RoundRecord, remember: bool) -> None:
        """Deliver messages that are already written. With `remember`, LLM agents observe them."""
        for turn in said.messages.turns():
            delivery = self.exposures.deliver(conditions, said, turn)
            for mind in self.minds if remember and not conditions.final else ():
                mind.observe(RoundResult(conditions, said, delivery), turn)

    def _check(self, record: RoundRecord, listeners: Ints | None) -> None:
        agents = slice(self.run.size) if listeners is None else listeners
        gaps = np.abs(self.state.opinion[:, agents] - record.opinion[:, agents]) > _TOLERANCE
        if gaps.any():
            mind = next(m for m in self.minds if (gaps & m.members[agents]).any())
            raise mind.unlike_record(self.run.id)
