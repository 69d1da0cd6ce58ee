"""Integrals and infinite products, with rigorous bounds.

FLINT integrates over a finite range (Johansson, arXiv:1802.07942). An infinite range is cut where its tail is bounded,
and a singular end is first moved to infinity. So an improper integral has a value only if it converges absolutely.
"""

import itertools
import math
from collections.abc import Callable

import sympy as sp
from flint import acb, arb, ctx
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import (
    MAX_TERMS,
    ONE,
    ZERO,
    Imprecise,
    MayDiverge,
    MayHavePole,
    Number,
    OutOfReach,
    TooCostly,
    Undefined,
)
from derive.algebra.envelopes import TailBounds, as_branches
from derive.algebra.evaluation import Evaluator, peeled, symbols_of
from derive.algebra.integrands import Integrand, integrand

Bounds = Callable[[sp.Symbol, int, Evaluator], TailBounds]
_VALUES_PER_BIT = 80
_ROUGH_BITS = 60
_MOST_BITS = 1500
_SPARE_BITS = 12  # the size of an integral is only estimated
_OCTAVES = range(-40, 41, 2)
_ENDS = [2**k for k in (*range(2, 16), *range(16, 64, 2), *range(64, 513, 16))]


def integral(expression: sp.Integral, at: Evaluator, bounds: Bounds = TailBounds) -> Number:
    if any(len(limits) != 3 for limits in expression.limits):
        raise OutOfReach("an integral has no limits")
    body, variable, low, high = peeled(expression)
    if body.has(sp.Integral) and at.most_terms != math.inf:
        raise OutOfReach("an integral of an integral takes too long")
    if ctx.prec > _MOST_BITS and at.most_terms != math.inf:
        raise TooCostly(f"an integral is evaluated to at most {_MOST_BITS} bits")
    return _Quadrature(_without_kinks(body, variable), variable, at, bounds).between(low, high)


def check_convergence(expression: sp.Integral, at: Evaluator, bounds: Bounds = TailBounds) -> None:
    """Raises MayDiverge where a tail has no bound or a divisor changes its sign. It is cheap at any values."""
    if len(expression.limits) == 1 and len(expression.limits[0]) == 3:
        body, variable, low, high = peeled(expression)
        _DryRun(_without_kinks(body, variable), variable, at, bounds).between(low, high)


def _without_kinks(body: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return body.replace(
        lambda part: isinstance(part, sp.Abs | sp.Min | sp.Max) and part.has(variable) and _is_real(part, variable),
        lambda part: sp.Piecewise(*as_branches(part)),
    )


def _is_real(kink: sp.Expr, variable: sp.Symbol) -> bool:
    return all(part.xreplace({variable: sp.Dummy(real=True)}).is_real for part in kink.args)


class _Quadrature:
    def __init__(self, body: sp.Expr, variable: sp.Symbol, at: Evaluator, bounds: Bounds) -> None:
        self.body, self.variable, self.at, self.bounds = body, variable, at, bounds
        # On a disc, only a rough bound is wanted.
        self.share = arb(2) ** -_ROUGH_BITS if at.on_disc else balls.negligible_share()

    def between(self, low: sp.Expr, high: sp.Expr) -> Number:
        first, last = self.at.extended(low), self.at.extended(high)
        if low == high or (type(first) is type(last) is not acb and first == last):
            return ZERO
        if type(first) is float:
            if type(last) is float:
                return self.between(sp.S.Zero, high) - self.between(sp.S.Zero, low)
            return -self.between(high, low)
        if (in_pieces := self._between_steps(low, high)) is not None:
            return in_pieces
        function, t = self._integrand(self.body, self.variable), sp.Dummy("t", positive=True)
        if type(last) is float:
            sign = 1 if last > 0 else -1
            if _is_regular(function, first):
                return sign * self._to_infinity(self.body.xreplace({self.variable: low + sign * t}), t)
            return self.between(low, low + sign) + self.between(low + sign, high)
        singular = [not _is_regular(function, end) for end in (first, last)]
        if not any(singular):
            return self._finite(function, acb(first), acb(last))
        if self.at.on_disc and any(self.at.depends_on(end, x) for end in (low, high) for x in self.at.on_disc):
            raise OutOfReach("a derivative moves the singular end of an integral")
        middle = (low + high) / 2
        if all(singular):
            return self._from_singular(low, middle, t) - self._from_singular(high, middle, t)
        return self._from_singular(low, high, t) if singular[0] else -self._from_singular(high, low, t)

    def _between_steps(self, low: sp.Expr, high: sp.Expr) -> Number | None:
        """With one condition settled that is linear in the variable; None if there is none. FLINT would bisect."""
        x = self.variable
        for test in sorted(self.body.atoms(Relational), key=str):
            gap = test.lhs - test.rhs
            if not gap.has(x) or not symbols_of(gap) <= {x, *self.at.point} or (slope := gap.diff(x)).has(x):
                continue
            root = -gap.xreplace({x: sp.S.Zero}) / slope
            try:
                rising, after_low, after_high = self._sign(slope), self._sign(root, low), self._sign(root, high)
            except (Undefined, Imprecise):
                continue
            if after_low * after_high < 0:
                return self.between(low, root) + self.between(root, high)
            settled = self.body.xreplace({test: test.func(-rising * (after_low + after_high), 0)})
            return type(self)(settled, x, self.at, self.bounds).between(low, high)
        return None

    def _sign(self, formula: sp.Expr, other: sp.Expr = sp.S.Zero) -> int:
        """Of their difference."""
        if other.is_infinite:
            return -1 if other == sp.oo else 1
        value = balls.real(self.at.value(formula - other))
        if value.contains(0) and not value.is_zero():
            raise Imprecise
        return int(value > 0) - int(value < 0)

    def _integrand(self, body: sp.Expr, variable: sp.Symbol) -> Integrand:
        function = integrand(body, variable, self.at)
        # Under a derivative it must be analytic in the parameters too, even where FLINT does not ask.
        return (lambda x, _analytic: function(x, True)) if self.at.on_disc else function

    def _from_singular(self, end: sp.Expr, other: sp.Expr, t: sp.Symbol) -> Number:
        """With x = end + (other - end) exp(-t). Powers of exp(-t) are written out, for it winds around 0."""
        gap = self.at.value(other - end)
        if balls.real(gap).contains(0):
            raise Imprecise
        sign, length = 1 if balls.real(gap) > 0 else -1, sp.Dummy("length", positive=True)
        distance = sp.Dummy(positive=True)
        body = self.body.xreplace({self.variable: end + sign * distance})
        # Terms that cancel at the end would make every ball around it hold 0.
        body = body.replace(
            lambda part: part.is_Add and part.has(distance) and part.is_polynomial(distance),
            lambda part: sp.factor_terms(sp.expand(part)),
        ).xreplace({distance: length * sp.exp(-t)})
        body = sp.expand_log(sp.expand_power_base(body)) * length * sp.exp(-t)
        return sign * type(self)(body, t, self.at.moved(length, sign * gap), self.bounds)._to_infinity(body, t)

    def _check_tail(self, body: sp.Expr, t: sp.Symbol) -> None:
        """An infinite range may end only once it has bounds, which shows that the integral exists."""
        if self.bounds(t, _ENDS[-1], self.at).tail(body) is None:
            raise MayDiverge("an integral was not shown to converge")

    def _to_infinity(self, body: sp.Expr, t: sp.Symbol) -> Number:
        """From 0."""
        function = self._integrand(body, t)
        self._check_tail(body, t)
        size = _size(function, [(acb(x := arb(2) ** k * 1.37), x) for k in _OCTAVES])
        for end in _ENDS:
            rest = self.bounds(t, end, self.at).tail(body)
            if rest is not None and rest <= size * self.share:
                return _with_error(self._flint(function, acb(0), acb(end), size), rest, self.at)
        raise TooCostly("an integral converges too slowly")

    def _finite(self, function: Integrand, first: acb, last: acb) -> acb:
        shares = [arb(2) ** k * 0.43 for k in _OCTAVES if k <= 0]
        steps = [(last - first) * share for share in shares]
        nodes = [(x, abs(step)) for step in steps for x in (first + step, last - step)]
        return self._flint(function, first, last, _size(function, nodes))

    def _flint(self, function: Integrand, first: acb, last: acb, size: arb) -> acb:
        goal = int(-balls.log2(self.share))
        octaves = max(int(balls.log2(balls.size(last - first) + 1)), 0)
        most = (_VALUES_PER_BIT + 3 * octaves) * goal * (1 if self.at.most_terms != math.inf else 10)
        calls = itertools.count()

        def counted(x: acb, analytic: bool) -> acb:
            next(calls)
            return function(x, analytic)

        tolerance = (size * self.share).upper()
        found = acb.integral(counted, first, last, rel_tol=self.share, abs_tol=tolerance, eval_limit=most)
        self.at.spend(used := next(calls))
        if used >= most and not found.rad() < (size + found.abs_lower()) * self.share * 2**_SPARE_BITS:
            raise MayHavePole("an integral needs too many values, or its integrand has a pole")
        if not found.is_finite():
            raise MayHavePole("an integrand has no bound on its range")
        return found


class _DryRun(_Quadrature):
    """It follows the ranges of a quadrature, and looks only for what would make it diverge."""

    def _to_infinity(self, body: sp.Expr, t: sp.Symbol) -> Number:
        # A fall that is faster than any power has no bound beside a high power, and is plain all the same.
        far = [self._integrand(body, t)(acb(end), False) for end in _ENDS[-2:]]
        if not all(value.is_finite() and value.abs_upper() < arb(2) ** -4000 for value in far):
            self._check_tail(body, t)
        self._check_divisors(body, t, [acb(2) ** k for k in range(-120, 121, 4)])
        return ZERO

    def _finite(self, function: Integrand, first: acb, last: acb) -> acb:
        self._check_divisors(self.body, self.variable, [first + (last - first) * k / 32 for k in range(33)])
        return acb(0)

    def _check_divisors(self, body: sp.Expr, variable: sp.Symbol, nodes: list[acb]) -> None:
        if body.is_Add:
            for term in body.args:
                self._check_divisors(term, variable, nodes)
        for base, exponent in (factor.as_base_exp() for factor in sp.Mul.make_args(body)):
            if base.has(variable) and not exponent.has(variable) and balls.real(self.at.value(exponent)) < 0:
                divisor = self._integrand(base, variable)
                values = [value.real for x in nodes if (value := divisor(x, False)).imag.is_zero()]
                if any(value > 0 for value in values) and any(value < 0 for value in values):
                    raise MayDiverge("an integrand has a pole")


def _is_regular(function: Integrand, end: Number) -> bool:
    """Whether it is bounded next to the end, and has no branch point there. A step does no harm."""
    beside = acb(end) + acb(arb(0, (balls.size(end) + arb(2) ** -100) * arb(2) ** (20 - ctx.prec)))
    value = function(beside, False)
    return value.is_finite() and (function(beside, True).is_finite() or value.imag.is_zero())


def _size(function: Integrand, nodes: list[tuple[acb, arb]]) -> arb:
    """An estimate from below, by values with their weights. Only the width of the result depends on it."""
    values = [(value, weight) for x, weight in nodes if (value := function(x, False)).is_finite()]
    if not values:
        raise OutOfReach("an integrand has no value that could be found")
    size = max((value.abs_upper() * weight / 2**_SPARE_BITS).mid() for value, weight in values)
    return size if size > 0 else arb(2) ** (-4 * ctx.prec)  # FLINT never meets a tolerance of 0


def _with_error(value: Number, error: arb, at: Evaluator) -> Number:
    return value + balls.disc(error) if at.on_disc else balls.widened(value, error)


def _is_above_one(x: acb) -> bool:
    return x.imag.is_zero() and x.real > 1


def infinite_product(expression: sp.Product, at: Evaluator, bounds: Bounds = TailBounds) -> Number:
    """If the sizes of the later factors, less 1, add up to at most S, their product is within exp(S) - 1 of 1.

    Factors that stay away from 1 take it to 0 or to infinity.
    """
    term, index, low, high = peeled(expression)
    start = balls.as_integer(at.value(low))
    if high != sp.oo or start < -MAX_TERMS:
        raise OutOfReach("a product may be infinite only upwards")
    for terms in (2**k for k in range(4, MAX_TERMS.bit_length())):
        later = bounds(index, end := max(start, 0) + terms, at)
        if (values := later.values(term)) is not None and (balls.size(values) < 1 or _is_above_one(values)):
            first = balls.real(at.over(term, index, range(start, end), adding=False))
            if balls.size(values) < 1 or first.is_zero():
                return ZERO
            if first.contains(0) or at.on_disc:
                raise Imprecise
            return math.inf if first > 0 else -math.inf
        rest = later.tail(term - 1)
        if rest is not None and rest <= balls.negligible_share():
            factors = at.over(term, index, range(start, end), adding=False)
            return factors * (ONE if rest.is_zero() else _with_error(ONE, rest.expm1().upper(), at))
    if bounds(index, 10**40, at).tail(term - 1) is None:
        raise OutOfReach("an infinite product was not shown to converge")
    raise TooCostly("an infinite product converges too slowly")
