"""The conversation in Concordia, in a lean form: its minimal entities, and no game master."""

import pickle
from pathlib import Path

import jobs
import numpy as np
from concordia.associative_memory.basic_associative_memory import AssociativeMemoryBank
from concordia.contrib.language_models.openai.gpt_model import GptLanguageModel
from concordia.prefabs.entity import minimal
from concordia.typing.entity import free_action_spec

SAVED = Path("checkpoint.pickle")

model = GptLanguageModel("writer", api_key="unused", api_base=jobs.URL)
entities = [
    minimal.Entity(
        params={
            "name": f"Agent {number}",
            "custom_instructions": f"You are {jobs.persona(number)}.",
        }
    ).build(model, AssociativeMemoryBank(sentence_embedder=lambda _: np.ones(3)))
    for number in range(jobs.TALKERS)
]

done = 0
if SAVED.exists():
    done, states = pickle.loads(SAVED.read_bytes())
    for entity, state in zip(entities, states, strict=True):
        entity.set_state(state)

for step in range(done, jobs.MESSAGES):
    said = [entity.act(free_action_spec(call_to_action=jobs.TASK)) for entity in entities]
    for speaker, message in enumerate(said):
        for listener in (speaker, *jobs.neighbours(speaker)):
            entities[listener].observe(message)
    if jobs.CHECKPOINTS:  # Concordia's own Simulation also saves these states after each step
        SAVED.write_bytes(pickle.dumps((step + 1, [entity.get_state() for entity in entities])))

remembered = entities[0].get_component("__memory__").get_all_memories_as_text()
assert len(remembered) == 5 * jobs.MESSAGES
