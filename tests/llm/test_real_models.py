"""The smallest real generator and the embedded appraiser, in process and in llama-server."""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from conftest import BASE, CONTEXT, UNCORRECTED, assignments, study

import swaylab
from swaylab.llm import backends
from swaylab.llm.base import Request
from swaylab.llm.catalog import describe
from swaylab.llm.local import convert, gguf_file, library, prompt_cache
from swaylab.llm.speech.prompts import Cue, Prompts
from swaylab.spec.model_schema import DEFAULT_APPRAISER
from swaylab.spec.topics import Topic

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("local models")]
SMALLEST = "HuggingFaceTB/SmolLM2-135M-Instruct"
LOCAL = {"channel.kind": "language", "channel.generator": f"local/{SMALLEST}"}


@pytest.fixture(scope="module")
def gguf():
    try:
        library.fetch(library.find(DEFAULT_APPRAISER.removeprefix("local/"), Path()))
        return library.fetch(library.find(SMALLEST, Path()))
    except swaylab.InputError as error:
        pytest.skip(str(error))


def command(*arguments, **environment):
    return subprocess.run(
        [sys.executable, "-m", "swaylab", *arguments],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )


def test_a_real_round_trip_resumes_offline_to_the_same_result(gguf, run):
    changes = LOCAL | {"rounds": 1, "groups.all.count": 18, "groups.all.opinion": [0, 1]}
    changes |= UNCORRECTED | {"network.shuffle": False}
    whole = run(changes)
    assert whole.measures()["r"][0] > 0.3
    with pytest.raises(swaylab.StudyStopped):
        run(changes | {"limits.max_calls": 9}, out="resumed")
    topic = ", ".join(f'{key} = "{value}"' for key, value in BASE["topics"][0].items())
    Path("study.toml").write_text(
        f'topics = [{{{topic}}}]\nnetwork.kind = "complete"\ngroups.all = {{count = 1, kappa = 2}}'
    )
    done = command(
        "run", "study.toml", "--out", "resumed", *assignments(changes), HF_HUB_OFFLINE="1"
    )
    assert done.returncode == 0, done.stderr
    assert swaylab.load("resumed").utterances().equals(whole.utterances())


def test_the_conversion_gives_known_text_and_strangers_are_refused(gguf):
    model = backends.open_backend(describe(f"local/{gguf}", {}, {}))
    question = [{"role": "user", "content": "What is the capital of France?"}]
    assert "Paris" in model.complete(Request(role="generator", messages=question), frozenset()).text
    knock = urllib.request.Request(
        f"{model.server.listening_address}/v1/chat/completions",
        json.dumps({"messages": question}).encode(),
    )
    with pytest.raises(urllib.error.HTTPError, match="401"):
        urllib.request.urlopen(knock, timeout=10)


def test_context_agents_talk_through_real_models(gguf, run):
    results = run(
        LOCAL
        | CONTEXT
        | {"groups.all.count": 2, "rounds": 1, "context.words": 30, "limits.max_missing": 1}
    )
    first = results.utterances(round=0, agent=1)["text"].item()
    assert " ".join(first.split()) in results.calls(round=1, agent=0)["prompt"][0]
    assert results.opinions()["opinion"].is_between(0, 1).all()


def test_the_cache_grows_to_hold_every_agents_history(gguf, run, monkeypatch):
    from_config = library.token_bytes_of(library.find(SMALLEST, Path()))
    assert gguf_file.header(gguf).token_bytes == from_config == 2 * 30 * 3 * 64 * 34 / 32
    monkeypatch.setattr(prompt_cache, "USUAL", 2**20)  # less than one history
    keys = {"groups.all.memory": "inf", "rounds": 5, "context.words": 10, "limits.max_missing": 1}
    keys |= {"channel.judge": "mine", "network": {"kind": "ring", "degree": 2}}
    usage = run(LOCAL | CONTEXT | keys).findings()["findings"]["usage"]["table"]
    generator = next(row for row in usage if row["role"] == "generator")
    assert generator["cached_tokens"] > 0.5 * generator["input_tokens"]


def test_calls_that_start_together_read_their_examples_once_and_say_what_they_say_alone(gguf):
    topic = Topic.model_validate(BASE["topics"][0])
    prompts = [Prompts({}).generator(topic, stance, "", Cue("No trains!")) for stance in range(6)]
    requests = [Request(role="generator", messages=m, temperature=0.7, seed=1) for m in prompts]
    model = backends.open_backend(replace(describe(f"local/{gguf}", {}, {}), room=768))
    with ThreadPoolExecutor(len(requests)) as threads:
        replies = list(threads.map(lambda each: model.complete(each, frozenset()), requests))
    read = sorted(reply.input_tokens - reply.details.get("cached", 0) for reply in replies)
    assert read[-1] > 250
    assert read[-2] < 70
    alone = [model.complete(each, frozenset()) for each in requests]
    assert [reply.text for reply in alone] == [reply.text for reply in replies]


def test_the_appraiser_reads_sides_ignores_small_talk_and_reads_long_texts_whole(gguf):
    topic = BASE["topics"][0]
    agent, mirrored = (
        swaylab.BeliefAgent(topic),
        swaylab.BeliefAgent(topic | {"for": topic["against"], "against": topic["for"]}),
    )
    text = "We must build more railways in this town, without any doubt."
    assert agent.hear(text)["transit"] == pytest.approx(
        1 - mirrored.hear(text)["transit"], abs=1e-3
    )
    assert agent.opinion > 0.55
    assert agent.hear("I had soup for lunch.") == {}
    from swaylab.llm.local.entailment import Entailment

    reader = next(model for model in backends._loaded.values() if isinstance(model, Entailment))
    minutes = "The minutes were read and approved. " * 200  # more than the model's 1,024 tokens
    long = f"{minutes}Our trains are packed, and the northern estates have no station. {text}"
    assert "".join(parts := reader._parts(long)) == long
    assert len(parts) > 4
    assert agent.hear(minutes) == {}
    assert agent.hear(long)["transit"] > 0.6


def test_an_interrupted_conversion_leaves_nothing_that_looks_ready(gguf, tmp_path, monkeypatch):
    monkeypatch.setenv("SWAYLAB_CACHE", str(tmp_path))

    def interrupted(folder, target):
        target.write_bytes(b"GGUF, but only half")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(convert, "convert", interrupted)
        library.fetch(library.find(SMALLEST, Path()))
    assert library.at_hand(SMALLEST, Path()) is None
    assert not list(tmp_path.glob("*.gguf*"))
    from huggingface_hub import hf_hub_download

    folder = Path(hf_hub_download(SMALLEST, "config.json")).parent  # as a user's own model folder
    assert library.fetch(library.find(str(folder), Path())).read_bytes() == gguf.read_bytes()


def test_no_network_on_first_use_and_an_unknown_model_give_one_message(gguf, tmp_path):
    offline = command(
        "run", "town-hall", HF_HUB_OFFLINE="1", SWAYLAB_CACHE=str(tmp_path), HF_HOME=str(tmp_path)
    )
    assert offline.returncode == 2
    assert "cannot be reached" in offline.stderr
    assert "Traceback" not in offline.stderr
    with pytest.raises(swaylab.InputError, match="was not found"):
        swaylab.run(study(LOCAL | {"channel.generator": f"local/{SMALLEST}-that-does-not-exist"}))
    assert not (tmp_path / "results").exists()


def test_the_main_job_through_llama_server(gguf, cli):
    program = os.environ.get("LLAMA_SERVER") or shutil.which("llama-server")
    if not program:
        pytest.skip("llama-server is not on PATH, and LLAMA_SERVER is not set")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = [
        "-m",
        gguf,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
        "-np",
        "4",
        "-t",
        "1",
    ]
    with subprocess.Popen([program, *options], stderr=subprocess.DEVNULL) as server:
        try:
            for _ in range(300):
                try:
                    urllib.request.urlopen(f"http://127.0.0.1:{port}/health", timeout=1).close()
                    break
                except OSError:
                    time.sleep(0.2)
            keys = {
                "endpoints.lab.url": f"http://127.0.0.1:{port}/v1",
                "channel.generator": "lab/smol",
                "rounds": 2,
                **UNCORRECTED,
            }
            found = cli("run", "town-hall", "--out", "out", "--json", *assignments(keys))
            as_reader = keys | {
                "channel.appraiser": "lab/smol",
                "rounds": 1,
                "limits.max_missing": 1,
                "groups.undecided.count": 0,
            }
            read = swaylab.run(swaylab.Study("town-hall").set(as_reader), "read")
        finally:
            server.kill()
    assert found["findings"]["channel"]["utterances"] == 20
    assert Path(found["page"]).is_file()
    assert swaylab.load("out").events().height > 0
    models = read.findings()["findings"]["usage"]["models"]
    with_probabilities = {each["role"]: "logprobs" in each["applied"] for each in models}
    assert with_probabilities == {"appraiser": True, "generator": False}
