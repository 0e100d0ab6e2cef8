"""`trace` finds planted ideas in stored messages, and finds none where there are none."""

import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from conftest import CONTEXT, OWN, ROOT, UNCORRECTED
from doubles import Parrot, Talker

import swaylab
from swaylab.analysis import ideas
from swaylab.llm import gate
from swaylab.llm.base import Reply
from swaylab.llm.speech.keywords import keywords
from swaylab.runner.model_set import ModelSet

FLOODS = "The river floods the northern site every spring."
FLOODS_AGAIN = "Every spring the northern site floods badly."
RENT = "Rent near the harbour doubled last year."
TASK = f"{RENT} Where should the warehouse go?"
CHAT = [
    ("ann", "Forklifts need wide aisles. I agree."),
    ("bob", f"Drivers prefer motorway access. {FLOODS} Cranes are noisy."),
    ("cy", f"{FLOODS_AGAIN} {RENT} I agree."),
    ("ann", f"Last year rent doubled near the harbour. {FLOODS}"),
    ("bob", f"{RENT} I agree."),
]


class KeywordEmbedder:
    """Two texts are as near as their keywords overlap."""

    def complete(self, request, without):
        words = sorted(keywords(request.messages[0]["content"])) or [""]
        draws = (np.random.default_rng(zlib.crc32(word.encode())) for word in words)
        vector = sum(each.normal(size=200) for each in draws)
        return Reply(json.dumps((vector / np.linalg.norm(vector)).tolist()))


@pytest.fixture
def embedder(monkeypatch):
    monkeypatch.setattr(gate, "open_backend", lambda card: KeywordEmbedder())
    monkeypatch.setattr(ModelSet, "downloads", lambda *_: [])


def logged(*chats, task=TASK, **more):
    with Path("log.jsonl").open("w") as file:
        for chat in chats:
            said = [{"type": "TextMessage", "source": s, "content": t} for s, t in chat]
            opening = {"type": "TextMessage", "source": "user", "content": task}
            print(json.dumps({"messages": [opening, *said]}), file=file)
    return swaylab.import_results("log.jsonl", "log", **more)


def origins(summary):
    rows = summary["findings"]["ideas"]["ideas"]
    return {row["idea"]: (row["raised_by"], row["repeated_by"]) for row in rows}


def unrelated(number):
    letters = np.random.default_rng(number).choice(list("bcdfghklmnprstvz"), (4, 6))
    return " ".join(map("".join, letters)).capitalize() + "."


def test_an_agent_raises_an_idea_unless_the_task_states_it(embedder):
    found = logged(CHAT).trace()
    assert origins(found) == {FLOODS: (["bob"], ["cy", "ann"]), RENT: ([], ["cy", "ann", "bob"])}
    assert "suggestions" in found["notes"][0]


def test_the_table_points_at_the_messages(embedder, cli):
    results = logged(CHAT)
    assert results.ideas().is_empty()
    assert "Agent bob raised it in round 0" in " ".join(cli("trace", "log").out.split())
    table = results.ideas()
    assert table.filter(idea=FLOODS).select("agent", "round", "text").rows() == [
        ("bob", 0, FLOODS),
        ("cy", 0, FLOODS_AGAIN),
        ("ann", 1, FLOODS),
    ]
    said = results.utterances().select("agent", utterance="id", message="text")
    paired = table.join(said, ["utterance", "agent"])
    assert paired.filter(pl.col("message").str.contains(pl.col("text"), literal=True)).height == 6
    assert results.ideas(agent="ann", round=1).height == 2
    assert cli("export", "log", "ideas").out.startswith("run,idea,utterance,agent,round,text\n")


@pytest.mark.parametrize("size", [1, 4, 150])
def test_unrelated_sentences_and_bare_agreement_hold_no_idea(embedder, size):
    chat = [(f"a{n % 3}", f"{unrelated(n)} I agree. Answer: \\boxed{{4}}") for n in range(size)]
    results = logged(chat)
    assert "No idea recurs" in str(results.trace())
    assert results.ideas().is_empty()


def test_a_rare_idea_is_found_across_blocks(embedder, monkeypatch):
    monkeypatch.setattr(ideas, "_BLOCK", 50)
    planted = {20: FLOODS, 130: FLOODS_AGAIN, 280: "The river floods the northern site."}
    results = logged([(f"a{n % 7}", planted.get(n) or unrelated(n)) for n in range(300)])
    assert list(origins(results.trace()).values()) == [(["a6"], ["a4", "a0"])]


def test_one_message_cannot_make_an_idea_recur(embedder):
    chat = [("ann", f"{FLOODS} {FLOODS_AGAIN} The northern site floods."), ("bob", "Cranes rust.")]
    assert origins(logged(chat).trace()) == {}


def test_the_two_sides_of_a_claim_are_two_ideas():
    sentences = ["Trains are cheap.", "Trains are not cheap."]
    same = lambda texts: np.ones((len(texts), 1), np.float32)  # noqa: E731
    found = ideas.find_ideas(
        sentences, np.array([3, 3]), np.array([0.9, 0.1]), ideas.TaskText(), same
    )
    assert [idea.sentences for idea in found] == [sentences[:1], sentences[1:]]


def test_sentences_are_cut_word_for_word():
    text = 'Dr. Li paid 3.50, e.g. in the U.S. too. He said "no." Why?\n- A point\n```\nx = 1\n```'
    expected = ["Dr. Li paid 3.50, e.g. in the U.S. too.", 'He said "no."', "Why?", "A point"]
    assert ideas.sentences_of(text) == expected


def test_tracing_one_run_keeps_the_rows_of_the_others(embedder):
    results = logged(CHAT, CHAT)
    results.trace()
    before = results.ideas()
    results.trace(run=1)
    assert results.ideas().equals(before)


def test_agents_who_speak_at_once_all_raise_an_idea(embedder, run):
    keys = OWN | CONTEXT | UNCORRECTED | {"rounds": 1, "groups.all.count": 3}
    talker = Talker(lambda request: FLOODS if request.role == "generator" else None)
    assert origins(run(keys, talker).trace()) == {FLOODS: (["0", "1", "2"], [])}


def test_in_a_meeting_the_turn_that_voiced_an_idea_is_quoted(embedder, run):
    keys = OWN | CONTEXT | UNCORRECTED | {"rounds": 1, "groups.all.count": 2, "meetings.turns": 5}
    texts = iter([unrelated(0), unrelated(1), unrelated(2), FLOODS_AGAIN, FLOODS, FLOODS])

    def reply(request):
        return next(texts, None) if "default revision" in request.templates else None

    results = run(keys, Talker(reply))
    (row,) = results.trace()["findings"]["ideas"]["ideas"]
    turns = results.utterances().drop_nulls("turn").sort("turn")
    assert (row["first"]["utterance"], row["first"]["text"]) == (turns["id"][5], FLOODS_AGAIN)
    assert [row["raised_by"], row["repeated_by"]] == [[str(turns["agent"][n])] for n in (5, 6)]


def test_messages_in_another_language_are_refused():
    german = "Der Fluss ist im Frühling zu hoch, und das ist nicht gut für die Halle."
    with pytest.raises(swaylab.InputError, match="not in English"):
        logged(
            [(name, german) for name in ("ann", "bob", "cy")],
            changes={"channel.language": "German"},
        ).trace()


def test_a_folder_without_texts_is_refused(run):
    with pytest.raises(swaylab.InputError, match="holds no messages in words"):
        run().trace()


@pytest.mark.parametrize(
    "fixture", ["format-1/results", "format-2/conversation/out", "format-3-final/conversing/out"]
)
def test_an_earlier_format_is_traced_and_left_as_it_was(embedder, fixture):
    shutil.copytree(ROOT / "tests" / "fixtures" / fixture, "old")
    before = Path("old/journal.sqlite").read_bytes()
    results = swaylab.load("old")
    results.trace()
    assert results.ideas().height >= 3
    assert Path("old/journal.sqlite").read_bytes() == before


def read_list(results, table):
    Path("list.csv").write_text(table)
    return results.trace(
        arguments="list.csv", changes={"channel.reader": "mine"}, models={"mine": Parrot()}
    )


def test_a_list_is_read_in_a_stored_log(embedder):
    results = logged(CHAT)
    found = read_list(results, f"name,text\nflood,{FLOODS}\nrent,{RENT}\nsnow,Snow blocks roads\n")
    assert origins(found) == {"flood": (["bob"], ["ann"]), "rent": ([], ["cy", "bob"])}
    assert "No message makes the argument “snow”." in found["findings"]["ideas"]["sentences"]
    assert set(results.ideas()["idea"]) == {"flood", "rent"}


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("name\nflood\n", "text"),
        ("name,text\na,Floods\na,Rent\n", "two arguments are named 'a'"),
        ("text,side\nFloods,pro\n", "side"),
        ("text,topic\nFloods,weather\n", "topic"),
    ],
)
def test_a_bad_list_is_refused(table, message):
    with pytest.raises(swaylab.InputError, match=message):
        read_list(logged(CHAT), table)


@pytest.mark.real
@pytest.mark.xdist_group("local models")
def test_the_embedded_model_finds_paraphrases():
    chat = [
        ("ann", "Forklifts need wide aisles. Our insurer wants sprinklers."),
        ("bob", f"Drivers prefer motorway access. {FLOODS}"),
        ("cy", "Flooding is a yearly risk up at the northern site. Harbour rents have doubled."),
        (
            "ann",
            "Renting by the harbour costs twice what it did. The north plot is prone to floods.",
        ),
        ("bob", "Staff would like a canteen. Rents at the harbour went up by 100% in a year."),
    ]
    found = origins(logged(chat).trace())
    assert sorted(found.values()) == [([], ["cy", "ann", "bob"]), (["bob"], ["cy", "ann"])]
