"""The second process of a first fit is of use only if it compiles the very kernels that a fit asks for."""

import numpy as np
from numba.core.dispatcher import Dispatcher

import derive
from derive.fitting import ahead


def test_a_fit_asks_for_the_signatures_that_are_compiled_ahead():
    derive.fit(np.random.default_rng(0).negative_binomial(2, 0.3, 500), "telegraph", threads=1)
    kernels = {name: value for name, value in vars(ahead).items() if isinstance(value, Dispatcher)}
    used = {name: list(kernel.signatures) for name, kernel in kernels.items()}
    ahead.compile_kernels()
    assert len(used) > 4
    assert {name: kernel.signatures for name, kernel in kernels.items()} == used
