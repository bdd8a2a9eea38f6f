"""Estimators to files and back. The names here, and their records' fields, are the file format."""

import os
from typing import Any

import numpy as np

from bayes_linclass.data.design import Design
from bayes_linclass.data.formula import Formula
from bayes_linclass.data.formula_encoder import FormulaEncoder
from bayes_linclass.data.matrices import MatrixEncoder
from bayes_linclass.data.schema import Schema
from bayes_linclass.data.states import StateEncoder
from bayes_linclass.estimators.base import Classifier
from bayes_linclass.estimators.bayesian_logistic import BayesianLogisticRegression
from bayes_linclass.estimators.fisher import FisherDiscriminant, FisherFit
from bayes_linclass.estimators.gaussian import GaussianClassifier
from bayes_linclass.estimators.least_squares import LeastSquaresClassifier, LeastSquaresFit
from bayes_linclass.estimators.logistic import LogisticFit, LogisticRegression
from bayes_linclass.estimators.naive_bayes import NaiveBayes
from bayes_linclass.estimators.perceptron import Perceptron, PerceptronRecord
from bayes_linclass.estimators.saved_shapes import require_shapes
from bayes_linclass.generative.dirichlet import Dirichlets
from bayes_linclass.generative.gaussian import GaussianInference
from bayes_linclass.generative.naive_bayes import NaiveBayesInference
from bayes_linclass.numerics.class_moments import ClassMoments
from bayes_linclass.numerics.rows import Rows
from bayes_linclass.numerics.standardise import Standardiser
from bayes_linclass.regression.fit import LogisticInference
from bayes_linclass.regression.laplace_error import LaplaceError
from bayes_linclass.regression.posterior import Posterior
from bayes_linclass.regression.priors.gaussian import Prior
from bayes_linclass.regression.priors.stated import GaussianPrior
from bayes_linclass.storage import archive
from bayes_linclass.storage.soundness import require_sound

ESTIMATORS: dict[str, tuple[type[Classifier], type]] = {
    "BayesianLogisticRegression": (BayesianLogisticRegression, LogisticInference),
    "FisherDiscriminant": (FisherDiscriminant, FisherFit),
    "GaussianClassifier": (GaussianClassifier, GaussianInference),
    "LeastSquaresClassifier": (LeastSquaresClassifier, LeastSquaresFit),
    "LogisticRegression": (LogisticRegression, LogisticFit),
    "NaiveBayes": (NaiveBayes, NaiveBayesInference),
    "Perceptron": (Perceptron, PerceptronRecord),
}
RECORDS: dict[str, type] = {name: record for name, (_, record) in ESTIMATORS.items()} | {
    "class_moments": ClassMoments,
    "design": Design,
    "dirichlets": Dirichlets,
    "formula": Formula,
    "formula_encoder": FormulaEncoder,
    "gaussian_prior": GaussianPrior,
    "laplace_error": LaplaceError,
    "matrix_encoder": MatrixEncoder,
    "posterior": Posterior,
    "prior": Prior,
    "rows": Rows,
    "schema": Schema,
    "standardiser": Standardiser,
    "state_encoder": StateEncoder,
}


def save(model: Classifier, path: str | os.PathLike[str], include_data: bool) -> None:
    name = type(model).__name__
    if ESTIMATORS.get(name, (None,))[0] is not type(model):
        raise TypeError(f"{name} is not one of this package's estimators. Use pickle for it.")
    model._schema.require_saveable()
    fit, design = model._to_save(include_data)
    params = model.get_params()
    if isinstance(params.get("random_state"), np.random.Generator | np.random.RandomState):
        params["random_state"] = getattr(fit, "seed", None)
    archive.write(path, {"estimator": name, "params": params, "fit": fit, "data": design}, RECORDS)


def load(path: str | os.PathLike[str]) -> Any:
    content = archive.read(path, RECORDS)
    try:
        kind, record = ESTIMATORS[content["estimator"]]
        fit, design = content["fit"], content["data"]
        if not (isinstance(fit, record) and isinstance(design, Design | None)):
            raise TypeError("it holds the wrong kind of record")
        for owner in filter(None, (content["fit"], design)):
            require_sound(owner)
            require_shapes(owner, content["fit"].schema)
            owner.schema.require_saveable()
        model = kind(**content["params"])
        model._restore(fit, design)
        _require_whole(model)
    except Exception as error:
        raise archive.damaged(path, error) from None
    return model


def _require_whole(model: Classifier) -> None:
    """A record whose parts do not fit together should fail here, and not at a prediction."""
    # An unfinished partial fit by maximum likelihood rightly has nothing to show yet.
    if getattr(model._fit, "method", None) != "ml":
        with np.errstate(all="ignore"):
            model._card()
