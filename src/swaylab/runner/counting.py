"""Counting the calls of runs by playing the runs, with a `CallCounter` in place of the gate.

The runs of one seed are played side by side, a round at a time, so that a call which they share is
counted once. Where rounds differ only by a memory that grows evenly, the middle round of a stretch
is played, and stands for the whole stretch.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, cast

import numpy as np

from swaylab.errors import SwaylabError
from swaylab.llm.base import estimate_tokens
from swaylab.llm.speech.correction import Sampled
from swaylab.llm.speech.quoting import inert
from swaylab.llm.speech.roles import UTTERANCE_TOKENS, Roles, message_tokens
from swaylab.runner.counter import FILLER, Asker, CallCounter
from swaylab.sim.actions import Decision, Offer
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.conditions import Conditions
from swaylab.sim.exposures.base import exposures_of
from swaylab.sim.log import RoundResult
from swaylab.sim.loop import Code, Simulation
from swaylab.sim.minds.base import Mind
from swaylab.sim.records import Run
from swaylab.sim.worlds.base import WorldInPlay, world_of
from swaylab.spec.languages.detection import looks_foreign
from swaylab.spec.registry import WORLDS

# These keys cannot change what happens in a round, except through the prompts of that round.
_INERT_KEYS = {"rounds", "until", "questions", "analyses", "limits", "endpoints", "interventions"}
# How agents are made to choose in a user's world: from the first option or 0, to the last or most.
_LEANINGS = (0, 1 / 3, 2 / 3, 1)


class Counted(NamedTuple):
    """Counted is a run whose calls are to be counted."""

    run: Run
    start: int = 0  # the first round to count, since the calls of earlier rounds are paid for
    sampled: Sampled | None = None  # the audit or pool that a resumed run already has

    @property
    def finished(self) -> bool:
        """Whether all the run's calls are paid for, so that it only serves other runs."""
        return self.start > self.run.settings.rounds


class RunCounter:
    """A RunCounter adds the calls of runs to a counter's demands.

    Args:
        counter: Counts each call.
        saved: The profile and calibration files that the study names.
        code: The user's own kinds.
    """

    def __init__(self, counter: CallCounter, saved: ChannelFiles, code: Code) -> None:
        self._counter = counter
        self._saved = saved
        # No mind's rule changes who speaks, so a user's own is spared these made-up rounds.
        self._code = code._replace(minds={})
        # Unfinished runs ask for an audit again, so they must not find it made by a finished run.
        self._resources = {finished: counter.resources(saved) for finished in (False, True)}
        self._leanings: dict[int, tuple[object, float | None]] = {}  # by the id of the settings

    def count(self, runs: Sequence[Counted]) -> None:
        """Count the calls of some runs that have the same seed."""
        plays: list[_RunInCount] = []
        for each in sorted(runs, key=attrgetter("start"), reverse=True):  # who has paid goes first
            # A finished run may need models or code that the user has no reason to give again.
            with suppress(*[SwaylabError] * each.finished):
                plays += filter(None, [self._opened(each, self._busiest_leaning(each.run))])
        if plays:
            self._play(plays)

    def _opened(self, counted: Counted, leaning: float | None) -> "_RunInCount | None":
        """Count the calls that come before round 0. Return the run's play, if its rounds call."""
        run = counted.run
        kind = channel_of(run.settings.channel)
        if not kind.uses_models():
            return None
        asker = self._counter.asker = Asker(run.settings, run.topics[0], int(not counted.finished))
        resources = self._resources[counted.finished]
        resources.earlier = {run.id: counted.sampled} if counted.sampled else {}
        run = resources.argued(run)
        asker.quotable = _longest_cues(run)
        asker.asks_for_foreign_numbers = _asks_for_foreign_numbers(run)
        channel = kind.open(run, resources)
        if not kind.speaks_each_round():
            return None
        # Made-up replies agree at once, but real replies may never do so, so all rounds count.
        simulation = Simulation(run.under(until=None), self._code)
        if leaning is not None:
            minds = [cast(Mind, _Leaning(mind, leaning)) for mind in simulation.minds]
            code = self._code
            simulation.world = WorldInPlay.of(simulation.run, minds, code.worlds, code.rankings)
        play = _RunInCount(counted._replace(run=run), asker)
        play.rounds = simulation.play(channel, rounds=iter(lambda: play.round, None))
        play.irregular = bool(simulation.world or simulation.exposures.taking("speakers", "meet"))
        return play

    def _play(self, plays: Sequence["_RunInCount"]) -> None:
        """Play the rounds that may differ from the round before, in all the runs of a seed."""
        counter = self._counter
        runs = [play.counted.run for play in plays]
        last = max(run.settings.rounds for run in runs)
        several = len(plays) > 1
        needed = {0, last + 1}.union(*(_changing_rounds(play.counted) for play in plays))
        # An exposure may draw anew, in any round, whom a difference between two runs reaches.
        exposed = several and any(run.settings.exposures for run in runs)
        if exposed or any(play.irregular for play in plays):
            needed.update(range(last + 1))
        in_order = sorted(needed)
        steered = several and any(map(_is_steered_by_scores, runs))
        round_ = 0
        shared_before: list[object] | None = None
        steady = False  # whether the last two rounds had the same calls in common
        while round_ <= last:
            alike = round_ not in needed and (steady or not several)
            # No stretch is much longer than the past, since a provider caches only long prompts.
            room = min(in_order[bisect_right(in_order, round_)] - round_, round_) if alike else 1
            middle = round_ + (room - 1) // 2
            end = 2 * middle + 1 - round_
            counter.begin_round(several)
            for play in plays:
                if round_ <= play.counted.run.settings.rounds:
                    counter.asker = play.asker
                    play.advance(middle, end - round_, steered)
            steady = round_ not in needed and counter.shared == shared_before
            shared_before = None if round_ in needed else counter.shared
            round_ = end

    def _busiest_leaning(self, run: Run) -> float | None:
        """Return how agents must choose for a user's world to ask the most, or None for as usual.

        Such a world may end early, or ask further questions, depending on what agents choose.
        """
        settings = run.settings
        if not settings.world or WORLDS.built_in(settings.world):
            return None
        if id(settings) not in self._leanings:
            calls: dict[float | None, float] = {}
            for leaning in (None, *_LEANINGS):
                counter = CallCounter(self._counter.job)
                trial = RunCounter(counter, self._saved, self._code)
                with suppress(SwaylabError):  # the world may not be written for such choices
                    if play := trial._opened(Counted(run), leaning):
                        trial._play([play])
                    calls[leaning] = sum(demand.calls for demand in counter.demands.values())
            busiest = max(calls, key=calls.__getitem__, default=None)
            self._leanings[id(settings)] = settings, busiest  # which keeps the id in use
        return self._leanings[id(settings)][1]


class _RunInCount:
    """A _RunInCount is one run that is being played for its count."""

    rounds: Iterator[RoundResult]
    irregular: bool  # whether the number of calls may differ in every round

    def __init__(self, counted: Counted, asker: Asker) -> None:
        self.counted = counted
        self.asker = asker
        self.round = 0
        self._in_force: dict[tuple[int, ...], str] = {}

    def advance(self, round_: int, times: int, steered: bool) -> None:
        """Play one round.

        Args:
            round_: The round's number.
            times: How many rounds this round stands for.
            steered: Whether to share no further calls with a run once anything has differed.
        """
        run, asker = self.counted.run, self.asker
        phase = next(phase for phase in run.phases[::-1] if phase.start <= round_)
        settings = phase.settings
        self.round = round_
        asker.times = times if round_ >= self.counted.start else 0
        asker.sampling = repr((settings.channel.temperature, settings.models))
        asker.steered = steered
        next(self.rounds)
        if steered:
            acts = [act for act in settings.interventions.values() if act.active(round_)]
            key = (phase.start, *map(id, acts))
            if key not in self._in_force:
                stated: list[Any] = [run.control, settings.model_dump(exclude=_INERT_KEYS)]
                stated += [act.model_dump(exclude={"to_round"}) for act in acts]
                self._in_force[key] = repr(stated)
            asker.past = hash((asker.past, self._in_force[key]))


class _Leaning:
    """A _Leaning lets a mind be asked as usual, but replaces the choice that a model made up."""

    def __init__(self, mind: Mind, leaning: float) -> None:
        self.members = mind.members
        self.state = mind.state
        self._mind = mind
        self._leaning = leaning

    def choose(
        self, conditions: Conditions, offer: Offer, roles: Roles | None, label: str
    ) -> Decision | None:
        decision = self._mind.choose(conditions, offer, roles, label)
        highest = len(offer.options) - 1 if offer.options else offer.most
        return Decision(round(self._leaning * highest)) if self._mind.is_llm() else decision


def _changing_rounds(counted: Counted) -> set[int]:
    """Return the rounds whose calls may differ in number or length from the round before."""
    run = counted.run
    last = run.settings.rounds
    acts = [act for phase in run.phases for act in phase.settings.interventions.values()]
    changes = {0, *(phase.start for phase in run.phases), *(act.from_round for act in acts)}
    changes |= {act.to_round + 1 for act in acts if act.to_round is not None}
    # A change works its way through each length of memory.
    spans = {1}
    for agents in (phase.agents for phase in run.phases if "memory" in phase.agents.traits):
        spans.update(np.unique(agents.trait("memory")).tolist())
    gaps = {0, 1, *(int(span) + more for span in spans if span < last for more in (0, 1))}
    rounds = {change + gap for change in changes for gap in gaps}
    for question in run.settings.questions.values():
        asked = question.rounds if isinstance(question.rounds, list) else [0]
        rounds.update(round_ + gap for round_ in asked for gap in (0, 1))
    return {each for each in rounds if each < last} | {counted.start, last, last + 1}


def _is_steered_by_scores(run: Run) -> bool:
    """Return whether numbers or choices in replies decide what later prompts say.

    A made-up message differs wherever its prompt differs, so the count can follow a difference from
    agent to agent. A made-up score or choice is always the same, and hides the difference.
    """
    settings = run.settings
    bare = not settings.context.words and any(topic.answered for topic in settings.discussed)
    selective = any(kind.selects_by_content() for kind in exposures_of(settings).values())
    numeric = not run.phases[0].agents.llm_agents.all()
    return bool(bare or selective or numeric or world_of(settings))


def _asks_for_foreign_numbers(run: Run) -> bool:
    """Return whether a question that does not look like English has a number as its answer."""
    estimates = [topic.form.statement for topic in run.settings.discussed if topic.estimate]
    numbers = [question.text for question in run.settings.questions.values() if question.number]
    return any(map(looks_foreign, estimates + numbers))


def _longest_cues(run: Run) -> list[tuple[str, int]]:
    """Return the longest message and argument that a prompt may quote, each with its tokens.

    They are needed because the rounds that are played may never happen to draw them.
    """
    settings = run.settings
    if settings.conversation is None:
        return []
    scripts = [each.text or "" for phase in run.phases for each in phase.messages.values()]
    spoken = UTTERANCE_TOKENS * min(settings.belief.topics_per_utterance, len(run.topics))
    if run.phases[-1].agents.llm_agents.any():
        spoken = max(spoken, message_tokens(settings.context.words, settings.phrasebook))
    script = inert(max(scripts, key=len, default=""))
    argument = inert(max((each.text for each in run.arguments), key=len, default=""))
    message = max((script, estimate_tokens(script)), (FILLER * spoken, spoken), key=itemgetter(1))
    return [message, (argument, estimate_tokens(argument))]
