"""Refusing settings that change nothing.

No list says which setting matters to which kind of agent. Instead two runs that differ only in the
setting are played with made-up replies, and the setting is refused if the plays are identical.

A made-up reply is a hash of everything that would be sent for it. Two runs therefore stay
identical for exactly as long as their models would be sent the same requests and their numeric
agents would hold the same opinions.
"""

import hashlib
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from itertools import chain, combinations, cycle, islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from swaylab.errors import InputError, SwaylabError
from swaylab.llm.base import Reply, Request, Role
from swaylab.llm.gate import Call
from swaylab.llm.local.source import Ability
from swaylab.llm.speech.roles import SCALES
from swaylab.runner.counter import CallCounter
from swaylab.runner.preflight import Preflight
from swaylab.runner.warnings import (
    Population,
    idle_keys,
    prompted_keys,
    sampling_settings,
    why_unused,
)
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.loop import Code, Simulation
from swaylab.sim.minds.numeric import mind_named
from swaylab.sim.population.builder import Builder
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import world_of
from swaylab.spec import keys
from swaylab.spec.model_schema import ChannelSpec
from swaylab.spec.schema import Settings
from swaylab.spec.study_spec import RunSpec, StudySpec
from swaylab.spec.templates import names_in


class ModelTraits(NamedTuple):
    """ModelTraits are what a dry play must know about a model, looked up by the model's name."""

    job: Callable[[str], Ability] = lambda _: "generate"
    heeds_temperature: Callable[[str], bool] = lambda _: True


class MadeUpReplies(CallCounter):
    """MadeUpReplies stands in for the gate. It notes each request, and calls no model.

    Args:
        run: The run that is played.
        traits: What is known about the run's models.
        attempt: A number that selects one of many sets of made-up replies.
    """

    def __init__(self, run: Run, traits: ModelTraits, attempt: int) -> None:
        super().__init__(traits.job)
        self.under(run.settings, run.topics[0])
        self.sent = hashlib.sha256()  # a digest of every request made for an agent so far
        self.templates_sent: dict[int, dict[str, str]] = defaultdict(dict)  # by agent and key
        self._run = run
        self._traits = traits
        self._attempt = attempt

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """Note a request, and return a made-up reply to the request."""
        temperature = request.temperature if self._traits.heeds_temperature(model) else None
        sent = repr((model, request.prompt, temperature, call.round, call.agent, call.purpose))
        # Audits and broadcasters' messages matter only through what agents then hear.
        if call.run is not None and call.agent is not None and call.agent < self._run.size:
            self.sent.update(sent.encode(errors="replace"))
            self.templates_sent[call.agent] |= request.templates
        dice = random.Random(f"{self._attempt} {request.seed} {sent}".encode(errors="replace"))
        usual = self._usual(request, call)
        return replace(usual, text=self._varied(usual.text, request, dice))

    def _varied(self, usual: str, request: Request, dice: random.Random) -> str:
        """Return a reply in the form of the usual reply, but with a random score or answer."""
        if request.hypotheses:
            (reading,) = json.loads(usual)
            reading["logits"] = [
                [logit + dice.uniform(-6, 6) for logit in row] for row in reading["logits"]
            ]
            return json.dumps([reading])
        if request.role == Role.READER:
            return str(dice.randint(0, 2))
        if request.role in SCALES:
            return f"{dice.uniform(*SCALES[request.role]):.2f}"
        # A made-up action stays the usual one, which is allowed and keeps a world going.
        if request.role != Role.GENERATOR or any(key.endswith("act") for key in request.templates):
            return usual
        message = usual.replace(") ", f") {dice.getrandbits(32):x} ", 1)
        if not request.example:
            return message
        example = request.example.rpartition("Answer: ")[2]
        options = (list(topic.form.choices) for topic in self._run.settings.discussed)
        answers = next((names for names in options if example in names), None)
        answer = dice.choice(answers) if answers else str(dice.randint(1, 999))
        return re.sub(f"{re.escape(example)}$", lambda _: answer, message)


class DryPlay:
    """A DryPlay is one run played with made-up replies. Rounds are played only when asked for.

    Args:
        run: The run to play. It must need none of the user's own code.
        saved: The profile and calibration files that the study names.
        traits: What is known about the run's models.
        attempt: A number that selects one of many sets of made-up replies.
    """

    def __init__(self, run: Run, saved: ChannelFiles, traits: ModelTraits, attempt: int) -> None:
        self.run = run
        self.gate = MadeUpReplies(run, traits, attempt)
        self._digests: list[bytes] = []
        self._unplayed = self._play(saved)

    def digests(self) -> Iterator[bytes]:
        """Yield, for each round, a digest of the requests, opinions, arguments and actions."""
        for round_ in range(self.run.settings.rounds + 1):
            if round_ == len(self._digests):
                self._digests.append(next(self._unplayed, b""))
            yield self._digests[round_]

    def _play(self, saved: ChannelFiles) -> Iterator[bytes]:
        resources = self.gate.resources(saved, counting=False)
        run = self.run
        if channel_of(run.settings.channel).uses_models():
            run = resources.argued(run)
        simulation = Simulation(run)
        channel = channel_of(run.settings.channel).open(run, resources)
        for played in simulation.play(channel):
            digest = self.gate.sent
            if not run.settings.topicless:
                digest.update(played.said.opinion[:, : run.size].round(12).tobytes())
                digest.update(played.said.meant[:, : run.size].round(12).tobytes())
            digest.update(simulation.state.knowledge.since[: run.size].tobytes())
            for column in played.said.actions.values():
                digest.update(repr(np.asarray(column).tolist()).encode())
            yield digest.digest()


_ATTEMPTS = 5  # pairs of dry plays that must all be identical, so that chance refuses nothing
# A study that costs nothing is checked only up to this size. Above it, checking is too slow.
_MOST_FREE_AGENTS = 2000
_EVIDENCE = "Every agent would be sent the same prompts and would hold the same opinions."


class RunPair(NamedTuple):
    """A RunPair is two runs that differ only in the setting under test."""

    first: RunSpec
    second: RunSpec


class Comparer:
    """A Comparer tells whether two runs of a study would be identical.

    Args:
        preflight: The checks of the study, which know its models and saved files.
        build: Returns the run that a RunSpec describes.
    """

    def __init__(self, preflight: Preflight, build: Callable[[RunSpec], Run]) -> None:
        models = preflight.model_set
        self._traits = ModelTraits(
            models.job,
            lambda name: models.card(name).spec.temperature not in ("ignored", "rejected"),
        )
        self._preflight = preflight
        self._build = build
        self._plays: dict[tuple[int, int], tuple[RunSpec, DryPlay]] = {}

    def play(self, run_spec: RunSpec, attempt: int = 0) -> DryPlay:
        """Return the dry play of a run, which is kept for the next few comparisons."""
        key = id(run_spec), attempt
        if key not in self._plays:
            self._plays = dict(list(self._plays.items())[-32:])
            play = DryPlay(self._build(run_spec), self._preflight.saved, self._traits, attempt)
            self._plays[key] = run_spec, play  # holding the RunSpec keeps its id in use
        return self._plays[key][1]

    def always_alike(self, pairs: Sequence[RunPair], or_with_models: bool = False) -> bool:
        """Return whether every pair's two dry plays are identical.

        Args:
            pairs: The runs to compare, in every context in which the setting might matter.
            or_with_models: Whether a difference that would appear only once models speak counts
                too. It does in a dry run, whose prompts and models are meant for the real run.
        """
        for attempt, pair in enumerate(islice(cycle(pairs), max(len(pairs), _ATTEMPTS))):
            first, second = (self.play(each, attempt % _ATTEMPTS) for each in pair)
            if not self.alike(first, second):
                return False
            if or_with_models and not self.alike(*self._with_models(pair, attempt)):
                return False
        return True

    def lookalikes(self, runs: Mapping[str, RunSpec]) -> list[list[str]]:
        """Return the groups of two or more named runs whose dry plays cannot be told apart.

        Each run is played once, and only until it differs from all the others. Comparing every
        pair instead would take time in proportion to the square of the number of runs.
        """

        def digests(run_spec: RunSpec) -> Iterator[bytes]:
            play = self.play(run_spec)
            if self.can_play(play.run):
                with suppress(SwaylabError):  # `alike` decides about a run that cannot be played
                    yield from play.digests()

        unplayed = {name: digests(run_spec) for name, run_spec in runs.items()}
        groups = [list(runs)]
        for _ in range(max(each.settings.rounds for each in runs.values()) + 1):
            parts: dict[object, list[str]] = defaultdict(list)
            for number, group in enumerate(groups):
                for name in group:
                    parts[number, next(unplayed[name], None)].append(name)
            groups = [part for part in parts.values() if len(part) > 1]
        return groups

    def alike(self, first: DryPlay, second: DryPlay) -> bool:
        """Return whether two dry plays are identical. Where that cannot be known, they are not."""
        if not (self.can_play(first.run) and self.can_play(second.run)):
            return False
        if _unplayed_settings(first.run) != _unplayed_settings(second.run):
            return False
        try:
            return all(a == b for a, b in zip(first.digests(), second.digests(), strict=True))
        except SwaylabError:  # such as a dry run's settings that real models could not play
            return False

    def can_play(self, run: Run) -> bool:
        """Return whether a run needs none of the user's code, which made-up rounds may upset."""
        rankings = {table.get("ranking") for table in run.settings.tables.values()}
        own_ranking = rankings & self._preflight.code.rankings.keys()
        built_in_channel = channel_of(run.settings.channel).built_in()
        return Code().can_play(run) and built_in_channel and not own_ranking

    def _with_models(self, pair: RunPair, attempt: int) -> Iterator[DryPlay]:
        """Yield the dry plays of a pair with models speaking, and time for every intervention."""
        starts = [act.from_round for each in pair for act in each.settings.interventions.values()]
        for run_spec in pair:
            settings = run_spec.settings
            shared = settings.channel.model_dump(include=ChannelSpec.model_fields.keys() - {"kind"})
            rounds = max(settings.rounds, max(starts, default=0) + 2)
            changes = {"channel": ChannelSpec.model_validate(shared), "rounds": rounds}
            run = self._build(_changed(run_spec, **changes))
            yield DryPlay(run, self._preflight.saved, ModelTraits(), attempt)

    def refusal(self, problem: str, named: Sequence[str], pairs: Sequence[RunPair]) -> InputError:
        """Return the error for a setting without effect, with what would make the setting matter.

        Args:
            problem: A sentence that names the setting.
            named: The study keys in question.
            pairs: The runs that were found to be identical.
        """
        run = self.play(pairs[0].second).run
        population = Population(run.settings, run.phases[-1].agents.minds)
        known = idle_keys(population) | {
            key: reason for key in named if (reason := why_unused(key, population))
        }
        advice = [f"{key} has no effect {known[key]}." for key in named if known.get(key)]
        if {"prompts.appraiser", "prompts.judge"} & set(named) and not advice:
            advice = ["An entailment model, such as the default appraiser, is sent no prompt."]
        has_llm_agents = any(mind_named(name).is_llm() for name in population.minds)
        if has_llm_agents and channel_of(run.settings.channel).speaks_each_round() and not advice:
            weighted = [RunPair(*map(_with_stated_weights, pair)) for pair in pairs]
            if not self.always_alike(weighted):
                advice = [
                    "LLM agents learn of a weight only if their prompts state it: set "
                    "context.weighted = true, or use numeric agents."
                ]
        return InputError(
            " ".join([problem, _EVIDENCE, *(advice or ["Change the setting or remove it."])])
        )


def refuse_settings_without_effect(
    study: StudySpec, builder: Builder, preflight: Preflight, forecast: bool = False
) -> None:
    """Raise an InputError that names the first setting of a study that changes nothing.

    Conditions that the study compares must always differ. Where models are called, so must the
    study with and without each intervention, exposure and weight that it states.

    Args:
        study: The study to check.
        builder: Builds the study's runs.
        preflight: The checks of the study, which know its models and saved files.
        forecast: Whether the study is a forecast, whose results are taken as predictions.
    """
    runs = [each for each in study.run_specs if each.control == "none"]
    paid = any(channel_of(settings.channel).uses_models() for settings in study.settings)
    if not paid and max(sum(builder.counts(each)) for each in study.settings) > _MOST_FREE_AGENTS:
        return
    comparer = Comparer(preflight, builder.run)
    for key in runs[0].swept:
        _check_compared(key, runs, comparer, paid, forecast)
    live = [
        each for each in _few_of_each(runs) if channel_of(each.settings.channel).speaks_each_round()
    ]
    _check_idle_keys(live, builder)
    _check_prompts(live, comparer)
    _check_removable(live, comparer)


def refuse_fork_without_effect(preflight: Preflight, forked: Sequence[Run]) -> None:
    """Raise an InputError if a fork that calls models changes settings and yet changes nothing.

    A fork that changes no setting, or only the number of rounds, is a continuation and is allowed.
    """
    runs: list[Run] = []  # each original, and then its fork
    named: dict[str, None] = {}
    for run in forked:
        original = replace(run, phases=run.phases[:-1]).under(rounds=run.settings.rounds)
        changed = _differing_keys(original.settings, run.settings)
        # A dry play keeps one channel and one set of models, so it cannot follow a change there.
        other_models = any(key.startswith(("channel.", "models")) for key in changed)
        if run.control == "random":
            continue
        if other_models or not channel_of(run.settings.channel).speaks_each_round():
            return
        changed = [key for key in changed if not key.startswith(("limits", "endpoints"))]
        if changed and run.control == "none":
            named |= dict.fromkeys(changed)
            runs += [original, run]
    # These runs are built already, so a RunSpec's seed only says which of the runs is meant.
    specs = [RunSpec(run.settings, place, {}, "") for place, run in enumerate(runs)]
    pairs = list(map(RunPair, specs[::2], specs[1::2]))
    comparer = Comparer(
        preflight, lambda spec: runs[spec.seed].under(context=spec.settings.context)
    )
    if pairs and comparer.always_alike(pairs):
        problem = f"The fork's change to {', '.join(named)} has no effect."
        raise comparer.refusal(problem, list(named), pairs)


def _check_compared(
    key: str, runs: Sequence[RunSpec], comparer: Comparer, paid: bool, forecast: bool
) -> None:
    """Refuse two values of a swept key whose runs are identical, whatever the other keys are."""
    by_value: dict[str, list[RunSpec]] = defaultdict(list)
    for run_spec in _few_of_each(runs):
        by_value[run_spec.swept[key]].append(run_spec)
    numeric = all(type(each.values[key]) in (int, float) for each in runs)
    dry_run = not (paid or forecast)

    def pairs_of(one: str, other: str) -> list[RunPair]:
        # Conditions with different respondents always differ, so both get the same respondents.
        return [
            RunPair(a, _changed(b, arms=a.settings.arms) if a.settings.arms else b)
            for a, b in zip(by_value[one], by_value[other], strict=False)
        ]

    def alike(values: tuple[str, str]) -> bool:
        pairs = pairs_of(*values)
        # Two names for the very same settings are a deliberate check of the analysis. But a
        # forecast's settings can be the same because it has dropped the key.
        if not forecast and all(a.settings == b.settings for a, b in pairs):
            return False
        return comparer.always_alike(pairs, or_with_models=dry_run)

    if numeric and not paid:  # a curve may be flat in places, and drawing it costs nothing
        steps = list(pairwise(by_value))
        same = steps[0] if steps and all(map(alike, steps)) else None
    else:
        arms = runs[0].settings.arms
        firsts = {
            value: _changed(each[0], arms=arms) if arms else each[0]
            for value, each in by_value.items()
        }
        suspects = (combinations(values, 2) for values in comparer.lookalikes(firsts))
        same = next(filter(alike, chain.from_iterable(suspects)), None)
    if same is None:
        return
    pairs = pairs_of(*same)
    named = [key]
    problem = f"{key} has no effect: the conditions {same[0]} and {same[1]} would be identical."
    if key == "scenario":
        named = _differing_keys(*(each.settings for each in pairs[0]))
        cause = f", because {', '.join(named)} has no effect" if named else ""
        problem = f"The scenarios {same[0]} and {same[1]} would be identical{cause}."
    if forecast:
        raise InputError(
            f"{problem} A forecast follows its pilot's rule, which knows only opinions and who "
            "hears whom. Run these conditions with models instead."
        )
    raise comparer.refusal(problem, named, pairs)


def _check_idle_keys(runs: Sequence[RunSpec], builder: Builder) -> None:
    """Refuse a key that its own agent type or exposure says is idle in every run."""
    reasons: dict[str, list[str | None]] = defaultdict(list)
    for run_spec in runs:
        population = Population(run_spec.settings, builder.minds(run_spec.settings))
        for key, reason in idle_keys(population).items():
            reasons[key].append(reason)
    for key, found in reasons.items():
        if all(found):
            raise InputError(f"{key} has no effect {found[0]}. Change the study or remove the key.")


def _check_prompts(runs: Sequence[RunSpec], comparer: Comparer) -> None:
    """Refuse a key of LLM agents whose placeholder is in no prompt that a dry play sends."""
    shown: set[str] = set()
    unshown: dict[str, str] = {}
    for run_spec in runs:
        if not any(each.key not in shown for each in prompted_keys(run_spec.settings)):
            continue
        play = comparer.play(run_spec)
        if not comparer.can_play(play.run):
            return
        waiting = prompted_keys(run_spec.settings)
        for _ in play.digests():
            sent = _templates_by_group(play)
            shown.update(each.key for each in waiting if each.is_shown(sent))
            waiting = [each for each in waiting if each.key not in shown]
            if not waiting:
                break
        unshown |= {each.key: each.placeholder for each in waiting if each.was_due(sent)}
    for key, placeholder in unshown.items():
        if key not in shown:
            raise InputError(
                f"{key} has no effect, because no prompt has {{{placeholder}}}. Add that "
                "placeholder to a prompt, or remove the key."
            )


def _templates_by_group(play: DryPlay) -> dict[str, dict[str, set[str]]]:
    """Return the placeholders of the templates sent so far, by group and by template key."""
    agents = play.run.phases[-1].agents
    placeholders = lru_cache(names_in)
    sent: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for agent, templates in play.gate.templates_sent.items():
        kind = agents.kinds[agents.kind[agent]]
        for key, text in templates.items() if mind_named(kind["mind"]).is_llm() else ():
            sent[kind["group"]][key].update(placeholders(text))
    return sent


def _check_removable(runs: Sequence[RunSpec], comparer: Comparer) -> None:
    """Refuse an intervention, exposure or weight without which every run would be the same."""
    pairs: dict[str, list[RunPair]] = defaultdict(list)
    for run_spec in runs:
        for key, without in _without_each(run_spec.settings):
            pairs[key].append(RunPair(replace(run_spec, settings=without), run_spec))
    for key, compared in pairs.items():
        if comparer.always_alike(compared):
            raise comparer.refusal(f"{key} has no effect in any run.", [key], compared)


def _without_each(settings: Settings) -> Iterator[tuple[str, Settings]]:
    """Yield each intervention, exposure and weight that is stated, with the settings without it."""
    acts = settings.interventions
    for name, act in acts.items():
        switched_off = 0 in (act.count, act.share)
        if switched_off or act.from_round >= settings.rounds:  # a short trial can be extended later
            continue
        others = {other: acts[other] for other in acts if other != name}
        yield f"interventions.{name}", settings.model_copy(update={"interventions": others})
        weight = type(act.params).model_fields.get("weight")
        if weight and weight.default == 1 != act.params.weight:
            plain = type(act).model_validate(act.model_dump() | {"weight": 1})
            unweighted = settings.model_copy(update={"interventions": acts | {name: plain}})
            yield f"interventions.{name}.weight", unweighted
    if settings.rounds < 2:  # too short for most exposures to show
        return
    for name, kind in exposures_of(settings).items():
        if kind.in_force(settings.exposures[name]):
            without = settings.model_copy()
            (without.model_extra or {}).pop(name)
            yield name, without
    if settings.network.weights:
        network = settings.network.model_copy(update={"weights": None})
        yield "network.weights", settings.model_copy(update={"network": network})


def _few_of_each(runs: Iterable[RunSpec]) -> list[RunSpec]:
    """Return the first run of every condition, then the second of every condition, and so on."""
    by_condition: dict[str, list[RunSpec]] = defaultdict(list)
    for run_spec in runs:
        by_condition[run_spec.condition].append(run_spec)
    replicates = islice(zip(*by_condition.values(), strict=False), _ATTEMPTS)
    return [run_spec for replicate in replicates for run_spec in replicate]


def _unplayed_settings(run: Run) -> object:
    """Return what decides a run's results and yet does not show in its dry play."""
    _, settings, _, agents = run.phases[-1]
    # Made-up actions are too tame to show every rule of a world, such as when a stock collapses.
    world = world_of(settings) if settings.world else None
    table = keys.leaves({world.name: world.params_in(settings).model_dump()}) if world else ()
    idle = world.idle(settings) if world else {}
    return (
        {key: value for key, value in table if not idle.get(key)},
        (settings.rounds, settings.channel.kind, settings.analyses),
        [topic.truth for topic in settings.discussed],
        (agents.values("group"), agents.confederates.tolist()),
        sampling_settings(Population(settings, agents.minds)),
    )


def _differing_keys(first: Settings, second: Settings) -> list[str]:
    """Return the keys whose values differ. An intervention that one side lacks is one key."""
    lone = {f"interventions.{name}" for name in first.interventions.keys() ^ second.interventions}
    ours, theirs = (dict(keys.leaves(each.model_dump())) for each in (first, second))
    differing = (key for key in ours | theirs if ours.get(key) != theirs.get(key))
    named = (next((name for name in lone if key.startswith(f"{name}.")), key) for key in differing)
    return [key for key in dict.fromkeys(named) if not (lone and key == "interventions")]


def _changed(run_spec: RunSpec, **changes: Any) -> RunSpec:
    return replace(run_spec, settings=run_spec.settings.model_copy(update=changes))


def _with_stated_weights(run_spec: RunSpec) -> RunSpec:
    context = run_spec.settings.context.model_copy(update={"weighted": True})
    return _changed(run_spec, context=context)
