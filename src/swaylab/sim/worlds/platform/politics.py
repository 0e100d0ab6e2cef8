"""Users' parties and how extreme they are, and the measures of segregation and attention."""

import math
from collections.abc import Sequence

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, gini
from swaylab.sim.records import Run
from swaylab.sim.worlds.platform.board import Board
from swaylab.spec.topics import blocks

_TIED = 1e-12


class Politics:
    """Politics holds where each user stands, judged by its starting opinion on the first topic.

    On a topic with two sides, a user's partisanship runs from −1 to 1. Its sign is the party, so
    undecided users form a third party. On a topic with options, the favourite option is the party.
    An estimate has no sides, and neither has a user who was given no opinion.

    Args:
        run: The run.
        attribute: The attribute that names each user's party, in place of the starting side.

    Attributes:
        party: A code for each user's party, or NaN.
        extremity: Each user's distance from indifference, from 0 to 1, or NaN.
    """

    def __init__(self, run: Run, attribute: str | None) -> None:
        agents = run.phases[0].agents
        shares = agents.prior[next(iter(blocks(run.topics)))]
        shares = np.vstack([shares, 1 - shares]) if len(shares) == 1 else shares
        shares = np.where(agents.has_view & run.topics[0].form.bounded, shares, np.nan)
        highest, indifferent = shares.max(axis=0), 1 / len(shares)
        tied = (shares > highest - _TIED).sum(axis=0) > 1
        self.extremity = (highest - indifferent) / (1 - indifferent)
        self.party = np.where(np.isnan(highest), np.nan, np.where(tied, -1, shares.argmax(axis=0)))
        if attribute:
            levels, codes = agents.column(agents.find(attribute, "platform.party"))
            unknown = [level is None for level in levels]
            self.party = np.where(unknown, np.nan, range(len(levels)))[codes]
        self._shares = shares

    def distances(self, reader: int, authors: Sequence[int]) -> list[float]:
        """Return the distance in partisanship from a reader to each author, from 0 to 2.

        Where a user has no opinion, the distance is 2 between parties and otherwise 0.
        """
        apart = np.abs(self._shares[:, authors] - self._shares[:, [reader]]).sum(axis=0)
        other_party = np.abs(self.party[authors] - self.party[reader]) > 0
        distances: list[float] = np.where(np.isnan(apart), 2 * other_party, apart).tolist()
        return distances

    def measures(self, board: Board, counted: Flags) -> dict[str, float]:
        """Return the measures of segregation and attention among the `counted` users."""
        party = np.where(counted, self.party, np.nan)
        follows = [(user, each) for user, whom in enumerate(board.following) for each in whom]
        ends = party[np.array(follows, np.int64).reshape(-1, 2)]
        ends = ends[~np.isnan(ends).any(axis=1)]
        authors = np.array([post.author for post in board.posts], np.int64)
        reposts = np.array([post.reposts for post in board.posts], float)
        followers = np.array(board.followers)
        extremity = np.where(counted, self.extremity, np.nan)
        sizes = np.unique(party[~np.isnan(party)], return_counts=True)[1]
        divided = len(sizes) > 1  # with one party, every follow stays within it
        between = np.mean(ends[:, 0] != ends[:, 1]) if divided and len(ends) else math.nan
        return {
            "ei_index": 2 * between - 1,
            "follower_gini": gini(followers[counted]),
            "repost_gini": gini(reposts[counted[authors]]),
            "follower_extremity": correlation(extremity, followers),
            "repost_extremity": correlation(extremity, np.bincount(authors, reposts, len(party))),
            "ei_chance": ei_by_chance(sizes.tolist()) if divided else math.nan,
        }


def ei_by_chance(sizes: Sequence[int]) -> float:
    """Return the expected E-I index if users in parties of these sizes follow others at random."""
    users = sum(sizes)
    return 1 - 2 * sum(size * (size - 1) for size in sizes) / (users * (users - 1))


def correlation(x: Floats, y: np.ndarray) -> float:
    """Return Pearson's correlation where `x` is known, or NaN if either does not vary."""
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    varies = len(x) > 1 and np.ptp(x) > _TIED and np.ptp(y) > 0
    return float(np.corrcoef(x, y)[0, 1]) if varies else math.nan
