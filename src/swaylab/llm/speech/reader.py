"""Finding which listed argument a text makes, or none.

A language model is simply asked. With an entailment model, embeddings and the text's side narrow
the list, and entailment confirms the nearest. `benchmarks/conversation.py` says where the constants
come from.
"""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np

from swaylab.llm.base import Reply, Request, Role
from swaylab.llm.gate import Call
from swaylab.llm.speech import hypotheses
from swaylab.llm.speech.arguments import NONE, UNREAD, Argument
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.reasoning import spoken
from swaylab.llm.speech.replies import Score, Status, read_score
from swaylab.llm.speech.roles import Roles, one_score
from swaylab.numerics.arrays import Floats
from swaylab.spec.topics import Topic

_NEAREST = 3
# In units of cosine: being on the other side from the text, and a unit of log-odds that the text
# entails an argument, or is silent on it rather than contradicts it.
_OPPOSED = -0.5
_ENTAILED = 0.04
_SILENT = 0.015
_ENOUGH = 0.25

# A concession that opens a sentence.
_CONCEDED = re.compile(
    r"(?:^|(?<=[.!?;] ))(?:(?:while|although|even if|even though|despite)\b[^,.!?]*,"
    r"|(?:i agree|true|it's true|indeed|sure|yes)\b[^.!?]*?\bbut\b)",
    re.IGNORECASE,
)
_TAKES_UP = re.compile(
    r"\b(?:your\b|you(?:'re| are| may be| might be| could be) (?:right|wrong|correct|mistaken)"
    r"|you (?:\w+ )?(?:say|said|mention|claim|think|argue|suggest|raise|make a"
    r"|have a (?:\w+ )?point)|(?:they|some|people) (?:say|claim|argue)"
    r"|i (?:hear|understand) (?:you|that|the))",
    re.IGNORECASE,
)
_CLAUSE_END = re.compile(r"(?<=[.!?;])\s+|(?<=,)\s+(?=(?:but|yet|and|i|we)\b)|\s+(?=but\b)", re.I)
_FEWEST_WORDS = 4


def own_words(text: str) -> str:
    """Without the clauses that only repeat or concede the message answered."""
    clauses = _CLAUSE_END.split(_CONCEDED.sub("", text.replace("’", "'")).strip())
    rest = " ".join(clause for clause in clauses if not _TAKES_UP.search(clause))
    return rest if len(rest.split()) >= _FEWEST_WORDS else text


class Reader:
    """Finds which of a run's arguments a text makes."""

    def __init__(self, roles: Roles, arguments: Sequence[Argument]) -> None:
        self._roles = roles
        self._arguments = arguments
        self._model = roles.spec.reader or roles.spec.appraiser

    def read(self, index: int, topic: Topic, text: str, evidence: float, call: Call) -> int:
        """The number of the argument made, among those on the topic with this index."""
        numbers = [n for n, argument in enumerate(self._arguments) if argument.topic == index]
        listed = [self._arguments[number] for number in numbers]
        if not listed:
            return NONE
        if self._roles.gate.job(self._model) == "entail":
            place = self._entailed(listed, topic, own_words(text), evidence, call)
        else:
            place = self._asked([argument.text for argument in listed], text, call)
        return numbers[place] if place >= 0 else place

    def _asked(self, listed: Sequence[str], text: str, call: Call) -> int:
        messages = self._roles.prompts.reader(listed, text)
        request = Request(
            role=Role.READER, messages=messages, schema=one_score({"type": "integer"})
        )
        choice = self._roles.ask(self._model, request, call, partial(_choice, listed))
        return UNREAD if choice.status.missing else round(choice.value) - 1

    def _entailed(
        self,
        listed: Sequence[Argument],
        topic: Topic,
        text: str,
        evidence: float,
        call: Call,
    ) -> int:
        vectors = np.array([self._roles.listed(argument.text) for argument in listed])
        said = self._roles.embed(text, call)
        sides = np.array([self._roles.listed(topic.for_), self._roles.listed(topic.against)])
        vectors = _apart_from(sides, vectors)
        said = _apart_from(sides, said)
        lean = np.clip(4 * (np.nan_to_num(evidence, nan=0.5) - 0.5), -1, 1)
        opposed = np.maximum(-lean * np.array([argument.side for argument in listed]), 0)
        fit = vectors @ said + _OPPOSED * opposed
        nearest = np.argsort(-fit, kind="stable")[:_NEAREST]
        test = partial(self._roles.tester, self._model, Role.READER, call=call)
        entailed, silent, denied = hypotheses.entailed(
            test, text, [listed[place].text for place in nearest]
        )
        fit = fit[nearest] + _ENTAILED * entailed + _SILENT * silent
        fit[denied > 0] = -np.inf  # however alike the words
        return int(nearest[fit.argmax()]) if fit.max() >= _ENOUGH else NONE


def _apart_from(sides: Floats, vectors: Floats) -> Floats:
    """Unit vectors, without the direction of the topic, which everything in a debate shares."""
    axis = sides.sum(axis=0) / np.linalg.norm(sides.sum(axis=0))
    rest = vectors - (vectors @ axis)[..., None] * axis
    return rest / np.maximum(np.linalg.norm(rest, axis=-1, keepdims=True), 1e-9)


def _choice(listed: Sequence[str], reply: Reply) -> Score:
    """The number chosen, from 1, or 0 for none. A model may repeat the whole line."""
    answer = spoken(reply.text).strip(' ."*').casefold()
    for number, text in enumerate((inert(each).strip(" .").casefold() for each in listed), 1):
        if answer in (text, f"{number}. {text}", f"argument {number}"):
            return Score(Status.OK, number)
    score = read_score(reply, 0, len(listed), may_be_off_topic=True)
    if score.status is Status.NOT_ADDRESSED:
        return Score(Status.OK, 0)
    chosen = score.value * len(listed)
    if score.status is Status.OK and abs(chosen - round(chosen)) > 1e-9:
        return Score(Status.UNREADABLE)
    return score._replace(value=chosen)
