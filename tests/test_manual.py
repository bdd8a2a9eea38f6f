"""The code in the README, the docs and the notebooks runs, and the reference is up to date."""

import importlib
import inspect
import pickle
import re
import shutil
import warnings

import nbformat
import pytest
from matplotlib import pyplot

import bayes_linclass as blc
from docs import make_api, run_notebooks, run_pages
from docs.run_pages import PAGES
from tests.tables import ROOT

# A name that has been released stays, so adding one here is a promise.
PUBLIC = {
    "bayes_linclass": """
        AliasingWarning ApproximationWarning BayesianLogisticRegression Calibration
        ConvergenceWarning DataWarning FisherDiscriminant GaussianClassifier GaussianPrior
        GroupPrior LaplaceApproximation LeastSquaresClassifier LeaveOneOut LogisticRegression
        NaiveBayes Perceptron ProportionalOdds SeparationWarning Tolerances Validation __version__
        HorseshoePrior RidgePrior StudentTPrior basis compare fit laplace load manuscript_table
        plot PosteriorComparison compare_posteriors Survey""",
    "bayes_linclass.basis": "GaussianBasis PolynomialBasis SigmoidalBasis SplineBasis",
    "bayes_linclass.plot": """
        calibration class_densities coefficients comparison convergence curves decision_curve
        decision_regions
        discriminant_geometry fisher_projection group_effects laplace marginals pairs probabilities
        probability_curve roc error_against_time""",
}


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.manual
@pytest.mark.parametrize(
    "page", [p for p in PAGES if run_pages.EXAMPLE.search(p.read_text())], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs_without_our_warnings(page, workspace):
    text = page.read_text()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outputs = run_pages.run(text, page.name)
    pyplot.close("all")
    assert not [each for each in caught if each.category.__module__.startswith("bayes_linclass")]
    for shown, printed in run_pages.stale(text, outputs):
        pytest.fail(f"Shown:\n{shown}Printed:\n{printed}Run python -m docs.run_pages {page}")


@pytest.mark.parametrize(
    ("shown", "printed", "agree"),
    [
        ("age   0.33  good", "age 0.35\ngood", True),
        ("age 0.33 good", "age 0.36 good", False),
        ("age 0.33 good", "age 0.33 fair", False),
        ("age 0.33 good", "age -0.33 good", False),
        ("age 0.33 good", "age NaN good", False),
        ("age 0.33 good", "age 0.33", False),
        ("-0.00", "0.01", True),
        ("ESS 1,010.0", "ESS 990.0", True),
        ("ESS 1,010.0", "ESS 970.0", False),
        ("1.5e-08", "1.5e-07", False),
        ("x1", "x2", False),
        ("|---|", "|----|", True),
        ("", "0", False),
    ],
)
def test_a_shown_output_may_differ_only_by_noise(shown, printed, agree):
    assert run_pages.agree(shown, printed) is agree


def test_an_output_is_checked_and_rewritten_only_directly_after_its_code():
    page = (
        "```python\nx = 1\nprint(x)\n```\n\nProse.\n\n```text\nnot an output\n```\n\n"
        "```python\nprint(x + 9, ' ')\n```\n\n```text\n{}```\n"
    )
    outputs = run_pages.run(page, "page.md")
    assert outputs == ["1\n", "10\n"]
    for shown in ("", "20\n"):
        assert run_pages.stale(page.format(shown), outputs) == [(shown, "10\n")]
        assert run_pages.filled(page.format(shown), outputs) == page.format("10\n")
    assert run_pages.stale(page.format("10\n"), outputs) == []


@pytest.mark.manual
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda p: p.stem)
def test_a_notebook_runs_and_is_stored_with_its_figures(path, workspace):
    def figures(notebook):
        return sum(
            "image/png" in out.get("data", {})
            for cell in notebook.cells
            for out in cell.get("outputs", [])
        )

    stored = figures(nbformat.read(path, 4))
    assert figures(run_notebooks.executed(path, workspace / "notebooks")) == stored > 0


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)[)#]", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_api_reference_is_that_of_the_docstrings():
    assert (ROOT / "docs" / "api.md").read_text() == make_api.reference(), (
        "Run python -m docs.make_api"
    )


@pytest.mark.parametrize("path", PUBLIC)
def test_nothing_is_public_by_accident(path):
    module, names = importlib.import_module(path), PUBLIC[path].split()
    imported = {}
    exec(f"from {path} import *", imported)
    assert imported.keys() - {"__builtins__"} == set(names) <= set(dir(module))
    for name in set(names) - {"__version__"}:
        thing = getattr(module, name)
        assert thing.__name__.split(".")[-1] == name
        assert inspect.ismodule(thing) or pickle.loads(pickle.dumps(thing)) is thing


def test_the_package_shows_only_its_public_names_and_each_is_documented():
    assert dir(blc) == sorted(PUBLIC["bayes_linclass"].split())
    assert not hasattr(blc, "fit_formula")
    assert "(undocumented)" not in make_api.reference()
