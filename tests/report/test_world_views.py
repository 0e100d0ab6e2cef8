"""The views of worlds in the page's explorer."""

import json
import re

import polars as pl
import pytest
from browsing import id_of, rows
from doubles import Talker

import swaylab
from swaylab.report import explorer

HOSTILE = "</script><img src=x onerror=window.ran=1>"
USERS = {
    "rounds": 30,
    "platform": {"active": 3, "news": "headlines"},
    "groups": {"all": {"count": 8, "mind": "context", "opinion": [0, 1]}},
    "channel": {"generator": "mine"},
}


def platform(changes=None):
    def reply(request):
        labels = sorted(re.findall(r"(?m)^([A-Z])\. (?!Do n)", request.prompt))
        return labels[request.seed % len(labels)] if labels else f"{HOSTILE} {request.seed}"

    study = swaylab.Study(USERS).set(changes or {})
    return swaylab.run(study, "out", models={"mine": Talker(reply)})


def data_of(results):
    page = results.report().read_text("utf-8")
    return re.search(r'<script id="data" type="application/json">(.*?)</script>', page)[1]


@pytest.mark.usefixtures("no_figures")
def test_a_platform_gives_up_old_visits_to_fit_the_page(monkeypatch):
    results = platform({"rounds": 150, "controls.random": False})
    monkeypatch.setattr(explorer, "BUDGET", 30_000)
    data = data_of(results)
    world = json.loads(data)["runs"][0]["world"]
    assert len(data.encode()) < 31_000
    assert not any(world["complete"])
    latest = results.actions(run=0).group_by("agent").agg(pl.col("round").max()).sort("agent")
    assert [visits[-1][0] for visits in world["visits"]] == latest["round"].to_list()


@pytest.mark.real
@pytest.mark.usefixtures("no_figures")
def test_a_platform_shows_a_timeline_a_chain_of_reposts_and_the_growing_network(visit):
    results = platform()
    page = visit(results, "run=0&agent=2")
    texts = dict(results.utterances(run=0).select("id", "text").rows())
    seen = results.heard(run=0, agent=2).filter(pl.col("round") == pl.col("round").max())
    shown = [row["Said"] for row in rows(page, "timeline") if row.get("This user") != "wrote it"]
    assert shown == [texts[each] for each in seen["utterance"]]
    page.locator("#timeline button.chain", has_text=re.compile("^[1-9]")).first.click()
    post = next(id_ for id_, text in texts.items() if f"“{text}”" in page.inner_text("#chain"))
    reposts = results.actions(run=0).filter(action="repost", target=post)
    chain = {(int(id_of(row["Reposted by"])), int(row["Round"])) for row in rows(page, "chain")}
    assert chain == set(reposts.select("agent", "round").rows())
    assert page.get_attribute("#ties", "d").count("M") == results.edges(run=0).height
    page.fill("#round", "0")
    assert page.get_attribute("#ties", "d") == ""
    assert page.evaluate("window.ran") is None


@pytest.mark.real
@pytest.mark.usefixtures("no_figures")
def test_any_other_world_shows_its_numbers_and_each_choice(visit):
    fishers = {"count": 2, "mind": "scripted", "script": [30]}
    study = swaylab.Study({"commons": {}, "rounds": 3, "groups": {"all": fishers}})
    page = visit(swaylab.run(study, "out"), "run=0&round=1")
    assert "Stock, by round. In round 1: 80" in page.text_content("#world")
    assert [row["Amount"] for row in rows(page, "choices")] == ["30", "30"]
