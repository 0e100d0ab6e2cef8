"""The page on paper, on a phone, in the dark, and by keyboard."""

import os
from pathlib import Path

import pytest
from conftest import OWN, act, argument

pytestmark = pytest.mark.real
FULL = (
    OWN
    | act(kind="debunk", argument="cost", from_round=3)
    | {
        "groups.all.count": 20,
        "arguments": [argument("cost", known_by=[5])],
        "seeds": 3,
        "sweep": {"groups.all.kappa": [1, 4]},
    }
)


@pytest.fixture
def path(run):
    return run(FULL).report()


def test_axe_finds_nothing_in_light_or_dark(path, visit):
    script = Path(os.environ.get("NODE_PATH", ""), "axe-core", "axe.min.js")
    if not script.exists():
        pytest.skip("axe-core is not in NODE_PATH")
    page, grounds = visit(path), set()
    page.evaluate(script.read_text("utf-8"))
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        grounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        found = page.evaluate("axe.run({preload: false})")
        assert [(each["id"], each["nodes"][0]["html"]) for each in found["violations"]] == []
    assert len(grounds) == 2


def test_on_a_phone_on_paper_and_by_keyboard(path, visit):
    page = visit(path)
    page.focus("#search")
    for _ in range(6):
        page.keyboard.press("Tab")
    assert not page.evaluate("document.activeElement.closest('#talk')")

    page.set_viewport_size({"width": 375, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    labels = (
        "[...document.querySelectorAll('#explorer text')].map(t => "
        "parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
    )
    assert min(page.evaluate(labels)) >= 9
    page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth < 430)")
    assert min(page.evaluate("[...document.images].map(i => 11 * i.width / i.naturalWidth)")) >= 9
    parts = "[...document.querySelectorAll('img, .figures td')]"
    assert max(page.evaluate(f"{parts}.map(each => each.getBoundingClientRect().right)")) <= 375

    page.set_viewport_size({"width": 700, "height": 1000})  # A4, less its margins
    page.emulate_media(media="print")
    edges = (
        "[...document.querySelectorAll('td, img, svg')].map(e => e.getBoundingClientRect().right)"
    )
    assert max(page.evaluate(edges)) <= 700


def test_no_chart_of_many_topics_is_taller_than_a_printed_page(run, visit):
    topics = [{"name": f"item number {n}", "for": f"Yes {n}", "against": "No"} for n in range(47)]
    page = visit(run({"topics": topics, "seeds": 2, "rounds": 1}))
    page.set_viewport_size({"width": 700, "height": 1000})
    page.emulate_media(media="print")
    figures = "[...document.querySelectorAll('figure:has(img)')]"
    assert max(page.evaluate("[...document.images].map(image => image.naturalHeight)")) > 1000
    assert max(page.evaluate(f"{figures}.map(each => each.offsetHeight)")) <= 950
    assert page.evaluate(f"{figures}.every(each => getComputedStyle(each).breakInside == 'avoid')")
