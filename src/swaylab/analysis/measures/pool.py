"""The uncertainty that a pool's size leaves in a run's result."""

from collections import deque
from dataclasses import replace

import numpy as np

from swaylab.channel.pool import Pool
from swaylab.channel.saved import Saved
from swaylab.dynamics.arrays import Floats, evenly
from swaylab.engine.loop import Simulation
from swaylab.minds.registry import MINDS
from swaylab.population.drawing import draw_network
from swaylab.speech.profile import Sampled
from swaylab.store.journal import Entry, Journal
from swaylab.store.records import Phase
from swaylab.study.schema import NetworkSpec

REDRAWN = 30
_STAND_IN = 2000  # agents


def pool_error(journal: Journal, entry: Entry) -> Floats:
    """By topic, how much the final mean varies when the pool is drawn again from itself."""
    run = journal.load(entry)
    phase, spec = run.phases[-1], run.settings.channel
    digest = journal.round(entry.run, phase.start).pool
    if digest is None:
        return np.zeros(len(run.topics))
    if not set(phase.agents.minds) <= set(MINDS):  # a user's own cannot be played without its code
        return np.full(len(run.topics), np.nan)
    measured = Sampled(journal.profile(digest), digest)
    tau = Saved(lambda name: journal.blob(journal.get("inputs")[name])).tau(spec, spec.appraiser)
    run, means = replace(run, phases=[_stand_in(phase, run.seed)]), []
    for draw in range(REDRAWN):
        channel = Pool(run, measured, tau, {})
        channel.resample(draw)
        final = deque(Simulation(run).play(channel), maxlen=1)[0].said
        means.append(final.opinion[:, : run.size].mean(axis=1))
    return np.std(means, axis=0, ddof=1)


def _stand_in(phase: Phase, seed: int) -> Phase:
    """A large run is stood in for by a sample of its agents on a random graph as dense."""
    acts = phase.settings.interventions
    stanced = {n: a for n, a in acts.items() if not (a.text and a.opinion is None)}
    agents, network = phase.agents, phase.network
    if agents.size > _STAND_IN:
        kept, degree = evenly(agents.size, _STAND_IN), min(float(network.degree.mean()), 50)
        agents = replace(agents.taken(kept), ids=None, audiences={})
        spec = NetworkSpec(kind="erdos-renyi", p=degree / _STAND_IN, directed=network.directed)
        network = draw_network(spec, [_STAND_IN], seed)
        stanced = {
            n: a
            for n, a in stanced.items()
            if a.kind != "edges" and a.agents is None and a.count is None
        }
    return Phase(0, phase.settings.model_copy(update={"interventions": stanced}), network, agents)
