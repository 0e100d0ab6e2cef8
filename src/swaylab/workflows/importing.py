"""The `import` command: making results from a table, a framework's log, or stored texts.

In a log, `io.transcripts.logs` finds the conversations. This module reads the answer in each
message, with the parsers of a live run, and arranges the messages in rounds.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from swaylab.errors import InputError
from swaylab.io.cells import without_ids
from swaylab.io.graphs.records import Reading
from swaylab.io.tasks.options import LETTERS, final_answer, from_question
from swaylab.io.transcripts.conversation import Chat, Turn
from swaylab.io.transcripts.logs import LABELS, Log, read_log
from swaylab.io.transcripts.records import Layout
from swaylab.llm.base import Reply, Role
from swaylab.llm.gate import Call
from swaylab.llm.speech.parsers import ChoiceParser, NumberParser
from swaylab.llm.speech.replies import Status, refuses, said_in
from swaylab.llm.speech.roles import Roles
from swaylab.numerics.network import Network
from swaylab.runner import replay
from swaylab.runner.preflight import PeoplesWords
from swaylab.runner.progress import warn
from swaylab.runner.store.codec import pack
from swaylab.runner.store.database import FILE, ImportTerms, MadeBy
from swaylab.runner.store.journal import Journal
from swaylab.sim.interventions.base import interventions_of
from swaylab.sim.log import Messages, RoundRecord, message_ids
from swaylab.sim.minds.numeric import JUDGED
from swaylab.sim.records import Phase, Run
from swaylab.sim.schedule import Schedule
from swaylab.spec.languages import ENGLISH, Phrasebook
from swaylab.spec.model_schema import DEFAULT_APPRAISER, ModelSettings
from swaylab.spec.resolve import model_settings, settings_of
from swaylab.spec.schema import UNSTATED, Imported, Settings
from swaylab.spec.study_spec import Origin, RunSpec
from swaylab.spec.tasks import TASK
from swaylab.spec.topics import MOST_OPTIONS, Topic
from swaylab.spec.values import HEAVIEST
from swaylab.wording import count, option
from swaylab.workflows.imported_runs import (
    ImportedRun,
    ImportOptions,
    Scorer,
    fill_in,
    imported_agents,
    imported_keys,
    names_survey,
    require_language,
    require_sides,
    survey_runs,
    transcript_runs,
)
from swaylab.workflows.job import Job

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


_NO_TRACE = "Replies and arguments are not carried over; the original folder has them."


def stored_runs(source: Path, options: ImportOptions, notes: list[str]) -> Iterator[ImportedRun]:
    """Yield the runs of a results folder with their texts, and without their opinions.

    Every speaker's opinion will be what the new judge reads in the speaker's words.

    Args:
        source: The results folder.
        options: The import's options, which name the judge and may reword the topic's two sides.
        notes: A list to which sentences for the findings are added.
    """
    if options.layout != Layout():
        raise InputError(f"{source} holds results, which have no fields, scale or rounds to name.")
    if options.scorer is None:
        raise InputError(
            f"{source} holds results already. To score them again, add {option('judge', 'MODEL')}."
        )
    sides = options.sides
    assertions = {"for_": sides["for"], "against": sides["against"]} if sides else {}
    with Journal(source) as journal:
        for entry in (entry for entry in journal.entries() if journal.played(entry.run)):
            run = journal.load(entry)
            rounds = []
            if run.settings.exposed or any(row.answered for row in run.topics):
                raise InputError(
                    f"{source} has an exposure, such as a feed, options or estimates, and cannot "
                    "be scored again."
                )
            schedule = Schedule(run)
            for number in range(journal.played(entry.run)):
                conditions = schedule.at(number)
                old = journal.round(entry.run, number).messages
                if old.evidence is None and old.texts is None:
                    continue  # the final round of belief agents, in which nobody speaks
                cells = np.indices(old.opinion.shape).reshape(2, -1)
                said = np.array(replay.texts(journal, conditions, old, *cells), object)
                texts = said.reshape(old.opinion.shape).tolist()
                unread = np.full(old.opinion.shape, np.nan)
                rounds.append(RoundRecord.of(Messages(unread, status=old.statuses(), texts=texts)))
            if not any(
                text for record in rounds for row in record.messages.texts or () for text in row
            ):
                raise InputError(f"Run {entry.run} of {source} has no text to score.")
            if run.settings.conversation and _NO_TRACE not in notes:
                notes.append(_NO_TRACE)
            for index, phase in enumerate(run.phases):
                kinds = [kind | {"mind": JUDGED} for kind in phase.agents.kinds]
                own = np.where(phase.agents.llm_agents, phase.agents.trait("self_weight"), np.nan)
                agents = replace(phase.agents, kinds=kinds, traits={"self_weight": own})
                agents = replace(agents, arguments=None, known=None)
                topics = [t.model_copy(update=assertions) for t in phase.settings.topics]
                update = {"topics": topics, "rounds": len(rounds) - 1}
                update |= _without_conversation(phase.settings)
                run.phases[index] = phase._replace(
                    agents=agents, settings=phase.settings.model_copy(update=update)
                )
            require_sides(run)
            yield ImportedRun(replace(run), entry.condition, entry.values, rounds, entry.swept)
    notes.append(f"Opinions are what {options.scorer.model} read in the texts of {source.name}.")


def _without_conversation(settings: Settings) -> dict[str, Any]:
    """Return the changes that take arguments, replies and questions out of the settings."""
    left = {name: act.without_arguments() for name, act in interventions_of(settings).items()}
    acts = {name: spec for name, spec in left.items() if spec}
    return {"conversation": None, "arguments": None, "interventions": acts, "questions": {}}


def import_results(source: Path, folder: Path, options: ImportOptions) -> None:
    """Make a results folder from a table or a log, or from stored results scored afresh.

    Args:
        source: A file, a folder of files, or a results folder.
        folder: The new results folder.
        options: What the user said about the source, and any model that is to score its texts.
    """
    if source.resolve() == folder.resolve():
        raise InputError(
            f"An import needs a folder of its own. Choose another with {option('out')}."
        )
    notes: list[str] = []
    defaults = _stored_defaults(folder)
    stored_source = (source / FILE).is_file()
    if not stored_source:
        keep = options.layout.keep or defaults.get("agents.keep", ())
        options = replace(options, layout=options.layout._replace(keep=keep))
    survey = not stored_source and names_survey(options.layout)
    log = None if stored_source or survey else _framework_log(source, options)
    if survey:
        runs = list(survey_runs(source, options, notes))
    elif log:
        if options.sides and not options.scorer:
            options = replace(options, scorer=Scorer(Role.APPRAISER, DEFAULT_APPRAISER))
        # A framework's log holds the words of agents and not of people, so the page shows them.
        options = replace(options, layout=options.layout._replace(keep=["text"]))
        runs = list(log_runs(log, options, notes))
    elif options.truth is not None:
        raise InputError(
            f"{option('truth')} is for the log of an agent framework. A table gives its right "
            f"answers in a column: {option('field', 'truth=COLUMN')}."
        )
    else:
        runs = list((stored_runs if stored_source else transcript_runs)(source, options, notes))
    if not runs:
        raise InputError(f"{source} holds no rounds yet.")
    origin = Origin(source.stem, "import", Path.cwd())
    scorer = options.scorer
    changes = {**options.changes, **({f"channel.{scorer.role}": scorer.model} if scorer else {})}
    # The study keys that take effect in this import; any other change gets a warning.
    used = ["channel.language", "phrases"]
    used += [f"channel.{scorer.role}", f"prompts.{scorer.role}"] if scorer else []
    used += [f"network.{key}" for key in (*Reading._fields, "nodes") if options.network]
    stored = runs[0].run.settings.model_dump(include=set(ModelSettings.model_fields))
    settings, warnings = model_settings(stored, changes, "import", tuple(used))
    # The same import may be resumed in its folder, but a different import may not overwrite it.
    digest = hashlib.sha256(repr(scorer and tuple(scorer)).encode())
    if settings.channel.foreign or settings.phrases:
        digest.update(repr((settings.channel.foreign, settings.phrases)).encode())
    if not (scorer or stored_source):
        runs = list(map(fill_in, runs))
    packed = [list(map(pack, each.rounds)) for each in runs]
    for each, rounds in zip(runs, packed, strict=True):
        digest.update(b"".join([pack(each.run.phases[0].network), *rounds]))
        digest.update(pack(each.run.phases[0].agents) if survey else b"")
        digest.update(repr(each.run.settings.discussed).encode() if log else b"")
    with Job(folder, settings, origin.base, options.models) as job:
        before = job.earlier and job.earlier.imported
        if job.earlier and not (before and before.digest == digest.hexdigest()):
            raise job.occupied()
        counter = job.counter.under(settings, runs[0].run.topics[0])
        if scorer:  # count the calls before any is paid for
            for each in runs:
                _score_texts(Roles(counter, settings.channel, settings.prompts), scorer, each)
        journal = job.start([PeoplesWords(source.name)])
        warn(warnings + [note for note in notes if note != without_ids(note)])
        journal.describe(MadeBy.IMPORT, origin, defaults=defaults)
        journal.imported = ImportTerms(
            digest=digest.hexdigest(),
            source=source.name,
            notes=notes,
            keep=list(options.layout.keep),
            scale=(0, 1) if scorer or survey else options.layout.scale,
        )
        with job.calling(sum(len(each.rounds) for each in runs)) as (gate, progress):
            roles = Roles(gate, settings.channel, settings.prompts)

            if scorer is None:
                with journal.transaction():
                    for each, rounds in zip(runs, packed, strict=True):
                        _store(journal, each, rounds)
                        progress.played += len(rounds)
                return

            def import_run(each: ImportedRun) -> None:
                scored = _score_texts(roles, scorer, each)
                scored = scored if stored_source else fill_in(scored)
                _store(journal, scored, list(map(pack, scored.rounds)))
                progress.played += len(each.rounds)

            with ThreadPoolExecutor(1) as in_order:
                gate.map(import_run, runs, in_order)


def _stored_defaults(folder: Path) -> dict[str, Any]:
    """Return the defaults that a folder began with, so that a repeated import keeps its columns."""
    if not (folder / FILE).is_file():
        return {}
    with Journal(folder, write=True) as journal:
        return journal.about.defaults


def _framework_log(source: Path, options: ImportOptions) -> Log | None:
    """Return the conversations in a source, unless the user's flags describe it as a table."""
    layout = options.layout
    fields = {name: path for name, path in layout.fields.items() if name not in LABELS}
    as_table = layout._replace(fields=fields, options=(), estimates=False, keep=(), encoding=None)
    if as_table != Layout() or options.network or options.self_weight is not None:
        return None
    layout._replace(fields={}, scored=bool(options.scorer or options.sides)).check()
    return read_log(source, layout.fields, layout.encoding)


def _store(journal: Journal, imported: ImportedRun, rounds: list[bytes]) -> None:
    """Store a run, whose `rounds` are already packed."""
    run, condition, values, _, swept, _, statement = imported
    run_spec = RunSpec(run.settings, run.seed, values, condition, run.control, swept)
    with journal.transaction():
        journal.enter(run.id, str(run.id), run_spec)
        journal.start(run)
        if statement:
            journal.set(f"task of run {run.id}", statement)
        journal.add_rounds(run.id, enumerate(rounds), done=True)


def _score_texts(roles: Roles, scorer: Scorer, imported: ImportedRun) -> ImportedRun:
    """Return the run with each opinion replaced by the score that a model gives the text."""
    run = imported.run
    topics = imported.run.topics
    rounds = [replace(record, opinion=record.opinion.copy()) for record in imported.rounds]
    read = roles.judge if scorer.role == Role.JUDGE else roles.appraise

    def score(place: tuple[int, int, int]) -> None:
        number, topic, agent = place
        record = rounds[number]
        call = Call(run.id, number, agent, topics[topic].name)
        text = record.messages.texts[topic][agent] if record.messages.texts else None
        if text and text.strip() and not refuses(text, roles.phrasebook):
            record.opinion[topic, agent] = read(topics[topic], text, call).value

    spoken = [np.argwhere(record.messages.statuses() == Status.OK).tolist() for record in rounds]
    roles.gate.map(score, [(n, t, a) for n, cells in enumerate(spoken) for t, a in cells])
    channel = run.settings.channel.model_copy(update={"judge": scorer.model})
    imported_as = run.settings.imported and Imported.TEXTS
    return imported._replace(run=run.under(channel=channel, imported=imported_as), rounds=rounds)
