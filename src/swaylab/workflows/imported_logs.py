"""Turn the conversations of an agent framework's log into runs that an import can store.

`io.transcripts.logs` finds the conversations. This module reads the answer in each message, with
the parsers of a live run, and arranges the messages in rounds.
"""

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from swaylab.errors import InputError
from swaylab.io.tasks.options import LETTERS, from_question
from swaylab.io.tasks.truths import final_answer
from swaylab.io.transcripts.conversation import Chat, Turn
from swaylab.io.transcripts.logs import Log
from swaylab.io.transcripts.records import Layout
from swaylab.llm.base import Reply
from swaylab.llm.speech.parsers import ChoiceParser, NumberParser
from swaylab.llm.speech.replies import Status, said_in
from swaylab.numerics.network import Network
from swaylab.sim.log import Messages, RoundRecord, message_ids
from swaylab.sim.records import Phase, Run
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.resolve import settings_of
from swaylab.spec.schema import UNSTATED, Settings
from swaylab.spec.tasks import TASK
from swaylab.spec.topics import MOST_OPTIONS, Topic
from swaylab.spec.values import HEAVIEST
from swaylab.wording import count, option
from swaylab.workflows.imported_runs import (
    ImportedRun,
    ImportOptions,
    imported_agents,
    imported_keys,
    require_language,
    require_sides,
)

# What an answer may be: each option's name with its text, or no options for a number.
Form = tuple[tuple[str, str], ...]
_NUMBER: Form = ()
_LETTERS: Form = tuple((letter, letter) for letter in LETTERS[:10] if letter != "I")
# A short answer in words that ends its line or its sentence, as in "Final answer: Paris".
_WORDED_ANSWER = re.compile(
    r"(?im)(?:(?:answer|verdict|decision|choice|vote)[*\"]*(?: is:?| ?:)"
    r"|\\boxed\{(?:\\text\{)?)[\s*\"'(]*"
    r"((?:[\w'’&+/-]+ ){0,4}?[\w'’&+/-]+)[*\"')}]*(?:[.!,;}](?:\s|$)| because\b| *$)"
)
# After "the answer is", these words begin a remark on an answer, and not an answer.
_REMARK = re.compile(
    r"(?i)(not|(in)?correct|right|wrong|(un)?clear|unknown|unchanged|(the )?same|as|still|indeed"
    r"|final|confirmed|verified|good|fine|ready|above|below|complete|valid|accurate)\b"
)
_QUESTION_LENGTH = 200  # characters of a task that are kept, to say which task it was
_CELL_LIMIT = 5_000_000  # rounds × agents in one conversation
_complete_network = lru_cache(maxsize=64)(Network.complete)


class _Answers(NamedTuple):
    """Answers are what was read in one conversation. An answer is an option's name or a number."""

    form: Form
    given: list[str | None]  # for each turn
    truth: str | None = None


def log_runs(log: Log, options: ImportOptions, notes: list[str]) -> Iterator[ImportedRun]:
    """Yield a run for each conversation of a log.

    Args:
        log: The conversations.
        options: What the user said about the log.
        notes: The list to which notes on how the log was read are added.
    """
    notes += log.notes
    if any(chat.turns[0].round is None for chat in log.conversations):
        notes.append("Each agent is taken to have heard every earlier message of its conversation.")
    if options.truth is not None and len({chat.task for chat in log.conversations}) > 1:
        raise InputError(
            f"{option('truth')} is the answer to one task, and this log holds several tasks. Save "
            'each right answer beside its messages, as in {"truth": "B", "messages": […]}.'
        )
    tasks: dict[str, str] = {}
    unread_truths = 0
    phrasebook = options.channel.phrasebook
    if not options.scorer:
        require_language([t.text for chat in log.conversations for t in chat.turns], options)
    for number, chat in enumerate(log.conversations):
        chat.truth = chat.truth if options.truth is None else options.truth
        answers = None if options.scorer else _read_answers(chat, options.layout, phrasebook)
        if answers and chat.truth and answers.truth is None:
            if options.truth is not None:
                raise InputError(
                    f"{option('truth')}: {options.truth[:40]!r} is not the kind of answer that the "
                    f"agents give in {chat.name}."
                )
            unread_truths += 1
        team = tuple(dict.fromkeys(turn.speaker for turn in chat.turns))
        topic = _topic(answers, options)
        rounds = _rounds(chat, team, topic, answers)
        settings = _settings(log.layout, len(team), len(rounds) - 1, bool(options.scorer))
        settings = settings.model_copy(update={"topics": [topic]})
        agents = imported_agents(rounds[0].opinion, list(team))
        agents.traits["self_weight"] = np.full(agents.prior.shape, np.nan)
        phase = Phase(0, settings, _network(chat, team), agents)
        run = Run(number, number, "none", [phase])
        if options.scorer:
            require_sides(run)
        task = tasks.setdefault(chat.task or f"\0{number}", str(len(tasks)))
        values = {"name": chat.name, TASK: task}
        # A task with a known answer is a test question. Any other may be a person's own words.
        if chat.truth and chat.task:
            cut = "…" if chat.task[_QUESTION_LENGTH:] else ""
            values["question"] = chat.task[:_QUESTION_LENGTH] + cut
        is_chat = chat.turns[0].round is None
        condition = chat.condition or "all"
        yield ImportedRun(run, condition, values, rounds, uneven=is_chat, statement=chat.task)
    if unread_truths:
        notes.append(
            f"Left out {count(unread_truths, 'right answer')} of another kind than the agents give."
        )


@lru_cache(maxsize=4096)
def _find(form: Form, text: str, phrasebook: Phrasebook = ENGLISH) -> str | None:
    text = said_in(Reply(text)).text
    if form:
        return ChoiceParser(dict(form), phrasebook).find(text)
    return NumberParser(-HEAVIEST, HEAVIEST, phrasebook=phrasebook).find(text)


def _read_answers(chat: Chat, layout: Layout, phrasebook: Phrasebook) -> _Answers | None:
    """Return the answers in the form that fits the most messages, or None if no form fits any."""
    texts = [turn.text for turn in chat.turns]
    truth = (final_answer(chat.truth) or chat.truth).strip()
    best = _Answers(_NUMBER, [])
    for form in _possible_forms(chat, truth, layout, phrasebook):
        given = [_find(form, text, phrasebook) for text in texts]
        if sum(map(bool, given)) > sum(map(bool, best.given)):
            best = _Answers(form, given, _find(form, truth, phrasebook) if truth else None)
        if 2 * sum(map(bool, best.given)) > len(texts):
            break
    return best if best.given else None


def _possible_forms(
    chat: Chat, truth: str, layout: Layout, phrasebook: Phrasebook
) -> Iterator[Form]:
    """Yield the forms that a conversation's answers may have, the likeliest first."""
    if layout.answered:
        yield tuple((name, name) for name in layout.options)
        return
    if listed := _options_in(chat.task):
        yield listed
    words_of = phrasebook.alternatives
    yes_or_no = tuple((name, next(iter(words_of(name)), name)) for name in ("yes", "no"))
    if not truth or _find(_NUMBER, truth, phrasebook):
        # Trying the last message first spares reading all the messages in the wrong form.
        usual = (_NUMBER, _LETTERS, yes_or_no)
        yield from (form for form in usual if _find(form, chat.turns[-1].text, phrasebook))
        yield from usual
    else:
        yield from (form for form in (_LETTERS, yes_or_no) if _find(form, truth, phrasebook))
    labelled = (words for turn in chat.turns for words in _WORDED_ANSWER.findall(turn.text)[-1:])
    said = Counter(words for words in labelled if not _REMARK.match(words))
    usual_ones = [w for w in said.elements() if _find(_NUMBER, w) or _find(_LETTERS, w)]
    if 2 * len(usual_ones) >= said.total():
        return
    known = [truth] if 0 < len(truth) <= 60 else []
    spellings: dict[str, str] = {}
    for words in [*known, *(words for words, _ in said.most_common())]:
        spellings.setdefault(words.casefold().removeprefix("the "), words)
    yield tuple((words, words) for words in list(spellings.values())[:MOST_OPTIONS])


@lru_cache(maxsize=256)
def _options_in(task: str) -> Form:
    """Return the lettered options that a task lists, or nothing if it lists none."""
    options = from_question(task[-5000:], numbered=False)[1]
    labels = [label.upper() for label in options.labels] or LETTERS
    pairs = tuple(zip(labels, options.texts, strict=False))
    return pairs if len(pairs) > 1 and all(options.texts) else ()


def _topic(answers: _Answers | None, options: ImportOptions) -> Topic:
    keys: dict[str, Any]
    if answers is None:
        keys = dict(options.sides or UNSTATED)
    elif answers.form == _NUMBER:
        truth = answers.truth and float(answers.truth)
        keys = {"question": f"({TASK})", "estimate": True, "truth": truth}
    else:
        names = [name for name, _ in answers.form]
        if answers.form == _LETTERS:  # the letters after the last one used may not exist
            used = [names.index(name) for name in (*answers.given, answers.truth) if name]
            names = names[: max(1, *used) + 1]
        names += ["(another answer)"] * (len(names) == 1)
        keys = {"options": {name: f"({name})" for name in names}, "truth": answers.truth}
    return Topic.model_validate({"name": TASK, **keys})


def _round_numbers(turns: list[Turn], team: tuple[str, ...]) -> list[int]:
    """Return each turn's round.

    A chat has no rounds of its own. There, a round ends when the next speaker does not come later
    in the `team`, so that the order of a round's columns is the order in which the agents spoke.
    """
    if turns[0].round is not None:
        return [turn.round or 0 for turn in turns]
    place = {name: at for at, name in enumerate(team)}
    numbers = [0]
    for before, turn in pairwise(turns):
        numbers.append(numbers[-1] + (place[turn.speaker] <= place[before.speaker]))
    return numbers


def _rounds(
    chat: Chat, team: tuple[str, ...], topic: Topic, answers: _Answers | None
) -> list[RoundRecord]:
    """Return a conversation's records. In a chat, each message's parent is the message before it.

    Args:
        chat: The conversation.
        team: The agents, in the order in which they first spoke.
        topic: The topic, whose options are the rows of the records.
        answers: What was read in the turns, if anything was.
    """
    numbers = _round_numbers(chat.turns, team)
    names = list(topic.form.choices)
    shape = (max(numbers) + 1, len(names) or 1, len(team))
    if shape[0] * shape[2] > _CELL_LIMIT:
        raise InputError(f"{chat.name} is too long for its {len(team):,} agents. Import a part.")
    is_chat = chat.turns[0].round is None
    opinions = np.full(shape, np.nan)
    status = np.zeros(shape, np.int8)
    parents = np.full(shape, -1)
    texts: list[list[str | None]] = [[None] * len(team) for _ in range(shape[0])]
    place = {name: at for at, name in enumerate(team)}
    previous = -1
    given = answers.given if answers else [None] * len(numbers)
    for turn, number, answer in zip(chat.turns, numbers, given, strict=True):
        agent = place[turn.speaker]
        at = number, slice(None), agent
        texts[number][agent] = turn.text
        status[at] = Status.OK
        if answer:
            opinions[at] = [name == answer for name in names] or float(answer)
        parents[at] = previous
        previous = int(message_ids(number, np.array(agent)))
    said = (
        Messages(opinion, status=spoke, texts=[row] * shape[1], parent=parent if is_chat else None)
        for opinion, spoke, row, parent in zip(opinions, status, texts, parents, strict=True)
    )
    return list(map(RoundRecord.of, said))


@lru_cache(maxsize=256)
def _settings(layout: str, agents: int, rounds: int, scored: bool) -> Settings:
    described = imported_keys(agents, scored) | {"rounds": rounds, "log": layout}
    described |= {"topics": [{"name": TASK, **UNSTATED}], "network": {"kind": "complete"}}
    return settings_of(Settings, described, {}, "import")


def _network(chat: Chat, team: tuple[str, ...]) -> Network:
    if chat.hears is None or len(team) < 3:
        return _complete_network(len(team))
    pairs = {(team.index(peer), team.index(a)) for a, peers in chat.hears.items() for peer in peers}
    sources, targets = np.array(sorted(pairs)).T
    return Network.from_pairs(len(team), sources, targets, None, True)
