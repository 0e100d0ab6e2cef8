"""The views of worlds in the page's explorer: their base class, and the view of any world.

A world's own view is a class in `NAME.py`, where NAME is the world's name, together with the script
`assets/script/worlds/NAME.js`. Any other world, including a user's own, gets the view of actions.
"""

import pkgutil
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import numpy as np

from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Ints
from swaylab.numerics.network import Network
from swaylab.report.tables.view import View
from swaylab.report.values import Axis

_ACTION_BYTES = 50  # about what one action takes on the page
_MOST_SERIES = 4


class Page(NamedTuple):
    """A Page is what a world's view, or the copy of the log, may use of the page being built.

    Attributes:
        agents: The agents that the page draws.
        rounds: The rounds that the page's slider stops at.
        room: About how many bytes the view may add, with its texts.
        axes: For each topic, what puts its values into the form in which they are shown.
        member: Returns the number under which the page knows an agent.
        text: Returns the number under which the page holds a text. Every text must pass through
            this function, which removes what may not be shared.
    """

    agents: Ints
    rounds: list[int]
    room: int
    axes: list[Axis]
    member: Callable[[int], int]
    text: Callable[[str | None], int | None]


class PageView:
    """A PageView reads one run of a world once, and then gives as much as fits on the page.

    Args:
        view: The run.
    """

    name: ClassVar[str]  # of the view's script, which draws the data
    # If True, the view itself shows what agents heard, so the explorer does not work that out.
    shows_hearing: ClassVar[bool] = False

    def __init__(self, view: View) -> None:
        self.view = view

    def network(self) -> Network:
        """Return the network from which the page picks the agents to draw."""
        return self.view.run.phases[0].network

    def notable(self) -> list[Ints]:
        """Return sets of agents whom the page should draw even if it cannot draw everyone."""
        return []

    def ties(self) -> list[tuple[int, int, int, int]]:
        """Return each tie's speaker, listener, first round and last round.

        Only a view that sets `shows_hearing` needs to give its ties.
        """
        return []

    def data(self, page: Page) -> dict[str, Any]:
        """Return what the view's script needs, ready to be written as JSON."""
        raise NotImplementedError


class ActionsView(PageView):
    """An ActionsView lists the actions of the agents drawn, and plots values such as a stock."""

    name = "actions"

    def data(self, page: Page) -> dict[str, Any]:
        last = self.view.run.settings.rounds  # the numbers of this round are the run's measures
        actions: list[list[Any]] = []
        series: dict[str, list[tuple[int, float]]] = {}
        complete_until = None
        for round_ in page.rounds:
            record = self.view.journal.round(self.view.run.id, round_)
            for name, value in record.world.items() if round_ < last else ():
                if np.isfinite(value):
                    series.setdefault(name, []).append((round_, value))
            if record.actions and complete_until is None:
                rows = [[round_, *row] for row in _rows(record.actions, page)]
                if (len(actions) + len(rows)) * _ACTION_BYTES <= page.room:
                    actions += rows
                else:
                    complete_until = round_
        plotted = list(series.items())[:_MOST_SERIES]
        return {
            "actions": actions,
            "cutFrom": complete_until,
            "series": [[page.text(name.replace("_", " ")), points] for name, points in plotted],
        }


def _rows(stored: dict[str, Any], page: Page) -> Iterator[list[Any]]:
    """Yield each drawn agent with its action, its target, the amounts, the payoff and a status."""
    for at in np.flatnonzero(np.isin(stored["agent"], page.agents)).tolist():
        status = Status(stored["status"][at])
        numbers = ("stated", "asked", "amount", "payoff")
        yield [
            page.member(int(stored["agent"][at])),
            page.text(stored["names"][stored["action"][at]]),
            page.member(int(stored["target"][at])) if stored["at_agent"][at] else None,
            *(round(float(stored[name][at]), 4) if name in stored else None for name in numbers),
            "" if status is Status.OK else status.word,
        ]


def view_of_world(view: View) -> PageView | None:
    """Return the view of a run's world, or None if the run has no world."""
    world = view.run.settings.world
    if not world:
        return None
    if world in (module.name for module in pkgutil.iter_modules(__path__)):
        import_module(f"{__name__}.{world}")
    kinds = {kind.name: kind for kind in PageView.__subclasses__()}
    return kinds.get(world, ActionsView)(view)
