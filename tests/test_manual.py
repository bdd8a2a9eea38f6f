"""The code in the README, the docs and the notebooks runs, and the reference is up to date."""

import re
import shutil
import warnings

import nbformat
import pytest
from matplotlib import pyplot

import bayes_linclass as blc
from docs import make_api, run_notebooks
from tests.tables import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (tmp_path / "notebooks").mkdir()
    monkeypatch.delenv("MPLBACKEND")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.manual
@pytest.mark.parametrize(
    "page", [p for p in PAGES if CODE.search(p.read_text())], ids=lambda p: p.name
)
def test_the_code_on_a_page_runs_without_our_warnings(page, workspace):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        exec(compile("\n".join(CODE.findall(page.read_text())), page.name, "exec"), {})
    pyplot.close("all")
    assert not [each for each in caught if each.category.__module__.startswith("bayes_linclass")]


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


def test_nothing_is_public_by_accident():
    assert dir(blc) == sorted(blc.__all__)
    assert "(undocumented)" not in make_api.reference()
