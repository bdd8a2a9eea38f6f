"""A twin's log density as the sampler sees it."""

import numpy as np

from bayes_linclass.twins.callbacks import Table, in_python
from bayes_linclass.twins.kernel import kernel_of
from bayes_linclass.twins.whitening import unwhitened


def compiled_density(twin, layout, whitening=None):
    kernel, whitening = (
        kernel_of(layout, twin.family),
        whitening or unwhitened(np.zeros(layout.size)),
    )
    return in_python(kernel.callback, Table(whitening, layout.lengths, kernel.arrays(twin.model)))
