"""Readers for the logs and traces that agent frameworks, and the code of papers, save.

Each function is the `read` of one `LogReader`: it returns None for a value of another layout.

A trace is a tree of spans. A model's output belongs to the nearest agent at or above its span.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from swaylab.io.cells import as_cell
from swaylab.io.text import json_or_none
from swaylab.io.transcripts.conversation import (
    Chat,
    LogReader,
    Record,
    has,
    inside,
    is_list_of,
    is_user,
    records_at,
    words_in,
)

FIRST_AGENT = "(first agent)"  # an input list names an agent only when another hands over to it
_LANGCHAIN_ROLES = {"ai": "assistant", "human": "user", "system": "", "tool": "", "function": ""}
_CREW_ENTRY = re.compile(r'(?m)^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d: (?=task_name=")')
_CREW_KEYS = re.compile(r'(?s)task_name="(.*?)", task="(.*?)", agent="(.*?)", status="(\w+)"(.*)')


def _autogen_messages(value: Any, _: str) -> list[Chat] | None:
    if not (is_list_of(value, "source", "content") and all("source" in each for each in value)):
        return None
    chat = Chat()
    for message in value:
        kind = as_cell(message.get("type"))
        if kind.endswith("Event") or kind in ("ToolCallSummaryMessage", "StopMessage"):
            chat.left_out += 1
        else:
            chat.say(message["source"], message.get("content"))
    return [chat]


def _autogen_state(value: Any, file: str) -> list[Chat] | None:
    """Read a team's saved state. Only its manager's thread counts, since each agent repeats it."""
    if not (has(value, "agent_states") and isinstance(value["agent_states"], dict)):
        return None
    threads = (records_at(state, "message_thread") for state in value["agent_states"].values())
    return _autogen_messages(max(threads, key=len, default=[]), file) or [Chat()]


def _ag2_channel(value: Any, _: str) -> list[Chat] | None:
    """Read a channel's events. `logs.py` has added each sender's name from its passport."""
    if not is_list_of(value, "sender_id", "event_type"):
        return None
    chat = Chat()
    for event in value:
        key = {"ag2.msg.text": "text", "ag2.packet": "body"}.get(as_cell(event.get("event_type")))
        sender = event.get("sender_name") or event.get("sender_id")
        chat.say(sender, key and inside(event, "event_data", key))
    return [chat]


def _named_chat(value: Any, _: str) -> list[Chat] | None:
    """Read a list of {role, name, content}, as AutoGen 0.2 and many scripts save it.

    The role depends on who saved the list, so a "user" with a name of its own is an agent.
    """
    if not (is_list_of(value, "role") and any("content" in each for each in value)):
        return None
    if not all("role" in each for each in value):
        return None
    chat = Chat()
    names = [each.get("name") or each.get("sender") or each.get("agent") for each in value]
    for message, name in zip(value, names, strict=True):
        role = message["role"]
        text = words_in(message.get("content"))
        opening = not (chat.task or chat.turns)
        # Whoever starts a chat sends the task, and may also go on to take part in the chat.
        only_asks = opening and names.count(name) == 1 and not re.search(r"(?i)answer( is|:)", text)
        if role not in ("user", "assistant") or message.get("tool_responses"):
            chat.left_out += 1
        elif (role == "user" and not name) or (name and only_asks):
            chat.ask(text)
        else:
            chat.task = text if opening else chat.task
            chat.say(name, text)
    return [chat]


def _langchain_message(message: Any) -> tuple[str, Record] | None:
    """Return the role and the fields of a message in any of LangChain's three forms."""
    if has(message, "lc", "kwargs"):
        kind, fields = inside(message, "id", -1), message["kwargs"]
    elif has(message, "type"):
        kind, fields = message["type"], message.get("data", message)
    else:
        return None
    role = _LANGCHAIN_ROLES.get(as_cell(kind).lower().partition("message")[0])
    return (role, fields) if role is not None and has(fields, "content") else None


def _langchain(value: Any, _: str) -> list[Chat] | None:
    if not (is_list_of(value) and _langchain_message(value[0])):
        return None
    messages = [_langchain_message(each) or ("", {}) for each in value]
    # A graph may pass on its agents' words as human messages that carry the agents' names.
    relayed = {as_cell(each.get("name")) for role, each in messages[1:] if role == "user"} - {""}
    relayed = {name for name in relayed if len(relayed) > 1 and not is_user(name)}
    chat = Chat()
    for role, fields in messages:
        name = as_cell(fields.get("name"))
        is_relayed = role == "user" and name in relayed
        chat.add_by_role("assistant" if is_relayed else role, name, fields.get("content"))
    return [chat]


def _langgraph_stream(value: Any, file: str) -> list[Chat] | None:
    """Read what `graph.stream` yields: each node's update, or the whole state after each step."""
    if not is_list_of(value):
        return None
    if _langchain_message(inside(value, 0, "messages", 0)):
        # The states of one thread begin with the same message id, and the longest holds them all.
        states = sorted((records_at(each, "messages") for each in value), key=len)
        first = _langchain_message(inside(states, 0, 0))
        grows = len(states[0]) < len(states[-1]) and all(s == states[-1][: len(s)] for s in states)
        return _langchain(states[-1], file) if first and first[1].get("id") and grows else None
    if any(len(step) != 1 for step in value):
        return None
    updates = [(node, records_at(step, node, "messages")) for step in value for node in step]
    openings = [found for _, each in updates if each and (found := _langchain_message(each[0]))]
    tasks = {as_cell(each) for role, each in openings if role == "user" and not each.get("name")}
    # Whole conversations under one key each would look alike, but have no common task.
    if not openings or len(tasks) > 1 or len({node for node, _ in updates}) < 2:
        return None
    chat = Chat()
    seen = set()
    for node, messages in updates:
        for role, fields in filter(None, map(_langchain_message, messages)):
            # A node that is a graph of its own returns the earlier messages again.
            if not fields.get("id") or as_cell(fields["id"]) not in seen:
                chat.add_by_role(role, fields.get("name") or node, fields["content"])
            seen.add(as_cell(fields.get("id")))
    return [chat]


def crew_entries(text: str) -> list[Record]:
    """Return the entries of CrewAI's text log, in which quotes and newlines are not escaped."""
    entries = []
    for found in filter(None, map(_CREW_KEYS.match, _CREW_ENTRY.split(text)[1:])):
        output = found[5].strip().removeprefix(', output="').removesuffix('"')
        keys = ("task_name", "task", "agent", "status", "output")
        entries.append(dict(zip(keys, (*found.groups()[:4], output), strict=True)))
    return entries


def _crewai(value: Any, _: str) -> list[Chat] | None:
    if not (is_list_of(value, "agent", "raw") or is_list_of(value, "agent", "task", "status")):
        return None
    chats = [Chat()]
    done: list[tuple[Any, ...]] = []
    for entry in value:
        if entry.get("status") == "started":
            continue
        task = entry.get("task", entry.get("description"))
        step = (as_cell(entry.get("agent")), entry.get("task_name"), task)
        # A crew appends to its log, so its first task comes round again at the next kickoff.
        if done[:1] == [step] and any(each[0] == step[0] and each != step for each in done):
            chats.append(Chat())
            done = []
        done.append(step)
        chats[-1].ask(task)
        chats[-1].say(entry.get("agent"), entry.get("output", entry.get("raw")))
    return chats


def _agents_states(value: Any, _: str) -> list[Chat] | None:
    """Read saved run states. A run whose input ends with the run before continues that run."""
    states = [value] if isinstance(value, dict) else value
    if not is_list_of(states, "generated_items"):
        return None
    chats: list[Chat] = []
    for state in states:
        given = state.get("original_input")
        inputs = [{"role": "user", "content": given}] if isinstance(given, str) else given
        inputs = records_at(inputs)
        said = [words_in(each.get("content")) for each in inputs if each.get("role") == "assistant"]
        if not (said and chats and said == [turn.text for turn in chats[-1].turns]):
            chats.append(Chat())
            for item in inputs:
                chats[-1].add_by_role(item.get("role"), None, item.get("content"))
        elif inputs[-1].get("role") == "user":
            chats[-1].ask(inputs[-1].get("content"))
        for item in records_at(state, "generated_items"):
            spoken = item.get("type") == "message_output_item"
            content = inside(item, "raw_item", "content") if spoken else None
            chats[-1].say(inside(item, "agent", "name"), content)
    return chats


def _agents_input_list(value: Any, _: str) -> list[Chat] | None:
    """Read items of the Responses API, in which only a hand-off says who speaks next."""
    kinds = ("message", "function_call", "function_call_output")
    if not is_list_of(value) or not any(
        item.get("type") in kinds and ("role" in item or "call_id" in item) for item in value
    ):
        return None
    successors = [_handed_to(item) for item in value]
    speaker = FIRST_AGENT if any(successors) else None
    chat = Chat()
    for item, successor in zip(value, successors, strict=True):
        speaker = successor or speaker
        name = item.get("name") or item.get("agent") or speaker
        chat.add_by_role(item.get("role"), name, item.get("content"))
    return [chat]


def _handed_to(item: Record) -> str:
    """Return the agent whom the output of a hand-off names, or "" for any other item."""
    output = item.get("output") if item.get("type") == "function_call_output" else None
    return as_cell(inside(json_or_none(as_cell(output)), "assistant"))


def _inspect_sample(value: Any, _: str) -> list[Chat] | None:
    """Read one sample. Its events name the speakers; its messages name them only at a hand-off."""
    if not has(value, "epoch", "target", "messages"):
        return None

    def resolved(content: Any) -> str:
        lines = words_in(content).split("\n")
        stored = (
            inside(value, "attachments", each.partition("attachment://")[2]) for each in lines
        )
        return "\n".join(as_cell(text) or line for text, line in zip(stored, lines, strict=True))

    targets = value["target"] if isinstance(value["target"], list) else [value["target"]]
    truth = as_cell(targets[0]) if len(targets) == 1 else ""
    name = f"sample {as_cell(value.get('id'))}, epoch {as_cell(value['epoch'])}"
    by_events, by_messages = Chat(name, truth=truth), Chat(name, truth=truth)
    for message in records_at(value, "messages"):
        text = resolved(message.get("content"))
        handed = re.match(r"\[([^\]\n]{1,80})\] ", text) if message.get("role") != "user" else None
        speaker = handed[1] if handed else message.get("model") or "assistant"
        by_messages.add_by_role(message.get("role"), speaker, text[handed.end() if handed else 0 :])
    by_events.ask(by_messages.task)
    # The innermost agent around each span; or None within a scorer, whose model is no agent.
    agents: dict[str, str | None] = {}
    for event in records_at(value, "events"):
        if event.get("event") == "span_begin":
            outer = agents.get(as_cell(event.get("parent_id")), "")
            own = as_cell(event.get("name")) if event.get("type") == "agent" else outer
            scores = outer is None or event.get("type") in ("scorer", "scorers")
            agents[as_cell(event.get("id"))] = None if scores else own
        elif event.get("event") == "model":
            agent = agents.get(as_cell(event.get("span_id")), "")
            content = inside(event, "output", "choices", 0, "message", "content")
            if agent is not None and event.get("span_id"):
                by_events.say(agent or event.get("role") or event.get("model"), resolved(content))
    return [max(by_events, by_messages, key=lambda chat: len({t.speaker for t in chat.turns}))]


_AGENTS_ADVICE = (
    "Save result.to_state().to_json() after each run, one on each line, which names every agent."
)
_LANGCHAIN_ADVICE = (
    "Give each agent a name, as in create_agent(..., name=...) or AIMessage(..., name=...), or "
    'save what graph.stream(..., stream_mode="updates") yields, which names each node.'
)
_AUTOGEN_ADVICE = 'Save result.model_dump(mode="json") of the result that team.run returns.'
_CREWAI_ADVICE = 'Run the crew with output_log_file="log.json", and import that file.'
FRAMEWORK_READERS = (
    LogReader("Inspect AI", _inspect_sample, "Run the evaluation without --no-log-samples."),
    LogReader("AutoGen", _autogen_state, _AUTOGEN_ADVICE),
    LogReader("AutoGen", _autogen_messages, _AUTOGEN_ADVICE),
    LogReader("AG2", _ag2_channel, "Import the whole folder that holds channels/ and agents/."),
    LogReader("LangChain or LangGraph", _langchain, _LANGCHAIN_ADVICE),
    LogReader("LangGraph", _langgraph_stream, _LANGCHAIN_ADVICE),
    LogReader("CrewAI", _crewai, _CREWAI_ADVICE),
    LogReader("OpenAI Agents SDK", _agents_states, _AGENTS_ADVICE),
    LogReader("OpenAI Agents SDK", _agents_input_list, _AGENTS_ADVICE),
    LogReader(
        "AutoGen 0.2 or OpenAI chat",
        _named_chat,
        "Save each message with its `name` and `content`, as AutoGen's groupchat.messages does.",
    ),
)


class _Span(NamedTuple):
    """A Span is one timed step of a trace, with the few fields that an audit needs."""

    id: str
    parent: str
    trace: str
    start: str  # an ISO date, or a whole number of nanoseconds
    agent: str
    inputs: list[Record]  # messages
    outputs: list[Record]
    thread: str = ""  # the id of a conversation that may cover several traces


def _conversations(spans: list[_Span]) -> list[Chat]:
    """Return a conversation for each thread, or else for each trace."""
    by_id = {(span.trace, span.id): span for span in spans if span.id}
    threads = {span.trace: span.thread for span in spans if span.thread}
    # An agent's span may repeat the output of the model calls below it, which then counts once.
    repeated = {
        (span.trace, above.id, text)
        for span in spans
        for text in _texts(span)
        for above in _ancestors(span, by_id)
    }
    groups = defaultdict(list)
    for span in sorted(
        spans, key=lambda span: (len(span.start) * span.start.isdecimal(), span.start)
    ):
        if span.outputs:
            named = (each.agent for each in (span, *_ancestors(span, by_id)) if each.agent)
            groups[threads.get(span.trace, span.trace)].append((span, next(named, "")))
    # A program that calls its agents one by one starts a new trace for each call.
    if not threads and all(len({agent for _, agent in same}) == 1 for same in groups.values()):
        groups = defaultdict(list, {"": [each for same in groups.values() for each in same]})
    chats = []
    for name, same in groups.items():
        chats.append(chat := Chat(name))
        for span, agent in same:
            asked = [each for each in span.inputs if each.get("role") == "user"]
            chat.ask(_content(asked[-1 if chat.task else 0]) if asked else None)
            for text in _texts(span):
                if (span.trace, span.id, text) not in repeated:
                    chat.say(agent, text)
    return chats or [Chat()]


def _ancestors(span: _Span, by_id: Mapping[tuple[str, str], _Span]) -> Iterator[_Span]:
    seen = {span.id}
    while span.parent not in seen and (span.trace, span.parent) in by_id:
        seen.add(span.parent)
        span = by_id[span.trace, span.parent]
        yield span


def _content(message: Record) -> Any:
    return message.get("parts", message.get("content"))


def _texts(span: _Span) -> list[str]:
    spoken = (each for each in span.outputs if each.get("role", "assistant") == "assistant")
    return [words_in(_content(each)) for each in spoken]


def _agents_trace(value: Any, _: str) -> list[Chat] | None:
    if not (is_list_of(value) and any("span_data" in each for each in value)):
        return None
    spans = []
    for span in value:
        data = span.get("span_data")
        kind = inside(data, "type")
        outputs = records_at(data, "output") if kind == "generation" else []
        # A streamed call exports one whole response, which holds the messages.
        outputs = [item for each in outputs for item in records_at(each, "output") or [each]]
        keys = (as_cell(span.get(key)) for key in ("id", "parent_id", "trace_id", "started_at"))
        own, parent, trace, start = keys
        agent = as_cell(inside(data, "name")) if kind == "agent" else ""
        spans.append(_Span(own, parent, trace, start, agent, records_at(data, "input"), outputs))
    return _conversations(spans)


def _open_telemetry(value: Any, _: str) -> list[Chat] | None:
    """Read OTLP's JSON, or a list of spans as the SDK's console exporter writes them."""
    given = [value] if has(value, "resourceSpans") else value
    if is_list_of(given, "resourceSpans"):
        given = [
            span
            for batch in given
            for resource in records_at(batch, "resourceSpans")
            for scope in records_at(resource, "scopeSpans")
            for span in records_at(scope, "spans")
        ]
    elif not is_list_of(given, "attributes"):
        return None
    spans = []
    is_about_models = False
    for span in given:
        attributes = _attributes(span.get("attributes"))
        is_about_models |= any(key.startswith("gen_ai.") for key in attributes)
        outputs = attributes.get("gen_ai.output.messages", attributes.get("gen_ai.output"))
        is_tool = attributes.get("gen_ai.operation.name") == "execute_tool"
        fields = span | span["context"] if isinstance(span.get("context"), dict) else span
        spans.append(
            _Span(
                _first(fields, ("spanId", "span_id")),
                _first(fields, ("parentSpanId", "parent_span_id", "parent_id"))
                or as_cell(inside(span, "parent", "span_id")),
                _first(fields, ("traceId", "trace_id")),
                _first(fields, ("startTimeUnixNano", "start_time_unix_nano", "start_time")),
                as_cell(attributes.get("gen_ai.agent.name")),
                _messages(attributes.get("gen_ai.input.messages")),
                [] if is_tool else _messages(outputs),
                as_cell(attributes.get("gen_ai.conversation.id")),
            )
        )
    return _conversations(spans) if is_about_models or given is not value else None


def _first(record: Record, keys: Iterable[str]) -> str:
    return next((as_cell(record[key]) for key in keys if record.get(key)), "")


def _attributes(given: Any) -> Record:
    """Return a span's attributes by key. OTLP lists them as pairs of a key and a typed value."""
    if isinstance(given, dict):
        return given
    return {as_cell(each.get("key")): _untyped(each.get("value")) for each in records_at(given)}


def _untyped(value: Any) -> Any:
    if has(value, "arrayValue"):
        return list(map(_untyped, records_at(value, "arrayValue", "values")))
    if has(value, "kvlistValue"):
        return _attributes(inside(value, "kvlistValue", "values"))
    return next(iter(value.values()), None) if isinstance(value, dict) else value


def _messages(given: Any) -> list[Record]:
    """Return the messages in an attribute, which is a list, a list as JSON, or a plain text."""
    if not isinstance(given, str):
        return records_at(given)
    return records_at(json_or_none(given)) or [{"content": given}]


TRACE_READERS = (
    LogReader(
        "OpenAI Agents SDK trace",
        _agents_trace,
        "A `response` span exports no text. Save result.to_state().to_json() after each run, one "
        "on each line.",
    ),
    LogReader(
        "OpenTelemetry",
        _open_telemetry,
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY, so that spans hold "
        "gen_ai.output.messages, and give each agent's span a gen_ai.agent.name.",
    ),
)


def _du(value: Any, _: str) -> list[Chat] | None:
    """Read {question: [chats, truth]} (Du et al., arXiv:2305.14325), with a chat for each agent."""
    if not (isinstance(value, dict) and value):
        return None
    if not all(is_list_of(inside(each, 0, 0), "role") for each in value.values()):
        return None
    debates = []
    for number, (question, entry) in enumerate(value.items(), 1):
        debate = Chat(f"task {number}", words_in(question), as_cell(inside(entry, 1)))
        # A question with options has them only in its first prompt.
        prompt = words_in(inside(entry, 0, 0, 0, "content"))
        debate.task = prompt if "A) " in prompt and "A) " not in question else debate.task
        for agent, chat in enumerate(entry[0]):
            replies = (each for each in records_at(chat) if each.get("role") == "assistant")
            for round_, reply in enumerate(replies):
                debate.say(agent, reply.get("content"), round_)
        debates.append(debate)
    return debates


def _debate_or_vote(value: Any, file: str) -> list[Chat] | None:
    """Read one task of Choi, Zhu and Li (arXiv:2508.17536). Its file's name gives the network."""
    if not (has(value, "0") and isinstance(inside(value, "0", "responses"), dict)):
        return None
    debate = Chat(truth=as_cell(value["0"].get("answer")))
    for round_ in range(len(value)):
        responses = inside(value, str(round_), "responses")
        for agent, text in responses.items() if isinstance(responses, dict) else ():
            debate.say(agent, text, round_)
    team = list(dict.fromkeys(turn.speaker for turn in debate.turns))
    if "_SPARSE" in file:  # a ring
        debate.hears = {a: [team[at - 1], team[(at + 1) % len(team)]] for at, a in enumerate(team)}
    elif "_CENTRAL" in file:  # a star around the first agent
        debate.hears = {agent: team[:1] if at else team[1:] for at, agent in enumerate(team)}
    return [debate]


def _reconcile(value: Any, _: str) -> list[Chat] | None:
    """Read one task of ReConcile (Chen, Saha and Bansal, arXiv:2309.13007), saved as JSON."""
    if not has(value, "gold_answer"):
        return None
    debate = Chat(truth=as_cell(value["gold_answer"]))
    for key, output in value.items():
        if (found := re.fullmatch(r"(\w+)_output_(\d{1,3})", key)) and has(output, "answer"):
            text = f"{as_cell(output.get('reasoning'))}\nFinal answer: {as_cell(output['answer'])}"
            debate.say(found[1], text, int(found[2]))
    return [debate] if debate.turns else None


def _who_and_when(value: Any, _: str) -> list[Chat] | None:
    """Read one task of Who&When (Zhang et al., arXiv:2505.00212)."""
    if not has(value, "history", "mistake_agent"):
        return None
    chat = Chat(truth=as_cell(value.get("ground_truth")))
    chat.ask(value.get("question"))
    for message in records_at(value, "history"):
        speaker, _, aside = as_cell(message.get("name") or message.get("role")).partition(" (")
        is_spoken = not aside or aside.startswith("->")  # the others are thoughts and conditions
        chat.say(speaker, message.get("content") if is_spoken else None)
    return [chat]


PAPER_READERS = (
    LogReader("Du et al. debate", _du),
    LogReader("Debate or Vote", _debate_or_vote),
    LogReader("ReConcile", _reconcile),
    LogReader("Who&When", _who_and_when),
)
