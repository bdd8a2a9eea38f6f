"""A model that is saved, pickled or parted from its rows gives the same answers."""

import pickle
from copy import deepcopy

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import bayes_linclass as blc
from tests.contract.agreement import assert_same_fit, parameters
from tests.contract.kinds import bayesian, over
from tests.tables import scores


def assert_same_answers(kind, copy):
    model, rows = kind.model, kind.new_rows.copy()
    rows.loc[:2, kind.groups] = "unseen"
    assert repr(copy) == repr(model) and copy.describe() == model.describe()
    assert_frame_equal(parameters(kind, copy), parameters(kind, model))
    assert np.array_equal(scores(copy, rows), scores(model, rows))
    if kind.probabilistic:
        assert_frame_equal(copy.predict_table(rows), model.predict_table(rows))
    if kind.bayesian:
        assert copy.log_evidence_ == model.log_evidence_
        assert_allclose(*(m.probability_draws(rows, 5, random_state=0) for m in (copy, model)))
        ours, theirs = (m.to_arviz(5, 1, random_state=0).posterior for m in (copy, model))
        assert ours.equals(theirs)
        ours, theirs = (m.prior_predictive(rows, 5, random_state=0).prior for m in (copy, model))
        assert ours.equals(theirs)


def assert_has_no_rows(model):
    for question in (model.loo, model.validate, model.to_pymc, model.marginal_effects):
        with pytest.raises(ValueError, match="keep_data=False.*include_data=True"):
            question()


@over(lambda kind: not kind.wide)
def test_a_file_gives_the_same_answers_and_holds_no_rows(kind, tmp_path):
    kind.model.save(tmp_path / "model.blc")
    copy = blc.load(tmp_path / "model.blc")
    assert_same_answers(kind, copy)
    assert kind.data["x"].iloc[3].tobytes() not in (tmp_path / "model.blc").read_bytes()
    if kind.bayesian:
        assert_has_no_rows(copy)


@over(lambda kind: kind.wide)
def test_a_model_that_predicts_from_its_rows_is_not_saved_without_them(kind, tmp_path):
    with pytest.raises(ValueError, match="include_data=True"):
        kind.model.save(tmp_path / "model.blc")
    assert not list(tmp_path.iterdir())


@over(bayesian, heavy=True)
def test_a_file_with_its_rows_answers_what_needs_them(kind, tmp_path):
    model = kind.model
    model.save(tmp_path / "model.blc", include_data=True)
    copy = blc.load(tmp_path / "model.blc")
    assert_same_answers(kind, copy)
    assert_frame_equal(copy.contrast(*kind.sides), model.contrast(*kind.sides))
    assert_allclose(copy.loo().pointwise, model.loo().pointwise, atol=1e-4)
    for group in kind.groups[:1]:
        assert_allclose(copy.loo(group).pointwise, model.loo(group).pointwise, atol=1e-4)


@over(heavy=True)
def test_a_pickle_gives_the_same_answers_and_holds_no_rows(kind, tmp_path):
    copy = pickle.loads(pickle.dumps(kind.model))
    assert_same_answers(kind, copy)
    if kind.bayesian:
        assert_has_no_rows(copy)
    joblib.dump(kind.model, tmp_path / "model.joblib")
    for other in (joblib.load(tmp_path / "model.joblib"), deepcopy(kind.model)):
        assert np.array_equal(scores(other, kind.new_rows), scores(copy, kind.new_rows))


@over(lambda kind: kind.bayesian and not kind.slow, heavy=True)
def test_a_fit_that_keeps_no_rows_is_the_same_fit(kind):
    model = kind.fit(keep_data=False)
    assert_same_fit(kind, model)
    assert_has_no_rows(model)
