"""A PyMC model of the user's: its own variables, their values at any points, and its NUTS."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import nutpie
from pymc.model.transform.conditioning import remove_value_transforms

from bayes_linclass._progress import progress_over
from bayes_linclass.numerics.draws import Draws, number_of
from bayes_linclass.numerics.rows import Array
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.twins.arviz_adapter import Axis, container
from bayes_linclass.twins.density import initial_layout, interpreted
from bayes_linclass.twins.evaluation import Evaluator, without_advice, without_c
from bayes_linclass.twins.loading import in_pymc
from bayes_linclass.twins.nuts import wait_for

# It starts from no whitening, so it tunes for longer than on a twin.
TUNE = 1_000


class AnyModel:
    """Its points are those of `layout`: the free variables, unconstrained and end to end."""

    def __init__(self, model: Any, start: Mapping[str, Any] | None = None) -> None:
        self.model, (self.layout, point) = model, initial_layout(model, start)
        self.start = np.concatenate([np.ravel(point[value.name]) for value in model.value_vars])
        self.free = [variable.name for variable in model.free_RVs]
        # A count or a flag need not vary among the draws, and so has no error in sd.
        self.derived = [v.name for v in model.deterministics if v.dtype.startswith("float")]
        self._functions: dict[tuple[str, ...], Callable[..., list[Array]]] = {}

    @cached_property
    def probes(self) -> Draws:
        """Every variable at a few points, which show its shape and which of its entries vary."""
        moves = np.random.default_rng(0).normal(size=(8, len(self.start)))
        return self.at(self.start + moves, [*self.free, *self.derived])

    def axes(self, name: str) -> list[Axis]:
        shape = self.probes[name].shape[1:]
        dims = self.model.named_vars_to_dims.get(name) or (None,) * len(shape)
        labels = [[str(each) for each in self.model.coords.get(dim) or ()] for dim in dims]
        return [Axis(*each) for each in zip(dims, shape, labels, strict=True)]

    def at(self, points: Array, names: Sequence[str]) -> Draws:
        """Point by point, since PyTensor cannot vectorise every graph."""
        if (key := tuple(names)) not in self._functions:
            with without_c():
                outputs = self.model.replace_rvs_by_values([self.model[name] for name in names])
                self._functions[key] = interpreted(self.layout, outputs)
        with np.errstate(all="ignore"):
            found = [
                self._functions[key](each) for each in progress_over(points, "Drawing", "draws")
            ]
        return dict(zip(names, map(np.array, zip(*found, strict=True)), strict=True))

    def outside_support(self, draws: Draws) -> str | None:
        """The first free variable whose prior rules out one of its least or greatest draws."""
        flat = [draws[name].reshape(number_of(draws), -1) for name in self.free]
        ends = {int(end(part)) // part.shape[1] for part in flat for end in (np.argmin, np.argmax)}
        for place in ends:
            with np.errstate(all="ignore"):
                logs = self._log_priors(*(draws[name][place] for name in self.free))
            for name, log in zip(self.free, logs, strict=True):
                if not (log > -np.inf).all():
                    return name
        return None

    def container(self, draws: Draws, n_chains: int, attrs: Mapping[str, Any]) -> Any:
        variables = {}
        for name, values in draws.items():
            chains = values.reshape(n_chains, -1, *values.shape[1:])
            variables[name] = ["chain", "draw", *self._dims(name, values.ndim - 1)], chains
        coords = {dim: list(v) for dim, v in self.model.coords.items() if v is not None}
        data = {
            each.name: (self._dims(each.name, each.ndim), each.get_value())
            for each in self.model.data_vars
        }
        return container({"posterior": variables, "constant_data": data}, coords, attrs)

    def sampler(self, names: Sequence[str], chains: int) -> Callable[[int, int, float], Any]:
        """From a chain's length, a seed and an acceptance rate to ArviZ's container."""
        with in_pymc(), without_advice():
            compiled = nutpie.compile_pymc_model(self.model, var_names=list(names))

        def sample(draws: int, seed: int, target_accept: float) -> Any:
            settings = {"draws": draws, "tune": TUNE, "chains": chains, "seed": seed}
            with borrowed_threads() as threads:
                sampler = nutpie.sample(
                    compiled,
                    **settings,
                    cores=min(threads, chains),
                    target_accept=target_accept,
                    save_warmup=False,
                    progress_bar=False,
                    blocking=False,
                )
                return wait_for(sampler)

        return sample

    def _dims(self, name: str, number: int) -> list[str]:
        dims = self.model.named_vars_to_dims.get(name) or (None,) * number
        return [dim or f"{name}_dim_{k}" for k, dim in enumerate(dims)]

    @cached_property
    def _log_priors(self) -> Callable[..., list[Array]]:
        with without_c():
            plain = remove_value_transforms(self.model)
            variables = [plain[name] for name in self.free]
            values = [plain.rvs_to_values[variable] for variable in variables]
            return Evaluator(values, plain.logp(variables, sum=False), 2 * len(values))
