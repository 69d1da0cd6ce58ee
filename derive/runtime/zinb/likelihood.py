"""The ZINB's likelihood in (w, mean of the negative binomial, 1/lam), which stay finite at the Poisson boundary."""

import math
from typing import Any

import numpy as np

from ..simd.compiling import kernel
from ..simd.primitives import derivative_of, primal, variable
from .negative_binomial import log_mass


@kernel
def zinb_likelihood(_program: Any, counts: Any, rates: Any, captures: Any, logp: Any, score: Any) -> bool:
    w = rates[0]
    if not (0.0 <= w < 1.0 and 0.0 < rates[1] < np.inf and 0.0 <= rates[2] < np.inf):
        return False
    log_kept, uncaptured, dispersion = math.log1p(-w), variable(rates[1], 0), variable(rates[2], 1)
    for node in range(len(captures)):
        mean = uncaptured * captures[node]
        h, zero = mean * dispersion, variable(0.0, -1)
        for entry in range(len(counts)):
            if score.size:
                dual = log_mass(float(counts[entry]), mean, h, zero)
            else:
                dual = zero + log_mass(float(counts[entry]), primal(mean), primal(h), 0.0)
            uninflated = primal(dual)
            total, share, by_w = log_kept + uninflated, 1.0, -1.0 / (1.0 - w)
            if counts[entry] == 0:
                positive = -math.expm1(uninflated) * (1.0 - w)
                p0 = 1.0 - positive if positive < 0.5 else w + math.exp(total)
                if w > 0.0:
                    share = 1.0 - w / p0
                    total = math.log1p(-positive) if positive < 0.5 else math.log(p0)
                # Capped, so that its square is finite: a steeper slope would say no more.
                by_w = positive / ((1.0 - w) * max(p0, 1e-100))
            logp[node, entry] = total
            if score.size:
                score[node, entry, 0] = by_w
                score[node, entry, 1] = share * derivative_of(dual, 0)
                score[node, entry, 2] = share * derivative_of(dual, 1)
    return True
