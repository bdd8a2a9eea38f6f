"""Every kind is a scikit-learn estimator."""

import pytest
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_validate
from sklearn.utils.estimator_checks import check_estimator

from tests.contract.agreement import parameters
from tests.contract.kinds import one_of_each, over

# Some checks ask for a fit or an update that does not exist, and we say so.
REFUSALS = "Use method='bayes'", "partial_fit needs a Gaussian prior"


def for_any_labels(kind):
    unnamed = dict.fromkeys({"event", "reference"} & kind.params.keys())
    return clone(kind.estimator).set_params(**unnamed)


def suits_the_checks(kind):
    """They make hundreds of fits, to classes that have no order."""
    samples = getattr(kind.estimator, "method", None) in ("auto", "importance", "nuts")
    return not (samples or kind.order or kind.slow or (kind.regression and kind.costly))


CHECKED = one_of_each(lambda kind: repr(for_any_labels(kind)), suits_the_checks)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::bayes_linclass.ConvergenceWarning")
@over(CHECKED, heavy=True)
def test_check_estimator(kind):
    results = check_estimator(for_any_labels(kind), on_fail=None)
    failures = [each["exception"] for each in results if each["status"] == "failed"]
    if kind.prior or kind.params.get("method") == "ml":
        failures = [error for error in failures if not any(r in str(error) for r in REFUSALS)]
    assert not failures


@over()
def test_a_notebook_shows_the_fit_and_of_a_clone_only_the_settings(kind):
    models = kind.model, clone(kind.model)
    fitted, bare = (each._repr_mimebundle_()["text/html"] for each in models)
    assert "rows used" in fitted and "rows used" not in bare
    assert type(kind.model).__name__ in bare


@over(lambda kind: not (kind.counts or kind.slow), heavy=True)
def test_cross_validation_refits_the_formula_with_the_same_seed(kind):
    X, y = kind.data[kind.columns], kind.data[kind.label]
    scoring = "neg_log_loss" if kind.probabilistic else "accuracy"
    options = {"scoring": scoring, "return_estimator": True, "error_score": "raise"}
    found = cross_validate(kind.model, X, y, cv=[(X.index, X.index[:30])], **options)
    assert_frame_equal(parameters(kind, found["estimator"][0]), parameters(kind, kind.model))
    assert found["test_score"][0] == pytest.approx(get_scorer(scoring)(kind.model, X[:30], y[:30]))
