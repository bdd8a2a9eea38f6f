"""The models that need chains: the default fit against NUTS, and effective draws per second.

An error is the largest distance of a coefficient's mean from a long run's, in sd.
"""

import json
import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayes_linclass as blc
from benchmarks import tables
from benchmarks.measure import line, once, require_agreement, seconds, timed, within

REFERENCES = Path(__file__).parents[1] / "tests" / "reference"
SEEDS = 3
# For the peers: a chain for each core, which spends the least on tuning.
CHAINS, TUNE, DRAWS = 2, 500, 1_000


def default_fit(name: str) -> str:
    """NUTS is timed on its second call. Without a stored reference, each judges the other."""
    formula, data, options = tables.hard(name)
    fit = partial(blc.fit, formula, data, **options)
    fit()
    times, models = zip(*(once(partial(fit, random_state=s)) for s in range(SEEDS)), strict=True)
    models[0].sample(8, tune=8)
    other, nuts = once(partial(fit, method="nuts", random_state=0))
    truth, stored = nuts.summary(), REFERENCES / f"{name}.json"
    truth = json.loads(stored.read_text())["nuts"] if stored.exists() else truth

    def error(model: Any) -> float:
        return np.abs((model.summary()["mean"] - truth["mean"]) / truth["sd"]).max()

    own, worst = float(np.median(times)), max(map(error, models))
    require_agreement(f"The default fit of {name}", worst, 0.1)
    against = f"NUTS, {seconds(other)}" + f", off by {error(nuts):.2f}" * stored.exists()
    texts = f"{seconds(own)}, off by {worst:.2f}", against, f"{other / own:.1f}× as fast"
    return line(f"{name} (chose {models[0].method_})", *texts, "10×", other / own >= 10)


def report() -> str:
    formula, data, options = tables.hard("sonar_horseshoe")
    fit = partial(blc.fit, formula, data, random_state=0, **options)
    fit().to_html()
    times = [(took, once(model.to_html)[0]) for took, model in map(once, [fit] * SEEDS)]
    fitting, reporting = np.median(times, axis=0)
    return within("a report under the horseshoe", reporting, "its fit", fitting, 5)


def by_nutpie(Z: np.ndarray, y: np.ndarray) -> Callable[[], np.ndarray]:
    """Like `by_numpyro`, it gives (chain, draw, column, class) coefficients of standardised Z."""
    import nutpie
    import pymc as pm

    with pm.Model() as model:
        white = pm.Normal("white", shape=(Z.shape[1], y.max()))
        scores = Z @ (white @ prior_root(y))
        if y.max() == 1:
            pm.Bernoulli("y", logit_p=scores[:, 0], observed=y)
        else:
            every = pm.math.concatenate([np.zeros((len(y), 1)), scores], axis=1)
            pm.Categorical("y", logit_p=every, observed=y)
    compiled = nutpie.compile_pymc_model(model)
    options = {"chains": CHAINS, "tune": TUNE, "draws": DRAWS, "seed": 0, "progress_bar": False}
    return lambda: (
        nutpie.sample(compiled, **options)["posterior"]["white"].to_numpy() @ prior_root(y)
    )


def by_numpyro(Z: np.ndarray, y: np.ndarray) -> Callable[[], np.ndarray]:
    """In single precision, its default. The whole run is compiled as one function."""
    import jax
    import numpyro
    from numpyro import distributions, infer

    def model() -> None:
        white = numpyro.sample("white", distributions.Normal().expand([Z.shape[1], y.max()]))
        scores = jax.numpy.asarray(Z) @ (white @ prior_root(y))
        if y.max() == 1:
            numpyro.sample("y", distributions.Bernoulli(logits=scores[:, 0]), obs=y)
        else:
            every = jax.numpy.pad(scores, ((0, 0), (1, 0)))
            numpyro.sample("y", distributions.Categorical(logits=every), obs=y)

    def chain(key: Any) -> Any:
        run = infer.MCMC(infer.NUTS(model), num_warmup=TUNE, num_samples=DRAWS, progress_bar=False)
        run.run(key)
        return run.get_samples()["white"]

    keys = jax.random.split(jax.random.PRNGKey(0), CHAINS)
    compiled = jax.pmap(chain).lower(keys).compile()
    return lambda: np.asarray(compiled(keys), dtype=float) @ prior_root(y)


def prior_root(y: np.ndarray) -> np.ndarray:
    return 2.5 * np.linalg.cholesky((np.eye(y.max()) + 1) / 2).T


def smallest_ess(draws: np.ndarray) -> float:
    """The bulk ESS, over every parameter of (chain, draw, ...) values."""
    from arviz_stats.base import array_stats

    return float(
        array_stats.ess(draws.reshape(*draws.shape[:2], -1), chain_axis=0, draw_axis=1).min()
    )


def efficiency(title: str, X: pd.DataFrame, y: np.ndarray) -> str:
    """Ours is the whole fit, with its diagnostics. Everyone has standardised columns."""
    Z = np.column_stack([np.ones(len(y)), (X - X.mean()) / X.std(ddof=0)])
    own = []
    for seed in range(SEEDS):
        model = blc.BayesianLogisticRegression(method="chains", random_state=seed)
        took = timed(partial(model.fit, Z[:, 1:], y), 1)[0]
        chains = model._fit.problem(model._design).chains(model._fit.seed)
        theta = chains.draws().theta
        own.append(smallest_ess(theta.reshape(chains.plan.n_chains, -1, theta.shape[1])) / took)
    rate, rates, posterior = np.median(own), {}, model.posterior_
    for name, peer in {"nutpie": by_nutpie, "NumPyro": by_numpyro}.items():
        took, draws = once(peer(Z, y))
        error = np.abs((draws.mean(axis=(0, 1)).T.ravel() - posterior.mean) / posterior.sd).max()
        require_agreement(f"{title}, {name}", error, 0.35)
        theirs = smallest_ess(draws) / took
        rates[f"{name}, {theirs:,.0f} ESS/s, apart by {error:.2f}"] = theirs
    ratio = rate / max(rates.values())
    return line(
        f"ESS per second, {title}",
        f"{rate:,.0f} ESS/s",
        "; ".join(rates),
        f"{ratio:.1f}×",
        "10×",
        ratio >= 10,
    )


def run() -> Iterator[str]:
    os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={CHAINS}"
    with warnings.catch_warnings():
        # NUTS can diverge under the horseshoe.
        warnings.simplefilter("ignore")
        yield from map(default_fit, tables.HARD)
        yield report()
        yield efficiency("sonar", *tables.real("sonar"))
        data = tables.mixed(5_000, classes=30)[1]
        yield efficiency("5,000 × 5, 30 classes", data.drop(columns="y"), data["y"].to_numpy())
