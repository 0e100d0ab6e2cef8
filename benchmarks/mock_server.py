"""A chat server on this machine that answers at once, in OpenAI's format, for the benchmarks.

The model "writer" writes 40 words. The model "chooser" also reads the end of its prompt, and gives
the number, option or tool call that is asked for. The model "rater" always gives a number from 1
to 3. A reply depends only on its request, so a program that is restarted gets the same replies.
"""

import json
import random
import re
import sys
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TEXT = """people say the new plan will help our town but nobody has shown what it costs or who pays
for trains roads schools shops rents wages noise parks bridges and buses in a hard winter"""
WORDS = TEXT.split()
REPOSTING = 0.54  # the share of a platform's actions that are reposts, as in swaylab's own rule


def prose(rng: random.Random) -> str:
    """Return two sentences of 20 words each."""
    return " ".join(" ".join(rng.choices(WORDS, k=20)).capitalize() + "." for _ in range(2))


def choice(prompt: str, rng: random.Random) -> str:
    """Return an answer in the form that one of swaylab's English prompts asks for."""
    question = prompt.rpartition("\n\n")[2]
    if (reposts := re.findall(r"(?m)^(\w)\. Repost", question)) and rng.random() < REPOSTING:
        return rng.choice(reposts)
    if others := re.findall(r"(?m)^(\w)\. (?:Write|Follow)", question):
        return rng.choice(others)
    if listed := re.search(r"exactly one of: (.*)", question):
        return rng.choice(listed[1].split(", "))
    if "whole number" in question:
        return str(rng.randint(1, 3))
    if "one option" in question:
        letter = rng.choice("ABC")
        return letter if "nothing else" in question else f"{prose(rng)}\nAnswer: {letter}"
    return prose(rng)


def tool_call(prompt: str, rng: random.Random) -> dict:
    """Return a message that calls OASIS's tool for reposting or for posting."""
    name, arguments = "create_post", {"content": prose(rng)}
    if (ids := re.findall(r'"post_id": (\d+)', prompt)) and rng.random() < REPOSTING:
        name, arguments = "repost", {"post_id": int(rng.choice(ids))}
    call = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"id": f"c{rng.random()}", "type": "function", "function": call}]}


def reply(body: dict, rng: random.Random) -> dict:
    """Return the message that answers a request."""
    prompt = body["messages"][-1]["content"]
    if body["model"] == "rater":
        return {"content": str(rng.randint(1, 3))}
    if body["model"] == "writer":
        return {"content": prose(rng)}
    return tool_call(prompt, rng) if body.get("tools") else {"content": choice(prompt, rng)}


class Handler(BaseHTTPRequestHandler):
    """A Handler answers chat requests, and refuses and notes every other request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: object) -> None:
        pass

    def refuse(self) -> None:
        self.server.refused.append(f"{self.command} {self.path}")
        self.send_error(404)

    do_GET = do_CONNECT = refuse

    def do_POST(self) -> None:
        if self.path != "/v1/chat/completions":
            return self.refuse()
        request = self.rfile.read(int(self.headers["Content-Length"]))
        body = json.loads(request)
        sent = json.dumps([body["messages"], body.get("tools")], ensure_ascii=False)
        with self.server.lock:
            self.server.calls += 1
            self.server.tokens += len(sent) / 4
            self.server.on_call()
        message = {"role": "assistant", "content": None} | reply(body, random.Random(request))
        answer = {"id": "1", "object": "chat.completion", "created": 0, "model": body["model"]}
        answer["choices"] = [{"index": 0, "finish_reason": "stop", "message": message}]
        answer["usage"] = {"prompt_tokens": 50, "completion_tokens": 10, "total_tokens": 60}
        data = json.dumps(answer).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)


class Mock(ThreadingHTTPServer):
    """A Mock serves on a free port, from threads of this process, as soon as it is made.

    Attributes:
        calls: The chat requests so far.
        tokens: Their input tokens, counted as four characters each.
        refused: Every other request, including any that used this server as a proxy.
        on_call: Is called as each chat request arrives.
    """

    request_queue_size = 256

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.calls, self.tokens = 0, 0.0
        self.refused: list[str] = []
        self.on_call: Callable[[], None] = lambda: None
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, *_: object) -> None:
        """Stay silent when a program is killed in the middle of a call."""


if __name__ == "__main__":
    # Print the address, and then the count of tokens whenever a line arrives, until input ends.
    mock = Mock()
    print(mock.root, flush=True)
    for _ in sys.stdin:
        print(mock.tokens, flush=True)
