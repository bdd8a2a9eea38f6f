import gc
import os

# Set before NumPy and matplotlib load: the tests already run in several processes.
os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1" if "PYTEST_XDIST_WORKER" in os.environ else "2")

import numpy as np  # noqa: E402
import pytest  # noqa: E402
import scipy.linalg  # noqa: E402, F401 (it brings a BLAS of its own)
from hypothesis import settings  # noqa: E402
from threadpoolctl import threadpool_info, threadpool_limits  # noqa: E402

# With PyMC and the cached fits in memory, a full collection takes 0.2 seconds, so make it rarer.
gc.set_threshold(*gc.get_threshold()[:2], 100)

settings.register_profile("quick", max_examples=12, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def _blas_threads():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def _set_blas_threads(count):
    threadpool_limits(count, "blas")
    # The thread that sets a limit keeps all others from changing it, until it leaves a `with`.
    # That would hide their faults.
    with threadpool_limits(count, "blas"):
        pass


@pytest.fixture
def two_blas_threads():
    """Two threads, as on a user's machine. Its value is a function that gives the set of counts."""
    before = min(_blas_threads())
    _set_blas_threads(2)
    assert _blas_threads() == {2}
    yield _blas_threads
    _set_blas_threads(before)
