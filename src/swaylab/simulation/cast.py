"""The models of a study: which plays each role, and what it is found to accept."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

from swaylab.channel.language import Language
from swaylab.channel.prompts import Prompts
from swaylab.dynamics.stances import STANCES
from swaylab.errors import InputError
from swaylab.models import backends
from swaylab.models.base import Model
from swaylab.models.catalog import Card, describe
from swaylab.models.gate import Call, Gate
from swaylab.models.local import hub
from swaylab.simulation.demand import Ask
from swaylab.store.database import Database
from swaylab.study.schema import Settings
from swaylab.study.study import Study

_ANY_MODEL_HOLDS = 2048  # tokens


class Cast:
    def __init__(self, study: Study, own: Mapping[str, Model]) -> None:
        self._study, self.own = study, own
        self.card = cache(self._card)
        self.entails = cache(lambda name: name not in own and backends.entails(self.card(name)))

    def _card(self, name: str) -> Card:
        settings = self._study._trials[0].settings
        options = {"base": self._study._base, "timeout": settings.limits.timeout}
        return describe(name, settings.endpoints, settings.models, own=name in self.own, **options)

    def cards(self, asks: Iterable[Ask]) -> dict[str, Card]:
        """Every model that is asked anything, once it is known to suit its role and prompts."""
        needs: dict[str, int] = {}
        for ask in asks:
            if self.entails(ask.model) and ask.role in ("generator", "self_report"):
                raise InputError(f"{ask.model} is an entailment model: it can read, but not speak.")
            room = ask.limit + (self.card(ask.model).spec.reasoning_tokens or 0)
            needs[ask.model] = max(needs.get(ask.model, 0), max(ask.longest, ask.read) + room)
        cards = {}
        for name, need in needs.items():
            card, context = self.card(name), self._context(name, need)
            if context is not None and need > context:
                raise InputError(
                    f"A prompt and its reply may take {need:,} tokens, and the context of {name} "
                    f"holds {context:,}. Lower context.words, use a sparser network, or set a "
                    f'larger context under [models."{name}"] if the model has one.'
                )
            cards[name] = replace(card, room=1024 * math.ceil(need / 900))
        return cards

    def _context(self, name: str, need: int) -> int | None:
        card = self.card(name)
        if self.entails(name):
            return None  # it reads a long text in parts
        if card.provider != "local" or card.spec.context or name in self.own:
            return card.context
        source = hub.find(card.model, card.base, offline=True)
        if source is None and need > _ANY_MODEL_HOLDS:
            with suppress(InputError):  # a plan works without a network too
                source = hub.find(card.model, card.base)
        return hub.context_of(source) if source else None


def probe(gate: Gate, settings: Settings, role: str, model: str) -> None:
    """Try a role once, so that a bad key or a rejected setting shows before the study starts."""
    spec = settings.channel.model_copy(update={"appraiser": model, "judge": model})
    language, call = Language(gate, spec, Prompts(settings.prompts), 0), Call(purpose="probe")
    topic = settings.held[0]
    if role == "generator":
        language.speak(model, topic, STANCES - 1, "", call)
    elif role == "self_report":
        language.self_report(model, topic, STANCES - 1, "", call)
    elif role == "judge":
        language.judge(topic, topic.for_, call)
    else:
        language.appraise(topic, topic.for_, call)


def provenance(database: Database, cards: Mapping[str, Card]) -> list[dict[str, Any]]:
    """For each role and model: the settings asked for and applied, and how they differ."""
    rows = database.query(
        """SELECT role, model, asked, details, answered_by, logprobs FROM calls
        WHERE purpose = 'probe' AND finish IS NOT NULL GROUP BY role, model"""
    )
    records = []
    for role, model, asked, details, answered_by, logprobs in rows:
        if (card := cards.get(model)) is None:
            continue
        asked, applied = json.loads(asked), json.loads(details).get("applied")
        if applied and card.spec.temperature == "ignored":
            applied.pop("temperature", None)
        if applied and logprobs == "null":
            applied.pop("logprobs", None)
        differences = (
            [] if applied is None else list(_differences(card, asked, applied, answered_by))
        )
        records.append(
            {
                "role": role,
                "model": model,
                "answered_by": answered_by,
                "asked": asked,
                "applied": applied,
                "differences": differences,
            }
        )
    return records


def _differences(
    card: Card, asked: dict[str, Any], applied: dict[str, Any], answered_by: str | None
) -> Iterator[str]:
    if "temperature" not in applied:
        verb = "ignores" if card.spec.temperature == "ignored" else "rejects"
        yield f"it {verb} temperature, so its own default holds instead of {asked['temperature']:g}"
    if asked["logprobs"] and "logprobs" not in applied:
        yield "it gives no token probabilities, so scores are read from its text"
    if "seed" not in applied and asked["temperature"]:
        yield "it takes no seed, so only the journal can reproduce its replies"
    if answered_by and answered_by != card.model and card.provider != "local":
        yield f"the model that answered is {answered_by}"
