"""Two more types of number for Numba, so that one formula serves three purposes.

A float is one value. `Lanes` is eight values in vector registers. A `Dual` is a value with four derivatives.
Their operators are emitted as LLVM instructions, which costs little to compile and leaves nothing to a vectoriser.
"""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.cgutils import ir
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable

LANE_COUNT, DERIVATIVE_COUNT = 8, 4
DUAL_SIZE = 1 + DERIVATIVE_COUNT
DOUBLE = ir.DoubleType()


class _Compound(types.Type):
    def __init__(self) -> None:
        super().__init__(name=type(self).__name__)

    def can_convert_from(self, _typing: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Float | types.Integer) else None


class Lanes(_Compound):
    # Packed, so that it may lie anywhere in an array of floats.
    layout = ir.LiteralStructType([ir.VectorType(DOUBLE, LANE_COUNT)], packed=True)


class Dual(_Compound):
    layout = ir.LiteralStructType([DOUBLE, ir.VectorType(DOUBLE, DERIVATIVE_COUNT)], packed=True)


class Mask(types.Type):
    """The outcome of comparing lanes."""

    layout = ir.VectorType(ir.IntType(1), LANE_COUNT)


FLOAT, LANES, DUAL, MASK = types.float64, Lanes(), Dual(), Mask("Mask")


@register_model(Lanes)
@register_model(Dual)
@register_model(Mask)
class _Layout(models.PrimitiveModel):
    def __init__(self, manager: Any, number_type: Any) -> None:
        super().__init__(manager, number_type, number_type.layout)


def widest(*number_types: Any) -> Any:
    """The type of number that a formula in these gives; None if one of them is no number."""
    if all(isinstance(number_type, _Compound | types.Float | types.Integer) for number_type in number_types):
        return next((number_type for number_type in number_types if isinstance(number_type, _Compound)), FLOAT)
    return None


def operand(number_type: Any) -> Any:
    return number_type if isinstance(number_type, _Compound) else FLOAT


def broadcast(builder: Any, value: Any, like: Any) -> Any:
    """The value in every lane, if `like` is a vector and it is not."""
    if isinstance(value.type, ir.VectorType) or not isinstance(like, ir.VectorType):
        return value
    index = ir.IntType(32)
    single = builder.insert_element(ir.VectorType(value.type, like.count)(ir.Undefined), value, index(0))
    return builder.shuffle_vector(single, single, ir.VectorType(index, like.count)(None))


def parts(builder: Any, number: Any) -> tuple[Any, Any]:
    """The value, a double or a vector of them, and the derivatives or None."""
    if number.type == DOUBLE:
        return number, None
    return builder.extract_value(number, 0), builder.extract_value(number, 1) if number.type == Dual.layout else None


def joined(builder: Any, number_type: Any, value: Any, derivatives: Any = None) -> Any:
    if number_type == FLOAT:
        return value
    number = builder.insert_value(
        number_type.layout(None), broadcast(builder, value, number_type.layout.elements[0]), 0
    )
    return number if derivatives is None else builder.insert_value(number, derivatives, 1)


def instruction(builder: Any, name: str, left: Any, right: Any) -> Any:
    left, right = broadcast(builder, left, right.type), broadcast(builder, right, left.type)
    return getattr(builder, name)(left, right, flags=("contract",))


def llvm_function(builder: Any, name: str, *values: Any) -> Any:
    shape = next((value.type for value in values if value.type != DOUBLE), DOUBLE)
    suffix = "f64" if shape == DOUBLE else f"v{shape.count}f64"
    prototype = ir.FunctionType(shape, [shape] * len(values))
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{suffix}")
    return builder.call(function, [broadcast(builder, value, shape) for value in values])


def combined(builder: Any, number_type: Any, name: str, left: Any, right: Any) -> Any:
    """The sum, difference, product or quotient, with its derivatives."""
    (a, da), (b, db) = parts(builder, left), parts(builder, right)
    value = instruction(builder, name, a, b)
    if db is not None and name != "fadd":
        factor = a if name == "fmul" else builder.fneg(value) if name == "fdiv" else DOUBLE(-1.0)
        db = instruction(builder, "fmul", db, factor)
    if da is not None and name == "fmul":
        da = instruction(builder, "fmul", da, b)
    derivatives = da if db is None else db if da is None else instruction(builder, "fadd", da, db)
    if derivatives is not None and name == "fdiv":
        derivatives = instruction(builder, "fmul", derivatives, builder.fdiv(DOUBLE(1.0), b))
    return joined(builder, number_type, value, derivatives)


def _define_operator(operation: Any, name: str) -> None:
    compares = not name.startswith("f")

    @type_callable(operation)
    def _typing(_context: Any) -> Any:
        def result(left: Any, right: Any) -> Any:
            number_type = widest(left, right)
            if not isinstance(number_type, _Compound):
                return None
            return ((MASK if number_type == LANES else types.boolean) if compares else number_type)(
                operand(left), operand(right)
            )

        return result

    def emit(_context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if not compares:
            return combined(builder, signature.return_type, name, *values)
        a, b = (parts(builder, value)[0] for value in values)
        return builder.fcmp_ordered(name, broadcast(builder, a, b.type), broadcast(builder, b, a.type))

    for pair in ((_Compound, _Compound), (_Compound, types.Float), (types.Float, _Compound)):
        lower_builtin(operation, *pair)(emit)


def _as_words(builder: Any, mask: Any) -> Any:
    """Behind a fence, for LLVM would pack the lanes of a mask into one register and unpack them again."""
    words = builder.sext(broadcast(builder, mask, Mask.layout), ir.VectorType(ir.IntType(64), LANE_COUNT))
    fenced = llvm_function(builder, "arithmetic.fence", builder.bitcast(words, Lanes.layout.elements[0]))
    return builder.bitcast(fenced, words.type)


def _define_connective(operation: Any, name: str) -> None:
    @type_callable(operation)
    def _typing(_context: Any) -> Any:
        return lambda left, right: MASK if MASK in (left, right) else None

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        words = getattr(builder, name)(*(_as_words(builder, value) for value in values))
        return builder.icmp_signed("<", words, words.type(None))

    for pair in ((Mask, Mask), (Mask, types.Boolean), (types.Boolean, Mask)):
        lower_builtin(operation, *pair)(emit)


for _operations, _instruction in (
    ((operator.add, operator.iadd), "fadd"),
    ((operator.sub, operator.isub), "fsub"),
    ((operator.mul, operator.imul), "fmul"),
    ((operator.truediv,), "fdiv"),
    ((operator.lt,), "<"),
    ((operator.le,), "<="),
    ((operator.gt,), ">"),
    ((operator.ge,), ">="),
    ((operator.eq,), "=="),
    ((operator.ne,), "!="),
):
    for _operation in _operations:
        _define_operator(_operation, _instruction)
_define_connective(operator.and_, "and_")
_define_connective(operator.or_, "or_")


@type_callable(operator.neg)
def _type_negation(_context: Any) -> Any:
    return lambda number: number if isinstance(number, _Compound) else None


@lower_builtin(operator.neg, _Compound)
def _emit_negation(_context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return combined(builder, signature.return_type, "fmul", values[0], DOUBLE(-1.0))


@lower_cast(types.Float, _Compound)
@lower_cast(types.Integer, _Compound)
def _emit_constant(context: Any, builder: Any, source: Any, number_type: Any, value: Any) -> Any:
    return joined(builder, number_type, context.cast(builder, value, source, FLOAT))
