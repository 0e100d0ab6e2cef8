"""Each listener hears at most so many agents, chosen by a ranking. Broadcasts come on top."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from swaylab.dynamics import chance, feed
from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.hearing import in_parallel
from swaylab.exposure.base import Exposure
from swaylab.exposure.fixed import Fixed
from swaylab.exposure.own import Candidates, Ranking, ranks
from swaylab.exposure.platform import Platform
from swaylab.networks.network import Network
from swaylab.rounds.messages import Delivery
from swaylab.rounds.stage import Stage
from swaylab.store.records import Round, Run
from swaylab.study.schema import RANKINGS, FeedSpec

_SIGNS = {"similar": -1.0, "opposed": 1.0}


class Feed:
    def __init__(self, run: Run, whole: Exposure, own: Mapping[str, Ranking]) -> None:
        """`whole` delivers along every edge."""
        self._whole, self._own, self._platform = whole, own, Platform(run)

    def deliver(self, stage: Stage, said: Round) -> Delivery:
        whole, spec = self._whole.deliver(stage, said), stage.settings.feed
        if said.evidence is None or stage.final:
            return whole
        self._platform.see(said)
        if spec is None:
            return whole
        picked = self._picked(stage, spec) if said.picked is None else said.picked
        if spec.ranking in self._own:
            said.picked = picked
        starts, speakers, weights = feed.gathered(picked, *stage.network.hearing)
        shown = Network(starts, speakers, weights if len(weights) else None, True)
        return replace(Fixed().deliver(stage._replace(network=shown), said), standing=whole.ties)

    def _picked(self, stage: Stage, spec: FeedSpec) -> Ints:
        network, seen = stage.network, self._platform
        picked = np.full((network.size, min(spec.size, network.size)), -1, np.int32)
        keys = [
            chance.stream(stage.run.seed, purpose, stage.round) for purpose in ("feed", "strangers")
        ]
        sign, merit = _SIGNS.get(spec.ranking, 0.0), self._merit(network, spec.ranking)
        if (
            network.speakers is None
            and spec.ranking in RANKINGS
            and (not sign or len(seen.neutral) == 1)
        ):
            values, own = (
                (seen.evidence[: network.size, 0], seen.latest[:, 0])
                if sign
                else (merit, np.zeros(len(merit)))
            )
            order = np.argsort(values, kind="stable")[: np.count_nonzero(~np.isnan(values))]
            feed.rank_everyone(
                0,
                network.size,
                order,
                values[order].round(12),
                own.copy(),
                sign or 1.0,
                keys[0],
                picked,
            )
            return picked
        if network.speakers is None:
            network = Network.from_matrix(network.matrix(), False)
        assert network.speakers is not None
        ties, scoring = (
            (network.starts, network.speakers),
            feed.Scoring(seen.evidence, seen.latest, seen.scales, sign, merit),
        )
        given = (
            self._scores(stage, network, spec.ranking, merit)
            if spec.ranking in self._own
            else np.empty(0)
        )

        def pick(low: int, high: int) -> None:
            if spec.strangers:
                feed.strangers(
                    low,
                    high,
                    *ties,
                    merit,
                    spec.strangers * spec.size / picked.shape[1],
                    keys[1],
                    picked,
                )
            feed.rank(low, high, *ties, scoring, given, keys[0], picked)

        in_parallel(pick, network.hearing)
        return picked

    def _merit(self, network: Network, ranking: str) -> Floats:
        seen, agents, merit = self._platform, np.arange(network.size), np.zeros(network.size)
        if ranking == "extreme":
            merit = feed.distances(
                seen.neutral[None], 0 * agents, seen.evidence, agents, seen.scales
            )
        elif ranking == "popular":
            merit = network.audience / network.size
        return np.where(np.isnan(seen.evidence[: network.size]).all(axis=1), np.nan, merit)

    def _scores(self, stage: Stage, network: Network, name: str, merit: Floats) -> Floats:
        """By edge."""
        seen, edges = self._platform, network.hearing.edges(np.arange(network.size))
        audible = ~np.isnan(merit[edges.speaker])
        listener, speaker = edges.listener[audible], edges.speaker[audible]
        candidates = Candidates(
            listener=listener,
            speaker=speaker,
            evidence=seen.evidence[speaker],
            distance=feed.distances(seen.latest, listener, seen.evidence, speaker, seen.scales),
            audience=network.audience[speaker],
            round=stage.round,
            rng=np.random.default_rng(int(chance.stream(stage.run.seed, "ranking", stage.round))),
        )
        scores, where = (
            np.full(len(audible), np.nan),
            f"In round {stage.round} of run {stage.run.id}, the ranking {name!r}",
        )
        scores[audible] = ranks(self._own[name], candidates, where)
        return scores
