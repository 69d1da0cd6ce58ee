"""What the compiled parts of the fitter share: their records, and the call of a likelihood kernel."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

COORDINATE, CONSTANT, CALL, ADD, MULTIPLY, POWER, EXP, EXPM1, LOG, LOG1P = range(10)

# A kernel's arguments: a module's program, counts, rates, captures, and room for log-probabilities and scores.
_INTEGERS, _VECTOR = types.int64[::1], types.float64[::1]
_ARGUMENTS = (_INTEGERS, _INTEGERS, _VECTOR, _VECTOR, types.float64[:, ::1], types.float64[:, :, ::1])


class Space(NamedTuple):
    """The box of coordinates that is searched, and the program that turns a point of it into rates and quantities."""

    kernel: int  # its address in this process
    law: np.ndarray  # the generated module's own program, for the kernel
    caller: int  # the address of the kernel that serves CALL; 0 leaves such registers empty
    instructions: np.ndarray
    numbers: np.ndarray
    rates: np.ndarray  # the register of each of the kernel's rates
    lower: np.ndarray
    upper: np.ndarray
    closed: np.ndarray  # whether the lower bound is a law of the model; every other bound stands in for infinity


class Histograms(NamedTuple):
    """Genes as runs of distinct counts. A log-likelihood is the sum of weight x logpmf over counts and captures."""

    offsets: np.ndarray
    counts: np.ndarray
    cells: np.ndarray  # how many cells have that count
    weights: np.ndarray  # counts x captures
    captures: np.ndarray
    # Genes x nodes. Where a gene's weights here are not all 0, they take the place of those of its count 0.
    zero_weights: np.ndarray
    zero_captures: np.ndarray


def address_of(kernel: Any) -> int:
    """A kernel is called by address, so that it is not compiled into each caller, and no cache holds a stale copy."""
    compiled = kernel.get_compile_result(types.boolean(*_ARGUMENTS))
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call_kernel(_typing: Any, address: Any, arguments: Any) -> Any:
    """False where the rates have no law that can be computed."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        convention = context.call_conv
        function = builder.inttoptr(values[0], convention.get_function_type(types.boolean, _ARGUMENTS).as_pointer())
        unpacked = [builder.extract_value(values[1], place) for place in range(len(_ARGUMENTS))]
        status, result = convention.call_function(builder, function, types.boolean, _ARGUMENTS, unpacked)
        with builder.if_then(status.is_error, likely=False):
            convention.return_status_propagate(builder, status)
        return result

    return types.boolean(types.int64, types.Tuple(_ARGUMENTS)), emit
