"""Instructions in the place of five functions that Numba would compile from Python, anew for each type of argument."""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

_ALIGNMENT = 32


def _extreme(beats: Any) -> Any:
    """As in Python, the first number stays unless the second beats it. That decides what becomes of NaN."""

    def typing(typing_context: Any, first: Any, second: Any) -> Any:
        common = typing_context.unify_types(first, second)

        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            test = context.get_function(beats, types.boolean(common, common))
            return builder.select(test(builder, values[::-1]), values[1], values[0])

        return (common(common, common), emit) if isinstance(common, types.Number | types.Boolean) else None

    return intrinsic(typing)


@intrinsic
def _integer(_typing: Any, number: Any) -> Any:
    result = number if isinstance(number, types.Integer) else types.int64
    return result(number), lambda context, builder, _signature, values: context.cast(builder, values[0], number, result)


def _new_array(shape: Any, dtype: Any, cleared: bool) -> tuple[Any, Any]:
    """The array's type, and what makes it. The shape comes as a tuple of int64, or as one."""
    array_type = types.Array(dtype, len(shape) if isinstance(shape, types.BaseTuple) else 1, "C")

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lengths = cgutils.unpack_tuple(builder, values[0]) if isinstance(shape, types.BaseTuple) else [values[0]]
        item = context.get_data_type(dtype)
        sizes, is_bad = [cgutils.intp_t(context.get_abi_sizeof(item))], cgutils.false_bit
        for length in reversed(lengths):
            size, overflows = cgutils.unpack_tuple(builder, builder.smul_with_overflow(sizes[0], length), 2)
            sizes.insert(0, size)
            is_bad = builder.or_(is_bad, builder.or_(overflows, cgutils.is_neg_int(builder, length)))
        with builder.if_then(is_bad, likely=False):
            context.call_conv.return_user_exc(builder, ValueError, ("no array can have that shape",))
        memory = context.nrt.meminfo_alloc_aligned(builder, sizes[0], _ALIGNMENT)
        data, array = context.nrt.meminfo_data(builder, memory), context.make_array(array_type)(context, builder)
        if cleared:
            cgutils.memset(builder, data, sizes[0], 0)
        populate_array(array, builder.bitcast(data, item.as_pointer()), lengths, sizes[1:], sizes[-1], memory)
        return array._getvalue()

    return array_type, emit


def _allocators(cleared: bool) -> tuple[Any, Any]:
    """Without a dtype, and with one."""

    def widened(shape: Any) -> Any:
        return types.UniTuple(types.int64, len(shape)) if isinstance(shape, types.BaseTuple) else types.int64

    def of_floats(_typing: Any, shape: Any) -> Any:
        array_type, emit = _new_array(shape, types.float64, cleared)
        return array_type(widened(shape)), emit

    def of_dtype(_typing: Any, shape: Any, dtype: Any) -> Any:
        array_type, emit = _new_array(shape, dtype.dtype, cleared)
        return array_type(widened(shape), dtype), emit

    return intrinsic(of_floats), intrinsic(of_dtype)


# By the function and the number of its arguments.
SUBSTITUTES: dict[tuple[Any, int], Any] = {
    (min, 2): _extreme(operator.lt),
    (max, 2): _extreme(operator.gt),
    (int, 1): _integer,
    **{(np.empty, count): allocator for count, allocator in enumerate(_allocators(False), 1)},
    **{(np.zeros, count): allocator for count, allocator in enumerate(_allocators(True), 1)},
}
