import warnings

import pytest

import bayes_linclass as blc


@pytest.fixture(autouse=True)
def quiet():
    """A contract holds for a rough approximation too, and for classes that overlap."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", blc.ApproximationWarning)
        warnings.filterwarnings("ignore", "The perceptron")
        # Under the horseshoe, whether a few transitions diverge is a matter of the seed.
        warnings.filterwarnings("ignore", r"The draws fail .* [1-9]\d? divergences")
        yield
