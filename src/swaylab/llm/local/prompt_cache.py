"""The memory that an embedded generator sets aside for prompts that it has already read.

Agents speak in turn, so a cache too small for all their histories drops each before it is used.
"""

from swaylab.llm.local.processor import free_memory

USUAL = 512 * 2**20  # bytes; enough for prompts that agents share
BLOCK = 32  # a quantised cache needs a head's size to be a multiple of this
_MARGIN = 1.5  # for replies that are longer than usual, and for prompts of other kinds


def token_bytes(layers: int, heads: int, head_size: int) -> float:
    """What one token's keys and values take, in eight bits where they can be, or else sixteen."""
    each = 2 if head_size % BLOCK else 1 + 2 / BLOCK
    return 2 * layers * heads * head_size * each


def size(histories: float) -> float:
    """The cache for histories of so many bytes, within half of the memory that is free."""
    return max(USUAL, min(_MARGIN * histories, free_memory() / 2))


def share_served(histories: float) -> float:
    """How much of what could come from the cache does, if histories grow steadily to this size.

    Nothing does once they have outgrown it, and the tokens read so far grow with the square.
    """
    return min(1.0, size(histories) / histories) ** 2 if histories else 1.0
