"""Opinions on a topic with several options, and what agents remember of past choices.

A speaker's lean is 0.5 plus half of its leading share's margin over the next. With two options,
that is the leading share itself.
"""

import numpy as np

from swaylab.numerics.arrays import Flags, Floats, Ints

_TIED = 1e-12


def leaders(shares: Floats) -> Flags:
    """Return, as (options, agents), whether each option has the agent's largest share."""
    return shares >= shares.max(axis=0) - _TIED


def leading(shares: Floats, draws: Floats) -> tuple[Ints, Floats]:
    """Return each agent's leading option and its lean. The agent's uniform draw breaks a tie."""
    tied = leaders(shares)
    lead = (tied.cumsum(axis=0, dtype=np.int8) > draws * tied.sum(axis=0)).argmax(axis=0)
    first, second = np.zeros((2, shares.shape[1]))
    for row in shares:
        first, second = np.maximum(first, row), np.maximum(second, np.minimum(first, row))
    return lead, 0.5 + (first - second) / 2


def shares_of(lead: Ints, lean: Floats, options: int) -> Floats:
    """Return the shares that have a given leader and lean, with all other options equal.

    Args:
        lead: Each agent's leading option.
        lean: Each agent's lean towards that option.
        options: The number of options.
    """
    margin = np.maximum(2 * lean - 1, -1 / (options - 1))
    return (1 - margin) / options + margin * (np.arange(options)[:, None] == lead)


def votes(shares: Floats) -> Floats:
    """Return each option's share of the votes. An agent votes for its leader, and splits a tie."""
    tied = leaders(shares[:, ~np.isnan(shares[0])])
    return (tied / tied.sum(axis=0)).mean(axis=1) if tied.size else np.full(len(shares), np.nan)


FACTS = ("both", "theirs", "own")  # who chose an option: both, only the other, or only the agent


class ChoiceMemory:
    """A ChoiceMemory holds who chose each option in each agent's last meetings, latest first.

    Among several speakers, the other's choice is the share of them who chose the option.
    """

    def __init__(self, agents: int, options: int, lags: int) -> None:
        self.facts = np.zeros((agents, options, len(FACTS), lags), np.float32)

    def fill(self, agents: Flags, chosen: Floats) -> None:
        """Give some agents a past in which everyone agreed with `chosen`, as (options, agents)."""
        self.facts[agents] = 0
        self.facts[agents, :, 0] = chosen.T[agents, :, None]

    def note(self, agents: Flags, chosen: Floats, heard: Floats) -> None:
        """Add one meeting to some agents' memories, and forget their oldest meeting.

        Args:
            agents: For each agent, whether it took part.
            chosen: Each agent's own choice, as (options, agents).
            heard: The share of the other speakers who chose each option, as (options, agents).
        """
        own = chosen.T[agents]
        others = heard.T[agents]
        latest = np.stack([own * others, (1 - own) * others, own * (1 - others)], axis=-1)
        self.facts[agents] = np.concatenate([latest[..., None], self.facts[agents, ..., :-1]], -1)


def drawn(chances: Floats, draws: Floats) -> Floats:
    """Return a random choice for each agent, as (options, agents) with 1 at the chosen option.

    Args:
        chances: The options' weights, as (options, agents). They need not sum to 1.
        draws: A uniform random number for each agent.
    """
    edges = np.cumsum(chances, axis=0)
    chosen = np.minimum((draws * edges[-1] >= edges).sum(axis=0), len(chances) - 1)
    return (chosen == np.arange(len(chances))[:, None]).astype(float)
