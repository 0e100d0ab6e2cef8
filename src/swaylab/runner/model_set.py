"""The models of a study: which model plays each role, and a trial call that finds what each
accepts.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from heapq import nlargest
from pathlib import Path
from typing import Any

from swaylab.errors import InputError, StudyStopped
from swaylab.llm import backends
from swaylab.llm.base import Model, Request, Role
from swaylab.llm.catalog import FLEX, ModelInfo, check_endpoints, describe
from swaylab.llm.chat import ADAPTATIONS
from swaylab.llm.gate import Call, Gate
from swaylab.llm.local import library, prompt_cache
from swaylab.llm.local.processor import free_memory
from swaylab.llm.local.source import Ability, ModelSource
from swaylab.llm.speech.answers import FreeText
from swaylab.llm.speech.reader import UNREAD, Argument, Reader
from swaylab.llm.speech.reasoning import reasoned
from swaylab.llm.speech.replies import Status
from swaylab.llm.speech.roles import Roles, check_job, check_language
from swaylab.numerics.belief import STANCES
from swaylab.runner.counter import Casting, Demand, Demands
from swaylab.runner.store.database import Database, ModelRecord
from swaylab.spec.languages import Phrasebook
from swaylab.spec.model_schema import Limits, ModelSettings
from swaylab.spec.schema import UNSTATED
from swaylab.spec.templates import OF_THE_CHANNEL
from swaylab.spec.topics import Topic

_FOREIGN_SHARE = 0.1  # of the texts; English data may quote a few foreign ones
_ANY_MODEL_HOLDS = 2048  # tokens
_FLEX_TIMEOUT = 900.0  # seconds, as OpenAI advises for its flex tier


class ModelSet:
    """A ModelSet answers questions about the models that a job names, without calling any.

    Args:
        settings: The study's keys about models.
        base: The folder where relative paths start.
        own: The user's model objects, by name.
    """

    def __init__(
        self, settings: ModelSettings, base: Path, own: Mapping[str, Model] | None = None
    ) -> None:
        check_endpoints(settings.endpoints)
        self._settings = settings
        self._base = base
        self.own = own or {}
        self.limits = settings.limits
        self.card = cache(self._card)
        self.job = cache(self._job)

    def price_card(self, name: str) -> ModelInfo:
        """Return a card by which to price old calls, even if the study no longer names it."""
        return self._card(name, any_name=True)

    def _card(self, name: str, any_name: bool = False) -> ModelInfo:
        settings = self._settings
        own = any_name or name in self.own
        options = {
            "base": self._base,
            "timeout": self.limits.timeout,
            "threads": self.limits.threads,
            "flex": self.limits.flex,
        }
        card = describe(name, settings.endpoints, settings.models, own=own, **options)
        if card.tier == FLEX and card.timeout == Limits().timeout:
            return replace(card, timeout=_FLEX_TIMEOUT)
        return card

    def bills(self, name: str) -> bool:
        """Return whether somebody may charge for a model's calls."""
        return name not in self.own and self.card(name).bills()

    def in_process(self, name: str) -> bool:
        """Return whether a model runs in this process, and not behind an address."""
        return name in self.own or self.card(name).provider.embedded

    def _embedded(self, name: str) -> bool:
        """Return whether swaylab loads a model itself. A user's object of that name comes first."""
        return name not in self.own and self.card(name).provider.embedded

    def _job(self, name: str) -> Ability:
        return "generate" if name in self.own else backends.job(self.card(name))

    def cards(self, demands: Demands) -> dict[str, ModelInfo]:
        """Return the card of every model that is called, or refuse a model that does not suit."""
        needs: dict[str, int] = {}
        rooms: dict[str, int] = {}
        _check_phrases(demands)
        for (role, model), demand in demands.items():
            check_job(model, role, self.job(model))
            _check_suits(self.card(model), role, demand)
            need = demand.longest + (self.card(model).spec.reasoning_tokens or 0)
            needs[model] = max(needs.get(model, 0), need)
            rooms[model] = max(rooms.get(model, 0), need - demand.longest + demand.utmost)
        cards = {}
        for name, need in needs.items():
            card = self.card(name)
            context = self._context(name, need)
            if context is not None and need > context:
                raise InputError(
                    f"A prompt and its reply may take {need:,} tokens, and the context of {name} "
                    f"holds {context:,}. Lower context.words or a group's memory, use a sparser "
                    "network or shorter texts, or set a "
                    f'larger context under [models."{name}"] if the model has one.'
                )
            room = min(1024 * math.ceil(rooms[name] / 800), context or math.inf)
            cards[name] = replace(card, room=int(room), histories=self._histories(name, demands))
        return cards

    def share_served(self, name: str, demands: Demands) -> float:
        """Return the share of an embedded model's cacheable prompts that fits into memory."""
        tokens = self._histories(name, demands)
        source = self._source(name) if tokens else None
        return prompt_cache.share_served(tokens * library.token_bytes_of(source)) if source else 1

    def _histories(self, name: str, demands: Demands) -> int:
        """Return the most tokens of growing memories that an embedded model is to hold at once."""
        if not self._embedded(name):
            return 0
        by_run: dict[object, float] = defaultdict(float)
        for (_, model), demand in demands.items():
            for run, tokens in demand.histories.items() if model == name else ():
                by_run[run] += tokens
        hosted = any(not self.card(model).provider.embedded for _, model in demands)
        abreast = self.limits.concurrency if hosted else 1
        return round(sum(nlargest(abreast, by_run.values())))

    def downloads(self, cards: Mapping[str, ModelInfo]) -> list[str]:
        """Return sentences about what the embedded models will download, and their memory."""
        lines = []
        memory = 0.0
        for name, card in cards.items():
            if not self._embedded(name):
                continue
            needs = backends.needs(card)
            memory += needs.memory
            if needs.download:
                size = f"{needs.download / 1e9:.2f} GB from {needs.repository} on Hugging Face"
                lines.append(f"{name} needs a download of {size}; this happens once.")
        if memory:
            free = free_memory()
            short = f", and only {free / 1e9:.1f} GB is free" if memory > free else ""
            lines.append(f"The embedded models take about {memory / 1e9:.1f} GB of memory{short}.")
        return lines

    def _context(self, name: str, need: int) -> int | None:
        card = self.card(name)
        if self.job(name) != "generate":
            return None  # entailment and embedding models read a long text in parts
        if not self._embedded(name) or card.spec.context:
            return card.context
        source = self._source(name, look_up=need > _ANY_MODEL_HOLDS)
        return library.context_of(source) if source else None

    def _source(self, name: str, look_up: bool = True) -> ModelSource | None:
        card = self.card(name)
        source = library.at_hand(card.model, card.base)
        if source is None and look_up:
            with suppress(InputError):  # a plan works without a network too
                source = library.find(card.model, card.base)
        return source


def _check_phrases(demands: Demands) -> None:
    """Refuse a study whose language lacks phrases that its calls need, and list those phrases."""
    lacking: dict[Phrasebook, set[str]] = defaultdict(set)
    for demand in demands.values():
        for phrasebook, names in demand.lacking.items():
            lacking[phrasebook] |= names
    for phrasebook, names in lacking.items():
        if names:
            raise phrasebook.refusal(names)


def _check_suits(card: ModelInfo, role: Role, demand: Demand) -> None:
    """Refuse a model that does not take the temperature or the language of its calls."""
    spec = card.spec
    if spec.temperature != "rejected" and demand.hottest > spec.max_temperature:
        raise InputError(
            f"channel.temperature: {card.name} takes at most {spec.max_temperature:g}, "
            f"not {demand.hottest:g}."
        )
    for language in demand.languages:
        check_language(card, role, language)
    if spec.languages == ("English",) and demand.foreign_calls > _FOREIGN_SHARE * demand.calls:
        raise InputError(
            f"The texts to score do not look like English, and {card.name} knows only English. "
            f"State their language in channel.language, and set {role.key} to a language model "
            'that knows it. If the texts are English, set channel.language = "English".'
        )
    if demand.foreign_numbers > _FOREIGN_SHARE * demand.calls:
        raise InputError(
            "The questions do not look like English, and a number such as 330.000 is read by the "
            "rules of a language. State their language in channel.language, even if it is English."
        )


_CALL = Call(purpose="probe")


class Unusable(StudyStopped):
    """Unusable means that a model cannot play its role."""


def try_role(gate: Gate, database: Database, played: Casting, demand: Demand) -> None:
    """Try a model in a role. If it gives nothing usable, stop and name the setting to change.

    Both sides of the topic are tried. A generator's refusal does not stop the study, since a model
    may refuse only the firmest views.

    Args:
        gate: Makes the calls.
        database: The journal, in which the trial's replies are looked up.
        played: The role and the model.
        demand: The role's counted calls, which give the settings and the topic to try.
    """
    settings = demand.settings
    role, model = played
    spec = settings.channel.model_copy(
        update=dict.fromkeys(("appraiser", "judge", "reader"), model)
    )
    if not spec.phrasebook.is_complete:  # a trial may need phrases that the study does not
        spec = spec.completed_in_english()
    roles = Roles(gate, spec, settings.prompts, former=database.get("former_reader", False))
    for topic in (demand.topic, demand.topic.swapped()):
        status = _try(roles, played, topic)
        refusal = role == Role.GENERATOR and status is Status.REFUSED
        if not status.missing or refusal or settings.limits.max_missing == 1:
            return
    reply, finish, details = database.query(
        """SELECT reply, finish, details FROM calls WHERE purpose = 'probe' AND role = ?
        AND model = ? AND finish IS NOT NULL ORDER BY id DESC LIMIT 1""",
        [role, model],
    )[0]
    if finish == "length" or reasoned(reply) or json.loads(details).get("reasoning"):
        room = max(2048, 4 * (gate.cards[model].spec.reasoning_tokens or 0))
        raise Unusable(
            f"{model} reached its output limit or only reasoned, and gave no answer as {role}. "
            f'Under [models."{model}"] make room with reasoning_tokens = {room}; or, if the model '
            'can do without reasoning, set reasoning_effort = "none".'
        )
    key = "channel.self_report = false" if role == Role.SELF_REPORT else role.key
    key += f" or prompts.{role}" if role in OF_THE_CHANNEL else ""
    raise Unusable(
        f"{model} cannot be the {role}: its trial replies were {status.word}, such as "
        f"{reply[:120]!r}. Change {key}; or set limits.max_missing = 1 to go on."
    )


def _try(roles: Roles, played: Casting, topic: Topic) -> Status:
    """Make one call of the kind that a role makes, and return the status of its reply."""
    role, model = played
    # An estimate has no side to speak for, and the sides of a study without a topic are English.
    sideless = not topic.for_ or (topic.for_ == UNSTATED["for"] and not roles.phrasebook.english)
    if role == Role.GENERATOR and sideless:
        return _try_question(roles, played)
    if role == Role.GENERATOR:
        return roles.speak(model, topic, STANCES - 1, "", _CALL).status
    if role == Role.SELF_REPORT:
        return roles.self_report(model, topic, STANCES - 1, "", _CALL).status
    if role == Role.READER:
        reader = Reader(
            roles, [Argument("for", topic.for_, 1), Argument("against", topic.against, -1)]
        )
        return (
            Status.UNREADABLE
            if reader.read(0, topic, topic.for_, 1, _CALL) == UNREAD
            else Status.OK
        )
    if role in (Role.RESPONDENT, Role.CODER):
        return _try_question(roles, played)
    if role == Role.EMBEDDER:
        roles.embed(topic.for_, _CALL)
        return Status.OK
    return (roles.judge if role == Role.JUDGE else roles.appraise)(topic, topic.for_, _CALL).status


def _try_question(roles: Roles, played: Casting) -> Status:
    """Ask a plain question. Any reply will do, since a study's own questions may differ much."""
    content = roles.phrasebook("trial_question")
    request = Request(
        role=played.role,
        messages=[{"role": "user", "content": content}],
        logprobs=True,
        example="yes",
    )
    return roles.ask(played.model, request, _CALL, FreeText(whole=False)).status


def provenance(database: Database, cards: Mapping[str, ModelInfo]) -> Iterator[ModelRecord]:
    """Yield a record for each role and model of the settings asked for, and those applied."""
    rows = database.query(
        """SELECT role, model, asked, details, answered_by, logprobs FROM calls
        WHERE id IN (SELECT max(id) FROM calls WHERE purpose = 'probe' AND finish IS NOT NULL
        GROUP BY role, model) ORDER BY role, model"""
    )
    for role, model, asked, details, answered_by, logprobs in rows:
        card = cards.get(model)
        if card is None:
            continue
        asked = json.loads(asked)
        details = json.loads(details)
        applied = details.get("applied")
        if applied and card.spec.temperature != "applied":
            applied.pop("temperature", None)
        if applied and logprobs == "null":
            applied.pop("logprobs", None)
        differences = (
            [] if applied is None else list(_differences(card, asked, details, answered_by))
        )
        yield {
            "role": role,
            "model": model,
            "answered_by": answered_by,
            "asked": asked,
            "applied": applied,
            "differences": differences,
        }


def _differences(
    card: ModelInfo, asked: dict[str, Any], details: dict[str, Any], answered_by: str | None
) -> Iterator[str]:
    """Yield a clause for each way in which a trial's settings differ from those asked for."""
    applied = details["applied"]
    if "unknown" in details:
        yield "whether it applies temperature is unknown"
    elif "temperature" not in applied:
        verb = "ignores" if card.spec.temperature == "ignored" else "rejects"
        yield f"it {verb} temperature, so its own default holds instead of {asked['temperature']:g}"
    for setting in ("reasoning_effort", "top_k", "top_p", "min_p"):
        if getattr(card.stated, setting) is not None and setting not in applied:
            yield f"it does not take {setting}"
    if asked["logprobs"] and "logprobs" not in applied:
        yield "it gives no token probabilities, so scores are read from its text"
    if "seed" not in applied and asked["temperature"]:
        yield "it takes no seed, so only the journal can reproduce its replies"
    yield from (ADAPTATIONS[part] for part in details.get("rejected", ()) if part in ADAPTATIONS)
    if answered_by and answered_by != card.model and not card.provider.embedded:
        yield f"the model that answered is {answered_by}"
