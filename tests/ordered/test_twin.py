"""The twin against the solver: the same draws under PyMC's samplers."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from tests.grouped.cases import assert_agree
from tests.ordered import cases
from tests.ordered.cases import GROUPED, ORDER, PLAIN, RANKED, simulated
from tests.tables import reference

pytestmark = pytest.mark.filterwarnings(cases.IGNORE_APPROXIMATION)

STATED = blc.GaussianPrior([0.3, -1.0], [[0.5, 0.2], [0.2, 2.0]])
QUICKLY = {"compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 0}


@pytest.mark.filterwarnings("error:The effect of Potentials")
def test_pymc_has_no_doubt_of_its_draws_from_the_twin():
    with cases.fit("y ~ 1", method="laplace").to_pymc():
        found = pm.sample_prior_predictive(5, var_names=["w"], **QUICKLY)
    assert (np.diff(found["prior"]["w"]) > 0).all()


@pytest.mark.slow
def test_pymc_draws_from_our_prior():
    model = cases.fit(method="laplace", prior=STATED)
    with model.to_pymc():
        found = pm.sample_prior_predictive(800, **QUICKLY)
    ours = model.prior_predictive(draws=4_000)
    for theirs, own in zip(
        *(each["prior"]["w"].values[0].T for each in (found, ours)), strict=True
    ):
        assert stats.ks_2samp(theirs, own).pvalue > 0.001
    shares = (np.bincount(e["prior_predictive"]["y"].values.ravel()) for e in (found, ours))
    assert_allclose(*(each / each.sum() for each in shares), atol=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("formula", [PLAIN, GROUPED])
def test_pymc_replicates_labels_from_our_draws_and_not_from_the_prior(formula):
    model = cases.shared(formula)
    with model.to_pymc():
        found = pm.sample_posterior_predictive(model.to_arviz(800, 1), progressbar=False, **QUICKLY)
    shares = np.eye(len(ORDER))[found["posterior_predictive"]["y"].values[0]].mean(axis=0)
    assert_allclose(shares, model.predict_proba(simulated())[:, RANKED], atol=0.1)


@pytest.mark.slow
def test_plain_pymc_samples_the_twin():
    with cases.published("wine", method="laplace").to_pymc():
        found = pm.sample(1_500, chains=2, cores=1, random_seed=0, progressbar=False)
    w = found["posterior"]["w"].stack(each=["chain", "draw"]).values
    assert_agree({"mean": w.mean(axis=1), "sd": w.std(axis=1)}, reference("wine")["nuts"], 0.12)


@pytest.mark.slow
def test_nuts_agrees_with_the_default_fit(tmp_path):
    model, default = (cases.shared(PLAIN, method, "cloglog") for method in ("nuts", None))
    assert model.diagnostics_["converged"] and default.method_ != "nuts"
    assert_agree(model.summary(), default.summary(), 0.12)
    assert model.log_evidence_ == pytest.approx(default.log_evidence_, abs=0.15)
    assert model.loo().elpd == pytest.approx(default.loo().elpd, abs=1.0)
    assert_allclose(*(m.proportional_odds().table["p_value"] for m in (model, default)), atol=0.01)
    model.save(tmp_path / "model.blc")
    found = blc.load(tmp_path / "model.blc").predict_proba(simulated())
    assert_allclose(found, default.predict_proba(simulated()), atol=0.02)


@pytest.mark.slow
def test_validation_against_nuts_passes_the_default_fit_with_groups_and_not_laplace():
    check = cases.published("wine_judges").validate()
    assert check.verdict == "good" and check.table["r_hat"].max() < 1.02
    laplace = cases.published("wine_judges", method="laplace").validate(check.reference)
    assert laplace.table["mean_error"].abs().max() > 0.3 and laplace.verdict != "good"
