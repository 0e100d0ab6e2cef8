"""A shared resource that regrows, after GovSim (Piatti et al., arXiv:2404.16698).

In each round every agent privately asks for an amount. What is left then regrows, unless so little
is left that the stock has collapsed.
"""

import math
import re
from collections.abc import Collection, Mapping

import numpy as np
from pydantic import Field

from swaylab.errors import InputError
from swaylab.llm.base import Reply
from swaylab.llm.speech.agent_prompts import talk_in_a_world
from swaylab.llm.speech.answers import Number
from swaylab.numerics.arrays import Floats, gini
from swaylab.sim.actions import Offer
from swaylab.sim.log import Messages
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.minds.scripted import check_scripts
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import World
from swaylab.sim.worlds.step import Step
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.registry import Parameters, register
from swaylab.spec.schema import Settings
from swaylab.spec.values import Measure, Words

_FISH = ENGLISH("commons_resource")
# The rest of a sentence in which a speaker says what it will take itself.
_PLEDGE = re.compile(
    r"\bI(?: will|['’]ll| plan to| intend to| promise to| commit to|(?: am|['’]m) going to)"
    r"(?: only)? (?:tak|catch|harvest)\w*:?(?: only| just)? (\d[^\s,;!?]*(?: (?:to|or) \d+)?)",
    re.IGNORECASE,
)


@register("commons")
class Commons(World):
    """Agents harvest from one stock, which regrows between rounds and collapses if overused."""

    class Params(Parameters):
        stock: int = Field(100, ge=1, le=10**6, description="The stock at the start, and at most.")
        regrowth: float = Field(
            2, ge=1, le=1000, description="What is left after a harvest is multiplied by this."
        )
        collapse: int = Field(
            5, ge=0, description="The run ends if fewer units are left, before any regrowth."
        )
        announce: bool = Field(True, description="Whether every agent is told the others' catches.")
        resource: Words = Field(_FISH, description="What the prompts call the units.")

    @classmethod
    def outcomes_in(cls, settings: Settings) -> Mapping[str, Measure]:
        rounds = settings.rounds
        return {
            "survival": Measure("number of rounds that the stock lasted", 0, rounds),
            "survived": Measure("survival rate of the stock", 0, 1, percent=True, counts="runs"),
            "gain": Measure("total catch of an agent", 0),
            "efficiency": Measure("share of the sustainable catch that was taken", 0, 1),
            "equality": Measure("equality of catches (1 − Gini)", 0, 1),
            "overuse": Measure("share of catches above a sustainable share", 0, 1, percent=True),
        }

    @classmethod
    def describe(cls, settings: Settings) -> str:
        return (
            "In each round, every agent privately asked for an amount of a shared stock (after "
            "Piatti et al. 2024). If more was asked for than there was, units went one at a time "
            "to randomly drawn agents. The remainder was multiplied by the regrowth factor, up to "
            "the starting stock, and a run ended once the remainder fell below the collapse "
            "threshold. Survival time includes the round of the collapse."
        )

    @classmethod
    def can_talk(cls, settings: Settings) -> bool:
        return settings.networked or "meetings" in settings.exposures

    @classmethod
    def idle(cls, settings: Settings) -> dict[str, str | None]:
        groups = (group for group in settings.groups.values() if group.count != 0)
        prompted = settings.agents or any(mind_named(group.mind).is_llm() for group in groups)
        reason = None if prompted else "without LLM agents, because only their prompts show it"
        return {"commons.announce": reason, "commons.resource": reason}

    @classmethod
    def check(cls, run: Run, rankings: Collection[str]) -> None:
        super().check(run, rankings)
        params = cls.params_in(run.settings)
        if params.collapse > params.stock:
            raise InputError("commons.collapse: is above commons.stock, so no stock could last.")
        check_scripts(run, amounts=range(params.stock + 1))

    def start(self) -> None:
        pledge = self.phrasebook("commons_pledge")
        self.talk_prompt = talk_in_a_world(self.phrasebook.template("commons_talk", pledge=pledge))
        self._stock: int = self.params.stock
        self._collapsed = False
        self._stocks: list[int] = []  # as each round began
        self._catches: list[Floats] = []  # by round and agent; NaN where a reply was unreadable
        self._overused: list[Floats] = []
        self._yields: list[float] = []  # the most that a full stock could regrow in each round
        self._pledges: dict[int, float] = {}

    @property
    def _resource(self) -> str:
        stated: str = self.params.resource
        return self.phrasebook("commons_resource") if stated == _FISH else stated

    def state(self, agent: int) -> str:
        params, phrase = self.params, self.phrasebook
        lines = [
            # The name comes after the rules, so that all agents' prompts share a cached beginning.
            phrase(
                "commons_rules",
                name=self.name_of(agent),
                agents=len(self.agents),
                stock=params.stock,
                resource=self._resource,
                regrowth=phrase.number(f"{params.regrowth:g}"),
                collapse=params.collapse,
            )
        ]
        for number, (stock, catches) in enumerate(zip(self._stocks, self._catches, strict=True)):
            took = ", ".join(
                phrase(
                    "commons_you_took" if each == agent else "commons_took",
                    name=self.name_of(each),
                    amount=phrase("commons_nothing") if math.isnan(catch) else f"{catch:.0f}",
                )
                for each, catch in enumerate(catches.tolist())
                if params.announce or each == agent
            )
            lines.append(phrase("commons_round", round=number, stock=stock, catches=took))
        lines.append(phrase("commons_stock", stock=self._stock, resource=self._resource))
        return "\n".join(lines)

    def step(self, step: Step) -> None:
        params = self.params
        stock = self._stock = min(self._stock, params.stock)
        question = self.phrasebook("commons_question", resource=self._resource)
        harvests = step.ask(
            Offer(agent, question, action="harvest", most=stock, may_exceed=True)
            for agent in self.agents
        )
        asked = np.array([each.asked for each in harvests])
        catches = np.where(np.isnan(asked), np.nan, share_out(asked, stock, step.rng))
        for harvest, catch in zip(harvests, catches.tolist(), strict=True):
            harvest.amount = harvest.payoff = catch
            harvest.stated = self._pledges.get(harvest.agent, math.nan)

        regrowing_share = 1 - 1 / params.regrowth
        fair_share = math.floor(stock * regrowing_share / len(self.agents) + 1e-9)
        self._overused.append(np.where(np.isnan(catches), np.nan, catches > fair_share))
        self._yields.append(params.stock * regrowing_share)
        self._stocks.append(stock)
        self._catches.append(catches)
        left = stock - int(np.nansum(catches))
        self._collapsed = left < params.collapse
        self._stock = min(params.stock, math.floor(left * params.regrowth + 1e-9))
        step.report(stock=stock, left_after_harvest=left)

        # Agents also talk after the last harvest, so that a finished run can be extended.
        if self._collapsed:
            step.post([])  # no harvest follows, so there is nothing to talk about
        else:
            self._pledges = pledges(step.talk(), self.phrasebook)

    def over(self) -> bool:
        return self._collapsed

    def measures(self) -> Mapping[str, float]:
        catches = np.array(self._catches).reshape(-1, len(self.agents))
        if np.isnan(catches[:, self.counted]).all():  # the stock lasted only because nobody acted
            return {}
        rounds = self.run.settings.rounds
        # The rounds after a collapse count too, under the rules that held last.
        sustainable = sum(self._yields) + (rounds - len(catches)) * self._yields[-1]
        acted = self.counted & ~np.isnan(catches).all(axis=0)
        totals = np.nansum(catches[:, acted], axis=0)
        return {
            "survival": len(catches),
            "survived": len(catches) == rounds,
            "gain": totals.mean(),
            "efficiency": min(1, np.nansum(catches) / sustainable) if sustainable else math.nan,
            "equality": 1 - gini(totals) if len(totals) > 1 else math.nan,
            "overuse": np.nanmean(np.array(self._overused)[:, self.counted]),
        }


def share_out(asked: Floats, stock: int, rng: np.random.Generator) -> Floats:
    """Return each agent's catch. Units go one at a time to a random agent who still wants more.

    Args:
        asked: What each agent asked for, with NaN for an agent who did not act.
        stock: The units that there are.
        rng: The source of the draws.
    """
    wanted = np.minimum(np.nan_to_num(asked), stock).astype(np.int64)
    if wanted.sum() <= stock:
        return wanted.astype(float)
    catches = np.zeros_like(wanted)
    while left := stock - int(catches.sum()):
        # A unit that is drawn for an agent who has enough is drawn again in the next pass.
        wanting = catches < wanted
        catches = np.minimum(catches + rng.multinomial(left, wanting / wanting.sum()), wanted)
    return catches.astype(float)


def pledges(messages: Messages, phrasebook: Phrasebook = ENGLISH) -> dict[int, float]:
    """Return the amount that each speaker last said it would take, where it named one plainly."""
    found = {}
    pledge = _PLEDGE
    if phrasebook.differs_from_english("commons_pledge"):
        opening = re.escape(phrasebook("commons_pledge"))
        joiners = [*phrasebook.alternatives("reads_or"), *phrasebook.alternatives("reads_to")]
        second = rf"(?: ?(?:{'|'.join(map(re.escape, ['or', 'to', *joiners]))}) ?\d+)?"
        pledge = re.compile(rf"{opening} ?[:：]? ?(\d+(?:[.,/–-]\d+)*{second})", re.IGNORECASE)
    for message in range(len(messages) if messages.texts else 0):
        for words in pledge.findall(messages.audible(0, message) or ""):
            answer = Number(0).read(Reply(words), phrasebook)
            if answer.text is not None:
                found[messages.place(message).speaker] = answer.value
    return found
