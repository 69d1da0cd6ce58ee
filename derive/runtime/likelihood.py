"""Log-probabilities and scores for an optimiser: one compiled function for every module with a law."""

import math
from typing import Any

import numpy as np

from .codes import IS_ZINB, ON_FLOATS, SOLVED
from .levels.kernels import empty_space, scores_at
from .levels.sweep import ROW_WIDTH
from .levels.thinning import as_logarithm, observe
from .levels.truncation import least_top
from .simd.arithmetic import DUAL_SIZE
from .simd.calls import routine_result
from .simd.compiling import kernel
from .zinb.scalar import Zinb, is_law, log_probability, zinb_scores

_FIT_BITS = 40.0
_FIT_LEVELS = 2**17


@kernel
def likelihood(program: Any, counts: Any, rates: Any, captures: Any, logp: Any, score: Any) -> bool:
    """See `Kernel`. The program is a law's `program()`."""
    scratch = np.empty((len(rates) + 1) * (1 + DUAL_SIZE) + len(counts))
    row, points, duals = scratch[: len(rates) + 1], scratch[len(scratch) - len(counts) :], scratch[len(rates) + 1 :]
    for j in range(len(rates)):
        row[j] = rates[j]
    for i in range(len(counts)):
        points[i] = counts[i]
    space, least = empty_space(), -1
    for c in range(len(captures)):
        row[-1] = captures[c]
        if program[IS_ZINB]:
            if score.size:
                if zinb_scores(program, points, counts, row.reshape(1, -1), logp[c], score[c]):  # no owners needed
                    return False
                continue
            law = routine_result(Zinb, program[ON_FLOATS], row, 0, 0.0)
            if not is_law(law):
                return False
            for i in range(len(counts)):
                logp[c, i] = log_probability(points[i], law)
            continue
        least = least_top(program, row) if least < 0 else least
        goal = (_FIT_BITS, _FIT_LEVELS * program[ROW_WIDTH] * (DUAL_SIZE if score.size else 1), False)
        if score.size:
            status, space = scores_at(program, points, row, least, goal, logp[c], score[c], duals, space)
        else:
            need = counts[-1] if len(counts) else 0
            status, length, space = observe(program, program[ON_FLOATS], row, least, need, False, goal, 0.0, space)
            for i in range(len(counts)):
                n = counts[i]
                logp[c, i] = as_logarithm(space[1][0][n], space[1][1][n]) if n < length else -math.inf
        if status != SOLVED:
            return False
    return True
