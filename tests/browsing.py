"""Fixtures that open a page in headless Chromium."""

import os
import shutil
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("CHROMIUM") or next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    if not program:
        pytest.skip("Chromium is not on PATH, and CHROMIUM is not set")
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=quiet)


@pytest.fixture
def visit(browser):
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request",
        lambda request: "report.html" in request.url or problems.append(request.url),
    )

    def visit(results, view="", **options):
        path = results if isinstance(results, Path) else results.report(**options)
        assert path.stat().st_size < 10_000_000
        page.goto(f"{path.resolve().as_uri()}#{view}")
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        return page

    yield visit
    page.close()
    assert problems == []


def rows(page, name):
    """The table in an element, as a dictionary a row."""
    return page.evaluate(
        """name => {
            const all = (part, within) => [...within.querySelectorAll(part)];
            const box = document.getElementById(name), heads = all("th", box);
            return all("tbody tr", box).map(row => Object.fromEntries(
                all("td", row).map((cell, at) => [heads[at].textContent, cell.textContent])));
        }""",
        name,
    )
