"""A Bayesian regression from start to end: its model, a first fit, then the chosen method."""

from contextlib import nullcontext
from dataclasses import dataclass, replace

from bayes_linclass import _limits
from bayes_linclass._patience import unasked
from bayes_linclass._warnings import ApproximationWarning, ConvergenceWarning, DataWarning, warn
from bayes_linclass.data.design import Design
from bayes_linclass.data.thin_levels import describe_thin_levels, point_out_tiny_levels
from bayes_linclass.methods.base import unconfirmed
from bayes_linclass.methods.chains import HamiltonianChains, require_time_for_chains
from bayes_linclass.methods.ladder import AUTO, METHODS, automatic, patience_for
from bayes_linclass.methods.laplace import Laplace, screened
from bayes_linclass.numerics.evidence import scale_by_evidence
from bayes_linclass.numerics.threads import borrowed_threads
from bayes_linclass.regression.algebra.dense import of_covariance
from bayes_linclass.regression.algebra.gaussian import Gaussian
from bayes_linclass.regression.fit import RegressionFit, problem_of
from bayes_linclass.regression.inference.newton import COSTLY, WARM_START_ROWS
from bayes_linclass.regression.model import Model
from bayes_linclass.regression.priors.default import StatedPrior
from bayes_linclass.regression.priors.groups import GroupPrior
from bayes_linclass.regression.priors.shrinkage import ShrinkagePrior
from bayes_linclass.regression.priors.smooths import describe_smooths, with_smooths
from bayes_linclass.regression.smoothness import smoothness_of, too_few_knots
from bayes_linclass.regression.twin_space import centring_of
from bayes_linclass.wide.fit import wide_fit
from bayes_linclass.wide.reduction import reduced_design, reduction_of

SMALL_MATRIX = 2_000


@dataclass(frozen=True)
class Fitter:
    method: str
    max_iter: int
    group_prior: GroupPrior = GroupPrior()
    most_ess: int | None = None

    def fit(
        self,
        design: Design,
        link: str,
        stated: StatedPrior,
        scale: float | str,
        seed: int,
        keep: bool,
    ) -> RegressionFit:
        """Unless the rows are kept, the Laplace error cannot wait until it is asked for."""
        with borrowed_threads() if _better_without_blas_threads(design, stated) else nullcontext():
            plain = design.plain
            space, model, text = reduction_of(stated, design) or (None, *stated._model(plain))
            solved = design if space is None else reduced_design(design, space)
            model, of_terms = self._with_terms(model, design)

            def at(scale: float, fitter: Fitter = self) -> RegressionFit:
                return fitter._start(solved, link, model.with_wider_base(scale), seed)

            if isinstance(scale, str):
                nested = replace(self, method=Laplace.name)
                scale = scale_by_evidence(lambda s: at(s, nested).log_evidence)
                text += f"; its sd is multiplied by {scale:.3g}, chosen by the evidence"
            elif scale != 1:
                text += f"; its sd is multiplied by {scale:.3g}"
            text = ". ".join([text, *of_terms])
            start = replace(at(scale), prior_text=f"Prior: {text}.", prior_scale=float(scale))
            if not stated._pools_levels:
                point_out_tiny_levels(design.schema)
                if remark := describe_thin_levels(plain):
                    warn(remark, DataWarning)
            if not model.terms and not (keep and start.problem(solved).is_screened):
                start = start.with_error(solved)
            elif not model.terms and self.method == Laplace.name:
                start = screened(start, solved)
            fit = self._finished(start, solved)
            fit = _with_smoothness(fit, start, design) if design.schema.smooths else fit
            fit = fit if keep else fit.with_evidence(solved)
        return fit if space is None else wide_fit(design.schema, space, fit)

    def model_of(self, design: Design, stated: StatedPrior) -> Model:
        """For a table with more rows than columns."""
        return self._with_terms(stated._model(design.plain)[0], design)[0]

    def _with_terms(self, model: Model, design: Design) -> tuple[Model, list[str]]:
        """With the formula's smooths and groups, and a sentence on the prior of each kind."""
        schema, texts = design.schema, []
        if schema.smooths:
            model, texts = with_smooths(model, schema), [describe_smooths(schema)]
        if schema.groups:
            groups, text = self.group_prior._term(design, model.columns)
            model, texts = replace(model, groups=groups), [*texts, text]
        return model, texts

    def updated(self, last: RegressionFit, design: Design) -> RegressionFit:
        """With a further batch of rows, whose prior is the last posterior."""
        prior = _as_a_prior(last)
        if self.method == AUTO and last.method.estimates_error and last.error and not last.is_wide:
            # Each batch's error passes its check, but they have one sign and would add up.
            prior = replace(prior, mean=prior.mean + last.error.shift)
        model = Model(last.model.columns, prior)
        start = self._start(design, last.link, model, last.seed + last.batches)
        fit = self._finished(_described_as(last, start).with_error(design), design)
        fit = fit.with_evidence(design)
        evidence = last.log_evidence + fit.log_evidence
        return replace(fit, seed=last.seed, evidence=evidence, batches=last.batches + 1)

    def widened(self, fit: RegressionFit, design: Design, factor: float) -> RegressionFit:
        # A copy, so that what has been worked out under the model's own prior stays.
        design = replace(fit.reduced(design))
        wider = replace(fit.inner, model=fit.inner.model.widened(factor))
        return fit.reported_as(self.refitted(wider, design, fit.seed), design)

    def refitted(self, like: RegressionFit, design: Design, seed: int) -> RegressionFit:
        """Another fit's model, on these rows."""
        start = self._start(design, like.link, like.model, seed)
        return self._finished(_described_as(like, start), design)

    def _start(self, design: Design, link: str, model: Model, seed: int) -> RegressionFit:
        """With terms, by EP where it applies: every method either needs it or is judged by it.

        Where draws are to follow, this is no more than a start for them.
        """
        problem = problem_of(design, link, model, self.max_iter, self.most_ess)
        # Refusals come before the first fit, which can take minutes.
        is_a_start = self.method == HamiltonianChains.name
        if self.method != AUTO:
            METHODS[self.method].require(problem, design)
        else:
            with unasked(patience_for(model)):
                if is_a_start := problem.needs_chains:
                    require_time_for_chains(problem, design)
        guide = problem.guide
        method = METHODS["ep" if guide.model.n_hyper and guide.allows_ep else "laplace"]
        is_rough = self.method not in ("laplace", "ep") and guide.is_better_drawn
        if is_a_start:
            nested = guide.peak
        elif is_rough:
            nested, method = guide.rough, METHODS["shifted"] if guide.is_expanded else method
        else:
            nested = guide.laplace if method.name == "laplace" else guide.ep(self.max_iter)
        found = (
            guide.mixture(nested),
            centring_of(nested, guide.model),
            method.predictive_for(model),
        )
        figures = nested.log_evidence, nested.n_iter, self.max_iter
        is_whole = guide is problem and not (is_a_start and model.n_hyper)
        ending = {"converged": nested.converged and is_whole}
        return RegressionFit(design.schema, seed, method, link, model, *found, *figures, ending)

    def _finished(self, start: RegressionFit, design: Design) -> RegressionFit:
        run = automatic if self.method == AUTO else METHODS[self.method].run
        fit = run(start, design, self.max_iter)
        if not (start.model.terms or start.diagnostics["converged"] or fit.method.estimates_error):
            warn(
                f"Newton's method did not converge in {start.n_iter} steps, so laplace_error() "
                "cannot be trusted. Raise max_iter, or use a narrower prior.",
                ConvergenceWarning,
            )
        if (
            fit.method.is_mcmc
            and fit.model.smooths
            and fit.problem(design).guide.peak.has_two_modes
        ):
            fit = replace(
                fit, diagnostics=fit.diagnostics | {"confirmed": False, "two_modes": True}
            )
        confirmed = fit.diagnostics.get("confirmed", True)
        if not confirmed and fit.method.estimates_error:
            fit = fit.with_error(design)
        METHODS[fit.method.name].warn_if_unsound(fit)
        if fit.diagnostics["converged"] and not confirmed:
            warn(unconfirmed(fit), ApproximationWarning)
        return fit


def _with_smoothness(fit: RegressionFit, start: RegressionFit, design: Design) -> RegressionFit:
    near = start.posterior.gaussians
    found = smoothness_of(fit.model, near, fit.posterior, fit.likelihood, design)
    for remark in too_few_knots(design.schema, found):
        warn(remark, DataWarning)
    return replace(fit, smoothness=found)


def _better_without_blas_threads(design: Design, stated: StatedPrior) -> bool:
    """They spin on after each small product, and would starve the threads over blocks. NumPy's and
    SciPy's starve one another too, where products and factorisations alternate."""
    n_rows, columns, n_sets = design.schema.n_rows, len(design.mean), design.schema.n_sets
    learns_a_scale = isinstance(stated, ShrinkagePrior) or design.schema.smooths
    if learns_a_scale and min(n_rows, columns) <= SMALL_MATRIX:
        return True
    if design.rows.is_sparse and columns > SMALL_MATRIX // 2:
        # Most of the work is then in a few large factorisations.
        return False
    return n_rows >= WARM_START_ROWS or COSTLY <= n_sets * (columns + 1) <= SMALL_MATRIX


def _described_as(like: RegressionFit, fit: RegressionFit) -> RegressionFit:
    return replace(fit, prior_text=like.prior_text, prior_scale=like.prior_scale)


def _as_a_prior(fit: RegressionFit) -> Gaussian:
    if not fit.is_wide:
        (gaussian,) = fit.posterior.gaussians.nodes
        return Gaussian(gaussian.location, gaussian.precision)
    cure = "Its next prior would need an entry for every pair. Fit all of the rows at once."
    _limits.require(len(fit.names), _limits.COEFFICIENTS, "coefficients for partial_fit", cure)
    from_raw = fit.model.columns.from_raw
    covariance = from_raw(from_raw(fit.coefficients.cov).T)
    return Gaussian(from_raw(fit.coefficients.mean), of_covariance(covariance))
