"""The trigonometric, hyperbolic, Bessel, error and incomplete gamma functions, of fractions and balls."""

from collections.abc import Callable

import sympy as sp
from flint import acb

from derive.algebra import balls
from derive.algebra.balls import ONE, ZERO, Imprecise, Number, TooCostly, Undefined
from derive.language.functions import HyperU

_LARGEST_ORDER = 3000  # beyond it, FLINT may take minutes

# Those without a branch cut, each with its value at 0.
MEROMORPHIC: dict[type, tuple[Callable[[acb], acb], Number]] = {
    sp.sin: (acb.sin, ZERO),
    sp.cos: (acb.cos, ONE),
    sp.tan: (acb.tan, ZERO),
    sp.sinh: (acb.sinh, ZERO),
    sp.cosh: (acb.cosh, ONE),
    sp.tanh: (acb.tanh, ZERO),
    sp.erf: (acb.erf, ZERO),
    sp.erfc: (acb.erfc, ONE),
    sp.erfi: (acb.erfi, ZERO),
}
# These have one where their last argument is negative. The Bessel functions I and J of whole order have none.
WITH_A_CUT = (sp.besseli, sp.besselj, sp.besselk, sp.uppergamma, sp.lowergamma, sp.expint, HyperU)


def _is_zero(x: Number) -> bool:
    return balls.is_exact(x) and x == 0


def _exact_at_zero(function: Callable[[acb], acb], value: Number) -> Callable[[Number], Number]:
    return lambda x: value if _is_zero(x) else function(acb(x))


def _positive(x: Number) -> Number:
    if balls.real(x) > 0:
        return x
    raise Undefined if balls.real(x) <= 0 else Imprecise


def _with_orders(function: Callable[..., acb], at_zero: Callable[..., Number]) -> Callable[..., Number]:
    """FLINT takes the argument first, and SymPy last."""

    def value(*arguments: Number) -> Number:
        *orders, x = arguments
        if _is_zero(x):
            return at_zero(*orders)
        if any(balls.size(order) > _LARGEST_ORDER for order in orders):
            raise TooCostly("a special function has an order that is too large")
        return function(acb(x), *map(acb, orders))

    return value


def _bessel_at_zero(order: Number) -> Number:
    return ZERO if balls.is_gamma_pole(order + 1) else balls.power(ZERO, order)


def _infinite(*_orders: Number) -> Number:
    raise Undefined


def _hyperu_at_zero(a: Number, b: Number) -> Number:
    if balls.is_gamma_pole(a):
        return balls.power(-ONE, -a) * balls.rising(b, -a)
    return balls.gamma(_positive(1 - b)) * balls.reciprocal_gamma(a - b + 1)


SPECIAL_FUNCTIONS: dict[type, Callable[..., Number]] = {
    **{kind: _exact_at_zero(*entry) for kind, entry in MEROMORPHIC.items()},
    sp.atan: _exact_at_zero(acb.atan, ZERO),
    sp.Ei: _with_orders(acb.ei, _infinite),
    sp.besseli: _with_orders(acb.bessel_i, _bessel_at_zero),
    sp.besselj: _with_orders(acb.bessel_j, _bessel_at_zero),
    sp.besselk: _with_orders(acb.bessel_k, _infinite),
    sp.uppergamma: _with_orders(acb.gamma_upper, lambda a: balls.gamma(_positive(a))),
    sp.lowergamma: _with_orders(acb.gamma_lower, lambda a: balls.power(ZERO, _positive(a))),
    sp.expint: _with_orders(acb.expint, lambda order: 1 / _positive(order - 1)),
    HyperU: _with_orders(acb.hypgeom_u, _hyperu_at_zero),
}
