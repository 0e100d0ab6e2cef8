"""The HTTP requests of OpenAI's and Anthropic's batch APIs. `batching.py` decides when they go.

Neither API takes an idempotency key, so a request to create a batch is never simply repeated.
"""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, NamedTuple

from swaylab.errors import StudyStopped
from swaylab.llm.base import Throttled, Transient
from swaylab.llm.chat import Body, HttpAnswer, error_message, interpret
from swaylab.wording import option

if TYPE_CHECKING:  # the HTTP client is slow to import
    from swaylab.llm.hosted import Hosted

_CLOCK_SKEW = 3600  # seconds by which a provider's clock may lag this machine's
_ERROR_STATUS = {"invalid_request_error": 400, "authentication_error": 401, "billing_error": 402}
# Ids come from servers and from results folders, and must not lead a key to another path.
_PLAIN_PATH = re.compile(r"(/[\w:=-][\w.:=-]*)+", re.ASCII)


class BatchOutcome(Enum):
    """A BatchOutcome says how a batch ended."""

    RAN = auto()  # they expired or failed, and are sent again
    NOT_CREATED = auto()  # a passing failure kept the batch from the provider; they are sent again
    TOO_LARGE = auto()  # they are sent again in smaller batches
    QUEUE_FULL = auto()  # they are sent again after a wait
    REFUSED = auto()  # the study stops
    CANCELLED = auto()  # the study stops
    ABANDONED = auto()  # the user gave the batch up, and they may have been billed


class NotTaken(Exception):
    """NotTaken means that the provider would not take a batch of this size, or not now."""

    def __init__(self, outcome: BatchOutcome, problem: str) -> None:
        super().__init__(problem)
        self.outcome = outcome


class NotFound(Transient):
    """NotFound means that the provider shows no such batch or file to this key, for now."""


class ResultsNotFound(NotFound):
    """ResultsNotFound means that a batch has ended, but its results cannot be downloaded."""


class Ended(NamedTuple):
    """Ended describes a batch on which the provider will do no more work."""

    outcome: BatchOutcome
    problem: str  # why a call has no answer
    answers: Mapping[str, HttpAnswer | None] = {}  # by custom id; None or absent if never run
    files: tuple[str, ...] = ()  # the ids of what the provider still holds, for `delete`


class BatchApi(ABC):
    """A BatchApi speaks to one provider about batches. Each method makes one attempt."""

    path: str  # of the provider's batches, under its address
    most_calls: int  # in one batch
    most_bytes: int
    keeps_names: bool  # whether `candidates` finds a batch by its name, and so for certain

    def __init__(self, backend: "Hosted") -> None:
        self.backend = backend

    def upload(self, name: str, bodies: Mapping[str, Body]) -> str | None:
        """Upload a batch's calls if the provider wants them in a file, and return the file's id."""
        return None

    @abstractmethod
    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        """Create a batch, and return the provider's id for it.

        Args:
            name: swaylab's name for the batch.
            bodies: The body of each call, by its custom id.
            file: What `upload` returned.
        """

    @abstractmethod
    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        """Return the ids of the batches that may be a batch whose id was never heard.

        Args:
            name: swaylab's name for the batch.
            calls: The number of calls in the batch.
            since: When its creation was asked for, in seconds since 1970.
        """

    @abstractmethod
    def ended(self, batch_id: str) -> Ended | None:
        """Return a batch's results, or None while the provider still works on the batch."""

    @abstractmethod
    def delete(self, file: str) -> None:
        """Have the provider delete one of the `files` of an ended batch."""

    def uploads(self, name: str) -> list[str]:
        """Return the ids of the files uploaded for a batch, whether or not they were heard."""
        return []

    def cancel(self, batch_id: str) -> None:
        """Ask the provider to stop working on a batch."""
        self._send("POST", f"{self.path}/{batch_id}/cancel")

    def _send(self, method: str, path: str, **arguments: Any) -> str:
        """Send one request and return the text of its answer, or raise what its error means."""
        card = self.backend.card
        if not _PLAIN_PATH.fullmatch(path):
            raise StudyStopped(f"{path[:80]!r} names no batch or file, and was not requested.")
        response = self.backend.send(method, path, **arguments)
        status = response.status_code
        if status < 300:
            return response.text
        body = self.backend.without_key(self.backend.parse(response.text))
        said = f"{card.name} answered {status}: {error_message(body)}"
        go_direct = f"Leave out {option('batch')} to send the calls directly."
        if status == 413:
            raise NotTaken(BatchOutcome.TOO_LARGE, said)
        if status == 404 and method != "POST":
            raise NotFound(said)
        if status in (404, 405, 501) and method == "POST":
            raise StudyStopped(f"{said} This address has no batch API. {go_direct}")
        if status in (401, 403) and method == "POST":
            raise StudyStopped(
                f"{said} The key in {card.key_variable} may not use batches. {go_direct}"
            )
        try:
            interpret(card, HttpAnswer(status, status, body, response.headers), ())
        except Throttled:
            if status == 429 and method == "POST":
                raise NotTaken(BatchOutcome.QUEUE_FULL, said) from None
            raise
        raise StudyStopped(said)

    def _json(self, method: str, path: str, needs: str, **arguments: Any) -> Body:
        """Send one request, and return its answer as an object that has the field `needs`."""
        data = self.backend.parse(self._send(method, path, **arguments))
        if not isinstance(data, dict) or needs not in data:
            raise Transient(f"{self.backend.card.name} did not answer as a batch API does.")
        return data

    def _results(self, paths: list[str], expected: int) -> list[Body]:
        """Download files of one JSON object a line, which must have `expected` lines at least."""
        try:
            texts = [self._send("GET", path) for path in paths]
        except NotFound as error:
            raise ResultsNotFound(error.cause) from None
        lines = (line for text in texts for line in text.split("\n") if line.strip())
        records = list(map(self.backend.parse, lines))
        whole = all(isinstance(record, dict) and "custom_id" in record for record in records)
        if not whole or len(records) < expected:
            raise Transient(f"The results of {self.backend.card.name} were cut off.")
        return records

    def _listed(self, path: str, cursor: str, recent: Callable[[Body], bool]) -> Iterator[Body]:
        """Yield the items of a paged list, from the latest until one is not `recent`."""
        after: dict[str, str] = {}
        while True:
            page = self._json("GET", path, "data", params={"limit": 100, **after})
            yield from filter(recent, page["data"])
            if not (page.get("has_more") and page["data"] and recent(page["data"][-1])):
                return
            after = {cursor: page["data"][-1]["id"]}


class OpenAIBatches(BatchApi):
    """At OpenAI, a batch is an uploaded file of calls, and is found again by its metadata."""

    path = "/batches"
    most_calls = 50_000
    most_bytes = 190_000_000
    keeps_names = True
    _ENDPOINT = "/v1/chat/completions"

    def upload(self, name: str, bodies: Mapping[str, Body]) -> str:
        lines = (
            json.dumps({"custom_id": key, "method": "POST", "url": self._ENDPOINT, "body": body})
            for key, body in bodies.items()
        )
        files = {"file": (f"{name}.jsonl", "\n".join(lines).encode() + b"\n", "application/jsonl")}
        return self._json("POST", "/files", "id", data={"purpose": "batch"}, files=files)["id"]

    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        body = {
            "input_file_id": file,
            "endpoint": self._ENDPOINT,
            "completion_window": "24h",
            "metadata": {"swaylab": name},
        }
        return self._json("POST", self.path, "id", json=body)["id"]

    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        batches = self._listed(self.path, "after", lambda b: b["created_at"] >= since - _CLOCK_SKEW)
        return [b["id"] for b in batches if (b.get("metadata") or {}).get("swaylab") == name]

    def uploads(self, name: str) -> list[str]:
        files = self._listed("/files", "after", lambda _: True)
        return [file["id"] for file in files if file["filename"] == f"{name}.jsonl"]

    def delete(self, file: str) -> None:
        self._send("DELETE", f"/files/{file}")

    def ended(self, batch_id: str) -> Ended | None:
        about = self._json("GET", f"{self.path}/{batch_id}", "status")
        status = about["status"]
        if status not in ("completed", "failed", "expired", "cancelled"):
            return None
        outputs = list(filter(None, map(about.get, ("output_file_id", "error_file_id"))))
        billed = (about.get("request_counts") or {}).get("completed", 0)
        answers = {}
        for line in self._results([f"/files/{file}/content" for file in outputs], billed):
            if line.get("response"):
                code = line["response"]["status_code"]
                answers[line["custom_id"]] = HttpAnswer(code, code, line["response"]["body"], {})
        errors = (about.get("errors") or {}).get("data") or [{}]
        problem = errors[0].get("message") or f"The batch is {status}."
        outcome = {"cancelled": BatchOutcome.CANCELLED, "failed": BatchOutcome.REFUSED}.get(status)
        if any(error.get("code") == "token_limit_exceeded" for error in errors):
            outcome = BatchOutcome.QUEUE_FULL
        problem = error_message(self.backend.without_key(problem))
        return Ended(
            outcome or BatchOutcome.RAN, problem, answers, (about["input_file_id"], *outputs)
        )


class AnthropicBatches(BatchApi):
    """At Anthropic, a batch has no name. A lost batch is known by its size, then by its results."""

    path = "/v1/messages/batches"
    most_calls = 100_000
    most_bytes = 245_000_000
    keeps_names = False

    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        # One version of the API covers a whole batch, so it must suit the fields of every call.
        every_field = dict.fromkeys(field for body in bodies.values() for field in body)
        headers = self.backend.headers_for(every_field)
        body = {"requests": requests}
        return self._json("POST", self.path, "id", json=body, headers=headers)["id"]

    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        def recent(batch: Body) -> bool:
            return datetime.fromisoformat(batch["created_at"]).timestamp() >= since - _CLOCK_SKEW

        batches = self._listed(self.path, "after_id", recent)
        return [each["id"] for each in batches if sum(each["request_counts"].values()) == calls]

    def delete(self, file: str) -> None:
        """Delete a whole batch, since Anthropic keeps the results in the batch itself."""
        self._send("DELETE", f"{self.path}/{file}")

    def ended(self, batch_id: str) -> Ended | None:
        about = self._json("GET", f"{self.path}/{batch_id}", "processing_status")
        if about["processing_status"] != "ended":
            return None
        # The answer's `results_url` is not followed, so that the key goes to no other address.
        lines = self._results(
            [f"{self.path}/{batch_id}/results"], sum(about["request_counts"].values())
        )
        results = {line["custom_id"]: line["result"] for line in lines}
        cancelled = about.get("cancel_initiated_at") or any(
            result["type"] == "canceled" for result in results.values()
        )
        answers = {custom_id: self._answer(result) for custom_id, result in results.items()}
        outcome = BatchOutcome.CANCELLED if cancelled else BatchOutcome.RAN
        return Ended(outcome, "The batch ended before the call was run.", answers, (batch_id,))

    @staticmethod
    def _answer(result: Body) -> HttpAnswer | None:
        """Return one call's result as a direct call would have had it, or None if it never ran."""
        if result["type"] == "succeeded":
            return HttpAnswer(200, 200, result["message"], {})
        if result["type"] != "errored":
            return None
        error = result["error"]
        status = _ERROR_STATUS.get(error.get("error", error).get("type"), 500)
        return HttpAnswer(status, status, error, {})


BATCH_APIS: dict[str, type[BatchApi]] = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}
