"""The keys of a study file. `Settings` describes one run; `Design` multiplies it into many."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from swaylab.errors import suggest
from swaylab.io.cells import heading
from swaylab.spec.model_schema import CONVERSING, ChannelSpec, ModelSettings
from swaylab.spec.registry import (
    ANALYSES,
    EXPOSURES,
    INTERVENTIONS,
    MINDS,
    STORED,
    WORLDS,
    KindTable,
    Registry,
    completed,
    how_to_load,
)
from swaylab.spec.templates import OF_AN_AGENT, Question
from swaylab.spec.topics import Dimension, Topic, rows_of
from swaylab.spec.values import (
    ANY_NUMBER,
    AgentId,
    AnyCase,
    Count,
    Finite,
    KeyTable,
    Positive,
    RoundNumber,
    Share,
    Weight,
    Words,
    check_keys,
    check_probabilities,
    explained,
    lowered,
    per_agent,
    rarely_set,
    tables_within,
)

DEFAULT_KAPPA = 4.0
DEFAULT_OPINION = [0.1, 0.9]
MOST_ARGUMENTS = 1000
RUN_LIMIT = 100_000
# These keys are stored with a run's settings, but no study states them.
OF_IMPORTS = (
    *("world", "topicless", "imported", "signalled", "log", "tolerance", "early_ties"),
    *("briefing", "is_survey", "arms", "real_columns"),
)
RANDOM = "random"  # as `agents.assign`, this deals the respondents out to the conditions
UNSTATED = {"for": "(for)", "against": "(against)"}  # an import's sides, unless they were given


class Imported(StrEnum):
    """Imported says what an imported run took from its table: scores, or texts to score."""

    SCORES = "scores"
    TEXTS = "texts"  # which a model then scored


class Link(KeyTable):
    """A Link makes evidence on one topic also bear on another topic."""

    from_: Words = Field(alias="from")
    to: Words
    strength: float = Field(ge=-1, le=1)


NetworkKind = Literal[
    "complete", "ring", "star", "erdos-renyi", "watts-strogatz", "barabasi-albert", "blocks", "none"
]
# The keys that each kind of network reads, besides `shuffle`. None stands for a file.
NETWORK_KEYS = {
    "none": ("kind",),
    "complete": ("kind", "weights", "connected"),
    "star": ("kind", "weights", "connected", "directed"),
    "ring": ("kind", "weights", "connected", "directed", "degree"),
    "barabasi-albert": ("kind", "weights", "connected", "directed", "degree"),
    "erdos-renyi": ("kind", "weights", "connected", "directed", "degree", "p"),
    "watts-strogatz": ("kind", "weights", "connected", "directed", "degree", "p"),
    "blocks": ("kind", "weights", "connected", "directed", "p", "p_between"),
    None: (
        *("file", "directed", "nodes", "format", "weighted", "reverse"),
        *("columns", "relation", "negative", "two_mode", "encoding"),
    ),
}


Shuffle = bool | Literal["within-groups"]
Column = Annotated[int, Field(ge=1)] | Words  # by its position or its name


class EdgeColumns(KeyTable):
    """EdgeColumns name the columns of a network's file that hold each part of an edge."""

    source: Column | None = None
    target: Column | None = None
    weight: Column | None = None
    relation: Words | None = None


def _as_list(value: Any) -> Any:
    return [str(each) for each in (value if isinstance(value, list | tuple) else [value])]


class NetworkSpec(KeyTable):
    """A NetworkSpec describes a network to generate, or a file and how to read the file."""

    kind: Annotated[NetworkKind, AnyCase] | None = None
    file: Words | None = None
    directed: bool | None = None
    p: Share | None = None
    p_between: Share | None = None
    degree: Weight | None = None
    weights: tuple[Weight, Weight] | None = None
    connected: bool = False
    shuffle: Shuffle | None = None  # None: see `spec/resolve.py`
    nodes: Words | None = None
    format: Literal["edges", "matrix", "adjacency"] | None = None
    weighted: bool = True
    reverse: bool = False
    columns: EdgeColumns | None = None
    relation: Annotated[tuple[Words, ...], BeforeValidator(_as_list)] | None = None
    negative: Literal["drop", "absolute"] | None = None
    two_mode: Literal["first", "second", "both"] | None = None
    encoding: Words | None = None

    @model_validator(mode="after")
    def _enough(self) -> Self:
        if (self.kind is None) == (self.file is None):
            raise ValueError("give either `kind` or `file`")
        if self.kind == "erdos-renyi" and (self.p is None) == (self.degree is None):
            raise ValueError("erdos-renyi needs either `p` or a mean `degree`")
        if self.kind == "blocks" and None in (self.p, self.p_between):
            raise ValueError("blocks needs `p` within a group and `p_between` groups")
        return self


class Group(KindTable):
    """A Group is some agents who are alike. Further keys are parameters of their agent type."""

    registry = MINDS
    named_by = "mind"
    open_ended = True

    count: Annotated[int, Field(ge=0, le=2**40)] | None = None
    opinion: Annotated[Any, per_agent(*ANY_NUMBER, shares=True)] = DEFAULT_OPINION  # or None
    jitter: Share = 0.0
    persona: str = ""
    mind: Annotated[Words, AnyCase] = "belief"
    generator: Words | None = None
    conformity: Annotated[Any, per_agent(0, 1)] = 0.0
    confederate: bool | None = None  # None: see `spec/resolve.py`

    @model_validator(mode="before")
    @classmethod
    def _own_view(cls, data: Any) -> Any:
        """Give no default opinion to agents who can form a view themselves."""
        if not isinstance(data, dict) or data.get("opinion") is not None:
            return data
        forms = getattr(MINDS.get(str(lowered(data.get("mind")))), "forms_view", False)
        return data | {"opinion": None if forms else DEFAULT_OPINION}


class Survey(KeyTable):
    """A Survey takes agents from a table's rows, or from the nodes of the network's file."""

    file: Words | None = None
    from_network: bool = False
    columns: dict[str, Words | dict[str, Words]] = {}  # by field; or by field, and then by topic
    scale: tuple[Finite, Finite] = (0, 1)
    answers: list[Words] = []  # a scale in words, from against to for
    missing: Annotated[
        Annotated[list[Finite | str], Tag("<list>")]
        | Annotated[dict[str, Annotated[list[str], BeforeValidator(_as_list)]], Tag("<file>")],
        Discriminator(lambda value: "<file>" if isinstance(value, dict) else "<list>"),
    ] = []  # for the opinions; or by column
    persona: Words | None = None
    keep: list[Words] = []  # further columns to store; "*" stands for all of them
    encoding: Words | None = None
    weight: Words | None = rarely_set(None)
    assign: Words | None = rarely_set(None)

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


class Arms(KeyTable):
    """Arms are the conditions among which a survey's respondents are divided."""

    names: list[list[str]]  # for each condition, the texts that name it
    own: int  # the position of this run's condition


class BeliefSpec(KeyTable):
    """A BeliefSpec says how all belief agents weigh and forget evidence."""

    gamma: Share = 0.7
    weight: Annotated[Positive, Field(le=1e9)] = 1.0
    forgetting: Annotated[Literal["averaged", "utterance", "round"], AnyCase] = "averaged"
    topics_per_utterance: Count = 1


class ContextSpec(KeyTable):
    """A ContextSpec says how all LLM agents are prompted."""

    weighted: bool | None = None  # None: only for agents who were given a weight or a character
    words: Annotated[int, Field(ge=0, le=10_000)] = 150  # 0 asks for an answer alone
    names: bool = True  # whether a message is shown with its speaker's name
    shuffle: bool = True  # whether messages, options and choices come in a random order


WHOM = ("group", "agents", "count", "share", "placement")


class Audience(KeyTable):
    """An Audience selects some of the agents, and by default all of them."""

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
        """Return only the keys that select agents."""
        return self.model_dump(include=set(WHOM))


class InterventionSpec(KindTable, Audience):
    """An InterventionSpec says when an intervention holds, and for which agents.

    Further keys are the parameters of the intervention's kind.
    """

    model_config = ConfigDict(extra="allow")
    registry = INTERVENTIONS

    kind: Annotated[Words, AnyCase]
    from_round: RoundNumber = 0
    to_round: RoundNumber | None = None
    topic: Words | None = None

    @model_validator(mode="after")
    def _applies(self) -> Self:
        for key in getattr(INTERVENTIONS.get(self.kind), "refuses", ()):
            if getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"{key} does not apply to {self.kind}")
        if self.to_round is not None and self.to_round < self.from_round:
            raise ValueError("to_round is before from_round")
        return self

    def active(self, round_: int) -> bool:
        """Return whether the intervention holds in a round."""
        return self.from_round <= round_ and (self.to_round is None or round_ <= self.to_round)


def _side(word: Any) -> Any:
    return lowered(word) if lowered(word) in ("for", "against") else word


class ArgumentSpec(KeyTable):
    """An ArgumentSpec is a reason that agents can know and pass on."""

    name: Words
    text: Words
    side: Annotated[Words, BeforeValidator(_side)]  # for, against, or an option
    topic: Words | None = None
    strength: Annotated[float, Field(gt=0, le=1)] = 1.0
    known_by: Audience | None = None


class Conversation(KeyTable):
    """A Conversation says how agents answer one another."""

    redrafts: Annotated[int, Field(ge=0, le=20)] = 1
    repetition: Annotated[float, Field(ge=0, le=2)] = 1.0
    known: Annotated[int, Field(ge=0, le=MOST_ARGUMENTS)] = 2
    write_arguments: Annotated[int, Field(ge=1, le=50)] | None = None


# Each of these is given in the study, or as a file's name. Error messages leave out the tags.
_FileName = Annotated[Words, Tag("<file>")]
_BY_TYPE = Discriminator(lambda value: "<file>" if isinstance(value, str) else "<list>")
_Arguments = Annotated[list[ArgumentSpec], Field(min_length=1), Tag("<list>")]
GivenArguments = Annotated[_Arguments | _FileName, _BY_TYPE]
GivenAgents = Annotated[Annotated[Survey, Tag("<list>")] | _FileName, _BY_TYPE]


def unknown_key(key: str, value: object, known: Iterable[str]) -> str:
    """Return the error message for an unknown top-level key.

    Args:
        key: The unknown key.
        value: The key's value. A table may belong to a user's exposure that is not loaded.
        known: The keys from which to suggest the nearest.
    """
    near = suggest(key, [*(each for each in known if each not in OF_IMPORTS), *EXPOSURES, *WORLDS])
    return f"unknown key {key!r}. {near}" + (f" {how_to_load()}" if isinstance(value, dict) else "")


def _by_kind(
    registry: Registry, tables: dict[str, Any], stored: bool, *within: str
) -> dict[str, Any]:
    """Return tables that are named after their kinds, each checked and with its defaults."""
    filled = {}
    for name, table in tables.items():
        if stored and not registry.built_in(name):
            filled[name] = table
            continue
        if name not in registry:
            raise ValueError(registry.absent(name))
        if not isinstance(table, dict):
            raise ValueError(f"{name}: must be a table of keys")
        try:
            filled[name] = completed(registry[name].Params, table)
        except ValidationError as failure:
            raise ValueError(explained(failure, *within, name)) from None
    return filled


def _world_among(tables: dict[str, Any], stored: str | None) -> str | None:
    """Return the name of the table that is a world. A folder has `stored` the name of its own."""
    names = [name for name in tables if name in WORLDS or name == stored]
    if len(names) > 1:
        raise ValueError(f"{names[1]}: a study has at most one world, and this has [{names[0]}]")
    return next(iter(names), None)


def _describes_survey(keys: dict[str, Any]) -> bool:
    """Return whether a study's unchecked keys ask for a survey, whose result is its answers."""
    questions = tables_within(keys.get("questions"))
    table = keys["agents"] if isinstance(keys.get("agents"), dict) else {}
    stated = table.get("weight") or table.get("assign") or any(q.get("human") for q in questions)
    silent = keys.get("rounds") == 0 and not keys.get("network")
    return bool(stated or (questions and (silent or not keys.get("topics"))))


def _as_survey(keys: dict[str, Any], exposed: bool) -> dict[str, Any]:
    """Return a survey's keys with its defaults: LLM agents, and no talk unless they can hear."""
    keys = {"network": {"kind": "none"}} | keys | {"is_survey": True}
    if keys["network"] == {"kind": "none"} and not (exposed or keys.get("interventions")):
        keys.setdefault("rounds", 0)
    if not keys.get("topics"):
        keys |= {"topics": [{"name": "survey", **UNSTATED}], "topicless": True}
    groups = keys.get("groups")
    if groups and len(tables_within(groups)) == len(groups):
        keys["groups"] = {name: {"mind": "context"} | group for name, group in groups.items()}
    return keys


def _ties_once_differed(stored: dict[str, Any]) -> bool:
    """Return whether stored settings cut ties beside meetings, or rewire surveyed agents."""
    acts = (stored.get("interventions") or {}).values()
    cuts = any(
        act.get("cut") or act.get("cut_between") or not INTERVENTIONS.built_in(lowered(act["kind"]))
        for act in acts
    )
    surveyed = any(question.get("opinion") for question in (stored.get("questions") or {}).values())
    meets, rewires = (stored.get(name) is not None for name in ("meetings", "rewiring"))
    return (meets and cuts) or (rewires and surveyed)


class Briefing(KeyTable):
    """A Briefing holds what a run's task tells agents besides the question and its options."""

    shared: list[str] = []  # the facts that every agent gets
    hidden: list[str] = []  # the facts of which each goes to one agent
    team: str | None = None  # the group that has one agent for each hidden fact, if there is one
    columns: dict[str, str] = {}  # the text of each column that a prompt names as {task.COLUMN}

    @property
    def has_facts(self) -> bool:
        """Return whether any agent is given a fact."""
        return bool(self.shared or self.hidden)


class Settings(ModelSettings):
    """Settings decide one run, except for its seed. Each exposure has a table of its own."""

    model_config = ConfigDict(extra="allow")

    rounds: RoundNumber = 20
    until: Annotated[Literal["unanimous"], AnyCase] | None = rarely_set(None)
    topics: Annotated[list[Topic], Field(min_length=1, max_length=100)]
    topic: Words | None = None
    links: list[Link] = []
    network: NetworkSpec
    groups: dict[str, Group] = {}
    agents: GivenAgents | None = None
    belief: BeliefSpec = BeliefSpec()
    context: ContextSpec = ContextSpec()
    interventions: dict[str, InterventionSpec] = {}
    questions: dict[str, Question] = {}
    conversation: Conversation | None = None
    arguments: GivenArguments | None = None
    analyses: dict[str, dict[str, Any]] = {}  # each analysis's parameters, by name
    briefing: Briefing | None = rarely_set(None)
    # The name of the world's table, which a folder needs to open without a user's own world.
    world: str | None = rarely_set(None)
    # Whether the study has no topic, so that `topics` holds only a stand-in.
    topicless: bool = rarely_set(False)
    # Whether the study's result is its answers to its questions, estimated over respondents.
    is_survey: bool = rarely_set(False)
    arms: Arms | None = rarely_set(None)
    # The columns that hold real people's answers, in any condition of the survey.
    real_columns: list[str] = rarely_set([])
    # How far a gap may pass a bound, so that rounding decides no tie. Older folders stored 0.
    tolerance: Share = 1e-9
    # True in a stored run from before cut ties held in meetings, and before rewiring went by what
    # surveyed agents said. Such a run is replayed as it was played.
    early_ties: bool = False
    imported: Imported | None = None  # no study states this: such a run was made elsewhere
    # Whether an imported table says what each agent was shown, whatever the network.
    signalled: bool = rarely_set(False)
    # The framework whose saved conversation this run is, such as "AutoGen".
    log: str | None = rarely_set(None)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        own = {key: value for key, value in data.items() if key in cls.model_fields}
        tables = {key: table for key, table in data.items() if key not in own and table is not None}
        check_keys(cls, own)
        stored = info.context == STORED
        for key in tables:
            if key not in EXPOSURES and key not in WORLDS and not stored:
                raise ValueError(unknown_key(key, tables[key], cls.model_fields))
        if own.get("early_ties", stored):  # a folder's default, which only some of its runs need
            own["early_ties"] = _ties_once_differed(data)
        if isinstance(own.get("analyses"), dict):
            own["analyses"] = _by_kind(ANALYSES, own["analyses"], stored, "analyses")
        world = _world_among(tables, own.get("world") if stored else None)
        own["world"] = world
        if world or "meetings" in tables:
            own["network"] = own.get("network") or {"kind": "none"}
        if world:
            own |= _by_kind(WORLDS, {world: tables.pop(world)}, stored)
            if not own.get("topics"):
                own |= {"topics": [{"name": world, **UNSTATED}], "topicless": True}
        elif not stored and _describes_survey(own):
            own = _as_survey(own, exposed=bool(tables))
        return own | _by_kind(EXPOSURES, tables, stored)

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
    def discussed(self) -> list[Topic]:
        """Return the topics on which agents hold opinions in this run."""
        return [topic for topic in self.topics if self.topic in (None, topic.name)]

    @property
    def graded(self) -> bool:
        """Return whether every topic of this run has a right answer."""
        return all(topic.truth is not None for topic in self.discussed)

    @property
    def held(self) -> list[Dimension]:
        """Return a row for each two-sided topic or estimate, and for each option of a topic."""
        return rows_of(self.discussed)

    @property
    def exposed(self) -> bool:
        """Return whether an exposure decides who is heard, and not the network alone."""
        return any(
            name not in EXPOSURES or EXPOSURES[name].in_force(table)
            for name, table in self.exposures.items()
        )

    @property
    def exposures(self) -> dict[str, dict[str, Any]]:
        """Return each exposure's parameters, by the exposure's name."""
        return {name: table for name, table in self.tables.items() if name != self.world}

    @property
    def tables(self) -> dict[str, dict[str, Any]]:
        """Return the parameters of the world and of each exposure, by the kind's name."""
        return dict(sorted((self.model_extra or {}).items()))

    @property
    def networked(self) -> bool:
        """Return whether the study has a network. Without one, agents hear only whom they meet."""
        return self.network.kind != "none"

    def at_random(self) -> Self:
        """Return the settings of the random control, which calls no model."""
        return self.model_copy(update={"channel": ChannelSpec(kind="exact"), "questions": {}})

    @property
    def survey(self) -> Survey | None:
        """Return how the agents' table is read, or None if the agents come from groups."""
        return Survey(file=self.agents) if isinstance(self.agents, str) else self.agents

    @property
    def argued(self) -> bool:
        """Return whether the run has arguments, either listed or to be written."""
        return bool(self.arguments or (self.conversation and self.conversation.write_arguments))

    def prompts_of(self, group: str) -> dict[str, tuple[str, str]]:
        """Return the key and text of each prompt that the study gives a group, by role."""
        own = getattr(self.groups.get(group), "prompts", None) or {}
        shared = {role: (f"prompts.{role}", text) for role, text in self.prompts.items()}
        given = shared | {role: (f"groups.{group}.prompts.{role}", own[role]) for role in own}
        return {role: given[role] for role in OF_AN_AGENT if role in given}

    def seated(self, shuffle: Shuffle | None) -> Self:
        """Return a copy of these settings with another `network.shuffle`."""
        network = self.network.model_copy(update={"shuffle": shuffle})
        return self.model_copy(update={"network": network})

    def sides(self, control: str) -> list[Dimension]:
        """Return the rows of `held`, with their sides exchanged under the swapped control."""
        return [topic.swapped() if control == "swapped" else topic for topic in self.held]


class Draw(KeyTable):
    """A Draw says how one key's value is drawn for each run."""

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


class Controls(KeyTable):
    """Controls say which paired control runs are added."""

    isolated: bool = False
    swapped: bool = False
    informed: bool = False
    random: bool | None = None  # None: only in a world


def _seed_list(value: Any) -> Any:
    if isinstance(value, list | tuple | range):
        return list(value)
    count = str(value).removesuffix(".0")
    if not (count.isdecimal() and 1 <= int(count) <= RUN_LIMIT):
        raise ValueError(f"must be a count from 1 to {RUN_LIMIT:,}, or a list of seeds")
    return list(range(int(count)))


class TaskColumns(KeyTable):
    """TaskColumns name the columns of a task file that hold each part of a task."""

    question: Words | None = None
    truth: Words | None = None
    options: Annotated[list[Words], BeforeValidator(_as_list)] | None = None  # a list, or one each
    id: Words | None = None
    passage: str | None = None  # shown before the question; "" for none


class Tasks(KeyTable):
    """Tasks are a file of questions with right answers. Each is the topic of its own runs."""

    file: Words
    columns: TaskColumns = TaskColumns()
    shared: Words | None = None  # a column of facts that every agent gets
    deal: Words | None = None  # a column of facts of which each goes to one agent
    count: Count | None = None  # a seeded sample
    truth_as: Literal["text", "letter", "index", "position"] | None = None  # how it is named
    encoding: Words | None = None

    @model_validator(mode="before")
    @classmethod
    def _shorthand(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str) else data


class Design(KeyTable):
    """A Design holds the keys that turn one description into many runs, or label them."""

    title: str = ""
    seeds: Annotated[
        list[Annotated[int, Field(ge=0, lt=2**40)]],
        BeforeValidator(_seed_list),
        Field(min_length=1),
    ] = [0]  # but see `spec/resolve.py`
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    robustness: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    tasks: Tasks | None = None
    outcome: Words | None = None
    draw: dict[str, Draw] = {}
    draws: Annotated[int, Field(ge=1, le=RUN_LIMIT)] = 1  # `runs` under [draw]
    scenarios: dict[str, dict[str, Any]] = {}
    controls: Controls = Controls()
    small: dict[str, Any] = {}
    published: dict[str, list[str]] = {}
