"""SymPy expressions as rational functions, and back."""

import hashlib
import operator
import re
from collections.abc import Callable, Iterable
from functools import cache, cached_property, reduce

import flint
import sympy as sp

from derive.algebra import rational
from derive.algebra.rational import Polynomial, Ratio, TooLarge
from derive.language.functions import tree_size

Factorisation = tuple[int, list[tuple[Polynomial, int]]]  # the content, and each factor with its multiplicity
LONGEST_UNNAMED = 30
MAX_TIDIED_TERMS = 400


class Abbreviation(sp.Symbol):
    """Stands for a long polynomial. It is named after its content, so equal polynomials share it."""

    terms: int
    meaning: Callable[[], sp.Expr]
    inner: Callable[[], list[tuple[sp.Expr, int]]]  # its generators that hold others, and in how many terms each stands


def written_out(expression: sp.Basic) -> sp.Basic:
    while abbreviations := expression.atoms(Abbreviation):
        expression = expression.xreplace({name: name.meaning() for name in abbreviations})
    return expression


def written_terms(expression: sp.Basic) -> int:
    """About how many terms `written_out` would give, with a part counted each time that it stands."""

    @cache
    def terms(part: sp.Basic) -> int:
        if isinstance(part, Abbreviation):
            return part.terms + sum(times * terms(inner) for inner, times in part.inner())
        return sum(map(terms, part.args)) or 1

    return terms(expression)


def _generators(expression: sp.Expr, found: set[sp.Expr]) -> None:
    if expression.is_Add or expression.is_Mul:
        for argument in expression.args:
            _generators(argument, found)
    elif expression.is_Pow and expression.exp.is_Integer:
        _generators(expression.base, found)
    elif not expression.is_Rational:
        found.add(expression)


class Field:
    """The rational functions of the symbols in some expressions. Any other part, such as exp(k), is one more symbol."""

    def __init__(self, expressions: Iterable[sp.Expr]) -> None:
        found: set[sp.Expr] = set()
        for expression in expressions:
            _generators(sp.S(expression), found)
        self.generators = sorted(found, key=sp.default_sort_key)
        self.ring = flint.fmpz_mpoly_ctx.get(("x", max(len(found), 1)), "lex")
        self.one, self.zero = Ratio(self.ring.constant(1)), Ratio(self.ring.constant(0))
        self._long_factorisations: list[tuple[Polynomial, Factorisation]] = []
        self._known = dict(zip(self.generators, map(Ratio, self.ring.gens()), strict=False))

    def of(self, expression: sp.Expr | int) -> Ratio:
        expression = sp.S(expression)
        if expression not in self._known:
            self._known[expression] = self._converted(expression)
        return self._known[expression]

    def _converted(self, expression: sp.Expr) -> Ratio:
        if expression.is_Rational:
            return Ratio(self.ring.constant(expression.p), self.ring.constant(expression.q))
        if expression.is_Pow:
            return self.of(expression.base) ** int(expression.exp)
        return reduce(operator.add if expression.is_Add else operator.mul, map(self.of, expression.args))

    def powers(self, polynomial: Polynomial, variable: sp.Symbol) -> list[Ratio]:
        """The coefficients of variable^0, variable^1, ..."""
        return [Ratio(part) for part in rational.coefficients(polynomial, self.generators.index(variable))]

    def leading(self, ratio: Ratio, variable: sp.Symbol) -> tuple[int, Ratio]:
        """The degree and the coefficient of a non-zero ratio's leading term, as the variable grows."""
        numerator, denominator = self.powers(ratio.numerator, variable), self.powers(ratio.denominator, variable)
        return len(numerator) - len(denominator), numerator[-1] / denominator[-1]

    def substituted(self, ratio: Ratio, variable: sp.Symbol, value: Ratio) -> Ratio:
        image = {self.generators.index(variable): value}
        return rational.evaluate(ratio.numerator, image) / rational.evaluate(ratio.denominator, image)

    def derivative(self, ratio: Ratio, variable: sp.Symbol) -> Ratio:
        return ratio.partial(self.generators.index(variable))

    def linear_roots(self, polynomial: Polynomial, variable: sp.Symbol) -> list[Ratio]:
        return [-powers[0] / powers[1] for powers, _ in self.factors(polynomial, variable) if len(powers) == 2]

    def factors(self, polynomial: Polynomial, variable: sp.Symbol) -> list[tuple[list[Ratio], int]]:
        """The irreducible factors that hold the variable, as their `powers`, with their multiplicities."""
        found = [(self.powers(factor, variable), power) for factor, power in self._factorised(polynomial)[1]]
        return [entry for entry in found if len(entry[0]) > 1]

    def irreducible(self, polynomial: Polynomial) -> list[tuple[sp.Expr, int]]:
        """All its irreducible factors, with their multiplicities."""
        return [(self._factor(factor, False), int(power)) for factor, power in self._factorised(polynomial)[1]]

    def sign(self, ratio: Ratio) -> int | None:
        """The sign where the coefficients show it."""
        if not ratio:
            return 0
        sign = 1
        for polynomial in (ratio.numerator, ratio.denominator):
            signs = {coefficient > 0 for coefficient in polynomial.coeffs()}
            used = (symbol for symbol, degree in zip(self.generators, polynomial.degrees(), strict=False) if degree)
            if len(signs) > 1 or not all(symbol.is_positive for symbol in used):
                return None
            sign *= 1 if signs.pop() else -1
        return sign

    def expression(self, ratio: Ratio, named: bool = False) -> sp.Expr:
        """Factored. With `named`, each long factor is an Abbreviation, so no variable may be left in it."""
        for function in self.generators:
            # A sum of hypergeometric functions reads best with a factored weight before each.
            if isinstance(function, sp.hyper) and len(self.powers(ratio.denominator, function)) == 1:
                parts = self.powers(ratio.numerator, function)
                if len(parts) == 2 and parts[0]:
                    rest, weight = (self.expression(part / Ratio(ratio.denominator), named) for part in parts)
                    return rest + weight * function
        (top, numerator), (bottom, denominator) = self._factorised(ratio.numerator), self._factorised(ratio.denominator)
        factors = [*numerator, *((factor, -power) for factor, power in denominator)]
        powers = [self._factor(factor, named) ** int(power) for factor, power in factors]
        return sp.Mul(sp.Rational(int(top), int(bottom)), *powers)

    @cached_property
    def _spellings(self) -> dict[str, str]:
        return {f"x{index}": f"({generator})" for index, generator in enumerate(self.generators)}

    def _factorised(self, polynomial: Polynomial) -> Factorisation:
        if polynomial.is_constant():
            return int(polynomial.leading_coefficient()) if not polynomial.is_zero() else 0, []
        for earlier, result in self._long_factorisations:
            if earlier == polynomial:
                return result
        # Over the integers, python-flint overflows while it sorts factors with large coefficients.
        rationals = flint.fmpq_mpoly_ctx.get(self.ring.names(), "lex")
        content, factors = flint.fmpq_mpoly(polynomial, rationals).factor()
        if len(factors) == 1 and factors[0][1] == 1:
            result = int(content), [(polynomial / int(content), 1)]
        else:
            result = (
                int(content),
                [(self.ring.from_dict({e: int(c) for e, c in f.terms()}), power) for f, power in factors],
            )
        if len(polynomial) > LONGEST_UNNAMED:
            self._long_factorisations.append((polynomial, result))
        return result

    def _factor(self, polynomial: Polynomial, named: bool) -> sp.Expr:
        def meaning() -> sp.Expr:
            return sp.Add(
                *(
                    sp.Mul(
                        int(coefficient), *(x ** int(e) for x, e in zip(self.generators, exponents, strict=False) if e)
                    )
                    for exponents, coefficient in polynomial.terms()
                )
            )

        if not named or len(polynomial) <= LONGEST_UNNAMED:
            return meaning()
        content = re.sub(r"x\d+", lambda variable: self._spellings[variable[0]], str(polynomial))
        positive = {"positive": True} if self.sign(Ratio(polynomial)) == 1 else {"real": True}
        name = Abbreviation("D" + hashlib.sha256(content.encode()).hexdigest()[:24], **positive)
        name.terms, name.meaning = len(polynomial), cache(meaning)
        name.inner = lambda: [
            (x, sum(1 for exponents in polynomial.monoms() if exponents[at]))
            for at, (x, degree) in enumerate(zip(self.generators, polynomial.degrees(), strict=False))
            if degree and x.has(Abbreviation)  # an unused generator may hold this very name
        ]
        return name


def tidy(expression: sp.Expr, named: bool = False) -> sp.Expr:
    """In lowest terms and factored."""
    field = Field([expression])
    return field.expression(field.of(expression), named)


def shorter(expression: sp.Expr) -> sp.Expr:
    """The expression tidied, if that is not much longer."""
    try:
        field = Field([expression])
        ratio = field.of(expression)
    except TooLarge:
        return expression
    if len(ratio.numerator) + len(ratio.denominator) > MAX_TIDIED_TERMS:
        return expression
    tidied = field.expression(ratio)
    return tidied if tree_size(tidied, {}) <= 1.5 * tree_size(expression, {}) else expression


def sign(expression: sp.Expr) -> int | None:
    field = Field([expression])
    return field.sign(field.of(expression))


def positive(expression: sp.Expr) -> sp.Basic:
    """The condition expression > 0, without the factors whose sign is plain, and with each side a sum of positives."""
    known = sign(expression)
    if known is not None:
        return sp.true if known > 0 else sp.false
    rest = sp.S.One
    for factor in sp.Mul.make_args(tidy(expression)):
        base, power = factor.as_base_exp()
        rest *= sign(factor) or (base if power.is_odd else factor)
    terms = sp.Add.make_args(-rest.args[1] if rest.is_Mul and len(rest.args) == 2 and rest.args[0] == -1 else rest)
    negative = sp.Add(*(term for term in terms if term.could_extract_minus_sign()))
    return sp.Lt(-negative, sp.Add(*terms) - negative) if len(terms) > 1 else sp.Gt(rest, 0)


def coefficients(expression: sp.Expr, variable: sp.Symbol) -> list[sp.Expr] | None:
    """Those of variable^0, variable^1, ..., or None if the expression is no polynomial in it."""
    field = Field([expression, variable])
    ratio = field.of(expression)
    if (
        any(x != variable and x.has(variable) for x in field.generators)
        or len(field.powers(ratio.denominator, variable)) > 1
    ):
        return None
    return [field.expression(power / Ratio(ratio.denominator)) for power in field.powers(ratio.numerator, variable)]


def generic_point(symbols: Iterable[sp.Symbol]) -> dict[sp.Symbol, sp.Rational]:
    """Values between 0 and 1 that satisfy no simple relation."""
    ordered = enumerate(sorted(symbols, key=str))
    return {symbol: sp.Rational(sp.prime(20 + index), sp.prime(30 + 3 * index)) for index, symbol in ordered}
