"""The base class of a world's view, which gives the page's explorer its data on that world."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from swaylab.numerics.arrays import Ints
from swaylab.numerics.network import Network
from swaylab.report.tables.view import View
from swaylab.report.values import Axis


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
