"""Which generator and persona each speaker has."""

from swaylab.minds.registry import mind_named
from swaylab.speech.profile import Speaker
from swaylab.store.records import Phase, Run


def speakers_of(phase: Phase) -> list[Speaker | None]:
    """For each kind of agent and then the broadcasters, if it speaks from a stance."""
    default = phase.settings.channel.generator
    kinds = [
        None
        if mind_named(kind["mind"]).judged
        else Speaker(kind["generator"] or default, kind["persona"])
        for kind in phase.agents.kinds
    ]
    return [*kinds, Speaker(default, "") if _stanced(phase) else None]


def audited(run: Run) -> tuple[Speaker, ...]:
    """Those to whom a correction is fitted: the agents, so that a broadcast cannot change it."""
    phase = run.phases[-1]
    *speakers, broadcaster = speakers_of(phase)
    if run.counted & _stanced(phase):
        speakers.append(broadcaster)
    return tuple(dict.fromkeys(filter(None, speakers)))


def _stanced(phase: Phase) -> set[str]:
    acts = phase.settings.interventions.items()
    return {name for name, act in acts if act.kind == "broadcast" and not act.text}
