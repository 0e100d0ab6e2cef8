"""The view of a social platform: users' timelines, posts' chains of reposts, and the follows."""

from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np

from swaylab.numerics.arrays import Floats, Ints, evenly
from swaylab.numerics.network import Network
from swaylab.report.tables.view import View
from swaylab.report.worlds import Page, PageView
from swaylab.runner.replay import Learning, texts
from swaylab.sim.log import RoundResult
from swaylab.spec.topics import blocks

_MOST_REPOSTED = 20  # so many of the most reposted posts come first, whoever saw them
_LONGEST_CHAIN = 300  # reposts of one post
_MOST_READERS = 5000  # in a larger run, only so many users' timelines are kept
# About how many bytes a post, one of its reposts, and one post of a timeline take on the page.
_POST_BYTES, _REPOST_BYTES, _SEEN_BYTES = 50, 24, 7


@dataclass(slots=True)
class _Post:
    """A _Post is a post with its reposts. A repost's source is −1 if the post was recommended."""

    author: int
    round: int
    text: str
    evidence: Floats  # on each row of the first topic
    parent: int
    reposts: list[tuple[int, int, int]] = field(default_factory=list)  # round, user and source


@dataclass(slots=True)
class _Visit:
    """A _Visit is what one user saw and did in one round."""

    round: int
    seen: list[int] = field(default_factory=list)  # the ids of posts
    actions: list[tuple[str | None, int, bool]] = field(default_factory=list)


class PlatformView(PageView):
    """A PlatformView replays a run once, since timelines are derived and are not stored."""

    name = "platform"
    shows_hearing = True

    def __init__(self, view: View) -> None:
        super().__init__(view)
        self._posts: dict[int, _Post] = {}
        readers = evenly(view.run.size, _MOST_READERS).tolist()
        self._visits: dict[int, list[_Visit]] = {user: [] for user in readers}
        self._shared_at: dict[int, dict[int, int]] = {}  # by post: each sharer's place in its chain
        self._ended: list[tuple[int, int, int, int]] = []
        self._following: dict[int, dict[int, int]] = {}  # by user: each follow's first round
        listeners, speakers, _ = view.run.phases[0].network.edges()
        for user, author in zip(listeners.tolist(), speakers.tolist(), strict=True):
            self._following.setdefault(user, {})[author] = 0
        for played, _ in Learning(view.journal, view.run).knowledge(view.chosen[:0]):
            if played.said.actions:
                self._add_posts(played)
                self._add_visits(played)
                self._add_follows(played)

    def _add_posts(self, played: RoundResult) -> None:
        conditions, said, _ = played
        messages = said.messages
        places = np.arange(len(messages))
        by_row = [
            texts(self.view.journal, conditions, messages, np.full(len(places), row), places)
            for row in range(len(conditions.topics))
        ]
        authors = messages.speakers(places).tolist()
        rows = blocks(conditions.topics)[0]
        read = (np.nan * messages.opinion if messages.evidence is None else messages.evidence)[rows]
        for place, id_ in enumerate(messages.ids(conditions.round).tolist()):
            text = " ".join(dict.fromkeys(filter(None, (row[place] for row in by_row))))
            parent = -1 if messages.parent is None else int(messages.parent[0, place])
            self._posts[id_] = _Post(authors[place], conditions.round, text, read[:, place], parent)

    def _add_visits(self, played: RoundResult) -> None:
        round_, stored = played.conditions.round, played.said.actions
        seen, starts = played.messages.ids(round_), played.delivery.hearing.starts
        columns = (stored[name].tolist() for name in ("agent", "action", "target", "at_agent"))
        reposts = []
        for user, code, target, at_agent in zip(*columns, strict=True):
            action = stored["names"][code]
            if action == "repost":
                reposts.append((target, user, self._source(user, target)))
            if (visits := self._visits.get(user)) is not None:
                if not visits or visits[-1].round != round_:
                    visits.append(_Visit(round_, seen[starts[user] : starts[user + 1]].tolist()))
                visits[-1].actions.append((action, target, at_agent))
        for target, user, source in reposts:  # users of one round do not see each other's reposts
            self._shared_at[target][user] = len(self._shared_at[target])
            self._posts[target].reposts.append((round_, user, source))

    def _source(self, user: int, post: int) -> int:
        """Return the followed user who last shared a post, or −1 if the post was recommended."""
        shared_at = self._shared_at.setdefault(post, {self._posts[post].author: 0})
        followed = (each for each in self._following.get(user, ()) if each in shared_at)
        return max(followed, key=shared_at.__getitem__, default=-1)

    def _add_follows(self, played: RoundResult) -> None:
        round_, ties = played.conditions.round, played.said.ties
        for user, author, follows in [] if ties is None else ties.tolist():
            following = self._following.setdefault(user, {})
            if follows:
                following.setdefault(author, round_ + 1)
            else:
                self._ended.append((author, user, following.pop(author), round_))

    def ties(self) -> list[tuple[int, int, int, int]]:
        last = self.view.played - 1
        return self._ended + [
            (author, user, first, last)
            for user, following in self._following.items()
            for author, first in following.items()
        ]

    def network(self) -> Network:
        """Return the follows among the users whose timelines are kept."""
        from scipy.sparse import csr_array

        kept = [tie[:2] for tie in self.ties() if tie[0] in self._visits]
        authors, users = np.array(kept, np.int64).reshape(-1, 2).T
        size = self.view.run.size
        return Network.from_matrix(
            csr_array((np.ones(len(kept)), (users, authors)), (size, size)), True
        )

    def notable(self) -> list[Ints]:
        """Return the most followed users."""
        followers = np.bincount([tie[0] for tie in self.ties()], minlength=1)
        return [np.argsort(-followers, kind="stable")[:_MOST_REPOSTED]]

    def data(self, page: Page) -> dict[str, Any]:
        """Return the most reposted posts, and then each user's visits from its last backwards."""
        places: dict[int, int] = {}  # by id: the place of each post that the page holds
        room = page.room

        def take(ids: list[int], extra_bytes: int = 0) -> bool:
            nonlocal room
            new = [each for each in dict.fromkeys(ids) if each not in places]
            needed = extra_bytes + sum(_bytes(self._posts[each]) for each in new)
            if needed > room:
                return False
            room -= needed
            for each in new:
                places[each] = len(places)
            return True

        popular = sorted(self._posts, key=lambda id_: -len(self._posts[id_].reposts))
        top = [
            places[id_]
            for id_ in popular[:_MOST_REPOSTED]
            if self._posts[id_].reposts and take([id_])
        ]
        of_each = [self._visits.get(user, []) for user in page.agents.tolist()]
        visits: list[list[Any]] = [[] for _ in of_each]
        for same_turn in zip_longest(*map(reversed, of_each)):
            for at, visit in enumerate(same_turn):
                if visit and take(self._posts_of(visit), _SEEN_BYTES * (len(visit.seen) + 6)):
                    visits[at].insert(0, _visit_row(visit, places, page))
        return {
            "posts": [_post_row(self._posts[id_], places, page) for id_ in places],
            "top": top,
            "visits": visits,
            "complete": [
                user in self._visits and len(kept) == len(every)
                for user, kept, every in zip(page.agents.tolist(), visits, of_each, strict=True)
            ],
        }

    def _posts_of(self, visit: _Visit) -> list[int]:
        """Return the ids of the posts that a user saw or wrote in one visit."""
        written = [target for action, target, _ in visit.actions if action == "post"]
        return visit.seen + [each for each in written if each in self._posts]


def _bytes(post: _Post) -> int:
    chain = min(len(post.reposts), _LONGEST_CHAIN)
    return _POST_BYTES + len(post.text.encode()) + _REPOST_BYTES * chain


def _visit_row(visit: _Visit, places: dict[int, int], page: Page) -> list[Any]:
    """Return a visit's round, the posts seen, and each action with its post and its user."""
    actions = [
        [action, None, page.member(target)] if at_agent else [action, places.get(target), None]
        for action, target, at_agent in visit.actions
    ]
    return [visit.round, [places[each] for each in visit.seen], actions]


def _post_row(post: _Post, places: dict[int, int], page: Page) -> list[Any]:
    """Return a post's author, round, text, opinion, parent, number of reposts and first reposts."""
    chain = [
        [round_, page.member(user), None if source < 0 else page.member(source)]
        for round_, user, source in post.reposts[:_LONGEST_CHAIN]
    ]
    return [
        page.member(post.author),
        post.round,
        page.text(post.text),
        page.axes[0].values(post.evidence[:, None])[0],
        places.get(post.parent),
        len(post.reposts),
        chain,
    ]
