"""All that is checked, counted and told to the user before a run is played."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from swaylab.errors import InputError
from swaylab.io.cells import heading
from swaylab.llm.local.processor import free_memory
from swaylab.llm.speech.correction import Sampled
from swaylab.numerics.network import WRITTEN_OUT_UP_TO
from swaylab.runner.counter import CallCounter, Demands
from swaylab.runner.counting import Counted, RunCounter
from swaylab.runner.model_set import ModelSet
from swaylab.runner.store.journal import Entry
from swaylab.sim.active import idle_interventions, idle_warnings
from swaylab.sim.agents.interview import check_respondents, prompts_describe_agents
from swaylab.sim.briefing import check_briefing
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.effects import Bound
from swaylab.sim.exposures.base import exposures_of, most_heard
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.interventions.scene import effects_of
from swaylab.sim.loop import Code
from swaylab.sim.minds.numeric import mind_named, require_minds
from swaylab.sim.population.builder import RANDOM_KINDS, Builder, mean_degree
from swaylab.sim.population.survey import slots
from swaylab.sim.records import Phase, Run
from swaylab.sim.schedule import Schedule
from swaylab.sim.worlds.base import world_of
from swaylab.spec.checks import agents_templates
from swaylab.spec.registry import MINDS
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import RunSpec
from swaylab.spec.templates import attributes_in, names_in


class PeoplesWords(NamedTuple):
    """PeoplesWords names a file of people's answers, and the columns that a job takes from it."""

    file: str
    columns: Sequence[str] | None = None  # those in a survey's personas; None for texts to be read
    opinions: bool = True  # whether each row's opinion is sent too


def disclosures(
    every: Iterable[PeoplesWords], demands: Demands, model_set: ModelSet, remote: bool
) -> list[str]:
    """Return the notices for each file: one for models that speak, and one for models that read.

    Args:
        every: The files of people's answers that the job uses.
        demands: The calls that the job will make, by role and model.
        model_set: The job's models, which tells which of them run in this process.
        remote: Whether the job runs on a cluster, where even local models are on other machines.
    """

    def outside(speaking: bool) -> str:
        models = dict.fromkeys(
            model
            for role, model in demands
            if role.speaks == speaking
            if model not in model_set.own
            and (remote or not model_set.card(model).provider.embedded)
        )
        return " and ".join(models) + (", on the cluster," if models and remote else "")

    speakers = outside(True)
    readers = outside(False)
    lines = []
    for file, columns, opinions in every:
        named = f"these columns: {', '.join(columns)}" if columns else ""
        sent = ", and ".join(filter(None, ["its opinion as a stance" * opinions, named]))
        if speakers and sent:
            lines.append(
                f"Of each row of {file}, {speakers} will be sent {sent}. No other column is sent."
            )
        if readers and columns is None:
            lines.append(f"{readers} will be sent the texts in {file}.")
        elif readers:
            lines.append(
                f"{readers} will be sent what is said for each row of {file}"
                f"{named and f', which may repeat {named}'}."
            )
    return list(dict.fromkeys(lines))


def of_survey(phase: Phase) -> list[PeoplesWords]:
    """Return the survey's columns that reach a prompt, or nothing if agents come from no table."""
    _, settings, _, agents = phase
    survey = settings.survey
    if survey is None:
        return []
    columns = slots(survey.persona or "")
    described = {group.persona for group in settings.groups.values()} | {""}
    if not columns and any(kind["persona"] not in described for kind in agents.kinds):
        columns = [str(survey.columns.get("persona", "persona"))]
    templates = [template for _, template in agents_templates(settings)]
    named = ["name"] * (
        settings.context.names or bool({"name", "partner"} & set(names_in(*templates)))
    )
    prompted = set(map(heading, [*attributes_in(*templates), *named]))
    if prompts_describe_agents(phase):
        columns += [title for title in agents.attributes if heading(title) in prompted]
    if any("openings" in kind for kind in agents.kinds):
        columns.append("opening")
    columns = list(dict.fromkeys(columns))
    file = Path(survey.file or settings.network.file or "").name
    return [PeoplesWords(file, tuple(columns), opinions=not settings.topicless)]


class Preflight:
    """A Preflight checks each run in advance, and gathers what the user must be told first.

    Args:
        model_set: The study's models.
        saved: The profile and calibration files that the study names.
        code: The user's own kinds. By default, every kind that is registered.
        counter: Counts the runs' calls. By default, a new counter.
    """

    def __init__(
        self,
        model_set: ModelSet,
        saved: ChannelFiles,
        code: Code | None = None,
        counter: CallCounter | None = None,
    ) -> None:
        self.model_set = model_set
        self.saved = saved
        self.code = code or Code.registered()
        self.counter = counter or CallCounter(model_set.job)
        self._run_counter = RunCounter(self.counter, saved, self.code)
        self._uncounted: dict[int, list[Counted]] = defaultdict(list)  # by seed
        self.networks: dict[str, str] = {}  # a line about each network, as first built
        self.words: dict[PeoplesWords, None] = {}  # people's words that models will be sent
        self.rounds = 0  # the most rounds that any run has left
        self.new_forks: list[Run] = []  # forked runs that have not played a round of their own
        self._idle: list[dict[str, str]] = []

    def expect(self, run: Run, played: int = 0, sampled: Sampled | None = None) -> None:
        """Raise now any error that would stop a run midway, and note the run for `count`.

        Args:
            run: The run to check.
            played: How many of the run's rounds are stored already.
            sampled: The audit or pool that a resumed run already has.
        """
        phase = run.phases[-1]
        settings = phase.settings
        require_minds(phase.agents.minds, self.code.minds)
        for exposure in exposures_of(settings).values():
            exposure.check(run, self.code.rankings)
        if world := world_of(settings):
            world.check(run, self.code.rankings)
        _check_topics(phase)
        check_respondents(phase)
        check_briefing(phase)
        for name in phase.agents.minds if run.phases[1:] else ():  # a fork may keep built agents
            mind_named(name).check(settings, phase.agents, phase.agents.having("mind", name))
        _check_channel(phase, run.seed)
        channel_of(settings.channel).check(settings, run.control, self.saved)
        schedule = Schedule(run)
        starts = {max(act.from_round, phase.start) for act in settings.interventions.values()}
        for round_ in sorted(starts):
            schedule.at(round_)
        if run.control != "isolated":
            self._idle.append(idle_interventions(run))
            self._describe(phase)
        if channel_of(settings.channel).uses_models():
            self.words |= dict.fromkeys(of_survey(phase))
        if len(run.phases) > 1 and not played:
            self.new_forks.append(run)
        start = max(phase.start, played - 1)
        self.rounds = max(self.rounds, settings.rounds - start)
        if channel_of(settings.channel).speaks_each_round():
            self._uncounted[run.seed].append(Counted(run, start, sampled))
        else:  # such a run shares no calls of its own, and may be too large to keep
            self._run_counter.count([Counted(run, start, sampled)])

    def share_with(self, entry: Entry, load: Callable[[Entry], Run]) -> None:
        """Note a stored run. If it has finished, the runs of its seed may reuse its calls."""
        live = channel_of(entry.settings.channel).speaks_each_round()
        if entry.status == "done" and live and entry.stream_seed in self._uncounted:
            finished = Counted(load(entry), entry.settings.rounds + 1)
            self._uncounted[entry.stream_seed].append(finished)

    def count(self) -> Demands:
        """Count the remaining calls of the runs that are expected, and return all demands."""
        for seed in list(self._uncounted):
            self._run_counter.count(self._uncounted.pop(seed))
        return self.counter.demands

    @property
    def warnings(self) -> list[str]:
        """Return a warning for each intervention that has no effect in some of the runs."""
        return idle_warnings(self._idle, "runs checked")

    def _describe(self, phase: Phase) -> None:
        spec = phase.settings.network
        name = spec.file or spec.kind or ""
        if not phase.settings.networked:
            self.networks |= {name: " ".join(phase.agents.notes)} if phase.agents.notes else {}
        elif name not in self.networks:
            title = f"{name} (first draw)" if spec.kind in RANDOM_KINDS else name
            line = [f"Network {title}: {phase.network.summary}", *phase.agents.notes]
            self.networks[name] = " ".join(line)


def _check_topics(phase: Phase) -> None:
    """Refuse agent types that cannot hold an opinion in the form that a topic has."""
    for topic in phase.settings.discussed:
        form = topic.form
        for name in phase.agents.minds:
            if type(form) not in mind_named(name).forms:
                needed = "with two sides" if form.bounded else "with opinions from 0 to 1"
                able = (f'"{each}"' for each, mind in MINDS.items() if type(form) in mind.forms)
                raise InputError(
                    f"{name} agents need a topic {needed}, "
                    f"and {topic.name} {form.phrase}. Use mind = {' or '.join(able)}."
                )
        if not form.bounded:
            _check_estimate(phase, topic.name)


def _check_estimate(phase: Phase, name: str) -> None:
    """Refuse the features that need evidence from 0 to 1, which an estimate does not have."""
    settings = phase.settings
    exposures = exposures_of(settings).items()
    spoken = channel_of(settings.channel).uses_models()
    unfit = {
        "a conversation": settings.conversation,
        **{f"[{key}]": each.built_in() and each.selects_by_content() for key, each in exposures},
        **{
            f"interventions.{key}, which has no text,": spoken and not message.text
            for key, message in phase.messages.items()
        },
    }
    for what, used in unfit.items():
        if used:
            raise InputError(f"{what} needs opinions from 0 to 1, and {name} is an estimate.")


def _check_channel(phase: Phase, seed: int) -> None:
    """Refuse a channel that cannot serve the run's agents or interventions."""
    settings = phase.settings
    channel = channel_of(settings.channel)
    name = settings.channel.kind
    llm_minds = " and ".join(mind for mind in phase.agents.minds if mind_named(mind).is_llm())
    if llm_minds and not (channel.speaks_each_round() or channel.passes_numbers_unchanged()):
        raise InputError(
            f"channel.kind: {llm_minds} agents are LLM agents, who answer what they hear, so the "
            f'{name} channel cannot stand in for them. Use channel.kind = "language" or "exact".'
        )
    for key, act in phase.interventions.items():
        if act.message and act.message.needs_reading and not channel.uses_models():
            raise InputError(
                f"interventions.{key}: the {name} channel cannot read text. "
                "Add `opinion`, the evidence that the text stands for."
            )
        effects = effects_of(act, phase, seed) if llm_minds and channel.uses_models() else ()
        if any(isinstance(effect, Bound) for effect in effects):
            raise InputError(
                f"interventions.{key}: a bound needs an opinion to measure from. The opinion of "
                f"{llm_minds} agents is only a judge's score of their words, and must not change "
                'what they hear. Use numeric agents, or channel.kind = "exact".'
            )


_STEPWISE_UP_TO = 20_000  # agents on a complete graph, when each step must be taken singly


class Footprint(NamedTuple):
    """A Footprint is a rough estimate of the memory and disk space needed, in bytes."""

    memory: float
    disk: float


def _footprint(settings: Settings, builder: Builder) -> Footprint:
    """Return the footprint of one run, or refuse a run that no machine could play."""
    counts = builder.counts(settings)
    network = builder.given_network(settings)
    size = sum(counts)
    acts = interventions_of(settings).values()
    limit = most_heard(settings)
    edges = network.starts[-1] if network else size * mean_degree(settings.network, counts)
    # A user's mind is given every edge, whereas a built-in mind works from sums.
    edgewise = any(not mind_named(name).built_in() for name in builder.minds(settings))
    arguments = len(builder.arguments(settings)[0])
    if settings.network.kind == "complete" and size > WRITTEN_OUT_UP_TO:
        stepwise = settings.links or arguments or any(act.always_yields(Bound) for act in acts)
        if stepwise and not limit and size > _STEPWISE_UP_TO:
            raise InputError(
                f"With links, arguments or a confidence bound, a complete graph of {size:,} agents "
                "takes "
                f"{edges:.1e} steps a round. Use a sparse network, or at most {_STEPWISE_UP_TO:,}."
            )
        edited = settings.network.weights or any(act.needs_edge_list() for act in acts)
        edges = edges if edited or (edgewise and not limit) else 0
    cells = size * len(settings.held)
    stored = channel_of(settings.channel).stored_bytes + (8 if settings.conversation else 0)
    memory = 4e8 + (140 if edgewise else 60) * edges + cells * (400 + 16 * (settings.rounds + 1))
    memory += 50 * size * arguments
    exposures = exposures_of(settings).values()
    picks = size * min(limit or 0, size)
    memory += 40 * picks + (20 * edges if any(each.takes("rewire") for each in exposures) else 0)
    # What a built-in exposure decides is replayed, and what a user's own does is stored.
    own = any(not each.built_in() for each in exposures)
    kept = (picks + edges * own) * settings.rounds
    if cells * 30 > 1e9:
        raise InputError(
            f"{cells:,} opinions a round is more than the journal's limit of 33 million."
        )
    return Footprint(memory, 4 * (edges + kept) + cells * (32 + stored * (settings.rounds + 1)))


def check_room(run_specs: Sequence[RunSpec], builder: Builder, folder: Path) -> Footprint:
    """Return what some runs need, or raise an InputError if this machine has too little.

    Args:
        run_specs: The runs that are still to be played.
        builder: Gives the sizes of the runs' groups and networks.
        folder: The results folder, which need not exist yet.
    """
    different = {id(run_spec.settings): run_spec.settings for run_spec in run_specs}
    needs = {key: _footprint(settings, builder) for key, settings in different.items()}
    memory = max((memory for memory, _ in needs.values()), default=0)
    disk = sum(needs[id(run_spec.settings)].disk for run_spec in run_specs)
    existing = next(path for path in (folder.resolve(), *folder.resolve().parents) if path.exists())
    for need, have, what in (
        (memory, free_memory(), "memory"),
        (disk, shutil.disk_usage(existing).free, f"disk under {existing}"),
    ):
        if need > have:
            raise InputError(
                f"This study needs about {_size(need)} of {what}, and {_size(have)} is free. "
                "Make room, or use fewer agents, edges, rounds or runs."
            )
    return Footprint(memory, disk)


def _size(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e8 else f"{count / 1e6:.2f} MB"
