"""How an LLM agent takes part in a round: it observes what is delivered to it, and then acts."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from swaylab.llm.base import Reply
from swaylab.llm.gate import Call
from swaylab.llm.speech.answers import Form, form_for
from swaylab.llm.speech.drafts import Drafting
from swaylab.llm.speech.replies import Said, Status
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.arrays import Flags, Ints
from swaylab.sim.actions import Decision, Offer
from swaylab.sim.agents.author import Author, Draft
from swaylab.sim.agents.memory import Company, Memories
from swaylab.sim.agents.placeholders import whole
from swaylab.sim.conditions import Conditions
from swaylab.sim.log import RoundRecord, RoundResult
from swaylab.sim.minds.base import Explanations, Mind, T, Voice, Written, call_about
from swaylab.sim.state import State
from swaylab.spec.topics import blocks


class LLMAgents(Mind):
    """LLMAgents are a run's agents whose model writes their messages, from their memories."""

    def __init__(self, name: str, members: Flags, state: State) -> None:
        super().__init__(name, members, state)
        self._told = np.zeros(state.opinion.shape, bool)  # where an intervention gave a view
        self._memories = Memories(members, 0)
        self._choosing: tuple[Conditions, Author] | None = None  # serves all offers of a round

    def reconfigure(self, conditions: Conditions) -> None:
        super().reconfigure(conditions)
        for where, _ in conditions.new_views:
            self._told |= where
        if conditions.round == 0:  # a fork may lengthen a memory, so enough is kept from the start
            every = (phase.agents for phase in conditions.run.phases)
            spans = (each.trait("memory")[:, each.having("mind", self.name)] for each in every)
            longest = max(float(np.fmax(span, 1).max(initial=1)) for span in spans)
            self._memories = Memories(self.members, longest)

    def author(self, conditions: Conditions) -> Author:
        self._memories.skip_to(conditions.round)
        return Author(conditions, self.state, self._memories, self.state.prior, self._told)

    def observe(self, played: RoundResult, turn: Ints) -> None:
        if played.messages.texts is not None:
            self._memories.observe(played, turn)

    def act(self, voice: Voice, turn: Ints) -> Iterator[Callable[[], int]]:
        """Yield a speech for each topic of each message, since each topic has its own prompt."""
        conditions = voice.conditions
        author = self.author(conditions)
        company_of = self._memories.companies(conditions)

        def speak(message: int, rows: slice) -> int:
            place = voice.said.messages.place(message)
            company = company_of(rows.start, place)
            call = call_about(conditions, place.speaker, rows.start, str(place))
            if company and company.guests:
                call = call._replace(guest=company.guests[0])
            voice.read(message, rows, write(voice, author, rows.start, company, call))
            return message

        for message, speaker in voice.due(turn, self.members):
            for rows in blocks(conditions.topics):
                if conditions.speaking[rows.start, speaker]:
                    yield partial(speak, message, rows)

    def explain(self, ways: Explanations[T]) -> T:
        return ways.by_words()

    def choose(
        self, conditions: Conditions, offer: Offer, roles: Roles | None, label: str
    ) -> Decision | None:
        """Ask the agent's model. A reply that cannot be read is asked for again."""
        if roles is None:
            return None
        model = conditions.phase.generator_of(offer.agent)
        form = offer.form()
        if self._choosing is None or self._choosing[0] is not conditions:
            self._choosing = conditions, self.author(conditions)
        prompt, limit = self._choosing[1].action(offer, label, roles.gate)
        call = call_about(conditions, offer.agent, 0, f", {label}")
        usual = offer.usual_reply(conditions.round)
        answer = roles.act(model, prompt, limit, form, call, usual)
        if answer.text is None:
            return Decision(status=answer.status)
        return Decision(form.points.index(answer.text) if offer.options else answer.value)

    def adopt(self, said: RoundRecord) -> None:
        np.copyto(self.state.opinion, said.opinion, where=self.members)
        self._memories.keep_private(said)

    def listen(self, played: RoundResult, listeners: Ints | None) -> None:
        """Close the round's memories. An agent's opinion is now that of its last message."""
        if listeners is None:  # otherwise this is a replay, which has its opinions from the record
            self._memories.end_round(played)
            latest = played.said.latest
            spoke = self.members & (latest.statuses() != Status.SILENT)
            np.copyto(self.state.opinion, latest.opinion, where=spoke)


def write(voice: Voice, author: Author, topic: int, company: Company | None, call: Call) -> Written:
    """Have an agent's model write a message, and find the agent's opinion in it.

    Args:
        voice: The round's access to the models.
        author: What words the agent's prompt.
        topic: The topic's first row.
        company: The agent's meeting so far, if it is in one.
        call: What the model call is for, which names the agent.
    """
    conditions = voice.conditions
    assert call.agent is not None
    model = conditions.phase.generator_of(call.agent)
    draft = author.message(topic, call.agent, company, voice.roles.gate)
    form = form_for(whole(conditions, conditions.topics[topic]))
    if form:
        written = _with_answer(voice, model, draft, form, call)
    else:
        written = _with_verdict(voice, model, draft, topic, call)
    return written._replace(shortened=not isinstance(draft.words, str) and draft.words.shortened)


def _with_answer(voice: Voice, model: str, draft: Draft, form: Form, call: Call) -> Written:
    """Write a message that holds an answer, which is the agent's opinion and the evidence too."""
    if isinstance(draft.words, str):
        said = Said(Status.OK, draft.words)
        answer = form.read(Reply(draft.words), voice.roles.phrasebook)
    else:
        bare = not voice.conditions.settings.context.words
        _, said, answer = voice.roles.say_with_answer(
            model, draft.words, draft.limit, form, call, bare
        )
    if answer.text is None:
        return Written(said)
    return Written(said, answer.shares or answer.value, is_answer=True)


def _with_verdict(voice: Voice, model: str, draft: Draft, topic: int, call: Call) -> Written:
    """Write a message for the judge to read. If the verdict is unreadable, the message stands."""
    roles = voice.roles
    about = voice.conditions.topics[topic]
    unjudged = voice.said.unjudged
    judged = unjudged is None or not unjudged[topic, call.agent]
    if isinstance(draft.words, str):
        said, verdict, drafts = Said(Status.OK, draft.words), None, -1
    else:
        # Only a message that was told its side can be on the wrong one, and so be redrafted.
        redrafts = voice.drafting.when_astray if draft.stance >= 0 and judged else 0
        said, verdict, drafts = Drafting(redrafts, counting=voice.drafting.counting).best(
            partial(roles.say, model, draft.words, draft.limit),
            partial(roles.judge, about),
            draft.stance,
            call,
        )
    opinion = np.nan
    if said.status is Status.OK and judged:
        opinion = (verdict or roles.judge(about, said.text, call)).value
    return Written(said, opinion, draft.stance, drafts)
