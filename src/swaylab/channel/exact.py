"""Evidence is the speaker's opinion."""

from collections.abc import Sequence

import numpy as np

from swaylab.channel.base import Channel, StandIn
from swaylab.channel.cues import rehearsed
from swaylab.rounds.messages import Intent
from swaylab.rounds.stage import Stage
from swaylab.rounds.views import Views
from swaylab.store.records import Round
from swaylab.study.model_schema import ChannelSpec


class Exact(Channel):
    faithful = True

    @classmethod
    def stand_in(cls, spec: ChannelSpec) -> StandIn:
        notice = "Exact channel: evidence is the speaker's belief, and no model spoke."
        return StandIn("the exact channel", notice)

    def transmit(self, stage: Stage, views: Views, intents: Sequence[Intent]) -> Round:
        return rehearsed(stage, views, self.opinions(stage, views))

    def opinions(self, stage: Stage, views: Views) -> Round:
        opinion = views.opinion.copy()
        if stage.final:
            return Round(opinion)
        everyone = stage.on_air.all()
        return Round(opinion, opinion if everyone else np.where(stage.on_air, opinion, np.nan))
