"""What the page shows is what the tables hold, and what it leaves out it says."""

import base64
import shlex
import subprocess
import sys

import polars as pl
import pytest
from browsing import id_of, rows
from conftest import BASE, CONTEXT, OWN, act, argument
from doubles import Talker

import swaylab

pytestmark = pytest.mark.real
CAMPS = {"groups.b": {"count": 3, "opinion": 0.9}}
TWO = {"topics": [*BASE["topics"], {"name": "parks", "for": "More parks", "against": "No parks"}]}


def offered(page, name):
    return page.locator(f"#{name} option").all_inner_texts()


@pytest.mark.parametrize(("conditions", "seeds"), [(4, 5), (16, 2), (40, 2)])
@pytest.mark.usefixtures("no_figures")
def test_every_condition_is_there_and_a_missing_run_is_named(run, visit, conditions, seeds):
    results = run({"seeds": seeds, "sweep": {"groups.all.kappa": list(range(1, conditions + 1))}})
    page, total = visit(results), conditions * seeds
    names = offered(page, "run")
    assert {f"groups.all.{name.partition(': ')[2]}" for name in names} == set(
        results.runs()["condition"]
    )
    if len(names) == total:
        assert page.inner_text("#held") == ""
        return
    assert f"{len(names)} of {total} runs" in page.inner_text("#held")
    absent = min(set(range(total)) - {int(name.split()[0].rstrip(":")) for name in names})
    assert f"--run {absent}" in visit(results.folder / "report.html", f"run={absent}").inner_text(
        "#held"
    )
    results.report(run=absent)
    page.reload()
    assert page.input_value("#run") == str(absent)


@pytest.mark.usefixtures("no_figures")
def test_a_long_transcript_is_searched_whole(run, visit):
    results = run(OWN | CONTEXT | {"rounds": 120})
    page, texts = visit(results), results.utterances()["text"]
    page.select_option("#order", "all")
    assert page.inner_text("#hits").startswith(f"{len(texts)} messages")
    assert len(rows(page, "transcript")) == len(texts) > 500
    count = texts.str.contains(texts[7][-9:], literal=True).sum()
    page.fill("#search", texts[7][-9:])
    assert 0 < count == len(rows(page, "transcript"))


def test_interventions_are_marked_and_a_linked_step_names_its_topic(run, visit):
    changes = TWO | {
        "rounds": 14,
        "links": [{"from": "transit", "to": "parks", "strength": -0.6}],
        "interventions.ad": {"kind": "broadcast", "opinion": 1, "from_round": 5, "to_round": 8},
        "interventions.vow": {"kind": "commit", "opinion": 0.9, "agents": [2], "from_round": 12},
    }
    results = run(changes)
    page = visit(results, "topic=parks&agent=2&round=6")
    assert "ad: broadcast in rounds 5 to 8" in page.inner_text("#marks")
    assert "vow: commit in rounds 12" in page.inner_text("#marks")
    steps = results.events(round=6, agent=2).filter(topic="parks", listener="2")
    shown = [(id_of(r["Speaker"]), r["Through the topic"] or "parks") for r in rows(page, "heard")]
    assert shown == steps.select(pl.col("speaker").str.strip_prefix("broadcast:"), "via").rows()
    page.fill("#round", "12")
    assert "vow moved it from" in page.inner_text("#heard")
    drawn = (results.folder / "figures" / "trajectories.svg").read_text("utf-8")
    assert ">ad" in drawn
    assert ">vow" in drawn


@pytest.mark.parametrize(
    "changes",
    [
        {"interventions.ad": {"kind": "broadcast", "text": "Hear this."}}
        | act(kind="edges", cut=[[1, 0]]),
        {"groups.all.count": 61, "rounds": 2},
        {"feed": {"size": 2}},
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_a_context_agent_is_shown_what_its_prompt_held(run, visit, changes):
    results = run(OWN | CONTEXT | changes)
    shown = rows(visit(results, "agent=0&round=1"), "heard")
    prompt = (
        results.calls()
        .filter(round=2, role="generator")
        .filter(pl.col("agent").cast(str) == "0")["prompt"]
        .item()
    )
    inside = [text for text in results.utterances(round=1)["text"] if text in prompt]
    assert sorted(row["Said"] for row in shown) == sorted(inside)
    assert len(inside) > 2


@pytest.mark.parametrize(
    "changes",
    [
        CAMPS | act(kind="edges", cut_between=["all", "b"], from_round=2),
        {
            "network": {"kind": "ring"},
            "groups.all.count": 12,
            "rewiring": {"bound": 0.05, "rate": 1},
        },
    ],
)
@pytest.mark.usefixtures("no_figures")
def test_the_network_is_that_of_the_round(run, visit, changes):
    results = run(changes)
    page, drawings = visit(results), set()
    for round_ in range(4):
        page.fill("#round", str(round_))
        centres = page.evaluate(
            "[...document.querySelectorAll('#network circle')].map(c => c.getAttribute('cx') "
            "+ ',' + c.getAttribute('cy'))"
        )
        drawings.add(drawing := page.get_attribute("#ties", "d"))
        drawn = {tuple(map(centres.index, line.split("L"))) for line in drawing.split("M")[1:]}
        held = results.edges().filter(pl.lit(round_).is_between("from_round", "to_round"))
        assert drawn == set(held.select("source", "target").rows())
    assert len(drawings) > 1


@pytest.mark.usefixtures("no_figures")
def test_a_feed_votes_and_groups_are_shown(run, visit):
    topic = {"name": "mayor", "options": {"ann": "Ann", "bo": "Bo", "cy": "Cy"}}
    groups = {
        "a": {"count": 3, "opinion": {"ann": 0.6, "bo": 0.1, "cy": 0.3}},
        "b": {"count": 1, "opinion": {"ann": 0.1, "bo": 0.8, "cy": 0.1}},
    }
    results = run({"topics": [topic], "groups": groups, "feed": {"size": 2}})
    page = visit(results, "agent=1&colour=group")
    assert "ann 75%, bo 25%, cy 0%" in page.inner_text("#votes")
    assert "feed" in page.inner_text("#who")
    fed = results.heard().filter(round=0, listener=1)["speaker"]
    assert {int(id_of(row["Speaker"])) for row in rows(page, "heard") if row["Speaker"]} == set(fed)
    fills = [each.get_attribute("fill") for each in page.locator("#network circle").all()]
    assert fills[0] == fills[1] == fills[2] != fills[3]


@pytest.mark.usefixtures("no_figures")
def test_the_view_survives_reloading_and_going_back(run, visit):
    page = visit(run(TWO | {"seeds": 3}))
    page.select_option("#run", "2")
    page.select_option("#measure", "1")
    page.fill("#round", "3")

    def view():
        return [
            page.input_value(f"#{name}") for name in ("run", "measure", "round")
        ], page.inner_html("#paths")

    chosen = view()
    page.reload()
    assert view() == chosen
    page.goto("about:blank")
    page.go_back()
    assert view() == chosen
    assert chosen[0] == ["2", "1", "3"]


@pytest.mark.parametrize("change", ["channel.kind=exact", "channel.generator=lab/other"])
@pytest.mark.usefixtures("no_figures")
def test_a_fork_says_who_spoke_when(run, visit, cli, serve, change):
    run(serve().keys, out="original")
    cli("fork", "original", "--round", 2, "--out", "fork", "--set", change)
    page = visit(swaylab.load("fork"))
    head = page.inner_text("header")
    assert "This is a fork of original from round 2" in head
    assert "In rounds 0 to 1: lab/parrot wrote" in head
    assert "In rounds 0 to 1: lab/parrot wrote" in cli("compare", "original", "fork").out
    assert all(line.startswith("From round 2") for line in head.splitlines() if "no model" in line)
    assert "The fork, from round 2" in page.inner_text("#marks")


@pytest.mark.usefixtures("no_figures")
def test_an_import_has_its_own_scale_and_a_fair_sample(visit, cli, data):
    cli("import", data / "transcripts" / "climate-dyads.csv", "--scale", 1, 5, "--out", "dyads")
    results = swaylab.load("dyads")
    page = visit(results)
    assert page.locator("#paths .bar").count() == 5
    assert "(for)" not in page.inner_text("#explorer")
    assert page.locator("details").count() == 0
    shown = [int(name.split()[0].rstrip(":")) for name in offered(page, "run")]
    ends = results.measures()
    assert ends.filter(pl.col("run").is_in(shown))["final_mean"].mean() == pytest.approx(
        ends["final_mean"].mean(), abs=0.05
    )


def test_an_audit_tells_its_pairs_apart(visit, cli, hosted, tmp_path):
    hosted("openai/gpt-5.4-mini")
    models = [
        part
        for role in ("generator", "appraiser")
        for name in ("gpt-5.4-mini", "gpt-5.4")
        for part in (f"--{role}", f"openai/{name}")
    ]
    cli("audit", "town-hall", "--set", "channel.per_stance=2", "--out", "audit", *models)
    assert "it holds none" in cli("report", "audit", "--run", 0, status=2).err
    words = visit(tmp_path / "audit" / "report.html").inner_text("main")
    assert "`" not in words
    assert "transit" in words
    assert "messages" in words
    assert "In detail" not in words  # its answer has no more to it
    assert pl.read_csv("audit/figures/transfer.csv")["series"].n_unique() >= 4


def test_a_figure_is_saved_with_its_data_and_numbers_are_rounded_once(run, visit):
    results = run({"groups.all.opinion": 0.80449})
    page = visit(results)
    assert "0.804 in round 0" in page.inner_text("#holding")
    for ending in ("svg", "csv"):
        link = page.get_attribute(f'a[download="trajectories.{ending}"]', "href")
        saved = base64.b64decode(link.partition(",")[2])
        assert saved == (results.folder / "figures" / f"trajectories.{ending}").read_bytes()


@pytest.mark.skipif(sys.platform != "linux", reason="ulimit -v")
@pytest.mark.parametrize("gigabytes", [4, 32])
def test_findings_are_printed_under_a_limit_on_virtual_memory(gigabytes, visit, tmp_path):
    run = "run town-hall --set channel.kind=exact --out out"
    command = f'ulimit -v {gigabytes << 20}; "$0" -m swaylab {run}'
    done = subprocess.run(["bash", "-c", command, sys.executable], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "began at" in done.stdout
    page = visit(tmp_path / "out" / "report.html")
    drawn = page.locator("img").count() > 0
    assert drawn != ("ulimit -v" in done.stdout)
    assert drawn != ("ulimit -v" in page.inner_text("header"))


@pytest.mark.usefixtures("no_figures")
def test_conditions_show_the_same_seeds_and_the_commands_work_as_printed(run, visit, cli):
    keys = {"seeds": 40, "rounds": 1, "sweep.groups.all.kappa": [1, 2], "network.kind": "ring"}
    results = run(keys | {"groups.all.jitter": 0.1}, out="results/my study")
    page = visit(results, "round=9&agent=nobody")
    seeds = [{n.split()[2] for n in offered(page, "run") if n.endswith(k)} for k in ("=1", "=2")]
    assert seeds[0] == seeds[1]
    assert len(seeds[0]) == 32
    assert "no round 9" in page.inner_text("#held")
    assert "no agent nobody" in page.inner_text("#held")
    cli(*shlex.split(page.inner_text("#held code"))[1:])


@pytest.mark.usefixtures("no_figures")
def test_a_search_says_when_texts_were_cut_and_never_finds_the_mark(run, visit):
    page = visit(run(OWN | CONTEXT | {"rounds": 1}, Talker(words=2500)), "search=cut here")
    assert page.inner_text("#hits").startswith("At least 0 messages")
    assert "In 12 long texts, only the first 12,000" in page.inner_text("#hits")


@pytest.mark.usefixtures("no_figures")
def test_a_message_is_marked_where_it_moves_and_read_as_it_counted(run, visit):
    third = {"name": "tax", "for": "More tax", "against": "Less tax"}
    keys = {
        "topics": [*TWO["topics"], third],
        "links": [{"from": "transit", "to": "parks", "strength": -1}],
    }
    results = run(keys | act(kind="broadcast", opinion=0.9, topic="transit"))
    page = visit(results, "topic=parks&agent=0&round=0")
    (heard,) = (row for row in rows(page, "heard") if row["Speaker"] == "it")
    events = results.events(agent=0, round=0).filter(speaker="broadcast:it", topic="parks")
    assert float(heard["Read as"]) == pytest.approx(events["evidence"].item()) == 0.1
    for topic, marks in (("parks", 1), ("tax", 0)):
        page.select_option("#measure", label=f"opinions on “{topic}”")
        assert page.locator("#marks li").count() == marks


@pytest.mark.usefixtures("no_figures")
def test_a_context_agent_is_shown_what_was_read_and_no_hidden_belief(run, visit):
    keys = OWN | CONTEXT | {"groups.b": {"count": 1, "opinion": 0.88}, "channel.correction": "none"}
    results = run(keys)
    (heard,) = (
        r for r in rows(visit(results, "agent=0&round=0"), "heard") if r["Speaker"] == "Agent 6"
    )
    evidence = results.utterances(agent=6, round=0)["evidence"].item()
    assert float(heard["Read as"]) == pytest.approx(evidence, abs=0.006) != 0.88


@pytest.mark.usefixtures("no_figures")
def test_a_large_runs_sample_holds_those_who_were_reached(run, visit):
    keys = {
        "groups.all.count": 3000,
        "network.kind": "ring",
        "arguments": [argument("air", known_by=[1234])],
    }
    results = run(keys | act(kind="commit", opinion=1, agents=[2777]))
    shown = {name.split()[1] for name in offered(visit(results), "agent")}
    assert {"2777", *map(str, results.knowledge()["agent"])} <= shown


@pytest.mark.usefixtures("no_figures")
def test_a_rewired_network_is_laid_out_anew_and_back_undoes_a_jump(run, visit):
    keys = {"groups.all.count": 30, "rounds": 12, "rewiring.rate": 0.5, "network.directed": True}
    page = visit(
        run(keys | {"network.kind": "erdos-renyi", "network.degree": 4}), "agent=3&round=0"
    )
    assert page.evaluate("scrollY") > 0
    place = page.locator("#network circle").first.get_attribute("cx")
    page.fill("#round", "2")
    assert page.locator("#network circle").first.get_attribute("cx") != place
    assert page.get_attribute("#fresh", "d")
    assert "Arrows point" in page.inner_text("#lines")
    page.locator("#network circle").nth(7).dispatch_event("click")
    page.go_back()
    assert (page.input_value("#agent"), page.input_value("#round")) == ("3", "2")


@pytest.mark.usefixtures("no_figures")
def test_an_election_is_coloured_by_vote(run, visit):
    results = run({"topics": [{"name": "site", "options": ["park", "homes", "market"]}]})
    page = visit(results)
    assert page.inner_text("#legend").split() == ["[P]", "park", "[H]", "homes", "[M]", "market"]
    fills = [each.get_attribute("fill") for each in page.locator("#network circle").all()]
    shares = results.opinions(round=0).pivot("option", index="agent", values="opinion")
    votes = shares.drop("agent").to_numpy().argmax(axis=1)
    assert len(set(zip(fills, votes, strict=True))) == len(set(votes)) == len(set(fills))
