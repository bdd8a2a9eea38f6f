"""Chains against long runs of Stan and NumPyro."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass.regression.chains import evidence
from benchmarks.tables import hard
from tests import tables
from tests.grouped import cases, test_reference
from tests.tables import reference, slow

pytestmark = pytest.mark.filterwarnings("error::bayes_linclass.ApproximationWarning")


@pytest.mark.parametrize("name", ["experiment", "sonar_horseshoe", "speech_ridge"])
def test_the_default_fit_of_a_hard_model_is_by_chains_and_right(name):
    formula, data, options = hard(name)
    model, case = blc.fit(formula, data, random_state=0, **options), reference(name)
    assert model.method_ == "chains" and model._card().band == "good"
    # The horseshoe's sds rest on rare draws, in the reference too.
    cases.assert_agree(model.summary(), case["nuts"], 0.1, 0.15 if "horseshoe" in name else 0.1)
    chances = model.predict_proba(data.iloc[case["rows_predicted"]])[:, 1]
    assert_allclose(chances, case["probability"], atol=0.012)
    for group, expected in case.get("groups", {}).items():
        rows = [f"sd({term} | {group})" for term in expected["terms"]]
        cases.assert_agree(model.group_summary().loc[rows], expected["sd"], 0.1)
        cases.assert_agree(model.group_effects(group)[:80], expected["effects"], 0.1)
    if scale := case.get("prior_scale"):
        assert model.prior_scale_ == pytest.approx(scale["mean"][0], abs=0.1 * scale["sd"][0])


@pytest.mark.parametrize("name", [*tables.TWO_CLASS, *tables.SOFTMAX])
def test_plain_models_and_their_evidence(name):
    model, (mean, sd, _) = tables.fitted(name, method="chains"), tables.mcmc_moments(name)
    cases.assert_agree(model.summary(), {"mean": mean, "sd": sd}, 0.1)
    assert model._fit.evidence is None
    if stan := reference(name).get("stan"):
        error = model.diagnostics_["log_evidence_se"]
        assert error < 0.1
        assert model.log_evidence_ == pytest.approx(stan["log_evidence"], abs=0.1 + 3 * error)


@pytest.mark.parametrize(
    "name", ["cbpp", "respiratory", slow("contraception_slopes"), slow("guimmun")]
)
def test_models_with_groups(name):
    model = cases.published(name, "chains")
    # The reference's own Monte Carlo error in a probability is about as large as ours.
    within = max(0.01, 3 * 2**0.5 * model.diagnostics_["probability_mcse"])
    test_reference.assert_matches_the_reference(model, name, within)


def test_the_evidence_of_many_dimensions_is_annealed():
    """With the levels summed out, importance sampling gives it to a hundredth."""
    model, other = (cases.published("respiratory", method) for method in ("chains", "importance"))
    chains = model._fit.problem(model._design).chains(model._fit.seed)
    found, error = evidence.log_evidence(chains.ensemble, list(chains.record.latest)[:2], 60)
    assert error < 0.1 and np.abs(found - other.log_evidence_) < 3 * error + 0.02


@pytest.mark.slow
def test_no_pytensor_is_loaded():
    code = (
        "import sys, bayes_linclass as blc; from tests.tables import mixed;"
        "m = blc.fit('y ~ x + size + (1 | g)', mixed(60), prior=blc.HorseshoePrior(1));"
        "m.describe(); assert m.method_ == 'chains' and 'pytensor' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tables.ROOT)
