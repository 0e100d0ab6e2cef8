"""Find the saved conversations of agent frameworks in a file or a folder, with no help from flags.

This module opens files and offers their contents to each `LogReader`. To support another layout,
write one function like those in `frameworks.py`, and list it in `FRAMEWORK_READERS`.
"""

import json
import re
import sqlite3
import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from swaylab.errors import InputError
from swaylab.io import nested
from swaylab.io.cells import as_cell, listed
from swaylab.io.text import (
    DATA_LIMIT,
    MEGABYTE,
    decode,
    parse_json,
    read_bytes,
    read_text,
    unpasted,
)
from swaylab.io.transcripts.conversation import Chat, LogReader, has, inside, is_list_of
from swaylab.io.transcripts.frameworks import (
    FRAMEWORK_READERS,
    PAPER_READERS,
    TRACE_READERS,
    crew_entries,
)
from swaylab.wording import count

READERS = (*PAPER_READERS, *TRACE_READERS, *FRAMEWORK_READERS)
_JSON = {".json", ".jsonl", ".ndjson"}
_PICKLES = {".pkl", ".pickle"}
_ENDINGS = {*_JSON, ".eval", ".txt", ".log", ".db", ".sqlite", ".sqlite3"}
_DEPTH = 5  # how many objects and lists may enclose a conversation
_PARTS_TRIED = 200  # a list whose first items hold no conversation is a table, and is not searched
# The keys that a user's own script may save beside a conversation, or on each of its messages.
_TRUTH_KEYS = ("truth", "ground_truth", "target", "correct_answer", "expected_answer", "expected")
_TASK_KEYS = ("question", "task")
_THREAD_KEYS = ("conversation_id", "thread_id", "session_id", "chat_id", "task_id")
LABELS = ("truth", "condition")  # what the user may point to beside each conversation
_TABLE_KEYS = {"opinion", "text", "choice", "answer", "vote"}
_BETWEEN_VALUES = re.compile(r"\s*")
Found = Iterator[tuple[LogReader, Chat]]


class Log(NamedTuple):
    """A Log is every conversation that was found in a file or a folder."""

    layout: str  # the name of the framework or the paper
    conversations: list[Chat]
    notes: list[str]  # for the user, on how the log was read


def read_log(path: Path, labels: Mapping[str, str] = {}, encoding: str | None = None) -> Log | None:
    """Return the conversations in a file or a folder, or None if no reader recognises any.

    Args:
        path: The file or the folder.
        labels: Where the user keeps any of the `LABELS`, such as {"truth": "meta.label"}.
        encoding: The encoding of the files, or None to detect it.
    """
    readers: dict[LogReader, None] = {}
    chats: list[Chat] = []
    skipped = []
    files = _files(path)
    for name, file in files.items():
        found = list(_search(_load(file, encoding), file.name, labels))
        skipped += [] if found else [name]
        for number, (reader, chat) in enumerate(found, 1):
            readers[reader] = None
            own = chat.name or (f"conversation {number}" if found[1:] or len(files) == 1 else "")
            chat.name = ", ".join(filter(None, [name if len(files) > 1 else "", own]))
            chats.append(chat)
    if not chats:
        return None
    layout = " and ".join(dict.fromkeys(reader.name for reader in readers))
    unnamed = sum(chat.unnamed for chat in chats)
    spoken = [chat for chat in chats if any(turn.text for turn in chat.turns)]
    if not spoken:
        problem = "names no speaker" if unnamed else "holds no text that an agent spoke"
        advice = " ".join(dict.fromkeys(reader.advice for reader in readers))
        raise InputError(f"{path} is a log in the {layout} layout, but {problem}. {advice}".strip())
    tasks = [part for chat in spoken for part in chat.by_task() if part.turns]
    unlabelled = [chat.name for chat in tasks if not chat.condition]
    if "condition" in labels and unlabelled:
        raise InputError(
            f"{path} has no {labels['condition']!r} beside the messages of "
            f"{count(len(unlabelled), 'conversation')} ({listed(unlabelled, 3)})."
        )
    messages = sum(len(chat.turns) for chat in tasks)
    notes = [
        f"Read {count(len(tasks), 'conversation')} with {count(messages, 'message')} by agents, "
        f"in the {layout} layout."
    ]
    remarks = [
        (sum(chat.left_out for chat in chats), "item", "that no agent spoke, such as tool calls"),
        (unnamed, "message", "without a speaker's name"),
        (len(chats) - len(spoken), "conversation", "in which no named agent spoke"),
        (len(skipped), "file", f"without a conversation ({listed(skipped, 3)})"),
    ]
    notes += [f"Left out {count(number, noun)} {why}." for number, noun, why in remarks if number]
    if len(tasks) > len(spoken):
        notes.append(
            f"The user asked {count(len(tasks) - len(spoken), 'further question')} within a chat. "
            "Each question is read as a conversation of its own."
        )
    seen = Counter[str]()
    for chat in tasks:
        seen[chat.name] += 1
        chat.name += f" ({seen[chat.name]})" if seen[chat.name] > 1 else ""
    return Log(layout, tasks, notes)


def _files(path: Path) -> dict[str, Path]:
    """Return the files that may be logs, each under its path within the folder."""
    if not path.is_dir():
        return {path.name: path}
    every = {file.relative_to(path).as_posix(): file for file in sorted(path.rglob("*"))}
    every = {n: file for n, file in every.items() if "/." not in f"/{n}" and file.is_file()}
    logs = {
        name: file
        for name, file in every.items()
        if Path(name.removesuffix(".gz")).suffix.lower() in _ENDINGS
        and file.name != "passport.json"
    }
    only_pickles = all(file.suffix in _PICKLES for file in every.values())
    return every if only_pickles else logs


def _load(file: Path, encoding: str | None) -> Any:
    """Return a file's contents as one JSON value, or None if the file cannot be a log."""
    if file.suffix == ".eval":
        return _inspect_samples(file)
    data = read_bytes(file)
    if file.suffix in _PICKLES or re.match(rb"\x80[\x02-\x05]", data):
        raise InputError(
            f"{file} is a pickle, which swaylab never opens, because a pickle can run code. Load "
            "it yourself if you trust it, and save it with json.dump(log, file, default=str)."
        )
    if data.startswith(b"SQLite format 3"):
        return _sessions(file)
    if not re.match(rb"[\s\0\xef\xbb\xbf\xff\xfe]*([\[{]|[\d :-]{21}task_name=)", data[:200]):
        return None
    text = unpasted(decode(data, file, encoding))
    if text[0].isdecimal():
        return crew_entries(text)
    try:
        values = list(_json_values(text))
    except (ValueError, RecursionError):
        if file.suffix.lower() in _JSON:
            nested.documents(text, file)  # raises an error that names the line
        return None
    if is_list_of(values, "sender_id", "event_type"):
        _name_senders(values, file)
        return values
    return values if values[1:] else values[0]


def _json_values(text: str) -> Iterator[Any]:
    """Yield the JSON values that follow one another in a text, on one line each or on many."""
    decoder = json.JSONDecoder()
    end = 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        value, end = decoder.raw_decode(text, gap.end())
        yield value


def _name_senders(events: list[dict[str, Any]], file: Path) -> None:
    """Add each sender's name to AG2's events. The file is HUB/channels/ID/wal.jsonl."""
    passports = file.resolve().parent.parent.parent / "agents"
    names = {}
    for sender in {as_cell(event.get("sender_id")) for event in events}:
        passport = passports / sender / "passport.json"
        if re.fullmatch(r"[\w-]{1,200}", sender) and passport.is_file():
            names[sender] = inside(parse_json(read_text(passport), passport), "name")
    for event in events:
        event["sender_name"] = names.get(as_cell(event.get("sender_id")))


def _inspect_samples(file: Path) -> list[Any]:
    """Return the samples in one of Inspect AI's archives, which Zstandard may have compressed."""
    if sys.version_info >= (3, 14):
        import zipfile
    else:
        from backports.zstd import zipfile

    try:
        with zipfile.ZipFile(file) as archive:
            # A sample that was written twice has two members of one name, and the last counts.
            members = {m.filename: m for m in archive.infolist() if m.filename[:8] == "samples/"}
            if sum(member.file_size for member in members.values()) > DATA_LIMIT:
                raise ValueError(f"it holds more than {DATA_LIMIT // MEGABYTE:,} MB")
            order = sorted(members, key=lambda name: (len(name), name))
            samples = [json.loads(archive.read(members[name])) for name in order]
    except Exception as error:  # each method of compression has errors of its own
        raise InputError(f"{file} cannot be read as a log of Inspect AI: {error}.") from error
    return samples or [{"epoch": 1, "target": "", "messages": []}]


def _sessions(file: Path) -> list[Any] | None:
    """Return the items of each session that the OpenAI Agents SDK stored in an SQLite file."""
    sessions = defaultdict(list)
    try:
        with closing(sqlite3.connect(f"{file.resolve().as_uri()}?mode=ro", uri=True)) as database:
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master")}
            if {"checkpoints", "writes"} <= tables:
                raise InputError(
                    f"{file} holds LangGraph's checkpoints, which swaylab does not open. Save "
                    "json.dumps(langchain_core.load.dumpd(graph.get_state(config).values))."
                )
            query = "SELECT session_id, message_data FROM agent_messages ORDER BY rowid"
            for session, item in database.execute(query) if "agent_messages" in tables else ():
                sessions[session].append(parse_json(as_cell(item), file))
    except sqlite3.Error:
        return None  # the reader of tables says what is wrong with the file
    return [{"session_id": name, "items": items} for name, items in sessions.items()]


def _search(value: Any, file: str, labels: Mapping[str, str], depth: int = 0) -> Found:
    """Yield each conversation within a JSON value, with the reader that recognised it.

    Args:
        value: A file's contents, or a part of them.
        file: The file's name.
        labels: Where the user keeps any of the `LABELS`.
        depth: How many objects and lists enclose the value.
    """
    if not isinstance(value, dict | list) or depth > _DEPTH:
        return
    if is_list_of(value, "agent") and _TABLE_KEYS & value[0].keys():
        return  # a table with a row for each answer
    thread = next((key for key in _THREAD_KEYS if has(inside(value, 0), key, "content")), None)
    if thread and is_list_of(value):
        threads = defaultdict(list)
        for message in value:
            threads[as_cell(message.pop(thread, None))].append(message)
        value = [{thread: name, "messages": same} for name, same in threads.items()]
    for reader in READERS:
        if (chats := reader.read(value, file)) is not None:
            found = [(reader, chat) for chat in chats]
            break
    else:
        # A result may also hold copies of its messages under other keys.
        main = [value[key] for key in ("messages", "samples") if has(value, key)][:1]
        parts = main or (value.values() if isinstance(value, dict) else value)
        found = []
        for number, part in enumerate(parts):
            found += _search(part, file, labels, depth + 1)
            if number == _PARTS_TRIED and not found:
                break
    if len(found) == 1 and isinstance(value, dict):
        _add_labels(found[0][1], value, labels)
    yield from found


def _add_labels(chat: Chat, record: dict[str, Any], labels: Mapping[str, str]) -> None:
    """Give a conversation the labels, the task and the id that were saved beside it."""

    def first(keys: tuple[str, ...]) -> str:
        given = (record[key] for key in keys if isinstance(record.get(key), str | int | float))
        return as_cell(next(given, None))

    for label, path in labels.items():
        for value in list(nested.reached(record, path).values())[:1]:
            setattr(chat, label, as_cell(value))
    chat.truth = chat.truth or first(_TRUTH_KEYS)
    chat.task = chat.task or first(_TASK_KEYS)
    chat.name = chat.name or first((*_THREAD_KEYS, "id"))
