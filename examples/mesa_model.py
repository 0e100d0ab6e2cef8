"""Belief agents inside a Mesa model: each step, every resident talks to one other.

pip install mesa
python examples/mesa_model.py
"""

import mesa

from swaylab import BeliefAgent

TOPIC = {
    "for": "The town should expand its rail network",
    "against": "The town should keep investing in roads",
}


class Resident(mesa.Agent):
    def __init__(self, model: mesa.Model, mind: BeliefAgent) -> None:
        super().__init__(model)
        self.mind = mind

    def step(self) -> None:
        other = self.random.choice([agent for agent in self.model.agents if agent is not self])
        other.mind.hear(self.mind.speak(), speaker=self.unique_id)


class Town(mesa.Model):
    def __init__(self, residents: int = 5, seed: int = 0, **models: object) -> None:
        """`models` may name a generator and an appraiser. All residents share one loaded copy."""
        super().__init__(rng=seed)
        for index in range(residents):
            opinion, own_seed = index / (residents - 1), self.random.randrange(2**32)
            Resident(self, BeliefAgent(TOPIC, opinion=opinion, kappa=1, seed=own_seed, **models))
        self.collector = mesa.DataCollector(agent_reporters={"opinion": lambda a: a.mind.opinion})
        self.collector.collect(self)

    def step(self) -> None:
        self.agents.shuffle_do("step")
        self.collector.collect(self)


if __name__ == "__main__":
    town = Town()
    for _ in range(3):
        town.step()
    print(town.collector.get_agent_vars_dataframe().unstack().round(2))
