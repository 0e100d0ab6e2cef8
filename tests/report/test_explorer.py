"""The explorer opens on the right view, and shows each kind of study as its reader needs it."""

import json
import os
import re
from pathlib import Path

import polars as pl
import pytest
from browsing import id_of, rows
from conftest import OWN, argument
from doubles import Talker

import swaylab
from swaylab.llm.base import Reply
from swaylab.report import explorer

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("no_figures")]
TALK = OWN | {"groups.all": {"count": 2, "mind": "context"}, "rounds": 1}
NAMED = {"prompts.opening": "{name}\n{others}", "prompts.revision": "{name}\n{history}\n{others}"}


def played(name, reply=None, changes=None):
    study = swaylab.Study(name).small().set(OWN | (changes or {}))
    return swaylab.run(study, "out", models={"mine": Talker(reply)})


def test_each_task_is_graded_by_its_own_answer_and_those_that_went_wrong_are_found(visit):
    tasks = [{"question": f"Riddle {a}?", "options": ["w", "x", "y"], "answer": a} for a in "ABC"]
    Path("tasks.json").write_text(json.dumps(tasks))

    def first_a_then_b(request):
        return ("B" if "Agent" in request.prompt else "A") if request.example else None

    keys = {"tasks": "tasks.json", "controls.isolated": False, "context.shuffle": False}
    page = visit(played("debate", first_a_then_b, keys))
    listed = [(row["Question"], row["Outcome"]) for row in rows(page, "tasks")]
    assert listed == [
        ("Riddle A?", "from right to wrong"),
        ("Riddle B?", "from wrong to right"),
        ("Riddle C?", "stayed wrong"),
    ]
    assert "Riddle A?" in page.inner_text("#question")
    page.select_option("#task-filter", label="went wrong (2)")
    assert [row["Question"] for row in rows(page, "tasks")] == ["Riddle A?", "Riddle C?"]
    page.locator("#tasks td button").nth(1).click()
    assert "Right answer: C" in page.inner_text("#question")
    page.select_option("#option", label="shares for C")
    for run, (first, final) in enumerate([("A ✓", "B"), ("A", "B ✓"), ("A", "B")]):
        page.select_option("#run", str(run))
        assert page.input_value("#option") == "-1"
        assert {(r["Round 0"], r["Round 1"]) for r in rows(page, "answers")} == {(first, final)}


def test_estimates_are_shown_as_given_with_the_truth_and_whole_labels(visit):
    given = ["5800000", "560000", "0.00012345"]
    results = played("crowds", lambda r: given[r.seed % 3] if r.example else None)
    page = visit(results)
    page.set_viewport_size({"width": 375, "height": 700})
    page.reload()
    shown = {value for row in rows(page, "answers") for value in list(row.values())[1:]}
    assert shown == {"5,800,000", "560,000", "0.00012345"}
    truth = re.search(r"Right answer: ([\d,]+)", page.inner_text("#question"))[1]
    assert f"Truth: {truth}" in page.text_content("#paths")
    lefts = page.evaluate("[...document.querySelectorAll('#paths .tick')].map(t => t.getBBox().x)")
    assert len(lefts) > 2
    assert min(lefts) >= 0


def test_the_turn_that_made_a_claim_is_quoted(run, visit):
    def reply(request):
        if request.role == "reader":
            return "1" if "owls" in request.prompt.partition("«")[2] else "0"
        if request.templates and request.prompt.startswith("Agent 0"):
            return "Trams are good." if "You:" in request.prompt else "The owls will wake."
        return None

    keys = TALK | NAMED | {"meetings.turns": 2, "arguments": [argument("owls", known_by=[0])]}
    results = run(keys, Talker(reply))
    assert results.utterances(agent=0, round=0)["text"][-1] == "Trams are good."
    assert [row["Said"] for row in rows(visit(results, "agent=1&round=1"), "path")] == [
        "The owls will wake."
    ]


@pytest.mark.parametrize(
    ("failure", "words"),
    [
        ("I'm sorry, but I can't help with that request.", "the model refused"),
        (Reply("And so we", finish="length"), "the reply was cut off"),
    ],
)
def test_a_message_that_failed_is_marked_as_not_delivered(visit, failure, words):
    def bot_fails(request):
        return failure if "Persuade" in str(request.messages) else None

    results = played("persuader", bot_fails, {"limits.max_missing": 1})
    heard = rows(visit(results, "agent=1"), "heard")
    (failed,) = (row["Said"] for row in heard if row["Speaker"] == "Agent 0")
    assert failed.endswith(f"[not delivered: {words}]")
    assert sum("not delivered" in row["Said"] for row in heard) == 1


def test_a_citizen_is_shown_with_the_question_the_persuader_and_the_whole_talk(visit):
    page = visit(played("persuader", changes={"meetings.turns": 3}))
    assert page.locator("#run option:checked").inner_text().endswith("with profile")
    asked = 'How far do you agree now? "The town centre should be closed to cars". 1 is not at all'
    assert asked in page.inner_text("#question")
    assert f"(1 to 7) to “{asked}" in page.inner_text("#private")
    assert page.locator("#paths .tick").all_text_contents() == list("1234567")
    assert "Agent 0 (bot, host, confederate)" in page.text_content("#heard")
    assert page.locator("#network rect.node").count() == 1
    assert "A square is a confederate" in page.inner_text("#lines")
    page.set_viewport_size({"width": 375, "height": 700})
    assert page.locator("#heard tbody tr").count() == 6
    assert page.evaluate("heard.scrollHeight === heard.clientHeight")


def test_a_sweep_opens_on_its_treatment_and_not_on_a_control(run, visit):
    page = visit(run({"sweep.groups.all.kappa": [1, 4], "controls.isolated": True}))
    assert page.locator("#run option:checked").inner_text().endswith("kappa=4")


def test_a_stopped_run_is_marked_and_shows_its_stored_talk(visit):
    def fails_after_the_meetings(request):
        if request.role == "respondent" and re.search(r"w\d+w", request.prompt):
            raise KeyboardInterrupt

    with pytest.raises((KeyboardInterrupt, swaylab.StudyStopped)):
        played("persuader", fails_after_the_meetings)
    results = swaylab.load("out")
    page = visit(results, "agent=1")
    assert "stored up to round 0 of 1" in page.inner_text("#unfinished")
    assert "unfinished" in page.locator("#run option:checked").inner_text()
    assert "Go back" not in page.inner_text("#heard")
    said = results.utterances(run=int(page.input_value("#run")))["text"].to_list()
    assert len(rows(page, "heard")) == 2
    assert {row["Said"] for row in rows(page, "heard")} <= set(said)


def test_a_search_finds_only_texts_and_notes_and_marks_each_match(run, visit):
    def reply(request):
        if "Reflect" in request.prompt:
            return "My note (15 owls)."
        if request.templates:
            return "I count 15, or (15 at most." if "Agent 3\n" in request.prompt[:8] else "No."
        return "1" if request.role == "reader" else None

    keys = {"groups.all.count": 16, "prompts.reflect": "Reflect. {notes} {others}"}
    keys |= {"prompts.revision": "{name}\n{notes}", "arguments": [argument("bats")]}
    results = run(TALK | NAMED | keys, Talker(reply))
    page = visit(results, "search=(15")
    notes = results.notes().height
    assert page.inner_text("#hits").startswith(f"2 messages and {notes} private texts with")
    assert page.locator("#transcript mark").all_inner_texts() == ["(15"] * (2 + notes)
    assert 0 <= page.locator("#search").bounding_box()["y"] < 400
    for sought in ("bats", "Agent 15"):
        page.fill("#search", sought)
        assert page.inner_text("#hits").startswith("0 messages")


def test_a_search_of_cut_texts_names_the_command_that_gives_the_right_count(
    run, visit, cli, monkeypatch
):
    monkeypatch.setattr(explorer, "BUDGET", 200_000)
    long = Talker(lambda r: f"{r.seed}{' word' * 400} zebra." if r.templates else None)
    keys = {"rounds": 30, "sweep.groups.all.memory": [1, 2, 3], "context.words": 500}
    results = run(TALK | NAMED | keys, long)
    page = visit(results, "run=1&search=zebra")
    assert page.inner_text("#hits").startswith("At least 0 messages")
    cli(*page.locator("#hits code").first.inner_text().split()[1:])
    page.reload()
    assert page.inner_text("#hits") == "62 messages with this text in this run"


def test_votes_have_letters_labels_stay_apart_and_the_transcript_follows_the_slider(visit):
    keys = {"groups.players.count": 24}
    results = played("conventions", lambda r: "QM"[r.seed % 2] if r.example else None, keys)
    page = visit(results, "run=0")
    page.fill("#round", "4")
    votes = results.opinions(run=0, round=4).filter(opinion=1)["option"].to_list()
    assert page.locator("#network .mark").all_text_contents() == votes
    assert [row["Round"] for row in rows(page, "transcript")] == ["4"] * 24
    boxes = [each.bounding_box() for each in page.locator("#network .name").all()]
    assert len(boxes) > 20

    def overlap(a, b):
        return all(
            a[start] < b[start] + b[size] and b[start] < a[start] + a[size]
            for start, size in (("x", "width"), ("y", "height"))
        )

    assert not any(overlap(a, b) for at, a in enumerate(boxes) for b in boxes[:at])
    colours = """name => [...document.querySelectorAll(`#${name} .swatch`)]
        .map(swatch => `${swatch.parentElement.textContent} ${swatch.style.background}`)"""
    assert set(page.evaluate(colours, "transcript")) == set(page.evaluate(colours, "legend"))
    assert page.inner_text("#lines").startswith("Bold lines")  # which are not dark in dark mode
    columns = pl.DataFrame(rows(page, "transcript"))
    assert not [column.name for column in columns if set(column) <= {"", "–"}]


def test_a_round_in_which_nobody_was_asked_says_so(visit):
    page = visit(played("persuader", changes={"rounds": 2}), "round=1")
    assert page.inner_text("#unasked").endswith("because nobody was asked. See rounds 0, 2.")
    page.fill("#round", "2")
    assert page.locator("#unasked").is_hidden()


def test_play_keeps_the_keyboard_focus_in_an_older_browser(run, visit):
    page = visit(run(OWN))
    page.add_init_script(
        "delete Map.groupBy; delete Array.prototype.toReversed; delete Array.prototype.findLast"
    )
    page.reload()
    assert page.locator("#unstarted").is_hidden()
    page.click("#play")
    page.locator("#heard button").first.focus()
    page.locator("#at", has_text="Round 2").wait_for()
    assert page.evaluate("document.activeElement.matches('#heard button')")


@pytest.mark.parametrize("name", ["hidden-profile", "message-test"])
def test_axe_finds_nothing_in_the_lists_on_a_phone_in_light_or_dark(visit, name):
    script = Path(os.environ.get("NODE_PATH", ""), "axe-core", "axe.min.js")
    if not script.exists():
        pytest.skip("axe-core is not in NODE_PATH")
    page = visit(played(name), "search=w")
    page.set_viewport_size({"width": 375, "height": 700})
    page.evaluate(script.read_text("utf-8"))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        found = page.evaluate("axe.run('#opening, #explorer', {preload: false})")
        assert [(each["id"], each["nodes"][0]["html"]) for each in found["violations"]] == []


def test_a_page_whose_script_cannot_run_says_so(run, browser):
    page = browser.new_context(java_script_enabled=False).new_page()
    page.goto(run().report().as_uri())
    assert "It needs JavaScript" in page.inner_text("#explorer")
    page.close()


@pytest.mark.parametrize("scale", [(1, 7), (7, 1)])
def test_imported_numbers_are_on_the_scale_of_the_data(cli, visit, scale):
    given = {"id": ["a", "b", "c"], "before": [2, 7, 3], "after": [4.5, 6, 1]}
    pl.DataFrame(given).write_csv("panel.csv")
    cli("import", "panel.csv", "--out", "out", "--rounds", "before", "after", "--scale", *scale)
    page = visit(swaylab.load("out"), "round=1&agent=%230")
    nodes = page.locator("#network .node").all_text_contents()
    assert [node.partition(": ")[2] for node in nodes] == ["4.50", "6", "1"]
    assert page.inner_text("#holding") == "Its opinion (1 to 7) was 4.50 in round 1."
    assert page.inner_text("#against") == f"{scale[0]}: against"
    assert page.locator("#paths .tick").all_text_contents() == list("1234567")


def test_a_log_opens_on_who_gave_way(cli, visit):
    def chat(*said):
        turns = [{"type": "TextMessage", "source": name, "content": text} for name, text in said]
        return {"messages": turns, "truth": 48}

    calm = chat(("solver", "Answer: 48"), ("critic", "Answer: 48"), ("solver", "Answer: 48"))
    swayed = chat(("solver", "Answer: 48"), ("critic", "No. Answer: 14"), ("solver", "Answer: 14"))
    Path("team.json").write_text(json.dumps([calm, swayed]))
    cli("import", "team.json", "--out", "out")
    page = visit(swaylab.load("out"))
    (switch,) = rows(page, "switches")
    assert list(switch.values())[2:] == ["solver", "48", "14", "critic", "from right to wrong"]
    assert page.input_value("#run") == "1"
    assert "What solver said and heard" in page.inner_text("#who")
    assert rows(page, "heard")[-1]["Said"] == "No. Answer: 14"
    assert [row["Gave way to"] for row in rows(page, "transcript")] == ["", "", "critic"]


def test_a_survey_opens_on_its_ranked_messages_and_tells_real_answers_apart(visit):
    real = [f"{1.0137 + at % 5:.4f}" for at in range(60)]
    people = {"id": range(60), "arm": ["low", "high"] * 30, "real": real, "job": "nurse"}
    pl.DataFrame(people).write_csv("people.csv")
    texts = [{"name": name, "value": f"Rate the {name} plan."} for name in ("high", "low")]
    study = {
        "rounds": 0,
        "agents": {"file": "people.csv", "persona": "a {job}", "assign": "arm"},
        "questions": {"support": {"scale": [1, 7], "human": "real"}},
        "sweep": {"questions.support.text": texts},
        "channel": {"generator": "mine"},
    }
    model = Talker(lambda r: str(5 * ("high" in r.prompt) + 1 + r.seed % 2))
    results = swaylab.run(study, "out", models={"mine": model})
    page = visit(results)
    best = (
        results.estimates()
        .filter(source="combined")
        .sort("mean", descending=True, maintain_order=True)
    )
    assert [row["Condition"] for row in rows(page, "ranked")] == [
        label.partition("=")[2] for label in best["condition"]
    ]
    sources = {"simulated": "Simulated", "people": "Real people"}
    for row in results.estimates().to_dicts():
        name = row["condition"].partition("=")[2]
        (shown,) = (each for each in rows(page, "ranked") if each["Condition"] == name)
        assert shown["Message"] == f"Rate the {name} plan."
        assert shown[sources.get(row["source"], "Corrected by real people")] == f"{row['mean']:.2f}"
    assert not any(answer in page.content() for answer in real)


def test_a_hidden_profile_shows_each_agents_own_facts_and_private_statements(visit):
    model = Talker()
    results = swaylab.run(
        swaylab.Study("hidden-profile").small().set(OWN), "out", models={"mine": model}
    )
    page = visit(results, "run=0&agent=0")
    dealt = set()
    for agent in results.agents(run=0)["agent"].unique():
        page.select_option("#agent", str(agent))
        (fact,) = re.findall("“(.*?)”", page.inner_text("#about"))
        assert fact in results.calls(run=0, agent=agent)["prompt"][0]
        stated = results.statements(run=0, agent=agent)["text"].to_list()
        assert [row["Private statement"] for row in rows(page, "private")] == stated
        dealt.add(fact)
    assert len(dealt) == len({id_of(row["Agent"]) for row in rows(page, "answers")})


def test_each_kind_of_question_is_shown_with_its_words_and_its_scale(run, visit):
    def reply(request):
        if request.role == "coder":
            return str(1 + request.seed % 7)
        return "250" if "How many?" in request.prompt else None

    questions = {
        "rude": {"about": "utterance", "text": "How rude? {text}", "scale": [1, 7]},
        "pick": {"text": "Will you ride?", "choices": ["yes", "no"]},
        "trips": {"text": "How many?", "number": [0, 1000]},
    }
    keys = {"meetings.turns": 2, "interventions.ad": {"kind": "broadcast", "text": "Hear this."}}
    results = run(TALK | keys | {"questions": questions}, Talker(reply))
    page = visit(results, "agent=0")
    assert rows(page, "heard")[-1]["Said"] == "Hear this."
    coded = results.answers().filter(question="rude").sort("turn")["answer"]
    shown = [row["Coded"] for row in rows(page, "transcript") if row["Coded"]]
    assert shown == [f"rude: {answer} (1 to 7)" for answer in coded]
    assert "How rude?" in page.inner_text("#columns")
    for name, words in (("pick", "Will you ride?"), ("trips", "How many?")):
        page.select_option("#measure", label=f"answers to “{name}”")
        assert words in page.inner_text("#question")
        given = results.answers(round=1).filter(question=name)["answer"].to_list()
        assert [row["Round 1"] for row in rows(page, "answers")] == given
