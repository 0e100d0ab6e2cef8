"""Notes on where a folder's runs came from: any fork, and which models spoke in which rounds."""

from collections.abc import Iterable

from swaylab.analysis.findings.fork import changes_of
from swaylab.analysis.measures.world import studied
from swaylab.analysis.section import grouped
from swaylab.runner.store.journal import Journal
from swaylab.sim.channels.base import channel_of
from swaylab.sim.minds.numeric import mind_named
from swaylab.spec.schema import Settings


def notices(every: Iterable[Settings]) -> list[str]:
    """Return a notice for each kind of run in which no language model was used."""
    every = list({(each.channel, each.world): each for each in every}.values())
    found = sorted(set(filter(None, map(_notice, every))))
    some_spoke = any(channel_of(settings.channel).uses_models() for settings in every)
    return [f"In some runs: {notice}" for notice in found] if some_spoke else found


def _notice(settings: Settings) -> str:
    """Return what took the place of a language model in some runs, or "" if nothing did."""
    stand_in = channel_of(settings.channel).stand_in(settings.channel)
    if stand_in is None:
        return ""
    llm_agents = any(mind_named(group.mind).is_llm() for group in settings.groups.values())
    if settings.topicless and llm_agents:
        return "This was a dry run: no language model was used, and LLM agents chose at random."
    if settings.topicless:
        return "No language model was used."
    at_random = bool(settings.world) and llm_agents
    return stand_in.notice + " LLM agents chose their actions at random." * at_random


def past(journal: Journal) -> dict[int, list[Settings]]:
    """Return the settings that held before each fork, by the round of that fork."""
    pairs = {(end, id(s)): (end, s) for e in studied(journal) for end, s in journal.earlier(e)}
    ends = grouped(pairs.values(), lambda pair: pair[0])
    return {end: [settings for _, settings in same] for end, same in sorted(ends.items())}


def mark(journal: Journal) -> str:
    """Return the label for every figure if some round used no language model, or else ""."""
    every = [[entry.settings for entry in studied(journal)], *past(journal).values()]
    specs = dict.fromkeys(settings.channel for same in every for settings in same)
    found = (channel_of(spec).stand_in(spec) for spec in specs)
    return next((each.mark for each in found if each), "")


def notes(journal: Journal) -> list[str]:
    """Return what a reader must know first: any fork, and any rounds without a language model."""
    return descent(journal, notices(entry.settings for entry in studied(journal)))


def descent(journal: Journal, present: list[str]) -> list[str]:
    """Return sentences on a fork's origin, and on which models spoke before and after the fork.

    Args:
        journal: The results folder's journal.
        present: The notices on the current settings, which are all that a non-fork needs.
    """
    terms = journal.fork
    if not terms:
        return present
    changes = changes_of(terms).removesuffix(".")  # a changed text may end a sentence itself
    lines = [f"This is a fork of {terms.source} from round {terms.round}, with {changes}."]
    for each in reversed(terms.earlier):
        if each.source:
            lines.append(
                f"That folder was itself a fork of {each.source} from round {each.round}, with "
                f"{changes_of(each)}."
            )
    now = _speakers(entry.settings for entry in studied(journal))
    start = 0
    spans = {end: _speakers(every) for end, every in past(journal).items()}
    if all(before == now for before in spans.values()):
        unchanged = [f"Both before and after the fork: {now}"] if spans else []
        return lines + (present or unchanged)
    for end, before in spans.items():
        span = f"round {start}" if end == start + 1 else f"rounds {start} to {end - 1}"
        lines.append(f"In {span}: {before}")
        start = end
    return [*lines, f"From round {start}: {now}"]


def _speakers(every: Iterable[Settings]) -> str:
    def one(settings: Settings) -> str:
        spec = settings.channel
        if notice := _notice(settings):
            return notice
        models = dict.fromkeys(g.generator or spec.generator for g in settings.groups.values())
        writers = " and ".join(models or [spec.generator])
        only_llm_agents = all(mind_named(g.mind).is_llm() for g in settings.groups.values())
        asked = any(question.opinion for question in settings.questions.values())
        answered = asked or all(topic.answered for topic in settings.discussed)
        if settings.topicless or (only_llm_agents and answered):  # no model scores a message
            return f"{writers} played the LLM agents."
        readers = dict.fromkeys(filter(None, [spec.appraiser, spec.judge]))
        return f"{writers} wrote the messages, and {' and '.join(readers)} scored them."

    return " In other runs: ".join(dict.fromkeys(map(one, every)))


def scale(journal: Journal) -> tuple[float, float]:
    """Return the numbers that stood for "against" and "for" in an imported table."""
    return journal.imported.scale if journal.imported else (0, 1)


def scale_points(journal: Journal) -> list[str]:
    """Return each point of an imported scale of a few whole numbers, from "against" to "for"."""
    low, high = scale(journal)
    if low % 1 or high % 1 or not 1 < abs(high - low) <= 20:
        return []
    step = 1 if high > low else -1
    return list(map(str, range(int(low), int(high) + step, step)))
