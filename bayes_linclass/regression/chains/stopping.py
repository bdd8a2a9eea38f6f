"""How long chains run. Errors are brought well inside their limits where that is cheap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bayes_linclass.numerics.draws import R_HAT_LIMIT
from bayes_linclass.regression.chains.mixing import LEAST_ESS, MOST_ERROR

# The errors that are aimed at in a run of up to these seconds. They grow as this power of the time,
# until they reach their limits.
AIMS = {"mean_mcse": 0.0175, "sd_mcse": 0.03, "probability_mcse": 0.003}
CHEAP_SECONDS, GROWTH = 0.5, 0.35
FACTORS = 1.25 ** np.arange(40)


def times_as_long(figures: Mapping[str, Any], seconds: float) -> float:
    """How much longer a run of those seconds should be, as a factor: 1 if it is long enough."""
    leeway = np.maximum(FACTORS * seconds / CHEAP_SECONDS, 1.0) ** GROWTH
    needs = [(figures[n] / np.minimum(aim * leeway, MOST_ERROR[n])) ** 2 for n, aim in AIMS.items()]
    enough = (np.array(needs) <= FACTORS).all(axis=0)
    if "r_hat" in figures:
        enough &= FACTORS * min(figures["ess_bulk"], figures["ess_tail"]) >= LEAST_ESS
        enough &= figures["r_hat"] - 1 <= FACTORS * (R_HAT_LIMIT - 1)
    return float(FACTORS[enough].min(initial=np.inf))
