"""Work from several threads leaves the process's warning filters as they were."""

import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bayes_linclass as blc
from bayes_linclass.regression.left_out import rows as held_out
from bayes_linclass.twins import arviz_adapter
from tests import tables


@pytest.fixture
def switching_often():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


@pytest.mark.usefixtures("two_blas_threads", "switching_often")
def test_loo_and_diagnostics_from_threads(monkeypatch, rng):
    model = blc.BayesianLogisticRegression(method="importance", random_state=0)
    model.fit(*tables.simulated(300))
    chains = rng.normal(size=(4, 200, 20))
    arviz_adapter.chain_diagnostics(chains)
    # So that every row's weights go to ArviZ.
    monkeypatch.setattr(held_out, "UNEVEN", 0.0)
    before = list(warnings.filters)

    def work(_):
        arviz_adapter.chain_diagnostics(chains)
        return model.loo().elpd

    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(work, range(4)))
    assert warnings.filters == before
    assert np.ptp(found) == 0
