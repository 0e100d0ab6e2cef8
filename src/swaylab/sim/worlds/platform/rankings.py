"""The rankings that choose the recommended half of each timeline on a platform."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from swaylab.llm.base import Role
from swaylab.llm.speech.agent_prompts import Template, composed
from swaylab.llm.speech.answers import Number
from swaylab.llm.speech.quoting import inert
from swaylab.sim.exposures.base import Candidates, Ranking, ranks
from swaylab.sim.minds.base import call_about
from swaylab.sim.worlds.platform.board import Board, Politics, Post, weighted_choice
from swaylab.sim.worlds.step import Step

RANKINGS = ("popular", "chronological", "downplay", "outparty", "bridging")


def weights(ranking: str, reposts: Sequence[int], distances: Sequence[float]) -> list[float]:
    """Return each candidate's weight in a ranking that draws its recommendations.

    Args:
        ranking: "popular", "downplay" or "outparty".
        reposts: How often each candidate has been reposted.
        distances: For "outparty", the distance in partisanship from the reader to each author.
    """
    if ranking == "downplay":
        total = sum(reposts)
        return [total + 1 - each for each in reposts]
    if ranking == "outparty":
        return [(each + 1) * math.log(4 + d) for each, d in zip(reposts, distances, strict=True)]
    return [each + 1 for each in reposts]


class Ranker:
    """A Ranker builds users' timelines.

    Args:
        board: The platform's posts and follows.
        politics: Where each user stands.
        own: The researcher's own rankings, by name.
    """

    def __init__(self, board: Board, politics: Politics, own: Mapping[str, Ranking]) -> None:
        self._board = board
        self._politics = politics
        self._own = own
        self._bridging: dict[Post, float] = {}

    def timelines(self, step: Step, params: Any, users: Sequence[int]) -> dict[int, list[Post]]:
        """Return each user's timeline, with the newest post first.

        Args:
            step: The present round.
            params: The platform's keys.
            users: The users who act in the round.
        """
        board, draw = self._board, step.draws("ranking")
        from_followed = params.timeline // 2
        places = params.timeline - from_followed
        timelines = {}
        for user in users:
            if params.ranking == "chronological":
                recommended = board.newest(user, places)
            elif params.ranking in RANKINGS and params.ranking != "bridging":
                recommended = self._drawn(params.ranking, user, places, draw)
            else:
                recommended = self._highest(step, params.ranking, user, places)
            followed = board.from_followed(user, from_followed) if from_followed else []
            timelines[user] = sorted(followed + recommended, key=lambda post: -post.entry)
        return timelines

    def _drawn(self, ranking: str, user: int, places: int, draw: Callable[[], float]) -> list[Post]:
        """Draw candidates by their weights, without replacement."""
        posts = self._board.candidates(user)
        if len(posts) <= places:
            return posts
        distances = []
        if ranking == "outparty":
            distances = self._politics.distances(user, [post.author for post in posts])
        left = weights(ranking, [post.reposts for post in posts], distances)
        chosen = []
        for _ in range(places):
            at = weighted_choice(left, draw())
            chosen.append(posts.pop(at))
            del left[at]
        return chosen

    def _highest(self, step: Step, ranking: str, user: int, places: int) -> list[Post]:
        """Take the candidates with the highest scores. Of equal scores the newer comes first."""
        posts = self._board.candidates(user)
        if not posts:
            return []
        if ranking == "bridging":
            self._score_bridging(step, [post for post in posts if post not in self._bridging])
            scores = np.array([self._bridging[post] for post in posts])
        else:
            scores = step.once(lambda: self._own_scores(step, ranking, user, posts), len(posts))
        return [posts[at] for at in np.argsort(-scores, kind="stable")[:places].tolist()]

    def _score_bridging(self, step: Step, posts: list[Post]) -> None:
        """Have a model rate each post once. A post without words scores by its moderation."""
        worded = [post for post in posts if post.text]

        def rate(post: Post) -> float:
            assert step.roles is not None
            form = Number(0, 10, scale=True)
            phrasebook = step.roles.phrasebook
            template = Template("default bridging", phrasebook.template("platform_bridging"))
            allowed = form.allowed([], phrasebook)
            prompt = composed(None, template, lambda _: inert(post.text), allowed)
            call = call_about(step.conditions, post.author, 0, f", bridging score of {post.id}")
            return step.roles.question(step.roles.coder, Role.CODER, prompt, form, call).value / 10

        if worded:  # a post whose rating cannot be read is recommended last
            rated = step.once(lambda: step.roles and step.roles.gate.map(rate, worded), len(worded))
            self._bridging |= zip(worded, np.nan_to_num(rated, nan=-1).tolist(), strict=True)
        neutral = [1 / (len(row.among) or 2) for row in step.conditions.topics]
        for post in posts:
            self._bridging.setdefault(post, 1 - 2 * post.distance(neutral))

    def _own_scores(self, step: Step, ranking: str, user: int, posts: list[Post]) -> np.ndarray:
        """Ask a researcher's ranking, which sees the reader's last post and no hidden opinion."""
        board = self._board
        own_posts = (board.log[at] for at in reversed(board.entries_of[user]))
        last = next((post.evidence for post in own_posts if post.author == user), None)
        candidates = Candidates(
            listener=np.full(len(posts), user),
            speaker=np.array([post.author for post in posts]),
            evidence=np.array([post.evidence for post in posts]),
            distance=np.array([post.distance(last) if last else 0 for post in posts], float),
            audience=np.array([board.followers[post.author] for post in posts]),
            round=step.round,
            rng=step.rng,
        )
        who = f"In round {step.round} of run {step.conditions.run.id}, the ranking {ranking!r}"
        return ranks(self._own[ranking], candidates, who)
