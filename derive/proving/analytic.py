"""Whether a formula on 0 < z < 1 extends analytically to a neighbourhood of the closed unit disc, in each variable.

A part of a formula is a product of powers of irreducible polynomials, times an analytic function. Powers that are not
whole may cancel, as in sqrt(1 + z) I_1(sqrt(1 + z)), so a polynomial's zeros are sought only once they have not.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

import sympy as sp

from derive.algebra.field import Field, tidy
from derive.algebra.rational import TooLarge
from derive.language.functions import HyperU
from derive.language.steps import Step
from derive.proving.case import Unprovable

Holds = Callable[[sp.Basic, Sequence[sp.Basic]], bool]  # whether a statement is proved, with more assumptions
_EVEN, _ODD = (sp.cos, sp.cosh), (sp.sin, sp.sinh, sp.erf)


@dataclass(frozen=True)
class _Part:
    powers: dict[sp.Expr, sp.Expr] = field(default_factory=dict)
    zero_free: bool = False  # whether the analytic function is known to have no zero


def _is_natural(exponent: sp.Expr) -> bool:
    return bool(exponent.is_integer and exponent.is_nonnegative)


def _product(parts: Iterable[_Part]) -> _Part:
    powers: dict[sp.Expr, sp.Expr] = {}
    zero_free = True
    for part in parts:
        zero_free &= part.zero_free
        powers |= {base: tidy(powers.get(base, 0) + exponent) for base, exponent in part.powers.items()}
    return _Part(powers, zero_free)


def _scaled(part: _Part, times: sp.Expr) -> _Part:
    return replace(part, powers={base: tidy(exponent * times) for base, exponent in part.powers.items()})


class Analysis:
    """The formula must also be smooth in the `real` variables, on closed ranges that they or `ranges` state."""

    def __init__(self, disc: Sequence[sp.Symbol], real: Sequence[sp.Symbol], holds: Holds) -> None:
        self._disc, self._holds = tuple(disc), holds
        self._moving = {*disc, *real}
        self._ranges: list[sp.Basic] = []
        self._zero_free: dict[sp.Expr, bool] = {}
        self._off_the_cut: list[sp.Expr] = []
        self.removable: list[tuple[sp.Symbol, int]] = []  # where a formula divides by 0, and has a limit

    def is_analytic(self, formula: sp.Expr) -> bool:
        try:
            poles = self._unsettled(self._read(formula))
        except (Unprovable, TooLarge, ZeroDivisionError):
            return False
        places = {base: (z, end) for z in self._disc for end in (0, 1) for base in (z - end, end - z)}
        for base, exponent in poles.items():
            if base not in places or not exponent.is_Integer:
                return False
            finite = approached(formula, *places[base]) + 1
            if not self._holds(sp.Eq(finite, finite, evaluate=False), ()):
                return False
            self.removable.append(places[base])
        return True

    @property
    def grounds(self) -> list[Step]:
        steps = [
            Step("Each function is analytic on a neighbourhood of the closed unit disc, in each of its variables.")
        ]
        if bases := [base for base, free in self._zero_free.items() if free and base.has(*self._disc)]:
            words = "These have no zero there, for the constant term outweighs all the others together:"
            steps.append(Step(words, equations=tuple((base,) for base in bases if not base.has(sp.Dummy))))
        steps += [Step("The argument {} stays off the cut from 1 to infinity.", (x,)) for x in self._off_the_cut]
        steps += [Step("The pole at {} is removable.", (sp.Eq(z, end),)) for z, end in dict.fromkeys(self.removable)]
        return [
            *steps,
            Step("All else is made of entire functions; at a branch point, the powers that are not whole cancel."),
        ]

    def _require(self, statement: sp.Basic, *assumptions: sp.Basic) -> None:
        if not self._holds(statement, [*self._ranges, *assumptions]):
            raise Unprovable

    def _is_fixed(self, *expressions: sp.Basic) -> bool:
        return all(self._moving.isdisjoint(expression.free_symbols) for expression in expressions)

    def _has_no_zero(self, polynomial: sp.Expr) -> bool:
        """By the triangle inequality. For a linear polynomial that is exact."""
        terms = polynomial.as_poly(*self._disc).as_dict(native=False)
        constant = terms.pop((0,) * len(self._disc), sp.S.Zero)
        others = sp.Add(*(sp.Abs(term, evaluate=False) for term in terms.values()), evaluate=False)
        return self._holds(sp.Gt(sp.Abs(constant, evaluate=False), others, evaluate=False), self._ranges)

    def _unsettled(self, part: _Part, zeros_too: bool = False) -> dict[sp.Expr, sp.Expr]:
        """The powers that may be singular, or with `zeros_too` may vanish."""
        left = {}
        for base, exponent in part.powers.items():
            if exponent != 0 and (zeros_too or not _is_natural(exponent)):
                if base not in self._zero_free:
                    self._zero_free[base] = self._has_no_zero(base)
                if not self._zero_free[base]:
                    left[base] = exponent
        return left

    def _analytic(self, *expressions: sp.Expr) -> _Part:
        if any(self._unsettled(self._read(expression)) for expression in expressions):
            raise Unprovable
        return _Part()

    def _with_logarithm(self, expression: sp.Expr) -> _Part:
        """With no zero it has an analytic logarithm. Its sign on the real range is fixed, and so is the branch."""
        part = self._read(expression)
        if not part.zero_free or self._unsettled(part, zeros_too=True):
            raise Unprovable
        return _Part()

    def _read(self, expression: sp.Expr) -> _Part:
        parts = expression.args
        if self._is_fixed(expression):
            return _Part(zero_free=True)  # if it is 0, whatever needs more has no value
        if expression.is_Symbol or expression.is_Add:
            return self._sum(expression)
        if expression.is_Mul:
            return _product(map(self._read, parts))
        if expression.is_Pow:
            return self._power(*parts)
        if isinstance(expression, sp.exp):
            return replace(self._analytic(parts[0]), zero_free=True)
        if isinstance(expression, _EVEN + _ODD):
            return self._in_square(parts[0], sp.Integer(isinstance(expression, _ODD)))
        if isinstance(expression, sp.Integral | sp.Product) and len(expression.limits) == 1:
            over = self._integral if isinstance(expression, sp.Integral) else self._infinite_product
            return over(expression.function, *expression.limits[0])
        if not self._is_fixed(*parts[:-1]):
            raise Unprovable
        if isinstance(expression, sp.besseli | sp.besselj):
            return self._in_square(parts[1], parts[0])
        if isinstance(expression, sp.log | sp.besselk | sp.uppergamma | HyperU):
            return self._with_logarithm(parts[-1])
        if isinstance(expression, sp.hyper):
            return self._hypergeometric(*parts)
        raise Unprovable

    def _sum(self, expression: sp.Expr) -> _Part:
        ring = Field([expression])
        others = [each for each in ring.generators if each not in self._disc]
        if not any(each.has(*self._disc) for each in others):
            self._analytic(*(each for each in others if not each.is_Symbol))
            value, powers = ring.of(expression), dict[sp.Expr, sp.Expr]()
            for side, sign in ((value.numerator, 1), (value.denominator, -1)):
                for factor, times in ring.irreducible(side):
                    if not self._is_fixed(factor):
                        powers[factor] = powers.get(factor, sp.S.Zero) + sign * times
            return _Part(powers, zero_free=True)
        terms = [self._unsettled(self._read(term)) for term in expression.args]
        lowest = {}
        for base in {base for term in terms for base in term}:
            exponents = [term.get(base, sp.S.Zero) for term in terms]
            gaps = [tidy(exponent - exponents[0]) for exponent in exponents]
            if not all(gap.is_Integer for gap in gaps):
                raise Unprovable
            lowest[base] = exponents[0] + min(gaps)
        return _Part(lowest)

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> _Part:
        if not self._is_fixed(exponent):
            if self._is_fixed(base):
                self._require(sp.Gt(base, 0, evaluate=False))
            self._with_logarithm(base)
            return replace(self._analytic(exponent), zero_free=True)
        return self._raised(self._read(base), exponent)

    def _raised(self, part: _Part, exponent: sp.Expr) -> _Part:
        if not (part.zero_free or _is_natural(exponent)):
            raise Unprovable
        if not exponent.is_integer:
            # Across a real zero the principal power changes its branch, as sqrt(x^2) does.
            for base in self._unsettled(part, zeros_too=True):
                self._require(sp.Ne(base, 0, evaluate=False), *(z < 1 for z in self._disc))
        return _scaled(part, exponent)

    def _in_square(self, x: sp.Expr, order: sp.Expr) -> _Part:
        """x^order times an entire function of x^2."""
        part = self._read(x)
        if self._unsettled(_scaled(part, sp.Integer(2))):
            raise Unprovable
        return replace(self._raised(part, abs(order) if order.is_Integer else order), zero_free=False)

    def _hypergeometric(self, upper: sp.Tuple, lower: sp.Tuple, x: sp.Expr) -> _Part:
        self._analytic(x)
        if len(upper) <= len(lower) or any(a.is_integer and a.is_nonpositive for a in upper):
            return _Part()
        if len(upper) > len(lower) + 1:
            raise Unprovable
        gap = self._read(1 + sp.Dummy(nonnegative=True) - x)
        if not gap.zero_free or not all(self._has_no_zero(base) for base, times in gap.powers.items() if times > 0):
            raise Unprovable
        self._off_the_cut.append(x)
        return _Part()

    def _within(self, body: sp.Expr, variable: sp.Symbol, ranges: list[sp.Basic]) -> None:
        """The body is analytic, and smooth in one more real variable."""
        self._moving.add(variable)
        self._ranges += ranges
        self._analytic(body)
        del self._ranges[len(self._ranges) - len(ranges) :]

    def _integral(self, body: sp.Expr, bound: sp.Symbol, *ends: sp.Expr) -> _Part:
        if len(ends) != 2 or not all(end.is_finite for end in ends):
            raise Unprovable
        low, high = ends
        self._analytic(low, high)
        if self._is_fixed(low, high):
            body = body.as_independent(*self._moving, as_Add=False)[1]  # the rest is a weight, which may be singular
        share = sp.Dummy(nonnegative=True)
        self._within(body.xreplace({bound: low + (high - low) * share}), share, [share <= 1])
        return _Part()

    def _infinite_product(self, body: sp.Expr, index: sp.Symbol, low: sp.Expr, high: sp.Expr) -> _Part:
        """Factors that are smooth in w = q^index for 0 <= w <= 1, and 1 at w = 0, converge uniformly."""
        if high != sp.oo or not low.is_Integer:
            raise Unprovable
        w, images, q = sp.Dummy(nonnegative=True), {}, None
        for power in sorted(body.atoms(sp.Pow), key=str):
            if power.exp.has(index):
                step = power.exp.diff(index)
                if not step.is_Integer or power.base.has(index) or not self._is_fixed(power):
                    raise Unprovable
                falls = self._holds(sp.Lt(power.base, 1, evaluate=False), ())
                own = power.base if falls else 1 / power.base
                if own != (q := q or own):
                    raise Unprovable
                images[power] = power.xreplace({index: low}) * w ** (step if falls else -step)
        body = tidy(body.xreplace(images))
        if q is None or body.has(index):
            raise Unprovable
        self._require(sp.And(q > 0, q < 1, sp.Eq(sp.Subs(body, w, 0), 1, evaluate=False)))
        self._within(body, w, [w <= 1])
        return _Part()


def approached(formula: sp.Expr, z: sp.Symbol, end: int) -> sp.Expr:
    """Its limit at an end of the range from 0 to 1."""
    return sp.Limit(formula, z, end, "-" if end else "+")
