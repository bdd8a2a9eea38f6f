"""The fields of a regression: one layout, whatever its terms and its method."""

from typing import Any

import numpy as np

from bayes_linclass.data.schema import Schema
from bayes_linclass.methods.ladder import METHODS
from bayes_linclass.numerics.rows import Array
from bayes_linclass.regression.algebra.blocked import BlockedPrecision
from bayes_linclass.regression.algebra.columns import Columns
from bayes_linclass.regression.algebra.gaussian_posterior import GaussianPosterior
from bayes_linclass.regression.fit import RegressionFit
from bayes_linclass.regression.held_draws import Statistic, Trace
from bayes_linclass.regression.inference.laplace_error import LaplaceError
from bayes_linclass.regression.likelihoods import LINKS
from bayes_linclass.regression.many_draws import ManyDraws
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.posterior import Mixture, Sample
from bayes_linclass.regression.predictive import PREDICTIVES, THINNED
from bayes_linclass.regression.smoothness import Smoothness
from bayes_linclass.storage.fields import (
    POSITIVE,
    TINY,
    Choice,
    Field,
    Kinds,
    Known,
    Numbers,
    Part,
    Several,
)
from bayes_linclass.storage.model_layout import (
    DENSE,
    MODEL,
    PREDICTORS,
    STANDARDISED,
    VECTOR,
    require_columns,
)
from bayes_linclass.storage.study_layout import POOLING, require_imputer_to_match
from bayes_linclass.storage.values import Section
from bayes_linclass.studies.fit import study_fit
from bayes_linclass.wide.fit import wide_fit
from bayes_linclass.wide.reduction import reduced_schema
from bayes_linclass.wide.row_space import RowSpace


def _gaussian(columns: Columns, **fields: Any) -> GaussianPosterior:
    return GaussianPosterior(columns, **fields)


def _node(model: Model, location: Array, precision: Any) -> GaussianPosterior:
    if (precision.kind == "blocked") != (model.groups is not None):
        raise ValueError("its precision does not match the model's groups")
    if model.groups is not None and not (precision.cholesky.diagonal() > 0).all():
        raise ValueError("its precision is singular")
    return GaussianPosterior(model.predictors, location, precision)


def _mixture(model: Model, **fields: Any) -> Mixture:
    weights, owners = fields["weights"], fields["owners"]
    counted = owners.dtype.kind == "i" and len(owners) > 0 and owners.max() < len(weights)
    if not (counted and len(fields["nodes"]) == len(weights) and abs(weights.sum() - 1) < 1e-9):
        raise ValueError("its nodes do not match one another")
    _require_possible(model, np.vstack([fields["hyper"], fields["at_nodes"]]))
    return Mixture(model.layout, **fields)


def _sample(model: Model, **fields: Any) -> Sample:
    if not 0 < len(fields["theta"]) <= len(fields["draws"]):
        raise ValueError("its draws do not match one another")
    _require_possible(model, fields["hyper"])
    return Sample(model.layout, robust=model.lacks_moments, **fields)


def _many_draws(model: Model, theta: Array, hyper: Array) -> ManyDraws:
    if model.groups is not None or not len(theta):
        raise ValueError("its draws do not match its terms")
    _require_possible(model, hyper)
    return ManyDraws(model.layout, theta, hyper)


def _require_possible(model: Model, hyper: Array) -> None:
    sds, correlations, scales = np.split(hyper, [model.layout.n_sds, model.layout.n_variation], 1)
    if (sds < 0).any() or (scales <= 0).any() or (np.abs(correlations) > 1 + 1e-9).any():
        raise ValueError("it holds an impossible sd or correlation")


BLOCKED = Part(
    BlockedPrecision,
    {"root": Numbers("level", "of_a_level", "of_a_level"), "regression": Numbers("own", "rest")}
    | {"cholesky": Numbers("rest", "rest")},
)
NODE = {"location": Numbers("theta"), "spread": ("precision", Kinds(DENSE | {"blocked": BLOCKED}))}
MOMENTS = {"location": VECTOR, "spread": ("precision", Kinds(DENSE))}
HYPER = {"hyper": Numbers("draw", "hyper")}
MIXTURE = {"weights": Numbers("node", least=0), "nodes": Several(Part(_node, NODE, ["model"]))}
MIXTURE |= {"at_nodes": Numbers("node", "hyper"), "owners": Numbers("draw", least=0)}
DRAWS = {"moments": Part(_gaussian, MOMENTS, ["columns"]), "draws": Numbers("draw", "coefficient")}
DRAWS |= {"theta": Numbers("whole_draw", "theta")}
POSTERIORS = Kinds(
    {
        "mixture": Part(_mixture, MIXTURE | HYPER, ["model"]),
        "draws": Part(_sample, DRAWS | HYPER, ["model"]),
        "many_draws": Part(_many_draws, {"theta": Numbers("draw", "theta")} | HYPER, ["model"]),
    }
)
STATISTIC = Part(Statistic, {"name": str, "values": Numbers("draw")})
TRACE = Part(Trace, {"places": Numbers("draw", least=0), "statistics": Several(STATISTIC)})
ERRORS = dict.fromkeys(["shift", "mean_error", "sd_error"], Numbers("parameter", finite=False))
ERROR = Part(LaplaceError, ERRORS | {"gap_error": Field(float).or_absent()})
SMOOTHNESS = Part(Smoothness, dict.fromkeys(["edf", "misfit"], Numbers("smooth", least=0)))
LINK = {"link": Choice(LINKS.keys())}
NARROW = Part(
    RegressionFit,
    LINK
    | {
        "terms": ("model", MODEL),
        "prior": {"description": ("prior_text", str), "prior_scale": POSITIVE},
        "method": {
            "name": ("method", Choice(METHODS)),
            "predictive": Choice((*PREDICTIVES, THINNED)),
        }
        | {"seed": int, "max_iter": int, "batches": int, "centring": Numbers("centred", least=0)},
        "posterior": POSTERIORS,
        "trace": TRACE.or_absent(),
        "smoothness": SMOOTHNESS.or_absent(),
        "diagnostics": {
            "log_evidence": ("evidence", Field(float).or_none()),
            "n_iter": int,
            "remarks": list[str],
        }
        | {"figures": ("diagnostics", dict[str, Any]), "tried": ("trail", list[str])}
        | {"laplace_error": ("error", ERROR.or_none())},
    },
    ["schema"],
)
SPACE = STANDARDISED | {
    "sds": Numbers("every_column", least=TINY),
    "exempt": Numbers("exempt", least=0),
}
SPACE |= {"scaled": Numbers("spanning", "every_column"), "basis": Numbers("spanning", "direction")}
WIDE = Part(dict, {"space": Part(RowSpace, SPACE), "variances": Numbers("node", "raw", least=0)})


class BayesianRegression(Field):
    """That of a wide table is the one in its rows' space, with a section `wide` that says which."""

    def __init__(self) -> None:
        pass

    def write(self, value: RegressionFit) -> Section:
        wide = {"wide": WIDE.write(value.coefficients)} if value.inner is not value else {}
        pooling = getattr(value, "pooling", None)
        pooled = {} if pooling is None else {"pooling": POOLING.write(pooling)}
        return Section(NARROW.write(value.inner), **wide, **pooled)

    def read(self, name: str, value: Any, known: Known) -> RegressionFit:
        schema: Schema = known["schema"]
        own = known | {"raw": len(schema.coefficient_names)}
        require_imputer_to_match(schema)
        if isinstance(value, dict) and (schema.survey or schema.gaps):
            pooling = POOLING.read("pooling", value.get("pooling"), own) if schema.gaps else None
            rest = {k: v for k, v in value.items() if k != "pooling" or not pooling}
            fit = NARROW.read(name, rest, known)
            return study_fit(fit, fit.posterior, pooling)
        if not (isinstance(value, dict) and "wide" in value):
            return NARROW.read(name, value, known)
        space, variances = WIDE.read("wide", value["wide"], own).values()
        require_columns(space.exempt, space.standardiser)
        if schema.groups or not len(space.exempt) < space.rank <= own["spanning"]:
            raise ValueError("'basis' does not match the model's rows")
        inner = {"schema": reduced_schema(schema, space.rank), "given": space.rank}
        fit = NARROW.read(name, {k: v for k, v in value.items() if k != "wide"}, inner)
        if len(variances) != len(fit.posterior.gaussians.nodes):
            raise ValueError("'variances' does not match the model's posterior")
        return wide_fit(schema, space, fit, variances)


MAXIMUM_LIKELIHOOD = LINK | {
    "predictors": PREDICTORS,
    "estimate": Part(_gaussian, MOMENTS, ["columns"]),
    "diagnostics": {"log_likelihood": float, "rank": int, "converged": bool, "n_iter": int}
    | {"unidentified": VECTOR, "problems": list[str]}
    | {"path": Numbers("step", "coefficient").or_none()}
    | {"losses": Numbers("step", finite=False).or_none()},
}
