"""Fixtures that open a page in headless Chromium or Firefox, and ways to read what it shows."""

import os
import re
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


@pytest.fixture(scope="module")
def firefox():
    from selenium import webdriver

    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = os.environ.get("GECKODRIVER") or shutil.which("geckodriver")
    if not (program and driver):
        pytest.skip("Firefox or geckodriver is not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as opened:
        opened.set_script_timeout(120)
        yield opened


@pytest.fixture
def no_figures(monkeypatch):
    """Leave the static charts out of a page, since drawing them takes most of the time."""
    monkeypatch.setattr("swaylab.report.page._drawn", lambda *_: ())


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


# Reads the tables in an element. A heading loses its scale, and a speaker loses its role.
READ_ROWS = """name => [...document.querySelectorAll(`#${name} tbody tr`)].map(row => {
    const heads = [...row.closest("table").querySelectorAll("th")];
    return Object.fromEntries([...row.cells].map((cell, at) => {
        const bare = cell.cloneNode(true);
        bare.querySelectorAll(".role").forEach(role => role.remove());
        return [heads[at].textContent.replace(/ \\(.*\\)$/, ""), bare.textContent];
    }));
})"""
SHOW_ALL = """name => {
    for (let more; (more = document.querySelector(`#${name} button.more`)); ) more.click();
}"""


def rows(page, name):
    """Return the whole table in an element, with a dictionary for each row."""
    page.evaluate(SHOW_ALL, name)
    return page.evaluate(READ_ROWS, name)


def id_of(name):
    """Return the id in the tables of a numbered agent whom the page names."""
    return re.sub(r"^Agent ", "", name)
