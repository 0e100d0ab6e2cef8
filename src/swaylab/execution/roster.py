"""The models of a study: which plays each role, and what it is found to accept."""

import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from swaylab.dynamics.stances import STANCES
from swaylab.errors import InputError
from swaylab.execution.tally import Demand, Demands, Role
from swaylab.models import backends
from swaylab.models.base import Model
from swaylab.models.catalog import Card, check_endpoints, describe
from swaylab.models.gate import Call, Gate
from swaylab.models.local import hub
from swaylab.speech.roles import Roles
from swaylab.store.database import Database
from swaylab.study.schema import ModelSettings

_ANY_MODEL_HOLDS = 2048  # tokens


class Roster:
    def __init__(
        self, settings: ModelSettings, base: Path, own: Mapping[str, Model] | None = None
    ) -> None:
        """`base` is where relative paths start, and `own` are a user's model objects."""
        check_endpoints(settings.endpoints)
        self._settings, self._base, self.own = settings, base, own or {}
        self.limits = settings.limits
        self.card, self.entails = cache(self._card), cache(self._entails)

    def _card(self, name: str) -> Card:
        settings, own = self._settings, name in self.own
        options = {"base": self._base, "timeout": settings.limits.timeout}
        return describe(name, settings.endpoints, settings.models, own=own, **options)

    def _entails(self, name: str) -> bool:
        return name not in self.own and backends.entails(self.card(name))

    def cards(self, demands: Demands) -> dict[str, Card]:
        """Every model that is asked anything, once it is known to suit its role and prompts."""
        needs: dict[str, int] = {}
        for (role, model), demand in demands.items():
            if self.entails(model) and role in ("generator", "self_report"):
                raise InputError(f"{model} is an entailment model: it can read, but not speak.")
            need = demand.longest + (self.card(model).spec.reasoning_tokens or 0)
            needs[model] = max(needs.get(model, 0), need)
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
        if not card.provider.embedded or card.spec.context or name in self.own:
            return card.context
        source = hub.find(card.model, card.base, offline=True)
        if source is None and need > _ANY_MODEL_HOLDS:
            with suppress(InputError):  # a plan works without a network too
                source = hub.find(card.model, card.base)
        return hub.context_of(source) if source else None


def probe(gate: Gate, played: Role, demand: Demand) -> None:
    """Try a role once, so that a bad key or a rejected setting shows before the study starts."""
    (role, model), settings, topic = played, demand.settings, demand.topic
    spec = settings.channel.model_copy(update={"appraiser": model, "judge": model})
    roles, call = Roles(gate, spec, settings.prompts), Call(purpose="probe")
    if role == "generator":
        roles.speak(model, topic, STANCES - 1, "", call)
    elif role == "self_report":
        roles.self_report(model, topic, STANCES - 1, "", call)
    elif role == "judge":
        roles.judge(topic, topic.for_, call)
    else:
        roles.appraise(topic, topic.for_, call)


def provenance(database: Database, cards: Mapping[str, Card]) -> list[dict[str, Any]]:
    """For each role and model: the settings asked for and applied, and how they differ."""
    rows = database.query(
        """SELECT role, model, asked, details, answered_by, logprobs FROM calls
        WHERE id IN (SELECT max(id) FROM calls WHERE purpose = 'probe' AND finish IS NOT NULL
        GROUP BY role, model) ORDER BY role, model"""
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
    if answered_by and answered_by != card.model and not card.provider.embedded:
        yield f"the model that answered is {answered_by}"
