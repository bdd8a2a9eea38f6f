from functools import cache

import numpy as np
import pandas as pd

import bayes_linclass as blc

GRADES = ["low", "mid", "high"]


def simulated(n=300, seed=0):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"x": rng.gamma(4, 1, n), "z": rng.standard_normal(n)})
    rows["hour"], rows["sex"] = rng.integers(0, 24, n), rng.choice(["f", "m"], n)
    rows["site"], rows["arm"] = rng.integers(0, 8, n), rng.choice(list("abc"), n)
    curve = np.where(rows["sex"] == "f", 1.2, 0.3) * np.sin(rows["x"])
    latent = (
        curve + 0.7 * np.cos(rows["hour"] * np.pi / 12) + 0.5 * rows["z"] + rng.logistic(size=n)
    )
    return rows.assign(y=1 * (latent > 0), grade=np.array(GRADES)[np.digitize(latent, [-0.8, 0.8])])


@cache
def fitted(formula, method="ep", **options):
    """No test may change it."""
    return blc.fit(formula, simulated(), method=method, random_state=0, **options)
