"""The minds, by the names that studies give them."""

from collections.abc import Collection, Mapping

import numpy as np

from swaylab.dynamics.arrays import Flags, widened
from swaylab.errors import InputError, suggest
from swaylab.minds.arguments import Arguments
from swaylab.minds.base import Mind
from swaylab.minds.belief import Belief
from swaylab.minds.biased import Biased
from swaylab.minds.bounded import Bounded
from swaylab.minds.broadcaster import Broadcaster
from swaylab.minds.context import Context
from swaylab.minds.own import Own, OwnMind, Stored
from swaylab.rounds.views import Views
from swaylab.store.records import Agents, Run

MINDS: dict[str, type[Mind]] = {
    "belief": Belief,
    "context": Context,
    "bounded": Bounded,
    "biased": Biased,
    "arguments": Arguments,
}
JUDGED = "context"  # the mind of agents who are known only by what was read in their words


def mind_named(name: str) -> type[Mind]:
    return MINDS.get(name, Stored)


def kinds_of_mind(agents: Agents) -> list[type[Mind]]:
    return [mind_named(name) for name in agents.minds]


def judged(agents: Agents) -> Flags:
    """For each agent, whether its opinion is what a judge reads in its words."""
    return np.array([mind_named(kind["mind"]).judged for kind in agents.kinds])[agents.kind]


def minds_of(run: Run, views: Views, own: Mapping[str, OwnMind]) -> list[Mind]:
    agents, width, minds = run.phases[0].agents, views.opinion.shape[1], list[Mind]()
    for name in agents.minds:
        members = widened(agents.having("mind", name), width, False)
        if name in own:
            minds.append(Own(name, members, views, own[name]))
        else:
            minds.append(mind_named(name)(name, members, views))
    if width > agents.size:
        minds.append(Broadcaster("broadcaster", np.arange(width) >= agents.size, views))
    return minds


def own_minds(given: Mapping[str, OwnMind]) -> dict[str, OwnMind]:
    """A user's minds, by their names as a study spells them."""
    own = {name.strip().lower(): mind for name, mind in given.items()}
    for name, mind in own.items():
        if name in (*MINDS, "broadcaster"):
            raise InputError(f"minds: {name!r} is built in. Give yours another name.")
        if isinstance(mind, type) or not callable(getattr(mind, "update", None)):
            raise InputError(f"minds: {name!r} must be an object with a method update(heard).")
    return own


def require_minds(names: Collection[str], own: Collection[str]) -> None:
    for name in names:
        if name not in MINDS and name not in own:
            raise InputError(
                f"There is no mind {name!r}. {suggest(name, [*MINDS, *own])} A mind of your own "
                f'runs only from Python: swaylab.run(study, minds={{"{name}": obj}}).'
            )
