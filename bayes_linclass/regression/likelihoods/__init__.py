"""Likelihoods, a file for each, and the names by which users ask for them."""

from bayes_linclass._dialect import option
from bayes_linclass.regression.likelihoods.base import BinaryLikelihood, Likelihood
from bayes_linclass.regression.likelihoods.cloglog import ComplementaryLogLog
from bayes_linclass.regression.likelihoods.logit import Logit
from bayes_linclass.regression.likelihoods.probit import Probit
from bayes_linclass.regression.likelihoods.softmax import Softmax

LINKS: dict[str, type[BinaryLikelihood]] = {
    kind.link: kind for kind in (Logit, Probit, ComplementaryLogLog)
}


def likelihood_for(link: str, n_classes: int, event: int | None) -> Likelihood:
    if event is not None:
        return LINKS[link](event)
    if link != Softmax.link:
        raise ValueError(
            f"Only binary classification is supported with {option('link', link)}, and there are "
            f"{n_classes} classes. Use {option('link', 'logit')}, which becomes the softmax."
        )
    return Softmax(n_classes)
