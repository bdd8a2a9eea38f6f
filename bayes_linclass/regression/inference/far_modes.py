"""Where a smooth's sd may have a second mode.

Rows that swing fast about a gentle curve can be read as noise, with a small sd, or as signal, with
a large one. No search or sampler that starts at one of these would find the other.
"""

from collections.abc import Iterator

import numpy as np

from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.inference.conditional import Node
from bayes_linclass.regression.inference.smooth_evidence import observations
from bayes_linclass.regression.model import Model

# Values of h, up to an sd of 800 times its prior mean.
SCAN = np.arange(-4, 40, 0.25)
# In log density: a valley this deep is seldom crossed. A peak that is foreseen to lie this far
# below the known one may still be higher, because the forecast is from far away.
VALLEY, MARGIN = 3.0, 15.0


def far_starts(model: Model, mode: Node) -> Iterator[tuple[int, float]]:
    """Places in h, each with a value at which the density is foreseen to peak again."""
    if model.smooths is None or model.is_large:
        return
    for j, smooth, information, pull in observations(model, mode.gaussian, model.hyper(mode.h)):
        squares = smooth.hyper(SCAN[:, None]) ** 2
        gains = pull**2 * squares / (1 + squares * information) - np.log1p(squares * information)
        logs, here = (gains.sum(axis=1) - SCAN**2) / 2, np.abs(SCAN - mode.h[j]).argmin()
        for side in (np.arange(here, len(SCAN)), np.arange(here, -1, -1)):
            if (step := _beyond_a_valley(logs[side])) is not None:
                yield j, float(SCAN[side[step]])


def _beyond_a_valley(logs: Array) -> int | None:
    """The highest point that the first cannot reach without going down and up again."""
    floor = np.minimum.accumulate(logs)
    is_beyond = (floor < logs[0] - VALLEY) & (logs > floor + VALLEY / 3) & (logs > logs[0] - MARGIN)
    return int(np.where(is_beyond, logs, -np.inf).argmax()) if is_beyond.any() else None
