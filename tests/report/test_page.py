"""The page in headless Chromium, and text that must stay text everywhere."""

import csv
import io

import networkx as nx
import polars as pl
import pytest
from browsing import id_of, rows
from conftest import CONTEXT, OWN, argument
from doubles import AGAINST, Parrot, answer

pytestmark = pytest.mark.real
HOSTILE = (
    "=1+1 </script><script>window.ran=1</script><img src=x "
    "onerror=window.ran=1> {{7*7}} ${x} [red]\x1b[2J\x9b"
)


@pytest.mark.usefixtures("no_figures")
def test_exploring_by_keyboard_and_mouse(run, visit):
    results = run(OWN | {"seeds": 2, "sweep": {"groups.all.kappa": [1, 4]}})
    page = visit(results)
    assert page.locator("h2").first.inner_text() == "The answer"
    page.select_option("#run", "0")
    page.select_option("#agent", "2")
    before = page.locator("#network circle").first.get_attribute("fill")
    page.focus("#round")
    page.keyboard.press("ArrowRight")
    assert page.locator("#network circle").first.get_attribute("fill") != before
    step = results.events(run=0, round=1, agent=2).row(0, named=True)
    first = rows(page, "heard")[0]
    assert first["Said"] == results.utterances(run=0, round=1, agent=step["speaker"])["text"].item()
    assert float(first["Moved by"].replace("−", "-")) == pytest.approx(
        step["after"] - step["before"], abs=1e-4
    )
    page.fill("#search", first["Said"][-20:])
    assert page.locator("#transcript tbody tr").count() == 1
    page.locator("#network circle").nth(4).click()
    assert "Agent 4" in page.inner_text("#who")
    page.locator("#paths").click(position={"x": 40, "y": 20})
    assert "Agent 5" in page.inner_text("#who")
    assert page.inner_text("#at") == "Round 0"
    page.focus("#play")
    page.keyboard.press("Enter")
    page.locator("#at", has_text="Round 4").wait_for()
    page.select_option("#run", str(results.runs().filter(condition="groups.all.kappa=4")["run"][0]))
    assert "κ = 4" in page.inner_text("#about")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_context_agents_and_every_chart_in_three_formats(run, visit):
    changes = {
        "network": {"kind": "erdos-renyi", "p": 0.6},
        "seeds": 4,
        "sweep": {"context.weighted": [True, False]},
    }
    results = run(OWN | CONTEXT | changes)
    assert "the chosen agent" in visit(results).inner_text("#heard")
    for chart in (
        "trajectories",
        "runs",
        "decay",
        "degroot",
        "weighting",
        "distribution",
        "connectivity",
        "halving",
    ):
        for ending, magic in (("svg", b"<svg"), ("pdf", b"%PDF"), ("png", b"\x89PNG")):
            assert (results.folder / "figures" / f"{chart}.{ending}").read_bytes().startswith(magic)


@pytest.mark.usefixtures("no_figures")
def test_a_large_study_is_summarised(run, visit):
    changes = {
        "network": {"kind": "barabasi-albert", "degree": 20},
        "groups.all.count": 50_000,
        "rounds": 120,
    }
    page = visit(run(changes))
    assert "of 50,000 agents" in page.inner_text("#sampled")
    assert page.locator("#network circle").count() <= 200
    assert "--run 0" in page.inner_text("#sampled")


@pytest.mark.usefixtures("no_figures")
def test_long_texts_do_not_overfill_the_page(run, visit):
    wordy = Parrot(
        lambda r: (
            answer(r.messages[-1]["content"], r.seed) + f" word{r.seed}" * 2000
            if r.role == "generator"
            else None
        )
    )
    page = visit(run(OWN | {"groups.all.count": 40, "rounds": 15}, wordy))
    assert "cut here" in page.locator("#transcript td.words").first.text_content()


def test_hostile_text_stays_text_everywhere(run, visit, cli):
    def reply(request):
        return f"{HOSTILE} {request.seed}" if request.role == "generator" else "0.7"

    changes = {
        "title": HOSTILE,
        "topics": [{"name": HOSTILE, "for": HOSTILE, "against": AGAINST}],
        "network": nx.relabel_nodes(nx.complete_graph(3), {0: HOSTILE}),
        "groups": {HOSTILE: {"persona": HOSTILE}},
        "scenarios": {HOSTILE: {"rounds": 2}, "plain": {"rounds": 1}},
    }
    results = run(OWN | changes, Parrot(reply))
    page = visit(results)
    page.select_option("#agent", "0")
    assert page.evaluate("window.ran") is None
    assert page.locator("script").count() == 2
    assert all(
        "<script>window.ran=1</script>" in page.inner_text(part)
        for part in ("h1", "#who", "#heard", "#transcript", "#for")
    )
    assert "<script" not in (results.folder / "figures" / "trajectories.svg").read_text("utf-8")
    for arguments in (["report"], ["explain", "--agent", HOSTILE]):
        printed = cli(arguments[0], results.folder, *arguments[1:]).out
        assert "{{7*7}}" in printed
        assert "[red]\\x1b" in printed
        assert not {"\x1b", "\x9b"} & set(printed)
    for table in ("runs", "agents", "utterances", "events", "calls"):
        cells = [
            cell
            for row in csv.reader(io.StringIO(cli("export", results.folder, table).out))
            for cell in row
        ]
        assert any(cell.startswith("'=1+1") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)
    for name, read in (("u.parquet", pl.read_parquet), ("u.jsonl", pl.read_ndjson)):
        results.export("utterances", name)
        first = read(name).row(0, named=True)
        assert first["agent"] == first["topic"] == HOSTILE
        assert first["text"].startswith(HOSTILE)


@pytest.mark.usefixtures("no_figures")
def test_a_conversation_is_threaded_and_an_argument_is_traced(run, visit):
    name = "<img src=x onerror=alert(1)>"
    ring = {"network": {"kind": "ring"}, "rounds": 6}
    results = run(OWN | ring | {"arguments": [argument(name, known_by=[5])]})
    page, said = visit(results, "round=6&agent=3"), results.utterances()
    shown = rows(page, "transcript")
    assert sorted(
        (r["Round"], id_of(r["Speaker"]), id_of(r["Replies to"]), r["Said"], r["Argument"])
        for r in shown
    ) == sorted(
        tuple("" if cell is None else str(cell) for cell in row)
        for row in said.select("round", "agent", "reply_to", "text", "argument_read").rows()
    )
    for at, line in enumerate(shown):
        if line["Replies to"]:
            above = next(r for r in shown[at::-1] if int(r["Round"]) < int(line["Round"]))
            assert above["Speaker"] == line["Replies to"]
    known = {row["agent"]: row for row in results.knowledge().to_dicts()}
    way, agent = [], 3
    while (source := known[agent]["source"]) is not None:
        round_ = known[agent]["from_round"] - 1
        text = said.filter(round=round_, agent=source)["text"].item()
        way.insert(
            0,
            {"Round": str(round_), "From": f"Agent {source}", "To": f"Agent {agent}", "Said": text},
        )
        agent = source
    assert len(way) >= 2
    assert rows(page, "path") == way
    assert page.get_attribute("#passes", "d").count("M") == len(known) - 1
    assert f"{len(known)} of 6 agents knew" in page.inner_text("#reached")
    assert page.locator("#explorer img").count() == 0
