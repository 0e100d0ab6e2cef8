"""A ranked feed, in which a listener hears a limited number of agents, plus any broadcasts."""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from swaylab.errors import InputError, suggest
from swaylab.numerics import feed, rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network, in_parallel
from swaylab.sim.exposures.base import RANKINGS, Candidates, Exposure, Occasion, Platform, ranks
from swaylab.sim.log import RoundRecord
from swaylab.sim.records import Run
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.values import AnyCase, Share, Words

_SIGNS = {"similar": -1.0, "opposed": 1.0}
NO_STRANGERS = "on a complete graph, where nobody is a stranger"


@register("feed")
class Feed(Exposure):
    """Each listener hears only the top few agents of a ranking, as in a social media feed."""

    beyond_theory = "a feed decides who is heard"

    class Params(Parameters):
        size: int = Field(5, ge=1, le=10_000, description="The most agents heard in a round.")
        ranking: Annotated[Words, AnyCase] = Field(
            "random",
            description="How neighbours are ranked for the feed. Equal ranks are shuffled.",
        )
        strangers: Share = Field(
            0.0, description="The share of the feed that comes from non-neighbours."
        )

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        """Refuse a ranking that is neither built in nor among the user's own `rankings`."""
        name = run.settings.exposures[cls.name]["ranking"]
        if name not in (*RANKINGS, *rankings):
            raise InputError(
                f"There is no ranking {name!r}. {suggest(name, [*RANKINGS, *rankings])} A ranking "
                f'of your own runs only from Python, with rankings={{"{name}": obj}}.'
            )

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Report `strangers` on a complete graph, where everyone is already a neighbour."""
        if not settings.exposures[cls.name]["strangers"]:
            return {}
        return {"feed.strangers": NO_STRANGERS if settings.network.kind == "complete" else None}

    @classmethod
    def most_heard(cls, table: Mapping[str, Any]) -> int:
        return table["size"]

    def recall(self, said: RoundRecord) -> None:
        """Keep the round's record, which stores the picks of a user's own ranking."""
        self._said = said

    def show(self, occasion: Occasion) -> Network:
        """Return a network with an edge to each listener from each speaker in its feed."""
        picked = self._picked(occasion) if self._said.picked is None else self._said.picked
        if occasion.params.ranking in self.rankings:
            self._said.picked = picked
        starts, speakers, weights = feed.gathered(picked, *occasion.network.hearing)
        return Network(starts, speakers, weights if len(weights) else None, True)

    def _picked(self, occasion: Occasion) -> Ints:
        """Return the speakers in each feed, as (listeners, places), with −1 in an empty place."""
        network = occasion.network
        spec = occasion.params
        seen = occasion.platform
        picked = np.full((network.size, min(spec.size, network.size)), -1, np.int32)
        ties_key, strangers_key = (
            rng.stream(self.run.seed, purpose, occasion.round) for purpose in ("feed", "strangers")
        )
        sign = _SIGNS.get(spec.ranking, 0.0)
        merit = _speaker_scores(seen, network, spec.ranking)
        # On a complete graph, one sorting serves everyone if utterances lie on one line.
        on_a_line = spec.ranking in RANKINGS and (not sign or len(seen.neutral) == 1)
        if network.speakers is None and on_a_line:
            values = seen.evidence[: network.size, 0] if sign else merit
            own = seen.latest[:, 0].copy() if sign else np.zeros(len(merit))
            order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
            ranked = values[order].round(12)
            feed.rank_everyone(0, network.size, order, ranked, own, sign or 1.0, ties_key, picked)
            return picked
        network = network.written_out(
            "A feed on options or several topics, or with a ranking of your own,"
        )
        ties = network.starts, network.listed()
        scoring = feed.Scoring(seen.evidence, seen.latest, seen.scales, sign, merit)
        own_ranking = spec.ranking in self.rankings
        given = self._scores(occasion, network, merit) if own_ranking else np.empty(0)
        strangers = spec.strangers * spec.size / picked.shape[1]

        def pick(low: int, high: int) -> None:
            if strangers:
                feed.strangers(low, high, *ties, merit, strangers, strangers_key, picked)
            feed.rank(low, high, *ties, scoring, given, ties_key, picked)

        in_parallel(pick, network.hearing)
        return picked

    def _scores(self, occasion: Occasion, network: Network, merit: Floats) -> Floats:
        """Return the rank that a user's own ranking gives to each edge of the network."""
        seen = occasion.platform
        edges = network.edges()
        audible = ~np.isnan(merit[edges.speaker])
        listener = edges.listener[audible]
        speaker = edges.speaker[audible]
        candidates = Candidates(
            listener=listener,
            speaker=speaker,
            evidence=seen.evidence[speaker],
            distance=feed.distances(seen.latest, listener, seen.evidence, speaker, seen.scales),
            audience=network.audience[speaker],
            round=occasion.round,
            rng=np.random.default_rng(int(rng.stream(self.run.seed, "ranking", occasion.round))),
        )
        name = occasion.params.ranking
        who = f"In round {occasion.round} of run {self.run.id}, the ranking {name!r}"
        scores = np.full(len(audible), np.nan)
        scores[audible] = ranks(self.rankings[name], candidates, who)
        return scores


def _speaker_scores(seen: Platform, network: Network, ranking: str) -> Floats:
    """Return the part of a speaker's rank that is alike for all listeners, or NaN if silent."""
    merit = np.zeros(network.size)
    if ranking == "extreme":
        agents = np.arange(network.size)
        merit = feed.distances(seen.neutral[None], 0 * agents, seen.evidence, agents, seen.scales)
    elif ranking == "popular":
        merit = network.audience / network.size
    return np.where(np.isnan(seen.evidence[: network.size]).all(axis=1), np.nan, merit)
