"""A mind of your own, after Jager and Amblard: near views attract, and distant ones repel."""

import numpy as np

import swaylab


class Repulsion:
    def __init__(self, rate: float = 0.2, accept: float = 0.2, reject: float = 0.4) -> None:
        self.rate, self.accept, self.reject = rate, accept, reject

    def update(self, heard: swaylab.Heard) -> np.ndarray:
        gap = heard.evidence - heard.opinion[heard.listener]
        sign = np.select([abs(gap) < self.accept, abs(gap) > self.reject], [1, -1], 0)
        pull = np.bincount(heard.listener, heard.weight * sign * gap, len(heard.opinion))
        return np.clip(heard.opinion + self.rate * pull, 0, 1)


if __name__ == "__main__":
    changes = {"groups.everyone.mind": "repulsion", "channel.kind": "exact", "rounds": 60}
    study = swaylab.Study("belief-consensus").set(changes)
    print(swaylab.run(study, "results/repulsion", minds={"repulsion": Repulsion()}))
