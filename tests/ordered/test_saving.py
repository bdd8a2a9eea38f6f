"""Saved models keep their order and their reference, and a file with wrong ones is refused."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from tests.ordered import cases
from tests.ordered.cases import GROUPED, ORDER, PLAIN, by_ml, fit, simulated
from tests.storage.test_edited import Edited

pytestmark = pytest.mark.filterwarnings(cases.IGNORE_APPROXIMATION)

MODELS = {
    "laplace": lambda: cases.shared(PLAIN, "laplace", "cloglog"),
    "nested": lambda: cases.shared(GROUPED, "laplace"),
    "ml": lambda: by_ml(order=np.array(ORDER)),
    "numbers": lambda: fit("w ~ 1", order=range(3, 0, -1), method="laplace"),
    "two": lambda: fit("arm ~ x + offset(z)", order=pd.Index(["b", "a"])),
    "stated": lambda: fit(method="laplace", prior=blc.GaussianPrior({"x": 1}, {"x": 0.1})),
    "reference": lambda: fit(order=None, reference="none"),
    "reference by ml": lambda: by_ml("w ~ x", order=None, reference=np.int64(3)),
    "reference, groups": lambda: fit("w ~ (1 | site)", order=False, reference=2, method="laplace"),
}


@pytest.mark.parametrize("name", [name for name in MODELS if name not in ("laplace", "nested")])
def test_an_order_or_reference_in_any_form_comes_back(name, tmp_path):
    model, rows = MODELS[name](), simulated()[:8].assign(g=["g01", "new"] * 4)
    model.save(tmp_path / "model.blc")
    loaded = blc.load(tmp_path / "model.blc")
    pd.testing.assert_frame_equal(loaded.summary(), model.summary())
    pd.testing.assert_frame_equal(loaded.predict_table(rows), model.predict_table(rows))
    assert loaded.describe() == model.describe()
    assert np.array_equal(loaded.order, model.order) and loaded.reference == model.reference
    if hasattr(model, "loo"):
        priors = (m.prior_predictive(rows, 5, random_state=0)["prior"] for m in (loaded, model))
        assert_allclose(*(prior["w"] for prior in priors))


def edited(name, tmp_path):
    MODELS[name]().save(tmp_path / "model.blc")
    file = Edited(tmp_path / "model.blc", tmp_path)
    return file, next(file.owners("total_weight"))


def replaced(old, items):
    """A sequence in the form in which the file holds `old`."""
    return items if isinstance(old, list) else dict.fromkeys(old, items)


@pytest.mark.parametrize("name", ["laplace", "ml", "nested"])
@pytest.mark.parametrize(
    "order",
    [[], [0, 1, 2], [0, 1, 2, 2], [0, 1, 2, 4], [0, 1, 2, -1], [0.0, 1, 2, 3], list("abcd")],
    ids=str,
)
def test_a_file_with_an_impossible_order_is_refused(name, order, tmp_path):
    file, schema = edited(name, tmp_path)
    schema["order"] = replaced(schema["order"], cases.RANKED)
    assert list(blc.load(file.write()).summary().index[:3]) == cases.CUTPOINTS
    schema["order"] = replaced(schema["order"], order)
    with pytest.raises(ValueError, match="edited.blc"):
        blc.load(file.write())


@pytest.mark.parametrize("reference", [-1, 4, 1.5, "none", [1]], ids=str)
def test_a_file_with_an_impossible_reference_is_refused(reference, tmp_path):
    file, schema = edited("reference", tmp_path)
    assert schema["reference"] == 2
    schema["reference"] = reference
    with pytest.raises(ValueError, match="edited.blc"):
        blc.load(file.write())


def test_an_unordered_model_cannot_be_given_an_order(tmp_path):
    form = edited("laplace", tmp_path)[1]["order"]
    file, schema = edited("reference", tmp_path)
    schema["order"] = replaced(form, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="edited.blc"):
        blc.load(file.write())
