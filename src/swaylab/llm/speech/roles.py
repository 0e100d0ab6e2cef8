"""The roles that models play. Each asks, reads the reply, and asks again if it is missing."""

import copy
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from swaylab.errors import InputError
from swaylab.llm.base import Reply, Request, Role, estimate_tokens
from swaylab.llm.gate import Call, Caller
from swaylab.llm.local.source import Ability
from swaylab.llm.speech import hypotheses, phrases
from swaylab.llm.speech.agent_prompts import Prompt
from swaylab.llm.speech.answers import Answer, Choice, Form
from swaylab.llm.speech.prompts import OFF_TOPIC, Cue, Messages, Prompts
from swaylab.llm.speech.refusals import evades
from swaylab.llm.speech.replies import Said, Score, Status, read_score, read_utterance, was_cut
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.spec.model_schema import DEFAULT_EMBEDDER, ChannelSpec
from swaylab.spec.topics import Dimension, Topic


class Answered(NamedTuple):
    """A message, and the answer in it. It has the status of whichever is missing."""

    status: Status
    said: Said
    answer: Answer


Reading = TypeVar("Reading", Said, Score, Answer, Answered)
ATTEMPTS = 3
_AGAIN = 0.5  # the temperature at which an unclear answer is asked for again
UTTERANCE_TOKENS = 80
SCALES = {Role.APPRAISER: (0, 1), Role.JUDGE: (-3, 3), Role.SELF_REPORT: (0, 100)}


def message_tokens(words: int) -> int:
    """The output limit for a message of at most so many words."""
    return round(1.6 * words) + 8


def answer_tokens(form: Form) -> int:
    """The output limit for an answer alone, with room for a label or for an option's text."""
    options = form.options.values() if isinstance(form, Choice) else ()
    return 16 + max(map(estimate_tokens, options), default=8)


def one_score(number: dict[str, Any]) -> dict[str, Any]:
    """The JSON schema of a reply that holds only this."""
    fields = {"properties": {"score": number}, "required": ["score"]}
    return {"type": "object", **fields, "additionalProperties": False}


def check_job(model: str, role: Role, job: Ability) -> None:
    """Refuse a model for a role that it cannot play."""
    if job == "entail" and role.speaks:
        raise InputError(f"{model} is an entailment model: it can read, but not speak.")
    if job == "embed" and role != Role.EMBEDDER:
        raise InputError(f"{model} only compares sentences, and cannot be the {role}.")


class Roles:
    """Asks a run's models to speak, and to read."""

    def __init__(
        self, gate: Caller, spec: ChannelSpec, prompts: Mapping[str, str], seed: int = 0
    ) -> None:
        self.gate = gate
        self.spec = spec
        self.prompts = Prompts(prompts, spec.foreign)
        self._seed = seed
        self._seat: int | None = None
        self._listed: dict[str, Floats] = {}
        self._lock = threading.Lock()

    def seated(self, seat: int) -> "Roles":
        """The same, with the random draws of this seat, whichever agent a call is for."""
        roles = copy.copy(self)
        roles._seat = seat
        return roles

    def speak(
        self,
        model: str,
        topic: Topic,
        stance: int,
        persona: str,
        call: Call,
        cue: Cue | None = None,
    ) -> Said:
        """An utterance at a stance."""
        messages = self.prompts.generator(topic, stance, persona, cue)
        request = self._speech(Prompt(messages, {}), UTTERANCE_TOKENS)
        return self.ask(model, replace(request, from_stance=True), call, read_utterance)

    def _speech(self, prompt: Prompt, limit: int) -> Request:
        return Request(
            role=Role.GENERATOR,
            messages=prompt.messages,
            temperature=self.spec.temperature,
            max_tokens=limit,
            templates=prompt.templates,
            lasting=prompt.lasting,
        )

    def say(self, model: str, prompt: Prompt, limit: int, call: Call) -> Said:
        """The reply to an agent's own prompt, in at most so many tokens."""
        return self.ask(model, self._speech(prompt, limit), call, read_utterance)

    def say_with_answer(
        self, model: str, prompt: Prompt, limit: int, form: Form, call: Call, bare: bool
    ) -> Answered:
        """A message that must hold an answer. If it is to be `bare`, the rest of it is dropped."""

        def read(reply: Reply) -> Answered:
            answer = form.read(reply)
            said = read_utterance(reply)
            if answer.text is not None and (bare or said.status.missing):
                said = Said(Status.OK, answer.text if bare else said.text)
            return Answered(said.status if said.status.missing else answer.status, said, answer)

        example = form.example if bare else f"…\nAnswer: {form.example}"
        request = replace(self._speech(prompt, limit), example=example)
        return self.ask(model, request, call, read, whole=not bare)

    def question(self, model: str, role: Role, prompt: Prompt, form: Form, call: Call) -> Answer:
        """The answer to a question, which is weighted by its probabilities where they are given."""
        request = Request(
            role=role,
            messages=prompt.messages,
            max_tokens=answer_tokens(form),
            logprobs=bool(form.points),
            example=form.example,
            templates=prompt.templates,
        )
        return self.ask(model, request, call, form.read)

    @property
    def coder(self) -> str:
        """The judge's model. An entailment model follows no prompt, so then the generator's."""
        judge = self.spec.judge or self.spec.appraiser
        return judge if self.gate.job(judge) == "generate" else self.spec.generator

    def appraise(self, topic: Topic, text: str, call: Call, among_others: bool = False) -> Score:
        """The appraiser sees the two assertions and the text, and never the belief.

        A text `among_others` may well be about another topic, so it must clearly be about this.
        """
        if isinstance(topic, Dimension) and topic.many:
            return self._shares(topic, text, call, among_others)
        return self._read(self.spec.appraiser, Role.APPRAISER, topic, text, call, among_others)

    def judge(self, topic: Topic, text: str, call: Call) -> Score:
        """A context agent's opinion, as read in its message."""
        return self._read(
            self.spec.judge or self.spec.appraiser, Role.JUDGE, topic, text, call, False
        )

    def _read(
        self, model: str, role: Role, topic: Topic, text: str, call: Call, among_others: bool
    ) -> Score:
        if evades(text, [topic.for_, topic.against]):
            return Score(Status.NOT_ADDRESSED)
        if self.gate.job(model) == "entail":
            test = partial(self.tester, model, role, call=call)
            nearness = None if among_others else self._nearness([topic.for_, topic.against], call)
            return hypotheses.appraise(test, topic, text, among_others, nearness)
        return self._score(model, role, self.prompts.scorer(role, topic, text, among_others), call)

    def _shares(self, row: Dimension, text: str, call: Call, among_others: bool) -> Score:
        """The options are asked about in one order, whatever the study's."""
        model = self.spec.appraiser
        among = sorted(row.among)
        if evades(text, among):
            return Score(Status.NOT_ADDRESSED)
        if self.gate.job(model) == "entail":
            test = partial(self.tester, model, Role.APPRAISER, call=call)
            nearness = None if among_others else self._nearness(among, call)
            found = hypotheses.shares(test, among, text, among_others, nearness)
        else:
            found = self._each_against_the_rest(among, text, call, among_others)
        if found.status is not Status.OK:
            return found
        share = dict(zip(among, found.shares, strict=True))
        lean = 0.5 + (share[row.for_] - share[row.against]) / 2
        shares = tuple(share[each] for each in row.among)
        return Score(Status.OK, lean, shares=shares, outdone=share[row.for_] < max(shares))

    def _each_against_the_rest(
        self, among: list[str], text: str, call: Call, among_others: bool
    ) -> Score:
        values: list[float] = []
        for option in among:
            rest = phrases.ANY_OF + "; ".join(other for other in among if other != option)
            pair = Topic.model_construct(name="", for_=option, against=rest)
            score = self.appraise(pair, text, call, among_others)
            if score.status is not Status.OK:
                return score
            values.append(score.value)
        total = sum(values)
        if not total:
            return Score(Status.UNREADABLE)
        return Score(Status.OK, shares=tuple(value / total for value in values))

    def self_report(self, model: str, topic: Topic, stance: int, persona: str, call: Call) -> Score:
        """A speaker's own rating of its view."""
        messages = self.prompts.self_report(topic, stance, persona)
        return self._score(model, Role.SELF_REPORT, messages, call)

    def embed(self, text: str, call: Call) -> Floats:
        """A unit vector, which lies near those of texts with a like meaning."""
        request = Request(role=Role.EMBEDDER, messages=[{"role": "user", "content": text}])
        reply = self.gate.ask(DEFAULT_EMBEDDER, request, call, lambda _: Status.OK.word)
        return np.array(json.loads(reply.text))

    def listed(self, text: str) -> Floats:
        """The same for one of the study's own sentences, which is asked for only once."""
        with self._lock:
            if text not in self._listed:
                self._listed[text] = self.embed(text, Call(purpose="arguments"))
            return self._listed[text]

    def _nearness(self, assertions: Sequence[str], call: Call) -> hypotheses.Nearness | None:
        if self.spec.foreign:  # the embedder knows only English
            return None
        vectors = np.array(list(map(self.listed, assertions)))
        return lambda text: float((vectors @ self.embed(text, call)).max())

    def _score(self, model: str, role: Role, messages: Messages, call: Call) -> Score:
        number: dict[str, Any] = {"type": "integer" if role == Role.JUDGE else "number"}
        reads_a_text = role != Role.SELF_REPORT
        if reads_a_text:
            number = {"anyOf": [number, {"type": "string", "enum": [OFF_TOPIC]}]}
        request = Request(
            role=role, messages=messages, logprobs=role == Role.APPRAISER, schema=one_score(number)
        )
        return self.ask(
            model, request, call, lambda reply: read_score(reply, *SCALES[role], reads_a_text)
        )

    def ask(
        self,
        model: str,
        request: Request,
        call: Call,
        read: Callable[[Reply], Reading],
        whole: bool = True,
    ) -> Reading:
        """Ask again for what is missing, and with more room for speech that must be `whole`."""
        readings = []
        judged: list[Reading] = []  # a new reply is read for the record, and need not be twice

        def verdict(reply: Reply) -> str:
            judged[:] = [read(reply)]
            return judged[0].status.word

        limit = request.max_tokens
        for attempt in range(ATTEMPTS):
            seat = call.agent if self._seat is None else self._seat
            place = (str(call.round), str(seat), call.purpose, attempt)
            seed = int(rng.stream(self._seed, request.role, *place)) % (2**31 - 1)
            asked = replace(request, seed=seed, max_tokens=limit)
            reply = self.gate.ask(model, asked, call._replace(attempt=attempt), verdict)
            readings.append(judged.pop() if judged else read(reply))
            cut = was_cut(reply)
            if not (
                readings[-1].status.missing or (cut and whole and request.role == Role.GENERATOR)
            ):
                break
            limit += request.max_tokens if cut else 0
            if request.example and not (cut or request.temperature):  # or it would say the same
                request = replace(request, temperature=_AGAIN)
        return next((each for each in readings[::-1] if not each.status.missing), readings[-1])

    def tester(self, model: str, role: Role, text: str, claims: Sequence[str], call: Call) -> str:
        """An entailment model's reply on how a text bears on each claim."""
        messages = [{"role": "user", "content": text}]
        request = Request(role=role, messages=messages, hypotheses=tuple(claims))
        return self.gate.ask(model, request, call, lambda _: Status.OK.word).text
