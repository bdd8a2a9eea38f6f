"""Models of the same rows, ranked by leave-one-out and, where it is fair, by the evidence."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from bayes_linclass.data.design import Design
from bayes_linclass.fits.bayesian import BayesianFit
from bayes_linclass.numerics.rows import Array
from bayes_linclass.workflow.prediction.loo import LeaveOneOut, leave_one_out


def ranking(models: Mapping[Hashable, tuple[BayesianFit, Design]]) -> pd.DataFrame:
    names, designs = list(models), [design for _, design in models.values()]
    results = [leave_one_out(*pair) for pair in models.values()]
    for name, result, design in zip(names[1:], results[1:], designs[1:], strict=True):
        both_indexed = design.source is not None and designs[0].source is not None
        difference = _difference(results[0], result, both_indexed)
        if difference:
            raise ValueError(
                f"{names[0]!r} and {name!r} were fitted to different rows: {difference}. Fit every "
                "model to the same rows, in the same order; drop incomplete rows beforehand."
            )
    best, weights = max(results, key=lambda result: result.elpd), results[0]._scores.weights
    gaps = [best._scores.total_and_error(r.pointwise - best.pointwise) for r in results]
    fits = [fit.with_evidence(design) for fit, design in models.values()]
    table = pd.DataFrame(
        {
            "elpd": [result.elpd for result in results],
            "se": [result.se for result in results],
            "elpd_diff": [gap for gap, _ in gaps],
            "se_diff": [error for _, error in gaps],
            "weight": stacking_weights(np.array([r.pointwise for r in results]), weights),
            "flagged": [int(result.flagged.sum()) for result in results],
            "evidence_of": _evidence_groups(list(models.values())),
            "log_evidence": [fit.log_evidence if fit.has_evidence else np.nan for fit in fits],
        },
        index=pd.Index(names, name="model", tupleize_cols=False),
    )
    groups = table.groupby("evidence_of")["log_evidence"]
    table["log_bayes_factor"] = table["log_evidence"] - groups.transform("max")
    table.loc[groups.transform("size") < 2, ["log_evidence", "log_bayes_factor"]] = np.nan
    return table.sort_values("elpd", ascending=False)


def stacking_weights(pointwise: Array, weights: Array) -> Array:
    """The mixture of (models, n) log probabilities that predicts best (Yao et al., 2018)."""
    chances, share = np.exp(pointwise - pointwise.max(axis=0)), weights / weights.sum()

    def loss(mixture: Array) -> tuple[float, Array]:
        mixed = np.maximum(mixture @ chances, 1e-300)
        return -share @ np.log(mixed), -chances @ (share / mixed)

    size = len(chances)
    best = minimize(
        loss,
        np.full(size, 1 / size),
        jac=True,
        method="SLSQP",
        bounds=[(1e-12, 1)] * size,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1, "jac": np.ones_like},
        options={"ftol": 1e-14, "maxiter": 500},
    ).x
    return best.round(9) / best.round(9).sum()


def _difference(first: LeaveOneOut, second: LeaveOneOut, both_indexed: bool) -> str | None:
    ours, theirs = first._scores.target, second._scores.target
    if len(ours) != len(theirs):
        return f"{len(ours):,} against {len(theirs):,}"
    # The same outcome may be spelled 0/1 in one model and no/yes in another, or be counted.
    if ours.ndim == theirs.ndim == 1:
        pairs = np.unique(ours * 256 + theirs)
        if not len(pairs) == len(first._schema.classes) == len(second._schema.classes):
            return "their labels differ"
    else:
        ours, theirs = (t if t.ndim == 2 else t[:, None] == [0, 1] for t in (ours, theirs))
        if not any(np.array_equal(ours, each) for each in (theirs, theirs[:, ::-1])):
            return "their counts differ"
    if not np.allclose(first._scores.weights, second._scores.weights, 1e-12, 0):
        return "their weights differ"
    if not np.array_equal(*(pd.factorize(each._scores.units)[0] for each in (first, second))):
        return "their clusters differ"
    if both_indexed and not first.index.equals(second.index):
        return "their index differs"
    return None


def _evidence_groups(models: list[tuple[BayesianFit, Design]]) -> list[str]:
    """A generative evidence is a density of the features too, so they must be the very same."""
    kinds: list[object] = []
    groups = []
    for fit, design in models:
        if fit.refusal("evidence"):
            groups.append("no meaning in a survey" if fit.schema.survey else "none: imputed")
            continue
        if not fit.generative:
            groups.append("labels")
            continue
        moments = sorted(f"{m:.8g} {s:.8g}" for m, s in zip(design.mean, design.sd, strict=True))
        kind = (type(fit), moments or sorted(design.schema.encoder.columns))
        kinds += [kind] * (kind not in kinds)
        number = kinds.index(kind)
        groups.append("labels and features" + (f" ({number + 1})" if number else ""))
    return groups
