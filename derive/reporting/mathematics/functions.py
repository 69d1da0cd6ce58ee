"""Formulas with special functions, as an author would print them: each long argument and parameter has a name."""

from collections import Counter
from contextlib import suppress

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.rational import TooLarge
from derive.language.quantities import Quantity
from derive.reporting.mathematics.glossary import Glossary
from derive.reporting.mathematics.shortening import Shortener, length, rational_and_rest

LONGEST_PARAMETER = 9  # that stands unnamed
LONGEST_ARGUMENT = 8
LONGEST_ARRANGED = 1500
LONGEST_SPECIAL = 120
_LETTERS = ("xi", "eta", "zeta", "chi", "psi")


def is_long_and_special(value: sp.Expr) -> bool:
    """Whether it is a combination of special functions that says less than a derivative of G would."""
    return len(value.atoms(sp.hyper)) > 1 and length(value) > LONGEST_SPECIAL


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
            functions = sorted(formula.atoms(sp.hyper), key=lambda x: (length(x), sp.default_sort_key(x)))
            varying = [function for function in functions if self._glossary.varying(function.argument)]
            # The constant ones take the names that the others bring.
            named = {x: self._in_names(x, may_name=x in varying) for x in dict.fromkeys([*varying, *functions])}
            formula = formula.xreplace(named)
            if formula.is_Add and varying:
                formula = self._collected([self._with_short_coefficient(term) for term in formula.args])
        return self._with_repeated_parts_named(formula)

    def _in_names(self, function: sp.hyper, may_name: bool) -> sp.Expr:
        upper, lower = ([self._parameter(x, may_name) for x in side] for side in (function.ap, function.bq))
        return sp.hyper(upper, lower, self._argument(function.argument, may_name))

    def _parameter(self, parameter: sp.Expr, may_name: bool) -> sp.Expr:
        """Those that differ by an integer share a name."""
        for name, meant in self._parameters.items():
            if (shift := sp.expand(tidy(parameter - meant))).is_integer:
                return name + shift
        if not may_name or self._glossary.varying(parameter) or length(self._shorten(parameter)) <= LONGEST_PARAMETER:
            return parameter
        name = self._glossary.named("C", self._shorten(parameter))
        self._parameters[name] = parameter
        return name

    def _argument(self, argument: sp.Expr, may_name: bool) -> sp.Expr:
        for call, meant in self._arguments.items():
            for point in (call.args[0], sp.S.Zero, sp.S.One):
                if tidy(argument - meant.xreplace({call.args[0]: point})) == 0:
                    return call.func(point, *call.args[1:])
        if not may_name or length(self._shorten(argument)) <= LONGEST_ARGUMENT:
            return argument
        return self._named(argument)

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

    def _collected(self, terms: list[sp.Expr]) -> sp.Expr:
        """With the factors that all terms share in front."""
        shared = set.intersection(*(set(sp.Mul.make_args(term)) for term in terms))
        common = sp.Mul(*(factor for factor in shared if not factor.is_number))
        return common * sp.Add(*(term / common for term in terms))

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
        if not (part.is_Add or is_root) or part.has(Quantity) or length(part) <= 1.5 * LONGEST_ARGUMENT:
            return False
        variables = self._glossary.varying(part)
        return bool(variables) and not any(symbol.is_integer for symbol in variables)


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
        powers = (base ** (power * (1 - lower) / 2) for base, power in size.as_powers_dict().items())
        return sp.gamma(lower) * sp.Mul(*powers) * kind(lower - 1, 2 * sp.sqrt(size), evaluate=False)

    written = formula.replace(lambda x: isinstance(x, sp.hyper) and (len(x.ap), len(x.bq)) == (0, 1), as_bessel)
    if written == formula:
        return formula
    gammas = written.atoms(sp.gamma)
    rising = {x: sp.gamma(sum(x.args)) / sp.gamma(x.args[0]) for x in written.atoms(sp.rf)}
    return sp.powsimp(written.xreplace({x: ratio for x, ratio in rising.items() if sp.gamma(sum(x.args)) in gammas}), combine="exp")
