"""Playing a run with made-up replies, to see what its settings change before anything is paid for.

A made-up reply is a hash of everything that would be sent for it. Two runs therefore stay
identical for exactly as long as their models would be sent the same requests and their numeric
agents would hold the same opinions.
"""

import hashlib
import json
import random
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from swaylab.llm.base import Reply, Request, Role
from swaylab.llm.gate import Call
from swaylab.llm.local.source import Ability
from swaylab.llm.speech.roles import SCALES
from swaylab.runner.counter import CallCounter
from swaylab.sim.channels.base import channel_of
from swaylab.sim.channels.resources import ChannelFiles
from swaylab.sim.loop import Simulation
from swaylab.sim.records import Run


class ModelTraits(NamedTuple):
    """ModelTraits are what a dry play must know about a model, looked up by the model's name."""

    job: Callable[[str], Ability] = lambda _: "generate"
    heeds_temperature: Callable[[str], bool] = lambda _: True


class MadeUpReplies(CallCounter):
    """MadeUpReplies stands in for the gate. It notes each request, and calls no model.

    Args:
        run: The run that is played.
        traits: What is known about the run's models.
        attempt: A number that selects one of many sets of made-up replies.
    """

    def __init__(self, run: Run, traits: ModelTraits, attempt: int) -> None:
        super().__init__(traits.job)
        self.under(run.settings, run.topics[0])
        self.sent = hashlib.sha256()  # a digest of every request made for an agent so far
        self.templates_sent: dict[int, dict[str, str]] = defaultdict(dict)  # by agent and key
        self._run = run
        self._traits = traits
        self._attempt = attempt

    def ask(
        self, model: str, request: Request, call: Call, verdict: Callable[[Reply], str]
    ) -> Reply:
        """Note a request, and return a made-up reply to the request."""
        temperature = request.temperature if self._traits.heeds_temperature(model) else None
        sent = repr((model, request.prompt, temperature, call.round, call.agent, call.purpose))
        # Audits and broadcasters' messages matter only through what agents then hear.
        if call.run is not None and call.agent is not None and call.agent < self._run.size:
            self.sent.update(sent.encode(errors="replace"))
            self.templates_sent[call.agent] |= request.templates
        dice = random.Random(f"{self._attempt} {request.seed} {sent}".encode(errors="replace"))
        usual = self._usual(request, call)
        return replace(usual, text=self._varied(usual.text, request, dice))

    def _varied(self, usual: str, request: Request, dice: random.Random) -> str:
        """Return a reply in the form of the usual reply, but with a random score or answer."""
        if request.hypotheses:
            (reading,) = json.loads(usual)
            reading["logits"] = [
                [logit + dice.uniform(-6, 6) for logit in row] for row in reading["logits"]
            ]
            return json.dumps([reading])
        if request.role == Role.READER:
            return str(dice.randint(0, 2))
        if request.role in SCALES:
            return f"{dice.uniform(*SCALES[request.role]):.2f}"
        # A made-up action stays the usual one, which is allowed and keeps a world going.
        if request.role != Role.GENERATOR or any(key.endswith("act") for key in request.templates):
            return usual
        message = usual.replace(") ", f") {dice.getrandbits(32):x} ", 1)
        if not request.example:
            return message
        example = request.example.rpartition("Answer: ")[2]
        options = (list(topic.form.choices) for topic in self._run.settings.discussed)
        answers = next((names for names in options if example in names), None)
        answer = dice.choice(answers) if answers else str(dice.randint(1, 999))
        return re.sub(f"{re.escape(example)}$", lambda _: answer, message)


class DryPlay:
    """A DryPlay is one run played with made-up replies. Rounds are played only when asked for.

    Args:
        run: The run to play. It must need none of the user's own code.
        saved: The profile and calibration files that the study names.
        traits: What is known about the run's models.
        attempt: A number that selects one of many sets of made-up replies.
    """

    def __init__(self, run: Run, saved: ChannelFiles, traits: ModelTraits, attempt: int) -> None:
        self.run = run
        self.gate = MadeUpReplies(run, traits, attempt)
        self._digests: list[bytes] = []
        self._unplayed = self._play(saved)

    def digests(self) -> Iterator[bytes]:
        """Yield, for each round, a digest of the requests, opinions, arguments and actions."""
        for round_ in range(self.run.settings.rounds + 1):
            if round_ == len(self._digests):
                self._digests.append(next(self._unplayed, b""))
            yield self._digests[round_]

    def _play(self, saved: ChannelFiles) -> Iterator[bytes]:
        resources = self.gate.resources(saved, counting=False)
        run = self.run
        if channel_of(run.settings.channel).uses_models():
            run = resources.argued(run)
        simulation = Simulation(run)
        channel = channel_of(run.settings.channel).open(run, resources)
        for played in simulation.play(channel):
            digest = self.gate.sent
            if not run.settings.topicless:
                digest.update(played.said.opinion[:, : run.size].round(12).tobytes())
                digest.update(played.said.meant[:, : run.size].round(12).tobytes())
            digest.update(simulation.state.knowledge.since[: run.size].tobytes())
            for column in played.said.actions.values():
                digest.update(repr(np.asarray(column).tolist()).encode())
            yield digest.digest()
