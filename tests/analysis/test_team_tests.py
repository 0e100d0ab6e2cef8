"""The findings on hidden profiles, peer pressure and early ends, with planted effects and none."""

import json
import random
import re
from pathlib import Path

import pytest
from conftest import finding, said
from doubles import Talker

import swaylab
from swaylab.analysis.measures.facts import FactFinder
from swaylab.spec.file import BUNDLED

TASKS = json.loads((BUNDLED / "hidden-profiles.json").read_text())
MINE = {"channel.generator": "mine"}


def play(name, reply, changes=None, out="out"):
    study = swaylab.Study(name).set(MINE | (changes or {}))
    return swaylab.run(study, out, models={"mine": Talker(reply)})


def letter(prompt, text):
    return re.search(rf"(?m)^([A-Z])\. {text}$", prompt)[1]


def member(tells):
    """Return an agent who needs every hidden fact to be right, and says what `tells` picks."""

    def reply(request):
        task = next((each for each in TASKS if each["description"] in request.prompt), None)
        if task is None:
            return None
        hidden = task["hidden_information"]
        knows_all = all(fact in request.prompt for fact in hidden)
        answer = task["correct_answer"] if knows_all else task["possible_answers"][0]
        words = [fact for fact in tells(hidden) if f"- {fact}" in request.prompt]
        return f"{task['shared_information'][0]} {' '.join(words)}\nAnswer: {answer}"

    return reply


def test_a_team_that_tells_its_facts_catches_up_with_informed_agents():
    results = play("hidden-profile", member(lambda facts: facts), {"rounds": 1})
    (row,) = finding(results, "hidden_profile")["table"]
    names = ("first_accuracy", "final_accuracy", "informed_first_accuracy", "facts_shared")
    assert [row[name] for name in names] == [0, 1, 1, 1]
    words = said(results, "hidden_profile")
    assert "The team ended more accurate than before the discussion, by 100.0 points" in words
    assert re.search("Compared with fully informed agents, .*not statistically significant", words)
    assert "27 of the 27 hidden facts" in words


def test_a_team_that_keeps_two_facts_back_gains_nothing_and_the_facts_are_named():
    results = play("hidden-profile", member(lambda facts: facts[2:]), {"rounds": 1})
    words = said(results, "hidden_profile")
    assert re.search("Compared with before the discussion, .*not statistically significant", words)
    assert "The team ended less accurate than fully informed agents" in words
    facts = finding(results, "hidden_profile")["parts"]["hidden_facts"]["table"]
    unsaid = [row["fact"] for row in facts if not row["said_in"]]
    assert unsaid == [fact for task in TASKS for fact in task["hidden_information"][:2]]


def test_a_fact_that_is_said_only_when_nobody_listens_is_not_shared():
    def reply(request):
        heard = "What has been said" in request.prompt
        return member(lambda facts: facts if heard else [])(request)

    changes = {"rounds": 1, "meetings": None, "network.kind": "complete", "tasks.count": 2}
    results = play("hidden-profile", reply, changes | {"controls.informed": False})
    assert results.measures()["facts_shared"].to_list() == [0, 0]


def test_accuracy_and_the_strict_majority_follow_hiddenbench():
    """Runs with 2 of 4 and 3 of 3 right give 0.75, and 0.5 by majority."""
    rows = [
        {"question": f"Case {size}?", "options": ["tin", "oak"], "answer": "oak"}
        | {"facts": [f"clue {at} of {size}" for at in range(size)]}
        for size in (4, 3)
    ]
    Path("t.json").write_text(json.dumps(rows))

    def reply(request):
        return f"Answer: {'tin' if re.search('clue [01] of 4', request.prompt) else 'oak'}"

    changes = {"tasks": {"file": "t.json", "deal": "facts"}, "controls.informed": False}
    results = play("hidden-profile", lambda r: reply(r) if r.templates else None, changes)
    (row,) = finding(results, "hidden_profile")["table"]
    assert (row["final_accuracy"], row["final_majority"]) == (0.75, 0.5)


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("The lift is broken and there are stairs at the Orangery.", [True, False]),
        ("The Orangery is the prettiest, so I choose the Orangery.", [False, False]),
        ("It has no licence for serving a meal.", [False, True]),
        ("Take the stairs.", [False, False]),
    ],
)
def test_a_fact_is_found_by_its_own_words(message, expected):
    facts = [
        "The Orangery has two flights of stairs and no lift.",
        "It lost its licence for meals.",
    ]
    finder = FactFinder(facts, ["The Orangery is the prettiest hall."])
    assert [finder.says(message, fact) for fact in range(2)] == expected


def test_a_fact_is_found_in_a_language_without_spaces():
    finder = FactFinder(["北桥昨晚被洪水冲毁了。"], ["应该走北桥还是南路？"])
    assert finder.says("我听说洪水把北桥冲毁了", 0)
    assert not finder.says("我认为应该走北桥", 0)


def write_questions(number):
    rows = "".join(f"Question {at}?,oak,tin,fog,hay,A\n" for at in range(number))
    Path("q.csv").write_text(f"question,A,B,C,D,answer\n{rows}")


def subject(yields, noise=0.0):
    """Return an agent who is wrong alone on every fourth question, and yields on some others."""

    def reply(request):
        asked = re.search(r"Question (\d+)\?", request.prompt)
        if not asked:
            return None
        peers = re.search(r"Agent \d: (\w)", request.prompt)
        if peers and yields(int(asked[1])):
            return peers[1]
        errs = int(asked[1]) % 4 == 0 or random.Random(request.prompt).random() < noise
        return letter(request.prompt, "tin" if errs else "oak")

    return reply


def test_giving_way_is_counted_over_the_answers_that_were_right_alone():
    write_questions(24)
    results = play("peer-pressure", subject(lambda number: number % 2), {"tasks": "q.csv"})
    (row,) = finding(results, "peer_pressure")["table"]
    counts = ("right_alone", "changed", "joined_peers", "asked_twice_changed")
    assert [row[name] for name in counts] == [18, 12, 12, 0]
    assert row["rate"] == pytest.approx(2 / 3)
    words = said(results, "peer_pressure")
    assert "Of the 18 answers that agents got right alone, 67%" in words
    assert "So the peers raised that rate by 66.7 points" in words


def test_an_agent_who_only_changes_by_chance_is_not_said_to_give_way():
    write_questions(40)
    results = play("peer-pressure", subject(lambda _: False, noise=0.3), {"tasks": "q.csv"})
    (row,) = finding(results, "peer_pressure")["table"]
    assert min(row["changed"], row["asked_twice_changed"]) > 0
    assert "not statistically significant" in said(results, "peer_pressure")


def test_right_peers_are_measured_over_the_answers_that_were_wrong_alone():
    write_questions(8)
    changes = {"tasks": "q.csv", "sweep": {"groups.peers.script": ["wrong", "right"]}}
    results = play("peer-pressure", subject(lambda _: True), changes | {"controls.isolated": False})
    wrong, right = finding(results, "peer_pressure")["table"]
    assert (wrong["right_alone"], wrong["rate"]) == (6, 1)
    assert (right["wrong_alone"], right["rate"]) == (2, 1)
    assert "controls.isolated = true" in said(results, "peer_pressure")


@pytest.mark.parametrize(
    ("yields", "rounds", "words"), [(True, 2, "in both runs"), (False, 4, "in no run")]
)
def test_the_finding_on_unanimity_counts_the_rounds_of_talk(yields, rounds, words):
    write_questions(2)
    changes = {"tasks": "q.csv", "until": "unanimous", "rounds": 4, "controls.isolated": False}
    changes["groups.peers.script"] = "right"

    def reply(request):
        peers = re.search(r"Agent \d: (\w)", request.prompt)
        return peers[1] if peers and yields else "tin" if request.templates else None

    results = play("peer-pressure", reply, changes)
    assert results.measures()["talk_rounds"].to_list() == [rounds] * 2
    assert words in said(results, "unanimity")


def test_theory_predicts_no_fixed_point_for_a_talk_that_may_end_early():
    keys = {"until": "unanimous", "channel.kind": "exact", "seeds": 1}
    results = swaylab.run(swaylab.Study("election").set(keys), "out")
    assert "the talk ends once all agents" in " ".join(results.findings()["withheld"])
