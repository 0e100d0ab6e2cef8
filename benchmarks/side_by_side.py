"""Run the same survey, conversation and platform in swaylab and in other tools, on one mock server.

    python benchmarks/side_by_side.py swaylab                 # only swaylab's rows
    python benchmarks/side_by_side.py --environments FOLDER   # the table of docs/comparison.md

Each other tool is installed into a folder of its own under FOLDER, unless that folder exists. The
jobs, and each tool's program, are in benchmarks/peers. This script needs Linux or macOS.

A tool is started with none of your environment variables, so it sees none of your keys. Its
telemetry is switched off. The mock is also its proxy, and the benchmark stops if any request for
another host arrives there.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil
from mock_server import Mock
from peers import jobs

KILLED_AT = 0.55  # the share of its calls after which a program is killed; this is within a round


class Peer(NamedTuple):
    """A Peer is another tool, with what to install for it and the variables that it is given."""

    job: str
    python: str
    packages: list[str]  # the first is the tool itself
    variables: dict[str, str]  # {host} stands for the mock's host and port


PEERS = {
    "edsl": Peer(
        "survey",
        "python3.11",
        ["edsl==1.0.9", "openai==3.77.0"],
        {
            "EDSL_DISABLE_VERSION_CHECK": "1",
            "EDSL_FETCH_TOKEN_PRICES": "False",
            "EDSL_DATABASE_PATH": "sqlite:///./replies.db",
            "EXPECTED_PARROT_URL": "https://{host}",  # without a key, EDSL reports no errors there
            "OPENAI_COMPATIBLE_BASE_URL": "http://{host}/v1",
            "OPENAI_COMPATIBLE_API_KEY": "unused",
        }
        | dict.fromkeys(
            ("EDSL_CAS_URL", "EDSL_GIT_SERVER_URL", "EDSL_SURVEY_GENERATION_URL"), "http://{host}"
        ),
    ),
    "concordia": Peer(  # its source has no telemetry
        "conversation", "python3.12", ["gdm-concordia==2.4.0", "openai==3.77.0"], {}
    ),
    "mesa-llm": Peer(
        "conversation",
        "python3.12",
        ["mesa-llm==0.3.2", "mesa==3.5.1", "litellm==1.115.1", "openai==3.77.0"],
        {"OPENAI_API_KEY": "unused", "SOLARA_TELEMETRY_MIXPANEL_ENABLE": "False"}
        | {  # LiteLLM would otherwise download these lists
            f"LITELLM_LOCAL_{name}": "True"
            for name in ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS")
        },
    ),
    "oasis": Peer(  # on Linux, point pip at a CPU build of torch to save 3 GB of downloads
        "platform",
        "python3.11",
        ["camel-oasis==0.2.5", "mcp==1.30.0", "openai==1.109.1", "torch==2.13.0"],
        {"OASIS_DB_PATH": "oasis.db", "LANGFUSE_ENABLED": "False", "TRACEROOT_ENABLED": "False"},
    ),
}

STUDY = """\
seeds = 1
endpoints.mock.url = "{root}/v1"
agents = {{ file = "people.csv", persona = "{{about}}" }}
"""
STUDIES = {
    "survey": 'rounds = 0\nchannel.generator = "mock/rater"\ngroups.all.mind = "context"\n'
    + "".join(
        f'questions.{name} = {{ text = "{text}", scale = [1, 5] }}\n'
        for name, text in jobs.QUESTIONS.items()
    ),
    "conversation": f"""\
rounds = {jobs.MESSAGES - 1}   # agents also state their view before the first round
topics = [{{ name = "rail", for = "{jobs.TOPIC["for"]}", against = "{jobs.TOPIC["against"]}" }}]
network = {{ kind = "ring", degree = 4 }}
channel = {{ generator = "mock/writer", judge = "mock/rater" }}
context.words = 40
groups.all = {{ mind = "context", memory = inf }}
""",
    "platform": f"""\
rounds = {jobs.ROUNDS}
platform = {{ active = {jobs.USERS}, news = "headlines" }}
channel.generator = "mock/chooser"
controls.random = false
groups.all.mind = "context"
""",
}
SIZES = {"survey": jobs.RESPONDENTS, "conversation": jobs.TALKERS, "platform": jobs.USERS}


class Usage(NamedTuple):
    """A Usage is what one start of a program used."""

    seconds: float  # of processor time
    calling_seconds: float  # the part from the first call to the last
    megabytes: float
    calls: int
    tokens: float


def installed(name: str, environments: Path) -> Path:
    """Return the Python of a peer's environment, which is made first if it is missing."""
    folder = environments.resolve() / name
    if not folder.exists():
        try:
            subprocess.run([PEERS[name].python, "-m", "venv", folder], check=True)
            subprocess.run([folder / "bin" / "pip", "install", *PEERS[name].packages], check=True)
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
    return folder / "bin" / "python"


def write_study(folder: Path, job: str, root: str) -> None:
    """Write swaylab's study file for a job, and its table of people."""
    rows = (f'{number},all,"{jobs.persona(number)}"' for number in range(SIZES[job]))
    (folder / "people.csv").write_text("\n".join(["id,group,about", *rows]))
    (folder / "study.toml").write_text(STUDY.format(root=root) + STUDIES[job])


def start(mock: Mock, command: list, folder: Path, variables: dict, kill_at: int = 0) -> Usage:
    """Run a program to its end, or until it is killed.

    Args:
        mock: The server that the program calls.
        command: The program and its arguments.
        folder: The folder to run in.
        variables: The program's whole environment.
        kill_at: Kill the program when this call arrives. With 0, it is not killed.
    """
    clock = []

    def on_call() -> None:
        if not kill_at:
            clock.append(sum(watched.cpu_times()[:2]))
        elif mock.calls == kill_at:
            watched.kill()

    mock.calls, mock.tokens, mock.on_call = 0, 0, on_call
    log = folder / "output.txt"
    with log.open("w") as out, mock.lock:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=out, stderr=out)
        watched = psutil.Process(process.pid)
    _, status, used = os.wait4(process.pid, 0)
    time.sleep(0.5 if kill_at else 0)  # the calls that were on their way arrive
    if mock.refused or (status and not kill_at):
        sys.exit(f"{log.read_text()[-3000:]}\nRefused requests: {mock.refused}")
    megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    calling = clock[-1] - clock[0] if clock else 0
    return Usage(used.ru_utime + used.ru_stime, calling, megabytes, mock.calls, mock.tokens)


def row(mock: Mock, job: str, tool: str, home: Path, options: argparse.Namespace) -> str:
    """Return the table's row for one tool at one job."""
    variables = {
        "HOME": str(home),
        "MOCK_URL": f"{mock.root}/v1",
        "NO_PROXY": "127.0.0.1",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), mock.root),
        **dict.fromkeys(("DO_NOT_TRACK", "HF_HUB_DISABLE_TELEMETRY", "HF_HUB_OFFLINE"), "1"),
    }
    if tool == "swaylab":
        command = [sys.executable, "-m", "swaylab", "run", "study.toml"]
        variables["PYTHONPATH"] = str(Path(__file__).resolve().parent.parent / "src")
    else:
        program = Path(__file__).resolve().parent / "peers" / f"with_{tool.replace('-', '_')}.py"
        command = [installed(tool, options.environments), program]
        host = mock.root.removeprefix("http://")
        variables |= {key: each.format(host=host) for key, each in PEERS[tool].variables.items()}
        tool = PEERS[tool].packages[0].replace("==", " ")

    def new_folder() -> Path:
        folder = Path(tempfile.mkdtemp(dir=home))
        write_study(folder, job, mock.root)
        return folder

    # The quickest start counts, because the first also fills caches of fonts and compiled code.
    whole = min(start(mock, command, new_folder(), variables) for _ in range(options.repeats))
    folder, variables = new_folder(), variables | {"CHECKPOINTS": "1"}
    killed = start(mock, command, folder, variables, round(KILLED_AT * whole.calls))
    repeated = killed.calls + start(mock, command, folder, variables).calls - whole.calls
    return (
        f"| {job} | {tool} | {whole.seconds:.1f} s | {whole.calling_seconds:.2f} s "
        f"| {whole.calls:,} | {whole.tokens:,.0f} | {whole.megabytes:,.0f} MB "
        f"| {repeated} of {killed.calls} |"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("tools", nargs="*", default=["swaylab", *PEERS])
    parser.add_argument("--jobs", nargs="+", choices=STUDIES, default=STUDIES)
    parser.add_argument("--environments", type=Path, default=Path.home() / ".cache/swaylab-peers")
    parser.add_argument("--repeats", type=int, default=3)
    options, mock = parser.parse_args(), Mock()
    print(
        "| Job | Tool | Processor time | From first to last call | Calls | Input tokens "
        "| Peak memory | Calls repeated after a kill |\n" + "| --- " * 8 + "|"
    )
    with tempfile.TemporaryDirectory() as home:
        for job in options.jobs:
            for tool in options.tools:
                if tool == "swaylab" or PEERS[tool].job == job:
                    print(row(mock, job, tool, Path(home), options), flush=True)
