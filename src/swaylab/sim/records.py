"""A run and its phases: everything that is decided before the run's first round is played."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from swaylab.llm.speech.reader import Argument
from swaylab.numerics.arrays import Flags, Ints
from swaylab.numerics.network import Network
from swaylab.sim.effects import Broadcast
from swaylab.sim.interventions.base import Intervention, interventions_of
from swaylab.sim.population.roster import Agents
from swaylab.spec.schema import Settings
from swaylab.spec.templates import names_in
from swaylab.spec.topics import Dimension


class Phase(NamedTuple):
    """A Phase is a run's set-up from round `start` on. Only a forked run has several phases."""

    start: int
    settings: Settings
    network: Network
    agents: Agents

    @property
    def interventions(self) -> dict[str, Intervention]:
        """Return the phase's interventions by name."""
        return interventions_of(self.settings, self.agents.effects)

    @property
    def messages(self) -> dict[str, Broadcast]:
        """Return the broadcast of each intervention that adds a speaker, by intervention name."""
        return {name: act.message for name, act in self.interventions.items() if act.message}

    @property
    def viewless(self) -> Flags:
        """Return a mask of the LLM agents whose prompts give them no starting opinion."""
        agents = self.agents
        if self.settings.channel.simulated:
            return np.zeros(agents.size, bool)
        groups, codes = agents.groups
        prompts = (self.settings.prompts_of(group).values() for group in groups)
        told = np.array(["stance" in names_in(*(text for _, text in each)) for each in prompts])
        viewless: Flags = agents.llm_agents & ~agents.has_view & ~told[codes]
        return viewless

    def split(self, name: str) -> dict[str, Ints]:
        """Return the agents for each value of a column, filling in the default generator."""
        default = {"generator": self.settings.channel.generator}
        kinds = [kind if kind["generator"] else kind | default for kind in self.agents.kinds]
        return replace(self.agents, kinds=kinds).split(name)

    def generator_of(self, speaker: int) -> str:
        """Return the model that writes for an agent or a broadcaster."""
        agents = self.agents
        own = agents.kinds[agents.kind[speaker]]["generator"] if speaker < agents.size else None
        return own or self.settings.channel.generator

    def weighted(self, kind: Mapping[str, Any]) -> bool:
        """Return whether the prompts of a kind of LLM agent state how much to trust others."""
        stated = self.settings.context.weighted
        return bool(kind.get("weighted")) if stated is None else stated


@dataclass(eq=False)
class Run:
    """A Run is one seed of one condition, with everything that is needed to play it."""

    id: int
    seed: int
    control: str
    phases: list[Phase]

    @property
    def size(self) -> int:
        """Return the number of agents."""
        return self.phases[0].agents.size

    @cached_property
    def broadcasters(self) -> dict[str, int]:
        """Return each broadcaster's first round by name, in the order of the speakers' columns."""
        first: dict[str, int] = {}
        for phase in self.phases:
            for name in phase.messages:
                begins = phase.settings.interventions[name].from_round
                first.setdefault(name, max(begins, phase.start))
        return first

    @property
    def width(self) -> int:
        """Return the number of speakers. Arrays list the agents first, and then broadcasters."""
        return self.size + len(self.broadcasters)

    @property
    def conforming(self) -> bool:
        """Return whether any agent may say something other than its own opinion."""
        return any("conformity" in phase.agents.traits for phase in self.phases)

    @cached_property
    def topics(self) -> list[Dimension]:
        """Return the rows of the opinion arrays, with sides swapped in a `swapped` control."""
        return self.settings.sides(self.control)

    @cached_property
    def arguments(self) -> list[Argument]:
        """Return the run's arguments, which a fork cannot change."""
        return [Argument(*each) for each in self.phases[0].agents.arguments or ()]

    def name_of(self, speaker: int) -> str:
        """Return the id of the agent or broadcaster at this position."""
        if speaker >= self.size:
            return f"broadcast:{list(self.broadcasters)[speaker - self.size]}"
        ids = self.phases[0].agents.ids
        return ids[speaker] if ids else str(speaker)

    def number_of(self, agent: int) -> str:
        """Return what prompts call an agent that has no name. A real person's id is never used."""
        return str(agent) if self._numbered else self.name_of(agent)

    @cached_property
    def _numbered(self) -> bool:
        settings = self.settings
        ids = self.phases[0].agents.ids or []
        people = bool(settings.agents or (settings.imported and not settings.log))
        return people and any(name != str(at) for at, name in enumerate(ids))

    def shown_as(self, speaker: int) -> str:
        """Return a speaker's name for findings and the page, hiding ids that identify people."""
        return f"#{speaker}" if speaker < self.size and self._numbered else self.name_of(speaker)

    def with_arguments(self, arguments: Sequence[Argument]) -> "Run":
        """Return a copy of the run that has these arguments, whose texts are now written."""
        phases = [p._replace(agents=replace(p.agents, arguments=arguments)) for p in self.phases]
        return replace(self, phases=phases)

    def under(self, **changes: Any) -> "Run":
        """Return a copy of the run with some settings of its last phase changed."""
        last = self.phases[-1]._replace(settings=self.settings.model_copy(update=changes))
        return replace(self, phases=[*self.phases[:-1], last])

    @property
    def settings(self) -> Settings:
        """Return the settings of the run's last phase."""
        return self.phases[-1].settings
