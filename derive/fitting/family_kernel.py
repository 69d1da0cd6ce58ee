"""The family's likelihood in (w, mean of the negative binomial, 1/lam), which stay finite at the Poisson boundary."""

import math

import numpy as np

from derive.runtime.simd.compiling import kernel
from derive.runtime.simd.primitives import derivative_of, primal, variable
from derive.runtime.zinb.negative_binomial import log_mass

NO_LAW = np.zeros(0, np.int64)  # in the place of a module's program


@kernel
def likelihood(
    _program: np.ndarray,
    counts: np.ndarray,
    rates: np.ndarray,
    captures: np.ndarray,
    logp: np.ndarray,
    score: np.ndarray,
) -> bool:
    w = rates[0]
    if not (0.0 <= w < 1.0 and 0.0 < rates[1] < np.inf and 0.0 <= rates[2] < np.inf):
        return False
    log_kept, whole_mean, dispersion = math.log1p(-w), variable(rates[1], 0), variable(rates[2], 1)
    for node in range(len(captures)):
        mean = whole_mean * captures[node]
        h, zero = mean * dispersion, variable(0.0, -1)
        for entry in range(len(counts)):
            if score.size:
                dual = log_mass(float(counts[entry]), mean, h, zero)
            else:
                dual = zero + log_mass(float(counts[entry]), primal(mean), primal(h), 0.0)
            own = primal(dual)
            total, share, by_w = log_kept + own, 1.0, -1.0 / (1.0 - w)
            if counts[entry] == 0:
                seen = -math.expm1(own) * (1.0 - w)
                empty = 1.0 - seen if seen < 0.5 else w + math.exp(total)
                if w > 0.0:
                    share = 1.0 - w / empty
                    total = math.log1p(-seen) if seen < 0.5 else math.log(empty)
                # Capped, so that its square is finite: a steeper slope would say no more.
                by_w = seen / ((1.0 - w) * max(empty, 1e-100))
            logp[node, entry] = total
            if score.size:
                score[node, entry, 0] = by_w
                score[node, entry, 1], score[node, entry, 2] = (
                    share * derivative_of(dual, 0),
                    share * derivative_of(dual, 1),
                )
    return True
