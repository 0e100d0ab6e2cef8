"""Playing a run again, to see what language added and how much a small pool of messages matters."""

from collections import deque
from dataclasses import replace

import numpy as np

from swaylab.llm.speech.correction import Sampled
from swaylab.numerics.arrays import Floats, evenly
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.channels.exact import Exact
from swaylab.sim.channels.pool import Pool
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.loop import Code, Simulation
from swaylab.sim.population.builder import draw_network
from swaylab.sim.records import Phase
from swaylab.spec.schema import NetworkSpec


def on_exact(journal: Journal, entry: Entry) -> Floats:
    """Return the final opinions of a run on the exact channel, with the shape (rows, agents).

    The opinions are NaN if the run needs a language model, or a user's code that is not loaded.
    """
    run = journal.load(entry)
    agents = run.phases[0].agents
    code = Code.registered()
    wordy = any(each.needs_reading for phase in run.phases for each in phase.messages.values())
    if wordy or agents.llm_agents.any() or not code.can_play(run):
        return np.full(agents.prior.shape, np.nan)
    rounds = range(journal.played(entry.run))
    last = deque(Simulation(run, code).play(Exact(), rounds=rounds), maxlen=1)[0]
    return np.where(agents.confederates, np.nan, last.said.opinion[:, : run.size])


REDRAWN = 30  # how many times the pool is resampled
_STAND_IN = 2000  # the most agents that are replayed


def pool_error(journal: Journal, entry: Entry) -> Floats:
    """Return, for each row, the standard deviation of the final mean over resampled pools."""
    run = journal.load(entry)
    phase = run.phases[-1]
    spec = run.settings.channel
    digest = journal.round(entry.run, phase.start).messages.pool
    if digest is None:
        return np.zeros(len(run.topics))
    code = Code.registered()
    if not code.can_play(run):
        return np.full(len(run.topics), np.nan)
    measured = Sampled(journal.profile(digest), digest)
    tau = ChannelFiles(lambda name: journal.blob(journal.inputs[name])).tau(spec, spec.appraiser)
    run = replace(run, phases=[_stand_in(phase, run.seed)])
    counted = ~run.phases[0].agents.confederates
    means = []
    for draw in range(REDRAWN):
        channel = Pool(run, measured, tau, {})
        channel.resample(draw)
        final = deque(Simulation(run, code).play(channel), maxlen=1)[0].said
        means.append(final.opinion[:, : run.size][:, counted].mean(axis=1))
    return np.std(means, axis=0, ddof=1)


def _stand_in(phase: Phase, seed: int) -> Phase:
    """Return a phase that is quick to replay.

    A large population is replaced by a sample of its agents, on a random graph of the same density.
    """
    scripted = [name for name, each in phase.messages.items() if each.text and each.opinion is None]
    acts = [act for name, act in phase.interventions.items() if name not in scripted]
    agents = phase.agents
    network = phase.network
    if agents.size > _STAND_IN:
        kept = evenly(agents.size, _STAND_IN)
        degree = min(float(network.degree.mean()), 50)
        agents = replace(agents.taken(kept), ids=None, audiences={})
        spec = NetworkSpec(kind="erdos-renyi", p=degree / _STAND_IN, directed=network.directed)
        network = draw_network(spec, [_STAND_IN], seed)
        # Interventions on particular agents have no counterpart in the sample.
        acts = [a for a in acts if a.built_in() and not a.names_agents and a.spec.count is None]
    stanced = {act.name: act.spec for act in acts}
    return Phase(0, phase.settings.model_copy(update={"interventions": stanced}), network, agents)
