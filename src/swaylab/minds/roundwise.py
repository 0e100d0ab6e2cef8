"""What minds share that hold a number and move it once a round, from all that they heard."""

import numpy as np

from swaylab.dynamics.arrays import Floats, Ints
from swaylab.dynamics.belief import STEP_COLUMNS, new_log
from swaylab.dynamics.hearing import Edges, Sums
from swaylab.minds.base import Mind
from swaylab.rounds.messages import Played
from swaylab.rounds.stage import Stage
from swaylab.store.records import Round


class Roundwise(Mind):
    """A kind gives `moved`, and perhaps a `reach`. It is left alone where it cannot move."""

    normalised = True  # whether the weights of what a listener heard sum to 1

    def moved(self, played: Played, topic: int) -> Floats:
        """Every speaker's next opinion. Only those of its own free agents are used."""
        raise NotImplementedError

    def reach(self, stage: Stage, topic: int) -> Floats:
        """How far evidence may lie from each listener's opinion and still count."""
        return np.full(len(self.members), np.inf) if stage.bounds is None else stage.bounds

    def sums(self, played: Played, topic: int, own: float = 0.0) -> Sums:
        stage, said, delivery = played
        assert said.evidence is not None
        reach = self.reach(stage, topic)
        return delivery.hearing.sums(said.evidence[topic], said.opinion[topic], reach, own)

    def counted(self, played: Played, topic: int, listeners: Ints) -> Edges:
        """The utterances that count for these listeners."""
        stage, said, delivery = played
        assert said.evidence is not None
        edges = delivery.hearing.edges(listeners[self.free[topic, listeners]])
        gap = np.abs(said.evidence[topic, edges.speaker] - said.opinion[topic, edges.listener])
        near = gap <= self.reach(stage, topic)[edges.listener]
        listener, speaker, weight = (column[near] for column in edges)
        if self.normalised:
            weight = weight / np.bincount(listener, weight)[listener]
        return Edges(listener, speaker, weight)

    def update(self, played: Played, listeners: Ints | None) -> None:
        for topic, opinion in enumerate(self.views.opinion):
            np.copyto(opinion, self.moved(played, topic), where=self.free[topic])

    def steps(self, played: Played, listeners: Ints, following: Round) -> Floats:
        """A row for each utterance that counted. `before` and `after` span the round."""
        said, logs = played.said, []
        assert said.evidence is not None
        for topic in range(len(said.opinion)):
            listener, speaker, weight = self.counted(played, topic, listeners)
            columns = {
                "listener": listener,
                "speaker": speaker,
                "topic": topic,
                "via": topic,
                "evidence": said.evidence[topic, speaker],
                "weight": weight,
                "before": said.opinion[topic, listener],
                "after": following.reached[topic, listener],
            }
            logs.append(new_log(len(listener)))
            for index, name in enumerate(STEP_COLUMNS):
                logs[-1][:, index] = columns.get(name, np.nan)
        return np.vstack(logs)
