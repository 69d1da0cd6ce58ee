"""Where a statement may change its behaviour: its conditions, and the values of one variable at their edges."""

import itertools
from collections.abc import Callable, Iterable
from functools import lru_cache

import sympy as sp
from flint import arb, ctx, fmpq, fmpq_poly
from sympy.core.relational import Relational

from derive.algebra import balls
from derive.algebra.balls import Imprecise, Undefined
from derive.algebra.evaluation import Point, symbols_of
from derive.audit.calculus.context import Oracle
from derive.audit.evaluation import ClaimEvaluator
from derive.language.quantities import Quantity

_PRECISION = 128
_MAX_DEGREE = 40
_MOST_OPERATIONS, _MOST_EXCEPTIONS = 30, 8
_FARTHEST = fmpq(10) ** 200
_DECADES = [fmpq(10) ** k for k in (-12, -8, -5, -3, -2, -1, 0, 1, 2, 3, 5, 8, 12)]
_FAR_DECADES = [fmpq(10) ** k for k in (20, 50, 200)]


def _ordered(items: Iterable[sp.Basic]) -> list[sp.Basic]:
    return sorted(set(items), key=str)


def radicands(formula: sp.Basic) -> set[sp.Expr]:
    """What stands under a logarithm, or under a power that is not whole."""
    bases = {power.base for power in formula.atoms(sp.Pow) if not power.exp.is_integer}
    return bases | {logarithm.args[0] for logarithm in formula.atoms(sp.log)}


@lru_cache(maxsize=256)
def branches(statement: sp.Basic) -> list[sp.Basic]:
    """The conditions under which a formula takes one form or another."""
    found: list[sp.Basic] = []
    if not statement.has(sp.Piecewise, sp.Abs, sp.Min, sp.Max, sp.floor, sp.ceiling, sp.Derivative):
        return found
    for choice in statement.atoms(sp.Piecewise):
        earlier: list[sp.Basic] = []
        for _, test in choice.args:
            found.append(sp.And(test, *map(sp.Not, earlier)))
            earlier.append(test)
    kinks = [size.args[0] for size in statement.atoms(sp.Abs)]
    kinks += [a - b for extreme in statement.atoms(sp.Min, sp.Max) for a, b in itertools.combinations(extreme.args, 2)]
    kinks += [step.args[0] - k for step in statement.atoms(sp.floor, sp.ceiling) for k in (1, 2)]
    kinks += [part for each in statement.atoms(sp.Derivative) for part in radicands(each) if not part.is_positive]
    found += [side(kink, 0, evaluate=False) for kink in kinks for side in (sp.Lt, sp.Gt)]
    # A condition on the index of a sum starts to matter once the sum reaches that far.
    for each in statement.atoms(sp.Sum, sp.Product, sp.Integral):
        ends = {index: last for index, _, last in each.limits if last.free_symbols}
        found += [test.xreplace(ends) for test in found if test.has(*ends) and not test.has(each)]
    return _ordered(test for test in found if symbols_of(test))


def edges(statement: sp.Basic, conditions: Iterable[sp.Basic]) -> list[sp.Expr]:
    """The differences that are 0 on an edge of a condition, or of an inequality in the statement."""
    own = statement.args if isinstance(statement, sp.And) else (statement,)
    relations = statement.atoms(Relational) - {part for part in own if isinstance(part, sp.Eq)}
    relations = relations.union(*(test.atoms(Relational) for test in conditions))
    gaps = {relation.lhs - relation.rhs for relation in relations if not relation.has(sp.oo, sp.Limit)}
    gaps.update(*map(_exceptional, statement.atoms(sp.Limit, sp.Sum, sp.Integral)))
    return _ordered(-gap if gap.could_extract_minus_sign() else gap for gap in gaps)


def _exceptional(process: sp.Limit | sp.Sum | sp.Integral) -> set[sp.Expr]:
    """What is 0 where a term of a limit, an integral or an infinite sum vanishes, or changes its kind of growth."""
    body, variable = process.args[0], process.args[1] if isinstance(process, sp.Limit) else process.variables[-1]
    if isinstance(process, sp.Sum) and not process.has(sp.oo):
        return set()
    gaps = set(body.atoms(sp.Add))
    for inner in body.atoms(sp.Add):
        if inner.has(variable) and sp.count_ops(inner) < _MOST_OPERATIONS and inner.is_polynomial(variable):
            gaps.update(inner.as_poly(variable).coeffs())
    for power in (power for power in body.atoms(sp.Pow) if power.has(variable)):
        gaps.update(part + shift for part in power.args for shift in (-1, 0, 1))
    plain = [
        gap for gap in gaps if not gap.has(variable, Quantity, sp.hyper) and not (gap.is_positive or gap.is_negative)
    ]
    return set(sorted((gap for gap in plain if gap.free_symbols), key=sp.default_sort_key)[:_MOST_EXCEPTIONS])


def crossings(gap: sp.Expr, variable: sp.Symbol, point: Point, oracle: Oracle, exactly: bool = False) -> list[fmpq]:
    """The values of the variable at which the gap is 0 or changes sign: exact where they are fractions, or close.

    A long fraction is rounded too, unless it is wanted `exactly`.
    """
    with ctx.workprec(_PRECISION):
        at = ClaimEvaluator(point, oracle)
        try:
            ratio = _ratio(gap, variable, at)
            if ratio is None:
                return _sign_changes(gap, variable, at)
        except (Undefined, Imprecise):
            return []
        found = []
        for factor, _ in (ratio[0] * ratio[1]).factor()[1]:
            if factor.degree() == 1:
                found.append(-factor[0] / factor[1])
            else:
                found += [balls.fraction(root) for root, _ in factor.complex_roots() if root.imag.is_zero()]
    return sorted(x if exactly or x.height_bits() < 100 else simplest_near(x, 25) for x in found if _in_range(x))


def _in_range(x: fmpq) -> bool:
    return x == 0 or 1 / _FARTHEST <= x <= _FARTHEST


def _ratio(expression: sp.Expr, variable: sp.Symbol, at: ClaimEvaluator) -> tuple[fmpq_poly, fmpq_poly] | None:
    """The expression as a ratio of polynomials in the variable, if it is one."""
    one = fmpq_poly([1])
    if expression == variable:
        return fmpq_poly([0, 1]), one
    if variable not in symbols_of(expression):
        return fmpq_poly([balls.fraction(at.value(expression))]), one
    if expression.is_Pow and expression.exp.is_Integer and abs(expression.exp) <= _MAX_DEGREE:
        base, exponent = _ratio(expression.base, variable, at), int(expression.exp)
        if base is None:
            return None
        top, bottom = base if exponent > 0 else base[::-1]
        return top ** abs(exponent), bottom ** abs(exponent)
    if not (expression.is_Add or expression.is_Mul):
        return None
    top, bottom = (one * 0 if expression.is_Add else one), one
    for part in expression.args:
        ratio = _ratio(part, variable, at)
        if ratio is None or max(top.degree(), bottom.degree()) > _MAX_DEGREE:
            return None
        top, bottom = top * ratio[1] + ratio[0] * bottom if expression.is_Add else top * ratio[0], bottom * ratio[1]
    return top, bottom


def _sign_changes(gap: sp.Expr, variable: sp.Symbol, at: ClaimEvaluator) -> list[fmpq]:
    def sign(x: fmpq) -> int | None:
        try:
            value = balls.real(at.moved(variable, x).value(gap))
        except (Undefined, Imprecise):
            return None
        return 1 if value > 0 else -1 if value < 0 else 0 if value.is_zero() else None

    grid = [fmpq(0), *(x for x in _DECADES if 1 <= x <= 1000)] if variable.is_integer else _DECADES
    if not gap.has(Quantity, sp.Sum, sp.Product, sp.Integral, sp.hyper):
        grid = [*([] if variable.is_integer else [1 / x for x in reversed(_FAR_DECADES)]), *grid]
        grid += [x for x in (*_DECADES, *_FAR_DECADES) if x > grid[-1]]
    signs = [(x, known) for x in grid if (known := sign(x)) is not None]
    if len({known for _, known in signs}) == 1 and not variable.is_integer:
        return _closest_approach(lambda x: balls.size(at.moved(variable, x).value(gap)), [x for x, _ in signs])
    found: list[fmpq] = []
    for (low, low_sign), (high, high_sign) in itertools.pairwise(signs):
        if low_sign == high_sign or len(found) == 2:
            continue
        while high - low > (1 if variable.is_integer else high / 10**6):
            middle = low * 10 if 0 < low < high / 50 else (low + high) / 2
            middle = fmpq(middle.floor()) if variable.is_integer else middle
            low, high = (middle, high) if sign(middle) == low_sign else (low, middle)
        found.append(high if variable.is_integer else _simplest_between(low, high))
    return found


def _closest_approach(distance: Callable[[fmpq], arb], grid: list[fmpq]) -> list[fmpq]:
    """The bottom of a dip between the points of the grid, which may cross 0 and come back."""
    for low, middle, high in zip(grid, grid[1:], grid[2:], strict=False):
        if distance(low) > distance(middle) < distance(high):
            for _ in range(30):
                left, right = low + (high - low) * 2 / 5, high - (high - low) * 2 / 5
                low, high = (low, right) if distance(left) < distance(right) else (left, high)
            return [_simplest_between(low, high)]
    return []


def simplest_near(x: fmpq, digits: int) -> fmpq:
    return _simplest_between(x - x / 10**digits, x + x / 10**digits)


def _simplest_between(low: fmpq, high: fmpq) -> fmpq:
    """The fraction of least denominator in a closed interval."""
    if low.ceil() <= high:
        return fmpq(low.ceil() if high - low < 1 else ((low + high + 1) / 2).floor())
    whole = fmpq(low.floor())
    return whole + 1 / _simplest_between(1 / (high - whole), 1 / (low - whole))
