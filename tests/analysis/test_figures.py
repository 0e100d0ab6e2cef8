"""Figures can be read without their page, fit a paper and a phone, and the methods are true."""

import html
import json
import re

import polars as pl
import pytest
from conftest import BASE, CONTEXT, OWN, said
from doubles import FOR, Parrot

import swaylab
from swaylab.report import charts, figures
from swaylab.report.charts.marks import CATEGORIES

MODELS = [f"vendor-Model-3.1-405B-Instruct-Turbo-FP8-quantised-{day}" for day in ("0723", "0115")]
ASKED = {"groups.all": {"count": 4, "mind": "context"}, "rounds": 1, "context.words": 0}


def drawn(results, name, narrow=False):
    found = results.findings().found
    (frame,) = (section.data[name] for section in found.sections if name in section.data)
    spec = charts.specification(name, frame, found)
    return figures.draw(charts.in_one_column(spec) if narrow else spec)


def texts(svg):
    """Each text of a figure, with its lines joined again."""
    lines = (re.sub("</tspan>", " ", each) for each in re.findall("<text.*?</text>", svg))
    return [html.unescape(re.sub("<.*?>", "", each)).replace("- ", "-").strip() for each in lines]


def width(svg):
    return float(re.search(r'width="([\d.]+)"', svg)[1])


def test_estimates_in_the_millions_have_whole_labels_and_the_truth(run):
    topic = {"name": "people", "estimate": True, "question": "How many?", "truth": 9_000_000}
    model = Parrot(lambda request: str([560_000, 5_800_000][request.seed % 2]))
    results = run(OWN | ASKED | {"topics": [topic]}, model)
    found = results.findings().found
    assert found.sections[0].pictured_by == "estimates"
    shown = texts(drawn(results, "estimates"))
    assert {"“How many?”", "the true value", "Estimate", "8,000,000"} <= set(shown)
    (frame,) = (
        each.data["estimates"] for each in found.sections if each.data.get("estimates") is not None
    )
    assert set(frame["opinion"]) == {560_000, 5_800_000}
    assert "majority vote" not in found.methods


def test_long_names_are_whole_and_no_key_is_raw(tmp_path):
    sweep = {"channel.generator": MODELS, "context.words": [20, 30]}
    changes = CONTEXT | OWN | {"sweep": sweep, "seeds": 2, "rounds": 1, "controls.isolated": True}
    models = {name: Parrot() for name in [*MODELS, "mine"]}
    results = swaylab.run(swaylab.Study(BASE).set(changes), tmp_path / "out", models=models)
    for name in ("contrasts", "runs", "trajectories"):
        svg = drawn(results, name)
        shown = "\n".join(texts(svg))
        assert MODELS[1] in shown
        assert f"“{FOR}”" in shown
        assert not re.search(r"…|=|context\.words", shown)
        assert width(svg) <= 720
        assert width(drawn(results, name, narrow=True)) <= 400
    assert not re.search(r"…\w|control=", said(results, "lead") + said(results, "outcome"))


def test_an_option_keeps_its_colour_whatever_its_rank(run):
    topic = {"name": "mayor", "options": ["ann", "bo", "cy"]}
    results = run({"topics": [topic], "groups.all.opinion": {"ann": 0.2, "bo": 0.3, "cy": 0.5}})
    svg = drawn(results, "votes")
    assert next(each for each in texts(svg) if each in topic["options"]) == "cy"
    assert re.findall(r'v18h[^>]*fill="(#\w+)"', svg)[0] == CATEGORIES[2]
    lines = set(re.findall(r'stroke="(#\w+)"', drawn(results, "trajectories")))
    assert lines >= set(CATEGORIES[:3])


@pytest.mark.parametrize("scale", [(1, 7), (7, 1)])
def test_every_axis_of_an_import_names_the_scale_of_the_data(tmp_path, scale):
    rows = [
        {"run": f"{arm}{at // 2}", "id": at, "condition": arm, "a": 1 + at % 4, "b": at + gain}
        for arm, gain in (("control", 1), ("leaflet", 2))
        for at in range(6)
    ]
    pl.DataFrame(rows).write_csv("panel.csv")
    results = swaylab.import_results("panel.csv", "out", scale=scale, rounds=["a", "b"])
    for name in ("trajectories", "runs", "contrasts", "distribution", "decay"):
        shown = "\n".join(texts(drawn(results, name)))
        assert re.search(rf"\({scale[0]} against, {scale[1]} for\)|scale from 1 to 7", shown)
        assert "0 against" not in shown
    levels = [each for each in texts(drawn(results, "distribution")) if each.isdecimal()]
    assert levels[:7] == list("1234567")


def test_a_difference_in_a_share_is_drawn_in_points(run):
    topic = {"name": "mayor", "options": ["ann", "bo"]}
    results = run({"topics": [topic], "seeds": 2, "sweep": {"groups.all.opinion": [0.2, 0.8]}})
    shown = texts(drawn(results, "contrasts"))
    assert "Difference (percentage points)" in shown
    assert {"100", "−100"} & set(shown)


def test_dark_mode_changes_the_paper_and_the_ink_but_not_the_data(run):
    style = re.search("<style>.*</style>", charts.with_dark_mode(drawn(run(), "trajectories")))[0]
    assert '[fill="white"]' in style
    assert not any(colour in style for colour in CATEGORIES[:6])


def test_the_methods_of_a_log_say_what_was_read(tmp_path):
    turns = [("ann", "A"), ("bo", "B"), ("ann", "B"), ("bo", "B")]
    log = [{"name": name, "role": "assistant", "content": f"Answer: {x}"} for name, x in turns]
    (tmp_path / "log.json").write_text(json.dumps(log))
    methods = swaylab.import_results("log.json", "out").findings()["methods"]
    assert "we analysed a log of 1 conversation" in methods
    assert "conformity was the share" in methods


def test_the_methods_of_scripted_peers_name_no_channel_and_no_unused_weight(tmp_path):
    study = swaylab.Study("peer-pressure").small().set(OWN | {"tasks.count": 2})
    models = {"mine": Parrot(lambda request: "Answer: A")}
    study = study.set({"limits.max_missing": 1})
    methods = swaylab.run(study, tmp_path / "out", models=models).findings()["methods"]
    assert "each of 1 agent and the confederates" in methods
    assert not re.search("self_weight|The channel that|generated again", methods)


def test_the_methods_of_a_platform_are_short_and_have_no_unset_key(tmp_path):
    study = swaylab.Study("platform").small().set({"channel.kind": "exact"})
    methods = swaylab.run(study, tmp_path / "out").findings()["methods"]
    assert "in 14 groups" in methods
    assert "None" not in methods


def test_the_methods_explain_a_measured_rule(run):
    results = run({"groups.all": {"count": 6, "mind": "measured", "rule": "survey"}})
    assert "either kept its opinion or took a noisy step" in results.findings()["methods"]


def test_agents_who_all_end_on_one_side_are_not_said_to_disagree(run):
    results = run({"groups.all": {"count": 6, "opinion": [0.02, 0.45], "kappa": 500}, "rounds": 1})
    assert "none ended on the side “for”" in said(results, "lead")
