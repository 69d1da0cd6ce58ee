"""Exact derivatives of a module's NumPy formulas, by forward differentiation. `routes` says what a jet is."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .wide.arrays import WideArray

ListFormula = Callable[..., Sequence[Any]]  # of numbers, arrays, `WideArray`s or `Tangent`s


def _digamma(x: np.ndarray) -> np.ndarray:
    y = x + 20.0
    tail = np.polyval([-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0.0], 1.0 / (y * y))
    return np.log(y) - 0.5 / y + tail - sum(1.0 / (x + k) for k in range(20))


# For each function, its derivative by each argument, from the result and the arguments.
_PARTIALS: dict[np.ufunc, tuple[Callable[..., Any], ...]] = {
    np.add: (lambda *_: 1.0, lambda *_: 1.0),
    np.subtract: (lambda *_: 1.0, lambda *_: -1.0),
    np.negative: (lambda *_: -1.0,),
    np.multiply: (lambda z, x, y: y, lambda z, x, y: x),
    np.divide: (lambda z, x, y: np.divide(1.0, y), lambda z, x, y: -z / y),
    np.power: (lambda z, x, y: y * np.power(x, y - 1.0), lambda z, x, y: z * np.log(x)),
    np.sqrt: (lambda z, x: 0.5 / z,),
    np.exp: (lambda z, x: z,),
    np.expm1: (lambda z, x: np.exp(x),),
    np.log: (lambda z, x: np.divide(1.0, x),),
    np.log1p: (lambda z, x: np.divide(1.0, 1.0 + x),),
    np.sin: (lambda z, x: np.cos(x),),
    np.cos: (lambda z, x: -np.sin(x),),
    np.sinh: (lambda z, x: np.cosh(x),),
    np.cosh: (lambda z, x: np.sinh(x),),
    np.tanh: (lambda z, x: np.power(np.cosh(x), -2.0),),
    np.absolute: (lambda z, x: np.sign(x),),
    np.minimum: (lambda z, x, y: 1.0 * (x <= y), lambda z, x, y: 1.0 * (x > y)),
    np.maximum: (lambda z, x, y: 1.0 * (x >= y), lambda z, x, y: 1.0 * (x < y)),
}


class Tangent(np.lib.mixins.NDArrayOperatorsMixin):
    """A value with its derivative in one direction, under NumPy's operators. Comparisons and floors have none."""

    def __init__(self, value: Any, derivative: Any) -> None:
        self.value, self.derivative = value, derivative

    def __array_ufunc__(self, function: np.ufunc, method: str, *arguments: Any) -> Any:
        values = [_parts(x)[0] for x in arguments]
        result = function(*values)
        if function not in _PARTIALS:
            return result
        pairs = zip(_PARTIALS[function], arguments, strict=True)
        terms = [partial(result, *values) * x.derivative for partial, x in pairs if isinstance(x, Tangent)]
        # 0 times infinity comes from a part that is flat there, as (K/m)^n is in a Hill function at m = 0.
        return Tangent(result, sum(np.where(term == term, term, 0.0) for term in terms))

    def __array_function__(self, function: Callable[..., Any], kinds: object, arguments: Any, options: Any) -> Any:
        if function is not np.where:
            return NotImplemented
        condition, first, second = arguments
        return Tangent(*(np.where(condition, x, y) for x, y in zip(_parts(first), _parts(second), strict=True)))


def _parts(x: Any) -> tuple[Any, Any]:
    return (x.value, x.derivative) if isinstance(x, Tangent) else (x, 0.0)


def array_log_gamma(x: Any) -> Any:
    """Infinite at the poles, which a formula may reach in a branch that it does not take."""
    if isinstance(x, Tangent):
        return Tangent(array_log_gamma(x.value), _digamma(np.asarray(x.value)) * x.derivative)
    return np.vectorize(lambda y: math.inf if y <= 0.0 and y % 1.0 == 0.0 else math.lgamma(y), [float])(np.asarray(x))


def array_erf(x: Any) -> Any:
    if isinstance(x, Tangent):
        return Tangent(array_erf(x.value), np.exp(-x.value * x.value) * (2.0 / math.sqrt(math.pi)) * x.derivative)
    return np.vectorize(math.erf, [float])(np.asarray(x))


def values_of(formula: ListFormula, arguments: Sequence[ArrayLike]) -> list[np.ndarray]:
    """The formula's values, even where its parts overflow. An imaginary part is a derivative, in and out."""

    def run(number: Callable[[np.ndarray], Any]) -> list[np.ndarray]:
        arrays = map(np.asarray, arguments)
        given = (Tangent(number(x.real), number(x.imag)) if _moves(x) else number(x.real) for x in arrays)
        return list(map(_packed, formula(*given)))

    try:
        with np.errstate(over="raise", under="raise", divide="ignore", invalid="ignore"):
            return run(np.asarray)
    except FloatingPointError:
        with np.errstate(all="ignore"):
            return run(WideArray)


def _moves(x: np.ndarray) -> bool:
    return x.dtype.kind == "c" and bool(x.imag.any())


def _packed(result: Any) -> np.ndarray:
    if not isinstance(result, Tangent):
        return np.asarray(result, float)
    value, derivative = np.broadcast_arrays(np.asarray(result.value), np.asarray(result.derivative))
    packed = value.astype(complex)
    packed.imag = derivative
    return packed


def jets_of(formula: ListFormula, jets: np.ndarray) -> np.ndarray:
    """A jet for each of the formula's values, from one for each of its arguments."""
    columns = [np.array(values_of(formula, list(jets[:, 0])))]
    for direction in jets.T[1:]:
        columns.append(np.array(values_of(formula, list(jets[:, 0] + 1j * direction))).imag)
    return np.stack(columns, axis=1)


def jet_product(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    product = x * y[..., :1]
    product[..., 1:] += x[..., :1] * y[..., 1:]
    return product
