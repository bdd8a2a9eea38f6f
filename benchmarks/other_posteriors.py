"""python -m benchmarks.other_posteriors [PROBLEMS]: are verdicts on others' posteriors true?

On the awkward problems, whose exact posteriors are known, it judges three things: what
`blc.laplace` says of itself, the verdicts of `compare_posteriors` on draws, and whether `validate`
takes the same draws for a reference.
"""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

import bayes_linclass as blc
from benchmarks import awkward, exact
from benchmarks.honesty import GOOD, WRONG

PROBLEMS, DRAWS = 240, 16_000
# Beyond the fair band, by the margin that WRONG has over the good one.
POOR_MEAN = 0.42


def outcomes(numbers: Iterable[int]) -> pd.DataFrame:
    """A row for each problem and posterior."""
    records = []
    for number in numbers:
        problem = awkward.problem(number)[2]
        truth = exact.solve(problem)
        with warnings.catch_warnings(action="ignore"):
            found = [*_of_draws(problem, truth, number), *_of_laplace(problem, truth)]
        records += [{"number": number} | each for each in found]
    return pd.DataFrame(records)


def _errors(mean: np.ndarray, sd: np.ndarray, truth: exact.Exact) -> dict[str, float]:
    of_means, of_sds = np.abs((mean - truth.mean) / truth.sd), np.abs(sd / truth.sd - 1)
    return {"mean_error": of_means.max(), "error": max(of_means.max(), of_sds.max())}


def _of_draws(problem: exact.Problem, truth: exact.Exact, seed: int) -> list[dict[str, Any]]:
    options = {"link": problem.link, "prior_scale": problem.scale, "random_state": seed}
    model = blc.BayesianLogisticRegression(method="laplace", **options)
    own = model.fit(problem.X, problem.y, problem.weights).posterior_
    normals = np.random.default_rng(seed).standard_normal((DRAWS, len(own.mean)))
    conditional = np.linalg.inv(truth.covariances[0]).diagonal() ** -0.5
    given = {
        "NUTS": model.sample(DRAWS // 4, target_accept=0.9),
        "Laplace": own.mean + normals @ np.linalg.cholesky(own.cov).T,
        "mean field": truth.mean + normals * conditional,
    }
    checks, found = blc.compare_posteriors(model, given, methods=[]).checks, []
    for name, draws in given.items():
        table, as_reference = checks[name].table, model.validate(draws)
        found.append(
            {"posterior": name, "verdict": checks[name].coefficient_verdict}
            | _errors(table["mean"], table["sd"], truth)
            | {"refused": "not from this" in as_reference.reasons[1]}
            | {"served": as_reference.coefficient_verdict != "inconclusive"}
        )
    return found


def _of_laplace(problem: exact.Problem, truth: exact.Exact) -> list[dict[str, Any]]:
    precision = np.linalg.inv(problem.prior_covariance())

    def log_density(w: np.ndarray) -> float:
        return problem.weights @ problem.row_logs(w[None])[:, 0] - w @ precision @ w / 2

    try:
        found = blc.laplace(log_density, np.zeros(len(precision)))
    except ValueError:
        return []
    bands = [band for band in ("good", "fair", "poor") if f"looks {band}" in str(found)]
    said = {"posterior": "blc.laplace", "verdict": [*bands, "inconclusive"][0]}
    return [said | _errors(found.mean, found.sd, truth)]


def tally(found: pd.DataFrame) -> dict[str, int]:
    right, wrong, verdict = found["error"] <= GOOD, found["error"] > WRONG, found["verdict"]
    counts = {
        "problems": len(found),
        "truly good": right.sum(),
        "of those, called good": (right & (verdict == "good")).sum(),
        "of those, called poor": (right & (verdict == "poor")).sum(),
        "wrong": wrong.sum(),
        "of those, called good ": (wrong & (verdict == "good")).sum(),
        "far off, called fair": ((found["mean_error"] > POOR_MEAN) & (verdict == "fair")).sum(),
        "wrong, served as a reference": (wrong & found["served"].eq(True)).sum(),
        "refused as a reference": found["refused"].eq(True).sum(),
    }
    return {name: int(count) for name, count in counts.items()}


def main() -> None:
    found = outcomes(range(int(sys.argv[1]) if len(sys.argv) > 1 else PROBLEMS))
    rows = {name: tally(part) for name, part in found.groupby("posterior", sort=False)}
    print(pd.DataFrame(rows).to_markdown())


if __name__ == "__main__":
    main()
