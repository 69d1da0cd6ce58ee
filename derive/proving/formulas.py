"""Values as SymPy formulas again, in the symbols of the statement."""

from collections.abc import Mapping

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.rational import Polynomial, Ratio, powers_of
from derive.language.functions import HyperU, OpaqueIntegral, OpaqueProduct, OpaqueSum
from derive.proving.case import Atom, Case, Unprovable

_PLAIN = {"log": sp.log, "gamma": sp.gamma, "besselk": sp.besselk, "hyperu": HyperU}


class Writer:
    """Without `names` the values are constants. They stay unevaluated, for SymPy would factor numbers under roots."""

    def __init__(self, case: Case, names: Mapping[sp.Symbol, Ratio] | None = None) -> None:
        self._case, self._evaluate = case, names is not None
        self._taken = {symbol.name for symbol in names or ()}
        self._known: dict[int, sp.Expr] = {}
        for symbol, value in (names or {}).items():
            self._solve(value, symbol, max(value.generators))
        for index, image in case.replaced.items():
            new = [
                each for each in image.generators - self._known.keys() if case.atoms[each].kind in ("real", "integer")
            ]
            if new:
                self._solve(image, self._atom(index), min(new))

    def _solve(self, value: Ratio, meaning: sp.Expr, variable: int) -> None:
        """Give the variable the formula by which the value, a quotient of linear functions of it, has that meaning."""
        top, bottom = (
            [*map(self.formula, powers_of(Ratio(side), variable)), sp.S.Zero]
            for side in (value.numerator, value.denominator)
        )
        self._known[variable] = tidy((top[0] - meaning * bottom[0]) / (meaning * bottom[1] - top[1]))

    def formula(self, value: Ratio) -> sp.Expr:
        numerator, denominator = (self._polynomial(side) for side in (value.numerator, value.denominator))
        if value.constant is not None:
            return numerator
        if self._evaluate:
            return tidy(numerator / denominator)
        return sp.Mul(numerator, sp.Pow(denominator, -1, evaluate=False), evaluate=False)

    def _polynomial(self, polynomial: Polynomial) -> sp.Expr:
        terms, evaluate = [], self._evaluate
        for degrees, coefficient in polynomial.terms():
            self._case.check_time()
            powers = [sp.Pow(self._atom(index), int(k), evaluate=evaluate) for index, k in enumerate(degrees) if k]
            terms.append(sp.Mul(sp.Rational(int(coefficient.p), int(coefficient.q)), *powers, evaluate=evaluate))
        return sp.Add(*terms, evaluate=evaluate)

    def _fresh(self, letter: str, integer: bool) -> sp.Symbol:
        name = next(name for k in range(999) if (name := f"{letter}{k or ''}") not in self._taken)
        self._taken.add(name)
        return sp.Symbol(name, integer=True, nonnegative=True) if integer else sp.Symbol(name, positive=True)

    def _atom(self, index: int) -> sp.Expr:
        if index not in self._known:
            self._known[index] = self._written(self._case.atoms[index])
        return self._known[index]

    def _written(self, atom: Atom) -> sp.Expr:
        if atom.kind in ("e", "pi"):
            return sp.E if atom.kind == "e" else sp.pi
        arguments = [self.formula(argument) for argument in atom.arguments]
        if atom.kind == "hyper":
            return sp.hyper(arguments[: atom.label], arguments[atom.label : -1], arguments[-1])
        if atom.kind in ("power", "radical"):
            exponent = arguments[1] if atom.kind == "power" else sp.Rational(1, atom.label)
            return sp.Pow(arguments[0], exponent, evaluate=self._evaluate and not arguments[0].is_Rational)
        if atom.kind in _PLAIN:
            return _PLAIN[atom.kind](*arguments, evaluate=False)
        if not self._evaluate:
            raise Unprovable
        if atom.kind in ("real", "integer"):
            return self._fresh("r" if atom.kind == "real" else "j", atom.kind == "integer")
        if atom.kind == "q-product":
            j = self._fresh("j", integer=True)
            return OpaqueProduct(1 - arguments[0] * arguments[1] ** j, (j, 0, sp.oo))
        if atom.bound is not None:
            kind, end = OpaqueSum if atom.kind == "sum" else OpaqueIntegral, [*arguments, sp.oo][1]
            return kind(arguments[0], (self._atom(atom.bound), 0, end))
        if atom.kind == "probability":
            return atom.label[0](*atom.label[1:], *arguments)
        raise Unprovable
