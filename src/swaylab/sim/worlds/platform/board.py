"""A platform's posts, follows and parties, and the measures of segregation and attention."""

import math
from bisect import bisect
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, gini
from swaylab.numerics.network import Network
from swaylab.sim.records import Run
from swaylab.spec.topics import blocks

CANDIDATES = 50  # the latest entries from which posts are recommended
# Entries further back are never looked at, so a step costs the same however many posts there are.
_HORIZON = 2000


@dataclass(slots=True, eq=False)
class Post:
    """A Post is one message that stays on the platform."""

    id: int
    author: int
    evidence: list[float]  # on each row of the topics
    texts: list[str | None] | None
    reposts: int = 0
    sharers: set[int] = field(default_factory=set)  # its author, and everyone who reposted it
    entry: int = -1  # the place in the log of its latest posting or reposting

    @property
    def text(self) -> str:
        """The post's words on all topics."""
        return " ".join(dict.fromkeys(filter(None, self.texts or ())))

    def distance(self, opinion: Sequence[float]) -> float:
        """Return the post's mean distance from an opinion, or 0 if the post has no evidence."""
        gaps = [abs(a - b) for a, b in zip(self.evidence, opinion, strict=True)]
        known = [gap for gap in gaps if gap == gap]
        return sum(known) / len(known) if known else 0.0


class Board:
    """A Board keeps one log, to which every post and every repost adds an entry.

    Args:
        network: Who follows whom at the start.
    """

    def __init__(self, network: Network) -> None:
        self.following: list[set[int]] = [set() for _ in range(network.size)]
        self.followers = [0] * network.size
        self.posts: list[Post] = []
        self.posts_by_id: dict[int, Post] = {}
        self.log: list[Post] = []
        self.entries_of: list[list[int]] = [[] for _ in range(network.size)]
        listeners, speakers, _ = network.edges()
        for user, author in zip(listeners.tolist(), speakers.tolist(), strict=True):
            self.follow(user, author, True)

    def publish(self, post: Post) -> None:
        """Add a new post."""
        self.posts.append(post)
        self.posts_by_id[post.id] = post
        self._enter(post.author, post)

    def repost(self, user: int, post: Post) -> None:
        """Add a repost, which counts for the original post."""
        post.reposts += 1
        self._enter(user, post)

    def _enter(self, user: int, post: Post) -> None:
        post.sharers.add(user)
        post.entry = len(self.log)
        self.entries_of[user].append(len(self.log))
        self.log.append(post)

    def follow(self, user: int, author: int, follows: bool) -> None:
        """Start or end a follow.

        Args:
            user: The follower.
            author: The user who is followed.
            follows: Whether the follow holds from now on.
        """
        following = self.following[user]
        self.followers[author] += follows - (author in following)
        (following.add if follows else following.discard)(author)

    def from_followed(self, user: int, count: int) -> list[Post]:
        """Return the posts of the latest entries by those whom a user follows, newest first."""
        recent = [
            at for other in self.following[user] for at in self.entries_of[other][-2 * count :]
        ]
        posts = dict.fromkeys(self.log[at] for at in sorted(recent, reverse=True))
        return list(islice((post for post in posts if user not in post.sharers), count))

    def candidates(self, user: int) -> list[Post]:
        """Return the posts of the latest entries that could be recommended to a user."""
        return list(dict.fromkeys(self._eligible(user, reversed(self.log), CANDIDATES)))

    def newest(self, user: int, count: int) -> list[Post]:
        """Return the newest original posts that could be recommended to a user."""
        return list(self._eligible(user, reversed(self.posts), count))

    def _eligible(self, user: int, posts: Iterable[Post], count: int) -> Iterable[Post]:
        """Yield posts that neither the user nor anyone whom it follows has written or reposted."""
        unknown = (self.following[user] | {user}).isdisjoint
        return islice((post for post in islice(posts, _HORIZON) if unknown(post.sharers)), count)


def weighted_choice(weights: Sequence[float], draw: float) -> int:
    """Return the position that a uniform `draw` picks, with chances in proportion to `weights`."""
    totals = list(accumulate(weights))
    return min(bisect(totals, draw * totals[-1]), len(totals) - 1)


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
