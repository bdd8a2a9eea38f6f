"""Which figures of a PyMC model of the user's are compared, and draws of those."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from bayes_linclass import _limits
from bayes_linclass.checks.candidates import Parameters
from bayes_linclass.checks.reference import Reference, longer_runs
from bayes_linclass.data.schema import unique_names
from bayes_linclass.fits.given import OTHER_SCALE, chains_of, run_of
from bayes_linclass.fits.sampling import Run
from bayes_linclass.numerics.draws import Draws
from bayes_linclass.numerics.rows import Array

if TYPE_CHECKING:
    from bayes_linclass.twins.any_model import AnyModel

# A deterministic variable with more entries is most likely one with a value for each row.
MOST_DERIVED = 200


def usual_variables(model: "AnyModel") -> list[str]:
    """The free variables, and the deterministic ones that are not large."""
    most = max(MOST_DERIVED, len(model.start))
    return model.free + [name for name in model.derived if model.probes[name][0].size <= most]


@dataclass(frozen=True, eq=False)
class ModelVariables:
    """Entries that are constant, as on a correlation matrix's diagonal, are left out."""

    model: "AnyModel"
    variables: Sequence[str]

    @cached_property
    def parameters(self) -> Parameters:
        names = []
        for name in self.variables:
            axes = [axis.labels or map(str, range(axis.length)) for axis in self.model.axes(name)]
            names += [f"{name}[{', '.join(at)}]" if at else name for at in product(*axes)]
        names = unique_names(
            [name for name, varies in zip(names, self._varies, strict=True) if varies]
        )
        if not names:
            raise ValueError(
                "Those variables are constant. Name some that the posterior leaves open."
            )
        return Parameters(names, len(names))

    def flatten(self, draws: Draws) -> Array:
        return self._side_by_side(draws)[:, self._varies]

    def given(self, container: Any) -> Run:
        run = self._read(container)
        if set(self.model.free) <= set(run.draws) and (
            name := self.model.outside_support(run.draws)
        ):
            raise ValueError(
                f"The draws of {name!r} hold values that its prior rules out. {OTHER_SCALE}"
            )
        return run

    def references(self, seed: int, draws: int | None, chains: int) -> Iterator[Reference]:
        cells = chains * len(self._varies)
        cure = "Name fewer variables, or ask for fewer draws."
        _limits.require((draws or 1_000) * cells, _limits.CELLS, "numbers in the draws", cure)
        sample = self.model.sampler(self.variables, chains)
        return longer_runs(lambda *settings: self._read(sample(*settings)), seed, draws, cells)

    def _read(self, container: Any) -> Run:
        axes = {name: self.model.axes(name) for name in self.variables}
        return run_of(container, chains_of(container, axes), self.flatten)

    def _side_by_side(self, draws: Draws) -> Array:
        return np.hstack([draws[name].reshape(len(draws[name]), -1) for name in self.variables])

    @cached_property
    def _varies(self) -> Array:
        values = self._side_by_side(self.model.probes)
        return ~np.isclose(values, values[0], rtol=1e-12, atol=0).all(axis=0)
