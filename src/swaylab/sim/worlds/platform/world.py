"""A social platform with lasting posts, after Larooij and Törnberg (arXiv:2508.03385).

In each round some users see a timeline and act once. LLM agents choose their own action. Numeric
and scripted agents act by a rule, and numeric agents are moved by the posts on their timeline.
"""

import math
from collections.abc import Callable, Collection, Mapping
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from pydantic import Field

from swaylab.errors import InputError, suggest
from swaylab.llm.speech.replies import Status
from swaylab.sim.actions import Action, Offer, Option
from swaylab.sim.effects import Distrust, EditEdges
from swaylab.sim.interventions.scene import effects_of
from swaylab.sim.log import Messages
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import World
from swaylab.sim.worlds.platform import prompts
from swaylab.sim.worlds.platform.board import Board, Politics, Post, weighted_choice
from swaylab.sim.worlds.platform.rankings import RANKINGS, Ranker
from swaylab.sim.worlds.step import Step
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.values import AnyCase, Measure, Share, Words

_NEWS_SHOWN = 10
PlatformAction = Annotated[Literal["post", "repost", "follow", "reply", "unfollow"], AnyCase]


@register("platform")
class SocialPlatform(World):
    """Users post, repost and follow. Posts last, and a ranking recommends some of them."""

    outcomes: ClassVar = {
        "ei_index": Measure("E-I index of follows", -1, 1),
        "follower_gini": Measure("inequality of followers", 0, 1),
        "repost_gini": Measure("inequality of reposts", 0, 1),
        "follower_extremity": Measure("correlation of extremity with followers", -1, 1),
        "repost_extremity": Measure("correlation of extremity with reposts", -1, 1),
        "ei_chance": Measure("E-I index that random follows would give", -1, 1, compared=False),
    }
    reads = ("persona", "opinion")

    class Params(Parameters):
        active: int = Field(
            1, ge=1, description="How many users act in a round. They act at the same time."
        )
        timeline: int = Field(
            10, ge=1, le=100, description="The posts that a user sees. Half are recommended."
        )
        ranking: Annotated[Words, AnyCase] = Field(
            "popular",
            description="Or `chronological`, `downplay`, `outparty`, `bridging`, or your own.",
        )
        actions: Annotated[list[PlatformAction], Field(min_length=1)] = Field(
            ["post", "repost", "follow"], description="It may also have `reply` and `unfollow`."
        )
        show: list[Annotated[Literal["counts", "persona"], AnyCase]] = Field(
            ["counts", "persona"], description="What users see of posts and of their authors."
        )
        news: Annotated[list[Words], Field(min_length=1)] | None = Field(
            None, description="A file of items to post about, or `headlines` for forty built in."
        )
        party: Words | None = Field(
            None, description="The attribute for the E-I index; by default the starting side."
        )
        repost: Share = Field(
            0.54, description="The chance that a user who acts by rule reposts instead of posting."
        )
        follow: Share = Field(
            0.7, description="The chance that such a user then follows the author."
        )
        homophily: float = Field(
            0, ge=0, le=1000, description="Weights a rule's choices by exp(−this × opinion gap)."
        )

    @classmethod
    def include(cls, table: dict[str, Any], path_of: Callable[[str], Path]) -> None:
        """Read the news items, which results then hold, so that they open without the file."""
        if table.get("news") == "headlines":
            table["news"] = prompts.read_news(prompts.HEADLINES)
        elif isinstance(table.get("news"), str):
            table["news"] = prompts.read_news(path_of(table["news"]))

    @classmethod
    def describe(cls, settings: Settings) -> str:
        return (
            "On the platform (after Larooij and Törnberg 2025), each round's randomly drawn users "
            "saw a timeline and acted once. Half of the timeline held the latest posts and reposts "
            "of followed users. A ranking chose the other half from recent posts that no followed "
            "user had shared. Reposts counted for the original post, and a user who reposted could "
            "then follow the post's author. LLM agents chose their own actions. Other agents, and "
            "all agents in a random control, reposted and followed with fixed probabilities, and "
            "otherwise posted."
        )

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        """Report keys for LLM agents where there are none, and the key for numeric agents."""
        params = cls.params_in(settings)
        is_llm = [mind_named(group.mind).is_llm() for group in settings.groups.values()]
        if settings.agents or settings.channel.simulated:  # a table of agents may name any mind
            return {}
        no_readers = None if any(is_llm) else "because only LLM agents read it"
        no_rule = "because LLM agents choose for themselves" if all(is_llm) else None
        reasons = {"news": no_readers, "show": no_readers, "homophily": no_rule}
        return {
            f"platform.{key}": reason
            for key, reason in reasons.items()
            if getattr(params, key) != cls.Params.model_fields[key].default
        }

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        _, settings, _, agents = run.phases[-1]
        params = cls.params_in(settings)
        if params.ranking not in (*RANKINGS, *rankings):
            raise InputError(
                f"platform.ranking: there is no ranking {params.ranking!r}. "
                f"{suggest(params.ranking, [*RANKINGS, *rankings])} A ranking of your own runs "
                f'only from Python, with rankings={{"{params.ranking}": obj}}.'
            )
        if params.ranking in RANKINGS and params.ranking in rankings:
            raise InputError(f"rankings: {params.ranking!r} is built in. Give yours another name.")
        if params.active > run.size:
            raise InputError(f"platform.active: there are only {run.size:,} agents.")
        if "post" not in params.actions:
            raise InputError('platform.actions: needs "post", or there is nothing to see.')
        parties = Politics(run, params.party).party
        if params.ranking == "outparty" and np.isnan(parties).all():
            raise InputError(
                'platform.ranking: "outparty" needs parties. Give the users an opinion on a topic '
                "with sides or options, or name an attribute with platform.party."
            )
        if params.ranking == "bridging" and not run.topics[0].form.bounded:
            raise InputError('platform.ranking: "bridging" cannot rank estimates.')
        _check_deliveries(run)
        if settings.topicless and not settings.channel.simulated:
            if not agents.llm_agents.all():
                raise InputError("platform: numeric agents need [[topics]] to post their view on.")
            if not params.news:
                raise InputError("platform: give `news` or [[topics]] for users to post about.")

    def start(self) -> None:
        self.talk_prompt = prompts.writing_prompt(self.run.settings.phrasebook)
        self.board = Board(self.run.phases[0].network)
        self._llm_agents = self.run.phases[0].agents.llm_agents.tolist()
        self._ranker = Ranker(self.board, Politics(self.run, self.params.party), self.rankings)
        self._briefs: dict[int, str] = {}

    def state(self, agent: int) -> str:
        """Return what a user who has chosen to write is to write about."""
        return self._briefs.get(agent, "")

    def step(self, step: Step) -> None:
        users = self._active_users(step)
        isolated = self.run.control == "isolated"
        timelines = self._ranker.timelines(step, self.params, [] if isolated else users)
        may_speak = np.asarray(step.conditions.speaking[:, users].any(axis=0))
        acting = list(compress(users, may_speak))  # a silenced user only reads
        by_model = not step.conditions.settings.channel.simulated
        asked = [user for user in acting if by_model and self._llm_agents[user]]
        actions = self._by_model(step, asked, timelines)
        actions += self._by_rule(step, sorted(set(acting) - set(asked)), timelines)

        writing = {each.agent: each for each in actions if each.action in ("post", "reply")}
        messages = step.post(sorted(writing))
        seen = [(user, post) for user in users for post in timelines.get(user, ())]
        listeners = np.array([user for user, _ in seen], np.int64)
        step.show(listeners, _as_messages([post for _, post in seen], messages))

        self._publish(step, messages, writing)
        for action in actions:
            self._apply(step, action)

    def _active_users(self, step: Step) -> list[int]:
        if self.params.active == 1:
            return [int(step.draws("active")() * len(self.agents))]
        return sorted(step.rng.choice(len(self.agents), self.params.active, False).tolist())

    def _by_rule(
        self, step: Step, users: list[int], timelines: Mapping[int, list[Post]]
    ) -> list[Action]:
        """Have each user repost a post and perhaps follow its author, or else write a post.

        Homophily favours posts and authors near the user's own opinion. Where the platform has no
        reposts, the user only follows the chosen post's author.
        """
        params, draw = self.params, step.draws("rule")
        can_respond = "repost" in params.actions or "follow" in params.actions
        homophily = 0 if step.at_random else params.homophily
        actions = []
        for user in users:
            timeline = timelines.get(user)
            if not (timeline and can_respond and draw() < params.repost):
                actions.append(step.record(Action(user, "post")))
                continue
            distances = [0.0] * len(timeline)
            if homophily:
                own = step.opinion[:, user].tolist()
                distances = [post.distance(own) for post in timeline]
            nearest = min(distances)
            weights = [math.exp(-homophily * (each - nearest)) for each in distances]
            chosen = weighted_choice(weights, draw())
            post = timeline[chosen]
            if "repost" in params.actions:
                actions.append(step.record(Action(user, "repost", post.id)))
            chance = params.follow * math.exp(-homophily * distances[chosen])
            if draw() < chance and self._can_follow(user, post.author):
                actions.append(step.record(Action(user, "follow", post.author, at_agent=True)))
        return actions

    def _can_follow(self, user: int, author: int) -> bool:
        return "follow" in self.params.actions and author not in self.board.following[user]

    def _by_model(
        self, step: Step, users: list[int], timelines: Mapping[int, list[Post]]
    ) -> list[Action]:
        """Ask each user what it does, and after a repost whether it follows the post's author."""
        if not users:
            return []
        view = prompts.Screen(self.board, self.params.show, self.name_of, step.conditions)
        news = {user: self._news(step, user) for user in users}
        actions = step.ask(
            self._offer(view, user, timelines.get(user, []), news[user]) for user in users
        )
        posts = self.board.posts_by_id
        self._briefs = {
            each.agent: view.brief(news[each.agent], posts.get(each.target))
            for each in actions
            if each.action in ("post", "reply")
        }
        reposted = [(each.agent, posts[each.target]) for each in actions if each.action == "repost"]
        return actions + step.ask(
            view.follow_offer(user, post.author)
            for user, post in reposted
            if self._can_follow(user, post.author)
        )

    def _news(self, step: Step, user: int) -> list[str]:
        items = self.params.news or []
        draw = step.draws(f"news {user}")
        chosen: dict[int, None] = {}
        while len(chosen) < min(_NEWS_SHOWN, len(items)):
            chosen[int(draw() * len(items))] = None
        return [items[at] for at in chosen]

    def _offer(
        self, view: prompts.Screen, user: int, timeline: list[Post], news: list[str]
    ) -> Offer:
        allowed = self.params.actions
        options = [
            Option(action, view.phrase(f"platform_{action}", number=number), post.id)
            for action in ("repost", "reply")
            if action in allowed
            for number, post in enumerate(timeline, 1)
        ]
        for author in dict.fromkeys(post.author for post in timeline):
            if "unfollow" in allowed and author in self.board.following[user]:
                options.append(view.about_user("unfollow", author))
            if "repost" not in allowed and self._can_follow(user, author):
                options.append(view.about_user("follow", author))
        options += [
            Option("post", view.phrase("platform_own_post")),
            Option("nothing", view.phrase("platform_nothing")),
        ]
        question = view.phrase("platform_question")
        return Offer(user, question, options, state=lambda: view.home(timeline, news))

    def _publish(self, step: Step, messages: Messages, writing: Mapping[int, Action]) -> None:
        """Put the round's new posts on the board. A post that never came is an invalid action."""
        ids = messages.ids(step.round).tolist()
        parents = np.full(messages.opinion.shape, -1, np.int64)
        statuses = messages.statuses()
        evidence = [] if messages.evidence is None else messages.evidence.T.tolist()
        new = []
        for message, author in enumerate(messages.speakers(np.arange(len(messages))).tolist()):
            action = writing[author]
            if action.action == "reply":
                parents[:, message] = action.target
            else:
                action.target = ids[message]
            worst = Status(statuses[:, message].max())
            if worst.missing and not (statuses[:, message] == Status.OK).any():
                action.status = worst
                continue
            texts = [row[message] for row in messages.texts] if messages.texts else None
            new.append(Post(ids[message], author, evidence[message], texts))
        if (parents >= 0).any():
            messages.parent = parents
        for post in new:
            self.board.publish(post)

    def _apply(self, step: Step, action: Action) -> None:
        board = self.board
        if action.action == "repost":
            board.repost(action.agent, board.posts_by_id[action.target])
        elif action.action in ("follow", "unfollow"):
            board.follow(action.agent, action.target, action.action == "follow")
            step.tie(action.agent, action.target, action.action == "follow")

    def measures(self) -> Mapping[str, float]:
        return Politics(self.run, self.params.party).measures(self.board, self.counted)


def _check_deliveries(run: Run) -> None:
    """Refuse every other way of deciding who hears whom, since timelines alone decide that."""
    first, last = run.phases[0], run.phases[-1]
    for name in last.settings.exposures:
        raise InputError(f"On a [platform] the timeline decides who is heard, so drop [{name}].")
    if last.settings.conversation:
        raise InputError("[conversation] and arguments do not apply on a [platform].")
    for name in run.broadcasters:
        raise InputError(
            f"interventions.{name}: a broadcast has no place on a [platform]'s timelines. Add a "
            "group of committed users instead."
        )
    for name, intervention in last.interventions.items():
        effects = effects_of(intervention, last, run.seed)
        if any(isinstance(effect, EditEdges | Distrust) for effect in effects):
            raise InputError(
                f'interventions.{name}: "{intervention.spec.kind}" changes the ties of a network, '
                "but on a [platform] the users decide whom they follow. Change platform.ranking "
                "instead."
            )
    if last.settings.network != first.settings.network:
        raise InputError(
            "network: on a [platform] the network is only who follows whom at the start, so a fork "
            "can change it only from round 0."
        )


def _as_messages(posts: list[Post], like: Messages) -> Messages:
    """Return posts in the form of a round's messages, with as many rows as `like` has."""
    rows = len(like.opinion)
    evidence = np.array([post.evidence for post in posts], float).reshape(-1, rows).T.copy()
    shown = Messages(evidence, evidence, id=np.array([post.id for post in posts], np.int64))
    shown.speaker = np.array([post.author for post in posts], np.int32)
    if like.texts is not None:
        shown.texts = [
            [post.texts[row] if post.texts else None for post in posts] for row in range(rows)
        ]
        spoken = [[bool(text) for text in row] for row in shown.texts]
        shown.status = np.array(spoken, np.int8).reshape(rows, -1) * np.int8(Status.OK)
    return shown
