"""Scores from dual numbers, which carry the derivatives by a few rates at a time."""

import math
from typing import Any

from .simd.arithmetic import DERIVATIVE_COUNT, DUAL_SIZE
from .simd.compiling import inlined
from .simd.primitives import derivative_of, primal, store, variable


@inlined
def seed_duals(rates: Any, first: int, duals: Any) -> None:
    """The rates and the capture after them as duals, whose derivatives are by the four rates from `first` on."""
    for i in range(len(rates)):
        store(duals, i * DUAL_SIZE, variable(rates[i], i - first if i < len(rates) - 1 else -1))


@inlined
def put_score(logp: Any, first: int, score: Any, row: int) -> float:
    """Write a dual's derivatives into a row of `score`, and return its value. Probability 0 has no score."""
    for j in range(first, min(first + DERIVATIVE_COUNT, score.shape[1])):
        score[row, j] = derivative_of(logp, j - first) if logp > -math.inf else math.nan
    return primal(logp)
