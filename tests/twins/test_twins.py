"""Each twin against its solver: the same log density, and the same posterior by NUTS."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bayes_linclass as blc
from bayes_linclass.twins.density import initial_layout, interpreted_density
from bayes_linclass.twins.kernel import kernel_of
from tests import tables
from tests.tables import UNIT, fitted, mcmc_moments, small_binary
from tests.twins.compiled import compiled_density

FORMS = ["shared", "per_class", "diagonal"]


def flat_density(model):
    layout = initial_layout(model)[0]
    return layout, interpreted_density(layout)


def test_the_probit_twin_is_finite_far_out():
    density = flat_density(
        blc.fit("y ~ x", small_binary(), link="probit", prior=UNIT, method="laplace").to_pymc()
    )[1]
    signs = 2 * small_binary()["y"] - 1
    expected = (
        stats.norm.logcdf(signs * 3 * small_binary()["x"]).sum() + stats.norm.logpdf([0, 3]).sum()
    )
    assert density(np.array([0.0, 3.0]))[0] == pytest.approx(expected)


@pytest.mark.parametrize("slope", [-100.0, -2.0, 2.0])
def test_the_cloglog_twin_and_its_gradient_are_right_far_out(slope):
    model = blc.fit("y ~ x", small_binary(), link="cloglog", prior=UNIT, method="laplace")
    value, gradient = flat_density(model.to_pymc())[1](np.array([0.0, slope]))
    predictor, happened = slope * small_binary()["x"], small_binary()["y"] == 1
    events = np.where(predictor < -40, predictor, stats.gumbel_l.logcdf(predictor.clip(-40)))
    expected = np.where(happened, events, -np.exp(predictor)).sum()
    assert value == pytest.approx(expected + stats.norm.logpdf([0, slope]).sum())
    assert np.isfinite(gradient).all()


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_a_twin_has_the_solvers_gradient_at_a_badly_missed_row(link):
    model, w = (
        blc.fit("y ~ x", small_binary(), link=link, prior=UNIT, method="laplace"),
        np.array([0.0, 6.0]),
    )
    predictors, found = model._fit.model.columns, flat_density(model.to_pymc())[1](w)[1]
    expected = model._fit.problem(model._design).objective.gradient(predictors.from_raw(w))
    assert_allclose(predictors.to_raw(np.eye(2)) @ found, expected, rtol=1e-6)


def log_posterior(inference, draw):
    """The exact posterior's log density in raw units, from SciPy's distributions."""
    total, posterior = 0.0, inference.posterior
    if "class_probability" in draw:
        total += stats.dirichlet(inference.class_counts + 1).logpdf(draw["class_probability"])
    if "state_probability" in draw:
        for start, size in zip(posterior.starts, posterior.sizes, strict=True):
            cut = slice(start, start + size)
            for counts, chances in zip(
                posterior.counts[:, cut], draw["state_probability"][:, cut], strict=True
            ):
                total += stats.dirichlet(counts).logpdf(chances)
        return total
    centre, scale = inference.standardiser.centre, inference.standardiser.scale
    if posterior.diagonal:
        total += (
            stats.invgamma(posterior.degrees[:, None] / 2, scale=posterior.scale * scale**2 / 2)
            .logpdf(draw["variance"])
            .sum()
        )
        covariances = draw["variance"][:, :, None] * np.eye(len(scale))
    else:
        covariances = draw["covariance"].reshape(posterior.scale.shape)
        for degrees, matrix, value in zip(
            posterior.degrees, posterior.scale, covariances, strict=True
        ):
            total += stats.invwishart(degrees, matrix * np.outer(scale, scale)).logpdf(value)
    for k, mean in enumerate(draw["mean"]):
        covariance = covariances[k % len(covariances)] / posterior.strength[k]
        total += stats.multivariate_normal(
            centre + scale * posterior.location[k], covariance
        ).logpdf(mean)
    return total


def free_coordinates(inference, draws):
    """The parameters, less the entries that the others determine."""
    parts = [draws["class_probability"][:, 1:]] if "class_probability" in draws else []
    if "state_probability" in draws:
        parts.append(np.delete(draws["state_probability"], inference.states.starts, axis=-1))
    elif "variance" in draws:
        parts += [draws["mean"], draws["variance"]]
    else:
        parts += [
            draws["mean"],
            draws["covariance"][..., *np.triu_indices(draws["mean"].shape[-1])],
        ]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


@pytest.mark.parametrize(
    "model", [*map(blc.GaussianClassifier, FORMS), blc.NaiveBayes(alpha=0.7)], ids=repr
)
def test_a_generative_twin_is_the_exact_posterior_times_the_evidence(model, rng):
    data = tables.mixed(40, classes=3)
    data.loc[3, "g"] = None
    formula = "y ~ g + flag" if isinstance(model, blc.NaiveBayes) else "y ~ x + size"
    model = blc.fit(formula, data, model=model).fit(data, None, rng.uniform(0.5, 2, 40))
    inference, (layout, density) = model._fit, flat_density(model.to_pymc())
    for point in rng.normal(0, 0.4, (3, layout.size)):
        moves = 1e-5 * np.eye(layout.size)
        values = layout.evaluate(
            list(inference.dims), np.vstack([point, point + moves, point - moves])
        )
        draws = dict(zip(inference.dims, values, strict=True))
        up, down = np.split(free_coordinates(inference, draws)[1:], 2)
        jacobian = np.linalg.slogdet((up - down) / 2e-5)[1]
        expected = model.log_evidence_ + log_posterior(
            inference, {n: v[0] for n, v in draws.items()}
        )
        assert density(point)[0] - jacobian == pytest.approx(expected, abs=1e-5)


def as_sampled(model):
    """The twin that NUTS runs, its layout, and its compiled log density."""
    twin = model._fit.twin(model._design)
    layout = initial_layout(twin.model)[0]
    return twin, layout, compiled_density(twin, layout)


def generative(kind, classes, columns, rng, **options):
    data = tables.mixed(40, classes=classes).assign(high=lambda rows: rows["x"] > 0)
    data.loc[3, "g"] = None
    if kind == "states":
        model, terms = blc.NaiveBayes(alpha=0.7, **options), ["g", "flag", "high"]
    else:
        model, terms = blc.GaussianClassifier(kind, **options), ["x", "size", "I(x**2)"]
    formula = "y ~ " + " + ".join(terms[:columns])
    return blc.fit(formula, data, model=model).fit(data, None, rng.uniform(0.5, 2, 40))


@pytest.mark.parametrize("kind", [*FORMS, "states"])
@pytest.mark.parametrize(
    ("classes", "columns", "options"), [(2, 1, {}), (3, 3, {}), (2, 2, {"class_prior": [0.3, 0.7]})]
)
def test_the_sampled_form_of_a_generative_twin_is_the_exact_posterior(
    kind, classes, columns, options, rng
):
    model = generative(kind, classes, columns, rng, **options)
    inference, (twin, layout, density) = model._fit, as_sampled(model)
    moves, constants = 1e-5 * np.eye(layout.size), []
    for point in rng.normal(0, 0.4, (4, layout.size)):
        around = np.vstack([point, point + moves, point - moves])
        draws = twin.lifted(dict(zip(twin.outputs, layout.split(around), strict=True)), rng)
        assert {n: v.shape[1:] for n, v in draws.items()} == {
            name: inference.shape_of(name) for name in inference.dims
        }
        up, down = np.split(free_coordinates(inference, draws)[1:], 2)
        exact = log_posterior(inference, {n: v[0] for n, v in draws.items()})
        value, gradient = density(point)
        constants.append(value - np.linalg.slogdet((up - down) / 2e-5)[1] - exact)
        up, down = np.split(np.array([density(each)[0] for each in around[1:]]), 2)
        assert_allclose(gradient, (up - down) / 2e-5, rtol=1e-6, atol=1e-5)
    assert np.ptp(constants) < 1e-5


@pytest.mark.parametrize("form", FORMS[:2])
def test_the_sampled_form_has_the_gradient_of_to_pymc(form, rng):
    # With the class probabilities fixed, the two have the same free variables.
    model = generative(form, 3, 3, rng, class_prior=[0.2, 0.3, 0.5])
    (_, layout, ours), theirs = as_sampled(model), flat_density(model.to_pymc())[1]
    first, second = rng.normal(0, 0.4, (2, layout.size))
    assert_allclose(ours(first)[1], theirs(first)[1], rtol=1e-9)
    assert ours(first)[0] - ours(second)[0] == pytest.approx(theirs(first)[0] - theirs(second)[0])


@pytest.mark.parametrize("kinds", [FORMS, ["states"] * 3], ids=["gaussian", "naive_bayes"])
def test_a_generative_twin_is_compiled_once_for_all_shapes(kinds, rng):
    kernels = set()
    for j, kind in enumerate(kinds):
        twin, layout, _ = as_sampled(generative(kind, 2 + j % 2, 1 + j, rng))
        kernels.add(kernel_of(layout, twin.family))
    assert len(kernels) == 1


def test_a_model_with_nothing_unknown_is_not_sampled():
    model = blc.NaiveBayes(class_prior=[0.5, 0.5]).fit(pd.DataFrame({"g": ["a"] * 4}), [0, 1] * 2)
    with pytest.raises(ValueError, match="nothing to sample"):
        model.sample()


@pytest.mark.parametrize(
    "name", ["pima", *map(tables.slow, ["womenlf_softmax", "pima_probit", "menarche", "sonar"])]
)
def test_sample_agrees_with_stan(name):
    draws = fitted(name).sample(1500, random_state=0)["posterior"]["w"].to_numpy()
    mean, sd, their_error = mcmc_moments(name)
    limit = 4 * np.hypot(their_error, 2_500**-0.5)
    assert np.abs((draws.mean(axis=(0, 1)) - mean) / sd).max() < limit
    assert np.abs(draws.std(axis=(0, 1)) / sd - 1).max() < limit


@pytest.mark.parametrize(
    "model",
    [
        blc.GaussianClassifier("diagonal"),
        *(tables.slow(blc.GaussianClassifier(form)) for form in FORMS[:2]),
        blc.NaiveBayes(),
    ],
    ids=repr,
)
def test_nuts_agrees_with_an_exact_posterior(model):
    if isinstance(model, blc.NaiveBayes):
        model = blc.fit("Class ~ V1 + V2 + V3", tables.table("votes"), model=model)
    else:
        model = blc.fit("species ~ petal_length + sepal_width", tables.table("iris"), model=model)
    # With 1,000 draws a chain, noise alone can carry one of a hundred correlations past the limit.
    check = model.validate(draws=4_000, random_state=0)
    assert check.verdict == "good" and "Verdict: good" in check.to_html()
    assert (check.table["mean_error"].abs() < 4.5 * check.table["mean_error_mcse"]).all()
    assert ((check.table["sd_ratio"] - 1).abs() < 4.5 * check.table["sd_ratio_mcse"]).all()
    assert check.correlations["error"].abs().max() < 0.08
    assert set(model.to_arviz()["posterior"].data_vars) == set(
        check.reference["posterior"].data_vars
    )


@pytest.mark.slow
def test_student_t_classes_resist_an_outlier(rng):
    x = np.concatenate([rng.normal(0, 1, 40), [60], rng.normal(4, 1, 40)])
    model = blc.GaussianClassifier("diagonal").fit(x[:, None], np.arange(81) > 40)
    draws = model.sample(student_t=4, random_state=0)
    assert model.means_[0, 0] > 1.2 and abs(draws["posterior"]["mean"][..., 0, 0].mean()) < 0.4
    assert (
        model.predict_proba([[2.0], [4.0]], draws=draws)[0, 1]
        < 0.8
        < model.predict_proba([[4.0]], draws=draws)[0, 1]
    )


@pytest.mark.parametrize("form", FORMS)
def test_the_student_t_twin_has_scipys_likelihood(form, rng):
    X, y = tables.small_gaussian()
    twin = blc.GaussianClassifier(form).fit(X, y).to_pymc(student_t=5)
    layout = initial_layout(twin)[0]
    point = rng.normal(0, 0.3, layout.size)
    mean, spread = (
        v[0]
        for v in layout.evaluate(
            ["mean", "variance" if form == "diagonal" else "covariance"], point[None]
        )
    )
    if form == "diagonal":
        expected = stats.t(5, mean[y], np.sqrt(spread[y])).logpdf(X).sum()
    else:
        shapes = np.broadcast_to(spread, (3, 2, 2))
        expected = sum(
            stats.multivariate_t(mean[k], shapes[k], df=5).logpdf(x)
            for x, k in zip(X, y, strict=True)
        )
    values = {v.name: part for v, part in zip(twin.value_vars, layout.split(point), strict=True)}
    assert twin.compile_logp([twin["x"]], mode="FAST_COMPILE")(values) == pytest.approx(expected)


def test_seeds_repeat_a_run_and_chains_differ():
    model = fitted("pima")
    for chains in (1, 3):
        a, b, c = (
            model.sample(3000 // chains, chains, random_state=s)["posterior"]["w"].to_numpy()
            for s in (1, 1, 2)
        )
        assert np.array_equal(a, b) and not np.array_equal(a, c)
    assert len(np.unique(a[:, 0, 0])) == 3


def test_short_chains_warn():
    with pytest.warns(blc.ConvergenceWarning, match="ESS"):
        fitted("pima").sample(20, random_state=0)


def replicated(draws, **options):
    options |= {"progressbar": False, "compile_kwargs": {"mode": "FAST_COMPILE"}, "random_seed": 0}
    return pm.sample_posterior_predictive(draws, **options)


def test_the_twin_predicts_any_number_of_rows():
    model = fitted("pima")
    draws, data = model.to_arviz(500, 1, random_state=0), tables.table("pima")
    with model.to_pymc():
        for n in (5, 1):
            pm.set_data({"X": np.c_[np.ones(n), data.drop(columns="type")[:n]]})
            new = replicated(draws, predictions=True)["predictions"]["y"]
            assert new.shape == (1, 500, n)
            assert_allclose(
                new.mean(["chain", "draw"]), model.predict_proba(data[:n])[:, 1], atol=0.07
            )


@pytest.mark.parametrize("source", ["to_arviz", "sample"])
def test_pymc_replicates_labels_from_the_posterior_and_not_the_prior(source):
    model = fitted("penguins")
    draws = getattr(model, source)(random_state=0)
    with model.to_pymc():
        labels = replicated(draws.sel(draw=slice(50)))["posterior_predictive"]["y"]
    assert float((labels == draws["observed_data"]["y"]).mean()) == pytest.approx(0.85, abs=0.01)


@pytest.mark.parametrize("form", [*FORMS, "states"])
def test_pymc_replicates_a_generative_model_from_its_posterior(form):
    data = tables.table("iris").iloc[50:, 2:]
    X = data.iloc[:, :2].to_numpy()
    if form == "states":
        X, model = (X.mean(axis=0) < X).astype(int), blc.NaiveBayes()
    else:
        model = blc.GaussianClassifier(form)
    draws = model.fit(X, data["species"]).to_arviz(40, 1, random_state=0)
    with model.to_pymc():
        rows = replicated(draws)["posterior_predictive"]["x_2" if form == "states" else "x"]
    for own in (slice(50), slice(50, None)):
        found = rows.to_numpy().reshape(40, 100, 2)[:, own].reshape(-1, 2)
        assert_allclose(found.mean(axis=0), X[own].mean(axis=0), atol=0.06)
        assert_allclose(found.std(axis=0), X[own].std(axis=0), rtol=0.3)
        if form == "per_class":
            assert np.corrcoef(found.T)[0, 1] == pytest.approx(np.corrcoef(X[own].T)[0, 1], abs=0.1)


def test_a_column_shaped_y_gives_the_same_twin():
    data = small_binary()
    with pytest.warns(UserWarning, match="column-vector"):
        column = blc.BayesianLogisticRegression(method="laplace").fit(data[["x"]], data[["y"]])
    a, b = (
        flat_density(m.to_pymc())[1](np.ones(2))[0]
        for m in (column, blc.fit("y ~ x", data, method="laplace"))
    )
    assert a == pytest.approx(b)


@pytest.mark.slow
def test_compiled_code_is_shared_but_data_is_not():
    for name in ("wells", "penguins"):
        draws = fitted(name).sample(random_state=0)["posterior"]["w"]
        mean, sd, _ = mcmc_moments(name)
        assert np.abs((draws.mean(["chain", "draw"]) - mean) / sd).max() < 0.1
        assert pd.Index(draws["coefficient"]).equals(fitted(name).summary().index)
