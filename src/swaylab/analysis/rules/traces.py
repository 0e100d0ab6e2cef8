"""What each agent of a stored run answered and heard, round by round."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from swaylab.llm.speech.replies import Status
from swaylab.numerics.arrays import Flags, Floats, Ints, evenly, widened
from swaylab.runner.replay import Learning
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.messages import RoundResult
from swaylab.sim.minds.named import judged
from swaylab.sim.records import Run
from swaylab.spec.topics import Dimension, blocks

MOST_AGENTS = 20_000  # of a run; of more, an even sample is traced


@dataclass
class Trace:
    """One topic of one run. Arrays end in an axis of agents, and hold NaN for nothing."""

    run: Run
    unit: Hashable  # traces that share it are held out together
    rows: Sequence[Dimension]
    agents: Ints  # their places in the run
    told: Floats  # (rows, agents): the view that each was given
    answers: Floats  # (rounds, rows, agents), only where one was really given
    heard: Floats  # (rounds, rows, agents): the mean
    free: Flags  # (rounds, agents): whose answer no intervention set, and is to be explained
    meets: Flags  # by round: whether only those who met took a step
    # For each class of speaker: its share of what was heard, and the mean of what it said.
    by_speaker: dict[str, tuple[Floats, Floats]]

    @property
    def topic(self) -> str:
        """Its name."""
        return self.rows[0].topic

    def of(self, members: Flags) -> "Trace":
        """With only some of the run's agents left to be explained."""
        return replace(self, free=self.free & members[self.agents])


def traces(
    journal: Journal, run: Run, unit: Hashable, by: str | None = None, most: int = MOST_AGENTS
) -> Iterator[Trace]:
    """One for each topic. With `by`, what was heard is also split by that attribute."""
    everyone = run.phases[0].agents
    agents = evenly(run.size, most)
    classes = {
        name: np.isin(np.arange(run.width), members)
        for name, members in (everyone.split(by) if by else {}).items()
    }
    spoken = widened(judged(everyone), run.width, False) & channel_of(run.settings.channel).worded
    fixed = widened(np.isinf(everyone.trait("kappa")), run.width, True)
    answers = []
    heard = []
    free = []
    meets = []
    for played, _ in Learning(journal, run).knowledge(agents[:0]):
        conditions = played.conditions
        opinion = np.where(spoken & ~_answered(played), np.nan, played.said.opinion)
        given = [where for where, _ in conditions.new_views if conditions.changed]
        answers.append(opinion[:, agents])
        heard.append(_heard(played, [None, *classes.values()])[..., agents])
        free.append(~np.any([conditions.committed | fixed, *given], axis=0)[:, agents])
        meets.append(conditions.meeting is not None)
    has_view = np.array([kind.get("has_view", False) for kind in everyone.kinds])[everyone.kind]
    told = np.where(has_view, everyone.prior, np.nan)[:, agents]
    sums = np.array(heard)  # (rounds, speakers' classes, total or weight, rows, agents)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = sums[:, :, 0] / sums[:, :, 1]
        shares = sums[:, :, 1] / sums[:, :1, 1]
    for rows in blocks(run.topics):
        yield Trace(
            run,
            unit,
            run.topics[rows],
            agents,
            told[rows],
            np.array(answers)[:, rows],
            means[:, 0, rows],
            np.array(free)[:, rows.start],
            np.array(meets),
            {
                name: (shares[:, place, rows.start], means[:, place, rows.start])
                for place, name in enumerate(classes, 1)
                if not run.settings.signalled
            },
        )


def _answered(played: RoundResult) -> Flags:
    """Whose opinion was read in this round, and is not only kept from an earlier one."""
    conditions, said, _ = played
    answered = said.statuses() == Status.OK
    if said.unjudged is not None:
        answered &= ~said.unjudged
    topics = {rows.start: rows for rows in blocks(conditions.topics)}
    for each in said.answers:
        if conditions.settings.questions[each.question].opinion:
            answered[topics[each.topic], each.agent] = True
    return answered


def _heard(played: RoundResult, classes: Sequence[Flags | None]) -> Floats:
    """The sum of what each listener heard, and its weight, from each class of speaker.

    Words that no appraiser read count as their speaker's opinion.
    """
    _, said, delivery = played
    sums = np.zeros((len(classes), 2, *said.opinion.shape))
    if said.shown is not None:
        sums[0] = [np.nan_to_num(said.shown), ~np.isnan(said.shown)]
        return sums
    evidence = np.where(said.statuses() == Status.OK, said.opinion, np.nan)
    if said.evidence is not None:
        evidence = np.where(np.isnan(said.evidence), evidence, said.evidence)
    anywhere = np.zeros(evidence.shape[1]), np.full(evidence.shape[1], np.inf)
    for place, speakers in enumerate(classes):
        for row, values in enumerate(evidence):
            spoken = values if speakers is None else np.where(speakers, values, np.nan)
            sums[place, :, row] = delivery.hearing.sums(spoken, *anywhere)
    return sums
