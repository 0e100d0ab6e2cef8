"""The state of a run between rounds: everyone's opinions, and the arguments that they know."""

import numpy as np

from swaylab.numerics import arguments, rng
from swaylab.numerics.arguments import Held, Lesson
from swaylab.numerics.arrays import Flags, Floats, Ints, widened
from swaylab.numerics.belief import TORN
from swaylab.numerics.network import in_parallel
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundResult
from swaylab.sim.records import Run


class Knowledge:
    """Knowledge records which arguments each speaker holds, since when, and from whom.

    Attributes:
        since: The round from which each argument is held, or −1. The shape is (speakers,
            arguments), as for the next three arrays.
        source: The speaker who taught the argument, or −1.
        taught_by: The message that taught the argument, in the round before `since`.
        barred: Whether the argument is debunked for the speaker.
        sides: Each argument's side, which is 1 for and −1 against.
        strengths: Each argument's strength.
        places: Each topic row's position among the rows of its topic.
    """

    def __init__(self, run: Run) -> None:
        self.sides = np.array([argument.side for argument in run.arguments], np.int64)
        self.strengths = np.array([argument.strength for argument in run.arguments], float)
        self._rows = run.topics
        self._argument_rows = np.array([each.row for each in run.arguments], np.int64)
        self.places = np.array([row.place for row in self._rows])
        shape = (run.width, len(run.arguments))
        self.since, self.source = np.full((2, *shape), -1, np.int32)
        self.barred = np.zeros(shape, bool)
        self.taught_by = np.full(shape, -1, np.int32)
        # The round in which an agent made an argument that it had not been given or heard.
        self._originated = np.full(shape, -1, np.int32)
        self._held = {t: self._at_start(run, t) for t in {a.topic for a in run.arguments}}

    def _at_start(self, run: Run, topic: int) -> Held:
        """Return the starting arguments. Their ages are random, so list order favours no side."""
        numbers = np.flatnonzero([argument.topic == topic for argument in run.arguments])
        known = widened(np.asarray(run.phases[0].agents.known)[numbers], run.width, False).T
        keys = (rng.stream(run.seed, "age", run.arguments[number].name) for number in numbers)
        ages = np.where(known, np.array([rng.uniform(key, run.width) for key in keys]).T, 2)
        self.since[:, numbers] = np.where(known, 0, -1)
        order = np.ascontiguousarray(numbers.astype(np.int16)[ages.argsort(axis=1)])
        return Held(order, known.sum(axis=1), self.since, self.source, self.barred)

    def reconfigure(self, conditions: Conditions) -> None:
        """Drop the arguments that have been debunked, or that no longer fit in memory."""
        if not self._held:
            return
        agents = conditions.phase.agents
        width = conditions.run.width
        # Other agent types have traits with these names too, but with other meanings.
        argument_agents = agents.argument_agents
        self._memory = widened(
            np.where(argument_agents, agents.trait("memory"), np.inf), width, np.inf
        )
        self._bias = widened(np.where(argument_agents, agents.trait("bias"), 0), width, 0)
        # An argument agent knows only what it holds, since that is what moves its opinion.
        self._can_originate = widened(~argument_agents, width, False)
        self.barred[:] = False
        for argument, audience in conditions.debunks:
            self.barred[audience, argument] = True
        self._originated[self.barred] = -1
        for topic, held in self._held.items():
            if conditions.debunks or (held.size > self._memory[topic]).any():
                arguments.drop(held, self._memory[topic])

    def choose(self, conditions: Conditions, topic: int, stances: Ints) -> Ints:
        """Return an argument for each speaker to make, or −1 if the speaker has none.

        A speaker argues for its own side. An undecided speaker may argue for either side.

        Args:
            conditions: The round's conditions, which seed the choice.
            topic: The topic row.
            stances: Each speaker's stance on that row, from 0 to 8.
        """
        first = topic - self.places[topic]
        if first not in self._held:
            return np.full(len(stances), -1, np.int16)
        sides = (
            np.where(self._argument_rows == topic, 1, -1) if self._rows[topic].many else self.sides
        )
        leans = stances.astype(np.int64) - TORN
        draws = conditions.draws("argument", topic)
        return arguments.choose(self._held[first], sides, leans, draws)

    def weigh(self, topic: int, uptake: Floats) -> Floats:
        """Return the total log-odds of each speaker's arguments on a topic row."""
        first = topic - self.places[topic]
        if first not in self._held:
            return np.zeros(len(uptake))
        return arguments.weigh(self._held[first], self.signs(topic), self.strengths, uptake)

    def signs(self, topic: int) -> Ints:
        """Return each argument's direction on a topic row. An option counts only its own."""
        return (
            (self._argument_rows == topic).astype(np.int64)
            if self._rows[topic].option
            else self.sides
        )

    def known(self) -> tuple[Ints, Ints]:
        """Return from which round each speaker knows each argument, and who it had it from.

        Both arrays are (speakers, arguments). The round is −1 for an argument that is not known.
        The source is −1 for one that the agent began with, or came up with itself.
        """
        own = self._originated >= 0
        return np.where(own, self._originated, self.since), np.where(own, -1, self.source)

    def note_origins(self, played: RoundResult) -> None:
        """Note the agents who made an argument in a round without having known or heard it."""
        messages = played.messages
        for topic in self._held if messages.argument_read is not None else ():
            assert messages.argument_read is not None
            read = messages.argument_read[topic]
            making = np.flatnonzero(read >= 0)
            at = messages.speakers(making), read[making]
            new = self._can_originate[at[0]] & (self.since[at] < 0) & (self._originated[at] < 0)
            if messages.turn is not None:
                for place in np.flatnonzero(new):
                    heard = played.delivery.to(at[0][[place]]).speaker
                    earlier = heard[messages.turn[heard] < messages.turn[making[place]]]
                    new[place] = at[1][place] not in read[earlier]
            self._originated[at[0][new], at[1][new]] = played.conditions.round

    def learn(self, played: RoundResult, listeners: Ints | None) -> None:
        """Have listeners take up the arguments that were read in the messages that they got."""
        if not self._held or played.messages.argument_read is None:
            return
        for topic in self._held:
            self._learn(played, topic, listeners)
        # The kernel gives the message that taught each listener, and tables give its speaker.
        learned = np.flatnonzero(self.since == played.conditions.round + 1)
        teaching = self.source.take(learned)
        self.taught_by.put(learned, teaching)
        self.source.put(learned, played.messages.speakers(teaching))

    def _learn(self, played: RoundResult, topic: int, listeners: Ints | None) -> None:
        conditions, said, delivery = played
        assert said.messages.argument_read is not None
        seed = conditions.run.seed
        starts, speakers, _ = delivery.hearing
        lesson = Lesson(
            conditions.round,
            said.messages.argument_read[topic],
            played.evidence[topic],
            said.opinion[topic],
            np.ones(conditions.run.width) if conditions.bounds is None else conditions.bounds,
            self._memory[topic],
            self._bias[topic],
            self.sides,
            rng.stream(seed, "order", conditions.round),
            rng.stream(seed, "accept", conditions.round, conditions.topics[topic].topic),
        )

        def teach(some: Ints) -> None:
            arguments.learn(some, starts, speakers, delivery.credit, lesson, self._held[topic])

        if listeners is None:
            in_parallel(lambda low, high: teach(np.arange(low, high)), delivery.hearing)
        else:
            teach(listeners)


class State:
    """The State is shared by all minds, and each mind moves only its own agents' opinions.

    Attributes:
        opinion: Each speaker's opinion now. This and the other arrays are (rows, speakers).
        prior: The view that each speaker started from, or was last given by an intervention.
        since: The round in which `prior` was set.
        replaced: The opinions that interventions overwrote in this round, and otherwise NaN.
        expressed: What each speaker means to say in this round.
        norm: If any agent conforms, the trust-weighted mean of what each agent last heard.
        knowledge: Who knows which argument.
        heard: The round before.
    """

    def __init__(self, run: Run) -> None:
        self.prior = widened(run.phases[0].agents.prior, run.width, np.nan).copy()
        self.opinion = self.prior.copy()
        self.since = np.zeros(self.prior.shape, np.int32)
        self.replaced: Floats | None = None
        self.expressed = self.opinion
        self.norm = np.full(self.prior.shape, np.nan) if run.conforming else None
        self.knowledge = Knowledge(run)
        self.heard: RoundResult | None = None

    def begin(self, conditions: Conditions) -> None:
        """Apply the new views and the debunks with which a round begins."""
        self.replaced = None
        if conditions.changed:
            self.knowledge.reconfigure(conditions)
        if conditions.changed and conditions.new_views:
            self.keep_replaced(np.any([where for where, _ in conditions.new_views], axis=0))
            for where, opinion in conditions.new_views:
                self.set(where, np.broadcast_to(opinion, where.shape)[where], conditions.round)

    def keep_replaced(self, where: Flags) -> None:
        """Remember the opinions that an intervention is about to overwrite."""
        if self.replaced is None:
            self.replaced = np.full(self.opinion.shape, np.nan)
        np.copyto(self.replaced, self.opinion, where=where & np.isnan(self.replaced))

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        """Take in a round before the minds move. A replay follows only the given `listeners`."""
        self.heard = played
        if self.norm is not None and listeners is None:
            width = played.conditions.run.width
            any_distance = np.zeros(width), np.ones(width)
            for norm, evidence in zip(self.norm, played.evidence, strict=True):
                total, weight = played.delivery.hearing.sums(evidence, *any_distance)
                np.divide(total, weight, out=norm, where=weight > 0)
        self.knowledge.learn(played, listeners)

    def set(self, where: Flags, opinion: Floats | float, round_: int) -> None:
        """Give some agents a view, which is their starting view from this round on.

        Args:
            where: The cells to set, as (rows, speakers).
            opinion: One value for all the cells, or a value for each.
            round_: The present round.
        """
        self.prior[where] = self.opinion[where] = opinion
        self.since[where] = round_
