"""Log-probabilities and scores for an optimiser: one compiled function for every module with a law."""

import math
from typing import Any

import numpy as np

from .codes import SOLVED
from .levels.kernels import scores_at
from .levels.thinning import as_logarithm, new_table, observe
from .levels.truncation import SweepGoal, least_top
from .levels.workspace import new_workspace
from .programs import read_program
from .simd.arithmetic import DUAL_SIZE
from .simd.calls import routine_result
from .simd.compiling import kernel
from .simd.separate import separate
from .zinb.scalar import Zinb, is_law, log_probability, zinb_scores

_FIT_BITS = 40.0
_FIT_LEVELS = 2**17


@separate
def _zinb_terms(packed: Any, points: Any, counts: Any, rates: Any, logp: Any, score: Any) -> bool:
    if score.size:
        return not zinb_scores(packed, points, counts, rates.reshape(1, -1), logp, score)  # no owners needed
    law = routine_result(Zinb, read_program(packed).on_floats, rates, 0, 0.0)
    if not is_law(law):
        return False
    for i in range(len(points)):
        logp[i] = log_probability(points[i], law)
    return True


@kernel
def likelihood(packed: Any, counts: Any, rates: Any, captures: Any, logp: Any, score: Any) -> bool:
    """See `Kernel`. `packed` is a law's `program()`."""
    program, size = read_program(packed), DUAL_SIZE if score.size else 1
    floats = np.empty((len(rates) + 1) * (1 + DUAL_SIZE) + len(counts))  # one allocation for the three
    row, points, duals = floats[: len(rates) + 1], floats[len(floats) - len(counts) :], floats[len(rates) + 1 :]
    for j in range(len(rates)):
        row[j] = rates[j]
    for i in range(len(counts)):
        points[i] = counts[i]
    scratch, least = (new_workspace(program, size, 0), new_table(0, size)), -1
    goal = SweepGoal(_FIT_BITS, _FIT_LEVELS * program.row_width * size, False)
    for c in range(len(captures)):
        row[-1] = captures[c]
        if program.is_zinb:
            if not _zinb_terms(packed, points, counts, row, logp[c], score[c]):
                return False
            continue
        least = least_top(program, row) if least < 0 else least
        if score.size:
            status, scratch = scores_at(program, points, row, least, goal, logp[c], score[c], duals, scratch)
        else:
            need = counts[-1] if len(counts) else 0
            status, length, scratch = observe(program, row, least, need, False, goal, 0.0, scratch)
            _, table = scratch
            for i in range(len(counts)):
                n = counts[i]
                logp[c, i] = as_logarithm(table.mantissas[n], table.exponents[n]) if n < length else -math.inf
        if status != SOLVED:
            return False
    return True
