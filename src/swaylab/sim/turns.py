"""Who speaks when: the order of turns in meetings, and the end of the talk once all agree.

With `until = "unanimous"`, the talk ends once every agent gives the same answer. The rounds that
remain are played in silence, and so call no model. The last round is played as usual, so that the
final opinions are measured after everything has been heard.
"""

import numpy as np

from swaylab.llm.base import Reply
from swaylab.llm.speech.answers import form_for
from swaylab.llm.speech.replies import Status
from swaylab.numerics import rng
from swaylab.numerics.arrays import Floats
from swaylab.numerics.options import leaders
from swaylab.sim.conditions import Agenda, Conditions, Members
from swaylab.sim.log import Messages, Place, RoundResult
from swaylab.spec.topics import Topic, blocks


def planned_messages(conditions: Conditions, opinion: Floats) -> Messages:
    """Return an empty log with a place for each message that a round will have.

    The messages of the first meeting come first, turn by turn. Broadcasts come last.

    Args:
        conditions: The round's conditions, which say who speaks and who meets.
        opinion: Each speaker's opinion as the round begins, as (rows, speakers).
    """
    speaks = np.any(conditions.speaking, axis=0)
    if conditions.posting:
        return Messages(opinion).only(np.flatnonzero(speaks))
    places: list[Place] = []
    for meeting, members in conditions.meetings.items():
        order = _speaking_order(conditions, meeting, members) * conditions.agenda.turns
        spoken = [speakers for each in order if (speakers := [a for a in each if speaks[a]])]
        for turn, speakers in enumerate(spoken):
            places += [Place(speaker, meeting, turn) for speaker in speakers]
    if not places:
        return Messages(opinion)
    places += [Place(speaker) for speaker in sorted(conditions.broadcasts) if speaks[speaker]]
    speaker, meetings, turns = np.array(places, np.int32).T
    return Messages(opinion[:, speaker], speaker=speaker, meeting=meetings, turn=turns)


def _speaking_order(conditions: Conditions, meeting: int, members: Members) -> list[list[int]]:
    """Return who speaks in each turn. A host is first, and the order of the others is drawn."""
    first = [] if members.host is None else [[members.host]]
    if conditions.agenda.together:
        return [*first, list(members.guests)]
    key = rng.stream(conditions.run.seed, "turns", conditions.round, meeting)
    return first + [[members.guests[at]] for at in rng.permutation(key, len(members.guests))]


class Unanimity:
    """Unanimity follows one run's answers, and silences the rounds after all agents have agreed.

    It reads only the rounds' records, so a resumed or replayed run ends in the same round.
    """

    def __init__(self) -> None:
        self._reached = False
        self._latest: RoundResult | None = None

    def note(self, played: RoundResult) -> None:
        """Remember the round that has just been played."""
        self._latest = played

    def applied_to(self, conditions: Conditions) -> Conditions:
        """Return a round's conditions, in which nobody speaks or meets if the talk has ended."""
        self._reached = bool(conditions.settings.until) and (
            self._reached or (self._latest is not None and _is_unanimous(self._latest))
        )
        if conditions.final or not self._reached:
            return conditions
        return conditions._replace(
            speaking=np.zeros_like(conditions.speaking),
            meeting=None if conditions.meeting is None else np.full_like(conditions.meeting, -1),
            agenda=Agenda(),
        )


def _is_unanimous(played: RoundResult) -> bool:
    """Return whether all agents, confederates included, gave one readable answer on each topic."""
    conditions = played.conditions
    topics = zip(conditions.settings.discussed, blocks(conditions.topics), strict=True)
    every = (_answers(played, topic, rows) for topic, rows in topics)
    return all((answers == answers[:1]).all() for answers in every)


def _answers(played: RoundResult, topic: Topic, rows: slice) -> Floats:
    """Return each agent's latest answer as an option's index or a number. NaN stands for none."""
    conditions, said, _ = played
    size = conditions.run.size
    opinions = said.opinion[rows, :size]
    options = list(topic.form.choices)
    answers = opinions[0].copy()
    if options:
        tied = leaders(opinions)
        answers = np.where(tied.sum(axis=0) == 1, tied.argmax(axis=0), np.nan)
    # An LLM agent's shares may be its model's probabilities, so the answer is read in its words.
    latest, form = said.latest, form_for(topic)
    spoke = conditions.phase.agents.llm_agents & (latest.statuses()[rows.start, :size] == Status.OK)
    if form and latest.texts:
        for agent in np.flatnonzero(spoke).tolist():
            reply = Reply(latest.texts[rows.start][agent] or "")
            if answer := form.read(reply, conditions.settings.phrasebook).text:
                answers[agent] = options.index(answer) if options else float(answer)
    return answers[conditions.present[rows.start, :size]]
