"""The channels, by the names that studies give them."""

from swaylab.channel.base import Channel
from swaylab.channel.exact import Exact
from swaylab.channel.language import Language
from swaylab.channel.pool import Pool
from swaylab.channel.profile import Profiled
from swaylab.study.model_schema import ChannelSpec

CHANNELS: dict[str, type[Channel]] = {
    "language": Language,
    "exact": Exact,
    "profile": Profiled,
    "pool": Pool,
}


def channel_of(spec: ChannelSpec) -> type[Channel]:
    return CHANNELS[spec.kind]
