"""Measuring a channel: real utterances at every stance, each read by the appraiser."""

from collections.abc import Sequence

from swaylab.dynamics.stances import STANCES
from swaylab.models.gate import Call
from swaylab.speech.profile import Sample, Speaker
from swaylab.speech.replies import Status
from swaylab.speech.roles import Roles
from swaylab.study.schema import Topic


def sample(roles: Roles, topic: Topic, speakers: Sequence[Speaker]) -> list[Sample]:
    """`per_stance` utterances of each stance, from the speakers in turn."""

    def one(place: tuple[int, int]) -> Sample:
        index, stance = place
        generator, persona = speakers[index * len(speakers) // roles.spec.per_stance]
        call = Call(purpose=f"sample {index} of {topic.name}, stance {stance + 1}, {persona}")
        said = roles.speak(generator, topic, stance, persona, call)
        score = roles.appraise(topic, said.text, call) if said.status is Status.OK else None
        return Sample.model_validate(
            {
                "for": topic.for_,
                "against": topic.against,
                "generator": generator,
                "persona": persona,
                "stance": stance + 1,
                "text": said.text,
                "raw_evidence": score.value if score and score.status is Status.OK else None,
            }
        )

    places = [(i, stance) for i in range(roles.spec.per_stance) for stance in range(STANCES)]
    return roles.gate.map(one, places)
