"""Evidence is the opinion that the speaker expresses."""

from swaylab.channel.base import StandIn
from swaylab.channel.numeric import NumericChannel
from swaylab.study.model_schema import ChannelSpec
from swaylab.study.registry import register


@register("exact")
class Exact(NumericChannel):
    """Listeners get the number itself. It is simulated, and calls nothing."""

    faithful = shares = True

    @classmethod
    def stand_in(cls, spec: ChannelSpec) -> StandIn:
        """Nothing takes the models' place."""
        notice = "Exact channel: evidence is the speaker's belief, and no model spoke."
        return StandIn("the exact channel", notice)
