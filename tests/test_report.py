"""The report, in a real browser."""

import base64
import os
import re
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import bayes_linclass as blc
from tests import tables

MARKUP = "<img src=x onerror=alert(1)>"
MATHS = r"$\frac{$ 体重"
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@pytest.fixture(scope="module")
def check():
    data = tables.mixed().rename(columns={"x": MARKUP, "size": MATHS})
    data["y"] = data["y"].map({"no": "_no", "yes": "</td><script>alert(2)</script>"})
    return blc.fit("y ~ .", data).validate(random_state=0)


def test_the_page_in_a_browser(check, tmp_path):
    browser_path = next(
        filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None
    )
    if browser_path is None and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("Chromium is not on the PATH.")
    check.to_html(tmp_path / "report.html")
    events = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=browser_path, args=QUIET)
        page = browser.new_page(viewport={"width": 400, "height": 800})
        for kind in ("dialog", "pageerror", "console", "request"):
            page.on(kind, lambda event: events.append(getattr(event, "url", repr(event))))
        page.goto((tmp_path / "report.html").as_uri())
        assert page.inner_text("body").startswith(f"Verdict: {check.verdict}")
        assert page.locator("#coefficients tbody th").all_inner_texts()[1:3] == [MARKUP, MATHS]
        assert (
            page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 5
        )
        assert page.evaluate("document.scripts.length") == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= 400
        browser.close()
    assert [event for event in events if not event.startswith(("data:", "file:"))] == []


def test_names_stay_text_in_figures_and_notebooks(check):
    figures = [base64.b64decode(data) for data in re.findall(r"base64,([^\"]+)", check.to_html())]
    words = list(ElementTree.fromstring(figures[0]).itertext())
    assert MARKUP in words and MATHS in words
    assert "<img" not in check._repr_html_() and "&lt;img" in check._repr_html_()


def test_a_seed_gives_the_same_page():
    first, second = (
        tables.fitted("wells").validate("importance", random_state=1).to_html() for _ in range(2)
    )
    assert first == second and "Pareto k" in first
