"""The error of a Gaussian at the mode of any density, by importance sampling (Bishop 11.1.4)."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayes_linclass._progress import progress_over
from bayes_linclass.checks.agreement import Agreement, first_settled
from bayes_linclass.checks.candidates import Parameters, Sampled
from bayes_linclass.checks.reference import Reference
from bayes_linclass.checks.tolerances import BANDS, FAIR, GOOD, POOR, Errors, Tolerances
from bayes_linclass.numerics.density_laplace import LogDensity, Mode
from bayes_linclass.numerics.logs import log_normalise, log_student_t
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.sampling.importance import weight_figures, weight_problems
from bayes_linclass.twins.arviz_adapter import smooth_log_weights

DRAWS = 4_000
TITLE = "the Laplace approximation"
# Below the largest log ratio, where a weight is zero in any case.
FLOOR = 700


def gaussian_error(
    mode: Mode, log_density: LogDensity, parameters: Parameters, values_at: Callable[[Array], Array]
) -> Agreement:
    """One set of draws is weighted to the density and to the Gaussian, so most noise cancels."""
    rng, size = np.random.default_rng(0), len(mode.point)
    # Tails heavy enough to find a skew, and light enough for many variables.
    degrees = 4 + 2 * size
    scores = rng.standard_normal((DRAWS // 2, 1, size))
    scores /= np.sqrt(rng.chisquare(degrees, (DRAWS // 2, 1, 1)) / degrees)
    scores = (scores * [[1], [-1]]).reshape(DRAWS, size)
    points, squares = mode.point + scores @ mode.factor.T, (scores**2).sum(axis=1)
    proposal = log_student_t(squares, degrees, size)
    with np.errstate(all="ignore"):
        logs = np.array([log_density(p) for p in progress_over(points, "Checking", "draws")])
        ratios = np.where(np.isfinite(logs), logs, mode.value - FLOOR - squares) - proposal
        ratios = np.maximum(ratios, ratios.max() - FLOOR)
        smoothed, pareto_k = smooth_log_weights(ratios)
        weights, values = np.exp(smoothed), values_at(points)
        figures = weight_figures(ratios, weights, pareto_k)
        true = Reference(
            "importance sampling", {}, values, weights, figures, weight_problems(figures)
        )
        own = Reference(TITLE, {}, values, np.exp(log_normalise(-squares / 2 - proposal)), {}, [])
        candidate = Sampled(TITLE, parameters, own)
        return first_settled([candidate], [true], None, Tolerances())[0].as_it_stands


def review(error: Agreement, cure: str) -> tuple[str, str | None]:
    """What it can say of itself, and a band where one can be shown."""
    subject, band, names = f"T{TITLE[1:]}", error.band, error.parameters.names
    if problems := error.reference.problems:
        state = "looks poor" if band.best == POOR else "is unconfirmed"
        cause = f"importance sampling cannot measure its error, because {'; '.join(problems)}"
        return f"{subject} {state}: {cause}. {cure}", BANDS[POOR] if band.best == POOR else None
    means, sds = error.means, error.sds
    # Good must be shown. Between fair and poor the estimate decides, as its noise is overstated.
    exact = replace(
        error, means=Errors(means.value, 0 * means.mcse), sds=Errors(sds.value, 0 * sds.mcse)
    )
    found = max(exact.band.worst, min(band.worst, FAIR))
    text = (
        f"{subject} looks {BANDS[found]}: its largest estimated error of a mean is "
        f"{abs(means.value[means.largest]):.2f} sd, in {names[means.largest]!r}, and its sd of "
        f"{names[sds.largest]!r} is about {1 + sds.value[sds.largest]:.2f} times the true one."
    )
    return text if found == GOOD else f"{text} {cure}", BANDS[found]
