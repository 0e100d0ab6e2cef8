"""Every bundled study's page is stepped through in two browsers, and compared with the tables."""

import random
import re
from collections import Counter, defaultdict

import polars as pl
import pytest
from browsing import READ_ROWS, SHOW_ALL, rows
from conftest import OWN
from doubles import Talker, answer

import swaylab
from swaylab.spec.file import bundled

pytestmark = [pytest.mark.real, pytest.mark.usefixtures("no_figures")]
WIDTH_OF_A_PHONE = 375

# Works the page's own controls through each run, topic and round, and returns what is shown.
WALK = f"""() => {{
    const $ = id => document.getElementById(id), readRows = {READ_ROWS}, showAll = {SHOW_ALL};
    const rows = name => (showAll(name), readRows(name));
    const values = id => [...$(id).options].map(option => option.value);
    const set = (id, value, kind = "change") => {{
        $(id).value = value;
        $(id).dispatchEvent(new Event(kind));
    }};
    history.pushState = history.replaceState = () => {{}};  // browsers limit such calls
    const BROKEN = /undefined|NaN|\\[object|\\bnull\\b/;
    const views = [];
    for (const run of values("run")) {{
        set("run", run);
        for (const measure of values("measure").length ? values("measure") : [null]) {{
            if (measure !== null) set("measure", measure);
            set("order", "round");
            for (let frame = 0; frame <= $("round").max; frame++) {{
                const agent = (frame + +run) % $("agent").length;
                set("round", frame, "input");
                set("agent", agent);
                views.push({{
                    run: +run,
                    round: +$("at").textContent.split(" ")[1],
                    measure: $("measure").selectedOptions[0]?.textContent ?? "",
                    agent,
                    question: $("question").textContent,
                    nodes: [...document.querySelectorAll("#network .node")].map(n => n.textContent),
                    heard: $("hearing").hidden ? null : rows("heard"),
                    said: rows("transcript"),
                    choices: rows("choices"),
                    broken: BROKEN.exec($("explorer").innerHTML)?.[0] ?? "",
                }});
            }}
        }}
    }}
    return views;
}}"""
# Lists whatever reaches past the right edge, or lies outside the chart that it belongs to.
CUT_OFF = """() => [...document.querySelectorAll("#opening *, #explorer *")].filter(each => {
    const box = each.getBoundingClientRect();
    const frame = each.tagName === "text" ? each.closest("svg") : document.documentElement;
    const {left, right} = frame.getBoundingClientRect();
    return box.width && (box.right > right + 2 || box.left < left - 2);
}).map(each => each.outerHTML.slice(0, 200))"""


def anything(request):
    """Answer at random in the form that is asked for, so that agents differ and change."""
    dice = random.Random(f"{request.seed} {request.messages}")
    prompt = request.messages[-1]["content"]
    for_numeric_agents = request.role in ("appraiser", "reader", "self_report")
    if request.from_stance or for_numeric_agents or "Give one reason" in prompt:
        return answer(prompt, request.seed)
    if request.role == "judge":
        return str(dice.randint(-3, 3))
    if not request.example:
        return None
    usual = request.example.rpartition("Answer: ")[2]
    if usual.replace(".", "").isdecimal():
        chosen = dice.randint(1, 7) * (1 if request.role == "respondent" else dice.choice([1, 4]))
    else:
        labels = re.findall(r"(?m)^\(?([A-Z])[.)] (?!Do n)", request.prompt)
        chosen = dice.choice(labels or (["Q", "M"] if usual in "QM" else [usual]))
    return request.example.replace("…", f"w{request.seed}w.").removesuffix(usual) + str(chosen)


def small_results(name, folder):
    study = swaylab.Study(name).small().set(OWN)
    return swaylab.run(study, folder, models={"mine": Talker(anything)})


def number(text):
    return float(text.removesuffix(" ✓").replace(",", "").replace("−", "-"))


class Tables:
    """Tables holds a study's exported tables, and checks one view of the page against them."""

    def __init__(self, results):
        names = ("opinions", "answers", "utterances", "heard", "events", "actions", "agents")
        self._rows = defaultdict(list)
        for name in names:
            for row in getattr(results, name)().to_dicts():
                self._rows[name, row["run"], row.get("round")].append(row)

    def rows(self, name, view, **wanted):
        """Return a table's rows of the view's run and round that have some values, as text."""
        every = self._rows[name, view["run"], None if name == "agents" else view["round"]]
        return [row for row in every if all(str(row[key]) == str(wanted[key]) for key in wanted)]

    def check(self, view):
        assert view["broken"] == ""
        agents = list(dict.fromkeys(row["agent"] for row in self.rows("agents", view)))
        agents = [agent for agent in agents if not str(agent).startswith("broadcast:")]
        kind, name = (re.findall("(.*?) (?:on|to) “(.*)”", view["measure"]) or [("", "")])[0]
        about = {"topic": name} if kind not in ("", "answers") else {}
        shown = [node.partition(": ")[2] for node in view["nodes"]]
        if kind == "answers":
            given = {
                row["agent"]: row["value"] for row in self.rows("answers", view, question=name)
            }
            assert [number(text) if text else None for text in shown] == [*map(given.get, agents)]
        for agent, text in zip(agents, shown, strict=True) if about else ():
            self.check_opinion(text, self.rows("opinions", view, agent=agent, **about))
        said = self.rows("utterances", view, **about)
        said = {row["id"]: row for row in said if row["text"] and row["status"] != "not addressed"}
        public = [row["Said"] for row in view["said"] if row.get("Said")]
        assert not Counter(row["text"] for row in said.values()) - Counter(
            text.partition(" [")[0] for text in public
        )
        if view["heard"] is not None:
            self.check_heard(view, agents[view["agent"]], said, about)
        amounts = [row["amount"] for row in self.rows("actions", view) if row["amount"] is not None]
        assert [number(row["Amount"]) for row in view["choices"]] == pytest.approx(amounts)

    @staticmethod
    def check_opinion(text, stored):
        if stored[0]["opinion"] is None:
            assert text == ""
        elif stored[0]["option"] is None:
            assert number(text) == pytest.approx(stored[0]["opinion"], abs=0.000501)
        else:
            most = max(row["opinion"] for row in stored)
            leaders = [row["option"] for row in stored if row["opinion"] > most - 1e-12]
            assert text.partition(" (")[0] == ("undecided" if leaders[1:] else leaders[0])

    def check_heard(self, view, agent, said, about):
        heard = {row["utterance"] for row in self.rows("heard", view, listener=agent)}
        own = [row["text"] for row in said.values() if str(row["agent"]) == str(agent)]
        shown = {row["Said"].partition(" [")[0] for row in view["heard"] if row.get("Said")}
        expected = {row["text"] for id_, row in said.items() if id_ in heard}
        assert expected <= shown
        if len({row["topic"] for row in self.rows("agents", view)}) == 1:
            assert shown - {*own} == expected - {*own}
        steps = self.rows("events", view, listener=agent, **about)
        moved = [
            row["Moved by"] for row in view["heard"] if row.get("Moved by", "")[:1] in ("+", "−")
        ]
        assert bool(moved) == bool(steps)
        if len(moved) == len(steps):
            changes = [step["after"] - step["before"] for step in steps]
            assert sorted(map(number, moved)) == pytest.approx(sorted(changes), abs=0.000051)


def check_tasks(page, results):
    """Check that each condition's list has every task, and that the filter finds the wrong ones."""
    measures = results.measures()
    wrong = pl.col("final_vote") < 1
    if "estimate" in page.inner_text("#tasks h3"):
        wrong = pl.col("final_error") > pl.col("first_error") * (1 + 1e-9)
    listed = Counter()
    for condition in range(page.locator("#task-condition option").count() or 1):
        if condition:
            page.select_option("#task-condition", index=condition)
        listed["all"] += len(rows(page, "tasks"))
        for label in page.locator("#task-filter option", has_text="went wrong").all_inner_texts():
            page.select_option("#task-filter", label=label)
            listed["wrong"] += len(rows(page, "tasks"))
    assert listed == Counter(all=measures.height, wrong=measures.filter(wrong).height)


@pytest.mark.parametrize("name", bundled())
def test_the_page_shows_what_the_tables_hold(name, visit, firefox):
    results = small_results(name, "out")
    path = results.report()
    page = visit(path)
    page.set_viewport_size({"width": WIDTH_OF_A_PHONE, "height": 700})
    page.reload()
    assert page.evaluate(CUT_OFF) == []
    shown = page.evaluate(WALK)
    assert {view["run"] for view in shown} == set(results.runs()["run"])
    tables = Tables(results)
    for view in shown:
        tables.check(view)
    if "final_vote" in results.measures().columns:
        check_tasks(page, results)
    firefox.get(path.resolve().as_uri())
    assert firefox.execute_script(f"return ({WALK})()") == shown
