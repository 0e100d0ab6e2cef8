"""The roles that models play, within a study or outside one. Each role asks, reads the reply,
and asks again if the answer is missing.

Each method of `Roles` builds a request, chooses the form of the answer, and passes both to
`Roles.ask`, which is the one place where a reply is read and asked for again. Embedders and
entailment models return numbers and not text, so their replies need neither.
"""

import copy
import json
import threading
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from swaylab.errors import InputError
from swaylab.llm.backends import Own, check
from swaylab.llm.base import Model, Reply, Request, Role, estimate_tokens
from swaylab.llm.catalog import ModelInfo, check_endpoints, describe
from swaylab.llm.gate import Call, Caller, Gate
from swaylab.llm.local.source import Ability
from swaylab.llm.speech import hypotheses
from swaylab.llm.speech.agent_prompts import Prompt
from swaylab.llm.speech.answers import (
    Amount,
    Answer,
    Answered,
    Choice,
    Form,
    FreeText,
    Rating,
    Reading,
    ReplyForm,
    TextWithAnswer,
)
from swaylab.llm.speech.former_prompts import FormerPrompts
from swaylab.llm.speech.prompts import Cue, Messages, Prompts
from swaylab.llm.speech.replies import Said, Score, Status, was_cut
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.model_schema import DEFAULT_EMBEDDER, ChannelSpec, Endpoint, Limits
from swaylab.spec.topics import Dimension, Topic

ATTEMPTS = 3
UTTERANCE_TOKENS = 80
SCALES = {Role.APPRAISER: (0, 1), Role.JUDGE: (-3, 3), Role.SELF_REPORT: (0, 100)}
_RETRY_TEMPERATURE = 0.5  # at temperature 0, a model would only repeat its unclear answer
_AMOUNT_SCHEMA = {
    "type": "object",
    "properties": {"answer": {"type": "integer"}},
    "required": ["answer"],
    "additionalProperties": False,
}


def message_tokens(words: int, phrasebook: Phrasebook = ENGLISH) -> int:
    """Return the output limit, in tokens, for a message of at most so many words.

    Tokenizers split the words of other languages into more pieces than English words.
    """
    return round((1.6 if phrasebook.english else 2.4) * words) + 8


def answer_tokens(form: Form) -> int:
    """Return the output limit for an answer alone, with room for a label or an option's text."""
    options = form.options.values() if isinstance(form, Choice) else ()
    return 16 + max(map(estimate_tokens, options), default=8)


def check_job(model: str, role: Role, job: Ability) -> None:
    """Raise an InputError if a model cannot play a role.

    Args:
        model: The model's name, for the message.
        role: The role that the study gives the model.
        job: What the model can do: generate text, test entailment or embed sentences.
    """
    if job == "entail" and role.speaks:
        raise InputError(f"{model} is an entailment model: it can read, but not speak.")
    if job == "embed" and role != Role.EMBEDDER:
        raise InputError(f"{model} only compares sentences, and cannot be the {role}.")


def check_language(card: ModelInfo, role: Role, language: str) -> None:
    """Raise an InputError if a model is known not to handle a language.

    Args:
        card: What is known about the model.
        role: The role that the study gives the model.
        language: The English name of the study's language.
    """
    known = card.spec.languages
    if known and language not in known:
        raise InputError(
            f"channel.language is {language}, but {card.name} knows only {' and '.join(known)}. "
            f"Set {role.key} to a language model that knows {language}."
        )


class Roles:
    """A Roles asks one run's models to speak, to answer and to read.

    Args:
        gate: Sends each request, or answers it from the journal.
        spec: The study's `channel` settings, which name the models.
        prompts: The study's own templates, by the name of the default that each replaces.
        seed: The run's seed, from which each call's sampling seed is drawn.
        former: Whether the results folder was begun with the prompts of release 0.3.
    """

    def __init__(
        self,
        gate: Caller,
        spec: ChannelSpec,
        prompts: Mapping[str, str],
        seed: int = 0,
        former: bool = False,
    ) -> None:
        self.gate = gate
        self.spec = spec
        self.phrasebook = spec.phrasebook
        wording = FormerPrompts if former and not spec.foreign else Prompts
        self.prompts = wording(prompts, self.phrasebook)
        self._seed = seed
        self._seat: int | None = None
        self._embeddings: dict[str, Floats] = {}
        self._lock = threading.Lock()

    def seated(self, seat: int) -> "Roles":
        """Return a copy whose sampling seeds are those of a seat, whichever agent a call is for."""
        roles = copy.copy(self)
        roles._seat = seat
        return roles

    def ask(self, model: str, request: Request, call: Call, form: ReplyForm[Reading]) -> Reading:
        """Return what a model's reply holds, asking up to ATTEMPTS times while that is missing.

        A reply that was cut off gets more room the next time. The result is the last usable
        reading, or the last reading if none was usable.

        Args:
            model: The model's name.
            request: The prompt and its settings. The seed is set here, anew for each attempt.
            call: The run, round, agent and purpose under which the call is recorded.
            form: What the reply must hold.
        """
        self._check_phrases(request)
        readings: list[Reading] = []
        fresh: list[Reading] = []  # the gate has each new reply read for its record; keep that

        def verdict(reply: Reply) -> str:
            fresh[:] = [form.read(reply, self.phrasebook)]
            return fresh[0].status.word

        limit = request.max_tokens
        seat = call.agent if self._seat is None else self._seat
        for attempt in range(ATTEMPTS):
            place = (str(call.round), str(seat), call.purpose, attempt)
            seed = int(rng.stream(self._seed, request.role, *place)) % (2**31 - 1)
            asked = replace(request, seed=seed, max_tokens=limit)
            reply = self.gate.ask(model, asked, call._replace(attempt=attempt), verdict)
            readings.append(fresh.pop() if fresh else form.read(reply, self.phrasebook))
            cut_off = was_cut(reply)
            if not (readings[-1].status.missing or (cut_off and form.must_finish)):
                break
            if cut_off:
                limit += request.max_tokens
            elif request.example and not request.temperature:
                request = replace(request, temperature=_RETRY_TEMPERATURE)
        return next((each for each in readings[::-1] if not each.status.missing), readings[-1])

    def speak(
        self,
        model: str,
        topic: Topic,
        stance: int,
        persona: str,
        call: Call,
        cue: Cue | None = None,
    ) -> Said:
        """Return a numeric agent's opinion put into words.

        Args:
            model: The generator's name.
            topic: The two sides.
            stance: From 0 (wholly against) to 8 (wholly for).
            persona: Who the speaker is; it may be empty.
            call: Where the call is recorded.
            cue: In a conversation, the message to answer and the argument to make.
        """
        messages = self.prompts.generator(topic, stance, persona, cue)
        request = self._speech_request(Prompt(messages, {}), UTTERANCE_TOKENS)
        return self.ask(model, replace(request, from_stance=True), call, FreeText())

    def say(self, model: str, prompt: Prompt, limit: int, call: Call) -> Said:
        """Return an LLM agent's message or note.

        Args:
            model: The generator's name.
            prompt: The agent's own prompt.
            limit: The output limit, in tokens.
            call: Where the call is recorded.
        """
        return self.ask(model, self._speech_request(prompt, limit), call, FreeText())

    def say_with_answer(
        self, model: str, prompt: Prompt, limit: int, form: Form, call: Call, bare: bool
    ) -> Answered:
        """Return an LLM agent's message, with the choice or number that the message must hold.

        Args:
            model: The generator's name.
            prompt: The agent's own prompt.
            limit: The output limit, in tokens.
            form: What the answer may be.
            call: Where the call is recorded.
            bare: Whether only the answer is kept as the message.
        """
        message = TextWithAnswer(form, bare)
        request = replace(self._speech_request(prompt, limit), example=message.example)
        return self.ask(model, request, call, message)

    def act(
        self, model: str, prompt: Prompt, limit: int, form: Form, call: Call, usual: str
    ) -> Answer:
        """Return the action that an LLM agent chooses in a world.

        Args:
            model: The generator's name.
            prompt: The agent's own prompt.
            limit: The output limit, in tokens.
            form: What the agent may answer.
            call: Where the call is recorded.
            usual: An allowed answer, which a plan counts with.
        """
        # Small models explain their choice of an amount at length, unless a schema stops them. A
        # study's own prompt gets no schema, because it may ask for reasons.
        bare = isinstance(form, Amount) and "default act" in prompt.templates
        request = self._speech_request(prompt, limit)
        request = replace(request, example=usual, schema=_AMOUNT_SCHEMA if bare else None)
        return self.ask(model, request, call, form)

    def question(self, model: str, role: Role, prompt: Prompt, form: Form, call: Call) -> Answer:
        """Return the answer to a question, weighted by its probabilities if the model gives them.

        Args:
            model: The model's name.
            role: RESPONDENT for an agent asked in private, or CODER for a model that reads a text.
            prompt: The question, with its context.
            form: What the answer may be.
            call: Where the call is recorded.
        """
        request = Request(
            role=role,
            messages=prompt.messages,
            max_tokens=answer_tokens(form),
            logprobs=bool(form.points),
            example=form.example,
            templates=prompt.templates,
        )
        return self.ask(model, request, call, form)

    def self_report(self, model: str, topic: Topic, stance: int, persona: str, call: Call) -> Score:
        """Return a speaker's own rating of the view that it was given.

        Args:
            model: The generator's name.
            topic: The two sides.
            stance: From 0 (wholly against) to 8 (wholly for).
            persona: Who the speaker is; it may be empty.
            call: Where the call is recorded.
        """
        messages = self.prompts.self_report(topic, stance, persona)
        return self._rate(model, Role.SELF_REPORT, messages, call)

    @property
    def coder(self) -> str:
        """Return the coder's model: the judge, or the generator if the judge takes no prompt."""
        judge = self.spec.judge or self.spec.appraiser
        return judge if self.gate.job(judge) == "generate" else self.spec.generator

    def appraise(self, topic: Topic, text: str, call: Call, among_others: bool = False) -> Score:
        """Return the evidence in a text. The appraiser never sees the speaker's belief.

        Args:
            topic: The two sides, or one option of a topic with three or more.
            text: The message to read.
            call: Where the calls are recorded.
            among_others: Whether the text may be about another topic. It then counts only if it is
                clearly about this topic.
        """
        if isinstance(topic, Dimension) and topic.many:
            return self._read_options(topic, text, call, among_others)
        model = self.spec.appraiser
        return self._read_sides(model, Role.APPRAISER, topic, text, call, among_others)

    def judge(self, topic: Topic, text: str, call: Call) -> Score:
        """Return an LLM agent's opinion, as the judge reads it in the agent's message.

        Args:
            topic: The two sides.
            text: The agent's message.
            call: Where the calls are recorded.
        """
        model = self.spec.judge or self.spec.appraiser
        return self._read_sides(model, Role.JUDGE, topic, text, call, among_others=False)

    def embed(self, text: str, call: Call) -> Floats:
        """Return a unit vector, which lies near the vectors of texts with a similar meaning."""
        request = Request(role=Role.EMBEDDER, messages=[{"role": "user", "content": text}])
        reply = self.gate.ask(DEFAULT_EMBEDDER, request, call, lambda _: Status.OK.word)
        return np.array(json.loads(reply.text))

    def embed_once(self, text: str) -> Floats:
        """Return the vector of one of the study's own sentences, which is asked for only once."""
        with self._lock:
            if text not in self._embeddings:
                self._embeddings[text] = self.embed(text, Call(purpose="arguments"))
            return self._embeddings[text]

    def entailment_test(self, model: str, role: Role, call: Call) -> hypotheses.Tester:
        """Return a function that asks an entailment model how a text bears on some claims.

        Args:
            model: The entailment model's name.
            role: The role in which the calls are recorded.
            call: Where the calls are recorded.
        """
        return partial(self._test, model, role, call)

    def _test(self, model: str, role: Role, call: Call, text: str, claims: Sequence[str]) -> str:
        messages = [{"role": "user", "content": text}]
        request = Request(role=role, messages=messages, hypotheses=tuple(claims))
        self._check_phrases(request)
        return self.gate.ask(model, request, call, lambda _: Status.OK.word).text

    def _check_phrases(self, request: Request) -> None:
        """Refuse to send a prompt for which the study's language lacks a phrase.

        The count of calls normally finds all such phrases first. The count is not stopped here, so
        that it can list them all.
        """
        if isinstance(self.gate, Gate) and not self.phrasebook.is_complete:
            lacking = self.phrasebook.lacking(request.prompt + "".join(request.hypotheses))
            if lacking:
                raise self.phrasebook.refusal(lacking)

    def _speech_request(self, prompt: Prompt, limit: int) -> Request:
        return Request(
            role=Role.GENERATOR,
            messages=prompt.messages,
            temperature=self.spec.temperature,
            max_tokens=limit,
            templates=prompt.templates,
            lasting=prompt.lasting,
        )

    def _rate(self, model: str, role: Role, messages: Messages, call: Call) -> Score:
        form = Rating(
            *SCALES[role],
            whole=role == Role.JUDGE,
            may_be_off_topic=role != Role.SELF_REPORT,
            off_topic=next(iter(self.phrasebook.alternatives("off_topic")), "none"),
        )
        request = Request(
            role=role, messages=messages, logprobs=role == Role.APPRAISER, schema=form.schema
        )
        return self.ask(model, request, call, form)

    def _read_sides(
        self, model: str, role: Role, topic: Topic, text: str, call: Call, among_others: bool
    ) -> Score:
        if self.gate.job(model) == "entail":
            test = self.entailment_test(model, role, call)
            nearness = None if among_others else self._nearness([topic.for_, topic.against], call)
            return hypotheses.appraise(test, topic, text, among_others, nearness, self.phrasebook)
        return self._rate(model, role, self.prompts.scorer(role, topic, text, among_others), call)

    def _read_options(self, row: Dimension, text: str, call: Call, among_others: bool) -> Score:
        """Return each option's share. Options are sorted, so the study's order changes nothing."""
        model = self.spec.appraiser
        options = sorted(row.among)
        if self.gate.job(model) == "entail":
            test = self.entailment_test(model, Role.APPRAISER, call)
            nearness = None if among_others else self._nearness(options, call)
            found = hypotheses.shares(test, options, text, among_others, nearness, self.phrasebook)
        else:
            found = self._read_each_versus_the_rest(options, text, call, among_others)
        if found.status is not Status.OK:
            return found
        share = dict(zip(options, found.shares, strict=True))
        lean = 0.5 + (share[row.for_] - share[row.against]) / 2
        shares = tuple(share[each] for each in row.among)
        return Score(Status.OK, lean, shares=shares, outdone=share[row.for_] < max(shares))

    def _read_each_versus_the_rest(
        self, options: list[str], text: str, call: Call, among_others: bool
    ) -> Score:
        values: list[float] = []
        for option in options:
            others = "; ".join(other for other in options if other != option)
            rest = self.phrasebook("any_of", options=others)
            pair = Topic.model_construct(name="", for_=option, against=rest)
            score = self.appraise(pair, text, call, among_others)
            if score.status is not Status.OK:
                return score
            values.append(score.value)
        total = sum(values)
        if not total:
            return Score(Status.UNREADABLE)
        return Score(Status.OK, shares=tuple(value / total for value in values))

    def _nearness(self, assertions: Sequence[str], call: Call) -> hypotheses.Nearness | None:
        if not self.phrasebook.english:  # the embedder knows only English
            return None
        vectors = np.array(list(map(self.embed_once, assertions)))
        return lambda text: float((vectors @ self.embed(text, call)).max())


def standalone(
    spec: ChannelSpec,
    name: str,
    endpoints: Mapping[str, Endpoint],
    own: Model | None = None,
    seed: int = 0,
    role: Role = Role.APPRAISER,
) -> Roles:
    """Return the roles that one model plays, behind a gate that records nothing.

    Args:
        spec: The channel settings, which give the model its roles.
        name: The model's name.
        endpoints: The servers that the name may refer to.
        own: The model's object, if it is the user's own.
        seed: The seed from which each call's sampling seed is drawn.
        role: The role for which the model is checked, unless it is the generator.
    """
    check_endpoints(endpoints)
    card = describe(name, endpoints, {}, own=own is not None, base=Path.cwd())
    role = Role.GENERATOR if name == spec.generator else role
    if not spec.phrasebook.english:
        check_language(card, role, str(spec.foreign))
    if own is None:
        check(card)
    cards = {DEFAULT_EMBEDDER: describe(DEFAULT_EMBEDDER, {}, {}), name: card}
    gate = Gate(cards, Limits(), own={} if own is None else {name: Own(name, own)})
    check_job(name, role, gate.job(name))
    return Roles(gate, spec, {}, seed)
