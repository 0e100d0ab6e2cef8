"""Two belief agents in a plain chat loop, on the embedded models.

python examples/chat_loop.py
"""

from swaylab import BeliefAgent

TOPIC = {
    "for": "The town should expand its rail network",
    "against": "The town should keep investing in roads",
}


def chat(turns: int = 3, **models: object) -> dict[str, BeliefAgent]:
    """`models` may name a generator and an appraiser, or pass your own objects."""
    agents = {
        "advocate": BeliefAgent(TOPIC, opinion=0.95, kappa=30, persona="a commuter", **models),
        "waverer": BeliefAgent(TOPIC, opinion=0.3, kappa=1, persona="a shopkeeper", **models),
    }
    for _ in range(turns):
        for speaker, listener in (("advocate", "waverer"), ("waverer", "advocate")):
            text = agents[speaker].speak()
            agents[listener].hear(text, speaker=speaker)
            print(f"{speaker}: {text}\n    ({listener} is now at {agents[listener].opinion:.2f})")
    return agents


if __name__ == "__main__":
    chat()
