"""Operations on floats, lanes and duals alike that are no operators: selection, bits and memory."""

from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.cgutils import ir
from numba.extending import intrinsic

from .arithmetic import (
    DERIVATIVE_COUNT,
    DOUBLE,
    DUAL,
    FLOAT,
    LANE_COUNT,
    LANES,
    MASK,
    broadcast,
    combined,
    instruction,
    joined,
    llvm_function,
    operand,
    parts,
    widest,
)

_WORD = ir.IntType(64)


def _emitter(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _context, builder, _signature, values: emit(builder, *values)


@intrinsic
def as_lanes(_typing: Any, value: Any) -> Any:
    return LANES(LANES), _emitter(lambda _builder, number: number)


@intrinsic
def as_dual(_typing: Any, value: Any) -> Any:
    return DUAL(DUAL), _emitter(lambda _builder, number: number)


@intrinsic
def variable(_typing: Any, value: Any, position: Any) -> Any:
    """A dual whose derivative at that position, if it has one, is 1."""

    def emit(builder: Any, number: Any, index: Any) -> Any:
        positions = ir.VectorType(_WORD, DERIVATIVE_COUNT)(list(range(DERIVATIVE_COUNT)))
        chosen = builder.icmp_signed("==", positions, broadcast(builder, index, positions.type))
        return joined(builder, DUAL, number, builder.uitofp(chosen, DUAL.layout.elements[1]))

    return DUAL(FLOAT, types.int64), _emitter(emit)


@intrinsic
def derivative_of(_typing: Any, dual: Any, position: Any) -> Any:
    return FLOAT(DUAL, types.int64), _emitter(lambda b, number, index: b.extract_element(parts(b, number)[1], index))


@intrinsic
def cast_like(_typing: Any, like: Any, value: Any) -> Any:
    """The value as the type of number that `like` is, or points to."""
    number_type = getattr(like, "dtype", like)
    return number_type(like, number_type), _emitter(lambda _builder, _model, number: number)


@intrinsic
def primal(_typing: Any, number: Any) -> Any:
    """The number without derivatives."""
    if number == DUAL:
        return FLOAT(DUAL), _emitter(lambda builder, dual: parts(builder, dual)[0])
    return operand(number)(operand(number)), _emitter(lambda _builder, value: value)


@intrinsic
def chained(_typing: Any, argument: Any, value: Any, derivative: Any) -> Any:
    """f(argument), from f's value and derivative there. A derivative of 0 stays 0, whatever f's."""
    number_type = widest(argument, value)

    def emit(builder: Any, number: Any, result: Any, factor: Any) -> Any:
        derivatives = parts(builder, number)[1]
        if derivatives is not None:
            still = builder.fcmp_ordered("==", derivatives, derivatives.type(None))
            derivatives = builder.select(still, derivatives, instruction(builder, "fmul", derivatives, factor))
        return joined(builder, number_type, parts(builder, result)[0], derivatives)

    return number_type(operand(argument), operand(value), operand(derivative)), _emitter(emit)


@intrinsic
def where(_typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    number_type = LANES if condition == MASK else widest(chosen, other)

    def emit(builder: Any, test: Any, *numbers: Any) -> Any:
        pairs = zip(*(parts(builder, number) for number in numbers), strict=True)
        return joined(builder, number_type, *(builder.select(test, a, b) for a, b in pairs if a is not None))

    return number_type(MASK if condition == MASK else types.boolean, number_type, number_type), _emitter(emit)


@intrinsic
def any_lane(_typing: Any, condition: Any) -> Any:
    """Whether the condition holds in any lane."""
    bits = ir.IntType(LANE_COUNT if condition == MASK else 1)
    test = _emitter(lambda builder, mask: builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0)))
    return types.boolean(condition), test


def _stepwise(name: str) -> Any:
    def typing(_typing: Any, number: Any) -> Any:
        number_type = operand(number)
        return number_type(number_type), _emitter(
            lambda b, x: joined(b, number_type, llvm_function(b, name, parts(b, x)[0]))
        )

    return intrinsic(typing)


floor = _stepwise("floor")
flat_sqrt = _stepwise("sqrt")  # without derivatives


@intrinsic
def flat_power(_typing: Any, base: Any, exponent: Any) -> Any:
    """Without derivatives."""
    number_type = LANES if LANES in (base, exponent) else FLOAT
    emit = _emitter(lambda b, x, y: joined(b, number_type, llvm_function(b, "pow", parts(b, x)[0], parts(b, y)[0])))
    return number_type(operand(base), operand(exponent)), emit


@intrinsic
def product_error(_typing: Any, left: Any, right: Any) -> Any:
    """What rounding takes from left * right, exactly."""
    number_type = widest(left, right)

    def emit(builder: Any, *numbers: Any) -> Any:
        a, b = (parts(builder, number)[0] for number in numbers)
        return joined(builder, number_type, llvm_function(builder, "fma", a, b, builder.fneg(builder.fmul(a, b))))

    return number_type(number_type, number_type), _emitter(emit)


@intrinsic
def polynomial(_typing: Any, number: Any, coefficients: Any) -> Any:
    """With the constant first. Even and odd terms run as two chains, which halves the latency."""

    def emit(builder: Any, x: Any, packed: Any) -> Any:
        def step(total: Any, factor: Any, term: Any) -> Any:
            return combined(builder, number, "fadd", combined(builder, number, "fmul", total, factor), term)

        square, terms = combined(builder, number, "fmul", x, x), cgutils.unpack_tuple(builder, packed)
        halves = []
        for half in (terms[1::2], terms[::2]):
            total = half.pop()
            while half:
                total = step(total, square, half.pop())
            halves.append(total)
        return step(halves[0], x, halves[1])

    return number(number, coefficients), _emitter(emit)


def _words(value: Any) -> Any:
    return _WORD if value.type == DOUBLE else ir.VectorType(_WORD, LANE_COUNT)


@intrinsic
def exponent_of(_typing: Any, number: Any) -> Any:
    """The floor of log2 of a positive number; -1023 for 0."""

    def emit(builder: Any, x: Any) -> Any:
        value = parts(builder, x)[0]
        words = _words(value)
        field = builder.lshr(builder.bitcast(value, words), broadcast(builder, _WORD(52), words))
        shifted = builder.bitcast(builder.or_(field, broadcast(builder, _WORD(0x433 << 52), words)), value.type)
        return joined(builder, number, instruction(builder, "fsub", shifted, DOUBLE(2.0**52 + 1023)))

    return number(number), _emitter(emit)


@intrinsic
def leading_power(_typing: Any, number: Any) -> Any:
    """The greatest power of two that is at most its size: 0 for a subnormal number, and infinite for NaN."""

    def emit(builder: Any, x: Any) -> Any:
        value = parts(builder, x)[0]
        field = builder.and_(
            builder.bitcast(value, _words(value)), broadcast(builder, _WORD(0x7FF << 52), _words(value))
        )
        return joined(builder, number, builder.bitcast(field, value.type))

    return number(number), _emitter(emit)


@intrinsic
def two_to(_typing: Any, number: Any) -> Any:
    """2 to an integer power: 0 below -1022, and infinite above 1023."""

    def emit(builder: Any, x: Any) -> Any:
        value = parts(builder, x)[0]
        for order, bound in ((">", -1023.0), ("<", 1024.0)):
            limit = broadcast(builder, DOUBLE(bound), value.type)
            value = builder.select(builder.fcmp_ordered(order, value, limit), value, limit)
        words = _words(value)
        field = builder.bitcast(instruction(builder, "fadd", value, DOUBLE(2.0**52 + 1023)), words)
        return joined(
            builder, number, builder.bitcast(builder.shl(field, broadcast(builder, _WORD(52), words)), value.type)
        )

    return number(number), _emitter(emit)


def pointer_into(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, number_type: Any) -> Any:
    """A pointer to a number of that type, `offset` words into a contiguous array, or past an address."""
    if isinstance(array_type, types.Integer):
        data = builder.inttoptr(array, _WORD.as_pointer())
    else:
        data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(number_type).as_pointer())


@intrinsic
def floats_of(_typing: Any, packed: Any) -> Any:
    """A bytes argument as an array, which must not outlive the call."""
    array_type = types.Array(FLOAT, 1, "C", readonly=True)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        given, array = (
            context.make_array(packed)(context, builder, values[0]),
            context.make_array(array_type)(context, builder),
        )
        data, length = builder.bitcast(given.data, DOUBLE.as_pointer()), builder.lshr(given.nitems, _WORD(3))
        context.populate_array(array, data=data, shape=[length], strides=[_WORD(8)], itemsize=_WORD(8), meminfo=None)
        return array._getvalue()

    return array_type(packed), emit


@intrinsic
def load(_typing: Any, array: Any, offset: Any, like: Any) -> Any:
    """The number of `like`'s type that starts `offset` floats into the array."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(pointer_into(context, builder, array, values[0], values[1], like))

    return like(array, types.int64, like), emit


@intrinsic
def load_record(_typing: Any, record: Any, array: Any, offset: Any, stride: Any, like: Any) -> Any:
    """That named tuple, whose fields lie `stride` words apart. A field that is not used costs nothing."""
    result = types.NamedUniTuple(like, len(record.instance_class._fields), record.instance_class)

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        offsets = (builder.add(values[2], builder.mul(values[3], _WORD(i))) for i in range(result.count))
        fields = [builder.load(pointer_into(context, builder, array, values[1], at, like)) for at in offsets]
        return context.make_tuple(builder, result, fields)

    return result(record, array, types.int64, types.int64, like), emit


@intrinsic
def store(_typing: Any, array: Any, offset: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        builder.store(values[2], pointer_into(context, builder, array, values[0], values[1], number))

    return types.void(array, types.int64, number), emit


@intrinsic
def floats_in(_typing: Any, number: Any) -> Any:
    """How many floats such a number takes."""

    def emit(context: Any, _builder: Any, _signature: Any, _values: Any) -> Any:
        return _WORD(context.get_abi_sizeof(context.get_value_type(number)) // 8)

    return types.int64(number), emit


@intrinsic
def prefetch(_typing: Any, array: Any, offset: Any) -> Any:
    """Ask for the cache line that `load` would read. It need not be valid."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointer, flag = pointer_into(context, builder, array, values[0], values[1], types.int8), ir.IntType(32)
        number_type = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        builder.call(
            cgutils.get_or_insert_function(builder.module, number_type, "llvm.prefetch.p0"),
            [pointer, flag(0), flag(3), flag(1)],
        )

    return types.void(array, types.int64), emit


def _vector_at(context: Any, builder: Any, address: Any, like: Any) -> Any:
    return builder.inttoptr(address, ir.VectorType(context.get_value_type(like), LANE_COUNT).as_pointer())


@intrinsic
def load_converted(_typing: Any, address: Any, like: Any) -> Any:
    """Lanes from eight floats or integers of `like`'s type."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        found = builder.load(_vector_at(context, builder, values[0], like), align=1)
        convert = builder.sitofp if isinstance(like, types.Integer) else builder.fpext
        return joined(builder, LANES, found if like == FLOAT else convert(found, LANES.layout.elements[0]))

    return LANES(types.int64, like), emit


@intrinsic
def store_converted(_typing: Any, address: Any, number: Any, like: Any) -> Any:
    """Lanes as eight floats of `like`'s type."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        pointer, value = _vector_at(context, builder, values[0], like), parts(builder, values[1])[0]
        builder.store(value if like == FLOAT else builder.fptrunc(value, pointer.type.pointee), pointer, align=1)

    return types.void(types.int64, LANES, like), emit
