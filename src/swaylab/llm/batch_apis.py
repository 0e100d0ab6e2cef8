"""OpenAI's and Anthropic's batch APIs. Neither takes an idempotency key."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from swaylab.errors import StudyStopped
from swaylab.llm.base import Transient
from swaylab.llm.failures import HttpAnswer, interpret

if TYPE_CHECKING:
    from swaylab.llm.hosted import Hosted

Body = dict[str, Any]
_SKEW = 3600  # seconds by which a provider's clock may lag this one
_ERROR_STATUS = {"invalid_request_error": 400, "authentication_error": 401, "billing_error": 402}


class TooLarge(Exception):
    """A batch is more than the provider takes at once."""


class Gone(Exception):
    """The provider has no such thing, or has it no longer."""


class Ended(NamedTuple):
    """A batch on which no more work will be done."""

    answers: Mapping[str, HttpAnswer]  # by custom id; a call that was not done has none
    files: list[str]  # which are to be deleted
    problem: str = ""
    too_large: bool = False


class BatchApi(ABC):
    """One provider's. Each method makes one attempt."""

    most_calls: int
    most_bytes: int

    def __init__(self, backend: "Hosted") -> None:
        self.backend = backend

    def upload(self, name: str, bodies: Mapping[str, Body]) -> str | None:
        """Give the id of the file that holds the calls, if the provider wants one."""
        return None

    @abstractmethod
    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        """Give the id of a new batch of these calls, which go by their custom ids."""

    @abstractmethod
    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        """The batches that may be one whose id was never heard."""

    @abstractmethod
    def ended(self, batch: str) -> Ended | None:
        """None while the provider still works on it."""

    def files(self, name: str) -> list[str]:
        """Those that were uploaded for a batch, whether or not their ids were heard."""
        return []

    def delete(self, file: str) -> None:
        """Take a file off the provider's hands."""
        self._call("DELETE", f"/files/{file}")

    def _call(self, method: str, path: str, **arguments: Any) -> str:
        response = self.backend.send(method, path, **arguments)
        status = response.status_code
        if status == 413:
            raise TooLarge
        if status == 404 and method != "POST":
            raise Gone(path)
        if status >= 300:
            body = self.backend.parse(response.text)
            interpret(self.backend.card, HttpAnswer(status, status, body, response.headers), ())
            raise StudyStopped(f"{self.backend.card.name} turned down a batch ({status}).")
        return response.text

    def _json(self, method: str, path: str, **arguments: Any) -> Body:
        data = self.backend.parse(self._call(method, path, **arguments))
        if not isinstance(data, dict):
            raise Transient(f"{self.backend.card.name} did not answer with JSON.", billed=True)
        return data

    def _lines(self, path: str) -> Iterator[Body]:
        for line in filter(str.strip, self._call("GET", path).split("\n")):
            record = self.backend.parse(line)
            if not isinstance(record, dict):
                raise Transient(f"The results of {self.backend.card.name} were cut off.")
            yield record

    def _listed(self, path: str, cursor: str, recent: Callable[[Body], bool]) -> Iterator[Body]:
        """The latest first, for as long as they are recent."""
        after: dict[str, str] = {}
        while True:
            page = self._json("GET", path, params={"limit": 100, **after})
            yield from filter(recent, page["data"])
            if not (page.get("has_more") and page["data"] and recent(page["data"][-1])):
                return
            after = {cursor: page["data"][-1]["id"]}


class OpenAIBatches(BatchApi):
    """A batch is a file of calls, and is found again by its metadata."""

    most_calls = 50_000
    most_bytes = 190_000_000
    _ENDPOINT = "/v1/chat/completions"

    def upload(self, name: str, bodies: Mapping[str, Body]) -> str:
        lines = (
            json.dumps({"custom_id": key, "method": "POST", "url": self._ENDPOINT, "body": body})
            for key, body in bodies.items()
        )
        file = (f"{name}.jsonl", "\n".join(lines).encode() + b"\n", "application/jsonl")
        return self._json("POST", "/files", data={"purpose": "batch"}, files={"file": file})["id"]

    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        body = {"input_file_id": file, "endpoint": self._ENDPOINT, "completion_window": "24h"}
        return self._json("POST", "/batches", json=body | {"metadata": {"swaylab": name}})["id"]

    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        batches = self._listed("/batches", "after", lambda b: b["created_at"] >= since - _SKEW)
        return [b["id"] for b in batches if (b.get("metadata") or {}).get("swaylab") == name]

    def files(self, name: str) -> list[str]:
        files = self._listed("/files", "after", lambda _: True)
        return [file["id"] for file in files if file["filename"] == f"{name}.jsonl"]

    def ended(self, batch: str) -> Ended | None:
        about = self._json("GET", f"/batches/{batch}")
        if about["status"] not in ("completed", "failed", "expired", "cancelled"):
            return None
        outputs = list(filter(None, map(about.get, ("output_file_id", "error_file_id"))))
        answers = {}
        for line in (line for file in outputs for line in self._lines(f"/files/{file}/content")):
            if line.get("response"):
                status = line["response"]["status_code"]
                answers[line["custom_id"]] = HttpAnswer(
                    status, status, line["response"]["body"], {}
                )
        errors = (about.get("errors") or {}).get("data") or [{}]
        problem = errors[0].get("message") or f"The batch is {about['status']}."
        too_large = any(each.get("code") == "token_limit_exceeded" for each in errors)
        return Ended(answers, [about["input_file_id"], *outputs], problem, too_large)


class AnthropicBatches(BatchApi):
    """A batch has no name, so a lost one is known only by its size and then by its results."""

    most_calls = 100_000
    most_bytes = 245_000_000
    _PATH = "/v1/messages/batches"

    def create(self, name: str, bodies: Mapping[str, Body], file: str | None) -> str:
        requests = [{"custom_id": key, "params": body} for key, body in bodies.items()]
        headers = self.backend.headers_for(dict.fromkeys(k for b in bodies.values() for k in b))
        return self._json("POST", self._PATH, json={"requests": requests}, headers=headers)["id"]

    def candidates(self, name: str, calls: int, since: float) -> list[str]:
        def recent(batch: Body) -> bool:
            return datetime.fromisoformat(batch["created_at"]).timestamp() >= since - _SKEW

        batches = self._listed(self._PATH, "after_id", recent)
        return [each["id"] for each in batches if sum(each["request_counts"].values()) == calls]

    def ended(self, batch: str) -> Ended | None:
        if self._json("GET", f"{self._PATH}/{batch}")["processing_status"] != "ended":
            return None
        answers = {}
        # Its own path, and not `results_url`, so that the key goes to no other address.
        for line in self._lines(f"{self._PATH}/{batch}/results"):
            result = line["result"]
            error = result.get("error") or {"error": {"message": f"The call {result['type']}"}}
            status = _ERROR_STATUS.get(error.get("error", error).get("type"), 500)
            status = 200 if result["type"] == "succeeded" else status
            answers[line["custom_id"]] = HttpAnswer(
                status, status, result.get("message") or error, {}
            )
        return Ended(answers, [], "The batch ended without it.")


BATCH_APIS: dict[str, type[BatchApi]] = {"openai": OpenAIBatches, "anthropic": AnthropicBatches}
