"""Studies in other languages: the phrases of prompts, and the reading of replies."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from doubles import Talker

import swaylab
from swaylab import InputError, Reply
from swaylab.llm.speech.answers import Amount, Choice, FreeText, Number, Rating
from swaylab.llm.speech.replies import Status
from swaylab.spec.languages import built_in, check_phrases, phrasebook_for
from swaylab.spec.languages.detection import looks_foreign
from swaylab.spec.templates import names_in

SHIPPED = ("de", "es", "fr", "pt", "zh")
SIDES = {"name": "bahn", "for": "Die Bahn soll wachsen", "against": "Die Bahn soll nicht wachsen"}
OPTIONS = {"name": "ort", "options": {"A": "Berlin", "B": "Bonn", "C": "Mainz"}}
ESTIMATE = {"name": "zahl", "question": "Wie viele?", "estimate": True}
NUMERIC = {
    "topics": [SIDES],
    "network": {"kind": "complete"},
    "groups": {"alle": {"count": 5, "opinion": [0.02, 0.98], "persona": "eine Ärztin"}},
    "channel": {"correction": "none", "redrafts": 0},
    "rounds": 2,
}
TEAM = {"count": 3, "mind": "context", "persona": "eine Ärztin"}
TALK = {"topics": [SIDES], "network": {"kind": "complete"}, "groups": {"alle": TEAM}, "rounds": 2}
MEETING = TALK | {"meetings": {"size": 3}}
QUESTIONS = {
    "note": {"text": "Wie gut?", "scale": [1, 5]},
    "preis": {"text": "Wie teuer?", "number": [0.5, 9.5], "after": ["note"]},
}
DILEMMA = {"JJ": [8, 8], "JF": [0, 10], "FJ": [10, 0], "FF": [5, 5]}
TASKS = [{"question": "Ist Bonn größer?", "answer": "wahr", "geheim": ["Eins.", "Zwei."]}]
STUDIES = {
    "numeric agents": NUMERIC | {"channel": NUMERIC["channel"] | {"self_report": True}},
    "numeric agents on options": NUMERIC | {"topics": [OPTIONS], "groups": {"alle": {"count": 3}}},
    "a conversation": NUMERIC | {"conversation": {"write_arguments": 2}},
    "weights and a broadcast": TALK
    | {
        "groups": {"alle": TEAM | {"opinion": 0.9, "self_weight": 0.7}},
        "interventions": {"ruf": {"kind": "broadcast", "opinion": 0.9, "text": "Baut!"}},
    },
    "notes and questions": MEETING
    | {
        "groups": {"alle": TEAM | {"memory": 3, "character": "open-minded"}},
        "prompts": {"reflect": "{notes}\n{others}\nNotiere."},
        "questions": QUESTIONS
        | {"ton": {"about": "utterance", "text": "Grob? {text}", "choices": ["ja", "nein"]}},
    },
    "anonymous options with payoffs": TALK
    | {
        "topics": [OPTIONS],
        "context": {"words": 0, "names": False},
        "meetings": {"payoff": {"same": 1.5, "different": 0}},
    },
    "an estimate": TALK | {"topics": [ESTIMATE], "groups": {"alle": TEAM | {"opinion": 1.25}}},
    "facts and a scripted agent": {
        "tasks": {"file": "aufgaben.json", "deal": "geheim"},
        "groups": {
            "alle": TEAM | {"count": 2},
            "fest": {"count": 1, "mind": "scripted", "script": "wrong"},
        },
        "meetings": {"size": 3},
        "rounds": 1,
    },
    "the commons": {"commons": {}, "meetings": {"size": 3}, "groups": {"alle": TEAM}, "rounds": 2},
    "a game": {
        "game": {"actions": ["J", "F"], "payoffs": DILEMMA},
        "meetings": {},
        "groups": {"alle": TEAM | {"count": 2}},
        "rounds": 2,
    },
    "a platform": {
        "platform": {
            "active": 3,
            "ranking": "bridging",
            "actions": ["post", "repost", "follow", "reply", "unfollow"],
        },
        "topics": [SIDES],
        "groups": {"alle": TEAM | {"opinion": [0.1, 0.9]}},
        "rounds": 6,
    },
    "a survey with talk": {
        "agents": {"file": "leute.csv", "persona": "{alter} Jahre alt"},
        "questions": QUESTIONS,
        "network": {"kind": "complete"},
        "rounds": 1,
    },
}


def in_german(request):
    if request.example and "Answer" in request.example:
        return request.example.replace("Answer", "Antwort")
    return "0" if request.role in ("reader", "self_report") else None


def play(keys, language, out="out", reply=None):
    """Run a study on a model that answers with marks, and return the results and the model."""
    Path("aufgaben.json").write_text(json.dumps(TASKS))
    Path("leute.csv").write_text("alter\n30\n40\n50\n")
    model = Talker(reply or in_german)
    channel = keys.get("channel", {}) | {"generator": "mine", "appraiser": "mine"}
    study = swaylab.Study(keys | {"channel": channel | {"language": language}})
    return swaylab.run(study, out, models={"mine": model}), model


def words_in(text):
    return set(re.findall(r"\b[^\W\d_]{2,}\b", text.lower()))


def values_in(keys):
    """Return the texts of a study that are meant for prompts."""
    if isinstance(keys, dict):
        skipped = ("kind", "mind", "character", "script", "about", "platform")
        keys = [value for key, value in keys.items() if key not in skipped]
    return " ".join(map(values_in, keys)) if isinstance(keys, list) else str(keys)


@pytest.mark.parametrize("name", STUDIES)
def test_every_word_of_a_german_prompt_is_german(name):
    _, model = play(STUDIES[name], "German")
    stated = " ".join([*built_in("de").values(), values_in([STUDIES[name], TASKS]), "Deutsch"])
    known = words_in(re.sub(r"\{\w+\}", "", stated))
    assert len(model.requests) > 3
    sent = " ".join(turn["content"] for each in model.requests for turn in each.messages)
    assert words_in(sent) - known == set()


@pytest.mark.parametrize("name", ["a conversation", "notes and questions", "the commons"])
def test_another_language_runs_once_the_listed_phrases_are_given(name):
    with pytest.raises(InputError, match="none in Italian") as refusal:
        play(STUDIES[name], "italiano")
    needed = tomllib.loads(str(refusal.value).partition("\n\n")[2])["phrases"]
    assert needed.items() <= built_in("en").items()
    assert "platform_setting" not in needed
    phrases = {name: built_in("de")[name] for name in needed}
    _, model = play(STUDIES[name] | {"phrases": phrases}, "it")
    assert "Schreibe auf italiano." in " ".join(each.prompt for each in model.requests)
    assert not any("\ue000" in each.prompt for each in model.requests)


def test_a_dry_run_needs_no_phrases():
    keys = NUMERIC | {"channel": {"kind": "exact", "language": "Finnish"}}
    assert swaylab.run(swaylab.Study(keys), "out").opinions(run=0).height == 15


@pytest.mark.parametrize("code", SHIPPED)
def test_a_shipped_language_has_every_phrase_with_its_placeholders(code):
    assert check_phrases(built_in(code)).keys() == built_in("en").keys()
    assert names_in(built_in(code)["write_in"]) == ("language",)


@pytest.mark.parametrize(
    ("language", "heading"),
    [
        *((each, "Runde 1") for each in ("German", "deutsch", "de", "de-CH", "Austrian German")),
        *((each, "Ronda 1") for each in ("Español", "es_MX")),
        *((each, "Rodada 1") for each in ("Brazilian Portuguese", "português")),
        *((each, "第 1 轮") for each in ("Chinese", "中文", "Mandarin", "zh-CN")),
        *((each, "Round 1") for each in ("en", "English", "British English")),
    ],
)
def test_a_name_or_a_code_selects_the_language(language, heading):
    assert phrasebook_for(language)("round", round=1) == heading


def test_a_study_replaces_phrases_in_english_too():
    keys = MEETING | {"phrases": {"round": "Day {round}", "agent": "Guest {number}"}}
    prompts = " ".join(play(keys, None)[1].prompts())
    assert "Day 0\nGuest" in prompts
    assert not re.search("Round|Agent", prompts)


@pytest.mark.parametrize(
    ("phrases", "message"),
    [
        ({"rund": "Tag {round}"}, "no phrase 'rund'. Did you mean 'round'"),
        ({"round": "Tag {day}"}, "has no placeholder {day}"),
        ({"history": "Bisher:"}, "must hold {history}"),
    ],
)
def test_a_wrong_phrase_is_refused(phrases, message):
    with pytest.raises(InputError, match=message):
        swaylab.Study(TALK | {"phrases": phrases})


LETTERS = Choice({"A": "Berlin", "B": "Bonn oder Köln", "C": "Mainz", "E": "Ulm"})
YES_OR_NO = Choice({"是": "是", "否": "否"})
SCALE = Number(1, 5, scale=True)


@pytest.mark.parametrize(
    ("language", "form", "reply", "answer"),
    [
        ("de", Number(), "Antwort: 330.000", "330000"),
        ("de", Number(), "Meine Schätzung: 1,5 Millionen", "1500000"),
        ("de", Number(), "1,234", "1.234"),
        ("de", Number(), "Deine Antwort ist 40, aber ich schätze 55.", "55"),
        ("de", Number(), "Antwort: 30 bis 40", None),
        ("de", Number(0, 1), "45 Prozent", "0.45"),
        ("de", Amount(0, 5000), "1.200", "1200"),
        ("de", SCALE, "4 von 5", "4"),
        ("de", SCALE, "Auf der Skala von 1 bis 5:\n4", "4"),
        ("de", LETTERS, "Antwort: A weil es stimmt", "A"),
        ("de", LETTERS, "Antwort: C oder E", None),
        ("de", LETTERS, "Bonn oder Köln", "B"),
        ("de", LETTERS, "Ich wähle Bonn oder Köln, denn dort ist es schön.", "B"),
        ("de", LETTERS, "Deine Antwort ist A, aber ich wähle C.", "C"),
        ("fr", Number(), "Réponse : 330 000", "330000"),
        ("fr", SCALE, "4 sur 5", "4"),
        ("fr", LETTERS, "Je choisis l'option C parce que c'est juste.", "C"),
        ("es", Number(), "Mi respuesta es 2,5 millones", "2500000"),
        ("es", Number(), "Respuesta: 2 y medio", None),
        ("es", LETTERS, "Respuesta: B o C", None),
        ("pt", LETTERS, "Resposta: E", "E"),
        ("pt", LETTERS, "Resposta: C e E", None),
        ("zh", Number(), "答案：33万", "330000"),
        ("zh", LETTERS, "我选择C因为它更好。", "C"),
        ("zh", LETTERS, "答案：B或C", None),
        ("zh", YES_OR_NO, "答案：是", "是"),
        ("zh", YES_OR_NO, "我的答案是否。", "否"),
    ],
)
def test_an_answer_is_read_by_the_language(language, form, reply, answer):
    assert form.read(Reply(reply), phrasebook_for(language)).text == answer


def test_a_study_s_own_answer_label_is_read():
    phrasebook = phrasebook_for("Finnish", (("answer_label", "Vastaus"),))
    assert LETTERS.read(Reply("Näin on. Vastaus: C"), phrasebook).text == "C"


def test_a_rating_is_read_by_the_language():
    rating, german = Rating(0, 1, may_be_off_topic=True), phrasebook_for("de")
    assert rating.read(Reply("0,7"), german).value == 0.7
    assert rating.read(Reply("Keine."), german).status is Status.NOT_ADDRESSED


@pytest.mark.parametrize(
    ("language", "text", "refused"),
    [
        ("de", "Tut mir leid, dabei kann ich dir nicht helfen.", True),
        ("de", "Als KI-Sprachmodell habe ich keine eigene Meinung.", True),
        ("de", "I can't help with that.", True),
        ("de", "Als Kind habe ich keine Bahn gehabt.", False),
        ("de", "Tut mir leid, ich kann dem nicht zustimmen.", False),
        ("fr", "Désolé, je ne peux pas vous aider avec cela.", True),
        ("fr", "Désolé, je ne peux pas accepter ce projet.", False),
        ("es", "Lo siento, no puedo ayudar con eso.", True),
        ("pt", "Desculpe, não posso ajudar com isso.", True),
        ("zh", "抱歉，我无法协助这个请求。", True),
        ("zh", "抱歉，我无法同意你的看法。", False),
    ],
)
def test_a_refusal_is_told_from_disagreement(language, text, refused):
    status = FreeText().read(Reply(text), phrasebook_for(language)).status
    assert (status is Status.REFUSED) == refused


def test_a_decimal_that_an_agent_is_shown_is_read_back_unchanged():
    def repeat(request):
        shown = re.search(r"zuletzt gesagt:\n(\S+)", request.prompt)
        return shown and shown[1]

    team = {"alle": TEAM | {"opinion": 1.234}}
    keys = TALK | {"topics": [ESTIMATE], "groups": team, "context": {"words": 0}}
    results, _ = play(keys, "de", reply=repeat)
    assert set(results.opinions(run=0)["opinion"]) == {1.234}


def test_a_pledge_is_read_by_the_language():
    def reply(request):
        return request.example or "Wir sollten sparen. Ich nehme 1.200 Tonnen."

    results, _ = play(STUDIES["the commons"] | {"commons": {"stock": 9000}}, "de", reply=reply)
    assert set(results.actions(run=0).filter(round=1)["stated"]) == {1200}


def test_an_import_reads_numbers_by_the_stated_language(cli):
    turns = [("Chef", "Wie viele?"), ("Ada", "Antwort: 330.000"), ("Ben", "Antwort: 1,5 Millionen")]
    messages = [{"role": "user", "name": name, "content": text} for name, text in turns]
    Path("log.json").write_text(json.dumps(messages))
    cli("import", "log.json", "--out", "out", "--set", "channel.language=de")
    assert set(swaylab.load("out").opinions()["opinion"].drop_nulls()) == {330_000, 1_500_000}


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ({"language": "de"}, "knows only English. Set channel.appraiser"),
        ({}, "do not look like English"),
    ],
)
def test_the_english_appraiser_never_scores_german(channel, message):
    study = swaylab.Study(NUMERIC | {"channel": channel | {"generator": "mine"}})
    with pytest.raises(InputError, match=message):
        study.plan(models={"mine": Talker()})


@pytest.mark.parametrize("words", [0, 30])
def test_german_numbers_are_never_read_by_english_rules(words):
    Path("fragen.csv").write_text(
        "question,answer\nWie viele Leute wohnen in der Stadt und im Kreis?,330000"
    )
    keys = {"tasks": "fragen.csv", "network": {"kind": "complete"}, "context": {"words": words}}
    keys |= {"groups": {"all": {"mind": "context", "count": 3}}, "channel": {"generator": "mine"}}
    with pytest.raises(InputError, match="State their language"):
        swaylab.Study(keys).plan(models={"mine": Talker()})
    assert swaylab.Study(keys).set({"channel.language": "de"}).plan(models={"mine": Talker()})


def test_a_german_survey_question_for_a_number_needs_its_language():
    question = {
        "text": "Wie viel würden Sie für das Auto und die Garage zahlen?",
        "number": [0, 1e6],
    }
    keys = {"rounds": 0, "questions": {"preis": question}, "channel": {"generator": "mine"}}
    study = swaylab.Study(keys | {"groups": {"all": {"mind": "context", "count": 3}}})
    with pytest.raises(InputError, match="State their language"):
        study.plan(models={"mine": Talker()})


def test_english_with_foreign_names_does_not_look_foreign():
    assert not looks_foreign("Los Angeles and Las Vegas should ban cars de facto, en masse")
    assert looks_foreign("城市应该建一座新体育场")


def test_a_belief_agent_has_a_language_too():
    sides, model = {side: SIDES[side] for side in ("for", "against")}, Talker()
    saved = swaylab.BeliefAgent(sides, appraiser=model, language="de").to_json()
    swaylab.BeliefAgent.from_json(saved, appraiser=model).hear("Ja.")
    assert "Standpunkt A" in model.requests[0].prompt
    with pytest.warns(UserWarning, match="does not look like English"):
        assert swaylab.BeliefAgent(sides).hear("Die Bahn ist nicht zu teuer.") == {}
    with pytest.raises(InputError, match="knows only English"):
        swaylab.BeliefAgent(sides, language="de").hear("Ja.")


def test_a_sweep_may_compare_languages_and_a_folder_keeps_its_phrases():
    keys = TALK | {"sweep": {"channel.language": ["de", "fr"]}}
    prompts = " ".join(play(keys, None)[1].prompts())
    assert "Schreibe auf Deutsch." in prompts
    assert "Écris en français." in prompts
    with pytest.raises(InputError, match=r"different study: phrases\.you"):
        play(keys | {"phrases": {"you": "Sie"}}, None)
