"""What channels share that draw each utterance's evidence from a source, and call no model."""

from collections.abc import Sequence

import numpy as np

from swaylab.channel.cues import rehearsed
from swaylab.channel.options import shared_out
from swaylab.channel.stanced import Stanced
from swaylab.dynamics.arrays import Ints, widened
from swaylab.rounds.messages import Intent
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.speech.profile import Deck, Levels
from swaylab.speech.replies import Status
from swaylab.store.records import Round


class Drawn(Stanced):
    sources: Sequence[Deck | Levels]  # by topic
    places: Ints  # each kind of agent's place in a deck; the last is the broadcasters'
    pool: str | None = None  # the digest under which the texts are stored, if there are any

    def transmit(self, stage: Stage, views: Views, intents: Sequence[Intent]) -> Round:
        opinion = views.opinion.copy()
        if stage.final:
            return Round(opinion)
        stance = self.stances(stage, views)
        speakers = self.places[widened(stage.phase.agents.kind, opinion.shape[1], -1)]
        drawn = [
            source.draw(speakers, np.maximum(stance[topic], 0), stage.draws("draw", topic))
            for topic, source in enumerate(self.sources)
        ]
        raw = shared_out(stage, stance, np.array([each.raw for each in drawn]))
        status = np.where(np.isnan(raw), np.int8(Status.UNREADABLE), np.int8(Status.OK))
        if stage.seats is not None or not stage.speaking.all():
            silent = ~stage.speaking
            raw[silent], stance[silent], status[silent] = np.nan, -1, Status.SILENT
            self.add_scripts(stage, raw, stance, status)
        record = self.read(Round(opinion, None, raw, stance, status))
        if self.pool:
            picks = np.array([each.picks for each in drawn])
            record.picks, record.pool = np.where(stance < 0, -1, picks).astype(np.int32), self.pool
        return rehearsed(stage, views, record)
