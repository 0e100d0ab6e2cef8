"""The conversation in mesa-llm, in a lean form: no reasoning step and no summaries."""

import pickle
from pathlib import Path

import jobs
from mesa import Model
from mesa_llm.llm_agent import LLMAgent
from mesa_llm.memory.st_memory import ShortTermMemory
from mesa_llm.reasoning.react import ReActReasoning

SAVED = Path("checkpoint.pickle")


class Talker(LLMAgent):
    """A Talker writes one message in each step, from everything that it remembers."""

    def step(self):
        answer = self.llm.generate([self.memory.get_prompt_ready(), jobs.TASK])
        self.message = answer.choices[0].message.content


class Town(Model):
    """A Town has all its agents write, and then delivers the messages."""

    def __init__(self):
        super().__init__()
        self.talkers = [
            Talker(self, ReActReasoning, "openai/writer", jobs.persona(number), api_base=jobs.URL)
            for number in range(jobs.TALKERS)
        ]
        for talker in self.talkers:
            talker.memory = ShortTermMemory(talker, n=jobs.MESSAGES, display=False)

    def step(self):
        for talker in self.talkers:
            talker.step()
        for number, talker in enumerate(self.talkers):
            talker.send_message(talker.message, [self.talkers[n] for n in jobs.neighbours(number)])


town = pickle.loads(SAVED.read_bytes()) if SAVED.exists() else Town()
while town.steps < jobs.MESSAGES:
    town.step()
    if jobs.CHECKPOINTS:  # mesa-llm has no checkpoints of its own, but a Mesa model can be pickled
        SAVED.write_bytes(pickle.dumps(town))

assert len(town.talkers[0].memory.short_term_memory) == jobs.MESSAGES
