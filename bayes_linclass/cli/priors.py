"""The priors that the command line's flags describe."""

from argparse import Namespace
from functools import partial
from typing import Any

from bayes_linclass.regression.priors.gaussian import GaussianPrior
from bayes_linclass.regression.priors.groups import GroupPrior
from bayes_linclass.regression.priors.shrinkage import HorseshoePrior, RidgePrior, StudentTPrior

PRIORS: dict[str, Any] = {
    "gaussian": GaussianPrior,
    "ridge": RidgePrior,
    "student-t": StudentTPrior,
    "cauchy": partial(StudentTPrior, df=1),
    "horseshoe": HorseshoePrior,
}
# Each flag's name after --prior-, the priors that take it, and what it is.
PRIOR_OPTIONS = {
    "sd": (["gaussian"], "the sd of each raw coefficient, the intercept too"),
    "df": (["student-t"], "the degrees of freedom (default: 7)"),
    "scale": (["student-t", "cauchy"], "the scale, per sd of a column (default: 2.5)"),
    "expected": (["horseshoe"], "a guess at the number of large slopes (default: 5)"),
}


def stated_priors(options: Namespace, allowed: bool) -> dict[str, Any]:
    """The estimator's arguments. `allowed` says whether it has them."""
    own, of_groups = _given(options, "prior", *PRIOR_OPTIONS), _given(options, "group", "sd", "lkj")
    if options.exempt and options.prior in (None, "gaussian"):
        raise ValueError(
            "--exempt needs a shrinkage prior, such as --prior ridge. Add one, or leave it out."
        )
    for name in own:
        if options.prior not in (priors := PRIOR_OPTIONS[name][0]):
            raise ValueError(
                f"--prior-{name} needs --prior {' or '.join(priors)}. Add that, or leave it out."
            )
    flags = ["prior"] * bool(options.prior) + [f"group-{name}" for name in sorted(of_groups)]
    if flags and not allowed:
        raise ValueError(f"--{flags[0]} needs a Bayesian logistic model. Leave it out.")
    exempt = {"exempt": options.exempt} if options.exempt else {}
    params = {"prior": PRIORS[options.prior](**own, **exempt)} if options.prior else {}
    return params | ({"group_prior": GroupPrior(**of_groups)} if of_groups else {})


def _given(options: Namespace, prefix: str, *names: str) -> dict[str, float]:
    values = {name: getattr(options, f"{prefix}_{name}") for name in names}
    return {name: value for name, value in values.items() if value is not None}
