"""On a first fit, a second process compiles the kernels that are needed last, and leaves them in the cache on disk."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import sympy as sp

from derive.fitting.estimates import fisher_information
from derive.fitting.goodness import pearson_statistics
from derive.fitting.histograms import new_histograms
from derive.fitting.optimiser.likelihood import log_likelihoods, register_values
from derive.fitting.optimiser.multistart import maximise
from derive.fitting.optimiser.profiles import interval_ends
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.tape import record_tape
from derive.runtime.simd.caching import awaits_saving
from derive.runtime.threads import thread_count

# With this process's search path, so that nothing in the working folder is imported by accident.
_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import compile_kernels; compile_kernels()"


@contextmanager
def compiling_ahead(threads: int | None) -> Iterator[None]:
    """Nothing waits for that process or depends on it, and it ends with the block."""
    helper, quiet = None, subprocess.DEVNULL
    is_python = sys.executable and not hasattr(sys, "frozen")
    if is_python and (threads or thread_count()) > 1 and awaits_saving(log_likelihoods):
        with suppress(OSError):
            words = [sys.executable, "-c", _PROGRAM, *map(str, sys.path)]
            helper = subprocess.Popen(words, stdin=quiet, stdout=quiet, stderr=quiet)
    try:
        yield
    finally:
        if helper:
            helper.kill()
            helper.wait()


def compile_kernels() -> None:
    """By calls on one gene without cells, or on none, which need no law."""
    x, integers, floats, table = sp.Dummy(), np.zeros(0, np.int64), np.zeros(0), np.zeros((0, 1))
    tape, _ = record_tape([x], [[x]], [])
    space = SearchSpace(0, integers, tape, np.zeros(1), np.ones(1), np.zeros(1, bool))
    offsets, counts = np.zeros(2, np.int64), np.zeros((0, 1), np.int64)
    histograms = new_histograms(offsets, counts, integers, table, np.ones((1, 1)))
    pearson_statistics(space, histograms, table, np.zeros((0, 1), bool), table, table)
    maximise(space, histograms, np.zeros((1, 1, 1)))
    interval_ends(space, histograms, table, np.zeros((0, 0, 1)), integers, floats, 2.0)
    register_values(tape, table, integers)
    fisher_information(space, offsets, counts, table, table)
