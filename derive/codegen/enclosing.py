"""Code for the bounds of a formula over a range of counts, in the arithmetic of `derive.runtime.wide.intervals`."""

import functools
import itertools
from collections.abc import Iterable

import sympy as sp
from sympy.core.relational import Relational

from derive.codegen.printing import Block, Unprintable, by_log_gamma, quotient_parts

_FUNCTIONS = {
    sp.Add: "interval_sum",
    sp.Min: "interval_minimum",
    sp.Max: "interval_maximum",
    sp.And: "truth_and",
    sp.Or: "truth_or",
    sp.Pow: "interval_power",
    sp.exp: "interval_exp",
    sp.log: "interval_log",
    sp.loggamma: "interval_log_gamma",
    sp.floor: "interval_floor",
    sp.Abs: "interval_absolute",
    sp.Not: "truth_not",
}


def _varying(term: sp.Expr, count: sp.Symbol) -> sp.Expr:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(term) if factor.has(count)))


def _is_steep(expression: sp.Expr, count: sp.Symbol) -> bool:
    powers = (part for part in expression.atoms(sp.Pow, sp.exp) if part.has(count))
    return any(part.exp.is_negative is not True or not part.exp.is_number for part in powers)


def _combined(product: sp.Expr) -> sp.Expr:
    return sp.powsimp(product, combine="exp")


def saturating(rate: sp.Expr, count: sp.Symbol) -> sp.Expr:
    """The rate with x/(a + x) written as 1/(a/x + 1). Bounds are tight where the count stands only once."""
    if not rate.has(count) or not (rate.is_Add or rate.is_Mul):
        return rate
    if rate.is_Add:
        return sp.Add(*(saturating(term, count) for term in rate.args))
    sums = [x for x in rate.args if x.is_Pow and x.base.is_Add and x.exp.is_negative and _is_steep(x.base, count)]
    numerator = sp.Mul(*(factor for factor in rate.args if factor not in sums))
    for factor in sp.Mul.make_args(numerator) if sums else ():
        if factor.is_Add and _is_steep(factor, count):
            return sp.Add(*(saturating(rate / factor * term, count) for term in factor.args))
    below = []
    for total, exponent in (factor.args for factor in sums):
        options = [_varying(term, count) for term in total.args if term.has(count) and term.is_nonnegative]
        left = {option: _combined(numerator * option**exponent) for option in options}
        best = min(options, key=lambda option: left[option].count(count), default=None)
        if best is not None and left[best].count(count) <= numerator.count(count):
            numerator, total = left[best], sp.Add(*(_combined(term / best) for term in total.args))
        below.append(sp.Pow(total, exponent))
    return sp.Mul(numerator, *below)


def _with_rising_factorials(product: sp.Expr) -> sp.Expr:
    """Gamma(a)/Gamma(b) as (b)_(a - b), so that the two are bounded together."""
    calls = {
        call: call.args[0] + int(isinstance(call, sp.factorial))
        for call in sp.ordered(product.atoms(sp.gamma, sp.factorial))
    }
    for (above, a), (below, b) in itertools.permutations(calls.items(), 2):
        if above in product.args and 1 / below in product.args:
            return _with_rising_factorials(product / above * below * sp.rf(b, a - b, evaluate=False))
    return product


class Enclosure:
    """Writes into a block. `counts` names the interval of the count."""

    def __init__(self, block: Block, count: sp.Symbol, counts: str) -> None:
        self._block, self._count, self._counts = block, count, counts

    def code(self, x: sp.Basic) -> str:
        if x == self._count:
            return self._counts
        if not x.has(self._count):
            if isinstance(x, sp.Expr):
                return self._call("interval_at", self._block.wide(x))
            truth = self._block.name(self._block.code(x))
            return f"({truth}, {truth})"
        if isinstance(x, Relational):
            return self._comparison(x)
        if isinstance(x, sp.Piecewise):
            (value, condition), *rest = x.args
            otherwise = sp.Piecewise(*rest) if rest else sp.nan
            return self._call("interval_where", *map(self.code, (condition, saturating(value, self._count), otherwise)))
        if x.is_Add and (pair := self._gamma_pair(x)):
            rest = x - sp.loggamma(pair[0], evaluate=False) + sp.loggamma(pair[1], evaluate=False)
            return self._call("interval_sum", self._log_gamma_ratio(*pair), self.code(rest))
        if x.is_Mul:
            above, below = quotient_parts(_with_rising_factorials(x))
            product = self._folded("interval_product", map(self.code, above or [sp.S.One]))
            return self._folded("interval_quotient", [product, *map(self.code, below)])
        if x.func in _FUNCTIONS:
            name, arguments = _FUNCTIONS[x.func], [self.code(argument) for argument in x.args]
            return self._call(name, *arguments) if len(arguments) == 1 else self._folded(name, arguments)
        return self.code(self._rewritten(x))

    def _gamma_pair(self, total: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """Of a sum that holds log Gamma(a) - log Gamma(b), where a - b is free of the count."""
        calls = [call for call in sp.ordered(total.atoms(sp.loggamma)) if call.has(self._count)]
        pairs = ((a.args[0], b.args[0]) for a in calls if a in total.args for b in calls if -b in total.args)
        return next(((a, b) for a, b in pairs if not (a - b).has(self._count)), None)

    def _log_gamma_ratio(self, a: sp.Expr, b: sp.Expr) -> str:
        """It is (a - b) digamma(x) at some x between the two, and log(x - 1/2) < digamma(x) < log(x)."""
        ends = [self.code(end - shift) for end in (a, b) for shift in (0, sp.S.Half)]
        slope = self._call("interval_log", self._folded("interval_hull", ends))
        return self._call("interval_product", self.code(a - b), slope)

    def _rewritten(self, x: sp.Basic) -> sp.Basic:
        if isinstance(x, sp.logic.boolalg.BooleanFunction):
            return x.to_nnf()
        if isinstance(x, sp.gamma | sp.factorial | sp.binomial | sp.rf):
            return by_log_gamma(x)
        if isinstance(x, sp.Sum | sp.Product) and (written := x.doit(deep=False)) != x:
            return written
        raise Unprintable(f"generated code cannot bound {str(x)[:80]}")

    def _comparison(self, x: Relational) -> str:
        left, right = self.code(x.lhs), self.code(x.rhs)
        sides = {"<": [(left, right)], ">=": [(left, right)], ">": [(right, left)], "<=": [(right, left)]}
        pairs = sides.get(x.rel_op, [(left, right), (right, left)])
        strict = self._folded("truth_or", (self._call("interval_less", *pair) for pair in pairs))
        return self._call("truth_not", strict) if x.rel_op in (">=", "<=", "==") else strict

    def _call(self, function: str, *arguments: str) -> str:
        return self._block.name(f"{function}({', '.join(arguments)})", "bounds")

    def _folded(self, function: str, arguments: Iterable[str]) -> str:
        return functools.reduce(lambda left, right: self._call(function, left, right), arguments)
