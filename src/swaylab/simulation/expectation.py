"""What theory expects of a run if evidence is the speaker's belief, and where it does not hold."""

from collections.abc import Iterator

import numpy as np

from swaylab.dynamics import expected, markov
from swaylab.dynamics.arrays import Floats, Matrix
from swaylab.networks.network import Network
from swaylab.simulation.world import Stage, World
from swaylab.store.records import Run


def beyond_theory(run: Run) -> str | None:
    """Why no closed form applies, or None if one does."""
    for phase in run.phases:
        if (phase.agents.having("mind", "context") & np.isnan(phase.agents.self_weight)).any():
            return "the agents' self-weights are not known"
        for act in phase.settings.interventions.values():
            if act.kind == "confidence":
                return "a confidence bound makes the update nonlinear"
            if act.kind == "broadcast" and (act.opinion is None or act.weight != 1):
                return "a broadcaster has a text of its own, or a weight unlike a neighbour's"
            if (
                act.kind == "broadcast"
                and act.topic
                and any(k.strength for k in phase.settings.links)
            ):
                return "a broadcaster speaks on only one of several linked topics"
        settings = phase.settings
        spoken_of = settings.belief.topics_per_utterance
        believers = phase.agents.having("mind", "belief").any()
        if settings.channel.kind == "language" and believers and spoken_of < len(settings.held):
            return "an utterance speaks to only some of the topics"
    return None


def _heard_on(stage: Stage) -> list[tuple[Matrix, np.ndarray]]:
    """For each topic, W and the degrees, counting only those who speak to it."""
    each = []
    for on_air in stage.on_air:
        network = stage.network
        if not on_air[stage.on_air.any(axis=0)].all():
            network = Network.from_matrix((network.matrix() * on_air).tocsr(), True)
        each.append(
            (stage.neighbours if network is stage.network else network.trust(), network.degree)
        )
    return each


class Expectation:
    def __init__(self, run: Run, start: Floats | None = None) -> None:
        """`start` gives context agents their judged first opinions, in place of the assigned."""
        self.world = world = World(run)
        if start is not None:
            judged = world.context & ~np.isnan(start)
            world.beliefs.prior[judged] = world.beliefs.opinion[judged] = start[judged]
        self._stage: Stage | None = None

    def _prepare(self) -> None:
        if self._stage is not self.world.stage:
            self._stage = self.world.stage
            self._trusts, degrees = zip(*_heard_on(self._stage), strict=True)
            self._map = expected.round_map(self._stage.rule, np.array(degrees))

    def path(self, rounds: int) -> Iterator[Floats]:
        """Expected opinions from round 0 on. Exact for equal edge weights, else approximate."""
        world = self.world
        for round_ in range(rounds + 1):
            world.begin(round_)
            now = world.beliefs.opinion.copy()
            yield now[:, : world.size]
            if round_ == rounds:
                return
            self._prepare()
            said = np.nan_to_num(now) if world.broadcasters else now
            heard = np.array([trust @ row for trust, row in zip(self._trusts, said, strict=True)])
            if world.context.any():
                pull = (1 - world.stage.self_weight) * (heard - now)
                world.beliefs.opinion[:] += np.where(
                    world.context & ~world.stage.committed, pull, 0
                )
            expected.expect_round(world.beliefs, self._map, heard)

    def fixed_point(self) -> Floats | None:
        """Where the present conditions would lead if they lasted: Friedkin–Johnsen, or DeGroot."""
        self._prepare()
        world, stage = self.world, self.world.stage
        lam = expected.susceptibility(self._map, world.beliefs.kappa)
        anchor = np.nan_to_num(
            np.where(np.isinf(world.beliefs.kappa), world.beliefs.opinion, world.beliefs.prior)
        )
        if stage.rule.links.any():
            if world.context.any():
                return None
            limit = expected.linked_fixed_point(stage.neighbours, self._map, lam, anchor)
            return None if limit is None else limit[:, : world.size]
        lam[world.context & ~stage.committed] = 1
        limits = []
        for trust, row, start in zip(self._trusts, lam, anchor, strict=True):
            if world.context.any() and trust is stage.neighbours:
                trust = stage.network.trust(stage.self_weight)
            limits.append(markov.fixed_point(trust, row * (stage.self_weight < 1), start))
        return np.array(limits)[:, : world.size]
