"""Code for the bounds of a formula over a range of counts, in the arithmetic of `derive.runtime.wide.intervals`."""

import itertools
from dataclasses import dataclass

import sympy as sp
from sympy.core.relational import Relational

from derive.codegen.cancellation import ExpComplement
from derive.codegen.graph import CodeNode, call, fold, node
from derive.codegen.lowering import Lowering, NotComputable, by_log_gamma, first_branch, quotient_parts

_FUNCTIONS = {
    sp.Add: "interval_sum",
    sp.Min: "interval_minimum",
    sp.Max: "interval_maximum",
    sp.And: "truth_and",
    sp.Or: "truth_or",
    sp.Pow: "interval_power",
    sp.exp: "interval_exp",
    ExpComplement: "interval_exp_complement",
    sp.log: "interval_log",
    sp.loggamma: "interval_log_gamma",
    sp.floor: "interval_floor",
    sp.Abs: "interval_absolute",
    sp.Not: "truth_not",
    **{function: f"interval_{function}" for function in (sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tanh, sp.erf)},
}


def _varying(term: sp.Expr, count: sp.Symbol) -> sp.Expr:
    return sp.Mul(*(factor for factor in sp.Mul.make_args(term) if factor.has(count)))


def _is_steep(expression: sp.Expr, count: sp.Symbol) -> bool:
    """Whether it holds an exponential of the count, or a power of it that may be positive."""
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
    divisors = []
    for total, exponent in (factor.args for factor in sums):
        options = [_varying(term, count) for term in total.args if term.has(count) and term.is_nonnegative]
        left = {option: _combined(numerator * option**exponent) for option in options}
        best = min(options, key=lambda option: left[option].count(count), default=None)
        if best is not None and left[best].count(count) <= numerator.count(count):
            numerator, total = left[best], sp.Add(*(_combined(term / best) for term in total.args))
        divisors.append(sp.Pow(total, exponent))
    return sp.Mul(numerator, *divisors)


def _with_rising_factorials(product: sp.Expr) -> sp.Expr:
    """Gamma(a)/Gamma(b) as (b)_(a - b), so that the two are bounded together."""
    gammas = sp.ordered(product.atoms(sp.gamma, sp.factorial))
    arguments = {x: x.args[0] + 1 if isinstance(x, sp.factorial) else x.args[0] for x in gammas}
    for (numerator, a), (denominator, b) in itertools.permutations(arguments.items(), 2):
        if numerator in product.args and 1 / denominator in product.args:
            return _with_rising_factorials(product / numerator * denominator * sp.rf(b, a - b, evaluate=False))
    return product


@dataclass(frozen=True)
class Enclosure:
    """Called with a formula, gives the node of its bounds while the count lies in the interval `counts`."""

    lower: Lowering
    count: sp.Symbol
    counts: CodeNode

    def __call__(self, x: sp.Basic) -> CodeNode:
        if x == self.count:
            return self.counts
        if not x.has(self.count):
            if isinstance(x, sp.Expr):
                return call("interval_at", self.lower.wide(x))
            return node("tuple", self.lower(x), self.lower(x))
        if isinstance(x, Relational):
            return self._comparison(x)
        if isinstance(x, sp.Piecewise):
            condition, value, otherwise = first_branch(x)
            return call("interval_where", self(condition), self(saturating(value, self.count)), self(otherwise))
        if x.is_Add and (pair := self._gamma_pair(x)):
            rest = x - sp.loggamma(pair[0], evaluate=False) + sp.loggamma(pair[1], evaluate=False)
            return call("interval_sum", self._log_gamma_ratio(*pair), self(rest))
        if x.is_Mul:
            numerator, denominator = quotient_parts(_with_rising_factorials(x))
            product = fold("interval_product", map(self, numerator or [sp.S.One]))
            return fold("interval_quotient", [product, *map(self, denominator)])
        if x.func in _FUNCTIONS:
            name, arguments = _FUNCTIONS[x.func], list(map(self, x.args))
            return call(name, *arguments) if len(arguments) == 1 else fold(name, arguments)
        if isinstance(x, sp.logic.boolalg.BooleanFunction):
            return self(x.to_nnf())
        if isinstance(x, sp.gamma | sp.factorial | sp.binomial | sp.rf):
            return self(by_log_gamma(x))
        if isinstance(x, sp.Sum | sp.Product) and (written := x.doit(deep=False)) != x:
            return self(written)
        raise NotComputable(f"generated code cannot bound {str(x)[:80]}")

    def _gamma_pair(self, total: sp.Expr) -> tuple[sp.Expr, sp.Expr] | None:
        """Of a sum that holds log Gamma(a) - log Gamma(b), where a - b is free of the count."""
        logs = [log for log in sp.ordered(total.atoms(sp.loggamma)) if log.has(self.count)]
        pairs = ((a.args[0], b.args[0]) for a in logs if a in total.args for b in logs if -b in total.args)
        return next(((a, b) for a, b in pairs if not (a - b).has(self.count)), None)

    def _log_gamma_ratio(self, a: sp.Expr, b: sp.Expr) -> CodeNode:
        """It is (a - b) digamma(x) at some x between the two, and log(x - 1/2) < digamma(x) < log(x)."""
        ends = [self(end - shift) for end in (a, b) for shift in (0, sp.S.Half)]
        return call("interval_product", self(a - b), call("interval_log", fold("interval_hull", ends)))

    def _comparison(self, x: Relational) -> CodeNode:
        left, right = self(x.lhs), self(x.rhs)
        less, greater = call("interval_less", left, right), call("interval_less", right, left)
        strict = {"<": less, ">=": less, ">": greater, "<=": greater}.get(x.rel_op, call("truth_or", less, greater))
        return call("truth_not", strict) if x.rel_op in (">=", "<=", "==") else strict
