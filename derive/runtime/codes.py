"""The codes that the wrappers and the kernels share."""

import math

from .simd.compiling import inlined

LOGPMF, PMF, CDF, SF, PPF = range(5)  # the methods of a law, as scipy.stats names them
# Why there is no result; `tabled_law` has the words.
SOLVED, OUTSIDE_DOMAIN, UNSTABLE, NOT_UNIQUE, BAD_RATE, TOO_LONG, BAD_INFLATION = range(7)
FAINT_RATE, UNDERFLOW, SCORE_RANGE = range(7, 10)

# Two ways of summing round otherwise, and ppf(cdf(n)) must still be n. So a quantile may fall short of its probability
# by this share of the smaller tail.
QUANTILE_SLACK = 1e-12


@inlined
def is_count(value: float) -> bool:
    return 0.0 <= value < math.inf and value == math.trunc(min(value, 2.0**53)) or 2.0**53 < value < math.inf


@inlined
def off_support(method: int, value: float) -> float:
    """The function at NaN, or at a value where no law has mass; for the tails, at one below 0 or infinite."""
    if math.isnan(value):
        return math.nan
    if method == LOGPMF:
        return -math.inf
    return 1.0 if (method == CDF and value > 0.0) or (method == SF and value < 0.0) else 0.0
