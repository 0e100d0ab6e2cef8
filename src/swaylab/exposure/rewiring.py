"""After each round, listeners drop a neighbour whom they disagree with, and take up another."""

import numpy as np

from swaylab.dynamics import chance, rewiring
from swaylab.exposure.base import Exposure
from swaylab.exposure.platform import Platform
from swaylab.networks.network import Network
from swaylab.rounds.messages import Delivery
from swaylab.rounds.stage import Stage
from swaylab.store.records import Round, Run


class Rewiring:
    def __init__(self, run: Run, along: Exposure) -> None:
        """`along` delivers on the network as it then is."""
        self._along, self._platform = along, Platform(run)
        self._first = self._network = self._last = run.phases[0].network

    def deliver(self, stage: Stage, said: Round) -> Delivery:
        if stage.changed and not _same(stage.network, self._first):  # a fork has given another
            self._first = self._network = stage.network
        network, spec, seen = self._network, stage.settings.rewiring, self._platform
        stage = stage._replace(network=network, changed=stage.changed or network is not self._last)
        delivery, self._last = self._along.deliver(stage, said), network
        if said.evidence is None or stage.final:
            return delivery
        seen.see(said)
        if spec and network.speakers is not None:
            heard = delivery.hearing
            assert heard.speakers is not None
            how = spec.bound, spec.rate, rewiring.FOLLOWS.index(spec.follow), network.directed
            opinion = np.ascontiguousarray(said.opinion.T)
            terms = rewiring.Terms(*how, opinion, seen.evidence, seen.latest, seen.scales)
            ties, key = (
                (network.starts, network.speakers),
                chance.stream(stage.run.seed, "rewiring", stage.round),
            )
            dropped, taken = rewiring.swaps(*ties, heard.starts, heard.speakers, terms, key)
            if (taken >= 0).any():
                weights = np.empty(0) if network.weights is None else network.weights
                starts, speakers, weights = rewiring.swapped(
                    *ties, weights, dropped, taken, network.directed
                )
                self._network = Network(
                    starts, speakers, weights if len(weights) else None, network.directed
                )
        return delivery


def _same(a: Network, b: Network) -> bool:
    return a is b or all(
        np.array_equal(getattr(a, part), getattr(b, part))
        for part in ("starts", "speakers", "weights")
    )
