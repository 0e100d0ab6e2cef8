"""A game for two players with a table of payoffs, such as the prisoner's dilemma."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import product
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from swaylab.errors import InputError, suggest
from swaylab.llm.speech.agent_prompts import talk_in_a_world
from swaylab.numerics import meetings, rng
from swaylab.numerics.network import Network
from swaylab.sim.actions import Offer
from swaylab.sim.exposures.base import most_heard
from swaylab.sim.minds.scripted import check_scripts
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import World
from swaylab.sim.worlds.step import Step
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.values import Finite, Measure, Words


class _Play(NamedTuple):
    """One game as one of its players saw it."""

    round: int
    partner: int
    own: str
    theirs: str
    points: float
    their_points: float


@register("game")
class Game(World):
    """Pairs of agents choose an action each, at the same time, and are paid from a table.

    With [meetings], each meeting of two talks and then plays. Otherwise pairs are drawn in each
    round, and play without talking.
    """

    tells_rounds = True

    class Params(Parameters):
        actions: Annotated[list[Words], Field(min_length=2, max_length=26)] = Field(
            description="The names of the actions. Neutral letters give a model no hint."
        )
        payoffs: dict[str, tuple[Finite, Finite]] = Field(
            description="For each pair of actions, such as `JF`, the points of the first player "
            "and of the second. The first player is the one whose group is listed first."
        )

        @model_validator(mode="after")
        def _one_cell_for_each_pair(self) -> Self:
            cells = [first + second for first, second in product(self.actions, repeat=2)]
            if len({cell.casefold() for cell in cells}) < len(cells):
                raise ValueError("actions: give different names, whose pairs can be told apart")
            for cell in self.payoffs:
                if cell not in cells:
                    raise ValueError(
                        f"payoffs.{cell}: is no pair of the actions {', '.join(self.actions)}. "
                        + suggest(cell, cells)
                    )
            for cell in cells:
                if cell not in self.payoffs:
                    raise ValueError(f"payoffs.{cell}: is missing. Give both players' points")
            return self

    @classmethod
    def outcomes_in(cls, settings: Settings) -> Mapping[str, Measure]:
        actions = cls.params_in(settings).actions
        # Of two actions, the second action's share only mirrors the first action's share.
        compared = actions[:1] if len(actions) == 2 else actions
        shares = {
            f"chose_{action}": Measure(
                f"share of choices that were {action}", 0, 1, action in compared, percent=True
            )
            for action in actions
        }
        return shares | {"payoff_per_game": Measure("mean payoff in a game")}

    @classmethod
    def describe(cls, settings: Settings) -> str:
        paired = "who met" if "meetings" in settings.exposures else "drawn at random"
        return (
            f"In each round, pairs of agents {paired} chose an action each at the same time, and "
            "were paid from a table. Players were told the table, the number of rounds, and their "
            "own earlier games. A game with an unreadable choice paid nothing and was excluded."
        )

    @classmethod
    def can_talk(cls, settings: Settings) -> bool:
        return "meetings" in settings.exposures

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        super().check(run, rankings)
        if run.size < 2:
            raise InputError("game: needs at least two agents.")
        if (most_heard(run.settings) or 1) > 1:
            raise InputError("game: is played by two, so meetings.size must be 2.")
        check_scripts(run, options=cls.params_in(run.settings).actions)

    def start(self) -> None:
        self.talk_prompt = talk_in_a_world(self.phrasebook.template("game_talk"))
        self._plays: dict[int, list[_Play]] = defaultdict(list)
        self._last_moves: dict[tuple[int, int], str] = {}  # by the player and its partner
        # Each player's partners in the present round, with whether it is the first player.
        self._facing: dict[int, dict[int, bool]] = {}
        _, settings, _, agents = self.run.phases[0]
        order = {name: at for at, name in enumerate(settings.groups)}
        self._rank = [order.get(group or "", 0) for group in agents.values("group")]

    def state(self, agent: int) -> str:
        """Show the game with an agent's partner. A host, who has several, is shown the first."""
        return self._state(agent, next(iter(self._facing.get(agent, ())), None))

    def _state(self, agent: int, partner: int | None) -> str:
        first = partner is None or self._facing[agent][partner]
        phrase = self.phrasebook

        def outcome(name: str, play: _Play) -> str:
            return phrase(
                name,
                round=play.round,
                partner=self.name_of(play.partner),
                own=play.own,
                theirs=play.theirs,
                points=phrase.number(f"{play.points:g}"),
                their_points=phrase.number(f"{play.their_points:g}"),
            )

        lines = [phrase("game_rules", name=self.name_of(agent), rounds=self.run.settings.rounds)]
        for own, theirs in product(self.params.actions, repeat=2):
            points = self.params.payoffs[own + theirs if first else theirs + own]
            mine, others = points if first else points[::-1]
            lines.append(outcome("game_payoff", _Play(0, agent, own, theirs, mine, others)))
        lines += [outcome("game_round", play) for play in self._plays[agent]]
        if partner is not None:
            lines.append(phrase("game_partner", partner=self.name_of(partner)))
        return "\n".join(lines)

    def step(self, step: Step) -> None:
        pairs = [sorted(pair, key=lambda a: (self._rank[a], a)) for pair in self._pairs(step)]
        self._facing = defaultdict(dict)
        for first, second in pairs:
            self._facing[first][second] = True
            self._facing[second][first] = False
        if step.conditions.meeting is None:
            step.post([])
        else:
            step.talk()
        moves = step.ask(self._offer(*players) for a, b in pairs for players in ((a, b), (b, a)))
        for first_move, second_move in zip(moves[::2], moves[1::2], strict=True):
            if first_move.action is None or second_move.action is None:
                continue  # a game with an unreadable move pays nothing
            points = self.params.payoffs[first_move.action + second_move.action]
            first_move.payoff, second_move.payoff = points
            for own, theirs in ((first_move, second_move), (second_move, first_move)):
                chosen = str(own.action), str(theirs.action)
                play = _Play(step.round, theirs.agent, *chosen, own.payoff, theirs.payoff)
                self._plays[own.agent].append(play)
                self._last_moves[own.agent, theirs.agent] = play.own

    def _pairs(self, step: Step) -> list[tuple[int, ...]]:
        if step.conditions.meeting is not None:
            return [members for members in step.meetings if len(members) == 2]
        size = len(self.agents)
        # In the isolated control nobody talks, but agents still need someone to play with.
        anyone = not step.conditions.settings.networked or self.run.control == "isolated"
        network = Network.complete(size) if anyone else step.network
        key = rng.stream(self.run.seed, "meetings", step.round)
        edges = network.starts, network.speakers, network.weights
        pair_of = meetings.drawn(*edges, 2, size, key, np.zeros(size, bool))
        paired = np.argsort(pair_of, kind="stable")[np.count_nonzero(pair_of < 0) :]
        return list(map(tuple, paired.reshape(-1, 2).tolist()))

    def _offer(self, agent: int, partner: int) -> Offer:
        return Offer(
            agent,
            self.phrasebook("game_question"),
            self.params.actions,
            target=partner,
            state=lambda: self._state(agent, partner),
            answers=self._last_moves.get((partner, agent)),
        )

    def measures(self) -> Mapping[str, float]:
        """Return the counted agents' mean payoff, and their share of each action."""
        plays = [
            play for agent in self.agents if self.counted[agent] for play in self._plays[agent]
        ]
        if not plays:
            return {}
        shares = {
            f"chose_{action}": sum(play.own == action for play in plays) / len(plays)
            for action in self.params.actions
        }
        return shares | {"payoff_per_game": sum(play.points for play in plays) / len(plays)}
