"""Formulas rewritten in an author's own names, for display."""

import itertools
import math
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

import sympy as sp
from flint import acb, ctx, fmpq

from derive.algebra.balls import Imprecise, Number, Undefined
from derive.algebra.evaluation import Evaluator
from derive.algebra.field import shorter
from derive.audit.evaluation import FIRST_PRECISION

_MOST_FACTORS = 9
_DIGITS = 40
# One value cannot identify these, for they are constant or coincide on whole regions.
_KINKED = (sp.Piecewise, sp.floor, sp.Min, sp.Max, sp.Abs, sp.Limit)


def in_names(expression: sp.Expr, names: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """The expression, with each name in place of what it stands for. Earlier names are preferred.

    Parts are matched by their value to 40 digits at one irregular point, so the author's form need not be ours.
    """
    names = {name: meant for name, meant in names.items() if meant.free_symbols and not meant.has(*_KINKED)}
    symbols = sp.Tuple(expression, *names.values()).free_symbols
    with ctx.workprec(FIRST_PRECISION):
        matcher = _Matcher(Evaluator({symbol: _irregular(symbol) for symbol in symbols}))
        matcher.learn(names)
        expression = matcher.rewritten(expression)
    return min(_tidied(expression), _eliminated(expression, names), key=sp.count_ops)


def _irregular(symbol: sp.Symbol) -> fmpq:
    code = zlib.crc32(symbol.name.encode())
    return fmpq(3 + code % 5) if symbol.is_integer else fmpq(2**31 + code // 2, 2**32 + 15)


def _key(value: Number) -> str:
    return acb(value).str(_DIGITS, radius=False)


class _Matcher:
    def __init__(self, at: Evaluator) -> None:
        self._at = at
        self._forms: dict[str, sp.Expr] = {}

    def learn(self, names: Mapping[sp.Symbol, sp.Expr]) -> None:
        values = {name: value for name, meant in names.items() if (value := self._value(meant)) is not None}
        there = Evaluator(values)
        bases = [base for name in values for base in (1 - name, 1 + name, name / (1 + name), name / (1 - name))]
        for power, base in itertools.product((1, -1, 2, 3), [*values, *bases]):
            with suppress(Undefined, Imprecise):
                self._forms.setdefault(_key(there.value(base**power)), base**power)

    def _value(self, part: sp.Basic) -> Number | None:
        if isinstance(part, sp.Expr) and part.free_symbols and not part.has(*_KINKED):
            with suppress(Undefined, Imprecise):
                return self._at.value(part)
        return None

    def rewritten(self, part: sp.Basic) -> sp.Basic:
        if part.is_Atom:
            return part
        if (value := self._value(part)) is not None and _key(value) in self._forms:
            return self._forms[_key(value)]
        if not part.is_Mul:
            return part.func(*map(self.rewritten, part.args))
        values = {factor: value for factor in part.args if (value := self._value(factor)) is not None}
        rest = list(part.args)
        named: list[sp.Expr] = []
        for size in range(len(values), 1, -1) if len(values) <= _MOST_FACTORS else (3, 2):
            for group in itertools.combinations(values, size):
                if all(factor in rest for factor in group):
                    form = self._forms.get(_key(math.prod(values[factor] for factor in group)))
                    if form is not None:
                        rest, named = [factor for factor in rest if factor not in group], [*named, form]
        return sp.Mul(*named, *map(self.rewritten, rest))


@lru_cache(maxsize=4096)
def _tidied(expression: sp.Basic) -> sp.Basic:
    if expression.is_Atom:
        return expression
    rebuilt = expression.func(*map(_tidied, expression.args))
    return min(rebuilt, shorter(rebuilt), key=sp.count_ops) if rebuilt.is_Add or rebuilt.is_Mul else rebuilt


def _eliminated(expression: sp.Expr, names: Mapping[sp.Symbol, sp.Expr]) -> sp.Expr:
    """Where a name is a plain ratio such as k/v, the k is written as that name times v."""
    solved: dict[sp.Symbol, sp.Expr] = {}
    for name, meant in names.items():
        meant = meant.xreplace(solved)
        above = [factor for factor in sp.Mul.make_args(meant) if factor.is_Symbol and factor not in names]
        if meant.is_Mul and above and not (meant / above[0]).has(above[0]):
            step = {above[0]: name * above[0] / meant}
            solved = {old: new.xreplace(step) for old, new in solved.items()} | step
    return _tidied(expression.xreplace(solved))
