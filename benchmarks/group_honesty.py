"""python -m benchmarks.group_honesty [PROBLEMS]: is what a grouped fit says of itself true?

Each problem is y ~ x + (1 | g) with a 0/1 column, or the same for counts of very many trials in a
few levels. Its exact posterior comes from quadrature, in code that does not use the package.
"""

import sys
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import bayes_linclass as blc
from benchmarks import few_levels
from benchmarks.honesty import METHODS, claims_of, print_summary

PROBLEMS = 288
# For every so many of those, one of few levels with large counts.
EVERY = 8
CDFS = {"logit": expit, "probit": ndtr, "cloglog": lambda a: -np.expm1(-np.exp(a.clip(max=30)))}
# The range of the number of levels, of their rows, of the true sd and of the intercept.
KINDS = {
    "pairs that differ much": ((30, 300), (2, 2), (1.5, 4), (-1, 1)),
    "few groups": ((2, 6), (5, 40), (0, 2), (-1, 1)),
    "no variation": ((8, 100), (2, 20), (0, 0), (-1, 1)),
    "rare events": ((20, 200), (3, 30), (0.5, 2), (-5, -3)),
    "unequal sizes": ((10, 60), (1, 40), (0.3, 2), (-1, 1)),
    "large groups": ((10, 40), (60, 120), (0.2, 1), (-1, 1)),
    "many small groups": ((1_000, 2_000), (1, 4), (0.5, 2), (-1, 1)),
    "all or none": ((10, 60), (3, 10), (5, 12), (-1, 1)),
}


def problem(number: int) -> tuple[str, str, pd.DataFrame]:
    rng = np.random.default_rng([number, 12])
    kind, link = list(KINDS)[number % len(KINDS)], list(CDFS)[number // len(KINDS) % len(CDFS)]
    levels, rows, sd, intercept = KINDS[kind]
    while True:
        sizes = rng.integers(rows[0], rows[1] + 1, rng.integers(*levels))
        g = np.repeat(np.arange(len(sizes)), sizes)
        x = rng.integers(2, size=len(g))
        effects = rng.uniform(*sd) * rng.standard_normal(len(sizes))
        predictor = rng.uniform(*intercept) + rng.normal() * x + effects[g]
        y = rng.random(len(g)) < CDFS[link](predictor / (1 if link == "logit" else 1.6))
        if 0 < y.sum() < len(y) and 0.1 < x.mean() < 0.9:
            return kind, link, pd.DataFrame({"y": y * 1, "x": x, "g": g})


def exact(data: pd.DataFrame, link: str) -> tuple[np.ndarray, np.ndarray]:
    """Means and sds of the intercept, the slope and the sd, on a grid that closes in on them."""
    counts = pd.crosstab(data["g"], 2 * data["x"] + data["y"]).reindex(
        columns=range(4), fill_value=0
    )
    patterns, copies = np.unique(counts.to_numpy(), axis=0, return_counts=True)
    box = np.array([[-25.0, 25.0], [-25.0, 25.0], [0.0, 25.0]])
    for _ in range(12):
        steps = np.ptp(box, axis=1) / 48
        axes = box[:, :1] + steps[:, None] * (np.arange(48) + 0.5)
        at_zero, at_one, sd = np.meshgrid(*axes, indexing="ij")
        slope, x = at_one - at_zero, data["x"]
        logs = -((at_zero + slope * x.mean()) ** 2 + (slope * x.std(ddof=0)) ** 2) / 12.5 - sd
        for k, value in enumerate(axes[2]):
            logs[..., k] += _log_likelihood(patterns, copies, axes[:2], value, link)
        held = np.argwhere(logs > logs.max() - 16)
        cells = np.column_stack([held.min(axis=0) - 1, held.max(axis=0) + 2])
        if (np.ptp(cells, axis=1) > 34).all():
            break
        box = box[:, :1] + steps[:, None] * cells
        box[2, 0] = max(box[2, 0], 0.0)
    weights = np.exp(logs - logs.max()).ravel()
    values = np.array([at_zero.ravel(), slope.ravel(), sd.ravel()])
    mean = values @ weights / weights.sum()
    return mean, np.sqrt((values - mean[:, None]) ** 2 @ weights / weights.sum())


def _log_likelihood(
    patterns: np.ndarray, copies: np.ndarray, axes: np.ndarray, sd: float, link: str
) -> np.ndarray:
    """For each pair of predictors at x = 0 and x = 1, with the levels' effects summed out."""
    step = min(0.4, 1 / np.sqrt(patterns.sum(axis=1).max()) / sd)
    z = np.arange(-7.5, 7.5, step)
    p = CDFS[link](axes[..., None] + sd * z).clip(1e-100, 1 - 1e-16)
    logs = np.stack([np.log1p(-p), np.log(p)], axis=1)
    first, second = np.exp(np.einsum("pxy,xyaz->xpaz", patterns.reshape(-1, 2, 2), logs))
    masses = step * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return np.tensordot(copies, np.log(first * masses @ second.swapaxes(1, 2) + 1e-300), 1)


def outcomes(numbers: Iterable[int], methods: Sequence[str] = METHODS) -> pd.DataFrame:
    """A row for each problem and method."""
    records = []
    for number in numbers:
        kind, link, data = problem(number)
        records += _outcomes(
            number, methods, kind, "y ~ x + (1 | g)", link, data, *exact(data, link)
        )
    return pd.DataFrame(records)


def outcomes_of_counts(numbers: Iterable[int], methods: Sequence[str] = METHODS) -> pd.DataFrame:
    records, kind = [], "few levels, large counts"
    for number in numbers:
        formula, data = few_levels.problem(number)
        records += _outcomes(number, methods, kind, formula, "logit", data, *few_levels.exact(data))
    return pd.DataFrame(records)


def _outcomes(
    number: int,
    methods: Sequence[str],
    kind: str,
    formula: str,
    link: str,
    data: pd.DataFrame,
    *truth: np.ndarray,
) -> list[dict]:
    records, (mean, sd) = [], truth
    for method in methods:
        options = {"link": link, "method": method, "random_state": number}
        model, claims = claims_of(partial(blc.fit, formula, data, **options))
        found = pd.concat([model.summary(), model.group_summary()])
        record = {"number": number, "kind": kind, "link": link, "method": method} | claims
        record["mean_error"] = (np.abs(found["mean"] - mean) / sd).max()
        record["sd_error"] = np.abs(found["sd"] / sd - 1).max()
        records.append(record)
    return records


def main(count: int = PROBLEMS) -> None:
    print_summary(pd.concat([outcomes(range(count)), outcomes_of_counts(range(count // EVERY))]))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
