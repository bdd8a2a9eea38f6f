import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayes_linclass as blc
from bayes_linclass import LogisticRegression as Model
from tests import tables
from tests.tables import fitted, reference, small_binary


@pytest.mark.parametrize("name", ["pima", "pima_probit", "wells", "penguins", "menarche"])
def test_agrees_with_glm(name):
    model, glm = fitted(name, Model()), reference(name)["glm"]
    assert_allclose(model.summary()["estimate"], glm["coef"], rtol=1e-6)
    assert_allclose(model.standard_errors_, glm["se"], rtol=1e-6)
    assert_allclose(model.cov_.diagonal(), np.square(glm["se"]), rtol=2e-6)
    assert model.log_likelihood_ == pytest.approx(glm["log_likelihood"])
    assert model.aic_ == pytest.approx(2 * len(glm["coef"]) - 2 * glm["log_likelihood"])


def test_agrees_with_multinom():
    model, expected = fitted("womenlf_multinom", Model()), reference("womenlf_multinom")
    assert_allclose(np.c_[model.intercept_, model.coef_][1:], expected["coef"], rtol=1e-4)
    assert_allclose(model.standard_errors_, np.ravel(expected["se"]), rtol=1e-4)
    rows = tables.table("womenlf").head(10)
    assert_allclose(model.predict_proba(rows), expected["probability"], atol=1e-4)
    assert model.bic_ == pytest.approx(6 * np.log(263) - 2 * expected["log_likelihood"])


@pytest.mark.slow
@pytest.mark.parametrize("solver", ["gradient", "sequential"])
@pytest.mark.parametrize("name", ["pima", "pima_probit", "menarche", "womenlf_multinom"])
def test_every_solver_reaches_the_same_maximum(name, solver):
    model, newton = fitted(name, Model(solver=solver, keep_path=True)), fitted(name, Model())
    assert_allclose(model.coef_, newton.coef_, rtol=1e-4)
    assert not model.path_[0].any() and len(model.path_) == model.n_iter_ + 1
    assert (np.diff(model.loss_path_) < 1e-9).all()
    assert model.loss_path_[-1] == pytest.approx(-newton.log_likelihood_)


@pytest.mark.parametrize(("origin", "unit"), [(0, 1), (1.7e9, 3600), (0, 1e-9)])
def test_units_do_not_decide_whether_the_fit_works(origin, unit):
    data = small_binary()
    model = Model().fit(origin + unit * data[["x"]], data["y"])
    found = model.predict_proba({"x": origin + unit * np.array([3, 8])})[:, 1]
    assert_allclose(found, [0.24793123, 0.75206877], rtol=1e-7)
    assert model.standard_errors_[1] * unit == pytest.approx(0.29808617)


def test_weighted_and_softmax_small_cases():
    model = blc.fit("y ~ x", small_binary(), model=Model(), weights=[2, 1, 0, 1, 3, 1, 1, 2, 1, 1])
    assert_allclose(model.summary()["estimate"], [-5.76050459, 0.77317918], rtol=1e-7)
    found = Model().fit(*tables.small_softmax()).predict_proba([[4]])
    assert_allclose(found, [[0.554585, 0.356218, 0.089197]], atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "kind"),
    [
        ([0, 0, 0, 0, 1, 1, 1], [0, 0, 0, 1, 1, 1, 1], "Quasi-complete"),
        (range(1, 10), [0, 0, 0, 1, 2, 1, 2, 1, 2], "Quasi-complete"),
        (range(6), [0, 0, 0, 1, 1, 1], "Complete"),
    ],
)
def test_separation_is_named(x, y, kind):
    with pytest.warns(blc.SeparationWarning, match=f"{kind} separation by 'x'.*Bayesian"):
        model = blc.fit("y ~ x", {"x": x, "y": y}, model=Model())
    assert not model.converged_
    # In the first, the rows at x = 0 still determine the intercept: 1 event in 4.
    expected = [np.sqrt(1 + 1 / 3), np.nan] if len(y) == 7 else np.nan
    assert_allclose(model.standard_errors_, expected)
    assert "separation" in model.describe()


def test_one_separated_level_among_many_rows_is_found():
    X, y = tables.simulated(30_000)
    X[:, 1], X[:3, 1], y[:3] = 0, 1, 1
    with pytest.warns(blc.SeparationWarning, match="by 'x1':"):
        Model().fit(X, y)


@pytest.mark.parametrize(("link", "classes"), [("logit", 2), ("probit", 2), ("logit", 3)])
@pytest.mark.parametrize("level", ["a", "c"])
def test_a_separated_level_leaves_the_other_standard_errors(link, classes, level):
    data = tables.mixed(300, classes)
    data.loc[data["g"] == level, "y"] = "no"
    with pytest.warns(blc.SeparationWarning, match="no finite answer for"):
        model = blc.fit("y ~ x + g + size", data, model=Model(link=link))
    rest = blc.fit("y ~ x + g + size", data[data["g"] != level], model=Model(link=link)).summary()
    found = model.summary().dropna()
    # Without the reference level, the intercept and every level's effect are unbounded.
    expected = rest if level == "c" else rest.filter(regex="x|size", axis=0)
    assert found.index.equals(expected.index)
    assert_allclose(found, expected, rtol=1e-6, atol=1e-9)
    assert model.predict_table(data[data["g"] == level])["p_no"].min() > 0.99


def test_a_confident_fit_is_no_separation():
    x = np.append(np.linspace(-50, 50, 200), [-0.3, 0.3])
    assert Model().fit(x[:, None], np.append(x[:200] > 0, [True, False])).converged_


def test_aliased_columns_are_named_and_get_no_errors():
    data = small_binary().assign(twice=lambda d: 2 * d["x"])
    with pytest.warns(blc.AliasingWarning, match="'x', 'twice' are aliased"):
        model = blc.fit("y ~ x + twice + z", data, model=Model())
    clean = blc.fit("y ~ x + z", data, model=Model())
    assert np.isnan(model.standard_errors_).tolist() == [False, True, True, False]
    assert_allclose(model.standard_errors_[[0, 3]], clean.standard_errors_[[0, 2]])
    assert_allclose(model.predict_proba(data), clean.predict_proba(data))
    assert model.aic_ == pytest.approx(clean.aic_)


@pytest.mark.parametrize("solver", ["newton", "gradient", "sequential"])
def test_running_out_of_steps_warns(solver):
    with pytest.warns(blc.ConvergenceWarning, match="max_iter"):
        assert not fitted("pima", Model(solver=solver, max_iter=2)).converged_
