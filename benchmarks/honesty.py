"""python -m benchmarks.honesty [PROBLEMS [LINK]]: is what a fit says of itself true?

Each awkward problem is fitted by Laplace's method, by "auto" and by chains, and each fit is set
against its exact posterior. With a link, the problems of two classes are fitted with that one.
With "ordered" in its place, those of three classes are fitted as ordered, by each link in turn.
"""

import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

import bayes_linclass as blc
from benchmarks import awkward, exact

PROBLEMS = 720
METHODS = ("laplace", "auto", "chains")
LINKS = ("logit", "probit", "cloglog")
# A fit is truly good within the first, and wrong beyond the second: in sd, and as a share of an sd.
GOOD, WRONG = 0.1, 0.12
FAR_OFF, LOO_WRONG = 0.6, 0.5


def outcomes(
    numbers: Iterable[int], link: str | None = None, methods: Sequence[str] = METHODS
) -> pd.DataFrame:
    """A row for each problem and method."""
    records = []
    for number in numbers:
        kind, model, problem = awkward.problem(number)
        if link is not None and (problem.n_classes > 2) != (link == "ordered"):
            continue
        if link == "ordered":
            model = LINKS[len(records) // len(methods) % len(LINKS)]
            problem = replace(problem, link=model, ordered=True)
        elif link is not None:
            model, problem = link, replace(problem, link=link)
        try:
            truth = exact.solve(problem)
        except ArithmeticError as error:
            if link is None:
                raise
            print(f"Problem {number} has no exact answer. {error}", file=sys.stderr)
            continue
        for method in methods:
            names = {"number": number, "kind": kind, "model": model, "method": method}
            records.append(names | _outcome(problem, truth, method, number))
    return pd.DataFrame(records)


def claims_of(fit: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    """The fitted model, and what it said of itself."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = fit()
    doubts = (blc.ApproximationWarning, blc.ConvergenceWarning)
    warned = any(issubclass(each.category, doubts) for each in caught)
    vouched = "looks good" in model.describe() if model.method == "laplace" else not warned
    return model, {"used": model.method_, "warned": warned, "vouched": vouched}


def _outcome(problem: exact.Problem, truth: exact.Exact, method: str, seed: int) -> dict[str, Any]:
    model = blc.BayesianLogisticRegression(
        link=problem.link,
        order=problem.ordered,
        prior_scale=problem.scale,
        method=method,
        random_state=seed,
    )
    claims = claims_of(lambda: model.fit(problem.X, problem.y, problem.weights))[1]
    posterior, loo = model.posterior_, model.loo()
    return claims | {
        "mean_error": np.abs((posterior.mean - truth.mean) / truth.sd).max(),
        "sd_error": np.abs(posterior.sd / truth.sd - 1).max(),
        "loo_rows": len(loo.flagged),
        "loo_flagged": loo.flagged.sum(),
        "loo_error": np.abs(loo.pointwise - truth.loo)[~loo.flagged].max(initial=0.0),
    }


def tally(found: pd.DataFrame) -> dict[str, Any]:
    error = found[["mean_error", "sd_error"]].max(axis=1)
    laplace, vouched = found["method"] == "laplace", found["vouched"]
    counts = {
        "problems": laplace.sum(),
        "truly good": (laplace & (error <= GOOD)).sum(),
        "of those, called good": (laplace & (error <= GOOD) & vouched).sum(),
        "wrong, called good": (laplace & (error > WRONG) & vouched).sum(),
        "far off, no warning": ((found["mean_error"] > FAR_OFF) & ~found["warned"]).sum(),
    }
    for method in METHODS[1:]:
        counts[f"wrong, kept by {method}"] = (
            (found["method"] == method) & (error > WRONG) & vouched
        ).sum()
    if "loo_error" in found:
        counts["wrong unflagged loo"] = (found["loo_error"] > LOO_WRONG).sum()
    return counts


def print_summary(found: pd.DataFrame) -> None:
    rows = {kind: tally(part) for kind, part in found.groupby("kind", sort=False)}
    rows["all"] = tally(found)
    print("| kind |", " | ".join(rows["all"]), "|\n|" + "---|" * (len(rows["all"]) + 1))
    for kind, counts in rows.items():
        print(f"| {kind} |", " | ".join(map(str, counts.values())), "|")
    for method, part in found[found["vouched"]].groupby("method"):
        mean, sd = part[["mean_error", "sd_error"]].max()
        print(f"\nLargest error that {method} vouched for: {mean:.3f} sd and {sd:.1%}.")
    auto = found[found["method"] == "auto"]
    print(f"\nauto used {auto['used'].value_counts().to_dict()}; {auto['warned'].sum()} warned.")
    print(f"Chains warned {found.loc[found['method'] == 'chains', 'warned'].sum()} times.")


def main() -> None:
    found = outcomes(range(int(sys.argv[1]) if len(sys.argv) > 1 else PROBLEMS), *sys.argv[2:3])
    print_summary(found)
    print(
        f"\nLeave-one-out: {found['loo_flagged'].sum()} of {found['loo_rows'].sum():,} rows stayed "
        f"flagged, and the largest error of another is {found['loo_error'].max():.2f}."
    )


if __name__ == "__main__":
    main()
