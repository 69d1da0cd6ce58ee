"""Formulas with special functions, as an author would print them: each long argument and parameter has a name."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.rational import TooLarge
from derive.language.quantities import Quantity
from derive.reporting.mathematics.glossary import Glossary
from derive.reporting.mathematics.shortening import Shortener, is_variable, length, rational_and_rest

LONGEST_UNNAMED = 9  # of a parameter or an argument
LONGEST_REPEATED = 5.5
LONGEST_PART = 8  # that stands unnamed several times
LONGEST_ARRANGED = 1500
LONGEST_SPECIAL = 120
LONGEST_UNBROKEN = 30
_LETTERS = ("xi", "eta", "zeta", "chi", "psi")


def is_long_and_special(value: sp.Expr) -> bool:
    """Whether it is a combination of special functions that says less than a derivative of G would."""
    functions = len(value.atoms(sp.hyper))
    return functions > 1 and (length(value) > LONGEST_SPECIAL or (value.is_Add and length(value) > LONGEST_SPECIAL / 4))


def breakable(value: sp.Expr) -> sp.Expr:
    """A long product gets a coefficient for each exponential, so that its line can be broken between them."""

    def distributed(term: sp.Expr) -> sp.Expr:
        if length(term) <= LONGEST_UNBROKEN:
            return term
        factor, total = term.as_independent(sp.exp, as_Add=False)
        return sp.Add(*(factor * part for part in sp.Add.make_args(total)))

    return sp.Add(*map(distributed, sp.Add.make_args(value)))


class Functions:
    """Every form that it returns equals the one given, once the names are written out."""

    def __init__(self, glossary: Glossary, shorten: Shortener) -> None:
        self._glossary, self._shorten = glossary, shorten
        self._parameters: dict[sp.Expr, sp.Expr] = {}  # what each name stands for
        self._arguments: dict[sp.Expr, sp.Expr] = {}

    def arranged(self, formula: sp.Expr) -> sp.Expr:
        if length(formula) > LONGEST_ARRANGED:
            return formula
        with suppress(TooLarge):
            formula = _with_bessel_functions(formula)
            functions = sorted(formula.atoms(sp.hyper), key=sp.default_sort_key)
            varying = [function for function in functions if self._glossary.varying(function.argument)]
            self._name_parameters([x for function in varying for x in (*function.ap, *function.bq)])
            for argument, uses in Counter(function.argument for function in varying).items():
                if self._argument(argument) == argument and self._is_long(argument, uses):
                    self._named(argument)
            formula = formula.xreplace({function: self._in_names(function) for function in functions})
            if functions and (self._parameters or self._arguments):
                formula = sp.Add(*map(self._with_short_coefficient, sp.Add.make_args(formula)))
            if varying and formula.is_Add:
                formula = _collected(formula.args)
        return self._with_repeated_parts_named(formula)

    def _is_long(self, part: sp.Expr, uses: int) -> bool:
        return length(self._shorten(part)) > (LONGEST_UNNAMED if uses == 1 else LONGEST_REPEATED)

    def _name_parameters(self, parameters: list[sp.Expr]) -> None:
        """Those that differ by an integer share the name of the least."""
        for parameter in parameters:
            if self._parameter(parameter) == parameter and self._glossary.is_constant(parameter):
                shifts = [(shift, x) for x in parameters if (shift := tidy(x - parameter)).is_Integer]
                if self._is_long(least := min(shifts, key=lambda entry: entry[0])[1], len(shifts)):
                    self._parameters[self._glossary.named("C", self._shorten(least))] = least

    def _in_names(self, function: sp.hyper) -> sp.Expr:
        upper, lower = (list(map(self._parameter, side)) for side in (function.ap, function.bq))
        return sp.hyper(upper, lower, self._argument(function.argument))

    def _parameter(self, parameter: sp.Expr) -> sp.Expr:
        shifts = ((name, sp.expand(tidy(parameter - meant))) for name, meant in self._parameters.items())
        return next((name + shift for name, shift in shifts if shift.is_integer), parameter)

    def _argument(self, argument: sp.Expr) -> sp.Expr:
        for call, meant in self._arguments.items():
            for point in (call.args[0], sp.S.Zero, sp.S.One):
                if tidy(argument - meant.xreplace({call.args[0]: point})) == 0:
                    return call.func(point, *call.args[1:])
        return argument

    def _named(self, part: sp.Expr) -> sp.Expr:
        """As a function of its variables."""
        if known := next((call for call, meant in self._arguments.items() if meant == part), None):
            return known
        glossary = self._glossary
        variables = sorted(glossary.varying(part), key=lambda x: (bool(x.is_positive), x.name))
        number = len(glossary.functions)
        label = glossary.letter(_LETTERS[number]) if number < len(_LETTERS) else glossary.numbered("xi")
        glossary.functions[label] = sp.Lambda(tuple(variables), part)
        self._arguments[call := sp.Function(label)(*variables)] = part
        return call

    def _with_short_coefficient(self, term: sp.Expr) -> sp.Expr:
        """The derivative of a function has its parameters and its argument as factors."""
        coefficient, rest = rational_and_rest(term)
        for name, meant in (self._parameters | self._arguments).items():
            for power in (1, -1):
                if length(quotient := tidy(coefficient / meant**power)) + 1 < length(coefficient):
                    coefficient, rest = quotient, rest * name**power
        return coefficient * rest

    def _with_repeated_parts_named(self, formula: sp.Expr) -> sp.Expr:
        """A long part with variables that stands several times, such as a radicand, becomes a function."""
        while True:
            uses = Counter(part for part in sp.preorder_traversal(formula) if self._can_be_named(part))
            known = set(self._arguments.values())
            repeated = [part for part, count in uses.items() if count > 1 or part in known]
            if not repeated:
                return formula
            longest = max(repeated, key=lambda x: (length(x) * (uses[x] - 1), sp.default_sort_key(x)))
            formula = formula.xreplace({longest: self._named(longest)})

    def _can_be_named(self, part: sp.Basic) -> bool:
        is_root = part.is_Pow and part.exp == sp.S.Half
        if not (part.is_Add or is_root) or part.has(Quantity) or length(part) <= LONGEST_PART:
            return False
        variables = self._glossary.varying(part)
        return any(map(is_variable, variables)) and not any(symbol.is_integer for symbol in variables)


def _collected(terms: Sequence[sp.Expr]) -> sp.Expr:
    """Their sum, with the factors that all share in front."""
    shared = set.intersection(*(set(sp.Mul.make_args(term)) for term in terms))
    common = sp.Mul(*(factor for factor in shared if not factor.is_number))
    return common * sp.Add(*(term / common for term in terms))


def _with_bessel_functions(formula: sp.Expr) -> sp.Expr:
    """0F1(; b; x) is Gamma(b) x^((1 - b)/2) I_(b - 1)(2 sqrt(x)), and the same in -x with J (DLMF 10.39.9, 10.16.9).

    That is used where x has one sign for all positive values of the variables.
    """

    def as_bessel(function: sp.hyper) -> sp.Expr:
        (lower,), argument = function.bq, tidy(function.argument)
        signed = argument.xreplace({x: sp.Dummy(positive=True) for x in argument.free_symbols if x.is_real})
        if not (signed.is_positive or signed.is_negative):
            return function
        kind, size = (sp.besseli, argument) if signed.is_positive else (sp.besselj, -argument)
        # Factor by factor it cancels against the normaliser; whole, it joins the power of a count.
        has_count = any(x.is_integer for x in lower.free_symbols)
        bases = {size: 1} if has_count else size.as_powers_dict()
        powers = (base ** (power * (1 - lower) / 2) for base, power in bases.items())
        return sp.gamma(lower) * sp.Mul(*powers) * kind(lower - 1, 2 * sp.sqrt(size), evaluate=False)

    written = formula.replace(lambda x: isinstance(x, sp.hyper) and (len(x.ap), len(x.bq)) == (0, 1), as_bessel)
    if written == formula:
        return formula
    gammas = written.atoms(sp.gamma)
    rising = {x: sp.gamma(sum(x.args)) / sp.gamma(x.args[0]) for x in written.atoms(sp.rf)}
    return sp.powsimp(
        written.xreplace({x: ratio for x, ratio in rising.items() if sp.gamma(sum(x.args)) in gammas}), combine="exp"
    )
