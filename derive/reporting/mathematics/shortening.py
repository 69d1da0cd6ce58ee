"""The shortest form that a small search finds for a formula, in the names that its model defines."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import sympy as sp

from derive.algebra.field import Field, coefficients, tidy
from derive.language.quantities import Quantity

# Each limit is a `length`, past which that part of the search is too slow.
LONGEST_SEARCHED, LONGEST_SPLIT, LONGEST_RESTARTED = 260, 42, 13
_tidy = lru_cache(maxsize=2000)(tidy)


class Name(sp.Symbol):
    """A name that the model defines. It counts as a little shorter than a parameter, and so wins a tie."""


@lru_cache(maxsize=20_000)
def length(expression: sp.Basic) -> float:
    """About the number of symbols that are printed. Rounded, for Python's versions add floats differently."""
    return round(_length(expression), 3)


def _length(expression: sp.Basic) -> float:
    if expression.is_Rational:
        return 1.0 if expression.is_Integer else 2.0
    if expression.is_Atom:
        return 0.8 if isinstance(expression, Name) else 1.0
    if expression.is_Mul or (expression.is_Pow and expression.exp.is_Integer):
        factors = [_integer_power(factor) for factor in sp.Mul.make_args(expression) if factor != -1]
        numerator = 1.2 if all(power < 0 for _, power in factors) else 0  # the 1 of 1/x
        return sum(length(base) + {1: 0, -1: 0.1}.get(power, 0.5) for base, power in factors) + numerator
    if expression.is_Add and len(expression.args) == 2:
        number, rest = expression.as_coeff_Add()
        if abs(number) == 1 and is_variable(-number * rest):  # z - 1 is read as one symbol
            return 1.1
    return sum(map(length, expression.args)) + (0.2 if expression.is_Add else 0)


def _integer_power(factor: sp.Expr) -> tuple[sp.Expr, int]:
    return (factor.base, int(factor.exp)) if factor.is_Pow and factor.exp.is_Integer else (factor, 1)


def is_variable(part: sp.Expr) -> bool:
    """Of a generating function: the only symbols that are real and have no sign."""
    return bool(part.is_Symbol and part.is_real and part.is_nonnegative is None)


def _is_rational(expression: sp.Basic) -> bool:
    if expression.is_Add or expression.is_Mul:
        return all(map(_is_rational, expression.args))
    if expression.is_Pow:
        return bool(expression.exp.is_Integer and abs(expression.exp) < 20) and _is_rational(expression.base)
    return bool(expression.is_Symbol or expression.is_Rational)


def rational_and_rest(term: sp.Expr) -> tuple[sp.Expr, sp.Expr]:
    """The rational part of a product, and the rest."""
    rational, others = sp.sift(sp.Mul.make_args(term), _is_rational, binary=True)
    return sp.Mul(*rational), sp.Mul(*others)


def _with_natural_signs(product: sp.Expr) -> sp.Expr:
    """-(w - 1) x as (1 - w) x."""
    number, factors = product.as_coeff_mul()
    negatable = [
        factor
        for factor in factors
        if (base := factor.as_base_exp())[0].is_Add
        and base[1].is_odd
        and len({term.could_extract_minus_sign() for term in base[0].args}) == 2
    ]
    if not negatable:
        return product

    def preference(factor: sp.Expr) -> int:
        """Above 0 if the factor reads better negated."""
        terms = factor.as_base_exp()[0].args
        negatives = 2 * sum(term.could_extract_minus_sign() for term in terms) - len(terms)
        variable = any(map(is_variable, factor.free_symbols))
        return negatives or (0 if variable else -int(sp.sign(factor.as_base_exp()[0].as_coeff_Add()[0])))

    negated = {factor for factor in negatable if preference(factor) > 0}
    if (number < 0) != (len(negated) % 2 == 1):
        spare = min(negatable, key=lambda factor: abs(preference(factor)))
        negated ^= {spare} if preference(spare) == 0 or spare in negated else set()

    def opposite(factor: sp.Expr) -> sp.Expr:
        base, power = factor.as_base_exp()
        return sp.Add(*(_with_natural_signs(-term) for term in base.args)) ** power

    parts = [opposite(part) if part in negated else part for part in factors]
    return sp.Mul(number * (-1) ** len(negated), *parts)


class Shortener:
    """Every form that it returns equals the one given, once the names are written out."""

    def __init__(self, definitions: Iterable[tuple[sp.Symbol, sp.Expr]]) -> None:
        useful = [(name, meant) for name, meant in definitions if meant.free_symbols and not meant.is_Symbol]
        self._literal = {meant: name for name, meant in reversed(useful) if not _is_rational(meant)}
        self._names = [(name, meant, _solutions(name, meant)) for name, meant in useful if _is_rational(meant)]
        self._known: dict[sp.Basic, sp.Basic] = {}

    def __call__(self, expression: sp.Basic) -> sp.Basic:
        if expression not in self._known:
            self._known[expression] = self._literal.get(expression) or self._shortened(expression)
        return self._known[expression]

    def _shortened(self, expression: sp.Basic) -> sp.Basic:
        if expression.is_Atom or isinstance(expression, Quantity | sp.Derivative | sp.Subs):
            return expression
        if _is_rational(expression):
            return self._rational(expression)
        if isinstance(expression, sp.Sum | sp.Product | sp.Integral):
            return expression.func(self(expression.function), *expression.limits)
        if isinstance(expression, sp.hyper):
            upper, lower = (list(map(self._shifted, side)) for side in (expression.ap, expression.bq))
            return sp.hyper(upper, lower, self(expression.argument))
        if expression.is_Mul:
            rational, others = rational_and_rest(expression)
            return _with_natural_signs(sp.Mul(self(rational), *map(self, sp.Mul.make_args(others))))
        if expression.is_Add:
            groups: dict[sp.Expr, sp.Expr] = {}
            for rational, others in map(rational_and_rest, expression.args):
                groups[others] = groups.get(others, 0) + rational
            return sp.Add(*(self(rational * others) for others, rational in groups.items()))
        return expression.func(*map(self, expression.args))

    def _shifted(self, parameter: sp.Expr) -> sp.Expr:
        """A parameter keeps one form, whatever integer is added to it."""
        integers, rest = sp.sift(sp.Add.make_args(parameter), lambda term: bool(term.is_integer), binary=True)
        return sp.Add(*integers, self(sp.Add(*rest)))

    def _could_shrink(self, expression: sp.Expr) -> bool:
        """Not a polynomial or a product that holds each symbol once, unless a name can stand for a part of it."""
        symbols, polynomial = expression.free_symbols, expression.is_polynomial()
        if (_repeated(expression) and expression.has(sp.Add)) or (expression.is_Add and not polynomial):
            return True
        return any(
            meant.free_symbols <= symbols and (meant.is_polynomial() or not polynomial) for _, meant, _ in self._names
        )

    def _rational(self, expression: sp.Expr) -> sp.Expr:
        size = length(expression)
        if size > LONGEST_SEARCHED or not self._could_shrink(expression):
            return _with_natural_signs(expression)

        def by_parts(form: sp.Expr) -> sp.Expr:
            if form.is_Atom:
                return form
            parts = map(_integer_power, form.args) if form.is_Mul else ((part, 1) for part in form.args)
            return _with_natural_signs(
                form.func(*((self(base) if length(base) < size else base) ** power for base, power in parts))
            )

        # A form gives way only to one that is clearly shorter.
        penalties = {expression: -0.3}
        for named in self._named_forms(_tidy(expression)):
            penalties.setdefault(named, 0)
            split = min(self._splits(named), key=length, default=named)
            if length(split) < length(named) + 2:
                penalties.setdefault(split, 0 if any(map(is_variable, split.free_symbols)) else 0.6)
        forms = [(by_parts(form), penalty) for form, penalty in penalties.items() if length(form) < 2 * size + 4]
        best, _ = min(forms, key=lambda entry: length(entry[0]) + entry[1])
        if best.is_Add and length(best) < 8 and best.is_polynomial() and not any(map(is_variable, best.free_symbols)):
            return min(sp.expand(best), best, key=length)
        return best

    def _named_forms(self, expression: sp.Expr) -> list[sp.Expr]:
        """The end of a greedy search; for a short formula, also of searches that begin with a step uphill."""
        starts = [expression]
        if length(expression) <= LONGEST_RESTARTED:
            starts += [self._greedy(expression, self._quotients), *self._substitutions(expression)]
        ends = (self._greedy(start, self._quotients, self._substitutions) for start in dict.fromkeys(starts))
        return sorted(dict.fromkeys(ends), key=length)[:3]

    def _greedy(self, best: sp.Expr, *moves: Callable[[sp.Expr], list[sp.Expr]]) -> sp.Expr:
        while (found := min([best, *(form for move in moves for form in move(best))], key=length)) is not best:
            best = found
        return best

    def _quotients(self, expression: sp.Expr) -> list[sp.Expr]:
        forms = [
            _tidy(expression / meant**power) * name**power
            for name, meant, _ in self._names
            if meant.free_symbols <= expression.free_symbols
            for power in (1, -1)
        ]
        return _without_new_divisors(forms, expression)

    def _substitutions(self, expression: sp.Expr) -> list[sp.Expr]:
        forms = [
            form
            for name, meant, solutions in self._names
            if meant.free_symbols <= expression.free_symbols
            for form in (_tidy(expression.xreplace({parameter: value})) for parameter, value in solutions)
            if form.count(name) <= 2 or not meant.has(sp.Add)
        ]
        return _without_new_divisors(forms, expression)

    def _splits(self, expression: sp.Expr) -> Iterator[sp.Expr]:
        """The expression in powers of each of its symbols, and of z - 1."""
        symbols = sorted(expression.free_symbols, key=str)
        variables = list(filter(is_variable, symbols))
        if not expression.has(sp.Add):
            return
        # A long polynomial in the rates gains little, and the search is slow.
        if length(expression) > LONGEST_SPLIT / (3 if expression.is_polynomial() else 1):
            symbols = [symbol for symbol in symbols if symbol in variables or symbol.is_integer]
        elif expression.is_polynomial():
            symbols = [symbol for symbol in symbols if symbol in _repeated(expression)]
        for symbol, centre in [(z, 1) for z in variables] + [(symbol, 0) for symbol in symbols]:
            powers = coefficients(expression.xreplace({symbol: symbol + centre}), symbol) or []
            divisors = {sp.denom(entry) for entry in powers if entry != 0}
            if len(divisors) > 1 or divisors == {1}:  # parts over one denominator are better left together
                yield sp.Add(*(entry * (symbol - centre) ** k for k, entry in enumerate(powers)))
        for z in variables:
            field = Field([expression])
            ratio = field.of(expression)
            numerator, denominator = field.powers(ratio.numerator, z), field.powers(ratio.denominator, z)
            if len(numerator) == len(denominator) > 1:
                limit = numerator[-1] / denominator[-1]  # as z grows
                yield field.expression(limit) + self._named_forms(field.expression(ratio - limit))[0]


def _repeated(expression: sp.Expr) -> set[sp.Symbol]:
    uses = Counter(part for part in sp.preorder_traversal(expression) if part.is_Symbol)
    return {symbol for symbol, count in uses.items() if count > 1}


def _without_new_divisors(forms: list[sp.Expr], before: sp.Expr) -> list[sp.Expr]:
    """A name that pushes a parameter into the denominator does not really occur in the formula."""

    def divisors(form: sp.Expr) -> set[sp.Expr]:
        bases = (base for base, power in map(_integer_power, sp.Mul.make_args(form)) if power < 0)
        return {base for base in bases if base.is_Symbol and not isinstance(base, Name)}

    return [form for form in forms if divisors(form) <= divisors(before)]


def _solutions(name: sp.Symbol, meant: sp.Expr) -> list[tuple[sp.Symbol, sp.Expr]]:
    """name = meant, solved for each parameter in which it is linear; a plain ratio only for its numerator's."""
    numerator, denominator = sp.fraction(tidy(meant))
    solved = []
    for parameter in sorted((meant if meant.has(sp.Add) else numerator).free_symbols, key=str):
        powers = coefficients(numerator - name * denominator, parameter)
        if powers and len(powers) == 2:
            solved.append((parameter, -powers[0] / powers[1]))
    return solved
