"""What an intervention must do, and what can be asked about one."""

from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from swaylab.sim.effects import Broadcast, Effect, from_stored
from swaylab.spec.registry import INTERVENTIONS, Kind
from swaylab.spec.schema import InterventionSpec, Settings

if TYPE_CHECKING:
    from swaylab.sim.interventions.scene import Scene


class Intervention(Kind):
    """What differs from a round on. Derive from it, and write `effects`.

    The study says when it holds and for whom, with the keys that every intervention takes. It is
    taken to break theory and fits, unless it says otherwise.

    Args:
        name: What the study calls this one.
        spec: Its table in the study.
        recorded: Its effects, if they are stored.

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
    # Of the keys that every intervention takes, those that mean nothing for it.
    refuses: ClassVar[tuple[str, ...]] = ()
    # Why no fitted opinion model covers it; None if they do.
    beyond_fits: ClassVar[str | None] = "no model here covers an intervention of your own"
    # It needs every edge written out, even on a complete graph.
    edgewise: ClassVar[bool] = True
    # It makes belief agents take their steps one by one, even on a complete graph.
    stepwise: ClassVar[bool] = False
    # It can move an agent who hears nobody.
    moves_alone: ClassVar[bool] = True
    # It can free an agent whose κ is infinite.
    frees: ClassVar[bool] = True
    # Its whole audience is held still.
    holds: ClassVar[bool] = False

    def __init__(
        self, name: str, spec: InterventionSpec, recorded: Sequence[dict[str, Any]] | None = None
    ) -> None:
        self.name = name
        self.spec = spec
        self.recorded = None if recorded is None else [from_stored(each) for each in recorded]

    @classmethod
    def reserved(cls) -> Collection[str]:
        """The keys that every intervention takes."""
        return InterventionSpec.model_fields

    @property
    def params(self) -> Any:
        """Its `Params`, as the study gave them."""
        return self.spec.params

    def effects(self, scene: "Scene") -> Iterable[Effect]:
        """What it does while it holds: any number of those in `swaylab.effects`."""
        raise NotImplementedError("an intervention needs a method effects(scene)")

    @property
    def message(self) -> Broadcast | None:
        """What its own speaker says, if it has one."""
        return next((each for each in self.recorded or () if isinstance(each, Broadcast)), None)

    @property
    def argument(self) -> str | None:
        """The argument that it is about, if any."""
        return None

    @property
    def names_agents(self) -> bool:
        """Whether it goes by agents' ids, so that they must keep their seats."""
        return bool(self.spec.agents)

    def check(self, settings: Settings, place: str) -> None:
        """Raise an InputError, led by `place`, if it does not suit the rest of the study."""

    def beyond_theory(self, settings: Settings) -> str | None:
        """Why no closed form covers it; None if one does."""
        return f"no closed form covers the intervention {self.spec.kind}"

    def idle(self, scene: "Scene") -> str | None:
        """Why it has no effect in a run, as the end of a sentence; None if it may have one."""
        return None if len(scene.audience) else "has an empty audience, and no effect"

    def flaw(self, scene: "Scene") -> str | None:
        """The same, of a part of it."""
        return None

    def without_arguments(self) -> InterventionSpec | None:
        """What is left of it in a run that has no arguments."""
        return self.spec


class Plain(Intervention):
    """One that theory and fits cover, and that needs nothing more of a run."""

    beyond_fits: ClassVar[str | None] = None
    edgewise = moves_alone = frees = False

    def beyond_theory(self, settings: Settings) -> str | None:
        """Nothing stands in the way."""
        return None


def interventions_of(
    settings: Settings, recorded: dict[str, list[dict[str, Any]]] | None = None
) -> dict[str, Intervention]:
    """By name. A user's kind that is not loaded still has the effects that were recorded."""
    return {
        name: INTERVENTIONS.get(spec.kind, Intervention)(name, spec, (recorded or {}).get(name))
        for name, spec in settings.interventions.items()
    }
