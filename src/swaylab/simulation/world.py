"""The state of one run, and the conditions that hold in each of its rounds."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from swaylab.channel.correction import carried
from swaylab.channel.replies import Status
from swaylab.dynamics import chance, kernel
from swaylab.dynamics.arrays import Flags, Floats, Ints, Matrix
from swaylab.dynamics.belief import Beliefs, Rule
from swaylab.networks.network import Network
from swaylab.simulation import interventions
from swaylab.store.records import Phase, Round, Run
from swaylab.study.schema import BeliefSpec, Intervention, Link, Settings, Topic


def rule_of(spec: BeliefSpec, topics: list[Topic], links: list[Link]) -> Rule:
    names = [topic.name for topic in topics]
    strengths = np.zeros((len(names), len(names)))
    for link in links:
        if link.from_ in names and link.to in names:
            strengths[names.index(link.from_), names.index(link.to)] = link.strength
    return Rule(spec.gamma, spec.weight, spec.forgetting == "round", strengths)


def topics_of(settings: Settings, control: str) -> list[Topic]:
    return [topic.swapped() if control == "swapped" else topic for topic in settings.held]


def broadcasters(run: Run) -> list[str]:
    acts = [item for phase in run.phases for item in phase.settings.interventions.items()]
    return list(dict.fromkeys(name for name, act in acts if act.kind == "broadcast"))


@dataclass(eq=False)
class Stage:
    """What holds from one change of phase or intervention to the next."""

    phase: Phase
    acts: dict[str, Intervention]
    topics: list[Topic]
    rule: Rule
    network: Network  # among agents, then broadcasters
    hearing: kernel.Hearing
    self_weight: Floats  # 0 for all but context agents
    committed: Flags  # (topics, speakers): held still by an intervention
    on_air: Flags  # (topics, speakers): who speaks
    bounds: Floats | None
    scripts: dict[int, Intervention]  # the broadcasters that have a text, by position

    @property
    def settings(self) -> Settings:
        return self.phase.settings

    @cached_property
    def neighbours(self) -> Matrix:
        """W with no weight on oneself."""
        return self.network.trust()


def missing(record: Round, context: Flags) -> Flags:
    """Utterances that never came or could not be read, and messages that could not be judged."""
    status = record.statuses()
    return (status >= Status.REFUSED) | ((status == Status.OK) & context & np.isnan(record.opinion))


class World:
    def __init__(self, run: Run) -> None:
        self.run = run
        agents = run.phases[0].agents
        self.size = agents.size
        self.broadcasters = broadcasters(run)
        self.width = self.size + len(self.broadcasters)
        self.context = self.widen(agents.having("mind", "context"), False)
        self.beliefs = Beliefs.starting(
            self.widen(agents.prior, np.nan), self.widen(agents.kappa, np.inf)
        )
        self.anchored = self.beliefs.kappa.copy()  # the κ under which each belief was formed
        shape = self.beliefs.prior.shape
        self.since = np.zeros(shape, np.int32)  # the round in which each view was last set
        self.carry = np.zeros(shape)
        self.messages: list[dict[int, str]] = [{} for _ in range(shape[0])]  # context agents' last
        self.previous: tuple[Round, Network] | None = None  # what was last said, and to whom
        self.stage: Stage = None  # type: ignore[assignment]
        self._round = 0
        self.begin(0)

    def widen(self, array: np.ndarray, fill: float) -> np.ndarray:
        """Make room for the broadcasters."""
        if array.shape[-1] == self.width:
            return array
        room = np.full((*array.shape[:-1], self.width - array.shape[-1]), fill, array.dtype)
        return np.concatenate([array, room], axis=-1)

    def begin(self, round_: int) -> Stage:
        """Apply what starts or ends in this round."""
        self._round = round_
        phase = next(phase for phase in self.run.phases[::-1] if phase.start <= round_)
        acts = {name: a for name, a in phase.settings.interventions.items() if a.active(round_)}
        if self.run.control == "isolated":
            acts = {name: a for name, a in acts.items() if a.kind not in ("broadcast", "edges")}
        if self.stage is None or self.stage.phase is not phase or self.stage.acts != acts:
            self.stage = self._restage(phase, acts)
        return self.stage

    def _restage(self, phase: Phase, acts: dict[str, Intervention]) -> Stage:
        topics = topics_of(phase.settings, self.run.control)
        kappa = self.widen(phase.agents.kappa, np.inf).copy()
        committed, on_air = np.zeros(kappa.shape, bool), np.zeros(kappa.shape, bool)
        on_air[:, : self.size] = True
        bounds, audiences = None, {}
        scripts: dict[int, Intervention] = {}
        for name, act in sorted(acts.items(), key=lambda item: item[1].from_round):
            whom = interventions.chosen(name, act, phase, self.run.seed)
            rows = np.array([act.topic in (None, topic.name) for topic in topics])
            touched = np.outer(rows, np.isin(np.arange(self.width), whom))
            if act.kind == "commit":
                committed |= touched
                starting = self.stage is None or self.stage.acts.get(name) != act
                if starting and act.opinion is not None:
                    self._set_view(touched, act.opinion)
            elif act.kind == "release":
                kappa[touched & (committed | np.isinf(kappa)) & ~self.context] = act.kappa
                committed &= ~touched
            elif act.kind == "confidence":
                bounds = np.ones(self.width) if bounds is None else bounds
                bounds[whom] = act.bound
            elif act.kind == "broadcast":
                speaker = self.size + self.broadcasters.index(name)
                on_air[rows, speaker], audiences[speaker] = True, (whom, act.weight)
                view = np.nan if act.opinion is None else act.opinion
                self.beliefs.prior[:, speaker] = self.beliefs.opinion[:, speaker] = view
                scripts |= {speaker: act} if act.text else {}
        kappa[committed] = np.inf
        # Under a new κ, a belief starts afresh from where it stands, so that it does not jump.
        changed = np.isfinite(kappa) & (kappa != self.anchored)
        self._set_view(changed, self.beliefs.opinion[changed])
        self.anchored[changed], self.beliefs.kappa[:] = kappa[changed], kappa
        network = interventions.rewired(phase, {n: a for n, a in acts.items() if a.kind == "edges"})
        return Stage(
            phase,
            acts,
            topics,
            rule_of(phase.settings.belief, topics, phase.settings.links),
            *interventions.with_broadcasters(network, self.width, audiences),
            np.nan_to_num(self.widen(phase.agents.self_weight, 0)),
            committed,
            on_air,
            bounds,
            scripts,
        )

    def _set_view(self, where: Flags, opinion: Floats | float) -> None:
        self.beliefs.prior[where] = self.beliefs.opinion[where] = opinion
        self.beliefs.total[where] = self.beliefs.count[where] = self.carry[where] = 0
        self.since[where] = self._round

    def take_in(self, record: Round) -> None:
        """Note what was said: context agents' opinions and messages, and speakers' errors."""
        channel, self.previous = self.stage.settings.channel, (record, self.stage.network)
        if (
            channel.correction == "feedback"
            and record.stance is not None
            and record.evidence is not None
        ):
            heard = np.where(record.stance >= 0, record.evidence, np.nan)
            self.carry = carried(self.beliefs.opinion, self.carry, heard)
        if record.texts is not None and self.context.any():
            self.beliefs.opinion[:, self.context] = record.opinion[:, self.context]
            spoke = (record.statuses() == Status.OK) & self.context
            for topic, agent in zip(*np.nonzero(spoke), strict=True):
                self.messages[topic][int(agent)] = record.texts[topic][agent] or ""

    def listen(self, evidence: Floats) -> None:
        stage = self.stage
        if stage.settings.channel.kind == "exact" and self.context.any():
            self.average(evidence)
        if np.isfinite(self.beliefs.kappa).any():
            kernel.listen(
                self.beliefs, stage.rule, stage.hearing, evidence, self._order(), stage.bounds
            )

    def steps(self, evidence: Floats, listeners: Ints) -> Floats:
        """Let only some listeners update, and give their steps."""
        stage = self.stage
        return kernel.listen_logged(
            self.beliefs,
            stage.rule,
            stage.hearing,
            evidence,
            self._order(),
            stage.bounds,
            listeners,
        )

    def _order(self) -> np.uint64:
        return chance.stream(self.run.seed, "order", self._round)

    def average(self, evidence: Floats) -> None:
        """DeGroot's step, for context agents."""
        stage = self.stage
        for opinion, said, held in zip(
            self.beliefs.opinion, evidence, stage.committed, strict=True
        ):
            trust = stage.neighbours
            if stage.bounds is None:
                heard, share = trust @ np.nan_to_num(said), trust @ np.isfinite(said).astype(float)
            else:
                edges = trust.tocoo()
                near = np.abs(said[edges.col] - opinion[edges.row]) <= stage.bounds[edges.row]
                rows, weights = edges.row[near], edges.data[near]
                heard = np.bincount(rows, weights * said[edges.col[near]], self.width)
                share = np.bincount(rows, weights, self.width)
            moves = self.context & ~held & (share > 0)
            pull = heard[moves] / share[moves] - opinion[moves]
            opinion[moves] += (1 - stage.self_weight[moves]) * pull
