"""SymPy expressions as nodes of the graph, for compiled routines or for NumPy."""

import math
from collections.abc import Iterable, Mapping

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p
from sympy.core.relational import Relational

from derive.codegen.cancellation import ExpComplement
from derive.codegen.graph import ONE, ZERO, CodeNode, binary, call, constant, fold, node
from derive.codegen.overflow import Ranges, binary_parts
from derive.codegen.ties import with_ties
from derive.errors import Unsupported

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_FUNCTIONS = {sp.exp: "exp", sp.log: "log", expm1: "expm1", log1p: "log1p", sp.Abs: "absolute", sp.floor: "floor"}
_FUNCTIONS |= {function: function.__name__ for function in (sp.sin, sp.cos, sp.sinh, sp.cosh, sp.tanh)}
_EXTREMA = {sp.Min: "minimum", sp.Max: "maximum"}
_WIDE_FUNCTIONS = {sp.Add: "wide_sum", sp.Min: "wide_minimum", sp.Max: "wide_maximum"}


class NotComputable(Unsupported):
    """Generated code has no such function."""


def _gamma_ratio(numerator: Iterable[sp.Expr], denominator: Iterable[sp.Expr] = ()) -> sp.Expr:
    top, bottom = ([sp.loggamma(x, evaluate=False) for x in side] for side in (numerator, denominator))
    return sp.exp(sp.Add(*top, *(-x for x in bottom)), evaluate=False)


def by_log_gamma(function: sp.Expr) -> sp.Expr:
    """A gamma function, a factorial, a binomial coefficient or a rising factorial, as generated code computes it."""
    x, k = function.args[0], function.args[-1]
    if isinstance(function, sp.binomial | sp.rf) and k.is_Integer and abs(k) < 64:
        return sp.expand_func(function) if isinstance(function, sp.binomial) else sp.rf(x, k)
    if isinstance(function, sp.binomial):
        outside = sp.And(sp.Eq(x, sp.floor(x)), sp.Eq(k, sp.floor(k)), k > x)
        return sp.Piecewise((0, outside), (_gamma_ratio([x + 1], [k + 1, x - k + 1]), True))
    if isinstance(function, sp.rf):
        return _gamma_ratio([x + k], [x])
    return _gamma_ratio([x + 1 if isinstance(function, sp.factorial) else x])


def quotient_parts(x: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The factors of the numerator and of the denominator. Quotients stay quotients: 1 - m/K must be 0 at m = K."""
    numerator, denominator = [], []
    for factor in x.as_ordered_factors():
        if factor.is_Rational and max(abs(factor.p), factor.q) < 2**53:
            numerator += [sp.Integer(factor.p)] if factor.p != 1 else []
            denominator += [sp.Integer(factor.q)] if factor.q != 1 else []
        elif factor.is_Pow and factor.exp.is_negative:
            denominator.append(sp.Pow(factor.base, -factor.exp))
        else:
            numerator.append(factor)
    return numerator, denominator


def first_branch(x: sp.Piecewise) -> tuple[sp.Basic, sp.Expr, sp.Expr]:
    """The first condition, the value where it holds, and the value elsewhere."""
    (value, condition), *rest = x.args
    return condition, value, sp.Piecewise(*rest) if rest else sp.nan


def _is_short(x: sp.Sum | sp.Product) -> bool:
    lengths = [stop - start for _, start, stop in x.limits]
    return all(length.is_Integer for length in lengths) and math.prod(lengths) < 100


class Lowering:
    """Called with an expression, gives its node. `symbols` has the node of each symbol.

    In a compiled routine, a part that may overflow or underflow is computed in wide numbers (mantissa, exponent).
    """

    def __init__(self, symbols: Mapping[sp.Basic, CodeNode], *, compiled: bool = True) -> None:
        self.symbols, self._compiled, self._ranges = dict(symbols), compiled, Ranges()

    def __call__(self, expression: sp.Basic) -> CodeNode:
        self._ranges.learn(expression)
        return self._plain(with_ties(expression))

    def all_of(self, tests: Iterable[sp.Basic]) -> CodeNode:
        return fold("&", (self._plain(test) for test in dict.fromkeys(tests) if test is not sp.true))

    def may_overflow(self, x: sp.Basic) -> bool:
        return self._compiled and x not in self.symbols and self._ranges.may_overflow(x)

    def wide(self, x: sp.Expr) -> CodeNode:
        """The value as a wide number."""
        if not self.may_overflow(x):
            return call("widen", self._plain(x))
        if x.is_number:
            return node("tuple", *(constant(float(part)) for part in binary_parts(x)))
        if x.func in _WIDE_FUNCTIONS:
            return fold(_WIDE_FUNCTIONS[x.func], map(self.wide, x.args))
        if x.is_Mul or (x.is_Pow and x.exp.is_negative):
            numerator, denominator = quotient_parts(x)
            product = fold("wide_product", map(self.wide, numerator or [sp.S.One]))
            return fold("wide_quotient", [product, *map(self.wide, denominator)])
        if x.is_Pow and x.exp.is_Integer and x.exp <= 16:
            half = self.wide(sp.Pow(x.base, x.exp // 2))
            return fold("wide_product", [half, half, self.wide(x.base)] if x.exp % 2 else [half, half])
        if x.is_Pow:
            return call("wide_power", self.wide(x.base), self._plain(x.exp))
        if isinstance(x, sp.exp):
            return call("wide_exp", self._plain(x.exp))
        if isinstance(x, sp.Abs):
            return call("wide_maximum", self.wide(x.args[0]), call("wide_negative", self.wide(x.args[0])))
        if isinstance(x, sp.Piecewise):
            condition, value, otherwise = first_branch(x)
            return call("wide_where", self._plain(condition), self.wide(value), self.wide(otherwise))
        return self.wide(by_log_gamma(x))

    def _plain(self, x: sp.Basic) -> CodeNode:
        if x in self.symbols:
            return self.symbols[x]
        if x in (sp.true, sp.false):
            return constant(bool(x))
        if isinstance(x, Relational):
            return self._comparison(x)
        if isinstance(x, sp.And | sp.Or):
            return fold("&" if isinstance(x, sp.And) else "|", map(self._plain, x.args))
        if isinstance(x, sp.logic.boolalg.BooleanFunction) and x.to_nnf() != x:
            return self._plain(x.to_nnf())
        if isinstance(x, sp.Expr) and x.is_number and x.is_extended_real:
            if not self._compiled and self._ranges.may_overflow(x):
                return call("WideArray", *map(constant, binary_parts(x)))
            return constant({math.inf: "math.inf", -math.inf: "-math.inf"}.get(float(x), float(x)))
        if x is sp.nan:
            return constant("math.nan")
        if self.may_overflow(x):
            return call("narrow", self.wide(x))
        if x.is_Add:
            return self._sum(x)
        if x.is_Mul or (x.is_Pow and x.exp.is_negative):
            return self._quotient(x)
        return self._function(x)

    def _comparison(self, x: Relational) -> CodeNode:
        if any(map(self.may_overflow, x.args)):
            difference = call("wide_sum", self.wide(x.lhs), call("wide_negative", self.wide(x.rhs)))
            return binary(difference.item(0), x.rel_op, ZERO)
        left, order, right = (x.rhs, _MIRRORED[x.rel_op], x.lhs) if x.lhs.is_number else (x.lhs, x.rel_op, x.rhs)
        return binary(self._plain(left), order, self._plain(right))

    def _sum(self, x: sp.Add) -> CodeNode:
        first, *rest = sorted(x.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
        total = self._plain(first)
        for term in rest:
            sign, size = ("-", -term) if term.could_extract_minus_sign() else ("+", term)
            total = binary(total, sign, self._plain(size))
        return total

    def _quotient(self, x: sp.Expr) -> CodeNode:
        if x.as_coeff_Mul()[0].is_negative:
            return node("negative", self._plain(-x))
        numerator, denominator = quotient_parts(x)
        factors = [part for factor in numerator for part in self._squared(factor) or [self._plain(factor)]]
        return fold("/", [fold("*", factors or [ONE]), *map(self._plain, denominator)])

    def _squared(self, x: sp.Basic) -> list[CodeNode]:
        """The factors of a small integer power, by repeated squaring; none for anything else."""
        if not (x.is_Pow and x.exp.is_Integer and x.exp <= 64) or x.is_number or self.may_overflow(x):
            return []
        half = self(sp.Pow(x.base, x.exp // 2))
        return [half, half, self(x.base)] if x.exp % 2 else [half, half]

    def _function(self, x: sp.Basic) -> CodeNode:
        module = "" if self._compiled else "np."
        if factors := self._squared(x):
            return fold("*", factors)
        if x.is_Pow and x.exp == sp.S.Half:
            return call(f"{module}sqrt", self._plain(x.base))
        if x.is_Pow:
            return call(f"{module}power", *map(self._plain, x.args))
        if isinstance(x, sp.Piecewise):
            return call(f"{module}where", *map(self._plain, first_branch(x)))
        if isinstance(x, sp.log) and self._compiled:
            return call("wide_log", self.wide(x.args[0]))  # unlike `log`, it has a value at 0 in lanes too
        if isinstance(x, ExpComplement):
            return node("negative", call(f"{module}expm1", self._plain(x.args[0])))
        if isinstance(x, sp.loggamma):
            return call("log_gamma" if self._compiled else "array_log_gamma", self._plain(x.args[0]))
        if isinstance(x, sp.erf):
            return call("erf" if self._compiled else "array_erf", self._plain(x.args[0]))
        if x.func in _FUNCTIONS:
            return call(module + _FUNCTIONS[x.func], self._plain(x.args[0]))
        if x.func in _EXTREMA:
            return fold(module + _EXTREMA[x.func], map(self._plain, x.args))
        if isinstance(x, sp.gamma | sp.factorial | sp.binomial | sp.rf):
            return self._plain(by_log_gamma(x))
        if isinstance(x, sp.hyper) and not self._compiled:
            return call("hyper", *(node("list", *map(self._plain, side)) for side in (x.ap, x.bq)), self(x.argument))
        if isinstance(x, sp.Sum | sp.Product) and _is_short(x):
            return self._plain(x.doit(deep=False))
        raise NotComputable(f"generated code cannot compute {str(x)[:80]}")
