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
    combined,
    instruction,
    joined,
    llvm_function,
    operand,
    parts,
    spread,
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
        chosen = builder.icmp_signed("==", positions, spread(builder, index, positions.type))
        return joined(builder, DUAL, number, builder.uitofp(chosen, DUAL.layout.elements[1]))

    return DUAL(FLOAT, types.int64), _emitter(emit)


@intrinsic
def derivative_of(_typing: Any, dual: Any, position: Any) -> Any:
    return FLOAT(DUAL, types.int64), _emitter(lambda b, number, index: b.extract_element(parts(b, number)[1], index))


@intrinsic
def cast_like(_typing: Any, model: Any, value: Any) -> Any:
    """The value as the kind of number that `model` is, or points to."""
    kind = getattr(model, "dtype", model)
    return kind(model, kind), _emitter(lambda _builder, _model, number: number)


@intrinsic
def primal(_typing: Any, number: Any) -> Any:
    """The number without derivatives."""
    if number == DUAL:
        return FLOAT(DUAL), _emitter(lambda builder, dual: parts(builder, dual)[0])
    return operand(number)(operand(number)), _emitter(lambda _builder, value: value)


@intrinsic
def chained(_typing: Any, argument: Any, value: Any, slope: Any) -> Any:
    """f(argument), from f's value and slope there. A derivative of 0 stays 0, whatever the slope."""
    kind = widest(argument, value)

    def emit(builder: Any, number: Any, result: Any, factor: Any) -> Any:
        slopes = parts(builder, number)[1]
        if slopes is not None:
            still = builder.fcmp_ordered("==", slopes, slopes.type(None))
            slopes = builder.select(still, slopes, instruction(builder, "fmul", slopes, factor))
        return joined(builder, kind, parts(builder, result)[0], slopes)

    return kind(operand(argument), operand(value), operand(slope)), _emitter(emit)


@intrinsic
def where(_typing: Any, condition: Any, chosen: Any, other: Any) -> Any:
    kind = LANES if condition == MASK else widest(chosen, other)

    def emit(builder: Any, test: Any, *numbers: Any) -> Any:
        pairs = zip(*(parts(builder, number) for number in numbers), strict=True)
        return joined(builder, kind, *(builder.select(test, a, b) for a, b in pairs if a is not None))

    return kind(MASK if condition == MASK else types.boolean, kind, kind), _emitter(emit)


@intrinsic
def any_lane(_typing: Any, condition: Any) -> Any:
    """Whether the condition holds in any lane."""
    bits = ir.IntType(LANE_COUNT if condition == MASK else 1)
    test = _emitter(lambda builder, mask: builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0)))
    return types.boolean(condition), test


def _stepwise(name: str) -> Any:
    def typing(_typing: Any, number: Any) -> Any:
        kind = operand(number)
        return kind(kind), _emitter(lambda b, x: joined(b, kind, llvm_function(b, name, parts(b, x)[0])))

    return intrinsic(typing)


floor = _stepwise("floor")
flat_sqrt = _stepwise("sqrt")  # without derivatives


@intrinsic
def flat_power(_typing: Any, base: Any, exponent: Any) -> Any:
    """Without derivatives."""
    kind = LANES if LANES in (base, exponent) else FLOAT
    emit = _emitter(lambda b, x, y: joined(b, kind, llvm_function(b, "pow", parts(b, x)[0], parts(b, y)[0])))
    return kind(operand(base), operand(exponent)), emit


@intrinsic
def product_error(_typing: Any, left: Any, right: Any) -> Any:
    """What rounding takes from left * right, exactly."""
    kind = widest(left, right)

    def emit(builder: Any, *numbers: Any) -> Any:
        a, b = (parts(builder, number)[0] for number in numbers)
        return joined(builder, kind, llvm_function(builder, "fma", a, b, builder.fneg(builder.fmul(a, b))))

    return kind(kind, kind), _emitter(emit)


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
        field = builder.lshr(builder.bitcast(value, words), spread(builder, _WORD(52), words))
        shifted = builder.bitcast(builder.or_(field, spread(builder, _WORD(0x433 << 52), words)), value.type)
        return joined(builder, number, instruction(builder, "fsub", shifted, DOUBLE(2.0**52 + 1023)))

    return number(number), _emitter(emit)


@intrinsic
def two_to(_typing: Any, number: Any) -> Any:
    """2 to a whole power: 0 below -1022, and infinite above 1023."""

    def emit(builder: Any, x: Any) -> Any:
        value = parts(builder, x)[0]
        for order, bound in ((">", -1023.0), ("<", 1024.0)):
            limit = spread(builder, DOUBLE(bound), value.type)
            value = builder.select(builder.fcmp_ordered(order, value, limit), value, limit)
        words = _words(value)
        field = builder.bitcast(instruction(builder, "fadd", value, DOUBLE(2.0**52 + 1023)), words)
        return joined(
            builder, number, builder.bitcast(builder.shl(field, spread(builder, _WORD(52), words)), value.type)
        )

    return number(number), _emitter(emit)


def pointer_into(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, kind: Any) -> Any:
    """A pointer to a number of that kind, `offset` floats into a contiguous array."""
    data = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), context.get_value_type(kind).as_pointer())


@intrinsic
def load(_typing: Any, array: Any, offset: Any, model: Any) -> Any:
    """The number of `model`'s kind that starts `offset` floats into the array."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(pointer_into(context, builder, array, values[0], values[1], model))

    return model(array, types.int64, model), emit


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
def lanes_at(_typing: Any, address: Any) -> Any:
    return LANES(types.int64), _emitter(lambda b, number: b.load(b.inttoptr(number, LANES.layout.as_pointer())))


@intrinsic
def prefetch(_typing: Any, address: Any) -> Any:
    """Ask for the cache line at an address, which need not be valid."""

    def emit(builder: Any, number: Any) -> None:
        pointer, flag = builder.inttoptr(number, cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer.type, flag, flag, flag])
        builder.call(
            cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"),
            [pointer, flag(0), flag(3), flag(1)],
        )

    return types.void(types.int64), _emitter(emit)
