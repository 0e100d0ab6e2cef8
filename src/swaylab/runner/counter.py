"""Counting calls and their tokens, and making up a reply to each call.

The counter stands in for the gate, so an estimate rests on the very prompts that a job would send.
"""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from swaylab.llm.base import Reply, Request, Role, estimate_tokens
from swaylab.llm.gate import Call, Caller, Item, Result
from swaylab.llm.local.source import Ability
from swaylab.llm.speech.correction import Curve
from swaylab.llm.speech.roles import ATTEMPTS, SCALES
from swaylab.numerics.belief import MIDPOINTS
from swaylab.sim.channels.resources import ChannelFiles, ChannelResources
from swaylab.spec.languages import Phrasebook
from swaylab.spec.languages.detection import looks_foreign
from swaylab.spec.model_schema import ModelSettings
from swaylab.spec.topics import Topic

_UTTERANCE = 35  # tokens in a usual utterance of a numeric agent
_OF_ITS_LIMIT = 0.75  # the share of its output limit that an LLM agent usually fills
_SCORE = 4  # tokens in a score
FILLER = "wug "  # one token by the estimate
# What stands for an abridged history: a digest of its text, and then the fields of its `_Size`.
_ABRIDGED = re.compile("\ue000\\w+ (\\d+) (\\d+) (\\d+)\ue001")


class Casting(NamedTuple):
    """A Casting is a role, and the model that plays it."""

    role: Role
    model: str


@dataclass
class Demand:
    """A Demand sums up all the calls of one role to one model. Sizes are in tokens."""

    settings: ModelSettings  # with the topic, enough to try the role once
    topic: Topic
    calls: float = 0
    shared: int = 0  # further calls, which another run makes too and so are not among `calls`
    repeats: float = 0  # the part of `calls` that writes or scores further drafts
    read: float = 0  # in all the prompts
    fresh: float = 0  # the part of `read` that no cached prompt covers
    cached: float = 0  # the part of `read` that is an agent's memory, and was read before
    # How many prompts begin with a growing memory, by the tokens of that memory which were in the
    # agent's previous prompt, and by all its tokens.
    memories: Counter[tuple[int, int]] = field(default_factory=Counter)
    histories: dict[Hashable, float] = field(default_factory=dict)  # all memories' peak, by run
    turns: int = 1  # the calls of an agent's round that must follow one another
    written: float = 0  # in all the replies
    limit: float = 0  # the sum of the output limits
    longest: int = 0  # the most that one prompt and its reply may take
    utmost: int = 0  # `longest`, if every reply was cut off and given more room
    hottest: float = 0  # the highest temperature
    languages: set[str] = field(default_factory=set)  # other than English
    # The built-in phrases that the calls need and their language lacks, by the language.
    lacking: dict[Phrasebook, set[str]] = field(default_factory=dict)
    foreign_calls: float = 0  # the entailment tests of foreign text, where no language is stated
    foreign_numbers: float = 0  # the calls that ask for a number in a language that is not stated


Demands = dict[Casting, Demand]


@dataclass(eq=False)
class Asker:
    """An Asker is the run, or the job without runs, whose calls are being counted."""

    settings: ModelSettings
    topic: Topic
    times: int = 1  # how many calls each call stands for; 0 while its calls are paid for already
    quotable: list[tuple[str, int]] = field(default_factory=list)  # texts, each with its tokens
    asks_for_foreign_numbers: bool = False  # whether a foreign question has a number as its answer
    sampling: str = ""  # the settings that change a reply, and that a request may not show
    # If `steered`, two runs share a call only while they have the same `past`. That is a hash of
    # all that the run's agents were asked to write, and of the settings that were in force.
    steered: bool = False
    past: int = 0
    # The round of each agent's last prompt, and the tokens of the memory in that prompt.
    memories: dict[Hashable, tuple[int, float]] = field(default_factory=dict)


class _Size(NamedTuple):
    """A _Size holds what the length of a text does not show, in tokens."""

    hidden: int  # in the history that was abridged
    slack: int  # by how much the made-up replies that the text quotes could have been longer
    quoted: int  # in those replies


class CallCounter(Caller):
    """A CallCounter stands in for the gate. It counts each call, and makes up a usual reply."""

    asker: Asker

    def __init__(self, job: Callable[[str], Ability]) -> None:
        self.demands: Demands = {}
        self._job = job
        self.former_prompts = False  # whether the runs go on with the prompts of release 0.3
        self.abridge = self._abridge
        self.examples: dict[str, Request] = {}  # by template or role
        self.shared: list[object] = []  # the calls of this round that an earlier run has made too
        self._made_up: dict[str, _Size] = {}  # by the ending of each kind of made-up message
        self._asked: set[object] = set()
        self._in_round: set[int] | None = None  # a hash of each call, if runs may share calls
        self._written: list[int] = []  # the hashes of the calls that are not yet in `asker.past`

    def resources(self, saved: ChannelFiles, counting: bool = True) -> ChannelResources:
        """Return the audits and pools for runs to share. Nothing in them is kept or fitted."""
        made = ChannelResources(saved, self, lambda _: "", lambda *_: Curve(MIDPOINTS), counting)
        made.former_reader = self.former_prompts
        return made

    def under(self, settings: ModelSettings, topic: Topic) -> "CallCounter":
        """Return this counter, set to count the next calls under these settings and this topic."""
        self.asker = Asker(settings, topic)
        return self

    def begin_round(self, several: bool) -> None:
        """Begin a round of one run, or of `several` runs of one seed, which may share calls."""
        self._in_round = set() if several else None
        self.shared = []

    def job(self, model: str) -> Ability:
        return self._job(model)

    def room(self, model: str) -> None:
        """Return no limit, so that no history is dropped and a plan sees whole prompts."""

    def map(self, work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
        """Do the work, one item after another."""
        results = list(map(work, items))
        if self._written:
            self.asker.past = hash((self.asker.past, *self._written))
            self._written = []
        return results

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """Count a call, and return a made-up reply of the usual size."""
        asker = self.asker
        prompt = request.prompt
        casting = Casting(request.role, model)
        mark = 0
        paid = False  # by another run, so that the journal would answer the call
        if call.run is None:
            paid = (model, call, prompt) in self._asked
            self._asked.add((model, call, prompt))
        elif call.who and self._in_round is not None:
            settings = request.temperature, request.max_tokens, request.seed, asker.sampling
            mark = hash((casting, call.who, call.purpose, prompt, settings, asker.past))
            paid = mark in self._in_round
            self._in_round.add(mark)
            if paid:
                self.shared.append((asker, call.who, call.purpose, request.role))
            broadcaster = call.who[1].startswith("broadcast:")
            if asker.steered and request.role == Role.GENERATOR and not broadcaster:
                self._written.append(mark)
        reply = self._usual(request, call, mark)
        # A model whose replies are all stored is needed all the same, to look the replies up.
        if casting not in self.demands and (asker.times or request.role == Role.EMBEDDER):
            self.demands[casting] = Demand(asker.settings, asker.topic)
        if asker.times:
            self._keep_example(request)
            times = 0 if paid else asker.times
            self.demands[casting].shared += (asker.times - times) * (call.run is not None)
            self._add(casting, request, call, reply.output_tokens or 0, times)
        return reply

    def _abridge(self, history: str) -> str:
        """Return a short stand-in for a history, so that long runs take no longer for each call."""
        hidden, slack, quoted = self._size(history)
        digest = hashlib.sha256(history.encode(errors="replace")).hexdigest()[:16]
        shown = len(_ABRIDGED.sub("", history).encode(errors="replace"))
        return f"\ue000{digest} {hidden + round(shown / 4)} {slack} {quoted}\ue001"

    def _size(self, text: str) -> _Size:
        hidden = slack = quoted = 0
        for ending, size in self._made_up.items():
            replies = text.count(ending)
            slack += replies * size.slack
            quoted += replies * size.quoted
        for found in _ABRIDGED.findall(text) if "\ue000" in text else ():
            more = _Size(*map(int, found))
            hidden, slack, quoted = hidden + more.hidden, slack + more.slack, quoted + more.quoted
        return _Size(hidden, slack, quoted)

    def _keep_example(self, request: Request) -> None:
        """Keep the longest prompt of each kind, for a plan to show."""
        if not (request.hypotheses or request.role == Role.EMBEDDER):
            name = ", then ".join(request.templates) or request.role.value
            kept = self.examples.get(name, request)
            self.examples[name] = max(kept, request, key=lambda each: len(each.prompt))

    def shown(self, text: str) -> str:
        """Return an example prompt with a mark in the place of each made-up reply."""
        text = _ABRIDGED.sub("[earlier rounds]", text)
        return re.sub(rf"\([^()]*\) \w{{6}}z (?:{FILLER})*\.", "[a model's reply]", text)

    def _add(
        self, casting: Casting, request: Request, call: Call, written: int, times: int
    ) -> None:
        """Add a call to its role's demand, so many `times`. Its reply has `written` tokens."""
        demand = self.demands[casting]
        prompt = request.prompt
        texts = [turn["content"] for turn in request.messages]
        hidden, slack, quoted = self._size(prompt)
        if request.hypotheses:
            read = sum(estimate_tokens(texts[0] + each) - 8 for each in request.hypotheses)
        else:
            read = sum(estimate_tokens(text) - 4 for text in texts) + 4 + hidden
        limit = request.max_tokens if written else 0
        demand.hottest = max(demand.hottest, request.temperature)
        self._add_language(demand, request, times)
        demand.calls += times
        demand.repeats += times * call.repeats
        demand.read += times * read
        demand.written += times * written
        demand.limit += times * limit
        longer = slack
        if request.from_stance:
            longer = max(slack, sum(n for text, n in self.asker.quotable if text not in prompt))
        demand.longest = max(demand.longest, read + longer + limit)
        demand.utmost = max(demand.utmost, read - quoted + ATTEMPTS * (quoted + longer + limit))
        new = read
        if request.from_stance and texts[1:]:  # the worked examples are read only once
            examples = (casting, "".join(texts[:-1]))
            new = estimate_tokens(texts[-1]) + 4 if examples in self._asked else read
            self._asked.add(examples)
        if slack or request.example:  # it quotes a reply, and so is new every time
            demand.fresh += times * new
        elif times and (casting, prompt) not in self._asked:
            self._asked.add((casting, prompt))
            demand.fresh += new
        turn = call.purpose.rpartition(", turn ")[2]
        demand.turns = max(demand.turns, int(turn) + 1 if turn.isdecimal() else 1)
        if request.lasting:
            new = len(texts[-1]) - request.lasting[-1]
            self._add_memory(demand, call, estimate_tokens(prompt) + hidden - new / 4, times)

    def _add_language(self, demand: Demand, request: Request, times: int) -> None:
        """Note a call's language, and the phrases that the study must give for the call."""
        channel = self.asker.settings.channel
        phrasebook = channel.phrasebook
        if not phrasebook.english:
            demand.languages.add(str(phrasebook.foreign))
        elif request.hypotheses and not channel.language:
            texts = (request.messages[0]["content"], " ".join(request.hypotheses[:2]))
            demand.foreign_calls += times * any(map(looks_foreign, texts))
        elif request.example and not channel.language:
            demand.foreign_numbers += times * self.asker.asks_for_foreign_numbers
        if not phrasebook.is_complete:
            is_speech = request.role == Role.GENERATOR and not request.example
            sent = request.prompt + "".join(request.hypotheses)
            lacking = phrasebook.lacking(sent, ["reads_refusal"] * is_speech)
            demand.lacking.setdefault(phrasebook, set()).update(lacking)

    def _add_memory(self, demand: Demand, call: Call, lasting: float, times: int) -> None:
        """Count what an agent's previous prompt left in a cache, of so many `lasting` tokens."""
        asker = self.asker
        agent = (call.agent, call.purpose.partition(", ")[0])
        round_ = call.round or 0
        earlier_round, earlier = asker.memories.get(agent, (round_, 0))
        asker.memories[agent] = round_, lasting
        grown = max(lasting - earlier, 0)
        cached = lasting - grown / max(round_ - earlier_round, 1)  # some rounds are not played
        demand.cached += times * cached
        demand.memories[round(cached), round(lasting)] += times
        demand.fresh -= times * cached
        demand.histories[asker] = demand.histories.get(asker, 0) + grown

    def _usual(self, request: Request, call: Call, mark: int = 0) -> Reply:
        """Return a made-up reply of the usual form and size. Messages differ by their `mark`."""
        topic = call.purpose.partition(", ")[0]
        if request.example and "…" not in request.example:
            return Reply(request.example, output_tokens=_SCORE)
        if request.hypotheses:
            # Clear enough to need no second reading; about the topic only if it was spoken of.
            spoken_of = call.run is None or f"({topic})" in request.prompt
            entailed = 18 if spoken_of or FILLER not in request.prompt else -9
            logits = [[9 * (place % 2), 0, entailed] for place in range(len(request.hypotheses))]
            return Reply(json.dumps([{"characters": 1, "logits": logits}]))
        if request.role == Role.EMBEDDER:
            return Reply("[1]")
        if request.role == Role.READER:
            return Reply("0", output_tokens=_SCORE)
        if request.role in SCALES:
            return Reply(f"{sum(SCALES[request.role]) / 2:g}", output_tokens=_SCORE)
        limit = request.max_tokens
        tokens = _UTTERANCE if request.from_stance else round(_OF_ITS_LIMIT * limit)
        sampled = call.run is None and request.from_stance
        ending = f"z {FILLER * (tokens - 5)}."
        text = f"({'' if sampled else topic}) {mark % 2**24:06x}{ending}"
        self._made_up[ending] = _Size(0, limit - tokens + 8, estimate_tokens(text))
        return Reply((request.example or "…").replace("…", text), output_tokens=tokens)
