"""Damaged files either read or give an InputError. SWAYLAB_FUZZ sets the tries for each sample."""

import json
import os
import random
from contextlib import suppress
from pathlib import Path

import networkx as nx
import pytest

import swaylab
from swaylab.io import text
from swaylab.io.graphs.read import read_records
from swaylab.io.transcripts.read import read_transcripts
from swaylab.io.transcripts.records import Layout
from swaylab.llm.speech.correction import Calibration, Profile, read_saved
from swaylab.llm.speech.replies import read_score, read_utterance
from swaylab.sim.population.builder import Builder
from swaylab.sim.population.survey import Respondents, table_of_file
from swaylab.spec.file import bundled
from swaylab.spec.schema import Settings, Survey
from swaylab.spec.study_spec import StudySpec
from swaylab.spec.topics import Topic

TRIES = int(os.environ.get("SWAYLAB_FUZZ", "150"))
PIECES = [
    *(bytes([byte]) for byte in b"\0\n\r\t ,;\"'#%*[]{}<>=-.09\xff\xe9"),
    *(
        word.encode()
        for word in (
            "nan",
            "inf",
            "1e999",
            "-1",
            "true",
            "null",
            "[]",
            "{}",
            '""',
            "²",
            "\\ud800",
            "9" * 30,
            "9" * 5000,
        )
    ),
]
GRAPH = nx.DiGraph([("a", "b", {"weight": 2.5}), ("b", "c", {"weight": 1})])
SAMPLE = {
    "for": "a",
    "against": "b",
    "generator": "g",
    "persona": "",
    "text": "t",
    "raw_evidence": 0.5,
}
MAPPING = {"agent": "m[].a", "opinion": "m[].s[]", "round": "#2", "network": "w"}


def network(path):
    return read_records(path).network().summary


def transcripts(path):
    return read_transcripts(path, Layout(MAPPING if path.read_bytes().startswith(b'{"w') else {}))


def survey(path):
    spec = Survey(file=str(path), missing=[-9])
    topic = Topic(name="t", against="b", **{"for": "a"})
    settings = Settings(topics=[topic], network={"kind": "complete"}, agents=spec)
    return Respondents(table_of_file(path, spec), spec, settings).agents({}, (), 0, True)


def study(path):
    described = StudySpec.of(path)
    settings, builder = described.settings[0], Builder(described.origin)
    if sum(builder.counts(settings)) < 1000:
        builder.phase(settings, 0, "none")


def reply(path):
    said = swaylab.Reply(
        path.read_text("utf-8", "replace"), logprobs=[("0", {"0": 0}), (".8", {".8": -0.1})]
    )
    assert not read_score(said, 0, 1).value > 1
    assert read_utterance(said)


SAMPLES = [
    (network, "Source,Target,Type,Weight\na,b,Directed,1.5\nb,c,Undirected,2\n"),
    (network, "# Directed\n1 2 3\n2 3 1\n2 4 1\n4 5 2.5\n"),
    (network, json.dumps(nx.node_link_data(GRAPH, edges="links"))),
    (network, "\n".join(nx.generate_gexf(GRAPH))),
    (network, "\n".join(nx.generate_edgelist(GRAPH))),
    (network, "DL N=2 FORMAT=FULLMATRIX\nLABELS:\na,b\nDATA:\n0 1\n2 0\n"),
    (network, "dl n=3 format=edgelist1\nlabels embedded\ndata:\na b 2\nb c\n"),
    (network, '*Network n\n*Vertices 2\n*Arcs :1 "r"\n1: 1 2\n*Partition p\n*Vertices 2\n1\n2\n'),
    (network, "3 3 2\n2 1\n3 2\n"),
    (network, ",a,b,c\na,0,1,0\nb,0,0,2\nc,1,0,0\n"),
    (network, "0 1 0 0\n1 0 1 0\n0 1 0 1\n0 0 1 0\n"),
    (network, "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 1\n3 2 2\n"),
    *(
        (network, "\n".join(write(GRAPH)))
        for write in (nx.generate_gml, nx.generate_graphml, nx.generate_pajek)
    ),
    (
        network,
        '<gexf><graph><nodes><node id="a"/><node '
        'id="b"/></nodes><edge source="a" target="b"/></graph></gexf>',
    ),
    (
        survey,
        'id,opinion,kappa,persona\na,0.5,2,"x, y"\nb,1,inf,z\n',
    ),
    (transcripts, 'run,round,agent,opinion,text\n0,0,a,0.1,"hi, there"\n0,1,a,0.2,yo\n'),
    (
        transcripts,
        '{"round": 0, "agent": 1, "opinion": 0.5}\n{"round": 1, "agent": 1, "opinion": 1}\n',
    ),
    (transcripts, '{"w": [[0, 1], [1, 0]], "m": [{"a": 1, "s": [0, 1]}, {"a": 2, "s": [1, 0.5]}]}'),
    (study, bundled()["town-hall"].read_text("utf-8")),
    (study, bundled()["spillover"].read_text("utf-8")),
    (study, bundled()["halving-time"].read_text("utf-8").replace("runs = 113", "runs = 1")),
    (lambda path: read_saved(Calibration, path), '{"format": 1, "appraiser": "a/b", "tau": 1.5}'),
    (
        lambda path: read_saved(Profile, path),
        json.dumps(
            {
                "format": 1,
                "appraiser": "a",
                "samples": [SAMPLE | {"stance": s} for s in range(1, 10)],
            }
        ),
    ),
    (reply, "<think>1</think>```0.8``` out of 1."),
]


@pytest.mark.parametrize("number", range(len(SAMPLES)))
@pytest.mark.slow
def test_damaged_files_never_crash_a_reader(number):
    (read, sample), rng, path = SAMPLES[number], random.Random(number), Path("sample.toml")
    path.write_bytes(sample.encode())
    read(path)
    for _ in range(TRIES):
        data = sample.encode()
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
            piece = rng.choice(
                [b"", rng.choice(PIECES), rng.choice(PIECES), data[other : other + 12]]
            )
            data = data[:at] + piece + data[at + rng.choice([0, 1, 1, 3, 12, 200]) :]
        path.write_bytes(data)
        try:
            with suppress(swaylab.InputError):
                read(path)
        except Exception as error:
            pytest.fail(f"{error!r:.200} on {data[:1500]!r}")


def test_limits_refuse_quickly_and_say_so():
    import gzip

    Path("big.toml").write_bytes(b"#" * (text.STUDY_LIMIT + 1))
    Path("bomb.toml").write_bytes(gzip.compress(b"#" * (text.STUDY_LIMIT + 1)))
    Path("deep.toml").write_text("a = " + "[" * 5000 + "]" * 5000)
    for name, message in (
        ("big", "limit of 4 MB"),
        ("bomb", "limit of 4 MB"),
        ("deep", "limit of 64 levels"),
    ):
        with pytest.raises(swaylab.InputError, match=message):
            swaylab.Study(f"{name}.toml")
