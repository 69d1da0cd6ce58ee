"""Our changes to Numba's compiler keep its results, its errors and its care of memory."""

import itertools
import math
import sys
from collections import namedtuple
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys
from numba.core.serialize import dumps

from derive.runtime.simd.compiling import inner, kernel
from derive.runtime.simd.pipeline import KernelCompiler
from derive.runtime.simd.separate import _put_together, _taken_apart, separate


class Pair(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray


@inner
def _new_pair(size):
    return Pair(np.zeros((2, size)), np.zeros(size, np.int64))


@inner
def _first_row(pair):
    return pair.rows[0]


@separate
def _grown(pair: Pair, size: int) -> tuple[int, Pair]:
    if size > 50:
        raise ValueError("too large")
    return size, pair if size <= len(pair.weights) else _new_pair(size)


@separate
def _never(size: int) -> int:
    return size.no_such_field


@kernel
def _shuffled(given, turns):
    pair, kept = Pair(given, np.zeros(given.shape[1], np.int64)), given[1]
    for turn in range(turns):
        row = pair.rows[0]  # it outlives its owner
        size, pair = _grown(pair, turn)
        for i in range(len(row)):
            pair.rows[0, i] = row[i] + _new_pair(size + 1).rows[1][0] + 1.0
        kept = _first_row(pair) if turn % 2 else kept
    return kept, given[1], _never(turns) if turns < 0 else 0


def test_arrays_live_as_long_as_they_are_used_and_no_longer():
    given = np.zeros((2, 3))
    _shuffled(given.copy(), 1)
    references = sys.getrefcount(given)
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        kept, second, _ = _shuffled(given, 8)
        assert kept.tolist() == [8, 8, 8, 3, 2, 1, 0]
        assert np.shares_memory(second, given)
        del kept, second
        after = rtsys.get_allocation_stats()
    finally:
        _nrt_python.memsys_disable_stats()
    assert after.mi_alloc - before.mi_alloc == after.mi_free - before.mi_free > 8
    assert sys.getrefcount(given) == references


def test_errors_come_out_of_a_separate_function_and_out_of_its_compilation():
    with pytest.raises(ValueError, match="too large"):
        _shuffled(np.zeros((2, 3)), 60)
    with pytest.raises(numba.TypingError, match="no_such_field"):
        _shuffled(np.zeros((2, 3)), -1)


def test_a_request_to_compile_names_no_class_of_a_module_that_was_loaded_before():
    twins = [namedtuple("Twin", "rows size", module=module) for module in ("earlier_module", "later_module")]
    _, later = (numba.typeof((twin(np.zeros(1), 1), 0.5)) for twin in twins)
    request = dumps(_taken_apart(later))
    assert b"later_module" in request and b"earlier_module" not in request
    assert _put_together(_taken_apart(later))[0].instance_class is twins[1]


@kernel
def _substituted(a, b, rows):
    return min(a, b), max(a, b), max(rows, 0.5), int(rows * -0.7), np.zeros((rows, 2), np.bool_)


def test_substitutes_agree_with_python():
    for a, b in itertools.product([math.nan, -0.0, 0.0, 2.0, -math.inf], repeat=2):
        *numbers, array = _substituted(a, b, 3)
        assert repr(numbers) == repr([min(a, b), max(a, b), 3.0, -2])
    assert array.dtype == bool and array.tolist() == [[False, False]] * 3
    for rows in (-1, 2**62):
        with pytest.raises(ValueError, match="shape"):
            _substituted(0.0, 0.0, rows)


def test_other_code_is_compiled_in_numbas_own_way_and_can_call_ours():
    _substituted(0.0, 0.0, 1)
    assert "get_call_type" not in vars(numba.types.Function)
    assert numba.njit(lambda size: _first_row(_new_pair(size)))(2).tolist() == [0.0, 0.0]


@inner
def _long(_unused, _pair, x):
    for _ in range(3):
        x = math.sin(x) + math.cos(x) * math.exp(-x * x) + math.tanh(x) * math.erf(x) + math.atan(x) * math.log1p(x * x)
        x = math.sin(x) + math.cos(x) * math.exp(-x * x) + math.tanh(x) * math.erf(x) + math.atan(x) * math.log1p(x * x)
    return x


def test_a_kernels_copy_of_a_function_is_not_found_by_later_callers():
    """It is too long to be inlined, and loses its unused arguments in the kernel."""

    def twice(x):
        return _long(1.0, (x, 2.0), x) + _long(2.0, (x, 3.0), -x)

    expected = _long.py_func(0, 0, 0.3) + _long.py_func(0, 0, -0.3)
    fresh = numba.njit(pipeline_class=KernelCompiler)(twice)  # with no cache, so that it is compiled here
    assert fresh(0.3) == pytest.approx(expected, rel=1e-12)
    assert numba.njit(twice)(0.3) == pytest.approx(expected, rel=1e-12)
