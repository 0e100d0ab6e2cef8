"""Readers for traces: those of OpenTelemetry's GenAI conventions, and of the OpenAI Agents SDK.

A trace is a tree of spans. A model's output belongs to the nearest agent at or above its span.
"""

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
    records_at,
    words_in,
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
