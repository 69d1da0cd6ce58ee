"""The mean and variance of a passage in a chain of single births and deaths, between counts that may be symbols.

The passage is a sum of independent steps. With the rate `onward` towards the target and `back` away from it, the step
from j has the mean t(j) = sum of w(i, j)/onward(i) and the second moment 2 x sum of w(i, j) t(i)^2, over j and the
counts i behind it. w(i, j) is the product of back/onward from j to just short of i.
"""

import sympy as sp
from sympy.core.relational import Relational

from derive.algebra.field import Field, coefficients, positive, sign, tidy
from derive.errors import NotDerived
from derive.language.quantities import Passage
from derive.model.records import Model, Start
from derive.solvers.stationary.moments import Formula

_LEVEL = sp.Dummy("l", integer=True, positive=True)


def birth_death_passage(model: Model, passage: Passage, variance: bool) -> Formula | None:
    """None unless the model is such a chain, with rates that are plainly positive, and the target is one count."""
    start = model.initial
    single = len(model.states) == len(model.species) == 1 and isinstance(start, Start) and not model.delays
    if not single or any(
        jump.bursts or jump.kept or jump.rate.has(model.time) or abs(jump.change[0]) != 1 for jump in model.jumps
    ):
        return None
    assert isinstance(start, Start)
    (count,), (first,) = model.species, start.counts
    target = _target(passage.target(model.states[0], {count.name: (x := sp.Dummy(real=True))}), x, first)
    births, deaths = (sp.Add(*(jump.rate for jump in model.jumps if jump.change == (step,))) for step in (1, -1))
    if target is None:
        return None
    last, rising = target
    lowest = births.subs(count, 0)
    births, deaths = births.subs(count, _LEVEL), deaths.subs(count, _LEVEL)
    onward, back = (births, deaths) if rising else (deaths, births)
    if onward == 0 and (not rising or lowest == 0):
        return Formula(sp.Piecewise((0, first >= last if rising else first <= last), (sp.oo, True)))
    if not onward.is_positive or not (back == 0 or back.is_positive):
        return None
    if rising and (not lowest.is_positive or sign(onward.subs(_LEVEL, 0) - lowest) != 0):
        return None
    finite = sp.true if rising or back == 0 else _returns(back, onward)
    if finite is sp.false:
        return Formula(sp.Piecewise((0, first <= last), (sp.oo, True)))

    def behind(j: sp.Expr, i: sp.Symbol, term: sp.Expr) -> sp.Expr:
        if back == 0:
            return term.xreplace({i: j})
        if rising:
            return sp.Sum(_product(back / onward, i + 1, j) * term, (i, 0, j))
        return sp.Sum(_product(back / onward, j, i - 1) * term, (i, j, sp.oo))

    def step(j: sp.Expr, i: sp.Symbol) -> sp.Expr:
        return behind(j, i, 1 / onward.xreplace({_LEVEL: i}))

    j, i, k = (sp.Dummy(name, integer=True, nonnegative=True) for name in "jik")
    term = 2 * behind(j, k, step(k, i) ** 2) - step(j, i) ** 2 if variance else step(j, i)
    low, high = (first, last - 1) if rising else (last + 1, first)
    if high == low or not term.has(j):
        total = term.xreplace({j: low}) * (high - low + 1)
    else:
        total = sp.Sum(term, (j, low, high))
    return Formula(total if (high - low + 1).is_nonnegative else sp.Piecewise((total, high >= low), (0, True)), finite)


def _target(condition: sp.Basic, count: sp.Symbol, first: sp.Expr) -> tuple[sp.Expr, bool] | None:
    """The count at which the passage ends, and whether it is approached from below."""
    line = coefficients(condition.lhs - condition.rhs, count) if isinstance(condition, Relational) else None
    if not line or len(line) != 2 or not line[1].is_number or isinstance(condition, sp.Ne):
        return None
    edge = -line[0] / line[1]
    if isinstance(condition, sp.Eq):
        known = (
            edge.is_integer and edge.is_nonnegative and ((edge - first).is_nonnegative or (first - edge).is_nonnegative)
        )
        return (edge, bool((edge - first).is_nonnegative)) if known else None
    strict = isinstance(condition, sp.Lt | sp.Gt)
    if isinstance(condition, sp.Gt | sp.Ge) == bool(line[1] > 0):
        return sp.floor(edge) + 1 if strict else sp.ceiling(edge), True
    last = sp.ceiling(edge) - 1 if strict else sp.floor(edge)
    return (last, False) if last.is_nonnegative else None


def _returns(births: sp.Expr, deaths: sp.Expr) -> sp.Basic:
    """That at large counts the births are slower than the deaths. Elsewhere the mean time is infinite."""
    field = Field([ratio := births / deaths, deaths, _LEVEL])
    degree, leading = field.leading(field.of(ratio), _LEVEL)
    margin = 1 - field.expression(leading)
    # Where the two balance, the mean time is at least the sum of 1/deaths, unless the lower terms favour deaths.
    is_slow = sign(tidy(ratio + margin - 1)) in (0, 1) and deaths.is_rational_function(_LEVEL)
    is_slow = is_slow and field.leading(field.of(deaths), _LEVEL)[0] <= 1
    if not ratio.is_rational_function(_LEVEL) or not (degree or sign(margin) or is_slow):
        raise NotDerived("it could not be decided whether the count comes down in a finite mean time")
    return sp.S(degree < 0) if degree else positive(margin)


def _product(ratio: sp.Expr, low: sp.Expr, high: sp.Expr) -> sp.Expr:
    """Over the levels from low to high, with factorials for the linear factors."""
    field, factors = Field([ratio]), []
    for base, power in (part.as_base_exp() for part in sp.Mul.make_args(field.expression(field.of(ratio)))):
        line = coefficients(base, _LEVEL)
        if power.has(_LEVEL) or not line or len(line) > 2:
            factors.append(sp.Product(base**power, (_LEVEL, low, high)))
            continue
        factors.append(line[-1] ** (power * (high - low + 1)))
        if len(line) == 2 and (offset := line[0] / line[1]).is_Integer:
            factors.append((sp.factorial(high + offset) / sp.factorial(low + offset - 1)) ** power)
        elif len(line) == 2:
            factors.append(sp.rf(low + offset, high - low + 1) ** power)
    return sp.Mul(*factors)
