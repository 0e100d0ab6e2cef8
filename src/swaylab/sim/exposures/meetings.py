"""Agents meet in pairs or small groups. Only those who meet speak, and only to one another."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from pydantic import Field

from swaylab.errors import InputError
from swaylab.numerics import meetings, rng
from swaylab.numerics.arrays import Flags, Ints
from swaylab.numerics.network import Network
from swaylab.sim.channels.base import channel_of
from swaylab.sim.conditions import Agenda
from swaylab.sim.exposures.base import Exposure, Occasion, exposures_of
from swaylab.sim.population.roster import Agents
from swaylab.sim.records import Run
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.values import Count, Finite, KeyTable, Words


class PayoffTable(KeyTable):
    """A PayoffTable gives the points for agreeing, and for not agreeing."""

    same: Finite
    different: Finite


@register("meetings")
class Meetings(Exposure):
    """An agent meets others that it hears, drawn by trust. Only a host is in two of a round."""

    beyond_theory = "meetings decide who is heard"

    class Params(Parameters):
        size: int = Field(2, ge=2, le=1000, description="The agents in each, with any host.")
        count: Count | None = Field(None, description="In a round; by default as many as fit.")
        host: Words | None = Field(
            None, description="A group, of which one joins every meeting and speaks first."
        )
        turns: int = Field(1, ge=1, le=100, description="Messages from each member.")
        together: bool = Field(False, description="Members speak at once, and not in turn.")
        payoff: PayoffTable | None = Field(
            None, description="`same` and `different`: points, by whether all gave one answer."
        )

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        """Refuse meetings that cannot be filled, and exposures that would be heard outside them."""
        params = cls.Params.model_validate(run.settings.exposures[cls.name])
        _, settings, network, agents = run.phases[-1]
        hosts = _hosts(params, agents)
        if params.host and not len(agents.members(params.host, "meetings.host")):
            raise InputError(f"meetings.host: the group {params.host} has no agents.")
        guests = params.size - bool(params.host)
        free = run.size - int(hosts.sum())
        network = _among(settings, network)
        largest = min(int(network.degree[~hosts].max(initial=0)) + 1, free)
        if guests > largest and run.control != "isolated":
            size = largest + bool(params.host)
            mend = f"The largest that can is size = {size}." if size > 1 else "Add edges."
            raise InputError(
                f"meetings.size: no agent hears {guests - 1} others, so none can meet. {mend}"
            )
        if guests * (params.count or 1) > free:
            raise InputError(
                f"meetings.count: {params.count or 1:,} of {guests:,} agents need "
                f"{guests * (params.count or 1):,}, and there are {free:,}. The most that fit is "
                f"count = {free // guests}."
            )
        for name, other in exposures_of(settings).items():
            if other.built_in() and other.takes("show"):
                raise InputError(f"Those who meet hear only one another, so [{name}] cannot apply.")

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Report turns and payoffs as idle, unless models speak in every round."""
        params = cls.Params.model_validate(settings.exposures[cls.name])
        stated = params.model_dump(include={"turns", "together", "payoff"}, exclude_defaults=True)
        live = channel_of(settings.channel).speaks_each_round()
        reason = None if live else f"on the {settings.channel.kind} channel, as it is set"
        return {f"meetings.{key}": reason for key in stated}

    @classmethod
    def most_heard(cls, table: Mapping[str, Any]) -> int:
        """Return the number of other members in a meeting."""
        return table["size"] - 1

    def meet(self, occasion: Occasion) -> Ints:
        """Take agents in a random order, and let each free agent invite free neighbours."""
        params = occasion.params
        network = _among(occasion.conditions.settings, occasion.network)
        key = rng.stream(self.run.seed, "meetings", occasion.round)
        edges = network.starts, network.speakers, network.weights
        guests = params.size - bool(params.host)
        hosts = _hosts(params, occasion.conditions.phase.agents)
        return meetings.drawn(*edges, guests, params.count or network.size, key, hosts)

    def agenda(self, occasion: Occasion, meeting: Ints) -> Agenda:
        """Share the meetings among the hosts, so that a lone guest always gets the same host."""
        params = occasion.params
        agenda = Agenda(None, params.turns, params.together)
        if not params.host:
            return agenda
        hosting = _hosts(params, occasion.conditions.phase.agents)
        hosts = np.flatnonzero(hosting)
        numbers, firsts = np.unique(meeting[~hosting], return_index=True)
        return agenda._replace(hosts=hosts[firsts[numbers >= 0] % len(hosts)])


def _among(settings: Settings, network: Network) -> Network:
    """Return who may meet whom. Without a network, anyone may meet anyone."""
    return network if settings.networked else Network.complete(network.size)


def _hosts(params: Meetings.Params, agents: Agents) -> Flags:
    return agents.having("group", params.host) if params.host else np.zeros(agents.size, bool)
