"""Which interventions hold in each round of a run."""

import numpy as np

from swaylab.dynamics.arrays import Floats, Ints
from swaylab.population.audiences import audience, members, rewired
from swaylab.rounds.stage import Broadcast, Debunk, Discredit, NewView, Release, Stage
from swaylab.speech.arguments import Argument
from swaylab.store.records import Phase, Run
from swaylab.study.schema import Intervention
from swaylab.study.topics import Row, Topic

Acts = dict[str, Intervention]


def applies(act: Intervention, control: str) -> bool:
    """An isolated agent hears nobody, whatever an intervention adds."""
    return control != "isolated" or act.kind not in ("broadcast", "edges")


class Schedule:
    """Ask for the rounds in rising order."""

    def __init__(self, run: Run) -> None:
        self._run, self._seats = run, _seats(run)
        self._acts: Acts = {}
        self._stage: Stage | None = None

    def at(self, round_: int) -> Stage:
        run, before = self._run, self._stage
        phase = next(phase for phase in run.phases[::-1] if phase.start <= round_)
        acts = {
            name: act
            for name, act in phase.settings.interventions.items()
            if act.active(round_) and applies(act, run.control)
        }
        if before is not None and before.phase is phase and self._acts == acts:
            self._stage = Stage(run, round_, False, *before[3:])
        else:
            self._stage, self._acts = self._staged(round_, phase, acts), acts
        return self._stage

    def _staged(self, round_: int, phase: Phase, acts: Acts) -> Stage:
        run, topics = self._run, phase.settings.sides(self._run.control)
        columns = {name: run.size + place for place, name in enumerate(run.broadcasters)}
        committed, on_air = np.zeros((2, len(topics), run.width), bool)
        on_air[:, : run.size] = phase.settings.imported or ~np.isnan(phase.agents.prior)
        bounds, broadcasts, new_views, releases = None, {}, [], []
        debunks, discredits = [], []
        numbers = {argument.name: number for number, argument in enumerate(run.arguments)}
        for name, act in sorted(acts.items(), key=lambda item: item[1].from_round):
            whom = audience(name, act, phase.agents, phase.network, run.seed)
            if act.kind == "broadcast" and act.argument and act.opinion is None:
                act = _wholly_for(act, run.arguments[numbers[act.argument]], topics)
            rows = np.array([act.topic in (None, topic.question) for topic in topics])
            touched = np.outer(rows, np.isin(np.arange(run.width), whom)) & on_air
            view = _view(act, phase.settings.questions)
            if act.kind == "commit":
                committed |= touched
                if act.opinion is not None and self._acts.get(name) != act:
                    new_views.append(NewView(touched, view[:, None]))
            elif act.kind == "release":
                releases.append(Release(act.kappa or 0.0, touched, committed.copy()))
                committed &= ~touched
            elif act.kind == "confidence":
                bounds = np.ones(run.width) if bounds is None else bounds
                bounds[whom] = (act.bound or 0) + phase.settings.tolerance
            elif act.kind == "broadcast":
                on_air[rows, columns[name]] = True
                broadcasts[columns[name]] = Broadcast(
                    act, whom, numbers.get(act.argument or ""), view
                )
            elif act.kind == "debunk":
                debunks.append(Debunk(numbers[act.argument or ""], whom))
            elif act.kind == "discredit":
                sources = members(f"interventions.{name}.sources", act.sources or "", phase.agents)
                discredits.append(Discredit(sources, whom, act.weight))
        edits = {name: act for name, act in acts.items() if act.kind == "edges"}
        return Stage(
            run=run,
            round=round_,
            changed=True,
            phase=phase,
            topics=topics,
            network=rewired(phase.network, phase.agents, edits),
            seats=self._seats,
            committed=committed,
            on_air=on_air,
            bounds=bounds,
            broadcasts=broadcasts,
            new_views=new_views,
            releases=releases,
            debunks=debunks,
            discredits=discredits,
        )


def _view(act: Intervention, topics: list[Topic]) -> Floats:
    """By row. A number also stands on two-sided topics of which a broadcaster does not speak."""

    def on(topic: Topic) -> list[float]:
        fits = act.topic in (None, topic.name) or (
            isinstance(act.opinion, float) and not topic.options
        )
        return (
            topic.shares(act.opinion)
            if fits and act.opinion is not None
            else [np.nan] * len(topic.rows)
        )

    return np.concatenate(list(map(on, topics)))


def _wholly_for(act: Intervention, argument: Argument, topics: list[Row]) -> Intervention:
    """A broadcaster with an argument and no opinion holds that side, and speaks of nothing else."""
    row = topics[argument.row]
    view = {"opinion": row.option or float(argument.side > 0), "topic": row.question}
    return act.model_copy(update=view)


def _seats(run: Run) -> Ints | None:
    """A broadcaster draws after those listed before it, but for any that air later than it does.

    So one that has not aired yet changes no other's draws, wherever it is listed.
    """
    if not (first := run.broadcasters):
        return None
    starts = list(first.values())
    ahead = [sum(other <= start for other in starts[:at]) for at, start in enumerate(starts)]
    return np.concatenate([np.arange(run.size), run.size + np.array(ahead)])
