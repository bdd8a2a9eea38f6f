"""Every kind of model. A new one joins all of the contracts by a line in `KINDS`."""

import re
import warnings
from functools import cached_property

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone

import bayes_linclass as blc

# Sorting moves every class, and is not its own inverse, so that a wrong permutation shows.
ORDER = ["none", "mild", "severe", "fatal"]
# With over 300 columns and fewer rows, a table is wide.
NOISE = [f"v{k}" for k in range(300)]
WIDE_ROWS = 40


def simulated(n=80, seed=0):
    """Rows 10 to 19 come again at the end, so that weights can stand for them."""
    rng = np.random.default_rng(seed)
    x, z = rng.standard_normal((2, n))
    g, site, arm = (rng.permutation(n) % k for k in (6, 4, 2))
    score = x - 0.4 * z - 0.8 * (arm - 0.5) + np.linspace(-1.2, 1.2, 6)[g]
    latent, trials = score + rng.logistic(size=n), rng.integers(1, 6, n)
    columns = {"x": 3 + 2 * x, "z": z, "o": rng.normal(0, 0.5, n), "arm": np.array(["a", "b"])[arm]}
    columns |= {"g": [f"g{k}" for k in g], "site": np.array(list("nesw"))[site]}
    columns["two"] = np.where(latent > 0, "yes", "no")
    columns["three"] = np.array(["low", "mid", "high"])[np.digitize(latent, [-0.9, 0.9])]
    columns["grade"] = np.array(ORDER)[np.digitize(latent, [-1.3, 0, 1.3])]
    columns["hits"] = rng.binomial(trials, expit(score))
    columns["misses"] = trials - columns["hits"]
    rows = pd.DataFrame(columns | dict(zip(NOISE, rng.standard_normal((300, n)), strict=True)))
    return pd.concat([rows, rows[10:20], rows[10:13]], ignore_index=True)


class Kind:
    """`params` are those of `blc.fit`.

    Each text or list among them is its own flag on the command line, and `flags` gives the rest.
    A `costly` kind takes over 0.2 seconds to fit and leave out rows, so its heavy contracts are
    marked slow. All of a `slow` kind's are.
    """

    def __init__(self, name, formula, flags="", *, model=None, costly=False, slow=False, **params):
        self.name, self.formula, self.flags, self.params = name, formula, flags, params
        self.costly, self.slow = costly, slow
        self.estimator = clone(model or blc.BayesianLogisticRegression()).set_params(**params)
        if "random_state" in self.estimator.get_params():
            self.estimator.set_params(random_state=0)

        left, right = formula.split(" ~ ")
        self.counts = left.startswith("cbind")
        self.label = None if self.counts else left
        self.groups = re.findall(r"\| (\w+)\)", right)
        self.smooth = "s(z)" in right
        self.offset, self.wide = "offset(o)" in right, NOISE[-1] in right
        self.columns = list(dict.fromkeys(re.findall(r"\b[a-z]\w*\b(?!\()", right)))
        self.order, self.prior = params.get("order"), params.get("prior")
        self.link = params.get("link", "logit")
        self.regression = hasattr(self.estimator, "link")
        self.probabilistic = hasattr(self.estimator, "predict_proba")
        self.bayesian = hasattr(self.estimator, "loo") and params.get("method") != "ml"

    def __repr__(self):
        return self.name

    @cached_property
    def data(self):
        """No test may change it."""
        if self.wide:
            return simulated(WIDE_ROWS)
        return simulated().drop(columns=NOISE)

    @cached_property
    def new_rows(self):
        return simulated(seed=1)[self.data.columns][:8]

    @property
    def sides(self):
        """Two settings of a column, to contrast."""
        return ({"arm": "b"}, {"arm": "a"}) if "arm" in self.columns else ({"x": 4.0}, {"x": 2.0})

    @cached_property
    def model(self):
        """The fit of `data`. No test may change it."""
        return self.fit()

    def fit(self, data=None, formula=None, **changes):
        data = self.data if data is None else data
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", blc.ApproximationWarning)
            return blc.fit(formula or self.formula, data, model=self.estimator, **changes)

    @property
    def arguments(self):
        """The same model, on the command line."""
        words = ["--formula", self.formula, *self.flags.split()]
        for name, value in self.params.items():
            if isinstance(value, str | list):
                words += [f"--{name}", value if isinstance(value, str) else ",".join(value)]
        return words


TERMS = "x + z + arm"
TWO, THREE, GRADE = (f"{label} ~ {TERMS}" for label in ("two", "three", "grade"))
COUNTS = f"cbind(hits, misses) ~ {TERMS}"
OFFSET, WIDE = " + offset(o)", "".join(f" + {name}" for name in NOISE)
GROUPS, SLOPES, CROSSED = " + (1 | g)", " + (1 + x | g)", " + (1 | g) + (1 | site)"

# What the command line and Python each call a prior or a model.
RIDGE = {"flags": "--prior ridge", "prior": blc.RidgePrior()}
EXEMPT = {"flags": "--prior ridge --exempt arm", "prior": blc.RidgePrior(exempt=["arm"])}
STUDENT = {"flags": "--prior student-t --prior-df 4", "prior": blc.StudentTPrior(4)}
CAUCHY = {"flags": "--prior cauchy", "prior": blc.StudentTPrior(1)}
HORSESHOE = {"flags": "--prior horseshoe --prior-expected 1", "prior": blc.HorseshoePrior(1.0)}
STATED = {"flags": "--prior gaussian --prior-sd 0.125", "prior": blc.GaussianPrior(sd=0.125)}
ML = {"flags": "--method ml", "model": blc.LogisticRegression()}
GAUSSIAN = {"flags": "--model gaussian", "model": blc.GaussianClassifier()}
NAIVE = {"flags": "--model naive-bayes", "model": blc.NaiveBayes()}

KINDS = [
    Kind("logit", TWO, method="laplace"),
    Kind("probit", TWO + OFFSET, link="probit", method="ep"),
    Kind("cloglog-draws", TWO, link="cloglog", event="no", method="importance"),
    Kind("softmax", THREE, reference="mid", method="laplace"),
    Kind("softmax-default", THREE, costly=True),
    Kind("ordered", GRADE + OFFSET, order=ORDER, link="cloglog", method="laplace"),
    Kind("ordered-default", GRADE, order=ORDER, link="probit", costly=True),
    Kind("softmax-chains", THREE, reference="mid", method="chains", slow=True),
    Kind("counts", COUNTS, method="ep"),
    Kind("groups-default", TWO + OFFSET + GROUPS),
    Kind("groups-slopes", TWO + SLOPES, method="ep", costly=True),
    Kind("groups-crossed-draws", TWO + CROSSED, method="importance", costly=True),
    Kind("groups-ordered", GRADE + GROUPS, order=ORDER, method="laplace", costly=True),
    Kind("groups-ordered-default", GRADE + GROUPS, order=ORDER, costly=True),
    Kind("groups-softmax", THREE + GROUPS, method="laplace", costly=True),
    Kind("ridge", TWO, **RIDGE, method="ep"),
    Kind("ridge-softmax", THREE, **RIDGE, method="laplace", costly=True),
    Kind("ridge-ordered-default", GRADE, **RIDGE, order=ORDER, slow=True),
    Kind("student", TWO, **STUDENT, method="laplace"),
    Kind("cauchy-ordered-default", GRADE, **CAUCHY, order=ORDER, costly=True),
    Kind("ridge-groups", TWO + GROUPS, **RIDGE, method="ep", costly=True),
    Kind("ridge-groups-ordered", GRADE + GROUPS, **RIDGE, order=ORDER, slow=True),
    Kind("student-groups", TWO + GROUPS, **STUDENT, slow=True),
    Kind(
        "student-groups-ordered",
        GRADE + GROUPS,
        **STUDENT,
        order=ORDER,
        method="laplace",
        slow=True,
    ),
    Kind("horseshoe-groups", TWO + GROUPS, **HORSESHOE, slow=True),
    Kind("ridge-exempt", TWO, **EXEMPT, costly=True),
    Kind("smooth", "two ~ x + s(z) + arm", costly=True),
    Kind("smooth-softmax-ridge", "three ~ x + s(z) + arm", **RIDGE, method="laplace", slow=True),
    Kind("wide", TWO + WIDE, method="ep", costly=True),
    Kind("wide-ridge", TWO + WIDE, **RIDGE, method="ep", slow=True),
    Kind("wide-draws", TWO + WIDE, **STATED, method="importance", slow=True),
    Kind("gaussian", THREE, **GAUSSIAN),
    Kind("gaussian-per-class", "two ~ x + z", **GAUSSIAN, covariance="per_class"),
    Kind("gaussian-diagonal", "three ~ x + z", **GAUSSIAN, covariance="diagonal"),
    Kind("naive-bayes", "two ~ arm + g", **NAIVE),
    Kind("ml", TWO, **ML),
    Kind("ml-probit-counts", COUNTS + OFFSET, **ML, link="probit"),
    Kind("ml-softmax", THREE, **ML, reference="mid"),
    Kind("ml-ordered", GRADE, **ML, order=ORDER),
    Kind("ml-gaussian", TWO, **GAUSSIAN, method="ml"),
    Kind("ml-per-class", "three ~ x + z", **GAUSSIAN, covariance="per_class", method="ml"),
    Kind("ml-diagonal", "two ~ x + z", **GAUSSIAN, covariance="diagonal", method="ml"),
    Kind("ml-naive-bayes", "three ~ arm + site", **NAIVE, method="ml"),
    Kind("least-squares", THREE, "--model least-squares", model=blc.LeastSquaresClassifier()),
    Kind("fisher", THREE, "--model fisher", model=blc.FisherDiscriminant()),
    Kind("perceptron", TWO, "--model perceptron", model=blc.Perceptron(), costly=True),
]


def over(applies=lambda kind: True, *, heavy=False, slow=lambda kind: False):
    """Run a test for each `kind` that it applies to. A `heavy` test is slow for a costly kind."""

    def case(kind):
        long = kind.slow or (heavy and kind.costly) or slow(kind)
        return pytest.param(kind, id=kind.name, marks=[pytest.mark.slow] * bool(long))

    return pytest.mark.parametrize("kind", [case(kind) for kind in KINDS if applies(kind)])


def one_of_each(key, applies):
    """Of the kinds that a test applies to, those that are the first with their key."""
    first = {key(kind): kind for kind in reversed(KINDS) if applies(kind)}
    return lambda kind: kind in first.values()


def bayesian(kind):
    return kind.bayesian
