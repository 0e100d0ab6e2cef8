"""The keys of a study file. `Settings` describes one run; `Design` multiplies it into many."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Discriminator,
    Field,
    SerializerFunctionWrapHandler,
    Tag,
    model_serializer,
    model_validator,
)

from swaylab.errors import suggest
from swaylab.files.cells import heading
from swaylab.study.model_schema import CONVERSING, ModelSettings
from swaylab.study.topics import Row, Topic, rows_of
from swaylab.study.values import (
    AgentId,
    AnyCase,
    Count,
    Finite,
    Positive,
    Price,
    Round,
    Share,
    Table,
    Weight,
    Words,
    check_probabilities,
    lowered,
    per_agent,
    view,
)

DEFAULT_KAPPA = 4.0
DEFAULT_OPINION = [0.1, 0.9]
RANKINGS = ("random", "similar", "opposed", "extreme", "popular")  # any other is a user's own
TRAIT_LIMITS = {"kappa": math.inf, "self_weight": 1, "bound": 1, "bias": 100}
TRAIT_LIMITS |= {"uptake": 100, "memory": math.inf}
MOST_ARGUMENTS = 1000
RUN_LIMIT = 100_000
IMPORTED = "imported"  # the lone group of an imported run
UNSTATED = {"for": "(for)", "against": "(against)"}  # its sides, unless they were given
TABLE = "the imported table"  # its judge, unless its texts were scored afresh

# The keys of a group that belong to its mind. Any other name is a user's own mind, which has none.
MIND_KEYS = {
    "belief": ("kappa",),
    "context": ("self_weight", "character"),
    "bounded": ("bound",),
    "biased": ("bias", "self_weight"),
    "arguments": ("uptake", "memory", "bias"),
}


class Link(Table):
    from_: Words = Field(alias="from")
    to: Words
    strength: float = Field(ge=-1, le=1)


Kind = Literal[
    "complete", "ring", "star", "erdos-renyi", "watts-strogatz", "barabasi-albert", "blocks"
]
# The keys that each kind of network reads, besides `shuffle`. None stands for a file.
NETWORK_KEYS = {
    "complete": ("kind", "weights", "connected"),
    "star": ("kind", "weights", "connected", "directed"),
    "ring": ("kind", "weights", "connected", "directed", "degree"),
    "barabasi-albert": ("kind", "weights", "connected", "directed", "degree"),
    "erdos-renyi": ("kind", "weights", "connected", "directed", "degree", "p"),
    "watts-strogatz": ("kind", "weights", "connected", "directed", "degree", "p"),
    "blocks": ("kind", "weights", "connected", "directed", "p", "p_between"),
    None: (
        *("file", "directed", "nodes", "format", "weighted", "reverse"),
        *("columns", "relation", "negative", "two_mode"),
    ),
}


Shuffle = bool | Literal["within-groups"]
Column = Annotated[int, Field(ge=1)] | Words  # by its position or its name


class EdgeColumns(Table):
    source: Column | None = None
    target: Column | None = None
    weight: Column | None = None
    relation: Words | None = None


def _as_list(value: Any) -> Any:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value])]


class NetworkSpec(Table):
    kind: Annotated[Kind, AnyCase] | None = None
    file: Words | None = None
    directed: bool | None = None
    p: Share | None = None
    p_between: Share | None = None
    degree: Weight | None = None
    weights: tuple[Weight, Weight] | None = None
    connected: bool = False
    shuffle: Shuffle | None = None  # None: see `study/defaults.py`
    nodes: Words | None = None
    format: Literal["edges", "matrix", "adjacency"] | None = None
    weighted: bool = True
    reverse: bool = False
    columns: EdgeColumns | None = None
    relation: Annotated[tuple[Words, ...], BeforeValidator(_as_list)] | None = None
    negative: Literal["drop", "absolute"] | None = None
    two_mode: Literal["first", "second", "both"] | None = None

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if (self.kind is None) == (self.file is None):
            raise ValueError("give either `kind` or `file`")
        if self.kind == "erdos-renyi" and (self.p is None) == (self.degree is None):
            raise ValueError("erdos-renyi needs either `p` or a mean `degree`")
        if self.kind == "blocks" and None in (self.p, self.p_between):
            raise ValueError("blocks needs `p` within a group and `p_between` groups")
        return self


def foreign_keys(mind: object) -> list[str]:
    """The keys of a group that belong only to other minds."""
    own = MIND_KEYS.get(str(lowered(mind)), ())
    return sorted({key for keys in MIND_KEYS.values() for key in keys} - set(own))


class Group(Table):
    count: Annotated[int, Field(ge=0, le=2**40)] | None = None
    opinion: Annotated[Any, per_agent(1, shares=True)] = DEFAULT_OPINION
    jitter: Share = 0.0
    kappa: Annotated[Any, per_agent(TRAIT_LIMITS["kappa"])] = DEFAULT_KAPPA
    persona: str = ""
    mind: Annotated[Words, AnyCase] = "belief"
    self_weight: Annotated[Any, per_agent(TRAIT_LIMITS["self_weight"], by_topic=False)] = None
    character: Annotated[Literal["self-confident", "open-minded"], AnyCase] | None = None
    generator: Words | None = None
    bound: Annotated[Any, per_agent(TRAIT_LIMITS["bound"])] = None
    bias: Annotated[Any, per_agent(TRAIT_LIMITS["bias"])] = None
    uptake: Annotated[Any, per_agent(TRAIT_LIMITS["uptake"])] = None
    memory: Annotated[Any, per_agent(TRAIT_LIMITS["memory"])] = None

    @model_validator(mode="before")
    @classmethod
    def _no_empty_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        optional = {name for name, field in cls.model_fields.items() if field.default is None}
        return {k: value for k, value in data.items() if value is not None or k not in optional}

    @model_validator(mode="after")
    def _suits_its_mind(self) -> Self:
        for key in sorted(self.model_fields_set.intersection(foreign_keys(self.mind))):
            owners = " or ".join(f'"{mind}"' for mind, keys in MIND_KEYS.items() if key in keys)
            own = " and ".join(MIND_KEYS.get(self.mind, ()))
            hint = f"has {own}" if own else f"is not built in. {suggest(self.mind, MIND_KEYS)}"
            raise ValueError(f'{key} is for mind = {owners}, not "{self.mind}", which {hint}')
        return self

    @model_serializer(mode="wrap")
    def _own_keys_only(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        foreign = foreign_keys(self.mind)
        return {key: value for key, value in dump(self).items() if key not in foreign}


class Survey(Table):
    """Agents from the rows of a table, or from the nodes of the network's file."""

    file: Words | None = None
    from_network: bool = False
    columns: dict[str, Words | dict[str, Words]] = {}  # by field; or by field, and then by topic
    scale: tuple[Finite, Finite] = (0, 1)
    answers: list[Words] = []  # a scale in words, from against to for
    missing: list[Finite | str] = []
    persona: Words | None = None
    keep: list[Words] = []  # further columns to store; "*" stands for all of them

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if (self.file is None) != self.from_network:
            raise ValueError("give either `file` or from_network = true")
        if self.scale[0] == self.scale[1]:
            raise ValueError("scale needs two different ends")
        if self.answers and self.scale != (0, 1):
            raise ValueError("give either scale or answers")
        if self.answers and len(set(map(heading, self.answers))) < max(2, len(self.answers)):
            raise ValueError("answers needs two or more, all different")
        if self.persona and "persona" in self.columns:
            raise ValueError("give either persona or columns.persona")
        return self


class BeliefSpec(Table):
    gamma: Share = 0.7
    weight: Annotated[Positive, Field(le=1e9)] = 1.0
    forgetting: Annotated[Literal["averaged", "utterance", "round"], AnyCase] = "averaged"
    topics_per_utterance: Count = 1


class ContextSpec(Table):
    weighted: bool | None = None  # None: only for agents who were given a weight or a character
    words: Annotated[int, Field(ge=5, le=10_000)] = 150


WHOM = ("group", "agents", "count", "share", "placement")


class Audience(Table):
    """Some of the agents; by default, everyone."""

    group: Words | None = None
    agents: list[AgentId] | None = None
    count: Annotated[int, Field(ge=0)] | None = None
    share: Share | None = None
    placement: Annotated[Literal["random", "central", "peripheral"], AnyCase] = "random"

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.count is not None and self.share is not None:
            raise ValueError("give either count or share")
        return self

    @property
    def whom(self) -> dict[str, Any]:
        return self.model_dump(include=set(WHOM))


class Intervention(Audience):
    kind: Annotated[
        Literal["broadcast", "commit", "release", "edges", "confidence", "debunk", "discredit"],
        AnyCase,
    ]
    from_round: Round = 0
    to_round: Round | None = None
    topic: Words | None = None
    # What it does.
    text: Words | None = None
    opinion: Annotated[Any, view()] = None
    weight: Annotated[Price, Field(le=1e9)] = 1.0
    kappa: Price | None = None
    bound: Share | None = None
    add: list[tuple[AgentId, AgentId]] = []
    cut: list[tuple[AgentId, AgentId]] = []
    cut_between: tuple[Words, Words] | None = None
    argument: Words | None = None
    sources: Words | None = None

    @model_validator(mode="before")
    @classmethod
    def _no_credit_unless_given(cls, data: Any) -> Any:
        discredits = isinstance(data, dict) and lowered(data.get("kind")) == "discredit"
        return {"weight": 0.0, **data} if discredits else data

    @model_validator(mode="after")
    def _enough(self) -> Self:
        needs_one_of, allows = {
            "broadcast": (("text", "opinion", "argument"), (*WHOM, "topic", "weight")),
            "commit": ((), (*WHOM, "topic", "opinion")),
            "release": (("kappa",), (*WHOM, "topic")),
            "edges": (("add", "cut", "cut_between"), ("weight",)),
            "confidence": (("bound",), WHOM),
            "debunk": (("argument",), WHOM),
            "discredit": (("sources",), (*WHOM, "weight")),
        }[self.kind]
        given = set(self.model_dump(exclude_defaults=True)) - {"kind", "from_round", "to_round"}
        if needs_one_of and not given & set(needs_one_of):
            raise ValueError(f"{self.kind} needs {' or '.join(needs_one_of)}")
        if stray := sorted(given - {*needs_one_of, *allows}):
            raise ValueError(f"{stray[0]} does not apply to {self.kind}")
        if self.kind == "discredit" and self.weight > 1:
            raise ValueError("weight is the share of trust that is left, from 0 to 1")
        if self.kind != "discredit" and not self.weight:
            raise ValueError("weight must be greater than 0")
        if self.to_round is not None and self.to_round < self.from_round:
            raise ValueError("to_round is before from_round")
        return self

    def active(self, round_: int) -> bool:
        return self.from_round <= round_ and (self.to_round is None or round_ <= self.to_round)


def _side(word: Any) -> Any:
    return lowered(word) if lowered(word) in ("for", "against") else word


class ArgumentSpec(Table):
    name: Words
    text: Words
    side: Annotated[Words, BeforeValidator(_side)]  # for, against, or an option
    topic: Words | None = None
    strength: Annotated[float, Field(gt=0, le=1)] = 1.0
    known_by: Audience | None = None


class Conversation(Table):
    redrafts: Annotated[int, Field(ge=0, le=20)] = 1
    repetition: Annotated[float, Field(ge=0, le=2)] = 1.0
    known: Annotated[int, Field(ge=0, le=MOST_ARGUMENTS)] = 2
    write_arguments: Annotated[int, Field(ge=1, le=50)] | None = None


class FeedSpec(Table):
    size: Annotated[int, Field(ge=1, le=10_000)] = 5
    ranking: Annotated[Words, AnyCase] = "random"
    strangers: Share = 0.0


class RewiringSpec(Table):
    bound: Share = 0.2
    rate: Share = 0.5
    follow: Annotated[Literal["random", "friend-of-friend", "similar"], AnyCase] = "random"


# Error messages leave out the tags.
Arguments = Annotated[
    Annotated[list[ArgumentSpec], Field(min_length=1), Tag("<list>")]
    | Annotated[Words, Tag("<file>")],
    Discriminator(lambda value: "<file>" if isinstance(value, str) else "<list>"),
]

Agents = Annotated[
    Annotated[Survey, Tag("<list>")] | Annotated[Words, Tag("<file>")],
    Discriminator(lambda value: "<file>" if isinstance(value, str) else "<list>"),
]


class Settings(ModelSettings):
    """Everything that decides one run, but for its seed."""

    rounds: Round = 20
    topics: Annotated[list[Topic], Field(min_length=1, max_length=100)]
    topic: Words | None = None
    links: list[Link] = []
    network: NetworkSpec
    groups: dict[str, Group] = {}
    agents: Agents | None = None
    belief: BeliefSpec = BeliefSpec()
    context: ContextSpec = ContextSpec()
    interventions: dict[str, Intervention] = {}
    conversation: Conversation | None = None
    arguments: Arguments | None = None
    feed: FeedSpec | None = None
    rewiring: RewiringSpec | None = None
    tolerance: Share = 1e-9  # by which a gap may pass a bound, so that rounding decides no tie

    @model_validator(mode="before")
    @classmethod
    def _conversing(cls, data: Any) -> Any:
        """Arguments imply a conversation, and a conversation has its own defaults."""
        if not isinstance(data, dict):
            return data
        if data.get("arguments") is not None and data.get("conversation") is None:
            data = data | {"conversation": {}}
        channel = data.get("channel", {})
        if data.get("conversation") is not None and isinstance(channel, dict):
            data = data | {"channel": CONVERSING | channel}
        return data

    @property
    def questions(self) -> list[Topic]:
        """The topics that agents hold in this run."""
        return [topic for topic in self.topics if self.topic in (None, topic.name)]

    @property
    def held(self) -> list[Row]:
        return rows_of(self.questions)

    @property
    def exposed(self) -> bool:
        """Whether who hears whom depends on what is said."""
        return bool(self.feed or (self.rewiring and self.rewiring.rate))

    @property
    def survey(self) -> Survey | None:
        return Survey(file=self.agents) if isinstance(self.agents, str) else self.agents

    @property
    def argued(self) -> bool:
        return bool(self.arguments or (self.conversation and self.conversation.write_arguments))

    @property
    def imported(self) -> bool:
        """Whether the run was made elsewhere, so that these keys did not produce it."""
        return list(self.groups) == [IMPORTED] and self.channel.judge is not None

    def seated(self, shuffle: Shuffle | None) -> Self:
        network = self.network.model_copy(update={"shuffle": shuffle})
        return self.model_copy(update={"network": network})

    def sides(self, control: str) -> list[Row]:
        """The held topics, as a run under this control words them."""
        return [topic.swapped() if control == "swapped" else topic for topic in self.held]


class Draw(Table):
    choices: Annotated[list[Any], Field(min_length=1)] | None = None
    range: list[tuple[Finite, Finite]] | None = None
    probabilities: list[float] | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        if isinstance(data, list):
            return {"choices": data}
        ends = data.get("range") if isinstance(data, dict) else None
        if isinstance(ends, list) and ends and not isinstance(ends[0], list | tuple):
            return {**data, "range": [ends]}
        return data

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if bool(self.choices) == bool(self.range):
            raise ValueError("give either choices or range")
        check_probabilities(self.probabilities, len(self.choices or self.range or ()))
        return self


class Controls(Table):
    isolated: bool = False
    swapped: bool = False


def _seed_list(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return list(value)
    count = str(value).removesuffix(".0")
    if not (count.isdecimal() and 1 <= int(count) <= RUN_LIMIT):
        raise ValueError(f"must be a count from 1 to {RUN_LIMIT:,}, or a list of seeds")
    return list(range(int(count)))


class Design(Table):
    """The keys that make many runs of one description, and those that only label them."""

    title: str = ""
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**40)]],
        BeforeValidator(_seed_list),
        Field(min_length=1),
    ] = [0]  # but see `study/defaults.py`
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    draw: dict[str, Draw] = {}
    draws: Annotated[int, Field(ge=1, le=RUN_LIMIT)] = 1  # `runs` under [draw]
    scenarios: dict[str, dict[str, Any]] = {}
    controls: Controls = Controls()
    small: dict[str, Any] = {}
    published: dict[str, list[str]] = {}
