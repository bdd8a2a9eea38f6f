"""Which of a posterior's stored draws make up the chains that ArviZ is given."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bayes_linclass._warnings import DataWarning, warn
from bayes_linclass.fits.bayesian import CHAIN_LENGTH
from bayes_linclass.numerics.draws import effective_size, repeats_together
from bayes_linclass.numerics.rows import Array

# Fewer draws than this say nothing of the sampler, so they are better spread over the whole run.
SHORTEST_STRETCH = 200


class Statistic(NamedTuple):
    """What a sampler recorded of each stored draw, under ArviZ's name."""

    name: str
    values: Array


@dataclass(frozen=True, eq=False)
class Trace:
    """`places` says where each stored draw stood in its run, with the chains end to end."""

    places: Array
    statistics: tuple[Statistic, ...]


class Choice(NamedTuple):
    """Positions among the stored draws, with the chains end to end, and their effective size."""

    positions: Array
    ess: float
    is_thinned: bool = False

    def statistics(self, trace: Trace | None) -> dict[str, Array]:
        # Thinned, the energy's steps would look larger than the sampler's were.
        kept = () if trace is None else trace.statistics
        return {n: v[self.positions] for n, v in kept if not (self.is_thinned and n == "energy")}

    def figures(self, diagnostics: dict[str, Any]) -> dict[str, float]:
        own = {
            name: diagnostics[name] for name in ("divergences", "pareto_k") if name in diagnostics
        }
        return {"ess": float(self.ess)} | own


def as_they_ran(
    places: Array, ess: float, length: int | None, n_chains: int, rng: np.random.Generator
) -> Choice:
    """The run is cut into `n_chains` parts, and each gives a stretch of consecutive draws."""
    held = len(places) // n_chains
    if not held:
        raise ValueError(f"The fit holds {len(places):,} draws, so ask for fewer chains.")
    parts = np.argsort(places)[: held * n_chains].reshape(n_chains, held)
    length = length or min(held, CHAIN_LENGTH)
    if length < min(held, SHORTEST_STRETCH):
        spread = rng.integers(held // length) + np.arange(length) * (held // length)
        return Choice(parts[:, spread].ravel(), min(ess, length * n_chains), is_thinned=True)
    if length <= held:
        first = rng.integers(held - length + 1)
        return Choice(parts[:, first : first + length].ravel(), ess * length / held)
    warn(
        f"The fit holds {held:,} draws for each chain, so they are repeated. That adds no "
        "precision, and spoils the energy plot and the count of divergences. Leave out draws=.",
        DataWarning,
    )
    return Choice(parts[:, np.arange(length) * held // length].ravel(), ess)


def resampled_anew(theta: Array, ess: float, size: int, rng: np.random.Generator) -> Choice:
    """Of draws that were resampled by weight, and so hold repeats already."""
    positions = np.resize(rng.permutation(len(theta)), size)
    # Repeats agree but for rounding, since their moments were corrected.
    labels = theta[positions, -1].astype(np.float32)
    return Choice(positions[repeats_together(labels, rng)], min(ess, effective_size(labels)))


def chosen(
    theta: Array,
    trace: Trace | None,
    diagnostics: dict[str, Any],
    length: int | None,
    n_chains: int,
    rng: np.random.Generator,
) -> Choice:
    """With very many levels, `theta` has only the first of the draws that `trace` speaks of."""
    ess = min(diagnostics.get("ess_bulk", diagnostics.get("ess", np.inf)), len(theta))
    if trace is None:
        return resampled_anew(theta, ess, n_chains * (length or CHAIN_LENGTH), rng)
    return as_they_ran(trace.places[: len(theta)], ess, length, n_chains, rng)
