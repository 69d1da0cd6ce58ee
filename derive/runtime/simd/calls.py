"""Calls out of compiled code: to a model's own routine, to a likelihood kernel, and to the interpreter.

A model's routine is passed by address. So everything else is compiled once, for all models.
"""

from collections.abc import Callable, Iterable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.ccallback import CFunc
from numba.core.cgutils import ir
from numba.extending import intrinsic

from ..threads import raise_if_interrupted
from .arithmetic import DUAL, FLOAT, LANES
from .caching import cache_for
from .compiling import OPTIONS, compiler_lock
from .pipeline import KernelCompiler
from .primitives import pointer_into
from .separate import emit_call

# A likelihood kernel's arguments: a program, counts, rates, captures, and room for log-probabilities and scores.
_INTEGERS, _VECTOR = types.int64[::1], types.float64[::1]
_ARGUMENTS = (_INTEGERS, _INTEGERS, _VECTOR, _VECTOR, types.float64[:, ::1], types.float64[:, :, ::1])


class Routine:
    """A model's function of (rates, level, work), written once and compiled for each type of number on demand."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._cache = function, cache_for(function)  # now, while the file is the one that was imported
        self._compiled: dict[Any, Any] = {}

    def address(self, number: Any) -> int:
        with compiler_lock():
            if number not in self._compiled:
                arguments = (types.CPointer(number), types.int64, types.CPointer(number))
                compiled = CFunc(self._function, (arguments, types.void), {}, dict(OPTIONS), KernelCompiler)
                compiled._cache = self._cache
                compiled.compile()
                self._compiled[number] = compiled
            return self._compiled[number].address

    def addresses(self, fields: Iterable[str]) -> dict[str, int]:
        """For those fields of a `Program`."""
        return {
            field: self.address({"on_floats": FLOAT, "on_duals": DUAL, "on_lanes": LANES}[field]) for field in fields
        }


def _call_routine(builder: Any, address: Any, rates: Any, level: Any, work: Any) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [rates.type, level.type, work.type])
    builder.call(builder.inttoptr(address, prototype.as_pointer()), [rates, level, work])


@intrinsic
def run_routine(_typing: Any, address: Any, rates: Any, level: Any, work: Any) -> Any:
    """Call a `Routine` on two contiguous arrays."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        first = context.make_array(rates)(context, builder, values[1]).data
        second = context.make_array(work)(context, builder, values[3]).data
        _call_routine(builder, values[0], first, values[2], second)

    return types.void(types.int64, rates, types.int64, work), emit


@intrinsic
def run_routine_at(_typing: Any, address: Any, rates: Any, first_rate: Any, work: Any, first_result: Any) -> Any:
    """Call a `Routine` of lanes on the parts of two arrays that begin so many floats in."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        first = pointer_into(context, builder, rates, values[1], values[2], LANES)
        second = pointer_into(context, builder, work, values[3], values[4], LANES)
        _call_routine(builder, values[0], first, values[2].type(0), second)

    return types.void(types.int64, rates, types.int64, work, types.int64), emit


@intrinsic
def routine_result(_typing: Any, record: Any, address: Any, rates: Any, offset: Any, like: Any) -> Any:
    """What a `Routine` writes, as that named tuple. The rates start at `offset`, and are numbers of `like`'s type."""
    result = types.NamedUniTuple(like, len(record.instance_class._fields), record.instance_class)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        first = pointer_into(context, builder, rates, values[2], values[3], like)
        fields = cgutils.alloca_once(builder, context.get_value_type(result))
        _call_routine(builder, values[1], first, values[3].type(0), builder.bitcast(fields, first.type))
        return builder.load(fields)

    return result(record, types.int64, rates, types.int64, like), emit


def address_of(likelihood: Any) -> int:
    """Called by address, a kernel is not compiled into each caller, and no cache holds a stale copy."""
    compiled = likelihood.get_compile_result(types.boolean(*_ARGUMENTS))
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


@intrinsic
def call_kernel(_typing: Any, address: Any, arguments: Any) -> Any:
    """Call a likelihood kernel on the tuple of its arguments."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return emit_call(context, builder, values[0], types.boolean(*_ARGUMENTS), values[1])

    return types.boolean(types.int64, types.Tuple(_ARGUMENTS)), emit


@intrinsic
def check_interrupt(_typing: Any, condition: Any) -> Any:
    """If the condition holds, let Ctrl-C end the kernel. That takes the interpreter lock, so it should hold only
    once in some milliseconds of work."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        with builder.if_then(values[0], likely=False):
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            function = python.unserialize(python.serialize_object(raise_if_interrupted))
            result = python.call_function_objargs(function, ())
            python.decref(function)
            python.decref(result)
            python.gil_release(lock)
            with builder.if_then(cgutils.is_null(builder, result), likely=False):
                context.call_conv.return_exc(builder)

    return types.void(types.boolean), emit
