"""python -m benchmarks.smooth_coverage [RUNS]: how often 95% intervals hold Gu and Wahba's curves.

Each run fits four smooths by default. A curve is measured from 0.5, at 20 values. The rows'
probabilities are counted too, and the smooths whose k is called too small.
"""

import sys
import warnings

import numpy as np
from scipy.special import expit

import bayes_linclass as blc
from benchmarks.smooths import SHRINKAGE, gu_and_wahba, simulated

VALUES, REFERENCE = (np.arange(20) + 0.5) / 20, 0.5
FORMULA = "y ~ s(x0) + s(x1) + s(x2) + s(x3)"


def one_run(n_rows: int, rng: np.random.Generator) -> list[float]:
    """The share held of each curve and of the rows; whether it is good; and the share flagged."""
    table = simulated(n_rows, rng)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model = blc.fit(FORMULA, table, random_state=rng)
        curves = [model.curve(f"x{j}", VALUES, reference=REFERENCE) for j in range(4)]
    truth = SHRINKAGE * gu_and_wahba(np.tile(np.append(VALUES, REFERENCE), (4, 1)).T)
    pairs = zip(curves, (truth[:-1] - truth[-1]).T, strict=True)
    held = [((curve["lower"] <= true) & (true <= curve["upper"])).mean() for curve, true in pairs]
    ends = model.predict_table(rows := table[:200])
    held.append(expit(rows["truth"]).between(ends["lower_1"], ends["upper_1"]).mean())
    is_good = model.diagnostics_.get("confirmed", True)
    return [*held, is_good, model.smooth_summary()["k_too_small"].mean()]


def main() -> None:
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 200
    print("| rows | curves | sine | exponential | bumps | flat | probabilities | good | small k |")
    print("|---" * 9 + "|")
    for n_rows in (200, 400, 2_000):
        rng = np.random.default_rng(n_rows)
        found = np.array([one_run(n_rows, rng) for _ in range(runs)])
        overall = found[:, :4].mean(axis=1)
        first = f"{overall.mean():.1%} ± {overall.std() / np.sqrt(runs):.1%}"
        others = " | ".join(f"{share:.1%}" for share in found.mean(axis=0))
        print(f"| {n_rows:,} | {first} | {others} |", flush=True)


if __name__ == "__main__":
    main()
