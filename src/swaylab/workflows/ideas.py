"""The `trace` command on stored messages: find their ideas, or the arguments of a user's list.

The result is the `ideas` table. The table is a file beside the journal, so that tracing changes
nothing in the journal, and works on a folder whose format is read-only.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from swaylab.analysis.ideas import (
    FEWEST_MESSAGES,
    Embed,
    TaskText,
    Vectors,
    find_ideas,
    sentences_of,
)
from swaylab.analysis.section import Findings
from swaylab.errors import InputError, StorageError
from swaylab.io.read import read_table
from swaylab.io.write import write_table
from swaylab.llm.base import Model
from swaylab.llm.gate import Call, Gate
from swaylab.llm.speech.reader import UNREAD, Argument, Reader
from swaylab.llm.speech.reasoning import spoken
from swaylab.llm.speech.replies import Status
from swaylab.llm.speech.roles import Roles
from swaylab.report.tables.view import IDEAS_FILE, SCHEMAS
from swaylab.report.trace import idea_findings
from swaylab.runner import replay
from swaylab.runner.model_set import ModelSet
from swaylab.runner.progress import say, warn
from swaylab.runner.store.journal import Entry, Journal
from swaylab.sim.records import Run
from swaylab.sim.schedule import Schedule
from swaylab.spec.checks import require
from swaylab.spec.languages.detection import looks_foreign
from swaylab.spec.model_schema import DEFAULT_EMBEDDER
from swaylab.spec.resolve import model_settings
from swaylab.spec.schema import UNSTATED, Imported
from swaylab.spec.topics import Topic
from swaylab.wording import count, option
from swaylab.workflows.appraise import CachedJob

_PLACEHOLDER = re.compile(r"\([^()]*\)")  # what an import stores for a text that it was not given
_ANNOUNCED_FROM = 5000  # sentences; fewer are embedded in about half a minute
# Before the real work, the model is tried on a topic with two different sides.
_TRIAL = Topic.model_construct(name="", for_="The plan is good", against="The plan is bad")
_SUGGESTIONS = (
    "These ideas are suggestions. A small model grouped the sentences that have a similar meaning, "
    "and it often groups them differently from a person. It can also count a sentence that "
    "disputes an idea as repeating the idea, so read the sentences in the ideas table."
)


class _Sentence(NamedTuple):
    """A Sentence is one sentence of a stored message."""

    run: int
    utterance: int  # the message's id
    agent: str
    round: int
    turn: int  # the message's place in its meeting or chat; −1 where agents speak at the same time
    text: str
    side: float  # how far the sentence is for the topic, from 0 to 1, or NaN


class _Discussion(NamedTuple):
    """A Discussion stands for all the runs that have the same topics and task."""

    task: TaskText
    task_id: str | None
    topics: tuple[str, ...]  # their names
    sides: tuple[str, ...]  # the names of the positions that an argument can support


Said = Mapping[_Discussion, pl.DataFrame]  # each table has a row for each `_Sentence`


def trace_ideas(journal: Journal, run: int | None) -> Findings:
    """Find the recurring ideas in one run or in all runs, store them, and return the findings."""
    said = _stored_sentences(journal, run)
    _require_english(journal, run, said)
    if (total := sum(each["text"].n_unique() for each in said.values())) >= _ANNOUNCED_FROM:
        say(f"Comparing {total:,} sentences. Each processor core embeds about 150 a second.")
    with embedder() as embed:
        voiced = pl.concat(_ideas_in(each, key.task, embed) for key, each in said.items())
    notes = [_SUGGESTIONS, *_store(journal, voiced, run)]
    nothing = f"No idea recurs in {FEWEST_MESSAGES} or more messages on the same topic or task."
    return idea_findings(
        journal, voiced, "Recurring ideas", notes, [] if len(voiced) else [nothing]
    )


def _require_english(journal: Journal, run: int | None, said: Said) -> None:
    """Refuse messages in another language, which the embedded models cannot read."""
    texts = pl.concat(sentences["text"] for sentences in said.values())
    sample = texts.gather_every(len(texts) // 200 + 1)
    stated = any(entry.settings.channel.foreign for entry in journal.entries(run))
    if stated or 2 * sum(map(looks_foreign, sample)) > len(sample):
        raise InputError(
            f"The messages in {journal.folder} are not in English, and the embedded models read "
            f"only English. List the ideas to look for with {option('arguments', 'FILE')}, and set "
            "channel.reader to a language model."
        )


def _ideas_in(said: pl.DataFrame, task: TaskText, embed: Embed) -> pl.DataFrame:
    """Return the sentences that voice a recurring idea, with the columns `idea` and `stated`."""
    message = pl.struct("run", "utterance")
    distinct = said.group_by("text", maintain_order=True).agg(
        uses=message.n_unique(), side=pl.col("side").fill_nan(None).mean()
    )
    uses, sides = distinct["uses"].to_numpy(), distinct["side"].to_numpy()
    ideas = find_ideas(distinct["text"].to_list(), uses, sides, task, embed)
    rows = [(text, idea.quotation, idea.stated) for idea in ideas for text in idea.sentences]
    schema = {"text": pl.String, "idea": pl.String, "stated": pl.Boolean}
    voiced = said.join(pl.DataFrame(rows, schema, orient="row"), "text", maintain_order="left")
    return _once_a_message(voiced).filter(pl.len().over("idea") >= FEWEST_MESSAGES)


def _once_a_message(voiced: pl.DataFrame) -> pl.DataFrame:
    """Keep one sentence for each message and idea: the idea's quotation, or else the first."""
    quotations_first = voiced.sort(pl.col("text") != pl.col("idea"), maintain_order=True)
    return quotations_first.unique(["run", "utterance", "idea"], keep="first", maintain_order=True)


@contextmanager
def embedder() -> Iterator[Embed]:
    """Yield a function that embeds texts, behind a gate that records nothing."""
    settings, _ = model_settings({}, {}, "trace", ())
    model_set = ModelSet(settings, Path.cwd(), None)
    cards = {DEFAULT_EMBEDDER: model_set.card(DEFAULT_EMBEDDER)}
    for line in model_set.downloads(cards):
        say(line)
    with closing(Gate(cards, settings.limits)) as gate:
        roles = Roles(gate, settings.channel, {})

        @lru_cache(maxsize=10_000)
        def vector(text: str) -> Vectors:
            return roles.embed(text, Call()).astype(np.float32)

        def embed(texts: Sequence[str]) -> Vectors:
            # Handing over a thousand texts at a time keeps the queue of calls small.
            parts = (texts[start : start + 1000] for start in range(0, len(texts), 1000))
            return np.concatenate([np.array(gate.map(vector, part)) for part in parts])

        yield embed


def trace_listed(
    journal: Journal,
    path: Path,
    run: int | None,
    changes: Mapping[str, Any],
    models: Mapping[str, Model],
) -> Findings:
    """Find a list's arguments in the stored messages, store them, and return the findings.

    Args:
        journal: The results folder.
        path: A table with the column `text`, and optionally `name`, `side` and `topic`.
        run: Read only this run.
        changes: Study keys to set, such as `channel.reader`.
        models: The user's own model objects, by name.
    """
    said = _stored_sentences(journal, run)
    if not changes.keys() & {"channel.reader", "channel"}:
        _require_english(journal, run, said)
    arguments, notes = _listed_arguments(path, journal, said)
    asked = [
        (key, text, side)
        for key, sentences in said.items()
        if arguments[key]
        for text, side in sentences.unique("text", keep="first", maintain_order=True)
        .select("text", "side")
        .rows()
    ]
    # The task is read too, since an argument that the task states was raised by no agent.
    asked += [(key, text, np.nan) for key in said if arguments[key] for text in key.task.facts]

    def read(roles: Roles, row: int) -> int:
        """Return the number of the argument that a sentence makes, or a negative code."""
        key, text, side = asked[row]
        subject = " ".join(key.task.subject) or UNSTATED["for"]
        topic = Topic.model_construct(name="", for_=subject, against=subject)
        return Reader(roles, arguments[key]).read(0, topic, text, side, Call(agent=row))

    settings, warnings = model_settings({}, changes, "trace", ("channel.reader",))
    warn(warnings)
    work = (settings.channel.reader, settings.endpoints, [text for _, text, _ in asked])
    job = CachedJob("trace", work, settings, models)
    numbers = job.ask_each(read, len(asked), _TRIAL, journal.folder.name)
    made: dict[_Discussion, dict[str, str]] = defaultdict(dict)
    for (key, text, _), number in zip(asked, numbers, strict=True):
        if number >= 0:
            made[key][text] = arguments[key][number].name
    voiced = pl.concat(
        sentences.with_columns(
            idea=pl.col("text").replace_strict(made[key], default=None, return_dtype=pl.String)
        )
        .drop_nulls("idea")
        .with_columns(stated=pl.col("idea").is_in([made[key].get(t, "") for t in key.task.facts]))
        for key, sentences in said.items()
    ).pipe(_once_a_message)
    notes.append(
        "A model matched each sentence to the list, and some of its matches will be wrong."
    )
    if unread := numbers.count(UNREAD):
        notes.append(f"The model gave no usable answer on {count(unread, 'sentence')}.")
    notes += _store(journal, voiced, run)
    names = dict.fromkeys(each.name for listed in arguments.values() for each in listed)
    found = set(voiced["idea"])
    absent = [f"No message makes the argument “{name}”." for name in names if name not in found]
    return idea_findings(journal, voiced, f"The arguments of {path.name}", notes, absent)


def _listed_arguments(
    path: Path, journal: Journal, said: Said
) -> tuple[dict[_Discussion, list[Argument]], list[str]]:
    """Return the arguments to look for in each discussion, and notes on how the file was read."""
    table = read_table(path, ["text"], known=("name", "side", "topic"))
    texts = table.words("text", required=True)
    names = [name or text for name, text in zip(table.words("name"), texts, strict=True)]
    topics = {topic.name for entry in journal.entries() for topic in entry.settings.discussed}
    sides = {"for", "against"}.union(*(key.sides for key in said))
    listed: dict[_Discussion, list[Argument]] = {key: [] for key in said}
    columns = zip(names, texts, table.words("side"), table.words("topic"), strict=True)
    for row, (name, text, side, topic) in enumerate(columns):
        if name in names[:row]:
            raise table.error(row, f"two arguments are named {name[:60]!r}. Rename one.")
        if side:
            require(side, sides, table.places[row], "side")
        if topic:
            require(topic, topics, table.places[row], "topic")
        for key, arguments in listed.items():
            if not topic or topic in key.topics:
                arguments.append(Argument(name, text, {"for": 1, "against": -1}.get(side, 0)))
    if not any(listed.values()):
        raise InputError(f"{path.name} lists no argument on the topic of these messages.")
    return listed, list(table.notes)


def _stored_sentences(journal: Journal, number: int | None) -> Said:
    """Return every sentence that was said in one run, or in all runs, by discussion."""
    said: dict[_Discussion, list[_Sentence]] = defaultdict(list)
    for entry in journal.entries(number):
        if entry.phases and (sentences := list(_sentences_of_run(journal, journal.load(entry)))):
            said[_discussion_of(journal, entry)] += sentences
    if not said:
        where = journal.folder if number is None else f"Run {number} of {journal.folder}"
        raise InputError(
            f"{where} holds no messages in words, so it has no ideas to find. That is so for a dry "
            "run, for agents that pass numbers, and for an import without texts. To follow one of "
            f"a study's own arguments, give {option('argument', 'NAME')}."
        )
    return {
        key: pl.DataFrame(dict(zip(_Sentence._fields, zip(*rows, strict=True), strict=True)))
        for key, rows in said.items()
    }


def _discussion_of(journal: Journal, entry: Entry) -> _Discussion:
    topics = entry.settings.discussed
    assertions = [text for t in topics for text in t.form.assertions]
    texts = [journal.get(f"task of run {entry.run}", ""), *(topic.question for topic in topics)]

    def stated(given: Sequence[str | None]) -> list[str]:
        return [text for text in given if text and not _PLACEHOLDER.fullmatch(text)]

    task = TaskText.of(stated(assertions), "\n".join(stated(texts)))
    briefing = entry.settings.briefing
    shared = sentences_of("\n".join(briefing.shared if briefing else ()))
    return _Discussion(
        task._replace(facts=(*task.facts, *shared)),
        entry.task,
        tuple(topic.name for topic in topics),
        tuple(side for topic in topics for side in topic.form.sides),
    )


def _sentences_of_run(journal: Journal, run: Run) -> Iterator[_Sentence]:
    schedule = Schedule(run)
    first_rows = np.array([row for row, topic in enumerate(run.topics) if topic.place == 0])
    # A table's own scores say what a speaker believed, and not which side a sentence is on.
    sided = len(run.topics) == 1 and not run.topics[0].answered
    sided &= run.settings.imported != Imported.SCORES and run.control != "swapped"
    for round_ in range(journal.played(run.id)):
        messages = journal.round(run.id, round_).messages
        if messages.texts is None and not messages.pool:
            continue
        spoke = np.isin(messages.statuses()[first_rows], (Status.OK, Status.NOT_ADDRESSED))
        places, rows = np.nonzero(spoke.T)
        texts = replay.texts(journal, schedule.at(round_), messages, first_rows[rows], places)
        ids, speakers = messages.ids(round_), messages.speakers(np.arange(len(messages)))
        turns = np.full(len(messages), -1)
        if messages.meeting is not None and messages.turn is not None:
            turns = np.where(messages.meeting < 0, -1, messages.turn)
        elif run.settings.log and messages.parent is not None:  # a chat's agents speak in order
            turns = np.arange(len(messages))
        sides = messages.opinion[0]
        if messages.evidence is not None:
            sides = np.where(np.isnan(messages.evidence[0]), sides, messages.evidence[0])
        # One text can be stored under several topics.
        for at, text in dict.fromkeys(zip(places.tolist(), texts, strict=True)):
            sentences = sentences_of(spoken(text or ""))
            side = float(sides[at]) if sided and len(sentences) == 1 else np.nan
            place = run.id, int(ids[at]), run.name_of(int(speakers[at])), round_, int(turns[at])
            yield from (_Sentence(*place, sentence, side) for sentence in sentences)


def _store(journal: Journal, voiced: pl.DataFrame, run: int | None) -> list[str]:
    """Replace the `ideas` table, or its rows of one run. Return a note if that is not possible."""
    path = journal.folder / IDEAS_FILE
    table = voiced.select(list(SCHEMAS["ideas"]))
    if run is not None and path.exists():
        table = pl.concat([pl.read_parquet(path, glob=False).filter(pl.col("run") != run), table])
    try:
        write_table([table.sort("run", "idea", "utterance")], path)
    except (OSError, InputError, StorageError) as error:
        return [f"The ideas table was not stored. {error}"]
    return []
