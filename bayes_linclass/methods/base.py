"""The ways to improve on a Laplace fit. Each takes that fit and returns another like it."""

from dataclasses import replace

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.fits import sampling
from bayes_linclass.regression.ep import EP_SWEEPS, fit_ep
from bayes_linclass.regression.fit import LogisticInference
from bayes_linclass.regression.importance import bridge_evidence, resampled
from bayes_linclass.regression.posterior import from_draws


def by_ep(start: LogisticInference, design: Design, max_iter: int = EP_SWEEPS) -> LogisticInference:
    ep = fit_ep(start.objective(design), start.laplace, max_iter)
    return replace(
        start,
        method="ep",
        posterior=ep.posterior,
        evidence=ep.log_evidence,
        n_iter=ep.n_iter,
        diagnostics={"converged": ep.converged},
    )


def by_importance(start: LogisticInference, design: Design) -> LogisticInference:
    start, rng = start.with_error(design), np.random.default_rng(start.seed)
    size = _draws_to_keep(start, design)
    sampler, sample = start.start_importance(design, rng)
    sample = sampler.widened(sampler.grow(sample, size), size)
    evidence, error = sample.log_evidence()
    return replace(
        start,
        method="importance",
        posterior=resampled(sample, start.laplace.standardiser, size, rng),
        evidence=evidence,
        diagnostics={"converged": sample.trustworthy, **sample.figures, "log_evidence_se": error},
    )


def by_nuts(start: LogisticInference, design: Design) -> LogisticInference:
    start, twin = start.with_error(design), start.twin(design)
    each = _draws_to_keep(start, design) // sampling.CHAINS
    for accept in (sampling.TARGET_ACCEPT, sampling.CAUTIOUS_ACCEPT):
        run = sampling.run_twin(start, twin, each, sampling.CHAINS, start.seed, accept)
        if not run.problems:
            break
    standardiser = start.laplace.standardiser
    theta = standardiser.from_raw(run.draws["w"])
    rng = np.random.default_rng(start.seed)
    evidence, error = bridge_evidence(start.objective(design).log_joint, theta, rng)
    return replace(
        start,
        method="nuts",
        posterior=from_draws(standardiser, theta),
        evidence=evidence,
        diagnostics={"converged": not run.problems, **run.summary, "log_evidence_se": error},
    )


def _draws_to_keep(start: LogisticInference, design: Design) -> int:
    """A nearly Gaussian posterior is a narrow one, whose probabilities few draws pin down."""
    return max(4_000 if start.laplace_will_do(design) else 16_000, 16 * len(start.names))
