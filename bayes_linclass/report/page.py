"""The report: one HTML file with its figures inside it."""

import base64
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from bayes_linclass._exclusive import exclusive
from bayes_linclass._warnings import quietly
from bayes_linclass.report import figures
from bayes_linclass.report.templating import template

MOST_ROWS, STRONGEST = 300, 40
# Text stays text, in the reader's fonts, and a seed gives the same bytes.
SETTINGS = {"svg.fonttype": "none", "svg.hashsalt": "report", "text.usetex": False, "font.size": 10}
CAPTIONS = {
    "times": "Error against time. The errors include the reference's own noise, so none is zero.",
    "marginals": "The marginals that differ most: the posteriors (lines) and the reference (bars).",
    "probabilities": "The error of each row's predicted probability.",
    "formula": "The two errors in the predictions of {formula!r}: the probit formula against the "
    "exact average over the Gaussian, and that average against the reference.",
}


def render(record: dict[str, Any], findings: Any, check: Any, title: str | None) -> str:
    """`check` is None if the posterior could not be checked."""
    terms = [(table, term) for table in findings.level_effects() for term in table.index.unique(1)]
    with _drawing():
        curves = figures.curve_panels(findings.fit, findings.design, findings.level)
        drawn = figures.of_the_model(record, findings, terms) | figures.of_curves(curves)
        images = _images(drawn | ({} if check is None else figures.of_the_check(check)))
    heading = title or record["model"]["heading"]
    return _page("report.html", record, heading, images, terms=len(terms), curves=len(curves))


def render_check(record: dict[str, Any], check: Any, title: str | None) -> str:
    """For draws of someone else's, of which only the computation can be reported."""
    with _drawing():
        images = _images(figures.of_the_check(check))
    return _page("check.html", record, title or "The check of an approximation", images)


def render_comparison(record: dict[str, Any], result: Any, title: str | None) -> str:
    """`record` is that of any one of its checks, and speaks for the reference."""
    with _drawing():
        images = _images(figures.of_the_sampler(result._first))
    card = result._card()
    own = {"card": card, "checks": result.checks, "pictures": result._images}
    return _page("comparison.html", record, title or card.title, images, **own)


def comparison_images(result: Any) -> list[tuple[str, list[str]]]:
    """Each with its caption."""
    with _drawing():
        images = _images(figures.of_a_comparison(result))
    formula = next((n for n, c in result.checks.items() if "formula_error" in c.probabilities), "")
    return [(CAPTIONS[name].format(formula=formula), each) for name, each in images.items()]


@contextmanager
def _drawing() -> Iterator[None]:
    with exclusive(), quietly(), warnings.catch_warnings(), mpl.rc_context(SETTINGS):  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
        warnings.filterwarnings("ignore", "(Glyph|Matplotlib currently does not support)")
        yield


def _images(drawn: figures.Figures) -> dict[str, list[str]]:
    return {name: list(map(_embedded, each)) for name, each in drawn.items()}


def _page(
    name: str, record: dict[str, Any], title: str, images: dict[str, list[str]], **more: Any
) -> str:
    helpers = {"strongest": _strongest, "least_mixed": _least_mixed}
    limits = {"most": MOST_ROWS, "rank_panels": figures.RANK_PANELS}
    return template(name).render(record, title=title, figures=images, **helpers, **limits, **more)


def _strongest(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: -abs(row["mean"]) / (row["sd"] or np.inf))[:STRONGEST]


def _least_mixed(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return sorted(rows, key=lambda row: -(row["r_hat"] or np.inf))[:STRONGEST]


def _embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    blank = dict.fromkeys(("Date", "Creator", "Format", "Type"))
    figure.savefig(buffer, format="svg", dpi=150, metadata=blank)
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()
