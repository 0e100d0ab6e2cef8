"""One belief agent on its own, for use inside any framework."""

import json
import math
import secrets
import threading
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from swaylab.dynamics import belief
from swaylab.dynamics.stances import stance_of
from swaylab.errors import InputError, StudyStopped
from swaylab.files.text import parse_json
from swaylab.minds.belief import rule_of
from swaylab.models.base import Model
from swaylab.models.gate import Call
from swaylab.population.agents import from_groups
from swaylab.speech.calibration import calibrated
from swaylab.speech.prompts import Cue
from swaylab.speech.replies import Status
from swaylab.speech.roles import Roles
from swaylab.speech.standalone import standalone
from swaylab.study.checks import require
from swaylab.study.description import plain
from swaylab.study.resolve import settings_of
from swaylab.study.schema import DEFAULT_APPRAISER, DEFAULT_GENERATOR, Settings
from swaylab.study.values import HEAVIEST

_FORMAT = 1
_STATE = ("total", "count", "opinion")
ByTopic = float | Mapping[str, float]


class BeliefAgent:
    """An opinion held as a number outside the model, which only puts it into words.

    Args:
        topics: One mapping with `for` and `against`, or a list of them, each with a `name`.
        opinion: The starting view, from 0 (against) to 1 (for); or one for each topic, by name.
        kappa: Stubbornness, from 0 to infinity; or one for each topic.
        persona: Who it speaks as, such as "a commuter".
        gamma: The share of past evidence that is kept.
        forgetting: Whether that applies at each "utterance" or once a "round".
        links: Mappings with `from`, `to` and `strength`, by which one topic moves another.
        generator, appraiser: A name such as "openai/gpt-5.4-mini", or your own `Model`. None is
            loaded until it is needed.
        endpoints: Servers by name, each a mapping with a `url`.
        tau: A calibration of the appraiser, as `swaylab appraise` fits one.
        seed: Makes its words repeatable, with a model that takes a seed.

    >>> topic = {"for": "Build the tram", "against": "Keep the buses"}
    >>> agent = BeliefAgent(topic, opinion=0.8, kappa=2)
    >>> agent.observe(0.1)
    >>> round(agent.opinion, 3)
    0.567
    """

    def __init__(
        self,
        topics: Mapping[str, str] | Sequence[Mapping[str, str]],
        *,
        opinion: ByTopic = 0.5,
        kappa: ByTopic = 4.0,
        persona: str = "",
        gamma: float = 0.7,
        forgetting: str = "utterance",
        links: Sequence[Mapping[str, Any]] = (),
        generator: str | Model = DEFAULT_GENERATOR,
        appraiser: str | Model = DEFAULT_APPRAISER,
        endpoints: Mapping[str, Mapping[str, str]] | None = None,
        tau: float | None = None,
        seed: int | None = None,
    ) -> None:
        if tau is not None and not 0 < tau < math.inf:
            raise InputError("tau must be a number above 0.")
        roles = {"generator": generator, "appraiser": appraiser}
        self._own = {
            f"own/{role}": model for role, model in roles.items() if not isinstance(model, str)
        }
        described = plain(
            {
                "topics": [{"name": "topic", **topics}]
                if isinstance(topics, Mapping)
                else list(topics),
                "links": list(links),
                "network": {"kind": "complete"},
                "groups": {
                    "agent": {"count": 1, "opinion": opinion, "kappa": kappa, "persona": persona}
                },
                "belief": {"gamma": gamma, "forgetting": forgetting},
                "channel": {
                    role: m if isinstance(m, str) else f"own/{role}" for role, m in roles.items()
                },
                "endpoints": endpoints or {},
            },
            "BeliefAgent",
        )
        self._settings = settings = settings_of(Settings, described, {}, "BeliefAgent")
        self._names = [topic.name for topic in settings.topics]
        self._tau, self._seed = tau, secrets.randbits(40) if seed is None else seed
        start = from_groups(settings.groups, self._names, [1], self._seed)
        self._beliefs = belief.Beliefs.starting(start.prior, start.trait("kappa"))
        self._rule = rule_of(settings.belief, settings.topics, settings.links)
        self._stepped = np.zeros(len(self._names), bool)
        self._history: list[dict[str, Any]] = []
        self._spoken = 0
        self._languages: dict[str, Roles] = {}
        self._lock = threading.Lock()

    @property
    def opinions(self) -> dict[str, float]:
        """The opinion on each topic, from 0 (against) to 1 (for).

        >>> agent.opinions
        {'topic': 0.8}
        """
        return dict(zip(self._names, self._beliefs.opinion[:, 0].tolist(), strict=True))

    @property
    def opinion(self) -> float:
        """The opinion on its only topic, or on the first of several.

        >>> agent.opinion
        0.8
        """
        return float(self._beliefs.opinion[0, 0])

    @property
    def history(self) -> list[dict[str, Any]]:
        """Every step: speaker, text, topic, via, evidence, weight, before and after.

        >>> agent.observe(0.1, speaker="Bo")
        >>> [(step["speaker"], step["evidence"]) for step in agent.history]
        [('Bo', 0.1)]
        """
        return [dict(step) for step in self._history]

    def speak(self, topic: str | None = None) -> str:
        """Put an opinion into words; of several topics, each in turn unless one is named.

        Args:
            topic: The name of a topic.

        >>> agent.speak()
        '...rail...'
        """
        return self._say(topic, Cue())

    def reply(self, message: str, *, topic: str | None = None, argument: str | None = None) -> str:
        """Answer a message in character, from its own stance. Only `hear` lets a message move it.

        Args:
            message: What was said. The prompt quotes it as data.
            topic: The name of a topic; of several, each in turn unless one is named.
            argument: A reason to give, which it puts in its own words.

        >>> agent.reply("Roads are cheaper.", argument="Trains cut air pollution")
        '...rail...'
        """
        if not (isinstance(message, str) and message.strip()):
            raise InputError("reply needs a message to answer. To speak first, use speak().")
        return self._say(topic, Cue(message, argument))

    def _say(self, topic: str | None, cue: Cue) -> str:
        require(topic, self._names, "speak", "topic")
        with self._lock:
            turn, self._spoken = self._spoken, self._spoken + 1
        index = turn % len(self._names) if topic is None else self._names.index(topic)
        settings, model = self._settings, self._settings.channel.generator
        stance, persona = (
            int(stance_of(self._beliefs.opinion[index, 0])),
            settings.groups["agent"].persona,
        )
        said = self._language(model).speak(
            model, settings.topics[index], stance, persona, Call(round=turn), cue
        )
        if said.status is not Status.OK:
            raise StudyStopped(
                f"{model} gave no usable utterance ({said.status.word}): {said.text[:200]!r}"
            )
        return said.text

    def hear(
        self, text: str, *, speaker: str | int | None = None, weight: float = 1.0
    ) -> dict[str, float]:
        """Read a text and move on the topics that it addresses. Gives the evidence read for those.

        A reading that is refused or unreadable is no step, and comes with a warning.

        Args:
            text: What was said.
            speaker: Who said it, for the history.
            weight: Its weight, where an ordinary utterance has 1.

        >>> agent.hear("I had soup for lunch.")
        {}
        """
        evidence = {}
        for topic in self._settings.topics if text.strip() else ():
            score = self._language(self._settings.channel.appraiser).appraise(
                topic, text, Call(), True
            )
            if score.status is Status.OK:
                evidence[topic.name] = float(calibrated(np.array(score.value), self._tau))
            elif score.status.missing:
                warnings.warn(
                    f"The appraiser's reply on {topic.name} was {score.status.word}.", stacklevel=2
                )
        self._take(evidence, weight, speaker, text)
        return evidence

    def observe(
        self, evidence: ByTopic, *, speaker: str | int | None = None, weight: float = 1.0
    ) -> None:
        """Take evidence that is already a number: for the first topic, or keyed by topic.

        Args:
            evidence: From 0 (against) to 1 (for).
            speaker: Who said it, for the history.
            weight: Its weight, where an ordinary utterance has 1.

        >>> agent.observe(0.1)
        >>> round(agent.opinion, 3)
        0.567
        """
        self._take(
            evidence if isinstance(evidence, Mapping) else {self._names[0]: evidence},
            weight,
            speaker,
            None,
        )

    def end_round(self) -> None:
        """With forgetting="round", let the next step on each topic forget again.

        >>> agent.end_round()
        """
        self._stepped[:] = False

    def _take(
        self, evidence: Mapping[str, float], weight: float, speaker: object, text: str | None
    ) -> None:
        for name, value in evidence.items():
            require(name, self._names, "evidence", "topic")
            if not 0 <= value <= 1:
                raise InputError(f"Evidence must lie from 0 to 1, not {value}.")
        if not 0 < weight <= HEAVIEST:
            raise InputError(f"weight must lie above 0 and within {HEAVIEST:g}, not {weight}.")
        heard = np.array([[evidence.get(name, np.nan)] for name in self._names], float)
        log = belief.new_log(belief.steps_per_utterance(self._rule))
        weights = np.full(len(heard), float(weight))
        with self._lock:
            taken = belief.hear(
                self._beliefs, self._rule, 0, 0, heard, weights, 1.0, self._stepped, log, 0
            )
            for row in log[:taken].tolist():
                step: dict[str, Any] = dict(zip(belief.STEP_COLUMNS, row, strict=True))
                self._history.append(
                    {"speaker": speaker, "text": text}
                    | {key: self._names[int(step[key])] for key in ("topic", "via")}
                    | {key: step[key] for key in ("evidence", "weight", "before", "after")}
                )

    def _language(self, model: str) -> Roles:
        with self._lock:
            if model not in self._languages:
                settings = self._settings
                self._languages[model] = standalone(
                    settings.channel, model, settings.endpoints, self._own.get(model), self._seed
                )
            return self._languages[model]

    def to_json(self) -> str:
        """The agent's whole state. It holds no key, and no model object.

        >>> agent.to_json()
        '{"format": 1, ...}'
        """
        settings, group = self._settings, self._settings.groups["agent"]
        by_topic = {
            name: dict(zip(self._names, getattr(self._beliefs, name)[:, 0].tolist(), strict=True))
            for name in ("prior", "kappa")
        }
        arguments = {
            **settings.model_dump(include={"topics", "links", "endpoints"}),
            **settings.belief.model_dump(include={"gamma", "forgetting"}),
            **settings.channel.model_dump(include={"generator", "appraiser"}),
            "opinion": by_topic["prior"],
            "kappa": {name: "inf" if math.isinf(k) else k for name, k in by_topic["kappa"].items()},
            "persona": group.persona,
            "tau": self._tau,
            "seed": self._seed,
        }
        state = {name: getattr(self._beliefs, name)[:, 0].tolist() for name in _STATE}
        state |= {
            "stepped": self._stepped.tolist(),
            "spoken": self._spoken,
            "history": self._history,
        }
        return json.dumps({"format": _FORMAT, "arguments": arguments, "state": state}, default=str)

    @classmethod
    def from_json(
        cls,
        text: str,
        *,
        generator: str | Model | None = None,
        appraiser: str | Model | None = None,
    ) -> "BeliefAgent":
        """Restore an agent. Your own model objects must be given again.

        Args:
            text: What `to_json` gave.
            generator, appraiser: Models to use in place of those that were saved by name.

        >>> BeliefAgent.from_json(agent.to_json()).opinion
        0.8
        """
        saved = parse_json(text, "The saved agent")
        try:
            if saved["format"] > _FORMAT:
                raise InputError("This agent was saved by a newer swaylab. Upgrade to restore it.")
            arguments, state = saved["arguments"], saved["state"]
            for role, model in (("generator", generator), ("appraiser", appraiser)):
                if model is None and arguments[role] == f"own/{role}":
                    raise InputError(
                        f"This agent had a {role} object of yours. Pass it again as {role}=."
                    )
                arguments[role] = arguments[role] if model is None else model
            agent = cls(**arguments)
            for name in _STATE:
                getattr(agent._beliefs, name)[:, 0] = state[name]
            if not ((agent._beliefs.opinion >= 0) & (agent._beliefs.opinion <= 1)).all():
                raise ValueError("an opinion is out of range")
            agent._stepped[:], agent._spoken = state["stepped"], int(state["spoken"])
            agent._history = list(map(dict, state["history"]))
        except InputError:
            raise
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(f"This is not a saved agent ({error!r}).") from error
        return agent

    def __repr__(self) -> str:
        return f"<BeliefAgent {', '.join(f'{name}: {b:.3f}' for name, b in self.opinions.items())}>"
