"""The Step object, through which a world plays one round.

A world is a set of rules for what agents can do besides talk, such as a game. In each round, the
world uses a Step to ask agents for their actions, to let them talk, and to store what happened.
"""

import math
import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import numpy as np

from swaylab.errors import InputError, StudyStopped
from swaylab.llm.speech.replies import Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Hearing, Network
from swaylab.sim.actions import Action, Decision, Offer, taken
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import Delivery, Messages, RoundRecord, RoundResult
from swaylab.sim.minds.base import Mind


class Step:
    """A Step is what a world is given in each round.

    Args:
        conditions: The round's conditions.
        network: Gives who is tied to whom as the round begins.
        minds: The run's minds, which make the agents' decisions.
        roles: Access to the models, or None in a run or a replay that calls none.
        stored: The round's record, if the round is being played again.
        talk: Has the agents speak under some conditions, and delivers their messages.

    >>> class Auction(World):
    ...     def step(self, step):
    ...         bids = step.ask(Offer(each, action="bid", most=50) for each in self.agents)
    ...         step.report(highest=max(bid.asked for bid in bids if bid.ok))
    """

    def __init__(
        self,
        conditions: Conditions,
        network: Callable[[], Network],
        minds: Sequence[Mind],
        roles: Roles | None,
        stored: RoundRecord | None,
        talk: Callable[[Conditions], RoundResult],
    ) -> None:
        self.conditions = conditions
        self._network = network
        self.roles = roles
        self.actions: list[Action] = []
        self.reported: dict[str, float] = {}
        self.ties: list[tuple[int, int, bool]] = []
        self.decisions: list[float] = []
        self.played: RoundResult | None = None
        self.own_error: BaseException | None = None  # raised by swaylab, and not by the world
        self._minds = minds
        self._stored = stored
        self._talk = talk
        self._asked = 0

    @property
    def round(self) -> int:
        """The number of the round, from 0."""
        return self.conditions.round

    @property
    def network(self) -> Network:
        """Who is tied to whom, with the changes that `tie` made in earlier rounds."""
        return self._network()

    @property
    def opinion(self) -> Floats:
        """The numeric agents' opinions as the round begins, with the shape (rows, agents)."""
        return self._stored.opinion if self._stored else self._minds[0].state.opinion

    @property
    def at_random(self) -> bool:
        """Whether this is a control run, in which every agent chooses at random."""
        return self.conditions.run.control == "random"

    @property
    def meetings(self) -> list[tuple[int, ...]]:
        """The members of each of the round's meetings, with any host first."""
        every = self.conditions.meetings.values()
        return [guests if host is None else (host, *guests) for host, guests in every]

    @cached_property
    def rng(self) -> np.random.Generator:
        """Random numbers that are seeded for this run and round."""
        return np.random.default_rng(self._seed("world"))

    def draws(self, purpose: str) -> Callable[[], float]:
        """Return a quick source of uniform numbers, seeded for this run, round and purpose."""
        return random.Random(self._seed(purpose)).random

    def _seed(self, purpose: str) -> int:
        return int(rng.stream(self.conditions.run.seed, "world", purpose, self.round))

    def ask(self, offers: Iterable[Offer]) -> list[Action]:
        """Put offers to agents, who all decide at once, and return the action taken on each.

        An LLM agent's model decides, and a scripted agent follows its script. Any other agent
        chooses at random, and so does every agent in the random control.
        """
        offers = list(offers)
        self._asked += 1
        with self._own_errors():
            for offer in offers:
                _check(offer, self.conditions.run.size)
            decided = self.once(lambda: np.ravel(self._decide(offers)), 2 * len(offers))
        actions = [
            taken(offer, Decision(value, Status(int(status))))
            for offer, (value, status) in zip(offers, decided.reshape(-1, 2).tolist(), strict=True)
        ]
        self.actions += actions
        return actions

    def _decide(self, offers: Sequence[Offer]) -> list[Decision]:
        draw = self.draws(f"choice {self._asked}")
        draws = [draw() for _ in offers]
        # A label tells an agent's calls apart, so a repeated offer gets an answer of its own.
        labels = []
        seen = Counter[tuple[int, int]]()
        for offer in offers:
            seen[offer.agent, offer.target] += 1
            repeat = seen[offer.agent, offer.target]
            towards = f" towards {offer.target}" * (offer.target >= 0)
            labels.append(f"action {self._asked}{towards}" + f", offer {repeat}" * (repeat > 1))

        def decide(place: int) -> Decision:
            offer = offers[place]
            decision = None
            if not self.at_random:
                mind = next(mind for mind in self._minds if mind.members[offer.agent])
                decision = mind.choose(self.conditions, offer, self.roles, labels[place])
            random_choice = math.floor(draws[place] * (len(offer.options) or offer.most + 1))
            return decision or Decision(random_choice)

        places = range(len(offers))
        return self.roles.gate.map(decide, places) if self.roles else list(map(decide, places))

    def once(self, compute: Callable[[], Any], size: int) -> Floats:
        """Return `size` numbers that are computed once, and read from the record in a replay."""
        start = len(self.decisions)
        if self._stored is None:
            with self._own_errors():
                values = np.asarray(compute(), float)
        else:
            stored = self._stored.decided.get("world", np.zeros(0))
            values = stored[start : start + size]
            if len(values) < size:
                raise self.unlike_record()
        self.decisions += values.tolist()
        return values

    def unlike_record(self) -> InputError:
        """Return the error for a world that does not repeat a stored round."""
        return InputError(
            f"The world does not repeat round {self.round} of run {self.conditions.run.id} as it "
            "is stored. If its rules have changed, choose a new folder. If it draws random "
            "numbers, use step.rng."
        )

    def record(self, action: Action) -> Action:
        """Add an action that the world's own rule chose for an agent, and return it."""
        self.actions.append(action)
        return action

    def report(self, **values: float) -> None:
        """Store numbers that describe the world in this round, such as the size of a stock."""
        self.reported |= {name: float(value) for name, value in values.items()}

    def tie(self, listener: int, speaker: int, tied: bool = True) -> None:
        """Have one agent hear another from the next round on, or with `tied` false, no longer."""
        self.ties.append((listener, speaker, tied))

    def talk(self) -> Messages:
        """Have the agents talk now, and return their messages.

        If a world never calls this method in a round, the agents talk once its `step` has returned.
        Without a network, only agents who meet have anyone to talk to.
        """
        conditions = self.conditions
        if conditions.meeting is None and not conditions.settings.networked:
            return self.post([])
        return self._have_talk(conditions)

    def post(self, authors: Sequence[int]) -> Messages:
        """Have some agents write a message each, which nobody gets until the world shows it."""
        conditions = self.conditions
        speaking = np.zeros(conditions.speaking.shape, bool)
        speaking[:, authors] = conditions.speaking[:, authors]
        return self._have_talk(conditions._replace(speaking=speaking, posting=True))

    def _have_talk(self, conditions: Conditions) -> Messages:
        with self._own_errors():
            if self.played is not None:
                raise StudyStopped("A world can have agents talk or post only once in a round.")
            self.played = self._talk(conditions)
        return self.played.said.messages

    def show(self, listeners: Ints, posts: Messages) -> None:
        """Deliver messages of earlier rounds, in place of this round's. Call `post` first.

        Args:
            listeners: The agent who is shown each message, in rising order.
            posts: The messages, with their `id` and their `speaker`.
        """
        assert self.played is not None
        assert posts.speaker is not None
        starts = np.zeros(self.conditions.run.width + 1, np.int64)
        np.cumsum(np.bincount(listeners, minlength=len(starts) - 1), out=starts[1:])
        delivery = Delivery(
            Network(starts, posts.speaker, None, True),
            Hearing(starts, np.arange(len(posts), dtype=np.int32), None),
            standing=self.played.delivery.ties,
            shown=posts,
        )
        self.played = self.played._replace(delivery=delivery)

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        """Note that an error came from swaylab, so that it is not blamed on a user's world.

        For example, an exception pauses a run while its model calls are sent in a batch.
        """
        try:
            yield
        except Exception as error:
            self.own_error = error
            raise


def _check(offer: Offer, agents: int) -> None:
    """Stop the study if a world has made an offer that no agent could answer."""
    if not isinstance(offer, Offer):
        raise StudyStopped(f"step.ask needs swaylab.Offer objects, not {type(offer).__name__}.")
    if not 0 <= offer.agent < agents:
        raise StudyStopped(f"An Offer's `agent` must be from 0 to {agents - 1}, not {offer.agent}.")
    if not -1 <= offer.target < agents:
        raise StudyStopped(
            f"An Offer's `target` must be from 0 to {agents - 1}, not {offer.target}."
        )
    if bool(offer.options) == bool(offer.action):
        raise StudyStopped(
            "An Offer needs either `options` (for a choice) or `action` (for an amount), not both."
        )
    if offer.most < 0 or offer.most % 1:
        raise StudyStopped(f"An Offer's `most` must be a whole number from 0 up, not {offer.most}.")
