"""python -m benchmarks.coverage [REPEATS] [SEED] [WORD]: how often `performance()` is right.

The truth is how the fitted model itself does on many new rows. Where groups are left out, those
are rows of new groups. WORD keeps the tables whose name has it.
"""

import sys
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn import metrics

import bayes_linclass as blc
from bayes_linclass.workflow.prediction.recalibration import (
    calibration_intercept,
    calibration_slope,
)

SLOPES = (1.0, -0.7, 0.4, 0.0)
NEW_ROWS = 40_000


class Kind(NamedTuple):
    """Groups of `size` rows share an effect of that `sd`. With `trials`, each row has its own."""

    rows: int
    intercept: float
    slopes: tuple[float, ...]
    indicators: bool = False
    size: int = 1
    sd: float = 0.0
    # Whether the last column belongs to the group.
    shared: bool = False
    trials: int = 1
    term: str = ""


def groups(
    count: int, size: int, sd: float, slopes: tuple[float, ...], shared: bool = False
) -> Kind:
    return Kind(count * size, -0.3, slopes, size=size, sd=sd, shared=shared, term="(1 | g)")


TABLES = {
    "100 rows": Kind(100, 0.0, SLOPES),
    "500 rows": Kind(500, 0.0, SLOPES),
    "1,000 rows, 7% events": Kind(1_000, -3.2, SLOPES),
    "500 rows, indicators only": Kind(500, -0.5, SLOPES, True),
    "600 rows, two indicators, one of no effect": Kind(600, -1.0, (0.8, 0.0), True),
    "200 rows, one column of noise": Kind(200, 0.0, (0.0,)),
    "200 rows, three indicators of noise": Kind(200, -0.5, (0.0,) * 3, True),
    "300 rows, a weak signal": Kind(300, -0.5, (0.25, 0.0)),
    "30 groups of 15, sd 1.5, noise": groups(30, 15, 1.5, (0.0,))._replace(intercept=0.0),
    "30 groups of 15, sd 1.5, signal": groups(30, 15, 1.5, (1.0, -0.5)),
    "30 groups of 15, sd 0.3, weak signal": groups(30, 15, 0.3, (0.3, 0.0)),
    "8 groups of 40, sd 1, noise": groups(8, 40, 1.0, (0.0,)),
    "8 groups of 40, sd 1, signal": groups(8, 40, 1.0, (1.0, -0.5)),
    "100 groups of 4, sd 2, signal": groups(100, 4, 2.0, (1.0, -0.5)),
    "20 groups of 15, sd 1, a group's column of noise": groups(20, 15, 1.0, (0.0,), True),
    "20 groups of 15, sd 1, a group's column with signal": groups(20, 15, 1.0, (0.5, 0.8), True),
    "30 counts of 200, sd 0.7, eight columns of noise": Kind(
        30, 0.0, (0.0,) * 8, sd=0.7, trials=200
    ),
    "30 counts of 200, sd 0.7, signal": Kind(30, -0.5, (0.8, 0.0), sd=0.7, trials=200),
    "30 counts of 50, sd 0.7, noise, an effect for each row": Kind(
        30, -0.5, (0.0,), sd=0.7, trials=50, term="(1 | g)"
    ),
    "60 counts of 10, sd 0, signal": Kind(60, -0.5, (0.8, 0.0), trials=10),
}


def table(rng: np.random.Generator, kind: Kind) -> pd.DataFrame:
    """With each row's true `chance`."""
    group = np.arange(kind.rows) // kind.size
    X = rng.standard_normal((kind.rows, len(kind.slopes)))
    X = (X > 0).astype(float) if kind.indicators else X
    if kind.shared:
        X[:, -1] = X[group, -1]
    chance = expit(kind.intercept + X @ kind.slopes + rng.normal(0, kind.sd, kind.rows)[group])
    data = pd.DataFrame(X).add_prefix("x")
    return data.assign(g=group, chance=chance, y=rng.binomial(kind.trials, chance))


def truth_of(model: blc.BayesianLogisticRegression, rng: np.random.Generator, kind: Kind) -> list:
    new = table(rng, kind._replace(rows=NEW_ROWS, size=1))
    p, chance = model.predict_proba(new, new_groups=bool(kind.term)), new["chance"].to_numpy()
    # Each new row counts as both outcomes, by their chances, which leaves less noise.
    both = np.repeat([0, 1], NEW_ROWS), np.tile(p[:, 1], 2)
    logs, tallies = np.log(p.T), np.stack([1 - chance, chance])
    scores = metrics.roc_auc_score, metrics.log_loss, metrics.brier_score_loss
    truth = [score(*both, sample_weight=tallies.ravel()) for score in scores]
    truth.append(calibration_slope(logs, tallies).estimate)
    return [*truth, calibration_intercept(logs[1] - logs[0], *tallies[::-1]).estimate]


def trial(rng: np.random.Generator, kind: Kind) -> pd.Series:
    data, label = table(rng, kind), "y" if kind.trials == 1 else f"p(y, {kind.trials})"
    terms = " + ".join(filter(None, [*data.filter(like="x"), kind.term]))
    model = blc.fit(f"{label} ~ {terms}", data, method="ep")
    found, truth = model.performance("g" if kind.size > 1 else None), truth_of(model, rng, kind)
    held = (found["lower"] <= truth) & (found["upper"] >= truth)
    areas = {"mean AUC": found.loc["auc", "estimate"], "true AUC": truth[0]}
    return pd.concat([held.astype(float), pd.Series(areas)])


def main(repeats: str = "200", seed: str = "2", word: str = "") -> None:
    warnings.simplefilter("ignore", blc.ApproximationWarning)
    shares = {}
    for number, (name, kind) in enumerate(TABLES.items()):
        if word in name:
            rng = np.random.default_rng([int(seed), number])
            shares[name] = pd.DataFrame([trial(rng, kind) for _ in range(int(repeats))]).mean()
    print(pd.DataFrame(shares).T.to_markdown(floatfmt=["", *[".0%"] * 5, ".3f", ".3f"]))


if __name__ == "__main__":
    main(*sys.argv[1:])
