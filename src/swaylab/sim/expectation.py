"""What theory predicts for a run if listeners receive each speaker's exact opinion.

Findings compare a run with this prediction. Where no closed form applies, the reason is given.
"""

from collections.abc import Iterator

import numpy as np

from swaylab.numerics import expected, markov
from swaylab.numerics.arrays import Floats, Matrix
from swaylab.sim.active import without_idle
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.exact import Exact
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.loop import Simulation
from swaylab.sim.minds.base import Pull
from swaylab.sim.minds.belief import arguments_weigh
from swaylab.sim.minds.numeric import kinds_of_mind
from swaylab.sim.records import Phase, Run
from swaylab.sim.schedule import Schedule
from swaylab.sim.state import State

_EDGES = 2e6  # the most edges to process when following a path beyond the last round


class Expectation(Simulation):
    """An Expectation plays a run without noise, language or interventions that have no effect.

    Args:
        run: The run to predict.
        start: LLM agents' first opinions as read from their words, with the shape (topics,
            speakers). These replace the opinions that the study assigned.

    Attributes:
        obstacle: Why no closed form covers the run, or None if a closed form does.
    """

    def __init__(self, run: Run, start: Floats | None = None) -> None:
        super().__init__(without_idle(run))
        self.minds = [mind.expected() for mind in self.minds]
        self._original = run
        self._start = start
        self._last: RoundResult | None = None
        self.obstacle = next(filter(None, map(_beyond_theory, self.run.phases)), None)
        if arguments_weigh(run) and any(mind.has_anchor() for mind in self.minds):
            self.obstacle = self.obstacle or "a step's weight depends on the argument made"

    @property
    def undisturbed(self) -> bool:
        """Return whether everyone hears the same speakers under the same rules in every round."""
        settings = self.run.settings
        return len(self.run.phases) == 1 and not (settings.interventions or settings.exposed)

    def path(self) -> Iterator[Floats]:
        """Yield the expected opinions of each round from round 0, as (topics, agents)."""
        size = self.run.size
        for played in self.play(_ExactFromStart(self._start)):
            self._last = played
            now = played.said.opinion[:, :size]
            yield self._as_finally_set(now) if played.conditions.final else now

    def _as_finally_set(self, opinions: Floats) -> Floats:
        """Apply any opinion that an intervention sets in the last round, when nobody listens."""
        last = self._original.settings.rounds
        if self._original.settings.interventions == self.run.settings.interventions:
            return opinions
        schedule = Schedule(self._original)
        conditions = [schedule.at(round_) for round_ in range(max(last - 1, 0), last + 1)][-1]
        for where, view in conditions.new_views if conditions.changed else ():
            opinions = np.where(where[:, : self.run.size], view, opinions)
        return opinions

    def _pull(self, played: RoundResult) -> Pull:
        shape = self.state.opinion.shape
        pull = Pull(np.zeros(shape), np.nan_to_num(self.state.opinion), np.zeros(shape))
        for mind in self.minds:
            mind.settle(played, pull)
        return pull

    def fixed_point(self) -> Floats | None:
        """Return the opinions that the last round's conditions would lead to if they lasted.

        This is the fixed point of the Friedkin–Johnsen or DeGroot model, or None if opinions
        cycle. Call `path` first.
        """
        assert self._last is not None
        conditions, _, delivery = self._last
        size = self.run.size
        fading = self._pull(self._last).fading
        further = min(fading - conditions.round, _EDGES / max(delivery.network.starts[-1], 1000))
        for _ in range(int(further)):
            now = Exact().opinions(conditions._replace(round=-1), self.state)
            for mind in self.minds:
                mind.listen(RoundResult(conditions._replace(changed=False), now, delivery), None)
        pull = self._pull(self._last)
        if pull.linked:
            lam = pull.susceptibility
            anchor = pull.anchor
            limit = expected.linked_fixed_point(delivery.trust, pull.linked, lam, anchor)
            return None if limit is None else limit[:, :size]
        limits = []
        for topic, heard in enumerate(delivery.by_topic(conditions.speaking)):
            own = pull.self_weight[topic]
            trust = heard.network.trust(own) if own.any() else heard.trust
            lam = pull.susceptibility[topic]
            if (lam == 1).any() and markov.oscillates(trust, lam):
                return None
            limits.append(markov.fixed_point(trust, lam, pull.anchor[topic]))
        return np.array(limits)[:, :size]

    def averaging(self) -> Matrix | None:
        """Return the matrix W if every round of the run is x ← W x, and otherwise None."""
        _, _, network, agents = self.run.phases[0]
        if self.obstacle or not (self.undisturbed and agents.llm_agents.all()):
            return None
        return network.trust(agents.trait("self_weight")[0])


class _ExactFromStart(Exact):
    """The exact channel, but LLM agents start from the opinions read from their first words."""

    def __init__(self, start: Floats | None) -> None:
        self._start = start

    def transmit(self, conditions: Conditions, state: State) -> RoundRecord:
        if conditions.round == 0 and self._start is not None:
            start = self._start[:, : conditions.run.size]
            read = conditions.phase.agents.llm_agents & ~np.isnan(start)
            np.copyto(state.opinion[:, : conditions.run.size], start, where=read)
        return self.opinions(conditions, state)


def _beyond_theory(phase: Phase) -> str | None:
    """Return why no closed form covers a phase, or None if a closed form does."""
    _, settings, _, agents = phase
    if settings.world:
        return f"agents' actions in [{settings.world}] decide what is heard"
    minds = kinds_of_mind(agents)
    reason = next(filter(None, (mind.beyond_theory for mind in minds)), None)
    if reason:
        return reason
    if np.isnan(agents.trait("self_weight"))[:, agents.llm_agents].any():
        return "the agents' self-weights are not known"
    for name, exposure in exposures_of(settings).items():
        if exposure.in_force(settings.exposures[name]):
            return f"{exposure.beyond_theory}, and theory needs a fixed network"
    if settings.until:
        return "the talk ends once all agents give the same answer"
    if "conformity" in agents.traits:
        return "agents who conform say something other than their opinion"
    if np.isnan(agents.prior).any() and not settings.imported:
        return "some agents have no view on a topic"
    for act in phase.interventions.values():
        reason = act.beyond_theory(settings)
        if reason:
            return reason
    partly = settings.belief.topics_per_utterance < len(settings.discussed)
    if (
        channel_of(settings.channel).speaks_each_round()
        and partly
        and not all(mind.is_llm() for mind in minds)
    ):
        return "an utterance speaks to only some of the topics"
    return None
