"""SymPy expressions as lines of Python, for compiled routines or for NumPy."""

import functools
import math
import re
from collections.abc import Iterable, Mapping

import sympy as sp
from sympy.codegen.cfunctions import expm1, log1p
from sympy.core.relational import Relational

from derive.codegen.overflow import Ranges, binary_parts
from derive.errors import Unsupported
from derive.language.names import python_name

_WIDTH = 72
_SUM, _PRODUCT, _ATOM = range(3)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
# The name in a compiled routine, and in NumPy.
_FUNCTIONS = {
    sp.exp: ("exp", "np.exp"),
    sp.log: ("log", "np.log"),
    expm1: ("expm1", "np.expm1"),
    log1p: ("log1p", "np.log1p"),
    sp.Abs: ("absolute", "np.abs"),
    sp.floor: ("floor", "np.floor"),
    sp.Min: ("minimum", "np.minimum"),
    sp.Max: ("maximum", "np.maximum"),
    sp.loggamma: ("log_gamma", "np.vectorize(math.lgamma)"),
}
_WIDE_FUNCTIONS = {sp.Add: "wide_sum", sp.Min: "wide_minimum", sp.Max: "wide_maximum"}


class Unprintable(Unsupported):
    """Generated code has no such function."""


def rate_names(parameters: Iterable[sp.Symbol]) -> dict[sp.Basic, str]:
    """The prefix keeps a user's names apart from those of the helpers."""
    return {parameter: f"k_{python_name(parameter.name)}" for parameter in parameters}


def words(lines: Iterable[str]) -> set[str]:
    return set(re.findall(r"[^\s(),\[\]*/+-]+", " ".join(lines)))


def _gamma_ratio(above: Iterable[sp.Expr], below: Iterable[sp.Expr] = ()) -> sp.Expr:
    logs = [sp.loggamma(x, evaluate=False) for x in above] + [-sp.loggamma(x, evaluate=False) for x in below]
    return sp.exp(sp.Add(*logs), evaluate=False)


def by_log_gamma(call: sp.Expr) -> sp.Expr:
    x, k = call.args[0], call.args[-1]
    if isinstance(call, sp.binomial | sp.rf) and k.is_Integer and abs(k) < 64:
        return sp.expand_func(call) if isinstance(call, sp.binomial) else sp.rf(x, k)
    if isinstance(call, sp.binomial):
        outside = sp.And(sp.Eq(x, sp.floor(x)), sp.Eq(k, sp.floor(k)), k > x)
        return sp.Piecewise((0, outside), (_gamma_ratio([x + 1], [k + 1, x - k + 1]), True))
    return (
        _gamma_ratio([x + k], [x])
        if isinstance(call, sp.rf)
        else _gamma_ratio([x + int(isinstance(call, sp.factorial))])
    )


def quotient_parts(x: sp.Expr) -> tuple[list[sp.Expr], list[sp.Expr]]:
    """The factors of the numerator and of the denominator. Quotients stay quotients: 1 - m/K must be 0 at m = K."""
    above, below = [], []
    for factor in x.as_ordered_factors():
        if factor.is_Rational and max(abs(factor.p), factor.q) < 2**53:
            above += [sp.Integer(factor.p)] * (factor.p != 1)
            below += [sp.Integer(factor.q)] * (factor.q != 1)
        elif factor.is_Pow and factor.exp.is_negative:
            below.append(sp.Pow(factor.base, -factor.exp))
        else:
            above.append(factor)
    return above, below


class Block:
    """Straight-line code under construction. Long expressions are broken into named parts.

    In a compiled routine, a part that may overflow or underflow is computed in wide numbers.
    """

    def __init__(self, names: Mapping[sp.Basic, str], *, compiled: bool = True, prefix: str = "part") -> None:
        self.lines: list[str] = []
        self._names, self._compiled, self._prefix = dict(names), compiled, prefix
        self._named: dict[str, str] = {}
        self._ranges = Ranges()

    def name(self, text: str, prefix: str = "") -> str:
        """A variable with that value."""
        if text.isidentifier() or text.replace(".", "", 1).isdigit():
            return text
        if text not in self._named:
            self._named[text] = f"{prefix or self._prefix}_{len(self._named) + 1}"
            self.lines.append(f"{self._named[text]} = {text}")
        return self._named[text]

    def chain(self, first: str, rest: Iterable[str]) -> str:
        """The first operand followed by the rest, each with its operator."""
        for following in rest:
            first = f"{self.name(first) if len(first) + len(following) > _WIDTH else first} {following}"
        return first

    def total(self, terms: Iterable[str]) -> str:
        first, *rest = [*terms] or ["0.0"]
        return self.chain(first, (f"+ {term}" for term in rest))

    def all_of(self, tests: Iterable[sp.Basic]) -> str:
        first, *rest = (self._operand(test, _ATOM) for test in dict.fromkeys(tests) if test is not sp.true)
        return self.name(self.chain(first, (f"& {text}" for text in rest)), "valid")

    def needed(self, results: Iterable[str]) -> list[str]:
        """The lines, without those that name a value which neither a result nor another line uses."""
        used, kept = words(results), []
        for line in reversed(self.lines):
            target = line.partition(" = ")[0]
            if target in used or not target.isidentifier():
                kept.append(line)
                used |= words([line])
        return kept[::-1]

    def code(self, expression: sp.Basic) -> str:
        self._ranges.learn(expression)
        return self._printed(expression)[0]

    def may_overflow(self, x: sp.Basic) -> bool:
        return self._compiled and x not in self._names and self._ranges.may_overflow(x)

    def wide(self, x: sp.Expr) -> str:
        """A variable with that value as a wide number."""
        return self.name(self._wide(x) if self.may_overflow(x) else f"widen({self._printed(x)[0]})", "wide")

    def _folded(self, function: str, parts: Iterable[str]) -> str:
        return functools.reduce(lambda left, right: self.name(f"{function}({left}, {right})", "wide"), parts)

    def _wide(self, x: sp.Expr) -> str:
        if x.is_number:
            mantissa, exponent = binary_parts(x)
            return f"({mantissa!r}, {float(exponent)!r})"
        if x.func in _WIDE_FUNCTIONS:
            return self._folded(_WIDE_FUNCTIONS[x.func], map(self.wide, x.args))
        if x.is_Mul or (x.is_Pow and x.exp.is_negative):
            above, below = quotient_parts(x)
            product = self._folded("wide_product", map(self.wide, above or [sp.S.One]))
            return self._folded("wide_quotient", [product, *map(self.wide, below)])
        if x.is_Pow and x.exp.is_Integer and x.exp <= 16:
            half = self.wide(sp.Pow(x.base, x.exp // 2))
            return self._folded("wide_product", [half, half, *([self.wide(x.base)] if x.exp % 2 else [])])
        if x.is_Pow:
            return f"wide_power({self.wide(x.base)}, {self._operand(x.exp, _SUM)})"
        if isinstance(x, sp.exp):
            return f"wide_exp({self._operand(x.exp, _SUM)})"
        if isinstance(x, sp.Abs):
            return f"wide_maximum({self.wide(x.args[0])}, wide_negative({self.wide(x.args[0])}))"
        if isinstance(x, sp.Piecewise):
            (value, condition), *rest = x.args
            otherwise = self.wide(sp.Piecewise(*rest) if rest else sp.nan)
            return f"wide_where({self._operand(condition, _SUM)}, {self.wide(value)}, {otherwise})"
        return self.wide(by_log_gamma(x))

    def _operand(self, expression: sp.Basic, least: int) -> str:
        text, binding = self._printed(expression)
        return self.name(text) if len(text) > _WIDTH // 2 else f"({text})" if binding < least else text

    def _call(self, names: tuple[str, str], *arguments: sp.Basic) -> str:
        return f"{names[not self._compiled]}({', '.join(self._operand(x, _SUM) for x in arguments)})"

    def _printed(self, x: sp.Basic) -> tuple[str, int]:
        if x in self._names:
            return self._names[x], _ATOM
        if x in (sp.true, sp.false):
            return str(bool(x)), _ATOM
        if isinstance(x, Relational):
            if any(map(self.may_overflow, x.args)):
                return f"wide_sum({self.wide(x.lhs)}, wide_negative({self.wide(x.rhs)}))[0] {x.rel_op} 0.0", _SUM
            left, order, right = (x.rhs, _MIRRORED[x.rel_op], x.lhs) if x.lhs.is_number else (x.lhs, x.rel_op, x.rhs)
            return f"{self._operand(left, _SUM)} {order} {self._operand(right, _SUM)}", _SUM
        if isinstance(x, sp.And | sp.Or):
            first, *rest = (self._operand(part, _ATOM) for part in x.args)
            return self.chain(first, (f"{'&' if isinstance(x, sp.And) else '|'} {text}" for text in rest)), _SUM
        if isinstance(x, sp.logic.boolalg.BooleanFunction) and x.to_nnf() != x:
            return self._printed(x.to_nnf())
        if isinstance(x, sp.Expr) and x.is_number and x.is_extended_real:
            value = float(x)
            if not self._compiled and self._ranges.may_overflow(x):
                return "WideArray({!r}, {})".format(*binary_parts(x)), _ATOM
            return repr(value) if math.isfinite(value) else "-math.inf"[value > 0 :], _ATOM if value >= 0 else _SUM
        if x is sp.nan:
            return "math.nan", _ATOM
        if self.may_overflow(x):
            return f"narrow({self.wide(x)})", _ATOM
        if isinstance(x, sp.log) and self._compiled:
            return f"wide_log({self.wide(x.args[0])})", _ATOM  # unlike `log`, it has a value at 0 in lanes too
        if x.is_Add:
            terms = sorted(x.as_ordered_terms(), key=lambda term: term.could_extract_minus_sign())
            signed = ((-term, "-") if term.could_extract_minus_sign() else (term, "+") for term in terms[1:])
            first = self._operand(terms[0], _SUM)
            return self.chain(first, (f"{sign} {self._operand(term, _PRODUCT)}" for term, sign in signed)), _SUM
        if x.is_Mul or (x.is_Pow and x.exp.is_negative):
            return self._product(x)
        return self._function(x)

    def _product(self, x: sp.Expr) -> tuple[str, int]:
        coefficient, _ = x.as_coeff_Mul()
        if coefficient.is_negative:
            return f"-{self._operand(-x, _PRODUCT)}", _SUM
        above, below = quotient_parts(x)
        first, *rest = [self._operand(factor, _PRODUCT) for factor in above] or ["1.0"]
        steps = [f"* {text}" for text in rest] + [f"/ {self._operand(factor, _ATOM)}" for factor in below]
        return self.chain(first, steps), _PRODUCT

    def _function(self, x: sp.Basic) -> tuple[str, int]:
        if x.is_Pow and x.exp.is_Integer and x.exp <= 64:
            half = self.name(self.code(sp.Pow(x.base, x.exp // 2)))
            odd = f" * {self.name(self.code(x.base))}" if x.exp % 2 else ""
            return f"{half} * {half}{odd}", _PRODUCT
        if x.is_Pow:
            root = x.exp == sp.S.Half
            return self._call(("sqrt", "np.sqrt"), x.base) if root else self._call(
                ("power", "np.power"), *x.args
            ), _ATOM
        if isinstance(x, sp.Piecewise):
            (value, condition), *rest = x.args
            otherwise = sp.Piecewise(*rest) if rest else sp.nan
            return self._call(("where", "np.where"), condition, value, otherwise), _ATOM
        if isinstance(x, sp.Min | sp.Max):
            name, arguments = _FUNCTIONS[x.func][not self._compiled], (self._operand(a, _SUM) for a in x.args)
            return functools.reduce(lambda left, right: f"{name}({left}, {right})", arguments), _ATOM
        if x.func in _FUNCTIONS:
            return self._call(_FUNCTIONS[x.func], *x.args), _ATOM
        if isinstance(x, sp.gamma | sp.factorial | sp.binomial | sp.rf):
            return self._printed(by_log_gamma(x))
        if isinstance(x, sp.hyper) and not self._compiled:
            upper, lower = (", ".join(self._operand(a, _SUM) for a in shifts) for shifts in (x.ap, x.bq))
            return self.name(f"hyper([{upper}], [{lower}], {self.code(x.argument)})"), _ATOM
        if isinstance(x, sp.Sum | sp.Product) and _is_short(x):
            return self._printed(x.doit(deep=False))
        raise Unprintable(f"generated code cannot compute {str(x)[:80]}")


def _is_short(x: sp.Sum | sp.Product) -> bool:
    lengths = [stop - start for _, start, stop in x.limits]
    return all(length.is_Integer for length in lengths) and math.prod(lengths) < 100
