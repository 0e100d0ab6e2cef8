"""The base class of interventions, and the Scene, which is what an intervention sees of a run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Protocol

import numpy as np

from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats, Ints
from swaylab.numerics.network import Network
from swaylab.sim.effects import (
    Bound,
    Broadcast,
    Debunk,
    Distrust,
    EditEdges,
    Effect,
    Hold,
    Release,
    SetOpinion,
    from_stored,
)
from swaylab.sim.population.roster import Agents, audience
from swaylab.spec.checks import check_view
from swaylab.spec.registry import INTERVENTIONS, Kind
from swaylab.spec.schema import InterventionSpec, Settings


class Setup(Protocol):
    """A Setup is a run's settings, network, agents and interventions. A `Phase` is a Setup."""

    @property
    def settings(self) -> Settings: ...
    @property
    def network(self) -> Network: ...
    @property
    def agents(self) -> Agents: ...
    @property
    def interventions(self) -> "dict[str, Intervention]": ...


@dataclass(eq=False)
class Scene:
    """A Scene is what an intervention sees of a run. Agents are identified by their positions.

    Args:
        name: The intervention's name in the study.
        phase: The run's settings, network and agents.
        seed: The run's seed.

    >>> @register("unplug")
    ... class Unplug(Intervention):  # silences the better connected half of its audience
    ...     def effects(self, scene):
    ...         followers = scene.network.audience[scene.audience]
    ...         yield effects.Silence(scene.audience[followers > np.median(followers)])
    """

    name: str
    phase: Setup
    seed: int

    @cached_property
    def audience(self) -> Ints:
        """Return the positions of the agents that the study chose. By default that is everyone."""
        spec = self.phase.settings.interventions[self.name]
        return audience(self.name, spec, self.phase.agents, self.network, self.seed)

    @property
    def network(self) -> Network:
        """Return who hears whom, before any intervention."""
        return self.phase.network

    @property
    def start(self) -> Floats:
        """Return every agent's starting opinion, with the shape (topics, agents)."""
        return self.phase.agents.prior.copy()

    @cached_property
    def rng(self) -> np.random.Generator:
        """Return a random generator that is seeded for this run and this intervention."""
        return np.random.default_rng(int(rng.stream(self.seed, "intervention", self.name)))

    def members(self, group: str, key: str = "") -> Ints:
        """Return the positions of a group's agents. An error names the parameter `key`."""
        return self.phase.agents.members(group, f"interventions.{self.name}.{key}".rstrip("."))

    def positions(self, ids: list[str]) -> Ints:
        """Return the positions of the agents with these ids."""
        return self.phase.agents.positions(ids, f"interventions.{self.name}")


class Intervention(Kind):
    """An Intervention changes a run from a given round on. Subclass it, and write `effects`.

    The study says when the intervention holds and for whom, with the keys that every intervention
    takes. Theory and fitted models are assumed not to cover a kind, unless the kind says so.

    Args:
        name: The intervention's name in the study.
        spec: The intervention's table of keys in the study.
        recorded: The intervention's effects, if they were stored.

    >>> @register("gag")
    ... class Gag(Intervention):
    ...     def effects(self, scene):
    ...         yield effects.Silence(scene.audience)
    >>> gag = {"kind": "gag", "group": "advocates"}
    >>> study = Study("town-hall").set({"channel.kind": "exact", "interventions.it": gag})
    >>> run(study, "gagged").utterances(agent=0).height
    0
    """

    registry = INTERVENTIONS
    # The keys that every intervention takes but that mean nothing for this kind.
    refuses: ClassVar[tuple[str, ...]] = ()
    # Why no fitted opinion model covers this kind, or None if the models do.
    beyond_fits: ClassVar[str | None] = "no model here covers an intervention of your own"
    # The types of effect that `effects` can yield, the main one first. None means any type.
    yields: ClassVar[tuple[type[Effect], ...] | None] = None

    def __init__(
        self, name: str, spec: InterventionSpec, recorded: Sequence[dict[str, Any]] | None = None
    ) -> None:
        self.name = name
        self.spec = spec
        self.recorded = None if recorded is None else [from_stored(each) for each in recorded]

    @classmethod
    def reserved(cls) -> Collection[str]:
        """Return the keys that every intervention takes, which a kind's `Params` may not reuse."""
        return InterventionSpec.model_fields

    @classmethod
    def can_yield(cls, *types: type[Effect]) -> bool:
        """Return whether the kind may have any of these effects. An undeclared kind may."""
        return cls.yields is None or any(each in cls.yields for each in types)

    @classmethod
    def always_yields(cls, effect: type[Effect]) -> bool:
        """Return whether an effect is the kind's main one, which is the first that it declares."""
        return cls.yields is not None and cls.yields[0] is effect

    @classmethod
    def needs_edge_list(cls) -> bool:
        """Return whether every edge must be written out, even on a complete graph."""
        return cls.can_yield(Bound, Broadcast, Distrust, EditEdges)

    @classmethod
    def can_move_isolated_agents(cls) -> bool:
        """Return whether the kind may change the opinion of an agent who hears nobody."""
        return cls.can_yield(SetOpinion, Debunk)

    @classmethod
    def can_free_agents(cls) -> bool:
        """Return whether the kind may free an agent whose κ is infinite."""
        return cls.can_yield(Release)

    @classmethod
    def holds_audience_still(cls) -> bool:
        """Return whether the kind is known to fix the opinions of its whole audience."""
        return cls.always_yields(Hold)

    @property
    def params(self) -> Any:
        """Return the kind's `Params`, with the values that the study gave."""
        return self.spec.params

    def effects(self, scene: Scene) -> Iterable[Effect]:
        """Yield the effects, from `swaylab.effects`, that apply while the intervention holds."""
        raise NotImplementedError("an intervention needs a method effects(scene)")

    @property
    def message(self) -> Broadcast | None:
        """Return what the intervention's own speaker says, or None if it adds no speaker."""
        return next((each for each in self.recorded or () if isinstance(each, Broadcast)), None)

    @property
    def argument(self) -> str | None:
        """Return the name of the argument that the intervention is about, or None."""
        return None

    @property
    def names_agents(self) -> bool:
        """Return whether agents are named by id, so that they must keep their nodes."""
        return bool(self.spec.agents)

    def check(self, settings: Settings, place: str) -> None:
        """Raise an InputError that starts with `place` if the rest of the study does not suit."""

    def beyond_theory(self, settings: Settings) -> str | None:
        """Return why no closed form covers the intervention, or None if a closed form does."""
        return f"no closed form covers the intervention {self.spec.kind}"

    def idle(self, scene: Scene) -> str | None:
        """Return why there is no effect, as words to follow the intervention's name, or None."""
        return None if len(scene.audience) else "has an empty audience, and no effect"

    def flaw(self, scene: Scene) -> str | None:
        """Return why a part of the intervention has no effect, worded as for `idle`, or None."""
        return None

    def without_arguments(self) -> InterventionSpec | None:
        """Return what is left of the intervention in a run that has no arguments, or None."""
        return self.spec


class Plain(Intervention):
    """Plain is the base of interventions that theory and fitted models cover by default."""

    beyond_fits: ClassVar[str | None] = None

    def check(self, settings: Settings, place: str) -> None:
        """Refuse a parameter `opinion` that does not suit the form of the intervention's topics."""
        opinion = getattr(self.params, "opinion", None)
        for topic in settings.discussed:
            if opinion is not None and self.spec.topic in (None, topic.name):
                check_view(topic, opinion, f"{place}.opinion")

    def beyond_theory(self, settings: Settings) -> str | None:
        return None


def interventions_of(
    settings: Settings, recorded: dict[str, list[dict[str, Any]]] | None = None
) -> dict[str, Intervention]:
    """Return a run's interventions by name.

    A user's kind that is not loaded still has its `recorded` effects.
    """
    return {
        name: INTERVENTIONS.get(spec.kind, Intervention)(name, spec, (recorded or {}).get(name))
        for name, spec in settings.interventions.items()
    }
