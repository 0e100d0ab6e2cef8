"""What an LLM agent sees on a platform: its timeline, the news, and an author's profile."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from swaylab.errors import InputError
from swaylab.io.cells import heading
from swaylab.io.read import read_table
from swaylab.io.text import read_text
from swaylab.llm.speech.quoting import inert
from swaylab.sim.actions import Offer, Option
from swaylab.sim.conditions import Conditions
from swaylab.sim.worlds.platform.board import Board, Post
from swaylab.spec.languages import Phrasebook

HEADLINES = Path(__file__).parents[3] / "spec" / "bundled" / "headlines.csv"
_NEWS_COLUMNS = ("headline", "title", "text", "news")
_PROFILE_POSTS = 5


def writing_prompt(phrasebook: Phrasebook) -> str:
    """Return the default template with which a user writes a post."""
    setting, task = map(phrasebook.template, ("platform_setting", "platform_write"))
    return f"{{persona}}\n\n{setting}\n\n{{state}}\n\n{task}"


def read_news(path: Path) -> list[str]:
    """Return the items in a file of news: the lines of a text file, or one column of a table."""
    if path.suffix.lower() == ".txt":
        items = read_text(path).splitlines()
    else:
        table = read_table(path, [])
        titles = {heading(title): title for title in table.columns}
        named = [titles[name] for name in _NEWS_COLUMNS if name in titles]
        if not named and len(titles) > 1:
            raise InputError(f"platform.news: {path.name} needs a column named headline.")
        items = table.columns[(named or list(titles.values()))[0]]
    return [item.strip() for item in items if item.strip()]


@dataclass
class Screen:
    """A Screen words what users see in one round.

    Args:
        board: The platform's posts and follows.
        show: What users may see: "counts", "persona", both or neither.
        name_of: Gives a user's name.
        conditions: The round's conditions.
    """

    board: Board
    show: Collection[str]
    name_of: Callable[[int], str]
    conditions: Conditions
    _shown: dict[Post, str] = field(default_factory=dict)  # many timelines hold the same posts

    @cached_property
    def phrase(self) -> Phrasebook:
        """The phrases of the study's language."""
        return self.conditions.settings.phrasebook

    def home(self, timeline: Sequence[Post], news: Sequence[str]) -> str:
        """Return a user's home screen."""
        phrase = self.phrase
        posts = "\n".join(
            phrase("platform_numbered_post", number=number, post=self._post(post))
            for number, post in enumerate(timeline, 1)
        )
        shown = phrase("platform_timeline" if posts else "platform_empty_timeline", posts=posts)
        return f"{phrase('platform_setting')}\n\n{self._subject(news)}\n\n{shown}"

    def brief(self, news: Sequence[str], answered: Post | None) -> str:
        """Return what a user is to write about."""
        if answered:
            return self.phrase("platform_replying", post=self._post(answered))
        task = self.phrase("platform_writing_on_news" if news else "platform_writing")
        return f"{self._subject(news)}\n\n{task}"

    def about_user(self, action: str, user: int) -> Option:
        """Return the option to "follow", "not follow" or "unfollow" a user."""
        text = self.phrase(f"platform_{action.replace(' ', '_')}", name=self.name_of(user))
        return Option(action, text, user, at_agent=True)

    def follow_offer(self, user: int, author: int) -> Offer:
        """Return the offer to follow the author of a post that a user has just reposted."""
        options = [self.about_user(action, author) for action in ("follow", "not follow")]
        question = self.phrase("platform_question")
        return Offer(user, question, options, state=lambda: self._profile(author))

    def _subject(self, news: Sequence[str]) -> str:
        phrase = self.phrase
        if news:
            return phrase("platform_news", news="\n".join(f"- {inert(item)}" for item in news))
        about = (
            each.question or phrase("platform_sides", **{"for": each.for_}, against=each.against)
            for each in self.conditions.settings.discussed
        )
        return phrase("platform_topics", topics="; ".join(map(inert, about)))

    def _count(self, number: int, noun: str) -> str:
        name = f"platform_one_{noun}" if number == 1 else f"platform_{noun}s"
        return self.phrase(name, count=number)

    def _post(self, post: Post) -> str:
        if post not in self._shown:
            counts = ""
            if "counts" in self.show:
                followers = self._count(self.board.followers[post.author], "follower")
                counts = f" ({followers}, {self._count(post.reposts, 'repost')})"
            name, text = self.name_of(post.author), inert(post.text)
            self._shown[post] = self.phrase("platform_post", name=name, counts=counts, text=text)
        return self._shown[post]

    def _profile(self, author: int) -> str:
        phrase, agents = self.phrase, self.conditions.phase.agents
        seen = phrase("platform_profile", name=self.name_of(author))
        lines = [f"{phrase('platform_setting')} {seen}"]
        persona = agents.kinds[agents.kind[author]]["persona"]
        if persona and "persona" in self.show:
            lines.append(phrase("platform_profile_about", persona=inert(persona)))
        if "counts" in self.show:
            lines.append(phrase("platform_profile_followers", count=self.board.followers[author]))
        for entry in reversed(self.board.entries_of[author][-_PROFILE_POSTS:]):
            lines.append(phrase("platform_profile_post", text=inert(self.board.log[entry].text)))
        return "\n".join(lines)
