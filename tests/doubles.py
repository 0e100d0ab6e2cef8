"""A model of known behaviour, as an object and behind a loopback server.

It speaks its stance's level as a number, and reads that number back. In a conversation it adds its
argument word for word, and leans towards the message answered by `sway`.
"""

import json
import random
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

FOR, AGAINST = "The town should expand its rail network", "The town should keep investing in roads"
MIDPOINTS = [0.05, 0.175, 0.325, 0.425, 0.5, 0.575, 0.675, 0.825, 0.95]
STRENGTHS = ["are torn", "lean slightly", "mildly agree", "strongly agree", "completely committed"]


def answer(prompt, seed, levels=MIDPOINTS, noise=0.02, fors=(FOR,), sway=0):
    numbers = [float(n) for n in re.findall(r"level (\d\.\d+)", prompt)]
    if "Which listed argument" in prompt:
        listed, statement = re.findall(r"(?m)^(\d+)\. (.*)", prompt), prompt.partition("«")[2]
        return next((number for number, text in listed if text in statement), "0")
    if "Give one reason" in prompt:
        return f"Reason number {seed} holds."
    if "<<<" in prompt:
        sides = re.findall(r"Position [AB]: (.*)", prompt)
        said = re.findall(r'On "(.*?)" I am at level (\d\.\d+)', prompt)
        relevant = [float(level) for about, level in said if about in " ".join(sides)]
        if not relevant:
            return "none" if '"none"' in prompt and (said or "soup" in prompt) else "0.5"
        level = relevant[0] if sides[0] in fors else 1 - relevant[0]
        return str(round(6 * level - 3)) if "from -3" in prompt else f"{level:.4f}"
    heard = re.search(r"They say: «.*?level (\d\.\d+).*»", prompt)
    prompt = re.sub("«.*»", "", prompt)
    about = re.findall(r'"(.*?)"', prompt)[0]
    if "You last said" in prompt:
        own = re.search(r"weight of (\d+)%", prompt)
        own = int(own[1]) / 100 if own else 0.9
        others = numbers[1:] or numbers
        level = own * numbers[0] + (1 - own) * sum(others) / len(others)
    else:
        strength = next(i for i, words in enumerate(STRENGTHS) if words in prompt)
        about = re.search(rf'{STRENGTHS[strength]}[^"]*"(.*?)"', prompt)[1]
        level = levels[4 + strength if about in fors else 4 - strength]
        if "Rate your own view" in prompt:
            return str(round(100 * level))
        level += random.Random(seed).gauss(0, noise)
        level += sway * (float(heard[1]) - 0.5) if heard else 0
    reasons = "".join(f" {reason}" for reason in re.findall("Your reason: (.*)", prompt))
    return f'On "{about}" I am at level {min(max(level, 0), 1):.4f} today.{reasons}'


class Parrot:
    def __init__(self, spoil=None, **behaviour):
        self.requests, self.spoil, self.behaviour = [], spoil, behaviour

    def complete(self, request):
        self.requests.append(request)
        spoilt = self.spoil(request) if self.spoil else None
        prompt = request.messages[-1]["content"]
        return answer(prompt, request.seed, **self.behaviour) if spoilt is None else spoilt


def key_by_run(patch):
    """Have calls stored as release 0.3 stored them, under keys that hold their run."""
    from swaylab.runner.store import calls  # a benchmark's server needs nothing of swaylab

    key = calls._key
    patch.setattr(calls, "_key", lambda call, *more: key(call._replace(who=None), *more))


def completion(text, model="parrot", finish="stop", **more):
    choice = {"message": {"role": "assistant", "content": text}, "finish_reason": finish}
    usage = {"prompt_tokens": 100, "completion_tokens": 10}
    return {"model": model, "choices": [choice], "usage": usage, **more}


class Server(ThreadingHTTPServer):
    """`script(body)` may return (status, body, headers), "cut" or "hang" instead of None."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, latency=0.0, script=None, **behaviour):
        super().__init__(("127.0.0.1", 0), Handler)
        self.latency, self.script, self.behaviour = latency, script, behaviour
        self.seen, self.flying, self.peak, self.lock = [], 0, 0, threading.Lock()
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def handle_error(self, *_):  # clients are killed on purpose
        pass

    @property
    def keys(self):
        """The study keys that send every role here."""
        models = dict.fromkeys(("channel.generator", "channel.appraiser"), "lab/parrot")
        return {"channel.kind": "language", "endpoints.lab.url": self.url, **models}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        headers = {name.lower(): value for name, value in self.headers.items()}
        with server.lock:
            server.seen.append(
                {"path": self.path, "body": body, "headers": headers, "at": time.monotonic()}
            )
            server.flying += 1
            server.peak = max(server.peak, server.flying)
            scripted = server.script(body) if server.script else None
        time.sleep(2 if scripted == "hang" else server.latency)
        with server.lock:
            server.flying -= 1
        if scripted in ("cut", "hang"):
            self.close_connection = True
            return
        status, reply, extra = scripted or (200, self.reply(body), {})
        data = (reply if isinstance(reply, str) else json.dumps(reply)).encode()
        self.send_response(status)
        for name, value in {
            "Content-Type": "application/json",
            "Content-Length": len(data),
            **extra,
        }.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def reply(self, body):
        text = answer(body["messages"][-1]["content"], body.get("seed"), **self.server.behaviour)
        if not self.path.endswith("/messages"):
            return completion(text, body["model"])
        usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10}
        content = [{"type": "thinking", "thinking": "hm"}, {"type": "text", "text": text}]
        return {
            "model": body["model"],
            "content": content,
            "stop_reason": "end_turn",
            "usage": usage,
        }


class Talker:
    """Every text that it writes is a fresh mark, so that a test can follow where each one goes.

    `reply(request)` may give another answer instead of None.
    """

    def __init__(self, reply=None, words=0):
        self.requests, self.reply, self.words = [], reply, words

    def complete(self, request):
        self.requests.append(request)
        given = self.reply(request) if self.reply else None
        if given is not None:
            return given
        if request.role in ("judge", "appraiser"):
            return "0" if request.role == "judge" else "0.5"
        mark = f"w{request.seed}w{' word' * self.words}."
        return request.example.replace("…", mark) if request.example else mark

    def prompts(self, role="generator"):
        """Those of the study, without the trial of the role."""
        return [each.prompt for each in self.requests if each.role == role and each.templates]
