"""The report, in a real browser."""

import base64
import os
import re
import shutil
import warnings
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import bayes_linclass as blc
from bayes_linclass.checks import reference
from bayes_linclass.cli import main
from bayes_linclass.methods import sensitivity
from bayes_linclass.workflow.validation import checking
from tests import tables
from tests.questions import cases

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
    return blc.fit("y ~ .", data, method="laplace").validate(random_state=0)


@pytest.fixture(scope="module")
def written(check, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    check.to_html(path, title=MARKUP)
    return path


@pytest.fixture(scope="module")
def browser():
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (path := next(found, None)) is None and not os.environ.get("REQUIRE_BROWSER"):
        pytest.skip("Chromium is not on the PATH.")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


def overflowing(page, tables):
    """Whether the page is wider than the window, and which of those tables need scrolling."""
    return page.evaluate(
        """tables => [
            document.documentElement.scrollWidth > innerWidth,
            ...[...document.querySelectorAll(tables)]
                .filter(table => table.offsetWidth > table.parentElement.clientWidth + 1)
                .map(table => table.id)]""",
        tables,
    )


def test_the_page_in_a_browser(check, browser, written):
    events, page = [], browser.new_page(viewport={"width": 400, "height": 800})
    for kind in ("dialog", "pageerror", "console", "request"):
        page.on(kind, lambda event: events.append(getattr(event, "url", repr(event))))
    page.goto(written.as_uri())
    title, verdict = filter(None, page.inner_text("body").splitlines()[:3])
    assert title == page.title() == MARKUP
    assert (
        verdict
        == f"Verdict: {check.verdict}. This concerns the computation, not the model's worth."
    )
    assert page.locator("#coefficients tbody th").all_inner_texts()[1:3] == [MARKUP, MATHS]
    assert page.locator("#estimates tbody th").all_inner_texts()[:2] == [MARKUP, MATHS]
    kinds = page.evaluate("[...document.querySelectorAll('figure')].map(each => each.className)")
    assert kinds == ["forest", "roc", "calibration", "marginals", "probabilities", "wide", "wide"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.scripts.length") == 0
    assert overflowing(page, "table.plain") == [False]
    assert [event for event in events if not event.startswith(("data:", "file:"))] == []


@pytest.mark.parametrize("kind", ["ep", *map(tables.slow, ["ordered", "grouped", "wide draws"])])
def test_it_fits_a_phone_a_desktop_and_a_sheet_of_paper(kind, browser):
    page = browser.new_page()
    page.set_content(cases.model(kind).to_html(against="importance"))
    headings = page.locator("h2").all_inner_texts()
    assert headings[:3] == ["Data and model", "Odds ratios", "Average effects on the probability"]
    assert "How well it predicts" in headings and headings[-1] == "The check of the computation"
    # 673 pixels lie between the margins of a sheet of A4.
    for media, width, fitting in [
        ("screen", 360, ".plain"),
        ("screen", 1200, ""),
        ("print", 673, ""),
    ]:
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert overflowing(page, f"table{fitting}") == [False]
        assert (
            page.evaluate("Math.min(...[...document.images].map(i => i.width / i.naturalWidth))")
            > 0.6
        )


def test_names_stay_text_in_figures_and_notebooks(check, written):
    page = written.read_text(encoding="utf-8")
    figures = [base64.b64decode(data) for data in re.findall(r"base64,([^\"]+)", page)]
    words = [word for figure in figures for word in ElementTree.fromstring(figure).itertext()]
    assert MARKUP in words and MATHS in words
    assert "<img" not in check._repr_html_() and "&lt;img" in check._repr_html_()


def test_one_call_gives_the_models_own_figures_without_mcmc():
    model = cases.model("ep")
    page, record = model.to_html(), model.validate("auto").to_dict()
    assert "Verdict: good" in page and "Pareto k" in page and "R-hat" not in page
    assert "None does" in page
    events = (cases.DATA["y"] == "yes").sum()
    assert f"240 rows used. {events} ({events / 240:.0%}) have the event, y = yes." in page
    assert "from rx, sex and age. It includes the interaction rx × sex." in page
    for table in (blc.manuscript_table(model), blc.manuscript_table(model.performance())):
        assert all(f">{text}</td>" in page for text in table.iloc[:-2, 0])
    means = [row["mean"] for row in record["effects"]["table"]]
    assert means == list(model.marginal_effects()["mean"])
    assert [row["rows"] for row in record["calibration"]["curve"]] == [24] * 10


def test_the_command_line_writes_the_same_page(tmp_path):
    source, formula = tables.ROOT / "examples" / "indomethacin.csv", "pancreatitis ~ rx + age"
    options = ["--formula", formula, "--title", "A & B", "--against", "auto"]
    assert main(["report", str(source), *options, "-o", str(tmp_path / "page.html")]) == 0
    page = blc.fit(formula, pd.read_csv(source), random_state=0).to_html(title="A & B")
    # The command numbers rows by their line in the file.
    page = re.sub(r"(?<=in row )\d+", lambda row: str(int(row[0]) + 2), page)
    assert (tmp_path / "page.html").read_text(encoding="utf-8") == page


@pytest.mark.slow
def test_what_rests_on_the_prior_is_marked_and_nothing_else():
    rare = (cases.DATA["y"] == "no") & (cases.DATA["site"] == 5)
    data = cases.DATA.assign(rare=np.where(rare, "seen", "unseen"))
    with pytest.warns(blc.DataWarning):
        model = blc.fit("y ~ age + C(rare, contr.treatment('unseen'))", data, method="ep")
    with warnings.catch_warnings():
        warnings.simplefilter("error", blc.ApproximationWarning)
        check = model.validate("importance", random_state=0)
        record, sensitivity = check.to_dict(), model.prior_sensitivity()
    marked = list(sensitivity.index[sensitivity["sensitive"]])
    assert record["prior_sensitivity"]["sensitive"] == marked == [model.summary().index[-1]]
    assert [row["change"] for row in record["effects"]["table"]] == ["per unit", "seen vs unseen"]
    page = check.to_html()
    assert re.findall(r'<th>([^<]*)<span class="prior"', page)[0] == "rare: seen"
    assert "None does" not in page


def test_columns_that_only_the_prior_separates_are_marked():
    model = blc.fit("y ~ age + months + rx", cases.DATA.eval("months = 12 * age"), method="ep")
    record = model.validate("importance", random_state=0).to_dict()
    assert record["prior_sensitivity"]["sensitive"] == ["age", "months"]


def test_counts_are_described_as_trials():
    counts = pd.DataFrame(
        {"dose": [0, 1, 2, 3], "died": [10, 20, 31, 45], "lived": [40, 30, 19, 5]}
    )
    record = (
        blc.fit("cbind(died, lived) ~ dose", counts, method="laplace")
        .validate("importance")
        .to_dict()["model"]
    )
    assert record["events_text"].startswith(
        "The counts make 200 trials, and 106 (53%) are successes"
    )


def test_an_end_that_crosses_zero_is_marked_unless_it_hardly_moves():
    def table(shift):
        return pd.DataFrame({"mean": 2 + shift, "lower": 0.02 + shift, "upper": 4 + shift, "sd": 1})

    other = table(np.array([-0.05, -0.2, 0.2, 0.4]))
    marks = sensitivity.Refits([other]).marked(table(np.zeros(4)), lambda each: each)
    assert list(marks) == [False, True, False, True]


def test_a_prior_that_was_not_varied_is_not_called_harmless(monkeypatch):
    monkeypatch.setattr(sensitivity, "EFFORT", 0)
    page = cases.model("ep").to_html()
    assert "may still rest on the prior" in page and "None does" not in page


def test_chains_and_then_nuts_take_over_where_importance_sampling_gives_no_verdict(monkeypatch):
    monkeypatch.setattr(reference, "weight_problems", lambda figures: ["its weights are bad"])
    assert "with Hamiltonian chains" in cases.model("ep").validate("auto").reasons[0]
    monkeypatch.setattr("bayes_linclass.regression.problem.Problem.can_run_chains", False)
    assert "with NUTS" in cases.model("ep").validate("auto").reasons[0]
    monkeypatch.setattr(checking, "LARGE", 0)
    check = cases.model("ep").validate("auto")
    assert check.verdict == "inconclusive" and "against='chains'" in check.reasons[-1]


def test_a_model_too_large_to_check_still_gets_a_page(monkeypatch):
    monkeypatch.setattr("bayes_linclass._limits.LEVEL_EFFECTS", 5)
    with pytest.warns(blc.ApproximationWarning, match="not checked. Too many level effects"):
        page = cases.model("grouped").to_html()
    assert "Verdict: not shown" in page and 'id="variation"' in page and 'id="performance"' in page
    with pytest.raises(ValueError, match="Too many level effects"):
        cases.model("grouped").to_html(against="importance")


def test_bad_arguments_are_refused_before_any_work(tmp_path):
    model = cases.model("gaussian")
    with pytest.raises(ValueError, match="folder does not exist"):
        model.to_html(tmp_path / "absent" / "page.html")
    with pytest.raises(TypeError, match="title must be text"):
        model.to_html(title=5)
    with pytest.raises(ValueError, match="'auto', 'nuts', 'chains', 'importance'"):
        model.to_html(against="mcmc")
    with pytest.raises(ValueError, match="needs the training rows"):
        blc.fit("y ~ age", cases.DATA, keep_data=False).to_html()


def test_the_cheapest_check_gives_up_on_chains_that_do_not_mix():
    def runs(*sizes):
        given = [SimpleNamespace(diagnostics={"ess_bulk": size}) for size in sizes]
        return len(list(checking.while_promising(cases.model("ep")._fit, given)))

    assert [runs(30, 90, 270), runs(np.nan, 500), runs(200, 600, 1_800)] == [1, 1, 3]
